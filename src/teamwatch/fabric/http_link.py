"""Straight to the service, on one connection that is kept open. It needs only the standard library."""

import os
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import quote, urlsplit

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.link import LinkDown, TooLarge, trusting
from teamwatch.fabric.wire import LARGEST_BODY, Receipt, Reply
from teamwatch.paths import absolute

LISTENING_PAUSE = 1.0
TOKEN_VARIABLE = "TEAMWATCH_SEND_TOKEN"
TIMEOUT, LISTENING_TIMEOUT = 10.0, 40.0
LONGEST_WAIT = 300.0

_decode = msgspec.json.Decoder(Reply).decode


class _Failure(msgspec.Struct):
    error: str


class HttpLink:
    def __init__(
        self, url: str, token: str | None, ca: str | None, route: str = "/v1/events", timeout: float = TIMEOUT
    ) -> None:
        self._token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not re.fullmatch(r"[ -~]*", self._token):
            raise TeamwatchError("The token may hold only printable ASCII.")
        self._headers = {"Content-Type": "application/x-ndjson"}
        if self._token:
            self._headers["Authorization"] = f"Bearer {self._token}"
        # No message repeats a bad URL, which may hold a password.
        try:
            parts = urlsplit(url)
            if not parts.hostname or "@" in url or parts.query or parts.fragment:
                raise ValueError
            self._connection = _connection(parts.scheme, parts.hostname.encode("idna").decode(), parts.port, ca)
        except (ValueError, HTTPException):
            form = "http[s]://host[:port][/path], and give a token as `token`"
            raise TeamwatchError(f"Write the service's address as {form}.") from None
        self._base, self._route = quote(parts.path.rstrip("/"), safe="/%"), route
        self._timeout = timeout
        self._shown = url.rstrip("/")
        self._closed = False
        self._address = url, token, ca and str(absolute(ca))
        self._listening: tuple[HttpLink, threading.Event] | None = None

    def __str__(self) -> str:
        return self._shown

    def open(self) -> bool:
        return False

    def queued(self, window: int) -> int:
        return 0

    def send(self, body: bytes, urgent: bool) -> Reply:
        try:
            return _decode(self.exchange(body))
        except (msgspec.DecodeError, UnicodeError):
            raise LinkDown(f"{self} does not answer as a teamwatch service does.", is_refusal=True) from None

    def exchange(self, body: bytes | None, route: str | None = None) -> bytes:
        """With no body, it is a GET, whose answer may have any length."""
        response, answer = self._request(body, route or self._route)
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
        wait = _seconds(response.getheader("Retry-After", ""))
        raise LinkDown(f"{self} answers {status}: {cause}", wait, is_refusal=status < 500 and status not in (408, 429))

    def listen(self, whose: Receipt, on_request: Callable[[Receipt], None]) -> None:
        if self._listening is None and not self._closed:
            link, stopped = self._listening = HttpLink(*self._address, "/v1/asks", LISTENING_TIMEOUT), threading.Event()
            work = link.exchange, whose, on_request, stopped
            threading.Thread(target=_listen, args=work, name="teamwatch-listener", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        if self._listening:
            self._listening[1].set()
            self._listening[0].close()
        if open_socket := self._connection.sock:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()

    def _request(self, body: bytes | None, route: str) -> tuple[HTTPResponse, bytes]:
        connection = self._connection
        was_open = connection.sock is not None
        try:
            # A server that refuses a body may say why and hang up before it has read it all.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request("GET" if body is None else "POST", self._base + route, body, self._headers)
            if connection.sock is None:
                raise ConnectionResetError("the connection was reset")
            if self._timeout != TIMEOUT:
                connection.sock.settimeout(self._timeout)
            response = connection.getresponse()
            answer = response.read(None if body is None else LARGEST_BODY)
            if response.status != 200 or not response.isclosed() or self._closed:
                response.close()
                connection.close()
        except (OSError, HTTPException) as error:
            connection.close()
            if was_open and not self._closed and not isinstance(error, TimeoutError):
                # The server may only have dropped an idle connection.
                return self._request(body, route)
            cause = (error.strerror or str(error)) if isinstance(error, OSError) else "its answer is broken"
            raise LinkDown(f"{self} cannot be reached: {cause}.") from None
        return response, answer


def _connection(scheme: str, host: str, port: int | None, ca: str | None) -> HTTPConnection:
    if scheme == "http":
        if ca is not None:
            raise TeamwatchError("A certificate authority was given, but the service's address is not https://.")
        return HTTPConnection(host, port or 80, timeout=TIMEOUT)
    return HTTPSConnection(host, port or 443, timeout=TIMEOUT, context=trusting(ca))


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
