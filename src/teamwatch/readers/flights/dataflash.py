"""ArduPilot's DataFlash logs."""

from itertools import chain
from math import nan
from typing import Any

from teamwatch.errors import needs
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.readers.flights.flight import Reading, Unreadable, stem, vendor_library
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
_FIRST_GPS_SECOND = 315_964_800


def read(name: str, path: str, policy: Policy | None) -> Reading:
    reading = Reading(name, translator := Translator(policy, name))
    with vendor_library("a DataFlash log"), DFReader.DFReader_binary(path) as log:
        present = {log.formats[number].name for number, count in enumerate(log.counts) if count}
        damage = _damage(log, reading)
        wanted = {"GPS", "POS", "MODE", "EV", "ARM", "CAM", "TRIG", "DSF", *translator.sources}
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
            translator.translate(recorder, time, kind, message)
            reading.add(offset, translator.drain())
        recorded = {POSITION, *(kind for kind, names in _SOURCES.items() if log.name_to_id.keys() & names)}
        reading.doubt_sources(log.name_to_id.__contains__, lambda _: recorded)
        if damage:
            reading.cut = reading.cut or f"the log is corrupt at byte {damage[-1]:,}"
    return reading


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
