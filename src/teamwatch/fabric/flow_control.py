"""Flow control for one stream: how many events may be in flight, which are, and when each run is sent again.

Times are seconds on the monotonic clock.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

SMALLEST_WINDOW, FIRST_WINDOW, LARGEST_WINDOW = 2 * 2**10, 8 * 2**10, 192 * 2**10
"""With one largest line on top, a body still fits a broker's message."""
QUEUEING = 0.5
"""The longest that a backlog should keep an urgent verdict waiting."""
TIMEOUT, LONGEST_TIMEOUT = 1.0, 8.0
PARKED, LONGEST_PARKED = 4.0, 60.0
"""For lines that have been answered and not stored: held by a gateway, or refused."""


class Pace:
    def __init__(self) -> None:
        self.window = FIRST_WINDOW
        self._largest = LARGEST_WINDOW
        self._round_trip = 0.0
        self._quickest = inf

    def answered(self, size: int, seconds: float) -> None:
        self._round_trip += (seconds - self._round_trip) / 4
        self._quickest = min(self._quickest, seconds)
        # What exceeds the quickest round trip was spent in a queue, so a long link is not taken for a thin one.
        delay = seconds - self._quickest
        if delay > QUEUEING:
            self.slow_down()
        elif delay < QUEUEING / 2 and size > self.window // 2:
            self.window = min(2 * self.window, self._largest)

    def answered_late(self) -> None:
        """After a repeat. Without a longer timeout, a slow link would carry everything twice and never be timed."""
        self._round_trip = max(self._round_trip, min(2 * self.timeout(1), LONGEST_TIMEOUT) / 3)
        self.slow_down()

    def slow_down(self) -> None:
        self.window = min(max(self.window // 2, SMALLEST_WINDOW), self._largest)

    def too_large(self, size: int) -> None:
        self.window = self._largest = max(1, min(self._largest, size // 2))

    def timeout(self, tries: int, is_parked: bool = False) -> float:
        first, most = (PARKED, LONGEST_PARKED) if is_parked else (TIMEOUT, LONGEST_TIMEOUT)
        return max(3 * self._round_trip, min(first * 2.0 ** min(tries - 1, 10), most))


@dataclass
class Timer:
    """When to send a line that is repeated until it is answered."""

    due: float = -inf
    tries: int = 0

    def sent(self, now: float, pace: Pace) -> None:
        self.tries += 1
        self.due = now + pace.timeout(self.tries)


@dataclass(eq=False)
class Segment:
    first: int
    last: int
    size: int = 0
    sent: float = -inf
    due: float = -inf
    tries: int = 0
    is_parked: bool = False
    """A gateway holds it, or it was refused. It no longer counts against the window, and is resent later."""


class InFlight:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._segments: list[Segment] = []
        """In order of `seq`."""
        self._highest = 0
        """Every event up to this one has been put in a segment."""

    def bytes_in_flight(self, now: float) -> int:
        return sum(segment.size for segment in self._segments if not segment.is_parked and segment.due > now)

    def next_due(self, now: float) -> float:
        return min((segment.due for segment in self._segments if segment.due > now), default=inf)

    def all_sent(self, last_seq: int) -> bool:
        return self._highest >= last_seq and all(segment.tries for segment in self._segments)

    def next(self, now: float, last_seq: int) -> Segment | None:
        """What to send: first the oldest that is overdue, and then what is new."""
        segment = next((segment for segment in self._segments if segment.due <= now), None)
        if segment is None and self._highest < last_seq:
            segment, self._highest = Segment(self._highest + 1, last_seq), last_seq
            self._segments.append(segment)
        return segment

    def mark_sent(self, segment: Segment, last: int, size: int, now: float) -> None:
        """Notes that it was sent as far as `last`. The rest stays overdue."""
        if last < segment.last:
            self._segments.insert(self._segments.index(segment) + 1, replace(segment, first=last + 1))
        segment.last, segment.size, segment.sent, segment.is_parked = last, size, now, False
        segment.tries += 1
        segment.due = now + self._pace.timeout(segment.tries)

    def drop(self, segment: Segment) -> None:
        self._segments.remove(segment)

    def stored(self, first: int, last: int, now: float, holds: Callable[[int, int], bool]) -> None:
        for segment in self._touching(first, last):
            if (first <= segment.first and segment.last <= last) or not holds(segment.first, segment.last):
                self._time(segment, now)
                self.drop(segment)

    def held(self, first: int, last: int, now: float) -> None:
        for segment in self._touching(first, last):
            if not segment.is_parked and segment.tries:
                self._time(segment, now)
                self._park(segment)
        self._merge(now)

    def refused(self, now: float) -> None:
        for segment in self._segments:
            if not segment.is_parked and segment.due > now:
                self._park(segment)
        self._merge(now)

    def missing(self, first: int, last: int) -> None:
        """They may have been on their way when the service found them missing, so each still gets half its timeout."""
        for segment in self._touching(first, last):
            segment.due = min(segment.due, segment.sent + self._pace.timeout(segment.tries, segment.is_parked) / 2)

    def assume_lost(self, parked_too: bool) -> None:
        """Has them sent again at once, since no answer will come."""
        for segment in self._segments:
            if parked_too or not segment.is_parked:
                segment.due, segment.tries = -inf, 0

    def _touching(self, first: int, last: int) -> list[Segment]:
        return [segment for segment in self._segments if segment.first <= last and first <= segment.last]

    def _time(self, segment: Segment, now: float) -> None:
        # After a repeat, there is no telling which sending was answered.
        if segment.tries == 1 and not segment.is_parked:
            self._pace.answered(segment.size, now - segment.sent)
        elif segment.tries > 1 and not segment.is_parked:
            self._pace.answered_late()

    def _park(self, segment: Segment) -> None:
        segment.is_parked, segment.due = True, segment.sent + self._pace.timeout(segment.tries, is_parked=True)

    def _merge(self, now: float) -> None:
        """Keeps the list short through a long outage beyond the gateway."""
        merged: list[Segment] = []
        for segment in self._segments:
            before = merged[-1] if merged else None
            if before and all(one.is_parked and one.due > now for one in (before, segment)):
                before.last = segment.last
            else:
                merged.append(segment)
        self._segments = merged
