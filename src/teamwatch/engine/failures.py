"""`skip_failed`: which of the calls found are left out, as they are known to have failed.

A call has failed if the next call or result with its id and name is a result that repeats its arguments and says that
its failure is definite. So one result frees at most one call, and never another call that shares its id.

`Failures.survives` says so of one call, whatever is in doubt. To spare asking it of every call at every trigger, a
`_Ledger` goes through the results once, and files the calls that they free beside the calls' own series.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from teamwatch.engine import logic
from teamwatch.engine.context import Context
from teamwatch.engine.finder import MOST_EXAMINED_ROUGHLY, Finder, Search
from teamwatch.engine.index import Index
from teamwatch.engine.selection import LeftOut, Selection
from teamwatch.engine.series import Series
from teamwatch.engine.uncertainty import Tie, Unexamined
from teamwatch.engine.view import Key, View, ViewSpec
from teamwatch.evidence.event import Changes, Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tools import CALL, RESULT
from teamwatch.policy.tree import TEXT, Branch, Lookup, Op, Selector

_RESULTS = Selector((Branch(RESULT, ()),), RESULT)
_COST_OF_A_CALL = 2
"""In the steps that are spent on doubt."""


class Failures:
    def __init__(self, index: Index, node: Lookup, members: Finder, scope: str) -> None:
        reads = node.failures
        assert reads
        # A result is the tool's, and not its caller's, so it is sought in the whole mission whatever the rule's scope.
        self.finder = Finder(index, ViewSpec(reads.events), "mission", (), within=members.within)
        """For all calls and results, any of which may change the value."""
        # Calls with no id are paired by their order too.
        mission = [Op(TEXT, "own mission", (reads.name,))] * (scope == "all")
        key = (*mission, Op(TEXT, "boxed", (reads.id,)), reads.name)
        self._by_id = Finder(index, ViewSpec(reads.events), "mission", (), by=key)
        self.view = self._by_id.view
        self._args, self._definite = index.compiler.value(reads.args), index.compiler.value(reads.definite)
        self._clock = index.clock
        self._ledger = _Ledger(index, self, members.view)

    def frees(self, result: Event, call: Event) -> logic.Truth:
        """Given that it is the next event with the call's id."""
        if result.kind != RESULT or (definite := self._definite(result, None)) is None or definite is False:
            return False
        ours, theirs = self._args(call, None), self._args(result, None)
        if ours is None or theirs is None:
            other = theirs if ours is None else ours
            return logic.all_of((definite, other is None or (logic.may_be_absent(other) and logic.maybe(other))))
        return logic.all_of((definite, logic.equal(ours, theirs)))

    def search(self, search: Search, inclusive: bool, newest_only: bool) -> None:
        context, found = search.context, search.found

        def fate(call: Event) -> logic.Truth:
            return self.survives(call, context)

        if series := found.series:
            first, start, stop, last = edges = search.edges(series)
            if found.lumped or search.finder.view.scans:
                search.take_series(edges, fate, inclusive, newest_only)
            elif start < stop and (doubts := self._doubts(context, series.floors[start])):
                if context.fine:
                    context.effort.spend(_COST_OF_A_CALL * (last - first))
                    search.examine(reversed(series.events[first:last]), fate, inclusive)
                else:
                    search.leave_unexamined([(first, last)], last - first)
                    found.why += doubts
            else:
                start, stop = _between_stamps(series, start, stop)
                search.take_series((first, start, stop, last), fate, inclusive, newest_only)
                if start < stop:
                    found.left_out, doubtful = self._ledger.among(search.key, series, start, stop, context)
                    context.effort.spend(max(0, len(doubtful) - MOST_EXAMINED_ROUGHLY))
                    search.examine(doubtful, fate, inclusive)
        search.take_uncertain(fate, inclusive, newest_only)

    def _doubts(self, context: Context, since: float) -> list[object]:
        """The holes, and the events with unknown ids, that may lie between a call from then on and the trigger."""
        lo, hi = since - self._clock.slack, context.trigger.hi + self._clock.slack
        groups = self.view.all_intervals(self.finder.depth(context))
        return [Unexamined(intervals, lo, hi) for intervals in groups if intervals.count(lo, hi) > 0]

    def survives(self, call: Event, context: Context) -> logic.Truth:
        """Whether a call before the trigger still counts there."""
        if call.hole:
            return Unknown(())  # Its result may be lost with it, or be any that has come.
        key = tuple(part(call, context) for part in self.view.key_parts)
        search = self._by_id.begin(context, key)
        found, precedes = search.found, self._clock.precedes
        if series := found.series:
            _, _, stop, last = search.edges(series)
            first = min(last, series.around(call, self._clock, self._clock.slack)[0])
            last = last if found.lumped else min(last, self._end_of_next(series, call))
            search.take_series((first, first, max(first, min(stop, last)), last), None, True, False)
        search.take_uncertain(None, True, False, since=call.lo - self._clock.slack)
        if context.trigger.kind == RESULT:
            search.take_trigger()
        if found.unexamined:
            return Unknown(tuple(found.why) or (Tie(call),))
        core = series.events[found.start : found.stop] if series else []
        certain = [event for event in (*core, *found.sure) if event is not call and not precedes(event, call)]
        doubtful = [event for event in _doubtful(found) if event is not call and not precedes(event, call)]
        context.effort.spend((len(certain) + len(doubtful)) * len(certain) // 8)
        later = [event for event in certain if precedes(call, event)]
        may_be_next = [event for event in (*certain, *doubtful) if not any(precedes(one, event) for one in later)]
        truths = [self.frees(event, call) for event in may_be_next]
        if all(truth is False for truth in truths):
            return True
        if later and all(truth is True for truth in truths):
            return False
        why = list(logic.reasons(*truths))
        for event in may_be_next:
            why += [event.hole] if event.hole else found.why_maybe.get(event, ())
        return Unknown(tuple(why) or (Tie(may_be_next[0], context.trigger if doubtful else call),))

    def _end_of_next(self, series: Series, call: Event) -> int:
        """The events from this index on follow one that itself follows the call."""
        after = series.around(call, self._clock, self._clock.slack)[1]
        if after == len(series.events):
            return after
        return series.around(series.events[after], self._clock, self._clock.slack)[1]

    def may_be_next(self, call: Event) -> list[Event]:
        """The known events on which the call's fate may turn, at any trigger. Its id must be known."""
        series = self.view.series(self.view.key_of(call))
        assert series
        start = series.around(call, self._clock, self._clock.slack)[0]
        return [event for event in series.events[start : self._end_of_next(series, call)] if event is not call]


def _doubtful(found: Selection) -> Iterator[Event]:
    return chain(found.maybe, *(capacity.placeholders for capacity in found.capacities))


def _between_stamps(series: Series, start: int, stop: int) -> tuple[int, int]:
    """The range, less the events at its ends that share a position with one outside it."""
    ats = series.ats
    if 0 < start < stop and ats[start - 1] == ats[start]:
        start = bisect_right(ats, ats[start], start, stop)
    if start < stop < len(ats) and ats[stop - 1] == ats[stop]:
        stop = bisect_left(ats, ats[stop], start, stop)
    return start, stop


class _Entry(NamedTuple):
    result: Event
    calls: list[Event]
    """Those that it may free, of the calls that the rule totals."""
    is_certain: bool


class _Ledger:
    """The calls that the results up to some trigger may free. It moves on, or back, to each trigger asked about."""

    def __init__(self, index: Index, failures: Failures, members: View) -> None:
        self._failures, self._members, self._clock = failures, members, index.clock
        self._results = index.view(ViewSpec(_RESULTS, with_holes=False))
        self._entries: list[_Entry] = []
        """One for each of the first results."""
        self._slack = self._clock.slack
        self._claims: Counter[Event] = Counter()
        self._freed: dict[Key, Series] = {}
        self._doubtful: dict[Key, Counter[Event]] = defaultdict(Counter)
        index.followers.append(self)

    def follow(self, changes: Changes) -> None:
        """A call or result that comes or goes may change what the results after it answer."""
        for event in chain(changes.added, changes.removed):
            if event.kind in (CALL, RESULT):
                while self._entries and not self._is_well_before(self._entries[-1].result, event):
                    self._undo()

    def _is_well_before(self, result: Event, event: Event) -> bool:
        clock = self._clock
        return clock.position(result) < clock.position(event) and clock.precedes(result, event)

    def among(self, key: Key, series: Series, start: int, stop: int, context: Context) -> tuple[LeftOut, list[Event]]:
        """Those of a range of calls that may have been freed, and the ones among them of which that is not certain."""
        results, before, after = self._results.series(()), 0, 0
        if results:
            before = after = len(results.events)
            if not context.at_end:
                before, after = results.around(context.trigger, self._clock, self._clock.slack)
        while len(self._entries) > (after if self._slack == self._clock.slack else 0):
            self._undo()
        self._slack = self._clock.slack
        for result in results.events[len(self._entries) : after] if results else ():
            self._do(self._entry(result))
        if (freed := self._freed.get(key)) is None:
            return LeftOut(), []
        lo, hi, at = series.ats[start], series.ats[stop - 1], self._clock.position
        near = (call for entry in self._entries[before:after] for call in entry.calls)
        doubtful = dict.fromkeys(chain(self._doubtful.get(key, ()), near))
        in_range = [call for call in doubtful if lo <= at(call) <= hi and self._members.key_of(call) == key]
        first, last = bisect_left(freed.ats, lo), bisect_right(freed.ats, hi)
        left_out = LeftOut(last - first, freed.total(first, last), self._claims)
        return left_out, sorted(in_range, key=self._clock.total_order)

    def _entry(self, result: Event) -> _Entry:
        failures, clock, view = self._failures, self._clock, self._failures.view
        series = None if view.is_uncertain(result) else view.series(view.key_of(result))
        if series is None:
            return _Entry(result, [], False)
        before, after = series.around(result, clock, clock.slack)
        first, beyond = series.around(series.events[before - 1], clock, clock.slack) if before else (0, 0)
        truths = {
            call: truth
            for call in series.events[first:after]
            if call.kind == CALL and (truth := failures.frees(result, call)) is not False and self._members.holds(call)
        }
        is_alone = (first, beyond, after) == (before - 1, before, before + 1)
        return _Entry(result, list(truths), is_alone and all(truth is True for truth in truths.values()))

    def _do(self, entry: _Entry) -> None:
        self._entries.append(entry)
        for call in entry.calls:
            key = self._members.key_of(call)
            self._claims[call] += 1
            if self._claims[call] == 1:
                freed = self._freed.get(key) or self._freed.setdefault(key, Series(call, self._clock.ordered))
                freed.add(call, self._members.value_of(call, None))
            if not entry.is_certain:
                self._doubtful[key][call] += 1

    def _undo(self) -> None:
        entry = self._entries.pop()
        for call in entry.calls:
            key = self._members.key_of(call)
            if _count_down(self._claims, call):
                self._freed[key].remove(call)
            if not entry.is_certain:
                _count_down(self._doubtful[key], call)


def _count_down(counts: Counter[Event], call: Event) -> bool:
    """Whether that was its last."""
    counts[call] -= 1
    return counts[call] == 0 and counts.pop(call) == 0
