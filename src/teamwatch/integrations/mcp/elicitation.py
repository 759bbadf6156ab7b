"""Asks the person at an MCP client about a call that waits for approval.

Since 2026-07-28 a server asks by answering `input_required`, and the client sends the call again with the input.
Before that it sent a request of its own, and held the call meanwhile. Either way the question has a token that is good
for one answer, so an answer that is sent twice approves nothing more.
"""

import secrets
from typing import Any, NamedTuple

from teamwatch.detectors import mask
from teamwatch.guard import Decision
from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.attempts import Answer
from teamwatch.integrations.mcp.messages import Message, id_of, object_at
from teamwatch.wording import quote

MOST_OPEN = 1_000
_PREFIX, _INPUT = "teamwatch-approval-", "teamwatch_approval"
_META = "io.modelcontextprotocol/"


class Reply(NamedTuple):
    request: Message
    """The call, as the server is to get it."""
    pending: str | None = None
    answer: Answer | None = None


class Elicitation:
    """Only the thread that reads the client uses it."""

    def __init__(self, approver: str | None) -> None:
        """Without an `approver`, the person is asked for their name."""
        self._approver = approver
        self._handshake: Message = {}
        self._open: dict[str, Reply] = {}

    def note(self, message: Message) -> None:
        params = object_at(message, "params")
        if message.get("method") == "initialize":
            self._handshake = params
        elif message.get("method") == "notifications/cancelled":
            cancelled = id_of({"id": params.get("requestId")})
            self._open = {token: one for token, one in self._open.items() if id_of(one.request) != cancelled}

    def question(self, request: Message, decision: Decision, args: object) -> Message | None:
        """What the client is sent. None if it cannot show a form."""
        params = object_at(request, "params")
        stated = object_at(params, "_meta").get(f"{_META}clientCapabilities")
        able = (stated if isinstance(stated, dict) else object_at(self._handshake, "capabilities")).get("elicitation")
        if not isinstance(able, dict) or (able and "form" not in able) or len(self._open) >= MOST_OPEN:
            return None
        token = _PREFIX + secrets.token_hex(12)
        self._open[token] = Reply(request, decision.pending)
        text = f"{quote(decision.agent)} wants to call {quote(str(params.get('name')))} with {as_text(args)}."
        form = {"message": mask(f"{text} {decision.reason}"), "requestedSchema": self._schema()}
        asking = {"method": "elicitation/create", "params": form}
        if not isinstance(stated, dict):
            return {"jsonrpc": "2.0", "id": token} | asking
        result = {"resultType": "input_required", "inputRequests": {_INPUT: asking}, "requestState": token}
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}

    def _schema(self) -> Message:
        fields: Message = {"approve": {"type": "boolean", "title": "Approve this call"}}
        fields |= {} if self._approver else {"by": {"type": "string", "title": "Your name", "minLength": 1}}
        return {"type": "object", "properties": fields, "required": list(fields)}

    @staticmethod
    def is_reply(message: Message) -> bool:
        is_call = message.get("method") == "tools/call"
        token = object_at(message, "params").get("requestState") if is_call else message.get("id")
        return (is_call or "method" not in message) and isinstance(token, str) and token.startswith(_PREFIX)

    def reply(self, message: Message) -> Reply | None:
        """None for the answer about a call that has been cancelled."""
        if "method" not in message:
            asked = self._open.pop(message["id"], None)
            return asked and asked._replace(
                answer=self._answer(message.get("result"), self._handshake.get("clientInfo"))
            )
        params = dict(message["params"])
        asked, inputs = self._open.pop(params.pop("requestState"), None), params.pop("inputResponses", None)
        request = message | {"params": params}
        client = object_at(params, "_meta").get(f"{_META}clientInfo")
        return (
            Reply(request, asked.pending, self._answer(object_at(inputs, _INPUT), client)) if asked else Reply(request)
        )

    def _answer(self, result: Any, client: Any) -> Answer | None:
        """A form that is dismissed or not filled in is no answer. One that is declined has no name on it."""
        content = object_at(result, "content")
        by = self._approver or (name.strip() if isinstance(name := content.get("by"), str) else "")
        match result:
            case {"action": "accept", "content": {"approve": True}}:
                return Answer(True, by) if by else None
            case {"action": "decline"} | {"action": "accept", "content": {"approve": False}}:
                program = client.get("name") if isinstance(client, dict) else None
                return Answer(False, by or f"the user of {program or 'the MCP client'}")
        return None
