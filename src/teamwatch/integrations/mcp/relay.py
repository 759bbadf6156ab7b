"""Decides what passes between an MCP client and its server. One thread gives it each side's lines."""

from collections.abc import Callable
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.arguments import by_schema
from teamwatch.integrations.calls import Call, Guards, Refused
from teamwatch.integrations.mcp import messages
from teamwatch.integrations.mcp.answers import Answers
from teamwatch.integrations.mcp.catalogue import Catalogue
from teamwatch.integrations.mcp.messages import Message, encoded, object_at, tool_error
from teamwatch.integrations.results import failure

Write = Callable[[bytes], None]


class Relay:
    def __init__(self, guard: Guards, agent: str, to_server: Write, to_client: Write) -> None:
        self._guard, self._agent, self._to_server, self._to_client = guard, agent, to_server, to_client
        self._catalogue = Catalogue(to_server)
        self._answers = Answers(to_server)

    def from_client(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            parts, is_batch = messages.from_client(line)
        except ValueError as fault:
            self._to_client(encoded(messages.parse_error(str(fault))))
            return
        passed, answers = [], []
        for message, text in parts:
            if not (refusal := self._refusal(message)):
                passed.append(text)
            elif "id" in message:
                answers.append(tool_error(message, refusal))
        if len(passed) < len(parts):
            line = b"[%s]" % b",".join(passed) if passed else b""
        if line:
            # JSON allows a carriage return between its parts, where a server might see another line begin.
            self._to_server(line.rstrip().replace(b"\r", b" "))
        if answers:
            self._to_client(encoded(answers if is_batch else answers[0]))

    def _refusal(self, message: Message) -> str:
        self._catalogue.note_request(message)
        params, call = object_at(message, "params"), None
        if message.get("method") == "tools/call":
            try:
                call = self._answers.resumed(params) or self._attempted(params)
            except Refused as refusal:
                return str(refusal)
            except TeamwatchError as fault:
                return f"Error: the call could not be judged, and the tool did not run. {fault}"
        self._answers.note_request(message, call)
        return ""

    def _attempted(self, params: Message) -> Call:
        args = by_schema(params.get("arguments"), self._catalogue.schema(params))
        call = Call(self._guard, None, self._agent, params.get("name"), args)
        self._answers.add(call)
        try:
            call.attempt()
        except TeamwatchError as fault:
            self._answers.abandon(call, failure(fault))
            raise
        return call

    def from_server(self, line: bytes) -> None:
        parts, is_batch = messages.from_server(line)
        passed = [new for part in parts for new in self._passed(part)]
        if list(map(id, passed)) == list(map(id, parts)):
            self._to_client(line.removesuffix(b"\n"))
        else:
            for message in [passed] if is_batch and passed else passed:
                self._to_client(encoded(message))

    def _passed(self, part: Any) -> list[Any]:
        if not isinstance(part, dict):
            return [part]
        return [] if self._catalogue.note(part) else self._answers.passed(part)

    def close(self) -> None:
        """Gives each call that is still under way its result."""
        self._answers.close()
