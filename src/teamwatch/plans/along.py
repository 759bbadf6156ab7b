"""Judges a rule on positions all along a route.

A piece of a leg is one trigger, whose values are ranges. If the engine can tell for the whole piece, that settles it.
Otherwise the piece is cut in two. So no point of a leg is passed over, and only a point that breaks the rule accuses.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from teamwatch.engine import logic
from teamwatch.engine.context import Context, Effort
from teamwatch.engine.explain import Breach, explain
from teamwatch.engine.index import Index
from teamwatch.engine.judge import Judge
from teamwatch.engine.places import in_metres
from teamwatch.engine.spacing import Gap
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import View, ViewSpec
from teamwatch.evidence.event import Cause, Event, Hole
from teamwatch.evidence.fixes import ANY, as_range
from teamwatch.evidence.values import Flaw, Unknown
from teamwatch.plans.events import ALONG_LEG, TeamEvents, lacks_altitude
from teamwatch.plans.flying import where
from teamwatch.plans.route import Leg, Route
from teamwatch.plans.traffic import Nearness, Path, Piece, must_meet
from teamwatch.policy import Rule
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.spatial import BETWEEN_VEHICLES, NEAREST
from teamwatch.policy.tree import Const, Lookup, Node, Op, depends_on_trigger, lookups
from teamwatch.wording import shorten

_RESERVE, _FOR_EACH_LEG, _MOST_ON_LEG, _MOST_ONCE_IN_DOUBT = 100_000, 100, 20_000, 60
"""How many pieces are judged: for one rule and route, on one leg, and there once it cannot be clear."""
_SHORTEST_TIME = 0.25


class Found(NamedTuple):
    breach: Breach
    route: Route
    leg: Leg
    share: float


class PlanJudge(Judge):
    """Measures between vehicles on their routes, where a flight's judge reads their tracks."""

    def __init__(self, index: Index, rule: Rule, events: TeamEvents, paths: Sequence[Path]) -> None:
        super().__init__(index, rule)
        self.events, self.paths = events, paths
        self.piece: Piece | None = None
        """That which a position stands for, while it is judged."""

    @cached_property
    def spacings(self) -> dict[Lookup, Any]:
        return {node: _Spacing(self, node) for node in lookups(self.rule.deny) if node.function in BETWEEN_VEHICLES}


class _Spacing:
    def __init__(self, judge: PlanJudge, node: Lookup) -> None:
        self._judge, self._node = judge, node
        self._view = View(ViewSpec(node.selectors[0]), judge.index.compiler)

    def counts(self, agent: Any, context: Context) -> logic.Truth:
        other = self._judge.index.schema.placeholder(Hole(agent, Cause.SILENT), POSITION)
        is_in_scope = self._judge.scope_of(other) == self._judge.scope_of(context.trigger)
        return agent != context.trigger.agent and is_in_scope and self._view.matches(other, context)

    def gaps(self, context: Context) -> list[Gap]:
        judge, mission, gaps = self._judge, self._judge.index.mission, []
        on_leg = judge.events.legs.get(context.trigger)
        piece = (on_leg[1], 0.0, 1.0) if on_leg else judge.piece
        for path in judge.paths:
            if (counts := self.counts(path.route.agent, context)) is not False:
                assert piece
                if near := path.nearness(*piece, is_flat=self._node.field is None):
                    why = [*logic.reasons(counts), *self._doubts(context.trigger, piece[0], path, near)]
                    gaps.append(Gap(near.most if counts is True else inf, near.least, path.route.agent, why, []))
        for hole, _ in mission.tails() if context.depth is Depth.OPEN_TAILS else ():
            if mission.may_hold(hole, POSITION) and self.counts(hole.agent, context) is not False:
                gaps.append(Gap(inf, 0, str(hole.agent), [hole], []))
        return gaps

    def _doubts(self, trigger: Event, leg: Leg, path: Path, near: Nearness) -> list[Flaw]:
        other = path.route
        if self._node.field and (leg.start.alt == ANY or near.leg.start.alt == ANY) and not (leg.why or near.leg.why):
            return [lacks_altitude(trigger.agent if leg.start.alt == ANY else other.agent)]
        if near.is_parked:
            said = f"{shorten(other.agent)} may be standing close by; if it will be gone, add `ignore_parked: true`"
        else:
            said = f"it may come close to {shorten(other.agent)} at {where(other.plan, near.leg.item)}, for some"
            said += " speeds and starts; it needs routes further apart, or a narrower `speed` and `start_delay`"
        unbounded = [
            one.why[-1] for one in (leg, near.leg) if one.why and (one.start.radius == inf or one.start.alt[1] == inf)
        ]
        return unbounded or [Flaw(None, f"{said} under `plans`")]

    def evaluate(self, trigger: Event, context: Context) -> Any:
        if self._node.function != NEAREST:
            return Unknown((ALONG_LEG,), low=0, may_be_absent=True)
        if not (gaps := self.gaps(context)):
            return None
        closest, most = min(gaps, key=lambda gap: gap.least), min(gap.most for gap in gaps)
        return in_metres(closest.least, most, closest.why, may_be_absent=most == inf)


