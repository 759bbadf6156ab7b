"""What a function of events must provide. Each lives in `functions/`, under its own name, as the class `Function`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, ClassVar

from teamwatch.engine.finder import Finder
from teamwatch.engine.index import Index
from teamwatch.engine.selection import Selection
from teamwatch.engine.series import Series
from teamwatch.engine.stretches import Stretch
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Event
from teamwatch.policy.tree import Lookup

MOST_WITNESSES = 100


class Operator(ABC):
    includes_trigger = True
    newest_only: ClassVar[bool] = False
    """Whether events that precede one that certainly counts are of no interest."""
    oldest_only: ClassVar[bool] = False
    """Likewise for those that follow one."""
    keeps_absent: ClassVar[bool] = False
    is_whole: ClassVar[bool] = False
    """Whether the value is always a whole number."""
    searches_alone: ClassVar[bool] = False
    """Whether it reads the views itself. Its Selection then holds only the key's series."""
    grows = True
    """Whether one more event can never lower the value."""
    exact: Callable[[Series, int, int], Any] | None = None
    """The value over a range of a series, where nothing is in doubt."""
    exact_by_rank: Callable[[Sequence[Stretch]], Any] | None = None
    """The same for a function of several selectors, in a log that is in order."""

    def __init__(self, node: Lookup) -> None:
        self.node = node

    def bind(self, index: Index, starts: Finder, stops: Finder) -> None:  # noqa: B027
        """For a function that searches alone: where its selector's events are, and those of `until`."""

    @abstractmethod
    def bounds(self, *found: Selection) -> Any:
        """A value that covers every history, from a Selection for each selector."""

    def has_enough(self, found: Selection, depth: Depth) -> bool:
        """Whether the bounds are already those that any further uncertain matches of this depth would give."""
        return False

    def may_widen(self, so_far: Any, with_new_key: Any, size: int) -> bool:
        """With the trigger's key unknown, whether a key that has `size` events could widen the bounds."""
        return True

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        """The latest of the events that prove the value, and how many there are in all."""
        return list(islice(found[0].newest_first(), MOST_WITNESSES)), found[0].core_size + len(found[0].sure)

    @abstractmethod
    def phrase(self, value: Any, shown: str) -> str:
        """The value in words, such as "4 different parts". `shown` is the value as text."""
