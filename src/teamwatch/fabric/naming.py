"""Between the contract's key names and seconds, which the wire and the store use, and a policy's own `source`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import tzinfo
from typing import Any

import msgspec

from teamwatch.evidence.times import read_stamp
from teamwatch.evidence.values import dig
from teamwatch.policy import Policy
from teamwatch.policy.model import SOURCE_KEYS, TIME_UNITS
from teamwatch.policy.numbers import to_seconds

_encoder = msgspec.json.Encoder(decimal_format="number")


def encode_line(data: Mapping[str, Any]) -> bytes:
    try:
        return _encoder.encode(data)
    except UnicodeEncodeError:
        # Half a surrogate pair can be written only as an escape. Decimals then become text, which reads the same.
        return json.dumps(data, default=str).encode()


def renames(policy: Policy) -> bool:
    return policy.time_unit != "s" or any(policy.source[key] != key for key in SOURCE_KEYS)


def to_wire(policy: Policy, data: Mapping[str, Any]) -> dict[str, Any] | None:
    """A line that is written with the policy's own key names. None if it is not."""
    own = {key: name for key, name in policy.source.items() if name != key and dig(data, name) is not None}
    if not own or all(key in data for key in ("agent", "kind", "time")):
        return None
    line = {key: value for key, value in data.items() if key not in own.values()}
    line |= {key: dig(data, name) for key, name in own.items()}
    return _rescaled(line, TIME_UNITS[policy.time_unit], 1, policy.time_zone)


def from_wire(policy: Policy, data: Mapping[str, Any]) -> dict[str, Any]:
    line = _rescaled(dict(data), 1, TIME_UNITS[policy.time_unit], policy.time_zone)
    moved = {policy.source[key]: line.pop(key) for key in SOURCE_KEYS if key in line}
    return moved | {key: value for key, value in line.items() if key not in moved}


def _rescaled(line: dict[str, Any], old: int, new: int, zone: tzinfo) -> dict[str, Any]:
    for key in () if old == new else ("since", "until") if line.get("kind") == "gap" else ("time",):
        with suppress(KeyError, ValueError):
            line[key] = to_seconds(read_stamp(line[key], old, zone)) * new
    return line
