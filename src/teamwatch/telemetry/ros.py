"""ROS 2 messages to events. A message is any object that has its fields as attributes."""

from dataclasses import dataclass, field
from math import isfinite, nan
from typing import Any

from teamwatch.policy import Policy
from teamwatch.policy.kinds import BATTERY, FAILSAFE, HOME, POSITION
from teamwatch.policy.model import Vehicle
from teamwatch.telemetry.recorder import STATE_KINDS, Line, Recorder
from teamwatch.telemetry.status import FAILSAFE_STATES
from teamwatch.telemetry.translator import Translator

FIX, STATE = "sensor_msgs/msg/NavSatFix", "mavros_msgs/msg/State"
CAMERA = ("mavros_msgs/msg/CamIMUStamp", "mavros_msgs/msg/CameraImageCaptured")
_KINDS_OF: dict[str, tuple[str, ...]] = {FIX: (POSITION,), STATE: STATE_KINDS} | dict.fromkeys(CAMERA, ("camera",))
BATTERY_STATE, HOME_POSITION = "sensor_msgs/msg/BatteryState", "mavros_msgs/msg/HomePosition"
_STATUS_OF = {BATTERY_STATE: BATTERY, HOME_POSITION: HOME, STATE: FAILSAFE}
_NO_NAMESPACES = ("mavros", "ap", "fmu", "gps", "gnss", "navsat", "sensors", "ublox")


@dataclass
class _Robot:
    ahead: float = 0.0
    """Its own stamps less the times of receipt."""
    ground: float = nan
    received: float = 0.0
    is_placed: bool = False
    batteries: dict[str, int] = field(default_factory=dict)
    """Each battery's topic, with its `id`."""


