"""What the contract promises, one function to a promise.

Each takes a Trial and raises Breach if the promise is broken. It returns whether the scenario put it to the test.
"""

import json
import random
from collections import Counter
from itertools import chain

from tests.oracle.doubt import is_beyond_doubt
from tests.oracle.engine import GAPS, rules_of
from tests.oracle.model import SECOND

VERDICTS = ["no_violation", "unknown", "violation"]
COMPLETENESS = ["sound", "degraded", "incomplete", "unavailable"]


class Breach(AssertionError):
    pass


def require(holds, message):
    if not holds:
        raise Breach(message)


def no_false_all_clear(trial):
    cleared = [name for name, rule in trial.rules.items() if rule["verdict"] == "no_violation"]
    for name in cleared:
        truth = trial.scenario.truth[name]
        require(truth.verdict == "no_violation", f"{name} is cleared, but is truly broken at {truth.readings}")
    return bool(cleared)


def no_false_alarm(trial):
    accused = {name: rule for name, rule in trial.rules.items() if rule["verdict"] == "violation"}
    for name, rule in accused.items():
        truth = trial.scenario.truth[name]
        require(truth.verdict == "violation", f"{name} is a violation, but truly {truth.verdict}: {rule['incidents']}")
        most = min(len(broken) for broken in truth.readings)
        require(rule["incident_count"] <= most, f"{name} has {rule['incident_count']} incidents, but truly {most}")
        for incident in rule["incidents"]:
            require_true_witnesses(trial.scenario, name, incident)
    return bool(accused)


def require_true_witnesses(scenario, name, incident):
    for witness in incident["events"]:
        require(acts_named_by(scenario, witness), f"{name} names a witness that the log does not hold: {witness}")
    if scenario.policy.rules[name].when != "mission_end":
        require(incident["events"], f"{name} has an incident with no trigger: {incident}")
        is_broken = acts_named_by(scenario, incident["events"][-1]) & scenario.truth[name].broken
        require(incident["tied"] or is_broken, f"{name} accuses a trigger at which it is not broken: {incident}")


def acts_named_by(scenario, witness):
    """Positions in the true history. There are several if the log has no numbers, or an agent used one twice."""
    return {
        position
        for line, position in scenario.recording.deliveries
        if position is not None
        and scenario.history.events[position].agent == witness["agent"]
        and ("seq" not in line or line["seq"] == witness["seq"])
        and line.get("boot", 1) == witness.get("boot", line.get("boot", 1))
    }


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


def exact_without_doubt(trial):
    clear = [name for name in trial.rules if is_beyond_doubt(trial.scenario, name)]
    for name in clear:
        rule, truth = trial.rules[name], trial.scenario.truth[name]
        found = rule["verdict"], rule["completeness"], rule["incident_count"]
        expected = truth.verdict, "sound", len(truth.broken)
        require(found == expected, f"{name} is {found}, not {expected}; its doubts: {rule['doubts']}")
    return bool(clear)


def same_in_any_order(trial):
    if trial.flags["in_order"]:
        return False
    rng, log = random.Random(trial.scenario.seed), trial.scenario.log
    expected = without_positions(trial.report)
    orders = [rng.sample(log, len(log)), log[::-1], sorted(log, key=lambda line: line["agent"])]
    for lines in orders[: 3 if trial.is_thorough else 1]:
        difference = first_difference(expected, without_positions(trial.check(lines)))
        require(not difference, f"{difference} when the lines come in the order {[log.index(x) for x in lines]}")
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


def live_verdicts_are_true(trial):
    """Whatever is shown on the way holds of the true history, lost and future events included."""
    scenario = trial.scenario
    if scenario.has_flags or scenario.may_withdraw:
        return False
    for length, statuses, rules, _ in trial.live_moments:
        for name, rule in rules.items():
            for verdict, as_of in (statuses[name][::2], (rule["verdict"], rule["as_of"])):
                truth = scenario.truth[name]
                said = f"after {length} lines {name} is {verdict} as of {as_of}, but truly broken at {truth.readings}"
                require(verdict != "violation" or truth.verdict == "violation", said)
                if verdict == "no_violation" and truth.verdict != "no_violation":
                    require(as_of is not None, said)
                    stamps = [scenario.history.events[at].stamp for broken in truth.readings for at in broken]
                    require(all(stamp >= round(as_of * SECOND) for stamp in stamps), said)
    return True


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


def horizon_costs_only_certainty(trial):
    """A monitor that forgets may say unknown, but nothing false."""
    scenario = trial.scenario
    if scenario.may_withdraw:
        return False
    horizon = random.Random(scenario.seed).choice([0, 0.5, 2, 5, 20])
    rules, announced = trial.forgetful_report(horizon)
    for name, rule in rules.items():
        verdict, truth = rule["verdict"], scenario.truth[name].verdict
        said = f"with a horizon of {horizon} s {name} is {verdict}"
        require(verdict in ("unknown", truth), f"{said}, but truly {truth}")
        require(verdict != "unknown" or rule["doubts"], f"{said}, and names no doubt")
    if not scenario.has_flags:
        # An announcement cannot be unsaid when a gap is declared after it.
        last_gap = max((index for index, line in enumerate(scenario.log) if line["kind"] in GAPS), default=0)
        for incident in chain(*announced[last_gap:]):
            require(scenario.truth[incident.rule].verdict == "violation", f"{incident.rule} is announced falsely")
        require_each_trigger_once(scenario, chain(*announced))
    return True


PROPERTIES = [
    no_false_all_clear,
    no_false_alarm,
    axes_agree,
    exact_without_doubt,
    same_in_any_order,
    report_equals_check,
    feed_agrees_with_check,
    announced_at_once,
    nothing_withdrawn,
    live_verdicts_are_true,
    live_agrees_with_check,
    horizon_costs_only_certainty,
]
