"""Applies the constants and scales of a policy's `source` to a file of events."""

from collections.abc import Iterator, Mapping
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Item, Record
from teamwatch.evidence.values import dig
from teamwatch.policy import Policy
from teamwatch.policy.numbers import EXACT, as_number
from teamwatch.readers.times import records_of

_TRUTHS = {"true": True, "false": False}


def converted(items: Iterator[Item], policy: Policy | None) -> Iterator[Item]:
    if not (policy and policy.conversions):
        return items
    decoded = (one for item in items for one in records_of(item, policy))
    return (one._replace(data=_convert(one.data, policy)) if isinstance(one, Record) else one for one in decoded)


def _convert(data: Mapping[str, Any], policy: Policy) -> dict[str, Any]:
    """A line that lacks the column keeps what it has under the name itself, as the lines of an export do."""
    result = dict(data)
    for name, conversion in policy.conversions.items():
        if not conversion.source:
            if dig(data, name) is None:
                result[name] = _TRUTHS.get(conversion.const, conversion.const)
        elif (value := dig(data, conversion.source)) is not None:
            if conversion.scale is not None:
                number = as_number(value)
                value = UNREADABLE if number is None else EXACT.multiply(number, conversion.scale)
            result[name] = value
    return result
