"""An MCP server that speaks Streamable HTTP, made to look like one that reads and writes lines.

Each line is a POST, answered by JSON or by a stream of events. Versions before 2026-07-28 have a session, a stream for
what the server sends unasked, and streams that can be taken up again. Later ones repeat parts of a request in its
headers, and cancel it by closing its connection. No redirect is followed, so the headers reach only the given server.
"""

import re
import socket
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.mcp.messages import Message, encoded, from_server, id_of, object_at

CONNECT_TIMEOUT, MOST_RECONNECTIONS, LARGEST_MESSAGE = 30.0, 3, 256 * 2**20
_VERSION = "io.modelcontextprotocol/protocolVersion"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_FAULTS = (OSError, HTTPException, ValueError)


class _Exchange:
    """A POST, with the requests in it that have no answer yet."""

    def __init__(self, messages: list[Message]) -> None:
        self.unanswered = {id_of(one): one for one in messages if "method" in one and "id" in one}
        self.version = next(
            (v for one in messages if (v := object_at(object_at(one, "params"), "_meta").get(_VERSION))), None
        )
        self.socket: socket.socket | None = None
        self.last_event: str | None = None
        self.pause = 1.0
        self.is_aborted = False

    def abort(self) -> None:
        self.is_aborted = True
        if self.socket:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)


class HttpServer:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError:
            self._host = ""
        if not self._host or parts.scheme not in ("http", "https") or "@" in parts.netloc:
            raise TeamwatchError(
                "a server's URL is http[s]://host[:port]/path. Give a password or a token by --header."
            )
        self._path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._session: dict[str, str] = {}
        self._under_way: dict[_Exchange, threading.Thread] = {}
        self._lock = threading.Lock()

    def connect(
        self, on_line: Callable[[bytes], None], schema_of: Callable[[str], Message], on_lost: Callable[[], None]
    ) -> None:
        self._on_line, self._schema_of, self._on_lost = on_line, schema_of, on_lost

    def send(self, line: bytes) -> None:
        messages = [one for one in from_server(line)[0] if isinstance(one, dict)]
        exchange, method = _Exchange(messages), messages[0].get("method") if len(messages) == 1 else None
        if method == "notifications/cancelled" and not self._session:
            cancelled = id_of({"id": object_at(messages[0], "params").get("requestId")})
            for other in [one for one in self._under_way.copy() if cancelled in one.unanswered]:
                other.abort()
        elif exchange.unanswered:
            self._under_way[exchange] = threading.Thread(
                target=self._post, args=(exchange, line, messages), daemon=True
            )
            self._under_way[exchange].start()
        else:
            # What needs no answer is sent at once, so that nothing overtakes it.
            self._post(exchange, line, messages)
            if method == "notifications/initialized":
                threading.Thread(target=self._listen, daemon=True).start()

    def wait(self, seconds: float) -> None:
        """For the answers that are still to come."""
        deadline = time.monotonic() + seconds
        for thread in self._under_way.copy().values():
            thread.join(max(0, deadline - time.monotonic()))

    def close(self) -> None:
        for exchange in self._under_way.copy():
            exchange.abort()
        if "mcp-session-id" in self._session:
            with suppress(*_FAULTS):
                self._open(_Exchange([]), "DELETE", None, {}, timeout=5).close()

    def _post(self, exchange: _Exchange, line: bytes, messages: list[Message]) -> None:
        cause = "its answer ended early"
        try:
            headers = {"content-type": "application/json"}
            headers |= self._mirrored(messages[0], exchange.version) if exchange.version else {}
            timeout = None if exchange.unanswered else CONNECT_TIMEOUT
            with closing(self._open(exchange, "POST", line, headers, timeout)) as response:
                is_lost = response.status == 404 and "mcp-session-id" in self._session
                cause = cause if response.status == 200 else f"it answered with HTTP status {response.status}"
                self._read(exchange, response)
        except _FAULTS as fault:
            cause, is_lost = getattr(fault, "strerror", None) or type(fault).__name__, False
        if self._session:
            self._take_up(exchange, lambda: bool(exchange.unanswered and exchange.last_event))
        for request in [] if exchange.is_aborted else exchange.unanswered.values():
            # The word "interrupted" keeps the failure from being definite: the tool may have run.
            error = {"code": -32603, "message": f"teamwatch: the exchange with the server was interrupted: {cause}."}
            self._deliver(encoded({"jsonrpc": "2.0", "id": request["id"], "error": error}))
        self._under_way.pop(exchange, None)
        if is_lost:
            self._on_lost()

    def _listen(self) -> None:
        exchange = _Exchange([])
        exchange.pause = 0
        self._take_up(exchange, lambda: True)

    def _take_up(self, exchange: _Exchange, is_wanted: Callable[[], bool]) -> None:
        """Only ever by GET. To post a call again might run it twice."""
        failures = 0
        while is_wanted() and not exchange.is_aborted and failures < MOST_RECONNECTIONS:
            time.sleep(exchange.pause)
            before, exchange.pause = exchange.last_event, exchange.pause or 1.0
            has_opened = False
            with (
                suppress(*_FAULTS),
                closing(self._open(exchange, "GET", None, {"last-event-id": before} if before else {})) as response,
            ):
                if response.status != 200:
                    return
                has_opened = True
                self._read(exchange, response)
            has_progressed = exchange.last_event != before or (has_opened and not exchange.unanswered)
            failures = 0 if has_progressed else failures + 1

    def _open(
        self,
        exchange: _Exchange,
        method: str,
        body: bytes | None,
        headers: dict[str, str],
        timeout: float | None = None,
    ) -> HTTPResponse:
        if self._tls:
            link: HTTPConnection = HTTPSConnection(self._host, self._port, timeout=CONNECT_TIMEOUT, context=self._tls)
        else:
            link = HTTPConnection(self._host, self._port, timeout=CONNECT_TIMEOUT)
        own = {"accept": "application/json, text/event-stream", "connection": "close"}
        link.connect()
        exchange.socket = link.sock
        try:
            link.sock.settimeout(timeout)
            if exchange.is_aborted:
                raise ConnectionAbortedError
            link.request(method, self._path, body, self._headers | own | self._session | headers)
            return link.getresponse()
        finally:
            # The response keeps the connection open until it is closed itself.
            exchange.socket.close()

    def _read(self, exchange: _Exchange, response: HTTPResponse) -> None:
        form = (response.getheader("content-type") or "").lower()
        if form.startswith("text/event-stream"):
            bodies = _events(response, exchange)
        else:
            bodies = iter([response.read(LARGEST_MESSAGE)] if form.startswith("application/json") else [])
        is_awaited = bool(exchange.unanswered)
        for body in bodies:
            self._take(exchange, response, body)
            if is_awaited and not exchange.unanswered:
                return

    def _take(self, exchange: _Exchange, response: HTTPResponse, body: bytes) -> None:
        parts = [one for one in from_server(body)[0] if isinstance(one, dict) and one.get("jsonrpc")]
        for answer in (one for one in parts if "method" not in one):
            if answer.get("id") is None and len(parts) == len(exchange.unanswered) == 1:
                # The server refused the request before it had read the id.
                answer["id"] = next(iter(exchange.unanswered.values()))["id"]
                body = encoded(answer)
            request = exchange.unanswered.pop(id_of(answer), {})
            if request.get("method") == "initialize" and (
                version := object_at(answer, "result").get("protocolVersion")
            ):
                session = {"mcp-session-id": response.getheader("mcp-session-id"), "mcp-protocol-version": str(version)}
                self._session = {name: value for name, value in session.items() if value}
        if parts:
            self._deliver(body.replace(b"\n", b" ").replace(b"\r", b" "))

    def _deliver(self, line: bytes) -> None:
        with self._lock:
            self._on_line(line)

    def _mirrored(self, request: Message, version: object) -> dict[str, str]:
        method, params = str(request.get("method")), object_at(request, "params")
        values: Message = {"mcp-protocol-version": version, "mcp-method": method}
        values["mcp-name"] = params.get(_NAMED_BY.get(method, "taskId" if method.startswith("tasks/") else ""))
        if method == "tools/call":
            values |= _marked(self._schema_of(str(params.get("name"))), params.get("arguments"))
        return {name: _header(value) for name, value in values.items() if isinstance(value, str | int | float)}


