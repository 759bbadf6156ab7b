"""Clears triggers wholesale under the commonest rules, `lookup > limit` and `not seen(…)`.

Where more events never lower the value, its value over all that a run of triggers can see bounds it for each of them.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import ceil, floor, inf
from operator import sub
from typing import Protocol, cast

from teamwatch.engine.judge import Judge
from teamwatch.engine.logic import ORDERINGS
from teamwatch.engine.lookup import LookupCall
from teamwatch.engine.series import Series
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import Key, are_plain
from teamwatch.evidence.event import Event
from teamwatch.policy.tree import Lookup, Op, as_candidate

RUN = 24


class StoredTriggers(Protocol):
    """In place of a list of triggers, where making them all would be slow. A slice of it is one too."""

    def screened(self, judge: Judge, depth: Depth) -> Sequence[Event]: ...

    def extremes(self) -> list[Event]: ...


def extremes(triggers: Sequence[Event]) -> list[Event]:
    """Some of them, among which are the earliest and the latest."""
    return triggers if isinstance(triggers, list) else cast(StoredTriggers, triggers).extremes()


def screened(judge: Judge, triggers: Sequence[Event], depth: Depth, are_all: bool) -> Sequence[Event]:
    """The triggers, less some that certainly keep the rule. They are in the index's order, and may be all it has."""
    if not isinstance(triggers, list):
        return cast(StoredTriggers, triggers).screened(judge, depth)
    if not triggers or judge.threshold is None:
        return _not_yet_permitted(judge, triggers) if len(triggers) > RUN else triggers
    call, symbol, limit = judge.threshold
    view, exceeds = call.finders[0].view, ORDERINGS[symbol]
    if not call.is_plain or depth >= view.shallowest or exceeds(0, limit) or not are_plain(triggers):
        return triggers
    needed = events_needed(judge)
    left: list[Event] = []
    for key, alike in _by_key(judge, call, triggers, needed, are_all).items():
        if None in key:
            left += alike
        elif len(alike) < RUN:
            left += alike if _has_cluster(judge, view.members(key), needed, call.finders[0].within) else ()
        elif series := view.series(key):
            for run in _runs(alike):
                if exceeds(_most(judge, call, series, run), limit):
                    left += run
    return sorted(left, key=judge.clock.position)


def breach_test(judge: Judge) -> Callable[[Event], bool]:
    """False for an event that is no trigger, or no breach even with every hole empty. Its values must all be known."""
    when, deny, least_depth = judge.when, judge.deny, Depth.KNOWN_EVENTS
    context = judge.context(judge.end_of(None), least_depth, is_live=True)
    assert when

    def may_break(event: Event) -> bool:
        context.trigger = event
        return (not when.has_conditions or when.matches(event, None) is True) and deny(event, context) is not False

    if judge.threshold is None or not (call := judge.threshold[0]).is_plain or (needed := events_needed(judge)) < 2:
        return may_break
    view, key_of = call.finders[0].view, call.key_of
    # Most keys never gather enough events to be worth putting in order.
    return lambda one: (len(view.members(key_of(one))) >= needed or view.shallowest == least_depth) and may_break(one)


def _not_yet_permitted(judge: Judge, triggers: list[Event]) -> list[Event]:
    """Under `not seen(…)` with no window, all that follows a key's first event is clear."""
    match judge.rule.deny:
        case Op(op="not", args=(Lookup(function="seen", within=None, during=None) as node,)) if judge.calls[
            node
        ].is_plain:
            call, clock = judge.calls[node], judge.clock
        case _:
            return triggers
    at, slack = clock.position, 0 if clock.ordered else clock.slack
    keys = call.keys_of(triggers)
    firsts = {key: series.ats[0] + slack if (series := call.finders[0].view.series(key)) else inf for key in set(keys)}
    return [one for one, key in zip(triggers, keys, strict=True) if one.flawed or at(one) <= firsts[key]]


def events_needed(judge: Judge) -> int:
    """To pass the rule's threshold. A count, or a number of different values, is at most the number of events."""
    assert judge.threshold
    call, symbol, limit = judge.threshold
    return int(floor(limit) + 1 if symbol == ">" else ceil(limit)) if call.operator.is_whole else 1


def _by_key(
    judge: Judge, call: LookupCall, triggers: list[Event], needed: int, are_all: bool
) -> dict[Key, list[Event]]:
    finder = call.finders[0]
    spec, own_keys = finder.view.spec, tuple(map(as_candidate, finder.trigger_keys))
    if are_all and (spec.selector, spec.keys) == (judge.rule.when, own_keys) and finder.view.size == len(triggers):
        # The triggers are the view's own events, and are grouped already.
        return finder.view.groups(at_least=needed)
    by_key: dict[Key, list[Event]] = defaultdict(list)
    for key, trigger in zip(call.keys_of(triggers), triggers, strict=True):
        by_key[key].append(trigger)
    return by_key


def _has_cluster(judge: Judge, events: list[Event], needed: int, within: int | None) -> bool:
    """Whether that many of the events may lie in one window."""
    if len(events) < needed or within is None or len(events) > RUN or not are_plain(events):
        return len(events) >= needed
    stamps = sorted([event.hi for event in events])
    return bool(min(map(sub, stamps[needed - 1 :], stamps)) <= within + 2 * judge.clock.slack)


def may_be_breach(judge: Judge, trigger: Event) -> bool:
    """False if no evaluation, however close, could find a certain breach at this trigger or at those tied with it."""
    if judge.threshold and not (trigger.flawed or judge.clock.ordered):
        call, symbol, limit = judge.threshold
        view, within = call.finders[0].view, call.finders[0].within
        if (
            call.is_plain
            and view.shallowest > Depth.KNOWN_EVENTS
            and (series := view.series(call.keys_of([trigger])[0]))
        ):
            # Only events whose stamps, taken as true, are in the window can certainly be.
            start = 0 if within is None else bisect_left(series.ats, trigger.hi - within)
            assert call.operator.exact
            return ORDERINGS[symbol](call.operator.exact(series, start, bisect_right(series.ats, trigger.hi)), limit)
    # What is certain with the holes is true with the holes empty.
    return judge.deny(trigger, judge.context(trigger, Depth.KNOWN_EVENTS, is_live=True)) is not False


def _runs(triggers: list[Event]) -> Iterator[list[Event]]:
    return (triggers[start : start + RUN] for start in range(0, len(triggers), RUN))


def _most(judge: Judge, call: LookupCall, series: Series, run: list[Event]) -> object:
    clock, within, periods = judge.clock, call.node.within, call.finders[0].periods
    tolerance = clock.slack
    if clock.ordered:
        stop, earliest = bisect_right(series.ats, run[-1].rank), min(trigger.lo for trigger in run)
    else:
        stop, earliest = bisect_right(series.floors, run[-1].hi + tolerance), run[0].lo
    start = 0 if within is None else bisect_left(series.ceilings, earliest - within - tolerance, 0, stop)
    if periods:
        start = bisect_left(series.ceilings, periods.earliest(earliest, tolerance), start, stop)
    assert call.operator.exact
    return call.operator.exact(series, start, stop)
