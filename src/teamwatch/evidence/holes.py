"""The holes in one agent's numbering: where they lie and, where counts tell, what kinds they hold."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import pairwise
from math import inf
from operator import attrgetter

from teamwatch.evidence.event import (
    PLACES_PER_BOOT,
    Cause,
    Changes,
    Event,
    Hole,
    Mark,
    Point,
    Pool,
    Position,
    mark_order,
    place_of,
)
from teamwatch.evidence.marks import lost_between
from teamwatch.evidence.numbering import Numbering

_place = attrgetter("place")


class Holes:
    def __init__(self, agent: str, numbering: Numbering, changes: Changes) -> None:
        self.between_lines: list[Hole] = []
        self._agent, self._numbering, self._changes = agent, numbering, changes

    def refresh(self, since: Position) -> None:
        """Finds the holes anew from a position on."""
        numbering, holes = self._numbering, self.between_lines
        previous, events, marks = self.lines_from(since)
        start = previous.place if previous else numbering.floor
        kept = bisect_right(holes, start, key=_place)
        self._changes.swap(holes[kept:], ())
        del holes[kept:]
        if max(map(_place, [*events[-1:], *marks[-1:]]), default=start) - start != len(events):
            for point in in_stream_order(events, marks):
                if previous is None or point.place - previous.place != 1 or type(point) is Mark:
                    holes += self._between(previous, point)
                previous = point
        self._changes.swap((), holes[kept:])
        self._pool(bisect_left(numbering.counted, since, key=mark_order), kept)

    def find_at(self, gaps: list[int]) -> None:
        """As `refresh` from the start, if holes can only lie before the events at these indexes, or after the last."""
        events, marks, holes = self._numbering.events, self._numbering.marks, self.between_lines
        for index in (*gaps, len(events)):
            previous: Point | None = events[index - 1] if index else None
            following = [events[index]] if index < len(events) else []
            start = bisect_left(marks, previous.place if previous else 0, key=_place)
            stop = bisect_left(marks, following[0].place, key=_place) if following else len(marks)
            points: list[Point] = [*marks[start:stop], *following]
            for point in points:
                holes += self._between(previous, point)
                previous = point
        if holes:
            self._changes.swap((), holes)
            self._pool(0, 0)

    def lines_from(self, since: Position) -> tuple[Point | None, list[Event], list[Mark]]:
        """The trusted line before a position, and those after it."""
        events, marks = self._numbering.events, self._numbering.marks
        event, mark = bisect_right(events, since[0], key=_place), bisect_left(marks, since, key=mark_order)
        previous = _later(events[event - 1] if event else None, marks[mark - 1] if mark else None)
        return previous, events[event:], marks[mark:]

    def last_point(self) -> Point | None:
        events, marks = self._numbering.events, self._numbering.marks
        return _later(events[-1] if events else None, marks[-1] if marks else None)

    def beyond_lines(self) -> list[Hole]:
        """Holes for the conflicting numbers past the last trusted line."""
        numbering = self._numbering
        if not numbering.conflicts:
            return []
        event = numbering.conflicts[numbering.conflict_places[-1]][0]
        last = self.last_point()
        if last and event.place <= last.place:
            return []
        # A guard's act has a place and no seq.
        holes = self._between(last, Mark(False, None, event.seq or event.place, event.boot, None, 0, "", 0))
        for hole in holes:
            hole.ranks = (hole.ranks[0], inf)
        return holes

    def earliest(self, point: Point | None) -> float:
        """The earliest stamp that an event after this line can have."""
        if point is None:
            return -inf
        run = self._run_around(point) if isinstance(point, Mark) else None
        lo: float = run.lo if run else point.lo
        return lo

    def _run_around(self, mark: Mark) -> Event | None:
        """An event of the run of falling stamps that the mark lies in. There, its own stamp bounds nothing."""
        events = self._numbering.events
        if not self._numbering.has_falls or mark.time is None:
            return None
        after = bisect_right(events, mark.place, key=_place)
        neighbours = (event for event in events[max(0, after - 1) : after + 1] if event.time is not None)
        return next((event for event in neighbours if event.lo < event.hi and event.lo <= mark.time <= event.hi), None)

    def _between(self, previous: Point | None, point: Point) -> list[Hole]:
        after = previous.place if previous else self._numbering.floor
        first, last = after + 1, point.place - (not isinstance(point, Mark))
        if first > last:
            return []
        run = self._run_around(point) if isinstance(point, Mark) else None
        lo, hi = self.earliest(previous), (run or point).hi
        ranks = (previous.rank + 0.5 if previous else -inf, point.rank - 0.5)
        holes = []
        if point.boot != after // PLACES_PER_BOOT + 1:
            first = place_of(point.boot, 1)
            holes.append(Hole(self._agent, Cause.RESTART, lo, hi, inf, first - 1, ranks))
        if first <= last:
            conflicts = self._numbering.conflict_places
            cause = Cause.CONFLICT if bisect_left(conflicts, first) < bisect_right(conflicts, last) else Cause.LOST
            holes.append(Hole(self._agent, cause, lo, hi, last - first + 1, first, ranks))
        return holes

    def _pool(self, first_counted: int, kept: int) -> None:
        """Gives each hole after the counted mark before `first_counted` the pool of the next such mark, if any."""
        holes, counted, floor = self.between_lines, self._numbering.counted, self._numbering.floor
        earlier = counted[first_counted - 1] if first_counted else None
        start = bisect_right(holes, earlier.place if earlier else floor, key=_place)
        if first_counted == len(counted) and not (start < kept and holes[kept - 1].pool):
            return
        unpooled = [replace(hole, pool=None) for hole in holes[start:kept]]
        self._changes.swap(holes[start:kept], unpooled)
        holes[start:kept] = unpooled
        for before, mark in pairwise([earlier, *counted[first_counted:]]):
            assert mark
            first = max(before.place if before else floor, place_of(mark.boot, 0))
            if pooled := holes[bisect_right(holes, first, key=_place) : bisect_right(holes, mark.place, key=_place)]:
                lost = lost_between(before, mark)
                pool = Pool(sum(lost.values()), lost if mark.misspelt.isdisjoint(lost) else None)
                for hole in pooled:
                    hole.pool = pool


def in_stream_order(events: list[Event], marks: list[Mark]) -> list[Point]:
    return sorted([*events, *marks], key=_place)


def _later(event: Event | None, mark: Mark | None) -> Point | None:
    return event if mark is None or (event is not None and mark.place < event.place) else mark
