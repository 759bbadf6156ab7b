"""What the contract promises, one function to a promise.

Each takes a Trial and raises Breach if the promise is broken. It returns whether the scenario put it to the test.
"""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from functools import wraps
from itertools import chain

from tests.columns.support import report_of
from tests.oracle.doubt import is_beyond_doubt, is_whole
from tests.oracle.engine import GAPS, Trial, rules_of
from tests.oracle.evaluator import judge
from tests.oracle.fairness import is_fair
from tests.oracle.missions import dealt
from tests.oracle.model import SECOND

VERDICTS = ["no_violation", "unknown", "violation"]
HORIZONS = [0, 0.5, 2, 5, 20]
WITNESSES_CHECKED = 3
REPORTS_ASKED = 12
SHORT_MISSIONS_ASKED = 0.15
"""It costs twice what all the other properties do together."""
_FINDINGS = ("verdict", "completeness", "trigger_count", "incident_count", "incidents")
COMPLETENESS = ["sound", "degraded", "incomplete", "unavailable"]


class Breach(AssertionError):
    pass


def require(holds, message):
    if not holds:
        raise Breach(message)


def within_bounds(promise):
    @wraps(promise)
    def tried(trial):
        with trial.bounds_on_work():
            return promise(trial)

    return tried


@within_bounds
def no_false_all_clear(trial):
    cleared = [name for name, rule in trial.rules.items() if rule["verdict"] == "no_violation"]
    for name in cleared:
        truth = trial.scenario.truth[name]
        require(truth.verdict == "no_violation", f"{name} is cleared, but is truly broken at {truth.readings}")
    return bool(cleared)


@within_bounds
def no_false_alarm(trial):
    return require_true_incidents(trial.scenario, trial.rules)


def require_true_incidents(scenario, rules):
    accused = {name: rule for name, rule in rules.items() if rule["verdict"] == "violation"}
    for name, rule in accused.items():
        truth = scenario.truth[name]
        require(truth.verdict == "violation", f"{name} is a violation, but truly {truth.verdict}: {rule['incidents']}")
        most = min(len(broken) for broken in truth.readings)
        require(rule["incident_count"] <= most, f"{name} has {rule['incident_count']} incidents, but truly {most}")
        for incident in rule["incidents"]:
            require_true_witnesses(scenario, name, incident)
    return bool(accused)


def require_true_witnesses(scenario, name, incident):
    for witness in incident["events"][-WITNESSES_CHECKED if scenario.is_long else 0 :]:
        require(acts_named_by(scenario, witness), f"{name} names a witness that the log does not hold: {witness}")
    if scenario.policy.rules[name].when != "mission_end":
        require(incident["events"], f"{name} has an incident with no trigger: {incident}")
        is_broken = acts_named_by(scenario, incident["events"][-1]) & scenario.truth[name].broken
        require(incident["tied"] or is_broken, f"{name} accuses a trigger at which it is not broken: {incident}")


def acts_named_by(scenario, witness):
    """Positions in the true history. There are several if the log has no numbers, or an agent used one twice."""
    acts = scenario.acts_by_number[witness["agent"], witness["seq"] if scenario.recording.numbered else None]
    return {position for line, position in acts if line.get("boot", 1) == witness.get("boot", line.get("boot", 1))}


@within_bounds
def axes_agree(trial):
    for name, rule in trial.rules.items():
        verdict, is_sound = rule["verdict"], rule["completeness"] == "sound"
        require(verdict != "no_violation" or is_sound, f"{name} is cleared, yet {rule['completeness']}")
        require(verdict != "unknown" or not is_sound, f"{name} is unknown, yet sound")
        require(verdict != "unknown" or rule["doubts"], f"{name} is unknown, and names no doubt")
        require((verdict == "violation") == (rule["incident_count"] > 0), f"{name} is at odds with its count: {rule}")
    for axis, order in (("verdict", VERDICTS), ("completeness", COMPLETENESS)):
        worst = max((rule[axis] for rule in trial.rules.values()), key=order.index)
        require(trial.report[axis] == worst, f"the {axis} is {trial.report[axis]}, but the worst rule's is {worst}")
    return True


