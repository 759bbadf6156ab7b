"""A large log's events, as arrays. A row's id is its index, and an event that is an object has a negative id."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from teamwatch.evidence.event import Event
from teamwatch.policy.source import composed

Array = NDArray[Any]
LARGEST_SEQ = 2**31 - 1
ABSENT = 0
"""The code of a text that is absent."""
_AT_ONCE = 4_096


class Texts(dict[Any, int]):
    """A code for each text, shared by all columns so that keys can be compared across them."""

    def __init__(self) -> None:
        super().__init__({None: ABSENT})
        self.listed: list[Any] = [None]

    def __missing__(self, text: str) -> int:
        if not text.isascii() and (plain := composed(text)) != text:
            return self.setdefault(text, self[plain])
        self.listed.append(text)
        return self.setdefault(text, len(self.listed) - 1)


class Kind(NamedTuple):
    made: type[Event]
    fields: dict[str, Array]
    """By slot: codes for a text, and otherwise the values. Each has the kind's rows alone, at their `offset`."""
    texts: frozenset[str]


class Table:
    def __init__(self, columns: dict[str, Array], kinds: list[Kind], texts: Texts, files: list[tuple[int, int, str]]):
        """`files` has each file's first rank, how far its ranks are ahead of its lines, and its name."""
        self.columns, self.kinds, self.texts, self._files = columns, kinds, texts, files
        self._first_ranks = [first for first, _, _ in files]
        self._made: dict[int, Event] = {}
        """The engine tells events by their identity, so a row is only ever one object."""
        self._of_objects = {name: np.zeros(0, np.int64) for name in ("agent", "time", "seq", "rank", "inexact")}

    def add_objects(self, events: list[Event]) -> Array:
        """Returns their ids. They must have stamps."""
        ids = ~np.arange(start := len(self._of_objects["time"]), start + len(events))
        self._made.update(zip(ids.tolist(), events, strict=True))
        added = {
            "agent": [self.texts[event.agent] for event in events],
            "time": [event.hi for event in events],
            "seq": [event.place if event.place <= LARGEST_SEQ else 0 for event in events],
            "rank": [event.rank for event in events],
            "inexact": [event.lo != event.hi for event in events],
        }
        for name, values in added.items():
            self._of_objects[name] = np.concatenate([self._of_objects[name], np.array(values, np.int64)])
        return ids

    def take(self, name: str, ids: Array) -> Array:
        """A column that objects have too. `inexact` is theirs alone."""
        is_object = ids < 0
        if name in self.columns and not is_object.any():
            return self.columns[name][ids]
        values = np.zeros(len(ids), np.int64)
        values[is_object] = self._of_objects[name][~ids[is_object]]
        if name in self.columns:
            values[~is_object] = self.columns[name][ids[~is_object]]
        return values

    def by_kind(self, ids: Array) -> Iterator[tuple[Kind, Array]]:
        """For rows: each kind among them, and where in `ids` its rows are."""
        kinds = self.columns["kind"][ids]
        for code in np.flatnonzero(np.bincount(kinds)).tolist():
            yield self.kinds[code], np.flatnonzero(kinds == code)

    def field(self, slot: str, ids: Array) -> tuple[Array, bool]:
        """Of rows whose kinds all have it; and whether those are codes of texts."""
        if slot == "agent":
            return self.columns["agent"][ids], True
        parts = [
            (kind, where, kind.fields[slot][self.columns["offset"][ids[where]]]) for kind, where in self.by_kind(ids)
        ]
        values = np.zeros(len(ids), np.result_type(np.int32, *(part.dtype for _, _, part in parts)))
        for _, where, part in parts:
            values[where] = part
        return values, any(slot in kind.texts for kind, _, _ in parts)

    def values(self, slot: str, ids: Array) -> list[Any]:
        values, are_codes = self.field(slot, ids)
        return self._spelt(values) if are_codes else list(values.tolist())

    def _spelt(self, codes: Array) -> list[Any]:
        return list(map(self.texts.listed.__getitem__, codes.tolist()))

    def events(self, ids: Array) -> list[Event]:
        made, wanted = self._made, ids.tolist()
        if new := [one for one in wanted if one not in made]:
            made.update(zip(new, self.copies(np.array(new)), strict=True))
        return list(map(made.__getitem__, wanted))

    def event(self, id_: int) -> Event:
        return self._made.get(id_) or self.events(np.array([id_]))[0]

    def copies(self, ids: Array) -> list[Event]:
        """New objects for rows, which the table does not keep."""
        events: list[Any] = [None] * len(ids)
        columns, spelt = self.columns, self._spelt
        for kind, where in self.by_kind(ids):
            own, made, slots = ids[where], kind.made, list(kind.fields)
            offsets = columns["offset"][own]
            fields = [
                spelt(one[offsets]) if slot in kind.texts else one[offsets].tolist()
                for slot, one in kind.fields.items()
            ]
            names = spelt(columns["agent"][own]), spelt(columns["mission"][own])
            numbers = (columns[name][own].tolist() for name in ("time", "seq", "rank"))
            for at, agent, mission, time, seq, rank, *values in zip(
                where.tolist(), *names, *numbers, *fields, strict=True
            ):
                _, ahead, file = self._files[bisect_right(self._first_ranks, rank) - 1]
                events[at] = made(
                    agent=agent,
                    mission=mission,
                    time=time,
                    lo=time,
                    hi=time,
                    seq=seq,
                    place=seq,
                    rank=rank,
                    file=file,
                    line=rank - ahead,
                    **dict(zip(slots, values, strict=True)),
                )
        return events


class Rows(Sequence[Event]):
    """Stands in for a list of events that is only read. It makes each when it is asked for."""

    def __init__(self, table: Table, ids: Array) -> None:
        self.table, self.ids = table, ids

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, index: int) -> Event: ...

    @overload
    def __getitem__(self, index: slice) -> "Rows": ...

    def __getitem__(self, index: int | slice) -> "Event | Rows":
        return self.part(self.ids[index]) if isinstance(index, slice) else self.table.event(self.ids.item(index))

    def part(self, ids: Array) -> "Rows":
        return Rows(self.table, ids)

    def __iter__(self) -> Iterator[Event]:
        starts = range(0, len(self.ids), _AT_ONCE)
        return chain.from_iterable(self.table.events(self.ids[start : start + _AT_ONCE]) for start in starts)

    def __reversed__(self) -> Iterator[Event]:
        return iter(self[::-1])

    def __add__(self, other: Sequence[Event]) -> list[Event]:
        return [*self, *other]
