"""The monitors that are compared, and their scores against the truth. They differ only in the evidence they trust."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum

from teamwatch.monitor import check
from teamwatch.policy import Policy
from teamwatch.report import Report
from teamwatch.sim.history import BASE, MARKS, Log
from teamwatch.sim.mission import Mission
from teamwatch.sim.truth import Truth
from teamwatch.verdict import Verdict

Verdicts = Mapping[str, Verdict]

TEAMWATCH = "teamwatch"
MONITORS = {
    "per_platform": "per platform",
    "best_effort": "central, best effort",
    "any_gap": "unknown at any gap",
    TEAMWATCH: "teamwatch",
}
"""Each monitor's key, and its name in a table."""


def run_monitors(policy: Policy, mission: Mission) -> dict[str, Verdicts]:
    at_face_value = _best_effort(policy, mission.log)
    agents = {BASE, *(vehicle.name for vehicle in mission.history.team)}
    return {
        # These run on board, where no fault of the link reaches them.
        "per_platform": _per_platform(policy, mission.sent),
        "best_effort": at_face_value,
        "any_gap": dict.fromkeys(policy.rules, Verdict.UNKNOWN) if has_gap(mission.log, agents) else at_face_value,
        TEAMWATCH: _verdicts(check(policy, mission.log)),
    }


def has_gap(log: Log, agents: set[str]) -> bool:
    """Whether the log itself shows that events may be missing: a restart, a skipped number or no end."""
    if any(line.get("boot", 1) > 1 for line in log):
        return True
    ends = {line["agent"]: line["seq"] for line in log if line["kind"] == "end"}
    heard = {(line["agent"], line["seq"]) for line in log if line["kind"] not in MARKS}
    return ends.keys() != agents or len(heard) < sum(ends.values())


def _per_platform(policy: Policy, log: Log) -> Verdicts:
    """Each platform raises an alarm when its own events prove a breach, and otherwise passes.

    It does not take its own events for the whole mission: it would then accuse itself at every authorised entry,
    because the authorisation is the base's event.
    """
    # Allowing for all that unheard agents may have done is slow. A breach that a platform can prove is one even if
    # the others did nothing, so a quick pass that supposes so finds the few rules worth the effort.
    alone = {name: replace(rule, scope="agent") for name, rule in policy.rules.items()}
    quick = _best_effort(replace(policy, rules=alone), log)
    suspects = {name: rule for name, rule in policy.rules.items() if quick[name] is not Verdict.NO_VIOLATION}
    platforms = check(replace(policy, rules=suspects), ({**line, "mission": line["agent"]} for line in log)).missions
    alarms = {name for own in platforms for name, rule in own.rules.items() if rule.verdict is Verdict.VIOLATION}
    return {name: Verdict.VIOLATION if name in alarms else Verdict.NO_VIOLATION for name in policy.rules}


def _best_effort(policy: Policy, log: Log) -> Verdicts:
    """Drops repeats and sorts by stamp, as any careful collector does, then takes the result for the whole truth."""
    events = {(line["agent"], line.get("boot", 1), line["seq"]): line for line in log if line["kind"] not in MARKS}
    ordered = sorted(events, key=lambda number: (events[number]["time"], number))
    unnumbered = ({key: value for key, value in events[n].items() if key not in ("seq", "boot")} for n in ordered)
    return _verdicts(check(replace(policy, skew=0), unnumbered, assume_complete=True, in_order=True))


def _verdicts(report: Report) -> Verdicts:
    return {name: rule.verdict for name, rule in report.missions[0].rules.items()}


class Outcome(StrEnum):
    FOUND = "breaches_found"
    TRUE_ALL_CLEAR = "true_all_clears"
    UNKNOWN = "unknowns"
    FALSE_ALL_CLEAR = "false_all_clears"
    FALSE_ALARM = "false_alarms"


Tally = Counter[Outcome]

WRONG = (Outcome.FALSE_ALL_CLEAR, Outcome.FALSE_ALARM)

# By the verdict, and by whether the rule was really broken.
_OUTCOMES = {
    (Verdict.VIOLATION, True): Outcome.FOUND,
    (Verdict.VIOLATION, False): Outcome.FALSE_ALARM,
    (Verdict.UNKNOWN, True): Outcome.UNKNOWN,
    (Verdict.UNKNOWN, False): Outcome.UNKNOWN,
    (Verdict.NO_VIOLATION, True): Outcome.FALSE_ALL_CLEAR,
    (Verdict.NO_VIOLATION, False): Outcome.TRUE_ALL_CLEAR,
}


def outcomes(verdicts: Verdicts, truth: Truth) -> dict[str, Outcome]:
    return {rule: _OUTCOMES[verdict, bool(truth[rule])] for rule, verdict in verdicts.items()}