def _marked(schema: Message, args: object) -> Iterator[tuple[str, object]]:
    """The arguments that the schema wants in headers too."""
    for name, value in args.items() if isinstance(args, dict) else ():
        inner = object_at(object_at(schema, "properties"), name)
        if isinstance(header := inner.get("x-mcp-header"), str):
            yield f"mcp-param-{header.lower()}", value
        if inner:
            yield from _marked(inner, value)


def _header(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if _PLAIN_HEADER.fullmatch(text) else f"=?base64?{b64encode(text.encode()).decode()}?="


def _events(response: HTTPResponse, exchange: _Exchange) -> Iterator[bytes]:
    fields: dict[bytes, list[bytes]] = {}
    while line := response.readline(LARGEST_MESSAGE):
        if line := line.rstrip(b"\r\n"):
            name, _, value = line.partition(b":")
            fields.setdefault(name, []).append(value.removeprefix(b" "))
            continue
        if b"id" in fields:
            exchange.last_event = fields[b"id"][-1].decode("latin-1")
        if (retry := fields.get(b"retry", [b""])[-1]).isdigit():
            exchange.pause = min(int(retry) / 1000, CONNECT_TIMEOUT)
        if b"data" in fields and fields.get(b"event", [b"message"])[-1] == b"message":
            yield b"\n".join(fields[b"data"])
        fields = {}
