"""Everything known of one agent in one mission, and the holes that lie outside its numbering."""

from bisect import bisect_right
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from itertools import pairwise
from math import inf
from operator import attrgetter
from typing import Any

from teamwatch.evidence.event import Cause, Changes, Event, Hole, Mark, Point, Position
from teamwatch.evidence.holes import Holes, in_stream_order
from teamwatch.evidence.marks import StoredEvents, index_after
from teamwatch.evidence.numbering import Numbering
from teamwatch.policy.model import Member

_kind, _place = attrgetter("kind"), attrgetter("place")


class Stream:
    __slots__ = (
        "_changes", "_declared", "_endless_gaps", "_first_unnumbered", "_gaps", "_holes", "_last_unnumbered", "agent",
        "emits", "has_bare_end", "heard", "last_place", "last_stamp", "may_emit", "member", "new_events", "new_marks",
        "numbering", "open_holes", "out_of_order", "outside_emits", "sent", "stored", "tail", "unnumbered",
    )  # fmt: skip

    def __init__(self, agent: str, member: Member | None, declared: Container[str], changes: Changes) -> None:
        self.agent, self.member = agent, member
        self.new_events: list[Event] = []
        self.new_marks: list[Mark] = []
        self.stored: StoredEvents | None = None
        """All its events, if they come in that form and not as `new_events`."""
        self.numbering = Numbering(changes)
        self.emits = self.may_emit = member.emits if member else None
        """`may_emit` is what the roster says. `emits` is None once that has proved wrong."""
        self.outside_emits: set[str] = set()
        self.sent: set[str] = set()
        """The kinds of its own events that have been dropped."""
        self.heard = False
        self.unnumbered = False
        """Some of its events have no `seq`, so any others may be lost without a trace."""
        self.has_bare_end = False
        self.out_of_order = False
        """In a log said to be in order, one of its lines came after a later one."""
        self.last_place = 0
        self.last_stamp: Any = -inf
        """In a log that is in order, the place and the highest stamp of its events so far."""
        self.open_holes: list[Hole] = []
        """Those that are worked out afresh whenever the agent is heard: its tail, above all."""
        self.tail: Hole | None = None
        self._holes = Holes(agent, self.numbering, changes)
        self._gaps: list[Hole] = []
        self._endless_gaps: list[Hole] = []
        self._first_unnumbered, self._last_unnumbered = inf, -inf
        self._declared, self._changes = declared, changes

    def declare_gap(self, gap: Hole) -> None:
        self._gaps.append(gap)
        self._endless_gaps += [gap] * (gap.hi == inf)
        self._changes.swap((), [gap])

    def holes(self) -> list[Hole]:
        return [*self._holes.between_lines, *self._gaps, *self.open_holes]

    def lost(self, most: int) -> list[Hole]:
        """The latest of the holes that resending would fill."""
        return [hole for hole in self._holes.between_lines[-most:] if hole.cause is Cause.LOST]

    def settled_holes(self) -> list[Hole]:
        """Those that its lines after the base do not give."""
        return [*(hole for hole in self._holes.between_lines if hole.place <= self.numbering.floor), *self._gaps]

    def unsettled_holes(self) -> list[Hole]:
        return [hole for hole in self._holes.between_lines if hole.place > self.numbering.floor]

    def restore_holes(self, between_lines: list[Hole]) -> None:
        self._holes.between_lines += between_lines
        self._changes.swap((), between_lines)

    def note_sent(self, kinds: Iterable[str]) -> None:
        self.sent.update(kinds)
        if self.may_emit is not None:
            self._check_emits(self.sent)

    def lacks(self, place: int) -> bool:
        """Whether the place is in a hole that is still kept."""
        return self._hole_at(place) is not None

    def _hole_at(self, place: int) -> Hole | None:
        holes = self._holes.between_lines
        index = bisect_right(holes, place, key=_place)
        return holes[index - 1] if index and place < holes[index - 1].place + holes[index - 1].size else None

    def upsets_times_before(self, event: Event, before: float) -> bool:
        """Whether a new event's stamp contradicts those of its neighbours, so that they may lie across `before`."""
        # An `Appender` leaves the tail behind until the stream next settles.
        tail = self._tail() if self.tail and self.tail.place <= self.numbering.top else self.tail
        room = self._hole_at(event.place) if event.place <= self.numbering.top else tail
        if not (event.place and room) or room.lo <= event.lo <= room.hi:
            return False
        return bool(min(event.lo, room.hi) < before)

    def forget(self, before: float, is_needed: Callable[[Hole], bool]) -> None:
        self.numbering.forget(before)
        for holes in (self._holes.between_lines, self._gaps):
            holes[:] = filter(is_needed, holes)

    def endless_holes(self) -> list[Hole]:
        return [hole for hole in (*self._endless_gaps, *self.open_holes) if hole.hi == inf]

    def note_unnumbered(self, stamps: Iterable[int | None]) -> None:
        for stamp in stamps:
            if stamp is not None and stamp < self._first_unnumbered:
                self._first_unnumbered = stamp
            if stamp is not None and stamp > self._last_unnumbered:
                self._last_unnumbered = stamp

    @property
    def unnumbered_stamps(self) -> tuple[int, int] | None:
        """The first and the last."""
        return None if self._last_unnumbered == -inf else (int(self._first_unnumbered), int(self._last_unnumbered))

    def earliest(self) -> float:
        """The time of its first trusted line that is still kept."""
        lines: list[Event | Mark] = [*self.numbering.events[:1], *self.numbering.marks[:1]]
        return min([self._first_unnumbered, *(line.lo for line in lines if line.time is not None)])

    def latest(self) -> tuple[float, float]:
        """The bounds on the time of its latest trusted line."""
        lo = hi = self._last_unnumbered
        last = self._holes.last_point()
        for line in (last, *self.numbering.events[-1:]):
            if line and line.time is not None:
                lo, hi = max(lo, self._holes.earliest(line)), max(hi, line.hi)
        return lo, hi

    def takes_next(self, latest: float) -> bool:
        """Whether an event with the next number, stamped from `latest` on, would change nothing but the tail."""
        numbering, tail = self.numbering, self.tail
        if not (self.heard and tail and tail.presumed and self.open_holes == [tail]):
            return False
        lasts: list[Point] = [*numbering.events[-1:], *numbering.marks[-1:]]
        return not (numbering.ended or numbering.conflicts) and all(line.hi <= latest for line in lasts)

    def settle(self, ordered: bool, unreadable: list[Hole]) -> None:
        """Takes the new lines in. `unreadable` is what broken lines may have been, were they this agent's."""
        events, marks = self.new_events, self.new_marks
        self.new_events, self.new_marks = [], []
        if self.may_emit is not None:
            self._check_emits({*map(_kind, events), *(kind for mark in marks for kind in mark.counts or ())})
        if self.unnumbered:
            self.note_unnumbered(event.time for event in events if not event.place)
            events = [event for event in events if event.place]
        is_next = len(events) == 1 and not marks and self.numbering.append(events[0])
        if is_next and self.stored is None and not (self.unnumbered or unreadable):
            self._move_tail(events[0])
            return
        if (stored := self.stored) is not None:
            self.stored = None
            self.numbering.take_stored(stored, marks)
            self._holes.find_at(stored.gaps)
            self.out_of_order |= ordered and not self._are_marks_in_order()
        elif not is_next and (events or marks) and (since := self.numbering.take(events, marks)):
            self._holes.refresh(since)
            self.out_of_order |= ordered and not self._is_in_order(since)
        self._reopen(unreadable)

    def _check_emits(self, kinds: Iterable[str]) -> None:
        """If the roster is wrong about this agent, its holes may hold any kind."""
        self.outside_emits.update(k for k in kinds if k in self._declared and k not in (self.may_emit or ()))
        if self.outside_emits and self.emits is not None:
            self.emits = None
            self._changes.swap(self.holes(), self.holes())

    def _is_in_order(self, since: Position) -> bool:
        previous, events, marks = self._holes.lines_from(since)
        return _are_in_order([*filter(None, [previous]), *in_stream_order(events, marks)])

    def _are_marks_in_order(self) -> bool:
        """Given that its events are."""
        events, marks = self.numbering.events, self.numbering.marks
        afters = {index_after(events, mark.place) for mark in marks}
        beside = {index for after in afters for index in (after - 1, after) if 0 <= index < len(events)}
        return _are_in_order(in_stream_order([events[index] for index in sorted(beside)], marks))

    def _move_tail(self, last: Event) -> None:
        """As `_reopen`, after an event that was next in sequence. The tail is then the only open hole."""
        self.tail = self._tail_after(last, last.lo)
        self._changes.swap(self.open_holes, holes := [self.tail])
        self.open_holes = holes

    def _reopen(self, unreadable: list[Hole]) -> None:
        holes = self._holes.beyond_lines()
        self.tail = None
        if self.unnumbered or not self.numbering.ended:
            self.tail = tail = self._tail()
            holes.append(tail)
            for hole in unreadable:
                ranks = (max(hole.ranks[0], tail.ranks[0]), max(hole.ranks[1], tail.ranks[0]))
                holes.append(replace(hole, agent=self.agent, lo=tail.lo, place=tail.place, ranks=ranks))
        self._changes.swap(self.open_holes, holes)
        self.open_holes = holes

    def _tail(self) -> Hole:
        # A false heartbeat or end is evidence that something is missing, which `assume_complete` cannot wave away.
        presumed = not self.numbering.is_contradicted
        if self.unnumbered:
            return Hole(self.agent, Cause.UNNUMBERED, presumed=presumed)
        last = self._holes.last_point()
        if last is None:
            return Hole(self.agent, Cause.SILENT if self.heard else Cause.UNHEARD, presumed=presumed)
        return self._tail_after(last, self._holes.earliest(last))

    def _tail_after(self, last: Point, since: float) -> Hole:
        ranks, presumed = (last.rank + 0.5, inf), not self.numbering.is_contradicted
        return Hole(self.agent, Cause.SILENT, since, inf, inf, last.place + 1, ranks, presumed=presumed)


def _are_in_order(lines: list[Point]) -> bool:
    # Marks after one event say the same in any order.
    return all(
        one.rank < other.rank or (isinstance(one, Mark) and one.place == other.place) for one, other in pairwise(lines)
    )
