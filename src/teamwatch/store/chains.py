"""Each mission's batches, as a chain of checksums. All that one transaction adds is written in a few statements.

Once a mission's first batches expire, a summary takes the place of the last of them. It keeps that batch's number and
checksum, so that the chain goes on from it, and has a second checksum for what it now holds.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from teamwatch.store.checksums import Damage, chained
from teamwatch.store.database import Database
from teamwatch.store.folder_schema import COUNTERS
from teamwatch.store.sqlite import StoreError
from teamwatch.wording import quote

_PAGE, _LARGE_PAGE = 50, 500
AS_SUMMARY = 2
"""The value of the column `is_own` in a row that holds a summary."""
_ENDS = """
WITH wanted (name) AS (VALUES ...)
SELECT wanted.name, (SELECT max(id) FROM batches WHERE mission = wanted.name), last, checksum, first
FROM wanted LEFT JOIN missions ON missions.name = wanted.name
"""
_TOUCH = """
INSERT INTO missions (name, received, last, checksum, first, revision, review) VALUES ...
ON CONFLICT (name) DO UPDATE SET received = excluded.received, last = excluded.last, checksum = excluded.checksum,
first = excluded.first, revision = excluded.revision, report = NULL, warnings = NULL,
review = coalesce(missions.review, excluded.review)
"""


class Position(NamedTuple):
    """A place in a mission's chain of checksums: a batch and its checksum."""

    batch: int
    checksum: bytes
    first: int
    """The mission's first batch, which tells it from a deleted one of the same name."""


START = Position(0, b"", 0)


class Batch(NamedTuple):
    received: float
    is_own: bool
    """The service wrote these lines."""
    lines: list[bytes]
    of_guard: bool = False
    """A guard wrote them, perhaps in another process."""
    position: Position = START


class NewBatch(NamedTuple):
    number: int
    mission: str | None
    received: float
    is_own: bool
    of_guard: bool
    lines: list[bytes]
    is_first: bool
    """Of its mission."""


class End(NamedTuple):
    position: Position | None
    """As the mission's row says. None if it has no row."""
    highest: int
    """Its highest batch, which is the same unless the record is damaged."""


class Deleted(StoreError):
    def __init__(self) -> None:
        super().__init__("the mission has just been deleted, or the part that was being read has expired.")


class Unverified(Exception):
    """Some of the batches that were asked for are deleted or damaged. Reading each mission's chain tells which."""


@dataclass
class _Writing:
    """What a write transaction knows, and has yet to write. Nobody else can change the record meanwhile."""

    ends: dict[str, End] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    batches: list[tuple[str, Batch]] = field(default_factory=list)
    touched: dict[str, float] = field(default_factory=dict)
    created: list[str] = field(default_factory=list)


