"""Evaluates `seconds_to_vehicle`: how soon another vehicle comes within so many metres, if both keep their velocities.

The other vehicle is placed as for `nearest`. Its velocity is that of its latest position.
"""

from collections.abc import Callable, Iterator
from math import dist, hypot, inf, sqrt
from typing import Any

from teamwatch.engine import logic
from teamwatch.engine.context import Context
from teamwatch.engine.index import Index
from teamwatch.engine.places import in_seconds_ahead
from teamwatch.engine.spacing import Gap, Presence, Spacing
from teamwatch.engine.whereabouts import Capacity, apart
from teamwatch.evidence.event import Event
from teamwatch.evidence.fixes import as_range
from teamwatch.policy.kinds import VELOCITY
from teamwatch.policy.space.earth import Range, north_and_east
from teamwatch.policy.spatial import LONGEST_AHEAD
from teamwatch.policy.tree import Approach

Vector = tuple[float, ...]


class Approaching(Spacing):
    """Its gaps are in seconds."""

    def __init__(self, index: Index, node: Approach, scope_of: Callable[[Event], object]) -> None:
        super().__init__(index, node, inf, scope_of)
        self._metres = node.metres
        self._velocity = [index.schema.slots[name] for name in VELOCITY[: 2 if self._is_flat else 3]]

    def _value(self, least: float, most: float, why: list[object]) -> Any:
        return in_seconds_ahead(least, most, why)

    def _gap(self, agent: str, own: Capacity, presence: Presence, context: Context) -> Gap | None:
        trigger, track = context.trigger, self._tracks[agent]
        slack = context.clock.slack
        # Whichever of these is the latest at the trigger's instant.
        fixes = track.fixes[max(0, track.index_at(trigger.lo - slack + 1) - 1) : track.index_at(trigger.hi + slack + 1)]
        values = [[getattr(event, slot) for slot in self._velocity] for event in (trigger, *(f.event for f in fixes))]
        mine, *theirs = ([as_range(value) for value in one] for one in values)
        why = [*logic.reasons(*(value for one in values for value in one))]
        is_placed = not presence.why and theirs and (self._is_flat or _are_known(own, *presence.capacities))
        if is_placed and all(low == high for one in (mine, *theirs) for low, high in one):
            least, most = zip(*self._times(own, mine, presence, theirs), strict=True)
        else:
            if presence.why or not theirs:
                theirs.append([(-top, top) for top in (track.top_speed_of(name) for name in VELOCITY)][: len(mine)])
            fastest = _fastest(mine) + max(map(_fastest, theirs))
            metres = min(apart(own, one, self._is_flat)[0] for one in presence.capacities) - self._metres
            least, most = (0 if metres <= 0 else metres / fastest if fastest else inf,), (inf,)
        return Gap(max(most), min(least), agent, why, presence.fixes) if min(least) <= LONGEST_AHEAD else None

    def _times(self, own: Capacity, mine: list[Range], other: Presence, theirs: list[list[Range]]) -> Iterator[Range]:
        for place in other.capacities:
            middle = (
                (place.start[0] + place.stop[0]) / 2,
                (place.start[1] + place.stop[1]) / 2,
                (place.start[2] + place.stop[2]) / 2,
            )
            offset: Vector = north_and_east(own.start, middle)
            doubt = own.radius + place.radius + dist(place.start, place.stop) / 2
            if not self._is_flat:
                offset += ((sum(place.levels) - sum(own.levels)) / 2,)
                doubt = hypot(doubt, (place.levels[1] - place.levels[0] + own.levels[1] - own.levels[0]) / 2)
            for velocity in theirs:
                closing = tuple(its[0] - ours[0] for its, ours in zip(velocity, mine, strict=True))
                yield _reaches(offset, closing, self._metres + doubt), _reaches(offset, closing, self._metres - doubt)


def _are_known(*places: Capacity) -> bool:
    return all(place.levels[1] - place.levels[0] < inf for place in places)


def _fastest(velocity: list[Range]) -> float:
    return hypot(*(max(map(abs, part)) for part in velocity))


def _reaches(offset: Vector, velocity: Vector, metres: float) -> float:
    """The first time at which `offset + velocity * time` is no longer than `metres`."""
    if not metres >= 0:
        return inf
    if (beyond := hypot(*offset) ** 2 - metres**2) <= 0:
        return 0
    towards = -sum(part * speed for part, speed in zip(offset, velocity, strict=True))
    discriminant = towards**2 - hypot(*velocity) ** 2 * beyond
    return inf if towards <= 0 or discriminant < 0 else beyond / (towards + sqrt(discriminant))
