"""Values as text, for messages."""

from decimal import Context, Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

from teamwatch.evidence.hidden import Hidden
from teamwatch.evidence.objects import WholeObject
from teamwatch.evidence.times import show_stamp
from teamwatch.evidence.values import Items, PrivateText, Unknown, frozen
from teamwatch.policy.numbers import EXACT, to_microseconds
from teamwatch.policy.tree import TIME, Node
from teamwatch.wording import HIDDEN, quote, shorten

_SHOWN = Context(prec=12)


def is_private(value: Any) -> bool:
    if isinstance(value, WholeObject):
        return value.fields is None
    return isinstance(value, Hidden | PrivateText) or (isinstance(value, Items) and value.is_private)


def show(value: Any, bound: str = "") -> str:
    """A value as text. For a number known within bounds, `bound` holds the comparison that says which matters."""
    if is_private(value):
        return HIDDEN
    if isinstance(value, WholeObject):
        return show(frozen(value.fields))
    if isinstance(value, Unknown):
        if "<" in bound or (not bound and isinstance(value.low, float)):
            return "unknown" if isinstance(value.high, float) else f"at most {show(value.high)}"
        return "unknown" if isinstance(value.low, float) else f"at least {show(value.low)}"
    if value is None or isinstance(value, bool):
        return "absent" if value is None else str(value).lower()
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value[:4]))}{', …' if len(value) > 4 else ''}]"
    if isinstance(value, dict):
        return shorten(
            "{" + ", ".join(f"{shorten(str(key))}: {show(held)}" for key, held in islice(value.items(), 4)) + "}", 100
        )
    if isinstance(value, Fraction):
        exact = EXACT.divide(value.numerator, value.denominator)
        value = exact if Fraction(exact) == value else _SHOWN.plus(exact)
    return shorten(f"{Decimal(value):f}") if isinstance(value, int | Decimal) else "unreadable"


def show_as(node: Node, value: Any, bound: str = "") -> str:
    if node.type == TIME and isinstance(value, int | Decimal):
        return show_stamp(to_microseconds(value))
    return show(value, bound)