@within_bounds
def exact_without_doubt(trial):
    clear = [name for name in trial.rules if is_beyond_doubt(trial.scenario, name)]
    for name in clear:
        rule, truth = trial.rules[name], trial.scenario.truth[name]
        found = rule["verdict"], rule["completeness"], rule["incident_count"]
        expected = truth.verdict, "sound", len(truth.broken)
        require(found == expected, f"{name} is {found}, not {expected}; its doubts: {rule['doubts']}")
    return bool(clear)


@within_bounds
def same_in_any_order(trial):
    if trial.flags["in_order"]:
        return False
    rng, log = random.Random(trial.scenario.seed), trial.scenario.log
    expected = without_positions(trial.report)
    orders = [rng.sample(log, len(log)), log[::-1], sorted(log, key=lambda line: line["agent"])]
    for lines in orders[: 3 if trial.is_thorough else 1]:
        difference = first_difference(expected, without_positions(trial.check(lines)))
        if difference:
            raise Breach(f"{difference} when the lines come in the order {[log.index(x) for x in lines]}")
    return True


@within_bounds
def true_through_columns(trial):
    """As a large log is judged: from columns, with triggers cleared wholesale before the evaluator sees them."""
    scenario = trial.scenario
    if not scenario.log:
        return False
    plain, by_columns = (report_of(trial.policy, scenario.log, flag, **trial.flags) for flag in (False, True))
    for name, rule in rules_of(by_columns).items():
        truth = scenario.truth[name]
        require(
            rule["verdict"] in ("unknown", truth.verdict), f"{name} is {rule['verdict']}, but truly {truth.verdict}"
        )
        found, expected = ([one[key] for key in _FINDINGS] for one in (rule, rules_of(plain)[name]))
        require(found == expected, f"{name}: {first_difference(expected, found)} from columns")
    return True


def without_positions(value):
    if isinstance(value, dict):
        return {key: without_positions(item) for key, item in value.items() if key not in ("warnings", "file", "line")}
    return [without_positions(item) for item in value] if isinstance(value, list) else value


def first_difference(one, other, path="report"):
    if one == other:
        return None
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        key = next(key for key in one if one[key] != other[key])
        return first_difference(one[key], other[key], f"{path}.{key}")
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        index = next(index for index, item in enumerate(one) if item != other[index])
        return first_difference(one[index], other[index], f"{path}[{index}]")
    return f"{path} is {json.dumps(one, default=str)}, but {json.dumps(other, default=str)}"


@within_bounds
def report_equals_check(trial):
    if not trial.is_thorough:
        return False
    log = trial.scenario.log
    stops = {*random.Random(trial.scenario.seed).choices(range(len(log) + 1), k=2), len(log)}
    asked, undisturbed = trial.monitor(), trial.monitor()
    for length in range(len(log) + 1):
        if length:
            one, other = (announcements(trial.feed(monitor, log[length - 1])) for monitor in (asked, undisturbed))
            require(one == other, f"line {length} announces {other}, but {one} after a call of report()")
        if length in stops:
            difference = first_difference(asked.report().to_dict(), trial.check(log[:length]))
            require(not difference, f"after {length} lines, Monitor's {difference} by check")
    difference = first_difference(asked.report().to_dict(), undisturbed.report().to_dict())
    require(not difference, f"after calls of report(), {difference} without them")
    return True


def announcements(incidents):
    return [(each.rule, each.time, each.agents, each.events, each.message, each.tied) for each in incidents]


