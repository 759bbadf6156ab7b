"""The guardrails that take a function tool's calls and results through the guard."""

import json
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    AgentBase,
    FunctionTool,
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
from teamwatch.integrations.calls import Call, Guards, Name, Refused, name_of
from teamwatch.integrations.openai_agents.invocations import Invocation, current, observe_server
from teamwatch.wording import quote

Invoke = Callable[[Any, str], Awaitable[Any]]


class Gate:
    """For one tool, or for all those of one MCP server."""

    def __init__(self, guard: Guards, mission: Name | None, owner: FunctionTool | MCPServer) -> None:
        self.guard, self._mission = guard, mission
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
        owner.tool_output_guardrails = [outgoing, *(owner.tool_output_guardrails or ())]

    @classmethod
    def of(cls, owner: object) -> "Gate | None":
        functions = (one.guardrail_function for one in getattr(owner, "tool_input_guardrails", None) or ())
        return next((function for function in functions if isinstance(function, cls)), None)

    async def __call__(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        if _is_before_approval(data.context):
            return ToolGuardrailFunctionOutput.allow()
        call = await self._call(data.context, data.agent)
        try:
            await call.attempt_async()
        except Refused as refusal:
            return ToolGuardrailFunctionOutput.reject_content(str(refusal), refusal.decision)
        self._begin(data.context, call)
        return ToolGuardrailFunctionOutput.allow()

    def _begin(self, context: ToolContext[Any], call: Call) -> Invocation:
        """Each call has a task of its own, in whose context the tool then runs."""
        may_pause = self._tool is not None and self._tool._is_agent_tool
        begun = self._invocations[context] = Invocation(call, self._server, may_pause)
        return begun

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
                begun = self._begin(context, call)
            outcome = await invoke(context, written)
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
        return ToolGuardrailFunctionOutput.allow()

    async def _call(self, context: ToolContext[Any], agent: AgentBase[Any]) -> Call:
        act = name_of(self._mission, context), agent.name, context.tool_name, await self._arguments(context, agent)
        return Call(self.guard, *act, context.tool_call_id, function=self._function)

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
