"""Puts an act to the guard so that a request for approval is found again, and an approval is used once.

The guard takes an attempt under the idempotency key of a pending one for its resumption, and says `repeated` of any
after the first that it allowed. So all rests on the act having the same key when it comes back, in whichever process:

    the framework keeps the key          `Attempt.make(key)`
    it keeps the model's id for the call `Attempt.make_again()`: the key is worked out from the id and the fields
    it keeps nothing, as in MCP          the same, from the fields alone. An act that was done is passed over, so the
                                         key is that of the first such act that has not been done
"""

import json
import secrets
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from teamwatch.detectors import mask
from teamwatch.errors import TeamwatchError
from teamwatch.guard import Decision, Guard
from teamwatch.guard.decision import plain_fields
from teamwatch.integrations.origin import Origin
from teamwatch.privacy.key import hiding_key

Value = TypeVar("Value")
MOST_REMEMBERED = 10_000
_USED = "Its approval has been used already."
_NOT_COVERED = "The approval was not for the call as it now stands, or has expired. Make the call again."
_lock = threading.Lock()
_done: WeakKeyDictionary[Guard, dict[str, int]] = WeakKeyDictionary()
"""How many acts with the same fields are known to be done. This only saves asking the guard about each again."""
_waiting: WeakKeyDictionary[Guard, dict[str, str]] = WeakKeyDictionary()
"""Where only a service has the policy, the keys of the pending acts that have no id."""


class Answer(NamedTuple):
    """A person's, given through a framework."""

    approves: bool
    by: str
    reason: str = ""
    is_in_advance: bool = False
    """The tool itself needs approval, so the framework showed the person this call before the guard saw it."""

    def give(self, guard: Guard, pending: str) -> None:
        """An answer that the guard does not take changes nothing. The attempt that follows finds how things stand."""
        try:
            (guard.approve if self.approves else guard.decline)(pending, by=self.by, reason=self.reason)
        except TeamwatchError as fault:
            warnings.warn(f"The guard did not take an answer to request {pending}: {fault}", stacklevel=2)


def new_key() -> str:
    return secrets.token_hex(12)


def may_ask(guard: Guard, kind: str) -> bool:
    """True also where only a service knows the policy."""
    return guard.policy is None or any(
        "ask" in (rule.mode, rule.unknown) and rule.when is not None and kind in rule.when.kinds
        for rule in guard.policy.rules.values()
    )


def waiting_call(guard: Guard, mission: str | None, name: str, call_id: str) -> dict[str, Any] | None:
    """The entry of `Guard.pending` for the model's call. None also if several fit, as ids may repeat."""
    fitting = [
        entry
        for entry in guard.pending(mission)
        if entry["kind"] == "tool_call" and (entry["fields"].get("name"), entry["fields"].get("id")) == (name, call_id)
    ]
    return fitting[0] if len(fitting) == 1 else None


def decline_call(origin: Origin, agent: str, name: str, call_id: str, by: str, reason: str) -> None:
    """For a call that the framework has dropped at a person's word, and so never brings back."""
    guard = origin.guard(agent)
    with suppress(TeamwatchError):  # If it stays unanswered, it expires.
        if entry := waiting_call(guard, origin.mission or guard.mission or "", name, call_id):
            Answer(False, by, reason).give(guard, entry["id"])


class Attempt:
    def __init__(self, origin: Origin, agent: str, kind: str, fields: Mapping[str, Any], act_id: str | None) -> None:
        self._origin, self._agent, self._kind, self._fields, self._id = origin, agent, kind, fields, act_id
        self.key = new_key()

    @property
    def fields(self) -> dict[str, Any]:
        """Without the context."""
        return {**self._fields, "id": self._id or f"call_{self.key}"}

    def make(self, key: str | None) -> Decision:
        """`key` is new, or that of this act when it was pending."""
        self.key = key or self.key
        decision = self.put(key)
        return self._refusal(_USED) if decision.repeated and decision.approved_by else decision

    def make_again(self, answer: Answer | None = None) -> Decision:
        """`answer` counts only for a request that was open before, since the person cannot have seen any other."""
        guard = self._origin.guard(self._agent)
        if self._origin.fault or not may_ask(guard, self._kind):
            return self.make(None)
        if guard.policy is None and not self._id:
            return self._as_remembered(guard)
        if answer is None:
            return self._first_not_done(guard)
        try:
            shown = {entry["id"] for entry in guard.pending(self._origin.mission)}
        except TeamwatchError as fault:
            warnings.warn(f"The guard takes no answers from this program: {fault}", stacklevel=2)
            return self._first_not_done(guard)
        decision = self._first_not_done(guard)
        if decision.pending and (answer.is_in_advance or decision.pending in shown):
            answer.give(guard, decision.pending)
            return self.make(self.key)
        if decision.pending:
            # Left open, it would be taken for answered if the same run were resumed once more.
            Answer(False, "teamwatch", _NOT_COVERED).give(guard, decision.pending)
            return self._refusal(_NOT_COVERED)
        return decision

    def put(self, key: str | None) -> Decision:
        if self._origin.fault:
            return self._refusal(self._origin.fault)
        options = {"mission": self._origin.mission, "idempotency_key": key}
        guard = self._origin.guard(self._agent)
        return guard.attempt(self._agent, self._kind, **options, **self._origin.context, **self.fields)

    def _first_not_done(self, guard: Guard) -> Decision:
        stem = self._stem(guard)
        for number in count(_recall(_done, guard, stem) or 0):
            self.key = sha256(f"{stem}/{number}".encode()).hexdigest()[:24]
            decision = self.put(self.key)
            if decision.repeated and decision.approved_by and self._id:
                return self._refusal(_USED)
            if not decision.repeated:
                break
        # An approved call with an id stays in the way, so that a run which is resumed twice meets it.
        _remember(_done, guard, stem, number + (decision.allowed and not (decision.approved_by and self._id)))
        return decision

    def _as_remembered(self, guard: Guard) -> Decision:
        """With no sign that anyone is ever asked, a new process must not go through all the acts that were done."""
        stem = self._stem(guard)
        decision = self.make(_recall(_waiting, guard, stem) or self.key)
        if decision.pending:
            _remember(_waiting, guard, stem, self.key)
        return decision

    def _stem(self, guard: Guard) -> str:
        """Keys are stored, and a plain hash would let a private value be found by trying each."""
        fields = plain_fields({**self._origin.context, **self._fields})
        act = [self._origin.mission, self._agent, self._kind, self._id, fields]
        text = json.dumps(act, sort_keys=True, default=str)
        if guard.policy is not None and guard.policy.private:
            return hiding_key().digest("attempt", text)
        return sha256((mask(text) if guard.policy is None and self._id else text).encode()).hexdigest()

    def _refusal(self, reason: str) -> Decision:
        return Decision(False, None, reason, agent=self._agent, mission=self._origin.mission)


def _recall(memory: WeakKeyDictionary[Guard, dict[str, Value]], guard: Guard, stem: str) -> Value | None:
    with _lock:
        return memory.get(guard, {}).pop(stem, None)


def _remember(memory: WeakKeyDictionary[Guard, dict[str, Value]], guard: Guard, stem: str, value: Value) -> None:
    with _lock:
        (known := memory.setdefault(guard, {}))[stem] = value
        if len(known) > MOST_REMEMBERED:
            del known[next(iter(known))]
