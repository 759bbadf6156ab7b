"""The guard's time in one mission. It never falls, and keeps running when the machine's clock is set back.

A step back may be a wrong reading, or the end of one. Either way time goes on from the last act, by an offset. If the
clock then comes back to where it was, the offset goes again, so that the return is not taken for time that passed.
"""

from collections.abc import Mapping
from typing import Any

from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.policy.numbers import MICROSECONDS

CLOCK = "@clock"
"""The kind of the line that records a change of the offset."""
_SMALL_STEP = MICROSECONDS
"""After so small a step back, stamps simply wait for the clock."""
_MOST_STEPS_KEPT = 8


class Stamps:
    """All times are in microseconds."""

    def __init__(self) -> None:
        self.last = -LATEST_SECOND * MICROSECONDS
        """The stamp of the last act."""
        self.offset = 0
        self.steps: list[list[int]] = []
        """For each step back that has not been undone: the reading that it came from, and the offset before it."""

    def adjustment(self, reading: int) -> dict[str, Any] | None:
        """The fields of the line to record before this reading is used, if it needs one."""
        offset, steps = self.offset, self.steps
        if reading + offset < self.last - _SMALL_STEP:
            offset, steps = self.last - reading, [*steps, [self.last - offset, offset]][-_MOST_STEPS_KEPT:]
        while steps and reading >= steps[-1][0]:
            offset, steps = max(steps[-1][1], self.last - reading), steps[:-1]
        return None if steps is self.steps else {"offset": offset, "steps": steps}

    def adjust(self, line: Mapping[str, Any]) -> None:
        self.offset, self.steps = line["offset"], line["steps"]
