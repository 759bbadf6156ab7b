"""Short hashes of what parts of a policy mean. Summaries hold them, so the same part must always give the same.

A field of a tree that has its default is left out, so that a new option changes no fingerprint of the rules without it.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from teamwatch.policy import Policy


def fingerprint(*parts: object) -> str:
    return blake2b(ascii(_plain(parts)).encode(), digest_size=8).hexdigest()


def of_assumptions(policy: Policy) -> str:
    """Of all that inference depends on. Empty if the policy infers nothing."""
    if not policy.infers:
        return ""
    return fingerprint(policy.assume, policy.needs_tracks, policy.derived_kinds, list(policy.zones.items()))


def _plain(value: Any) -> object:
    if is_dataclass(value):
        parts = ((one, getattr(value, one.name)) for one in fields(value) if one.compare)
        return [[one.name, _plain(part)] for one, part in parts if part != one.default]
    if isinstance(value, Mapping):
        return sorted(map(_plain, value.items()), key=ascii)
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=ascii)
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return [str(value), "number"] if isinstance(value, Decimal) else value
