"""Whether more evidence could yet settle a doubt in time, and whom to ask for it."""

import time
from collections.abc import Callable, Sequence

from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Cause, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.policy.numbers import MICROSECONDS

Ask = Callable[[list[str], float], None]
"""Asks agents for a heartbeat stamped after a time."""
_MAY_COME = (Cause.SILENT, Cause.UNHEARD, Cause.LOST)


class AwaitedEvidence:
    def __init__(self, evidence: Mission) -> None:
        self._evidence = evidence
        self._silence = evidence.policy.silence / MICROSECONDS
        self._first_missed: dict[tuple[str, int, float], float] = {}

    def awaited(self, doubts: Sequence[object]) -> list[Hole]:
        """The holes worth waiting for. One that has stood for `silence` is not waited for by every later act too."""
        now, holes = time.monotonic(), []
        known, self._first_missed = self._first_missed, {}
        for hole in doubts:
            if isinstance(hole, Hole) and hole.cause in _MAY_COME:
                identity = str(hole.agent), hole.place, hole.lo
                since = self._first_missed[identity] = known.get(identity, now)
                is_lost = hole.cause is Cause.SILENT and self._evidence.is_silent(hole.agent, time.time_ns() // 1000)
                holes += [] if is_lost or now - since > self._silence else [hole]
        # Doubts of other rules, which this act did not raise, keep their age.
        self._first_missed = dict(list((known | self._first_missed).items())[-10_000:])
        return holes


def is_only_too_soon(doubts: Sequence[object]) -> bool:
    """The act came within `skew` of a reported event, and a later stamp would settle which was first."""
    return bool(doubts) and all(isinstance(doubt, Tie) for doubt in doubts)
