"""Evaluates `nearest`: the distance from a trigger to the nearest other vehicle, at the trigger's own instant.

A vehicle counts from its first position. After its last it accuses nobody, and while it may still be there it clears
only those whom it could not have reached.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from math import dist, inf
from operator import itemgetter
from typing import Any, NamedTuple

from teamwatch.engine import logic
from teamwatch.engine.context import Context
from teamwatch.engine.index import Index
from teamwatch.engine.neighbours import Block, Neighbours, joined
from teamwatch.engine.places import NO_PLACE, in_metres, is_no_place
from teamwatch.engine.uncertainty import Depth, Tie
from teamwatch.engine.view import View, ViewSpec
from teamwatch.engine.whereabouts import Capacity, apart, block_around, block_of, in_box, is_fresh, legs_during, on_line
from teamwatch.evidence.event import Agent, Cause, Changes, Event, Hole
from teamwatch.evidence.fixes import ANY, Fix, as_range
from teamwatch.evidence.times import show_span, show_stamp
from teamwatch.evidence.values import Flaw
from teamwatch.policy.kinds import POSITION, has_numbers
from teamwatch.policy.tree import Const, Lookup, Node, Op, children

_ANYWHERE = in_box(ANY, ANY, ANY)


class Presence(NamedTuple):
    capacities: list[Capacity]
    is_certain: bool
    """Whether the vehicle counts all through the stretch."""
    why: list[object]
    fixes: list[Fix]


class Gap(NamedTuple):
    """To one other vehicle."""

    most: float
    least: float
    agent: str
    why: list[object]
    fixes: list[Fix]


def reach_of(node: Lookup, tree: Node) -> float:
    """The distance beyond which the rule cannot tell another vehicle from none."""
    match tree:
        case Op(op="<" | "<=", args=(measured, Const(value=limit))) if measured == node:
            return max(0.0, as_range(limit)[0])
        case Op(op=">" | ">=", args=(Const(value=limit), measured)) if measured == node:
            return max(0.0, as_range(limit)[0])
    return inf if tree == node else max((reach_of(node, child) for child in children(tree)), default=0.0)


class Spacing:
    def __init__(self, index: Index, node: Lookup, reach: float, scope_of: Callable[[Event], object]) -> None:
        self.view = View(ViewSpec(node.selectors[0]), index.compiler)
        """Holds nothing: it serves to test agents."""
        mission, policy = index.mission, index.schema.policy
        assert mission.inference
        self.longest = max(node.within or 0, policy.assume.tolerate.get(POSITION, 0))
        self._mission, self._schema, self._tracks = mission, index.schema, mission.inference.tracks
        self._reach, self._scope_of, self._is_flat = reach, scope_of, node.field is None
        self._neighbours = Neighbours(reach) if reach < 10**5 else None
        self._slack = index.clock.slack
        self._stand_ins: dict[Agent, tuple[Event, object]] = {}
        self._edges: tuple[list[tuple[float, str]], list[tuple[float, str]]] | None = None
        self._places = {
            kind: [index.schema.slots[name] for name in ("lat", "lon", "alt") if has_numbers(fields, name)]
            for kind, fields in policy.events.items()
            if has_numbers(fields, "lat", "lon")
        }
        self._file((agent, 0) for agent in self._tracks)
        index.followers.append(self)

    def follow(self, changes: Changes) -> None:
        self._edges = None
        self._file(changes.moved)

    def _file(self, moved: Iterable[tuple[str, int]]) -> None:
        self._moved, neighbours, slack = list(moved), self._neighbours, self._slack
        for agent, leg in self._moved if neighbours else ():
            assert neighbours
            fixes = (track := self._tracks[agent]).fixes
            while leg < len(fixes):
                first, stop = max(0, leg - 1), leg + 1
                if leg and not is_fresh(track, leg, self.longest):
                    box = track.box_of_leg(leg, fixes[first].lo, fixes[leg].hi)
                    capacity = in_box(box.lats, box.lons, box.levels.get("alt", ANY))
                    # The ball around a part of the box may stick out of the ball around the whole.
                    block = joined(
                        block_of(capacity._replace(radius=1.5 * capacity.radius)), block_around(fixes[first:stop])
                    )
                else:
                    until = neighbours.end_of_slot(fixes[leg].hi)
                    while stop < len(fixes) and fixes[stop].hi < until and is_fresh(track, stop, self.longest):
                        stop += 1
                    block = block_around(fixes[first:stop])
                neighbours.add(agent, block, fixes[first].lo - slack, fixes[stop - 1].hi + slack)
                leg = stop

    def _near(self, block: Block, lo: float, hi: float) -> set[str] | None:
        """None if any vehicle may be."""
        if not (self._neighbours and self.knows_neighbours):
            return None
        return self._neighbours.around((*block[:3], -inf, *block[4:7], inf) if self._is_flat else block, lo, hi)

    @property
    def knows_neighbours(self) -> bool:
        return self._neighbours is not None and self._slack == self._mission.clock.slack

    def positions_reached(self) -> Iterator[Event]:
        """The positions that the latest changes may have brought too close to another vehicle."""
        for agent, first_leg in self._moved:
            fixes = self._tracks[agent].fixes
            for leg in range(first_leg, len(fixes)):
                one, other = fixes[max(0, leg - 1)], fixes[leg]
                lo, hi = one.lo - self._slack, other.hi + self._slack
                near = self._near(block_around([one, other]), lo, hi)
                for neighbour in sorted({*(self._tracks if near is None else near)} - {agent}):
                    track, reach = self._tracks[neighbour], self._reach + dist(one.point, other.point) + 0.01
                    during = track.fixes[track.index_at(lo) : track.index_at(hi + 1)]
                    yield from (fix.event for fix in during if dist(fix.point, one.point) <= reach)

    def evaluate(self, trigger: Event, context: Context) -> Any:
        gaps = self.gaps(context)
        if not gaps:
            return None
        most = min(gap.most for gap in gaps)
        why = [reason for gap in gaps if gap.least <= most for reason in gap.why]
        return self._value(min(gap.least for gap in gaps), most, why)

    def _value(self, least: float, most: float, why: list[object]) -> Any:
        return in_metres(least, most, why, may_be_absent=most == inf)

    def _gap(self, agent: str, own: Capacity, presence: Presence, context: Context) -> Gap | None:
        """As if the vehicle certainly counted. None if it is out of reach."""
        ranges = [apart(own, capacity, self._is_flat) for capacity in presence.capacities]
        if (least := min(ranges)[0]) > self._reach + 0.001:
            return None
        return Gap(max(most for _, most in ranges), least, agent, [], presence.fixes)

    def gaps(self, context: Context) -> list[Gap]:
        trigger, gaps = context.trigger, []
        own, own_why = self._own_capacity(context)
        for agent in self._candidates(own, context):
            if agent != trigger.agent and (counts := self._counts(agent, context)) is not False:
                tolerance = context.clock.margin((trigger.writer or trigger.agent) == agent)
                presence = self._presence(agent, trigger.lo - tolerance, trigger.hi + tolerance, context)
                if presence and (gap := self._gap(agent, own, presence, context)):
                    most = gap.most if presence.is_certain and counts is True else inf
                    why = [*own_why, *presence.why, *logic.reasons(counts), *gap.why]
                    gaps.append(Gap(most, gap.least, agent, why or [self._doubt_of(trigger, presence)], gap.fixes))
        for unnamed in self._mission.missing() if context.depth is not Depth.KNOWN_EVENTS else ():
            for hole in self._mission.holes_of(unnamed.agent):
                is_in_view = context.depth is Depth.OPEN_TAILS or not hole.presumed
                if (
                    is_in_view
                    and self._mission.may_hold(hole, POSITION)
                    and self._counts(hole.agent, context) is not False
                ):
                    gaps.append(Gap(inf, 0, str(hole.agent), [hole], []))
        return gaps

    def _doubt_of(self, trigger: Event, presence: Presence) -> object:
        for event in () if self._is_flat else (trigger, *(fix.event for fix in presence.fixes)):
            if as_range(level := getattr(event, self._schema.slots["alt"], None)) == ANY:
                lacking = f"{event.label()} has no alt; it needs one, or nearest(…, flat=True)"
                return next(iter(logic.reasons(level)), Flaw(str(event.agent), lacking))
        return trigger.hole or Tie(trigger, of_time=True)

    def _own_capacity(self, context: Context) -> tuple[Capacity, list[object]]:
        """Where the trigger says that it is, or else where its agent was."""
        trigger = context.trigger
        if slots := self._places.get(trigger.kind):
            values = [getattr(trigger, slot) for slot in slots]
            lats, lons, levels = [*map(as_range, values), ANY][:3]
            if is_no_place(lats, lons) or values[0] is None or values[1] is None:
                return _ANYWHERE, [NO_PLACE]
            return in_box(lats, lons, levels), [*logic.reasons(*values)] if trigger.flawed else []
        tolerance = context.clock.slack if trigger.writer else 0
        presence = self._presence(trigger.agent, trigger.lo - tolerance, trigger.hi + tolerance, context)
        if presence is None:
            return _ANYWHERE, [trigger.hole or Flaw(str(trigger.agent), f"it has no position at {trigger.label()}")]
        centre, capacities = presence.capacities[0].start, presence.capacities
        radius = max(
            dist(centre, point) + capacity.radius
            for capacity in capacities
            for point in (capacity.start, capacity.stop)
        )
        levels = min(capacity.levels[0] for capacity in capacities), max(capacity.levels[1] for capacity in capacities)
        return Capacity(centre, centre, radius, levels), presence.why

    def _candidates(self, own: Capacity, context: Context) -> list[str]:
        trigger = context.trigger
        if (agents := self._near(block_of(own), trigger.lo, trigger.hi)) is None:
            return sorted(self._tracks)
        if context.depth is not Depth.KNOWN_EVENTS:
            firsts, lasts = self._edges = self._edges or self._find_edges()
            unbegun = firsts[bisect_right(firsts, trigger.lo - self._slack, key=itemgetter(0)) :]
            over = lasts[: bisect_left(lasts, trigger.hi + self._slack, key=itemgetter(0))]
            agents.update(agent for _, agent in unbegun + over)
        return sorted(agents)

    def _find_edges(self) -> tuple[list[tuple[float, str]], list[tuple[float, str]]]:
        """The vehicles that may be there before their first fixes, and after their last, with those times."""
        firsts, lasts = [], []
        for agent, track in self._tracks.items():
            if stream := self._mission.streams.get(agent):
                last = track.start_of(len(track.fixes))
                firsts += [(track.end_of(0), agent)] if track.holes[0] else []
                if stream.tail or track.holes[-1] or stream.latest()[1] > last + self.longest:
                    lasts.append((last, agent))
        return sorted(firsts), sorted(lasts)

    def _counts(self, agent: Agent, context: Context) -> logic.Truth:
        if isinstance(agent, str) and agent not in self._mission.streams:
            return False
        if agent not in self._stand_ins:
            placeholder = self._schema.placeholder(Hole(agent, Cause.SILENT), POSITION)
            self._stand_ins[agent] = placeholder, self._scope_of(placeholder)
        placeholder, scope = self._stand_ins[agent]
        return scope == self._scope_of(context.trigger) and self.view.matches(placeholder, context)

    def _presence(self, agent: Agent, lo: float, hi: float, context: Context) -> Presence | None:
        """None if the vehicle counts at no time from `lo` to `hi`."""
        if not isinstance(agent, str) or (track := self._tracks.get(agent)) is None:
            return None
        fixes, capacities, why, is_certain = track.fixes, [], [], True
        used = [fix for fix in fixes[track.index_at(lo) : track.index_at(hi + 1)] if fix.lo == fix.hi in (lo, hi)]
        capacities += [Capacity(fix.point, fix.point, 0, fix.level("alt")) for fix in used]
        for leg in legs_during(track, lo, hi):
            if is_fresh(track, leg, self.longest):
                capacities.append(on_line(fixes[leg - 1], fixes[leg], lo, hi))
            elif doubts := self._doubts_of_leg(agent, leg, lo, hi, context):
                box = track.box_of_leg(leg, max(lo, track.start_of(leg)), min(hi, track.end_of(leg)))
                capacities.append(in_box(box.lats, box.lons, box.levels.get("alt", ANY)))
                why += doubts
            is_certain &= 0 < leg < len(fixes)
            used += fixes[max(0, leg - 1) : leg + 1]
        return Presence(capacities, is_certain, why, used) if capacities else None

    def _doubts_of_leg(self, agent: str, leg: int, lo: float, hi: float, context: Context) -> list[object]:
        """Why the vehicle's place is not known. None, before its first fix or after its last, if it is not there."""
        track, stream = self._tracks[agent], self._mission.streams[agent]
        count, since = len(track.fixes), track.start_of(leg)
        if 0 < leg < count:
            return [*track.holes[leg]] or [self._stale(agent, since)]
        if context.depth is Depth.KNOWN_EVENTS:
            return []
        holes = [*track.holes[leg]]
        # While lines still come, the next fix may place the vehicle here whatever its tail holds.
        is_tail_in_view = context.depth is Depth.OPEN_TAILS or (context.is_live and count)
        if leg == count and is_tail_in_view and stream.tail and self._mission.may_hold(stream.tail, POSITION):
            holes.append(stream.tail)
        if leg == 0:
            return [hole for hole in holes if hole.lo <= hi]
        heard = stream.latest()[1]
        is_stale = lo <= heard and heard > since + self.longest
        return [hole for hole in holes if lo <= hole.hi] or ([self._stale(agent, since)] if is_stale else [])

    def _stale(self, agent: str, since: float) -> Flaw:
        after = "" if since == -inf else f" after {show_stamp(int(since))}"
        lack = f"it has no position for over {show_span(self.longest)}{after}"
        return Flaw(agent, f"{lack}; it needs those positions, or a top_speed that keeps it away")