@within_bounds
def feed_agrees_with_check(trial):
    if trial.scenario.has_flags or (trial.scenario.may_withdraw and not trial.is_thorough):
        return False
    monitor, announced, ever_violated = trial.monitor(), [], set()
    may_withdraw = trial.scenario.may_withdraw
    for length, line in enumerate(trial.growing_log, 1):
        announced += trial.feed(monitor, line)
        if (rules := trial.rules_by_prefix.get(length)) is None:
            continue
        violated = {name for name, rule in rules.items() if rule["verdict"] == "violation"}
        # An announcement cannot be unsaid, so where a verdict may be withdrawn, every past violation counts.
        ever_violated = ever_violated | violated if may_withdraw else violated
        counts = Counter(incident.rule for incident in announced)
        require(
            set(counts) == ever_violated,
            f"after {length} lines, feed has announced {sorted(counts)}, but check finds {sorted(ever_violated)}",
        )
        tied = {incident.rule for incident in announced if incident.tied}
        for name in sorted(set() if may_withdraw else violated - tied):
            found = rules[name]["incident_count"]
            require(
                counts[name] == found or any(incident["tied"] for incident in rules[name]["incidents"]),
                f"after {length} lines, feed has announced {name} {counts[name]} times, but check counts {found}",
            )
    require_each_trigger_once(trial.scenario, announced)
    difference = first_difference(without_positions(monitor.report().to_dict()), without_positions(trial.report))
    require(not difference, f"at the end, Monitor's {difference} by check")
    return True


def require_each_trigger_once(scenario, announced):
    times = Counter()
    for incident in announced:
        if scenario.policy.rules[incident.rule].when != "mission_end":
            acts = frozenset(acts_named_by(scenario, incident.events[-1]))
            times[incident.rule, acts] += 1
            require(times[incident.rule, acts] <= len(acts), f"{incident.rule} is announced again: {incident.events}")


@within_bounds
def announced_at_once(trial):
    """With both flags nothing is left to wait for, which is what lets a guard refuse the act."""
    scenario = trial.scenario
    owed = [name for name, rule in scenario.policy.rules.items() if rule.only_looks_back]
    owed = [name for name in owed if is_beyond_doubt(scenario, name)]
    if not (owed and all(trial.flags.values())):
        return False
    monitor, fed = trial.monitor(), set()
    for number, (line, position) in enumerate(scenario.recording.deliveries, 1):
        found = sorted(incident.rule for incident in trial.feed(monitor, line) if incident.rule in owed)
        expected = sorted(name for name in owed if position in scenario.truth[name].broken - fed)
        require(found == expected, f"line {number} announces {found}, but breaks {expected}")
        fed.add(position)
    return True


@within_bounds
def feed_many_equals_feed(trial):
    """In any batches and any form, and with or without the short way in, the incidents and the reports are the same.

    That needs no true history, so most logs are first made fit for the short way.
    """
    rng = random.Random(f"batches {trial.scenario.seed}")
    if rng.random() > 0.1 and not (trial := fit_for_short_way(trial, rng)):
        return False
    log = trial.scenario.log
    forms = [dict, json.dumps, lambda line: json.dumps(line).encode()]
    lines = [rng.choice(forms)(line) for line in log]
    plain, singly, batched = trial.monitor_without_short_way(), trial.monitor(), trial.monitor()
    start = 0
    while start < len(lines):
        batch = lines[start : (start := start + rng.choice([2, 7, 30, len(lines)]))]
        expected, found = (announcements(chain(*map(one.feed, batch))) for one in (plain, singly))
        require(found == expected, f"up to line {start}, the short way announces {found}, not {expected}")
        found = announcements(batched.feed_many(batch))
        require(found == expected, f"up to line {start}, feed_many announces {found}, not {expected}")
        if start >= len(lines) or rng.random() < 0.3:
            now = rng.choice([None, 0])
            expected = plain.report(now).to_dict()
            for monitor in (singly, batched):
                difference = first_difference(monitor.report(now).to_dict(), expected)
                require(not difference, f"up to line {start}, with now={now}, {difference} without the short way")
    return bool(lines)


