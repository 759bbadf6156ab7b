"""A plan as MAVLink has it: a list of mission items, whether they come from a file or over a link."""

from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

MOST_ITEMS = 20_000
ARDUPILOT, PX4 = 3, 12
"""As in MAV_AUTOPILOT."""
_AIRFRAMES = {
    **dict.fromkeys((2, 3, 4, 13, 14, 15, 29, 35, 43), "multirotor"),
    **dict.fromkeys((1, 16, 28), "fixed_wing"),
    **dict.fromkeys(range(19, 26), "vtol"),
    **dict.fromkeys((10, 11), "rover"),
}


def airframe_of(mav_type: object) -> str | None:
    return _AIRFRAMES.get(mav_type) if isinstance(mav_type, int) else None


class Item(NamedTuple):
    number: int
    """What a jump calls it."""
    command: int | None
    """A MAV_CMD. None for a part of the plan that cannot be read as one."""
    frame: int = 0
    params: tuple[float, ...] = ()
    """All seven. NaN where none is given."""
    waits: bool = False
    """The vehicle does not go on by itself afterwards."""
    line: int = 0
    fault: str = ""
    """Why it has no command."""

    @property
    def place(self) -> tuple[float, float] | None:
        """None stands for wherever the vehicle is."""
        lat, lon = self.params[4:6]
        return (lat, lon) if isfinite(lat + lon) and (lat, lon) != (0, 0) else None


class Home(NamedTuple):
    lat: float
    lon: float
    alt: float | None


def home_at(lat: float, lon: float, alt: float) -> Home | None:
    """Ground stations write 0 for what they do not know."""
    is_given = isfinite(lat + lon) and (lat, lon) != (0, 0)
    return Home(lat, lon, alt if alt and isfinite(alt) else None) if is_given else None


@dataclass(frozen=True)
class Plan:
    agent: str
    file: str
    items: tuple[Item, ...]
    home: Home | None = None
    autopilot: int | None = None
    airframe: str | None = None
    has_rally_points: bool = False
