"""What a ground station tells a vehicle over MAVLink: the plans that it uploads, and its commands."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isfinite, nan
from typing import Any

from teamwatch.errors import needs
from teamwatch.plans.items import ARDUPILOT, MOST_ITEMS, Home, Item, Plan, airframe_of, home_at

with needs("robots"):
    from pymavlink.dialects.v20 import ardupilotmega as dialect

__all__ = ["MESSAGES", "Transfers", "command_in", "dialect"]

_ITEMS = ("MISSION_ITEM", "MISSION_ITEM_INT")
_COMMANDS = ("COMMAND_LONG", "COMMAND_INT", "SET_MODE", "SET_POSITION_TARGET_GLOBAL_INT")
_OF_VEHICLE = ("HEARTBEAT", "GLOBAL_POSITION_INT", "HOME_POSITION")
_OF_TRANSFER = ("MISSION_COUNT", "MISSION_WRITE_PARTIAL_LIST", "MISSION_REQUEST", "MISSION_REQUEST_INT", "MISSION_ACK")
MESSAGES = frozenset((*_ITEMS, *_COMMANDS, *_OF_VEHICLE, *_OF_TRANSFER))
_LEVELS = {0: "alt", 5: "alt", 3: "height", 6: "height"}
_GO_TO = (16, 17, 21, 22, 34, 84, 85, 192)
"""The commands whose last three parameters are a place to fly to."""
_ASK_ONLY = (410, 510, 511, 512, 519, 520, 521, 522, 525, 527, 2504, 2505)
"""Ground stations send these by themselves, to ask for data."""
_GUIDED = (2, 3)
"""An item with such a `current` is ArduPilot's "fly to here", and no part of a plan."""
_NOT_GIVEN = 2**31 - 1


@dataclass
class _Vehicle:
    autopilot: int | None = None
    airframe: str | None = None
    home: Home | None = None
    is_armed: bool = False
    has_rally_points: bool = False
    rows: list[Item | None] = field(default_factory=list)
    """The plan as far as it has been heard."""
    awaited: set[int] | None = None
    """The rows of the transfer under way that have not come yet."""
    has_asked: bool = False
    last: str = ""


class Transfers:
    """Follows the messages in `MESSAGES`. A vehicle is known by its system id."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._vehicles: dict[int, _Vehicle] = {}

    def take(self, name: str, message: Any, is_from_vehicle: bool, offset: int) -> Iterator[tuple[int, Plan]]:
        """The plans that the message completes, each with its vehicle's system id. They have no agent yet."""
        if name in _COMMANDS or (name in _OF_VEHICLE and not is_from_vehicle):
            return
        system = message.get_srcSystem() if is_from_vehicle else message.target_system
        vehicle = self._vehicles.setdefault(system, _Vehicle())
        if name in _OF_VEHICLE:
            _note_state(vehicle, name, message)
        elif kind := getattr(message, "mission_type", 0):
            if name == "MISSION_COUNT" and kind == dialect.MAV_MISSION_TYPE_RALLY:
                vehicle.has_rally_points = message.count > 0
        elif name in _ITEMS:
            if message.current not in _GUIDED and message.seq in (vehicle.awaited or ()):
                assert vehicle.awaited
                vehicle.rows[message.seq] = _item(name, message, offset)
                vehicle.awaited.remove(message.seq)
                yield from () if vehicle.awaited else self._finish(system)
        elif name == "MISSION_ACK":
            # The vehicle has taken a plan, though not all of it was heard here.
            if is_from_vehicle and message.type == dialect.MAV_MISSION_ACCEPTED and vehicle.has_asked:
                if vehicle.awaited is None:
                    vehicle.rows, vehicle.awaited = [None, None], {0, 1}
                yield from self._finish(system) if vehicle.awaited else ()
            if is_from_vehicle:
                vehicle.awaited, vehicle.has_asked = None, False
        elif name in ("MISSION_REQUEST", "MISSION_REQUEST_INT"):
            vehicle.has_asked |= is_from_vehicle
        else:
            _begin(vehicle, name, message)

    def unfinished(self) -> Iterator[tuple[int, Plan]]:
        """At the end of a log: the uploads that had begun. The vehicle may have had the rest."""
        for system, vehicle in self._vehicles.items():
            yield from self._finish(system) if vehicle.awaited and vehicle.has_asked else ()

    def _finish(self, system: int) -> Iterator[tuple[int, Plan]]:
        vehicle = self._vehicles[system]
        fault = "an item of the upload was not heard"
        items = [row or Item(number, None, fault=fault) for number, row in enumerate(vehicle.rows)]
        vehicle.awaited, home = set(), vehicle.home
        if vehicle.autopilot == ARDUPILOT:
            # Its first item is home, which the vehicle sets for itself.
            first = items.pop(0)
            home = home or (None if first.command is None else home_at(*first.params[4:]))
        content = repr([item._replace(line=0) for item in items])
        # A ground station reads a plan back to check it.
        if items and content != vehicle.last:
            details = vehicle.autopilot, vehicle.airframe, vehicle.has_rally_points
            yield system, Plan("", self._file, tuple(items), home, *details)
        vehicle.last = content


