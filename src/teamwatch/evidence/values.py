"""The values of fields. An absent value is None, and one that cannot be known is an Unknown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, tzinfo
from decimal import Decimal
from functools import partial
from math import inf
from typing import Any, NamedTuple

from teamwatch.evidence.lines import is_too_deep
from teamwatch.evidence.times import read_stamp
from teamwatch.policy import Field
from teamwatch.policy.constants import Table
from teamwatch.policy.globs import may_be
from teamwatch.policy.numbers import as_number, to_seconds
from teamwatch.policy.source import composed
from teamwatch.policy.tree import AMOUNT, BOOL, LIST, NUMBER, OBJECT, TEXT, TIME

UNREADABLE = object()
"""What a reader puts in a record for a value that was there but cannot be read."""


class Unknown:
    """Some value: for a number, one from `low` to `high`. `why` holds the doubts that it comes from."""

    __slots__ = ("high", "low", "may_be_absent", "texts", "why")

    def __init__(self, why: tuple[object, ...] = (), low: Any = -inf, high: Any = inf, may_be_absent: bool = False):
        self.why, self.low, self.high, self.may_be_absent = why, low, high, may_be_absent
        self.texts: frozenset[str] | None = None
        """For a text, all that it may be, if that is known."""

    def admits(self, text: str) -> bool:
        return self.texts is None or text in self.texts

    def content(self) -> object:
        """What stands for it when two lines are compared. Nothing tells one unknown value from another."""
        return Unknown

    def because(self, why: Iterable[object]) -> "Unknown":
        """The same bounds, for other reasons."""
        twin = Unknown(tuple(why), self.low, self.high, self.may_be_absent)
        twin.texts = self.texts
        return twin

    def __bool__(self) -> bool:
        raise TypeError("an unknown value is neither true nor false")

    def __repr__(self) -> str:
        return "unknown"


class PartlyKnown(Unknown):
    """A path that fits a pattern, such as the argument of `cat .e*`. `policy/globs.py` has the syntax."""

    __slots__ = ("pattern",)

    def __init__(self, pattern: str, *why: object) -> None:
        super().__init__(why)
        self.pattern = pattern

    def admits(self, text: str) -> bool:
        return may_be(self.pattern, text)


class Flaw(NamedTuple):
    """Why a value is unknown."""

    agent: str | None
    message: str
    file: str = ""
    line: int = 0
    """The position, for a fault that came to light only when a rule read the value."""


def unknown_for(field: Field, *why: object) -> Unknown:
    return Unknown(why, low=0 if field.type == AMOUNT else -inf, may_be_absent=field.optional)


class Items(tuple[Any, ...]):
    """The value of a list field. Its items are checked only when read, so it knows where to report a faulty one."""

    owner = Flaw(None, "a list")
    is_private = False


class PrivateText(str):
    """A text that is judged like any other, and never shown."""

    __slots__ = ()


def as_text(value: object) -> str | None:
    if isinstance(value, str):
        try:
            value.isascii() or value.encode()
        except UnicodeEncodeError:
            return None
        return composed(str.__str__(value))
    number = as_number(value)
    return None if number is None else str(number)


def _as_amount(value: object) -> int | Decimal | None:
    number = as_number(value)
    return None if number is None or number < 0 else number


def _as_time(zone: tzinfo, value: object) -> int | Decimal | None:
    try:
        return to_seconds(read_stamp(value, 1, zone))
    except ValueError:
        return None


def _as_bool(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _as_list(value: object) -> tuple[Any, ...] | None:
    return Items(map(frozen, value)) if isinstance(value, list | tuple) and not is_too_deep(value) else None


def frozen(value: object) -> object:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if isinstance(value, Mapping) and UNREADABLE_KEY in value:
        return UNREADABLE
    if isinstance(value, Mapping):
        return Table(sorted(((str(key), frozen(item)) for key, item in value.items()), key=lambda pair: pair[0]))
    plain = as_text(value) if isinstance(value, str) else as_number(value)
    return UNREADABLE if plain is None else plain


_CONVERTERS: dict[str, Callable[[object], Any]] = {
    TEXT: as_text,
    NUMBER: as_number,
    AMOUNT: _as_amount,
    BOOL: _as_bool,
    LIST: _as_list,
}


def converter(type_: str, zone: tzinfo = UTC) -> Callable[[object], Any]:
    """The function that gives a written value as a declared type, or None if it is not one."""
    return partial(_as_time, zone) if type_ == TIME else _CONVERTERS[type_]


EXPECTED = {
    TEXT: "text",
    NUMBER: "a number",
    AMOUNT: "a number, 0 or more",
    BOOL: "true or false",
    LIST: "a list",
    TIME: "a date that can be read in one way only",
    OBJECT: "an object",
}


UNREADABLE_KEY = "@unreadable"
"""In JSON, an object with this key stands for a value that could not be written, and so for all its parts.

With a text under `why`, its writer knew that the value was not to be had. A `pattern` then says what a path may be.
"""
MAYBE = "@maybe"
"""The key under which an event says why it may not have happened at all."""
HIDDEN_KEY = "@hidden"
"""One with this key stands for a private value. `hidden.py` describes it."""


def dig(data: Any, name: str) -> Any:
    """The value under a key, or down a dotted name. None if it is absent or its parent is no object."""
    if name in data:
        return data[name]
    head, dot, rest = name.partition(".")
    if not dot:
        return None
    parent = data.get(head)
    if parent is UNREADABLE:
        return parent
    if not isinstance(parent, Mapping):
        return None
    if HIDDEN_KEY in parent and parent.get("type") == OBJECT:
        return UNREADABLE
    return UNREADABLE if UNREADABLE_KEY in parent else dig(parent, rest)


def parts_of(value: Any) -> Iterator[Any]:
    """The value, and every item, key and field in it at any depth."""
    waiting = [value]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, Mapping):
            waiting += [*part, *part.values()]
        elif isinstance(part, list | tuple):
            waiting += part


def texts_in(value: Any) -> Iterator[str]:
    """All the texts in a value, with its numbers written out."""
    for part in parts_of(value):
        if isinstance(part, str):
            yield part
        elif isinstance(part, int | float | Decimal) and (number := as_number(part)) is not None:
            yield f"{Decimal(number):f}"
