"""Deletes and expires evidence without freeing any limit: what rules of `scope: all` still need is set aside first."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf

from teamwatch.engine.driver import Driver
from teamwatch.evidence.event import GUARD, Event, Hole
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import JsonLines, Missing, decode_json
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.remains import ANY_KIND, KEPT, OF, Reduction, token_of, widened
from teamwatch.evidence.resuming import KeptLines
from teamwatch.evidence.schema import schema_of
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.audit import open_reservations
from teamwatch.guard.ledger import Line
from teamwatch.guard.state import UNAPPROVED
from teamwatch.live import on_the_wire
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.store import Damage, Store
from teamwatch.store.shared import Deletions, Kept

NeededFrom = Mapping[str, float]
"""By kind, the time in seconds from which rules of `scope: all` can still see an event."""


def delete_missions(
    store: Store, policy: Policy, names: Sequence[str | None], now: float, idle_since: float = inf
) -> list[str | None]:
    """Leaves any that has had a line since `idle_since`, and returns the others."""
    policy = on_the_wire(policy)
    # The missions that stay are still judged, so their triggers need what they saw.
    needed = needed_from(policy, min(now, store.shared.earliest_trigger(but=names) or now))
    # They are read before the transaction, which holds up every guard, and again only if they have grown.
    ends = {name: store.end_of(name) for name in names}
    read = {name: remains_of_mission(store, policy, name, needed, now) for name in names}
    with store.transaction():
        names = [name for name in names if (row := store.judgements.row(name)) is None or row.received < idle_since]
        for name in (name for name in names if store.end_of(name) != ends[name]):
            read[name] = remains_of_mission(store, policy, name, needed, now)
        if names:
            store.delete(names, lambda deletions: set_aside(store, map(read.__getitem__, names), needed, deletions))
    store.database.reclaim()
    return list(names)


@lru_cache(maxsize=4)
def _reaches(policy: Policy) -> dict[str, float]:
    blank = Intake(policy, False, False, across=False).mission(None)
    return Driver(schema_of(policy), blank, policy.cross_mission_rules).reaches


def needed_from(policy: Policy, earliest_trigger: float) -> NeededFrom:
    return {kind: earliest_trigger - back / MICROSECONDS for kind, back in _reaches(policy).items()}


def set_aside(store: Store, remains: Iterable["Remains"], needed: NeededFrom | None, deletions: Deletions) -> None:
    """In a transaction. With `needed`, it also drops whatever was set aside earlier and is needed no more."""
    for one in remains:
        store.shared.keep(one.kept, deletions)
        deletions.abandoned += one.abandoned
        for dropped in one.dropped.values():
            _note(deletions.dropped, dropped)
    for kind in () if needed is None else store.shared.kept_kinds():
        if times := store.shared.drop_kept(kind, (needed or {}).get(kind, inf), deletions):
            _note(deletions.dropped, {"act": kind, "since": min(times), "until": max(times), "but": []})


def _note(dropped: dict[str, Line], more: Line) -> None:
    dropped[more["act"]] = widened(dropped.get(more["act"]), more)


class Remains:
    """Of one mission, or of the part of it that expires."""

    def __init__(self, policy: Policy, token: str, needed: NeededFrom, now: float) -> None:
        self._policy, self._token, self._needed, self._now = policy, token, needed, now
        self._reduction = Reduction(policy, schema_of(policy).slots)
        self.kept: list[Kept] = []
        self.dropped: dict[str, Line] = {}
        self.abandoned = 0
        """How many reservations can now never be settled."""

    def add_events(self, events: Iterable[Event], line_of: Callable[[Event], str]) -> None:
        spans: dict[str, tuple[float, float]] = {}
        for event in events:
            is_plain = event.is_declared and event.lo == event.hi and event.kind not in self._policy.derived_kinds
            if is_plain and event.hi / MICROSECONDS >= self._needed.get(event.kind, inf):
                self._keep(decode_json(line_of(event)), event)
            else:
                lo, hi = spans.get(event.kind, (inf, -inf))
                spans[event.kind] = min(lo, event.lo), max(hi, event.hi)
        for kind, span in spans.items():
            self._drop(kind, *span)

    def add_reservation(self, held: Line) -> None:
        """Nobody knows whether it was done. It goes on counting, and permits nothing."""
        self.abandoned += 1
        if held["act"] in self._needed:
            act = Event(agent=held["who"], hi=round(self._now * MICROSECONDS), writer=GUARD)
            self._keep({**held["fields"], UNAPPROVED: True}, act, held["act"])
        else:
            self._drop(held["act"], round(held["time"] * MICROSECONDS), inf)

    def add_holes(self, mission: Mission, holes: Iterable[Hole]) -> None:
        declared = sorted(mission.policy.events)
        # No act is still to come that is stamped in the past.
        for hole in (hole for hole in holes if not (hole.writer and hole.presumed)):
            for kind in declared:
                if mission.could_hold(hole, kind):
                    self._drop(kind, hole.lo, hole.hi)
            # Under a guard, an agent's own stream holds only the reported kinds.
            if not (hole.kinds or (mission.acts and hole.presumed)):
                self._drop(ANY_KIND, hole.lo, hole.hi, but=declared)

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


def remains_of_mission(store: Store, policy: Policy, name: str | None, needed: NeededFrom, now: float) -> Remains:
    """The policy must be as it is on the wire."""
    intake, damage, of_guards = Intake(policy, False, False, across=False), list[Damage](), list[str]()
    lines = KeptLines(mission := intake.mission(name))
    for batch in store.batches(name, on_damage=damage.append):
        texts, first_rank = [line.decode(errors="replace") for line in batch.lines], intake.rank + 1
        intake.add(JsonLines("", 1, texts))
        lines.note(first_rank, texts)
        of_guards += texts if batch.of_guard or batch.is_own else ()
    if damage:
        intake.add(Missing("", 0, name, damage[0].what))
    changes, resumed = mission.settle(), mission.resumed
    # The events from before its summary were set aside when they expired, and under its own token.
    recent = [one for one in resumed.changes.added if one.hi >= resumed.summary.before] if resumed else []
    remains = Remains(policy, token_of(name) if resumed else f"(deleted, {secrets.token_hex(8)})", needed, now)
    gone = set(changes.removed)
    remains.add_events((one for one in (*recent, *changes.added) if one not in gone), lines.of)
    for held in open_reservations(map(decode_json, of_guards)):
        remains.add_reservation(held)
    remains.add_holes(mission, mission.holes() if store.end_of(name) else ())
    return remains
