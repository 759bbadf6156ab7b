"""Straight to the service, on a connection that is kept open. It needs only the standard library."""

import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from urllib.parse import quote, urlsplit

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.failover import OUTAGES, PATIENCE, PROBE_ROUTE, PROBE_TIMEOUT, Replicas, shown
from teamwatch.fabric.link import LinkDown, TooLarge, trusting
from teamwatch.fabric.wire import LARGEST_BODY, Receipt, Reply
from teamwatch.paths import absolute

LISTENING_PAUSE = 1.0
LISTENING_PATIENCE = 10.0
"""A long poll is silent by design, and a large fleet's probes would swamp the service."""
TOKEN_VARIABLE = "TEAMWATCH_SEND_TOKEN"
TIMEOUT, LISTENING_TIMEOUT = 10.0, 40.0
LONGEST_WAIT = 300.0

_decode = msgspec.json.Decoder(Reply).decode


class _Failure(msgspec.Struct):
    error: str


class HttpLink:
    def __init__(
        self,
        replicas: Replicas,
        token: str | None,
        ca: str | None,
        route: str = "/v1/events",
        timeout: float = TIMEOUT,
        patience: float = PATIENCE,
    ) -> None:
        self._token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not re.fullmatch(r"[ -~]*", self._token):
            raise TeamwatchError("The token may hold only printable ASCII.")
        self._headers = {"Content-Type": "application/x-ndjson"}
        if self._token:
            self._headers["Authorization"] = f"Bearer {self._token}"
        self._replicas, self._route, self._timeout, self._patience = replicas, route, timeout, patience
        self._ca = ca and str(absolute(ca))
        uses_tls = [url.lower().startswith("https:") for url in replicas.urls]
        self._trust = trusting(ca) if any(uses_tls) else None
        self._connections = {url: _Connection(url, self._trust, timeout) for url in replicas.urls}
        if ca is not None and not all(uses_tls):
            raise TeamwatchError("A certificate authority was given, but the service's address is not https://.")
        self._closed = False
        self._listening: tuple[HttpLink, threading.Event] | None = None

    def __str__(self) -> str:
        return shown(self._replicas.current)

    def open(self) -> bool:
        return False

    def queued(self, window: int) -> int:
        return 0

    def send(self, body: bytes, urgent: bool) -> Reply:
        try:
            return _decode(self.exchange(body))
        except (msgspec.DecodeError, UnicodeError):
            raise LinkDown(f"{self} does not answer as a teamwatch service does.", is_refusal=True) from None

    def exchange(self, body: bytes | None, key: str | None = None) -> bytes:
        """With no body, it is a GET, whose answer may have any length. `key` is an idempotency key."""
        headers = self._headers | {"Idempotency-Key": key} if key else self._headers
        return self._replicas.ask(partial(self._exchange_with, body, headers), self, self._patience)

    def _exchange_with(self, body: bytes | None, headers: Mapping[str, str], url: str) -> bytes:
        response, answer = self._connections[url].request(self._route, body, headers)
        status = response.status
        if status == 413:
            raise TooLarge
        if status == 200:
            return answer
        try:
            cause = msgspec.json.decode(answer, type=_Failure).error
        except (msgspec.DecodeError, UnicodeError):
            cause = response.reason
        if self._token:
            cause = cause.replace(self._token, "***")
        wait, is_refusal = _seconds(response.getheader("Retry-After", "")), status < 500 and status not in (408, 429)
        raise LinkDown(f"{shown(url)} answers {status}: {cause}", wait, is_refusal, status in OUTAGES)

    def probe(self, url: str) -> bool:
        with closing(_Connection(url, self._trust, PROBE_TIMEOUT)) as connection, suppress(LinkDown):
            connection.request(PROBE_ROUTE, None, {})
            return True
        return False

    def abandon(self, url: str) -> None:
        self._connections[url].close()
        if not self._closed:
            self._connections[url] = _Connection(url, self._trust, self._timeout)

    def listen(self, whose: Receipt, on_request: Callable[[Receipt], None]) -> None:
        if self._listening is None and not self._closed:
            link = HttpLink(self._replicas, self._token, self._ca, "/v1/asks", LISTENING_TIMEOUT, LISTENING_PATIENCE)
            self._listening = link, (stopped := threading.Event())
            work = link.exchange, whose, on_request, stopped
            threading.Thread(target=_listen, args=work, name="teamwatch-listener", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        if self._listening:
            self._listening[1].set()
            self._listening[0].close()
        for connection in self._connections.values():
            connection.close()


class _Connection:
    """To one replica. It is opened when needed, and not again once it is closed."""

    def __init__(self, url: str, trust: ssl.SSLContext | None, timeout: float) -> None:
        # No message repeats a bad URL, which may hold a password.
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
            if "@" in url or parts.query or parts.fragment:
                raise ValueError
            host, dialling = parts.hostname.encode("idna").decode(), min(timeout, TIMEOUT)
            self._http = (
                HTTPConnection(host, parts.port or 80, timeout=dialling)
                if parts.scheme == "http"
                else HTTPSConnection(host, parts.port or 443, timeout=dialling, context=trust)
            )
        except (ValueError, HTTPException):
            form = "http[s]://host[:port][/path], and give a token as `token`"
            raise TeamwatchError(f"Write the service's address as {form}.") from None
        self._url, self._base = url, quote(parts.path.rstrip("/"), safe="/%")
        self._timeout, self._closed = timeout, False

    def close(self) -> None:
        """From any thread. It cuts short a request that waits."""
        self._closed = True
        if open_socket := self._http.sock:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()

    def request(self, route: str, body: bytes | None, headers: Mapping[str, str]) -> tuple[HTTPResponse, bytes]:
        connection = self._http
        was_open = connection.sock is not None
        try:
            if not (was_open or self._closed):
                connection.connect()
            if self._closed:
                raise ConnectionAbortedError("the link is closed")
            # A server that refuses a body may say why and hang up before it has read it all.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("GET" if body is None else "POST", self._base + route, body, headers)
            if connection.sock is None:
                raise ConnectionResetError("the connection was reset")
            if self._timeout != TIMEOUT:
                connection.sock.settimeout(self._timeout)
            response = connection.getresponse()
            answer = response.read(None if body is None else LARGEST_BODY)
            if response.length and len(answer) < LARGEST_BODY:
                raise IncompleteRead(answer)
            if response.status != 200 or not response.isclosed() or self._closed:
                response.close()
                connection.close()
        except (OSError, HTTPException) as error:
            connection.close()
            if was_open and not self._closed and not isinstance(error, TimeoutError):
                # The server may only have dropped an idle connection.
                return self.request(route, body, headers)
            cause = (error.strerror or str(error)) if isinstance(error, OSError) else "its answer is broken"
            raise LinkDown(f"{shown(self._url)} cannot be reached: {cause}.", is_outage=True) from None
        return response, answer


def _seconds(retry_after: str) -> float:
    try:
        is_number = re.fullmatch(r"[0-9.]+", retry_after)
        wait = float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
    return min(wait, LONGEST_WAIT)


def _listen(
    exchange: Callable[[bytes], bytes], whose: Receipt, on_request: Callable[[Receipt], None], stopped: threading.Event
) -> None:
    """Long-polls for heartbeat requests. If it fails, the guard only waits for the next ordinary heartbeat."""
    while not stopped.is_set():
        try:
            on_request(msgspec.json.decode(exchange(msgspec.json.encode(whose)), type=Receipt))
        except (LinkDown, TooLarge, ValueError, msgspec.MsgspecError):
            stopped.wait(LISTENING_PAUSE)
