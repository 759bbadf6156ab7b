"""Reads a record field by field, keeping all of it that can be trusted."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from math import inf
from typing import Any

from teamwatch.evidence.acts import APPROVAL, ORDER, read_approval
from teamwatch.evidence.event import (
    GUARD,
    INEXACT_TIME,
    LARGEST_NUMBER,
    UNKNOWN_VALUE,
    BareMark,
    Cause,
    Event,
    Hole,
    Mark,
    place_of,
)
from teamwatch.evidence.hidden import read_hidden, recalled
from teamwatch.evidence.lines import Record
from teamwatch.evidence.notices import Notices
from teamwatch.evidence.objects import as_object, with_flat_keys
from teamwatch.evidence.private_parts import PrivateParts
from teamwatch.evidence.schema import Misspelt, Schema, Undeclared
from teamwatch.evidence.times import read_stamp
from teamwatch.evidence.values import (
    EXPECTED,
    HIDDEN_KEY,
    MAYBE,
    UNREADABLE,
    UNREADABLE_KEY,
    Flaw,
    Items,
    PartlyKnown,
    PrivateText,
    Unknown,
    as_text,
    converter,
    dig,
    unknown_for,
)
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.model import TIME_UNITS, Field
from teamwatch.policy.numbers import as_number
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.policy.tree import OBJECT, TEXT
from teamwatch.privacy.key import reading_key
from teamwatch.wording import HIDDEN, ignore_line, nearest, quote, shorten


class BrokenRecord(Exception):
    """A record that says too little to be placed in a stream."""


def _shown(value: object) -> str:
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bool | float | Decimal) or (isinstance(value, int) and abs(value) < 10**60):
        return shorten(str(value).lower())
    if isinstance(value, Mapping | list):
        return "an object" if isinstance(value, Mapping) else "a list"
    return "unreadable"


def _whole(value: object, lowest: int) -> int | None:
    number = value if type(value) is int else as_number(value)
    return int(number) if number is not None and lowest <= number <= LARGEST_NUMBER and number == int(number) else None


def _is_required(field: Field, tool: str | None, like: list[str]) -> bool:
    """`like` are the other tools that the event's may be."""
    if not field.required_by:
        return not field.optional
    return not field.optional or tool is None or not field.required_by.isdisjoint([tool, *like])


def _in_tool(field: Field, tool: str | None, like: list[str]) -> Field | None:
    """An argument as its tool declares it. None if it has several types, and none of them is known to apply."""
    is_known = not like and any(tool == declared for declared, _ in field.types)
    return field.in_tool(tool) if is_known else None if field.is_mixed else field


def _marked_private(value: Any) -> Any:
    if isinstance(value, Items):
        value.is_private = True
    return PrivateText(value) if isinstance(value, str) else value


