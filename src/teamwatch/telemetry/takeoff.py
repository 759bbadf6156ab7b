"""Height above take-off, from an autopilot's height above home.

Home starts at the take-off point, but a pilot or a mission may set it anew. Its level is the altitude less the height
above home. When that level steps, either home has moved or the altitude has been corrected, and the one of the two
readings that left its course tells which.
"""

from math import isfinite, nan

NEAR_GROUND = 3.0
"""Metres by which a barometer may drift while a vehicle stands."""
_LONGEST_COURSE = 3.0
"""Seconds over which a rate of climb still predicts the next reading."""
_STEADY_READINGS, _STEADY_NOISE = 5, 0.02
# Old autopilots take the altitude from GPS and the height from a barometer, so their home's level wanders.
_LEAST_STEP, _LEAST_NOISY_STEP, _MOST_WANDERING = 0.2, 2.0, 10.0


class Takeoff:
    def __init__(self) -> None:
        self._home = 0.0
        """Metres above take-off."""
        self._last: tuple[float, float, float] | None = None
        self._climb = 0.0
        self._steady_readings = 0
        self._home_when_standing: float | None = None

    def note_standing(self) -> None:
        """The vehicle is known to be disarmed at its latest reading."""
        if self._last:
            self._home_when_standing = -self._last[2]

    def note_arming(self) -> None:
        """A flight starts where the vehicle last stood, wherever home is."""
        if self._home_when_standing is not None and self._last:
            has_home_moved = abs(self._last[2]) <= NEAR_GROUND
            self._home = 0.0 if has_home_moved else self._home_when_standing
        self._home_when_standing = None

    def height(self, time: float, alt: float, above_home: float, is_disarmed: bool) -> float:
        if not (isfinite(alt) and isfinite(above_home)):
            return above_home + self._home
        if self._last and time >= self._last[0]:
            self._follow(time - self._last[0], alt - self._last[1], above_home - self._last[2])
        self._last = time, alt, above_home
        # Autopilots set home anew on the ground, to be rid of drift.
        if abs(above_home) <= NEAR_GROUND and (is_disarmed or abs(above_home + self._home) <= NEAR_GROUND):
            self._home = 0.0
        return above_home + self._home

    def _follow(self, seconds: float, alt_change: float, height_change: float) -> None:
        step, is_steady = alt_change - height_change, self._steady_readings >= _STEADY_READINGS
        if abs(step) <= (_LEAST_STEP if is_steady else _LEAST_NOISY_STEP):
            self._steady_readings = self._steady_readings + 1 if abs(step) <= _STEADY_NOISE else 0
            self._climb = height_change / seconds if seconds else self._climb
        elif seconds <= _LONGEST_COURSE:
            expected = self._climb * seconds
            if abs(height_change - expected) > abs(alt_change - expected):
                self._home += step
        elif is_steady:
            self._home += step
        elif abs(step) > _MOST_WANDERING:
            self._home = nan
