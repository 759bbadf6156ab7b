"""The ground station's side of a MAVLink link, as `upload` and `command` events of the vehicles that it addresses."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from teamwatch.plans.items import Plan
from teamwatch.policy import Policy
from teamwatch.policy.kinds import COMMAND, UPLOAD
from teamwatch.telemetry.recorder import Recorder
from teamwatch.telemetry.status import unknown
from teamwatch.telemetry.translator import Translator
from teamwatch.telemetry.uploads import MESSAGES, Transfers, command_in, dialect


class GroundSide:
    def __init__(
        self, translator: Translator, policy: Policy | None, file: str, recorder_of: Callable[[int], Recorder | None]
    ) -> None:
        self._translator, self._policy, self._recorder_of = translator, policy, recorder_of
        self._transfers = Transfers(file)
        self._is_live = not file
        self._latest: dict[str, Plan] = {}
        self._stations: dict[tuple[int, int], tuple[int, float]] = {}
        """For each sender, its last sequence number and when that was received."""
        self._waiting: dict[int, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
        """The events of vehicles that have not been heard yet."""
        self.offset = 0
        """In a log, where the message at hand stands."""

    def take(
        self, name: str, message: Any, header: tuple[int, int, int], is_from_vehicle: bool, received: float
    ) -> None:
        if self._waiting and is_from_vehicle:
            for kind, fields in self._waiting.pop(header[1], ()):
                self._event(header[1], kind, fields)
        if not is_from_vehicle:
            self._note_sender(name, message, header, received)
        if name not in MESSAGES:
            return
        self._take_plans(self._transfers.take(name, message, is_from_vehicle, self.offset))
        if not is_from_vehicle and (command := command_in(name, message)):
            self._event(message.target_system, COMMAND, command)

    def finish(self) -> None:
        self._take_plans(self._transfers.unfinished())

    def _note_sender(self, name: str, message: Any, header: tuple[int, int, int], received: float) -> None:
        seq, sender = header[0], header[1:]
        is_station = message.type == dialect.MAV_TYPE_GCS if name == "HEARTBEAT" else hasattr(message, "target_system")
        if not (earlier := self._stations.get(sender)) and not is_station:
            return
        self._stations[sender], self._translator.hears_ground = (seq, received), True
        if earlier and (seq - earlier[0]) % 256 > 1 and (kinds := sorted(self._translator.ground_kinds)):
            for recorder in (one for one in self._translator.recorders.values() if one.first is not None):
                since = recorder.last - (received - earlier[1])
                recorder.gap(since, recorder.last, "a ground station's packets are lost", kinds=kinds)

    def _take_plans(self, plans: Iterable[tuple[int, Plan]]) -> None:
        for system, heard in plans:
            plan = replace(heard, agent=self._translator.vehicle(f"mav{system}", system=system).name)
            self._translator.uploads += [] if self._is_live else [plan]
            self._latest[plan.agent] = plan
            if self._policy and (self._is_live or UPLOAD in self._translator.ground_kinds):
                from teamwatch.plans.uploads import upload_event

                others = (other for other in self._latest.values() if other is not plan)
                fields, warning = upload_event(self._policy, plan, others)
                self._event(system, UPLOAD, {"safe": unknown(warning)} | fields)
                if warning and self._is_live:
                    self._translator.remarks[warning] = None

    def _event(self, system: int, kind: str, fields: dict[str, Any]) -> None:
        if kind not in self._translator.ground_kinds:
            return
        # System 0 is every vehicle.
        for recorder in [self._recorder_of(system)] if system else self._translator.recorders.values():
            if recorder and recorder.first is not None:
                recorder.event(recorder.last, kind, fields)
            elif system and len(self._waiting[system]) < 1_000:
                self._waiting[system].append((kind, fields))
