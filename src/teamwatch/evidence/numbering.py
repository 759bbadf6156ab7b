"""One agent's numbered lines, put in order: repeats dropped, conflicts set aside, and false marks rejected.

Taking lines in works again only from the earliest that they can affect, so a late line costs in proportion to how
late it is. Events are in `changes.added` already; those that turn out not to stand go into `changes.removed`.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from operator import attrgetter, lt

from teamwatch.evidence import stamps
from teamwatch.evidence.event import PLACES_PER_BOOT, Changes, Event, Mark, Point, Position, mark_order
from teamwatch.evidence.marks import ContradictoryMarks, vet_marks

_place = attrgetter("place")


class Numbering:
    def __init__(self, changes: Changes) -> None:
        self.events: list[Event] = []
        self.marks: list[Mark] = []
        self.counted: list[Mark] = []
        """Those of `marks` that have counts."""
        self.rejected: list[Mark] = []
        self.conflicts: dict[int, tuple[Event, Event]] = {}
        self.conflict_places: list[int] = []
        self.has_falls = False
        self._changes = changes
        self.top = 0
        """The highest place that any line has claimed."""
        self._end: Mark | None = None
        self._marks_disagree = False

    @property
    def ended(self) -> bool:
        return self._end is not None and not self.rejected

    @property
    def last_boot(self) -> int:
        return self.top // PLACES_PER_BOOT + 1

    def forget(self, before: float) -> None:
        """Keeps the last event, mark and counted mark before then, for later lines to be checked against."""
        del self.events[: max(0, _count_before(self.events, before) - 1)]
        del self.counted[: max(0, _count_before(self.counted, before) - 1)]
        old = self.marks[: max(0, _count_before(self.marks, before) - 1)]
        self.marks[: len(old)] = [mark for mark in self.counted[:1] if mark in old]

    def append(self, event: Event) -> bool:
        """The fast path, for an event that is next in sequence. Returns False if it is not."""
        if event.place != self.top + 1 or self._end or self.rejected or self.conflicts:
            return False
        last = self.events[-1] if self.events else None
        if self.marks and (last is None or last.place <= self.marks[-1].place) and event.lo < self.marks[-1].hi:
            return False
        if (
            last
            and event.lo < last.hi
            and (event.time, last.time) != (None, None)
            and not stamps.joins_run(event, last)
        ):
            return False
        self.top += 1
        self.events.append(event)
        return True

    def take(self, events: list[Event], marks: list[Mark]) -> Position | None:
        """Returns the position from which anything may have changed, or None if nothing is new."""
        places = list(map(_place, events))
        is_rising = all(map(lt, places, places[1:]))
        if not is_rising:
            events.sort(key=_place)
        marks = self._new_marks(marks)
        self.top = max([self.top, *map(_place, events[-1:]), *map(_place, marks[-1:])])
        conflicts = len(self.conflicts)
        events = self._new_events(events, is_rising)
        if len(self.conflicts) > conflicts:
            self.events = [event for event in self.events if event.place not in self.conflicts]
            start = 0
        elif not events and not marks:
            return None
        else:
            start = 0 if self._marks_disagree else self._first_affected(events, marks)
        self.events[start:] = sorted(self.events[start:] + events, key=_place) if self.events[start:] else events
        if self.has_falls or not stamps.rise(self.events, start):
            self.has_falls = True
            start = stamps.spread(self.events, start, self._changes)
        since = self.events[start - 1].place if start else -1
        if self._marks_disagree or events or start < len(self.events) or len(self.conflicts) > conflicts:
            return self._vet(marks, (since,))
        # Marks alone, after every event, leave the marks before them as they are.
        return self._vet(marks, min(map(mark_order, [marks[0], *filter(None, [self._end])])))

    def _first_affected(self, events: list[Event], marks: list[Mark]) -> int:
        places = [*map(_place, events[:1]), *(mark.place + 1 for mark in (*marks[:1], self._end) if mark)]
        return bisect_left(self.events, min(places), key=_place)

    def _new_marks(self, marks: list[Mark]) -> list[Mark]:
        unseen: dict[Position, Mark] = {}
        for mark in marks:
            key = mark_order(mark)
            if not any(_holds(known, key) for known in (self.marks, self.rejected)):
                unseen.setdefault(key, mark)
        return sorted(unseen.values(), key=mark_order)

    def _new_events(self, events: list[Event], is_rising: bool) -> list[Event]:
        known = self.events
        follows = not (known and events and events[0].place <= known[-1].place)
        if follows and not self.conflicts and (is_rising or len(set(map(_place, events))) == len(events)):
            return events
        unseen: list[Event] = []
        for event in events:
            twin = unseen[-1] if unseen and unseen[-1].place == event.place else None
            if twin is None and not follows:
                index = bisect_left(known, event.place, key=_place)
                twin = known[index] if index < len(known) and known[index].place == event.place else None
            if twin is None and event.place not in self.conflicts:
                unseen.append(event)
                continue
            self._changes.removed.append(event)
            if twin and event.place not in self.conflicts and twin.content() != event.content():
                self.conflicts[event.place] = twin, event
                insort(self.conflict_places, event.place)
                self._changes.removed.append(twin)
                if unseen and unseen[-1] is twin:
                    unseen.pop()
        return unseen

    def _vet(self, unseen: list[Mark], since: Position) -> Position:
        """Vets the new marks, and again those from `since` on."""
        marks = unseen.copy()
        for known in (self.marks, self.rejected):
            marks += _cut(known, since)
        _cut(self.counted, since)
        marks.sort(key=mark_order)
        previous, counted = (known[-1] if known else None for known in (self.marks, self.counted))
        try:
            vet_marks(marks, self.events, previous, counted, self.top)
            self._marks_disagree = False
        except ContradictoryMarks:
            marks = sorted(self.marks + self.rejected + marks, key=mark_order)
            for mark in marks:
                mark.fault = "the agent's heartbeats contradict one another"
            self.marks, self.counted, self.rejected, self._marks_disagree, since = [], [], [], True, (-1,)
        self.rejected += [mark for mark in marks if mark.fault]
        trusted = [mark for mark in marks if not mark.fault]
        self.marks += trusted
        self.counted += [mark for mark in trusted if mark.counts is not None]
        self._end = next((mark for mark in trusted if mark.is_end), None)
        return since


def _count_before(lines: Sequence[Point], time: float) -> int:
    return next((index for index, line in enumerate(lines) if line.hi >= time), len(lines))


def _holds(marks: list[Mark], key: Position) -> bool:
    return bisect_left(marks, key, key=mark_order) < bisect_right(marks, key, key=mark_order)


def _cut(marks: list[Mark], since: Position) -> list[Mark]:
    index = bisect_left(marks, since, key=mark_order)
    cut = marks[index:]
    del marks[index:]
    return cut