class RosTranslator(Translator):
    def __init__(self, policy: Policy | None, name: str = "robot", file: str = "") -> None:
        """`name` is the agent of the topics that have no namespace."""
        super().__init__(policy, file)
        self._name = name
        self._robots: dict[str, _Robot] = {}
        self._routes: dict[str, tuple[Vehicle, list[str]]] = {}
        self._types: set[str] = set()
        self._chosen: dict[tuple[str, bool], str] = {}

    def wants(self, topic: str, type_name: str) -> bool:
        """`type_name` is such as sensor_msgs/msg/NavSatFix."""
        self._types.add(type_name)
        return bool(self._route(topic)[1]) or type_name in _KINDS_OF or bool(self._status_of(type_name))

    def has_topic_for(self, source: str) -> bool:
        """Among those that it has been asked about."""
        return any(source in sources for _, sources in self._routes.values())

    def built_in_kinds(self) -> set[str]:
        """Those for which it has been asked about a topic."""
        return {kind for type_name in self._types for kind in _KINDS_OF.get(type_name, ())}

    def last_received(self, agent: str) -> float:
        return self._robots[agent].received

    def take(self, topic: str, type_name: str, message: Any, received: float) -> list[Line]:
        """A message's time is its header's stamp. One without is placed by `received`, in seconds."""
        vehicle, sources = self._route(topic)
        recorder, robot = self._robot(vehicle.name)
        stamp = getattr(getattr(message, "header", None), "stamp", None)
        if stamp and (stamp.sec or stamp.nanosec):
            time = stamp.sec + stamp.nanosec / 1e9
            robot.ahead = time - received
        else:
            time = received + robot.ahead
        robot.received = received
        recorder.hear(time)
        if type_name == STATE and message.connected:
            recorder.arming(time, bool(message.armed))
            recorder.mode(time, message.mode)
            if (state := getattr(message, "system_status", None)) is not None:
                recorder.status.tells_failsafes = True
                recorder.failsafes(time, {None} if state in FAILSAFE_STATES else set())
        elif type_name == BATTERY_STATE:
            # A driver that leaves every field at its default has measured nothing.
            percent = 100 * message.percentage if message.present or message.percentage else nan
            number = robot.batteries.setdefault(topic, len(robot.batteries))
            recorder.status.battery(time, percent, message.voltage, number)
        elif type_name == HOME_POSITION:
            place = message.geo
            alt = nan if vehicle.geoid is None else place.altitude - vehicle.geoid
            recorder.home(time, place.latitude, place.longitude, alt)
        elif type_name in (FIX, *CAMERA) and not (sources and self._is_replaced(sources, type_name)):
            # Of two topics that tell the same, only the first is followed.
            is_followed = self._chosen.setdefault((vehicle.name, type_name == FIX), topic) == topic
            if is_followed and type_name == FIX:
                self._fix(vehicle, robot, recorder, time, message)
            elif is_followed:
                recorder.event(time, "camera", {})
        for source in sources:
            self.translate(recorder, time, source, message)
        return self.drain()

    def agent_of(self, topic: str) -> str:
        return self._route(topic)[0].name

    def kinds_of(self, topic: str, type_name: str) -> set[str]:
        """The declared kinds that it gives."""
        kinds = {one.kind for source in self._route(topic)[1] for one in self.sources[source]}
        kinds |= self._status_of(type_name)
        return kinds | {
            kind for kind in _KINDS_OF.get(type_name, ()) if not self._policy or kind in self._policy.events
        }

    def _status_of(self, type_name: str) -> frozenset[str]:
        return self.status_kinds & {_STATUS_OF.get(type_name)}

    def lose(self, topic: str, kinds: set[str], since: float, until: float | None, cause: str) -> list[Line]:
        """For a topic's messages that came, or may have, between two times of receipt, and cannot be had."""
        recorder, robot = self._robot(self.agent_of(topic))
        if until is not None:
            recorder.hear(until := until + robot.ahead)
        if kinds:
            recorder.gap(since + robot.ahead, until, cause, kinds=sorted(kinds))
        return self.drain()

    def _robot(self, name: str) -> tuple[Recorder, _Robot]:
        recorder = self.recorder(name)
        if name not in self._robots:
            self._robots[name], recorder.has_positions = _Robot(), False
        return recorder, self._robots[name]

    def _is_replaced(self, sources: list[str], type_name: str) -> bool:
        kind = POSITION if type_name == FIX else "camera"
        return any(translation.kind == kind for source in sources for translation in self.sources[source])

    def _fix(self, vehicle: Vehicle, robot: _Robot, recorder: Recorder, time: float, message: Any) -> None:
        recorder.has_positions = True
        if message.status.status < 0:
            recorder.no_fix()
            return
        altitude = message.altitude
        if isfinite(altitude) and recorder.is_armed is False:
            robot.ground = altitude
            self.guessed_heights.discard(vehicle.name)
        elif isfinite(altitude) and not isfinite(robot.ground) and not recorder.is_armed:
            robot.ground = altitude
            self.guessed_heights.add(vehicle.name)
            if self._reads("height"):
                guess = "its height is measured from its first fix, taken to be on the ground"
                self.remarks[f"{vehicle.name}: {guess}"] = None
        if vehicle.geoid is None and not robot.is_placed and self._reads("alt"):
            remedy = f"for `alt` above sea level, add `vehicles: {{{vehicle.name}: {{geoid: METRES}}}}`"
            self.remarks[f"{vehicle.name}: a NavSatFix gives altitude above the WGS 84 ellipsoid; {remedy}"] = None
        robot.is_placed = True
        alt = nan if vehicle.geoid is None else altitude - vehicle.geoid
        recorder.position(time, message.latitude, message.longitude, alt, altitude - robot.ground)

    def _reads(self, name: str) -> bool:
        return self._policy is not None and name in self._policy.events.get(POSITION, {})

    def _route(self, topic: str) -> tuple[Vehicle, list[str]]:
        if topic not in self._routes:
            path = f"/{topic.strip('/')}"
            sources = [s for s in self.sources if path == s or (not s.startswith("/") and path.endswith(f"/{s}"))]
            steps = path.split("/")[1:]
            is_bare = len(steps) == 1 or steps[0] in _NO_NAMESPACES or path[1:] in sources
            self._routes[topic] = self.vehicle(self._name if is_bare else steps[0], topic=path), sources
        return self._routes[topic]
