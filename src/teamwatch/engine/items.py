"""Comprehensions. A list's items have no declared type: each value is checked when it is read."""

from collections.abc import Callable, Iterator, Mapping
from datetime import tzinfo
from typing import Any

from teamwatch.engine import logic
from teamwatch.engine.context import Evaluate
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import EXPECTED, UNREADABLE, Items, Unknown, as_text, converter, dig
from teamwatch.policy.agreement import TEXT_OR_LIST
from teamwatch.policy.numbers import as_number
from teamwatch.policy.source import declared_as
from teamwatch.policy.tree import ANY, LIST, TABLE, Item
from teamwatch.wording import quote

Turn = tuple[logic.Truth, Any]
"""For one item that the condition may let through: whether it does, and the element's value."""


class Bindings(dict[str, tuple[Any, Items]]):
    """For each variable, the item at hand and the list that it comes from."""


def _as_list(value: Any) -> Any:
    return value if isinstance(value, tuple) else None


def _as_written(value: Any) -> Any:
    """With nothing to say how to read it, a number written as text is still that number."""
    number = as_number(value)
    return None if value is UNREADABLE else value if number is None else number


_READERS: dict[str, Callable[[Any], Any]] = {
    LIST: _as_list,
    TEXT_OR_LIST: lambda value: value if isinstance(value, tuple) else as_text(value),
    TABLE: _as_written,
    ANY: _as_written,
}


def _field(item: Any, path: str) -> Any:
    if not path or item is UNREADABLE:
        return item
    if not isinstance(item, Mapping):
        return None
    if (value := dig(item, path)) is not None:
        return value
    # `p.from_` for "from", and `p.payment_id` for "payment-id".
    head, _, rest = path.partition(".")
    keys = declared_as(head, [key for key in item if isinstance(key, str)])
    return _field(item[keys[0]], rest) if len(keys) == 1 else None


def read_item(node: Item, bindings: Bindings, zone: tzinfo, if_missing_absent: bool = False) -> Evaluate:
    convert = _READERS.get(node.type) or converter(node.type, zone)

    def evaluate(event: Event, context: Any) -> Any:
        item, holder = bindings[node.variable]
        if isinstance(item, Unknown):
            return item
        written = _field(item, node.path)
        value = None if written is None else convert(written)
        if type(value) is tuple:
            value = Items(value)
            value.owner = holder.owner
        if value is not None or (written is None and if_missing_absent):
            return value
        what = quote(node.path) if node.path else "value"
        fault = f"no {what}" if written is None else f"a {what} that is not {EXPECTED.get(node.type, 'readable')}"
        flaw = holder.owner._replace(message=f"an item of {holder.owner.message} has {fault}")
        return Unknown((flaw,), may_be_absent=written is None)

    return evaluate


def turns(
    items: tuple[Any, ...], variable: str, bindings: Bindings, condition: Evaluate, element: Evaluate, *at: Any
) -> Iterator[Turn]:
    """`at` is the event at hand and the context."""
    holder = items if isinstance(items, Items) else Items()
    for item in items:
        bindings[variable] = item, holder
        if (passes := condition(*at)) is not False and passes is not None:
            yield passes, element(*at)
