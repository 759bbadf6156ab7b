"""One vehicle's battery, home and failsafes, from its MAVLink messages."""

import re
from math import inf, nan
from typing import Any

from teamwatch.telemetry.recorder import Recorder
from teamwatch.telemetry.status import FAILSAFE_STATES

STATUS_MESSAGES = frozenset(
    {"HEARTBEAT", "SYS_STATUS", "BATTERY_STATUS", "HOME_POSITION", "STATUSTEXT", "FENCE_STATUS"}
)
_NO_VOLTAGE = 0xFFFF
_CAUSES = {"radio": "radio", "battery": "battery", "gcs": "ground_station", "ekf": "position", "terrain": "terrain"}
_ANNOUNCEMENT = re.compile(rf"({'|'.join(_CAUSES)}) failsafe(?!.*\b(cleared|off)\b)", re.IGNORECASE)
"""ArduPilot's texts, such as "Radio Failsafe - Continuing Auto Mode". The heartbeat gives no cause."""
_OLDEST_ANNOUNCEMENT = 2.0


class MavlinkStatus:
    def __init__(self) -> None:
        self._has_battery_status = False
        self._announced: tuple[float, str | None] = -inf, None
        self._causes: set[str | None] = set()
        """Those of the failsafe that the heartbeat shows."""
        self._began = -inf
        self._is_fence_breached = False

    def take(self, recorder: Recorder, time: float, name: str, message: Any) -> None:
        if name == "BATTERY_STATUS":
            self._has_battery_status |= message.id == 0
            cells = [cell for cell in (*message.voltages, *message.voltages_ext) if cell != _NO_VOLTAGE]
            recorder.status.battery(time, message.battery_remaining, sum(cells) / 1e3, message.id)
        elif name == "SYS_STATUS":
            if not self._has_battery_status:
                volts = nan if message.voltage_battery == _NO_VOLTAGE else message.voltage_battery / 1e3
                # Some versions of ArduPilot report a full battery where there is no monitor.
                recorder.status.battery(time, message.battery_remaining if volts != 0 else nan, volts)
        elif name == "HOME_POSITION":
            recorder.home(time, message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1e3)
        else:
            self._follow_failsafes(recorder, time, name, message)
            recorder.failsafes(time, self._causes | ({"fence"} if self._is_fence_breached else set()))

    def _follow_failsafes(self, recorder: Recorder, time: float, name: str, message: Any) -> None:
        if name == "FENCE_STATUS":
            self._is_fence_breached = bool(message.breach_status)
        elif name == "STATUSTEXT":
            if found := _ANNOUNCEMENT.match(message.text):
                self._announced = time, _CAUSES[found[1].lower()]
                if self._causes:
                    # A text that comes just after its heartbeat tells of the failsafe that is already given.
                    is_new = None not in self._causes or time - self._began > _OLDEST_ANNOUNCEMENT
                    self._causes |= {self._announced[1]} if is_new else set()
        else:
            recorder.status.tells_failsafes = True
            if message.system_status not in FAILSAFE_STATES:
                self._causes = set()
            elif not self._causes:
                at, cause = self._announced
                self._causes, self._began = {cause if time - at <= _OLDEST_ANNOUNCEMENT else None}, time
