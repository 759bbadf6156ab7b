"""Guards any Python function that serves as a tool."""

import inspect
import sys
from collections.abc import Callable, Collection
from functools import partial, wraps
from typing import Any, TypeVar, cast

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.arguments import as_text, plain
from teamwatch.integrations.calls import Call, Guards, Name, Pauses, Refused, name_of, running
from teamwatch.integrations.results import Result

Tool = TypeVar("Tool", bound=Callable[..., Any])


def guarded(
    guard: Guards,
    agent: Name,
    *,
    name: str | None = None,
    mission: Name | None = None,
    ignore: Collection[str] = (),
    raises: bool = False,
) -> Callable[[Tool], Tool]:
    """A refused call returns its reason, as an error text for the model, or with `raises` raises `Refused`.

    `agent` and `mission` may be functions of no arguments. The parameters in `ignore` are left out of `args`.
    """

    def decorate(tool: Tool) -> Tool:
        if not (inspect.isroutine(tool) and hasattr(tool, "__name__")) or _is_generator(tool):
            raise TeamwatchError("`guarded` takes a function that returns its result. Put it below other decorators.")
        signature = inspect.signature(tool)

        def call_of(wrapper: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            """None if another integration has just had this very call judged."""
            values = plain(_bound(signature, args, kwargs, {"self", "cls", *ignore}))
            act = name_of(mission), name_of(agent), name or tool.__name__, values
            call, outer = Call(guard, *act, function=tool, pauses=_pauses(act, wrapper is run_async)), running.get()
            return None if outer and outer.covers(call, wrapper) else call

        def explained(refusal: Refused, call: Call) -> str:
            if raises or refusal is not call.refusal:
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
            return call.run_async(lambda: outcome, _result) if inspect.iscoroutine(outcome) else outcome

        @wraps(tool)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            if (call := call_of(run_async, args, kwargs)) is None:
                return await tool(*args, **kwargs)
            try:
                return await call.run_async(partial(tool, *args, **kwargs), _result)
            except Refused as refusal:
                return explained(refusal, call)

        return cast(Tool, run_async if inspect.iscoroutinefunction(tool) else run)

    return decorate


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
