"""Decides one mission's acts, one at a time."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.event import GUARD, Event
from teamwatch.guard import snapshot
from teamwatch.guard.decision import Decision, Request
from teamwatch.guard.ledger import Ledger, Line, OnDamage
from teamwatch.guard.objections import (
    SENT_UNASKED,
    Ask,
    AwaitedEvidence,
    Objection,
    is_only_too_soon,
    unknown_name,
    worded,
)
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.state import KEY, RESERVATION, UNAPPROVED, GuardState, is_same_act, merged
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.store import START, Deleted
from teamwatch.wording import HIDDEN, quote

LOOK_EVERY, ASK_EVERY = 0.005, 0.5
MOST_RESTAMPS = 3
LINES_TO_A_SNAPSHOT = 250
"""The fewest lines between snapshots. A large state is saved less often, to keep the cost per act constant."""
_WITH_RESERVED = " That counts what is reserved."
_WITHOUT_UNAPPROVED = " That leaves out acts recorded against a rule."


class Decider:
    def __init__(
        self, policy: Policy, mission: str | None, ledger: Ledger, clock: Callable[[], float], ask: Ask | None
    ) -> None:
        self._policy, self._mission, self.ledger, self._clock, self._ask = policy, mission, ledger, clock, ask
        self._where = {} if mission is None else {"mission": mission}
        self._lock = threading.Lock()
        self._is_stale = True
        """The state must be built again before it is used."""

    def _start_again(self) -> None:
        self._state = GuardState(self._policy, self.ledger.hider, self.ledger.keeps_snapshots)
        self._waiting = AwaitedEvidence(self._state.reported.mission) if self._state.reported else None
        self._unsaved, self._snapshot_due = 0, LINES_TO_A_SNAPSHOT

    def decide(self, request: Request) -> Decision:
        # As `locked`, without the cost of a generator.
        with self._lock:
            self.ledger.lock()
            try:
                self._catch_up()
                return self._conclude(request) if request.action in ("settle", "release") else self._decide(request)
            except BaseException:
                # An interruption may have fallen between the ledger and the state.
                self._is_stale = True
                raise
            finally:
                self.ledger.unlock()

    @contextmanager
    def locked(self) -> Iterator[GuardState]:
        with self._lock:
            self.ledger.lock()
            try:
                self._catch_up()
                yield self._state
            except BaseException:
                self._is_stale = True
                raise
            finally:
                self.ledger.unlock()

    def read_all(self, on_damage: OnDamage) -> tuple[list[tuple[Line, float]], float]:
        """Every line that can be read, and a time before which no further act will be stamped."""
        with self._lock:
            self.ledger.lock()
            try:
                return list(self.ledger.everything(on_damage)), self._clock()
            finally:
                self.ledger.unlock()

    def end(self) -> None:
        with self.locked():
            self.write(self._marker(has_ended=True))

    def note(self, kind: str, **fields: object) -> Line:
        """Builds a line that the guard itself produces, for `write`. Call it with the mission locked."""
        stamps = self._state.stamps
        now = max(round(self._clock() * MICROSECONDS) + stamps.offset, stamps.last) / MICROSECONDS
        return {"agent": SERVICE, **self._where, "time": now, "kind": kind, **fields}

    def write(self, *notes: Line) -> None:
        """Call it with the mission locked."""
        self.ledger.append(*notes)
        self._unsaved += len(notes)
        for note in notes:
            self._state.take(note, note["time"])

    def _marker(self, has_ended: bool = False) -> Line:
        """A marker saying that the record is complete up to now."""
        return self.note(GUARD, acts=self._state.count, reported=sorted(self._policy.reported), ended=has_ended)

    def _catch_up(self) -> None:
        try:
            if self._is_stale:
                self._load()
            else:
                self._take(self.ledger.unread())
        except Deleted:
            # Its name starts afresh, and nothing of what it held counts any more.
            self._start_again()
            self._take(self.ledger.rewind())
        if self._state.needs_replay:
            self._start_again()
            self._take(self.ledger.rewind())
        if self._state.act_lines is not None and self._unsaved >= self._snapshot_due:
            self._save()
        elif self._state.driver.is_worth_compacting:
            self._state.compact()

    def _load(self) -> None:
        self._start_again()
        position, body = self.ledger.load_snapshot() or (START, b"")
        if body and not snapshot.restore(self._state, body):
            self._start_again()
            position = START
        self._schedule_snapshot()
        self._take(self.ledger.rewind(position), compacts=True)

    def _save(self) -> None:
        state = self._state
        state.compact()
        # Where the rules need most acts, reading a snapshot would take as long as reading the record.
        if snapshot.can_save(state) and state.driver.dropped >= state.driver.index.event_count:
            self.ledger.save_snapshot(snapshot.save(state))
        self._schedule_snapshot()

    def _schedule_snapshot(self) -> None:
        state = self._state
        size = state.driver.index.event_count + len(state.settled) + sum(map(len, state.keys.values()))
        self._unsaved, self._snapshot_due = 0, max(LINES_TO_A_SNAPSHOT, size // 4)

    def _take(self, lines: Iterator[tuple[Line, float]], compacts: bool = False) -> None:
        """With `compacts`, a long record is never all in memory."""
        state, self._is_stale = self._state, True
        for line, received in lines:
            state.take(line, received)
            self._unsaved += 1
            if compacts and not (self._unsaved % 1_000 or state.needs_replay) and state.driver.is_worth_compacting:
                state.settle()
                state.compact()
        state.settle()
        self._is_stale = False

    def _decide(self, request: Request) -> Decision:
        state, is_asking = self._state, request.action != "record"
        if request.key is not None and (earlier := state.earlier(request.agent, request.key)):
            reservation = earlier["id"] if earlier["agent"] == SERVICE else None
            if is_same_act(request, earlier, self.ledger.hider) and state.settled.get(reservation or "", 0) is not None:
                return self._allowed(request, earlier.get(ORDER), reservation, repeated=True)
            if is_asking:
                shown = HIDDEN if self._policy.private.fields else quote(request.key)
                return self._refuse(request, f"The idempotency key {shown} has been used for another act.")
        if is_asking and (cause := self._unfit(request)):
            return self._refuse(request, cause)
        if not state.is_declared:
            self.write(self._marker())
        line, event, objections = self._judged(request)
        if is_asking and (event.flawed or any(one.rule.mode == "block" for one in objections)):
            self._roll_back(event)
            if event.flawed:
                return self._refuse(request, f"An argument cannot be read: {'; '.join(self._flaws(event))}.")
            worst = min((one for one in objections if one.rule.mode == "block"), key=lambda one: bool(one.doubts))
            return self._refuse(request, worst.reason, worst.rule.name)
        alerts = {one.rule.name: one.reason for one in objections}
        if request.key is not None and not state.earlier(request.agent, request.key):
            line[KEY] = request.key
        if request.action == "reserve":
            self._roll_back(event)
            note = self.note("@reserved", id=secrets.token_hex(12), who=request.agent, act=request.kind)
            self.write(note | {"fields": request.fields} | ({KEY: request.key} if KEY in line else {}))
            return self._allowed(request, None, note["id"], alerts=alerts)
        self.ledger.append(line)
        self._unsaved += 1
        state.note_act(line, event)
        return self._allowed(request, event.place, alerts=alerts)

    def _conclude(self, request: Request) -> Decision:
        state, reservation = self._state, request.key or ""
        if reservation in state.settled:
            order = state.settled[reservation]
            if (order is None) == (request.action == "release"):
                return self._allowed(request, order, reservation, repeated=True)
            return self._refuse(request, f"The reservation has been {'released' if order is None else 'settled'}.")
        held = state.pending.get(reservation)
        if held is None or held["who"] != request.agent:
            return self._refuse(request, f"{quote(request.agent)} holds no such reservation in this mission.")
        if request.action == "release":
            self.write(self.note("@released", id=reservation))
            return self._allowed(request, None, reservation)
        # The act has happened, so whatever it cost is recorded.
        del state.pending[reservation]
        fields = merged(held["fields"], request.fields)
        line, event, objections = self._judged(Request("record", request.agent, held["act"], self._mission, fields))
        line[RESERVATION] = reservation
        self.ledger.append(line)
        self._unsaved += 1
        state.note_act(line, event)
        return self._allowed(
            request, event.place, reservation, alerts={one.rule.name: one.reason for one in objections}
        )

    def _unfit(self, request: Request) -> str:
        state = self._state
        if state.closed_because:
            return state.closed_because
        if request.agent in state.ended:
            return f"{quote(request.agent)} has ended its part in this mission."
        return unknown_name(self._policy, request)

    def _judged(self, request: Request) -> tuple[Line, Event, list[Objection]]:
        """The act's line and event, with what speaks against it. The drivers still hold the event."""
        state = self._state
        line, event = self._stamped(request)
        objections = self._objections(event, request.action != "record")
        if objections and self._waiting and request.action != "record" and not event.flawed:
            deadline = time.monotonic() + (self._policy.silence + self._policy.skew) / MICROSECONDS
            asked, restamps = 0.0, 0
            while time.monotonic() < deadline and (doubts := _open_doubts(objections)):
                awaited = self._waiting.awaited(doubts)
                is_too_soon = is_only_too_soon(doubts) and restamps < MOST_RESTAMPS
                if not (awaited or is_too_soon):
                    break
                if awaited and self._ask and time.monotonic() - asked > ASK_EVERY:
                    asked, after = time.monotonic(), (event.time + self._policy.skew + 1) / MICROSECONDS
                    self._ask([hole.agent for hole in awaited if isinstance(hole.agent, str)], after)
                self._roll_back(event)
                time.sleep(LOOK_EVERY)
                self._take(self.ledger.unread())
                if is_too_soon:
                    (line, event), restamps, asked = self._stamped(request), restamps + 1, 0.0
                objections = self._objections(event, True)
        state.notices.take()
        is_unasked = request.action == "record" and request.kind not in SENT_UNASKED
        if is_unasked and (any(one.rule.mode == "block" for one in objections) or unknown_name(self._policy, request)):
            line[UNAPPROVED] = True
        return line, event, objections

    def _stamped(self, request: Request) -> tuple[Line, Event]:
        state = self._state
        reading, stamps = round(self._clock() * MICROSECONDS), state.stamps
        if adjustment := stamps.adjustment(reading):
            self.write(self.note(CLOCK, **adjustment))
        stamp = max(reading + stamps.offset, stamps.last + 1 + len(state.pending))
        line = {"agent": request.agent, **self._where, "time": stamp / MICROSECONDS, "kind": request.kind}
        line |= request.fields
        line[ORDER] = state.count + 1
        return line, state.event(line)

    def _objections(self, event: Event, counts_estimates: bool) -> list[Objection]:
        """An estimate can only count against an act: a reserved approval approves nothing."""
        state, objections = self._state, []
        drivers = [driver for driver in state.drivers if driver.has_rules_on(event.kind)]
        if state.pending and counts_estimates and drivers:
            last = msgspec.structs.replace(event, place=event.place + len(state.pending))
            estimates = state.estimates(event.time)
            for driver in drivers:
                for estimate in estimates:
                    driver.add(estimate)
                objections += [worded(one, driver.mission, _WITH_RESERVED) for one in driver.decide(last)]
                for imagined in (last, *reversed(estimates)):
                    driver.roll_back(imagined)
        for driver in state.drivers:
            if found := driver.decide(event):
                objections = [worded(one, driver.mission) for one in found] + objections
        # Likewise, an approval that nobody could have asked for must not be had by recording it.
        if state.unapproved and not any(one.rule.mode == "block" for one in objections):
            for driver in drivers:
                found = [one for one in driver.objections(event, state.unapproved.values()) if one.rule.mode == "block"]
                objections += [worded(one, driver.mission, _WITHOUT_UNAPPROVED) for one in found]
        return objections

    def _roll_back(self, event: Event) -> None:
        for driver in self._state.drivers:
            driver.roll_back(event)

    def _flaws(self, event: Event) -> Iterator[str]:
        for slot in event.value_slots:
            for flaw in getattr(getattr(event, slot), "why", ()):
                yield flaw.message.replace(f" of {event.label()}", "", 1).rpartition("; ")[0]

    def _allowed(
        self,
        request: Request,
        order: int | None,
        reservation: str | None = None,
        repeated: bool = False,
        alerts: dict[str, str] | None = None,
    ) -> Decision:
        return Decision(True, None, "", order, alerts or {}, repeated, reservation, request.agent, self._mission)

    def _refuse(self, request: Request, reason: str, rule: str | None = None) -> Decision:
        act = {"who": request.agent, "act": request.kind or request.action, "fields": request.fields}
        if not self._state.is_declared and not self._state.closed_because:
            self.write(self._marker())
        self.write(self.note("@refused", **act, rule=rule, reason=reason))
        return Decision(False, rule, reason, agent=request.agent, mission=self._mission)


def _open_doubts(objections: list[Objection]) -> list[object]:
    """The blocking rules' doubts. Empty if one of those rules is certainly broken, since waiting cannot help."""
    blocking = [one for one in objections if one.rule.mode == "block"]
    return [doubt for one in blocking for doubt in one.doubts] if all(one.doubts for one in blocking) else []
