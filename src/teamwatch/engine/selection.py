"""What a function sees of a view from one trigger: the events that certainly count, and those that may."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from heapq import merge
from math import inf
from typing import Any, NamedTuple

from teamwatch.engine.context import Context
from teamwatch.engine.occupancy import Sweep
from teamwatch.engine.series import Series, subtract_exactly
from teamwatch.engine.view import View
from teamwatch.evidence.event import Event, Hole, Pool


class Capacity(NamedTuple):
    """A hole that may hold up to `size` matching events, each like one of `placeholders`."""

    hole: Hole
    placeholders: list[Event]
    size: float
    pool_size: float
    """The most matching events that all the holes of its pool hold between them."""


class LeftOut(NamedTuple):
    """Events in the range of a core that are no part of it."""

    size: int = 0
    total: Any = 0
    events: Container[Event] = ()


@dataclass(slots=True)
class Selection:
    """The *core* is the bulk of the certain events, which is never gone through: a range of a series, or a sweep."""

    view: View
    context: Context
    series: Series | None = None
    start: int = 0
    stop: int = 0
    sweep: Sweep | None = None
    left_out: LeftOut | None = None
    sure: list[Event] = field(default_factory=list)
    """The certain events outside the core. Their values may be unknown."""
    maybe: list[Event] = field(default_factory=list)
    why_maybe: dict[Event, tuple[object, ...]] = field(default_factory=dict)
    """For those of `maybe` that were examined one by one, what puts each in doubt."""
    contenders: int = 0
    """How many of `maybe` are in doubt only because one of them may be the trigger."""
    capacities: list[Capacity] = field(default_factory=list)
    least_lost: float = 0
    """How many lost events certainly count."""
    ranges: list[tuple[int, int]] = field(default_factory=list)
    """Stretches of the series that may count and were not examined."""
    unexamined: float = 0
    """How many events may count and were not examined, those in `ranges` among them."""
    unvalued: bool = False
    """Whether some of those lie outside `ranges`."""
    lumped: bool = False
    """The trigger's key is unknown, so `ranges` holds the events of every key."""
    in_doubt_until: float = -inf
    """Of cancellers: those that were left out may cancel any event up to this time."""
    cancelled_by: Event | None = None
    why: list[object] = field(default_factory=list)

    @property
    def core_size(self) -> int:
        if self.sweep:
            return len(self.sweep.alive)
        return self.stop - self.start - (self.left_out.size if self.left_out else 0)

    def core_total(self) -> Any:
        if self.sweep:
            return self.sweep.total
        total = self.series.total(self.start, self.stop) if self.series else 0
        return subtract_exactly(total, self.left_out.total) if self.left_out else total

    def core_counts(self) -> dict[Any, int]:
        if self.sweep:
            return self.sweep.counts
        return self.series.counts(self.start, self.stop) if self.series and self.start < self.stop else {}

    @property
    def least(self) -> float:
        return self.core_size + len(self.sure) + self.least_lost

    @property
    def most(self) -> float:
        return self.core_size + len(self.sure) + len(self.maybe) + self.unexamined + most_in(self.capacities)

    def value(self, event: Event) -> Any:
        return self.view.value_if_taken(event, self.context)

    def oldest_of_core(self, most: int) -> list[Event]:
        """Up to so many: its first event, and those that may have come before that one."""
        clock = self.context.clock
        if self.sweep:
            alive = sorted(self.sweep.alive, key=clock.total_order)
            return [event for event in alive if not clock.precedes(alive[0], event)][:most]
        if self.series is None or self.start == self.stop:
            return []
        after = self.series.around(self.series.events[self.start], clock, clock.slack)[1]
        return self.series.events[self.start : min(max(after, self.start + 1), self.stop, self.start + most)]

    def newest_first(self, before: Event | None = None) -> Iterator[Event]:
        """The certain events, passing quickly over those of the core that certainly follow `before`."""
        clock = self.context.clock
        order = clock.total_order
        if self.sweep:
            return iter(sorted([*self.sweep.alive, *self.sure], key=order, reverse=True))
        events, stop = self.series.events if self.series else [], self.stop
        if self.series and before is not None:
            stop = min(stop, self.series.around(before, clock, clock.slack)[1])
        core = (events[index] for index in range(stop - 1, self.start - 1, -1))
        if left_out := self.left_out:
            core = (event for event in core if event not in left_out.events)
        return merge(core, sorted(self.sure, key=order, reverse=True), key=order, reverse=True) if self.sure else core


def most_in(capacities: list[Capacity]) -> float:
    total: float = 0
    pooled: dict[Pool, tuple[float, float]] = {}
    for capacity in capacities:
        if (pool := capacity.hole.pool) is None:
            total += capacity.size
        else:
            size, limit = pooled.get(pool, (0, 0))
            pooled[pool] = size + capacity.size, max(limit, capacity.pool_size)
    return total + sum(min(sizes) for sizes in pooled.values())
