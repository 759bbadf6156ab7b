"""Tokens that fix which agent is asking the guard, and in which missions.

Each is derived from one secret, so the service keeps no list.
"""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from typing import NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.policy.model import Member
from teamwatch.service.access import SHORTEST_TOKEN

SECRET_VARIABLE = "TEAMWATCH_GUARD_SECRET"


def secret_in(environment: Mapping[str, str]) -> str | None:
    secret = environment.get(SECRET_VARIABLE) or None
    if secret and len(secret) < SHORTEST_TOKEN:
        raise TeamwatchError(
            f"{SECRET_VARIABLE} needs {SHORTEST_TOKEN} characters or more. `openssl rand -hex 24` makes one."
        )
    return secret


class Bearer(NamedTuple):
    agent: str
    missions: tuple[str, ...] = ()
    """Patterns with `*` and `?`, in which the empty name is the unnamed mission. With none, it has only that one."""

    def covers(self, mission: str | None) -> bool:
        return any(Member(pattern).matches(mission or "") for pattern in self.missions or [""])

    def token(self, secret: str) -> str:
        parts = [part.encode() for part in (self.agent, *self.missions)]
        # No name holds this byte, as it is not UTF-8.
        proof = hmac.new(secret.encode(errors="replace"), b"\xff".join(parts), "sha256").hexdigest()
        return ".".join([*(urlsafe_b64encode(part).decode() for part in parts), proof])


def bearer_of(token: str, secret: str) -> Bearer | None:
    try:
        agent, *missions = (urlsafe_b64decode(part).decode() for part in token.split(".")[:-1])
    except ValueError:
        return None
    bearer = Bearer(agent, tuple(missions))
    return bearer if hmac.compare_digest(bearer.token(secret).encode(), token.encode(errors="replace")) else None
