"""Decides one mission's acts, one at a time."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from teamwatch.evidence.acts import APPROVAL, ORDER
from teamwatch.evidence.event import GUARD, Event
from teamwatch.evidence.hidden import Hidden
from teamwatch.guard import approvals, snapshot
from teamwatch.guard.cross_mission import CrossMissionDecider
from teamwatch.guard.decision import Decision, Request
from teamwatch.guard.ledger import Ledger, Line, OnDamage
from teamwatch.guard.objections import (
    MODEL_CALL,
    SENT_UNASKED,
    Ask,
    AwaitedEvidence,
    Objection,
    is_only_too_soon,
    objections_to,
    unknown_name,
)
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.state import KEY, RECORDED, RESERVATION, UNAPPROVED, GuardState, is_same_act, merged
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.tools import CALL
from teamwatch.store import START, Deleted
from teamwatch.wording import HIDDEN, quote

LOOK_EVERY, ASK_EVERY = 0.005, 0.5
MOST_RESTAMPS = 3
_NOBODY_TO_ASK = " Nobody can be asked here, so a person has to do it."


class Decider:
    def __init__(
        self,
        policy: Policy,
        mission: str | None,
        ledger: Ledger,
        clock: Callable[[], float],
        ask: Ask | None,
        across: CrossMissionDecider | None = None,
        waits: bool = True,
    ) -> None:
        """With `ask` it can ask agents for heartbeats. Unless it `waits`, it decides on the evidence that it has."""
        self._policy, self._mission, self.ledger, self._clock, self._ask = policy, mission, ledger, clock, ask
        self._across, self._holds_across, self._waits = across, False, waits
        self._where = {} if mission is None else {"mission": mission}
        self.mutex = threading.RLock()
        self.is_stale = True
        """The state must be built again before it is used."""

    def _start_again(self) -> None:
        self._state = GuardState(self._policy, self.ledger.hider, self.ledger.keeps_snapshots)
        self._waiting = AwaitedEvidence(self._state.reported.mission) if self._state.reported else None
        self._unsaved, self._snapshot_due = 0, snapshot.FEWEST_LINES

    def decide(self, request: Request) -> Decision:
        # As `locked`, without the cost of a generator.
        with self.mutex:
            self.ledger.lock()
            try:
                self._catch_up()
                if request.action == "resume":
                    return self._resume(request.key or "", request)
                return self._conclude(request) if request.action in ("settle", "release") else self._decide(request)
            except BaseException:
                self._distrust_state()
                raise
            finally:
                self._unlock()

    def decide_together(self, requests: Sequence[Request], asker: str | None = None) -> Decision:
        """One agent's acts, each judged after those before it. All are recorded, or none.

        Unknown values are left to the rules. Acts that need a person are refused, unless an `asker` will put them to
        one. They then count at once as approved by that name, and the decision has the `rule` and `reason` to show.
        """
        with self.locked() as state:
            for request in requests:
                if request.action != "record" and (cause := self._unfit(request, may_be_undeclared=CALL)):
                    return self._refuse(request, cause)
            if not state.is_declared:
                self.write(self._marker())
            if self._across and any(self._across.concerns(request.kind) for request in requests):
                self._lock_across()
            before, tried = (state.count, state.stamps.last), list[tuple[Line, Event, list[Objection]]]()
            for request in requests:
                tried.append(self._judged(request))
                line, event, objections = tried[-1]
                state.count, state.stamps.last = event.place, event.time
                against = [one for one in objections if one.refuses or (one.asks and asker is None)]
                if against and request.action != "record":
                    for _, event, _ in reversed(tried):
                        self._roll_back(event)
                    state.count, state.stamps.last = before
                    worst = min(against, key=lambda one: (one.rule.mode != "stop", one.asks, bool(one.doubts)))
                    reason = worst.reason + _NOBODY_TO_ASK * worst.asks
                    return self._refuse(request, reason, worst.rule.name, worst.rule.mode == "stop" and not worst.asks)
                if (rules := [one.rule.name for one in objections if one.asks]) and request.action != "record":
                    line[APPROVAL] = {"id": "", "by": asker, "rules": list(dict.fromkeys(rules))}
            self._append(*((line, event) for line, event, _ in tried))
            asking = [one for line, _, objections in tried for one in objections if one.asks and APPROVAL in line]
            others = [one for _, _, objections in tried for one in objections if one not in asking]
            allowed = self._allowed(requests[0], tried[0][0], tried[0][1].place, objections=others)
            reason = " ".join({one.rule.name: one.reason for one in reversed(asking)}.values())
            rule, stamp = asking[0].rule.name if asking else None, tried[-1][0]["time"]
            return msgspec.structs.replace(allowed, rule=rule, reason=reason, time=stamp)

    @contextmanager
    def locked(self) -> Iterator[GuardState]:
        with self.mutex:
            self.ledger.lock()
            try:
                self._catch_up()
                yield self._state
            except BaseException:
                self._distrust_state()
                raise
            finally:
                self._unlock()

    def _distrust_state(self) -> None:
        """An interruption may have fallen between the ledger and the state."""
        self.is_stale = True
        if self._across and self._holds_across:
            self._across.is_stale = True

    def _lock_across(self) -> CrossMissionDecider:
        """It is taken after the mission's lock, and held until that is let go."""
        assert self._across
        if not self._holds_across:
            self._across.lock()
            self._holds_across = True
            self._across.catch_up()
        return self._across

    def _unlock(self) -> None:
        try:
            if self._across and self._holds_across:
                self._holds_across = False
                self._across.unlock()
        finally:
            self.ledger.unlock()

    def read_all(self, on_damage: OnDamage) -> tuple[list[tuple[Line, float]], float]:
        """Every line that can be read, and a time before which no further act will be stamped."""
        with self.mutex:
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
        return {"agent": SERVICE, **self._where, "time": self.now(), "kind": kind, **fields}

    def now(self) -> float:
        """The mission's time. Call it with the mission locked."""
        stamps = self._state.stamps
        # A refusal must not seem to come before the acts of other missions that caused it.
        across = self._across.state.stamps.last if self._across and self._holds_across else stamps.last
        return max(round(self._clock() * MICROSECONDS) + stamps.offset, stamps.last, across) / MICROSECONDS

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
            if self.is_stale:
                self._load()
            else:
                self._take(self.ledger.unread())
        except Deleted:
            # Its name starts afresh, or a summary now stands for the lines that were next to be read.
            self._start_again()
            self._take(self.ledger.rewind())
        if self._state.needs_replay:
            self._start_again()
            self._take(self.ledger.rewind())
        if self._unsaved >= self._snapshot_due and self.ledger.keeps_snapshots:
            self._follow_expiry()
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

    def _follow_expiry(self) -> None:
        """So that the state of a mission that never ends grows no more than its record."""
        if (before := self.ledger.expired_before()) <= self._state.expired_before:
            return
        if self._state.reported:
            self._load()  # It keeps every line that it has read.
        else:
            self._state.forget_before(int(before))

    def _save(self) -> None:
        if self._state.act_lines is None:
            if self._state.driver.is_worth_compacting:
                self._state.compact()
        elif body := snapshot.save(self._state):
            self.ledger.save_snapshot(body)
        self._schedule_snapshot()

    def _schedule_snapshot(self) -> None:
        self._unsaved, self._snapshot_due = 0, snapshot.lines_to_next(self._state)

    def _take(self, lines: Iterator[tuple[Line, float]], compacts: bool = False) -> None:
        """With `compacts`, a long record is never all in memory."""
        state, self.is_stale = self._state, True
        for line, received in lines:
            state.take(line, received)
            self._unsaved += 1
            if compacts and not (self._unsaved % 1_000 or state.needs_replay) and state.driver.is_worth_compacting:
                state.settle()
                state.compact()
        state.settle()
        self.is_stale = False

    def _decide(self, request: Request) -> Decision:
        state = self._state
        if request.kind == MODEL_CALL and request.action == "attempt" and MODEL_CALL not in self._policy.events:
            # An integration that does not have the policy asks before each model call, and this policy has no say.
            request = msgspec.structs.replace(request, action="record")
        if request.key is not None and (earlier := state.earlier(request.agent, request.key)):
            name = earlier["id"] if earlier["agent"] == SERVICE else None
            is_same = is_same_act(request, earlier, self.ledger.hider)
            if is_same and name and earlier["kind"] == "@asked":
                has_expired = name not in state.asked or state.asked[name]["expires"] <= self.now()
                return self._try(request) if has_expired else self._resume(name, request)
            if is_same and state.settled.get(name or "", 0) is not None:
                return self._allowed(request, earlier, earlier.get(ORDER), name, repeated=True)
            if request.action != "record":
                shown = HIDDEN if self._policy.private.fields else quote(request.key)
                return self._refuse(request, f"The idempotency key {shown} has been used for another act.")
            request = msgspec.structs.replace(request, key=None)
        return self._try(request)

    def _try(self, request: Request, approved: Line | None = None) -> Decision:
        """`approved` is the request for this act, if a person has said yes to it."""
        state = self._state
        if request.action != "record" and (cause := self._unfit(request)):
            return self._refuse(request, cause)
        if not state.is_declared:
            self.write(self._marker())
        line, event, objections = self._judged(request)
        if request.action != "record" and (objections or event.flawed):
            asking = [one for one in objections if one.asks]
            if (refusal := self._refusal(request, event, objections)) is not None:
                return refusal
            if asking and not (approved and approvals.covers(approved, asking)):
                self._roll_back(event)
                return self._ask_person(request, asking, approved)
            objections = [one for one in objections if not one.asks]
        extras: Line = {} if request.key is None else {KEY: request.key}
        if approved:
            extras[APPROVAL] = {"id": approved["id"], "by": approved["answer"]["by"], "rules": approved["rules"]}
        if request.action == "reserve":
            self._roll_back(event)
            note = self.note("@reserved", id=secrets.token_hex(12), who=request.agent, act=request.kind)
            self.write(note | {"fields": request.fields} | extras)
            return self._allowed(request, extras, None, note["id"], objections=objections)
        line |= extras
        self._append((line, event))
        return self._allowed(request, line, event.place, objections=objections)

    def _refusal(self, request: Request, event: Event, objections: list[Objection]) -> Decision | None:
        """An argument that cannot be read is put to a person only if a rule says to ask where it cannot tell."""
        refusing = [one for one in objections if one.refuses]
        is_unreadable = event.flawed and not any(one.asks and one.rule.blocks for one in objections)
        flaws = list(self._flaws(event)) if is_unreadable else []
        if not (refusing or flaws):
            return None
        self._roll_back(event)
        stop = any(one.rule.mode == "stop" for one in refusing)
        if flaws:
            return self._refuse(request, f"An argument cannot be read: {'; '.join(flaws)}.", stop=stop)
        worst = min(refusing, key=lambda one: (one.rule.mode != "stop", bool(one.doubts)))
        return self._refuse(request, worst.reason, worst.rule.name, stop)

    def _append(self, *acts: tuple[Line, Event]) -> None:
        lines = [line for line, _ in acts]
        self.ledger.append(*lines)
        self._unsaved += len(acts)
        for line, event in acts:
            self._state.note_act(line, event)
        if self._across and self._holds_across:
            self._across.commit(lines, self.ledger.last_written)

    def _ask_person(self, request: Request, asking: list[Objection], before: Line | None) -> Decision:
        now = self.now()
        if (
            len(self._state.asked) >= approvals.MOST_PENDING
            and len(approvals.unanswered(self._state, now)) >= approvals.MOST_PENDING
        ):
            return self._refuse(
                request, f"{approvals.MOST_PENDING:,} acts of this mission are waiting for approval already."
            )
        expires = round(now + self._policy.approvals_expire / MICROSECONDS, 6)
        note = self.note("@asked", **approvals.question(request, asking, expires, before["id"] if before else None))
        self.write(note | ({} if request.key is None else {KEY: request.key}))
        return self._pending(note)

    def _pending(self, asked: Line) -> Decision:
        rule, reason = asked["rules"][0], asked["reason"]
        return Decision(False, rule, reason, agent=asked["who"], mission=self._mission, pending=asked["id"])

    def _resume(self, name: str, request: Request) -> Decision:
        """The request is a `resume`, which may name no agent, or the same act again under its idempotency key."""
        asked = self._state.asked.get(name)
        asked = asked if asked and request.agent in ("", asked["who"]) else None
        if asked and request.action == "resume":
            request = Request(
                asked["action"], asked["who"], asked["act"], self._mission, asked["fields"], asked.get(KEY)
            )
        if asked and (outcome := asked.get("outcome")):
            if self._state.settled.get(reservation := outcome.get("reservation"), 0) is None:
                return Decision(
                    False, None, "The reservation has been released.", agent=request.agent, mission=self._mission
                )
            return self._allowed(request, {APPROVAL: asked["answer"]}, outcome.get("order"), reservation, repeated=True)
        if cause := approvals.why_closed(asked, name, self.now()):
            return Decision(
                False, asked["rules"][0] if asked else None, cause, agent=request.agent, mission=self._mission
            )
        assert asked
        return (
            self._try(msgspec.structs.replace(request, resumes=name), asked)
            if "answer" in asked
            else self._pending(asked)
        )

    def _conclude(self, request: Request) -> Decision:
        state, reservation = self._state, request.key or ""
        if reservation in state.settled:
            order = state.settled[reservation]
            if (order is None) == (request.action == "release"):
                return self._allowed(request, {}, order, reservation, repeated=True)
            return self._refuse(request, f"The reservation has been {'released' if order is None else 'settled'}.")
        held = state.reservations.get(reservation)
        if held is None or held["who"] != request.agent:
            return self._refuse(request, f"{quote(request.agent)} holds no such reservation in this mission.")
        if request.action == "release":
            self.write(self.note("@released", id=reservation))
            return self._allowed(request, {}, None, reservation)
        # The act has happened, so whatever it cost is recorded.
        del state.reservations[reservation]
        fields = merged(held["fields"], request.fields)
        approval = held.get(APPROVAL) if approvals.stays_within(fields, held["fields"]) else None
        settled = Request("record", request.agent, held["act"], self._mission, fields)
        line, event, objections = self._judged(settled, approval["rules"] if approval else ())
        line |= {RESERVATION: reservation} | ({APPROVAL: approval} if approval else {})
        self._append((line, event))
        return self._allowed(request, line, event.place, reservation, objections=objections)

    def _unfit(self, request: Request, may_be_undeclared: str = "") -> str:
        state = self._state
        if state.closed_because:
            return state.closed_because
        if request.agent in state.ended:
            return f"{quote(request.agent)} has ended its part in this mission."
        return unknown_name(self._policy, request, may_be_undeclared)

    def _judged(self, request: Request, approved: Collection[str] = ()) -> tuple[Line, Event, list[Objection]]:
        """The act's line and event, with what speaks against it. The drivers still hold the event."""
        is_attempt = request.action != "record"
        is_across = self._across is not None and self._across.concerns(request.kind)
        may_wait = (
            is_attempt
            and self._waits
            and self._state.reported is not None
            and self._state.reported.has_rules_on(request.kind)
        )
        if is_across and not may_wait:
            self._lock_across()
        line, event = self._stamped(request)
        objections = objections_to(self._state, event, is_attempt)
        if objections and may_wait and not event.flawed:
            line, event, objections = self._after_waiting(request, line, event, objections)
        if is_across:
            # Other missions must not queue behind a wait for heartbeats, so in that case it is locked only now.
            objections += self._lock_across().objections_to(event, self._mission, is_attempt)
        self._state.notices.take()
        if approved:
            objections = [one for one in objections if not (one.asks and one.rule.name in approved)]
        is_unasked = not is_attempt and request.kind not in SENT_UNASKED
        if is_unasked:
            line[RECORDED] = True
        if is_unasked and (any(one.rule.mode != "alert" for one in objections) or unknown_name(self._policy, request)):
            line[UNAPPROVED] = True
        return line, event, objections

    def _after_waiting(
        self, request: Request, line: Line, event: Event, objections: list[Objection]
    ) -> tuple[Line, Event, list[Objection]]:
        """Judges the act again while reported evidence that would settle it may be on its way."""
        assert self._waiting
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
            objections = objections_to(self._state, event, True)
        return line, event, objections

    def _stamped(self, request: Request) -> tuple[Line, Event]:
        state, reading = self._state, round(self._clock() * MICROSECONDS)
        stamp = self._next_stamp(state, reading)
        if self._across and self._holds_across:
            stamp = max(stamp, self._next_stamp(self._across.state, reading, scope="all"))
        line = {"agent": request.agent, **self._where, "time": stamp / MICROSECONDS, "kind": request.kind}
        line |= request.fields
        line[ORDER] = state.count + 1
        return line, state.event(line)

    def _next_stamp(self, state: GuardState, reading: int, **scope: str) -> int:
        if adjustment := state.stamps.adjustment(reading):
            self.write(self.note(CLOCK, **adjustment, **scope))
            state.stamps.adjust(adjustment)
        return max(reading + state.stamps.offset, state.earliest_stamp)

    def remaining(self, rule: Rule, request: Request) -> Any:
        """What is certainly left of the rule's limit for such an act. See `Driver.remaining`."""
        with self.locked() as state:
            state = self._lock_across().state if rule.scope == "all" else state
            reading = round(self._clock() * MICROSECONDS)
            offset = (state.stamps.adjustment(reading) or {"offset": state.stamps.offset})["offset"]
            stamp, order = max(reading + offset, state.earliest_stamp), state.count + len(state.reservations) + 1
            act = {"agent": request.agent, "kind": request.kind, "time": stamp / MICROSECONDS, ORDER: order}
            probe = state.event(request.fields | act)
            state.notices.take()
            [driver] = [one for one in state.drivers if one.has_rule(rule)]
            with state.with_estimates([driver], probe.time):
                with_reserved = driver.remaining(rule, probe)
            return min(
                with_reserved, driver.remaining(rule, probe, state.unapproved.values()), driver.remaining(rule, probe)
            )

    def _roll_back(self, event: Event) -> None:
        self._state.roll_back(event)
        if self._across and self._holds_across and self._across.concerns(event.kind):
            self._across.roll_back()

    def _flaws(self, event: Event) -> Iterator[str]:
        """A private value that comes back from the record is hidden, and was read when it first came."""
        for value in (getattr(event, slot) for slot in event.value_slots):
            for flaw in () if isinstance(value, Hidden) else getattr(value, "why", ()):
                yield flaw.message.replace(f" of {event.label()}", "", 1).rpartition("; ")[0]

    def _allowed(
        self,
        request: Request,
        line: Line,
        order: int | None,
        reservation: str | None = None,
        repeated: bool = False,
        objections: Sequence[Objection] = (),
    ) -> Decision:
        alerts = {one.rule.name: one.reason for one in objections}
        notices = list({one.rule.name: one.reason for one in objections if one.rule.notice}.values()) if alerts else []
        by = line[APPROVAL]["by"] if APPROVAL in line else None
        where = request.agent, self._mission
        return Decision(True, None, "", order, alerts, repeated, reservation, *where, approved_by=by, notices=notices)

    def _refuse(self, request: Request, reason: str, rule: str | None = None, stop: bool = False) -> Decision:
        act = {"who": request.agent, "act": request.kind or request.action, "fields": request.fields}
        if not self._state.is_declared and not self._state.closed_because:
            self.write(self._marker())
        act |= {"resumes": request.resumes} if request.resumes else {}
        self.write(self.note("@refused", **act, action=request.action, rule=rule, reason=reason))
        return Decision(False, rule, reason, agent=request.agent, mission=self._mission, stop=stop)


def _open_doubts(objections: list[Objection]) -> list[object]:
    """The blocking rules' doubts. Empty if one of those rules is certainly broken, since waiting cannot help."""
    if any(one.refuses and not one.doubts for one in objections):
        return []
    return [doubt for one in objections if one.rule.mode != "alert" for doubt in one.doubts]
