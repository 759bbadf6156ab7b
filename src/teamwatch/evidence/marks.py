"""Checks heartbeats and ends against their agent's other lines. One that fails narrows nothing."""

from bisect import bisect_right
from collections import Counter
from operator import attrgetter
from typing import Protocol, cast

from teamwatch.evidence.event import Event, Mark, place_of
from teamwatch.wording import quote

_place, _kind = attrgetter("place"), attrgetter("kind")


class ContradictoryMarks(Exception):
    """Two marks each fit the events but not each other, so that neither can be believed."""


class StoredEvents(Protocol):
    """In place of an agent's list of events, where making them all would be slow. Their stamps never fall."""

    gaps: list[int]
    """The indexes of those whose numbers do not follow on."""

    def index_after(self, place: int) -> int: ...

    def count_kinds(self, start: int, stop: int) -> Counter[str]: ...


def _stored(events: list[Event]) -> StoredEvents:
    return cast(StoredEvents, events)


def index_after(events: list[Event], place: int) -> int:
    return bisect_right(events, place, key=_place) if type(events) is list else _stored(events).index_after(place)


def vet_marks(marks: list[Mark], events: list[Event], previous: Mark | None, counted: Mark | None, top: int) -> None:
    """Sets the `fault` of marks that are in stream order.

    `previous` is the trusted mark before them, `counted` the last such with counts, and `top` the highest place that
    any line has claimed.
    """
    for mark in marks:
        after = index_after(events, mark.place)
        if counted and counted.boot != mark.boot:
            counted = None
        mark.fault = _misplaced(mark, events, after, top) or _miscounted(mark, events, after, counted)
        if mark.fault:
            continue
        is_adjacent = previous is not None and (not after or events[after - 1].place <= previous.place)
        if previous and is_adjacent and _falls(previous.time, mark.time):
            raise ContradictoryMarks
        if mark.counts is not None:
            if any(count < 0 for count in lost_between(counted, mark).values()):
                raise ContradictoryMarks
            counted = mark
        previous = mark


def lost_between(earlier: Mark | None, later: Mark) -> dict[str, int]:
    """How many events of each kind are missing between two marks with counts, or from the start of the boot."""
    before, after = earlier.lost if earlier and earlier.boot == later.boot else {}, later.lost
    return {kind: lost for kind in {*before, *after} if (lost := after.get(kind, 0) - before.get(kind, 0))}


def _falls(earlier: int | None, later: int | None) -> bool:
    return earlier is not None and later is not None and later < earlier


def _misplaced(mark: Mark, events: list[Event], after: int, top: int) -> str:
    if mark.is_end and mark.place < top:
        return "lines with later numbers follow it"
    if after and _falls(events[after - 1].time, mark.time):
        return f"it is stamped before {events[after - 1].label()}, which it follows"
    if after < len(events) and _falls(mark.time, events[after].time):
        return f"it is stamped after {events[after].label()}, which it precedes"
    return ""


def _miscounted(mark: Mark, events: list[Event], after: int, counted: Mark | None) -> str:
    """Also sets `mark.lost`."""
    if mark.counts is None:
        return ""
    if (total := sum(mark.counts.values())) != mark.seq:
        return f"its counts add up to {total}, and its seq is {mark.seq}"
    first = index_after(events, counted.place if counted else place_of(mark.boot, 0))
    heard = (
        Counter(map(_kind, events[first:after])) if type(events) is list else _stored(events).count_kinds(first, after)
    )
    if counted and counted.counts:
        for kind, count in counted.counts.items():
            heard[kind] += count - counted.lost.get(kind, 0)
    mark.lost = {kind: lost for kind in {*mark.counts, *heard} if (lost := mark.counts.get(kind, 0) - heard[kind])}
    if kinds := [kind for kind, lost in mark.lost.items() if lost < 0]:
        kind = min(kinds)
        return f"it counts {mark.counts.get(kind, 0)} of {quote(kind)}, and {heard[kind]} came before it"
    return ""
