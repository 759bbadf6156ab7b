"""Which triggers, already judged, a piece of evidence can reach. On an ordered stream there are none."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from math import inf
from operator import attrgetter

from teamwatch.engine.finder import Finder
from teamwatch.engine.judge import Judge
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import Key, View, are_plain
from teamwatch.evidence.event import Changes, Event, Hole
from teamwatch.evidence.values import Unknown
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.tree import Lookup, Node, Op, as_candidate, lookups

TOWARD, AWAY = 1, -1


def polarities(deny: Node) -> dict[Lookup, set[int]]:
    """For each lookup, the ways in which a rise in its value can push `deny`: toward a breach, away, or both."""
    found: dict[Lookup, set[int]] = defaultdict(set)

    def visit(node: Node, sign: int) -> None:
        if isinstance(node, Lookup):
            found[node].add(sign)
        elif isinstance(node, Op) and node.op in _SIGNS:
            for index, arg in enumerate(node.args):
                visit(arg, sign * _SIGNS[node.op][min(index, 1)])
        else:
            for lookup in lookups(node):
                found[lookup] |= {TOWARD, AWAY}

    visit(deny, TOWARD)
    return found


_SIGNS = {
    "and": (1, 1),
    "or": (1, 1),
    "not": (-1, -1),
    "+": (1, 1),
    "-": (1, -1),
    ">": (1, -1),
    ">=": (1, -1),
    "<": (-1, 1),
    "<=": (-1, 1),
}
"""By operator, the sign of its first argument and of the rest."""


_FEW = 3


class Reach:
    """From the events of one selector of a rule to its triggers."""

    def __init__(
        self, judge: Judge, finder: Finder, pushes: set[int], is_threshold: bool, superseding: Finder | None
    ) -> None:
        """A later event of `superseding` under the same key hides this selector's from the triggers beyond it."""
        self._judge, self._finder, self._superseding = judge, finder, superseding
        self.view = finder.view
        self.can_accuse = TOWARD in pushes
        """Whether adding such an event can make a breach certain."""
        self._is_threshold = is_threshold

    def may_concern(self, event: Event) -> bool:
        return event.kind in self.view.kinds and (self.view.scans or self.view.matches(event, None) is not False)

    def may_count_lost(self, hole: Hole) -> bool:
        return self._finder.counts_lost and any(map(hole.may_hold, self.view.kinds))

    def triggers(self, event: Event, is_newest_of_agent: bool) -> Iterator[Event]:
        """In the order in which to judge them."""
        judge, finder, key = self._judge, self._finder, self.view.key_of(event)
        if any(isinstance(part, Unknown) for part in key):
            return triggers_between(judge, event, finder.within, finder.ahead)
        triggers = judge.triggers_by(tuple(map(as_candidate, finder.trigger_keys)))
        events, start, stop, loose = _reached(
            judge, triggers, key, event, finder.within, finder.ahead, is_newest_of_agent
        )
        if start < stop and (superseder := self._superseder(event, key)) and (series := triggers.series(key)):
            stop = min(stop, series.around(superseder, judge.clock, judge.clock.slack, own_order=False)[1])
        return self._while_possible(event, events, start, stop, loose)

    def triggers_of_batch(self, events: list[Event]) -> Iterator[Event]:
        """At least those that `triggers` gives for each, found once to a key."""
        judge, finder = self._judge, self._finder
        events = [event for event in events if event.kind in self.view.kinds]
        if self.view.spec.selector.conditions:
            events = list(filter(self.may_concern, events))
        if not are_plain(events):
            for event in filter(attrgetter("flawed"), events):
                yield from self.triggers(event, False)
            events = [event for event in events if not event.flawed]
        stamps: dict[Key, list[int]] = defaultdict(list)
        for key, event in zip(self.view.keys_of(events), events, strict=True):
            stamps[key].append(event.hi)
        triggers = judge.triggers_by(tuple(map(as_candidate, finder.trigger_keys)))
        for key, times in stamps.items():
            if triggers.shallowest > Depth.KNOWN_EVENTS and len(few := triggers.members(key)) <= _FEW:
                yield from few
            else:
                source = Event(agent=None, lo=min(times), hi=max(times))
                series, start, stop, loose = _reached(judge, triggers, key, source, finder.within, finder.ahead, False)
                # They cannot certainly precede a trigger stamped before them.
                start = max(start, bisect_left(series, source.lo - (finder.ahead or 0), key=attrgetter("hi")))
                yield from series[start:stop] + loose

    def _superseder(self, event: Event, key: Key) -> Event | None:
        clock, superseding = self._judge.clock, self._superseding
        if superseding is None or superseding.view.scans or superseding.trigger_keys != self._finder.trigger_keys:
            return None
        series = superseding.view.series(key)
        if series is None or self._finder.ahead is not None:
            return None
        later = bisect_right(series.floors, event.hi + 2 * clock.slack)
        return series.events[later] if later < len(series.events) else None

    def _while_possible(
        self, event: Event, events: list[Event], start: int, stop: int, loose: list[Event]
    ) -> Iterator[Event]:
        yield from loose
        finder, indexes, is_falling = self._finder, range(start, stop), False
        # Under a plain threshold each trigger sees no more than the one before it, so the first that is kept ends it.
        if self._is_threshold and start < stop:
            if finder.ahead is None:
                indexes, is_falling = range(stop - 1, start - 1, -1), finder.within is None
            elif series := self.view.series(self.view.key_of(event)):
                is_falling = series.events[-1] is event and self.view.shallowest > Depth.KNOWN_EVENTS
        for index in indexes:
            trigger = events[index]
            if is_falling and not trigger.flawed and self._is_kept(trigger, event):
                return
            yield trigger

    def _is_kept(self, trigger: Event, event: Event) -> bool:
        context = self._judge.context(trigger, Depth.KNOWN_EVENTS)
        return context.sees(event, None, self._finder.ahead) is True and self._judge.deny(trigger, context) is False


