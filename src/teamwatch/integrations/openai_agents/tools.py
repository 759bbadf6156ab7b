"""Takes tool calls and their results through the guard: function tools by guardrails, and handoffs."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    AgentBase,
    FunctionTool,
    Handoff,
    ItemHelpers,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
)
from agents.function_schema import function_schema
from agents.mcp import MCPServer
from agents.tool_context import ToolContext

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.arguments import as_text, by_schema, plain
from teamwatch.integrations.attempts import Answer, may_ask, new_key
from teamwatch.integrations.calls import Call, running
from teamwatch.integrations.openai_agents.approvals import Approvals
from teamwatch.integrations.openai_agents.turns import Context, RunStopped, last_turns
from teamwatch.integrations.origin import Name, Setup
from teamwatch.integrations.refusals import ApprovalNeeded, Refused, Stopped
from teamwatch.integrations.results import Result, cuts_short, failure, no_answer
from teamwatch.wording import quote

current: ContextVar["Invocation | None"] = ContextVar("teamwatch invocation", default=None)


class Invocation:
    """An open call, in the task that the SDK runs it in.

    It records how the run ended: the SDK's output guardrail is told only a text, and after an exception nothing.
    """

    def __init__(self, call: Call, server: object, may_pause: bool) -> None:
        self.call, self.server, self._may_pause = call, server, may_pause
        self.has_returned = False
        """Whatever else the SDK gives the model, after an exception, a timeout or a cancellation, is a failure."""
        self.has_raised = False
        """The tool itself did, which makes that failure a definite one."""
        self.answer: dict[str, Any] = {}
        """An MCP server's."""
        running.set(call)
        current.set(self)
        if task := asyncio.current_task():
            task.add_done_callback(self._on_done)

    def result(self, content: object) -> Result:
        failed = not self.has_returned or self.answer.get("isError") is True
        is_cut_short = not (self.has_returned or self.has_raised)
        return Result(content, failed, self.answer.get("structuredContent"), is_cut_short)

    def _on_done(self, task: "asyncio.Task[Any]") -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        # A sub-agent that returns with no output is waiting for an approval.
        if error or not (self._may_pause and self.has_returned):
            # This holds up the event loop only where the call is still open, so that the next one finds it finished.
            with suppress(TeamwatchError):
                self.call.abandon(failure(error) if error else no_answer("the tool gave no result."))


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


Invoke = Callable[[Any, str], Awaitable[Any]]


