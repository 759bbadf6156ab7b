"""The evidence of all missions together, for rules of `scope: all`.

It holds a copy of each event that those rules read, and of each hole. So whatever truly happened in any mission that
has been heard of is again a trusted event or fits a hole. Agents of one name are one agent to a rule, but each
mission numbers and stamps its own, so every copy names its stream as its `writer`. Between streams, stamps give
the order.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from math import inf
from operator import attrgetter
from typing import Any

from teamwatch.evidence.event import GUARD, INEXACT_TIME, Agent, Anyone, Cause, Changes, Event, Hole, Someone
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.remains import CAME_LATE, Reduction, dropped_holes, holes_for_anyone
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.times import read_stamp
from teamwatch.evidence.unread import BrokenLines
from teamwatch.evidence.values import Flaw
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE, SERVICE_MEMBER
from teamwatch.policy.model import Member
from teamwatch.wording import quote

_GONE = Flaw(None, "it was deleted or has expired, and a value that the rule reads was not kept or could not be read")


@dataclass(eq=False)
class Part:
    """One mission's copies, each under its original."""

    mission: Mission
    guard: str
    """The name of the clock that stamps its acts."""
    events: dict[Event, Event] = field(default_factory=dict)
    holes: dict[Hole, Hole] = field(default_factory=dict)
    tails: set[Hole] = field(default_factory=set)
    """The copies of its holes that have no end, and may hold something that is read."""
    shape: object = None


