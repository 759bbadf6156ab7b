"""How a tool's run ended. The SDK's output guardrail is told only a text, and after an exception nothing at all."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

from agents.mcp import MCPServer

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.calls import Call, running
from teamwatch.integrations.results import Result, failure

current: ContextVar["Invocation | None"] = ContextVar("teamwatch invocation", default=None)


class Invocation:
    """An open call, in the task that the SDK runs it in."""

    def __init__(self, call: Call, server: object, may_pause: bool) -> None:
        self.call, self.server, self._may_pause = call, server, may_pause
        self.has_returned = False
        """Whatever else the SDK gives the model, after an exception, a timeout or a cancellation, is a failure."""
        self.answer: dict[str, Any] = {}
        """An MCP server's."""
        running.set(call)
        current.set(self)
        if task := asyncio.current_task():
            task.add_done_callback(self._on_done)

    def result(self, content: object) -> Result:
        failed = not self.has_returned or self.answer.get("isError") is True
        return Result(content, failed, self.answer.get("structuredContent"))

    def _on_done(self, task: "asyncio.Task[Any]") -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        # A sub-agent that returns with no output is waiting for an approval.
        if error or not (self._may_pause and self.has_returned):
            # This holds up the event loop only where the call is still open, so that the next one finds it finished.
            with suppress(TeamwatchError):
                self.call.abandon(failure(error) if error else Result("Error: the tool gave no result.", failed=True))


def observe_server(server: MCPServer) -> None:
    """The SDK passes on neither `isError` nor, by default, `structuredContent`."""
    call_tool = server.call_tool
    if getattr(call_tool, "is_observed", False):
        return

    @wraps(call_tool)
    async def observed(*args: Any, **kwargs: Any) -> Any:
        answer = await call_tool(*args, **kwargs)
        if (begun := current.get()) and begun.server is server:
            begun.has_returned, begun.answer = True, answer.model_dump(mode="json", by_alias=True)
        return answer

    vars(observed)["is_observed"] = True
    vars(server)["call_tool"] = observed
