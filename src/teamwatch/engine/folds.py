"""What the events that compaction dropped add to a `count` or a `sum` that has no window."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from teamwatch.policy.tree import Lookup


class Fold(NamedTuple):
    events: int
    total: Any
    """For a `count`, the number of events again."""


@dataclass
class Folded:
    """For one lookup. The index keeps a witness for each key: an event that is not part of the fold."""

    by_key: dict[tuple[Any, ...], Fold]
    until: float
    """The latest stamp of any event in it. Under `during`, they all lie in that stamp's period."""

    @cached_property
    def extremes(self) -> tuple[Any, Any]:
        """The least and the most that it adds under a key that is not known."""
        totals = [0, *(fold.total for fold in self.by_key.values())]
        return min(totals), max(totals)


Folds = dict[tuple[Lookup, str], Folded]
"""By lookup and scope."""
Lacks = dict[tuple[Lookup, str], tuple[tuple[str, int], ...]]
"""Likewise, the kinds whose events had expired when the policy first had the lookup, each with the last such time."""
