"""Where a route enters and leaves a zone, by the same rule as for a flight."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from teamwatch.evidence.crossings import IN, OUT, sides_of
from teamwatch.evidence.values import Flaw
from teamwatch.plans.route import Leg, Route
from teamwatch.policy import Policy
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


@lru_cache(maxsize=64)
def crossings_of(route: Route, policy: Policy) -> list[tuple[str, Crossing]]:
    """With each one's zone, in order. As in a flight, what is left at one point is left before the next is entered."""
    found = [(name, crossing) for name, zone in policy.zones.items() for crossing in _crossings(route, zone)]
    found.sort(key=lambda pair: (pair[1].last, pair[1].first, pair[1].side == IN))
    certain = [crossing for _, crossing in found if crossing.side]
    # Where the route itself is in doubt, so is the order of two crossings on one stretch.
    unordered = {
        crossing
        for crossing in certain
        if crossing.why and sum(other.first < crossing.last and crossing.first < other.last for other in certain) > 1
    }
    return [(name, one._replace(side=None) if one in unordered else one) for name, one in found]


def _crossings(route: Route, zone: Zone) -> Iterator[Crossing]:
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
                yield Crossing(since, at, sides, why)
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
