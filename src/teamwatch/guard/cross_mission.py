"""Decides acts under the rules of `scope: all`.

Its state is derived from the missions' own records, and adds nothing to them. To it, the acts that those rules read
are one numbered stream, in the order of their stamps. An act is stamped, judged and stored under one lock, which all
processes share, so that order is the order in which they were decided.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from teamwatch.evidence.acts import CORRECTED, ORDER, corrected_act
from teamwatch.evidence.event import Event
from teamwatch.evidence.lines import MISSING
from teamwatch.evidence.remains import ANY_KIND, DROPPED, KEPT, OF, Reduction, dropped_holes, token_of, widened
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.summary import unfolded
from teamwatch.evidence.times import read_stamp
from teamwatch.evidence.unread import read_missing
from teamwatch.evidence.values import MAYBE, Flaw
from teamwatch.fabric.naming import encode_line
from teamwatch.guard import snapshot
from teamwatch.guard.ledger import Line
from teamwatch.guard.objections import Objection, objections_to
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.state import RESERVATION, UNAPPROVED, GuardState
from teamwatch.guard.whole_record import Received, WholeRecord
from teamwatch.hiding import Hider
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import SERVICE, kinds_read
from teamwatch.policy.numbers import MICROSECONDS, to_seconds
from teamwatch.store import Unverified

# An agent is told why it is refused, and must learn nothing of another conversation from that.
_ELSEWHERE = Flaw(None, "an earlier act has a value that is not known; the guard's report says which")
_UNGUARDED = "events that the rule reads reached the record without passing the guard"
_DAMAGED = "the record of a mission is damaged or incomplete; the guard's report says which"


def guarded_kinds(policy: Policy) -> set[str]:
    """Those that go through the guard, and that a rule of `scope: all` reads."""
    return kinds_read(policy.cross_mission_rules) - policy.reported - policy.service_kinds


def complete_until(policy: Policy, now: float) -> int:
    """The stamp before which all such acts are stored, if the lock was free at some moment since `now`.

    An act that waits for heartbeats is stamped before it takes the lock.
    """
    return round(now * MICROSECONDS) - (policy.silence + policy.skew + MICROSECONDS if policy.reported else 0)


def is_read(policy: Policy, kinds: set[str], kind: str) -> bool:
    return kind in kinds or (kind not in policy.events and not policy.spellings.kinds_like(kind).isdisjoint(kinds))


class CrossMissionState(GuardState):
    def __init__(self, policy: Policy, hider: Hider | None, keeps_snapshots: bool) -> None:
        super().__init__(policy, hider, keeps_snapshots)
        self.reduction = Reduction(policy, schema_of(policy).slots)
        self._reaches = self.driver.reaches
        self._has_new_gaps = False

    @staticmethod
    def rules_of(policy: Policy) -> list[Rule]:
        return policy.cross_mission_rules

    @property
    def is_worth_saving(self) -> bool:
        """Without a snapshot, every mission has to be read."""
        return True

    def event(self, line: Line) -> Event:
        return self.reduction.of_event(super().event(line), lambda _: _ELSEWHERE, mission=line.get(OF))

    def stored(self, line: Line) -> bytes:
        line = self._hider.line(line) if self._hider else line
        if line["agent"] == SERVICE:
            fields = {"fields": self.reduction.of_line(line["act"], line["fields"])} if "fields" in line else {}
            return encode_line(line | fields)
        own = {name: line[name] for name in ("agent", "kind", "time", ORDER, OF)}
        return encode_line(own | self.reduction.of_line(line["kind"], line))

    def in_sequence(self, act: Line, stamp: int) -> Line:
        """A mission's act, as the next one of the stream."""
        own = {"agent": act["agent"], "kind": act["kind"], "time": to_seconds(stamp), ORDER: self.count + 1}
        own[OF] = act.get(OF) or token_of(act.get("mission"))
        return {name: value for name, value in act.items() if name[:1] != "@" or name in (UNAPPROVED, MAYBE)} | own

    def take_act(self, act: Line) -> None:
        """One whose stamp falls behind was stored late. It was done only after that, so it counts from now."""
        self.reservations.pop(act.get(RESERVATION, ""), None)
        self.take(self.in_sequence(act, max(read_stamp(act["time"], 1), self.stamps.last + 1)), 0)

    def take(self, line: Line, received: float) -> None:
        if line["kind"] != DROPPED:
            super().take(line, received)
            return
        name = f"{line['act']} {line.get('cause')}"
        self.gaps[name] = widened(self.gaps.get(name), line)
        self._has_new_gaps = True

    def settle(self) -> None:
        if self._has_new_gaps:
            self._file_gaps()

    def compact(self) -> None:
        self._file_gaps()
        super().compact()

    def _file_gaps(self) -> None:
        """Leaves out those that no window can reach any more, since any hole makes every decision slower."""
        holes = [
            hole
            for gap in self.gaps.values()
            for hole in dropped_holes(self.policy, gap)
            if any(hole.may_hold(kind) and hole.hi + back >= self.stamps.last for kind, back in self._reaches.items())
        ]
        self.driver.mission.set_holes(holes)
        self.driver.apply()
        self._has_new_gaps = False


