"""How close other vehicles can come to a piece of a route, whatever each one's speed and start within its ranges."""

from collections.abc import Callable, Sequence
from math import ceil, dist, inf
from typing import Any, NamedTuple

from teamwatch.errors import needs
from teamwatch.plans.route import VERY_LONG, Leg, Route, Spot, ground_between
from teamwatch.policy.space.earth import MEAN_RADIUS, point_at

with needs("robots"):
    import numpy as np

_FAR = 1e8
"""Metres that stand for infinity in the arrays."""
_MOST_CELLS = 2_500
Piece = tuple[Leg, float, float]
"""From one share of a leg to another."""


class Nearness(NamedTuple):
    least: float
    most: float
    """Infinite if the vehicle may not be there at all."""
    leg: Leg
    """The other vehicle's leg that may come closest."""
    is_parked: bool


def _row(spot: Spot, sag: float = 0) -> list[float]:
    """x, y and z from the Earth's centre; the radius; the lowest and highest altitude."""
    return [
        *point_at(spot.lat, spot.lon),
        min(spot.radius + sag, _FAR),
        max(spot.alt[0], -_FAR),
        min(spot.alt[1], _FAR),
    ]


def _ball(leg: Leg, first: float, last: float) -> Any:
    """A row that takes in a piece of a leg."""
    one, middle, other = (_row(leg.at(share)) for share in (first, (first + last) / 2, last))
    radius = max(dist(middle[:3], end[:3]) + end[3] for end in (one, other))
    return np.array([*middle[:3], radius, min(one[4], other[4]), max(one[5], other[5])])


class Path:
    """One vehicle's route, as arrays. It may stand at either end, before its start and after its landing."""

    def __init__(self, route: Route) -> None:
        self.route, first, last = route, route.legs[0], route.legs[-1]
        self._legs = [
            Leg(first.start, first.start, (0, 0), first.begins, first.item, first.why),
            *route.legs,
            Leg(last.stop, last.stop, last.ends, (last.ends[0], last.ends[1] + 1e6 * VERY_LONG), last.item, last.why),
        ]
        self._is_parked = np.array([True, *[False] * len(route.legs), route.has_landed])
        # A chord runs below the ground that the vehicle flies over.
        sags = [ground_between(leg.start, leg.stop) ** 2 / (4 * MEAN_RADIUS) for leg in self._legs]
        self._starts = np.array([_row(leg.start, sag) for leg, sag in zip(self._legs, sags, strict=True)])
        self._stops = np.array([_row(leg.stop, sag) for leg, sag in zip(self._legs, sags, strict=True)])
        self._begins, self._ends = (
            np.array([leg.begins for leg in self._legs]),
            np.array([leg.ends for leg in self._legs]),
        )
        self._surely_there = first.begins[1], next((leg.begins[0] for leg in route.legs if leg.repeats), last.ends[0])
        self._first_repeat = next((at for at, leg in enumerate(self._legs) if leg.repeats), len(self._legs))

    def nearness(self, leg: Leg, first: float, last: float, is_flat: bool) -> Nearness | None:
        """To a piece of another vehicle's leg, at the times when that one can be on it. None if this one is away."""
        (since, until), ball = leg.when(first, last), _ball(leg, first, last)
        during = np.flatnonzero((self._begins[:, 0] <= until) & (since <= self._ends[:, 1]))
        if self.route.settings.ignore_parked:
            during = during[~self._is_parked[during]]
        if not during.size:
            return None
        begins, lengths = self._begins[during], self._ends[during] - self._begins[during]
        with np.errstate(all="ignore"):
            firsts = np.where(lengths[:, 1] > 0, (since - begins[:, 1]) / lengths[:, 1], 0).clip(0, 1)[:, None]
            lasts = np.where(lengths[:, 0] > 0, (until - begins[:, 0]) / lengths[:, 0], 1).clip(0, 1)[:, None]
        starts, steps = self._starts[during], self._stops[during] - self._starts[during]
        ones, others = starts + steps * firsts, starts + steps * lasts
        least = _least(ball, ones, others, is_flat)
        closest = during[int(least.argmin())]
        most = float(max(_most(ball, ones, is_flat).max(), _most(ball, others, is_flat).max()))
        is_there = self._surely_there[0] <= since and until <= self._surely_there[1] and most < _FAR / 2
        return Nearness(float(least.min()), most if is_there else inf, self._legs[closest], self._is_parked[closest])

    def cells(self, metres: float) -> "_Cells":
        """The route in short pieces. The first and the last stand for all the time before it and after it."""
        legs = self._legs[1 : min(self._first_repeat, len(self._legs) - 1)]
        size = max(metres, sum(leg.metres for leg in legs) / _MOST_CELLS)
        counts = [max(1, ceil(leg.metres / size)) for leg in legs]
        pieces = [(leg, at / n, (at + 1) / n) for leg, n in zip(legs, counts, strict=True) for at in range(n)]
        away = np.array([0, 0, 0, _FAR, -_FAR, _FAR])
        balls = np.array([away, *(_ball(*piece) for piece in pieces), away])
        times = [(0, legs[0].begins[1]), *(leg.when(*shares) for leg, *shares in pieces), (legs[-1].ends[0], inf)]
        return _Cells(pieces, balls, np.array(times))


