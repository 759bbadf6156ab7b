"""Judges a team's plans, and gives the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf

from teamwatch.detectors import mask, mask_name
from teamwatch.engine.folds import Folds, Lacks
from teamwatch.engine.index import Index
from teamwatch.engine.reasons import Reasons
from teamwatch.engine.scan import MOST_BREACHES, scan
from teamwatch.engine.uncertainty import Depth, Tie
from teamwatch.errors import LogError
from teamwatch.evidence.event import Cause, Hole, Someone
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.values import Flaw
from teamwatch.plans.along import Along, Found, PlanJudge
from teamwatch.plans.events import FIELDS, TeamEvents
from teamwatch.plans.flying import route_of, where
from teamwatch.plans.items import Plan
from teamwatch.plans.route import Route
from teamwatch.plans.traffic import Path
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import ENTER, LEAVE, POSITION, kinds_read
from teamwatch.policy.model import Assumptions, PlanSettings
from teamwatch.policy.spatial import NEAREST
from teamwatch.policy.tree import Approach, Lookup, Node, Op, Read, children, lookups, reads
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
    for rule in policy.rules.values():
        report, found = _judge(policy, rule, paths, assume_complete) if not _turns_on_more(rule) else (None, [])
        lack = _turns_on_more(rule) or _lack(policy, rule)
        # What is certain of a rule is so whatever the rest of the evidence will be.
        if report and (not lack or report.verdict is not Verdict.UNKNOWN):
            rules[rule.name] = report
            spots = [(one.route.agent, one.leg.at(one.share)) for one in found]
            places += [(rule.name, agent, spot.lat, spot.lon) for agent, spot in spots if spot.radius < inf]
        else:
            not_applicable[rule.name] = lack
    mission = MissionReport(
        name,
        rules,
        agent_count=len(routes),
        event_count=0,
        gap_count=0,
        gaps=(),
        assumptions=list(map(mask, dict.fromkeys(_assumptions(policy, routes)))),
        item_count=sum(len(plan.items) for plan in plans),
        not_applicable=not_applicable,
    )
    return PlansReport(mission, {route.agent: route.corners for route in routes}, places)


def _kinds_held(policy: Policy) -> set[str]:
    """`enter` and `leave` are a plan's only where they follow from positions."""
    return (FIELDS.keys() - {ENTER, LEAVE}).union(policy.derived_kinds).intersection(policy.events)


def _turns_on_more(rule: Rule) -> str:
    """Why the rule cannot be judged on plans at all, if it cannot."""
    if rule.scope == "all" and lookups(rule.deny):
        return "it counts other missions"
    trees = [rule.deny, *(rule.when.conditions if rule.when else ())]
    if any(map(_reads_clock, trees)) or any(node.during for node in lookups(rule.deny)):
        return "a plan has no date or time of day"
    return ""


def _reads_clock(node: Node) -> bool:
    """Whether it reads a time other than to subtract one from another."""

    def is_time(part: Node) -> bool:
        read = part.field if isinstance(part, Lookup) else part
        return isinstance(read, Read) and read.is_own("time")

    if isinstance(node, Op) and node.op == "-" and all(map(is_time, node.args)):
        selectors = (one for lookup in lookups(node) for one in lookup.every_selector)
        return any(_reads_clock(condition) for one in selectors for condition in one.conditions)
    return is_time(node) or any(map(_reads_clock, children(node)))


def _lack(policy: Policy, rule: Rule) -> str:
    """What the rule reads and no plan holds, if anything."""
    kinds = kinds_read([rule])
    if foreign := kinds - _kinds_held(policy):
        return f"a plan holds no {quote(min(foreign))} events"
    trees = [rule.deny, *(rule.when.conditions if rule.when else ())]
    fields = {read.name for tree in trees for read in reads(tree) if not read.attribute} - {"agent", "time"}
    if foreign := fields.difference(*(FIELDS[kind] for kind in kinds)):
        return f"a plan holds no {quote(min(foreign))}"
    return "a plan holds no velocity" * any(isinstance(node, Approach) for node in lookups(rule.deny))


