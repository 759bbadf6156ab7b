"""What may be shown of an act's fields, and of any other data that leaves the record."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from teamwatch.detectors import mask, mask_name
from teamwatch.evidence.private_parts import PrivateParts
from teamwatch.policy import Policy
from teamwatch.wording import HIDDEN

_SMALLEST_CARD = 10**13
_NAMES = frozenset({"mission", "agent", "agents", "who", "roster", "deleted"})


def masked(data: Any, is_name: bool = False) -> Any:
    """JSON data with every card number, key and token masked, in keys too. A card given as a number becomes text."""
    if isinstance(data, str):
        return mask_name(data) if is_name else mask(data)
    if isinstance(data, Mapping):
        return {masked(key, True): masked(value, key in _NAMES) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [masked(item, is_name) for item in data]
    is_number = isinstance(data, int | float) or (isinstance(data, Decimal) and data.is_finite())
    if is_number and (_SMALLEST_CARD <= data < 10**19 or -(10**19) < data <= -_SMALLEST_CARD):
        written = f"{Decimal(data):f}"
        return data if (shown := mask(written)) == written else shown
    return data


def shown_fields(policy: Policy, kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the policy declares for the kind, nested as they were written, masked, and private ones hidden."""
    parts = PrivateParts(policy, kind.strip().casefold(), fields)
    shown: dict[str, Any] = masked(_only(parts.replaced(lambda name, value: HIDDEN), parts.declared))
    return shown


def _only(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    kept = {}
    for key, value in fields.items():
        below = [name.removeprefix(f"{key}.") for name in names if name.startswith(f"{key}.")]
        if isinstance(value, Mapping):
            # No declared type is an object, so nothing in one is declared but by a dotted name.
            if inner := _only(value, below):
                kept[key] = inner
        elif key in names:
            kept[key] = value
    return kept
