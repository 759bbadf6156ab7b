"""Time spent in a state: at least its certain stays, and at most its possible ones, cut to what the trigger sees."""

from functools import partial
from math import inf
from typing import Any

from teamwatch.engine.compiler import seconds_between
from teamwatch.engine.finder import Finder
from teamwatch.engine.index import Index
from teamwatch.engine.logic import reasons, span
from teamwatch.engine.mission_end import MissionEnd
from teamwatch.engine.operator import MOST_WITNESSES, Operator
from teamwatch.engine.selection import Selection
from teamwatch.engine.state import State
from teamwatch.engine.stays import FOREVER, Sources, Stay, certain_stay, possible_stay
from teamwatch.engine.uncertainty import Depth, Lasting, Tie, Unexamined
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy.periods import Periods
from teamwatch.policy.tree import reads


class Function(Operator):
    searches_alone = True
    grows = False

    def bind(self, index: Index, starts: Finder, stops: Finder) -> None:
        self.state, self.mission_end = State(index, starts, stops), MissionEnd(index)
        keys = [part for part in starts.view.spec.keys if getattr(part, "op", "") != "own squad"]
        self.is_own = any(read.is_own("agent") for part in keys for read in reads(part))
        """Whether each stay is one agent's, and so ends when that agent does."""
        self.periods = Periods(self.node.during, index.schema.policy.time_zone) if self.node.during else None

    def bounds(self, *found: Selection) -> Any:
        [selection] = found
        if selection.lumped:
            return Unknown(tuple(selection.why), low=0)
        return _Measure(self, selection).value()

    def may_widen(self, so_far: Any, with_new_key: Any, size: int) -> bool:
        return bool(span(so_far)[1] != inf)

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        if found[0].lumped:
            return [], 0
        stays = _Measure(self, found[0]).certain_stays()
        context = found[0].context
        ends = [event for stay in stays for event in (*stay.starts, stay.stop) if event and not event.hole]
        events = [event for event in ends if self.node.from_trigger or context.order(event) <= 0]
        return events[-MOST_WITNESSES:], len(events)

    def phrase(self, value: Any, shown: str) -> str:
        return f"{shown} s from {self.node.selectors[0].text} to {self.node.until.text if self.node.until else ''}"


