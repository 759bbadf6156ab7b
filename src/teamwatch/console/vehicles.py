"""What each vehicle reported of itself over time, and when each of those values was out of date.

A *series* is `{"points": [[at, value], …], "stale": [[since, until], …]}`, on the scene's axis. A value is null if
it could not be read, and `until` is null if no newer value has come. Staleness is worked out from every event, so it
stays right when the points are thinned.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from math import ceil, cos, hypot, inf, radians
from statistics import median
from typing import Any

from teamwatch.console.lanes import Axis
from teamwatch.console.tracks import PLANE, as_float, position_source
from teamwatch.engine.showing import is_private
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.policy.kinds import POSITION
from teamwatch.wording import HIDDEN, shorten

Point = tuple[float, Any]
Span = tuple[float, float]

_STALE_AFTER, _MISSED_REPORTS = 5.0, 3
"""A periodic value is stale after so many seconds, or so many of its usual intervals if that is longer."""
_SPEED_OVER = 1.0
"""Seconds. Over a shorter time, a speed from two positions is mostly the receiver's noise."""
_METRES_TO_A_DEGREE = 111_195
_PLOTTED = ("height", "alt", "percent", "volts")
_CHANGES = ("mode", "armed", "failsafe")


def vehicles_of(
    schema: Schema,
    mission: Mission,
    events: Sequence[Event],
    holes: Sequence[Hole],
    lanes: Mapping[str, int],
    axis: Axis,
    most: int,
) -> tuple[list[dict[str, Any]], list[str]]:
    """With what it leaves out. A vehicle is an agent that has reported its place, its height or its battery."""
    source = position_source(schema.policy)
    kinds = {source[0] if source else POSITION, POSITION, "battery", "mode", "arm", "disarm", "failsafe"}
    own: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        if event.kind in kinds and event.agent in lanes:
            own[event.agent].append(event)
    own_holes: dict[object, list[Hole]] = defaultdict(list)
    for hole in holes:
        own_holes[hole.agent].append(hole)
    vehicles = {
        lane: _Vehicle(schema, mission, axis, own[agent], own_holes[agent]).series()
        for agent, lane in lanes.items()
        if agent in own
    }
    vehicles = {lane: series for lane, series in vehicles.items() if series.keys() & {"place", *_PLOTTED}}
    left_out = _cut([pair for series in vehicles.values() for pair in series.items()], 2 * most)
    return [{"lane": lane, "series": series} for lane, series in vehicles.items()], left_out


