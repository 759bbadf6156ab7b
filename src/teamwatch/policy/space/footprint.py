"""The ground that a zone covers. As in GeoJSON, an edge is straight in longitude and latitude."""

from collections.abc import Sequence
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

    def _widened(self, margin: float) -> Any:
        if margin not in self._shapes:
            across, along = max(1.0, shortest_degree_of_longitude(self._middle)), SHORTEST_DEGREE
            in_metres = affinity.scale(self._shapes[0], across, along, origin=(0, 0))
            self._shapes[margin] = affinity.scale(in_metres.buffer(margin), 1 / across, 1 / along, origin=(0, 0))
            shapely.prepare(self._shapes[margin])
        return self._shapes[margin]
