"""A route: legs that bound where a vehicle is, and when. Times are in seconds from the team's start."""

from dataclasses import dataclass, field
from math import hypot, inf
from typing import NamedTuple

from teamwatch.evidence.fixes import ANY, Box
from teamwatch.evidence.values import Flaw
from teamwatch.plans.items import Item, Plan
from teamwatch.policy.model import PlanSettings
from teamwatch.policy.space.earth import SHORTEST_DEGREE, Range, over_ground, point_at, shortest_degree_of_longitude

VERY_LONG = 1e7
"""Seconds that stand for any length of time. Infinity could not be divided along a leg."""
FINEST = 0.02
"""Metres. A leg is never cut into shorter pieces."""


class Spot(NamedTuple):
    """Within `radius` metres of a place, at a level in both ranges."""

    lat: float
    lon: float
    radius: float
    height: Range
    alt: Range

    @property
    def doubt(self) -> float:
        """The widest of its bounds that is finite, in metres."""
        widths = (2 * self.radius, self.height[1] - self.height[0], self.alt[1] - self.alt[0])
        return max([0.0, *(width for width in widths if width < inf)])


ANYWHERE = Spot(0, 0, inf, ANY, ANY)


def hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def shifted(one: Range, other: Range) -> Range:
    return one[0] + other[0], one[1] + other[1]


def _mix(one: float, other: float, share: float) -> float:
    return one if one == other or share == 0 else other if share == 1 else one + (other - one) * share


def _mix_ranges(one: Range, other: Range, share: float) -> Range:
    return _mix(one[0], other[0], share), _mix(one[1], other[1], share)


def box_around(*spots: Spot) -> Box:
    levels = {"height": hull(*(spot.height for spot in spots)), "alt": hull(*(spot.alt for spot in spots))}
    radius = max(spot.radius for spot in spots)
    (south, north), (west, east) = hull(*((s.lat, s.lat) for s in spots)), hull(*((s.lon, s.lon) for s in spots))
    south, north = south - radius / SHORTEST_DEGREE, north + radius / SHORTEST_DEGREE
    if (furthest := max(-south, north)) > 89.9:
        return Box(ANY, ANY, levels)
    wider = radius / shortest_degree_of_longitude(furthest)
    return Box((south, north), (west - wider, east + wider), levels)


@dataclass(frozen=True, eq=False)
class Leg:
    """At each share of the way, the vehicle is within bounds that change evenly from `start` to `stop`.

    A bound that is infinite is so at both ends.
    """

    start: Spot
    stop: Spot
    begins: Range
    ends: Range
    """The earliest and the latest time of each."""
    item: Item
    why: tuple[Flaw, ...] = ()
    """Why it is wider than a line."""
    repeats: bool = False
    """It is part of a loop that never ends, and stands for every later round."""

    def at(self, share: float) -> Spot:
        one, other = self.start, self.stop
        lat, lon, radius = (_mix(a, b, share) for a, b in zip(one[:3], other[:3], strict=True))
        return Spot(
            lat, lon, radius, _mix_ranges(one.height, other.height, share), _mix_ranges(one.alt, other.alt, share)
        )

    def box(self, first: float, last: float) -> Box:
        return box_around(self.at(first), self.at(last))

    def when(self, first: float, last: float) -> Range:
        return _mix(self.begins[0], self.ends[0], first), _mix(self.begins[1], self.ends[1], last)

    @property
    def metres(self) -> float:
        """How far its bounds move."""
        return hypot(ground_between(self.start, self.stop), climb_between(self.start, self.stop)[0])

    def finest_share(self, share: float) -> float:
        """The shortest piece that is worth judging there. Cutting far below the bounds' own width tells no more."""
        return max(FINEST, self.at(share).doubt / 8) / max(self.metres, 1e-9)


def ground_between(one: Spot, other: Spot) -> float:
    return over_ground(point_at(one.lat, one.lon), point_at(other.lat, other.lon))


def climb_between(one: Spot, other: Spot) -> Range:
    """How far the bounds on the level move, and the most that the vehicle climbs or sinks."""
    moved, most = 0.0, inf
    for (low, high), (to_low, to_high) in ((one.height, other.height), (one.alt, other.alt)):
        moved = max([moved, *(step for step in (abs(to_low - low), abs(to_high - high)) if step < inf)])
        most = min(most, max(to_high - low, high - to_low))
    return moved, most


@dataclass(eq=False)
class Route:
    plan: Plan
    settings: PlanSettings
    legs: list[Leg] = field(default_factory=list)
    """There is at least one."""
    has_landed: bool = False
    """Otherwise the vehicle stays at the end of its last leg, for any length of time."""
    first_landing: int | None = None
    moves_home: int | None = None
    """How many legs come before each of these, if it happens."""
    assumptions: list[str] = field(default_factory=list)

    @property
    def agent(self) -> str:
        return self.plan.agent

    @property
    def corners(self) -> list[tuple[float, float]]:
        """For a map."""
        places = [spot[:2] for leg in self.legs for spot in (leg.start, leg.stop) if spot.radius < inf]
        return [place for place, earlier in zip(places, [None, *places], strict=False) if place != earlier]
