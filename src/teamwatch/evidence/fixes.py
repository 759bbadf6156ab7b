"""Known positions, and the room that a top speed leaves around them."""

from dataclasses import dataclass
from decimal import Decimal
from math import inf
from typing import Any, NamedTuple

from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.space.earth import SHORTEST_DEGREE, Point, Range, shortest_degree_of_longitude, wrapped

JITTER = 2.0
"""Metres that two positions may lie further apart than a top speed allows."""
ANY: Range = (-inf, inf)


@dataclass(eq=False, slots=True)
class Fix:
    event: Event
    lo: float
    hi: float
    lat: float
    lon: float
    point: Point
    levels: dict[str, float]
    """`alt` and `height`, where they are known."""

    def level(self, name: str) -> Range:
        return (self.levels[name],) * 2 if name in self.levels else ANY


class Box(NamedTuple):
    lats: Range
    lons: Range
    """They may run on past 180 either way."""
    levels: dict[str, Range]


class Arc(Unknown):
    """A longitude that may lie on either side of the antimeridian, so that as a number it has no useful bounds."""

    __slots__ = ("ends",)
    ends: Range


def as_range(value: Any) -> Range:
    if isinstance(value, Unknown):
        return value.ends if isinstance(value, Arc) else (_as_float(value.low), _as_float(value.high))
    return ANY if value is None else (_as_float(value),) * 2


def _as_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return inf if number > 0 else -inf


def as_unknown(ends: Range, is_longitude: bool, may_be_absent: bool) -> Unknown:
    if is_longitude and not -180 <= ends[0] <= ends[1] <= 180:
        arc = Arc(may_be_absent=may_be_absent)
        arc.ends = ends
        return arc
    return Unknown((), as_decimal(ends[0], 9), as_decimal(ends[1], 9), may_be_absent)


def as_decimal(number: float, places: int) -> Any:
    """To the engine a float is an infinity, and every other number is exact."""
    return number if number in ANY else Decimal(repr(round(number, places)))


def box_between(anchors: list[Fix], lo: float, hi: float, speeds: dict[str, float]) -> Box:
    """Where a vehicle can be from `lo` to `hi`, given a fix before, one after, or both.

    `speeds` has those that hold: over "ground", and of each level.
    """
    lats = lons = ANY
    if anchors and (speed := speeds.get("ground")) is not None:
        lats = _reach([(fix, fix.lat) for fix in anchors], lo, hi, speed, SHORTEST_DEGREE)
        furthest = max(abs(fix.lat) + _metres(fix, lo, hi, speed) / SHORTEST_DEGREE for fix in anchors)
        if furthest < 89.9:
            first = anchors[0].lon
            unwrapped = [(fix, first + wrapped(fix.lon - first)) for fix in anchors]
            lons = _reach(unwrapped, lo, hi, speed, shortest_degree_of_longitude(furthest))
    levels = {
        name: _reach([(fix, fix.levels[name]) for fix in anchors if name in fix.levels], lo, hi, speed, 1)
        for name, speed in speeds.items()
        if name != "ground"
    }
    return Box(lats, lons, levels)


def _metres(fix: Fix, lo: float, hi: float, speed: float) -> float:
    longest = max(hi - fix.lo, fix.hi - lo)
    return inf if longest == inf else speed * longest / MICROSECONDS + JITTER


def _reach(known: list[tuple[Fix, float]], lo: float, hi: float, speed: float, unit: float) -> Range:
    """The range of one coordinate, whose `unit` is at least so many metres."""
    radii = [(value, _metres(fix, lo, hi, speed) / unit) for fix, value in known]
    if len(known) == 2 and (span := known[1][0].hi - known[0][0].lo) != inf:
        # What goes out must come back.
        radii.append(((known[0][1] + known[1][1]) / 2, (speed * span / MICROSECONDS / 2 + JITTER) / unit))
    low = max((value - radius for value, radius in radii), default=-inf)
    high = min((value + radius for value, radius in radii), default=inf)
    return (low, high) if low <= high else ANY
