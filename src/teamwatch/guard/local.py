"""A guard whose record is in this process's memory, or in a data folder on this machine."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.event import GUARD
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Missing, Record, decode_json
from teamwatch.evidence.receipts import RECEIVED
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.audit import Entry, Listing
from teamwatch.guard.decider import Decider
from teamwatch.guard.decision import Decision, Request
from teamwatch.guard.ledger import DiskLedger, Line, MemoryLedger, SharedStore
from teamwatch.guard.repairs import Correction, Release
from teamwatch.hiding import check_names, private_name
from teamwatch.live import on_the_wire
from teamwatch.monitor import report_on
from teamwatch.paths import FilePath, resolved
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.model import CONTROL_KINDS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Report
from teamwatch.store import Damage, StoreError
from teamwatch.wording import quote

MOST_MISSIONS = 1_000
"""With a data folder, at most this many missions stay in memory."""
AskIn = Callable[[str | None, list[str], float], None]
Missions = Sequence[str | None] | None
"""Names of missions. None means all."""


class LocalGuard:
    def __init__(
        self,
        policy: Policy,
        data: FilePath | None,
        clock: Callable[[], float] = time.time,
        ask: AskIn | None = None,
        most_missions: int = MOST_MISSIONS,
    ) -> None:
        self.policy, self._data = on_the_wire(policy), None if data is None else resolved(data)
        self._clock, self._ask, self._most_missions = clock, ask, most_missions
        self.damaged: dict[str | None, str] = {}
        """The missions in whose records it has met damage, each with what it met."""
        self._inherited: list[object] = []
        self._open()

    def _open(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._deciders: dict[str | None, Decider] = {}
        self._shared = None if self._data is None else SharedStore(self._data, self.policy)

    def close(self) -> None:
        if self._shared and self._process == os.getpid():
            with self._shared.lock:
                self._shared.store.close()

    def decide(self, request: Request) -> Decision:
        if request.kind in self.policy.reported or request.kind in self.policy.service_kinds:
            reason = f"{quote(request.kind)} is reported by its agent, and does not go through the guard."
        elif self.policy.private and (cause := private_name(self.policy, request.agent, request.kind, request.mission)):
            reason = cause
        else:
            try:
                return self._decider(request.mission).decide(request)
            except Damage as damage:
                reason = self.damaged[request.mission] = str(damage)
            except StoreError as error:
                reason = f"The guard cannot keep its record: {error}"
        if request.action not in ("attempt", "reserve"):
            raise TeamwatchError(reason)
        return Decision(False, None, reason, agent=request.agent, mission=request.mission)

    def feed(self, line: Mapping[str, Any], mission: str | None) -> None:
        intake = Intake(self.policy, assume_complete=False, in_order=False)
        try:
            plain = decode_json(encode_line({**line, "mission": mission}).decode())
        except (TypeError, ValueError) as error:
            raise TeamwatchError(f"The event cannot be written as JSON: {error}.") from None
        if str(plain.get("agent")).startswith("@") or any(name.startswith("@") for name in plain):
            raise TeamwatchError('Names and keys that begin with "@" are reserved.')
        intake.add(Record("", 0, plain))
        if intake.first_broken:
            raise TeamwatchError(f"A broken event: {intake.first_broken.cause.partition('; ')[0]}.")
        if (kind := str(plain["kind"]).strip().casefold()) not in (*CONTROL_KINDS, *self.policy.reported):
            raise TeamwatchError(f"{quote(kind)} goes through the guard, unless the policy lists it under `reported`.")
        check_names(self.policy, str(plain["agent"]), mission)
        self._decider(mission).ledger.report(plain)

    def end(self, mission: str | None) -> None:
        check_names(self.policy, mission)
        self._decider(mission).end()

    def repair(self, repair: Release | Correction) -> None:
        repair.apply(self._decider(repair.mission))

    def is_opened_for(self, mission: str | None, agent: str) -> bool:
        """Whether an operator has put the agent on the mission's own roster."""
        with self._decider(mission).locked() as state:
            return agent in state.roster

    def report(self, missions: Missions) -> Report:
        intake = Intake(self.policy, assume_complete=False, in_order=False)
        for mission in self._named(missions) or [None]:
            for item in self._evidence(mission):
                intake.add(item)
        return report_on(intake, now=round(time.time() * MICROSECONDS))

    def _evidence(self, mission: str | None) -> Iterator[Record | Missing]:
        """The mission's record, with a marker saying that it is complete up to now, or a hole where it is damaged."""
        damage: list[Damage] = []
        lines, now = self._decider(mission, is_kept=False).read_all(damage.append)
        yield from (Missing("", 0, mission, f"the record is damaged: {one.what}") for one in damage[:1])
        yield from (Record("", 0, line | {RECEIVED: received}) for line, received in lines)
        # A folder that a service shares may hold missions that no guard has had a part in.
        if not lines or any(ORDER in line or line["kind"] == GUARD for line, _ in lines):
            said = {
                "acts": max((line.get(ORDER, 0) for line, _ in lines), default=0),
                "reported": [*self.policy.reported],
            }
            yield Record(
                "", 0, {"agent": SERVICE, "mission": mission, "time": now, "kind": GUARD, RECEIVED: now, **said}
            )

    def listed(self, listing: Listing, missions: Missions) -> list[Entry]:
        return list(listing(self.lines(missions), self.policy))

    def lines(self, missions: Missions) -> Iterator[Line]:
        return (line for name in self._named(missions) for line, _ in self._decider(name, False).ledger.everything())

    def _named(self, missions: Missions) -> Sequence[str | None]:
        self._follow_fork()
        if missions is not None:
            return missions
        if not self._shared:
            return list(self._deciders)
        with self._shared.lock:
            return self._shared.store.mission_names()

    def _follow_fork(self) -> None:
        if self._process != os.getpid():
            if self._data is None:
                raise StoreError("it is in the memory of another process. Give the Guard `data=`, a folder to share.")
            # Closing a connection that was opened before a fork could undo the parent's locks.
            self._inherited.append(self._shared)
            self._open()

    def _decider(self, mission: str | None, is_kept: bool = True) -> Decider:
        """Only reading a mission should neither push another out of memory, nor bring one into being."""
        self._follow_fork()
        if decider := self._deciders.get(mission):
            return decider
        with self._lock:
            if decider := self._deciders.get(mission):
                return decider
            ledger = DiskLedger(self._shared, mission) if self._shared else MemoryLedger()
            decider = Decider(
                self.policy, mission, ledger, self._clock, partial(self._ask, mission) if self._ask else None
            )
            if is_kept:
                if self._shared and len(self._deciders) >= self._most_missions:
                    del self._deciders[next(iter(self._deciders))]
                self._deciders[mission] = decider
            return decider