class Gate:
    """For one tool, or for all those of one MCP server."""

    def __init__(self, setup: Setup, owner: FunctionTool | MCPServer, asks: bool, approver: Name | None) -> None:
        self.guard, self._setup = setup.guards, setup
        self._judged: WeakKeyDictionary[object, Invocation | Refused] = WeakKeyDictionary()
        """By task, what came of a call that was judged before its guardrails."""
        self._notices: WeakKeyDictionary[ToolContext[Any], str] = WeakKeyDictionary()
        self._tool = owner if isinstance(owner, FunctionTool) else None
        self._invocations: WeakKeyDictionary[ToolContext[Any], Invocation] = WeakKeyDictionary()
        self._function, self._parameters = getattr(owner, "__wrapped__", None), None
        if self._function:
            schema = function_schema(self._function, use_docstring_info=False, strict_json_schema=False)
            self._parameters = schema.params_pydantic_model
        # An MCP server's tools may have been fetched beforehand, and given as function tools.
        self._server = owner._mcp_server_ref and owner._mcp_server_ref() if isinstance(owner, FunctionTool) else owner
        if isinstance(self._server, MCPServer):
            observe_server(self._server)
        elif isinstance(owner, FunctionTool) and hasattr(handler := owner.on_invoke_tool, "_invoke_tool_impl"):
            handler._invoke_tool_impl = self._observed(handler._invoke_tool_impl)
        elif isinstance(owner, FunctionTool):
            owner.on_invoke_tool = self._observed(owner.on_invoke_tool)
        # Last in, so that a call which another guardrail rejects does not count. First out, to miss no result.
        owner.tool_input_guardrails = [*(owner.tool_input_guardrails or ()), ToolInputGuardrail(self, "teamwatch")]
        outgoing: ToolOutputGuardrail[Any] = ToolOutputGuardrail(self._finish, "teamwatch")
        noting: ToolOutputGuardrail[Any] = ToolOutputGuardrail(self._add_notice, "teamwatch notices")
        owner.tool_output_guardrails = [outgoing, *(owner.tool_output_guardrails or ()), noting]
        self._approvals = Approvals(owner, approver, self._waits) if asks else None

    @classmethod
    def of(cls, owner: object) -> "Gate | None":
        functions = (one.guardrail_function for one in getattr(owner, "tool_input_guardrails", None) or ())
        return next((function for function in functions if isinstance(function, cls)), None)

    async def __call__(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        if _is_before_approval(data.context):
            return ToolGuardrailFunctionOutput.allow()
        context = data.context
        if (judged := self._judged.pop(asyncio.current_task(), None)) is None:
            answer = await self._approvals.answer(context, data.agent) if self._approvals else None
            judged = await self._judge(context, data.agent, answer)
        if isinstance(judged, Stopped):
            raise RunStopped(judged.decision, str(judged))
        if isinstance(judged, Refused):
            return ToolGuardrailFunctionOutput.reject_content(str(judged), judged.decision)
        self._invocations[context] = judged
        return ToolGuardrailFunctionOutput.allow()

    async def _waits(self, run: Context, call_id: str) -> bool:
        """A call from before a restart is left to the guardrail."""
        turn = last_turns.get(run)
        if not (turn and (asked := next((one for one in turn.calls if one.call_id == call_id), None))):
            return False
        judged = await self._judge(ToolContext.from_agent_context(run, call_id, asked, turn.agent), turn.agent, None)
        if not (waits := isinstance(judged, ApprovalNeeded)):
            self._judged[asyncio.current_task()] = judged
        return waits

    async def _judge(
        self, context: ToolContext[Any], agent: AgentBase[Any], answer: Answer | None
    ) -> Invocation | Refused:
        call = await self._call(context, agent, answer)
        try:
            await call.attempt_async()
        except Refused as refusal:
            return refusal
        return self._begin(call)

    def _begin(self, call: Call) -> Invocation:
        """Each call has a task of its own, in whose context the tool then runs."""
        return Invocation(call, self._server, may_pause=self._tool is not None and self._tool._is_agent_tool)

    def _observed(self, invoke: Invoke) -> Invoke:
        """Inside the SDK's handling of errors and timeouts, which leaves only a text that could be any tool's."""

        @wraps(invoke)
        async def observed(context: Any, written: str) -> Any:
            if not isinstance(context, ToolContext):
                # A tool may ask for a narrower context, which is then a copy.
                begun = current.get()
            elif (
                not (begun := self._invocations.get(context))
                and self._tool
                and self._tool._is_agent_tool
                and context.agent
            ):
                # A sub-agent that waited for an approval goes on in another run, and passes no guardrail on its way in.
                (call := await self._call(context, context.agent)).resume()
                begun = self._invocations[context] = self._begin(call)
            try:
                outcome = await invoke(context, written)
            except Exception as error:
                if begun:
                    begun.has_raised = not cuts_short(error)
                raise
            if begun:
                begun.has_returned = True
            return outcome

        return observed

    async def _finish(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        context, output = data.context, data.output
        if (begun := self._invocations.pop(context, None)) is None:
            raise TeamwatchError(f"{quote(context.tool_name)} ran without the guard. Call `guard_agents` again.")
        parts = context.tool_call and ItemHelpers.tool_call_output_item(context.tool_call, output)["output"]
        await begun.call.finish_async(begun.result(parts if isinstance(parts, list) else as_text(output)))
        self._notices[context] = begun.call.notice
        return ToolGuardrailFunctionOutput.allow()

    async def _add_notice(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        """It comes last: only a rejection can change an output, and no guardrail runs after one."""
        if not ((notice := self._notices.pop(data.context, "")) and (asked := data.context.tool_call)):
            return ToolGuardrailFunctionOutput.allow()
        shown = ItemHelpers.tool_call_output_item(asked, data.output)["output"]
        parts = data.output if isinstance(data.output, list | tuple) else [data.output]
        noted: Any = f"{shown}\n\n{notice}" if isinstance(shown, str) else [*parts, {"type": "text", "text": notice}]
        return ToolGuardrailFunctionOutput.reject_content(noted)

    async def _call(self, context: ToolContext[Any], agent: AgentBase[Any], answer: Answer | None = None) -> Call:
        act = agent.name, context.tool_name, await self._arguments(context, agent), context.tool_call_id
        origin = self._setup.origin(context)
        key = new_key() if self._approvals is None and origin.guard(agent.name).policy is None else None
        return Call(origin, *act, function=self._function, key=key, answer=answer)

    async def _arguments(self, context: ToolContext[Any], agent: AgentBase[Any]) -> object:
        written = context.tool_arguments
        if self._parameters:
            try:
                return plain(self._parameters(**json.loads(written or "{}")))
            except (ValueError, TypeError, RecursionError):
                # The tool will not run. The call still counts, so that a loop of errors meets its limit.
                return written
        tool = self._tool
        if tool is None:
            offered = await agent.get_mcp_tools(context)
            tool = next((t for t in offered if isinstance(t, FunctionTool) and t.name == context.tool_name), None)
        return by_schema(written, tool.params_json_schema if tool else {})


def _is_before_approval(context: ToolContext[Any]) -> bool:
    """With `pre_approval_tool_input_guardrails`, guardrails also run before a person is asked. That is no attempt."""
    settings = context.run_config and context.run_config.tool_execution
    if not (settings and settings.pre_approval_tool_input_guardrails):
        return False
    # The SDK has no public sign of which of the two passes this is.
    known = context._tool_invocations.get(context.tool_call_id)
    return known is not None and not known.executed


class GuardedHandoff:
    """A handoff is a tool call in a transcript, and so is guarded as one."""

    def __init__(
        self,
        setup: Setup,
        owner: str,
        handoff: Handoff[Any, Any],
        on_arrival: Callable[[Agent[Any]], None],
    ) -> None:
        self.guard, self._setup = setup.guards, setup
        self._owner, self._own, self._on_arrival = owner, handoff, on_arrival
        self.handoff = copy(handoff)
        self.handoff.on_invoke_handoff, self.handoff.failure_error_function = self, self._explain

    @classmethod
    def of(cls, handoff: object) -> "GuardedHandoff | None":
        return found if isinstance(found := getattr(handoff, "on_invoke_handoff", None), cls) else None

    async def __call__(self, context: Context, written: str) -> Agent[Any]:
        own, turn, origin = self._own, last_turns.get(context), self._setup.origin(context)
        agent, calls = (turn.agent.name, turn.calls) if turn else (self._owner, [])
        call_id = next((one.call_id for one in calls if one.name == own.tool_name), None)
        # A handoff cannot pause. Without its id, it goes through when the model makes it again after an approval.
        may_wait = origin.guard(agent).policy is not None and may_ask(origin.guard(agent), "tool_call")
        call = Call(
            origin, agent, own.tool_name, by_schema(written, own.input_json_schema), None if may_wait else call_id
        )

        async def cross() -> Agent[Any]:
            target: Agent[Any] = await own.on_invoke_handoff(context, written)
            self._on_arrival(target)
            return target

        return await call.run_async(cross, lambda target: Result(own.get_transfer_message(target)))

    def _explain(self, context: Context, error: Exception) -> Any:
        if isinstance(error, Stopped):
            raise RunStopped(error.decision, str(error))
        if isinstance(error, Refused):
            return str(error)
        if self._own.failure_error_function is None:
            raise error
        return self._own.failure_error_function(context, error)
