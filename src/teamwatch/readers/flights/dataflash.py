"""ArduPilot's DataFlash logs."""

from itertools import chain
from math import isfinite, nan
from typing import Any

from teamwatch.errors import needs
from teamwatch.policy import Policy
from teamwatch.policy.kinds import BATTERY, HOME, POSITION
from teamwatch.readers.flights.flight import Link, Reading, Unreadable, stem, vendor_library
from teamwatch.telemetry.recorder import FIX_3D, LONGEST_STEP, Recorder, velocity_fields
from teamwatch.telemetry.translator import Translator
from teamwatch.telemetry.velocity import from_course

with needs("robots"):
    import numpy as np
    from pymavlink import DFReader

_ARMING_EVENTS = {10: True, 11: False}
_SOURCES = {"mode": {"MODE"}, "arm": {"ARM", "EV"}, "disarm": {"ARM", "EV"}, "camera": {"CAM", "TRIG"}}
_ESTIMATORS = ("XKF1", "NKF1", "EKF1")
"""The messages that hold the estimated velocity, the newest filter's first."""
_BATTERIES = {"BAT": 0, "CURR": 0, "BAT2": 1, "CUR2": 1}
"""Each with the battery that it tells of, in the logs whose messages do not say."""
_MONITORS_WITHOUT_CURRENT = (0, 3)
_FAILSAFES = {5: "radio", 6: "battery", 7: "position", 8: "ground_station", 9: "fence", 17: "position", 19: "other"}
_FAILSAFES |= {20: "other", 23: "terrain", 26: "other", 27: "other", 29: "other", 31: "position"}
"""By the `Subsys` of an ERR message."""
_GROUND_STATION, _HOME_ORIGIN, _WAYPOINT = 8, 1, 16
_FIRST_GPS_SECOND = 315_964_800


def read(name: str, path: str, policy: Policy | None) -> Reading:
    reading = Reading(name, translator := Translator(policy, name))
    with vendor_library("a DataFlash log"), DFReader.DFReader_binary(path) as log:
        present = {log.formats[number].name for number, count in enumerate(log.counts) if count}
        damage = _damage(log, reading)
        wanted = {"GPS", "POS", "MODE", "EV", "ARM", "CAM", "TRIG", "DSF", *translator.sources}
        wanted |= _status_messages(translator.status_kinds, present, policy)
        estimator = next((one for one in _ESTIMATORS if one in present and "POS" in present), None)
        messages = _messages(log, wanted | {estimator} if estimator and velocity_fields(policy) else wanted)
        if not messages:
            raise Unreadable(reading.cut or "it holds no position, mode or other message that is asked for")
        system = log.params.get("MAV_SYSID", log.params.get("SYSID_THISMAV"))
        recorder = translator.recorder(translator.vehicle(stem(name), system=int(system or 0)).name)
        reading.is_dated = messages[-1][1]._timestamp > _FIRST_GPS_SECOND
        states = (state for _, message, _ in messages if (state := _arming(message)) is not None)
        recorder.is_armed = None if (first := next(states, None)) is None else not first
        autopilot = _Autopilot(recorder, present, estimator)
        status = _Status(recorder, log)
        for offset, message, mode in messages:
            time, kind = message._timestamp, message.get_type()
            if recorder.first is not None:
                if damage and damage[-1] < offset:
                    recorder.gap(recorder.last, time, f"the log is corrupt at byte {damage[-1]:,}")
                elif "GPS" in present and time - recorder.last > LONGEST_STEP:
                    recorder.gap(recorder.last, time, "the logger dropped out")
                while damage and damage[-1] < offset:
                    damage.pop()
            recorder.hear(time)
            autopilot.take(time, kind, message, mode)
            status.take(time, kind, message)
            translator.translate(recorder, time, kind, message)
            reading.add(offset, translator.drain())
        status.link.doubts += reading.dropouts(recorder.agent)
        status.link.close(recorder.last)
        reading.links[recorder.agent] = status.link
        recorded = {POSITION, *(kind for kind, names in _SOURCES.items() if log.name_to_id.keys() & names)}
        reading.doubt_sources(log.name_to_id.__contains__, lambda _: recorded)
        if damage:
            reading.cut = reading.cut or f"the log is corrupt at byte {damage[-1]:,}"
    return reading