class Chains:
    """The unnamed mission has the empty name here."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writing: _Writing | None = None
        self.last_written = 0

    def begin(self) -> None:
        self._writing, self.last_written = _Writing(), 0

    def finish(self) -> None:
        self._writing = None

    def forget_ends(self) -> None:
        """After other statements have changed chains or counters. Call `flush` before those."""
        self._writing = self._writing and _Writing()

    def counters(self) -> dict[str, int]:
        if self._writing and self._writing.counters:
            return self._writing.counters
        counters = dict(self._database.run(f"SELECT name, seq FROM {self._database.counters}"))
        if not all(isinstance(counters.get(name), int) for name in COUNTERS):
            raise Damage(self._database.where, "one of its counters is missing or has changed")
        if self._writing:
            self._writing.counters = counters
        return counters

    def ends(self, names: Iterable[str]) -> dict[str, End]:
        """It may have more than was asked for. In a write transaction, one call for many spares a query for each."""
        ends = self._writing.ends if self._writing else {}
        if unknown := [(name,) for name in dict.fromkeys(names) if name not in ends]:
            self._database.verify_identity()
            for name, highest, *row in self._database.run_with_rows(_ENDS, unknown):
                ends[name] = End(None if row[0] is None else Position(*row), highest or 0)
        return ends

    def touch(self, name: str, received: float) -> Position:
        """Makes sure that the mission exists, and raises its revision. Returns the end of its chain."""
        assert self._writing, "in a write transaction"
        if (end := self.ends([name])[name]).position is None:
            self._writing.ends[name] = end._replace(position=START)
            self._writing.created.append(name)
        self._writing.touched[name] = float(received)
        return end.position or START

    def add(self, name: str, batch: Batch, known: Position) -> Position:
        assert self._writing, "in a write transaction"
        if known.first not in (0, (self.ends([name])[name].position or START).first):
            raise Deleted
        counters, end = self.counters(), self.touch(name, batch.received)
        counters["batches"] = self.last_written = number = counters["batches"] + 1
        checksum = chained(end.checksum, name, _heading(batch), b"\n".join(batch.lines))
        position = Position(number, checksum, end.first or number)
        self._writing.batches.append((name, batch._replace(position=position)))
        self._writing.ends[name] = End(position, number)
        return position

    def flush(self) -> list[str]:
        """Writes what has been added. Returns the missions that are new."""
        if not (writing := self._writing) or not writing.touched:
            return []
        database, counters = self._database, self.counters()
        counters["revision"] += 1
        batches = [(name, *one.position[:2], *_heading(one), b"\n".join(one.lines)) for name, one in writing.batches]
        columns = "mission, id, checksum, received, is_own, of_guard, lines"
        database.run_with_rows(f"INSERT INTO batches ({columns}) VALUES ...", batches)
        ends = ((name, at, writing.ends[name].position or START) for name, at in writing.touched.items())
        database.run_with_rows(_TOUCH, [(name, at, *end, counters["revision"], at) for name, at, end in ends])
        update = "SET seq = CASE name WHEN 'batches' THEN ? ELSE ? END WHERE name IN ('batches', 'revision')"
        database.run(f"UPDATE {database.counters} {update}", counters["batches"], counters["revision"])
        created, writing.batches, writing.touched, writing.created = writing.created, [], {}, []
        return created

    def is_at_end(self, name: str, position: Position) -> bool:
        end, highest = self.ends([name])[name]
        return (end or START) == position and highest == position.batch

    def read(self, name: str, after: Position) -> Iterator[Batch | Damage]:
        """Those that follow a position, each verified. Call `flush` first."""
        end, highest = self._end_of(name, after)
        if end.batch != highest:
            yield Damage(self._where(name), "its latest entries are not the ones that were written")
        columns, at = "id, checksum, received, is_own, of_guard, lines", after
        select = f"SELECT {columns} FROM batches WHERE mission = ? AND id > ? AND id <= ? ORDER BY id LIMIT {_PAGE}"
        while at.batch < highest and (rows := self._database.run(select, name, at.batch, highest)):
            for number, checksum, *row, lines in rows:
                if row[1] == AS_SUMMARY:
                    lines = _unpacked_summary(name, checksum, tuple(row), lines)
                    if lines and at != START:
                        raise Deleted
                is_whole = (
                    bool(lines) if row[1] == AS_SUMMARY else checksum == chained(at.checksum, name, tuple(row), lines)
                )
                at = Position(number, checksum, end.first)
                if is_whole:
                    yield Batch(row[0], bool(row[1]), lines.split(b"\n"), bool(row[2]), at)
                else:
                    yield Damage(self._where(name), f"entry {number} has changed, or the one before it is missing")
        if at[:2] != end[:2] and end.batch == highest:
            self._end_of(name, end)
            yield Damage(self._where(name), "its latest entries are missing or changed")

    def _where(self, name: str) -> str:
        return f"The record of {f'mission {quote(name)}' if name else 'the unnamed mission'} in {self._database.where}"

    def _end_of(self, name: str, known: Position) -> tuple[Position, int]:
        position, highest = self.ends([name])[name]
        end = position or START
        if known.first not in (0, end.first) and (end.first or not highest):
            raise Deleted
        return end, highest

    def unwritten_after(self, after: int) -> list[NewBatch] | None:
        """Of every mission, if all that follow that batch are still to be written."""
        if not self._writing:
            return None
        waiting, count = self._writing.batches, self.counters()["batches"] - after
        if not 0 <= count <= len(waiting):
            return None
        return [
            NewBatch(number, name or None, one.received, one.is_own, one.of_guard, one.lines, number == first)
            for name, one in waiting[len(waiting) - count :]
            for number, _, first in [one.position]
        ]

    def read_all(self, after: int) -> Iterator[NewBatch]:
        """Of every mission, each verified. It raises `Unverified` rather than leave one out. Call `flush` first."""
        last = self.counters()["batches"]
        previous = "SELECT checksum FROM batches WHERE mission = new.mission AND id < new.id ORDER BY id DESC LIMIT 1"
        columns = f"id, mission, checksum, ({previous}), lines, received, is_own, of_guard"
        select = f"SELECT {columns} FROM batches AS new WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
        while after < last and (rows := self._database.run(f"{select} LIMIT {_LARGE_PAGE}", after, last)):
            for number, mission, checksum, before, lines, *row in rows:
                if number != after + 1 or checksum != chained(before or b"", mission, tuple(row), lines):
                    raise Unverified
                after = number
                yield NewBatch(
                    number, mission or None, row[0], bool(row[1]), bool(row[2]), lines.split(b"\n"), not before
                )
        if after != last:
            raise Unverified


def packed_summary(name: str, last: Batch, summary: bytes) -> tuple[int, int, bytes]:
    """The columns `is_own`, `of_guard` and `lines` of the row that it overwrites."""
    body = zlib.compress(summary)
    return AS_SUMMARY, 0, chained(last.position.checksum, name, (float(last.received), AS_SUMMARY, 0), body) + body


def _unpacked_summary(name: str, checksum: object, row: tuple[object, ...], stored: object) -> bytes:
    """Empty if it is damaged."""
    seal, body = (stored[:16], stored[16:]) if isinstance(stored, bytes) else (b"", b"")
    return zlib.decompress(body) if seal == chained(checksum, name, row, body) else b""


def _heading(batch: Batch) -> tuple[float, int, int]:
    return float(batch.received), int(batch.is_own), int(batch.of_guard)
