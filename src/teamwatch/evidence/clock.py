"""What stamps, numbers and the order of lines prove about the order of two events and the time between them."""

from dataclasses import dataclass
from math import inf

from teamwatch.evidence.event import Event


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


def ranks(event: Event) -> tuple[float, float]:
    return event.hole.ranks if event.hole else (event.rank, event.rank)
