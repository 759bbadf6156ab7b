from functools import reduce
from typing import Any

from teamwatch.engine.functions import last
from teamwatch.engine.logic import either_of, reasons
from teamwatch.engine.selection import Selection
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown, unknown_for
from teamwatch.policy import Field
from teamwatch.policy.tree import Lookup

_MOST_TIED = 2_000


class Function(last.Function):
    newest_only = False
    oldest_only = True

    def __init__(self, node: Lookup) -> None:
        super().__init__(node)
        # Otherwise `x != first(S.x)` would be true of the very first, and looking ahead would find only the trigger.
        self.includes_trigger = node.next is None

    def bounds(self, *found: Selection) -> Any:
        [selection] = found
        context, certain = selection.context, _may_be_earliest(selection)
        if selection.unexamined or len(certain) > _MOST_TIED:
            why = [*selection.why, *map(Tie, certain[1:2])]
            return unknown_for(Field(self.node.type, optional=not certain or self._may_be_absent), *why)
        doubtful = [*selection.maybe, *(one for capacity in selection.capacities for one in capacity.placeholders)]
        context.effort.spend((len(doubtful) + 1) * max(1, len(certain)) - 1)
        # Whatever else counts came before the trigger, however close their stamps.
        if others := [event for event in certain if event is not context.trigger]:
            doubtful = [
                event
                for event in doubtful
                if event is not context.trigger and not any(context.clock.precedes(one, event) for one in others)
            ]
        values = [self._value(selection, event) for event in (*certain, *doubtful)]
        value = reduce(either_of, values if certain else [None, *values])
        if not isinstance(value, Unknown) or len(values) == len(certain) == 1:
            return value
        why = [*reasons(value), *(Tie(certain[0], rival) for rival in certain[1:2])]
        for event in doubtful:
            why += [event.hole] if event.hole else selection.why_maybe.get(event) or [Tie(event, context.trigger)]
        return value.because(dict.fromkeys(why))

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        events = _may_be_earliest(found[0])[:10]
        return events, len(events)

    def phrase(self, value: Any, shown: str) -> str:
        field = self.node.field.text if self.node.field else ""
        return f"{field} is {shown} in the first {self.node.selectors[0].text}"


def _may_be_earliest(selection: Selection) -> list[Event]:
    """The certain events that no other certain event certainly precedes."""
    context, clock = selection.context, selection.context.clock
    outside = [event for event in selection.sure if event is not context.trigger]
    near = [*outside, *selection.oldest_of_core(_MOST_TIED + 1)]
    if len(near) < 2:
        return near or list(selection.sure)
    context.effort.spend((len(near) - len(outside)) // 8)
    # An event that any other precedes is preceded by the first of some writer's.
    firsts: dict[object, Event] = {}
    for event in sorted(near, key=clock.total_order):
        first = firsts.setdefault(event.writer or event.agent, event)
        if clock.precedes(event, first):
            firsts[event.writer or event.agent] = event
    earliest = [event for event in near if not any(clock.precedes(first, event) for first in firsts.values())]
    return near if len(near) > _MOST_TIED else sorted(earliest, key=clock.total_order)
