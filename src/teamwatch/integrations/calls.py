"""A tool call on its way through a guard, and the messages around it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.guard import Decision, Guard
from teamwatch.readers.chat.messages import ChatEvent, Dialogue

Guards = Guard | Callable[[str], Guard]
"""A function gives the guard for each name, `tool` and `user` among them, where each has its own token."""
Name = str | Callable[..., str]
"""Of an agent or a mission: given, or worked out for each event."""

caller: ContextVar[str | None] = ContextVar("teamwatch caller", default=None)
"""The agent whose tool is running."""


class Refused(TeamwatchError):
    """The guard refused a tool call. Its text is meant for the model."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"Error: this call was refused, and the tool did not run. {decision.reason}")
        self.decision = decision


class Call:
    """It has no idempotency key: models use an id again, and a tool that runs twice must count twice."""

    def __init__(
        self, guard: Guards, mission: str | None, agent: str, name: object, args: object, call_id: str | None = None
    ) -> None:
        """`args` are the values, or their JSON."""
        self._guard, self._mission, self._agent = guard, mission, agent
        self._id, self._dialogue = call_id or f"call_{secrets.token_hex(12)}", Dialogue()
        call = {"id": self._id, "name": name, "args": args}
        self._fields = self._fields_of({"role": "assistant", "tool_calls": [call]})

    def attempt(self) -> None:
        if not (decision := _guard_for(self._agent, self._guard).attempt(self._agent, "tool_call", **self._fields)):
            raise Refused(decision)

    async def attempt_async(self) -> None:
        if not (
            decision := await _guard_for(self._agent, self._guard).attempt_async(
                self._agent, "tool_call", **self._fields
            )
        ):
            raise Refused(decision)

    def finish(self, content: object, failed: bool = False) -> None:
        """Raises if the result cannot be recorded. The model must then not see it, since later decisions will not."""
        _guard_for("tool", self._guard).record("tool", "tool_result", **self._result(content, failed))

    async def finish_async(self, content: object, failed: bool = False) -> None:
        await _guard_for("tool", self._guard).record_async("tool", "tool_result", **self._result(content, failed))

    @contextmanager
    def running(self) -> Iterator[None]:
        token = caller.set(self._agent)
        try:
            yield
        finally:
            caller.reset(token)

    def _result(self, content: object, failed: bool) -> dict[str, Any]:
        result = {"type": "tool_result", "tool_use_id": self._id, "content": content, "is_error": failed or None}
        return self._fields_of({"role": "tool", "content": [result]})

    def _fields_of(self, message: dict[str, Any]) -> dict[str, Any]:
        [event] = (event for event in self._dialogue.events(message) if isinstance(event, ChatEvent))
        fields = {name: {UNREADABLE_KEY: ""} if value is UNREADABLE else value for name, value in event.fields.items()}
        return fields | {"mission": self._mission}


def said(role: str, name: str | None, content: object, key: str | None = None) -> list[ChatEvent]:
    """A `message` event for each run of text. Under a `key` each counts once."""
    if (agent := caller.get()) and role != "assistant":
        # A sub-agent's task is put to it as a user's words. No agent may pass for the user by writing one.
        role, name = "assistant", agent
    events = Dialogue().events({"role": role, "name": name, "content": content})
    messages = (event for event in events if isinstance(event, ChatEvent) and event.kind == "message")
    return [
        event._replace(fields=event.fields | {"idempotency_key": f"{key}/{place}" if key and place else key})
        for place, event in enumerate(messages)
    ]


def record(guard: Guards, mission: str | None, events: list[ChatEvent]) -> None:
    for agent, kind, fields in events:
        _guard_for(agent, guard).record(agent, kind, mission=mission, **fields)


async def record_async(guard: Guards, mission: str | None, events: list[ChatEvent]) -> None:
    for agent, kind, fields in events:
        await _guard_for(agent, guard).record_async(agent, kind, mission=mission, **fields)


def failure_text(error: Exception) -> str:
    return f"Error: {type(error).__name__}: {error}"


def resolved(name: Name | None, *context: object) -> Any:
    return name(*context) if callable(name) else name


def _guard_for(agent: str, guard: Guards) -> Guard:
    return guard if isinstance(guard, Guard) else guard(agent)
