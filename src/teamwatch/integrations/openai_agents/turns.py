"""An agent's hooks: they record what it hears and says, and then call the hooks that it had."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from agents import Agent, AgentHooks, AgentsException, ModelResponse, RunContextWrapper, Tool
from openai.types.responses import ResponseFunctionToolCall

from teamwatch.integrations.conversation import done_by_provider, is_redaction, record_async, said
from teamwatch.integrations.model_calls import ModelCall
from teamwatch.integrations.openai_agents.approvals import record_rejections
from teamwatch.integrations.openai_agents.models import model_of, watch_models
from teamwatch.integrations.origin import Name, Setup
from teamwatch.integrations.pressure import added_to_request
from teamwatch.integrations.refusals import Stopped
from teamwatch.readers.chat.pairing import result_text
from teamwatch.readers.chat.responses import HOSTED
from teamwatch.readers.chat.transcript import ChatEvent
from teamwatch.readers.usage import Used, counted

Context = RunContextWrapper[Any]
_GIVEN = ("user", "system", "developer")


class RunStopped(Stopped, AgentsException):
    """The SDK lets its own exceptions through as they are, and gives them the run's data."""


class Turn(NamedTuple):
    agent: Agent[Any]
    calls: list[ResponseFunctionToolCall]


last_turns: WeakKeyDictionary[Context, Turn] = WeakKeyDictionary()
"""By run. Neither a handoff nor `needs_approval` is told who calls, or all of the call."""
_requests: WeakKeyDictionary[Context, ModelCall] = WeakKeyDictionary()
_begun: WeakSet[Context] = WeakSet()


class TurnHooks(AgentHooks[Any]):
    def __init__(
        self,
        setup: Setup,
        approver: Name | None,
        own: AgentHooks[Any] | None,
        check: Callable[[Agent[Any], list[Any]], None],
    ) -> None:
        """`check` raises if any of an agent's tools or handoffs is not guarded."""
        self.guard, self._setup, self._approver = setup.guards, setup, approver
        self._own, self._check = own or AgentHooks(), check
        watch_models()

    async def on_llm_start(
        self, context: Context, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        self._check(agent, [*agent.tools, *agent.mcp_servers, *agent.handoffs])
        origin = self._setup.origin(context)
        if context not in _begun:
            _begun.add(context)
            await record_async(origin, _heard(context, agent, input_items))
            if self._approver is not None:
                await record_rejections(origin, context, agent.name, input_items, self._approver)
        call = ModelCall(origin, agent.name, model_of(agent))
        try:
            await call.attempt_async()
        except Stopped as stop:
            raise RunStopped(stop.decision, str(stop)) from None
        _requests[context] = call
        if words := added_to_request(origin, agent.name):
            # The SDK makes this list for one request, and sends it once its hooks have seen it.
            answers = (at for at, item in enumerate(input_items) if item.get("role") not in _GIVEN)
            input_items.insert(next(answers, len(input_items)), {"role": "user", "content": words})
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: ModelResponse) -> None:
        calls = [item for item in response.output if item.type == "function_call"]
        last_turns[context] = Turn(agent, calls)
        if request := _requests.pop(context, None):
            usage, cached = response.usage, response.usage.input_tokens_details
            written = getattr(cached, "cache_write_tokens", 0)
            tokens = counted(usage.input_tokens, usage.output_tokens, cached.cached_tokens, written)
            await request.finish_async(Used(request.model, tokens))
        contents = [item.model_dump()["content"] for item in response.output if item.type == "message"]
        events = done_by_provider(agent.name, [item.model_dump() for item in response.output if item.type in HOSTED])
        events += [event for content in contents for event in said("assistant", agent.name, content)]
        await record_async(self._setup.origin(context), events)
        await self._own.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: Tool) -> None:
        self._check(agent, [tool])
        await self._own.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Context, agent: Agent[Any], tool: Tool, result: object) -> None:
        await self._own.on_tool_end(context, agent, tool, result)

    async def on_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._own.on_start(context, agent)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await self._own.on_end(context, agent, output)

    async def on_handoff(self, context: Context, agent: Agent[Any], source: Agent[Any]) -> None:
        await self._own.on_handoff(context, agent, source)


def _heard(context: Context, agent: Agent[Any], items: list[Any]) -> list[ChatEvent]:
    """Whatever a `call_model_input_filter` has added or rewritten is the agent's own."""
    given, events = _new(context.turn_input), []
    for item in _new(items):
        text = result_text(content := item.get("content")) or ""
        originals = (result_text(one.get("content")) or "" for one in given if one["role"] == item["role"])
        is_input = any(is_redaction(text, original) for original in originals)
        events += said(item["role"], None, content) if is_input else said("assistant", agent.name, content)
    return events


def _new(items: list[Any]) -> list[Any]:
    """What comes before the last of a model's or a tool's items belongs to an earlier run."""
    return [*takewhile(lambda item: item.get("role") in _GIVEN, reversed(items))][::-1]