def fit_for_short_way(trial, rng):
    """Under both flags and the rules that look back, with few faults. None if it has no such rule, or has tools."""
    scenario, entries = trial.scenario, trial.scenario.recording.entries
    rules = {name: rule for name, rule in scenario.policy.rules.items() if rule.only_looks_back}
    if not rules or "tool_call" in scenario.policy.events:
        return None
    entries = [one if one.event.kind == "gap" or rng.random() < 0.03 else in_good_order(one) for one in entries]
    recording = replace(scenario.recording, entries=entries, assume_complete=True, in_order=True)
    return Trial(replace(scenario, policy=replace(scenario.policy, rules=rules), recording=recording))


@within_bounds
def nothing_withdrawn(trial):
    if trial.scenario.has_flags or trial.scenario.may_withdraw:
        return False
    settled = {}
    for length, rules in trial.rules_by_prefix.items():
        for name, rule in rules.items():
            verdict = rule["verdict"]
            require(
                settled.get(name, verdict) == verdict,
                f"line {length} turns {name} from {settled.get(name)} to {verdict}",
            )
            if verdict != "unknown":
                settled[name] = verdict
    return bool(settled)


@within_bounds
def live_verdicts_are_true(trial):
    """Whatever is shown on the way holds of the true history, lost and future events included."""
    scenario = trial.scenario
    if scenario.has_flags or scenario.may_withdraw:
        return False
    require_true_moments(scenario, trial.live_moments)
    return True


def require_true_moments(scenario, moments):
    for length, statuses, rules, _ in moments:
        for name, rule in rules.items():
            for verdict, as_of in (statuses[name][::2], (rule["verdict"], rule["as_of"])):
                truth = scenario.truth[name]
                said = f"after {length} lines {name} is {verdict} as of {as_of}, but truly broken at {truth.readings}"
                require(verdict != "violation" or truth.verdict == "violation", said)
                if verdict == "no_violation" and truth.verdict != "no_violation":
                    require(as_of is not None, said)
                    stamps = [scenario.history.events[at].stamp for broken in truth.readings for at in broken]
                    require(all(stamp >= round(as_of * SECOND) for stamp in stamps), said)


@within_bounds
def live_agrees_with_check(trial):
    """The running verdicts are the live report's, which has the violations and the all-clears of `check`."""
    if trial.scenario.has_flags:
        return False
    for length, statuses, rules, announced in trial.live_moments:
        checked = rules_of(trial.check(trial.growing_log[:length])) if trial.is_thorough else {}
        for name, rule in rules.items():
            said = f"after {length} lines {name} is {rule['verdict']} in the live report"
            require(statuses[name].verdict == rule["verdict"], f"{said}, but running it is {statuses[name]}")
            is_told = name in announced or trial.scenario.may_withdraw
            require(rule["verdict"] != "violation" or is_told, f"{said}, and was not announced")
            require(rule["verdict"] != "unknown" or rule["doubts"], f"{said}, and names no doubt")
            if verdict := checked and checked[name]["verdict"]:
                is_settled = verdict != "unknown" or rule["verdict"] == "violation"
                require(verdict == rule["verdict"] or not is_settled, f"{said}, but {verdict} by check")
    return True


@within_bounds
def horizon_costs_only_certainty(trial):
    """A monitor that forgets may say unknown, but nothing false."""
    scenario = trial.scenario
    if any(entry.rival for entry in scenario.recording.entries):
        return False  # A rival that comes after its twin has been let go cannot be told from a repeat.
    horizon = random_horizon(scenario)
    rules, announced = trial.forgetful_report(horizon, scenario.log)
    require_true_incidents(scenario, rules)
    for name, rule in rules.items():
        verdict, truth = rule["verdict"], scenario.truth[name].verdict
        said = f"with a horizon of {horizon} s {name} is {verdict}"
        require(verdict in ("unknown", truth), f"{said}, but truly {truth}")
        require(verdict != "unknown" or rule["doubts"], f"{said}, and names no doubt")
    if not (scenario.has_flags or scenario.may_withdraw):
        # An announcement cannot be unsaid when a gap is declared after it.
        last_gap = max((index for index, line in enumerate(scenario.log) if line["kind"] in GAPS), default=0)
        for incident in chain(*announced[last_gap:]):
            require(scenario.truth[incident.rule].verdict == "violation", f"{incident.rule} is announced falsely")
        require_each_trigger_once(scenario, chain(*announced))
    return True


