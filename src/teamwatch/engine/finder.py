"""Finds the Selection that one selector gives at a trigger: by key, then by time, then event by event at the edges."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Any

from teamwatch.engine import logic
from teamwatch.engine.compiler import KEYED_SCOPES, scope_key
from teamwatch.engine.context import Context
from teamwatch.engine.index import Index
from teamwatch.engine.selection import Capacity, Selection
from teamwatch.engine.series import Series
from teamwatch.engine.uncertainty import Depth, IntervalIndex, Tie, UncertainMatch, Unexamined
from teamwatch.engine.view import Key, View, ViewSpec
from teamwatch.evidence.event import Event, Pool, Someone
from teamwatch.evidence.values import Unknown
from teamwatch.policy.periods import Periods
from teamwatch.policy.tree import Branch, Node, Op, Read, Selector, as_candidate

MOST_EXAMINED_ROUGHLY = 2
MOST_TIED = 2_000
"""Beyond this many a fine evaluation, like a rough one, bounds the doubtful events by their number."""
_CHECKPOINTS = (8, 32, 128)
"""After so many uncertain matches, a search asks whether it has seen enough."""
_FIRST_RUN, _LONGEST_RUN = 8, 512

Fate = Callable[[Event], logic.Truth]
"""Whether an event has escaped being cancelled."""
HasEnough = Callable[[Selection, Depth], bool]
"""Whether further uncertain matches of this depth could no longer change the result, and need no examining."""
Edges = tuple[int, int, int, int]
"""In a series: the first event that may count, the start and stop of the core, and the stop of those that may count."""


def split_keys(selector: Selector) -> tuple[Selector, list[tuple[Read, Read]]]:
    """Takes each `x == it.y` that every branch has out of the conditions, as the pair (it.y, x)."""

    def as_pair(node: Node) -> tuple[Read, Read] | None:
        if not (isinstance(node, Op) and node.op == "=="):
            return None
        sides = {side.of_trigger: side for side in node.args if isinstance(side, Read) and not side.is_own("time")}
        return (sides[True], sides[False]) if len(sides) == 2 else None

    found = [[as_pair(condition) for condition in branch.conditions] for branch in selector.branches]
    pairs = [pair for pair in dict.fromkeys(found[0]) if pair and all(pair in others for others in found)]
    branches = [
        Branch(branch.kind, tuple(part for part in branch.conditions if as_pair(part) not in pairs))
        for branch in selector.branches
    ]
    return Selector(tuple(branches), selector.text), pairs


class Finder:
    def __init__(
        self,
        index: Index,
        spec: ViewSpec,
        scope: str,
        per: Iterable[tuple[Read, Read]],
        by: tuple[Node, ...] = (),
        within: int | None = None,
        ahead: int | None = None,
        during: str | None = None,
    ) -> None:
        """`by` adds to the key, with values that each search supplies."""
        selector, implied = split_keys(spec.selector)
        pairs: list[tuple[Node, Node]] = list(dict.fromkeys([*per, *implied]))
        if scope in KEYED_SCOPES:
            pairs.insert(0, (scope_key(scope, True), scope_key(scope, False)))
        self.trigger_keys = tuple(ours for ours, _ in pairs)
        self.view = index.view(replace(spec, selector=selector, keys=(*(theirs for _, theirs in pairs), *by)))
        self.periods = periods = Periods(during, index.schema.policy.time_zone) if during else None
        self.within = min(periods.longest, periods.longest if within is None else within) if periods else within
        """With `periods`, a bound: the trigger's period may have begun later."""
        self.ahead = ahead
        self._index, self._clock = index, index.clock
        self._trigger_parts = [index.compiler.value(part) for part in self.trigger_keys]
        self._same_on_both_sides = [as_candidate(ours) == theirs for ours, theirs in pairs] + [False] * len(by)
        self._coarser: dict[tuple[bool, ...], View] = {}

    def begin(self, context: Context, by: Key = ()) -> "Search":
        return Search(self, context, (*[part(context.trigger, context) for part in self._trigger_parts], *by))

    def coarser(self, known: tuple[bool, ...]) -> View:
        """The view keyed by only the parts of the key that are known."""
        if known not in self._coarser:
            spec = self.view.spec
            kept = tuple(part for part, is_known in zip(spec.keys, known, strict=True) if is_known)
            dropped = tuple(part for part in spec.keys if part not in kept)
            self._coarser[known] = self._index.view(replace(spec, keys=kept, needs=spec.needs + dropped))
        return self._coarser[known]

    @property
    def counts_lost(self) -> bool:
        """Whether even an evaluation at the least depth may meet a hole, under a known key or an unknown one."""
        return self.view.counts_lost or any(view.counts_lost for view in self._coarser.values())

    def takes(self, event: Event, context: Context, key: Key) -> logic.Truth:
        """Whether the event matches and agrees with the key, wherever it lies in time."""
        truth = self.view.matches(event, context)
        if truth is False or not key:
            return truth
        truths: list[logic.Truth] = [truth]
        is_trigger = context.is_trigger(event)
        for part, wanted, is_same in zip(self.view.key_parts, key, self._same_on_both_sides, strict=True):
            if is_trigger and is_same and not logic.may_be_absent(wanted):
                continue
            value = part(event, context)
            truths.append(value == wanted if type(value) is type(wanted) is tuple else logic.equal(value, wanted))
        return logic.all_of(truths)

    def depth(self, context: Context) -> Depth:
        if context.depth is not Depth.OPEN_TAILS or not context.past_is_final or context.at_end:
            return context.depth
        return Depth.HOLES if self.ahead is None or self._clock.latest > self.closes(context.trigger) else context.depth

    def closes(self, trigger: Event) -> float:
        """In a log that is in order, no line after one stamped later than this can fall in the window ahead."""
        closes: float = trigger.hi + (self.ahead or 0) + 2 * (self._clock.slack)
        return closes


