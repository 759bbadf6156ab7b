"""ROS 2 bags: a folder, or one MCAP or SQLite file."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from teamwatch.errors import needs
from teamwatch.policy import Policy
from teamwatch.readers.flights.flight import Reading, Unreadable, stem, vendor_library
from teamwatch.telemetry.recorder import LONGEST_STEP
from teamwatch.telemetry.ros import RosTranslator
from teamwatch.wording import listing, natural_order

with needs("robots"):
    from rosbags.highlevel import AnyReader, AnyReaderError
    from rosbags.typesys import Stores, get_typestore

_MCAP = b"\x89MCAP0\r\n"
_FOOTER = b"\x02\x14" + bytes(27) + _MCAP
_END_OF_DATA = 0x0F
_MOST_TOPICS = 60


def read(name: str, path: str, policy: Policy | None) -> Reading:
    bag = _Bag(name, policy)
    try:
        bag.read(Path(path))
    except Unreadable as fault:
        first_fault, bag = fault, _Bag(name, policy)
        bag.reading.cut = "the bag is cut off or damaged"
        try:
            bag.salvage(Path(path))
        except Unreadable:
            if not bag.count:
                raise first_fault from None
    translator = bag.translator
    if topics := listing([f"{topic} ({type_})" for topic, type_ in sorted(bag.topics)], _MOST_TOPICS):
        remedy = "To read one, declare a kind and map it, as in `messages: {KIND: {from: TOPIC}}`"
        bag.reading.if_empty = f"it has no NavSatFix or other topic that is read. Its topics are {topics}. {remedy}"
        if policy is None and not any(recorder.has_positions for recorder in translator.recorders.values()):
            translator.remarks[f"it has no NavSatFix, so no positions. Its topics are {topics}. {remedy}"] = None
    bag.reading.doubt_sources(translator.has_topic_for, lambda _: translator.built_in_kinds())
    for agent, recorder in translator.recorders.items():
        if recorder.has_positions and bag.received - translator.last_received(agent) > recorder.step:
            bag.reading.fell_silent.add(agent)
    return bag.reading


class _Bag:
    def __init__(self, name: str, policy: Policy | None) -> None:
        self.translator = RosTranslator(policy, stem(name), name)
        self.reading = Reading(name, self.translator)
        self.count, self.received = 0, 0.0
        self.topics: set[tuple[str, str]] = set()
        """Each with its type."""

    def read(self, path: Path) -> None:
        with vendor_library("a ROS 2 bag"), ExitStack() as stack:
            try:
                reader = stack.enter_context(AnyReader([path]))
            except AnyReaderError:
                # Bags from before ROS 2 Iron carry no definitions.
                reader = stack.enter_context(AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)))
            self.topics.update((one.topic, one.msgtype) for one in reader.connections)
            wanted = [one for one in reader.connections if self.translator.wants(one.topic, one.msgtype)]
            first = self.count
            for connection, nanoseconds, raw in reader.messages(wanted) if wanted else ():
                self._take(reader, connection, nanoseconds / 1e9, raw)
            if self.count - first < sum(connection.msgcount for connection in wanted):
                self.reading.cut = "the bag holds fewer messages than it lists"

    def _take(self, reader: AnyReader, connection: Any, received: float, raw: bytes) -> None:
        self.count, self.received = self.count + 1, received
        try:
            message = reader.typestore.deserialize_cdr(raw, connection.msgtype)
        except Exception:  # rosbags meets bad bytes with any at all.
            topic, kinds = connection.topic, self.translator.kinds_of(connection.topic, connection.msgtype)
            lines = self.translator.lose(
                topic, kinds, received - LONGEST_STEP / 2, received, f"{topic} cannot be decoded"
            )
        else:
            lines = self.translator.take(connection.topic, connection.msgtype, message, received)
        self.reading.add(self.count, lines)

    def salvage(self, path: Path) -> None:
        """Reads what was written before a recorder was killed: it leaves no footer, and no metadata."""
        files = [file for file in path.iterdir() if file.suffix in (".mcap", ".db3")] if path.is_dir() else [path]
        for file in sorted(files, key=lambda file: natural_order(file.name)):
            with TemporaryDirectory() as folder:
                if file.suffix == ".mcap":
                    whole = _whole_records(file.read_bytes())
                    (file := Path(folder, file.name)).write_bytes(whole + _FOOTER)
                self.read(file)
        if not self.count:
            raise Unreadable("nothing can be salvaged")


def _whole_records(data: bytes) -> bytes:
    offset = len(_MCAP)
    while offset + 9 <= len(data) and data[offset] != _END_OF_DATA:
        if (stop := offset + 9 + int.from_bytes(data[offset + 1 : offset + 9], "little")) > len(data):
            break
        offset = stop
    return data[:offset]
