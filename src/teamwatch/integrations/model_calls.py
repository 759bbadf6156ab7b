"""The life of a request to a model: `model_call` before it, which may be refused, and `model_result` after it.

A request that fails has no result, since nothing says what it used.
"""

from functools import partial

from teamwatch.integrations import steps
from teamwatch.integrations.attempts import Attempt
from teamwatch.integrations.origin import Origin
from teamwatch.integrations.refusals import Stopped
from teamwatch.readers.usage import Used, model_kinds


class ModelCall:
    """It does nothing under a policy that declares neither kind. Where only a service has the policy, it is sent."""

    def __init__(self, origin: Origin, agent: str, model: str | None) -> None:
        self._origin, self._agent, self.model = origin, agent, model
        policy = origin.guard(agent).policy
        self._is_wanted = policy is None or bool(model_kinds(policy))
        self._attempt = Attempt(origin, agent, "model_call", Used(model).call_fields(), None)

    def attempt(self) -> None:
        """Raises `Stopped` unless the request may be made. With no model to tell, any refusal ends the run."""
        if self._is_wanted and not (decision := self._attempt.make_again()):
            what = f"waits for approval as request {decision.pending}" if decision.pending else "was refused"
            raise Stopped(decision, f"The run was stopped: a call to the model {what}. {decision.reason}")

    def finish(self, used: Used) -> None:
        if self._is_wanted:
            self._origin.record(self._agent, "model_result", self._attempt.fields | used.result_fields())

    async def attempt_async(self) -> None:
        if self._is_wanted:
            await steps.complete_async(self.attempt)

    async def finish_async(self, used: Used) -> None:
        if self._is_wanted:
            await steps.complete_async(partial(self.finish, used))
