"""Decodes lines of JSON straight to events. A line that is not plainly right is left as text."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import tzinfo
from decimal import Decimal
from itertools import count
from sys import intern

import msgspec

from teamwatch.evidence.event import Event, place_of
from teamwatch.evidence.lines import JsonLines
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.times import EARLIEST_FLOAT, LATEST_FLOAT, read_stamp, round_float
from teamwatch.policy.kinds import LINK_EVENTS
from teamwatch.policy.source import composed
from teamwatch.policy.spellings import Spellings

WORTH_LEARNING = 50
"""After this many events of an undeclared kind, it is worth generating a class to decode it."""
_MOST_LEARNT = 50


class _PlainAgents(dict[str, str]):
    """One copy of each name, and not one to an event, saves a sixth of the memory. Empty if it needs respelling."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, "" if self._spellings.agents_like(composed(name)) else intern(name))


class TypedLines:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.classes = schema.typed
        self.learnt: list[str] = []
        self._agents = _PlainAgents(schema.policy.spellings)
        self.decode: Callable[[str | bytes], Event] = schema.decoder.decode

    def learn(self, kind: str) -> None:
        """From now on, decodes this undeclared kind too. The service's own lines mean more than an event does."""
        is_special = kind.startswith("@") or kind in LINK_EVENTS or kind in self._schema.classes
        is_special |= bool(self._schema.policy.spellings.kinds_like(kind))
        if not is_special and len(self.learnt) < _MOST_LEARNT and (made := self._schema.define_undeclared(kind)):
            self.learnt.append(kind)
            self.classes = self.classes | {kind: made}
            self.decode = self._schema.decoder_for(self.classes.values()).decode

    def runs(self, batch: JsonLines) -> Iterator[list[Event] | int]:
        """In the order of the lines: runs of events to `finish`, and the index of each line to read field by field."""
        lines, index = iter(batch.lines), 0
        whole = "".join(batch.lines)
        has_accents = not whole.isascii() or "\\u" in whole
        while index < len(batch.lines):
            run: list[Event] = []
            with suppress(msgspec.MsgspecError, ValueError, RecursionError):
                run.extend(map(self.decode, lines))
            if run:
                faulty = _check(run, batch, index, self._agents, self._schema)
                if has_accents:
                    _compose_texts(run)
                start = 0
                for position in faulty:
                    yield from (run[start:position], index + position)
                    start = position + 1
                yield run[start:] if start else run
            index += len(run) + 1
            if index <= len(batch.lines):
                yield index - 1


def _check(run: list[Event], batch: JsonLines, start: int, agents: _PlainAgents, schema: Schema) -> list[int]:
    """Reads the stamps and notes the lines. Returns the positions of the events that need a closer reading."""
    faulty, first_line, zone = [], batch.first_line + start, schema.policy.time_zone
    for line, event, text in zip(count(first_line), run, batch.lines[start : start + len(run)]):
        time = event.time
        is_float = type(time) is float and EARLIEST_FLOAT < time < LATEST_FLOAT
        stamp, agent = round_float(time * 1e6) if is_float else stamp_or_none(time, zone), agents[event.agent]
        if stamp is None or not agent or (event.number_slots and has_bad_number(event, text, schema)):
            faulty.append(line - first_line)
        event.time, event.line, event.agent = stamp, line, agent
    return faulty


def finish(events: list[Event], file: str, rank_ahead: int) -> list[Event]:
    """The events, with the engine's slots filled in. Ranks are line numbers plus a constant offset."""
    for event in events:
        event.lo = event.hi = event.time
        event.place = event.seq if event.boot == 1 else event.seq and place_of(event.boot, event.seq)
        event.file, event.rank = file, event.line + rank_ahead
    return events


def stamp_or_none(written: object, zone: tzinfo) -> int | None:
    try:
        return read_stamp(written, 1, zone)
    except ValueError:
        return None


def has_bad_number(event: Event, line: object, schema: Schema) -> bool:
    for slot, signed in event.number_slots:
        if type(number := getattr(event, slot)) is Decimal and not schema.is_sound_decimal(number, signed, slot, line):
            return True
    return False


def _compose_texts(run: list[Event]) -> None:
    for event in run:
        for slot in ("agent", "mission", *event.value_slots):
            if type(text := getattr(event, slot)) is str and not text.isascii():
                setattr(event, slot, composed(text))
