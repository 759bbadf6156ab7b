"""What stamps, numbers and the order of lines prove about the order of two events and the time between them.

Skew, and stamps that contradict the order of the lines, are worked out here. The engine only asks for the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import Any

from teamwatch.evidence.event import Event
from teamwatch.evidence.stream import Stream

_rank, _latest_stamp = attrgetter("rank"), attrgetter("hi")


@dataclass(slots=True)
class Clock:
    skew: int
    ordered: bool
    """The lines stand in their true order."""
    slip: int = 0
    """In such a log, the most that a stamp falls behind an earlier line's beyond what `skew` allows."""
    latest: float = -inf
    """In such a log, the highest stamp so far."""

    @property
    def slack(self) -> int:
        """The tolerance between any two agents."""
        return self.skew + self.slip

    def margin(self, is_one_clock: bool) -> int:
        """The tolerance between stamps that are, or may not be, all from one clock."""
        return self.slip if is_one_clock else self.skew + self.slip

    @property
    def position(self) -> Callable[[Event], Any]:
        """What events are sorted by: their ranks in a log that is in order, and otherwise their latest stamps."""
        return _rank if self.ordered else _latest_stamp

    @property
    def total_order(self) -> Callable[[Event], Any]:
        """As `position`, with ties broken in a way that does not depend on the order of arrival."""
        return _rank if self.ordered else stamp_order

    def tolerance(self, one: Event, other: Event) -> int:
        """How far the time between two events may be from what their stamps say."""
        return self.slip + (0 if (one.writer or one.agent) == (other.writer or other.agent) else self.skew)

    def precedes(self, one: Event, other: Event) -> bool:
        """Whether `one` certainly came before `other`. Either may be a placeholder."""
        if one.place and other.place and (one.writer or one.agent) == (other.writer or other.agent):
            return bool(one.place < other.place)
        if self.ordered:
            (one_first, one_last), (other_first, other_last) = ranks(one), ranks(other)
            if one_last < other_first or other_last < one_first:
                return one_last < other_first
        return bool(one.hi + self.tolerance(one, other) < other.lo)


def stamp_order(event: Event) -> tuple[Any, ...]:
    return event.hi, event.writer or event.agent, event.place, "" if event.place else repr(event.content())


def ranks(event: Event) -> tuple[float, float]:
    return event.hole.ranks if event.hole else (event.rank, event.rank)


class StampDisorder:
    """In a log that is in order: how far stamps contradict the order of the lines."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.latest: Event | None = None
        self.worst: Event | None = None
        """The event whose stamp falls furthest behind an earlier line's."""

    def measure(self, event: Event, stream: Stream) -> None:
        if 0 < event.place <= stream.last_place:
            return  # A repeat proves nothing.
        clock, latest = self._clock, self.latest
        # A numbered agent's own falling stamps are dealt with in its stream.
        slip = 0 if event.place else stream.last_stamp - event.time
        if latest and latest.agent != event.agent:
            slip = max(slip, latest.time - event.time - clock.skew)
        if slip > clock.slip:
            clock.slip, self.worst = slip, event
        if latest is None or event.time >= latest.time:
            self.latest = event
        stream.last_place, stream.last_stamp = max(stream.last_place, event.place), max(stream.last_stamp, event.time)
        clock.latest = max(clock.latest, event.time)