class AllMissions(Mission):
    def __init__(self, policy: Policy, assume_complete: bool, in_order: bool) -> None:
        super().__init__(None, policy, assume_complete, in_order, BrokenLines())
        self.streams, self._changes, self._touched, self._recount = {}, Changes(), {}, set()
        self.reduction = Reduction(policy, schema_of(policy).slots)
        self.parts: dict[str | None, Part] = {}
        self.originals: dict[Event, Event] = {}
        self._sources: dict[Hole, tuple[Mission, Hole]] = {}
        self._writers: dict[str, tuple[Mission, str | None]] = {}
        """By the `writer` of a hole's copy, its mission and the original's."""
        self._running: dict[Mission, None] = {}
        self._anyone: dict[Member | None, Anyone] = {}
        self._dropped: dict[str, list[Hole]] = {}
        self._to_come: list[Hole] = []
        self._vouched_until: int | None = None
        self.came_late: tuple[int, int] | None = None
        """The earliest stamp and the latest receipt of the events that came once others so old had expired."""
        self._has_acts = False
        self._last_in_order: Event | None = None
        self._has_inexact_times = self._has_unguarded = False

    def include(self, mission: Mission, record: int = 0) -> None:
        """Before it has any evidence. The acts of missions of the same `record` were stamped by one clock."""
        if earlier := self.parts.get(mission.name):
            self._follow(earlier, Changes(removed=list(earlier.events), closed=list(earlier.holes)))
            self._running.pop(earlier.mission, None)
        part = self.parts[mission.name] = Part(mission, f"{GUARD} {record}")
        mission.on_settle = partial(self._follow, part)

    def retire(self, name: str | None) -> bool:
        """Makes a deleted mission's events as those that are kept, so that its name is free. Only for plain acts."""
        part = self.parts[name]
        if part.holes or not all(event.writer for event in part.events):
            return False
        for copied in self.parts.pop(name).events.values():
            del self.originals[copied]
        return True

    def add_kept(self, event: Event, mission: str, record: int) -> None:
        """An event of a mission that has been deleted. Nothing is left of its numbering."""
        if self.reduction.concerns(event.kind):
            writer = f"{GUARD} {record}" if event.writer else f"deleted {event.rank}"
            self._changes.added.append(
                self.reduction.of_event(event, lambda _: _GONE, mission=mission, writer=writer, place=0)
            )
            self.clock.ordered = False

    def add_dropped(self, dropped: Mapping[str, Any]) -> None:
        if dropped["act"] == CAME_LATE:
            self.came_late = read_stamp(dropped["since"], 1), read_stamp(dropped["until"], 1)
            return
        holes = dropped_holes(self.policy, dropped)
        if any(map(holes[0].may_hold, self.reduction.fields)):
            self._changes.swap((), holes)
            self._dropped.setdefault(dropped["act"], []).extend(holes)

    def vouch_for_acts(self, until: int) -> None:
        """Says that every act stamped before `until` has been read, whatever its mission. Call it before `include`.

        One hole then stands for the acts to come, so a mission that has been left idle holds nothing back.
        """
        self._vouched_until = until
        if not self._has_acts:
            return
        guarded = frozenset(self.policy.events.keys() - self.policy.reported - self.policy.service_kinds)
        blank = Hole("", Cause.TO_COME, until, kinds=guarded, presumed=True, writer=f"{GUARD} 0")
        holes = holes_for_anyone(self.policy, blank)
        holes = [replace(hole, agent=self._anyone_like(hole.agent)) for hole in holes]
        self._changes.swap(self._to_come, holes)
        self._to_come = holes

    def has_acts_until(self, time: int) -> bool:
        """Whether every act stamped before then has been read."""
        return not self._has_acts or self._vouched_until is None or self._vouched_until >= time

    @property
    def covers_new_missions(self) -> bool:
        """Whether a hole stands for all that a mission not yet heard of may add to what the rules read."""
        if not self._to_come or self._has_unguarded:
            return False
        return all(map(self._to_come[0].may_hold, self.reduction.fields))

    def _follow(self, part: Part, changes: Changes) -> None:
        mission, own = part.mission, self._changes
        if mission.acts and not self._has_acts:
            self._has_acts = True
            if self._vouched_until is not None:
                self.vouch_for_acts(self._vouched_until)
        for event in changes.removed:
            if copied := part.events.pop(event, None):
                own.removed.append(copied)
                del self.originals[copied]
        copies = {event: self._copy(part, event) for event in changes.added if event.kind in self.reduction.fields}
        if mission.is_transcript:
            _as_one_stream(
                sorted(copies.values(), key=attrgetter("rank")), self._writer(part, None, ""), self.clock.skew
            )
        part.events |= copies
        self._has_unguarded |= not all(event.writer for event in copies)
        self.originals |= {copied: event for event, copied in copies.items()}
        self._has_inexact_times |= any(copied.lo != copied.hi for copied in copies.values())
        own.added += copies.values()
        is_reshaped, part.shape = part.shape not in (None, mission.shape), mission.shape
        if is_reshaped:
            self._follow_holes(part, list(part.holes), mission.holes())
        else:
            self._follow_holes(part, changes.closed, changes.opened)
        self._follow_clock(part)

    def _follow_holes(self, part: Part, closed: Iterable[Hole], opened: Iterable[Hole]) -> None:
        mission = part.mission
        for copied in filter(None, (part.holes.pop(hole, None) for hole in closed)):
            self._changes.swap([copied], ())
            part.tails.discard(copied)
            del self._sources[copied]
        for hole in opened:
            is_covered = hole.cause is Cause.TO_COME and self._vouched_until is not None
            is_read = any(mission.may_hold(hole, kind) for kind in self.reduction.fields)
            if is_read and not (is_covered or (hole.presumed and mission.is_transcript)):
                copied = part.holes[hole] = self._copy_hole(part, hole)
                self._sources[copied] = mission, hole
                self._changes.swap((), [copied])
                part.tails.update([copied] if hole.hi == inf else ())
                self._has_unguarded |= not hole.writer
        if part.tails:
            self._running[mission] = None
        else:
            self._running.pop(mission, None)

    def _follow_clock(self, part: Part) -> None:
        clock, mission = self.clock, part.mission
        clock.ordered &= mission.clock.ordered
        if not mission.is_transcript:
            clock.slip, clock.latest = max(clock.slip, mission.clock.slip), max(clock.latest, mission.clock.latest)
        # After a summary, a late line leaves a hole. Doubting every mission for as long as it lasts would be for ever.
        if (resumed := mission.resumed) is None:
            self.lateness.note(mission.lateness.kinds, is_foreseen=True)
        saved = resumed.summary.unforeseen if resumed else ()
        self.lateness.note(mission.lateness.unforeseen.difference(saved), is_foreseen=False)

    def _writer(self, part: Part, writer: str | None, agent: Agent) -> str:
        if writer and not part.mission.is_transcript:
            return part.guard
        return f"{part.mission.name!r} {'' if part.mission.is_transcript else agent!r}"

    def _copy(self, part: Part, event: Event) -> Event:
        name = part.mission.name
        # A guard numbers each mission's acts apart, but stamps those that these rules read in their true order.
        place = 0 if event.writer else event.place
        writer = self._writer(part, event.writer, event.agent)
        return self.reduction.of_event(event, partial(_in_mission, name), mission=name, writer=writer, place=place)

    def _copy_hole(self, part: Part, hole: Hole) -> Hole:
        writer = self._writer(part, hole.writer, hole.agent)
        self._writers[writer] = part.mission, hole.writer
        place = 0 if hole.writer or part.mission.is_transcript else hole.place
        lo = hole.lo + (hole.cause is Cause.TO_COME)  # No two acts have one stamp.
        return replace(hole, agent=self._anyone_like(hole.agent), writer=writer, place=place, lo=lo)

    def _anyone_like(self, agent: Agent) -> Agent:
        return self._anyone.setdefault(agent.member, Anyone(agent.member)) if isinstance(agent, Someone) else agent

    def settle(self) -> Changes:
        changes = self._changes.take()
        if self.clock.ordered:
            self._check_order(changes.added)
        return changes

    def _check_order(self, events: list[Event]) -> None:
        """Logs that are each in order, and are read one after another, are not in order together."""
        for event in sorted((event for event in events if event.time is not None), key=attrgetter("rank")):
            if (last := self._last_in_order) is None or event.time >= last.time:
                self._last_in_order = event
            elif event.rank > last.rank and last.time - event.time > self.clock.slack:
                self.clock.ordered = False

    def source_of(self, hole: Hole) -> tuple[Mission, Hole]:
        return self._sources.get(hole, (self, hole))

    @property
    def shape(self) -> object:
        return self.clock.ordered

    @property
    def has_inexact_times(self) -> bool:
        return self._has_inexact_times

    @property
    def is_over(self) -> bool:
        return not (self._running or self._to_come)

    @property
    def may_be_vouched_for(self) -> bool:
        return False

    def holes(self) -> Iterator[Hole]:
        yield from self._sources
        yield from (hole for holes in self._dropped.values() for hole in holes)
        yield from self._to_come

    def missing(self) -> list[Hole]:
        return [hole for hole in self._sources if isinstance(hole.agent, Someone)]

    def tails(self) -> Iterator[tuple[Hole, float]]:
        yield from ((hole, hole.lo) for hole in self._to_come)
        for mission in self._running:
            copies = self.parts[mission.name].holes
            yield from ((copies[tail], heard) for tail, heard in mission.tails() if tail in copies)

    def is_out_of_date(self, tail: Hole, now: int) -> bool:
        mission, original = self.source_of(tail)
        return mission is not self and mission.is_out_of_date(original, now)

    def is_newest(self, event: Event) -> bool:
        return False

    def member(self, agent: Agent) -> Member | None:
        if isinstance(agent, Someone):
            return agent.member
        return SERVICE_MEMBER if agent == SERVICE else self.policy.roster.find(agent)

    def emits(self, agent: Agent) -> frozenset[str] | None:
        return None

    def could_hold(self, hole: Hole, kind: str) -> bool:
        """A hole that is no copy stands for whatever may ever come from its writer."""
        if source := self._sources.get(hole):
            return source[0].could_hold(source[1], kind)
        if hole.cause is Cause.SILENT and hole.writer and not hole.writer.startswith(GUARD):
            mission, writer = self._writers[hole.writer]
            return mission.could_hold(replace(hole, writer=writer), kind)
        is_guarded = kind not in self.policy.reported and kind not in self.policy.service_kinds
        return hole.may_hold(kind) and (hole.writer is None or is_guarded)


def _in_mission(name: str | None, flaw: Flaw) -> Flaw:
    return flaw if name is None else flaw._replace(message=f"in mission {quote(name)}, {flaw.message}")


def _as_one_stream(events: list[Event], writer: str, skew: int) -> None:
    """A transcript's events are in their true order, so each lies within the stamps of those around it."""
    timed = [event.time is not None for event in events]
    his = list(accumulate((e.hi + skew if has else -inf for e, has in zip(events, timed, strict=True)), max))
    los = list(
        accumulate((e.lo - skew if has else inf for e, has in zip(events[::-1], timed[::-1], strict=True)), min)
    )[::-1]
    lo, hi = -inf, inf
    for index, event in enumerate(events):
        event.lo = lo = los[index] if timed[index] else lo
    for index, event in reversed(list(enumerate(events))):
        event.hi = hi = his[index] if timed[index] else hi
        event.writer, event.place = writer, event.rank
        event.flawed |= INEXACT_TIME * (event.lo != event.hi)