def random_horizon(scenario):
    return random.Random(scenario.seed).choice(HORIZONS + [20, 60] * scenario.is_long)


@within_bounds
def compacting_costs_no_certainty(trial):
    """On the same history with every line in order, if no agent is quiet for as long as the horizon.

    A log that is vouched for needs no such wait, so there the horizon is short and little but the folds is left.
    """
    scenario, rng = trial.scenario, random.Random(f"compacting {trial.scenario.seed}")
    if scenario.may_withdraw:
        return False
    entries = [in_good_order(entry) for entry in scenario.recording.entries if entry.event.kind != "gap"]
    is_vouched = trial.flags["assume_complete"] or not scenario.recording.numbered or rng.random() < 0.7
    scenario = replace(scenario, recording=replace(scenario.recording, entries=entries, assume_complete=is_vouched))
    if not (is_fair(scenario.policy, scenario.recording) and (is_vouched or is_whole(scenario))):
        return False
    trial, quiet = trial.on(scenario), 0 if is_vouched else longest_silence(entries)
    horizon = (quiet + 2 * scenario.policy.skew + 1) / SECOND + rng.choice([0, 0, 2])
    rules, _ = trial.forgetful_report(horizon, scenario.log)
    for name, expected in trial.rules.items():
        difference = first_difference(outcome(scenario, name, rules[name]), outcome(scenario, name, expected), name)
        require(not difference, f"in order, with {trial.flags} and a horizon of {horizon} s, {difference} by check")
    return True


def in_good_order(entry):
    """A value that cannot be read stays so: it is as much in doubt for `check`."""
    damage = {name: value for name, value in entry.damage.items() if name not in ("time", "kind", "name")}
    return replace(entry, arrivals=(0,), boot=1, takes_number=True, spellings={}, damage=damage)


def longest_silence(entries):
    heard, longest = {}, 0
    for entry in entries:
        longest = max(longest, entry.event.time - heard.get(entry.event.agent, entries[0].event.time))
        heard[entry.event.agent] = entry.event.time
    return longest


def outcome(scenario, name, rule):
    """The witnesses are left out, since compaction keeps few. Where clocks leave ties, so are the messages."""
    if not is_beyond_doubt(scenario, name):
        return {key: rule[key] for key in ("verdict", "trigger_count", "incident_count")}
    # A message may mention a cancelling event from before the window, which changes no value and is not kept.
    told = ["time"] if {"until", "within"} <= scenario.policy.rules[name].words else ["time", "message"]
    summary = {key: rule[key] for key in ("verdict", "completeness", "trigger_count", "incident_count")}
    return summary | {"incidents": [[plain(incident[key]) for key in told] for incident in rule["incidents"]]}


def plain(told):
    """A total has as many decimal places as its terms had, so those that are zero tell nothing."""
    return re.sub(r"(\.\d*?[1-9])0+\b|\.0+\b", r"\1", str(told))


