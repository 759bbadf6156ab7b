"""When each mission next needs attention, so that an idle one costs nothing until then."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf

from teamwatch.engine.driver import Driver
from teamwatch.engine.judge import Judge
from teamwatch.policy.numbers import MICROSECONDS

TICK = 0.25
"""The shortest time between two checks of a mission that only the clock moves, in seconds."""
_JUST_AFTER = 1_000
"""Microseconds. A window includes its end."""


class Schedule:
    """A priority queue of missions. One may come up early, and is then put back."""

    def __init__(self) -> None:
        self._times: dict[str | None, float] = {}
        self._heap: list[tuple[float, int, str | None]] = []
        self._tie_breaker = count()

    def add(self, name: str | None, time: float) -> None:
        if time < self._times.get(name, inf):
            self._times[name] = time
            heappush(self._heap, (time, next(self._tie_breaker), name))

    @property
    def earliest(self) -> float:
        return self._heap[0][0] if self._heap else inf

    def take_due(self, now: float) -> Iterator[str | None]:
        while self.earliest <= now:
            time, _, name = heappop(self._heap)
            if self._times.get(name) == time:
                del self._times[name]
                yield name


def next_deadline(driver: Driver, now: float) -> float:
    """When time alone may next change a verdict or prove a breach, in seconds.

    The service vouches for a guard's acts and for link events as its clock runs, which moves the watermark. That
    matters only as it passes a trigger, the edge of a hole or the last line, or a window that begins at one of them.
    Being late here delays a notification and falsifies no verdict, since each says up to when it holds.
    """
    stamp, mission, deadline = round(now * MICROSECONDS), driver.mission, inf
    # An edge at the present is one that the service itself moves along.
    edges = [edge for hole in mission.holes() for edge in (hole.lo, hole.hi) if abs(edge - stamp) > 1]
    edges.append(mission.last_stamp)
    for judge in driver.judges:
        kinds = judge.when.kinds if judge.when else ()
        for delay in _delays(judge):
            since = stamp - delay + 1
            triggers = [first.hi for kind in kinds for first in driver.index.events((kind,), since)[:1]]
            deadline = min(deadline, min([*triggers, *(edge for edge in edges if edge >= since)], default=inf) + delay)
    return max(deadline / MICROSECONDS, now + TICK)


def _delays(judge: Judge) -> set[int]:
    """The times after a trigger at which it may become decidable, in microseconds."""
    windows = {0, judge.longest_ahead, *(lookup.next or 0 for lookup in judge.calls)}
    return {window + judge.clock.slack + _JUST_AFTER for window in windows}
