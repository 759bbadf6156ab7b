"""What a guard let through: one numbered record for the whole mission, on the guard's own clock.

It is complete, so no agent's holes can hold a guarded kind. Only acts that are yet to come are not known.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from math import inf
from typing import Any, NamedTuple

import msgspec

from teamwatch.evidence.event import GUARD, INEXACT_TIME, LARGEST_NUMBER, Agent, Cause, Changes, Event, Hole
from teamwatch.evidence.stream import Stream
from teamwatch.policy.numbers import as_number

ORDER = "@order"
"""The key under which a guarded event gives its number."""
CORRECTED = "@corrected"
"""The kind of the line in which an operator gives an act again, as it should have been recorded."""
APPROVAL = "@approval"
"""The key under which an act says who approved it, and under which rules."""
Actor = tuple[Agent, bool, float]
"""An agent, whether it may act again, and how many agents it stands for."""


class Approval(NamedTuple):
    by: str
    rules: frozenset[str]
    """Those that had the guard ask."""


def read_approval(written: object) -> Approval | None:
    """One that cannot be read approves nothing."""
    if isinstance(written, Mapping) and isinstance(written.get("by"), str) and isinstance(written.get("rules"), list):
        return Approval(written["by"], frozenset(map(str, written["rules"])))
    return None


def corrected_act(note: Mapping[str, Any], source: Mapping[str, str], per_second: int = 1) -> dict[str, Any]:
    """The line that a correction stands for, under a log's key names and in its unit."""
    fields, seconds = note.get("fields"), as_number(note.get("at"))
    keys = {
        "agent": note.get("who"),
        "kind": note.get("act"),
        "time": None if seconds is None else seconds * per_second,
    }
    own = {source[key]: value for key, value in keys.items()}
    own |= {APPROVAL: note[APPROVAL]} if APPROVAL in note else {}
    return {**(fields if isinstance(fields, Mapping) else {}), **own, ORDER: note.get("corrects")}


class Acts:
    def __init__(self, kinds: Iterable[str]) -> None:
        self.kinds = frozenset(kinds)
        """Those that reach the record through the guard alone."""
        self.reported: set[str] = set()
        """Those that a guard has said do not."""
        self.correction_count = 0
        self.has_ended = self._has_broken_lines = False
        self._is_touched = True
        self._changes = Changes()
        self.stream = Stream(GUARD, None, (), self._changes)
        self._corrections: dict[int, tuple[int, Event]] = {}
        self.approvals: dict[int, Approval] = {}
        """By the order of the act."""
        self._has_new_corrections = False
        self.count, self.until = 0, -inf
        self._holes: dict[Agent, list[Hole]] = {}
        self._lost: tuple[float, float] | None = None

    def add(self, event: Event) -> None:
        if event.place not in self._corrections:
            self._append(event)

    def _append(self, event: Event) -> None:
        self._changes.added.append(event)
        self.stream.new_events.append(event)
        self._is_touched = True
        if event.approval:
            self.approvals[event.place] = event.approval

    def correct(self, event: Event, number: int) -> None:
        """It takes the place of the act of its order, and of any correction with a lower number."""
        self.correction_count = max(self.correction_count, number)
        if number > self._corrections.get(event.place, (0,))[0]:
            self._corrections[event.place] = number, event
            self._has_new_corrections = self._is_touched = True

    def _start_again(self, changes: Changes) -> None:
        """Corrections are rare and may move stamps, so the whole stream is put in order again."""
        old = self.stream.numbering
        acts = [*old.events, *chain(*old.conflicts.values()), *self.stream.new_events]
        changes.removed += old.events
        self._changes, self._has_new_corrections = Changes(), False
        self.stream = Stream(GUARD, None, (), self._changes)
        if old.base:
            self.stream.numbering.start_after(old.base)
        acts = [act for act in acts if act.place not in self._corrections]
        for act in (*acts, *(event for _, event in self._corrections.values() if event.place > old.floor)):
            self._append(msgspec.structs.replace(act, lo=act.time, hi=act.time, flawed=act.flawed & ~INEXACT_TIME))

    def vouch(self, reported: Iterable[str], count: int, until: float, has_ended: bool) -> None:
        """Takes the guard's marker, which says that it had let `count` acts through by then."""
        self.count, self.until = max(self.count, count), max(self.until, until)
        self.reported.update(reported)
        self.kinds -= self.reported
        self.has_ended |= has_ended
        self._is_touched = True

    def settle(self, changes: Changes, has_broken_lines: bool) -> bool:
        """Whether anything was new. Until the mission has ended, a broken line may be its latest act."""
        if not self._is_touched and has_broken_lines == self._has_broken_lines:
            return False
        if self._has_new_corrections:
            self._start_again(changes)
        stream, self._has_broken_lines = self.stream, has_broken_lines
        stream.settle(False, [])
        own = self._changes.take()
        changes.added += own.added
        changes.removed += own.removed
        assert stream.tail
        self.until = max(self.until, stream.tail.lo)
        lost = [hole for hole in stream.holes() if not hole.presumed or stream.numbering.top < self.count]
        if has_broken_lines and not self.has_ended:
            lost.append(replace(stream.tail, lo=self.until))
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

    def _holes_for(self, agent: Agent, may_go_on: bool, headcount: float) -> list[Hole]:
        """A line that is missing from the record may have been anybody's."""
        holes = [Hole(agent, Cause.ACTS_LOST, *self._lost, headcount=headcount, writer=GUARD)] if self._lost else []
        if may_go_on and not self.has_ended:
            to_come = Hole(agent, Cause.TO_COME, self.until, place=LARGEST_NUMBER, headcount=headcount, writer=GUARD)
            to_come.presumed = True
            holes.append(to_come)
        return holes
