"""Metres and degrees. Earth-centred coordinates have no seam at the antimeridian or the poles."""

from math import asin, atan2, cos, dist, hypot, inf, pi, radians, sin, sqrt

Point = tuple[float, float, float]
Range = tuple[float, float]
Ring = tuple[tuple[float, float], ...]
Polygon = tuple[Ring, ...]

EQUATOR_RADIUS, MEAN_RADIUS = 6_378_137.0, 6_371_008.8
_ECCENTRICITY_SQUARED = 6.69437999014e-3
SHORTEST_DEGREE, LONGEST_DEGREE = 110_574.0, 111_695.0
"""Of latitude, in metres: at the equator and at the poles."""


def is_place(lat: float, lon: float) -> bool:
    return -90 <= lat <= 90 and -180 <= lon <= 360


def wrapped(degrees: float) -> float:
    """The same longitude, or difference of longitudes, from -180 to 180."""
    return degrees if -180 <= degrees <= 180 else (degrees + 180) % 360 - 180


def point_at(lat: float, lon: float) -> Point:
    """On the ellipsoid, in metres from the Earth's centre."""
    lat, lon = radians(lat), radians(lon)
    rise = sin(lat)
    radius = EQUATOR_RADIUS / sqrt(1 - _ECCENTRICITY_SQUARED * rise * rise)
    from_axis = radius * cos(lat)
    return from_axis * cos(lon), from_axis * sin(lon), radius * (1 - _ECCENTRICITY_SQUARED) * rise


def over_ground(one: Point, other: Point) -> float:
    """Within a centimetre up to 50 km, and within 1% up to 10,000 km."""
    return 2 * MEAN_RADIUS * asin(min(1.0, dist(one, other) / (2 * MEAN_RADIUS)))


def shortest_degree_of_longitude(lat: float) -> float:
    """In metres, anywhere from the equator to this latitude."""
    return EQUATOR_RADIUS * pi / 180 * cos(radians(min(abs(lat), 90.0)))


def metres_per_degree(lat: float) -> tuple[float, float]:
    """Of latitude, and of longitude."""
    flattened = 1 - _ECCENTRICITY_SQUARED * sin(radians(lat)) ** 2
    radius = radians(EQUATOR_RADIUS / sqrt(flattened))
    return radius * (1 - _ECCENTRICITY_SQUARED) / flattened, max(1e-3, radius * cos(radians(lat)))


def north_and_east(origin: Point, other: Point) -> tuple[float, float]:
    """How many metres `other` lies in each direction. Over the horizon, the distance is right and the bearing rough."""
    x, y, z = (to - at for at, to in zip(origin, other, strict=True))
    lon = atan2(origin[1], origin[0])
    lat = atan2(origin[2], (1 - _ECCENTRICITY_SQUARED) * hypot(origin[0], origin[1]))
    bearing = atan2(y * cos(lon) - x * sin(lon), z * cos(lat) - (x * cos(lon) + y * sin(lon)) * sin(lat))
    metres = over_ground(origin, other)
    return metres * cos(bearing), metres * sin(bearing)


def ball_around(lats: Range, lons: Range) -> tuple[Point, float]:
    """A centre, and a radius in metres, that take in a box of degrees."""
    (south, north), (west, east) = lats, lons
    if north - south > 10 or east - west > 10 or not -90 <= south <= north <= 90:
        return point_at(0, 0), inf
    widest = LONGEST_DEGREE * cos(radians(0 if south <= 0 <= north else min(abs(south), abs(north))))
    radius = dist((0, 0), ((north - south) * LONGEST_DEGREE, (east - west) * widest)) / 2
    return point_at((south + north) / 2, (west + east) / 2), radius
