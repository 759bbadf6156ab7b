"""For a selector that seeks a text of the trigger's in those of other events, as in `it.args.to in args.note`."""

from collections.abc import Callable
from contextlib import suppress

from teamwatch.engine.compiler import Compiler
from teamwatch.engine.context import Context
from teamwatch.evidence.event import Event
from teamwatch.policy.tree import TEXT, Node, Op, Selector, depends_on_trigger, reads

Filter = Callable[[list[Event], Context], list[Event]]
"""Gives the events, less some that the selector certainly does not take at this trigger."""


def text_filter(selector: Selector, compiler: Compiler) -> Filter:
    first, *others = selector.branches
    common = (part for part in first.conditions if all(part in other.conditions for other in others))
    if (search := next(filter(None, map(_as_search, common)), None)) is None:
        return lambda events, context: events
    sought_at, text_of = compiler.value(search[0]), compiler.getter(search[1])

    def worth_testing(events: list[Event], context: Context) -> list[Event]:
        if not isinstance(sought := sought_at(context.trigger, context), str):
            return events
        texts = list(map(text_of, events))
        # Joining fails if a text is absent or unknown. A match across two texts only costs the closer look below.
        with suppress(TypeError):
            if sought not in "".join(texts):
                return []
        return [
            event
            for event, text in zip(events, texts, strict=True)
            if (sought in text if isinstance(text, str) else text is not None)
        ]

    return worth_testing


def _as_search(condition: Node) -> tuple[Node, Node] | None:
    """The text that is sought, which is the same for every event, and the text that it is sought in."""
    if not (isinstance(condition, Op) and condition.op == "in"):
        return None
    sought, holder = condition.args
    is_fixed = depends_on_trigger(sought) and all(read.of_trigger for read in reads(sought))
    # The time of an event is read differently beside the trigger's.
    is_own = not depends_on_trigger(holder) and not any(read.is_own("time") for read in reads(holder))
    return (sought, holder) if is_fixed and is_own and holder.type == TEXT else None
