"""Derives `enter` and `leave` from a track.

A vehicle enters a zone at its first position inside, and leaves at its first that is more than the margin outside.
Where lost positions could have crossed the border, there is a hole for crossings of that zone. Where they must have,
there is also an event whose time is uncertain.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import inf
from typing import Any, NamedTuple

from teamwatch.evidence.event import INEXACT_TIME, Cause, Changes, Event, Hole
from teamwatch.evidence.fixes import ANY, Box, Fix
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.summary import SavedHole, finite, or_earliest, restored_hole, saved_hole
from teamwatch.evidence.track import Track
from teamwatch.policy.kinds import ENTER, LEAVE
from teamwatch.policy.space.zone import DATUMS, Zone

IN, OUT, BORDER = 1, 2, 4
"""As bits, since more than one may be possible. On the BORDER a vehicle stays as it was."""


class _Side(NamedTuple):
    certain: int
    """IN or OUT, when it was last certain."""
    doubted_since: float | None = None
    cause: Hole | None = None


class _Leg(NamedTuple):
    sides: tuple[_Side, ...]
    """For each zone, at the leg's end."""
    events: Sequence[Event]
    holes: Sequence[Hole]


class Crossings:
    def __init__(self, agent: str, schema: Schema, track: Track, in_order: bool) -> None:
        self._agent, self._schema, self._track, self._in_order = agent, schema, track, in_order
        self._zones = list(schema.policy.zones.items())
        self._legs: list[_Leg] = []
        self._is_cut = False
        """The first leg's start is forgotten, so it is never derived again, and only tells on which sides it ended."""

    def derive(self, first_leg: int, changes: Changes) -> None:
        """What comes out as it was stays the same object, so that it is not judged and announced again."""
        first_leg = min(max(first_leg, self._is_cut), len(self._legs))
        old = self._legs[first_leg:]
        del self._legs[first_leg:]
        events = {_event_key(event): event for leg in old for event in leg.events}
        holes = {_hole_key(hole): hole for leg in old for hole in leg.holes}
        for index in range(first_leg, len(self._track.holes)):
            leg = self._leg(index)
            if leg.events or leg.holes:
                leg = _Leg(
                    leg.sides,
                    [_kept_event(new, events, changes) for new in leg.events],
                    [_kept_hole(new, holes, changes) for new in leg.holes],
                )
            self._legs.append(leg)
        changes.removed += events.values()
        changes.swap(holes.values(), ())

    def forget(self, legs: int) -> None:
        del self._legs[:legs]
        self._is_cut |= legs > 0

    def saved_sides(self) -> list[tuple[int, bool, int | None, SavedHole | None]] | None:
        if not self._is_cut:
            return None
        return [
            (certain, since is not None, None if since is None else finite(since), saved_hole(cause) if cause else None)
            for certain, since, cause in self._legs[0].sides
        ]

    def resume(self, saved: list[tuple[int, bool, int | None, SavedHole | None]]) -> None:
        sides = tuple(
            _Side(
                certain,
                or_earliest(since) if is_doubted else None,
                restored_hole(cause, self._agent, {}) if cause else None,
            )
            for (certain, is_doubted, since, cause), _ in zip(saved, self._zones, strict=True)
        )
        self._legs, self._is_cut = [_Leg(sides, (), ())], True

    def open_legs(self) -> list[_Leg]:
        """Those that can be derived again."""
        return self._legs[self._is_cut :]

    def _leg(self, index: int) -> _Leg:
        track, sides = self._track, []
        fix, holes = track.fixes[index] if index < len(track.fixes) else None, track.holes[index]
        before = self._legs[index - 1].sides if index else (_Side(OUT),) * len(self._zones)
        lo, hi, box = fix.lo if fix else inf, fix.hi if fix else inf, None
        if holes:
            lo = min(lo, max(track.start_of(index), min(hole.lo for hole in holes)))
            last = min(hi, max(hole.hi for hole in holes))
            box, hi = track.box_of_leg(index, lo, last), hi if fix else last
        events: list[Event] = []
        shadows = []
        for number, ((_, zone), side) in enumerate(zip(self._zones, before, strict=True)):
            was = side.certain if side.doubted_since is None else IN | OUT
            lost = sides_of(zone, box) if box else BORDER
            seen = sides_of(zone, _box_of(fix)) if fix else BORDER
            meanwhile = was | lost & (IN | OUT)
            now = seen & (IN | OUT) | (meanwhile if seen & BORDER else 0)
            if meanwhile != IN | OUT and now != IN | OUT:
                events += [self._event(index, number, now, None)] if now != was else []
                sides.append(side if now == was else _Side(now))
                continue
            is_new = side.doubted_since is None
            since = lo if side.doubted_since is None else side.doubted_since
            cause = (holes[0] if holes and lost != BORDER else side.cause) or Hole(self._agent, Cause.UNPLACED, lo, hi)
            # An endless hole holds crossings itself.
            if (lost | seen) & (IN | OUT) and cause.hi != inf:
                shadows.append(self._shadow(index, number, (lost | seen), lo, hi, cause))
            if now not in (IN | OUT, side.certain) and not self._in_order:
                events.append(self._event(index, number, now, since, is_in_one_leg=is_new))
            sides.append(_Side(side.certain, since, cause) if now == IN | OUT else _Side(now))
        return _Leg(tuple(sides), events, shadows)

    def _follows_on(self, index: int) -> bool:
        """Whether the agent did nothing else in this leg, so that whatever happened in it has a sure place."""
        ends = self._track.fixes[max(0, index - 1) : index + 1]
        return len(ends) == 2 and ends[0].event.place > 0 and ends[0].event.place + 1 == ends[1].event.place

    def _event(self, index: int, number: int, side: int, since: float | None, is_in_one_leg: bool = True) -> Event:
        """It stands just before its position, each leave before each enter."""
        position, count = self._track.fixes[index].event, len(self._zones)
        ahead = Fraction((count if side == OUT else 0) + count - number, 8 * count)
        values: dict[str, Any] = {name: getattr(position, name) for name in _SHARED}
        values |= {"rank": position.rank - float(ahead), self._schema.slots["zone"]: self._zones[number][0]}
        if position.place and (since is None or (is_in_one_leg and self._follows_on(index))):
            values["place"] = position.place - ahead
        values["lo"] = position.lo if since is None else since
        values["flawed"] = INEXACT_TIME * (values["lo"] != position.hi)
        return self._schema.classes[ENTER if side == IN else LEAVE](**values)

    def _shadow(self, index: int, number: int, sides: int, lo: float, hi: float, cause: Hole) -> Hole:
        fixes = self._track.fixes
        kinds = frozenset(kind for kind, side in ((ENTER, IN), (LEAVE, OUT)) if sides & side)
        hole = Hole(self._agent, cause.cause, lo, hi, kinds=kinds, origin=cause)
        hole.values = {"zone": self._zones[number][0]}
        if self._in_order:
            first = fixes[index - 1].event.rank + 0.5 if index else -inf
            hole.ranks = (first, fixes[index].event.rank if index < len(fixes) else inf)
        elif self._follows_on(index):
            hole.place = fixes[index].event.place - Fraction(1, 2)
        return hole


