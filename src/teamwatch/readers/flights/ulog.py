"""PX4's ULog files."""

from collections import Counter
from collections.abc import Iterator
from heapq import merge
from io import BytesIO
from itertools import chain
from math import isfinite, nan
from operator import itemgetter
from statistics import median
from typing import Any

from teamwatch.errors import needs
from teamwatch.policy import Policy
from teamwatch.policy.kinds import BATTERY, FAILSAFE, POSITION
from teamwatch.readers.flights.flight import NO_LINK, Link, Reading, Unreadable, stem, vendor_library
from teamwatch.telemetry.recorder import FIX_3D, LONGEST_STEP, STATE_KINDS, Recorder, velocity_fields
from teamwatch.telemetry.translator import Translator
from teamwatch.telemetry.velocity import Vector

with needs("robots"):
    from pyulog import ULog

Row = dict[str, Any]
_GLOBAL, _LOCAL = "vehicle_global_position", "vehicle_local_position"
_RECEIVERS = ("vehicle_gnss", "vehicle_gps_position", "sensor_gnss", "sensor_gps")
"""The selected receiver before the first one, each under its newer and its older name."""
_TOPICS = (_GLOBAL, *_RECEIVERS, "vehicle_status", "home_position", "vehicle_land_detected", "camera_trigger")
_RECEIVER_PREFIX = "receiver."
_PLACES = {("latitude", "longitude", "altitude_msl"), ("latitude_deg", "longitude_deg", "altitude_msl_m")}
_FIELDS = {"timestamp", "fix_type", "time_utc_usec", "nav_state", "arming_state", "landed", "lat", "lon", "alt"}
_FIELDS |= {"valid_alt", "manual_home", "lat_lon_valid", "alt_valid", *chain(*_PLACES)}
_VELOCITIES = (("vx", "vy", "vz"), ("vel_n", "vel_e", "vel_d"), ("vel_n_m_s", "vel_e_m_s", "vel_d_m_s"))
_VELOCITY_FIELDS = {"v_xy_valid", "v_z_valid", "vel_ned_valid", *chain(*_VELOCITIES)}
_BATTERY, _FLAGS = "battery_status", "failsafe_flags"
_CAUSES = {
    "radio": ("manual_control_signal_lost", "rc_signal_lost"),
    "ground_station": ("gcs_connection_lost", "data_link_lost"),
    "battery": ("battery_warning", "battery_low_remaining_time", "battery_unhealthy"),
    "position": ("local_position_invalid", "global_position_invalid"),
    "fence": ("geofence_breached",),
    "other": ("fd_critical_failure", "fd_motor_failure", "mission_failure", "wind_limit_exceeded"),
}
"""Each with its flags, in `failsafe_flags` or in the `vehicle_status` of older versions."""
_LINK_COUNTERS = ("gcs_connection_lost_counter", "data_link_lost_counter")
_STATUS_FIELDS = {"failsafe", "remaining", "voltage_v", "connected", "valid_hpos", *_LINK_COUNTERS}
_STATUS_FIELDS.update(*_CAUSES.values())
_EXTRAPOLATED = 8
_ARMED = 2
_MODES = {0: "MANUAL", 1: "ALTCTL", 2: "POSCTL", 3: "MISSION", 4: "LOITER", 5: "RTL", 10: "ACRO", 12: "DESCEND"}
_MODES |= {13: "TERMINATION", 14: "OFFBOARD", 15: "STABILIZED", 17: "TAKEOFF", 18: "LAND", 19: "FOLLOWME"}
_MODES |= {20: "PRECLAND", 21: "ORBIT", 22: "VTOL_TAKEOFF"}
_HEADER, _DATA, _DROPOUT = 16, ord("D"), ord("O")


