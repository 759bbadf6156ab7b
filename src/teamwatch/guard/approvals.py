"""Asking a person about an act.

    asked ── approve ──> approved ── resume ──> done, and counted once
      │                     └── resume, when there is a new reason to ask ──> asked
      └── decline ──> declined

Each step is a line of the mission's record. A request that is not done when it expires allows nothing.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from hashlib import sha256
from typing import Any

from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Hole
from teamwatch.evidence.values import Flaw
from teamwatch.guard.decision import Request
from teamwatch.guard.ledger import Line
from teamwatch.guard.objections import Objection
from teamwatch.guard.state import GuardState
from teamwatch.wording import quote

MOST_PENDING = 1_000
"""In one mission. An agent that loops must not bury the requests of others."""


def question(request: Request, asking: list[Objection], expires: float, name: str | None = None) -> Line:
    """The fields of the line that asks. With a `name`, it asks that request again."""
    return {
        "id": name or secrets.token_hex(12),
        "action": request.action,
        "who": request.agent,
        "act": request.kind,
        "fields": request.fields,
        "rules": list(dict.fromkeys(one.rule.name for one in asking)),
        "grounds": sorted(set(_grounds(asking))),
        "reason": " ".join({one.rule.name: one.reason for one in reversed(asking)}.values()),
        "expires": expires,
    }


def covers(asked: Line, asking: list[Objection]) -> bool:
    """Whether the person who answered was shown every rule and every doubt that now speaks against the act."""
    return set(_grounds(asking)) <= set(asked["grounds"])


def _grounds(asking: list[Objection]) -> Iterator[str]:
    """As hashes, since a doubt's words may quote an act."""
    for one in asking:
        doubts = [] if one.rule.mode == "ask" else filter(None, map(_identity, one.doubts))
        for ground in ((), *doubts):
            yield "g" + sha256(ascii((one.rule.name, ground)).encode()).hexdigest()[:12]


def _identity(doubt: object) -> object:
    """None for a doubt that is only about how close to the act something came, which changes with its stamp."""
    if isinstance(doubt, Hole):
        return str(doubt.agent), doubt.cause.value, 0 if doubt.presumed else doubt.place
    if isinstance(doubt, Tie):
        return None
    assert isinstance(doubt, Flaw)
    return doubt.agent, doubt.message


def unanswered(state: GuardState, now: float) -> list[Line]:
    return [asked for asked in state.asked.values() if "answer" not in asked and asked["expires"] > now]


def why_closed(asked: Line | None, name: str, now: float) -> str:
    """Why the request can be neither answered nor resumed any more, if so."""
    if asked is None:
        return f"There is no request for approval {quote(name)}, or it has expired."
    if asked["expires"] <= now:
        return "The request for approval has expired. Try the act again."
    if (answer := asked.get("answer")) and answer["kind"] == "@declined":
        return f"{quote(answer['by'])} declined it" + (f": {answer['reason']}" if answer["reason"] else ".")
    return ""


def stays_within(actual: Any, approved: Any) -> bool:
    """Whether a settled act is the reserved one that was approved, at a cost no higher than its estimate."""
    if isinstance(actual, Mapping) and isinstance(approved, Mapping):
        return actual.keys() == approved.keys() and all(stays_within(actual[key], approved[key]) for key in actual)
    if _are_numbers((actual, approved)):
        return 0 <= Decimal(str(actual)) <= Decimal(str(approved)) or Decimal(str(actual)) == Decimal(str(approved))
    return bool(actual == approved)


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(type(value) in (int, float, Decimal) and Decimal(str(value)).is_finite() for value in values)