class _Measure:
    def __init__(self, function: Function, selection: Selection) -> None:
        self._function, self._node, self._state = function, function.node, function.state
        context = self._context = selection.context
        self._trigger, self._clock = context.trigger, context.clock
        self._depth = min(context.depth, Depth.HOLES) if context.past_is_final else context.depth
        self._history = self._state.history(context, self._depth)
        self._why = list(selection.why)
        self._window = inf if self._node.within is None else self._node.within
        # The stretch that it may see, and the stretch that it certainly does.
        self._outer = (-inf if self._window == inf else self._trigger.lo - self._window, self._trigger.hi)
        self._inner = (-inf if self._window == inf else self._trigger.hi - self._window, self._trigger.lo)
        self._least_window = self._window
        if periods := function.periods:
            trigger, slack = self._trigger, self._clock.slack
            earliest, surest = periods.earliest(trigger.lo, slack) + slack, periods.surest(trigger.hi, slack) - slack
            self._outer = max(self._outer[0], earliest), trigger.hi
            self._inner = max(self._inner[0], surest), trigger.lo
            self._least_window = min(self._window, max(0, trigger.lo - surest))
            self._window = min(self._window, periods.longest, trigger.hi - earliest)

    def value(self) -> Any:
        low, high = (
            stays.total(stays.touching(*self._outer), *self._inner, clipped, self._context.effort)
            for stays, clipped in ((self._history.certain, self._least), (self._history.possible, self._most))
        )
        high = min(high, self._window)
        certain, possible = self._own_stays()
        low += self._until_horizon(certain, least=True) if certain else 0
        high += self._until_horizon(possible, least=False) if possible else 0
        if self._context.at_end and self._context.past_is_final and self._mission_end(self._trigger)[1] == inf:
            high = inf
        high = inf if high >= FOREVER // 2 else high
        return seconds_between(low, high, () if low == high else self._doubts(possible))

    def certain_stays(self) -> list[Stay]:
        stays = self._history.certain
        seen = [stays.all[index] for index in stays.touching(*self._outer)[-MOST_WITNESSES:]]
        return [*(stay for stay in seen if self._least(stay) > 0), *filter(None, self._own_stays()[:1])]

    def _own_stays(self) -> tuple[Stay | None, Stay | None]:
        """The certain and the possible stay that the trigger begins."""
        if not self._node.from_trigger:
            return None, None
        context, trigger, state = self._context, self._trigger, self._state
        restarts = partial(state.starts.takes, context=context, key=state.starts.begin(context).key)
        if (starts := restarts(trigger)) is False:
            return None, None
        self._why += reasons(starts)
        clock, search = self._clock, state.stops.begin(context)
        # An event that both ends and starts the state leaves it on.
        stops = Sources(search.found.series, [], clock)
        possible = possible_stay([trigger], stops, clock, 0, lambda stop: restarts(stop) is not False)
        if starts is not True or context.new_key:
            return None, possible
        stretch = trigger.lo - clock.slack, max(trigger.hi, possible.until) + 2 * clock.slack
        context.effort.spend(sum(intervals.count(*stretch) for intervals in search.intervals(self._depth)))
        stops = state.sources(search, self._depth, *stretch)
        return certain_stay(trigger, stops, clock, lambda stop: not stop.hole and restarts(stop) is True), possible

    def _mission_end(self, start: Event) -> tuple[float, float]:
        owner = start.agent if self._function.is_own else None
        lo, hi = self._function.mission_end.bounds(owner, start.agent, self._context.is_live)
        if lo != hi:
            self._why.append(Lasting(owner))
        return lo, hi

    def _until_horizon(self, stay: Stay, least: bool) -> float:
        if stay.stop and not stay.stop.hole:
            return stay.length
        intervals = [self._mission_end(s)[0] - s.hi if least else self._mission_end(s)[1] - s.lo for s in stay.starts]
        length: float = max(0, min(stay.length, max(intervals)))
        return length

    def _length(self, stay: Stay, least: bool) -> float:
        """The trigger itself shows that its own agent, and the mission, lasted until then."""
        is_others = self._function.is_own and stay.starts[0].agent != self._trigger.agent
        return self._until_horizon(stay, least) if self._context.at_end or is_others else stay.length

    def _least(self, stay: Stay) -> float:
        [start], trigger, length = stay.starts, self._trigger, self._length(stay, least=True)
        if self._context.at_end or length == 0:
            return length
        tolerance = self._clock.tolerance(start, trigger)
        before_trigger = trigger.lo - start.hi - tolerance
        after_window_opens = start.hi + length - tolerance - self._inner[0]
        least: float = max(0, min(length, before_trigger, self._least_window, after_window_opens))
        return least

    def _most(self, stay: Stay) -> float:
        trigger, clock, length = self._trigger, self._clock, self._length(stay, least=False)
        if self._context.at_end:
            return length
        # Even the trigger counts as a start: it stands for the others that are stamped no earlier.
        before_trigger = max(trigger.hi - s.lo + clock.tolerance(s, trigger) for s in stay.starts)
        if stay.stop:
            length = min(length, stay.stop.hi + clock.tolerance(stay.stop, trigger) - self._outer[0])
        elif length < FOREVER:
            ends = max(self._mission_end(s)[1] + clock.tolerance(s, trigger) for s in stay.starts)
            length = min(length, ends - self._outer[0])
        most: float = max(0, min(length, before_trigger, self._window))
        return most

    def _doubts(self, own: Stay | None) -> tuple[object, ...]:
        stays = self._history.possible
        touching = stays.touching(*self._outer)
        # A hole just before the window may have started or ended the stay that reaches into it.
        since = min(stays.all[touching[0]].since, self._outer[0]) if touching else self._outer[0]
        stretch = (since - self._clock.slack, (own.until if own else self._trigger.hi) + self._clock.slack)
        searches = (finder.begin(self._context) for finder in (self._state.starts, self._state.stops))
        unexamined = [
            Unexamined(intervals, *stretch)
            for s in searches
            for intervals in s.intervals(self._depth)
            if intervals.count(*stretch)
        ]
        starts = [start for index in touching[-1:] for start in stays.all[index].starts if not start.hole]
        tie = Tie(starts[0] if starts else self._trigger, of_time=True)
        return (*self._why, *unexamined, *([] if unexamined or tie.event.hole or tie.event.agent is None else [tie]))
