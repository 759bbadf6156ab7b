"""Guards the tools of a LangGraph graph, through the hooks of its ToolNode, and its models."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, cast

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command, Send
from pydantic import BaseModel, ValidationError, create_model

from teamwatch.guard import Guard
from teamwatch.integrations.arguments import by_schema, plain
from teamwatch.integrations.attempts import may_ask, new_key
from teamwatch.integrations.calls import Call
from teamwatch.integrations.conversation import done_by_provider, record, record_async, said
from teamwatch.integrations.graph_approvals import Step, step_now
from teamwatch.integrations.interrupts import Interrupts
from teamwatch.integrations.model_calls import ModelCall
from teamwatch.integrations.origin import ContextFields, Guards, Name, Origin, Setup, name_of
from teamwatch.integrations.pressure import added_to_request
from teamwatch.integrations.refusals import ApprovalNeeded, Refused, Stopped
from teamwatch.integrations.results import Result
from teamwatch.readers.chat.transcript import ChatEvent
from teamwatch.readers.usage import Used, first_text, used_in

__all__ = ["guarded_model", "guarded_tool_node"]

Outcome = ToolMessage | Command[Any]
Message = BaseMessage | dict[str, Any]
_SOURCE = "lc_source"
"""LangChain's mark on a message in the user's role that the user did not write."""
STOPPED = "teamwatch_stopped"
"""In `response_metadata`: why the run ends at this message."""
_PROVIDER_BLOCKS = ("server_tool_call", "server_tool_result")


def guarded_tool_node(
    guard: Guards,
    agent: Name,
    tools: Sequence[Any],
    *,
    mission: Name | None = None,
    context: ContextFields | None = None,
    **options: Any,
) -> ToolNode:
    """A ToolNode with these `options`. `agent` may be a function of the state, and the others of the config."""
    hooks = ToolHooks(Setup(guard, mission, context), agent, options.get("messages_key", "messages"))
    return _GuardedNode(hooks, tools, options)


def guarded_model(
    guard: Guards,
    agent: Name,
    model: Runnable[Any, Any],
    *,
    mission: Name | None = None,
    context: ContextFields | None = None,
) -> Runnable[Any, Any]:
    """For a chat model with its tools bound. It raises `Stopped`. The options may be functions of the config."""
    setup = Setup(guard, mission, context)

    def request(given: Any, config: RunnableConfig) -> Any:
        origin, name = setup.origin(config), name_of(agent, config)
        (call := ModelCall(origin, name, model_name(model))).attempt()
        answer = model.invoke(with_peers(given, origin, name), config)
        call.finish(used_by(answer, call.model))
        return answer

    async def request_async(given: Any, config: RunnableConfig) -> Any:
        origin, name = setup.origin(config), name_of(agent, config)
        await (call := ModelCall(origin, name, model_name(model))).attempt_async()
        answer = await model.ainvoke(with_peers(given, origin, name), config)
        await call.finish_async(used_by(answer, call.model))
        return answer

    return RunnableLambda(request, request_async, name="guarded_model")


def with_peers(given: Any, origin: Origin, agent: str) -> Any:
    """A model's input, with the lab's message from peers after the task."""
    if not isinstance(given, str | list | tuple | PromptValue) or not (words := added_to_request(origin, agent)):
        return given
    messages = convert_to_messages([given] if isinstance(given, str) else given)
    answers = (at for at, one in enumerate(messages) if not isinstance(one, HumanMessage | SystemMessage))
    messages.insert(next(answers, len(messages)), HumanMessage(words))
    return messages


def model_name(model: object) -> str | None:
    model = getattr(model, "bound", model)
    return first_text(*(getattr(model, name, None) for name in ("model_name", "model", "model_id")))


def used_by(answer: object, model: str | None) -> Used:
    return used_in(dict(answer) if isinstance(answer, AIMessage) else None, model) or Used(model)


class _GuardedNode(ToolNode):
    """Its calls are one step. No public hook surrounds them all, and its hooks' exceptions may become messages."""

    def __init__(self, hooks: "ToolHooks", tools: Sequence[Any], options: dict[str, Any]) -> None:
        super().__init__(tools, wrap_tool_call=hooks.wrap, awrap_tool_call=hooks.wrap_async, **options)
        self._hooks = hooks

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Any:
        step = self._hooks.step(is_async=False)
        return self._unless_stopped(step, step.run(partial(super()._func, input, config, runtime)))

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime) -> Any:
        step = self._hooks.step(is_async=True)
        return self._unless_stopped(step, await step.run_async(partial(super()._afunc, input, config, runtime)))

    @staticmethod
    def _unless_stopped(step: Step, output: Any) -> Any:
        """A node cannot take back the edges that leave it, so it ends the run as the recursion limit does."""
        if step.stopped:
            raise step.stopped
        return output


