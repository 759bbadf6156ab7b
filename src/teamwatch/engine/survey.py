"""Judges every trigger of a rule, real or lost, for a report."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf
from operator import attrgetter

import msgspec

from teamwatch.engine import logic
from teamwatch.engine.doubts import Crowd, Lasting, Tie
from teamwatch.engine.effort import Effort
from teamwatch.engine.explain import Breach, explain
from teamwatch.engine.frontier import Span
from teamwatch.engine.judge import Judge
from teamwatch.engine.lane import order_of
from teamwatch.engine.look import Look
from teamwatch.engine.lost_triggers import judge_lost_trigger
from teamwatch.engine.reasons import Reasons
from teamwatch.engine.screen import may_be_breach, screened
from teamwatch.engine.shades import Depth
from teamwatch.evidence.event import Agent, Cause, Event, Hole, Someone, hole_order
from teamwatch.evidence.values import Unknown

MOST_BREACHES = 100
ENOUGH_UNDECIDED = 100
"""Past this many undecided triggers, a fine look is spent only on one that may be a breach."""
_BATCH = 500


@dataclass
class Findings:
    breach_count: int = 0
    breaches: list[Breach] = field(default_factory=list)
    """The first of them."""
    undecided: int = 0
    reasons: list[object] = field(default_factory=list)
    """Why they are undecided: each a Hole, a Flaw or a Tie."""
    trigger_count: int = 0
    as_of: float = inf
    """In a mission that is running, the triggers from this stamp on are not yet judged."""


def survey(judge: Judge, list_all: bool = False, span: Span | None = None, is_glance: bool = False) -> Findings:
    """With a span, the mission is running: the triggers after it are searched for breaches, and their doubts wait.

    A glance keeps to the span, and stops at the first sign that the rule is not clear.
    """
    # A report must not depend on what was asked before it, nor change what is asked after.
    kept, judge.effort = judge.effort, Effort()
    try:
        return _Survey(judge, inf if list_all else MOST_BREACHES, span, is_glance).run()
    finally:
        judge.effort = kept


class _Survey:
    def __init__(self, judge: Judge, most_breaches: float, span: Span | None, is_glance: bool) -> None:
        self._most_breaches, self._is_glance = 1 if is_glance else most_breaches, is_glance
        self._judge, self._mission = judge, judge.index.mission
        self._is_live, self._counts_doubts = span is not None and not span.is_last_word, True
        self._span = span or Span(-inf, inf, Depth.AIRY if self._mission.assume_complete else Depth.PRESUMED)
        self._span = replace(self._span, since=max(self._span.since, judge.floor))
        self._depth = self._span.depth
        self._findings = Findings(as_of=self._span.until)
        self._claimed: set[Event] = set()
        """The triggers that an incident accounts for: incidents are counted only where they cannot be the same."""
        self._reasons = Reasons(judge)

    def run(self) -> Findings:
        if self._depth is Depth.PRESUMED:
            self._judge.file_tails()
        if self._judge.when:
            self._judge_triggers()
            self._judge_holes()
            for tail in self._span.silent:
                self._add_undecided((tail,))
            if self._is_live and self._span.until < inf and not self._is_glance:
                self._judge_latest()
        else:
            self._judge_ends()
        if self._findings.undecided:
            self._findings.reasons = self._reasons.gathered()
        return self._findings

    @property
    def _has_enough(self) -> bool:
        return self._findings.undecided >= (1 if self._is_glance else ENOUGH_UNDECIDED) or not self._counts_doubts

    def _judge_triggers(self) -> None:
        """Goes through the triggers a batch at a time. Once enough are undecided, only breaches are looked for."""
        judge, since, until = self._judge, self._span.since, self._span.until
        are_all = (since, until) == (-inf, inf)
        triggers, start = screened(judge, self._triggers(since, until), self._depth, are_all), 0
        at = attrgetter("rank" if judge.clock.ordered else "hi")
        while start < len(triggers) and not self._has_enough:
            stop = bisect_right(triggers, at(triggers[min(start + _BATCH, len(triggers)) - 1]), key=at)
            self._judge_batch(triggers[start:stop], self._depth)
            start = stop
        if (rest := triggers[start:]) and not self._is_glance:
            self._reasons.add_all_in_view(rest, self._depth)
            self._judge_batch(screened(judge, rest, Depth.SOLID, are_all=False), Depth.SOLID)

    def _triggers(self, since: float, until: float) -> list[Event]:
        when = self._judge.when
        assert when
        triggers = self._judge.index.events(when.kinds, since, until)
        if when.spec.selector.conditions:
            triggers = [event for event in triggers if when.matches(event, None) is not False]
        self._findings.trigger_count += len(triggers)
        return triggers

    def _judge_latest(self) -> None:
        self._depth, self._counts_doubts = Depth.PRESUMED, False
        if triggers := screened(
            self._judge, self._triggers(max(self._span.until, self._span.since), inf), Depth.SOLID, are_all=False
        ):
            self._judge.file_tails()
            self._judge_batch(triggers, Depth.SOLID)

    def _look(self, trigger: Event, depth: Depth) -> Look:
        return self._judge.look(trigger, depth, is_live=self._is_live)

    def _judge_batch(self, triggers: list[Event], depth: Depth) -> None:
        judge, deny = self._judge, self._judge.deny
        look, left = self._look(judge.end_of(None), depth), {}
        for trigger in triggers:
            look.trigger = trigger
            if (truth := deny(trigger, look)) is not False:
                left[trigger] = truth
        for trigger in sorted(left, key=order_of(judge.clock)):
            look = self._look(trigger, self._depth)
            self._judge_closely(look, left[trigger] if depth is self._depth else deny(trigger, look))

    def _judge_closely(self, look: Look, truth: logic.Truth) -> None:
        judge, trigger = self._judge, look.trigger
        assert judge.when
        is_trigger = judge.when.matches(trigger, None)
        is_suspect = isinstance(truth, Unknown) and is_trigger is True and may_be_breach(judge, trigger)
        if isinstance(truth, Unknown) and judge.calls and (is_suspect or not self._has_enough):
            truth = judge.deny(trigger, replace(look, fine=True))
        if isinstance(is_trigger, Unknown) and isinstance(truth, Unknown):
            # If it is a trigger at all, it meets the conditions, which may tell enough of its unknown values.
            looks = (replace(look, trigger=variant, origin=trigger) for variant in judge.when.variants(trigger))
            truth = False if all(judge.closely(each) is False for each in looks) else truth
        if truth is True and is_trigger is True:
            self._claimed.add(trigger)
            self._add_breach(look)
        elif (
            self._is_live
            and judge.follows_stay
            and self._span.until < inf
            and any(map(_is_to_come, logic.reasons(truth)))
        ):
            self._findings.as_of = min(self._findings.as_of, trigger.lo)
        elif truth is not False:
            self._add_undecided(logic.reasons(is_trigger, truth))
            if is_suspect:
                self._look_again(look)

    def _look_again(self, look: Look) -> None:
        fellows = self._judge.fellows(look.trigger, only_if_last=True)
        if fellows and self._claimed.isdisjoint(fellows.may_be_last):
            look = replace(look, fine=True, fellows=fellows)
            if self._judge.deny(look.trigger, look) is True:
                self._claimed |= fellows.may_be_last
                self._add_breach(look)

    def _holes(self) -> list[Hole]:
        holes = self._mission.holes()
        return sorted((hole for hole in holes if self._depth is Depth.PRESUMED or not hole.presumed), key=hole_order)

    def _judge_holes(self) -> None:
        when = self._judge.when
        assert when
        since, until = self._span.since, self._span.until
        holes = self._judge.index.proven_holes(since) if self._is_live else self._holes()
        undecided: Counter[Cause] = Counter()
        for hole in sorted((h for h in holes if since <= h.hi and max(since, h.lo) < until), key=hole_order):
            if undecided[hole.cause] >= ENOUGH_UNDECIDED:
                # One more of the kind can change no verdict, so it is listed without being judged.
                if when.may_take_from(hole):
                    self._add_undecided((hole,))
                continue
            for ghost in when.ghosts(hole):
                if ghost.lo < since or ghost.hi >= until != inf:
                    ghost = msgspec.structs.replace(ghost, lo=max(ghost.lo, since), hi=min(ghost.hi, until - 1))
                truth = judge_lost_trigger(
                    self._judge, ghost, self._depth, finely=self._is_glance or not self._has_enough
                )
                if truth is not False:
                    # Where a lost event may lie in time is part of its being lost.
                    self._add_undecided((hole, *(why for why in logic.reasons(truth) if not isinstance(why, Tie))))
                    undecided[hole.cause] += 1
                    break

    def _judge_ends(self) -> None:
        judge = self._judge
        ends: dict[object, tuple[Event, Hole | None]] = {}
        for agent, hole in self._members():
            end = judge.end_of(agent if judge.scope_keys else None)
            ends.setdefault(judge.scope_of(end), (end, hole))
        for end, hole in ends.values():
            self._findings.trigger_count += 1
            if self._has_enough and self._is_glance:
                return
            look = self._look(end, self._depth)
            truth = judge.closely(look)
            if truth is True and hole is None:
                self._add_breach(look)
            elif truth is not False:
                self._add_undecided((*([hole] if hole else []), *logic.reasons(truth)))

    def _members(self) -> Iterator[tuple[Agent | None, Hole | None]]:
        """Each agent, with its hole if it may not exist at all. The unheard members of a pattern count as one."""
        if not self._judge.scope_keys:
            yield None, None
            return
        for agent in sorted(stream.agent for stream in self._mission.members()):
            yield agent, None
        unnamed = [h for h in self._holes() if isinstance(h.agent, Someone) and h.crowd == inf and h.kinds is None]
        for hole in sorted(self._mission.missing(), key=hole_order):
            if hole.crowd != inf:
                yield hole.agent, None
        for hole in unnamed:
            yield hole.agent, hole

    def _add_breach(self, look: Look) -> None:
        self._findings.breach_count += 1
        if len(self._findings.breaches) < self._most_breaches:
            self._findings.breaches.append(explain(self._judge, look))

    def _add_undecided(self, reasons: tuple[object, ...]) -> None:
        if self._counts_doubts:
            self._findings.undecided += 1
            self._reasons.add(reasons)


def _is_to_come(reason: object) -> bool:
    """Whether a doubt is only that the mission goes on."""
    if isinstance(reason, Crowd):
        return reason.spans.depth is Depth.PRESUMED
    return isinstance(reason, Lasting) or (isinstance(reason, Hole) and reason.presumed)
