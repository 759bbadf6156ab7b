"""`until`: which of the events found are cancelled by a later one."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from itertools import chain, islice
from math import inf

from teamwatch.engine import logic
from teamwatch.engine.context import Context
from teamwatch.engine.finder import MOST_EXAMINED_ROUGHLY, MOST_TIED, Fate, Finder, Search
from teamwatch.engine.index import Index
from teamwatch.engine.occupancy import Occupancy
from teamwatch.engine.selection import Selection
from teamwatch.engine.uncertainty import Tie
from teamwatch.engine.view import Key, ViewSpec
from teamwatch.evidence.clock import ranks
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tree import Lookup

_RECENT_HOLES = 6


def find_cancellers(finder: Finder, context: Context, by: Key = ()) -> Selection:
    """The latest events that certainly cancel, and whatever may cancel after them."""
    search = finder.begin(context, by)
    if context.fine and (since := _start_of_recent_holes(search)) > -inf:
        # A recent hole that may cancel puts all before it in doubt, so older ones need no examining.
        found = _search_cancellers(search, since)
        if any(capacity.hole.lo > since + context.clock.slack for capacity in found.capacities):
            found.in_doubt_until = since + context.clock.slack
            return found
        search = finder.begin(context, by)
    return _search_cancellers(search, -inf)


def _search_cancellers(search: Search, since: float) -> Selection:
    found = search.found
    if found.series:
        search.take_series(search.edges(found.series), None, inclusive=False, newest_only=True)
    found.cancelled_by = next(found.newest_first(), None)
    search.take_uncertain(None, inclusive=False, newest_only=True, since=since)
    return found


def _start_of_recent_holes(search: Search) -> float:
    """Before all time if there are few."""
    context = search.context
    groups = [one for one in search.intervals(search.finder.depth(context)) if one.bounded]
    older = (islice(one.overlapping(-inf, context.trigger.lo), _RECENT_HOLES, _RECENT_HOLES + 1) for one in groups)
    return max((uncertain.lo for uncertain in chain(*older)), default=-inf) - 2 * context.clock.slack


def survives(event: Event, cancellers: Selection) -> logic.Truth:
    clock = cancellers.context.clock
    why: list[object] = []
    for canceller in cancellers.newest_first():
        if clock.precedes(event, canceller):
            return False
        if not clock.precedes(canceller, event):
            if canceller is not event:
                why.append(Tie(event, canceller))
        elif clock.ordered or canceller.hi + clock.slack < event.lo:
            break
    if cancellers.unexamined and not _all_precede(cancellers, event):
        return Unknown((*cancellers.why, *why) or (event.hole or Tie(event),))
    for canceller in cancellers.maybe:
        if canceller is not event and not clock.precedes(canceller, event):
            why += cancellers.why_maybe.get(canceller) or [Tie(canceller, cancellers.context.trigger)]
    for capacity in cancellers.capacities:
        is_same_event = capacity.hole is event.hole and capacity.hole.size == 1
        if not is_same_event and not clock.precedes(capacity.placeholders[0], event):
            why.append(capacity.hole)
            if event.hole:
                break  # Its own hole is the doubt to settle first, and pairing every hole with every other is slow.
    if not why and event.lo <= cancellers.in_doubt_until > -inf:
        why = [capacity.hole for capacity in cancellers.capacities]
    return Unknown(tuple(why)) if why else True


def _all_precede(cancellers: Selection, event: Event) -> bool:
    """Whether every canceller that was not examined certainly precedes the event."""
    clock, series = cancellers.context.clock, cancellers.series
    if cancellers.unvalued or series is None:
        return False
    stop = max(stop for _, stop in cancellers.ranges)
    certain = series.around(event, clock, clock.slack)[0]
    return stop - certain <= MOST_TIED and all(clock.precedes(other, event) for other in series.events[certain:stop])


class Until:
    """Without `by`, the latest canceller cuts the series in two."""

    def __init__(self, index: Index, node: Lookup, scope: str) -> None:
        assert node.until
        self.finder = Finder(index, ViewSpec(node.until), scope, node.per)

    def search(self, search: Search, inclusive: bool, newest_only: bool) -> None:
        context, series = search.context, search.found.series
        cancellers = find_cancellers(self.finder, context)
        cut = search.found.cancelled_by = cancellers.cancelled_by

        def fate(event: Event) -> logic.Truth:
            return survives(event, cancellers)

        tolerance = context.clock.slack
        if series:
            first, start, stop, last = search.edges(series)
            if cut:
                first = min(last, max(first, series.around(cut, context.clock, tolerance)[0]))
            stop = max(stop, first)
            possible = [
                *cancellers.sure,
                *cancellers.maybe,
                *(capacity.placeholders[0] for capacity in cancellers.capacities),
            ]
            possible += [cut] if cut else []
            if cancellers.unexamined:
                start = stop
                search.found.why += cancellers.why
            elif possible and context.clock.ordered:
                start = max(start, bisect_right(series.ats, max(ranks(event)[1] for event in possible)))
            elif possible:
                start = max(start, bisect_right(series.floors, max(event.hi for event in possible) + tolerance))
            search.take_series((first, min(max(start, first), stop), stop, last), fate, inclusive, newest_only)
            if search.found.ranges:
                search.found.why += cancellers.why
        search.take_uncertain(fate, inclusive, newest_only, since=cut.lo - tolerance if cut else -inf)


class UntilBy:
    """With `by`, each event has its own cancellers."""

    def __init__(self, index: Index, node: Lookup, scope: str, members: Finder) -> None:
        assert node.until
        self.finder = Finder(index, ViewSpec(node.until), scope, node.per)
        self._by_finder = Finder(index, ViewSpec(node.until), scope, node.per, node.by)
        self._by = [index.compiler.value(read) for read in node.by]
        self._occupancy = None
        if members.trigger_keys == self.finder.trigger_keys and not (members.view.scans or self.finder.view.scans):
            self._occupancy = Occupancy(index, members.view, self._by_finder.view, node.by)

    def search(self, search: Search, inclusive: bool, newest_only: bool) -> None:
        context, found = search.context, search.found
        cancellers: dict[Key, Selection] = {}

        def fate(event: Event) -> logic.Truth:
            by = tuple(part(event, context) for part in self._by)
            if by not in cancellers:
                cancellers[by] = find_cancellers(self._by_finder, context, by)
            return survives(event, cancellers[by])

        if series := found.series:
            first, _, _, last = edges = search.edges(series)
            if found.lumped:
                search.take_series(edges, None, inclusive, newest_only)
            elif self._occupancy is None:
                search.examine(reversed(series.events[first:last]), fate, inclusive, newest_only)
            else:
                self._search_living(search, first, last, fate, inclusive)
        search.take_uncertain(fate, inclusive, newest_only)

    def _search_living(self, search: Search, first: int, last: int, fate: Fate, inclusive: bool) -> None:
        context, found, series = search.context, search.found, search.found.series
        assert self._occupancy
        assert series
        at = ranks(context.trigger)[0] if context.clock.ordered else context.trigger.lo - context.clock.slack
        at = inf if context.at_end else at
        sweep = self._occupancy.sweeps[search.key]
        sweep.move(at)
        born = min(bisect_left(series.ats, at), last)
        living: Collection[Event] = ()
        if (
            search.finder.within is None
            and self._is_settled(search, at)
            and sweep.alive.keys().isdisjoint(sweep.unordered)
        ):
            found.sweep = sweep
        elif born - first <= len(sweep.alive):
            born = first
        else:
            living = sweep.alive
        born = max(born, first)
        if not context.fine and (doubtful := len(living) + last - born) > MOST_EXAMINED_ROUGHLY:
            search.leave_unexamined([(first, last)], doubtful)
            search.found.why += find_cancellers(self.finder, context).why or [Tie(context.trigger)]
        else:
            search.examine([*sorted(living, key=context.clock.total_order), *series.events[born:last]], fate, inclusive)

    def _is_settled(self, search: Search, at: float) -> bool:
        """Whether every event that cancels before the trigger has certainly done so by `at`."""
        cancels = self.finder.begin(search.context)
        if series := cancels.found.series:
            near = series.events[bisect_left(series.ats, at) : cancels.edges(series)[3]]
            if not all(map(search.context.is_trigger, near)):
                return False
        depth = self.finder.depth(search.context)
        return depth < self.finder.view.shallowest and depth < self._by_finder.view.shallowest
