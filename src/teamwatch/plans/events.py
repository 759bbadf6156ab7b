"""The events that routes give, as a mission for the engine. Each event's time is a range."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from math import ceil, floor, inf
from typing import Any, NamedTuple

from teamwatch.evidence.crossings import IN
from teamwatch.evidence.event import INEXACT_TIME, UNKNOWN_VALUE, Cause, Event, Hole, Mark
from teamwatch.evidence.fixes import ANY, as_decimal, as_unknown
from teamwatch.evidence.lines import Holds
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.unread import BrokenLines
from teamwatch.evidence.values import Flaw, Unknown, unknown_for
from teamwatch.plans.crossings import crossings
from teamwatch.plans.flying import where
from teamwatch.plans.route import Leg, Route
from teamwatch.policy.kinds import ENTER, LEAVE, POSITION, has_numbers
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.space.earth import Range, wrapped

FIELDS = {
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
_BEFORE_ALL = (-1.0, -1.0)


class _Step(NamedTuple):
    """An event before it is numbered. It happens from `first` to `last`, as a `Crossing` does."""

    first: float
    last: float
    kind: str
    values: Mapping[str, Any]


class TeamEvents:
    """The schema's policy must derive nothing, so that `enter` and `leave` are taken as they are given."""

    def __init__(self, schema: Schema, routes: Sequence[Route], kinds: set[str], is_whole: bool) -> None:
        """Only events of `kinds` are made. Those that no plan holds are holes."""
        self._schema, self._kinds = schema, kinds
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
        lo, hi = _stamps(route.legs[-1].ends)
        end = Mark(True, hi, len(steps), 1, None, 0, route.plan.file, 0)
        end.lo = lo
        self.mission.add_mark(route.agent, end)

    def _steps_of(self, route: Route) -> tuple[list[_Step], list[Hole]]:
        start, end, holes = route.legs[0].start, len(route.legs), []
        home = {"lat": (start.lat,) * 2, "lon": (start.lon,) * 2, "alt": start.alt} if route.plan.home else {}
        steps = [_Step(-1, -1, "home", home), _Step(0, 0, "arm", {})]
        steps += [_Step(end, end, "disarm", {})] * route.has_landed
        for kind, since, why in _unplanned(route):
            holes += [_hole(route, since, end, {kind}, why)] * (kind in self._kinds)
        found = []
        for name, zone in self._schema.policy.zones.items() if self._kinds & {ENTER, LEAVE} else ():
            for first, last, side, flaws in crossings(route, zone):
                if side:
                    found.append(_Step(first, last, ENTER if side == IN else LEAVE, {"zone": name}))
                    continue
                leg = _leg_at(route, first)[0]
                why = (
                    flaws[-1].message if flaws else f"{where(route.plan, leg.item)}: it may cross the border of {name}"
                )
                holes.append(_hole(route, first, last, {ENTER, LEAVE}, why))
        # As in a flight, what is left at one point is left before the next zone is entered.
        steps[2:2] = sorted(found, key=lambda step: (step.last, step.first, step.kind == ENTER))
        return [step for step in steps if step.kind in self._kinds], holes

    def _event(self, route: Route, step: _Step, place: int) -> Event:
        leg, share = _leg_at(route, step.last)
        seconds = _BEFORE_ALL if step.first < 0 else _when(route, step.first, step.last)
        event = self._made(step.kind, route, leg, step.values, seconds, place)
        event.seq, event.time = place, event.hi
        self.legs[event] = route, leg, share
        return event

    def position(self, route: Route, index: int, first: float, last: float) -> Event:
        """Stands for every position on a piece of a leg."""
        leg, steps = route.legs[index], self._steps[route.agent]
        lats, lons, levels = leg.box(first, last)
        before = bisect_right(steps, index + first, key=lambda step: step.last)
        if first == last and before and steps[before - 1].first == index + first and steps[before - 1].kind == "disarm":
            before -= 1
        has_place = all(index + last <= step.first for step in steps[before:]) and not leg.repeats
        place = before + Fraction(1, 2) if has_place else 0
        return self._made(POSITION, route, leg, {"lat": lats, "lon": lons, **levels}, leg.when(first, last), place)

    def _made(self, kind: str, route: Route, leg: Leg, values: Mapping[str, Any], seconds: Range, place: Any) -> Event:
        fields, slots = self._schema.policy.events[kind], {}
        for name, field in fields.items():
            if name == "zone" and name in values:
                value = values[name]
            elif name in values and has_numbers(fields, name):
                value = _number(name, values[name], _reasons(route, leg, name, values[name]))
            else:
                value = unknown_for(field, *leg.why or [Flaw(route.agent, f"its plan has no {name}")])
            slots[self._schema.slots[name]] = value
        lo, hi = _stamps(seconds)
        flawed = INEXACT_TIME * (lo != hi) | UNKNOWN_VALUE * any(isinstance(one, Unknown) for one in slots.values())
        slots |= {"file": route.plan.file, "line": leg.item.line}
        return self._schema.classes[kind](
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
    return leg.why or (ALONG_LEG,)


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


def _when(route: Route, first: float, last: float) -> Range:
    (one, share), (other, other_share) = _leg_at(route, first), _leg_at(route, last)
    return one.when(share, share)[0], other.when(other_share, other_share)[1]


def _stamps(seconds: Range) -> tuple[int, int]:
    return floor(seconds[0] * MICROSECONDS), ceil(seconds[1] * MICROSECONDS)


def _hole(route: Route, first: float, last: float, kinds: set[str], why: str) -> Hole:
    return Hole(route.agent, Cause.UNREAD, *_stamps(_when(route, first, last)), kinds=frozenset(kinds), note=why)
