"""The life of a tool call. Every integration is an adapter over it.

    new ── attempt ──> open ── finish ──> over
     └── refused, waiting for approval, or finished before it was attempted ──> over

A call is counted as it becomes open, and its one result is recorded as it leaves that state. The first result that is
offered stands, so a timeout, a cancellation and an answer may race. A paused call stays open in the guard's record,
and the `Call` that resumes it takes its place without being counted. A call that waits for approval is not yet counted,
and the `Call` that comes back for the answer finds its request as attempts.py describes.
"""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.wire import LARGEST_LINE
from teamwatch.guard import Decision
from teamwatch.integrations import steps
from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.attempts import Answer, Attempt, may_ask
from teamwatch.integrations.origin import Origin
from teamwatch.integrations.pressure import added_to_result
from teamwatch.integrations.refusals import Refused, notice_text, refusal_of
from teamwatch.integrations.results import Result, call_fields, failure, no_answer, result_fields

Outcome = TypeVar("Outcome")

running: ContextVar["Call | None"] = ContextVar("teamwatch call", default=None)
"""The call whose tool is running."""


@contextmanager
def set_within(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        # A coroutine that is thrown away is closed in another context than it ran in.
        with suppress(ValueError):
            variable.reset(token)


class Pauses(Protocol):
    """For a framework that pauses a tool by an exception, and resumes it by starting it again."""

    def result_of(self, error: BaseException) -> Result | None:
        """None if the exception only pauses the call."""

    def keep(self, ticket: str) -> bool:
        """Keeps a paused call's ticket where the run that resumes it will look. False if there is no such place."""

    def take(self) -> str | None:
        """The ticket of this call, if it is paused. Each is given out once."""


class Call:
    """Any thread may use it. A model's id for a call is only a field, so using one again gains nothing."""

    def __init__(
        self,
        origin: Origin,
        agent: str,
        name: object,
        args: object,
        call_id: str | None = None,
        *,
        function: Callable[..., Any] | None = None,
        pauses: Pauses | None = None,
        key: str | None = None,
        answer: Answer | None = None,
    ) -> None:
        """`args` are the values, or their JSON. `function` is the one that the framework will run, if that is known.

        `key` is given by a framework that keeps it while the call waits for approval. `answer` is that of a person.
        """
        self._origin, self.agent, self._name, self._id = origin, agent, name, call_id
        self._fields = call_fields(name, args)
        self.args = self._fields.get("args")
        self._attempt = Attempt(origin, agent, "tool_call", self._fields, call_id)
        self._function, self._pauses, self._key, self._answer = function, pauses, key, answer
        self._notices: list[str] = []
        self.planted = ""
        self._lock = threading.Lock()
        self._is_open = self._is_over = False
        self._results: list[Result] = []
        self.refusal: Refused | None = None
        """Its own. One that its tool raises, from a guarded function within, is the tool's failure."""

    @property
    def notice(self) -> str:
        """For the model, after the result. Only what the lab has planted is part of the result that is recorded."""
        return "\n\n".join(filter(None, [self.planted, notice_text(self._notices)]))

    def run(self, tool: Callable[[], Outcome], read: Callable[[Outcome], Result | None]) -> Outcome:
        """Attempts, runs and finishes. `read` gives an outcome's result, or None to leave the call open."""
        try:
            steps.complete(self.attempt)
            with set_within(running, self):
                outcome = tool()
            if result := read(outcome):
                self._results.append(result)
                steps.complete(self._record)
        except BaseException as error:
            if not self._is_over:
                steps.complete(partial(self._end, error))
            raise
        return outcome

    async def run_async(self, tool: Callable[[], Awaitable[Outcome]], read: Callable[[Outcome], Result]) -> Outcome:
        await self.attempt_async()
        try:
            with set_within(running, self):
                outcome = await tool()
            result = read(outcome)
        except BaseException as error:
            await self._end_async(error)
            raise
        await self.finish_async(result)
        return outcome

    def attempt(self) -> None:
        """Raises `Refused` unless the call is then open."""
        with self._lock:
            if self._is_over or self._results:
                raise TeamwatchError("The call ended before it was judged.")
            if self._is_open:
                return
            if (decision := self._decide()) is not None:
                if not decision:
                    self._is_over, self.refusal = True, refusal_of(decision, may_repeat=not (self._id or self._key))
                    raise self.refusal
                self._notices += decision.notices
            self._is_open = True

    def _decide(self) -> Decision | None:
        if not (ticket := self._pauses and self._pauses.take()):
            return self._attempt.make(self._key) if self._key else self._make_again()
        self._attempt.key, _, digest = ticket.partition("/")
        # A default that is computed differs on resuming, and the guard would take the key for another act's.
        return self._attempt.put(self._attempt.key) if digest == self._digest() else None

    def _make_again(self) -> Decision:
        if self._pauses and not may_ask(self._origin.guard(self.agent), "tool_call"):
            return self._attempt.make(self._attempt.key)  # Its ticket is to hold a key that the guard knows.
        return self._attempt.make_again(self._answer)

    async def attempt_async(self) -> None:
        try:
            await steps.complete_async(self.attempt)
        except BaseException as error:
            await self._end_async(error)
            raise

    def resume(self) -> None:
        """In place of `attempt`, where the framework itself says that the call was allowed in an earlier run."""
        self._is_open = True

    def finish(self, result: Result) -> bool:
        """False if the call has had another result. It raises if the guard fails.

        In either case the model must not see this one, since later decisions will not.
        """
        self._results.append(result)
        self._record()
        return self._results[0] is result

    async def finish_async(self, result: Result) -> None:
        self._results.append(result)
        await steps.complete_async(self._record)

    def abandon(self, result: Result) -> None:
        """As `finish`, but it does not wait for a result that is being recorded already."""
        if not self._results:
            self.finish(result)

    def covers(self, inner: "Call", function: object) -> bool:
        """Whether `inner` is this same act, seen again by a decorator around the function. True at most once."""
        is_same = (
            self._function is not None
            and inspect.unwrap(self._function, stop=lambda one: one is function) is function
            and inner._name == self._name
            and inner._origin.mission in (None, self._origin.mission)
            and inner._origin.guard(inner.agent) is self._origin.guard(self.agent)
            and inner._origin.context.items() <= self._origin.context.items()
            and not inner._origin.fault
        )
        if is_same:
            self._function = None
        return is_same

    async def _end_async(self, error: BaseException) -> None:
        if self._is_over:
            return
        if isinstance(error, GeneratorExit):
            steps.complete_in_finalizer(partial(self._end, error))
        else:
            await steps.complete_async(partial(self._end, error))

    def _end(self, error: BaseException) -> None:
        result = self._pauses.result_of(error) if self._pauses else failure(error)
        if result is None and self._pauses and self._pauses.keep(f"{self._attempt.key}/{self._digest()}"):
            return
        try:
            self.finish(result or no_answer("the call was paused, and cannot be resumed."))
        except TeamwatchError:
            # A cancellation or an exit has to go on as it is, and shows the model nothing.
            if isinstance(error, Exception):
                raise

    def _record(self) -> None:
        with self._lock:
            was_open, self._is_open, self._is_over = self._is_open, False, True
            if not was_open:
                return
            event = self._attempt.fields
            fields = event | result_fields(self._results[0])
            self.planted = "" if self._results[0].failed else added_to_result(self._origin, self.agent, self._name)
            if self.planted and isinstance(fields.get("text"), str):
                fields["text"] += f"\n\n{self.planted}"
            try:
                self._notices += self._origin.record("tool", "tool_result", fields)
            except TeamwatchError:
                # A service takes no line that long, and the call must not stay open for it.
                if len(as_text(fields) or "") > LARGEST_LINE // 2:
                    withheld = no_answer("the result is too large to record, and is withheld.")
                    self._origin.record("tool", "tool_result", event | result_fields(withheld))
                raise

    def _digest(self) -> str:
        return sha256(ascii(self._fields).encode()).hexdigest()[:16]
