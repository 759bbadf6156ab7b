"""The stays in one state under one key, found twice: those that certainly happened, and those that may have.

A certain stay runs from an event that starts the state to the first thing that may end it. A possible stay runs from
the first thing that may start it to the first event that certainly ends it. Each is found by bisection from the one
before, and they are kept with running totals, so that a trigger has to work only at the edges of what it sees.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import merge
from itertools import accumulate
from math import inf
from operator import attrgetter, itemgetter

import msgspec

from teamwatch.engine.context import Effort
from teamwatch.engine.series import Series
from teamwatch.evidence.clock import Clock
from teamwatch.evidence.event import Event

FOREVER = 2**80
"""Stands for infinity in totals, from which it must be subtracted again."""

_STAYS_AT_EDGES = 8
_since, _until = attrgetter("since"), attrgetter("until")


class Sources:
    """What starts the state, or what ends it: the certain events, and a placeholder for each uncertain match."""

    def __init__(self, series: Series | None, placeholders: list[Event], clock: Clock) -> None:
        self.series, self._clock = series, clock
        self._placeholders = sorted(
            placeholders,
            key=lambda placeholder: (placeholder.lo, placeholder.hi, str(placeholder.agent), placeholder.place),
        )
        self._ceilings = list(accumulate((placeholder.hi for placeholder in self._placeholders), max))

    def certain(self, event: Event | None, start: int = 0) -> Iterator[tuple[float, int, Event]]:
        """The events that may follow one: each with the earliest stamp from it on, and its index."""
        if series := self.series:
            start = max(start, series.around(event, self._clock, self._clock.slack)[0] if event else 0)
            for index in range(start, len(series.events)):
                if event is None or not self._clock.precedes(series.events[index], event):
                    yield series.floors[index], index, series.events[index]

    def possible(self, event: Event | None) -> Iterator[tuple[float, int, Event]]:
        start = bisect_left(self._ceilings, event.lo - self._clock.slack) if event else 0
        placeholders = (self._placeholders[index] for index in range(start, len(self._placeholders)))
        later = (
            (placeholder.lo, -1, placeholder)
            for placeholder in placeholders
            if event is None or not self._clock.precedes(placeholder, event)
        )
        return merge(self.certain(event), later, key=itemgetter(0))


@dataclass(slots=True)
class Stay:
    starts: list[Event]
    """A certain stay has one. A possible one has each of those that may be its first."""
    stop: Event | None
    length: float
    since: float
    until: float
    """This and later stays rest on no stamp before `since`; this and earlier ones on none after `until`."""
    stop_index: int = -1
    total: float = 0
    """The lengths up to and with this one."""


Passes = Callable[[Event], bool]
"""Whether a stay goes on through an event that would otherwise end it."""


def _never(stop: Event) -> bool:
    return False


def _may_start_well_before(start: Event, stop: Event, clock: Clock) -> bool:
    """A hole that lies across a stop starts a stay on each side of it, so that no stretch is counted twice."""
    return start.hole is not None and start.lo < stop.lo - clock.slack


def certain_stay(start: Event, stops: Sources, clock: Clock, passes: Passes = _never) -> Stay:
    first, shortest = None, inf
    for floor, _, stop in stops.possible(start):
        if first is not None and floor - start.hi - clock.slack >= shortest:
            break
        length = stop.lo - start.hi - clock.tolerance(start, stop)
        if length < shortest and stop is not start and not passes(stop):
            first, shortest = stop, length
    if first is None:
        return Stay([start], None, FOREVER, start.lo, inf)
    return Stay([start], first, max(0, shortest), start.lo, max(start.hi, first.hi))


def possible_stay(
    starts: list[Event], stops: Sources, clock: Clock, first_stop: int = 0, passes: Passes = _never
) -> Stay:
    first = min(starts, key=attrgetter("lo"))
    for _, index, stop in stops.certain(first, first_stop):
        if clock.precedes(first, stop) and not passes(stop):
            starts = [
                start for start in starts if clock.precedes(start, stop) or _may_start_well_before(start, stop, clock)
            ]
            length = max(stop.hi - start.lo + clock.tolerance(start, stop) for start in starts)
            return Stay(starts, stop, min(max(0, length), FOREVER), first.lo, stop.hi, index)
    return Stay(starts, None, FOREVER, first.lo, inf)


class Stays:
    """Either the certain stays or the possible ones, in order."""

    def __init__(self, is_certain: bool, clock: Clock) -> None:
        self.all: list[Stay] = []
        self._find_next = self._next_certain if is_certain else self._next_possible
        self._clock = clock

    def forget_from(self, changed: float) -> float:
        """Drops the stays that a change at this time can affect. Returns the earliest time that finding more reads."""
        stays = self.all
        while stays and stays[-1].until + 2 * self._clock.slack >= changed:
            stays.pop()
        since: float = stays[-1].stop.lo - 2 * self._clock.slack if stays and stays[-1].stop else -inf
        return since

    def extend(self, starts: Sources, stops: Sources) -> None:
        stays = self.all
        while (not stays or stays[-1].stop) and (stay := self._find_next(starts, stops)):
            stay.total = stay.length + (stays[-1].total if stays else 0)
            stay.until = max(stay.until, stays[-1].until) if stays else stay.until
            for earlier in reversed(stays):
                if earlier.since <= stay.since:
                    break
                earlier.since = stay.since
            stays.append(stay)

    def _next_certain(self, starts: Sources, stops: Sources) -> Stay | None:
        clock = self._clock
        after, previous = (self.all[-1].stop, self.all[-1].starts[0]) if self.all else (None, None)
        for _, _, start in starts.certain(after):
            # It must follow the stay before it, or the same time could be counted twice.
            follows = after is None or start is after or clock.precedes(after, start)
            if follows and (previous is None or clock.precedes(previous, start)):
                return certain_stay(start, stops, clock)
        return None

    def _next_possible(self, starts: Sources, stops: Sources) -> Stay | None:
        last, firsts, earliest = self.all[-1] if self.all else None, [], inf
        for floor, _, start in starts.possible(last.stop if last else None):
            if floor - self._clock.slack >= earliest:
                break
            if last and last.stop and _may_start_well_before(start, last.stop, self._clock):
                start = msgspec.structs.replace(start, lo=last.stop.lo - self._clock.slack)
            firsts.append(start)
            earliest = min(earliest, start.lo)
        return possible_stay(firsts, stops, self._clock, last.stop_index + 1 if last else 0) if firsts else None

    def touching(self, lo: float, hi: float) -> range:
        first = bisect_left(self.all, lo - self._clock.slack, key=_until)
        return range(first, bisect_right(self.all, hi + self._clock.slack, first, key=_since))

    def total(self, touching: range, lo: float, hi: float, clipped: Callable[[Stay], float], effort: Effort) -> float:
        """Of these stays. `clipped` measures each one that is not well inside the stretch from `lo` to `hi`."""
        stays, slack = self.all, self._clock.slack
        start = bisect_left(stays, lo + slack, touching.start, touching.stop, key=_since)
        stop = bisect_left(stays, hi - slack, start, touching.stop, key=_until)
        inside = stays[stop - 1].total - stays[start].total + stays[start].length if start < stop else 0
        if (edges := len(touching) - (stop - start)) > _STAYS_AT_EDGES:
            effort.spend(edges)
        at_edges = stays[touching.start : start] + stays[stop : touching.stop]
        effort.spend(sum(len(stay.starts) - 1 for stay in at_edges) // 4)
        return inside + sum(map(clipped, at_edges))
