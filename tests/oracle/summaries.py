"""A mission whose lines are replaced by a summary every so often, against one that forgets nothing."""

import json
import random
from dataclasses import replace
from math import inf

from teamwatch.live import LiveMission
from teamwatch.policy import parse_policy
from tests.oracle.engine import rules_of
from tests.oracle.model import SECOND
from tests.oracle.properties import require, require_true_incidents

FIGURES = ("verdict", "incident_count", "trigger_count")


def stamp_of(line):
    """The earliest time that the line speaks of."""
    time = line.get("since") if line["kind"] == "gap" else line.get("time")
    return round(float(time) * SECOND) if isinstance(time, int | float) else -(10**17)


def summarised(policies, lines, cuts, is_patient=False):
    """`cuts` gives, by number of lines, the stamp before which the evidence is then final.

    Each summary is read by a new mission, as after a restart, and under the next of the policies if there is another.
    If it `is_patient`, it lets nothing go while a doubt is open, as a service does for a while.
    """
    policies = list(policies)
    mission, done = LiveMission(policies.pop(0), None, keeps_lines=True), 0
    for length, before in [*sorted(cuts.items()), (len(lines), None)]:
        mission.add([json.dumps(line).encode() for line in lines[done:length]], received=0)
        done = length
        before = mission.safe_to_let_go(before, inf, is_idle=True) if is_patient and before else before
        if before is not None and not (is_patient and mission.driver.would_doubt(before)):
            mission.let_go(before)
            line = mission.summary().as_line(None, 0)
            mission = LiveMission(policies.pop(0) if policies else mission.evidence.policy, None, keeps_lines=True)
            mission.add([line], received=0)
            require(mission.evidence.resumed, f"the summary was not read: {mission.report(0).warnings}")
    return mission


def final_rules(mission):
    mission.add([b'{"agent": "@service", "kind": "@closed", "time": 0}'], received=0)
    return rules_of(mission.report(0).to_dict())


def timely_cuts(lines, rng, most=4):
    """No later line is stamped before any of them."""
    lengths = rng.sample(range(1, len(lines) + 1), min(len(lines), rng.randint(1, most)))
    return {length: min([max(map(stamp_of, lines[:length])) + 1, *map(stamp_of, lines[length:])]) for length in lengths}


def is_served(scenario):
    """Whether a service could hold this log: it takes no flag, and no line without a time."""
    return not scenario.has_flags and bool(scenario.log) and all(stamp_of(line) > -(10**17) for line in scenario.log)


def require_true(scenario, rules, said):
    require_true_incidents(scenario, rules)
    for name, rule in rules.items():
        truth = scenario.truth[name].verdict
        require(rule["verdict"] in ("unknown", truth), f"{said} {name} is {rule['verdict']}, but truly {truth}")
        require(rule["verdict"] != "unknown" or rule["doubts"], f"{said} {name} names no doubt")


def summaries_change_no_verdict(trial):
    """Where no line comes too late, and no loss shows only once its time has expired."""
    scenario, rng = trial.scenario, random.Random(f"summaries {trial.scenario.seed}")
    if not is_served(scenario) or scenario.may_withdraw:
        return False
    lines = sorted(scenario.log, key=stamp_of)
    cuts = timely_cuts(lines, rng)
    rules, whole = (final_rules(summarised([trial.policy], lines, one, is_patient=True)) for one in (cuts, {}))
    require_true(scenario, rules, f"cut at {cuts},")
    for name, rule in rules.items():
        if any(" lost" in doubt["message"] for doubt in rule["doubts"]) and not whole[name]["doubts"]:
            continue
        ours, theirs = ([one[key] for key in FIGURES] for one in (rule, whole[name]))
        require(ours == theirs, f"cut at {cuts}, {name} has {ours} for {FIGURES}, and {theirs} if nothing is forgotten")
    return True


def summaries_cost_only_certainty(trial):
    """Wherever they are cut, and however late the evidence comes."""
    scenario, rng = trial.scenario, random.Random(f"late {trial.scenario.seed}")
    if not is_served(scenario) or any(entry.rival for entry in scenario.recording.entries):
        return False
    lines = scenario.log
    cuts = {
        length: stamp_of(rng.choice(lines[:length])) + rng.choice([0, 1, SECOND]) for length in timely_cuts(lines, rng)
    }
    require_true(scenario, final_rules(summarised([trial.policy], lines, cuts)), f"cut at {cuts},")
    return True


def later_rules_are_true(trial):
    """The summary is made under only some of the rules."""
    scenario, rng = trial.scenario, random.Random(f"later {trial.scenario.seed}")
    if not is_served(scenario) or scenario.may_withdraw:
        return False
    rules, lines = list(scenario.policy.rules.items()), sorted(scenario.log, key=stamp_of)
    earlier = parse_policy(replace(scenario.policy, rules=dict(rng.sample(rules, (len(rules) + 1) // 2))).to_yaml())
    cuts = timely_cuts(lines, rng)
    require_true(scenario, final_rules(summarised([earlier, trial.policy], lines, cuts)), f"cut at {cuts},")
    return True


PROPERTIES = [summaries_change_no_verdict, summaries_cost_only_certainty, later_rules_are_true]
