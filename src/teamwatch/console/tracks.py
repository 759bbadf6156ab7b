"""The map: where agents said they were, where they planned to go, and the policy's zones."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from math import ceil, inf
from typing import Any

from teamwatch.console.lanes import Axis
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.policy import Policy
from teamwatch.wording import natural_order, plural

_DEGREES = (("lon", "lat"), ("lng", "lat"), ("longitude", "latitude"))
PLANE = ("x", "y")
_FARTHEST = 1e12
_NUMBERS = (Decimal, int, float)
MOST_CORNERS = 20_000
MOST_BREACHES = 1_000
_PRIVATE = "There is no map, as positions are private."

Routes = Mapping[str, Sequence[tuple[float, float]]]
"""Each agent's planned corners, as latitude and longitude."""
Places = Sequence[tuple[str, str, float, float]]
"""Where plans break rules: the rule, the agent, the latitude and the longitude."""
_Route = tuple[str, float | None, Sequence[Any]]
"""An agent, the place on the axis from which the route holds (None: from the start), and its corners."""


@dataclass(frozen=True)
class Plans:
    routes: Routes = field(default_factory=dict)
    places: Places = ()

    def agents(self) -> list[str]:
        return sorted({*self.routes, *(agent for _, agent, _, _ in self.places)}, key=natural_order)


NO_PLANS = Plans()


def position_source(policy: Policy) -> tuple[str, tuple[str, str]] | None:
    """The kind that gives positions, and its fields for east and north."""
    choices = [("position", pair) for pair in (*_DEGREES, PLANE)]
    choices += [(kind, pair) for kind in policy.events for pair in _DEGREES]
    return next(((kind, pair) for kind, pair in choices if policy.events.get(kind, {}).keys() >= set(pair)), None)


def hides_place(mission: Mission, hole: Hole) -> bool:
    source = position_source(mission.policy)
    return source is not None and mission.may_hold(hole, source[0])


def map_of(
    schema: Schema,
    mission: Mission,
    events: Sequence[Event],
    witnesses: Iterable[Event],
    holes: Sequence[Hole],
    lanes: Mapping[str, int],
    axis: Axis,
    most: int,
    plans: Plans,
) -> tuple[dict[str, Any] | None, list[str]]:
    """With what it leaves out."""
    policy, source = schema.policy, position_source(schema.policy)
    if _is_private(policy):
        return None, [_PRIVATE]
    tracks, left_out = _tracks(schema, mission, events, witnesses, holes, lanes, axis, most)
    if tracks and source and source[1] == PLANE:
        return {"degrees": False, "tracks": tracks, "zones": [], "routes": [], "breaches": []}, left_out
    chart, unshown = map_of_plans(policy, plans, lanes, tracks, _uploads(schema, events, axis))
    return chart, left_out + unshown


def map_of_plans(
    policy: Policy,
    plans: Plans,
    lanes: Mapping[str, int],
    tracks: Sequence[Mapping[str, Any]] = (),
    uploads: Sequence[_Route] = (),
) -> tuple[dict[str, Any] | None, list[str]]:
    """A map in degrees, with what it leaves out. None if there is nothing to draw but zones."""
    if _is_private(policy):
        return None, [_PRIVATE]
    given: list[_Route] = [(agent, None, corners) for agent, corners in plans.routes.items()]
    routes, left_out = _routes([*given, *uploads], lanes)
    breaches = [
        {"rule": rule, "lane": lanes[agent], "point": point}
        for rule, agent, lat, lon in plans.places
        if agent in lanes and (point := _corner((lat, lon)))
    ]
    if len(breaches) > MOST_BREACHES:
        left_out.append(f"The map marks {MOST_BREACHES:,} of {len(breaches):,} places where a plan breaks a rule.")
    if not (tracks or breaches or any(route["points"] for route in routes)):
        return None, left_out
    zones, unshown = _zones(policy)
    drawn = {"tracks": tracks, "zones": zones, "routes": routes, "breaches": breaches[:MOST_BREACHES]}
    return {"degrees": True} | drawn, left_out + unshown


def _is_private(policy: Policy) -> bool:
    source = position_source(policy)
    return source is not None and any(map(policy.private.covers, source[1]))


def _uploads(schema: Schema, events: Sequence[Event], axis: Axis) -> list[_Route]:
    if "route" not in schema.policy.events.get("upload", {}) or schema.policy.private.touches("route"):
        return []
    uploads = sorted((event for event in events if event.kind == "upload"), key=axis.of_event)
    routes = ((event, getattr(event, schema.slots["route"])) for event in uploads)
    return [(one.agent, axis.of_event(one), route if isinstance(route, tuple) else [None]) for one, route in routes]


