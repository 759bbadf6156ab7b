from functools import reduce
from typing import Any

from teamwatch.engine.compiler import time_on_triggers_clock
from teamwatch.engine.logic import either_of, reasons
from teamwatch.engine.operator import Operator
from teamwatch.engine.selection import Selection
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown, unknown_for
from teamwatch.policy import Field

_MOST_TIED = 2_000


class Function(Operator):
    includes_trigger = False
    newest_only = True
    keeps_absent = True
    grows = False

    def bounds(self, *found: Selection) -> Any:
        [selection] = found
        clock, certain = selection.context.clock, _may_be_latest(selection)
        if selection.unexamined or len(certain) > _MOST_TIED:
            why = [*selection.why, *map(Tie, certain[1:2])]
            return unknown_for(Field(self.node.type, optional=not certain or self._may_be_absent), *why)
        doubtful = [
            *selection.maybe,
            *(placeholder for capacity in selection.capacities for placeholder in capacity.placeholders),
        ]
        selection.context.effort.spend((len(doubtful) + 1) * max(1, len(certain)) - 1)
        doubtful = [event for event in doubtful if not any(clock.precedes(event, other) for other in certain)]
        values = [self._value(selection, event) for event in (*certain, *doubtful)]
        value = reduce(either_of, values if certain or selection.contenders > 1 else [None, *values])
        if not isinstance(value, Unknown) or len(values) == len(certain) == 1:
            return value
        why = [*reasons(value), *(Tie(certain[0], rival) for rival in certain[1:2])]
        for event in doubtful:
            why += (
                [event.hole]
                if event.hole
                else selection.why_maybe.get(event) or [Tie(event, selection.context.trigger)]
            )
        return value.because(dict.fromkeys(why))

    @property
    def _may_be_absent(self) -> bool:
        return self.node.field is not None and self.node.field.optional

    def _value(self, selection: Selection, event: Event) -> Any:
        if self.node.field and self.node.field.is_own("time"):
            return time_on_triggers_clock(event, selection.context)
        return selection.value(event)

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        events = _may_be_latest(found[0])[:10]
        return events, len(events)

    def phrase(self, value: Any, shown: str) -> str:
        field = self.node.field.text if self.node.field else ""
        return f"{field} is {shown} in the last {self.node.selectors[0].text}"


def _may_be_latest(selection: Selection) -> list[Event]:
    """The certain events that no other certain event certainly follows."""
    clock = selection.context.clock
    newest_of: dict[object, Event] = {}
    latest: list[Event] = []
    is_one_stream = selection.series is not None and selection.series.writer is not None and not selection.sure
    for event in selection.newest_first():
        selection.context.effort.spend(len(latest) > 1)
        if latest and (
            clock.ordered or is_one_stream or event.hi + clock.slack < latest[0].lo or len(latest) > _MOST_TIED
        ):
            break
        if not clock.precedes(event, newest_of.setdefault(event.writer or event.agent, event)):
            latest.append(event)
    return latest
