"""Guards a LangChain agent, as its middleware."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.channels.untracked_value import UntrackedValue
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.conversation import is_redaction, record, record_async
from teamwatch.integrations.langgraph import (
    STOPPED,
    Outcome,
    ToolHooks,
    events_of,
    model_name,
    spoken,
    used_by,
    with_peers,
)
from teamwatch.integrations.model_calls import ModelCall
from teamwatch.integrations.origin import ContextFields, Guards, Name, Origin, Setup, name_of
from teamwatch.integrations.refusals import Stopped
from teamwatch.readers.chat.transcript import ChatEvent
from teamwatch.readers.usage import Used
from teamwatch.wording import quote

__all__ = ["GuardMiddleware"]

Request = ModelRequest[Any]
Response = ModelResponse[Any]
Ending = ExtendedModelResponse[Any]


@dataclass
class _Input:
    """The messages that a run began with. They are recorded later, once other middleware has redacted them."""

    messages: dict[str | None, BaseMessage]
    is_recorded: bool = False


class _State(AgentState[Any]):
    teamwatch_input: NotRequired[Annotated[_Input, UntrackedValue, PrivateStateAttr]]


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Put it last, so that it judges each call as the other middleware has left it, and each retry.

    `agent` may be a function of the state, and `mission` and `context` of the run's config. A tool that the model's
    provider runs cannot be refused, and must be named in `unguarded`.
    """

    state_schema = _State

    def __init__(
        self,
        guard: Guards,
        agent: Name,
        *,
        mission: Name | None = None,
        context: ContextFields | None = None,
        unguarded: Collection[str] = (),
    ) -> None:
        self._hooks, self._unguarded = ToolHooks(Setup(guard, mission, context), agent), frozenset(unguarded)

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        messages = state["messages"]
        return {"teamwatch_input": _Input({one.id: one.model_copy() for one in messages[_start_of_new(messages) :]})}

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]) -> Outcome:
        return self._hooks.step(is_async=False).run(partial(self._hooks.wrap, request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        return await self._hooks.step(is_async=True).run_async(partial(self._hooks.wrap_async, request, handler))

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response | Ending:
        self._check_tools(request)
        record(origin := self._hooks.origin(), self._heard(request))
        if ending := _stopped_by_tool(request):
            return ending
        try:
            (call := self._model_call(origin, request)).attempt()
        except Stopped as stop:
            return _ending(str(stop), stop.decision.reason)
        response = handler(self._with_peers(origin, request))
        call.finish(_used(response, call))
        record(origin, self._spoken(request, response))
        return response

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response | Ending:
        self._check_tools(request)
        await record_async(origin := self._hooks.origin(), self._heard(request))
        if ending := _stopped_by_tool(request):
            return ending
        try:
            await (call := self._model_call(origin, request)).attempt_async()
        except Stopped as stop:
            return _ending(str(stop), stop.decision.reason)
        response = await handler(self._with_peers(origin, request))
        await call.finish_async(_used(response, call))
        await record_async(origin, self._spoken(request, response))
        return response

    def _with_peers(self, origin: Origin, request: Request) -> Request:
        messages = with_peers(request.messages, origin, name_of(self._hooks.agent, request.state))
        return request if messages is request.messages else request.override(messages=messages)

    def _model_call(self, origin: Origin, request: Request) -> ModelCall:
        return ModelCall(origin, name_of(self._hooks.agent, request.state), model_name(request.model))

    def _check_tools(self, request: Request) -> None:
        for tool in request.tools:
            # A function's schema is called through the tool node, as a tool object is.
            if isinstance(tool, dict) and not tool.keys() & {"function", "parameters", "input_schema", "properties"}:
                name = str(tool.get("name") or tool.get("type") or next(iter(tool), ""))
                if name not in self._unguarded:
                    cause = "is a tool of the model's provider, which may run it without asking"
                    raise TeamwatchError(f"{quote(name)} {cause}. Name it in `unguarded`.")

    def _heard(self, request: Request) -> list[ChatEvent]:
        """What has come since a model last spoke. Whatever middleware has added or rewritten is the agent's own."""
        messages, agent = request.state["messages"], name_of(self._hooks.agent, request.state)
        given, events = request.state.get("teamwatch_input"), []
        given = given if isinstance(given, _Input) else _Input({})
        if not given.is_recorded:
            # A summary may have taken their place already.
            kept = {one.id for one in messages}
            events = [
                event for one in given.messages.values() if one.id not in kept for event in events_of(one, 0, agent)
            ]
        for place in range(_start_of_new(messages), len(messages)):
            original = given.messages.get((message := messages[place]).id)
            is_input = original is not None and is_redaction(str(message.text), str(original.text))
            events += events_of(message, place, agent, is_input)
        given.is_recorded = True
        return events

    def _spoken(self, request: Request, response: Response) -> list[ChatEvent]:
        agent = name_of(self._hooks.agent, request.state)
        return [event for one in response.result if isinstance(one, AIMessage) for event in spoken(one, agent)]


def _used(response: Response, call: ModelCall) -> Used:
    return used_by(next((one for one in response.result if isinstance(one, AIMessage)), None), call.model)


def _stopped_by_tool(request: Request) -> Ending | None:
    """Once anything else has been said, the application has begun another run."""
    for result in takewhile(lambda one: isinstance(one, ToolMessage), reversed(request.state["messages"])):
        if reason := result.response_metadata.get(STOPPED):
            return _ending(f"The run was stopped: a call to a tool was refused. {reason}", reason)
    return None


def _ending(text: str, reason: str) -> Ending:
    """As LangChain's own limits end a run. Without the jump, an agent with a `response_format` would ask again."""
    message = AIMessage(text, response_metadata={STOPPED: reason})
    return ExtendedModelResponse(ModelResponse([message]), Command(update={"jump_to": "end"}))


def _start_of_new(messages: Sequence[BaseMessage]) -> int:
    return max((at + 1 for at, one in enumerate(messages) if isinstance(one, AIMessage)), default=0)
