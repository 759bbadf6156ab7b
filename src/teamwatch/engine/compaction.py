"""Which events a rule still needs once the evidence before some time is final.

A lookup with a window needs the events in it. One without needs few of the older ones: `seen` and `last` the latest
under each key, `first` the earliest, `distinct` the latest of each value, and `count` and `sum` a running total with
one witness. An event that is uncertain in any way is kept. Lookups with `until`, `by` or a condition that reads the
trigger keep everything.

A lookup over a period needs nothing of earlier periods. Where all clocks agree, it reduces the present one likewise.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from math import inf

from teamwatch.engine.dispatch import Dispatch
from teamwatch.engine.folds import Fold, Folded, Folds
from teamwatch.engine.index import Index
from teamwatch.engine.judge import Judge
from teamwatch.engine.lookup import LookupCall
from teamwatch.engine.series import add_exactly
from teamwatch.engine.uncertainty import Depth, IntervalIndex, UncertainMatch
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.values import Unknown
from teamwatch.policy.kinds import kinds_read
from teamwatch.policy.tree import Lookup

_FOLDED = ("count", "sum")
_REDUCED = (*_FOLDED, "seen", "first", "last", "distinct")


class Compaction:
    def __init__(self, index: Index, judges: Sequence[Judge], before: float, totals_private: bool) -> None:
        """Each judge's `floor` must be up to date. Unless it `totals_private` fields, it keeps their events."""
        self._index, self._before = index, before
        self._calls = {(call.node, judge.rule.scope): call for judge in judges for call in judge.calls.values()}
        self._reduced: set[tuple[Lookup, str]] = set()
        self._starts: dict[tuple[Lookup, str], float] = {}
        """For each lookup, the earliest time that it can still see."""
        self._events_since: dict[str, float] = {}
        self.holes_since: dict[str, float] = {}
        """By kind, the earliest time that a trigger which is not archived can see."""
        self.tracks_back = 3 * index.clock.slack + max((judge.longest_ahead for judge in judges), default=0)
        for judge in judges:
            since = _earliest_trigger(judge) - 2 * judge.clock.slack
            self._need(judge.when.kinds if judge.when else (), since, since)
            for node, call in judge.calls.items():
                kinds = [kind for selector in node.every_selector for kind in selector.kinds]
                name, start = (node, judge.rule.scope), _start_of_view(call, since, judge.clock.slack)
                self._starts[name] = min(start, self._starts.get(name, inf))
                is_reduced = call in _reducible(judge) and (totals_private or not shows_private_total(judge, call))
                self._need(kinds, start, since if is_reduced else start)
                self._reduced.update([name] * is_reduced)
        for name, call in self._calls.items():
            # A total is kept for one period only, and a late trigger may need an earlier one.
            start = self._starts[name]
            if call.periods and call.folded and call.periods.earliest(call.folded.until) > start:
                self._need([kind for one in call.node.every_selector for kind in one.kinds], start, start)

    def _need(self, kinds: Iterable[str], holes_since: float, events_since: float) -> None:
        for kind in kinds:
            self.holes_since[kind] = min(holes_since, self.holes_since.get(kind, inf))
            self._events_since[kind] = min(events_since, self._events_since.get(kind, inf))

    def reduce(self, keep: Collection[Event]) -> tuple[list[Event], list[Event], Folds]:
        """The events that stay, the others, and the folds with those in them."""
        events, since = self._index.events(), self._events_since
        old = [event for event in events if event.hi < since.get(event.kind, self._before) and event not in keep]
        needed: set[Event] = set()
        reduced = {name: call for name, call in self._calls.items() if name in self._reduced}
        in_view = self._in_view(reduced, old)
        failed: dict[LookupCall, set[Event]] = {}
        for name, call in reduced.items():
            if call.failures:
                failed[call], unsettled = self._outcomes(call, in_view[name], events)
                needed.update(unsettled)
            needed.update(self._needed_by(call, in_view[name]))
        dropped = dict.fromkeys(event for event in old if event not in needed)
        _keep_answers(list(failed), events, dropped)
        folds = {}
        for name, call in self._calls.items():
            counted = (event for event in in_view.get(name, ()) if event in dropped)
            counted = (event for event in counted if event not in failed.get(call, ()))
            if call.node.function in _FOLDED and (folded := _folded(call, counted, self._starts[name])):
                folds[name] = folded
        return [event for event in events if event not in dropped], list(dropped), folds

    def _in_view(
        self, calls: dict[tuple[Lookup, str], LookupCall], old: list[Event]
    ) -> dict[tuple[Lookup, str], list[Event]]:
        """For each lookup, at least the old events that it can still see. One that skips failures sees results too."""
        dispatch: Dispatch[LookupCall] = Dispatch(self._index.compiler)
        for call in calls.values():
            dispatch.add(call, call.finders[0].view.spec.selector)
        taken = dispatch.sort_out(old)
        return {
            name: [event for event in (old if call.failures else taken.get(call, ())) if event.hi >= self._starts[name]]
            for name, call in calls.items()
        }

    def _outcomes(self, call: LookupCall, old: list[Event], events: list[Event]) -> tuple[set[Event], list[Event]]:
        """Of the calls that it totals, those that have failed for good, and all events that are not yet settled."""
        assert call.failures
        failures, members, mission = call.failures, call.finders[0].view, self._index.mission
        slack, is_old = self._index.clock.slack, set(old)
        unsettled = [event for event in events if failures.view.is_uncertain(event)]
        holes = [hole for hole in mission.holes() if not (hole.presumed and mission.assume_complete)]
        doubts = IntervalIndex(Depth.HOLES, bounded=False)
        in_doubt: list[Hole | Event] = [*filter(failures.view.may_take_from, holes), *unsettled]
        for doubt in in_doubt:
            doubts.add(UncertainMatch([], doubt.lo - slack, doubt.hi + slack, Depth.HOLES))
        failed = set()
        for event in old:
            if event.kind in members.kinds and members.holds(event) and not failures.view.is_uncertain(event):
                after = failures.may_be_next(event)
                is_answered = len(after) == 1 and after[0] in is_old and self._index.clock.precedes(event, after[0])
                is_known = is_answered and doubts.count(event.lo, after[0].hi) <= 0
                if not is_known or isinstance(has_failed := failures.frees(after[0], event), Unknown):
                    unsettled.append(event)
                elif has_failed:
                    failed.add(event)
        return failed, unsettled

    def _needed_by(self, call: LookupCall, old: list[Event]) -> Iterator[Event]:
        view, slack = call.finders[0].view, self._index.clock.slack
        latest: dict[object, float] = {}
        for event in old if call.operator.oldest_only else reversed(old):
            if event.kind not in view.kinds:
                continue
            if view.is_uncertain(event) or (event.flawed and view.holds(event)):
                yield event
            elif view.holds(event):
                key: object = view.key_of(event)
                key = (key, view.value_of(event, None)) if call.node.function == "distinct" else key
                if key not in latest:
                    latest[key] = event.hi if call.operator.oldest_only else event.lo
                    yield event
                elif call.node.function == "last" and event.hi + 2 * slack >= latest[key]:
                    yield event  # The clocks cannot tell which of the two came last.
                elif call.operator.oldest_only and event.lo - 2 * slack <= latest[key]:
                    yield event


