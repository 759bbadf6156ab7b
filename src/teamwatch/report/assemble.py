"""Puts the engine's findings for each mission together into a Report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from heapq import nsmallest
from math import inf

from teamwatch.detectors import mask
from teamwatch.engine.across import CrossMissionDriver
from teamwatch.engine.driver import Driver
from teamwatch.engine.index import Index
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
from teamwatch.report.model import Doubt, Incident, MissionReport, Report, RuleReport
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
    assembly, missions = Assembly(intake, list_all, now), []
    for driver in drivers:
        assembly.add(driver)
        missions += [driver.mission] if intake.across else []
    if intake.across:
        assembly.add_across(across or CrossMissionDriver(intake.across), missions)
    return assembly.report()


class Assembly:
    """Keeps each mission's report, and nothing else of it."""

    def __init__(self, intake: Intake, list_all: bool = False, now: int | None = None) -> None:
        self._intake, self._policy, self._list_all, self._now = intake, intake.policy, list_all, now
        self._faults, self._coverage = Notices(), Coverage(intake.schema)
        self.missions: list[MissionReport] = []
        self._strangers: set[str] = set()
        self._heard: set[str] = set()
        self._clear: dict[tuple[int, ...], dict[str, RuleReport]] = {}
        """By their numbers of triggers, the rules' reports that many clear missions share."""

    def add(self, driver: Driver, others: Mapping[str, Findings] | None = None) -> None:
        """`others` are the findings of the rules that the driver does not have."""
        findings = driver.report(self._list_all, self._now)
        if others:
            findings = {name: findings.get(name) or others[name] for name in self._policy.rules}
        rules = rule_reports(findings, driver, self._now)
        self._add(driver.mission, rules, driver.event_count, findings.values())
        self.note_values(driver.index)
        self._coverage.note_judged(findings)

    def add_cleared(self, mission: Mission, event_count: int, trigger_counts: Mapping[str, int]) -> None:
        """A mission that certainly keeps every rule. Its events' values must be given to `note_values`."""
        if (counts := tuple(trigger_counts.values())) not in self._clear:
            findings = {name: Findings(trigger_count=count) for name, count in trigger_counts.items()}
            self._coverage.note_judged(findings)
            self._clear[counts] = {
                name: _rule_report(self._policy.rules[name], one, [], 0, []) for name, one in findings.items()
            }
        self._add(mission, self._clear[counts], event_count, ())

    def note_values(self, index: Index) -> None:
        self._coverage.add(index)

    def _add(
        self, mission: Mission, rules: dict[str, RuleReport], event_count: int, findings: Iterable[Findings]
    ) -> None:
        self.missions.append(_mission_report(mission, rules, event_count, self._now))
        note_faults(mission, findings, self._faults)
        for agent, stream in mission.streams.items() if self._policy.roster else ():
            if stream.member is None:
                self._strangers.add(agent)
            elif stream.heard and agent in self._policy.roster.named:
                self._heard.add(agent)

    def add_across(self, across: CrossMissionDriver, missions: list[Mission]) -> None:
        """Once all the missions have been added, in this order."""
        for number, findings in enumerate(across.findings(missions, across.spans(self._now), self._list_all)):
            rules = {**self.missions[number].rules, **rule_reports(findings, across, self._now)}
            self.missions[number] = replace(
                self.missions[number], rules={name: rules[name] for name in self._policy.rules}
            )
            self._coverage.note_judged(findings)

    def report(self) -> Report:
        intake, policy = self._intake, self._policy
        warnings = [
            *([] if policy.rules else ["the policy has no rules, so nothing was checked"]),
            *line_to_ignore(policy, intake.not_understood),
            *self._coverage.warnings(policy.rules.values() if intake.across else policy.mission_rules),
            *undeclared_kinds(policy, intake.undeclared),
            *strangers(policy, self._strangers, self._heard),
            *respelt_agents(intake.respelt_agents),
            *intake.notices.messages(),
            *self._faults.messages(),
        ]
        return Report(self.missions, list(map(mask, warnings)), policy.digest)


def _mission_report(mission: Mission, rules: dict[str, RuleReport], event_count: int, now: int | None) -> MissionReport:
    holes = [hole for hole in mission.holes() if not (hole.origin or (hole.presumed and mission.assume_complete))]
    if mission.is_all_guarded:
        holes = [hole for hole in holes if hole.writer or not hole.presumed]
    if now is not None and not mission.is_over:
        holes = [hole for hole in holes if not (hole.writer and hole.presumed)]
        holes = [hole for hole in holes if not hole.presumed or hole.lo == -inf or mission.is_out_of_date(hole, now)]
    is_measured = mission.inference or not lack_of_place(mission.policy.events)
    return MissionReport(
        mission=mission.name,
        rules=rules,
        agent_count=sum(stream.heard for stream in mission.members()),
        event_count=event_count,
        gap_count=len(holes),
        gaps=[as_gap(hole) for hole in nsmallest(MOST_GAPS, holes, key=hole_order)] if holes else [],
        assumptions=[*(assumptions_of(mission.policy) if mission.inference else ()), *approved_in_doubt(mission)],
        covered=share_covered(mission, holes) if is_measured else None,
        span=_span(mission),
    )


def _span(mission: Mission) -> tuple[int, int] | None:
    stamps = [stamp for one in mission.members() for stamp in (one.earliest(), one.latest()[1]) if abs(stamp) != inf]
    return (int(min(stamps)), int(max(stamps))) if stamps else None


def rule_reports(findings: Mapping[str, Findings], driver: Driver, now: int | None = None) -> dict[str, RuleReport]:
    reports, rules = {}, driver.mission.policy.rules
    for name, found in findings.items():
        incidents = [as_incident(breach, driver.index) for breach in found.breaches]
        reports[name] = _rule_report(rules[name], found, *as_doubts(found.reasons, driver.mission, now), incidents)
    return reports


def _rule_report(
    rule: Rule, findings: Findings, doubts: list[Doubt], doubt_count: int, incidents: list[Incident]
) -> RuleReport:
    undecided = Verdict.UNKNOWN if findings.undecided else Verdict.NO_VIOLATION
    return RuleReport(
        verdict=Verdict.VIOLATION if findings.breach_count else undecided,
        completeness=worst(Completeness, (doubt.completeness for doubt in doubts)),
        scope=rule.scope,
        about=rule.about,
        severity=rule.severity,
        trigger_count=findings.trigger_count,
        incident_count=findings.breach_count,
        incidents=incidents,
        doubt_count=doubt_count,
        doubts=doubts,
        as_of=in_seconds(findings.as_of),
    )
