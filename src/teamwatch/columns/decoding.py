"""Lines of JSON to columns. A line is plain on the same terms as for `typed_lines`, and any other is handed back."""

from array import array
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from teamwatch.columns.table import LARGEST_SEQ, Array, Kind, Table, Texts
from teamwatch.evidence.event import Event
from teamwatch.evidence.lines import JsonLines
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.times import LATEST_FLOAT
from teamwatch.evidence.typed_lines import stamp_or_none
from teamwatch.policy.model import CONTROL_KINDS
from teamwatch.policy.source import composed
from teamwatch.policy.tree import TEXT

_COLUMNS = {"kind": "H", "agent": "i", "mission": "i", "time": "q", "seq": "i", "rank": "i", "offset": "i"}
_NARROWER = {
    "seq": Annotated[int, msgspec.Meta(ge=1, le=LARGEST_SEQ)],
    "boot": Annotated[int, msgspec.Meta(ge=1, le=1)],
}
_READ = ("agent", "time", "seq", "boot", "mission", "writer", "doubt")
"""Of an event's own slots. A line that has one of the last two is not plain."""
_NOT_PLAIN = 2**16 - 1
_NO_STAMP = -(2**63)


class _Other(msgspec.Struct, gc=False):
    """In place of a line that is not plain, such as a heartbeat. None of the line is read here."""

    agent, time, seq, mission = "", 0.0, 0, None


class _Agents(dict[str, int]):
    """Their codes. 0 for a name that the ordinary decoder must look at."""

    def __init__(self, schema: Schema, texts: Texts) -> None:
        super().__init__({"": 0})
        self._spellings, self._texts = schema.policy.spellings, texts

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, 0 if self._spellings.agents_like(composed(name)) else self._texts[name])


class _KindSoFar:
    def __init__(self, made: type[Event], schema: Schema) -> None:
        declared = schema.policy.events.get(made.kind, {})
        self.made, self.count = made, 0
        self.texts = frozenset(schema.slots[name] for name, field in declared.items() if field.type == TEXT)
        self.parts: dict[str, list[Array]] = {slot: [] for slot in made.value_slots}
        fields = [field for field in msgspec.structs.fields(made) if field.name in (*_READ, *made.value_slots)]
        self.row: Any = msgspec.defstruct(
            "Row",
            [(field.name, _NARROWER.get(field.name, field.type), field.default) for field in fields],
            kw_only=True,
            gc=False,
            rename={field.name: field.encode_name for field in fields},
            tag=made.__struct_config__.tag,
            tag_field=made.__struct_config__.tag_field,
        )