def _note_state(vehicle: _Vehicle, name: str, message: Any) -> None:
    if name == "HEARTBEAT" and message.autopilot != dialect.MAV_AUTOPILOT_INVALID:
        vehicle.autopilot, vehicle.airframe = message.autopilot, airframe_of(message.type)
        vehicle.is_armed = bool(message.base_mode & dialect.MAV_MODE_FLAG_SAFETY_ARMED)
    elif name == "HOME_POSITION":
        vehicle.home = home_at(message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1e3)
    elif name == "GLOBAL_POSITION_INT" and vehicle.autopilot is not None and not vehicle.is_armed:
        vehicle.home = home_at(message.lat / 1e7, message.lon / 1e7, message.alt / 1e3)


def _begin(vehicle: _Vehicle, name: str, message: Any) -> None:
    if name == "MISSION_COUNT":
        count = min(message.count, MOST_ITEMS)
        vehicle.rows, vehicle.awaited = [None] * (count + (message.count > count)), set(range(count))
    elif 0 <= message.start_index <= message.end_index < MOST_ITEMS:
        vehicle.awaited = set(range(message.start_index, message.end_index + 1))
        # Of a plan that was never heard whole, more may follow.
        rows = vehicle.rows or [None] * (message.end_index + 2)
        rows += [None] * (message.end_index + 1 - len(rows))
        vehicle.rows = [None if number in vehicle.awaited else row for number, row in enumerate(rows)]


def _place(name: str, message: Any) -> tuple[float, float]:
    if not name.endswith("_INT"):
        return message.x, message.y
    return (nan, nan) if _NOT_GIVEN in (message.x, message.y) else (message.x / 1e7, message.y / 1e7)


def _item(name: str, message: Any, offset: int) -> Item:
    params = message.param1, message.param2, message.param3, message.param4, *_place(name, message), _short(message.z)
    return Item(message.seq, message.command, message.frame, params, not message.autocontinue, offset)


def _short(single: float) -> float:
    """MAVLink carries 32 bits, in which an altitude of 120.1 is a little more."""
    return float(f"{single:.7g}")


def command_in(name: str, message: Any) -> dict[str, Any] | None:
    """The fields of a `command` event, if the message is one. It has a place and a level only if it gives them."""
    frame, place = None, (nan, nan, nan)
    if name == "SET_MODE":
        called = "DO_SET_MODE"
    elif name == "SET_POSITION_TARGET_GLOBAL_INT":
        called, frame = "SET_POSITION_TARGET", message.coordinate_frame
        lat, lon = (nan, nan) if message.type_mask & 3 else (message.lat_int / 1e7, message.lon_int / 1e7)
        place = lat, lon, nan if message.type_mask & 4 else message.alt
    elif (name in _COMMANDS or (name in _ITEMS and message.current in _GUIDED)) and message.command not in _ASK_ONLY:
        known = dialect.enums["MAV_CMD"].get(message.command)
        called = known.name.removeprefix("MAV_CMD_") if known else str(message.command)
        if message.command in _GO_TO and name == "COMMAND_LONG":
            place = message.param5, message.param6, message.param7
        elif message.command in _GO_TO:
            frame, place = message.frame, (*_place(name, message), message.z)
    else:
        return None
    fields: dict[str, Any] = {"name": called, "sender": message.get_srcSystem()}
    if isfinite(place[0] + place[1]) and place[:2] != (0, 0):
        fields |= {"lat": place[0], "lon": place[1]}
    if isfinite(place[2]):
        # The level in the other datum, and in both if the message names none, is there and is not known.
        fields |= {"alt": nan, "height": nan} | ({_LEVELS[frame]: _short(place[2])} if frame in _LEVELS else {})
    return fields
