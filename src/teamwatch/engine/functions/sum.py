from collections.abc import Iterable
from functools import reduce
from math import inf
from typing import Any

from teamwatch.engine.items import Turn
from teamwatch.engine.logic import between, may_be_absent, plus, reasons, span, times
from teamwatch.engine.operator import Operator
from teamwatch.engine.selection import Selection, most_in
from teamwatch.engine.series import Series, add_exactly
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tree import AMOUNT, Lookup


def over(turns: Iterable[Turn]) -> Any:
    low = high = 0
    why: list[object] = []
    for passes, value in turns:
        least, most = span(value) if passes is True and not may_be_absent(value) else _or_nothing(value)
        low, high = plus(low, least), plus(high, most)
        why += reasons(passes, value)
    return between(low, high, why)


class Function(Operator):
    exact = staticmethod(Series.total)

    def __init__(self, node: Lookup) -> None:
        super().__init__(node)
        self.grows = node.type == AMOUNT

    def bounds(self, *found: Selection) -> Any:
        [selection] = found
        sure, maybe = ([selection.value(event) for event in events] for events in (selection.sure, selection.maybe))
        low = high = reduce(add_exactly, _known(sure), selection.core_total())
        spans = [_or_nothing(value) if may_be_absent(value) else span(value) for value in _unknown(sure)]
        spans += map(_or_nothing, _unknown(maybe))
        gains, losses = [value for value in _known(maybe) if value > 0], [v for v in _known(maybe) if v < 0]
        spans.append((reduce(add_exactly, losses, 0), reduce(add_exactly, gains, 0)))
        if selection.capacities:
            each = [
                _or_nothing(selection.value(placeholder))
                for capacity in selection.capacities
                for placeholder in capacity.placeholders
            ]
            lost = most_in(selection.capacities)
            spans.append((times(lost, min(least for least, _ in each)), times(lost, max(most for _, most in each))))
        if selection.unexamined:
            spans.append(self._unexamined(selection))
        for least, most in spans:
            low, high = plus(low, least), plus(high, most)
        return between(low, high, (*selection.why, *reasons(*sure, *maybe)))

    def _unexamined(self, selection: Selection) -> tuple[Any, Any]:
        if not self.grows:
            return -inf, inf
        if selection.unvalued or selection.series is None:
            return 0, inf
        return 0, reduce(add_exactly, (selection.series.total(*stretch) for stretch in selection.ranges), 0)

    def has_enough(self, found: Selection, depth: Depth) -> bool:
        if depth is Depth.KNOWN_EVENTS and found.view.may_add_surely:
            return False
        taken = (*found.sure, *found.maybe, *(capacity.placeholders[0] for capacity in found.capacities))
        spans = (span(found.value(event)) for event in taken)
        return any(high == inf and (self.grows or low == -inf) for low, high in spans)

    def may_widen(self, so_far: Any, with_new_key: Any, size: int) -> bool:
        low, high = span(so_far)
        return high != inf or not (self.grows or low == -inf)

    def phrase(self, value: Any, shown: str) -> str:
        return f"{self.node.field.text if self.node.field else ''} of {self.node.selectors[0].text} total {shown}"


def _known(values: list[Any]) -> list[Any]:
    return [value for value in values if value is not None and not isinstance(value, Unknown)]


def _unknown(values: list[Any]) -> list[Unknown]:
    return [value for value in values if isinstance(value, Unknown)]


def _or_nothing(value: Any) -> tuple[Any, Any]:
    """The bounds on what a value adds, if it may not count at all."""
    low, high = (0, 0) if value is None else span(value)
    return min(low, 0), max(high, 0)