def _routes(routes: Sequence[_Route], lanes: Mapping[str, int]) -> tuple[list[dict[str, Any]], list[str]]:
    """One that is not drawn is kept without corners, since it still ends the agent's earlier plan."""
    drawn, room, unshown = [], MOST_CORNERS, 0
    # The latest plans have the first claim on the room.
    for agent, since, corners in reversed([route for route in routes if route[0] in lanes]):
        if len(corners) > room or None in (points := [*map(_corner, corners)]):
            points, unshown = [], unshown + 1
        room -= len(points)
        drawn.append({"lane": lanes[agent], "since": since, "points": points})
    note = f"The map lacks {plural(unshown, 'plan')}: it draws only readable routes, up to {MOST_CORNERS:,} corners."
    return drawn[::-1], [note] * bool(unshown)


def _corner(pair: object) -> tuple[float, float] | None:
    """From latitude and longitude, to east and north."""
    if not isinstance(pair, tuple | list) or len(pair) < 2:
        return None
    north, east = as_float(pair[0], 90), as_float(pair[1], 360)
    return None if north is None or east is None else (round(east, 7), round(north, 7))


def _tracks(
    schema: Schema,
    mission: Mission,
    events: Sequence[Event],
    witnesses: Iterable[Event],
    holes: Sequence[Hole],
    lanes: Mapping[str, int],
    axis: Axis,
    most: int,
) -> tuple[list[dict[str, Any]], list[str]]:
    """With what it leaves out. A point is its place on the axis, east, north, and whether a hole precedes it."""
    if (source := position_source(schema.policy)) is None:
        return [], []
    kind, pair = source
    east, north = (schema.slots[name] for name in pair)
    reach = (_FARTHEST, _FARTHEST) if pair == PLANE else (360, 90)
    fixes: dict[str, list[Event]] = defaultdict(list)
    unplaced = 0
    for event in events:
        if event.kind == kind and event.agent in lanes:
            if None not in (as_float(getattr(event, east), reach[0]), as_float(getattr(event, north), reach[1])):
                fixes[event.agent].append(event)
            else:
                unplaced += 1
    left_out = [f"The map lacks {plural(unplaced, 'position')} with no readable place."] * bool(unplaced)
    if not fixes:
        return [], left_out
    stride = ceil(sum(map(len, fixes.values())) / max(most, 1))
    left_out += [f"The map draws one position in {stride:,}, and each agent's last."] * (stride > 1)
    starts: dict[object, list[float]] = defaultdict(list)
    for hole in holes:
        if hole.agent in fixes and mission.may_hold(hole, kind):
            starts[hole.agent].append(-inf if (since := axis.of_hole(hole)[0]) is None else since)
    witnessed: dict[str, list[float]] = defaultdict(list)
    for event in witnesses:
        witnessed[event.agent].append(axis.of_event(event))
    tracks = []
    for agent, own in fixes.items():
        own.sort(key=axis.of_event)
        points, passed, holes_begin = [], 0, sorted(starts[agent])
        # A witness is marked at its agent's latest position, so that one is never thinned away.
        needed = {max(0, bisect_right(own, at, key=axis.of_event) - 1) for at in witnessed[agent]}
        for event in map(own.__getitem__, sorted({*range(0, len(own), stride), *needed, len(own) - 1})):
            before, passed = passed, bisect_left(holes_begin, at := axis.of_event(event))
            place = (round(float(getattr(event, slot)), 7) for slot in (east, north))
            points.append([at, *place, int(passed > before)])
        tracks.append({"lane": lanes[agent], "points": points})
    return tracks, left_out


def as_float(value: object, reach: float = _FARTHEST) -> float | None:
    """None unless it is a number no further than `reach` from zero."""
    if not isinstance(value, _NUMBERS) or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if -reach <= number <= reach else None


def _zones(policy: Policy) -> tuple[list[dict[str, Any]], list[str]]:
    zones, room, unshown = [], MOST_CORNERS, 0
    for name, zone in policy.zones.items():
        rings = [[[float(x), float(y)] for x, y in ring] for polygon in zone.polygons for ring in polygon]
        if (corners := sum(map(len, rings))) > room:
            unshown += 1
            continue
        room -= corners
        limits = ("from", zone.floor), ("up to", zone.ceiling)
        heights = [f"{word} {height:g} m" for word, height in limits if height is not None]
        heights += [f"above {zone.datum.replace('_', ' ')}"] if zone.datum else []
        zones.append({"name": name, "rings": rings, "heights": " ".join(heights)})
    return zones, [f"The map lacks {plural(unshown, 'zone')}: it draws {MOST_CORNERS:,} corners."] * bool(unshown)
