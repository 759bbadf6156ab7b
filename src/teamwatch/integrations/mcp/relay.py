"""Decides what passes between an MCP client and its server. One thread gives it each side's lines."""

from collections.abc import Callable, Mapping
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.arguments import by_schema
from teamwatch.integrations.calls import Call
from teamwatch.integrations.mcp import messages
from teamwatch.integrations.mcp.answers import Answers
from teamwatch.integrations.mcp.catalogue import Catalogue
from teamwatch.integrations.mcp.elicitation import Elicitation
from teamwatch.integrations.mcp.messages import Message, encoded, object_at, tool_error
from teamwatch.integrations.origin import Guards, Setup
from teamwatch.integrations.refusals import ApprovalNeeded, Refused
from teamwatch.integrations.results import failure

Write = Callable[[bytes], None]


class Relay:
    def __init__(
        self,
        guard: Guards,
        agent: str,
        to_server: Write,
        to_client: Write,
        context: Mapping[str, Any] | None = None,
        approver: str | None = None,
    ) -> None:
        self._origin, self._agent = Setup(guard, None, context).origin(), agent
        self._to_server, self._to_client = to_server, to_client
        self.catalogue = Catalogue(to_server)
        self._elicitation = Elicitation(approver)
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
            if self._elicitation.is_reply(message):
                self._take_reply(message)
            elif (answer := self._in_place_of(message)) is None:
                passed.append(text)
            elif "method" in answer:
                self._to_client(encoded(answer))
            elif answer:
                answers.append(answer)
        if len(passed) < len(parts):
            line = b"[%s]" % b",".join(passed) if passed else b""
        if line:
            # JSON allows a carriage return between its parts, where a server might see another line begin.
            self._to_server(line.rstrip().replace(b"\r", b" "))
        if answers:
            self._to_client(encoded(answers if is_batch else answers[0]))

    def _take_reply(self, message: Message) -> None:
        if (reply := self._elicitation.reply(message)) is None:
            return
        if reply.pending and reply.answer:
            reply.answer.give(self._origin.guard(self._agent), reply.pending)
        if (answer := self._in_place_of(reply.request, reply.pending)) is None:
            self._to_server(messages.encoded_exactly(reply.request))
        elif answer:
            self._to_client(encoded(answer))

    def _in_place_of(self, message: Message, asked: str | None = None) -> Message | None:
        """What the client gets if the message is not to pass. The person has just been `asked` about that request."""
        self.catalogue.note_request(message)
        self._elicitation.note(message)
        params, call = object_at(message, "params"), None
        if message.get("method") == "tools/call" and not (call := self._answers.resumed(params)):
            try:
                args = by_schema(params.get("arguments"), self.catalogue.schema(params))
                self._attempt(call := Call(self._origin, self._agent, params.get("name"), args))
            except TeamwatchError as fault:
                if "id" not in message:
                    return {}
                question = None
                if isinstance(fault, ApprovalNeeded) and fault.pending != asked:
                    question = self._elicitation.question(message, fault.decision, args)
                unjudged = f"Error: the call could not be judged, and the tool did not run. {fault}"
                return question or tool_error(message, str(fault) if isinstance(fault, Refused) else unjudged)
        self._answers.note_request(message, call)
        return None

    def _attempt(self, call: Call) -> None:
        self._answers.add(call)
        try:
            call.attempt()
        except TeamwatchError as fault:
            self._answers.abandon(call, failure(fault))
            raise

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
        return [] if self.catalogue.note(part) else self._answers.passed(part)

    def close(self) -> None:
        """Gives each call that is still under way its result."""
        self._answers.close()