def _status_messages(kinds: frozenset[str], present: set[str], policy: Policy | None) -> set[str]:
    wanted = {*_BATTERIES} if BATTERY in kinds else set()
    if HOME in kinds:
        wanted.add("ORGN" if "ORGN" in present else "CMD")
    return wanted | {"ERR"} if kinds or (policy and policy.service_kinds) else wanted


def _messages(log: Any, wanted: set[str]) -> list[tuple[int, Any, str]]:
    """Each with its offset and the mode at that time."""
    messages = []
    while message := log.recv_match(type=wanted):
        messages.append((log.offset - message.fmt.len, message, log.flightmode))
    return messages


def _damage(log: Any, reading: Reading) -> list[int]:
    """The offsets at which pymavlink passed over bytes, the last first. It also notes a cut."""
    starts = np.fromiter(chain.from_iterable(log.offsets), np.int64)
    lengths = np.repeat([log.formats[n].len if count else 0 for n, count in enumerate(log.counts)], log.counts)
    order = np.argsort(starts)
    starts, stops = starts[order], (starts + lengths)[order]
    end = int(stops[-1])
    # Flash memory is padded to its page.
    if end > log.data_len or log.data_map[end:].strip(b"\x00\xff"):
        reading.cut = f"the log is cut off at byte {min(end, log.data_len):,}"
    return [int(stop) for stop in stops[:-1][stops[:-1] != starts[1:]][::-1]]


def _arming(message: Any) -> bool | None:
    kind = message.get_type()
    return bool(message.ArmState) if kind == "ARM" else _ARMING_EVENTS.get(message.Id) if kind == "EV" else None


def _is_home(kind: str, message: Any) -> bool:
    """Logs from before ORGN give home as the mission's first item."""
    if kind == "ORGN":
        return bool(message.Type == _HOME_ORIGIN)
    return kind == "CMD" and (message.CNum, message.CId) == (0, _WAYPOINT)


class _Status:
    """The battery, home, failsafes and the link to the ground station."""

    def __init__(self, recorder: Recorder, log: Any) -> None:
        self._recorder, self._parameters = recorder, log.params
        # Only Copter writes an ERR for each failsafe. Of the vehicles with FS_THR_VALUE, the other is Rover.
        is_copter = "ERR" in log.name_to_id and "FS_THR_VALUE" in log.params and "FS_ACTION" not in log.params
        recorder.status.tells_failsafes = is_copter
        # Before it had FS_GCS_TIMEOUT, Copter watched the link only in some modes.
        if is_copter and log.params.get("FS_GCS_ENABLE") and "FS_GCS_TIMEOUT" in log.params:
            self.link = Link(timeout=log.params["FS_GCS_TIMEOUT"])
        else:
            self.link = Link("only Copter with FS_GCS_ENABLE and FS_GCS_TIMEOUT logs outages, so any may be missing")
        self._has_lost_link = False

    def take(self, time: float, kind: str, message: Any) -> None:
        if kind in _BATTERIES:
            self._battery(time, getattr(message, "Inst", getattr(message, "Instance", _BATTERIES[kind])), message)
        elif _is_home(kind, message):
            self._recorder.home(time, message.Lat, message.Lng, message.Alt)
        elif kind == "ERR" and message.Subsys in _FAILSAFES:
            self._error(time, message.Subsys, bool(message.ECode))

    def _battery(self, time: float, number: int, message: Any) -> None:
        volts, used = getattr(message, "Volt", nan), getattr(message, "CurrTot", nan)
        prefix = f"BATT{number + 1}" if number else "BATT"
        capacity, monitor = (self._parameters.get(f"{prefix}_{name}", 0) for name in ("CAPACITY", "MONITOR"))
        if (percent := getattr(message, "RemPct", None)) is None:
            # Old logs lack the charge, so it is worked out as the autopilot does.
            is_counted = capacity > 0 and monitor not in _MONITORS_WITHOUT_CURRENT and isfinite(used)
            percent = max(0, 100 * (capacity - used) / capacity) if is_counted else nan
        elif percent == 0 and not used > 0:  # Some versions write 0 where no current is measured.
            percent = nan
        # The oldest logs give hundredths of a volt, as a whole number.
        self._recorder.status.battery(time, percent, volts / 100 if isinstance(volts, int) else volts, number)

    def _error(self, time: float, subsystem: int, is_active: bool) -> None:
        recorder = self._recorder
        if subsystem == _GROUND_STATION:
            if not (is_active or self._has_lost_link):
                self.link.doubts.append((recorder.first or time, time, "its link was lost before its log began"))
            self.link.note(time, is_active)
            self._has_lost_link = True
        # Each failsafe is written once, and not every one has a message for its end.
        recorder.failsafes(time, {_FAILSAFES[subsystem]} if is_active else set())
        recorder.failsafes(time, set())


