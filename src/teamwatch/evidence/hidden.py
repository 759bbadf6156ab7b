"""A private value as it is stored, and as the engine then sees it: an unknown value that can still be compared.

The stored form is `{"@hidden": keyed hash, "type": …, "answers": {…}, "seal": …}`. `answers` has the outcome of each
test that the policy makes of that field alone. The seal covers the rest, so only a holder of the key can make one.
"""

import hmac
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from math import inf
from typing import Any

from teamwatch.evidence.values import HIDDEN_KEY, Unknown
from teamwatch.policy.tree import AMOUNT, BOOL
from teamwatch.privacy.key import Key


class Hidden(Unknown):
    __slots__ = ("answers", "digest", "key", "type")

    def __init__(self, stored: Mapping[str, Any], key: Key, why: object) -> None:
        super().__init__((why,), 0 if stored["type"] == AMOUNT else -inf)
        self.digest: str = stored[HIDDEN_KEY]
        self.type: str = stored["type"]
        self.answers: Mapping[str, bool] = stored["answers"]
        self.key = key

    def equals(self, known: Any) -> bool:
        """`known` is hidden too, or holds nothing unknown."""
        return self.digest == (known.digest if isinstance(known, Hidden) else digest_of(known, self.key))

    def content(self) -> object:
        return _Content(self)


class _Content:
    """Equal to the value itself, so that an event that is sent again is no conflict with its stored copy."""

    def __init__(self, hidden: Hidden) -> None:
        self.hidden = hidden

    def __eq__(self, other: object) -> bool:
        return self.hidden.equals(other.hidden if isinstance(other, _Content) else other)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return self.hidden.digest


def canonical(value: Any) -> str:
    """The same text for equal values, such as 1.50 and 1.5, and for no others."""
    if isinstance(value, str):
        return f"t{len(value)}:{value}"
    if isinstance(value, int | Fraction) or (isinstance(value, Decimal) and abs(value.adjusted()) < 1000):
        exact = Fraction(value)
        return f"n{exact.numerator:x}/{exact.denominator:x};"
    if isinstance(value, list | tuple):
        return f"[{''.join(map(canonical, value))}]"
    if isinstance(value, Mapping):
        return f"{{{''.join(sorted(canonical(name) + canonical(item) for name, item in value.items()))}}}"
    return f"o{value};" if value is None or isinstance(value, float | Decimal) else "?"


def digest_of(value: Any, key: Key) -> str:
    return key.digest("value", canonical(value))


def hashed(value: Any, key: Key) -> Any:
    """What an event is filed under. An absent value stays absent, and an unknown one unknown."""
    if not isinstance(value, Unknown):
        return None if value is None else digest_of(value, key)
    if isinstance(value, Hidden) and value.key is key:
        return value.digest
    unknown = Unknown(value.why, may_be_absent=value.may_be_absent)
    unknown.texts = value.texts and frozenset(digest_of(text, key) for text in value.texts)
    return unknown


def stored_form(value: Any, type_: str, answers: Mapping[str, bool], key: Key) -> dict[str, Any]:
    digest = digest_of(value, key)
    return {HIDDEN_KEY: digest, "type": type_, "answers": dict(answers), "seal": _seal(digest, type_, answers, key)}


def is_genuine(written: object, key: Key) -> bool:
    """Whether it is a stored form that this key has sealed, with nothing added."""
    match written:
        case {"@hidden": str(digest), "type": str(type_), "answers": dict(answers), "seal": str(seal), **rest}:
            is_plain = not rest and seal.isascii() and all(type(answer) is bool for answer in answers.values())
            return is_plain and hmac.compare_digest(seal, _seal(digest, type_, answers, key))
    return False


def _seal(digest: str, type_: str, answers: Mapping[str, bool], key: Key) -> str:
    return key.digest("seal", canonical([digest, type_, answers]))


def read_hidden(written: Mapping[str, Any], type_: str, key: Key, why: object) -> Hidden | bool | None:
    """None if it is forged, was hidden with another key, or was hidden as another type."""
    if not is_genuine(written, key) or written["type"] != type_:
        return None
    hidden = Hidden(written, key, why)
    return hidden.equals(True) if type_ == BOOL else hidden


def recalled(data: Any, key: Key) -> Any:
    """With the original in place of each stored form that this process has made and still remembers."""
    if type(data) is not dict:
        return data
    if HIDDEN_KEY not in data:
        return {name: recalled(value, key) for name, value in data.items()}
    original = key.recall(data["seal"]) if is_genuine(data, key) else None
    return data if original is None else original
