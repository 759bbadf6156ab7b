"""Triggers that would be breaches if some holes were empty, each with the evidence that it waits for."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import count, islice
from math import inf

from teamwatch.engine.judge import Judge
from teamwatch.engine.uncertainty import Lasting, Unexamined
from teamwatch.evidence.event import Agent, Cause, Changes, Event, Hole, Someone
from teamwatch.policy.tree import reads

_TAILS = (Cause.SILENT, Cause.UNHEARD, Cause.UNNUMBERED)
_NEVER_MOVE = (Cause.DECLARED, Cause.MISSPELT, Cause.UNREAD)
_ANY_LINE, _LATEST_STAMP = object(), object()
_Entry = tuple[float, int, Event]
"""A time, the number of the call of `add` that made the entry, and the trigger."""


class Waiting:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._mission, self._clock = judge, judge.index.mission, judge.clock
        self._numbers = count()
        self._current: dict[Event, int] = {}
        self._by_time: list[_Entry] = []
        self._queues: dict[object, list[_Entry]] = defaultdict(list)
        """By the agent whose tail must move, and then by the time that it must pass."""

    @cached_property
    def _any_move_matters(self) -> bool:
        """A chain, a distance, a first event or a test of time may be settled before its window has closed."""
        judge = self._judge
        reads_time = any(read.is_own("time") for node in judge.calls for read in reads(node))
        is_by_order = len(judge.finders) > len(judge.calls) or any(node.function == "first" for node in judge.calls)
        return reads_time or is_by_order or bool(judge.spacings) or judge.skips_failed

    def add(self, trigger: Event, why: Iterable[object]) -> None:
        number = self._current[trigger] = next(self._numbers)
        insort(self._by_time, (trigger.hi, number, trigger))
        for waits_for, time in self._awaited(trigger, why):
            heappush(self._queues[waits_for], (time, number, trigger))

    def remove(self, trigger: Event) -> None:
        if (number := self._current.pop(trigger, None)) is not None:
            del self._by_time[bisect_left(self._by_time, (trigger.hi, number))]

    def due(self, changes: Changes) -> Iterator[Event]:
        if not self._current:
            self._queues.clear()
            return
        for event in changes.removed:
            self.remove(event)
        for agent in dict.fromkeys([*changes.heard, *(hole.agent for hole in changes.closed)]):
            if self._queues.get(agent):
                yield from self._due_for(agent, self._heard_until(agent))
        yield from self._due_for(_LATEST_STAMP, self._clock.latest)
        yield from self._due_for(_ANY_LINE, None)
        kinds = self._judge.kinds_looked_up
        narrowed = [hole.lo for hole in changes.closed if hole.hi != inf and any(map(hole.may_hold, kinds))]
        if narrowed := narrowed + [event.lo for event in changes.removed]:
            since = min(narrowed) - self._judge.longest_ahead - self._clock.slack
            yield from [trigger for _, _, trigger in self._by_time[bisect_left(self._by_time, (since,)) :]]

    def _awaited(self, trigger: Event, why: Iterable[object]) -> Iterator[tuple[object, float]]:
        if self._judge.measures_state:
            # A stay grows with each line of the agent whose it is, or else with any line.
            owners = {reason.owner if isinstance(reason, Lasting) else None for reason in why}
            for owner in [trigger.agent] if self._judge.rule.scope == "agent" else owners:
                yield _ANY_LINE if owner is None or self._mission.acts else owner, -inf
            return
        for tail in dict.fromkeys(_endless_holes(why)):
            yield _ANY_LINE if tail.writer else tail.agent, self._matters_until(trigger, tail)
        if self._judge.past_is_final and self._judge.when:
            closes = [finder.closes(trigger) for finder in self._judge.finders if finder.ahead is not None]
            if coming := [time for time in closes if time >= self._clock.latest]:
                yield _LATEST_STAMP, min(coming)

    def _matters_until(self, trigger: Event, tail: Hole) -> float:
        """The tail's moving can settle nothing until it has passed this time."""
        if self._any_move_matters or (self._clock.ordered and tail.ranks[0] < trigger.rank):
            return -inf
        tolerance = self._clock.margin(tail.agent == (trigger.writer or trigger.agent))
        limits = [trigger.hi + tolerance + (finder.ahead or 0) for finder in self._judge.finders]
        return min((time for time in limits if time >= tail.lo), default=-inf)

    def _heard_until(self, agent: Agent) -> float | None:
        """None if it has ended, or if any line of its may matter."""
        if isinstance(agent, Someone) or self._judge.measures_state:
            return None
        tail = next((hole for hole in self._mission.holes_of(agent) if hole.cause in _TAILS), None)
        if tail is None or (self._clock.ordered and tail.lo == -inf and tail.cause is Cause.SILENT):
            return None
        return tail.lo

    def _due_for(self, waited_for: object, now: float | None) -> Iterator[Event]:
        queue = self._queues[waited_for]
        while queue and (now is None or queue[0][0] < now):
            _, number, trigger = heappop(queue)
            if self._current.get(trigger) == number:
                yield trigger


def _endless_holes(why: Iterable[object]) -> Iterator[Hole]:
    for reason in why:
        if isinstance(reason, Unexamined):
            # There are too many to decide anything until at least these have moved on.
            latest = islice(reason.intervals.overlapping(reason.lo, reason.hi), 4)
            yield from _endless_holes(uncertain.hole for uncertain in latest)
        elif isinstance(reason, Hole) and reason.hi == inf and reason.cause not in _NEVER_MOVE:
            yield reason
