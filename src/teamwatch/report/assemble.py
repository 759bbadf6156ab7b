"""Puts the engine's findings for each mission together into a Report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from heapq import nsmallest
from math import inf

from teamwatch.detectors import mask
from teamwatch.engine.across import CrossMissionDriver
from teamwatch.engine.driver import Driver
from teamwatch.engine.scan import Findings
from teamwatch.evidence.event import hole_order
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.notices import Notices
from teamwatch.evidence.times import in_seconds
from teamwatch.policy import Rule
from teamwatch.policy.kinds import lack_of_place
from teamwatch.report.assumptions import approved_in_doubt, assumptions_of, share_covered
from teamwatch.report.coverage import Coverage
from teamwatch.report.doubts import as_doubts, as_gap
from teamwatch.report.faults import line_to_ignore, note_faults, respelt_agents, strangers, undeclared_kinds
from teamwatch.report.incidents import as_incident
from teamwatch.report.model import MissionReport, Report, RuleReport
from teamwatch.verdict import Completeness, Verdict, worst

MOST_GAPS = 100


def assemble(
    intake: Intake,
    drivers: Iterable[Driver],
    list_all: bool = False,
    now: int | None = None,
    across: CrossMissionDriver | None = None,
) -> Report:
    """Takes the missions one at a time, so that only one's index need be in memory.

    The rules of `scope: all` need every mission's driver, and an intake that gathers for them. `across` is their
    driver, if the caller keeps one.
    """
    policy, faults, coverage = intake.policy, Notices(), Coverage(intake.schema)
    missions, reports = [], []
    for driver in drivers:
        findings = driver.report(list_all, now)
        missions.append(driver.mission)
        reports.append(_mission_report(driver, findings, now))
        coverage.add(driver.index, findings)
        note_faults(driver.mission, findings.values(), faults)
    if intake.across:
        across = across or CrossMissionDriver(intake.across)
        for number, findings in enumerate(across.findings(missions, across.spans(now), list_all)):
            rules = {**reports[number].rules, **rule_reports(findings, across, now)}
            reports[number] = replace(reports[number], rules={name: rules[name] for name in policy.rules})
            coverage.note_judged(findings)
    warnings = [
        *([] if policy.rules else ["the policy has no rules, so nothing was checked"]),
        *line_to_ignore(policy, intake.not_understood),
        *coverage.warnings(policy.rules.values() if intake.across else policy.mission_rules),
        *undeclared_kinds(policy, intake.undeclared),
        *strangers(policy, missions),
        *respelt_agents(intake.respelt_agents),
        *intake.notices.messages(),
        *faults.messages(),
    ]
    return Report(reports, list(map(mask, warnings)), policy.digest)


def _mission_report(driver: Driver, findings: dict[str, Findings], now: int | None) -> MissionReport:
    mission = driver.mission
    holes = [hole for hole in mission.holes() if not (hole.origin or (hole.presumed and mission.assume_complete))]
    if mission.is_all_guarded:
        holes = [hole for hole in holes if hole.writer or not hole.presumed]
    if now is not None and not mission.is_over:
        holes = [hole for hole in holes if not (hole.writer and hole.presumed)]
        holes = [hole for hole in holes if not hole.presumed or hole.lo == -inf or mission.is_out_of_date(hole, now)]
    is_measured = mission.inference or not lack_of_place(mission.policy.events)
    return MissionReport(
        mission=mission.name,
        rules=rule_reports(findings, driver, now),
        agent_count=sum(stream.heard for stream in mission.members()),
        event_count=driver.event_count,
        gap_count=len(holes),
        gaps=[as_gap(hole) for hole in nsmallest(MOST_GAPS, holes, key=hole_order)],
        assumptions=[*(assumptions_of(mission.policy) if mission.inference else ()), *approved_in_doubt(mission)],
        covered=share_covered(mission, holes) if is_measured else None,
        span=_span(mission),
    )


def _span(mission: Mission) -> tuple[int, int] | None:
    stamps = [stamp for one in mission.members() for stamp in (one.earliest(), one.latest()[1]) if abs(stamp) != inf]
    return (int(min(stamps)), int(max(stamps))) if stamps else None


def rule_reports(findings: Mapping[str, Findings], driver: Driver, now: int | None = None) -> dict[str, RuleReport]:
    rules = driver.mission.policy.rules
    return {name: _rule_report(rules[name], found, driver, now) for name, found in findings.items()}


def _rule_report(rule: Rule, findings: Findings, driver: Driver, now: int | None) -> RuleReport:
    doubts, doubt_count = as_doubts(findings.reasons, driver.mission, now)
    undecided = Verdict.UNKNOWN if findings.undecided else Verdict.NO_VIOLATION
    return RuleReport(
        verdict=Verdict.VIOLATION if findings.breach_count else undecided,
        completeness=worst(Completeness, (doubt.completeness for doubt in doubts)),
        scope=rule.scope,
        about=rule.about,
        severity=rule.severity,
        trigger_count=findings.trigger_count,
        incident_count=findings.breach_count,
        incidents=[as_incident(breach, driver.index) for breach in findings.breaches],
        doubt_count=doubt_count,
        doubts=doubts,
        as_of=in_seconds(findings.as_of),
    )
