"""What follows from the evidence and the policy's assumptions: overdue kinds, bounded holes, and crossings.

Like the holes themselves it depends on the lines alone, and is worked out again only from the earliest change.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from math import inf
from typing import Any

from teamwatch.evidence.crossings import Crossings
from teamwatch.evidence.event import Cause, Changes, Event, Hole, hole_order
from teamwatch.evidence.fixes import as_range
from teamwatch.evidence.schema import Schema, schema_of
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.summary import (
    EXPIRED,
    SavedHole,
    SavedInference,
    finite,
    or_latest,
    restored_hole,
    saved_hole,
)
from teamwatch.evidence.timeline import HoleTimeline, Timeline, latest_time
from teamwatch.evidence.track import Track
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION, SERVICE

MayHold = Callable[[Hole, str], bool]
"""Whether a hole may hold a kind, whatever is tolerated."""


@dataclass
class _Updates:
    added: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    removed: dict[str, list[Event]] = field(default_factory=lambda: defaultdict(list))
    opened: list[Hole] = field(default_factory=list)
    closed: list[Hole] = field(default_factory=list)


class Inference:
    def __init__(self, policy: Policy, assume_complete: bool, in_order: bool, may_hold: MayHold) -> None:
        self.tracks: dict[str, Track] = {}
        self.holes: dict[Hole, None] = {}
        """The inferred holes, which come in addition to those of the streams."""
        self._schema, self._flags, self._may_hold = schema_of(policy), (assume_complete, in_order), may_hold
        self._kinds = {*policy.assume.due, *policy.assume.tolerate, *[POSITION] * policy.needs_tracks}
        self._by_agent: dict[str, _AgentInference] = {}

    def follow(self, changes: Changes, streams: dict[str, Stream], final_before: float) -> None:
        """Adds to the changes what follows from them. What lies before `final_before` is left as it is."""
        updates: dict[Any, _Updates] = defaultdict(_Updates)
        for event in changes.added:
            if event.kind in self._kinds:
                updates[event.agent].added[event.kind].append(event)
        for event in changes.removed:
            if event.kind in self._kinds:
                updates[event.agent].removed[event.kind].append(event)
        for hole in changes.closed:
            if hole.hi != inf:
                updates[hole.agent].closed.append(hole)
        for hole in changes.opened:
            if hole.hi != inf:
                updates[hole.agent].opened.append(hole)
        for agent in dict.fromkeys([*changes.heard, *updates]):
            if agent in streams and agent != SERVICE:
                self._of(agent).follow(updates[agent], streams[agent], final_before, changes)
        for hole in changes.closed:
            self.holes.pop(hole, None)
        self.holes.update((hole, None) for hole in changes.opened if hole.origin or hole.cause is Cause.OVERDUE)

    def _of(self, agent: str) -> "_AgentInference":
        if agent not in self._by_agent:
            self._by_agent[agent] = part = _AgentInference(
                agent, self._schema, self._kinds, self._may_hold, *self._flags
            )
            self.tracks |= {agent: part.track} if part.track else {}
        return self._by_agent[agent]

    def forget(self, before: float, is_needed: Callable[[Hole], bool]) -> None:
        self.holes = dict.fromkeys(filter(is_needed, self.holes))
        for part in self._by_agent.values():
            part.forget(before)

    def events_in_use(self) -> list[Event]:
        return [*self.sources(), *self.derived()]

    def sources(self) -> list[Event]:
        """The events that it still holds."""
        return [event for part in self._by_agent.values() for event in part.sources()]

    def derived(self) -> list[Event]:
        """The crossings that follow from those events."""
        return [event for part in self._by_agent.values() for event in part.derived()]

    def saved(self, agent: str, given_again: set[Hole]) -> tuple[SavedInference | None, list[Hole]]:
        """What it needs to go on from its sources and the holes `given_again`, and its holes that they do not give."""
        if (part := self._by_agent.get(agent)) is None:
            return None, []
        again = given_again.union(part.inferred_holes())
        return part.saved(again), [hole for hole in self.holes if hole.agent == agent and hole not in again]

    def resume(self, agent: str, saved: SavedInference | None, holes: list[Hole], before: int) -> None:
        """With nothing saved, nothing is known of where the agent was before then."""
        if agent != SERVICE:
            unknown = SavedHole(cause=Cause.UNREAD, hi=before - 1, kinds=[POSITION], note=EXPIRED)
            self._of(agent).resume(saved or SavedInference(start=before, holes=[unknown]))
            self.holes |= dict.fromkeys(holes)


class _AgentInference:
    """What is inferred for one agent: its overdue kinds, its track and its zone crossings."""

    def __init__(
        self, agent: str, schema: Schema, kinds: Iterable[str], may_hold: MayHold, assume_complete: bool, in_order: bool
    ) -> None:
        policy = schema.policy
        self._agent, self._assume, self._may_hold = agent, policy.assume, may_hold
        self._assume_complete = assume_complete
        self._timelines = {kind: Timeline(in_order) for kind in kinds}
        self._dues = {k: Due(agent, k, every, self._timelines[k]) for k, every in policy.assume.due.items()}
        self._holes = HoleTimeline()
        self._copies: set[Hole] = set()
        """Old holes from a summary. They are final, and the engine has its own copy of any that it needs."""
        self._endless: Hole | None = None
        self._start = inf
        self._has_forgotten = False
        self.track = Track(schema) if policy.needs_tracks else None
        self._crossings = (
            Crossings(agent, schema, self.track, in_order) if self.track and policy.derived_kinds else None
        )

    def follow(self, updates: _Updates, stream: Stream, final_before: float, changes: Changes) -> None:
        changed = {}
        for kind in {*updates.added, *updates.removed}:
            self._timelines[kind].change(updates.added[kind], updates.removed[kind])
            changed[kind] = min(event.lo for event in (*updates.added[kind], *updates.removed[kind]))
        self._review_dues(changed, updates, stream, changes)
        self._holes.change(updates.opened, updates.closed)
        since = min([*changed.values(), *(hole.lo for hole in (*updates.opened, *updates.closed))], default=inf)
        if track := self.track:
            since = min(since, self._review_endless(stream))
            if POSITION in changed:
                timeline, moved = self._timelines[POSITION], changed[POSITION]
                has_other_speeds = track.take(timeline.events[timeline.index_at(moved) :], moved)
                since = -inf if has_other_speeds else min(since, track.start_of(track.index_at(moved)) + 1)
        if since == inf:
            return
        for hole in self._holes.since(since - 1):
            if hole not in self._copies:
                self._bound(hole, changes)
        if track:
            first_leg = track.index_at(max(since, final_before))
            holes = [*self._holes.since(track.start_of(first_leg)), *filter(None, [self._endless])]
            track.place_holes(first_leg, self._placed(holes))
            changes.moved.append((self._agent, first_leg))
            if self._crossings:
                self._crossings.derive(first_leg, changes)

    def _review_dues(self, changed: dict[str, float], updates: _Updates, stream: Stream, changes: Changes) -> None:
        if self._dues and not self._has_forgotten:
            self._start = stream.earliest()
        for kind, due in self._dues.items():
            if self._may_hold(Hole(self._agent, Cause.OVERDUE), kind):
                closed, opened = due.review(changed.get(kind, inf), self._start, stream.latest()[1])
                changes.swap(closed, opened)
                updates.closed += closed
                updates.opened += opened

    def _review_endless(self, stream: Stream) -> float:
        """The time from which a hole without end has come, gone or moved. A plain tail lies after every fix."""
        holes = [
            hole
            for hole in stream.endless_holes()
            if (not hole.presumed or (hole.cause is Cause.UNNUMBERED and not self._assume_complete))
            and self._may_hold(hole, POSITION)
        ]
        old, new = self._endless, min(holes, key=hole_order, default=None)
        if (old and (old.lo, old.cause)) == (new and (new.lo, new.cause)):
            return inf
        self._endless = new and replace(new)
        return min(hole.lo for hole in (old, new) if hole)

    def _bound(self, hole: Hole, changes: Changes) -> None:
        tolerated = frozenset(kind for kind in self._assume.tolerate if self._is_short(hole, kind))
        if hole.disarmed and self._assume.ignore_disarmed:
            tolerated |= {POSITION}
        values = self.track.values_in(hole) if self.track and self._assume.top_climb is not None else {}
        if tolerated != hole.tolerated or _ranges(values) != _ranges(hole.values):
            hole.tolerated, hole.values = tolerated, values
            if hole not in changes.opened:
                changes.swap([hole], [hole])

    def _is_short(self, hole: Hole, kind: str) -> bool:
        """Holes that touch are one stretch. For a kind that comes regularly, the stretch runs from its last event."""
        last, start = self._timelines[kind].last_by(hole.lo), hole.lo
        earliest = hole.hi - self._assume.tolerate[kind]
        if last and (kind == POSITION or kind in self._dues):
            return bool(last.lo >= earliest)
        for other in self._holes.back_from(hole.hi):
            if other.hi < start or start < earliest:
                break
            start = min(start, other.lo) if self._may_hold(other, kind) else start
        return bool(max(start, last.lo if last else -inf) >= earliest)

    def forget(self, before: float) -> None:
        self._has_forgotten |= self._start < inf
        oldest = before - max(self._assume.tolerate.values(), default=0)
        for timeline in self._timelines.values():
            timeline.forget(before)
        for due in self._dues.values():
            due.forget(before)
        if track := self.track:
            track.forget(legs := max(0, track.index_at(before) - 1))
            oldest = min(oldest, track.start_of(track.index_at(before)))
            if self._crossings:
                self._crossings.forget(legs)
        self._holes.forget(oldest)

    def sources(self) -> list[Event]:
        fixes = (fix.event for fix in (self.track.fixes if self.track else ()))
        return list(dict.fromkeys(chain(fixes, *(timeline.events for timeline in self._timelines.values()))))

    def derived(self) -> list[Event]:
        return [event for leg in self._crossings.open_legs() for event in leg.events] if self._crossings else []

    def inferred_holes(self) -> list[Hole]:
        legs = self._crossings.open_legs() if self._crossings else []
        return [*(hole for leg in legs for hole in leg.holes), *(h for due in self._dues.values() for h in due.holes)]

    def saved(self, given_again: set[Hole]) -> SavedInference:
        holes = [hole for hole in self._holes.since(-inf) if hole not in given_again]
        saved = SavedInference(start=finite(self._start), cut=[kind for kind, due in self._dues.items() if due.is_cut])
        if track := self.track:
            holes += track.unplaced_before(min((one.hi for one in self._timelines[POSITION].events), default=inf))
            saved.too_fast, saved.sides = track.too_fast, self._crossings.saved_sides() if self._crossings else None
        saved.holes = list(map(saved_hole, holes))
        return saved

    def resume(self, saved: SavedInference) -> None:
        self._start, self._has_forgotten = or_latest(saved.start), saved.start is not None
        self._copies = {restored_hole(hole, self._agent, {}) for hole in saved.holes}
        self._holes.change(sorted(self._copies, key=hole_order), ())
        for kind in saved.cut:
            self._dues[kind].is_cut = True
        if self.track:
            self.track.stop_assuming(saved.too_fast)
            self.track.place_holes(0, self._placed(self._holes.since(-inf)))
        if self._crossings and saved.sides:
            self._crossings.resume(saved.sides)

    def _placed(self, holes: Iterable[Hole]) -> list[Hole]:
        """Those that leave the vehicle's place open."""
        return [hole for hole in holes if self._may_hold(hole, POSITION) and POSITION not in hole.tolerated]


