"""One vehicle's events, whatever it speaks, and the gaps where it says nothing or has no fix."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from math import isfinite, nan
from typing import Any

from teamwatch.policy import Field, Policy
from teamwatch.policy.kinds import HOME, POSITION, VELOCITY, has_numbers
from teamwatch.policy.model import Translation
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.space.earth import is_place
from teamwatch.policy.tree import BOOL
from teamwatch.telemetry.status import Status, status_kinds, unknown
from teamwatch.telemetry.takeoff import NEAR_GROUND, Takeoff
from teamwatch.telemetry.velocity import Velocity

Line = dict[str, Any]

STATE_KINDS = ("mode", "arm", "disarm")
BUILT_IN_KINDS = (POSITION, *STATE_KINDS, "camera")
LONGEST_STEP = 1.5
"""Seconds between positions, unless the policy says when one is due. At 1 Hz, one that is missed shows."""
FIX_3D = 3
"""The lowest fix type that places a vehicle, in ArduPilot, MAVLink and PX4 alike."""


class Recorder:
    def __init__(self, agent: str, policy: Policy | None, emit: Callable[[Line], object]) -> None:
        """With no policy it gives every built-in kind, and with one only those that are declared."""
        self.agent, self._emit, self._events = agent, emit, policy.events if policy else None
        self.step = (policy.assume.due.get(POSITION, 0) / MICROSECONDS if policy else 0) or LONGEST_STEP
        self.has_positions = True
        """Whether positions are expected of it."""
        self.is_armed: bool | None = None
        self.first: float | None = None
        self.last = 0.0
        """When it was first and last heard."""
        self.kinds_shown: set[str] = set()
        self._places = policy is None or _takes_fixes(policy)
        self._velocity_fields = velocity_fields(policy)
        self.velocity = Velocity(self.step) if self._velocity_fields else None
        """None unless the policy declares a velocity."""
        self.status = Status(status_kinds(policy), self.event)
        self._has_flown_without_home = False
        self._takeoff = Takeoff()
        self._mode: str | None = None
        self._height = nan
        self._placed_at = self._accounted_until = 0.0
        self._has_lost_fix = False

    def hear(self, time: float) -> None:
        """Must come before all else that a message gives."""
        if self.first is None:
            self.first = self.last = self._placed_at = self._accounted_until = time
        elif time > self.last:
            self.last = time

    def position(self, time: float, lat: float, lon: float, alt: float, height: float, /, **more: Any) -> None:
        # Autopilots send 0, 0 until they know better.
        if not is_place(lat, lon) or lat == lon == 0:
            self.no_fix()
            return
        if self._has_lost_fix or time - self._placed_at > self.step:
            self.flush(time)
        if time > self._placed_at:
            self._placed_at = self._accounted_until = time
        self._has_lost_fix, self._height = False, height
        if self.is_armed is not False and not self.status.has_home:
            self._has_flown_without_home = True
        if self._places:
            # Levels come of subtraction, which leaves noise. This is several times as quick as round(…, 3).
            alt, height = (alt * 1e3 + 0.5) // 1 / 1e3, (height * 1e3 + 0.5) // 1 / 1e3
            line = {"agent": self.agent, "time": time, "kind": POSITION, "lat": lat, "lon": lon}
            line["alt"], line["height"] = alt, height
            if self.velocity:
                for name, speed in zip(VELOCITY, self.velocity.at(time, lat, lon, alt, height), strict=True):
                    # A value that `messages` maps comes first.
                    if name in self._velocity_fields and (given := more.get(name, nan)) != given:
                        more[name] = speed if isfinite(speed) else unknown("no velocity or recent fix gives it")
            self.kinds_shown.add(POSITION)
            self._emit(line | more if more else line)

    def above_takeoff(self, time: float, alt: float, above_home: float) -> float:
        """Call it for every position of an autopilot that gives its height above home."""
        return self._takeoff.height(time, alt, above_home, self.is_armed is False)

    def no_fix(self) -> None:
        self._has_lost_fix = True

    @property
    def accounted_until(self) -> float:
        """No gap for the want of a position will begin before this."""
        return self._accounted_until if self.has_positions and self._places else self.last

    def flush(self, time: float, has_fallen_silent: bool = False) -> None:
        """Declares the stretch without a position, if there is one, as far as `time`."""
        is_missing = has_fallen_silent or self._has_lost_fix or time - self._placed_at > self.step
        if is_missing and self.has_positions and self._places and time > self._accounted_until:
            cause = "no GPS fix" if self._has_lost_fix else "no position is recorded"
            extra = {"disarmed": True} if self.is_armed is False else {}
            self.gap(self._accounted_until, time, cause, kinds=[POSITION], **extra)
            self._accounted_until = time

    def mode(self, time: float, name: str) -> None:
        if name != self._mode:
            self._mode = name
            self.event(time, "mode", {"mode": name})

    def arming(self, time: float, is_armed: bool) -> None:
        if not is_armed:
            self._takeoff.note_standing()
        if is_armed == self.is_armed:
            return
        if is_armed:
            self._takeoff.note_arming()
        if self.is_armed is not None or time - (self.first or 0) > self.step:
            self.flush(time)
        if is_armed or self.is_armed:
            self.event(time, "arm" if is_armed else "disarm", {})
        self.is_armed = is_armed

    def home(self, time: float, lat: float, lon: float, alt: float) -> None:
        had_home = self.status.has_home
        self.status.home(time, lat, lon, alt)
        # It may have had one all along, and a rule must not take that for none.
        if self.status.has_home and not had_home and self._has_flown_without_home and time > (self.first or 0):
            self.gap(self.first or 0, time, "its home is not yet told", kinds=[HOME])

    def failsafes(self, time: float, causes: set[str | None]) -> None:
        """`causes` are all that are active now. A disarmed vehicle is in none, though its radio may be off."""
        self.status.set_failsafes(time, set() if self.is_armed is False else causes)

    def translate(self, time: float, translation: Translation, message: object) -> None:
        fields = fields_of(message, translation, (self._events or {})[translation.kind])
        if translation.kind == POSITION and has_numbers((self._events or {})[POSITION], "lat", "lon"):
            place = [fields.pop(name, nan) for name in ("lat", "lon", "alt", "height")]
            self.has_positions = True
            self.position(time, *(one if isinstance(one, int | float) else nan for one in place), **fields)
        else:
            self.event(time, translation.kind, fields)

    def event(self, time: float, kind: str, fields: dict[str, Any]) -> None:
        if self._events is None or kind in self._events:
            self.kinds_shown.add(kind)
            self._emit({"agent": self.agent, "time": time, "kind": kind, **fields})

    def gap(self, since: float | None, until: float | None, cause: str, **more: Any) -> None:
        self._emit({"agent": self.agent, "kind": "gap", "since": since, "until": until, "cause": cause, **more})

    @property
    def is_airborne(self) -> bool:
        return bool(self.is_armed) and isfinite(self._height) and self._height > NEAR_GROUND


def velocity_fields(policy: Policy | None) -> list[str]:
    """Those that the policy declares."""
    return [name for name in VELOCITY if policy and has_numbers(policy.events.get(POSITION, {}), name)]


def _takes_fixes(policy: Policy) -> bool:
    """A `position` that has no degrees and comes from `messages` is in the user's own frame."""
    if POSITION not in policy.events:
        return False
    is_mapped = any(translation.kind == POSITION for translation in policy.translations)
    return not is_mapped or has_numbers(policy.events[POSITION], "lat", "lon")


def fields_of(message: object, translation: Translation, declared: Mapping[str, Field]) -> dict[str, Any]:
    """The fields that the policy's `messages` section asks for.

    One that the message lacks is unknown, even if it is optional: its name may be misspelt.
    """
    fields = {}
    for name, path in translation.paths.items():
        value = _plain(_reach(message, path))
        if name in translation.scales:
            value = float(Decimal(repr(value)) * translation.scales[name]) if type(value) in (int, float) else nan
        fields[name] = bool(value) if declared[name].type == BOOL and value in (0, 1) else value
    return fields


def _reach(value: Any, path: str) -> Any:
    """Down `pose.position.x` or `voltages[0]`."""
    if isinstance(value, Mapping):
        return value.get(path, nan)
    for step in path.replace("[", ".").replace("]", "").split("."):
        try:
            value = value[int(step)] if step.isdecimal() else nan if step.startswith("_") else getattr(value, step)
        except (AttributeError, LookupError, TypeError):
            return nan
    return value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str | int | float) else nan
