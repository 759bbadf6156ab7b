"""Where a vehicle was over a stretch of time: on a line between two fresh fixes, or else somewhere within reach."""

from collections.abc import Iterator
from math import dist, hypot, inf
from typing import NamedTuple

from teamwatch.engine.neighbours import Block
from teamwatch.evidence.fixes import ANY, Fix
from teamwatch.evidence.track import Track
from teamwatch.policy.space.earth import Point, Range, ball_around, is_place, over_ground, point_at


class Capacity(NamedTuple):
    """All within `radius` metres of the line from `start` to `stop`, at the altitudes in `levels`."""

    start: Point
    stop: Point
    radius: float
    levels: Range


def is_fresh(track: Track, leg: int, longest: int) -> bool:
    """Whether the vehicle is taken to have flown this leg in a straight line."""
    if not 0 < leg < len(track.fixes) or track.holes[leg]:
        return False
    one, other = track.fixes[leg - 1], track.fixes[leg]
    return one.lo == one.hi and other.lo == other.hi and other.hi - one.lo <= longest


def legs_during(track: Track, lo: float, hi: float) -> Iterator[int]:
    for leg in range(track.index_at(lo), len(track.fixes) + 1):
        if hi <= track.start_of(leg) != -inf:
            return
        if lo < track.end_of(leg):
            yield leg


def on_line(one: Fix, other: Fix, lo: float, hi: float) -> Capacity:
    length = other.hi - one.lo
    shares = (max(0.0, (lo - one.lo) / length), min(1.0, (hi - one.lo) / length)) if length else (0.0, 1.0)
    (x, y, z), (to_x, to_y, to_z) = one.point, other.point
    start, stop = [(x + (to_x - x) * share, y + (to_y - y) * share, z + (to_z - z) * share) for share in shares]
    levels = ANY
    if "alt" in one.levels and "alt" in other.levels:
        first, last = [one.levels["alt"] + (other.levels["alt"] - one.levels["alt"]) * share for share in shares]
        levels = min(first, last), max(first, last)
    return Capacity(start, stop, 0, levels)


def in_box(lats: Range, lons: Range, levels: Range) -> Capacity:
    is_point = lats[0] == lats[1] and lons[0] == lons[1] and is_place(lats[0], lons[0])
    centre, radius = (point_at(lats[0], lons[0]), 0.0) if is_point else ball_around(lats, lons)
    return Capacity(centre, centre, radius, levels)


def block_of(ball: Capacity) -> Block:
    (x, y, z), _, radius, (low, high) = ball
    return x - radius, y - radius, z - radius, low, x + radius, y + radius, z + radius, high


def block_around(fixes: list[Fix]) -> Block:
    xs, ys, zs = zip(*[fix.point for fix in fixes], strict=True)
    alts = [fix.levels["alt"] for fix in fixes if "alt" in fix.levels]
    low, high = (min(alts), max(alts)) if len(alts) == len(fixes) else ANY
    return min(xs), min(ys), min(zs), low, max(xs), max(ys), max(zs), high


def apart(one: Capacity, other: Capacity, is_flat: bool) -> Range:
    """The least and the most metres between a point of each."""
    doubt = one.radius + other.radius + dist(one.start, one.stop)
    least = max(0.0, over_ground(one.start, _nearest_point(other, one.start)) - doubt)
    most = max(over_ground(one.start, other.start), over_ground(one.start, other.stop)) + doubt
    if is_flat:
        return least, most
    (bottom, top), (other_bottom, other_top) = one.levels, other.levels
    return (
        hypot(least, max(0.0, bottom - other_top, other_bottom - top)),
        hypot(most, max(top - other_bottom, other_top - bottom)),
    )


def _nearest_point(capacity: Capacity, point: Point) -> Point:
    if capacity.start == capacity.stop:
        return capacity.start
    x, y, z = capacity.start
    along = [to - at for at, to in zip(capacity.start, capacity.stop, strict=True)]
    reach = sum(step * (to - at) for step, at, to in zip(along, capacity.start, point, strict=True))
    share = min(1.0, max(0.0, reach / sum(step * step for step in along)))
    return x + along[0] * share, y + along[1] * share, z + along[2] * share
