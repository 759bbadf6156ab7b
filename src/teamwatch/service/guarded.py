"""What the guards of a data folder have written about one mission, as the service follows it."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from teamwatch.evidence.event import GUARD
from teamwatch.evidence.lines import decode_json
from teamwatch.guard.audit import refusal_of
from teamwatch.policy import Policy
from teamwatch.policy.links import SERVICE
from teamwatch.service.journal import Journal

MOST_REFUSALS = 100


class Refusals:
    def __init__(self, policy: Policy) -> None:
        self._policy, self.count = policy, 0
        self.latest: deque[dict[str, Any]] = deque(maxlen=MOST_REFUSALS)

    def read(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if b'"@refused"' in line and (said := decode_json(line.decode()))["agent"] == SERVICE:
                self.count += 1
                self.latest.append(refusal_of(said, self._policy))


def guard_word(journal: Journal, policy: Policy, now: float, has_ended: bool = False, acts: int = 0) -> bytes:
    """That no act stamped before `now` is still to be stored."""
    return journal.line(GUARD, now, acts=acts, reported=sorted(policy.reported), ended=has_ended)