@lru_cache(maxsize=4)
def _as_given(policy: Policy) -> Policy:
    """The policy, deriving and assuming nothing: a route already has its crossings, and its times are on one clock."""
    return replace(policy, derived_kinds=frozenset(), needs_tracks=False, assume=Assumptions(), skew=0)


def _judge(
    policy: Policy, rule: Rule, paths: list[Path], assume_complete: bool
) -> tuple[RuleReport | None, list[Found]]:
    held = _kinds_held(policy)
    if rule.when and held.isdisjoint(rule.when.kinds):
        return None, []
    schema, routes = schema_of(_as_given(policy)), [path.route for path in paths]
    # The plans are the whole team, unless a roster says otherwise and the rule looks from one vehicle to another.
    is_whole = assume_complete or not policy.roster or rule.scope == "agent" or not lookups(rule.deny)
    events = TeamEvents(schema, routes, kinds_read([rule]) & held - {POSITION}, is_whole)
    index = Index(schema, events.mission, Folds(), Lacks())
    index.apply(events.mission.settle())
    found: list[Found] = []
    incidents: list[Incident] = []
    reasons: list[object] = []
    count, triggers, branches = 0, 0, rule.when.branches if rule.when else ()
    for on_positions in (True, False):
        part = tuple(branch for branch in branches if (branch.kind == POSITION) is on_positions)
        if not part and (rule.when or on_positions):
            continue
        judge = PlanJudge(index, replace(rule, when=rule.when and replace(rule.when, branches=part)), events, paths)
        if on_positions:
            judge.file_tails()
            along, gathered = Along(judge, Depth.HOLES if is_whole else Depth.OPEN_TAILS), Reasons(judge)
            for path in paths:
                along.judge_route(path)
            gathered.add(along.doubts)
            reasons += gathered.gathered(MOST_DOUBTS) if along.doubts else []
            found, count, triggers = along.found, len(along.found), sum(len(route.legs) for route in routes)
            continue
        findings = scan(judge)
        found += [Found(one, *events.legs[one.trigger]) for one in findings.breaches if rule.when]
        incidents += [replace(as_incident(one, index), time=None) for one in findings.breaches if not rule.when]
        reasons += findings.reasons
        count, triggers = count + findings.breach_count, triggers + findings.trigger_count
    incidents += [_incident(one, index) for one in found[:MOST_BREACHES]]
    doubts = sorted(dict.fromkeys(map(_doubt, reasons)), key=lambda doubt: -badness(doubt.completeness))
    verdict = Verdict.VIOLATION if count else Verdict.UNKNOWN if doubts else Verdict.NO_VIOLATION
    completeness = worst(Completeness, (doubt.completeness for doubt in doubts))
    shown = len(doubts), doubts[:MOST_DOUBTS]
    report = RuleReport(
        verdict, completeness, rule.scope, rule.about, rule.severity, triggers, count, incidents, *shown
    )
    return report, found[:MOST_BREACHES]


def _incident(found: Found, index: Index) -> Incident:
    incident, spot = as_incident(found.breach, index), found.leg.at(found.share)
    place = f" near {spot.lat:.6f}, {spot.lon:.6f}" if spot.radius < inf else ""
    item = found.leg.item
    return replace(
        incident,
        time=None,
        events=[event | {"time": None, "seq": None} for event in incident.events],
        trigger=mask(f"{shorten(found.route.agent)}{place}, for {where(replace(found.route.plan, file=''), item)}"),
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


def _assumptions(policy: Policy, routes: Sequence[Route]) -> Iterator[str]:
    yield "each vehicle starts at its plan's home, and flies straight from one waypoint to the next"
    if not policy.roster and any(
        node.function == NEAREST for rule in policy.rules.values() for node in lookups(rule.deny)
    ):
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
        yield f"{who} {', '.join(said)}"
