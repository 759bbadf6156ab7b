"""Asks a person through the SDK's approvals.

The SDK pauses a call only before its guardrails, by `needs_approval`. So under a policy that may ask, that is where a
call is judged. A restored run brings back the model's id for the call and the person's answer, and nothing of ours.
"""

from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from typing import Any

from agents import FunctionTool, RunContextWrapper, ToolApprovalItem
from agents.mcp import MCPServer
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, evaluate_needs_approval_setting

from teamwatch.guard import Guard
from teamwatch.integrations import steps
from teamwatch.integrations.attempts import Answer, decline_call, may_ask, waiting_call
from teamwatch.integrations.origin import Name, Origin, Setup, name_of

Context = RunContextWrapper[Any]
Judge = Callable[[Context, str], Awaitable[bool]]
"""Has the call with this id judged, and says whether it waits."""


def request_for(guard: Guard, item: ToolApprovalItem, mission: str | None = None) -> dict[str, Any] | None:
    """The entry of `guard.pending()` for an interruption. None if it is the tool's own, or has been answered."""
    return waiting_call(guard, mission, item.name or "", item.call_id or "")


def asks(setup: Setup, agent: str, approver: Name | None) -> bool:
    """Where only a service has the policy, an `approver` is the sign that it may ask."""
    guard = Origin(setup.guards).guard(agent)
    return may_ask(guard, "tool_call") and (guard.policy is not None or approver is not None)


class Approvals:
    """For one tool, or for all those of one MCP server. A tool's own need of approval comes first."""

    def __init__(self, owner: FunctionTool | MCPServer, approver: Name | None, judge: Judge) -> None:
        self._approver, self._judge = approver, judge
        self._own_tool: FunctionTool | None = None
        self._own_settings: dict[str, Any] = {}
        if isinstance(owner, FunctionTool):
            self._own_tool = copy(owner)
            if not callable(owner.needs_approval):
                # Given a function here, the SDK would pause every call whose arguments get a default or are coerced.
                invoke = getattr(owner.on_invoke_tool, "_invoke_tool_impl", None)
                getattr(invoke, "__dict__", {}).pop("__agents_prepare_arguments__", None)
            owner.needs_approval = self._in_place_of(owner.needs_approval)
        else:
            vars(owner)["_get_needs_approval_for_tool"] = partial(self._for_tool, owner._get_needs_approval_for_tool)

    def _for_tool(self, own: Callable[[Any, Any], Any], tool: Any, agent: Any) -> Any:
        setting = self._own_settings[tool.name] = own(tool, agent)
        # The SDK consults the agent's own setting after this one, when the call would have been counted.
        return setting if agent and agent.mcp_config.get("tool_needs_approval") else self._in_place_of(setting)

    def _in_place_of(self, own: Any) -> Any:
        async def needs_approval(context: Context, params: dict[str, Any], call_id: str) -> bool:
            is_needed = await evaluate_needs_approval_setting(own, context, params, call_id)
            return is_needed or await self._judge(context, call_id)

        return True if own is True else needs_approval

    async def answer(self, context: ToolContext[Any], agent: Any) -> Answer | None:
        """Without an `approver`, `state.approve` only lets the run go on, and the guard's own answer decides."""
        if self._approver is None or context.tool_call is None:
            return None
        name, call_id = context.tool_name, context.tool_call_id
        item = ToolApprovalItem(agent, context.tool_call, name, tool_namespace=context.tool_namespace)
        if (
            context.get_approval_status(name, call_id, tool_namespace=item.tool_namespace, current_invocation=item)
            is not True
        ):
            return None
        # `always_approve` answers no question that is yet to be asked.
        is_in_advance = context._has_per_call_approval(item, call_id) and await self._asks_itself(context, agent)
        return Answer(True, name_of(self._approver, context), is_in_advance=is_in_advance)

    async def _asks_itself(self, context: ToolContext[Any], agent: Any) -> bool:
        written, call_id = context.tool_arguments, context.tool_call_id
        if self._own_tool:
            return (
                await evaluate_function_tool_approval(self._own_tool, context, written, call_id)
            ).outcome != "invoke"
        own = self._own_settings.get(context.tool_name, False)
        is_asked_by_agent = bool(agent.mcp_config.get("tool_needs_approval"))
        return is_asked_by_agent or await evaluate_needs_approval_setting(own, context, {}, call_id)


async def record_rejections(origin: Origin, context: Context, agent: str, items: list[Any], approver: Name) -> None:
    """The SDK tells no tool and no guardrail of a rejection. It shows in what the model is sent next."""
    for item in items:
        if item.get("type") == "function_call" and context.is_tool_approved(item["name"], item["call_id"]) is False:
            call = item["name"], item["call_id"]
            by, reason = name_of(approver, context), context.get_rejection_message(*call) or ""
            await steps.complete_async(partial(decline_call, origin, agent, *call, by, reason))