def _start_of_view(call: LookupCall, since: float, slack: int) -> float:
    """For the triggers from `since` on."""
    return max(since - call.back, call.periods.earliest(since) - 2 * slack if call.periods else -inf)


def _keep_answers(calls: list[LookupCall], events: list[Event], dropped: dict[Event, None]) -> None:
    """A call that stays needs what came next under its id, or a later failure would seem to be its own."""
    for position, event in enumerate(events if calls else ()):
        for call in () if event in dropped else calls:
            assert call.failures
            members, by_id = call.finders[0].view, call.failures.view
            if event.kind in members.kinds and (members.is_uncertain(event) or members.holds(event)):
                if by_id.is_uncertain(event):
                    # With its id unknown, any later call or result may be the next.
                    for other in (other for other in events[position:] if other.kind in by_id.kinds):
                        dropped.pop(other, None)
                    return
                for other in call.failures.may_be_next(event):
                    dropped.pop(other, None)


def _earliest_trigger(judge: Judge) -> float:
    """Of those that are not archived. One whose time is uncertain may have come long before the floor."""
    triggers = judge.index.events(judge.when.kinds, judge.floor) if judge.when and judge.floor != -inf else []
    return min([judge.floor, *(trigger.lo for trigger in triggers)])


def _reducible(judge: Judge) -> list[LookupCall]:
    if judge.when is None or judge.follows_stay:
        return []  # Their triggers are never archived.
    return [
        call
        for node, call in judge.calls.items()
        if node.within is None and node.next is None and not (node.during and judge.clock.slack)
        if node.function in _REDUCED and not (node.until or node.by or call.finders[0].view.scans)
    ]


def shows_private_total(judge: Judge, call: LookupCall) -> bool:
    """Whether its running total, if stored, would give away values that are stored only hidden."""
    return call.node.function in _FOLDED and judge.index.schema.policy.private.shows_in(call.node)


def _folded(call: LookupCall, dropped: Iterable[Event], since: float) -> Folded | None:
    view, is_sum = call.finders[0].view, call.node.function == "sum"
    so_far = call.folded if call.folded and call.folded.until >= since else None
    by_key, until = (dict(so_far.by_key), so_far.until) if so_far else ({}, -inf)
    for event in dropped:
        if event.kind in view.kinds and view.holds(event):
            events, total = by_key.get(key := view.key_of(event), (0, 0))
            by_key[key] = Fold(events + 1, add_exactly(total, view.value_of(event, None) if is_sum else 1))
            until = max(until, event.hi)
    return Folded(by_key, until) if by_key else None


def lasting_kinds(judge: Judge) -> set[str]:
    """Those of which the rule needs every event, however much of the evidence is final."""
    if judge.follows_stay:
        return kinds_read([judge.rule])
    endless = [node for node, call in judge.calls.items() if call.back == inf and call not in _reducible(judge)]
    return {kind for node in endless for selector in node.every_selector for kind in selector.kinds}