class _Cells(NamedTuple):
    pieces: Sequence[Piece]
    balls: Any
    times: Any


def _to_segments(point: Any, ones: Any, others: Any) -> Any:
    steps = others - ones
    shares = ((point - ones) * steps).sum(axis=1) / np.maximum((steps * steps).sum(axis=1), 1e-12)
    return np.linalg.norm(ones + steps * shares.clip(0, 1)[:, None] - point, axis=1)


def _least(ball: Any, ones: Any, others: Any, is_flat: bool) -> Any:
    radii = np.maximum(ones[:, 3], others[:, 3]) + ball[3]
    across = np.maximum(0, _to_segments(ball[:3], ones[:, :3], others[:, :3]) - radii)
    if is_flat:
        return across
    below, above = ball[4] - np.maximum(ones[:, 5], others[:, 5]), np.minimum(ones[:, 4], others[:, 4]) - ball[5]
    apart = np.hypot(across, np.maximum(0, np.maximum(below, above)))
    # On a leg that climbs, the nearest place and the nearest level are not at the same point.
    point, from_, to = (np.c_[rows[:, :3], rows[:, 4:].mean(axis=1)] for rows in (ball[None], ones, others))
    depths = (np.maximum(ones[:, 5] - ones[:, 4], others[:, 5] - others[:, 4]) + ball[5] - ball[4]) / 2
    return np.maximum(apart, _to_segments(point[0], from_, to) - np.hypot(radii, depths))


def _most(ball: Any, rows: Any, is_flat: bool) -> Any:
    across = np.linalg.norm(rows[:, :3] - ball[:3], axis=1) + rows[:, 3] + ball[3]
    return across if is_flat else np.hypot(across, np.maximum(rows[:, 5] - ball[4], ball[5] - rows[:, 4]))


def must_meet(one: Path, other: Path, metres: float, is_flat: bool, counts: Callable[[Piece], bool]) -> Piece | None:
    """Where the first comes closer than `metres` to the second, if no timing lets them pass. It is one of the places.

    Only the first's pieces that `counts` accepts can be too close.

    Two vehicles that fly head on along a line must meet, though at no one place. Each only ever goes forward, so their
    progress is a path through the grid of pairs of pieces. This looks for one that avoids the close pairs.
    """
    ours, theirs = one.cells(metres / 5), other.cells(metres / 5)
    indexes, meeting = np.arange(len(theirs.balls)), None
    reached = indexes == 0
    for row, (ball, (since, until)) in enumerate(zip(ours.balls, ours.times, strict=True)):
        is_timely = (theirs.times[:, 0] <= until) & (since <= theirs.times[:, 1])
        is_close = _most(ball, theirs.balls, is_flat) < metres - 0.001
        if is_close.any() and not counts(ours.pieces[row - 1]):
            is_close[:] = False
        is_open, is_next = is_timely & ~is_close, reached | (np.r_[False, reached[:-1]] & (row > 0))
        if row and (is_next & is_timely & is_close).any():
            meeting = ours.pieces[row - 1]
        entered, blocked = (
            np.maximum.accumulate(np.where(mask, indexes, -1)) for mask in (is_next & is_open, ~is_open)
        )
        if not (reached := entered > blocked).any():
            break
    return None if reached[-1] else meeting
