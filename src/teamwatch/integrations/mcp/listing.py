"""Starts an MCP server only to ask for its tools. None of them is called."""

import os
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.mcp.messages import Message, encoded, from_server, object_at
from teamwatch.wording import quote

PATIENCE, GRACE, MOST_PAGES = 60.0, 2.0, 1_000
_CLIENT = {"name": "teamwatch", "version": "1"}
_HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": _CLIENT}
_INSTEAD_OF_HANDSHAKE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": _CLIENT,
}


def list_tools(command: Sequence[str]) -> list[Any]:
    """The entries of every page of `tools/list`."""
    server = _Server(command)
    try:
        params: Message = {}
        if "result" in server.ask("initialize", _HANDSHAKE):
            server.send({"method": "notifications/initialized"})
        else:
            params["_meta"] = _INSTEAD_OF_HANDSHAKE
        tools: list[Any] = []
        for _ in range(MOST_PAGES):
            answer = server.ask("tools/list", params)
            if not isinstance(page := object_at(answer, "result").get("tools"), list):
                cause = object_at(answer, "error").get("message", "its answer holds none")
                raise TeamwatchError(f"{server.name} does not list its tools: {quote(str(cause))}.")
            tools += page
            if not (cursor := answer["result"].get("nextCursor")):
                return tools
            params = params | {"cursor": cursor}
        raise TeamwatchError(f"{server.name} lists its tools on more than {MOST_PAGES:,} pages.")
    finally:
        server.stop()


class _Server:
    def __init__(self, command: Sequence[str]) -> None:
        self.name = quote(command[0])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TEAMWATCH_")}
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        except OSError as error:
            raise TeamwatchError(f"cannot start {self.name}: {error.strerror}.") from None
        self._ids = count(1)
        self._messages: SimpleQueue[Message | None] = SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            for message in from_server(line)[0]:
                if isinstance(message, dict):
                    self._messages.put(message)
        self._messages.put(None)

    def send(self, message: Message) -> None:
        assert self._process.stdin
        # A server that has gone is noticed when its answer does not come.
        with suppress(OSError):
            self._process.stdin.write(encoded({"jsonrpc": "2.0", **message}) + b"\n")
            self._process.stdin.flush()

    def ask(self, method: str, params: Message) -> Message:
        own_id, deadline = next(self._ids), time.monotonic() + PATIENCE
        self.send({"id": own_id, "method": method, "params": params})
        while (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                if (message := self._messages.get(timeout=left)) is None:
                    raise TeamwatchError(f"{self.name} exited before it answered `{method}`. Is it an MCP server?")
                if "method" not in message and message.get("id") == own_id:
                    return message
                if message.get("method") == "ping" and "id" in message:
                    self.send({"id": message["id"], "result": {}})
        raise TeamwatchError(f"{self.name} did not answer `{method}` within {PATIENCE:g} s. Is it an MCP server?")

    def stop(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        for insist in (self._process.terminate, self._process.kill):
            try:
                self._process.wait(GRACE)
            except subprocess.TimeoutExpired:
                insist()
        self._process.wait()
