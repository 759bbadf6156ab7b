"""Comparison and arithmetic on values that may be absent (None) or Unknown. An Unknown result keeps the reasons."""

import operator
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from math import inf
from typing import Any

from teamwatch.evidence.hidden import Hidden
from teamwatch.evidence.objects import WholeObject
from teamwatch.evidence.values import UNREADABLE, Flaw, PrivateText, Unknown, converter
from teamwatch.policy.constants import type_of
from teamwatch.wording import HIDDEN, quote

Truth = bool | Unknown

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
DIVISION_BY_ZERO = Flaw(None, "the rule divides by zero; test the divisor first")
UNREADABLE_ITEM = Flaw(None, "an item of a list cannot be read; its true value would settle it")


def reasons(*values: object) -> tuple[object, ...]:
    return tuple(reason for value in values if isinstance(value, Unknown) for reason in value.why)


def maybe(*values: object) -> Unknown:
    return Unknown(reasons(*values))


def may_be_absent(*values: object) -> bool:
    return any(value is None or (isinstance(value, Unknown) and value.may_be_absent) for value in values)


def span(value: Any) -> tuple[Any, Any]:
    return (value.low, value.high) if isinstance(value, Unknown) else (value, value)


def between(low: Any, high: Any, why: Iterable[object], absent: bool = False) -> Any:
    """A number from `low` to `high`: a plain one where they meet."""
    return low if low == high and not absent else Unknown(tuple(why), low, high, absent)


def either_of(one: Any, other: Any) -> Any:
    """A value that covers both."""
    if not isinstance(one, Unknown) and not isinstance(other, Unknown) and one == other:
        return one
    present = [value for value in (one, other) if value is not None]
    spans = list(map(span, present))
    covering = Unknown(reasons(one, other), may_be_absent=may_be_absent(one, other))
    if not any(isinstance(low, str | tuple | bool | dict | WholeObject) for low, _ in spans):
        covering.low, covering.high = min(low for low, _ in spans), max(high for _, high in spans)
    texts = [{value} if isinstance(value, str) else getattr(value, "texts", None) for value in present]
    if None not in texts:
        covering.texts = frozenset(text for some in texts for text in some or ())
    return covering


def negation(truth: Any) -> Truth:
    return truth if isinstance(truth, Unknown) else not truth


def entry(table: Any, key: Any, name: str, is_private: bool = False) -> Any:
    """A key that the table lacks gives an unknown value: it may be a slip in the table."""
    if table is None or key is None:
        return None
    if isinstance(key, Hidden) and not isinstance(table, Unknown):
        key = next(filter(key.equals, table), key)
    if isinstance(table, Unknown) or isinstance(key, Unknown):
        return Unknown(reasons(table, key), may_be_absent=may_be_absent(table, key))
    if key in table:
        return table[key]
    shown = HIDDEN if is_private or isinstance(key, PrivateText) else quote(str(key))
    return Unknown((Flaw(None, f"{name} has no key {shown}; adding it would settle it"),))


def all_of(truths: Iterable[Any]) -> Truth:
    doubtful = []
    for truth in truths:
        if truth is False or truth is None:
            return False
        if truth is not True:
            doubtful.append(truth)
    return maybe(*doubtful) if doubtful else True


def any_of(truths: Iterable[Any]) -> Truth:
    doubtful = []
    for truth in truths:
        if truth is True:
            return True
        if truth is not False and truth is not None:
            doubtful.append(truth)
    return maybe(*doubtful) if doubtful else False


def ordered(symbol: str, left: Any, right: Any) -> Truth:
    if left is None or right is None:
        return False
    holds = ORDERINGS[symbol]
    if not isinstance(left, Unknown) and not isinstance(right, Unknown):
        return holds(left, right)
    if isinstance(left, str) or isinstance(right, str):
        return maybe(left, right)
    (left_low, left_high), (right_low, right_high) = span(left), span(right)
    one_way, other_way = holds(left_low, right_high), holds(left_high, right_low)
    if one_way != other_way or (one_way and may_be_absent(left, right)):
        return maybe(left, right)
    return one_way


def equal(left: Any, right: Any) -> Truth:
    if left is None or right is None:
        return False
    if isinstance(right, Unknown):
        left, right = right, left
    if not isinstance(left, Unknown):
        if isinstance(left, tuple) and any(isinstance(item, Unknown) for item in (*left, *right)):
            return len(left) == len(right) and all_of(map(equal, left, right))
        return bool(left == right)
    if isinstance(left, Hidden) and _is_comparable(right, left):
        return left.equals(right)
    if isinstance(right, str):
        return left.admits(right) and maybe(left)
    if not isinstance(right, tuple | bool | dict | WholeObject):
        low, high = span(right)
        if high < left.low or left.high < low:
            return False
    return maybe(left, right)


def _is_comparable(value: Any, hidden: Hidden) -> bool:
    if isinstance(value, Hidden):
        return value.key is hidden.key
    return not any(isinstance(part, Unknown) for part in (value if isinstance(value, tuple) else [value]))


def contains(holder: Any, sought: Any) -> Truth:
    if holder is None or sought is None:
        return False
    if isinstance(holder, tuple | dict):
        return any_of(_is_item(item, sought) for item in holder)
    if isinstance(holder, Unknown) or isinstance(sought, Unknown):
        return maybe(holder, sought)
    return str(sought) in holder


def _is_item(item: Any, sought: Any) -> Truth:
    if item is UNREADABLE:
        return Unknown((UNREADABLE_ITEM,))
    if isinstance(item, dict):
        return False
    if not isinstance(item, Unknown | Fraction) and isinstance(sought, Hidden):
        item = converter(sought.type)(item)
    elif not isinstance(item, Unknown | Fraction) and not isinstance(sought, Unknown):
        # A list's items have no declared type, and a number written as text is that number.
        item = converter(type_of(sought))(item)
    return equal(item, sought)


def _exact(number: Any) -> Any:
    return Fraction(number) if isinstance(number, Decimal) else number


def plus(left: Any, right: Any) -> Any:
    """Exact, where either may be infinite."""
    if isinstance(left, float) or isinstance(right, float):
        return left if isinstance(left, float) else right
    return _exact(left) + _exact(right)


def times(left: Any, right: Any) -> Any:
    if left == 0 or right == 0:
        return 0
    if isinstance(left, float) or isinstance(right, float):
        return inf if (left > 0) == (right > 0) else -inf
    return _exact(left) * _exact(right)


def negative(number: Any) -> Any:
    return -_exact(number)


def _inverse(number: Any) -> Any:
    return 0 if isinstance(number, float) else 1 / Fraction(number)


def calculate(symbol: str, left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    (left_low, left_high), (low, high) = span(left), span(right)
    why, absent = reasons(left, right), may_be_absent(left, right)
    if symbol == "/":
        if low <= 0 <= high:
            return Unknown(why if low != high else (*why, DIVISION_BY_ZERO), may_be_absent=absent)
        low, high = _inverse(high), _inverse(low)
    elif symbol == "-":
        low, high = negative(high), negative(low)
    if symbol in "+-":
        return between(plus(left_low, low), plus(left_high, high), why, absent)
    corners = [times(one, other) for one in {left_low, left_high} for other in {low, high}]
    return between(min(corners), max(corners), why, absent)
