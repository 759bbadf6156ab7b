"""A guard whose record is with `teamwatch serve --guard`. With no answer from it, nothing is allowed."""

import os
import secrets
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.http_link import HttpLink
from teamwatch.fabric.link import LinkDown, TooLarge
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.decision import ASKING, Decision, Request

TOKEN_VARIABLE = "TEAMWATCH_AGENT_TOKEN"
TIMEOUT = 120.0
"""The service may itself be waiting for a heartbeat."""
TRIES = 3

_decode = msgspec.json.Decoder(Decision).decode


class RemoteGuard:
    def __init__(
        self, url: str, token: str | None, key: str | os.PathLike[str] | None, ca: str | os.PathLike[str] | None
    ) -> None:
        if not isinstance(url, str) or not url.lower().startswith(("http://", "https://")):
            raise TeamwatchError("A Guard's `url` is the service's own: http[s]://host[:port].")
        self._address = url, os.environ.get(TOKEN_VARIABLE) if token is None else token, ca and os.fspath(ca)
        self._signer = None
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
        line = {"agent": request.agent, "mission": request.mission, "kind": request.kind, **request.fields}
        line |= {
            "@action": request.action,
            "@key": secrets.token_hex(16) if own_key else request.key,
            "@sent": time.time(),
        }
        lines = [encode_line(line)]
        if self._signer:
            lines.insert(0, self._signer.seal(request.agent, request.mission, lines))
        try:
            decision = self._ask(b"\n".join(lines))
        except (LinkDown, TooLarge, msgspec.DecodeError) as fault:
            reason = "The act is too large for the guard." if isinstance(fault, TooLarge) else f"No decision: {fault}"
            if request.action not in ASKING:
                raise TeamwatchError(reason) from None
            return Decision(False, None, reason, agent=request.agent, mission=request.mission)
        return msgspec.structs.replace(decision, repeated=False) if own_key else decision

    def _ask(self, body: bytes) -> Decision:
        if self._process != os.getpid():
            self._process, self._idle = os.getpid(), SimpleQueue()
        try:
            link = self._idle.get_nowait()
        except Empty:
            link = self._new_link()
        try:
            for attempt in range(1, TRIES):
                try:
                    return _decode(link.exchange(body))
                except LinkDown as fault:
                    if fault.is_refusal:
                        raise
                    time.sleep(min(fault.wait, 1) or 0.1 * attempt)
            return _decode(link.exchange(body))
        finally:
            self._idle.put(link)

    def _new_link(self) -> HttpLink:
        url, token, ca = self._address
        return HttpLink(url, token, ca or None, "/v1/attempts", TIMEOUT)
