"""MAVLink telemetry logs: each packet follows its time of receipt, in microseconds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import Any

from teamwatch.policy import Policy
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.readers.flights.flight import Link, Reading
from teamwatch.telemetry.mavlink import MavlinkTranslator, dialect
from teamwatch.telemetry.recorder import BUILT_IN_KINDS, LONGEST_STEP, STATE_KINDS, Recorder

_STAMP = 8
_RECORD = re.compile(rb"(?s)\x00.{7}[\xfd\xfe]")
_PREVIEWED = ("HEARTBEAT", "SYSTEM_TIME", "GPS_RAW_INT", "GLOBAL_POSITION_INT")
_PREVIEWED_IDS = {getattr(dialect, f"MAVLINK_MSG_ID_{name}") for name in _PREVIEWED}


def read(name: str, path: str, policy: Policy | None) -> Reading:
    translator = MavlinkTranslator(policy, name)
    reading = Reading(name, translator)
    with open(path, "rb") as stream:
        data = stream.read()
    _preview(data, translator)
    end, received, links = 0, 0.0, _Links(reading, policy)
    last_heard: dict[int, float] = {}
    for offset, stop, received, message in _records(data):
        if offset != end:
            links.damaged_at = received
        if (system := message.get_srcSystem()) in last_heard and received - last_heard[system] > links.silence:
            links.note(translator.recorder_of(system), last_heard[system], received)
        translator.ground.offset = offset
        reading.add(offset, translator.take(message, received))
        last_heard[system], end = received, stop
    translator.ground.finish()
    for system, heard in last_heard.items():
        links.close(translator.recorder_of(system), heard, received)
    stateless = {*BUILT_IN_KINDS} - {*STATE_KINDS}
    reading.doubt_sources(
        translator.is_message, lambda agent: BUILT_IN_KINDS if translator.has_heartbeat(agent) else stateless
    )
    if end < len(data):
        reading.cut = f"the log is cut off at byte {end:,}"
    silent = [system for system, heard in last_heard.items() if received - heard > LONGEST_STEP]
    reading.fell_silent = {translator.vehicle(f"mav{system}", system=system).name for system in silent}
    for agent in translator.without_gps_time():
        translator.remarks[f"{agent} sent no GPS time, so its times are the ground station's"] = None
    return reading


class _Links:
    """The ground station's own times of receipt show each silence, as the service's do."""

    def __init__(self, reading: Reading, policy: Policy | None) -> None:
        self._links = reading.links = defaultdict(Link)
        self.silence = policy.silence / MICROSECONDS if policy else inf
        self.damaged_at = -inf
        """The time of receipt of the latest packet that follows unreadable bytes."""

    def note(self, recorder: Recorder | None, heard: float, received: float) -> None:
        """A silence between two times of receipt. Call it before the packet that ends it is taken."""
        if recorder and recorder.first is not None:
            link, since, until = self._links[recorder.agent], recorder.last, recorder.last + received - heard
            if self.damaged_at > heard:
                link.doubts.append((since, until, "the log is corrupt"))
            else:
                link.silences.append((since, until))

    def close(self, recorder: Recorder | None, heard: float, end: float) -> None:
        """A vehicle that was last heard disarmed has ended, and has no link to lose."""
        if recorder and recorder.is_armed is not False and end - heard > self.silence:
            self.note(recorder, heard, end)
            self._links[recorder.agent].silent_until = recorder.last + end - heard


def _preview(data: bytes, translator: MavlinkTranslator) -> None:
    """Decodes only what can still tell something, so that this pass costs little."""
    decoder, done = dialect.MAVLink(None), set()
    start = _RECORD.search(data)
    offset = start.start() if start else len(data)
    while offset + _STAMP + 10 <= len(data):
        at, stop = offset + _STAMP, _stop(data, offset)
        source = data[at + 3 : at + 6] + b"\0\0" if data[at] == dialect.PROTOCOL_MARKER_V1 else data[at + 5 : at + 10]
        is_wanted = source not in done and int.from_bytes(source[2:], "little") in _PREVIEWED_IDS
        if not _RECORD.match(data, offset):
            stop = following.start() if (following := _RECORD.search(data, offset)) else len(data)
        elif is_wanted and (message := _decoded(decoder, data[at:stop])):
            translator.preview(message, int.from_bytes(data[offset:at]) / 1e6)
            done |= {source} if message.get_type() != "SYSTEM_TIME" or message.time_unix_usec else set()
        offset = stop


def _stop(data: bytes, offset: int) -> int:
    magic, length, flags = data[offset + _STAMP : offset + _STAMP + 3].ljust(3, b"\0")
    if magic == dialect.PROTOCOL_MARKER_V1:
        return offset + _STAMP + 8 + length
    return offset + _STAMP + 12 + length + (13 if flags & dialect.MAVLINK_IFLAG_SIGNED else 0)


def _decoded(decoder: Any, packet: bytes) -> Any:
    try:
        return decoder.decode(bytearray(packet))
    except dialect.MAVError:
        return None


def _records(data: bytes) -> Iterator[tuple[int, int, float, Any]]:
    """The start, stop, time and message of each sound record. What is passed over shows as skipped numbers."""
    decoder, offset, last = dialect.MAVLink(None), 0, None
    while found := _RECORD.search(data, offset):
        start, stop = found.start(), _stop(data, found.start())
        received = int.from_bytes(data[start : start + _STAMP]) / 1e6
        message = _decoded(decoder, data[start + _STAMP : stop]) if stop <= len(data) else None
        # A message of an unknown type has no checksum that can be tested, so it must at least fit in its place.
        if message and message.get_msgId() < 0 and not (start == offset and _RECORD.match(data[stop : stop + 9])):
            message = message if start == offset and stop == len(data) else None
        if message is None:
            offset = start + 1
            continue
        # The stamp has no checksum either.
        following = int.from_bytes(data[stop : stop + _STAMP]) / 1e6
        if (
            last is not None
            and abs(received - last) > LONGEST_STEP
            and abs(following - last) < abs(following - received)
        ):
            received = last if following else received
        yield start, stop, received, message
        offset, last = stop, received
