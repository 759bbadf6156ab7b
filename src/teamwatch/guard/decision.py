"""What a guard is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.fabric.fields import DEEPEST, plain_value
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.wording import quote

Action = Literal["attempt", "record", "reserve", "settle", "release", "resume", "remaining"]
ASKING = ("attempt", "reserve", "resume")
"""The actions that are refused, and raise nothing, when the guard cannot decide."""
Missions = Sequence[str | None] | None
"""Some, or all."""


class Request(msgspec.Struct):
    action: Action
    agent: str
    kind: str
    mission: str | None
    fields: dict[str, Any]
    """Plain JSON values."""
    key: str | None = None
    """For a retry to count once. In settling and releasing, the reservation; in resuming, the pending id; for what
    is remaining, the rule."""
    resumes: str | None = None
    """The request for approval under which it is judged again."""


class Decision(msgspec.Struct, frozen=True):
    """True if the act is allowed."""

    allowed: bool
    rule: str | None = None
    """The rule that refuses it, or asks about it. None if it is allowed, or refused for another cause."""
    reason: str = ""
    """Why it is refused, in words that an agent can act on."""
    order: int | None = None
    """Its number among the mission's acts, once it is one."""
    alerts: dict[str, str] = {}
    """The rules that it breaks or may break and that did not stop it, each with its reason."""
    repeated: bool = False
    """Its idempotency key had been allowed before, and nothing more was counted."""
    reservation: str | None = None
    agent: str = ""
    mission: str | None = None
    pending: str | None = None
    """The act waits for a person. This id is for `approve`, `decline` and `resume`."""
    approved_by: str | None = None
    stop: bool = False
    """A rule with `mode: stop` refuses it, so the agent's run should end."""
    notices: list[str] = []
    """Those of the alerts that the agent is to be told of."""
    time: float | None = None
    """Of acts that were decided together, the stamp of the last."""

    def __bool__(self) -> bool:
        return self.allowed


_RESERVED = frozenset(SOURCE_KEYS)
_encode = msgspec.json.encode


def plain_fields(fields: Mapping[str, object]) -> dict[str, Any]:
    """A copy, so that what was judged cannot change."""
    for name in fields:
        if name in _RESERVED or name.startswith("@"):
            raise TeamwatchError(f"The guard sets {quote(name)} itself. Give the field another name.")
    return _copy(fields, DEEPEST)


def _copy(fields: Mapping[Any, object], depth: int) -> dict[str, Any]:
    copy: dict[str, Any] = {}
    for name, value in fields.items():
        name = name if type(name) is str and name.isascii() else _encodable(str(name))
        if (type(value) is str and value.isascii()) or (type(value) is int and abs(value) < 2**63):
            copy[name] = value
        elif isinstance(value, Mapping) and depth:
            copy[name] = _copy(value, depth - 1)
        else:
            try:
                copy[name] = plain_value(value, depth)
                _encode(copy[name])
            except (TypeError, ValueError, RecursionError):
                copy[name] = {UNREADABLE_KEY: type(value).__name__}
    return copy


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
