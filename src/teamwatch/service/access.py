"""Who may do what. On loopback anyone on this machine may do anything, unless a secret or token is set."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from teamwatch.errors import TeamwatchError
from teamwatch.policy.model import Member

Role = Literal["send", "read", "operator"]
VARIABLES: dict[Role, str] = {
    "send": "TEAMWATCH_SEND_TOKEN",
    "read": "TEAMWATCH_READ_TOKEN",
    "operator": "TEAMWATCH_OPERATOR_TOKEN",
}
APPROVER_VARIABLE = "TEAMWATCH_APPROVER_TOKEN"
APPROVER = "@approver"
"""In a token, in place of an agent's name. The person's name follows it."""
APPROVER_PREFIX = urlsafe_b64encode(APPROVER.encode()).decode() + "."
SHORTEST_TOKEN = 16
SECRET_VARIABLE = "TEAMWATCH_GUARD_SECRET"


class Denied(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Access:
    def __init__(self, host: str, environment: Mapping[str, str], has_secret: bool = False) -> None:
        """With a secret, agents have tokens of their own, and must not be able to read or operate without one."""
        self._has_secret = has_secret
        self._tokens = {role: environment[name] for role, name in VARIABLES.items() if environment.get(name)}
        self._approver = environment.get(APPROVER_VARIABLE)
        is_enough = self._tokens.keys() >= {"send", "read"} or (is_loopback(host) and (has_secret or not self._tokens))
        if not is_enough:
            why = "with one token set" if is_loopback(host) else "off loopback"
            raise TeamwatchError(f"{why}, every route needs a token: set {VARIABLES['send']} and {VARIABLES['read']}.")
        given = {name: environment[name] for name in (*VARIABLES.values(), APPROVER_VARIABLE) if environment.get(name)}
        for name, token in given.items():
            if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token:
                needed = f"at least {SHORTEST_TOKEN} ASCII characters and no space"
                raise TeamwatchError(f"{name} needs {needed}. `openssl rand -hex 24` makes one.")
        if len(set(given.values())) < len(given):
            raise TeamwatchError("the tokens must differ, or whoever may send could also read, operate or approve.")

    @property
    def is_open(self) -> bool:
        """Whether anyone on this machine may do anything."""
        return not (self._tokens or self._has_secret)

    def approver(self, headers: Mapping[str, str], secret: str | None) -> str | None:
        """The name in an approver's own token, or "" for the shared one. None if the request has neither.

        Agents can reach a service that is open, so even there nothing is approved without a token.
        """
        token = headers.get("authorization", "").partition(" ")[2].strip()
        if secret and (bearer := bearer_of(token, secret)) and bearer.agent == APPROVER:
            return bearer.missions[0]
        return (
            "" if self._approver and compare_digest(self._approver.encode(), token.encode(errors="replace")) else None
        )

    def check(self, role: Role, headers: Mapping[str, str]) -> None:
        if not self._tokens and (role == "send" or not self._has_secret):
            if not _is_own_site(headers.get("host", "localhost"), headers.get("origin")):
                raise Denied(
                    403, "without tokens, the service answers only to `localhost`, and to no other site's pages."
                )
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        roles = {name for name, token in self._tokens.items() if compare_digest(token.encode(), given.strip().encode())}
        if scheme.lower() != "bearer" or not roles:
            unset = "" if role in self._tokens else " The service was started without it."
            raise Denied(401, f"this needs `Authorization: Bearer` with the token in {VARIABLES[role]}.{unset}")
        if role not in roles and (role, roles) != ("read", {"operator"}):
            raise Denied(403, f"this needs the token in {VARIABLES[role]}, which is another.")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _is_own_site(host: str, origin: str | None) -> bool:
    """A web page can make its visitor's browser call loopback, by a form or by a name that it points there."""
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "") and origin in (
            None,
            f"http://{host}",
            f"https://{host}",
        )
    except ValueError:
        return False


def secret_in(environment: Mapping[str, str]) -> str | None:
    secret = environment.get(SECRET_VARIABLE) or None
    if secret and len(secret) < SHORTEST_TOKEN:
        raise TeamwatchError(
            f"{SECRET_VARIABLE} needs {SHORTEST_TOKEN} characters or more. `openssl rand -hex 24` makes one."
        )
    return secret


class Bearer(NamedTuple):
    """Who is asking the guard, and in which missions. Its token is derived from one secret, so no list is kept."""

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
