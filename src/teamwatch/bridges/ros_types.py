"""Decodes ROS 2's messages with no ROS install: the standard types are built in, and others come from .msg files."""

import re
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from teamwatch.errors import needs
from teamwatch.telemetry.ros import HOME_POSITION, STATE
from teamwatch.wording import shorten

with needs("ros2"):
    from cyclonedds import idl
    from rosbags.interfaces import Nodetype
    from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

_NAME = re.compile(r"\w+/msg/\w+", re.ASCII)
_MAVROS_STATE = "std_msgs/Header header\n" + "".join(
    f"{field}\n"
    for field in (
        "bool connected",
        "bool armed",
        "bool guided",
        "bool manual_input",
        "string mode",
        "uint8 system_status",
    )
)
_BUILT_IN = {
    STATE: _MAVROS_STATE,
    HOME_POSITION: "std_msgs/Header header\ngeographic_msgs/GeoPoint geo\ngeometry_msgs/Point position\n"
    "geometry_msgs/Quaternion orientation\ngeometry_msgs/Vector3 approach\n",
    "geographic_msgs/msg/GeoPoint": "float64 latitude\nfloat64 longitude\nfloat64 altitude\n",
}

_BASE_TYPES = {"bool": bool, "string": str, "byte": idl.types.byte, "octet": idl.types.byte, "char": idl.types.uint8}


def _as_bytes(data: bytes) -> SimpleNamespace:
    """So that a topic is decoded as it is in a bag, and a bad message spoils no other."""
    return SimpleNamespace(data=data)


class RosTypes:
    def __init__(self, folders: Sequence[Path]) -> None:
        """Each folder may hold PACKAGE/msg/NAME.msg."""
        self._folders, self._store = folders, get_typestore(Stores.ROS2_JAZZY)
        self._for_dds: dict[str, Any] = {}

    def for_dds(self, name: str) -> Any:
        """A ValueError says why the type cannot be had."""
        if name not in self._for_dds:
            self._load(name)
            package, _, own = name.split("/")
            try:
                fields = {field: self._idl_type(*shape) for field, shape in self._store.fielddefs[name][1]}
            except RecursionError:
                raise ValueError(f"{name} contains itself") from None
            typename = f"{package}::msg::dds_::{own}_"
            made: Any = idl.make_idl_struct(own, typename, fields, dataclassify=False)
            made.deserialize = made.deserialize_key = _as_bytes
            self._for_dds[name] = made
        return self._for_dds[name]

    def _idl_type(self, node: Nodetype, detail: Any) -> Any:
        if node is Nodetype.NAME:
            return self.for_dds(detail)
        if node is Nodetype.BASE:
            if not (found := _BASE_TYPES.get(detail[0]) or getattr(idl.types, detail[0], None)):
                raise ValueError(f"the type {detail[0]} is not supported")
            return found
        item, shapes = self._idl_type(*detail[0]), cast(Any, idl.types)
        return shapes.array[item, detail[1]] if node is Nodetype.ARRAY else shapes.sequence[item]

    def _load(self, name: str) -> None:
        if name in self._store.fielddefs:
            return
        paths = (folder / f"{name}.msg" for folder in self._folders if _NAME.fullmatch(name))
        if (path := next(filter(Path.is_file, paths), None)) is None and name not in _BUILT_IN:
            raise ValueError(f"Its type is not known: give --types DIR, where DIR holds {shorten(name, 200)}.msg")
        try:
            self._store.register(get_types_from_msg(path.read_text("utf-8-sig") if path else _BUILT_IN[name], name))
        except (OSError, UnicodeError, TypesysError) as error:
            raise ValueError(f"{path}: {shorten(str(error).partition(chr(10))[0], 200)}") from None

    def decode(self, name: str, data: bytes) -> Any:
        """None if it cannot be."""
        try:
            return self._store.deserialize_cdr(data, name)
        except Exception:  # rosbags meets bad bytes with any at all.
            return None