class _Autopilot:
    def __init__(self, recorder: Recorder, present: set[str], estimator: str | None) -> None:
        self._recorder, self._estimator = recorder, estimator
        # POS is the autopilot's own estimate, which old logs lack. With a feedback pin, a picture is both TRIG and CAM.
        self._position, self._camera = "POS" if "POS" in present else "GPS", "TRIG" if "TRIG" in present else "CAM"
        self._fixes: dict[int, bool] = {}
        self._ground = nan
        self._dropped: tuple[int, float] | None = None

    def take(self, time: float, kind: str, message: Any, mode: str) -> None:
        recorder = self._recorder
        if kind == "GPS":
            receiver = getattr(message, "I", 0)
            self._fixes[receiver] = message.Status >= FIX_3D
            if recorder.velocity and not self._estimator and receiver == 0 and self._fixes[0]:
                speed, course, down = (getattr(message, name, nan) for name in ("Spd", "GCrs", "VZ"))
                # A receiver that gives no vertical speed is logged with 0.
                recorder.velocity.report(time, from_course(speed, course, -down or nan))
            if kind == self._position and receiver == 0:
                self._place(time, message, self._fixes[0])
        elif kind == self._position:
            self._place(time, message, any(self._fixes.values()))
        elif kind == self._estimator:
            if recorder.velocity and getattr(message, "C", 0) == 0:
                north, east, down = (getattr(message, name, nan) for name in ("VN", "VE", "VD"))
                recorder.velocity.report(time, (north, east, -down))
        elif kind == "MODE":
            recorder.mode(time, mode)
        elif kind == self._camera:
            recorder.event(time, "camera", {})
        elif kind == "DSF":
            count, since = self._dropped or (0, recorder.first or time)
            if message.Dp > count:
                recorder.gap(since, time, "the logger dropped messages")
            self._dropped = message.Dp, time
        elif (is_armed := _arming(message)) is not None:
            if recorder.is_armed is False:  # Only changes are logged, so it has stood until now.
                recorder.arming(time, False)
            recorder.arming(time, is_armed)

    def _place(self, time: float, message: Any, has_fix: bool) -> None:
        if not has_fix:
            self._recorder.no_fix()
            return
        self._ground = message.Alt if self._recorder.is_armed is False else self._ground
        heights = (getattr(message, name) for name in ("RelHomeAlt", "RelAlt", "RAlt") if name in message.fmt.colhash)
        lat, lon = round(message.Lat, 7), round(message.Lng, 7)
        if (above_home := next(heights, None)) is None:
            height = message.Alt - self._ground
        else:
            height = self._recorder.above_takeoff(time, message.Alt, above_home) if lat or lon else nan
        self._recorder.position(time, lat, lon, message.Alt, height)
