"""A guard whose record is with `teamwatch serve --guard`. With no answer from it, nothing is allowed."""

import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlencode

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.failover import Replicas, Urls
from teamwatch.fabric.http_link import HttpLink
from teamwatch.fabric.link import LinkDown, TooLarge
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.audit import Entry
from teamwatch.guard.decision import ASKING, Decision, Missions, Request
from teamwatch.guard.repairs import Answer, Correction, Release
from teamwatch.report import Report
from teamwatch.report.model import report_from

TOKEN_VARIABLE = "TEAMWATCH_AGENT_TOKEN"
ROLE_VARIABLES = {
    "send": "TEAMWATCH_SEND_TOKEN",
    "read": "TEAMWATCH_READ_TOKEN",
    "operator": "TEAMWATCH_OPERATOR_TOKEN",
    "approver": "TEAMWATCH_APPROVER_TOKEN",
}
TIMEOUT = 120.0
"""The service may itself be waiting for a heartbeat."""
TRIES = 3
REPAIR_ROUTES = {Release: "/v1/reservations/release", Correction: "/v1/acts/correct"}

_decode = msgspec.json.Decoder(Decision).decode


class _Remaining(msgspec.Struct):
    remaining: int | float


class RemoteGuard:
    def __init__(
        self, url: Urls, token: str | None, key: str | os.PathLike[str] | None, ca: str | os.PathLike[str] | None
    ) -> None:
        self._replicas = Replicas(url)
        if not all(one.lower().startswith(("http://", "https://")) for one in self._replicas.urls):
            raise TeamwatchError("A Guard's `url` is the service's own: http[s]://host[:port].")
        self._token = os.environ.get(TOKEN_VARIABLE) if token is None else token
        self._ca = os.fspath(ca) if ca else None
        self._has_own_token, self._signer = token is not None, None
        if key is not None:
            from teamwatch.fabric.signing import Signer

            self._signer = Signer.load(key)
        self._process = os.getpid()
        self._idle: SimpleQueue[HttpLink] = SimpleQueue()
        self._idle.put(self._new_link())

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def decide(self, request: Request) -> Decision:
        # With a key of its own, a request whose answer was lost can be sent again.
        own_key = request.key is None
        try:
            decision = _decode(self._ask(self._body(request, secrets.token_hex(16) if own_key else request.key)))
        except (LinkDown, TooLarge, msgspec.DecodeError) as fault:
            reason = "The act is too large for the guard." if isinstance(fault, TooLarge) else f"No decision: {fault}"
            if request.action not in ASKING:
                raise TeamwatchError(reason) from None
            return Decision(False, None, reason, agent=request.agent, mission=request.mission)
        return msgspec.structs.replace(decision, repeated=False) if own_key else decision

    def _body(self, request: Request, key: str | None) -> bytes:
        line = {"agent": request.agent, "mission": request.mission, "kind": request.kind, **request.fields}
        # By this the service knows a request that is sent again, and does not call its own first answer a repeat.
        # Nor does a replica that wakes late decide anew what another has refused.
        line |= {"@try": secrets.token_hex(8)} if request.key or len(self._replicas.urls) > 1 else {}
        lines = [encode_line(line | {"@action": request.action, "@key": key, "@sent": time.time()})]
        if self._signer:
            # A request that is resumed names no agent. The service checks the seal against the key of whoever asked.
            lines.insert(0, self._signer.seal(request.agent or "@resume", request.mission, lines))
        return b"\n".join(lines)

    def remaining(self, rule: str, agent: str, mission: str | None, fields: dict[str, Any]) -> int | float:
        with _explained():
            answer = self._ask(self._body(Request("remaining", agent, "", mission, fields), rule))
            return msgspec.json.decode(answer, type=_Remaining).remaining

    def pending(self, missions: Missions) -> list[Entry]:
        return self._listed("approvals", missions, "approver", "read", "operator")

    def answer(self, answer: Answer) -> None:
        said = {"id": answer.id, "by": answer.by, "reason": answer.reason}
        self._call(f"/v1/approvals/{'approve' if answer.approves else 'decline'}", said, "approver")

    def repair(self, repair: Release | Correction) -> None:
        self._call(REPAIR_ROUTES[type(repair)], msgspec.structs.asdict(repair), "operator")

    def feed(self, line: Mapping[str, Any], mission: str | None) -> None:
        if errors := self._call("/v1/events", {**line, "mission": mission}, "send")["errors"]:
            raise TeamwatchError(f"The service did not take the event: {errors[0]['cause']}")

    def end(self, mission: str | None) -> None:
        self._call("/v1/missions/end", {"mission": mission}, "operator")

    def report(self, missions: Missions) -> Report:
        with _explained():
            return report_from(self._call(f"/v1/report{_query(missions)}", None, "read", "operator"))

    def refusals(self, missions: Missions) -> list[Entry]:
        entries, query = list[Entry](), f"{_query(missions) or '?'}&limit=1000"
        page: dict[str, Any] = {"next": ""}
        while (before := page["next"]) is not None:
            page = self._call(f"/v1/refusals{query}{before and f'&before={before}'}", None, "read", "operator")
            entries += page["refusals"]
        return [{key: one[key] for key in one if key not in ("id", "severity")} for one in reversed(entries)]

    def reservations(self, missions: Missions) -> list[Decision]:
        held = self._listed("reservations", missions, "read", "operator")
        return [
            Decision(True, reservation=one["reservation"], agent=one["agent"], mission=one["mission"]) for one in held
        ]

    def audit(self, missions: Missions) -> list[Entry]:
        return self._listed("audit", missions, "read", "operator")

    def _listed(self, what: str, missions: Missions, *roles: str) -> list[Entry]:
        return list(self._call(f"/v1/{what}{_query(missions)}", None, *roles)[what])

    def _call(self, route: str, body: Mapping[str, Any] | None, *roles: str) -> Any:
        """With the Guard's own token if it was given one, and otherwise that of the first role that has one set."""
        token = self._token
        if not self._has_own_token:
            token = next(filter(None, (os.environ.get(ROLE_VARIABLES[role]) for role in roles)), "")
        with _explained(), closing(HttpLink(self._replicas, token, self._ca, route, TIMEOUT)) as link:
            if body is None:
                return msgspec.json.decode(link.exchange(None))
            if "send" not in roles:
                self._replicas.choose_live(link)
            # By its key, an event with no number is stored once, however many replicas are sent it.
            return msgspec.json.decode(link.exchange(encode_line(body), secrets.token_hex(16)))

    def _ask(self, body: bytes) -> bytes:
        if self._process != os.getpid():
            self._process, self._idle = os.getpid(), SimpleQueue()
        try:
            link = self._idle.get_nowait()
        except Empty:
            link = self._new_link()
        try:
            for attempt in range(1, TRIES):
                try:
                    return link.exchange(body)
                except LinkDown as fault:
                    if fault.is_refusal:
                        raise
                    time.sleep(min(fault.wait, 1) or 0.1 * attempt)
            return link.exchange(body)
        finally:
            self._idle.put(link)

    def _new_link(self) -> HttpLink:
        return HttpLink(self._replicas, self._token, self._ca, "/v1/attempts", TIMEOUT)


def _query(missions: Missions) -> str:
    return "" if missions is None else "?" + urlencode([("mission", name or "") for name in missions])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except LinkDown as fault:
        raise TeamwatchError(str(fault)) from None
    except TooLarge:
        raise TeamwatchError("The request is too large for the service.") from None
    except (msgspec.MsgspecError, LookupError, TypeError, ValueError) as fault:
        raise TeamwatchError(
            f"The request cannot be written, or the service's answer cannot be read: {fault}."
        ) from None
