"""Where nothing is in doubt, what a selector gives at a trigger is one stretch of one series, found by bisection."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from teamwatch.engine.context import Context
from teamwatch.engine.finder import Finder
from teamwatch.engine.index import Index
from teamwatch.engine.series import Series
from teamwatch.engine.view import Keys
from teamwatch.evidence.event import INEXACT_TIME, UNKNOWN_VALUE, Event
from teamwatch.policy.tree import as_candidate

Stretch = tuple[Series, int, int]
FindStretch = Callable[[Event, Context], Stretch | None]
"""None if anything is in doubt."""

_NOTHING: Stretch = (Series(Event(agent=None), ordered=False), 0, 0)


def stretch_finder(index: Index, finder: Finder, scope: str, holds_trigger: bool | None) -> FindStretch:
    """`holds_trigger` says whether the trigger counts if it is in the series itself. None: that is a doubt."""
    view, within, clock, own_clock = finder.view, finder.within, index.clock, index.has_one_clock(scope)
    key_of, ordered = Keys(map(as_candidate, finder.trigger_keys), index.compiler).of, index.ordered
    periods = finder.periods
    flaws = UNKNOWN_VALUE if ordered and within is None else UNKNOWN_VALUE | INEXACT_TIME

    def find(trigger: Event, context: Context) -> Stretch | None:
        if context.depth >= view.shallowest or context.tied_triggers or trigger.flawed & flaws:
            return None
        key = key_of(trigger)
        if (series := view.by_key.get(key) or view.series(key)) is None:
            return _NOTHING
        ats, now = series.ats, trigger.hi
        tolerance = clock.margin(own_clock)
        if not ordered:
            stop = bisect_left(ats, now - tolerance)
            after = bisect_right(series.floors, now + tolerance, stop)
        elif ats[-1] < trigger.rank:
            stop = after = len(ats)
        else:
            stop = bisect_left(ats, trigger.rank)
            after = bisect_right(ats, trigger.rank, stop)
        if after > stop and (after > stop + 1 or series.events[stop] is not trigger or holds_trigger is None):
            return None
        start = 0
        if within is not None:
            earliest, surest = now - within - tolerance, now - within + tolerance
            if periods:
                earliest = max(earliest, periods.earliest(now, tolerance))
                surest = max(surest, periods.surest(now, tolerance))
            start = bisect_left(series.ceilings, earliest, 0, stop)
            if start < stop and series.floors[start] < surest:
                return None
        return series, start, after if holds_trigger else stop

    return find


def uncancelled(index: Index, find: FindStretch, find_cancellers: FindStretch) -> FindStretch:
    """The part of each stretch that follows the latest canceller."""
    clock, ordered = index.clock, index.ordered

    def find_rest(trigger: Event, context: Context) -> Stretch | None:
        if (stretch := find(trigger, context)) is None or (cancellers := find_cancellers(trigger, context)) is None:
            return None
        series, start, stop = stretch
        if start == stop or not cancellers[2]:
            return stretch
        cut = cancellers[0].events[cancellers[2] - 1]
        if ordered:
            before = bisect_left(series.ats, cut.rank, start, stop)
            is_tied = before < stop and series.ats[before] == cut.rank
        else:
            before = bisect_left(series.ats, cut.lo - clock.slack, start, stop)
            is_tied = before < stop and series.floors[before] <= cut.hi + clock.slack
        return None if is_tied else (series, before, stop)

    return find_rest
