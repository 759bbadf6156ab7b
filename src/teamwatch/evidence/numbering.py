"""One agent's numbered lines, put in order: repeats dropped, conflicts set aside, and false marks rejected.

Taking lines in works again only from the earliest that they can affect, so a late line costs in proportion to how
late it is. Events are in `changes.added` already; those that turn out not to stand go into `changes.removed`.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Sequence
from math import inf
from operator import attrgetter, lt
from typing import cast

from teamwatch.evidence import stamps
from teamwatch.evidence.event import PLACES_PER_BOOT, Changes, Event, Mark, Point, Position, mark_order
from teamwatch.evidence.marks import ContradictoryMarks, StoredEvents, vet_marks

MOST_KINDS_COUNTED = 64
_place, _kind = attrgetter("place"), attrgetter("kind")


class Numbering:
    __slots__ = (
        "_changes", "_end", "_marks_disagree", "base", "conflict_places", "conflicts", "counted", "distrusts_marks",
        "events", "floor", "had_false_mark", "has_falls", "marks", "rejected", "top",
    )  # fmt: skip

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
        self.base: Mark | None = None
        """Stands for all the lines that have been forgotten. Later lines are checked against it."""
        self.floor = 0
        """Its place. No event up to here is kept, and the holes up to here are never drawn again."""
        self.had_false_mark = False
        """A mark was rejected, and the lines that show it to be false are forgotten."""
        self.distrusts_marks = False
        """Likewise for marks that contradict one another."""
        self._end: Mark | None = None
        self._marks_disagree = False

    @property
    def ended(self) -> bool:
        return self._end is not None and not self.is_contradicted

    @property
    def is_contradicted(self) -> bool:
        return bool(self.rejected) or self.had_false_mark

    @property
    def last_boot(self) -> int:
        return self.top // PLACES_PER_BOOT + 1

    def forget(self, before: float) -> None:
        """Puts one mark, the base, in place of the lines before then."""
        events = self.events[: _count_before(self.events, before)]
        next_place = self.events[len(events)].place if len(events) < len(self.events) else inf
        marks = [mark for mark in self.marks if mark.hi < before and mark.place < next_place]
        if not events and marks in ([], [self.base]):
            return
        last: Point = marks[-1] if marks and not (events and events[-1].place > marks[-1].place) else events[-1]
        last = self._end if self._end and self._end in marks else last
        boots, seq = divmod(last.place, PLACES_PER_BOOT)
        time = None if last.lo == -inf else int(last.lo)
        counts, lost = self._counts_at(last.place, events, marks)
        base = Mark(last is self._end, time, seq, boots + 1, counts, last.rank, last.file, last.line, lost=lost)
        self.had_false_mark |= any(mark.place <= base.place for mark in self.rejected)
        self.distrusts_marks |= self._marks_disagree
        del self.events[: len(events)]
        gone = {*marks, self.base}
        self.marks = [mark for mark in self.marks if mark.place >= base.place and mark not in gone]
        self.start_after(base)

    def _counts_at(
        self, place: int, events: list[Event], marks: list[Mark]
    ) -> tuple[dict[str, int] | None, dict[str, int]]:
        """As a mark there would give them, with how many are lost. None if a loss since the last counts hides them."""
        start = place - place % PLACES_PER_BOOT
        last = next((mark for mark in reversed(marks) if mark.counts is not None and mark.place >= start), None)
        since = events[bisect_right(events, last.place if last else start, key=_place) :]
        if len(since) != place - (last.place if last else start) or (events and events[0].writer):
            return None, {}
        counts = Counter(last.counts if last else None) + Counter(map(_kind, since))
        return (dict(counts), dict(last.lost if last else {})) if len(counts) <= MOST_KINDS_COUNTED else (None, {})

    def start_after(self, base: Mark) -> None:
        """It must have no event up to the base's place."""
        self.base, self.floor, self.top = base, base.place, max(self.top, base.place)
        if not self.distrusts_marks:
            insort(self.marks, base, key=mark_order)
        self.counted = [mark for mark in self.marks if mark.counts is not None]
        self._end = base if base.is_end else self._end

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

    def take_stored(self, events: StoredEvents, marks: list[Mark]) -> None:
        """All its lines at once."""
        self.events, marks = cast(list[Event], events), self._new_marks(marks)
        self.top = max([self.events[-1].place, *map(_place, marks[-1:])])
        self._vet(marks, (-1,))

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
        behind = bisect_left(marks, self.floor, key=_place)
        for mark in marks[:behind]:
            mark.fault = mark.fault or "lines with later numbers are stamped before it"
        try:
            if self.distrusts_marks:
                raise ContradictoryMarks
            vet_marks(marks[behind:], self.events, previous, counted, self.top)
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
