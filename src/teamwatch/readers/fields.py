"""Keeps account of what a reader has understood in a record, so that all the rest becomes missing evidence.

A reader asks a `Fields` for each key that it knows, and skips those that it knows to be harmless. Whatever is left,
at any depth that was opened, is `unread`. A key that holds a value of an unexpected type is left too.
"""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from teamwatch.evidence.lines import Missing, Where
from teamwatch.wording import quote


class Fields:
    def __init__(self, data: Mapping[str, Any], harmless: Iterable[str] = ()) -> None:
        self.data = data
        """The object as written. Looking at it does not count as reading."""
        self._read = set(harmless)
        self._rejected: list[str] = []
        self._children: list[Fields] = []

    def take(self, *keys: str) -> Any:
        """The first of these keys' values that is not null. All of it counts as read, however deep."""
        return self._take(keys, None)

    def text(self, *keys: str) -> str | None:
        value: str | None = self._take(keys, (str,))
        return value

    def flag(self, *keys: str) -> bool | None:
        value: bool | None = self._take(keys, (bool,))
        return value

    def number(self, *keys: str) -> int | float | Decimal | None:
        value: int | float | Decimal | None = self._take(keys, (int, float, Decimal))
        return value

    def object(self, *keys: str, harmless: Iterable[str] = ()) -> "Fields":
        """The object under the first of these keys that has one, or else an empty one."""
        return self.open(self._take(keys, (dict,)) or {}, harmless)

    def objects(self, key: str, harmless: Iterable[str] = ()) -> "list[Fields]":
        """The objects in a list. Any other item leaves the key unread."""
        items, harmless = self._take([key], (list,)) or [], frozenset(harmless)
        if not all(isinstance(item, dict) for item in items):
            self.reject(key)
        return [self.open(item, harmless) for item in items if isinstance(item, dict)]

    def open(self, data: Mapping[str, Any], harmless: Iterable[str] = ()) -> "Fields":
        """Goes on keeping account inside a value that was taken."""
        self._children.append(child := Fields(data, harmless))
        return child

    def skip(self, *keys: str) -> None:
        """These are known to hold no act, no message and no outcome."""
        self._read.update(keys)

    def skip_all(self) -> None:
        self._read.update(self.data)

    def reject(self, name: str) -> None:
        """Counts something as unread under this name, such as a part of an unknown type."""
        self._rejected.append(name)

    def unread(self) -> list[str]:
        """The names of all that was neither read nor skipped. An empty value can hide nothing, and is left out."""
        if not (self.data or self._rejected or self._children):
            return []
        own = [key for key, value in self.data.items() if key not in self._read and value not in (None, "", [], {})]
        below = [name for child in self._children for name in child.unread()]
        return list(dict.fromkeys([*self._rejected, *own, *below]))

    def _take(self, keys: Iterable[str], types: tuple[type, ...] | None) -> Any:
        for key in keys:
            value = self.data.get(key)
            if value is not None and (types is None or type(value) in types):
                self._read.add(key)
                return value
        return None


def not_understood(
    names: Iterable[str], file: str, line: int, mission: str | None, where: Where = "here"
) -> Iterator[Missing]:
    return (Missing(file, line, mission, f"{quote(name)} is not understood", name, where=where) for name in names)


_NAMES = ("name", "function", "function_name")
_ARGUMENTS = ("args", "arguments", "input")


def pass_over(fields: Fields) -> None:
    """Skips a record that is known to hold no act, except a key under which something looks like a call."""
    fields.skip(*(key for key, value in fields.data.items() if not holds_call(value)))


def skip_numbers(wrapper: Fields) -> None:
    """Around the messages, a number or a truth value is a setting or a measure. It can hold no act."""
    wrapper.skip(*(key for key, value in wrapper.data.items() if type(value) in (int, bool, float, Decimal)))


def holds_call(value: object) -> bool:
    if isinstance(value, list):
        return any(map(holds_call, value))
    if not isinstance(value, dict):
        return False
    is_named = any(isinstance(value.get(key), str) for key in _NAMES)
    is_named_call = is_named and any(key in value for key in _ARGUMENTS)
    is_typed_call = isinstance(kind := value.get("type"), str) and kind.endswith("_call") and "status" in value
    return is_named_call or is_typed_call or any(map(holds_call, value.values()))
