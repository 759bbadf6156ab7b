"""Judges the triggers of a rule, real or lost, in a stretch of time or in the whole mission."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

import msgspec

from teamwatch.engine import logic
from teamwatch.engine.context import Context, Effort
from teamwatch.engine.explain import Breach, explain
from teamwatch.engine.judge import Judge
from teamwatch.engine.lost_triggers import judge_lost_trigger
from teamwatch.engine.reasons import Reasons
from teamwatch.engine.screen import extremes, may_be_breach, screened
from teamwatch.engine.uncertainty import Depth, Lasting, Tie, Unexamined
from teamwatch.engine.watermark import Span
from teamwatch.evidence.event import Agent, Cause, Event, Hole, Someone, hole_order
from teamwatch.evidence.values import Unknown

MOST_BREACHES = 100
ENOUGH_UNDECIDED = 100
"""Past this many undecided triggers, a fine evaluation is spent only on one that may be a breach."""
MOST_REASONS_OF_PORTION = 10
"""Of each sort. Listing every mission's holes under every mission would take time by the square of their number."""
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


@dataclass
class Clear:
    """Every known trigger stamped before `until` certainly keeps the rule, but for the exceptions."""

    until: float = -inf
    exceptions: set[Event] = field(default_factory=set)
    asked: tuple[Depth, bool] | None = None
    """The depth at which that was found, and whether the mission was running."""

    def forget_from(self, time: float) -> None:
        self.until = min(self.until, time)


def scan(
    judge: Judge,
    list_all: bool = False,
    span: Span | None = None,
    stops_early: bool = False,
    clear: Clear | None = None,
    claimed: set[Event] | None = None,
) -> Findings:
    """With a span, the mission is running: the triggers after it are searched for breaches, and their doubts wait.

    A scan that `stops_early` keeps to the span, and stops at the first sign that the rule is not clear. It passes over
    the triggers that `clear` holds, and adds those that it finds. It adds likewise to `claimed`, the triggers that
    an incident accounts for.
    """
    # A report must not depend on what was asked before it, nor change what is asked after.
    kept, judge.effort = judge.effort, Effort()
    # A stay or a distance also changes as the mission goes on with no event, so those are not remembered.
    clear = Clear() if clear is None or judge.measures_state or judge.spacings else clear
    try:
        most_breaches = inf if list_all else MOST_BREACHES
        return _Scan(judge, most_breaches, span, stops_early, clear, set() if claimed is None else claimed).run()
    finally:
        judge.effort = kept


class Portion(NamedTuple):
    """The triggers to judge, where they are only some of the index's: events of their kinds, in order, and holes."""

    events: list[Event]
    holes: Collection[Hole]


def scan_portions(judge: Judge, portions: Iterable[tuple[Portion, Span | None]], list_all: bool) -> list[Findings]:
    """As `scan`, for each. They share one allowance of work, and no two have an incident for the same tied triggers."""
    kept, judge.effort, claimed = judge.effort, Effort(), set[Event]()
    most_breaches = inf if list_all else MOST_BREACHES
    try:
        return [_Scan(judge, most_breaches, span, False, Clear(), claimed, one).run() for one, span in portions]
    finally:
        judge.effort = kept


