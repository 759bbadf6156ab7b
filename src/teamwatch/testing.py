"""Testing with a policy: asserting that a log keeps it, and running the examples that it carries."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from teamwatch.checking import check_logs
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Record
from teamwatch.monitor import check, report_on
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.model import Example
from teamwatch.readers import read
from teamwatch.report import Report
from teamwatch.report.explanation import explanation
from teamwatch.verdict import Completeness, Verdict, worst
from teamwatch.wording import plural, printable

MOST_EXPLAINED = 10


def assert_clear(
    policy: Policy | str | os.PathLike[str],
    events: Iterable[Mapping[str, Any]] | str | os.PathLike[str],
    *,
    assume_complete: bool = False,
    in_order: bool = False,
) -> Report:
    """Raises an AssertionError that explains, unless every rule is certainly kept. `events` may be a log's path."""
    __tracebackhide__ = True
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    if isinstance(events, str | os.PathLike):
        path = os.fspath(events)
        report = check_logs(policy, read([path], None, policy), path, assume_complete, in_order)
    else:
        report = check(policy, events, assume_complete, in_order)
    if failure := _failure(report):
        raise AssertionError("\n".join([*failure, *(f"warning: {printable(said)}" for said in report.warnings)]))
    return report


def _failure(report: Report) -> list[str]:
    if not any(mission.rules and mission.agent_count for mission in report.missions):
        return ["nothing was checked: the run has no events, or the policy no rules"]
    troubled = [
        (mission, name)
        for verdict in (Verdict.VIOLATION, Verdict.UNKNOWN)
        for mission in report.missions
        for name, rule in mission.rules.items()
        if rule.verdict is verdict
    ]
    if not troubled:
        return []
    lines = [f"the verdict is {report.verdict}, on evidence that is {report.completeness}"]
    lines += [explanation(*one) for one in troubled[:MOST_EXPLAINED]]
    if more := troubled[MOST_EXPLAINED:]:
        lines.append(f"and {plural(len(more), 'more verdict')} not clear")
    # The flags have other names in Python.
    flags = ("assume-complete", "assume_complete"), ("in-order", "in_order")
    for flag, argument in flags:
        lines = [line.replace(f"or --{flag} if", f"or {argument}=True if") for line in lines]
    return lines


def run_example(policy: Policy, example: Example) -> list[str]:
    """How the example fails: nothing, if it passes."""
    intake = Intake(policy, example.assume_complete, example.in_order)
    for line, event in example.events:
        intake.add(Record(policy.file, line, event))
    report = report_on(intake)
    faults = [fault for rule, expected in example.expect.items() if (fault := _fault(report, rule, expected))]
    # A slip in an event must not pass as a test of missing evidence, nor go unexplained beside a failure.
    return faults + intake.notices.messages() if faults or intake.first_broken else []


def untested_rules(policy: Policy) -> list[str]:
    """The rules that no example shows to be breakable."""
    expected = [pair for example in policy.examples for pair in example.expect.items()]
    broken = {rule for rule, outcome in expected if outcome.startswith(Verdict.VIOLATION)}
    return [rule for rule in policy.rules if rule not in broken]


def _fault(report: Report, name: str, expected: str) -> str:
    rules = [mission.rules[name] for mission in report.missions]
    verdict = worst(Verdict, (rule.verdict for rule in rules))
    outcome = f"{verdict}/{worst(Completeness, (rule.completeness for rule in rules))}"
    if expected in (verdict, outcome):
        return ""
    reasons = [incident.message for rule in rules for incident in rule.incidents]
    reasons += [doubt.message for rule in rules for doubt in rule.doubts]
    reasons += [] if any(rule.trigger_count for rule in rules) else ["no event matches its `when`"]
    return f"{name}: expected {expected}, got {outcome if '/' in expected else verdict}" + (
        f": {reasons[0]}" if reasons else ""
    )
