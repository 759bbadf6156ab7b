from itertools import islice
from typing import Any

from teamwatch.engine.logic import Truth
from teamwatch.engine.operator import Operator
from teamwatch.engine.selection import Selection
from teamwatch.engine.series import Series
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown


class Function(Operator):
    includes_trigger = False
    newest_only = True

    @staticmethod
    def exact(series: Series, start: int, stop: int) -> bool:
        return start < stop

    def bounds(self, *found: Selection) -> Truth:
        [selection] = found
        # Of two that may be the trigger, one is not.
        if selection.least or selection.contenders > 1:
            return True
        return Unknown(tuple(selection.why)) if selection.most else False

    def has_enough(self, found: Selection, depth: Depth) -> bool:
        return depth > Depth.KNOWN_EVENTS and found.most > 0

    def may_widen(self, so_far: Any, with_new_key: Any, size: int) -> bool:
        return not isinstance(so_far, Unknown)

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        [selection] = found
        events = list(islice(selection.newest_first(), 1))
        if not events and selection.cancelled_by:
            events = [selection.cancelled_by]
        return events, len(events)

    def phrase(self, value: Any, shown: str) -> str:
        selector = self.node.selectors[0].text
        if self.node.next is None:
            return f"{'an' if value is True else 'no'} earlier {selector}"
        return f"{'a' if value is True else 'no'} later {selector}"