class RecordReader:
    def __init__(self, schema: Schema, notices: Notices) -> None:
        self._schema, self._notices = schema, notices
        self.respelt: dict[str, str] = {}
        """The agents' names that were written otherwise than in the policy."""
        self._source = schema.policy.source
        self._per_second = TIME_UNITS[schema.policy.time_unit]
        self._zone, self._spellings = schema.policy.time_zone, schema.policy.spellings
        self._key = reading_key() if schema.policy.private else None
        self._fields = {
            kind: [(name, schema.slots[name], field, self._converter(field)) for name, field in fields.items()]
            for kind, fields in schema.policy.events.items()
            if kind not in schema.policy.derived_kinds
        }

    def _converter(self, field: Field) -> Callable[[object], Any]:
        return partial(as_object, self._key) if field.type == OBJECT else converter(field.type, self._zone)

    def mission(self, data: Mapping[str, Any]) -> str | None:
        return None if dig(data, self._source["mission"]) in (None, "") else self.name(data, "mission")

    def agent(self, record: Record) -> str:
        """As the policy spells it."""
        written = self.name(record.data, "agent")
        if not (like := self._spellings.agents_like(written)):
            return written
        if len(like) > 1:
            raise BrokenRecord(f"its agent {quote(written)} may be {' or '.join(map(quote, like))}")
        self.respelt[written] = like[0]
        return like[0]

    def name(self, data: Mapping[str, Any], key: str) -> str:
        value = dig(data, self._source[key])
        if text := as_text(value):
            return text
        raise self._bad(data, key, value, "a name")

    def read(
        self, record: Record, agent: str, rank: int, needs_time: bool, in_transcript: bool
    ) -> Event | Mark | BareMark | Hole:
        """An event, a heartbeat or end, or a declared gap."""
        data = record.data
        kind = self.name(data, "kind").strip().casefold()
        if kind == "gap":
            return self._gap(record, agent)
        time = self._stamp(data, self._source["time"])
        if time is None and needs_time:
            hint = self._mapping_hint(data, "time") or "; if the lines stand in their true order, pass --in-order"
            raise BrokenRecord(f"it has no {quote(self._source['time'])}{hint}")
        is_mark = kind in ("heartbeat", "end")
        seq, boot = self._number(data, "seq", 0 if is_mark else 1), self._number(data, "boot", 1) or 1
        if is_mark:
            if seq is None:
                return BareMark(kind == "end", time)
            counts = self._counts(record, agent)
            misspelt = frozenset(filter(self._spellings.kinds_like, counts or ()))
            return Mark(kind == "end", time, seq, boot, counts, rank, record.file, record.line, misspelt)
        header: dict[str, Any] = {"agent": agent, "time": time, "rank": rank, "file": record.file, "line": record.line}
        header.update({"flawed": INEXACT_TIME} if time is None else {"lo": time, "hi": time})
        if in_transcript:
            header["message"] = data.get("message", 0)
        if ORDER in data:
            if (order := _whole(data[ORDER], 1)) is None:
                raise BrokenRecord(f"{quote(ORDER)} is {_shown(data[ORDER])}, not a whole number from 1")
            header.update(place=order, writer=GUARD, approval=read_approval(data.get(APPROVAL)))
        elif seq:
            header.update(seq=seq, boot=boot, place=place_of(boot, seq))
        if kind not in self._fields:
            like = self._spellings.kinds_like(kind)
            return Misspelt(name=kind, may_be=like, **header) if like else Undeclared(name=kind, **header)
        return self._event(record, kind, header)

    def _event(self, record: Record, kind: str, values: dict[str, Any]) -> Event:
        faults = []
        data = recalled(dict(record.data), self._key) if self._key else record.data
        private = PrivateParts(self._schema.policy, kind, data) if self._schema.policy.private.fields else None
        tool = as_text(data.get("name")) if kind in TOOL_KINDS else None
        like = self._spellings.tools_like(tool) if tool else []
        for name, slot, field, convert in self._fields[kind]:
            written = dig(data, name)
            if field.types:
                if (own := _in_tool(field, tool, like)) is None:
                    values[slot] = None
                    faults += [(name, slot, field, UNREADABLE)] * (tool is None or bool(like))
                    continue
                field, convert = own, self._converter(own)
            if field.type == OBJECT:
                written = with_flat_keys(data, name, written)
            values[slot] = None if written is None else convert(written)
            if values[slot] is None and (written is not None or _is_required(field, tool, like)):
                faults.append((name, slot, field, written))
            elif private and private.includes(name, written):
                values[slot] = _marked_private(values[slot])
        event = self._schema.classes[kind](**values)
        for name, slot, _, _ in self._fields[kind]:
            if type(items := values[slot]) is Items:
                items.owner = Flaw(event.agent, f"{quote(name)} of {event.label()}", record.file, record.line)
        for name, slot, field, written in faults:
            if isinstance(written, Mapping) and UNREADABLE_KEY in written and isinstance(written.get("why"), str):
                self._read_unresolved(event, name, field, written)
                continue
            if isinstance(written, Mapping) and field.type == OBJECT:
                written = UNREADABLE  # Some part of it is.
            elif isinstance(written, Mapping) and HIDDEN_KEY in written:
                self._read_hidden(event, name, field, written)
                continue
            shown = HIDDEN if private and private.includes(name, written) else _shown(written)
            fault = "is missing" if written is None else f"is {shown}, not {EXPECTED[field.type]}"
            message = f"{quote(name)} of {event.label()} {'cannot be read' if written is UNREADABLE else fault}"
            setattr(event, slot, unknown_for(field, Flaw(event.agent, f"{message}; its true value would settle it")))
            event.flawed |= UNKNOWN_VALUE
            self._notices.add("unknown values", f"{shorten(event.agent)}: {message}", record.file, record.line)
        if like and type(getattr(event, slot := self._schema.slots.get("name", ""), None)) is str:
            self._doubt_tool(event, slot, like)
        if MAYBE in data:
            why = shorten(as_text(data[MAYBE]) or "its line says so", 200)
            event.doubt = Flaw(event.agent, f"{event.label()} may not have happened, as {why}")
            event.flawed |= UNKNOWN_VALUE
        return event

    def _read_unresolved(self, event: Event, name: str, field: Field, written: Mapping[str, Any]) -> None:
        """That is no fault of the log, so it gets no warning."""
        why = Flaw(event.agent, f"{quote(name)} of {event.label()} is not known, as {shorten(written['why'], 200)}")
        pattern = written.get("pattern")
        is_path = isinstance(pattern, str) and field.type == TEXT
        setattr(event, self._schema.slots[name], PartlyKnown(str(pattern), why) if is_path else unknown_for(field, why))
        event.flawed |= UNKNOWN_VALUE

    def _read_hidden(self, event: Event, name: str, field: Field, stored: Mapping[str, Any]) -> None:
        what, remedy = f"{quote(name)} of {event.label()}", "its true value would settle it"
        why = Flaw(event.agent, f"{what} is private, and only its hash is stored; {remedy}")
        value: Any = read_hidden(stored, field.type, self._key, why) if self._key else None
        if value is None:
            message = f"{what} is hidden, and not under this policy's `private`, type and hiding key"
            value = unknown_for(field, Flaw(event.agent, f"{message}; {remedy}"))
            self._notices.add("unknown values", f"{shorten(event.agent)}: {message}", event.file, event.line)
        setattr(event, self._schema.slots[name], value)
        event.flawed |= UNKNOWN_VALUE * isinstance(value, Unknown)

    def _doubt_tool(self, event: Event, slot: str, like: list[str]) -> None:
        written = getattr(event, slot)
        doubt = f"the tool {quote(written)} may be {' or '.join(map(quote, like))}"
        name = Unknown((Flaw(event.agent, f"{doubt}; if it is another tool, add {ignore_line([written])}"),))
        name.texts = frozenset([written, *like])
        setattr(event, slot, name)
        event.flawed |= UNKNOWN_VALUE

    def guard_marker(self, data: Mapping[str, Any]) -> tuple[list[str], int, int, bool]:
        """Which kinds are reported, how many acts there were, by when, and whether there will be no more."""
        reported, time = data.get("reported"), self._stamp(data, self._source["time"])
        count = _whole(data.get("acts"), 0)
        if time is None or count is None or not isinstance(reported, list):
            raise BrokenRecord('a line of the guard needs "time", "acts" and "reported"')
        return list(map(str, reported)), count, time, data.get("ended") is True

    def _gap(self, record: Record, agent: str) -> Hole:
        hole = Hole(agent, Cause.DECLARED, note=shorten(as_text(record.data.get("cause")) or "", 200))
        try:
            since, until = self._stamp(record.data, "since"), self._stamp(record.data, "until")
            bounds = (-inf if since is None else since, inf if until is None else until)
            hole.lo, hole.hi = sorted(bounds)
            hole.disarmed = record.data.get("disarmed") is True
            kinds = record.data.get("kinds")
            if kinds is not None:
                hole.kinds = self._gap_kinds(kinds)
        except BrokenRecord as fault:
            message = f"{shorten(agent)}: a gap is taken at its widest, as {fault}"
            self._notices.add("faulty gaps", message, record.file, record.line)
        return hole

    def _gap_kinds(self, kinds: object) -> frozenset[str]:
        if not isinstance(kinds, list | tuple) or not all(isinstance(kind, str) for kind in kinds):
            raise BrokenRecord('"kinds" is not a list of names')
        named = frozenset(kind.strip().casefold() for kind in kinds)
        if named & self._schema.policy.derived_kinds:
            named = named - self._schema.policy.derived_kinds | {POSITION}
        for kind in sorted(named.difference(self._fields)):
            like = min(self._spellings.kinds_like(kind), default=None)
            if not self._spellings.ignores_kind(kind) and (close := like or nearest(kind, self._fields, cutoff=0.8)):
                raise BrokenRecord(f"{quote(kind)} is not declared and may mean {quote(close)}")
        return named

    def _counts(self, record: Record, agent: str) -> dict[str, int] | None:
        written = record.data.get("counts")
        if written is None:
            return None
        if isinstance(written, Mapping) and all(_whole(count, 0) is not None for count in written.values()):
            counts: dict[str, int] = {}
            for kind, count in written.items():
                if number := _whole(count, 0):
                    folded = str(kind).strip().casefold()
                    counts[folded] = counts.get(folded, 0) + number
            return counts
        message = f'{shorten(agent)}: "counts" is not an object of whole numbers, and is ignored'
        self._notices.add("unreadable counts", message, record.file, record.line)
        return None

    def _stamp(self, data: Mapping[str, Any], key: str) -> int | None:
        value = dig(data, key)
        try:
            return None if value is None else read_stamp(value, self._per_second, self._zone)
        except ValueError as fault:
            raise BrokenRecord(f"{quote(key)} ({_shown(value)}) {fault}") from None

    def _number(self, data: Mapping[str, Any], key: str, lowest: int) -> int | None:
        value = dig(data, self._source[key])
        if value is None:
            return None
        if (number := _whole(value, lowest)) is None:
            raise self._bad(data, key, value, f"a whole number from {lowest} to 2^63 - 1")
        return number

    def _bad(self, data: Mapping[str, Any], key: str, value: object, expected: str) -> BrokenRecord:
        if value is None:
            hint = self._mapping_hint(data, key)
            return BrokenRecord(f"it has no {quote(self._source[key])}{hint}")
        return BrokenRecord(f"{quote(self._source[key])} is {_shown(value)}, not {expected}")

    def _mapping_hint(self, data: Mapping[str, Any], key: str) -> str:
        wanted = self._source[key].casefold()
        close = next((name for name in map(str, data) if name.casefold().startswith(wanted)), None)
        return f"; to use {quote(close)}, add `source: {{{key}: {shorten(close)}}}` to the policy" if close else ""
