"""The short way in, for a line that is plainly right and simply the next in a log that is whole and in order.

It must leave the evidence as `records` and `Mission.settle` would, but for the tail, which `steady` moves later.
"""

from collections.abc import Callable
from decimal import Decimal
from types import FunctionType
from typing import Any

import msgspec

from teamwatch.evidence.event import Event, place_of
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.receipts import RECEIVED
from teamwatch.evidence.times import EARLIEST_FLOAT, LATEST_FLOAT, round_float
from teamwatch.evidence.typed_lines import has_bad_number, stamp_or_none
from teamwatch.evidence.values import as_text

_RECEIVED_BYTES = RECEIVED.encode()
_RECEIVED_START = _RECEIVED_BYTES[0]
_FAULTS = (msgspec.MsgspecError, ValueError, RecursionError, TypeError, KeyError)


def typed_reader(intake: Intake) -> Callable[[Any], Event | None]:
    """Reads a dict or a line of JSON to an event whose values are as written. None if it needs `records`."""
    typed, kind_key, names = intake.typed, intake.policy.source["kind"], intake.schema.names

    def read(line: Any) -> Event | None:
        event: Event
        form = type(line)
        try:
            if form is bytes:
                # One byte is found five times as quickly as several, which `in` would first try as a number.
                return None if _RECEIVED_START in line and line.find(_RECEIVED_BYTES) >= 0 else typed.decode(line)
            if (form is not dict and form is not str) or RECEIVED in line:
                return None
            if form is str:
                return typed.decode(line)
            event = msgspec.convert(line, typed.classes[line[kind_key]])
        except _FAULTS:
            return None
        for slot, _ in event.number_slots:
            if isinstance(line.get(names[slot]), str):  # Decimal reads more spellings than `as_number` does.
                return None
        return event

    return read


def appender(intake: Intake, mission: Mission, sample: Event) -> Callable[[Event], bool]:
    """Finishes and adds an event of the sample's kind, if it is next in a steady stream and stamped last of all."""
    streams, clock, slip, note_sent = mission.steady.streams, mission.clock, mission.slip, mission.classes_sent.add
    kind, class_, slots, is_declared = sample.kind, type(sample), sample.value_slots, sample.is_declared
    zone = intake.policy.time_zone

    def append(event: Event) -> bool:
        # The agent's name is as written, and is right if it is one that is known.
        stream, time, place = streams.get(event.agent), event.time, event.seq
        is_float = type(time) is float and EARLIEST_FLOAT < time < LATEST_FLOAT
        stamp = round_float(time * 1e6) if is_float else stamp_or_none(time, zone)
        if stream is None or stamp is None or stamp < clock.latest:
            return False
        if stream.may_emit is not None and kind not in stream.may_emit:
            return False
        for slot in slots:
            value = getattr(event, slot)
            if not (value.isascii() if type(value) is str else type(value) is int) and not _mend(event, slot):
                return False
        if event.boot != 1:
            place = place_of(event.boot, place) if place else -1
        numbering = stream.numbering
        if place == numbering.top + 1:
            numbering.top = stream.last_place = event.place = place
            numbering.events.append(event)
        elif stream.unnumbered and not place:
            stream.note_unnumbered((stamp,))
        else:
            return False
        event.time = event.lo = event.hi = stream.last_stamp = clock.latest = stamp
        event.agent, slip.latest = stream.agent, event
        event.rank = intake.rank = intake.rank + 1
        note_sent(class_)
        if not is_declared:
            intake.undeclared[kind] += 1
        return True

    # Python tunes each piece of code to the one class that it meets, so each kind gets a copy.
    return FunctionType(append.__code__.replace(), globals(), closure=append.__closure__)


def _mend(event: Event, slot: str) -> bool:
    """Whether a value that is neither plain text nor a whole number is right, or can be made so."""
    value = getattr(event, slot)
    if isinstance(value, str):
        setattr(event, slot, as_text(value))
        return getattr(event, slot) is not None
    return type(value) is not Decimal or not has_bad_number(event)
