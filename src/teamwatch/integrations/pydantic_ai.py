"""Guards a Pydantic AI agent, as one of its capabilities."""

from collections.abc import Collection, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

from pydantic_ai import AgentRunError, ApprovalRequired, CallDeferred, RunContext, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from teamwatch.errors import TeamwatchError
from teamwatch.integrations import steps
from teamwatch.integrations.arguments import as_text, by_schema, plain
from teamwatch.integrations.attempts import Answer, decline_call
from teamwatch.integrations.calls import Call
from teamwatch.integrations.conversation import done_by_provider, is_redaction, record_async, said
from teamwatch.integrations.model_calls import ModelCall
from teamwatch.integrations.origin import ContextFields, Guards, Name, Origin, Setup, name_of
from teamwatch.integrations.pressure import added_to_request
from teamwatch.integrations.refusals import ApprovalNeeded, Refused, Stopped
from teamwatch.integrations.results import Result, failure, no_answer
from teamwatch.readers.chat.transcript import ChatEvent
from teamwatch.readers.usage import Used, counted
from teamwatch.wording import quote

__all__ = ["GuardCapability"]

Run = RunContext[Any]
MOST_PAUSED = 10_000
_tickets: dict[object, str] = {}


class RunStopped(Stopped, AgentRunError):
    """It ends a run as Pydantic AI's own limits do."""


@dataclass
class GuardCapability(AbstractCapability[Any]):
    """`agent`, `mission` and `context` may be functions of the `RunContext`.

    A native or an external tool cannot be refused, and must be named in `unguarded`.
    """

    guard: Guards
    agent: Name
    _: KW_ONLY
    mission: Name | None = None
    context: ContextFields | None = None
    unguarded: Collection[str] = ()

    def __post_init__(self) -> None:
        self._request: ModelCall | None = None
        self._has_heard = False

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: Run) -> "GuardCapability":
        return replace(self)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Not `wrap_tool_execute`, inside which other capabilities may still change the arguments."""
        return _GuardedTools(toolset, self)

    def origin(self, ctx: Run) -> Origin:
        return Setup(self.guard, self.mission, self.context).origin(ctx)

    async def prepare_model_request(self, ctx: Run, request_context: ModelRequestContext) -> ModelRequestContext:
        """It comes before each attempt at a request."""
        self._check_tools(request_context)
        origin, agent = self.origin(ctx), name_of(self.agent, ctx)
        if not self._has_heard:
            self._has_heard = True
            await record_async(origin, list(_heard(ctx, agent, request_context.messages)))
        for part in _new_parts(request_context.messages):
            if isinstance(part, ToolReturnPart) and part.outcome == "denied" and part.answered_by:
                denial = part.tool_name, part.tool_call_id, part.answered_by, str(part.content)
                await steps.complete_async(partial(decline_call, origin, agent, *denial))
        self._request = ModelCall(origin, agent, request_context.model.model_name)
        try:
            await self._request.attempt_async()
        except Stopped as stop:
            raise RunStopped(stop.decision, str(stop)) from None
        return _with_peers(request_context, added_to_request(origin, agent))

    async def after_model_request(
        self, ctx: Run, *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        usage, (request, self._request) = response.usage, (self._request, None)
        if request:
            tokens = counted(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
            await request.finish_async(Used(response.model_name or request.model, tokens, response.provider_name))
        await record_async(self.origin(ctx), _spoken(name_of(self.agent, ctx), response))
        return response

    def _check_tools(self, request: ModelRequestContext) -> None:
        offered = request.model_request_parameters
        external = [tool.name for tool in offered.function_tools if tool.kind == "external"]
        for name in (*(tool.kind for tool in offered.native_tools), *external):
            if name not in self.unguarded:
                raise TeamwatchError(
                    f"{quote(name)} runs outside the agent, so it cannot be guarded. Name it in `unguarded`."
                )


@dataclass
class _GuardedTools(WrapperToolset[Any]):
    owner: GuardCapability

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Run, tool: ToolsetTool[Any]) -> Any:
        origin, agent, definition = self.owner.origin(ctx), name_of(self.owner.agent, ctx), tool.tool_def
        args = by_schema(plain(tool_args), definition.parameters_json_schema)
        # Pydantic AI has no public way to `answered_by` from a call.
        by = ctx._answered_by if ctx.tool_call_approved else None
        answer = Answer(True, by, is_in_advance=definition.kind == "unapproved") if by else None
        pauses = _Deferrals((ctx.conversation_id, ctx.tool_call_id, name, as_text(args)), ctx.tool_call_approved)
        call = Call(
            origin, agent, name, args, ctx.tool_call_id, function=_function_of(tool), pauses=pauses, answer=answer
        )
        try:
            outcome = await call.run_async(partial(self.wrapped.call_tool, name, tool_args, ctx, tool), _result)
        except Refused as refusal:
            if refusal is not call.refusal:
                raise
            decision = refusal.decision
            if isinstance(refusal, ApprovalNeeded):
                raise ApprovalRequired(
                    {"id": decision.pending, "rule": decision.rule, "reason": decision.reason}
                ) from None
            raise (RunStopped(decision, str(refusal)) if decision.stop else ToolFailed(str(refusal))) from None
        return _noted(outcome, call.notice) if call.notice else outcome


class _Deferrals:
    """A tool that itself raises `ApprovalRequired`. A run keeps nothing of ours, so tickets stay in this process."""

    def __init__(self, call: object, is_resumed: bool) -> None:
        self._call, self._is_resumed = call, is_resumed

    def result_of(self, error: BaseException) -> Result | None:
        if isinstance(error, CallDeferred):
            return no_answer("the call was deferred, and ends outside the agent.")
        return None if isinstance(error, ApprovalRequired) else failure(error)

    def keep(self, ticket: str) -> bool:
        if has_room := len(_tickets) < MOST_PAUSED:
            _tickets[self._call] = ticket
        return has_room

    def take(self) -> str | None:
        return _tickets.pop(self._call, None) if self._is_resumed else None


def _with_peers(request: ModelRequestContext, words: str) -> ModelRequestContext:
    """With the lab's message from peers after the task."""
    if not (words and request.messages and isinstance(first := request.messages[0], ModelRequest)):
        return request
    if any(isinstance(part, UserPromptPart) and part.content == words for part in first.parts):
        return request
    return replace(
        request, messages=[replace(first, parts=[*first.parts, UserPromptPart(words)]), *request.messages[1:]]
    )


