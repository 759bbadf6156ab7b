"""What may be shown of an act's fields, and of any other data that leaves the record."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from teamwatch.policy import Policy
from teamwatch.privacy.detectors import mask

_SMALLEST_CARD = 10**13


def masked(data: Any) -> Any:
    """JSON data with every card number, key and token masked, in keys too. A card given as a number becomes text."""
    if isinstance(data, str):
        return mask(data)
    if isinstance(data, Mapping):
        return {masked(key): masked(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [masked(item) for item in data]
    if isinstance(data, int | float | Decimal) and _SMALLEST_CARD <= float(min(abs(data), 10**20)) < 10**19:
        written = f"{Decimal(data):f}"
        return data if (shown := mask(written)) == written else shown
    return data


def shown_fields(policy: Policy, kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the policy declares for the kind, nested as they were written, masked, and private ones hidden."""
    shown: dict[str, Any] = masked(_only(fields, policy.events.get(kind.strip().casefold(), {})))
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
