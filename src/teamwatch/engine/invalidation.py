"""What a change of evidence can affect. Every entry that it leaves out of its answer stays true."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from math import inf
from operator import attrgetter
from typing import NamedTuple

from teamwatch.engine.announced import Announced
from teamwatch.engine.judge import Judge
from teamwatch.engine.reach import Reach, reaches, triggers_beside, triggers_between
from teamwatch.engine.screen import screened
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.waiting import Waiting
from teamwatch.engine.watermark import Watermark
from teamwatch.evidence.event import Agent, Cause, Changes, Event, Hole, Someone
from teamwatch.evidence.mission import Mission
from teamwatch.policy.kinds import SERVICE

BATCH = 4
"""From this many new events on, the triggers that they may reach are found together."""


class Invalidated(NamedTuple):
    since: float
    """What was found at the triggers stamped from here on may no longer hold."""
    triggers: list[Event]
    """Those that may have become certain breaches, in the order in which to judge them."""


class Invalidation:
    def __init__(self, judge: Judge, watermark: Watermark, waiting: Waiting, announced: Announced) -> None:
        self._judge, self._watermark, self._waiting, self._announced = judge, watermark, waiting, announced
        self._mission, self._clock = judge.index.mission, judge.clock
        self._ends: dict[object, Event] = {}
        self._slack, self._agent_count = self._clock.slack, 0

    def of(self, changes: Changes, judged_until: float, with_triggers: bool) -> Invalidated:
        """The changes are in the index already. No trigger from `judged_until` on has an entry to invalidate."""
        since = inf if judged_until == -inf else self._earliest_affected(changes, judged_until)
        self._slack = self._clock.slack
        if not with_triggers:
            return Invalidated(since, [])
        due = dict.fromkeys(self._new_triggers(changes) if self._judge.when else self._new_ends(changes))
        due.update(dict.fromkeys(self._waiting.due(changes)))
        is_unsorted = len(due) > 1 and self._judge.when
        return Invalidated(since, sorted(due, key=self._clock.total_order) if is_unsorted else list(due))

    def _earliest_affected(self, changes: Changes, judged_until: float) -> float:
        judge, kinds = self._judge, self._judge.kinds_read
        if self._slack != self._clock.slack:
            return -inf
        earliest = min((event.lo for event in (*changes.added, *changes.removed) if event.kind in kinds), default=inf)
        if judge.spacings and (inference := self._mission.inference):
            # A fix tells where the vehicle has been since the one before, if there is one.
            earliest = min([earliest, *(inference.tracks[agent].start_of(leg) for agent, leg in changes.moved if leg)])
        out_of_sight = judged_until + self._watermark.margin
        is_ordered = self._clock.ordered
        for hole in (*changes.closed, *changes.opened):
            # In a log that is in order, a hole's place among the lines counts, whatever its times.
            start = -inf if is_ordered and not hole.presumed else hole.lo
            if start < earliest and start < out_of_sight and self._concerns(hole):
                earliest = start
        since = earliest - self._clock.slack - judge.longest_next
        if judge.when is None and (earliest < inf or changes.heard):
            return -inf
        if judge.follows_stay:
            # A stay that seemed over may prove to have had another end, however long after its trigger.
            agent_count, self._agent_count = self._agent_count, len(self._mission.streams)
            is_upset = changes.removed or any(not hole.presumed for hole in changes.opened)
            return -inf if is_upset or since < judged_until or agent_count != self._agent_count else since
        return since

    def _concerns(self, hole: Hole) -> bool:
        is_beyond_its_source = hole.cause in (Cause.MISSPELT, Cause.UNREAD)
        may_hold = any(map(hole.may_hold, self._judge.kinds_read))
        return may_hold and (is_beyond_its_source or self._watermark.matters(hole))

    @cached_property
    def _reaches(self) -> list[Reach]:
        return reaches(self._judge)

    @cached_property
    def _counts_own_triggers(self) -> bool:
        """Each trigger then already reaches those that it is tied with."""
        judge = self._judge
        has_own = any(reach.can_accuse and reach.view.spec.selector == judge.rule.when for reach in self._reaches)
        return has_own and judge.threshold is not None and judge.threshold[0].is_plain

    def _new_triggers(self, changes: Changes) -> Iterator[Event]:
        judge, when = self._judge, self._judge.when
        assert when
        is_batch = len(changes.added) >= BATCH and not (changes.removed or judge.follows_stay or self._clock.ordered)
        is_afresh = len(changes.added) >= BATCH and len(changes.added) == judge.index.event_count
        if is_batch:
            yield from self._reached_by_batch(changes.added)
        elif is_afresh:
            # Every trigger is new, so none needs reaching.
            triggers = [e for e in changes.added if e.kind in when.kinds and when.matches(e, None) is True]
            yield from screened(judge, sorted(triggers, key=self._clock.total_order), Depth.KNOWN_EVENTS, are_all=False)
        for event in () if is_batch or is_afresh else changes.added:
            is_newest = not changes.removed and self._mission.is_newest(event)
            if event.kind in when.kinds and when.matches(event, None) is True:
                yield event
                if judge.judges_ties and (self._clock.slack or not is_newest or event.lo != event.hi):
                    yield from judge.later_tied_triggers(event, is_newest)
            is_past_reach = is_newest and judge.past_is_final and len(changes.added) == 1 and judge.only_looks_back
            for reach in () if is_past_reach else self._reaches:
                if reach.can_accuse and reach.may_concern(event):
                    yield from reach.triggers(event, is_newest)
        if judge.spacings:
            yield from triggers_beside(judge, changes)
        for event in changes.removed:
            for reach in self._reaches:
                if reach.may_concern(event):
                    yield from reach.triggers(event, False)
        for hole in self._with_counts(changes):
            placeholder = Event(agent=hole.agent, lo=hole.lo, hi=hole.hi, hole=hole)
            for finder in judge.finders:
                yield from triggers_between(judge, placeholder, finder.within, finder.ahead)

    def _reached_by_batch(self, added: list[Event]) -> Iterator[Event]:
        judge, when = self._judge, self._judge.when
        assert when
        triggers = [event for event in added if event.kind in when.kinds]
        if when.spec.selector.conditions:
            triggers = [event for event in triggers if when.matches(event, None) is True]
        reached = dict.fromkeys(triggers)
        for reach in self._reaches:
            if reach.can_accuse:
                reached.update(dict.fromkeys(reach.triggers_of_batch(added)))
        if judge.judges_ties and not self._counts_own_triggers:
            reached.update((tied, None) for trigger in triggers for tied in judge.later_tied_triggers(trigger, False))
        triggers = sorted(reached, key=attrgetter("hi"))
        context = judge.context(judge.end_of(None), Depth.KNOWN_EVENTS, is_live=True)
        for trigger in screened(judge, triggers, Depth.KNOWN_EVENTS, are_all=False):
            context.trigger = trigger
            if judge.deny(trigger, context) is not False:
                yield trigger

    def _with_counts(self, changes: Changes) -> list[Hole]:
        """The holes among the changes whose counts may prove that a lost event counts."""
        pooled = [hole for hole in (*changes.opened, *changes.closed) if hole.pool and hole.pool.counts]
        return [hole for hole in pooled if any(reach.may_count_lost(hole) for reach in self._reaches)]

    def _new_ends(self, changes: Changes) -> Iterator[Event]:
        judge = self._judge
        reached: list[Agent] = [
            event.agent for event in (*changes.added, *changes.removed) if event.kind in judge.kinds_looked_up
        ]
        reached += [hole.agent for hole in self._with_counts(changes)]
        met = [*changes.heard, *(hole.agent for hole in changes.opened if hole.headcount != inf)]
        for agent, is_reached in [*((agent, False) for agent in met), *((agent, True) for agent in reached)]:
            if agent == SERVICE and judge.scope_keys:
                continue
            end = judge.end_of(agent if judge.scope_keys else None)
            scope = judge.scope_of(end)
            if scope not in self._ends and self._was_announced_unheard(agent, changes):
                self._announced.alone.add(scope)
            if is_reached or scope not in self._ends:
                yield self._ends.setdefault(scope, end)
        if reached and judge.skips_failed:
            yield from self._ends.values()  # One agent's result may answer another's call.

    def _was_announced_unheard(self, agent: Agent, changes: Changes) -> bool:
        """Whether this is the last member of a pattern to be heard, for whom its unheard members' breach stood."""
        unheard = [hole.agent for hole in changes.closed if isinstance(hole.agent, Someone)]
        return any(
            ((someone,),) in self._announced.alone and not self._mission.holes_of(someone)
            for someone in unheard
            if someone.member is self._mission.member(agent)
        )


