"""A handoff is a tool call, in a transcript and so here."""

from collections.abc import Callable
from copy import copy
from typing import Any

from agents import Agent, Handoff

from teamwatch.integrations.arguments import by_schema
from teamwatch.integrations.calls import Call, Guards, Name, Refused, name_of
from teamwatch.integrations.openai_agents.turns import Context, Turn, last_turns
from teamwatch.integrations.results import Result


class Crossing:
    def __init__(
        self,
        guard: Guards,
        mission: Name | None,
        owner: str,
        handoff: Handoff[Any, Any],
        on_arrival: Callable[[Agent[Any]], None],
    ) -> None:
        self.guard, self._mission, self._owner, self._own, self._on_arrival = guard, mission, owner, handoff, on_arrival
        self.handoff = copy(handoff)
        self.handoff.on_invoke_handoff, self.handoff.failure_error_function = self, self._explain

    @classmethod
    def of(cls, handoff: object) -> "Crossing | None":
        return found if isinstance(found := getattr(handoff, "on_invoke_handoff", None), cls) else None

    async def __call__(self, context: Context, written: str) -> Agent[Any]:
        own, turn = self._own, last_turns.get(context, Turn(self._owner, {}))
        args, mission = by_schema(written, own.input_json_schema), name_of(self._mission, context)
        call = Call(self.guard, mission, turn.agent, own.tool_name, args, turn.call_ids.get(own.tool_name))

        async def cross() -> Agent[Any]:
            target: Agent[Any] = await own.on_invoke_handoff(context, written)
            self._on_arrival(target)
            return target

        return await call.run_async(cross, lambda target: Result(own.get_transfer_message(target)))

    def _explain(self, context: Context, error: Exception) -> Any:
        if isinstance(error, Refused):
            return str(error)
        if self._own.failure_error_function is None:
            raise error
        return self._own.failure_error_function(context, error)
