"""Deletes missions without freeing any limit: what rules of `scope: all` still need of them is set aside first."""

import secrets
from collections.abc import Iterator, Sequence
from math import inf

from teamwatch.engine.driver import Driver
from teamwatch.evidence.event import GUARD, Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Missing, Record, decode_json
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.remains import ANY_KIND, KEPT, OF, Reduction, widened
from teamwatch.evidence.schema import schema_of
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.audit import as_corrected, open_reservations
from teamwatch.guard.ledger import Line
from teamwatch.guard.state import UNAPPROVED
from teamwatch.live import on_the_wire
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.store import Damage, Store
from teamwatch.store.shared import Deletions, Kept


def delete_missions(store: Store, policy: Policy, names: Sequence[str | None], now: float) -> None:
    policy = on_the_wire(policy)
    blank = Intake(policy, False, False, across=False).mission(None)
    reaches = Driver(schema_of(policy), blank, policy.cross_mission_rules).reaches
    # The missions that stay are still judged, so their triggers need what they saw.
    oldest = min(now, store.shared.earliest_receipt(but=names) or now)
    needed_from = {kind: oldest - back / MICROSECONDS for kind, back in reaches.items()}
    # They are read before the transaction, which holds up every guard, and again only if they have grown.
    remains = [_Remains(store, policy, name, needed_from, now) for name in names if store.end_of(name)]

    def set_aside(deletions: Deletions) -> None:
        for one in remains:
            one = one if one.is_current else _Remains(store, policy, one.name, needed_from, now)
            store.shared.keep(one.kept, deletions)
            for dropped in one.dropped.values():
                _note(deletions.dropped, dropped)
        for kind in store.shared.kept_kinds():
            if times := store.shared.drop_kept(kind, needed_from.get(kind, inf), deletions):
                _note(deletions.dropped, {"act": kind, "since": min(times), "until": max(times), "but": []})

    store.delete(names, set_aside)


def _note(dropped: dict[str, Line], more: Line) -> None:
    dropped[more["act"]] = widened(dropped.get(more["act"]), more)


class _Remains:
    """Of one mission."""

    def __init__(self, store: Store, policy: Policy, name: str | None, needed_from: dict[str, float], now: float):
        self.name, self._store, self._end, self._now = name, store, store.end_of(name), now
        self._reduction = Reduction(policy, schema_of(policy).slots)
        self._token = f"(deleted, {secrets.token_hex(8)})"
        self.kept: list[Kept] = []
        self.dropped: dict[str, Line] = {}
        intake, damage = Intake(policy, False, False, across=False), list[Damage]()
        lines = as_corrected(_lines(store, name, damage), policy)
        for number, line in enumerate(lines):
            intake.add(Record("", number, line))
        if damage:
            intake.add(Missing("", 0, name, damage[0].what))
        mission = intake.mission(name)
        if mission.acts:
            mission.add_guard_marker((), 0, 0, has_ended=True)
        for event in mission.settle().added:
            is_plain = event.is_declared and event.lo == event.hi and event.kind not in policy.derived_kinds
            if is_plain and event.hi / MICROSECONDS >= needed_from.get(event.kind, inf):
                self._keep(lines[event.line], event)
            else:
                self._drop(event.kind, event.lo, event.hi)
        for held in open_reservations(lines):
            # Nobody knows whether it was done. It goes on counting, and permits nothing.
            act = {**held["fields"], UNAPPROVED: True}
            if held["act"] in needed_from:
                self._keep(act, Event(agent=held["who"], hi=round(now * MICROSECONDS), writer=GUARD), held["act"])
            else:
                self._drop(held["act"], round(held["time"] * MICROSECONDS), inf)
        self._drop_holes(mission)

    @property
    def is_current(self) -> bool:
        return self._store.end_of(self.name) == self._end

    def _keep(self, line: Line, event: Event, kind: str = "") -> None:
        kind, time = kind or event.kind, event.hi / MICROSECONDS
        kept = {
            "agent": SERVICE,
            "time": time,
            "kind": KEPT,
            "who": event.agent,
            "act": kind,
            "at": time,
            OF: self._token,
        }
        kept |= {"fields": self._reduction.of_line(kind, line), "read": sorted(self._reduction.fields[kind])}
        kept |= {"guarded": event.writer is not None} | ({UNAPPROVED: True} if UNAPPROVED in line else {})
        self.kept.append(Kept(kind, time, encode_line(kept)))

    def _drop(self, kind: str, lo: float, hi: float, but: Sequence[str] = ()) -> None:
        """Whatever its agents do from now on belongs to a new mission."""
        since, until = None if lo == -inf else lo / MICROSECONDS, self._now if hi == inf else hi / MICROSECONDS
        _note(self.dropped, {"act": kind, "since": since, "until": max(until, since or until), "but": list(but)})

    def _drop_holes(self, mission: Mission) -> None:
        declared = sorted(mission.policy.events)
        for hole in mission.holes():
            for kind in declared:
                if mission.could_hold(hole, kind):
                    self._drop(kind, hole.lo, hole.hi)
            # Under a guard, an agent's own stream holds only the reported kinds.
            if not (hole.kinds or (mission.acts and hole.presumed)):
                self._drop(ANY_KIND, hole.lo, hole.hi, but=declared)


def _lines(store: Store, name: str | None, damage: list[Damage]) -> Iterator[Line]:
    for batch in store.batches(name, on_damage=damage.append):
        yield from (decode_json(line.decode(errors="replace")) for line in batch.lines)