def read(name: str, path: str, policy: Policy | None) -> Reading:
    reading = Reading(name, translator := Translator(policy, name))
    with open(path, "rb") as stream:
        data = stream.read()
    with vendor_library("a ULog file"):
        topics, fields = {*_TOPICS, *translator.sources}, _FIELDS
        if velocity_fields(policy):
            topics, fields = topics | {_LOCAL}, fields | _VELOCITY_FIELDS
        if translator.status_kinds or (policy and policy.service_kinds):
            topics |= {_FLAGS, _BATTERY} if BATTERY in translator.status_kinds else {_FLAGS}
            fields = fields | _STATUS_FIELDS
        log = ULog(BytesIO(data), sorted(topics))
        tables = [one for one in log.data_list if one.multi_id == 0 or one.name in (_BATTERY, *translator.sources)]
        present = {table.name for table in tables}
        dropouts, end = _walk(data, tables)
        if end != len(data) or log.has_data_appended:
            reading.cut = f"the log is cut off at byte {end:,}"
        columns = (_rows(table, None if table.name in translator.sources else fields) for table in tables)
        if not (rows := list(merge(*columns, key=itemgetter(0)))):
            raise Unreadable(reading.cut or "it holds no position, status or other topic that is asked for")
        offsets = [row["time_utc_usec"] - stamp for stamp, _, _, row in rows if _has_gps_time(row)]
        reading.is_dated, booted = bool(offsets), median(offsets or [0])
        vehicle = translator.vehicle(stem(name), system=int(log.initial_parameters.get("MAV_SYS_ID", 0)))
        autopilot = _Autopilot(recorder := translator.recorder(vehicle.name), present)
        status = _Status(recorder, log.initial_parameters.get("COM_DL_LOSS_T"))
        for number, (stamp, topic, instance, row) in enumerate(rows, 1):
            # A topic that was last published before logging began comes with its old stamp.
            recorder.hear(time := (booted + max(stamp, log.start_timestamp)) / 1e6)
            if instance == 0:
                autopilot.take(time, topic, row)
            status.take(time, topic, instance, row)
            translator.translate(recorder, time, topic, row)
            reading.add(number, translator.drain())
        for since, until in dropouts:
            recorder.gap((booted + (since or rows[0][0])) / 1e6, (booted + until) / 1e6, "the logger dropped out")
        reading.links[recorder.agent] = Link("the log is corrupt somewhere") if log.file_corruption else status.link()
        recorded = {POSITION, *(STATE_KINDS if "vehicle_status" in present else ())}
        recorded |= {"camera"} if "camera_trigger" in log.message_formats else set()
        reading.doubt_sources(log.message_formats.__contains__, lambda _: recorded)
        if log.file_corruption:
            recorder.gap(recorder.first or 0, recorder.last, "the log is corrupt somewhere")
    return reading


def _has_gps_time(row: Row) -> bool:
    return bool(row.get("time_utc_usec")) and row.get("fix_type", 0) >= FIX_3D


def _rows(table: Any, fields: set[str] | None) -> Iterator[tuple[int, str, int, Row]]:
    """With only these fields, or with all if None."""
    names = [name for name in table.data if fields is None or name.removeprefix(_RECEIVER_PREFIX) in fields]
    # vehicle_gnss wraps a receiver's report, whose fields are also given under their plain names.
    wrapped = {name.removeprefix(_RECEIVER_PREFIX): name for name in names if name.startswith(_RECEIVER_PREFIX)}
    for values in zip(*(table.data[name].tolist() for name in names), strict=True):
        row = dict(zip(names, values, strict=True))
        if wrapped:
            row = {plain: row[name] for plain, name in wrapped.items()} | row
        yield row["timestamp"], table.name, table.multi_id, row


def _walk(data: bytes, tables: list[Any]) -> tuple[list[tuple[int, int]], int]:
    """The dropouts, and where the last whole message ends.

    pyulog says nothing of a cut, and dates a dropout by the highest stamp of any topic, which may be far off.
    """
    stamps = {table.msg_id: table.data["timestamp"] for table in tables}
    counts: Counter[int] = Counter()
    dropouts, offset, size = [], _HEADER, len(data)
    while offset + 5 <= size and (stop := offset + 3 + data[offset] + 256 * data[offset + 1]) <= size:
        if (kind := data[offset + 2]) == _DATA:
            if (number := data[offset + 3] + 256 * data[offset + 4]) in stamps:
                counts[number] += 1
        elif kind == _DROPOUT:
            since = max((int(stamps[n][: counts[n]][-1]) for n in counts), default=0)
            until = min((int(own[counts[n]]) for n, own in stamps.items() if counts[n] < len(own)), default=0)
            dropouts.append((since, max(until, since + 1000 * (data[offset + 3] + 256 * data[offset + 4]))))
        offset = stop
    return dropouts, offset


def _velocity(row: Row) -> Vector | None:
    if not (names := next((names for names in _VELOCITIES if names[0] in row), None)):
        return None
    north, east, down = (row[name] if row.get("vel_ned_valid", True) else nan for name in names)
    north, east = (north, east) if row.get("v_xy_valid", True) else (nan, nan)
    return north, east, -down if row.get("v_z_valid", True) else nan


