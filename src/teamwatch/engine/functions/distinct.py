from math import inf
from typing import Any

from teamwatch.engine.functions import count
from teamwatch.engine.logic import between, reasons
from teamwatch.engine.operator import MOST_WITNESSES
from teamwatch.engine.selection import Selection, most_in
from teamwatch.engine.series import Series
from teamwatch.evidence.event import Agent, Event, Someone
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tree import BOOL

_FEW = 12
_MOST_SEARCHED_FOR_WITNESSES = 2_000


class Function(count.Function):
    @staticmethod
    def exact(series: Series, start: int, stop: int) -> int:
        return len(set(series.values[start:stop]) if stop - start < _FEW else series.counts(start, stop))

    def bounds(self, *found: Selection) -> Any:
        [selection] = found
        core = selection.core_counts()
        sure, maybe = ([selection.value(event) for event in events] for events in (selection.sure, selection.maybe))
        certain = _new_values(sure, core)
        possible = certain | _new_values(maybe, core)
        unknown = [value for value in (*sure, *maybe) if isinstance(value, Unknown)]

        # Lost events add at most one value each, and those of one agent at most one name.
        lost_values: set[Any] = set()
        strangers: dict[Agent, float] = {}
        open_capacities = []
        for capacity in selection.capacities:
            values = [selection.value(placeholder) for placeholder in capacity.placeholders]
            lost_values |= _new_values(values, core) - possible
            if isinstance(values[0], Someone):
                strangers[values[0]] = capacity.hole.headcount - any(value is values[0] for value in unknown)
            elif any(isinstance(value, Unknown) for value in values):
                open_capacities.append(capacity)
        lost = min(most_in(selection.capacities), len(lost_values) + sum(strangers.values()) + most_in(open_capacities))

        low = len(core) + len(certain)
        if not low and any(isinstance(value, Unknown) and not value.may_be_absent for value in sure):
            low = 1
        high = len(core) + len(possible) + len(unknown) + lost + selection.unexamined
        is_bool = self.node.field is not None and self.node.field.type == BOOL
        return between(low, min(high, 2 if is_bool else inf), (*selection.why, *reasons(*unknown)))

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        [selection] = found
        core = selection.core_counts()
        wanted = len(core) + len(_new_values([selection.value(event) for event in selection.sure], core))
        latest: dict[Any, Event] = {}
        for searched, event in enumerate(selection.newest_first()):
            if len(latest) >= min(wanted, MOST_WITNESSES) or searched == _MOST_SEARCHED_FOR_WITNESSES:
                break
            if (value := selection.value(event)) is not None and not isinstance(value, Unknown):
                latest.setdefault(value, event)
        return list(latest.values()), wanted

    def phrase(self, value: Any, shown: str) -> str:
        noun = self.node.field.text if self.node.field else ""
        if value == 1:
            return f"only 1 {noun}"
        return (
            f"{shown} different {noun}s" if noun.isalpha() and noun[-1] not in "sxyh" else f"{shown} values of {noun}"
        )


def _new_values(values: list[Any], core: dict[Any, int]) -> set[Any]:
    return {value for value in values if value is not None and not isinstance(value, Unknown) and value not in core}
