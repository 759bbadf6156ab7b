"""The events that routes give, as a mission for the engine. Each event's time is a range."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil, floor, inf
from operator import sub
from typing import Any, NamedTuple

from teamwatch.evidence.crossings import IN
from teamwatch.evidence.event import INEXACT_TIME, UNKNOWN_VALUE, Cause, Event, Hole, Mark
from teamwatch.evidence.fixes import ANY, as_decimal, as_unknown
from teamwatch.evidence.lines import Holds
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.unread import BrokenLines
from teamwatch.evidence.values import Flaw, Unknown, unknown_for
from teamwatch.plans.crossings import crossings_of
from teamwatch.plans.flying import where
from teamwatch.plans.route import Leg, Route
from teamwatch.policy.kinds import ENTER, LEAVE, POSITION, has_numbers
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.space.earth import Range, wrapped
from teamwatch.wording import quote

START = "@start"
"""A kind of its own for a vehicle's first position, which is the only single position that a plan has."""
FIELDS = {
    START: ("lat", "lon", "alt", "height"),
    POSITION: ("lat", "lon", "alt", "height"),
    "home": ("lat", "lon", "alt"),
    "arm": (),
    "disarm": (),
    ENTER: ("zone",),
    LEAVE: ("zone",),
}
"""All that a plan can tell."""
ALONG_LEG = Flaw(None, "a leg runs too close to the rule's limit to tell on which side")
"""Why a value is a range, where only the length of a piece makes it one."""
_PLACES = {"lat": 9, "lon": 9, "alt": 6, "height": 6}


class _Step(NamedTuple):
    """An event before it is numbered. It happens from `first` to `last`, as a `Crossing` does."""

    first: float
    last: float
    kind: str
    values: Mapping[str, Any]


class TeamEvents:
    """The schema's policy must derive nothing, so that `enter` and `leave` are taken as they are given."""

    def __init__(
        self, schema: Schema, routes: Sequence[Route], kinds: set[str], is_whole: bool, origin: float | None = None
    ) -> None:
        """Only events of `kinds` are made. Those that no plan holds are holes."""
        self.schema, self._kinds, self._origin = schema, kinds, origin
        self.mission = Mission(None, schema.policy, is_whole, False, BrokenLines())
        self.legs: dict[Event, tuple[Route, Leg, float]] = {}
        """Where each event happens: on which leg, and at what share of it."""
        self._steps: dict[str, list[_Step]] = {}
        self.mission.unread.limit(Holds(None, "a plan", frozenset(kinds)))
        for route in routes:
            self._add(route)

    def _add(self, route: Route) -> None:
        steps, holes = self._steps_of(route)
        self._steps[route.agent] = steps
        self.mission.add_events([self._event(route, step, place) for place, step in enumerate(steps, 1)])
        for hole in holes:
            self.mission.add_gap(route.agent, hole)
        lo, hi = self._stamps(route, len(route.legs), len(route.legs))
        end = Mark(True, hi, len(steps), 1, None, 0, route.plan.file, 0)
        end.lo = lo
        self.mission.add_mark(route.agent, end)

    def _steps_of(self, route: Route) -> tuple[list[_Step], list[Hole]]:
        start, end, holes = route.legs[0].start, len(route.legs), []
        home = {"lat": (start.lat,) * 2, "lon": (start.lon,) * 2, "alt": start.alt} if route.plan.home else {}
        steps = [_Step(-1, -1, "home", home), _Step(0, 0, "arm", {}), _Step(0, 0, START, home | {"height": (0, 0)})]
        for kind, since, why in _unplanned(route):
            holes += [self._hole(route, since, end, {kind}, why)] * (kind in self._kinds)
        for zone, (first, last, side, flaws) in (
            crossings_of(route, self.schema.policy) if self._kinds & {ENTER, LEAVE} else ()
        ):
            if side:
                steps.append(_Step(first, last, ENTER if side == IN else LEAVE, {"zone": zone}))
            else:
                near = f"{where(route.plan, _leg_at(route, first)[0].item)}: it may cross the border of {quote(zone)}"
                holes.append(self._hole(route, first, last, {ENTER, LEAVE}, flaws[-1].message if flaws else near))
                holes[-1].values, holes[-1].origin = {"zone": zone}, replace(holes[-1])
        steps += [_Step(end, end, "disarm", {})] * route.has_landed
        return [step for step in steps if step.kind in self._kinds], holes

    def _event(self, route: Route, step: _Step, place: int) -> Event:
        leg, share = _leg_at(route, step.last)
        event = self._made(step.kind, route, leg, step.values, self._stamps(route, step.first, step.last), place)
        event.seq, event.time = place, event.hi
        self.legs[event] = route, leg, share
        return event

    def _stamps(self, route: Route, first: float, last: float) -> tuple[int, int]:
        one, other = _when(route, first), _when(route, last)
        if self._origin is not None:
            # The earliest times add up along a route, and so do the latest.
            start = _when(route, self._origin)
            return _in_stamps((min(map(sub, one, start)), max(map(sub, other, start))))
        return _in_stamps((-1, -1) if first < 0 else (one[0], other[1]))

    def _hole(self, route: Route, first: float, last: float, kinds: set[str], why: str) -> Hole:
        return Hole(route.agent, Cause.UNREAD, *self._stamps(route, first, last), kinds=frozenset(kinds), note=why)

    def timed_from(self, event: Event) -> "TeamEvents":
        """The events of that one's vehicle alone, with times counted from it."""
        origin = self._steps[event.agent][event.place - 1].first
        return TeamEvents(self.schema, [self.legs[event][0]], self._kinds, True, origin)

    def position(self, route: Route, index: int, first: float, last: float) -> Event:
        """Stands for every position on a piece of a leg."""
        leg, steps = route.legs[index], self._steps[route.agent]
        lats, lons, levels = leg.box(first, last)
        before = bisect_right(steps, index + first, key=lambda step: step.last)
        if first == last and before and steps[before - 1].first == index + first and steps[before - 1].kind == "disarm":
            before -= 1
        has_place = all(index + last <= step.first for step in steps[before:]) and not leg.repeats
        place = before + Fraction(1, 2) if has_place else 0
        return self._made(
            POSITION, route, leg, {"lat": lats, "lon": lons, **levels}, _in_stamps(leg.when(first, last)), place
        )

    def _made(self, kind: str, route: Route, leg: Leg, values: Mapping[str, Any], stamps: Range, place: Any) -> Event:
        fields, slots = self.schema.policy.events[kind], {}
        for name, field in fields.items():
            if name == "zone" and name in values:
                value = values[name]
            elif name in values and has_numbers(fields, name):
                value = _number(name, values[name], _reasons(route, leg, name, values[name]))
            else:
                value = unknown_for(field, *leg.why or [Flaw(route.agent, f"its plan has no {name}")])
            slots[self.schema.slots[name]] = value
        lo, hi = stamps
        flawed = INEXACT_TIME * (lo != hi) | UNKNOWN_VALUE * any(isinstance(one, Unknown) for one in slots.values())
        slots |= {"file": route.plan.file, "line": leg.item.line}
        return self.schema.classes[kind](
            agent=route.agent, time=None, lo=lo, hi=hi, place=place, flawed=flawed, **slots
        )