class _Status:
    """The battery, home, failsafes and the link to the ground station."""

    def __init__(self, recorder: Recorder, link_timeout: float | None) -> None:
        self._recorder, self._timeout = recorder, link_timeout
        self._link = Link(timeout=link_timeout or 0)
        self._link_state: tuple[float, bool, int] | None = None
        """The time of the last status, whether the link was lost then, and how often it had been."""
        self._flags: Row = {}
        self._failsafe_began: tuple[float, set[str]] = 0.0, set()
        """With the causes whose flags have been set since."""

    def take(self, time: float, topic: str, instance: int, row: Row) -> None:
        recorder = self._recorder
        if topic == _BATTERY and row.get("connected", True):
            recorder.status.battery(time, 100 * row.get("remaining", nan), row.get("voltage_v", nan), instance)
        elif topic == "home_position" and row.get("valid_hpos", True):
            alt = row.get("alt", nan) if row.get("valid_alt", True) else nan
            recorder.home(time, row.get("lat", nan), row.get("lon", nan), alt)
        elif topic == _FLAGS:
            self._flags = row
        elif topic == "vehicle_status" and instance == 0:
            if "failsafe" in row:
                self._follow_failsafe(time, row)
            self._follow_link(time, row)

    def _follow_failsafe(self, time: float, row: Row) -> None:
        """PX4 says that it is in a failsafe, and not for which of its flags."""
        recorder, flags = self._recorder, self._flags | row
        recorder.status.tells_failsafes = True
        causes = {cause for cause, names in _CAUSES.items() if any(map(flags.get, names))}
        if not row["failsafe"]:
            recorder.failsafes(time, set())
        elif not recorder.status.failsafes:
            # Older versions have no flags for most causes, so one that is set proves nothing there.
            recorder.failsafes(time, {min(causes) if len(causes) == 1 and self._flags else None})
            self._failsafe_began = time, causes
        elif not causes <= self._failsafe_began[1] and FAILSAFE in recorder.status.kinds:
            self._failsafe_began[1].update(causes)
            recorder.gap(self._failsafe_began[0], time, "one failsafe may hide another", kinds=[FAILSAFE])

    def _follow_link(self, time: float, row: Row) -> None:
        flag = next((row[name] for name in _CAUSES["ground_station"] if name in row), None)
        count = next((row[name] for name in _LINK_COUNTERS if name in row), None)
        if flag is None or count is None:
            return
        # The flag is also set until a ground station is first heard, and that is no outage.
        is_lost = bool(flag and count)
        then, was_lost, old_count = self._link_state or (self._recorder.first or time, False, count)
        if (count - old_count) % 256 != (is_lost and not was_lost) or time - then > LONGEST_STEP:
            self._link.doubts.append((then, time, "its log does not show when its link was lost"))
        self._link.note(time, is_lost)
        self._link_state = time, is_lost, count

    def link(self) -> Link:
        """Call it at the end of the log."""
        if self._link_state is None or self._timeout is None:
            return Link(NO_LINK)
        then, last = self._link_state[0], self._recorder.last
        if last - then > LONGEST_STEP:
            self._link.doubts.append((then, last, "its log stops recording the link"))
        self._link.close(last)
        return self._link


class _Autopilot:
    def __init__(self, recorder: Recorder, present: set[str]) -> None:
        self._recorder = recorder
        self._receiver = next((topic for topic in _RECEIVERS if topic in present), None)
        self._position = _GLOBAL if _GLOBAL in present else self._receiver
        self._has_fix, self._is_landed, self._has_home, self._ground = False, False, False, nan

    def take(self, time: float, topic: str, row: Row) -> None:
        recorder = self._recorder
        if topic == self._receiver:
            self._has_fix = FIX_3D <= row["fix_type"] != _EXTRAPOLATED
        is_estimate = topic == self._position or (topic == _LOCAL and self._position == _GLOBAL)
        if recorder.velocity and is_estimate and (velocity := _velocity(row)):
            recorder.velocity.report(time, velocity)
        if topic == self._position:
            self._place(time, topic, row)
        elif topic == "vehicle_status":
            recorder.arming(time, row["arming_state"] == _ARMED)
            recorder.mode(time, _MODES.get(row["nav_state"], f"Mode({row['nav_state']})"))
        elif topic == "home_position" and row.get("valid_alt", True):
            self._set_home(row)
        elif topic == "vehicle_land_detected":
            self._is_landed = bool(row["landed"])
        elif topic == "camera_trigger":
            recorder.event(time, "camera", {})

    def _set_home(self, row: Row) -> None:
        """Home is the take-off point only if the autopilot chose it, and not in the middle of a flight."""
        is_flying = self._recorder.is_armed and not self._is_landed and isfinite(self._ground)
        if not is_flying:
            self._has_home = not row.get("manual_home")
            self._ground = row["alt"] if self._has_home else self._ground

    def _place(self, time: float, topic: str, row: Row) -> None:
        if not (self._has_fix and row.get("lat_lon_valid", True)):
            self._recorder.no_fix()
            return
        if topic == _GLOBAL:
            lat, lon, alt = row["lat"], row["lon"], row["alt"] if row.get("alt_valid", True) else nan
        elif names := next((names for names in _PLACES if names[0] in row), None):
            lat, lon, alt = (row[name] for name in names)
        else:
            lat, lon, alt = row["lat"] / 1e7, row["lon"] / 1e7, row["alt"] / 1e3
        if isfinite(alt) and not self._has_home and (self._is_landed or self._recorder.is_armed is False):
            self._ground = alt
        self._recorder.position(time, lat, lon, alt, alt - self._ground)