class ReachBack(Reach):
    """From an event that ends a state to the triggers whose stays it may cut short."""

    def triggers(self, event: Event, is_newest_of_agent: bool) -> Iterator[Event]:
        clock, key = self._judge.clock, self.view.key_of(event)
        since = -inf
        if any(isinstance(part, Unknown) for part in key):
            triggers, key = self._judge.triggers_by(self._judge.scope_keys), self._judge.scope_of(event)
        else:
            triggers = self._judge.triggers_by(tuple(map(as_candidate, self._finder.trigger_keys)))
            if (series := self.view.series(key)) and (earlier := series.around(event, clock, clock.slack)[0]):
                since = series.events[earlier - 1].lo
        stay = Event(agent=event.agent, lo=since, hi=event.hi, writer=event.writer)
        events, start, stop, loose = _reached(self._judge, triggers, key, stay, 0, None, False)
        return iter(events[start:stop] + loose)


def reaches(judge: Judge) -> list[Reach]:
    found = []
    for node, signs in polarities(judge.rule.deny).items():
        if (call := judge.calls.get(node)) is None:
            continue
        pushes = signs if call.operator.grows else {TOWARD, AWAY}
        if call.failures:
            # A call or a result may also come between another call and its failure.
            found += [Reach(judge, one, {TOWARD, AWAY}, False, None) for one in (*call.finders, call.failures.finder)]
            continue
        is_plain = judge.threshold is not None and not node.until
        superseding = call.untils[0].finder if call.untils and not (node.by or call.operator.searches_alone) else None
        for finder in call.finders:
            hidden_by = finder if call.operator.newest_only and not node.until else superseding
            found.append(Reach(judge, finder, pushes, is_plain and not finder.view.scans, hidden_by))
        found += [
            Reach(judge, until.finder, {-sign for sign in pushes}, False, superseding) for until in call.untils[:1]
        ]
        if node.from_trigger:
            found.append(ReachBack(judge, call.untils[0].finder, pushes, False, None))
    return found


def triggers_beside(judge: Judge, changes: Changes) -> Iterator[Event]:
    """The triggers whose distance to another vehicle may have changed with its track."""
    assert judge.when
    inference = judge.index.mission.inference
    assert inference
    kinds = judge.when.kinds
    if all(spacing.knows_neighbours for spacing in judge.spacings.values()):
        kinds = tuple(kind for kind in kinds if kind != POSITION)
        for spacing in judge.spacings.values() if POSITION in judge.when.kinds else ():
            yield from spacing.positions_reached()
    if kinds and changes.moved:
        since = min(inference.tracks[agent].start_of(leg) for agent, leg in changes.moved)
        yield from judge.index.events(kinds, since - judge.clock.slack)


def triggers_between(judge: Judge, source: Event, within: int | None, ahead: int | None) -> Iterator[Event]:
    """The triggers of the source's scope that may see it, whatever their keys."""
    triggers = judge.triggers_by(judge.scope_keys)
    events, start, stop, loose = _reached(judge, triggers, judge.scope_of(source), source, within, ahead, False)
    return iter(events[start:stop] + loose)


def _reached(
    judge: Judge, triggers: View, key: Key, source: Event, within: int | None, ahead: int | None, is_newest: bool
) -> tuple[list[Event], int, int, list[Event]]:
    clock = judge.clock
    tolerance = clock.slack
    lo = source.lo - tolerance - (ahead or 0)
    hi = source.hi + tolerance + (0 if ahead is not None else inf if within is None else within)
    uncertain_matches = [
        uncertain
        for intervals in triggers.intervals(key, Depth.KNOWN_EVENTS)
        for uncertain in intervals.overlapping(lo, hi)
    ]
    loose = [uncertain.events[0] for uncertain in uncertain_matches]
    series = triggers.series(key)
    if series is None:
        return [], 0, 0, loose
    start, stop = bisect_left(series.ceilings, lo), bisect_right(series.floors, hi)
    if ahead is None and is_newest:
        # It cannot certainly precede a trigger stamped no later, nor be tied with it unless their stamps are equal.
        start = bisect_right(series.ats, source.rank if clock.ordered else source.lo)
    return series.events, start, stop, loose
