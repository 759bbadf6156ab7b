"""MAVLink messages, as pymavlink decodes them, to events. Skipped sequence numbers and silences become gaps."""

from dataclasses import dataclass, field
from math import nan
from typing import Any

from teamwatch.errors import needs
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.telemetry.ground import GroundSide
from teamwatch.telemetry.mavlink_status import STATUS_MESSAGES, MavlinkStatus
from teamwatch.telemetry.recorder import BUILT_IN_KINDS, FIX_3D, LONGEST_STEP, Line, Recorder
from teamwatch.telemetry.translator import Translator
from teamwatch.telemetry.velocity import Vector, from_course

with needs("robots"):
    from pymavlink import mavutil
    from pymavlink.dialects.v20 import ardupilotmega as dialect

__all__ = ["MavlinkTranslator", "dialect", "header_of"]

_GLOBAL, _RAW = "GLOBAL_POSITION_INT", "GPS_RAW_INT"
_CAMERA = ("CAMERA_TRIGGER", "CAMERA_FEEDBACK", "CAMERA_IMAGE_CAPTURED")
_TIMED = (_GLOBAL, "ATTITUDE", "SYSTEM_TIME", "LOCAL_POSITION_NED")
"""Their `time_boot_ms` is the autopilot's own. That of a command which it passes on is not."""
_LATEST_DELIVERY = 5.0
_LONGEST_UNCONFIRMED = 5.0
"""Seconds for which a heartbeat shows that a vehicle is disarmed."""
_LOST = "packets are lost"
_UNKNOWN_16 = 0xFFFF


@dataclass
class _Clock:
    """A vehicle's own clock, since packets arrive in bursts that would pass for great speeds."""

    ahead: float = 0.0
    """GPS time less the time of receipt."""
    booted: float | None = None
    uptime: float | None = None
    received: float = 0.0
    """Of the last message that gave the uptime."""

    def stamp(self, uptime: float | None, received: float) -> tuple[float, bool]:
        """The time of a message, and whether the vehicle's clock has caught up with it."""
        elapsed = received - self.received
        if uptime is None:
            if self.uptime is None or self.booted is None:
                return received + self.ahead, True
            return self.booted + self.uptime + max(0.0, elapsed - LONGEST_STEP / 2), elapsed > LONGEST_STEP
        if self.uptime is None:
            is_new_boot = self.booted is None or abs(self.booted + uptime - received - self.ahead) > _LATEST_DELIVERY
        else:
            is_new_boot = uptime - self.uptime < elapsed - _LATEST_DELIVERY
        if is_new_boot or self.booted is None:
            self.booted = received + self.ahead - uptime
        self.uptime, self.received = uptime, received
        return self.booted + uptime, True


@dataclass
class _System:
    clock: _Clock = field(default_factory=_Clock)
    recorder: Recorder | None = None
    """None until it shows itself to be a vehicle, and not a ground station or a radio."""
    autopilot: int | None = None
    components: dict[int, tuple[int, float]] = field(default_factory=dict)
    """For each, its last sequence number and the time of that."""
    lost: dict[bool, tuple[float, str]] = field(default_factory=dict)
    """Since when, and why, packets are missing: the autopilot's under True."""
    fixes: dict[str, bool] = field(default_factory=dict)
    previewed: set[str] = field(default_factory=set)
    camera: str | None = None
    ground: float = nan
    last_beat: float = 0.0
    status: MavlinkStatus = field(default_factory=MavlinkStatus)


