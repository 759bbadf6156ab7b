"""What a guard let through: one numbered record for the whole mission, on the guard's own clock.

It is complete, so no agent's holes can hold a guarded kind. Only acts that are yet to come are not known.
"""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

from teamwatch.evidence.event import GUARD, LARGEST_NUMBER, Agent, Cause, Changes, Event, Hole
from teamwatch.evidence.stream import Stream

ORDER = "@order"
"""The key under which a guarded event gives its number."""
Actor = tuple[Agent, bool, float]
"""An agent, whether it may act again, and how many agents it stands for."""


class Acts:
    def __init__(self, kinds: Iterable[str]) -> None:
        self.kinds = frozenset(kinds)
        """Those that reach the record through the guard alone."""
        self.has_ended = self._has_broken_lines = False
        self._is_touched = True
        self._changes = Changes()
        self.stream = Stream(GUARD, None, (), self._changes)
        self._count, self._until = 0, -inf
        self._holes: dict[Agent, list[Hole]] = {}
        self._lost: tuple[float, float] | None = None

    def add(self, event: Event) -> None:
        self._changes.added.append(event)
        self.stream.new_events.append(event)
        self._is_touched = True

    def vouch(self, reported: Iterable[str], count: int, until: float, has_ended: bool) -> None:
        """The guard's word that it had let `count` acts through by then."""
        self._count, self._until = max(self._count, count), max(self._until, until)
        self.kinds = self.kinds.difference(reported)
        self.has_ended |= has_ended
        self._is_touched = True

    def settle(self, changes: Changes, has_broken_lines: bool) -> bool:
        """Whether anything was new. Until the mission has ended, a broken line may be its latest act."""
        if not self._is_touched and has_broken_lines == self._has_broken_lines:
            return False
        stream, self._has_broken_lines = self.stream, has_broken_lines
        stream.settle(False, [])
        own = self._changes.take()
        changes.added += own.added
        changes.removed += own.removed
        assert stream.tail
        self._until = max(self._until, stream.tail.lo)
        lost = [hole for hole in stream.holes() if not hole.presumed or stream.numbering.top < self._count]
        if has_broken_lines and not self.has_ended:
            lost.append(replace(stream.tail, lo=self._until))
        self._lost = (min(hole.lo for hole in lost), max(hole.hi for hole in lost)) if lost else None
        self._is_touched = False
        return True

    def reopen(self, actors: Iterable[Actor], are_all: bool, changes: Changes) -> None:
        if are_all:
            changes.swap(self.holes(), ())
            self._holes.clear()
        for actor in actors:
            holes = self._holes_for(*actor)
            changes.swap(self._holes.get(actor[0], ()), holes)
            self._holes[actor[0]] = holes

    def holes(self) -> list[Hole]:
        return [hole for holes in self._holes.values() for hole in holes]

    def _holes_for(self, agent: Agent, may_go_on: bool, crowd: float) -> list[Hole]:
        """A line that is missing from the record may have been anybody's."""
        holes = [Hole(agent, Cause.ACTS_LOST, *self._lost, crowd=crowd, writer=GUARD)] if self._lost else []
        if may_go_on and not self.has_ended:
            to_come = Hole(agent, Cause.TO_COME, self._until, place=LARGEST_NUMBER, crowd=crowd, writer=GUARD)
            to_come.presumed = True
            holes.append(to_come)
        return holes
