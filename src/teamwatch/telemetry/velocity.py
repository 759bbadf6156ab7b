"""A vehicle's velocity at each position: the autopilot's own, or else the mean since the previous fix."""

from math import cos, isfinite, nan, radians, sin

from teamwatch.policy.space.earth import point_at

Vector = tuple[float, float, float]
"""Metres a second: north, east and up."""
UNKNOWN: Vector = nan, nan, nan

_LONGEST_BASELINE = 2.5
"""Seconds back to a fix that still gives a velocity. At 1 Hz, one fix may be lost."""
_SHORTEST_BASELINE = 0.05
"""Over less than this, the rounding of stamps and degrees would pass for speed."""
_OLDEST_REPORT = 0.5


def from_course(speed: float, degrees: float, up: float = nan) -> Vector:
    """`degrees` is the course over the ground, clockwise from north."""
    if not (isfinite(speed) and isfinite(degrees)):
        return nan, nan, up
    return speed * cos(radians(degrees)), speed * sin(radians(degrees)), up


class Velocity:
    def __init__(self, step: float) -> None:
        """`step` is the longest time between positions that is no hole."""
        self._longest = max(step, _LONGEST_BASELINE)
        self._reported: tuple[float, Vector] = nan, UNKNOWN
        self._fix: tuple[float, float, float, float, float] | None = None
        self._mean = UNKNOWN

    def report(self, time: float, velocity: Vector) -> None:
        """Notes the autopilot's own estimate. A component that it does not give is NaN."""
        self._reported = time, velocity

    def at(self, time: float, lat: float, lon: float, alt: float, height: float) -> list[float]:
        """Call it for every position, in order."""
        if self._fix is None or not 0 <= time - self._fix[0] < _SHORTEST_BASELINE:
            self._mean = self._since_last_fix(time, lat, lon, alt, height)
            self._fix = time, lat, lon, alt, height
        own = self._reported[1] if abs(time - self._reported[0]) <= _OLDEST_REPORT else UNKNOWN
        # A sender that leaves the fields unfilled sends zeros. For a vehicle that does stand, the fixes agree.
        first, second = (own, self._mean) if any(own) else (self._mean, own)
        return [round(one if isfinite(one) else other, 3) + 0.0 for one, other in zip(first, second, strict=True)]

    def _since_last_fix(self, time: float, lat: float, lon: float, alt: float, height: float) -> Vector:
        if self._fix is None or not 0 < (seconds := time - self._fix[0]) <= self._longest:
            return UNKNOWN
        _, old_lat, old_lon, old_alt, old_height = self._fix
        x, y, z = (new - old for new, old in zip(point_at(lat, lon), point_at(old_lat, old_lon), strict=True))
        lat, lon = radians(lat), radians(lon)
        north, east = z * cos(lat) - (x * cos(lon) + y * sin(lon)) * sin(lat), y * cos(lon) - x * sin(lon)
        up = alt - old_alt if isfinite(alt - old_alt) else height - old_height
        return north / seconds, east / seconds, up / seconds
