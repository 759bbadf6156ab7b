"""The map: where agents said they were, and the policy's zones."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from math import ceil, inf
from typing import Any

from teamwatch.console.lanes import Axis
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.policy import Policy
from teamwatch.wording import plural

_DEGREES = (("lon", "lat"), ("lng", "lat"), ("longitude", "latitude"))
_PLANE = ("x", "y")
_FARTHEST = 1e12
MOST_CORNERS = 20_000


def _source(policy: Policy) -> tuple[str, tuple[str, str]] | None:
    """The kind that gives positions, and its fields for east and north."""
    choices = [("position", pair) for pair in (*_DEGREES, _PLANE)]
    choices += [(kind, pair) for kind in policy.events for pair in _DEGREES]
    return next(((kind, pair) for kind, pair in choices if policy.events.get(kind, {}).keys() >= set(pair)), None)


def hides_place(mission: Mission, hole: Hole) -> bool:
    source = _source(mission.policy)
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
) -> tuple[dict[str, Any] | None, list[str]]:
    """With what it leaves out. A point is its place on the axis, east, north, and whether a hole precedes it."""
    if (source := _source(schema.policy)) is None:
        return None, []
    kind, pair = source
    if any(map(schema.policy.private.covers, pair)):
        return None, ["There is no map, as positions are private."]
    east, north = (schema.slots[name] for name in pair)
    reach = (_FARTHEST, _FARTHEST) if pair == _PLANE else (360, 90)
    fixes: dict[str, list[Event]] = defaultdict(list)
    unplaced = 0
    for event in events:
        if event.kind == kind and event.agent in lanes:
            if _is_within(getattr(event, east), reach[0]) and _is_within(getattr(event, north), reach[1]):
                fixes[event.agent].append(event)
            else:
                unplaced += 1
    left_out = [f"The map lacks {plural(unplaced, 'position')} with no readable place."] * bool(unplaced)
    if not fixes:
        return None, left_out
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
    zones, unshown = ([], []) if pair == _PLANE else _zones(schema.policy)
    return {"degrees": pair != _PLANE, "tracks": tracks, "zones": zones}, left_out + unshown


def _is_within(value: object, reach: float) -> bool:
    return isinstance(value, int | Decimal) and -reach <= float(min(max(value, -(10**13)), 10**13)) <= reach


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
