"""A zone: polygons from GeoJSON (RFC 7946), perhaps between a floor and a ceiling. Its border belongs to it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, Any

from teamwatch.errors import needs
from teamwatch.policy.space.earth import Polygon, Range, Ring
from teamwatch.wording import quote, shorten, suggest

if TYPE_CHECKING:
    from teamwatch.policy.space.footprint import Footprint

DATUMS = {"sea_level": "alt", "takeoff": "height"}
"""For each, the field of a position that is measured from it."""
USUAL_MARGIN = 3.0
MOST_CORNERS = 100_000
_DEEPEST = 10
_WGS_84 = re.compile(r"CRS:?84|\b(4326|4979)\b")
_PARTS = {"FeatureCollection": "features", "GeometryCollection": "geometries"}
_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")
_TYPES = (*_PARTS, "Feature", "Polygon", "MultiPolygon", *_WITHOUT_AREA)


@dataclass(frozen=True, eq=False)
class Zone:
    polygons: tuple[Polygon, ...]
    """Each is its outline and then its holes, as closed rings of (lon, lat)."""
    floor: float | None = None
    ceiling: float | None = None
    datum: str | None = None
    """What the floor and ceiling are measured from, if it has either."""
    margin: float = USUAL_MARGIN
    """How many metres outside a vehicle must be, to have left."""

    @cached_property
    def footprint(self) -> "Footprint":
        with needs("robots"):
            from teamwatch.policy.space.footprint import Footprint
        return Footprint(self.polygons)

    @property
    def limits(self) -> Range:
        """Its floor and ceiling."""
        return -inf if self.floor is None else self.floor, inf if self.ceiling is None else self.ceiling

    def holds(self, lats: Range, lons: Range, levels: Range | None, margin: float = 0) -> bool | None:
        """Whether all of a box is within `margin` of the zone, or none of it. None if only a part may be."""
        between: bool | None = True
        if levels is not None and self.datum:
            floor, ceiling = self.limits[0] - margin, self.limits[1] + margin
            if levels[1] < floor or ceiling < levels[0]:
                return False
            between = (floor <= levels[0] and levels[1] <= ceiling) or None
        return self.footprint.holds(lats, lons, margin) and between


def read_polygons(data: Any, feature: str | None) -> tuple[Polygon, ...]:
    """All, or those of the features whose `name` or `id` is `feature`. A ValueError says what is wrong."""
    found = list(_polygons(data, (), 0))
    if feature is not None:
        names = {name for names, _ in found for name in names}
        if feature not in names:
            raise ValueError(f"no polygon has the name or id {quote(feature)}. {suggest(feature, names)}")
        found = [(names, rings) for names, rings in found if feature in names]
    if not found:
        raise ValueError("it holds no Polygon or MultiPolygon. A line has no inside, even if it is closed.")
    if sum(len(_listed(ring, "a ring")) for _, rings in found for ring in rings) > MOST_CORNERS:
        raise ValueError(f"it has more than {MOST_CORNERS:,} corners. Simplify it.")
    with needs("robots"):
        from teamwatch.policy.space.footprint import fault_in
    polygons = tuple(tuple(map(_ring, rings)) for _, rings in found)
    for number, polygon in enumerate(polygons, 1):
        if fault := fault_in(polygon):
            raise ValueError(f"polygon {number} has no clear inside: {fault}.")
    return polygons


def _polygons(data: Any, names: tuple[str, ...], depth: int) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if not isinstance(data, dict) or not isinstance(type_ := data.get("type"), str) or depth > _DEEPEST:
        raise ValueError('it is not GeoJSON: an object with a "type" was expected.')
    if type_ not in _TYPES:
        raise ValueError(f"unknown type {quote(type_)}. {suggest(type_, _TYPES)}")
    if data.get("crs") and not _WGS_84.search(str(data["crs"])):
        raise ValueError('its "crs" is not WGS 84. Export it as EPSG:4326.')
    if type_ in _PARTS:
        for part in _listed(data.get(_PARTS[type_]), quote(_PARTS[type_])):
            yield from _polygons(part, names, depth + 1)
    elif type_ == "Feature":
        if "geometry" not in data:
            raise ValueError('a Feature has no "geometry".')
        properties = data["properties"] if isinstance(data.get("properties"), dict) else {}
        given = [data.get("id"), *(value for key, value in properties.items() if key.lower() in ("name", "id"))]
        if data["geometry"] is not None:
            yield from _polygons(data["geometry"], tuple(str(name) for name in given if name is not None), depth + 1)
    elif type_ not in _WITHOUT_AREA:
        coordinates = _listed(data.get("coordinates"), '"coordinates"')
        for rings in [coordinates] if type_ == "Polygon" else coordinates:
            if not _listed(rings, "a polygon"):
                raise ValueError("a polygon has no ring.")
            yield names, rings


def _listed(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{what} must be a list. A Polygon's coordinates are [[[lon, lat], …]].")
    return value


def _ring(written: list[Any]) -> Ring:
    corners = list(map(_corner, written))
    if len(set(corners)) < 3:
        raise ValueError("a ring needs three different corners.")
    corners += corners[:1] * (corners[0] != corners[-1])
    for (one, _), (other, _) in pairwise(corners):
        if 180 < abs(one - other) != 360:
            raise ValueError(
                f"the edge from longitude {one:g} to {other:g} may run either way round the Earth. To cross the "
                "antimeridian, cut the polygon there, or count on past it: 181 for -179."
            )
    return tuple(corners)


def _corner(written: Any) -> tuple[float, float]:
    shown = shorten(str(_listed(written, "a corner")))
    try:
        lon, lat = (float(str(number)) for number in written[:2])
    except ValueError:
        raise ValueError(f"the corner {shown} is not [longitude, latitude].") from None
    if not (-360 <= lon <= 360 and -90 <= lat <= 90):
        raise ValueError(f"the corner {shown} is not [longitude, latitude] in degrees, in that order.")
    return lon, lat
