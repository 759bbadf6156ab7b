"""The events of one view under one key, in an order that never contradicts what is known of their true order."""

from bisect import bisect_left, bisect_right
from decimal import localcontext
from itertools import accumulate, compress
from operator import attrgetter, eq
from typing import Any

from teamwatch.evidence.clock import Clock, ranks, stamp_order
from teamwatch.evidence.event import Event
from teamwatch.policy.numbers import EXACT

_place, _hi, _flawed = attrgetter("place"), attrgetter("hi"), attrgetter("flawed")
_TOTALS_AHEAD = 256


def add_exactly(one: Any, other: Any) -> Any:
    return one + other if type(one) is int and type(other) is int else EXACT.add(one, other)


def subtract_exactly(one: Any, other: Any) -> Any:
    return one - other if type(one) is int and type(other) is int else EXACT.subtract(one, other)


def count_in(counts: dict[Any, int], value: Any) -> None:
    counts[value] = counts.get(value, 0) + 1


def count_out(counts: dict[Any, int], value: Any) -> None:
    if counts[value] == 1:
        del counts[value]
    else:
        counts[value] -= 1


class Series:
    """`ats` is what the events are sorted by: their ranks in a log that is in order, else their latest stamps.

    `ceilings[i]` is the latest stamp up to event i, and `floors[i]` the earliest from it on. Where every stamp is
    exact and the log is not in order, the three are one list.
    """

    __slots__ = ("_counts", "_start", "_stop", "_totals", "ats", "ceilings", "events", "floors", "values", "writer")

    def __init__(self, first: Event, ordered: bool) -> None:
        self.events: list[Event] = []
        self.values: list[Any] = []
        self.ats: list[Any] = []
        self.ceilings, self.floors = ([], []) if ordered else (self.ats, self.ats)
        self.writer = (first.writer or first.agent) if first.place else None
        """Who numbered all its events, if one did."""
        self._totals: list[Any] | None = None
        self._counts: dict[Any, int] | None = None
        self._start = self._stop = 0

    def extend(self, events: list[Event], values: list[Any]) -> None:
        stamps = list(map(_hi, events))
        is_plain = not self.events and self.ats is self.floors and not any(map(_flawed, events))
        if not (is_plain and stamps == sorted(stamps)):
            for event, value in zip(events, values, strict=True):
                self.add(event, value)
            return
        for stamp in set(compress(stamps, map(eq, stamps, stamps[1:]))):
            tied = slice(bisect_left(stamps, stamp), bisect_right(stamps, stamp))
            pairs = sorted(zip(events[tied], values[tied], strict=True), key=lambda pair: stamp_order(pair[0]))
            events[tied], values[tied] = zip(*pairs, strict=True)
        self.ats += stamps
        self.events, self.values = events, values
        if self.writer is not None and not all(e.place and (e.writer or e.agent) == self.writer for e in events):
            self.writer = None

    def add(self, event: Event, value: Any) -> None:
        ats = self.ats
        if self.writer is not None and not ((event.writer or event.agent) == self.writer and event.place):
            self.writer = None
        if ats is self.floors and event.lo == event.hi and (not ats or ats[-1] < event.hi):
            ats.append(event.hi)
            self.events.append(event)
            self.values.append(value)
        elif ats is not self.ceilings and (not ats or (ats[-1] < event.rank and self.ceilings[-1] <= event.lo)):
            ats.append(event.rank)
            self.events.append(event)
            self.values.append(value)
            self.floors.append(event.lo)
            self.ceilings.append(event.hi)
        else:
            self._insert(event, value)

    def _insert(self, event: Event, value: Any) -> None:
        ats, ordered = self.ats, self.ceilings is not self.ats
        at = event.rank if ordered else event.hi
        index, stop = bisect_left(ats, at), bisect_right(ats, at)
        if index < stop:
            index = bisect_right(self.events, stamp_order(event), index, stop, key=stamp_order)
        if self.floors is ats and event.lo != event.hi:
            self.floors = ats.copy()
        self._forget_from(index)
        ats.insert(index, at)
        self.events.insert(index, event)
        self.values.insert(index, value)
        if ordered:
            self.ceilings.insert(index, None)
        if self.floors is not ats:
            self.floors.insert(index, None)
            self._mend_bounds(index)

    def remove(self, event: Event) -> None:
        ordered = self.ceilings is not self.ats
        index = self.events.index(event, bisect_left(self.ats, event.rank if ordered else event.hi))
        self._forget_from(index)
        for column in {id(column): column for column in (self.ats, self.ceilings, self.floors)}.values():
            del column[index]
        del self.events[index], self.values[index]
        if self.floors is not self.ats:
            self._mend_bounds(index)

    def _mend_bounds(self, changed: int) -> None:
        events, floors, ceilings = self.events, self.floors, self.ceilings
        for index in range(min(changed, len(events) - 1), -1, -1):
            floor = min(events[index].lo, floors[index + 1]) if index + 1 < len(events) else events[index].lo
            if floor == floors[index] and index < changed:
                break
            floors[index] = floor
        if ceilings is not self.ats:
            for index in range(changed, len(events)):
                ceiling = max(events[index].hi, ceilings[index - 1]) if index else events[index].hi
                if ceiling == ceilings[index]:
                    break
                ceilings[index] = ceiling

    def _forget_from(self, index: int) -> None:
        if self._totals:
            del self._totals[index + 1 :]
        if index < self._stop:
            self.counts(min(self._start, index), index)

    def around(self, event: Event, clock: Clock, tolerance: int, own_order: bool = True) -> tuple[int, int]:
        """The events before the first index certainly precede `event`, and those from the second certainly follow."""
        if own_order and event.place and (event.writer or event.agent) == self.writer:
            start = bisect_left(self.events, event.place, key=_place)
            return start, start + (start < len(self.events) and self.events[start].place == event.place)
        first, last = 0, len(self.ats)
        if clock.ordered:
            first_rank, last_rank = ranks(event)
            first, last = bisect_left(self.ats, first_rank), bisect_right(self.ats, last_rank)
            if event.hole is None:
                return first, last
        start = bisect_left(self.ceilings, event.lo - tolerance, first, last)
        return start, bisect_right(self.floors, event.hi + tolerance, start, last)

    def total(self, start: int, stop: int) -> Any:
        totals = self._totals
        if totals is None:
            totals = self._totals = [0]
        if stop >= len(totals):
            known = len(totals) - 1
            with localcontext(EXACT):
                totals[known:] = accumulate(self.values[known : stop + _TOTALS_AHEAD], initial=totals[known])
        return subtract_exactly(totals[stop], totals[start])

    def counts(self, start: int, stop: int) -> dict[Any, int]:
        """How often each value occurs in a range. It is worked out from the last range asked for, and is reused."""
        counts, values = self._counts, self.values
        if counts is None or abs(start - self._start) + abs(stop - self._stop) > stop - start:
            counts = self._counts = {}
            self._start = self._stop = start
        for value in values[self._stop : stop] + values[start : self._start]:
            counts[value] = counts.get(value, 0) + 1
        for value in values[self._start : start] + values[stop : self._stop]:
            count_out(counts, value)
        self._start, self._stop = start, stop
        return counts
