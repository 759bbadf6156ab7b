"""Triggers that would be breaches if some holes were empty. Each sleeps until evidence that could settle it comes."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count, islice
from math import inf

from teamwatch.engine.doubts import Crowd, Lasting
from teamwatch.engine.judge import Judge
from teamwatch.evidence.event import Agent, Cause, Changes, Event, Hole, Someone
from teamwatch.policy.tree import reads

_TAILS = (Cause.SILENT, Cause.UNHEARD, Cause.UNNUMBERED)
_NEVER_MOVE = (Cause.DECLARED, Cause.MISSPELT, Cause.UNREAD)
_ANY_LINE, _LATEST_STAMP = object(), object()
_Alarm = tuple[float, int, Event]
"""The time after which to wake a suspect, the number of the sleep that set it, and the suspect."""


class Suspects:
    def __init__(self, judge: Judge, past_is_final: bool) -> None:
        self._judge, self._past_is_final = judge, past_is_final
        self._mission, self._clock = judge.index.mission, judge.clock
        reads_time = any(read.is_own("time") for node in judge.calls for read in reads(node))
        self._any_move_matters = reads_time or len(judge.finders) > len(judge.calls) or bool(judge.spacings)
        """A chain, a distance or a test of time may be settled before its window has closed."""
        self._sleeps = count()
        self._sleeping: dict[Event, int] = {}
        self._by_time: list[_Alarm] = []
        self._alarms: dict[object, list[_Alarm]] = defaultdict(list)
        """By the agent whose tail must move."""

    def sleep(self, trigger: Event, why: Iterable[object]) -> None:
        sleep = self._sleeping[trigger] = next(self._sleeps)
        insort(self._by_time, (trigger.hi, sleep, trigger))
        for waits_for, time in self._awaited(trigger, why):
            heappush(self._alarms[waits_for], (time, sleep, trigger))

    def release(self, trigger: Event) -> None:
        if (sleep := self._sleeping.pop(trigger, None)) is not None:
            del self._by_time[bisect_left(self._by_time, (trigger.hi, sleep))]

    def woken(self, changes: Changes) -> Iterator[Event]:
        if not self._sleeping:
            self._alarms.clear()
            return
        for event in changes.removed:
            self.release(event)
        for agent in dict.fromkeys([*changes.heard, *(hole.agent for hole in changes.closed)]):
            if self._alarms.get(agent):
                yield from self._ring(agent, self._heard_until(agent))
        yield from self._ring(_LATEST_STAMP, self._clock.latest)
        yield from self._ring(_ANY_LINE, None)
        kinds = self._judge.kinds_looked_up
        narrowed = [hole.lo for hole in changes.closed if hole.hi != inf and any(map(hole.may_hold, kinds))]
        if narrowed := narrowed + [event.lo for event in changes.removed]:
            since = min(narrowed) - self._judge.longest_ahead - self._clock.slack
            yield from [suspect for _, _, suspect in self._by_time[bisect_left(self._by_time, (since,)) :]]

    def _awaited(self, trigger: Event, why: Iterable[object]) -> Iterator[tuple[object, float]]:
        if self._judge.measures_state:
            # A stay grows with each line of the agent whose it is, or else with any line.
            owners = {reason.owner if isinstance(reason, Lasting) else None for reason in why}
            for owner in [trigger.agent] if self._judge.rule.scope == "agent" else owners:
                yield _ANY_LINE if owner is None or self._mission.acts else owner, -inf
            return
        for tail in dict.fromkeys(_endless_holes(why)):
            yield _ANY_LINE if tail.writer else tail.agent, self._matters_until(trigger, tail)
        if self._past_is_final and self._judge.when:
            closes = [finder.closes(trigger) for finder in self._judge.finders if finder.ahead is not None]
            if coming := [time for time in closes if time >= self._clock.latest]:
                yield _LATEST_STAMP, min(coming)

    def _matters_until(self, trigger: Event, tail: Hole) -> float:
        """The tail's moving can settle nothing until it has passed this time."""
        if self._any_move_matters or (self._clock.ordered and tail.ranks[0] < trigger.rank):
            return -inf
        tolerance = self._clock.slip if tail.agent == (trigger.writer or trigger.agent) else self._clock.slack
        horizons = [trigger.hi + tolerance + (finder.ahead or 0) for finder in self._judge.finders]
        return min((time for time in horizons if time >= tail.lo), default=-inf)

    def _heard_until(self, agent: Agent) -> float | None:
        """None if it has ended, or if any line of its may matter."""
        if isinstance(agent, Someone) or self._judge.measures_state:
            return None
        tail = next((hole for hole in self._mission.holes_of(agent) if hole.cause in _TAILS), None)
        if tail is None or (self._clock.ordered and tail.lo == -inf and tail.cause is Cause.SILENT):
            return None
        return tail.lo

    def _ring(self, waited_for: object, now: float | None) -> Iterator[Event]:
        alarms = self._alarms[waited_for]
        while alarms and (now is None or alarms[0][0] < now):
            _, sleep, suspect = heappop(alarms)
            if self._sleeping.get(suspect) == sleep:
                yield suspect


def _endless_holes(why: Iterable[object]) -> Iterator[Hole]:
    for reason in why:
        if isinstance(reason, Crowd):
            # The crowd is too large to decide anything until at least these have left it.
            latest = islice(reason.spans.overlapping(reason.lo, reason.hi), 4)
            yield from _endless_holes(shade.hole for shade in latest)
        elif isinstance(reason, Hole) and reason.hi == inf and reason.cause not in _NEVER_MOVE:
            yield reason
