"""One vehicle's path: its fixes, and the legs between them. Leg `i` ends at fix `i`, and the last leg is open."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from teamwatch.evidence.event import Cause, Event, Hole, hole_order
from teamwatch.evidence.fixes import JITTER, Box, Fix, as_range, as_unknown, box_between
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.timeline import latest_time
from teamwatch.evidence.values import Unknown
from teamwatch.policy.kinds import LEVELS, POSITION, VELOCITY, has_numbers
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.space.earth import is_place, over_ground, point_at, wrapped

_COMPARED = (1, 16)
"""How many fixes back a speed is measured from. Over one step alone, JITTER would hide much."""


class Excess(NamedTuple):
    """Two positions that a top speed does not allow."""

    event: Event
    metres: float
    seconds: float


class Track:
    def __init__(self, schema: Schema) -> None:
        self.fixes: list[Fix] = []
        self.holes: list[Sequence[Hole]] = [()]
        """For each leg, the holes that may hold positions of it."""
        self.excesses: dict[str, Excess] = {}
        """The first violation of each assumed top speed. That speed is then no longer used as a bound."""
        self._disproved: set[str] = set()
        """Likewise, by positions that have expired."""
        self._unplaced: list[Hole] = []
        self._fields, self._slots, assume = schema.policy.events[POSITION], schema.slots, schema.policy.assume
        self._levels = [(name, schema.slots[name]) for name in LEVELS if has_numbers(self._fields, name)]
        declared = {"ground": assume.top_speed} | {name: assume.top_climb for name, _ in self._levels}
        self._declared = {name: speed for name, speed in declared.items() if speed is not None}
        self.speeds = dict(self._declared)

    def index_at(self, time: float) -> int:
        """The index of the first fix that may be at or after this time."""
        return bisect_left(self.fixes, time, key=latest_time)

    def take(self, events: list[Event], since: float) -> bool:
        """Takes the positions from `since` on, in place of those held. Returns whether other speeds now hold."""
        start = self.index_at(since)
        del self.fixes[start:], self._unplaced[bisect_left(self._unplaced, since, key=latest_time) :]
        for event in events:
            if fix := self._fix(event):
                self.fixes.append(fix)
            else:
                self._unplaced.append(Hole(event.agent, Cause.UNPLACED, event.lo, event.hi))
        if not self._declared:
            return False
        self.excesses = {name: excess for name, excess in self.excesses.items() if excess.event.hi < since}
        for index in range(start, len(self.fixes)):
            for back in _COMPARED:
                if back <= index:
                    self._compare(self.fixes[index - back], self.fixes[index])
        held, self.speeds = self.speeds, {k: speed for k, speed in self._declared.items() if k not in self.excesses}
        return held != self.speeds

    def _fix(self, event: Event) -> Fix | None:
        lat, lon = _known(event, self._slots["lat"]), _known(event, self._slots["lon"])
        if lat is None or lon is None or not is_place(lat, lon):
            return None
        levels = {name: level for name, slot in self._levels if (level := _known(event, slot)) is not None}
        return Fix(event, event.lo, event.hi, lat, wrapped(lon), point_at(lat, lon), levels)

    def _compare(self, one: Fix, other: Fix) -> None:
        seconds = (other.hi - one.lo) / MICROSECONDS
        for name, speed in self._declared.items():
            if name == "ground":
                metres = over_ground(one.point, other.point)
            elif name in one.levels and name in other.levels:
                metres = abs(one.levels[name] - other.levels[name])
            else:
                continue
            if metres > speed * seconds + JITTER:
                self.excesses.setdefault(name, Excess(other.event, metres, seconds))

    def start_of(self, leg: int) -> float:
        return self.fixes[leg - 1].lo if leg else -inf

    def end_of(self, leg: int) -> float:
        return self.fixes[leg].hi if leg < len(self.fixes) else inf

    def place_holes(self, first_leg: int, holes: Iterable[Hole]) -> None:
        count = len(self.fixes) + 1
        self.holes[first_leg:] = [()] * (count - first_leg)
        unplaced = self._unplaced[bisect_left(self._unplaced, self.start_of(first_leg), key=latest_time) :]
        for hole in sorted([*holes, *unplaced], key=hole_order):
            for leg in range(max(first_leg, self.index_at(hole.lo)), count):
                if hole.hi < self.start_of(leg):
                    break
                if hole.lo == hole.hi or (hole.lo < self.end_of(leg) and self.start_of(leg) < hole.hi):
                    self.holes[leg] = (*self.holes[leg], hole)

    def box_of_leg(self, leg: int, lo: float, hi: float) -> Box:
        return box_between(self.fixes[max(0, leg - 1) : leg + 1], lo, hi, self.speeds)

    def values_in(self, hole: Hole) -> dict[str, Unknown]:
        """What is known of a position that the hole may hold."""
        before, after = bisect_right(self.fixes, hole.lo, key=latest_time), self.index_at(hole.hi)
        while after < len(self.fixes) and self.fixes[after].lo < hole.hi:
            after += 1
        anchors = self.fixes[max(0, before - 1) : before] + self.fixes[max(before, after) : max(before, after) + 1]
        box = box_between(anchors, hole.lo, hole.hi, self.speeds)
        ranges = {"lat": box.lats, "lon": box.lons} | box.levels
        for name in VELOCITY:
            if has_numbers(self._fields, name):
                ranges[name] = -self.top_speed_of(name), self.top_speed_of(name)
        return {
            name: as_unknown(ends, name == "lon", self._fields[name].optional)
            for name, ends in ranges.items()
            if ends[0] != -inf
        }

    def top_speed_of(self, velocity: str) -> float:
        """The bound that holds for one of a position's fields of velocity."""
        names = [name for name, _ in self._levels] if velocity == VELOCITY[2] else ["ground"]
        return max((self.speeds.get(name, inf) for name in names), default=inf)

    @property
    def too_fast(self) -> list[str]:
        """The speeds that are no longer assumed."""
        return sorted(self._disproved.union(self.excesses))

    def stop_assuming(self, names: Iterable[str]) -> None:
        self._disproved.update(names)
        self._declared = {name: speed for name, speed in self._declared.items() if name not in self._disproved}
        self.speeds = dict(self._declared)

    def unplaced_before(self, time: float) -> list[Hole]:
        return self._unplaced[: bisect_left(self._unplaced, time, key=latest_time)]

    def forget(self, legs: int) -> None:
        del self.fixes[:legs], self.holes[:legs]
        if legs:
            self.holes[0] = ()
            del self._unplaced[: bisect_left(self._unplaced, self.fixes[0].lo, key=latest_time)]


def _known(event: Event, slot: str) -> float | None:
    low, high = as_range(getattr(event, slot))
    return low if low == high and abs(low) != inf else None