class Decoder:
    def __init__(self, schema: Schema) -> None:
        self._schema, self._texts = schema, Texts()
        self._agents = _Agents(schema, self._texts)
        self._columns = {name: array(code) for name, code in _COLUMNS.items()}
        self._kinds: dict[str, _KindSoFar] = {}
        self._files: list[tuple[int, int, str]] = []
        self._codes: dict[type, int] = {_Other: _NOT_PLAIN}
        self._decode: Any = None

    def learn(self, classes: Mapping[str, type[Event]]) -> None:
        """Of the kinds that decode straight to events."""
        if self._decode and classes.keys() <= self._kinds.keys():
            return
        for kind in [kind for kind in classes if kind not in self._kinds]:
            self._kinds[kind] = _KindSoFar(classes[kind], self._schema)
            self._codes[self._kinds[kind].row] = len(self._kinds) - 1
        # Failing is slow, and heartbeats are common.
        key = self._schema.policy.source["kind"]
        marks: list[Any] = [
            msgspec.defstruct("Mark", [], bases=(_Other,), tag=kind, tag_field=key) for kind in CONTROL_KINDS
        ]
        self._codes |= dict.fromkeys(marks, _NOT_PLAIN)
        self._decode = self._schema.decoder_for([*(one.row for one in self._kinds.values()), *marks]).decode

    def add(self, batch: JsonLines, first_rank: int) -> list[int]:
        """Returns the indexes of the lines that it has not taken."""
        rows, codes, agents, texts = self._rows(batch.lines), self._codes, self._agents, self._texts
        columns = {
            "kind": np.array(array("H", [codes[type(row)] for row in rows])),
            "agent": np.array(array("i", [agents[row.agent] for row in rows])),
            "time": self._stamps([row.time for row in rows]),
            "seq": np.array(array("i", [row.seq for row in rows])),
            "rank": np.arange(first_rank, first_rank + len(rows)),
            "offset": np.zeros(len(rows), np.int32),
        }
        missions = [row.mission for row in rows]
        is_one = missions.count(missions[0]) == len(rows)
        columns["mission"] = (
            np.full(len(rows), texts[missions[0]]) if is_one else np.array([texts[one] for one in missions])
        )
        is_plain = (columns["kind"] != _NOT_PLAIN) & (columns["agent"] != 0) & (columns["time"] != _NO_STAMP)
        for code, kind in enumerate(self._kinds.values()):
            if kind.parts and (where := np.flatnonzero(is_plain & (columns["kind"] == code))).size:
                is_plain[where] = is_sound = self._add_fields(kind, rows, batch.lines, where.tolist())
                start, kind.count = kind.count, kind.count + int(is_sound.sum())
                columns["offset"][where[is_sound]] = np.arange(start, kind.count)
        for name, stored in self._columns.items():
            stored.frombytes(columns[name][is_plain].astype(stored.typecode, copy=False).tobytes())
        if self._files[-1:] == [] or self._files[-1][1:] != (first_rank - batch.first_line, batch.file):
            self._files.append((first_rank, first_rank - batch.first_line, batch.file))
        return list(np.flatnonzero(~is_plain).tolist())

    def _rows(self, texts: list[str]) -> list[Any]:
        rows: list[Any] = []
        lines = iter(texts)
        while len(rows) < len(texts):
            with suppress(msgspec.MsgspecError, ValueError, RecursionError):
                rows.extend(map(self._decode, lines))
            rows += [_Other()] * (len(rows) < len(texts))
        return rows

    def _stamps(self, times: list[Any]) -> Array:
        with suppress(TypeError):
            seconds = np.array(array("d", times))
            return np.where(
                abs(seconds) < LATEST_FLOAT,
                np.rint(seconds.clip(-LATEST_FLOAT, LATEST_FLOAT) * 1e6).astype(np.int64),
                _NO_STAMP,
            )
        stamps = (stamp_or_none(time, self._schema.policy.time_zone) for time in times)
        return np.array([_NO_STAMP if stamp is None else stamp for stamp in stamps], np.int64)

    def _add_fields(self, kind: _KindSoFar, every: list[Any], lines: list[str], where: list[int]) -> Array:
        """Of the rows at these indexes. Returns which of them have sound values. Only those are kept."""
        rows = list(map(every.__getitem__, where))
        is_sound, parts, signs = np.ones(len(rows), bool), {}, dict(kind.made.number_slots)
        for slot in kind.parts:
            values = list(map(attrgetter(slot), rows))
            if slot in kind.texts:
                parts[slot] = np.array(array("i", map(self._texts.__getitem__, values)))
                continue
            if slot in signs:
                with suppress(TypeError):
                    parts[slot] = np.array(array("q", values))
                    continue
                is_sound &= [
                    type(value) is not Decimal or self._schema.is_sound_decimal(value, signs[slot], slot, lines[index])
                    for value, index in zip(values, where, strict=True)
                ]
            parts[slot] = np.array(values, object)
        for slot, part in parts.items():
            kind.parts[slot].append(part[is_sound])
        return is_sound

    def table(self) -> Table:
        """No more can be added."""
        kinds = []
        for kind in self._kinds.values():
            fields = {
                slot: np.concatenate(kind.parts.pop(slot) or [np.zeros(0, np.int32)]) for slot in list(kind.parts)
            }
            kinds.append(Kind(kind.made, fields, kind.texts))
        columns = {name: np.frombuffer(stored, stored.typecode) for name, stored in self._columns.items()}
        return Table(columns, kinds, self._texts, self._files)
