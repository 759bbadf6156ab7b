"""The short way in for the commonest line of a log that is whole and in order: its agent's next, and stamped last.

Such an event can only move its agent's tail, and a rule that looks back never reads a tail in such a log. So it goes
straight to its stream and to `Mission.appended`, and the tail moves when the mission next settles. The evidence is
then as `Intake.add` would have left it.
"""

from decimal import Decimal
from typing import Any

import msgspec

from teamwatch.evidence.clock import Clock, StampDisorder
from teamwatch.evidence.event import Changes, Event, place_of
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.receipts import RECEIVED
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.times import EARLIEST_FLOAT, LATEST_FLOAT, round_float
from teamwatch.evidence.typed_lines import has_bad_number, stamp_or_none
from teamwatch.evidence.values import as_text
from teamwatch.policy.kinds import SERVICE

_RECEIVED_BYTES = RECEIVED.encode()
_RECEIVED_START = _RECEIVED_BYTES[0]
_FAULTS = (msgspec.MsgspecError, ValueError, RecursionError, TypeError, KeyError)


class Appender:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._open: dict[str | None, tuple[dict[str, Stream], Clock, StampDisorder, list[Event]]] = {}
        """By mission, the streams that can take an event in this way, and what else such an event changes."""

    def follow(self, mission: Mission) -> None:
        """The mission must be settled after each line that it gets from `Intake.add`, before the next `append`."""
        mission.on_settle = lambda changes: self._review(mission, changes)

    def close_all(self) -> None:
        """After a broken line that may be anybody's."""
        self._open.clear()

    def _review(self, mission: Mission, changes: Changes) -> None:
        is_plain = not (mission.acts or mission.resumed or mission.unread or mission.inference)
        if not (is_plain and mission.assume_complete and mission.clock.ordered and not mission.policy.meaning):
            self._open.pop(mission.name, None)
            return
        streams, *_ = self._open.setdefault(mission.name, ({}, mission.clock, mission.disorder, mission.appended))
        for agent in changes.heard:
            if agent != SERVICE and mission.streams[agent].takes_next(mission.clock.latest):
                streams[agent] = mission.streams[agent]
            else:
                streams.pop(agent, None)

    def append(self, line: Any) -> Event | None:
        """Takes a dict or a line of JSON. Returns None, with nothing changed, if it must go to `Intake.add`."""
        intake = self._intake
        try:
            # One byte is found several times as quickly as a run of them.
            is_plain = type(line) is bytes and (_RECEIVED_START not in line or _RECEIVED_BYTES not in line)
            event = (intake.typed.decode if is_plain else self._decode)(line)
            # A name is as written, and needs no respelling if it is one that is known.
            streams, clock, disorder, appended = self._open[event.mission]
            stream = streams[event.agent]
            for slot in event.value_slots:
                value = getattr(event, slot)
                is_right = value.isascii() if type(value) is str else type(value) is int
                if not (is_right or self._mend(event, slot, line)):
                    return None
        except _FAULTS:
            return None
        time, place, numbering = event.time, event.seq, stream.numbering
        is_float = type(time) is float and EARLIEST_FLOAT < time < LATEST_FLOAT
        stamp = round_float(time * 1e6) if is_float else stamp_or_none(time, intake.policy.time_zone)
        if stamp is None or stamp < clock.latest:
            return None
        if stream.may_emit is not None and event.is_declared and event.kind not in stream.may_emit:
            return None
        if event.boot != 1 and place:
            place = place_of(event.boot, place)
        if place == numbering.top + 1:
            numbering.top = stream.last_place = event.place = place
            numbering.events.append(event)
        elif stream.unnumbered and not place and event.boot == 1:
            stream.note_unnumbered((stamp,))
        else:
            return None
        event.time = event.lo = event.hi = stream.last_stamp = clock.latest = stamp
        event.agent, disorder.latest = stream.agent, event
        event.rank = intake.rank = intake.rank + 1
        appended.append(event)
        if not event.is_declared:
            intake.undeclared[event.kind] += 1
        return event

    def _decode(self, line: Any) -> Event:
        """Raises one of `_FAULTS` unless it is plainly an event, with no time of receipt."""
        if type(line) not in (str, dict) or RECEIVED in line:
            raise TypeError
        if type(line) is str:
            return self._intake.typed.decode(line)
        return msgspec.convert(line, self._intake.typed.classes[line[self._intake.policy.source["kind"]]])

    def _mend(self, event: Event, slot: str, line: Any) -> bool:
        """Whether a value that is neither ASCII text nor a whole number is right, or can be made so."""
        value = getattr(event, slot)
        if isinstance(value, str):
            setattr(event, slot, as_text(value))
            return getattr(event, slot) is not None
        return type(value) is not Decimal or not has_bad_number(event, line, self._intake.schema)