class CrossMissionDecider:
    def __init__(self, policy: Policy, record: WholeRecord, hider: Hider | None, keeps_snapshots: bool) -> None:
        self._policy, self._record, self._hider, self._keeps_snapshots = policy, record, hider, keeps_snapshots
        self._kinds, self._lock = guarded_kinds(policy), threading.RLock()
        self._tried: list[tuple[Event, int]] = []
        """The acts that are being decided, each with the state's last stamp before it."""
        self._unsaved, self._snapshot_due = 0, snapshot.FEWEST_LINES
        self.is_stale = True
        """The state must be built again before it is used."""

    def concerns(self, kind: str) -> bool:
        return is_read(self._policy, self._kinds, kind)

    def lock(self) -> None:
        self._lock.acquire()
        try:
            self._record.lock()
        except BaseException:
            self._lock.release()
            raise

    def unlock(self) -> None:
        try:
            self._record.unlock()
        finally:
            self._lock.release()

    def objections_to(self, event: Event, mission: str | None, counts_estimates: bool) -> list[Objection]:
        """The act is held until `commit` or `roll_back`."""
        state = self.state
        stamp = max(event.time, state.earliest_stamp)
        where = {"place": state.count + 1, "mission": token_of(mission), "time": stamp, "lo": stamp, "hi": stamp}
        tried = state.reduction.of_event(event, None, **where)
        objections = objections_to(state, tried, counts_estimates)
        self._tried.append((tried, state.stamps.last))
        state.count, state.stamps.last = tried.place, stamp
        return objections

    def roll_back(self) -> None:
        """The act that was tried last, if any is held."""
        if self._tried:
            event, self.state.stamps.last = self._tried.pop()
            self.state.count -= 1
            self.state.roll_back(event)

    def commit(self, lines: list[Line], batch: int) -> None:
        """Once the acts that were tried have been stored, among these lines."""
        state, acts = self.state, [line for line in lines if self.concerns(line["kind"])]
        if any(event.flawed for event, _ in self._tried):
            # Their unknown values are explained in words that are for their own agent alone.
            while self._tried:
                self.roll_back()
            for act in acts:
                state.take_act(act)
        state.count -= len(self._tried)
        for act, (event, _) in zip(acts, self._tried, strict=False):
            state.reservations.pop(act.get(RESERVATION, ""), None)
            is_needed = state.act_lines is not None or UNAPPROVED in act
            state.note_act(state.in_sequence(act, event.time) if is_needed else {"agent": event.agent}, event)
        self._record.skip(batch)
        self._tried, self._unsaved = [], self._unsaved + len(acts)

    def catch_up(self) -> None:
        """Call it with the lock held."""
        if not ((not self.is_stale or self._restore()) and self._follow()):
            self._rebuild()
        if self._keeps_snapshots and self._unsaved >= self._snapshot_due:
            if body := snapshot.save(self.state):
                self._record.save_snapshot(body)
            self._unsaved, self._snapshot_due = 0, snapshot.lines_to_next(self.state)
        elif self.state.driver.is_worth_compacting:
            self.state.compact()

    def _start_again(self) -> None:
        self.state = CrossMissionState(self._policy, self._hider, self._keeps_snapshots)
        self._tried, self.is_stale = [], True
        self._unsaved, self._snapshot_due = 0, snapshot.FEWEST_LINES

    def _restore(self) -> bool:
        self._start_again()
        if not (body := self._record.load_snapshot()) or not snapshot.restore(self.state, body):
            return False
        self._snapshot_due = snapshot.lines_to_next(self.state)
        return True

    def _follow(self) -> bool:
        """False if what is new changes the past: a correction, damage, or a deletion of something not yet read."""
        state, self.is_stale = self.state, True
        try:
            for line, received in self._record.unread():
                if line["kind"] == CORRECTED and line["agent"] == SERVICE:
                    return False
                self._take(line, received)
        except Unverified:
            return False
        # An open reservation of a deleted mission can never be settled, and has been kept as an act.
        if state.reservations and self._record.has_abandoned_reservations():
            return False
        state.settle()
        self.is_stale = False
        return True

    def _take(self, line: Line, received: float) -> None:
        state, kind = self.state, str(line["kind"]).strip().casefold()
        self._unsaved += 1
        if ORDER in line:
            if self.concerns(kind):
                state.take_act(line)
        elif line["agent"] != SERVICE:
            if self.concerns(kind):
                state.take(_gap(kind, line, received, _UNGUARDED, self._policy.skew), 0)
        elif kind == "@reserved" and self.concerns(line["act"]):
            state.reservations[line["id"]] = {name: line[name] for name in ("agent", "kind", "who", "act", "fields")}
        elif kind == "@released":
            state.reservations.pop(line["id"], None)
        elif kind == CLOCK and "scope" in line:
            state.stamps.adjust(line)
        elif kind == DROPPED:
            state.take(line, 0)
        elif kind == MISSING:
            for one in read_missing(line, None).kinds or [ANY_KIND]:
                state.take(_gap(one, line, received, _DAMAGED, 0) | {"since": None}, 0)

    def _rebuild(self) -> None:
        self._start_again()
        with closing(self._record.rewind()) as missions:
            acts = [act for lines in missions for act in self._acts_among(lines)]
        state = self.state
        for number, act in enumerate(sorted(acts, key=lambda line: line["time"]), 1):
            if act["kind"] == CLOCK:
                state.stamps.adjust(act)
            else:
                state.take_act(act)
            if not number % 1_000 and state.driver.is_worth_compacting:
                state.compact()
        state.settle()
        self._unsaved, self.is_stale = self._unsaved + len(acts), False

    def _acts_among(self, lines: Iterable[Received]) -> Iterator[Line]:
        """One mission's, reduced and as corrected, with its changes of the clock. Its other lines are taken at once."""
        acts: dict[Any, Line] = {}
        reduction = self.state.reduction
        for number, (line, received) in enumerate(_unfolded(lines)):
            kind, is_note = line["kind"], line["agent"] == SERVICE
            if ORDER in line:
                self.state.reservations.pop(line.get(RESERVATION, ""), None)
                acts[line[ORDER]] = line
            elif is_note and kind == CORRECTED:
                marks = {name: line[name] for name in (UNAPPROVED, "mission") if name in line}
                acts[line["corrects"]] = corrected_act(line, self._policy.source) | marks
                acts[CLOCK, number] = {"kind": CLOCK, "time": line["time"], "offset": 0, "steps": []}
            elif is_note and kind == CLOCK and "scope" in line:
                acts[CLOCK, number] = line
            elif is_note and kind == KEPT and line["guarded"]:
                marks = {name: line[name] for name in (UNAPPROVED, OF) if name in line}
                acts[number] = (
                    corrected_act(line | {"fields": reduction.kept_fields(line)}, self._policy.source) | marks
                )
            elif is_note and kind == KEPT:
                self._take({"agent": line["who"], "kind": line["act"], "time": line["at"]}, line["at"])
            else:
                self._take(line, received)
        for act in acts.values():
            if act["kind"] == CLOCK:
                yield act
            elif self.concerns(act["kind"]):
                own = {name: act[name] for name in ("agent", "kind", "time", "mission", OF, UNAPPROVED) if name in act}
                yield own | reduction.of_line(act["kind"], act)


def _unfolded(lines: Iterable[Received]) -> Iterator[Received]:
    """What these rules need of a summary's old events was set aside when they expired."""
    return ((inner, received) for line, received in lines for inner in unfolded([line]))


def _gap(kind: str, line: Line, received: float, cause: str, skew: int) -> Line:
    """A `@dropped` line for the time around a line's stamp and its receipt."""
    stamps = [round(received * MICROSECONDS)]
    with suppress(LookupError, ValueError):
        stamps.append(read_stamp(line["time"], 1))
    since, until = to_seconds(min(stamps) - skew), to_seconds(max(stamps) + skew)
    return {"agent": SERVICE, "kind": DROPPED, "act": kind, "since": since, "until": until, "but": [], "cause": cause}
