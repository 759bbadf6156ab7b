"""A guard whose record is in this process's memory, in a data folder, or in PostgreSQL."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.acts import CORRECTED, ORDER
from teamwatch.evidence.event import GUARD
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Missing, Record, decode_json
from teamwatch.evidence.receipts import RECEIVED
from teamwatch.evidence.summary import is_summary
from teamwatch.evidence.values import dig
from teamwatch.fabric.naming import encode_line
from teamwatch.guard import audit
from teamwatch.guard.approvals import unanswered, why_closed
from teamwatch.guard.audit import Entry, Listing, pending_of
from teamwatch.guard.commits import Commits
from teamwatch.guard.cross_mission import CrossMissionDecider, complete_until, guarded_kinds, is_read
from teamwatch.guard.decider import Decider
from teamwatch.guard.decision import ASKING, Decision, Missions, Request
from teamwatch.guard.ledger import DiskLedger, Line, MemoryLedger, Service, SharedStore
from teamwatch.guard.repairs import Answer, Correction, Release
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.whole_record import WholeFolder, WholeMemory, remains_of
from teamwatch.hiding import check_names, private_name
from teamwatch.live import on_the_wire
from teamwatch.monitor import report_on
from teamwatch.paths import FilePath
from teamwatch.policy import Policy
from teamwatch.policy.blocking import limit_of, why_not_guarded
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.model import CONTROL_KINDS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.tree import reads
from teamwatch.report import Report
from teamwatch.store import Damage, Disconnected, PolicyChanged, StoreError
from teamwatch.store.address import address_of
from teamwatch.wording import quote, suggest

MOST_MISSIONS = 1_000
"""With a data folder, at most this many missions stay in memory."""
MOST_READINGS = 20
AskIn = Callable[[str | None, list[str], float], None]


class LocalGuard:
    def __init__(
        self,
        policy: Policy,
        data: FilePath | None,
        clock: Callable[[], float] = time.time,
        ask: AskIn | None = None,
        most_missions: int = MOST_MISSIONS,
        waits: bool = True,
        service: Service | None = None,
    ) -> None:
        self._waits, self._service = waits, service
        self.policy, self._data = on_the_wire(policy), None if data is None else address_of(data)
        self._given_clock, self._ask, self._most_missions = clock, ask, most_missions
        self.damaged: dict[str | None, str] = {}
        """The missions in whose records it has met damage, each with what it met."""
        self._inherited: list[object] = []
        self._open()

    def _open(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._deciders: dict[str | None, Decider] = {}
        self._shared = None if self._data is None else SharedStore(self._data, self.policy, self._service)
        # Guards on several machines must stamp by one clock.
        is_on_server = self._shared and self._shared.store.database.is_shared and self._given_clock is time.time
        self._clock = self._shared.clock if self._shared and is_on_server else self._given_clock
        self._memory = WholeMemory(lambda: [decider.ledger for decider in list(self._deciders.values())])
        self._requests: dict[str, str | None] = {}
        """Without a folder, the mission of each request for approval."""
        self._across = None
        if kinds := guarded_kinds(self.policy):
            shared = self._shared
            record = WholeFolder(shared, partial(is_read, self.policy, kinds)) if shared else self._memory
            self._across = CrossMissionDecider(self.policy, record, shared.hider if shared else None, bool(shared))
        self._commits = self._shared and Commits(self._shared, self._across)

    def _on_note(self, note: Line) -> None:
        if note["kind"] == "@asked":
            self._requests[note["id"]] = note.get("mission")
        elif self._across and note["kind"] in ("@reserved", "@released", CORRECTED, CLOCK):
            self._memory.notes.append(note)

    def close(self) -> None:
        if self._shared and self._process == os.getpid():
            with self._shared.lock:
                self._shared.store.close()

    def decide(self, request: Request) -> Decision:
        try:
            return self.decide_once(request, None)
        except Disconnected as error:
            return self._unable(request, f"The guard cannot keep its record: {error}")

    def decide_once(self, request: Request, identity: str | None) -> Decision:
        """A request with the `identity` of an earlier one gets its answer. It raises if trying again may help."""
        if request.kind in self.policy.reported or request.kind in self.policy.service_kinds:
            reason = f"{quote(request.kind)} is reported by its agent, and does not go through the guard."
        elif self.policy.private and (cause := private_name(self.policy, request.agent, request.kind, request.mission)):
            reason = cause
        else:
            try:
                if request.action != "resume":
                    return self._decide_in(request.mission, request, identity)
                for mission in self.missions_of_request(request.key or ""):
                    return self._decide_in(mission, request, identity)
                reason = why_closed(None, request.key or "", 0)
            except (Disconnected, PolicyChanged):
                raise
            except Damage as damage:
                reason = self.damaged[request.mission] = str(damage)
            except StoreError as error:
                reason = f"The guard cannot keep its record: {error}"
        return self._unable(request, reason)

    def _decide_in(self, mission: str | None, request: Request, identity: str | None) -> Decision:
        decider = self._decider(mission)
        return self._commits.decide(mission, decider, request, identity) if self._commits else decider.decide(request)

    def _unable(self, request: Request, reason: str) -> Decision:
        if request.action not in ASKING:
            raise TeamwatchError(reason)
        return Decision(False, None, reason, agent=request.agent, mission=request.mission)

    def decide_together(self, requests: Sequence[Request], asker: str | None = None) -> Decision:
        """See `Decider.decide_together`. It raises if the record cannot be kept."""
        check_names(self.policy, requests[0].agent, requests[0].mission)
        if reported := sorted(self.policy.reported.intersection(request.kind for request in requests)):
            raise TeamwatchError(
                f"{quote(reported[0])} is listed under `reported`, and so cannot go through the guard."
            )
        return self._decider(requests[0].mission).decide_together(requests, asker)

    def feed(self, line: Mapping[str, Any], mission: str | None) -> None:
        intake = Intake(self.policy, assume_complete=False, in_order=False, across=False)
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

    def start_from(self, summary: Line) -> None:
        """For a guard in memory: takes the summary that a mission's record begins with."""
        self._decider(summary.get("mission")).ledger.report(summary)

    def end(self, mission: str | None) -> None:
        check_names(self.policy, mission)
        self._decider(mission).end()

    def repair(self, repair: Release | Correction) -> None:
        repair.apply(self._decider(repair.mission))

    def missions_of_request(self, name: str) -> list[str | None]:
        """That of the request for approval with this id, if there is one."""
        self._follow_fork()
        if not self._shared:
            return [self._requests[name]] if name in self._requests else []
        with self._shared.lock:
            return self._shared.store.shared.missions_of_request(name)

    def owner_of_request(self, name: str) -> tuple[str, str | None] | None:
        """The agent and mission of a request for approval."""
        for mission in self.missions_of_request(name):
            with self._decider(mission).locked() as state:
                return (state.asked[name]["who"], mission) if name in state.asked else None
        return None

    def answer(self, answer: Answer) -> None:
        if not (missions := self.missions_of_request(answer.id)):
            raise TeamwatchError(why_closed(None, answer.id, 0))
        answer.apply(self._decider(missions[0]))

    def pending(self, missions: Missions) -> list[Entry]:
        self._follow_fork()
        if self._shared:
            with self._shared.lock:
                asking = self._shared.store.shared.missions_with_open_requests(self._clock())
        else:
            asking = list(dict.fromkeys(self._requests.copy().values()))
        entries = []
        for decider in (self._decider(name) for name in asking if missions is None or name in missions):
            with decider.locked() as state:
                entries += [pending_of(asked, self.policy) for asked in unanswered(state, decider.now())]
        return sorted(entries, key=lambda entry: entry["time"])

    def remaining(self, name: str, agent: str, mission: str | None, fields: Line) -> int | float:
        if (rule := self.policy.rules.get(name)) is None:
            raise TeamwatchError(f"The policy has no rule {quote(name)}. {suggest(name, self.policy.rules)}")
        if why := why_not_guarded(self.policy, rule):
            raise TeamwatchError(f"A guard keeps no account of rule {quote(name)}, as {why}.")
        if not (rule.when and limit_of(rule)):
            raise TeamwatchError(f"Rule {quote(name)} is no limit: its `deny` is not a sum or count `>` a bound.")
        for read in reads(rule.deny):
            if read.of_trigger and not (
                read.attribute or read.name in ("agent", "time") or dig(fields, read.name) is not None
            ):
                raise TeamwatchError(f"What is left of {quote(name)} depends on {quote(read.name)}. Give that field.")
        check_names(self.policy, agent, mission)
        left = self._decider(mission, is_kept=False).remaining(
            rule, Request("attempt", agent, rule.when.kinds[0], mission, fields)
        )
        return int(left) if left == int(left) else float(left)

    def is_opened_for(self, mission: str | None, agent: str) -> bool:
        """Whether an operator has put the agent on the mission's own roster."""
        with self._decider(mission).locked() as state:
            return agent in state.roster

    def report(self, missions: Missions) -> Report:
        """Rules of `scope: all` need every mission read, whichever are reported on."""
        self._follow_fork()
        for _ in range(MOST_READINGS):
            deletions, intake = self._count_deletions(), Intake(self.policy, assume_complete=False, in_order=False)
            if intake.across:
                intake.across.vouch_for_acts(self._now_across())
            named = self._named(None if intake.across else missions)
            for mission in dict.fromkeys([*named, *(missions or ())]) or [None]:
                for item in self._evidence(mission):
                    intake.add(item)
            if intake.across and self._shared:
                with self._shared.lock:
                    remains = list(remains_of(self._shared.store))
                for line in remains:
                    intake.add(Record("", 0, line))
            if not intake.across or deletions == self._count_deletions():
                break
        else:
            raise StoreError("missions expire faster than they can be read here. Ask the service for the report.")
        report = report_on(
            intake, now=round((self._shared.store.database.now() if self._shared else time.time()) * MICROSECONDS)
        )
        return replace(report, missions=[one for one in report.missions if missions is None or one.mission in missions])

    def _count_deletions(self) -> int:
        if not (self._shared and self.policy.cross_mission_rules):
            return 0
        with self._shared.lock:
            return self._shared.store.shared.deletions().count

    def _now_across(self) -> int:
        """A time before which no further act will be stamped that the guard counts across missions."""
        if not self._across:
            return round(self._clock() * MICROSECONDS)
        self._across.lock()
        try:
            self._across.catch_up()
            return complete_until(self.policy, max(self._clock(), (self._across.state.stamps.last + 1) / MICROSECONDS))
        finally:
            self._across.unlock()

    def _evidence(self, mission: str | None) -> Iterator[Record | Missing]:
        """The mission's record, with a marker saying that it is complete up to now, or a hole where it is damaged."""
        damage: list[Damage] = []
        lines, now = self._decider(mission, is_kept=False).read_all(damage.append)
        yield from (Missing("", 0, mission, f"the record is damaged: {one.what}") for one in damage[:1])
        yield from (Record("", 0, line | {RECEIVED: received}) for line, received in lines)
        # A folder that a service shares may hold missions that no guard has had a part in.
        if not lines or any(map(_is_of_guard, (line for line, _ in lines))):
            said = {
                "acts": max((line.get(ORDER, 0) for line, _ in lines), default=0),
                "reported": [*self.policy.reported],
            }
            yield Record(
                "", 0, {"agent": SERVICE, "mission": mission, "time": now, "kind": GUARD, RECEIVED: now, **said}
            )

    def refusals(self, missions: Missions) -> list[Entry]:
        return self.listed(audit.refusals, missions)

    def reservations(self, missions: Missions) -> list[Decision]:
        held = audit.open_reservations(self.lines(missions))
        return [Decision(True, reservation=one["id"], agent=one["who"], mission=one.get("mission")) for one in held]

    def audit(self, missions: Missions) -> list[Entry]:
        return self.listed(audit.interventions, missions)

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
            return self._shared.store.mission_names(dormant=False)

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
            ledger = DiskLedger(self._shared, mission) if self._shared else MemoryLedger(self._on_note)
            decider = Decider(
                self.policy,
                mission,
                ledger,
                self._clock,
                partial(self._ask, mission) if self._ask else None,
                self._across,
                self._waits,
            )
            if is_kept:
                if self._shared and len(self._deciders) >= self._most_missions:
                    del self._deciders[next(iter(self._deciders))]
                self._deciders[mission] = decider
            return decider


def _is_of_guard(line: Line) -> bool:
    return ORDER in line or line["kind"] == GUARD or (is_summary(line) and "acts" in line["summary"])