def _unplanned(route: Route) -> Iterator[tuple[str, float, str]]:
    """The kinds of which more events may come than the route shows, each from which leg on, and why."""
    if not route.has_landed:
        yield "disarm", len(route.legs), "its plan does not end with a landing"
    for index, leg in enumerate(route.legs):
        if leg.start.height == ANY and leg.start.radius == inf:
            yield from ((kind, index, leg.why[-1].message) for kind in ("home", "arm", "disarm"))
            return
    if route.moves_home is not None:
        yield "home", route.moves_home, "its plan moves its home"
    if route.first_landing is not None and route.first_landing < len(route.legs):
        yield from ((kind, route.first_landing, "it lands and takes off again") for kind in ("home", "arm", "disarm"))


def _reasons(route: Route, leg: Leg, name: str, ends: Range) -> tuple[Flaw, ...]:
    if ends == ANY and name in ("alt", "height") and route.legs[0].start.alt == ANY and not leg.why:
        return (lacks_altitude(route.agent),)
    # A bound that is infinite has only the latest cause.
    return (leg.why[-1:] if ends[1] - ends[0] == inf else leg.why) or (ALONG_LEG,)


def lacks_altitude(agent: str) -> Flaw:
    return Flaw(agent, "its plan does not give the altitude of its home; it needs that, or a `terrain` file")


def _number(name: str, ends: Range, why: tuple[Flaw, ...]) -> Any:
    low, high = ends
    if name == "lon" and low != -inf:
        low, high = wrapped(low), wrapped(low) + (high - low)
    if low == high:
        return as_decimal(low, _PLACES[name])
    value = as_unknown((low, high), name == "lon", may_be_absent=False)
    value.why = why
    return value


def _leg_at(route: Route, at: float) -> tuple[Leg, float]:
    index = max(0, min(floor(at), len(route.legs) - 1))
    return route.legs[index], max(0.0, at - index)


def _when(route: Route, at: float) -> Range:
    """Before 0 is before the vehicle starts."""
    leg, share = _leg_at(route, at)
    earliest, latest = leg.when(share, share)
    return (earliest - 1, latest - 1) if at < 0 else (earliest, latest)


def _in_stamps(seconds: Range) -> tuple[int, int]:
    return floor(seconds[0] * MICROSECONDS), ceil(seconds[1] * MICROSECONDS)