def _ranges(values: Any) -> dict[str, object]:
    return {name: as_range(value) for name, value in values.items()}


class Due:
    """A kind that is due every so often. A longer stretch without one is a hole, from when it fell due."""

    def __init__(self, agent: str, kind: str, every: int, timeline: Timeline) -> None:
        self._agent, self._kinds, self._every, self._timeline = agent, frozenset([kind]), every, timeline
        self.holes: list[Hole] = []
        self._start = inf
        self.is_cut = False
        """Whether the events before the timeline's first are forgotten."""

    def review(self, since: float, start: float, heard: float) -> tuple[list[Hole], list[Hole]]:
        """The holes closed and opened, by changes from `since` on. The agent was there from `start` until `heard`."""
        if start != self._start:
            self._start, since = start, -inf
        first = self._timeline.index_at(since)
        marks = [(event.lo, event.hi) for event in self._timeline.events[max(0, first - 1) :]]
        marks = [(start, start)] * (not (first or self.is_cut)) + marks + [(heard, heard)]
        kept = bisect_left(self.holes, marks[0][1] + 1, key=latest_time) if first else 0
        old = {(hole.lo, hole.hi): hole for hole in self.holes[kept:]}
        del self.holes[kept:]
        opened = []
        for (earlier, _), (_, later) in pairwise(marks):
            if -inf < earlier + self._every < later < inf:
                if (hole := old.pop((earlier + self._every, later), None)) is None:
                    hole = Hole(self._agent, Cause.OVERDUE, earlier + self._every, later, kinds=self._kinds)
                    opened.append(hole)
                self.holes.append(hole)
        return list(old.values()), opened

    def forget(self, before: float) -> None:
        """Call it after the timeline has forgotten the same period."""
        if (events := self._timeline.events) and events[0].hi < before:
            del self.holes[: bisect_left(self.holes, events[0].hi + 1, key=latest_time)]
            self.is_cut = True