@within_bounds
def asking_leaves_no_trace(trial):
    """What a monitor remembers from one report to the next never shows in a report or an announcement."""
    scenario, log = trial.scenario, trial.scenario.log
    rng = random.Random(f"asking {scenario.seed}")
    if rng.random() > (min(1, 400 / max(1, len(log))) if scenario.is_long else SHORT_MISSIONS_ASKED):
        return False
    options = {"horizon": random_horizon(scenario)} if rng.random() < 0.4 else {}
    asked, wiped, undisturbed = (trial.monitor(**options) for _ in range(3))
    # What is remembered for one sort of report is dropped by the other, so mostly keep to one.
    live_share, now, share = rng.choice([0, 0, 1, 1, 0.5]), None, min(0.5, REPORTS_ASKED / max(1, len(log)))
    for number, line in enumerate(log):
        one, _, other = (announcements(trial.feed(each, line, number)) for each in (asked, wiped, undisturbed))
        require(one == other, f"line {number + 1} announces {other}, but {one} after calls of report()")
        for _ in range(rng.choice([1, 1, 2]) * (rng.random() < share or number == len(log) - 1)):
            stamps = [each["time"] for each in log[: number + 1][-9:] if type(each.get("time")) in (int, float)]
            now = max(stamps, default=0) + rng.choice([0, 0, 100]) if rng.random() < live_share else None
            trial.wipe_tables(wiped)
            difference = first_difference(asked.report(now).to_dict(), wiped.report(now).to_dict())
            require(not difference, f"after {number + 1} lines, with {options} and now={now}, {difference} afresh")
    difference = first_difference(asked.report(now).to_dict(), undisturbed.report(now).to_dict())
    require(not difference, f"with {options} and now={now}, after calls of report(), {difference} without them")
    return True


@within_bounds
def expiring_costs_only_certainty(trial):
    """A running mission that lets evidence go shows only what is true, in its statuses as in its reports."""
    scenario = trial.scenario
    if scenario.has_flags or scenario.may_withdraw:
        return False
    moments = trial.run_live(horizon := random_horizon(scenario))
    require_true_moments(scenario, moments)
    for length, statuses, rules, _ in moments:
        for name, rule in rules.items():
            said = f"with a horizon of {horizon} s, after {length} lines {name} is {rule['verdict']} in the live report"
            require(statuses[name].verdict == rule["verdict"], f"{said}, but running it is {statuses[name]}")
    for _, _, rules, _ in moments[-1:]:
        require_true_incidents(scenario, rules)
    return True


def true_across_missions(trial):
    """Each mission's verdict is true of its own triggers, by `check` and by a `Monitor`."""
    if trial.scenario.is_long or not (case := dealt(trial.scenario)):
        return False
    report, monitor = case.check(), case.monitor()
    growing = sorted(case.log, key=lambda line: line["kind"] not in ("gap", "@missing"))
    announced = {(incident.rule, incident.mission) for line in growing for incident in monitor.feed(line)}
    fed = {mission.mission: mission for mission in monitor.report().missions}
    truths = judge(case.whole.policy, case.whole.history)
    for name, truth in truths.items():
        broken = [{case.missions[position] for position in reading} for reading in truth.readings]
        incidents = [one for mission in report.missions for one in mission.rules[name].incidents]
        most = min(map(len, truth.readings))
        require(len(incidents) <= most, f"{name} has {len(incidents)} incidents in all missions, but truly {most}")
        require(most or all(rule != name for rule, _ in announced), f"{name} is announced, and is truly kept")
        for mission in report.missions:
            rule, where = mission.rules[name], f"{name} in {mission.mission}"
            if rule.verdict == "no_violation":
                require(not any(mission.mission in one for one in broken), f"{where} is cleared, and truly broken")
            elif not all(incident.tied for incident in rule.incidents):
                require(all(mission.mission in one for one in broken), f"{where} is a violation, and truly kept")
            if growing == case.log:
                require(fed[mission.mission].rules[name].verdict == rule.verdict, f"{where}: Monitor and check differ")
    return True


PROPERTIES = [
    no_false_all_clear,
    no_false_alarm,
    axes_agree,
    exact_without_doubt,
    same_in_any_order,
    true_through_columns,
    report_equals_check,
    feed_agrees_with_check,
    announced_at_once,
    feed_many_equals_feed,
    nothing_withdrawn,
    live_verdicts_are_true,
    live_agrees_with_check,
    horizon_costs_only_certainty,
    compacting_costs_no_certainty,
    asking_leaves_no_trace,
    expiring_costs_only_certainty,
    true_across_missions,
]
