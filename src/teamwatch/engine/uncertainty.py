"""Uncertain matches, which may belong in a view but have no sure place there, and the reasons for an Unknown."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from math import inf
from typing import NamedTuple

from teamwatch.evidence.event import Agent, Event, Hole


class Depth(IntEnum):
    """How far into doubt an evaluation goes. Each depth takes in those before it."""

    KNOWN_EVENTS = 0
    """Events with unknown values, and holes that counts show to hold a match."""
    HOLES = 1
    """Holes that may hold a match."""
    OPEN_TAILS = 2
    """Open tails and the like, which `assume_complete` closes."""


@dataclass(eq=False, slots=True)
class UncertainMatch:
    """An event with unknown values, or a hole with a placeholder for each way in which it may match."""

    events: list[Event]
    lo: float
    hi: float
    depth: Depth
    size: float = 1
    hole: Hole | None = None
    kinds: tuple[str, ...] = ()
    sure_kinds: tuple[str, ...] = ()
    """The kinds that match whatever their values."""
    why: tuple[object, ...] = ()


def _among_equals(uncertain: UncertainMatch) -> tuple[str, int, float]:
    """An order that does not depend on the order of arrival."""
    return next(((str(first.agent), first.place, uncertain.hi) for first in uncertain.events), ("", 0, uncertain.hi))


class _SortedEnds:
    """Uncertain matches in the order of one of their ends, with running totals of their sizes."""

    __slots__ = ("ends", "totals", "uncertain_matches")

    def __init__(self) -> None:
        self.ends: list[float] = []
        self.uncertain_matches: list[UncertainMatch] = []
        self.totals: list[float] = [0]

    def add(self, end: float, uncertain: UncertainMatch) -> None:
        index = bisect_right(self.ends, end)
        if index and self.ends[index - 1] == end:
            start = bisect_left(self.ends, end, hi=index)
            index = bisect_right(self.uncertain_matches, _among_equals(uncertain), start, index, key=_among_equals)
        self.ends.insert(index, end)
        self.uncertain_matches.insert(index, uncertain)
        del self.totals[index + 1 :]

    def remove(self, end: float, uncertain: UncertainMatch) -> None:
        index = self.uncertain_matches.index(uncertain, bisect_left(self.ends, end))
        del self.ends[index], self.uncertain_matches[index], self.totals[index + 1 :]

    def total(self, count: int) -> float:
        totals = self.totals
        for uncertain in self.uncertain_matches[len(totals) - 1 : count]:
            totals.append(totals[-1] + uncertain.size)
        return totals[count]


class IntervalIndex:
    """Uncertain matches of one depth, either all of bounded size or all not."""

    __slots__ = ("_by_hi", "_by_lo", "bounded", "depth")

    def __init__(self, depth: Depth, bounded: bool) -> None:
        self.depth, self.bounded = depth, bounded
        self._by_lo, self._by_hi = _SortedEnds(), _SortedEnds()

    def add(self, uncertain: UncertainMatch) -> None:
        self._by_lo.add(uncertain.lo, uncertain)
        if uncertain.hi != inf:
            self._by_hi.add(uncertain.hi, uncertain)

    def remove(self, uncertain: UncertainMatch) -> None:
        self._by_lo.remove(uncertain.lo, uncertain)
        if uncertain.hi != inf:
            self._by_hi.remove(uncertain.hi, uncertain)

    def count(self, lo: float, hi: float) -> int:
        return bisect_right(self._by_lo.ends, hi) - bisect_left(self._by_hi.ends, lo)

    def size(self, lo: float, hi: float) -> float:
        """The most events that the uncertain matches overlapping a stretch can hold, given that there are some."""
        if not self.bounded:
            return inf
        begun, over = self._by_lo, self._by_hi
        return begun.total(bisect_right(begun.ends, hi)) - over.total(bisect_left(over.ends, lo))

    def overlapping(self, lo: float, hi: float) -> Iterator[UncertainMatch]:
        """Those that began last come first."""
        left, index = self.count(lo, hi), bisect_right(self._by_lo.ends, hi)
        while left > 0:
            index -= 1
            if (uncertain := self._by_lo.uncertain_matches[index]).hi >= lo:
                left -= 1
                yield uncertain


class Tie(NamedTuple):
    """Two events whose order, or with `window` the time between them, is in doubt. `other` may not be singled out."""

    event: Event
    other: Event | None = None
    window: int | None = None
    of_time: bool = False
    """The rule measures time from the event, and that is what is in doubt."""
    period: str = ""
    """What is in doubt is whether the two fall in the same hour, day, week or month, as this says."""


class Lasting(NamedTuple):
    """A state lasts until the end of an agent, or with None of the mission, and that end is not known."""

    owner: Agent | None


class Unexamined(NamedTuple):
    """The uncertain matches over a stretch of time, where they were not looked at one by one."""

    intervals: IntervalIndex
    lo: float
    hi: float
