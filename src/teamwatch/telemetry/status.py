"""The kinds `battery`, `home` and `failsafe`, from each protocol's readings once they are in common units."""

from collections.abc import Callable, Collection, Mapping
from math import isfinite
from typing import Any

from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.policy import Policy
from teamwatch.policy.kinds import BATTERY, FAILSAFE, GROUND_FIELDS, HOME, STATUS_FIELDS
from teamwatch.policy.space.earth import is_place

FAILSAFE_STATES = (5, 6, 8)
"""MAVLink's MAV_STATE_CRITICAL, MAV_STATE_EMERGENCY and MAV_STATE_FLIGHT_TERMINATION. MAVROS passes them on."""


def status_kinds(policy: Policy | None) -> frozenset[str]:
    return _built_in(policy, STATUS_FIELDS) if policy else frozenset(STATUS_FIELDS)


def ground_kinds(policy: Policy | None) -> frozenset[str]:
    return _built_in(policy, GROUND_FIELDS) if policy else frozenset()


def _built_in(policy: Policy, fields: Mapping[str, Collection[str]]) -> frozenset[str]:
    """A kind is the policy's own, and not built in, if it is mapped or requires a field of its own."""
    unmapped = (fields.keys() & policy.events.keys()) - {one.kind for one in policy.translations}
    return frozenset(
        kind
        for kind in unmapped
        if all(name in fields[kind] or field.optional for name, field in policy.events[kind].items())
    )


def unknown(why: str) -> dict[str, Any]:
    """A value that the source is known to lack. Unlike NaN, it is no fault of the log, and gets no warning."""
    return {UNREADABLE_KEY: True, "why": why}


class Status:
    """One vehicle's."""

    def __init__(self, kinds: frozenset[str], emit: Callable[[float, str, dict[str, Any]], None]) -> None:
        self.kinds, self._emit = kinds, emit
        self.tells_failsafes = False
        """Whether every failsafe would show, so that no event means no failsafe."""
        self._home: dict[str, Any] | None = None
        self._failsafes: set[str | None] = set()

    def battery(self, time: float, percent: float, volts: float, number: int = 0) -> None:
        """Autopilots write an unknown charge as NaN, -1 or 255, and an unknown voltage as NaN or 0."""
        if BATTERY in self.kinds:
            charge = round(percent, 1) if 0 <= percent <= 100 else unknown("the vehicle does not give its charge")
            is_measured = isfinite(volts) and volts > 0
            voltage = round(volts, 3) if is_measured else unknown("the vehicle does not give its voltage")
            self._emit(time, BATTERY, {"percent": charge, "volts": voltage, "id": number})

    @property
    def has_home(self) -> bool:
        return self._home is not None

    def home(self, time: float, lat: float, lon: float, alt: float) -> None:
        """An event only when home is first known, and when it changes."""
        if HOME not in self.kinds or not is_place(lat, lon) or lat == lon == 0:
            return
        level = round(alt, 3) if isfinite(alt) else unknown("the altitude of home above sea level is not given")
        if (home := {"lat": round(lat, 7), "lon": round(lon, 7), "alt": level}) != self._home:
            self._home = home
            self._emit(time, HOME, home)

    @property
    def failsafes(self) -> set[str | None]:
        """The causes of those that are active. None stands for a cause that is not told."""
        return set(self._failsafes)

    def set_failsafes(self, time: float, causes: set[str | None]) -> None:
        """`causes` are all that are active now. Each new one is an event."""
        for cause in sorted(causes - self._failsafes, key=str) if FAILSAFE in self.kinds else ():
            self._emit(time, FAILSAFE, {"cause": cause or unknown("the vehicle does not tell the failsafe's cause")})
        self._failsafes = causes
