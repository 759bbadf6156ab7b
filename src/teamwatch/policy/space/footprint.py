"""The ground that a zone covers. As in GeoJSON, an edge is straight in longitude and latitude."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import shapely
from shapely import affinity

from teamwatch.policy.space.earth import SHORTEST_DEGREE, Polygon, Range, shortest_degree_of_longitude, wrapped


def fault_in(polygon: Polygon) -> str:
    """Why the polygon has no clear inside, if it has none."""
    shape = shapely.Polygon(polygon[0], polygon[1:])
    return "" if shape.is_valid else str(shapely.is_valid_reason(shape))


class Footprint:
    def __init__(self, polygons: Sequence[Polygon]) -> None:
        whole = shapely.union_all([shapely.Polygon(rings[0], rings[1:]) for rings in polygons])
        self._middle = (whole.bounds[1] + whole.bounds[3]) / 2
        # With a copy on either side, the halves of a zone that is cut at the antimeridian join up.
        self._shapes = {0.0: shapely.union_all([affinity.translate(whole, turn) for turn in (-360, 0, 360)])}
        shapely.prepare(self._shapes[0.0])

    def holds(self, lats: Range, lons: Range, margin: float) -> bool | None:
        """Whether all of a box is within `margin` metres, or none of it. None if only a part is."""
        shape = self._widened(margin)
        (south, north), (west, east) = lats, lons
        if south == north and west == east:
            return bool(shapely.intersects_xy(shape, wrapped(west), south))
        west, east = (-180, 180) if east - west >= 360 else (wrapped(west), wrapped(west) + east - west)
        south, north = (max(-90.0, min(90.0, end)) for end in lats)
        box = shapely.multipoints([(west, south), (east, south), (east, north), (west, north)]).convex_hull
        return True if shape.covers(box) else None if shape.intersects(box) else False

    def first_share(self, start: Range, stop: Range, is_inside: bool) -> float | None:
        """How far along a line, from 0 to 1, it is first inside, or first outside. Its ends are (lat, lon)."""
        west = wrapped(start[1])
        shape, line = self._shapes[0.0], shapely.linestrings([(west, start[0]), (west + stop[1] - start[1], stop[0])])
        if shapely.intersects_xy(shape, west, start[0]) == is_inside:
            return 0.0
        if start == stop or (not shape.intersects(line) if is_inside else shape.covers(line)):
            return None
        corners = shapely.get_coordinates(line.intersection(shape) if is_inside else line.difference(shape))
        return float(shapely.line_locate_point(line, shapely.points(corners), normalized=True).min(initial=1.0))

    def metres_to_border(self, lat: float, lon: float) -> float:
        """At least so many, from either side."""
        border, across = self._border
        metres = float(border.distance(shapely.Point(wrapped(lon) * across, lat * SHORTEST_DEGREE)))
        return metres * min(1.0, shortest_degree_of_longitude(lat) / across)

    @cached_property
    def _border(self) -> tuple[Any, float]:
        """In metres that are nowhere too long, and the length of a degree of longitude in them."""
        _, south, _, north = self._shapes[0.0].bounds
        across = max(1e-3, shortest_degree_of_longitude(max(abs(south), abs(north))))
        return affinity.scale(self._shapes[0.0].boundary, across, SHORTEST_DEGREE, origin=(0, 0)), across

    def _widened(self, margin: float) -> Any:
        if margin not in self._shapes:
            across, along = max(1.0, shortest_degree_of_longitude(self._middle)), SHORTEST_DEGREE
            in_metres = affinity.scale(self._shapes[0], across, along, origin=(0, 0))
            self._shapes[margin] = affinity.scale(in_metres.buffer(margin), 1 / across, 1 / along, origin=(0, 0))
            shapely.prepare(self._shapes[margin])
        return self._shapes[margin]
