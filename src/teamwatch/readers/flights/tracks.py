"""What GPX files and flight apps' tables share: plain tracks, with no word from the autopilot about take-off."""

from math import isfinite, nan

from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.readers.flights.flight import Reading
from teamwatch.telemetry.status import unknown
from teamwatch.telemetry.takeoff import NEAR_GROUND

_NEAR_GROUND_BY_GPS = 15.0
"""Metres by which a receiver's altitude may drift over a flight."""


class Track:
    """One vehicle's."""

    def __init__(self, reading: Reading, agent: str, policy: Policy | None, has_heights: bool) -> None:
        """Without heights of its own, the track is taken to start on the ground."""
        self.recorder = reading.translator.recorder(agent)
        self._reading, self._has_heights = reading, has_heights
        self._ground = self._height = nan
        if not has_heights and policy and "height" in policy.events.get(POSITION, {}):
            remark = f"{agent}: its height is measured from its first fix, taken to be on the ground"
            reading.translator.remarks[remark] = None

    def place(
        self, time: float, lat: float, lon: float, alt: float, level: float, more: dict[str, object] | None = None
    ) -> None:
        """`level` is the height above take-off if it has heights, and else an altitude above any datum."""
        is_fix = isfinite(lat) and isfinite(lon) and bool(lat or lon)
        if is_fix and not isfinite(self._ground):
            self._ground = 0.0 if self._has_heights else level
        if is_fix and isfinite(level):
            self._height = level - self._ground
        levels = {"alt": alt, "height": level - self._ground}
        lacking = {name: unknown("the track does not give it") for name in levels if not isfinite(levels[name])}
        self.recorder.position(time, lat, lon, alt, levels["height"], **lacking, **(more or {}))

    def finish(self) -> None:
        """A track that stops in the air has no end."""
        is_high = self._height > (NEAR_GROUND if self._has_heights else _NEAR_GROUND_BY_GPS)
        if is_high and self.recorder.is_armed is None:
            self._reading.in_the_air.add(self.recorder.agent)
