"""`seconds_to_enter` and `seconds_to_leave`: how soon a vehicle that keeps its velocity crosses a zone's border."""

from collections.abc import Callable
from math import hypot, inf
from typing import Any

from teamwatch.engine.logic import may_be_absent, reasons
from teamwatch.engine.places import NO_PLACE, in_seconds_ahead, is_no_place
from teamwatch.evidence.fixes import as_range
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Policy
from teamwatch.policy.space.earth import Range, ball_around, metres_per_degree
from teamwatch.policy.space.zone import Zone
from teamwatch.policy.spatial import LONGEST_AHEAD


def seconds_to_border(policy: Policy, enters: bool) -> Callable[..., Any]:
    def seconds(name: str, *motion: Any) -> Any:
        """`motion` is lat, lon, v_north and v_east; and for a zone with a floor or ceiling, the level and v_up."""
        zone, ranges = policy.zones[name], list(map(as_range, motion))
        if is_no_place(*ranges[:2]):
            return Unknown((NO_PLACE,), low=0, may_be_absent=True)
        if not any(isinstance(value, Unknown) for value in motion):
            exact = _crossing(zone, enters, *(low for low, _ in ranges))
            return in_seconds_ahead(exact, exact, ())
        is_there = zone.holds(ranges[0], ranges[1], ranges[4] if zone.datum else None)
        if is_there is enters and not may_be_absent(*motion):
            return 0
        return in_seconds_ahead(_soonest(zone, enters, *ranges) if is_there is not None else 0, inf, reasons(*motion))

    return seconds


def _crossing(zone: Zone, enters: bool, lat: float, lon: float, north: float, east: float, *vertical: float) -> float:
    first, last = _between_limits(zone, *vertical) if vertical else (0, inf)
    if first > min(last, LONGEST_AHEAD):
        return inf if enters else 0
    if not enters and first > 0:
        return 0
    along, across = metres_per_degree(lat)
    span = min(last, LONGEST_AHEAD) - first
    start, stop = ((lat + north * time / along, lon + east * time / across) for time in (first, first + span))
    share = zone.footprint.first_share(start, stop, is_inside=enters)
    return first + share * span if share is not None else inf if enters else last


def _between_limits(zone: Zone, level: float, climb: float) -> Range:
    """From when until when the vehicle is between the floor and the ceiling. Never, if the first is the later."""
    floor, ceiling = zone.limits
    if climb == 0:
        return (0, inf) if floor <= level <= ceiling else (inf, 0)
    first, last = sorted(((floor - level) / climb, (ceiling - level) / climb))
    return max(0, first), last


def _soonest(zone: Zone, enters: bool, lats: Range, lons: Range, north: Range, east: Range, *vertical: Range) -> float:
    """A lower bound, for a vehicle that is somewhere in a box and has yet to cross."""
    sideways = upright = 0.0 if enters else inf
    if (radius := ball_around(lats, lons)[1]) == inf:
        sideways = 0
    elif zone.footprint.holds(lats, lons, 0) is not enters:
        metres = zone.footprint.metres_to_border(sum(lats) / 2, sum(lons) / 2) - radius
        sideways = _time(metres, hypot(max(map(abs, north)), max(map(abs, east))))
    if vertical:
        (floor, ceiling), ((low, high), (sink, climb)) = zone.limits, vertical
        if enters:
            upright = max(_time(floor - high, climb), _time(low - ceiling, -sink))
        else:
            upright = min(_time(ceiling - high, climb), _time(low - floor, -sink))
    return max(sideways, upright) if enters else min(sideways, upright)


def _time(metres: float, speed: float) -> float:
    return 0 if not metres > 0 else inf if speed <= 0 or metres == inf else metres / speed