_SHARED = ("agent", "time", "hi", "seq", "boot", "mission", "file", "line", "writer")


def _box_of(fix: Fix) -> Box:
    return Box((fix.lat, fix.lat), (fix.lon, fix.lon), {name: (level, level) for name, level in fix.levels.items()})


def sides_of(zone: Zone, box: Box) -> int:
    levels = box.levels.get(DATUMS[zone.datum], ANY) if zone.datum else None
    if inside := zone.holds(box.lats, box.lons, levels):
        return IN
    near = zone.holds(box.lats, box.lons, levels, zone.margin)
    return OUT if near is False else BORDER | (IN if inside is None else 0) | (OUT if near is None else 0)


def _event_key(event: Event) -> object:
    return event.content(), event.lo, event.hi, event.place, event.rank


def _hole_key(hole: Hole) -> object:
    assert hole.origin
    cause = hole.origin.cause, hole.origin.lo, hole.origin.hi, hole.origin.pool
    return hole.lo, hole.hi, hole.place, hole.ranks, hole.kinds, hole.values["zone"], cause


def _kept_event(event: Event, old: dict[object, Event], changes: Changes) -> Event:
    if (kept := old.pop(_event_key(event), event)) is event:
        changes.added.append(event)
    return kept


def _kept_hole(hole: Hole, old: dict[object, Hole], changes: Changes) -> Hole:
    if (kept := old.pop(_hole_key(hole), hole)) is hole:
        changes.swap((), [hole])
    return kept