def _cut(every: Sequence[tuple[str, dict[str, Any]]], most: int) -> list[str]:
    """Cuts the named series to about `most` points in all, and says how."""
    stride = ceil(sum(len(one["points"]) for name, one in every if name != "place") / max(most, 1))
    share, is_shortened = max(most // max(len(every), 1), 1), False
    for name, one in every:
        one["stale"] = _merged(one["stale"], share)
        if name == "place":
            # The map has the places, so this series says only when they are stale.
            one["points"] = []
        elif name not in _CHANGES:
            one["points"] = _thinned(one["points"], stride)
        elif len(one["points"]) > share:
            # Thinning would show a state that had already ended.
            one["points"], is_shortened = one["points"][-share:], True
    thinned = f"The plots and the vehicles' states keep the lowest, highest and last of every {3 * stride:,} values."
    shortened = f"A vehicle's state keeps its last {share:,} changes of mode, arming and failsafe."
    return [thinned] * (stride > 1) + [shortened] * is_shortened


class _Vehicle:
    def __init__(self, schema: Schema, mission: Mission, axis: Axis, events: list[Event], holes: list[Hole]) -> None:
        self._schema, self._mission, self._axis, self._holes = schema, mission, axis, holes
        self._events = sorted(events, key=axis.of_event)

    def series(self) -> dict[str, dict[str, Any]]:
        """Only those that it has reported."""
        found = {
            "height": self._series([POSITION], self._numbers(POSITION, "height")),
            "percent": self._series(["battery"], self._emptiest("percent")),
            "volts": self._series(["battery"], self._emptiest("volts")),
            "mode": self._series(["mode"], self._texts("mode", "mode"), is_periodic=False),
            "failsafe": self._series(["failsafe"], self._texts("failsafe", "cause"), is_periodic=False),
            "armed": self._series(["arm", "disarm"], self._armed(), is_periodic=False),
        }
        if not found["height"]:
            found["alt"] = self._series([POSITION], self._numbers(POSITION, "alt"))
        if source := position_source(self._schema.policy):
            found |= self._motion(*source)
        return {name: series for name, series in found.items() if series}

    def _motion(self, kind: str, pair: tuple[str, str]) -> dict[str, dict[str, Any]]:
        places = self._read(kind, pair, lambda *both: None if None in (at := [*map(as_float, both)]) else at)
        if not (place := self._series([kind], places)):
            return {}
        reported = self._read(kind, ("v_east", "v_north"), _ground_speed)
        if speed := self._series([kind], reported):
            return {"place": place, "speed": speed}
        estimates = _speeds(places, place["stale"], pair != PLANE) if self._axis.is_timed else []
        return {"place": place, "estimated_speed": self._series([kind], estimates)}

    def _read(self, kind: str, names: Sequence[str], convert: Callable[..., Any]) -> list[Point]:
        policy = self._schema.policy
        if not policy.events.get(kind, {}).keys() >= set(names) or any(map(policy.private.covers, names)):
            return []
        slots = [self._schema.slots[name] for name in names]
        return [
            (self._axis.of_event(event), convert(*(getattr(event, slot) for slot in slots)))
            for event in self._events
            if event.kind == kind
        ]

    def _numbers(self, kind: str, name: str) -> list[Point]:
        return self._read(kind, [name], lambda value: (number := as_float(value)) and round(number, 2))

    def _emptiest(self, name: str) -> list[Point]:
        """Of a vehicle with several batteries, the values of the one with the least charge, or else the least volts."""
        values = self._numbers("battery", name)
        if not (values and (ids := self._read("battery", ["id"], lambda value: as_float(value) or _text(value)))):
            return values
        charges, latest, points = self._numbers("battery", "percent") or values, {}, {}
        for (at, value), (_, battery), (_, charge) in zip(values, ids, charges, strict=True):
            latest[battery] = (inf if charge is None else charge, inf if value is None else value)
            points[at] = None if (lowest := min(latest.values())[1]) == inf else lowest
        return list(points.items())

    def _texts(self, kind: str, name: str) -> list[Point]:
        """An event whose text is undeclared or private still shows that something happened."""
        return self._read(kind, [name], _text) or self._read(kind, [], lambda: "reported")

    def _armed(self) -> list[Point]:
        # With only one of the two kinds declared, the state would seem never to change back.
        if not self._schema.policy.events.keys() >= {"arm", "disarm"}:
            return []
        return [(self._axis.of_event(one), one.kind == "arm") for one in self._events if one.kind in ("arm", "disarm")]

    def _series(self, kinds: Sequence[str], points: list[Point], is_periodic: bool = True) -> dict[str, Any]:
        if all(value is None for _, value in points) and (is_periodic or not points):
            return {}
        holes = [
            (-inf if since is None else since, inf if until is None else until)
            for hole in self._holes
            if any(self._mission.may_hold(hole, kind) for kind in kinds)
            for since, until in [self._axis.of_hole(hole)]
        ]
        times, lasts = [at for at, _ in points], inf
        if is_periodic and self._axis.is_timed:
            usual = median([later - earlier for earlier, later in pairwise(times)] or [0])
            lasts = max(_STALE_AFTER, _MISSED_REPORTS * usual)
        return {"points": points, "stale": _stale_spans(times, sorted(holes), lasts)}


def _text(value: object) -> str | None:
    return HIDDEN if is_private(value) else shorten(value) if isinstance(value, str) else None


def _ground_speed(east: object, north: object) -> float | None:
    x, y = as_float(east), as_float(north)
    return None if x is None or y is None else round(hypot(x, y), 1)


def _stale_spans(times: Sequence[float], holes: Sequence[Span], lasts: float) -> list[Span]:
    """A value is stale from the first hole after it, or once it is `lasts` old, until the next value."""
    spans, passed = [], 0
    for at, following in pairwise([*times, inf]):
        while passed < len(holes) and holes[passed][1] <= at:
            passed += 1
        since = min(at + lasts, max(at, holes[passed][0]) if passed < len(holes) else inf)
        if since < following:
            spans.append((since, following))
    return spans


def _speeds(places: Sequence[Point], stale: Iterable[Span], in_degrees: bool) -> list[Point]:
    """From places about a second apart. None where a hole lies between them."""
    after_holes = {until for _, until in stale}
    speeds: list[Point] = []
    first = 0
    for index, (at, place) in enumerate(places):
        if place is None or at in after_holes or places[first][1] is None:
            first = index
        while first < index and places[first + 1][0] <= at - _SPEED_OVER:
            first += 1
        since, start = places[first]
        if place is None or since == at:
            speeds.append((at, None))
            continue
        east, north = place[0] - start[0], place[1] - start[1]
        if in_degrees:
            east = ((east + 180) % 360 - 180) * cos(radians(place[1])) * _METRES_TO_A_DEGREE
            north *= _METRES_TO_A_DEGREE
        speeds.append((at, round(hypot(east, north) / (at - since), 1)))
    return speeds


def _thinned(points: list[Point], stride: int) -> list[Point]:
    """Each run keeps its extremes, so that a short climb above a ceiling still shows."""
    if stride < 2 or len(points) < 3 * stride:
        return points
    kept = {0}
    for start in range(0, len(points), 3 * stride):
        run = range(start, min(start + 3 * stride, len(points)))
        known = [(points[index][1], index) for index in run if points[index][1] is not None]
        kept |= {run[-1], *(pick(known)[1] for pick in (min, max) if known)}
    return [points[index] for index in sorted(kept)]


def _merged(spans: Sequence[Span], most: int) -> list[tuple[float, float | None]]:
    """Where there are too many, neighbours are joined. That may call a fresh value stale, and never the reverse."""
    size = ceil(len(spans) / most) or 1
    groups = (spans[start : start + size] for start in range(0, len(spans), size))
    return [(group[0][0], None if group[-1][1] == inf else group[-1][1]) for group in groups]
