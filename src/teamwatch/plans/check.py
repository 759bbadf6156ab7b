"""Judges a team's plans, and gives the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

from teamwatch.detectors import mask, mask_name
from teamwatch.engine.index import Index
from teamwatch.engine.scan import MOST_BREACHES
from teamwatch.engine.uncertainty import Tie
from teamwatch.errors import LogError
from teamwatch.evidence.event import Cause, Hole, Someone
from teamwatch.evidence.values import Flaw
from teamwatch.plans.along import Found
from teamwatch.plans.applicable import from_start, lack_of, never_applies
from teamwatch.plans.flying import route_of, where
from teamwatch.plans.items import Plan
from teamwatch.plans.judging import Judged, judge_rule
from teamwatch.plans.route import Route
from teamwatch.plans.traffic import Path
from teamwatch.policy import Policy, Rule
from teamwatch.policy.model import PlanSettings
from teamwatch.policy.tree import lookups
from teamwatch.report.doubts import MOST_DOUBTS
from teamwatch.report.incidents import as_incident
from teamwatch.report.model import Doubt, Incident, MissionReport, RuleReport
from teamwatch.verdict import Completeness, Verdict, badness, worst
from teamwatch.wording import plural, printable, quote, shorten

_TIMING = "it turns on when each vehicle gets where; it needs a narrower `speed` and `start_delay` under `plans`"


@dataclass(frozen=True)
class PlansReport:
    mission: MissionReport
    routes: dict[str, list[tuple[float, float]]]
    """Each vehicle's corners, for a map."""
    places: list[tuple[str, str, float, float]]
    """The rule, vehicle, latitude and longitude of each incident."""


def check_plans(policy: Policy, plans: Sequence[Plan], name: str | None, assume_complete: bool = False) -> PlansReport:
    """With `assume_complete`, no other vehicle flies, though the roster may have some."""
    files: dict[str, str] = {}
    for plan in plans:
        if plan.agent in files:
            twice = f"it is for {quote(plan.agent)}, as is {printable(files[plan.agent])}"
            raise LogError(
                f"{printable(plan.file)}: {twice}. Give one plan to a vehicle, or name them under `vehicles`."
            )
        files[plan.agent] = plan.file
    routes = [route_of(plan, policy) for plan in plans]
    paths, rules, not_applicable, places = list(map(Path, routes)), {}, {}, []
    for written in policy.rules.values():
        rule = replace(written, deny=from_start(written.deny, written.scope))
        if lack := never_applies(policy, rule):
            not_applicable[rule.name] = lack
            continue
        judged = judge_rule(policy, rule, paths, assume_complete)
        report = _rule_report(rule, judged)
        # What is certain of a rule is so whatever the flight's other evidence will be.
        if report.verdict is Verdict.UNKNOWN and (lack := lack_of(policy, rule)):
            not_applicable[rule.name] = lack
            continue
        rules[rule.name] = report
        spots = [(one.route.agent, one.leg.at(one.share)) for one in judged.found[:MOST_BREACHES]]
        places += [(rule.name, agent, spot.lat, spot.lon) for agent, spot in spots if spot.radius < inf]
    mission = MissionReport(
        name,
        rules,
        agent_count=len(routes),
        event_count=0,
        gap_count=0,
        gaps=(),
        assumptions=list(map(mask, dict.fromkeys(_assumptions(policy, routes, assume_complete)))),
        item_count=sum(len(plan.items) for plan in plans),
        not_applicable=not_applicable,
    )
    return PlansReport(mission, {route.agent: route.corners for route in routes}, places)


def _rule_report(rule: Rule, judged: Judged) -> RuleReport:
    incidents = [replace(as_incident(breach, judged.index), time=None) for breach in judged.at_end]
    incidents += [_incident(found, judged.index) for found in judged.found[:MOST_BREACHES]]
    doubts = sorted(dict.fromkeys(map(_doubt, judged.reasons)), key=lambda doubt: -badness(doubt.completeness))
    return RuleReport(
        verdict=Verdict.VIOLATION if incidents else Verdict.UNKNOWN if doubts else Verdict.NO_VIOLATION,
        completeness=worst(Completeness, (doubt.completeness for doubt in doubts)),
        scope=rule.scope,
        about=rule.about,
        severity=rule.severity,
        trigger_count=judged.trigger_count,
        incident_count=len(judged.at_end) + len(judged.found),
        incidents=incidents,
        doubt_count=len(doubts),
        doubts=doubts[:MOST_DOUBTS],
    )


def _incident(found: Found, index: Index) -> Incident:
    incident, spot = as_incident(found.breach, index), found.leg.at(found.share)
    place = f" near {spot.lat:.6f}, {spot.lon:.6f}" if spot.radius < inf else ""
    item = found.leg.item
    return replace(
        incident,
        time=None,
        events=[event | {"time": None, "seq": None} for event in incident.events],
        trigger=mask(f"{shorten(found.route.agent)}{place}, flying {where(replace(found.route.plan, file=''), item)}"),
        subject=incident.subject or mask_name(found.route.agent),
    )


def _doubt(reason: object) -> Doubt:
    if isinstance(reason, Flaw):
        return Doubt(reason.agent and mask_name(reason.agent), mask(reason.message), Completeness.INCOMPLETE)
    if not isinstance(reason, Hole):
        assert isinstance(reason, Tie)
        return Doubt(None, _TIMING, Completeness.DEGRADED)
    agent = reason.agent
    if reason.cause is Cause.UNREAD and reason.lo == -inf:
        return Doubt(None, "it looks up single positions, and a plan has legs", Completeness.INCOMPLETE)
    if reason.cause is Cause.UNREAD:
        return Doubt(mask_name(str(agent)), mask(reason.note), Completeness.INCOMPLETE)
    who = "it has"
    if isinstance(agent, Someone):
        who = (
            "more of these may have" if reason.headcount == inf else f"{plural(int(reason.headcount), 'vehicle')} with"
        )
    said = f"{who} no plan; it needs a file of that name or under `vehicles`, or --assume-complete if no other flies"
    return Doubt(mask_name(str(agent)), said, Completeness.UNAVAILABLE)


def _assumptions(policy: Policy, routes: Sequence[Route], assume_complete: bool) -> Iterator[str]:
    yield "each vehicle starts at its plan's home, and flies straight from one waypoint to the next"
    looks_across = any(rule.scope != "agent" and lookups(rule.deny) for rule in policy.rules.values())
    if looks_across and (assume_complete or not policy.roster):
        yield "no vehicle flies but those of these plans"
    for route in routes:
        yield from route.assumptions
        yield from _stated(route.settings, shorten(route.agent) if len(policy.plans) > 1 else "a vehicle")


def _stated(settings: PlanSettings, who: str) -> Iterator[str]:
    ranges = {"flies at {} m/s": settings.speed, "climbs or sinks at {} m/s": settings.climb}
    ranges["starts after {} s"] = settings.start_delay
    said = [
        words.format(f"{low:g}" if low == high else f"{low:g} to {high:g}")
        for words, (low, high) in ranges.items()
        if high < inf
    ]
    said += [f"climbs to at most {settings.return_height:g} m to return"] * (settings.return_height < inf)
    said += ["is no obstacle before take-off or after landing"] * settings.ignore_parked
    if said:
        yield from (f"{who} {' and '.join(said[start : start + 2])}" for start in range(0, len(said), 2))