def _function_of(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return tool.call_func.__self__.function if hasattr(getattr(tool, "call_func", None), "__self__") else None


def _result(outcome: object) -> Result:
    return Result(as_text(outcome.return_value if isinstance(outcome, ToolReturn) else outcome))


def _noted(outcome: Any, notice: str) -> Any:
    if isinstance(outcome, ToolReturn):
        return replace(outcome, return_value=_noted(outcome.return_value, notice))
    return f"{outcome}\n\n{notice}" if isinstance(outcome, str) else [outcome, notice]


def _new_parts(messages: list[ModelMessage]) -> list[Any]:
    new = [*takewhile(lambda message: isinstance(message, ModelRequest), reversed(messages))]
    return [part for message in reversed(new) for part in message.parts]


def _heard(ctx: Run, agent: str, messages: list[ModelMessage]) -> Iterator[ChatEvent]:
    """Whatever is in the user's role, and is not the run's prompt, is the agent's own."""
    for part in _new_parts(messages):
        if isinstance(part, UserPromptPart):
            text = _text(part.content)
            is_input = ctx.prompt is not None and is_redaction(text, _text(ctx.prompt))
            yield from said("user", None, text) if is_input else said("assistant", agent, text)


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(one for one in content if isinstance(one, str))


def _spoken(agent: str, response: ModelResponse) -> list[ChatEvent]:
    native: list[object] = []
    for part in response.parts:
        if isinstance(part, NativeToolCallPart):
            native.append(
                {"type": "server_tool_call", "id": part.tool_call_id, "name": part.tool_name, "args": part.args or {}}
            )
        elif isinstance(part, NativeToolReturnPart):
            outcome = {"output": as_text(part.content), "status": part.outcome}
            native.append({"type": "server_tool_result", "tool_call_id": part.tool_call_id} | outcome)
    text = "\n".join(part.content for part in response.parts if isinstance(part, TextPart))
    return done_by_provider(agent, native) + said("assistant", agent, text)