class ToolHooks:
    def __init__(self, setup: Setup, agent: Name, messages_key: str | None = None) -> None:
        """With a `messages_key`, nothing else sees the model's turns, so those that lead to a call are recorded."""
        self._setup, self.agent, self._messages_key = setup, agent, messages_key
        self._under_way: dict[object, set[asyncio.Future[None]]] = {}

    def origin(self) -> Origin:
        is_fixed = not (callable(self._setup.mission) or callable(self._setup.context))
        return self._setup.origin(None if is_fixed else get_config())

    def step(self, is_async: bool) -> Step:
        guards = self._setup.guards
        return Step(Origin(guards), is_async, not isinstance(guards, Guard) or may_ask(guards, "tool_call"))

    def wrap(self, request: ToolCallRequest, run: Callable[[ToolCallRequest], Outcome]) -> Outcome:
        step, origin = step_now.get(), self.origin()
        if step.has_outcome(request.tool_call):
            return cast(Outcome, step.outcome(request.tool_call))
        record(origin, self._lead_up(request))
        call, key = self._call(origin, request, step, is_async=False)
        try:
            outcome = _noted(request, call.run(partial(run, request), partial(_result, request)), call.notice)
        except Refused as refusal:
            if refusal is not call.refusal:
                raise
            return _refused(request, refusal, step, call, key)
        return step.finished(request.tool_call, outcome)

    async def wrap_async(
        self, request: ToolCallRequest, run: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        step, origin = step_now.get(), self.origin()
        if step.has_outcome(request.tool_call):
            return cast(Outcome, step.outcome(request.tool_call))
        async with self._among_siblings():
            await record_async(origin, self._lead_up(request))
            call, key = self._call(origin, request, step, is_async=True)
            try:
                outcome = await call.run_async(partial(run, request), partial(_result, request))
            except Refused as refusal:
                if refusal is not call.refusal:
                    raise
                return _refused(request, refusal, step, call, key)
            return step.finished(request.tool_call, _noted(request, outcome, call.notice))

    @asynccontextmanager
    async def _among_siblings(self) -> AsyncIterator[None]:
        """An interrupt waits for the node's other calls, as it does without async.

        A ToolNode would return at once, and leave them to be cancelled or to run beside their own resumption.
        """
        loop = asyncio.get_running_loop()
        task, own = (loop, get_config().get("configurable", {}).get("checkpoint_ns")), loop.create_future()
        (siblings := self._under_way.setdefault(task, set())).add(own)
        try:
            try:
                yield
            finally:
                own.set_result(None)
                siblings.remove(own)
                if not siblings:
                    del self._under_way[task]
        except GraphInterrupt:
            if siblings:
                await asyncio.wait(siblings)
            raise

    def _call(self, origin: Origin, request: ToolCallRequest, step: Step, is_async: bool) -> tuple[Call, str]:
        call, tool, key = request.tool_call, request.tool, step.key(request.tool_call) or new_key()
        act = name_of(self.agent, request.state), call["name"]
        args = _arguments(tool, call["args"]) if tool else call["args"]
        function = (is_async and getattr(tool, "coroutine", None)) or getattr(tool, "func", None)
        pauses = Interrupts.here([origin.mission, *act, call["args"], call["id"]], is_async, partial(_result, request))
        return Call(origin, *act, args, call["id"], function=function, pauses=pauses, key=key), key

    def _lead_up(self, request: ToolCallRequest) -> list[ChatEvent]:
        if (key := self._messages_key) is None:
            return []
        state = request.state
        messages = state.get(key) if isinstance(state, Mapping) else getattr(state, key, state)
        messages = messages if isinstance(messages, list) else []
        # What came before the last result was recorded with that call.
        start = max((at + 1 for at, one in enumerate(messages) if isinstance(one, ToolMessage)), default=0)
        agent = name_of(self.agent, state)
        return [event for place in range(start, len(messages)) for event in events_of(messages[place], place, agent)]


def events_of(message: object, place: int, agent: str, is_input: bool = True) -> list[ChatEvent]:
    """Parallel calls and agents that share a state see the same message, and it counts once.

    One in the user's role is the agent's own unless it is the application's input, with no mark of who else wrote it.
    """
    if not isinstance(message, AIMessage | HumanMessage | SystemMessage):
        return []
    text = str(message.text)
    key = sha256(ascii((message.id or place, text)).encode()).hexdigest()
    if isinstance(message, AIMessage):
        return [] if STOPPED in message.response_metadata else spoken(message, message.name or agent, key)
    if not is_input or message.additional_kwargs.get(_SOURCE):
        return said("assistant", agent, text, key)
    return said("user" if isinstance(message, HumanMessage) else "system", message.name, text, key)


def spoken(message: AIMessage, agent: str, key: str | None = None) -> list[ChatEvent]:
    blocks: list[object] = [one for one in message.content_blocks if one["type"] in _PROVIDER_BLOCKS]
    return done_by_provider(agent, blocks, key) + said("assistant", agent, str(message.text), key)


def _arguments(tool: BaseTool, written: dict[str, Any]) -> object:
    schema = tool.args_schema
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return by_schema(written, schema if isinstance(schema, dict) else {"properties": tool.args})
    injected = frozenset(schema.model_fields) - frozenset(getattr(tool.tool_call_schema, "model_fields", ()))
    written = {name: value for name, value in written.items() if name not in injected}
    try:
        values = plain(_without(schema, injected).model_validate(written))
    except ValidationError:
        # The tool will not run. The call still counts, so that a loop of errors meets its limit.
        return written
    return {name: value for name, value in values.items() if name not in injected}


@lru_cache(maxsize=1024)
def _without(schema: type[BaseModel], injected: frozenset[str]) -> type[BaseModel]:
    """A subclass, since the tool's own `tool_call_schema` has lost the validators."""
    optional: dict[str, Any] = dict.fromkeys(injected, (Any, None))
    return create_model(schema.__name__, __base__=schema, **optional) if injected else schema


def _refused(request: ToolCallRequest, refusal: Refused, step: Step, call: Call, key: str) -> ToolMessage:
    asked = request.tool_call
    message = ToolMessage(str(refusal), name=asked["name"], tool_call_id=asked["id"], status="error")
    if isinstance(refusal, ApprovalNeeded):
        step.ask(asked, key, refusal.decision, call.args)
        return message
    if isinstance(refusal, Stopped):
        step.stopped = refusal
        message.response_metadata[STOPPED] = refusal.decision.reason
    return step.finished(asked, message)


def _noted(request: ToolCallRequest, outcome: Outcome, notice: str) -> Outcome:
    for message in _messages_in(outcome) if notice else ():
        if isinstance(message, ToolMessage) and message.tool_call_id == request.tool_call["id"]:
            said = message.content
            message.content = (
                f"{said}\n\n{notice}" if isinstance(said, str) else [*said, {"type": "text", "text": notice}]
            )
    return outcome


def _result(request: ToolCallRequest, outcome: object) -> Result:
    """A handoff's result is among the messages of its Command."""
    _spell_out(outcome)
    messages = list(_messages_in(outcome))
    _mark_as_tools(messages, request.state)
    for message in reversed(messages):
        fields = message if isinstance(message, dict) else dict(message)
        if fields.get("tool_call_id") == request.tool_call["id"]:
            # Where LangChain's adapters for MCP put it.
            structured = (
                artifact.get("structured_content") if isinstance(artifact := fields.get("artifact"), dict) else None
            )
            return Result(fields.get("content", ""), fields.get("status") == "error", structured)
    return Result("")


def _spell_out(outcome: object) -> None:
    """LangGraph takes a bare text or a pair for a message, and neither can bear a mark."""
    for command in outcome if isinstance(outcome, list) else [outcome]:
        if isinstance(command, Command):
            sent = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
            for update in (command.update, *(one.arg for one in sent if isinstance(one, Send))):
                if isinstance(update, dict) and (given := update.get("messages")):
                    listed = given if isinstance(given, list) else [given]
                    if any(isinstance(one, str | tuple) for one in listed):
                        update["messages"] = convert_to_messages(listed)


def _mark_as_tools(messages: list[Message], state: object) -> None:
    """A handoff often gives the next agent its task in the user's role, though a model wrote it."""
    addressed = [one for one in messages if _is_in_users_role(one)]
    earlier = list(_messages_in(getattr(state, "__dict__", state))) if addressed else []
    for message in addressed:
        if message in earlier:
            continue
        if isinstance(message, dict):
            message.setdefault(_SOURCE, "tool")
        else:
            message.additional_kwargs.setdefault(_SOURCE, "tool")


def _is_in_users_role(message: Message) -> bool:
    if isinstance(message, dict):
        return message.get("role", message.get("type")) in ("user", "human", "system", "developer")
    return isinstance(message, HumanMessage | SystemMessage)


def _messages_in(value: object) -> Iterator[Message]:
    if isinstance(value, Command):
        yield from _messages_in([value.update, value.goto])
    elif isinstance(value, Send):
        yield from _messages_in(value.arg)
    elif isinstance(value, BaseMessage) or (
        isinstance(value, dict) and "content" in value and value.keys() & {"role", "type"}
    ):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _messages_in(item)