class MavlinkTranslator(Translator):
    def __init__(self, policy: Policy | None, file: str = "") -> None:
        super().__init__(policy, file)
        self._systems: dict[int, _System] = {}
        self.ground = GroundSide(self, policy, file, self.recorder_of)
        kinds = {*BUILT_IN_KINDS, *(one.kind for one in policy.translations)} & {*policy.events} if policy else None
        self._others = sorted({*(BUILT_IN_KINDS if kinds is None else kinds), *self.status_kinds} - {POSITION})

    @staticmethod
    def is_message(name: str) -> bool:
        return hasattr(dialect, f"MAVLINK_MSG_ID_{name}")

    def preview(self, message: Any, received: float) -> None:
        """For a log: a look ahead at each message, so that its start is on GPS time too and has its fix checked.

        Without this, times are on the receiver's clock.
        """
        name, system = message.get_type(), self._system(message.get_srcSystem())
        self._recognise(system, message, name)
        if name in system.previewed:
            return
        if name == "SYSTEM_TIME":
            if not message.time_unix_usec or system.autopilot != message.get_srcComponent():
                return
            now = message.time_unix_usec / 1e6
            system.clock = _Clock(now - received, now - message.time_boot_ms / 1e3)
        elif name == _RAW:
            system.fixes[name] = message.fix_type >= FIX_3D
        system.previewed.add(name)

    def expect_fix(self, message: Any) -> bool:
        """For a link: a look ahead at a vehicle's first messages. Returns whether this one tells if it has a fix."""
        if tells := bool(message.get_type() == _RAW):
            self._system(message.get_srcSystem()).fixes[_RAW] = message.fix_type >= FIX_3D
        return tells

    def accounted_until(self, agent: str) -> float:
        systems = (one for one in self._systems.values() if one.lost and one.recorder is self.recorders[agent])
        return min([super().accounted_until(agent), *(since for one in systems for since, _ in one.lost.values())])

    def recorder_of(self, system: int) -> Recorder | None:
        """None unless that system is a vehicle."""
        return self._system(system).recorder

    def has_heartbeat(self, agent: str) -> bool:
        return any(one.last_beat and one.recorder is self.recorders[agent] for one in self._systems.values())

    def without_gps_time(self) -> list[str]:
        systems = self._systems.values()
        return [one.recorder.agent for one in systems if one.recorder and "SYSTEM_TIME" not in one.previewed]

    def take(self, message: Any, received: float) -> list[Line]:
        """`received` is in seconds since 1970. A message that was not decoded counts as lost."""
        name = message.get_type()
        if name == "BAD_DATA":
            return []
        seq, number, component = header_of(message)
        system = self._system(number)
        self._recognise(system, message, name)
        self._of_vehicle(system, name, message, (seq, component), received)
        is_from_vehicle = system.recorder is not None and component == system.autopilot
        self.ground.take(name, message, (seq, number, component), is_from_vehicle, received)
        return self.drain()

    def _of_vehicle(self, system: _System, name: str, message: Any, numbers: tuple[int, int], received: float) -> None:
        seq, component = numbers
        if (recorder := system.recorder) is None:
            return
        is_autopilot = component == system.autopilot
        uptime = message.time_boot_ms / 1e3 if is_autopilot and name in _TIMED and message.time_boot_ms else None
        earlier = system.components.get(component)
        if earlier and earlier[0] == seq and self._is_repeat(system, uptime, received):
            return
        if uptime and 0 < (system.clock.uptime or 0) - uptime < LONGEST_STEP:
            return  # It was overtaken, and has been declared lost.
        time, is_current = system.clock.stamp(uptime, received)
        time = time if uptime else max(time, recorder.last)
        if recorder.is_armed is False and time - system.last_beat > _LONGEST_UNCONFIRMED:
            recorder.flush(recorder.last)
            recorder.is_armed = None
        recorder.hear(time)
        if earlier and is_autopilot and time - earlier[1] > LONGEST_STEP:
            # Numbers wrap at 256, so after a silence they prove nothing.
            system.lost[True] = system.lost.get(True, earlier[::-1])[0], "the link is silent"
        elif earlier and (seq - earlier[0]) % 256 != 1:
            system.lost.setdefault(is_autopilot, (earlier[1], _LOST))
        system.components[component] = seq, time
        if is_current and system.lost:
            self._declare_losses(system, recorder)
        if is_autopilot:
            self._of_autopilot(system, recorder, time, name, message)
        if name in STATUS_MESSAGES and self.status_kinds and (is_autopilot or name == "BATTERY_STATUS"):
            system.status.take(recorder, time, name, message)
        # A vehicle may tell of one picture in several ways.
        if name in _CAMERA and name == (system.camera or name):
            system.camera = name
            recorder.event(time, "camera", {})
        self.translate(recorder, time, name, message)

    def flush(self) -> list[Line]:
        for system in self._systems.values():
            if system.recorder:
                # The next message that has a time will show how much longer the loss ran.
                still_open = {key: (system.recorder.last, why) for key, (_, why) in system.lost.items()}
                self._declare_losses(system, system.recorder)
                system.lost = still_open
        return super().flush()

    def _system(self, number: int) -> _System:
        return self._systems.get(number) or self._systems.setdefault(number, _System())

    def _recognise(self, system: _System, message: Any, name: str) -> None:
        is_heartbeat = name == "HEARTBEAT" and message.type != dialect.MAV_TYPE_GCS
        is_vehicle = name in (_GLOBAL, _RAW) or (is_heartbeat and message.autopilot != dialect.MAV_AUTOPILOT_INVALID)
        if is_vehicle and system.recorder is None:
            number = message.get_srcSystem()
            system.recorder = self.recorder(self.vehicle(f"mav{number}", system=number).name)
            system.autopilot = message.get_srcComponent()
        elif is_vehicle and message.get_srcComponent() == dialect.MAV_COMP_ID_AUTOPILOT1:
            system.autopilot = dialect.MAV_COMP_ID_AUTOPILOT1

    @staticmethod
    def _is_repeat(system: _System, uptime: float | None, received: float) -> bool:
        """Two links to one vehicle deliver each packet twice."""
        return uptime is not None and uptime == system.clock.uptime and received - system.clock.received < LONGEST_STEP

    def _declare_losses(self, system: _System, recorder: Recorder) -> None:
        for is_autopilot, (since, cause) in system.lost.items():
            # The gap for the want of a fix takes in these positions, and knows whether the vehicle was armed.
            awaits_fix = cause == _LOST and system.fixes and not any(system.fixes.values())
            if awaits_fix:
                recorder.no_fix()
            if is_autopilot and not awaits_fix:
                recorder.gap(since, recorder.last, cause)
            elif self._others:
                recorder.gap(since, recorder.last, cause, kinds=self._others)
        system.lost = {}

    def _of_autopilot(self, system: _System, recorder: Recorder, time: float, name: str, message: Any) -> None:
        if name == "HEARTBEAT":
            system.last_beat = time
            recorder.arming(time, bool(message.base_mode & dialect.MAV_MODE_FLAG_SAFETY_ARMED))
            recorder.mode(time, mavutil.mode_string_v10(message))
        elif name in (_RAW, "GPS2_RAW"):
            system.fixes[name] = message.fix_type >= FIX_3D
        is_raw_alone = name == _RAW and _RAW in system.previewed and _GLOBAL not in system.previewed
        if name not in (_GLOBAL, _RAW):
            return
        if system.fixes and not (system.fixes[_RAW] if is_raw_alone else any(system.fixes.values())):
            recorder.no_fix()
        elif name == _GLOBAL or is_raw_alone:
            alt = message.alt / 1e3
            system.ground = alt if recorder.is_armed is False else system.ground
            if is_raw_alone:
                height = alt - system.ground
            elif message.lat or message.lon:
                height = recorder.above_takeoff(time, alt, message.relative_alt / 1e3)
            else:  # Without a place there is no altitude either, and its 0 would pass for a step.
                height = nan
            if recorder.velocity:
                recorder.velocity.report(time, _velocity(name, message))
            recorder.position(time, message.lat / 1e7, message.lon / 1e7, alt, height)


def _velocity(name: str, message: Any) -> Vector:
    if name == _GLOBAL:
        return message.vx / 100, message.vy / 100, -message.vz / 100
    if _UNKNOWN_16 in (message.vel, message.cog) or not message.vel:
        return nan, nan, nan
    return from_course(message.vel / 100, message.cog / 100)


def header_of(message: Any) -> tuple[int, int, int]:
    """The sequence number, system and component. pymavlink leaves those of a message that it does not know unread."""
    if message.get_msgId() != dialect.MAVLINK_MSG_ID_UNKNOWN:
        return message.get_seq(), message.get_srcSystem(), message.get_srcComponent()
    packet = message.get_msgbuf()
    start = 2 if packet[0] == dialect.PROTOCOL_MARKER_V1 else 4
    return packet[start], packet[start + 1], packet[start + 2]
