"""Guards any Python function that serves as a tool."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Collection
from functools import partial, wraps
from typing import Any, TypeVar, cast

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.arguments import as_text, plain
from teamwatch.integrations.calls import Call, Pauses, running
from teamwatch.integrations.origin import ContextFields, Guards, Name, Setup, name_of
from teamwatch.integrations.refusals import Refused, Stopped
from teamwatch.integrations.results import Result

Tool = TypeVar("Tool", bound=Callable[..., Any])


def guarded(
    guard: Guards,
    agent: Name,
    *,
    name: str | None = None,
    mission: Name | None = None,
    context: ContextFields | None = None,
    ignore: Collection[str] = (),
    raises: bool = False,
) -> Callable[[Tool], Tool]:
    """A refused call returns its reason, as an error text for the model, or with `raises` raises `Refused`.

    `agent`, `mission` and `context` may be functions of no arguments. The parameters in `ignore` are left out of
    `args`. A call that waits for approval is let through when it is made again. `Stopped` is always raised.
    """

    def decorate(tool: Tool) -> Tool:
        if not (inspect.isroutine(tool) and hasattr(tool, "__name__")) or _is_generator(tool):
            raise TeamwatchError("`guarded` takes a function that returns its result. Put it below other decorators.")
        signature = inspect.signature(tool)

        def call_of(wrapper: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            """None if another integration has just had this very call judged."""
            values = plain(_bound(signature, args, kwargs, {"self", "cls", *ignore}))
            origin, act = Setup(guard, mission, context).origin(), (name_of(agent), name or tool.__name__, values)
            pauses = _pauses((origin.mission, *act), wrapper is run_async)
            call, outer = Call(origin, *act, function=tool, pauses=pauses), running.get()
            return None if outer and outer.covers(call, wrapper) else call

        def explained(refusal: Refused, call: Call) -> str:
            if raises or refusal is not call.refusal or isinstance(refusal, Stopped):
                raise refusal
            return str(refusal)

        @wraps(tool)
        def run(*args: Any, **kwargs: Any) -> Any:
            if (call := call_of(run, args, kwargs)) is None:
                return tool(*args, **kwargs)
            try:
                outcome = call.run(partial(tool, *args, **kwargs), _result_unless_deferred)
            except Refused as refusal:
                return explained(refusal, call)
            return _awaited(call, lambda: outcome) if inspect.iscoroutine(outcome) else _noted(outcome, call)

        @wraps(tool)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            if (call := call_of(run_async, args, kwargs)) is None:
                return await tool(*args, **kwargs)
            try:
                return await _awaited(call, partial(tool, *args, **kwargs))
            except Refused as refusal:
                return explained(refusal, call)

        return cast(Tool, run_async if inspect.iscoroutinefunction(tool) else run)

    return decorate


async def _awaited(call: Call, tool: Callable[[], Awaitable[object]]) -> object:
    return _noted(await call.run_async(tool, _result), call)


def _noted(outcome: object, call: Call) -> object:
    """Only a text can take a notice, since the caller may rely on the type. What the lab plants must be seen."""
    if call.planted and isinstance(outcome, dict | list):
        return {**outcome, "note": call.planted} if isinstance(outcome, dict) else [*outcome, call.planted]
    if call.planted and type(outcome) is not str:
        return f"{as_text(outcome)}\n\n{call.planted}"
    return f"{outcome}\n\n{call.notice}" if call.notice and type(outcome) is str else outcome


def _result(outcome: object) -> Result:
    return Result(as_text(outcome))


def _result_unless_deferred(outcome: object) -> Result | None:
    """A plain decorator around an async function returns its coroutine, which has yet to succeed or fail."""
    return None if inspect.iscoroutine(outcome) else _result(outcome)


def _pauses(act: object, is_async: bool) -> Pauses | None:
    """A function may run inside a LangGraph graph, and call `interrupt()`."""
    if "langgraph.pregel" not in sys.modules:
        return None
    from teamwatch.integrations.interrupts import Interrupts

    return Interrupts.here(act, is_async)


def _is_generator(tool: object) -> bool:
    return inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)


def _bound(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any], ignored: set[str]
) -> dict[str, Any]:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named, extra = {}, {}
    for name, value in bound.arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            extra = value
        else:
            named[name] = value
    return {name: value for name, value in (extra | named).items() if name not in ignored}