class _Scan:
    def __init__(
        self,
        judge: Judge,
        most_breaches: float,
        span: Span | None,
        stops_early: bool,
        clear: Clear,
        claimed: set[Event],
        portion: Portion | None = None,
    ) -> None:
        self._portion = portion
        self._most_breaches, self._stops_early = 1 if stops_early else most_breaches, stops_early
        self._judge, self._mission = judge, judge.index.mission
        self._is_live, self._counts_doubts = span is not None and not span.is_final, True
        self._span = span or Span(-inf, inf, Depth.HOLES if self._mission.assume_complete else Depth.OPEN_TAILS)
        self._span = replace(self._span, since=max(self._span.since, judge.floor))
        self._depth = self._span.depth
        self._findings = Findings(as_of=self._span.until)
        self._claimed = claimed
        """Incidents are counted only where they cannot be the same."""
        self._reasons, self._clear = Reasons(judge), clear
        if clear.asked != (self._depth, self._is_live):
            clear.until, clear.exceptions, clear.asked = -inf, set(), (self._depth, self._is_live)

    def run(self) -> Findings:
        if self._depth is Depth.OPEN_TAILS:
            self._judge.file_tails()
        if self._judge.when:
            self._judge_triggers()
            self._judge_holes()
            for tail in self._span.silent:
                self._add_undecided((tail,))
            if self._is_live and self._span.until < inf and not self._stops_early:
                self._judge_latest()
        else:
            self._judge_ends()
        if self._findings.undecided:
            self._findings.reasons = self._reasons.gathered(MOST_REASONS_OF_PORTION if self._portion else None)
        return self._findings

    @property
    def _has_enough(self) -> bool:
        return self._findings.undecided >= (1 if self._stops_early else ENOUGH_UNDECIDED) or not self._counts_doubts

    def _judge_triggers(self) -> None:
        """Goes through the triggers a batch at a time. Once enough are undecided, only breaches are looked for."""
        judge, clear, since, until = self._judge, self._clear, self._span.since, self._span.until
        every, known_until = self._triggers(since, until), clear.until
        new = [t for t in every if t.hi >= known_until or t in clear.exceptions] if known_until > since else every
        are_all = (since, until) == (-inf, inf) and len(new) == len(every) and not self._portion
        triggers, start, last = screened(judge, new, self._depth, are_all), 0, -inf
        at = judge.clock.position
        while start < len(triggers) and not self._has_enough:
            stop = bisect_right(triggers, at(triggers[min(start + _BATCH, len(triggers)) - 1]), key=at)
            doubtful = self._not_plainly_kept(triggers[start:stop], self._depth)
            clear.exceptions.update(doubtful)
            for trigger, truth in doubtful.items():
                # Stopping at a trigger, and not at a batch's end, gives one result whatever was known to be clear.
                if self._has_enough and not self._stops_early and at(trigger) != last:
                    break
                self._judge_closely(self._context(trigger, self._depth), truth)
                last = at(trigger)
            start = stop
        rest = every[bisect_right(every, last, key=at) :] if self._has_enough else []
        ends = extremes(rest) if rest else []
        if since <= max(known_until, judge.floor):
            clear.until = max(known_until, min([until, *(trigger.hi for trigger in ends)]))
        if rest and not self._stops_early:
            self._reasons.add_all_in_view(ends, self._depth)
            self._find_breaches(screened(judge, rest, Depth.KNOWN_EVENTS, are_all=False))

    def _triggers(self, since: float, until: float) -> Sequence[Event]:
        when = self._judge.when
        assert when
        triggers: Sequence[Event]
        if self._portion:
            within = (one for one in self._portion.events if since <= one.hi and (one.hi < until or until == inf))
            triggers = [event for event in within if when.matches(event, None) is not False]
        else:
            triggers = self._judge.index.triggers(when, since, until)
        self._findings.trigger_count += len(triggers)
        return triggers

    def _judge_latest(self) -> None:
        self._depth, self._counts_doubts = Depth.OPEN_TAILS, False
        if triggers := screened(
            self._judge, self._triggers(max(self._span.until, self._span.since), inf), Depth.KNOWN_EVENTS, are_all=False
        ):
            self._judge.file_tails()
            self._find_breaches(triggers)

    def _context(self, trigger: Event, depth: Depth) -> Context:
        return self._judge.context(trigger, depth, is_live=self._is_live)

    def _not_plainly_kept(self, triggers: Sequence[Event], depth: Depth) -> dict[Event, logic.Truth]:
        """Those that a rough evaluation does not clear, in order, each with what it gave."""
        judge, deny = self._judge, self._judge.deny
        context, left = self._context(judge.end_of(None), depth), {}
        for trigger in triggers:
            context.trigger = trigger
            if (truth := deny(trigger, context)) is not False:
                left[trigger] = truth
        return {trigger: left[trigger] for trigger in sorted(left, key=judge.clock.total_order)}

    def _find_breaches(self, triggers: Sequence[Event]) -> None:
        """What is certain with the holes is true with the holes empty, so that is tried first."""
        for trigger in self._not_plainly_kept(triggers, Depth.KNOWN_EVENTS):
            context = self._context(trigger, self._depth)
            self._judge_closely(context, self._judge.deny(trigger, context))

    def _judge_closely(self, context: Context, truth: logic.Truth) -> None:
        judge, trigger = self._judge, context.trigger
        assert judge.when
        if judge.is_exempt(trigger):
            return
        is_trigger = judge.when.matches(trigger, None)
        may_be_certain = isinstance(truth, Unknown) and is_trigger is True and may_be_breach(judge, trigger)
        if isinstance(truth, Unknown) and judge.calls and (may_be_certain or not self._has_enough):
            truth = judge.deny(trigger, replace(context, fine=True))
        if isinstance(is_trigger, Unknown) and isinstance(truth, Unknown):
            # If it is a trigger at all, it meets the conditions, which may tell enough of its unknown values.
            contexts = (replace(context, trigger=variant, origin=trigger) for variant in judge.when.variants(trigger))
            truth = False if all(judge.closely(each) is False for each in contexts) else truth
        if truth is True and is_trigger is True:
            self._claimed.add(trigger)
            self._add_breach(context)
        elif (
            self._is_live
            and judge.follows_stay
            and self._span.until < inf
            and any(map(_is_to_come, logic.reasons(truth)))
        ):
            self._findings.as_of = min(self._findings.as_of, trigger.lo)
        elif truth is not False and not (judge.rule.unknown == "ask" and judge.is_approved(trigger)):
            self._add_undecided(logic.reasons(is_trigger, truth))
            if may_be_certain:
                self._judge_tie(context)

    def _judge_tie(self, context: Context) -> None:
        tied_triggers = self._judge.tied_triggers(context.trigger, only_if_last=True)
        if tied_triggers and self._claimed.isdisjoint(tied_triggers.may_be_last):
            context = replace(context, fine=True, tied_triggers=tied_triggers)
            if self._judge.deny(context.trigger, context) is True:
                self._claimed |= tied_triggers.may_be_last
                self._add_breach(context)

    def _holes(self) -> list[Hole]:
        holes = self._portion.holes if self._portion else self._mission.holes()
        return sorted((hole for hole in holes if self._depth is Depth.OPEN_TAILS or not hole.presumed), key=hole_order)

    def _judge_holes(self) -> None:
        when = self._judge.when
        assert when
        since, until = self._span.since, self._span.until
        if self._is_live and self._portion:
            holes = [hole for hole in self._portion.holes if not hole.presumed]
        else:
            holes = self._judge.index.proven_holes(since) if self._is_live else self._holes()
        undecided: Counter[Cause] = Counter()
        for hole in sorted((h for h in holes if since <= h.hi and max(since, h.lo) < until), key=hole_order):
            if undecided[hole.cause] >= ENOUGH_UNDECIDED:
                # One more of the kind can change no verdict, so it is listed without being judged.
                if when.may_take_from(hole):
                    self._add_undecided((hole,))
                continue
            for placeholder in when.placeholders(hole):
                if placeholder.lo < since or placeholder.hi >= until != inf:
                    placeholder = msgspec.structs.replace(
                        placeholder, lo=max(placeholder.lo, since), hi=min(placeholder.hi, until - 1)
                    )
                truth = judge_lost_trigger(
                    self._judge, placeholder, self._depth, finely=self._stops_early or not self._has_enough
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
            if self._has_enough and self._stops_early:
                return
            context = self._context(end, self._depth)
            truth = judge.closely(context)
            if truth is True and hole is None:
                self._add_breach(context)
            elif truth is not False:
                self._add_undecided((*([hole] if hole else []), *logic.reasons(truth)))

    def _members(self) -> Iterator[tuple[Agent | None, Hole | None]]:
        """Each agent, with its hole if it may not exist at all. The unheard members of a pattern count as one."""
        if not self._judge.scope_keys:
            yield None, None
            return
        for agent in sorted(stream.agent for stream in self._mission.members()):
            yield agent, None
        unnamed = [h for h in self._holes() if isinstance(h.agent, Someone) and h.headcount == inf and h.kinds is None]
        for hole in sorted(self._mission.missing(), key=hole_order):
            if hole.headcount != inf:
                yield hole.agent, None
        for hole in unnamed:
            yield hole.agent, hole

    def _add_breach(self, context: Context) -> None:
        self._findings.breach_count += 1
        if len(self._findings.breaches) < self._most_breaches:
            self._findings.breaches.append(explain(self._judge, context))

    def _add_undecided(self, reasons: tuple[object, ...]) -> None:
        if self._counts_doubts:
            self._findings.undecided += 1
            self._reasons.add(reasons)


def _is_to_come(reason: object) -> bool:
    """Whether a doubt is only that the mission goes on."""
    if isinstance(reason, Unexamined):
        return reason.intervals.depth is Depth.OPEN_TAILS
    return isinstance(reason, Lasting) or (isinstance(reason, Hole) and reason.presumed)
