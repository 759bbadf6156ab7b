"""Where a route enters and leaves a zone, by the same rule as for a flight."""

from collections.abc import Iterator
from typing import NamedTuple

from teamwatch.evidence.crossings import IN, OUT, sides_of
from teamwatch.evidence.values import Flaw
from teamwatch.plans.route import Leg, Route
from teamwatch.policy.space.zone import Zone

_MOST_CUTS = 20_000
"""On one leg."""


class Crossing(NamedTuple):
    """Somewhere from `first` to `last`, each a leg's index plus a share of that leg."""

    first: float
    last: float
    side: int | None
    """IN or OUT. None if the vehicle may cross any number of times there."""
    why: tuple[Flaw, ...] = ()


def crossings(route: Route, zone: Zone) -> Iterator[Crossing]:
    side, since, possible = OUT, None, 0
    why: tuple[Flaw, ...] = ()
    for index, leg in enumerate(route.legs):
        for share, sides in _pieces(leg, zone):
            at = index + share
            if sides & (IN | OUT) & ~side and since is None:
                since, possible, why = at, 0, ()
            if since is None:
                continue
            if sides not in (IN, OUT) or leg.repeats:
                possible, why = possible | sides, why or leg.why
                continue
            if possible & side or sides == side:
                yield Crossing(since, at, None, why)
            if sides != side:
                yield Crossing(since, at, sides)
            side, since = sides, None
    if since is not None:
        yield Crossing(since, len(route.legs), None, why)


def _pieces(leg: Leg, zone: Zone) -> Iterator[tuple[float, int]]:
    """In order, the share at which each piece begins, and the sides that the vehicle may be on there."""
    waiting, cuts = [(0.0, 1.0)], 0
    while waiting:
        first, last = waiting.pop()
        sides, middle = sides_of(zone, leg.box(first, last)), (first + last) / 2
        if sides.bit_count() == 1 or last - first <= leg.finest_share(middle) or cuts > _MOST_CUTS:
            yield first, sides
        else:
            waiting += [(middle, last), (first, middle)]
            cuts += 1
