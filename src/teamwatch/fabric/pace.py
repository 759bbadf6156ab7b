"""How much may be on its way, and how long to wait for an answer. Times are seconds on the monotonic clock."""

from dataclasses import dataclass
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