class Along:
    def __init__(self, judge: PlanJudge, depth: Depth) -> None:
        self._judge, self._depth = judge, depth
        self.found: list[Found] = []
        self.doubts: dict[object, None] = {}
        self._left = 0

    def judge_route(self, path: Path) -> None:
        route, accused, doubts = path.route, set(), {}
        self._left = _RESERVE
        for index, leg in enumerate(route.legs):
            self._left += _FOR_EACH_LEG
            if leg.item not in accused:
                found, why = self._judge_leg(route, index)
                if found:
                    accused.add(leg.item)
                    self.found.append(found)
                doubts.update(dict.fromkeys(self._named(reason, route, leg) for reason in why))
        if doubts and not accused:
            self.found += self._meetings(path)
        self.doubts.update(doubts)

    @staticmethod
    def _named(reason: object, route: Route, leg: Leg) -> object:
        if isinstance(reason, Flaw) and reason.agent is None:
            return Flaw(route.agent, f"{where(route.plan, leg.item)}: {reason.message}")
        return reason

    def _judge_leg(self, route: Route, index: int) -> tuple[Found | None, tuple[object, ...]]:
        leg = route.legs[index]
        if self._judge_piece(route, index, 0, 1) is False:
            return None, ()
        # The waypoint first, as a breach is most often at its worst there.
        waiting, left = deque([(1.0, 1.0), (0.0, 0.0), (0.5, 0.5), (0.0, 0.5), (0.5, 1.0)]), _MOST_ON_LEG
        doubts: tuple[object, ...] = ()
        while waiting:
            first, last = waiting.popleft()
            if (truth := self._judge_piece(route, index, first, last)) is True:
                return self._found(route, index, first if first == last else (first + last) / 2, (first, last)), ()
            left, self._left, middle = left - 1, self._left - 1, (first + last) / 2
            if truth is not False and (first == last or not self._is_worth_cutting(leg, first, last)):
                doubts, left = doubts or logic.reasons(truth) or (ALONG_LEG,), min(left, _MOST_ONCE_IN_DOUBT)
            elif truth is not False:
                waiting += [(middle, middle), (first, middle), (middle, last)]
            if waiting and min(left, self._left) <= 0:
                return None, doubts or (ALONG_LEG,)
        return None, doubts

    def _is_worth_cutting(self, leg: Leg, first: float, last: float) -> bool:
        if last - first > leg.finest_share((first + last) / 2):
            return True
        # While a vehicle hovers, others move and time passes.
        is_timed = bool(self._judge.calls or self._judge.spacings) and last - first > 2**-12
        return is_timed and (leg.ends[0] - leg.begins[0]) * (last - first) > _SHORTEST_TIME

    def _context(self, route: Route, index: int, first: float, last: float) -> Context:
        judge = self._judge
        judge.piece, judge.effort = (route.legs[index], first, last), Effort()
        return judge.context(judge.events.position(route, index, first, last), self._depth, omits_trigger=True)

    def _judge_piece(self, route: Route, index: int, first: float, last: float) -> logic.Truth:
        context, when = self._context(route, index, first, last), self._judge.when
        assert when
        if (is_trigger := when.matches(context.trigger, None)) is False:
            return False
        return logic.all_of((is_trigger, self._judge.closely(context)))

    def _found(self, route: Route, index: int, share: float, piece: tuple[float, float]) -> Found:
        # One point gives plain numbers for the message.
        shares = (share, share) if self._judge_piece(route, index, share, share) is True else piece
        return Found(explain(self._judge, self._context(route, index, *shares)), route, route.legs[index], share)

    def _meetings(self, path: Path) -> Iterator[Found]:
        """The vehicles that must come too close at some place, though at no place for certain."""
        judge, route = self._judge, path.route
        context = self._context(route, 0, 0, 0)

        def is_trigger(piece: Piece) -> bool:
            position = judge.events.position(route, route.legs.index(piece[0]), *piece[1:])
            return judge.when is not None and judge.when.matches(position, None) is True

        for node, metres in _separations(judge.rule.deny):
            if any(map(depends_on_trigger, node.selectors[0].conditions)):
                continue
            for other in (one for one in judge.paths if judge.spacings[node].counts(one.route.agent, context) is True):
                if meeting := must_meet(path, other, metres, node.field is None, is_trigger):
                    leg, share, _ = meeting
                    trigger = judge.events.position(route, route.legs.index(leg), share, share)
                    names = " and ".join(sorted(map(shorten, (route.agent, other.route.agent))))
                    said = f"it must come within {metres:g} m of {shorten(other.route.agent)}, at any speeds and starts"
                    yield Found(Breach(judge.rule, trigger, [trigger], 1, said, names, False), route, leg, share)


def _separations(deny: Node) -> Iterator[tuple[Lookup, float]]:
    """Each `nearest(…) < metres` that breaks the rule by itself."""
    match deny:
        case Op(op="or"):
            yield from (found for part in deny.args for found in _separations(part))
        case (
            Op(op="<" | "<=", args=(Lookup() as node, Const() as limit))
            | Op(op=">" | ">=", args=(Const() as limit, Lookup() as node))
        ) if node.function == NEAREST and 0 < (metres := as_range(limit.value)[0]) < inf:
            yield node, metres
