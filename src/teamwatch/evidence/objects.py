"""Whole objects as values. Two are equal if they have the same keys, in any order, with equal values.

Each has an *identity*: a digest of its keys and of its parts' identities. A private part is stored with its own, so the
whole has the same identity whether it is at hand or was stored with some parts hidden.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from teamwatch.evidence.hidden import canonical, is_genuine
from teamwatch.evidence.lines import is_too_deep
from teamwatch.evidence.values import HIDDEN_KEY, UNREADABLE, UNREADABLE_KEY, as_text
from teamwatch.policy.numbers import as_number
from teamwatch.policy.tree import OBJECT
from teamwatch.privacy.key import Key
from teamwatch.wording import HIDDEN

_IDENTITY = "="
"""In a stored form's `answers`, this and the identity is the question that the value answers yes to."""


class WholeObject:
    __slots__ = ("fields", "identity")

    def __init__(self, identity: str, fields: Mapping[str, Any] | None) -> None:
        self.identity = identity
        self.fields = fields
        """For messages. None under a policy with `private`, where any part may be."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WholeObject) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        return self.identity


class _Unreadable(Exception):
    pass


def as_object(key: Key | None, written: object) -> WholeObject | None:
    """None if it is no object, or if any part of it cannot be read. `key` is that of a policy with `private`."""
    if not isinstance(written, Mapping) or (HIDDEN_KEY in written and written.get("type") != OBJECT):
        return None
    identity = identity_of(written, key)
    return None if identity is None else WholeObject(identity, None if key else written)


def identity_of(written: object, key: Key | None) -> str | None:
    try:
        found = None if is_too_deep(written) else _identity(written, key)
    except (_Unreadable, RecursionError):
        return None
    return found if key or found is None else sha256(found.encode()).hexdigest()


def as_answer(written: object, key: Key) -> dict[str, bool]:
    """What to store with a hidden value, so that the object around it can still be compared."""
    identity = identity_of(written, key)
    return {} if identity is None else {_IDENTITY + identity: True}


def _identity(value: object, key: Key | None) -> str:
    if isinstance(value, Mapping):
        if HIDDEN_KEY in value:
            return _stored_identity(value, key)
        # As everywhere, a null is the same as no value.
        parts = sorted(_key(name) + _identity(item, key) for name, item in value.items() if item is not None)
        text = f"{{{''.join(parts)}}}"
    elif isinstance(value, list | tuple):
        text = f"[{''.join(_identity(item, key) for item in value)}]"
    elif value is None or isinstance(value, bool):
        text = f"o{value};"
    elif (plain := as_text(value) if isinstance(value, str) else as_number(value)) is not None:
        text = canonical(plain)
    else:
        raise _Unreadable
    return key.digest("part", text) if key else text


def _key(name: object) -> str:
    # A key that held something private is stored as a mere number, which says nothing of what it was.
    if (text := as_text(name)) is None or text == UNREADABLE_KEY or text.startswith(f"{HIDDEN} "):
        raise _Unreadable
    return canonical(text)


def _stored_identity(stored: Mapping[str, Any], key: Key | None) -> str:
    for answer in stored["answers"] if key and is_genuine(stored, key) else ():
        if answer.startswith(_IDENTITY):
            return str(answer.removeprefix(_IDENTITY))
    raise _Unreadable


def with_flat_keys(data: Mapping[str, Any], name: str, written: Any) -> Any:
    """The object under a name, with the parts that stand beside it under dotted keys, as a table's columns do."""
    start = f"{name}."
    flat = [(one.removeprefix(start), value) for one, value in data.items() if str(one).startswith(start)]
    for path, value in flat:
        written = _with(written, path.split("."), value)
    return written


def _with(holder: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    if holder is not None and (not isinstance(holder, Mapping) or HIDDEN_KEY in holder):
        return UNREADABLE
    return {**(holder or {}), path[0]: _with((holder or {}).get(path[0]), path[1:], value)}