class Search:
    """One search of a view. The steps are separate so that `until` can come between them."""

    def __init__(self, finder: Finder, context: Context, key: Key) -> None:
        self.finder, self.context, self.key = finder, context, key
        self._filed_in, self._filed_under = finder.view, key
        self.found = found = Selection(finder.view, context)
        self.has_enough: HasEnough | None = None
        self.oldest_only = False
        """Whether what certainly follows an event that certainly counts is of no interest."""
        self.is_void = any(part is None for part in key)
        if self.is_void:
            return
        if unknown := [part for part in key if isinstance(part, Unknown)]:
            self._filed_in = finder.coarser(tuple(not isinstance(part, Unknown) for part in key))
            self._filed_under = tuple(part for part in key if not isinstance(part, Unknown))
            found.why += logic.reasons(*unknown)
            # An agent who was never heard is the agent of no event.
            if context.new_key or any(self._is_nobody(index) for index in range(len(key))):
                return
            found.lumped = True
        found.series = self._filed_in.series(self._filed_under)

    def _is_nobody(self, index: int) -> bool:
        part = self.finder.view.spec.keys[index]
        return type(self.key[index]) is Someone and isinstance(part, Read) and part.is_own("agent")

    def tolerance(self, series: Series | None = None) -> int:
        clock = self.context.clock
        if self.context.tied_triggers:
            return self.context.tied_triggers.tolerance if series else clock.slack
        trigger = self.context.trigger
        return clock.margin(series is not None and series.writer == (trigger.writer or trigger.agent))

    def edges(self, series: Series) -> Edges:
        context, trigger, tolerance = self.context, self.context.trigger, self.tolerance(series)
        if context.at_end:
            return 0, 0, len(series.events), len(series.events)
        before, after = series.around(trigger, context.clock, tolerance, own_order=context.tied_triggers is None)
        if (ahead := self.finder.ahead) is not None:
            last = max(before, bisect_right(series.floors, trigger.hi + ahead + tolerance))
            start = min(after, last)
            return (
                before,
                start,
                max(start, bisect_right(series.ceilings, trigger.lo + ahead - tolerance, 0, last)),
                last,
            )
        if (within := self.finder.within) is None:
            return 0, 0, before, after
        earliest, surest = trigger.lo - within - tolerance, trigger.hi - within + tolerance
        if periods := self.finder.periods:
            earliest = max(earliest, periods.earliest(trigger.lo, tolerance))
            surest = max(surest, periods.surest(trigger.hi, tolerance))
        first = bisect_left(series.ceilings, earliest, 0, after)
        stop = max(first, before)
        return first, bisect_left(series.floors, surest, first, stop), stop, after

    def intervals(self, depth: Depth) -> list[IntervalIndex]:
        return [] if self.is_void else self._filed_in.intervals(self._filed_under, depth)

    def take_whole_series(self) -> None:
        if series := self.found.series:
            self.found.ranges.append((0, len(series.events)))

    def take_trigger(self) -> None:
        """For a function that counts the trigger itself."""
        context = self.context
        if not (self.is_void or context.at_end or context.tied_triggers or context.omits_trigger):
            self._keep(context.trigger, self.finder.takes(context.trigger, context, self.key))

    def take_series(self, edges: Edges, fate: Fate | None, inclusive: bool, newest_only: bool) -> None:
        """With `newest_only`, a scan stops at the events that certainly precede one that certainly counts."""
        found, series, context = self.found, self.found.series, self.context
        assert series
        first, start, stop, last = edges
        if found.lumped:
            self.leave_unexamined([(first, last)], min(last - first, self.finder.view.widest))
        elif self.finder.view.scans:
            self._scan(series.events, first, last, fate, inclusive, newest_only)
        else:
            found.start, found.stop = start, stop
            doubtful = start - first + last - stop
            if doubtful > (inf if context.tied_triggers else MOST_TIED if context.fine else MOST_EXAMINED_ROUGHLY):
                self.leave_unexamined([(first, start), (stop, last)], doubtful)
                period = self.finder.periods.unit if self.finder.periods and first < start else ""
                found.why.append(Tie(context.trigger, period=period))
            elif doubtful:
                self._examine_edges(series.events[first:start] + series.events[stop:last], fate, inclusive)

    def _scan(
        self, events: list[Event], first: int, last: int, fate: Fate | None, inclusive: bool, newest_only: bool
    ) -> None:
        """From the newest, in runs that grow, since a search that stops early most often stops soon."""
        size = _FIRST_RUN
        while first < last and not (newest_only and self._is_superseded(events[last - 1])):
            run = self.finder.view.worth_testing(events[max(first, last - size) : last], self.context)
            self.examine(reversed(run), fate, inclusive, newest_only)
            last, size = last - size, min(2 * size, _LONGEST_RUN)

    def _is_superseded(self, event: Event) -> bool:
        """Whether it certainly precedes one that a scan has found to count."""
        sure = self.found.sure
        return bool(sure and (self.context.clock.ordered or event.hi + self.tolerance() < sure[0].lo))

    def leave_unexamined(self, ranges: list[tuple[int, int]], count: float) -> None:
        self.found.ranges += ranges
        self.found.unexamined += count

    def _examine_edges(self, events: list[Event], fate: Fate | None, inclusive: bool) -> None:
        context, series = self.context, self.found.series
        if (
            fate is None
            and context.tied_triggers is None
            and series
            and series.floors is series.ats
            and not context.trigger.hole
        ):
            # Only the trigger's own clock and numbering can place an event at an edge.
            writer = context.trigger.writer or context.trigger.agent
            if others := [event for event in events if (event.writer or event.agent) != writer]:
                context.effort.spend(len(others) // 8)
                self.found.maybe += others
                self.found.why.append(self._tie(others[-1]))
                events = [event for event in events if (event.writer or event.agent) == writer]
        self.examine(events, fate, inclusive)

    def examine(self, events: Iterable[Event], fate: Fate | None, inclusive: bool, newest_only: bool = False) -> None:
        context, found, view = self.context, self.found, self.finder.view
        for event in events:
            if newest_only and found.sure and self._is_superseded(event):
                return
            if not context.is_trigger(event):
                self._consider(event, view.matches(event, context) if view.scans else True, fate, inclusive)

    def _consider(self, event: Event, matches: logic.Truth, fate: Fate | None, inclusive: bool) -> None:
        if matches is False or (seen := self._sees(event)) is False:
            return
        truth = logic.all_of((matches, seen, fate(event) if fate else True))
        tied_triggers = self.context.tied_triggers
        if tied_triggers and not inclusive and truth is not False and event in tied_triggers.may_be_last:
            self.found.contenders += truth is True
            truth = logic.maybe(truth, Unknown((Tie(event),)))
        self._keep(event, truth)

    def _sees(self, event: Event) -> logic.Truth:
        seen = self.context.sees(event, self.finder.within, self.finder.ahead)
        if seen is not False and (is_in_period := self._is_in_period(event)) is not True:
            seen = is_in_period
        return Unknown(() if event.hole else (self._tie(event),)) if seen is None else seen

    def _is_in_period(self, event: Event) -> bool | None:
        """Given that it came before the trigger. None if that is in doubt."""
        if (periods := self.finder.periods) is None:
            return True
        trigger, tolerance = self.context.trigger, self.context.tolerance(event)
        if event.lo >= periods.surest(trigger.hi, tolerance):
            return True
        return False if event.hi < periods.earliest(trigger.lo, tolerance) else None

    def _tie(self, event: Event) -> Tie:
        if self.finder.periods and self.context.order(event) and self._is_in_period(event) is None:
            return Tie(event, self.context.trigger, period=self.finder.periods.unit)
        window = self.finder.within if self.finder.ahead is None else self.finder.ahead
        return Tie(event, self.context.trigger, window if self.context.order(event) else None)

    def _keep(self, event: Event, truth: logic.Truth) -> None:
        if truth is True:
            self.found.sure.append(event)
        elif truth is not False:
            self.context.effort.spend(1 + len(truth.why) // 8)
            self.found.maybe.append(event)
            self.found.why += truth.why
            self.found.why_maybe[event] = truth.why

    def take_uncertain(self, fate: Fate | None, inclusive: bool, newest_only: bool, since: float = -inf) -> None:
        context, finder, found = self.context, self.finder, self.found
        if not (groups := self.intervals(finder.depth(context))):
            return
        trigger, tolerance = context.trigger, self.tolerance()
        lo, hi = -inf, trigger.hi + tolerance
        if finder.ahead is not None:
            lo, hi = trigger.lo - tolerance, hi + finder.ahead
        elif finder.within is not None:
            lo = trigger.lo - finder.within - tolerance
            lo = max(lo, finder.periods.earliest(trigger.lo, tolerance)) if finder.periods else lo
        if self.oldest_only and (oldest := [*found.oldest_of_core(1), *found.sure]):
            hi = min(hi, min(event.hi for event in oldest) + 2 * context.clock.slack)
        if newest_only and (newest := next(found.newest_first(), None)):
            since = max(since, newest.lo - 2 * tolerance)
        lo = min(max(lo, since), hi)
        certain: dict[Pool, tuple[float, tuple[str, ...]]] = {}
        for intervals in groups:
            count = intervals.count(lo, hi)
            uncertain_matches: Iterable[UncertainMatch] = intervals.overlapping(lo, hi)
            if context.fine and context.most_open is not None and not intervals.bounded and count > context.most_open:
                context.left_out.append(True)
                uncertain_matches = islice(uncertain_matches, context.most_open)
            elif count > (context.most_uncertain if context.fine else 0):
                self._leave_unvalued(intervals, lo, hi)
                continue
            for examined, uncertain in enumerate(uncertain_matches):
                if examined in _CHECKPOINTS and self.has_enough and self.has_enough(found, intervals.depth):
                    self._leave_unvalued(intervals, lo, hi)
                    break
                if uncertain.hole:
                    self._take_hole(uncertain, fate, certain)
                elif not context.is_trigger(event := uncertain.events[0]):
                    self._consider(event, finder.takes(event, context, self.key), fate, inclusive)
        for pool, (size, kinds) in certain.items():
            found.least_lost += max(0, size - (pool.size - pool.holds(kinds)))

    def _leave_unvalued(self, intervals: IntervalIndex, lo: float, hi: float) -> None:
        self.found.unexamined += intervals.size(lo, hi)
        self.found.unvalued = True
        self.found.why.append(Unexamined(intervals, lo, hi))

    def _take_hole(self, uncertain: UncertainMatch, fate: Fate | None, certain: dict[Pool, Any]) -> None:
        context, hole = self.context, uncertain.hole
        assert hole
        if (seen := self._sees(uncertain.events[0])) is False:
            return
        truths = [self.finder.takes(placeholder, context, self.key) for placeholder in uncertain.events]
        truths = [
            logic.all_of((truth, seen, fate(placeholder) if fate and truth is not False else True))
            for placeholder, truth in zip(uncertain.events, truths, strict=True)
        ]
        placeholders = [
            placeholder for placeholder, truth in zip(uncertain.events, truths, strict=True) if truth is not False
        ]
        size, pool_size = capacity_of(
            hole, tuple(dict.fromkeys(placeholder.kind for placeholder in placeholders)), context.trigger
        )
        if not placeholders or size <= 0:
            return
        self.found.capacities.append(Capacity(hole, placeholders, size, pool_size))
        why = logic.reasons(*truths)
        context.effort.spend(1 + len(why) // 8)
        self.found.why += (hole, *why)
        if uncertain.sure_kinds and hole.pool and not self.finder.view.scans and all(truth is True for truth in truths):
            certain[hole.pool] = certain.get(hole.pool, (0,))[0] + hole.size, uncertain.sure_kinds


def capacity_of(hole: Any, kinds: tuple[str, ...], trigger: Event) -> tuple[float, float]:
    """The most events of these kinds in a hole and in its pool, beside the trigger if that is one of theirs."""
    pool_size = hole.pool.holds(kinds) if hole.pool else inf
    if hole.pool and trigger.hole and trigger.hole.pool is hole.pool:
        pool_size -= hole.pool.counts is None or trigger.kind in kinds
    return min(hole.size - (trigger.hole is hole), pool_size), pool_size