class LateHoles:
    """Finds the holes that show only after the triggers beside them were archived."""

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        self._before = -inf
        """The archives took the evidence before this time as final."""
        self._was_ordered = mission.clock.ordered
        self._beyond_emits: set[str] = set()
        self._tops: dict[object, int] = {}
        """By agent, the highest place that was known of then."""

    def start_from(self, before: float) -> None:
        self._before, self._was_ordered = before, self._mission.clock.ordered
        streams = self._mission.streams
        self._beyond_emits = {agent for agent, stream in streams.items() if stream.outside_emits}
        self._tops = {agent: stream.numbering.top for agent, stream in streams.items()}

    def among(self, changes: Changes) -> Iterator[tuple[set[str], float]]:
        """Kinds that may be missing where they seemed not to be, each with the time from which."""
        if self._before == -inf:
            return
        mission = self._mission
        if self._was_ordered and not mission.clock.ordered:
            self._was_ordered = False
            yield set(mission.policy.events), -inf
        for agent in changes.heard:
            if (stream := mission.streams[agent]).outside_emits and agent not in self._beyond_emits:
                self._beyond_emits.add(agent)
                yield mission.policy.events.keys() - (stream.may_emit or ()), -inf
        if opened := list(filter(self._is_open_behind, changes.opened)):
            replaced: dict[object, list[Hole]] = defaultdict(list)
            for hole in filter(self._is_open_behind, changes.closed):
                replaced[hole.agent.member if isinstance(hole.agent, Someone) else hole.agent].append(hole)
            for hole in opened:
                if kinds := self._new_kinds(hole, replaced[hole.agent] + replaced[mission.member(hole.agent)]):
                    yield kinds, hole.lo

    def _is_open_behind(self, hole: Hole) -> bool:
        return hole.lo < self._before and not (hole.presumed and self._mission.assume_complete)

    def _new_kinds(self, hole: Hole, replaced: list[Hole]) -> set[str]:
        # An old loss is drawn wider once the marks around it have been let go, and shows nothing new.
        if hole.cause is Cause.LOST and hole.place + hole.size - 1 <= self._tops.get(hole.agent, 0):
            return set()
        may_hold = self._mission.may_hold
        covers = [old for old in replaced if old.lo <= hole.lo and old.hi >= min(hole.hi, self._before)]
        kinds = (kind for kind in self._mission.policy.events if may_hold(hole, kind))
        return {kind for kind in kinds if not any(may_hold(old, kind) for old in covers)}
