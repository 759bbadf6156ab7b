"""Asks a person through LangGraph's `interrupt()`, once for all the calls of a task that wait.

On resuming the task starts again. So before it pauses it notes, with the checkpointer, the key of each call that waits
and the outcome of each that is over, which is then not run again.

LangGraph hands replies to a task's `interrupt()` calls by their order. Ours are taken out of that order before any tool
runs, so that a tool which asks a question of its own never gets one. Each answer names its request, so it can be for
no other call, and for no later request about the same one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, TypeVar

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt

from teamwatch.guard import Decision
from teamwatch.integrations import steps
from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.attempts import Answer
from teamwatch.integrations.calls import set_within
from teamwatch.integrations.interrupts import Notes
from teamwatch.integrations.origin import Origin
from teamwatch.integrations.refusals import Stopped

Output = TypeVar("Output")
ToolCall = Mapping[str, Any]
step_now: ContextVar["Step"] = ContextVar("teamwatch step")


class Step:
    """One execution of a task. Its calls may run in several threads."""

    def __init__(self, origin: Origin, is_async: bool, may_ask: bool) -> None:
        self._origin = origin
        try:
            config = get_config()
        except RuntimeError:
            config = {}
        self._scratchpad: Any = config.get("configurable", {}).get("__pregel_scratchpad")
        self._notes = Notes(config, "approvals", asyncio.get_running_loop() if is_async else None)
        self._may_ask = may_ask and self._scratchpad is not None
        self._keys: dict[str, str] = {}
        self._earlier: dict[str, Any] = {}
        self._outcomes: dict[str, Any] = {}
        self._questions: list[dict[str, Any]] = []
        self._reply_place: int | None = None
        self.stopped: Stopped | None = None

    def run(self, calls: Callable[[], Output]) -> Output:
        if self._may_ask:
            self._resume()
        try:
            with set_within(step_now, self):
                output = calls()
            self._pause()
        except GraphInterrupt:
            self._note()
            raise
        return output

    async def run_async(self, calls: Callable[[], Awaitable[Output]]) -> Output:
        if self._may_ask:
            await steps.complete_async(self._resume)
        try:
            with set_within(step_now, self):
                output = await calls()
            self._pause()
        except GraphInterrupt:
            await steps.complete_async(self._note)
            raise
        return output

    def key(self, call: ToolCall) -> str | None:
        return self._keys.get(_identity(call))

    def has_outcome(self, call: ToolCall) -> bool:
        return _identity(call) in self._earlier

    def outcome(self, call: ToolCall) -> object:
        return self._earlier[_identity(call)]

    def finished(self, call: ToolCall, outcome: Output) -> Output:
        self._outcomes[_identity(call)] = outcome
        return outcome

    def ask(self, call: ToolCall, key: str, decision: Decision, args: object) -> None:
        self._keys[_identity(call)] = key
        about = {"id": decision.pending, "agent": decision.agent, "rule": decision.rule, "reason": decision.reason}
        self._questions.append(about | {"name": call["name"], "args": args, "tool_call_id": call["id"]})

    def _pause(self) -> None:
        """A run that is stopped asks nobody. Outside a graph, the model is told that the call waits."""
        while self._questions and self._may_ask and not self.stopped:
            self._reply_place = len(self._scratchpad.resume)
            # It returns for each reply that was to a question of a tool's own.
            interrupt({"approvals": sorted(self._questions, key=lambda one: str(one["tool_call_id"]))})

    def _note(self) -> None:
        if self._keys:
            asked = {one["id"]: one["agent"] for one in self._questions if self._reply_place is not None}
            note = {"keys": self._keys, "asked": asked, "place": self._reply_place}
            self._notes.save({}, note | {"outcomes": self._earlier | self._outcomes})

    def _resume(self) -> None:
        if (saved := self._notes.load()) is None:
            return
        note = saved.checkpoint["channel_values"]
        self._keys, self._earlier = dict(note["keys"]), dict(note["outcomes"])
        if not note["asked"]:
            return
        replies = [*self._scratchpad.resume[note["place"] :], self._scratchpad.get_null_resume(True)]
        del self._scratchpad.resume[note["place"] :]
        for pending, answer in _answers(replies).items():
            if pending in note["asked"]:
                answer.give(self._origin.guard(note["asked"][pending]), pending)


def _identity(call: ToolCall) -> str:
    return sha256(ascii(as_text([call["id"], call["name"], call["args"]])).encode()).hexdigest()[:32]


def _answers(replies: list[Any]) -> dict[str, Answer]:
    """Whatever is not plainly an answer is none. Of a yes and a no to one request, the no stands."""
    answers: dict[str, Answer] = {}
    for given in (one for reply in replies for one in (reply if isinstance(reply, list) else [reply])):
        match given:
            case {"id": str(pending), "approved": bool(approves), "by": str(by)} if by.strip():
                if not approves or pending not in answers:
                    answers[pending] = Answer(approves, by, str(given.get("comment") or ""))
    return answers
