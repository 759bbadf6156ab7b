"""Decides one mission's acts, one at a time."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.event import GUARD, Event
from teamwatch.guard.bench import Objection
from teamwatch.guard.books import KEY, RESERVATION, UNAPPROVED, Books, is_same_act, merged
from teamwatch.guard.decision import Decision, Request
from teamwatch.guard.ledger import Ledger, Line, OnDamage
from teamwatch.guard.names import SENT_UNASKED, unknown_name
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.waiting import Ask, Waiting, is_only_too_soon
from teamwatch.policy import Policy
from teamwatch.policy.links import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.store import Deleted
from teamwatch.wording import HIDDEN, quote

LOOK_EVERY, ASK_EVERY = 0.005, 0.5
MOST_RESTAMPS = 3


class Desk:
    def __init__(
        self, policy: Policy, mission: str | None, ledger: Ledger, clock: Callable[[], float], ask: Ask | None
    ) -> None:
        self._policy, self._mission, self.ledger, self._clock, self._ask = policy, mission, ledger, clock, ask
        self._where = {} if mission is None else {"mission": mission}
        self._lock = threading.Lock()
        self._books = Books(policy)
        self._waiting = Waiting(self._books.reported.evidence) if self._books.reported else None
        self._is_spoilt = False

    def decide(self, request: Request) -> Decision:
        # As `turn`, without the cost of a generator.
        with self._lock:
            self.ledger.take_turn()
            try:
                self._catch_up()
                return self._conclude(request) if request.action in ("settle", "release") else self._decide(request)
            except BaseException:
                # An interruption may have fallen between the ledger and the books.
                self._is_spoilt = True
                raise
            finally:
                self.ledger.end_turn()

    @contextmanager
    def turn(self) -> Iterator[Books]:
        with self._lock:
            self.ledger.take_turn()
            try:
                self._catch_up()
                yield self._books
            except BaseException:
                self._is_spoilt = True
                raise
            finally:
                self.ledger.end_turn()

    def snapshot(self, on_damage: OnDamage) -> tuple[list[tuple[Line, float]], float]:
        """Every line that can be read, and a time before which no further act will be stamped."""
        with self._lock:
            self.ledger.take_turn()
            try:
                return list(self.ledger.everything(on_damage)), self._clock()
            finally:
                self.ledger.end_turn()

    def end(self) -> None:
        with self.turn():
            self.write(self._word(has_ended=True))

    def note(self, kind: str, **fields: object) -> Line:
        """A line of the guard's own. Call it with the mission locked."""
        stamps = self._books.stamps
        now = max(round(self._clock() * MICROSECONDS) + stamps.offset, stamps.last) / MICROSECONDS
        return {"agent": SERVICE, **self._where, "time": now, "kind": kind, **fields}

    def write(self, *notes: Line) -> None:
        """Call it with the mission locked."""
        self.ledger.append(*notes)
        for note in notes:
            self._books.take(note, note["time"])

    def _word(self, has_ended: bool = False) -> Line:
        """A marker saying that the record is complete up to now."""
        return self.note(GUARD, acts=self._books.count, reported=sorted(self._policy.reported), ended=has_ended)

    def _catch_up(self) -> None:
        if not self._is_spoilt:
            try:
                return self._take(self.ledger.unread())
            except Deleted:
                pass  # Its name starts afresh, and nothing of what it held counts any more.
        self._books = Books(self._policy)
        self._waiting = Waiting(self._books.reported.evidence) if self._books.reported else None
        return self._take(self.ledger.rewind())

    def _take(self, lines: Iterator[tuple[Line, float]]) -> None:
        self._is_spoilt = True
        for line, received in lines:
            self._books.take(line, received)
        self._books.settle()
        self._is_spoilt = False

    def _decide(self, request: Request) -> Decision:
        books, is_asking = self._books, request.action != "record"
        if request.key is not None and (earlier := self._earlier(request.agent, request.key)):
            reservation = earlier["id"] if earlier["agent"] == SERVICE else None
            if is_same_act(request, earlier, self.ledger.hider) and books.settled.get(reservation or "", 0) is not None:
                return self._allowed(request, earlier.get(ORDER), reservation, repeated=True)
            if is_asking:
                shown = HIDDEN if self._policy.private.fields else quote(request.key)
                return self._refuse(request, f"The idempotency key {shown} has been used for another act.")
        if is_asking and (cause := self._unfit(request)):
            return self._refuse(request, cause)
        if not books.is_declared:
            self.write(self._word())
        line, event, objections = self._judged(request)
        if is_asking and (event.flawed or any(one.rule.mode == "block" for one in objections)):
            self._retract(event)
            if event.flawed:
                return self._refuse(request, f"An argument cannot be read: {'; '.join(self._flaws(event))}.")
            worst = min((one for one in objections if one.rule.mode == "block"), key=lambda one: bool(one.doubts))
            return self._refuse(request, worst.reason, worst.rule.name)
        alerts = {one.rule.name: one.reason for one in objections}
        if request.key is not None and not self._earlier(request.agent, request.key):
            line[KEY] = request.key
        if request.action == "reserve":
            self._retract(event)
            note = self.note("@reserved", id=secrets.token_hex(12), who=request.agent, act=request.kind)
            self.write(note | {"fields": request.fields} | ({KEY: request.key} if KEY in line else {}))
            return self._allowed(request, None, note["id"], alerts=alerts)
        self.ledger.append(line)
        books.note_act(line, event)
        return self._allowed(request, event.place, alerts=alerts)

    def _earlier(self, agent: str, key: str) -> Line | None:
        """The line that was allowed under an idempotency key. A key that holds something private is stored hashed."""
        keys, hider = self._books.keys, self.ledger.hider
        return keys.get((agent, key)) or (keys.get((agent, hider.name(key))) if hider else None)

    def _conclude(self, request: Request) -> Decision:
        books, reservation = self._books, request.key or ""
        if reservation in books.settled:
            order = books.settled[reservation]
            if (order is None) == (request.action == "release"):
                return self._allowed(request, order, reservation, repeated=True)
            return self._refuse(request, f"The reservation has been {'released' if order is None else 'settled'}.")
        held = books.pending.get(reservation)
        if held is None or held["who"] != request.agent:
            return self._refuse(request, f"{quote(request.agent)} holds no such reservation in this mission.")
        if request.action == "release":
            self.write(self.note("@released", id=reservation))
            return self._allowed(request, None, reservation)
        # The act has happened, so whatever it cost is recorded.
        del books.pending[reservation]
        fields = merged(held["fields"], request.fields)
        line, event, objections = self._judged(Request("record", request.agent, held["act"], self._mission, fields))
        line[RESERVATION] = reservation
        self.ledger.append(line)
        books.note_act(line, event)
        return self._allowed(
            request, event.place, reservation, alerts={one.rule.name: one.reason for one in objections}
        )

    def _unfit(self, request: Request) -> str:
        books = self._books
        if books.closed_because:
            return books.closed_because
        if request.agent in books.ended:
            return f"{quote(request.agent)} has ended its part in this mission."
        return unknown_name(self._policy, request)

    def _judged(self, request: Request) -> tuple[Line, Event, list[Objection]]:
        """The act's line and event, with what speaks against it. The event is left on the benches."""
        books = self._books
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
                self._retract(event)
                time.sleep(LOOK_EVERY)
                self._take(self.ledger.unread())
                if is_too_soon:
                    (line, event), restamps, asked = self._stamped(request), restamps + 1, 0.0
                objections = self._objections(event, True)
        books.notices.take()
        is_unasked = request.action == "record" and request.kind not in SENT_UNASKED
        if is_unasked and (any(one.rule.mode == "block" for one in objections) or unknown_name(self._policy, request)):
            line[UNAPPROVED] = True
        return line, event, objections

    def _stamped(self, request: Request) -> tuple[Line, Event]:
        books = self._books
        reading, stamps = round(self._clock() * MICROSECONDS), books.stamps
        if adjustment := stamps.adjustment(reading):
            self.write(self.note(CLOCK, **adjustment))
        stamp = max(reading + stamps.offset, stamps.last + 1 + len(books.pending))
        line = {"agent": request.agent, **self._where, "time": stamp / MICROSECONDS, "kind": request.kind}
        line |= request.fields
        line[ORDER] = books.count + 1
        return line, books.event(line)

    def _objections(self, event: Event, counts_estimates: bool) -> list[Objection]:
        """An estimate can only count against an act: a reserved approval approves nothing."""
        books, objections = self._books, []
        if books.pending and counts_estimates and any(bench.judges(event.kind) for bench in books.benches):
            last = msgspec.structs.replace(event, place=event.place + len(books.pending))
            imagined = [*books.estimates(event.time), last]
            for bench in books.benches:
                for each in imagined:
                    bench.add(each)
                objections += bench.objections(last)
                for each in reversed(imagined):
                    bench.index.retract(each)
            objections = [one._replace(reason=f"{one.reason} That counts what is reserved.") for one in objections]
        for bench in books.benches:
            bench.add(event)
            objections = bench.objections(event) + objections
        if books.unapproved and not any(one.rule.mode == "block" for one in objections):
            objections += self._objections_without(list(books.unapproved.values()), event)
        return objections

    def _objections_without(self, unapproved: list[Event], event: Event) -> list[Objection]:
        """Likewise, an approval that nobody could have asked for must not be had by recording it."""
        objections = []
        for bench in (bench for bench in self._books.benches if bench.judges(event.kind)):
            for each in unapproved:
                bench.index.retract(each)
            objections += [one for one in bench.objections(event) if one.rule.mode == "block"]
            for each in unapproved:
                bench.index.add_one(each)
        return [
            one._replace(reason=f"{one.reason} That leaves out acts recorded against a rule.") for one in objections
        ]

    def _retract(self, event: Event) -> None:
        for bench in self._books.benches:
            bench.index.retract(event)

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
        if not self._books.is_declared and not self._books.closed_because:
            self.write(self._word())
        self.write(self.note("@refused", **act, rule=rule, reason=reason))
        return Decision(False, rule, reason, agent=request.agent, mission=self._mission)


def _open_doubts(objections: list[Objection]) -> list[object]:
    """None, if some blocking rule is certainly broken."""
    blocking = [one for one in objections if one.rule.mode == "block"]
    return [doubt for one in blocking for doubt in one.doubts] if all(one.doubts for one in blocking) else []
