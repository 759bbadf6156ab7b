"""The guard as a program sees it."""

import asyncio
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.failover import Urls
from teamwatch.fabric.fields import checked_agent, checked_kind, checked_name
from teamwatch.guard.decision import Action, Decision, Missions, Request, plain_fields
from teamwatch.guard.local import LocalGuard
from teamwatch.guard.remote import RemoteGuard
from teamwatch.guard.repairs import Answer, Correction, Release
from teamwatch.paths import FilePath
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.blocking import notes_for_guard
from teamwatch.report import Report


class Guard:
    """Allows an act only if the team, with it, certainly keeps the policy. Any thread or asyncio task may use it.

    Its record is in memory; or in `data`, a folder or a postgresql:// URL, which guards in several processes may share;
    or with the service at `url`, whose own policy then decides.

    docs/reference/guard.md describes each option.
    """

    def __init__(
        self,
        policy: Policy | FilePath | None = None,
        data: FilePath | None = None,
        *,
        mission: str | None = None,
        url: Urls | None = None,
        token: str | None = None,
        key: FilePath | None = None,
        ca: FilePath | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.policy = policy if policy is None or isinstance(policy, Policy) else load_policy(policy)
        self.mission = None if mission is None else checked_name(mission, "A mission's name")
        self._decider: LocalGuard | RemoteGuard
        if url is not None and data is None:
            self._decider = RemoteGuard(url, token, key, ca)
        elif url is not None or self.policy is None or token or key or ca:
            raise TeamwatchError(
                "Give a Guard a policy and perhaps `data`, or a `url` and perhaps `token`, `key` and `ca`."
            )
        else:
            for note in notes_for_guard(self.policy):
                warnings.warn(f"{self.policy.file}: {note}", stacklevel=2)
            self._decider = LocalGuard(self.policy, data, clock)
        self._never_waits = self.policy is not None and not (self.policy.reported or data or url)

    def attempt(self, agent: str, kind: str, /, **fields: Any) -> Decision:
        """Decides and, if it allows, records, in one step. `mission` and `idempotency_key` are options, not fields."""
        return self._decider.decide(self._request("attempt", agent, kind, fields))

    def record(self, agent: str, kind: str, /, **fields: Any) -> Decision:
        """For what needs no permission, or has happened already. It is never refused."""
        return self._decider.decide(self._request("record", agent, kind, fields))

    def reserve(self, agent: str, kind: str, /, **estimate: Any) -> Decision:
        """As `attempt`, but the act only counts against others until it is settled or released."""
        return self._decider.decide(self._request("reserve", agent, kind, estimate))

    def settle(self, reserved: Decision, /, **actual: Any) -> Decision:
        """Records a reserved act, with these fields in place of its estimates."""
        return self._conclude("settle", reserved, actual)

    def release(self, reserved: Decision, /, by: str | None = None, reason: str = "") -> Decision:
        """Gives up a reserved act, which then never happened. With `by`, the operator's name, `audit` lists it."""
        if by is None:
            return self._conclude("release", reserved, {})
        self._decider.repair(Release(_reservation("release", reserved), mission=reserved.mission, by=by, reason=reason))
        return reserved

    def correct(
        self,
        order: int,
        fields: Mapping[str, Any] | None = None,
        *,
        by: str,
        reason: str = "",
        kind: str | None = None,
        time: float | str | None = None,
        mission: str | None = None,
    ) -> None:
        """Gives a recorded act these fields, this kind or this time in place of its own. `audit` lists it."""
        mission, changes = self._mission(mission), (dict(fields or {}), kind, time)
        self._decider.repair(Correction(order, *changes, mission=mission, by=by, reason=reason))

    def pending(self, mission: str | None = None) -> list[dict[str, Any]]:
        """The acts that wait for a person, oldest first, each with its `id`."""
        return self._decider.pending(self._missions(mission))

    def approve(self, pending: str, /, *, by: str, reason: str = "") -> None:
        """Says yes to a pending act. It is done, and counted, only when it is resumed."""
        self._decider.answer(Answer(_pending_id(pending), True, by=by, reason=reason))

    def decline(self, pending: str, /, *, by: str, reason: str = "") -> None:
        """Says no to a pending act. The agent is told the reason."""
        self._decider.answer(Answer(_pending_id(pending), False, by=by, reason=reason))

    def resume(self, pending: str, /) -> Decision:
        """The decision on an act that was pending. Once it is approved, the blocking rules judge it again."""
        return self._decider.decide(Request("resume", "", "", None, {}, _pending_id(pending)))

    async def resume_async(self, pending: str, /) -> Decision:
        return await self._decide_async(Request("resume", "", "", None, {}, _pending_id(pending)))

    def remaining(self, rule: str, agent: str, /, **fields: Any) -> int | float:
        """What is certainly left of a rule's limit, for an act of this agent with these fields. Reservations count."""
        mission = self._mission(fields.pop("mission", None))
        return self._decider.remaining(rule, checked_agent(agent), mission, plain_fields(fields))

    async def attempt_async(self, agent: str, kind: str, /, **fields: Any) -> Decision:
        """As `attempt`, without holding up the event loop for a disk, a network or a heartbeat."""
        return await self._decide_async(self._request("attempt", agent, kind, fields))

    async def record_async(self, agent: str, kind: str, /, **fields: Any) -> Decision:
        return await self._decide_async(self._request("record", agent, kind, fields))

    def feed(self, event: Mapping[str, Any]) -> None:
        """Takes an event of a `reported` kind, or a heartbeat or end, numbered and stamped by its own agent."""
        self._decider.feed(event, self._mission(event.get("mission")))

    def end(self, mission: str | None = None) -> None:
        """Refuses all further acts, so that the rules that wait for the mission's end can be judged."""
        self._decider.end(self._mission(mission))

    def report(self, mission: str | None = None) -> Report:
        """The live report on what was done, by every rule: also those that only alert, or cannot block.

        Like the next three it covers all missions, unless the call or the Guard names one. "" is the unnamed one.
        """
        return self._decider.report(self._missions(mission))

    def refusals(self, mission: str | None = None) -> list[dict[str, Any]]:
        return self._decider.refusals(self._missions(mission))

    def reservations(self, mission: str | None = None) -> list[Decision]:
        """Those that are neither settled nor released, such as a crashed process leaves."""
        return self._decider.reservations(self._missions(mission))

    def audit(self, mission: str | None = None) -> list[dict[str, Any]]:
        """What people have approved, declined, released and corrected."""
        return self._decider.audit(self._missions(mission))

    def close(self) -> None:
        """Lets go of its folder or connection. The mission goes on."""
        self._decider.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _decide_async(self, request: Request) -> Decision:
        if self._never_waits:
            return self._decider.decide(request)
        return await asyncio.to_thread(self._decider.decide, request)

    def _conclude(self, action: Action, reserved: Decision, fields: Mapping[str, Any]) -> Decision:
        reservation = _reservation(action, reserved)
        request = Request(action, reserved.agent, "", reserved.mission, plain_fields(fields), reservation)
        return self._decider.decide(request)

    def _request(self, action: Action, agent: str, kind: str, fields: dict[str, Any]) -> Request:
        mission, key = self._mission(fields.pop("mission", None)), fields.pop("idempotency_key", None)
        agent, kind = checked_agent(agent), checked_kind(kind)
        key = None if key is None else checked_name(str(key), "An idempotency key")
        return Request(action, agent, kind, mission, plain_fields(fields), key)

    def _mission(self, name: object) -> str | None:
        return self.mission if name is None else checked_name(name, "A mission's name")

    def _missions(self, name: object) -> Missions:
        if name is None and self.mission is None:
            return None
        return [None if name == "" else self._mission(name)]


def _reservation(action: str, reserved: Decision) -> str:
    if not isinstance(reserved, Decision) or reserved.reservation is None:
        raise TeamwatchError(f"`{action}` takes what `reserve` returned, if that was allowed.")
    return reserved.reservation


def _pending_id(pending: object) -> str:
    if not isinstance(pending, str) or not pending:
        raise TeamwatchError("Give the id of a pending act: a decision's `pending`, or an `id` from `pending()`.")
    return checked_name(pending, "The id of a pending act")
