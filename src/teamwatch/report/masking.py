"""What may be shown of an act's fields, and of any other data that leaves the record."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from teamwatch.detectors import mask, mask_name
from teamwatch.evidence.private_parts import PrivateParts
from teamwatch.evidence.values import HIDDEN_KEY
from teamwatch.policy import Policy
from teamwatch.wording import HIDDEN

_SMALLEST_CARD = 10**13
_NAMES = frozenset({"mission", "agent", "agents", "who", "roster", "deleted"})


def masked(data: Any, is_name: bool = False) -> Any:
    """JSON data with every card number, key and token masked, in keys too. A card given as a number becomes text."""
    return _masked(data, is_name, {})


def _masked(data: Any, is_name: bool, done: dict[tuple[str, bool], str]) -> Any:
    """A report repeats the same few texts, so each is searched once."""
    if isinstance(data, str):
        if (shown := done.get((data, is_name))) is None:
            shown = done[data, is_name] = mask_name(data) if is_name else mask(data)
        return shown
    if data is None:
        return None
    if isinstance(data, dict | Mapping):
        return {_masked(key, True, done): _masked(value, key in _NAMES, done) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_masked(item, is_name, done) for item in data]
    is_number = isinstance(data, int | float) or (isinstance(data, Decimal) and data.is_finite())
    if is_number and (_SMALLEST_CARD <= data < 10**19 or -(10**19) < data <= -_SMALLEST_CARD):
        written = f"{Decimal(data):f}"
        return data if (shown := mask(written)) == written else shown
    return data


def shown_fields(policy: Policy, kind: str, fields: Mapping[str, Any], every: bool = False) -> dict[str, Any]:
    """Those that the policy declares for the kind, or `every` one: nested as written, masked, private ones hidden."""
    parts = PrivateParts(policy, kind.strip().casefold(), fields)
    hidden = parts.replaced(lambda name, value: HIDDEN)
    shown: dict[str, Any] = masked(_without_hashes(hidden) if every else _only(hidden, parts.declared))
    return shown


def _without_hashes(value: Any) -> Any:
    if isinstance(value, Mapping):
        return HIDDEN if HIDDEN_KEY in value else {name: _without_hashes(item) for name, item in value.items()}
    return list(map(_without_hashes, value)) if isinstance(value, list | tuple) else value


def _only(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    kept = {}
    for key, value in fields.items():
        below = [name.removeprefix(f"{key}.") for name in names if name.startswith(f"{key}.")]
        if isinstance(value, Mapping):
            # An object that is declared whole is only compared, so only its parts with dotted names are shown.
            if inner := _only(value, below):
                kept[key] = inner
        elif key in names:
            kept[key] = value
    return kept
