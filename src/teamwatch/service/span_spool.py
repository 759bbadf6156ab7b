"""Keeps acknowledged spans on disk until their trace says whose acts they are, and hands each act over once."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.wire import LARGEST_LINE
from teamwatch.policy.kinds import SERVICE
from teamwatch.privacy.cipher import Cipher
from teamwatch.readers.otlp import wholeness
from teamwatch.readers.otlp.acts import Act, Trace, stamp
from teamwatch.readers.otlp.span import UNKNOWN, Span
from teamwatch.store.database import Database
from teamwatch.store.folder import SqliteFile
from teamwatch.store.sqlite import Format, StoreError

FILE_NAME = "spans.db"
END_AWAITED = 600.0
CONTENT_KEPT, IDS_KEPT = 3600.0, 7 * 86400.0
"""Seconds after a trace's last span: to make sense of a late span, and to know a repeated one."""

_ENCRYPTED_VERSION = 2
"""A file takes it, and keeps it, once it is given spans under a policy that has `private`."""
_SCHEMA = """
CREATE TABLE traces (id TEXT PRIMARY KEY, heard REAL NOT NULL, due REAL, told BLOB, is_kept INTEGER NOT NULL);
CREATE INDEX traces_by_due ON traces (due) WHERE due IS NOT NULL;
CREATE INDEX traces_by_age ON traces (is_kept, heard);
CREATE TABLE spans (trace TEXT, id TEXT, span BLOB, PRIMARY KEY (trace, id));
CREATE TABLE parcels (id TEXT PRIMARY KEY, mission TEXT NOT NULL, body BLOB NOT NULL, roster BLOB NOT NULL, due REAL)
"""
_COLUMNS = {
    "traces": "id, heard, due, told, is_kept",
    "spans": "trace, id, span",
    "parcels": "id, mission, body, roster, due",
}
_FORMAT = Format(
    "a file of spans", b"tmwS", _ENCRYPTED_VERSION, _SCHEMA.split(";"), timeout=5, pragmas=["secure_delete = ON"]
)
_encode = msgspec.json.Encoder(decimal_format="number").encode
_OWN_LINE = _encode({"agent": SERVICE})[:-1]
_decode_span = msgspec.json.Decoder(Span, float_hook=Decimal).decode


class Parcel(NamedTuple):
    """Lines on their way to the evidence store. Its id makes a second delivery harmless."""

    id: str
    mission: str
    body: bytes
    roster: list[str]
    """Everyone who took part, if the trace is whole."""

    def split(self) -> tuple[list[bytes], bytes]:
        """The service's own lines, which say what is missing, and the agents' lines."""
        lines = self.body.split(b"\n")
        count = sum(line.startswith(_OWN_LINE) for line in lines)
        return lines[:count], b"\n".join(lines[count:])


class _SpoolFile(SqliteFile):
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        super().__init__(folder, _FORMAT.open(self.path), may_write=True)

    def _explained(self, error: Exception) -> StoreError:
        return _FORMAT.explained(self.path, error)


class SpanSpool:
    """In a file of a data folder, or in the tables of a shared record. Any thread may use it."""

    def __init__(self, address: Path | str) -> None:
        if isinstance(address, Path):
            self._database: Database = _SpoolFile(address)
            self._place, is_encrypted = (
                address / FILE_NAME,
                self._database.run("PRAGMA user_version") == [(_ENCRYPTED_VERSION,)],
            )
        else:
            from teamwatch.store.postgres import Postgres

            self._database = Postgres(address, may_write=True, writers=1)
            self._place, is_encrypted = Path(FILE_NAME), False
        with self._explained():
            self._cipher = Cipher(self._place, is_encrypted)
        self._run = self._database.run
        self.model_kinds: frozenset[str] = frozenset()
        """Those that the policy declares."""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except TeamwatchError as error:
            raise StoreError(str(error)) from None
        except OSError as error:
            raise _FORMAT.explained(self._place, error) from None

    def close(self) -> None:
        self._database.close()

    def encrypt(self) -> None:
        """All that it is given from now on."""
        if not self._cipher.is_on:
            with self._explained():
                cipher = Cipher(self._place, True)
                if not self._database.is_shared:
                    self._run(f"PRAGMA user_version = {_ENCRYPTED_VERSION}")
            self._cipher = cipher

    def add(self, spans: Sequence[Span], now: float, silence: float, is_private: bool = False) -> None:
        if is_private:
            self.encrypt()
        with self._explained(), self._database.transaction():
            insert = "INSERT INTO spans VALUES ... ON CONFLICT DO NOTHING RETURNING trace"
            rows = [(span.trace, span.id, self._stored(span)) for span in spans]
            for (name,) in set(self._database.run_with_rows(insert, rows)):
                trace = self._load(name)
                # Acts without numbers can never give an all-clear, so those that might get numbers are held back.
                if trace.told or not wholeness.may_prove_whole(trace.spans.values()):
                    self._pack(name, trace, wholeness.plain_lines(name, trace.new_acts(is_final=False)), [])
                wait = silence if wholeness.is_over(trace.spans.values()) else max(silence, END_AWAITED)
                row = name, now, now + wait, self._stored(trace.told)
                same = "heard = excluded.heard, due = excluded.due, told = excluded.told, is_kept = 1"
                self._run(f"INSERT INTO traces VALUES (?, ?, ?, ?, 1) ON CONFLICT (id) DO UPDATE SET {same}", *row)

    def settle(self, now: float) -> None:
        """Delivers the remaining acts of the traces that have fallen quiet, and forgets old ones."""
        with self._explained(), self._database.transaction():
            for (name,) in self._run("SELECT id FROM traces WHERE due <= ? LIMIT 200", now):
                trace = self._load(name)
                spans, is_undelivered = trace.spans.values(), not trace.told
                acts = trace.new_acts(is_final=True)
                if is_undelivered and wholeness.is_whole(spans) and wholeness.is_attributed(acts):
                    lines = wholeness.numbered_lines(name, acts, max(span.end for span in spans))
                    self._pack(name, trace, lines, wholeness.agents_in(acts))
                else:
                    # The gaps keep the loss in sight when an export is checked with --assume-complete.
                    gaps = [Act(0, agent, "gap", {}) for agent in wholeness.agents_in(acts) if wholeness.loss(spans)]
                    self._pack(name, trace, wholeness.plain_lines(name, acts + gaps), [])
                self._run("UPDATE traces SET due = NULL, told = ? WHERE id = ?", self._stored(trace.told), name)
            old = "FROM traces WHERE is_kept = ? AND heard < ? AND due IS NULL"
            for (name,) in self._run(f"SELECT id {old}", 1, now - CONTENT_KEPT):
                self._run("UPDATE spans SET span = NULL WHERE trace = ?", name)
                self._run("UPDATE traces SET is_kept = 0 WHERE id = ?", name)
            for (name,) in self._run(f"DELETE {old} RETURNING id", 0, now - IDS_KEPT):
                self._run("DELETE FROM spans WHERE trace = ?", name)

    def parcels(self, now: float) -> list[Parcel]:
        with self._explained():
            rows = self._run("SELECT id, mission, body, roster FROM parcels WHERE due <= ? ORDER BY rowid", now)
            clear = self._cipher.decrypt
            return [
                Parcel(key, mission, clear(body), msgspec.json.decode(clear(roster)))
                for key, mission, body, roster in rows
            ]

    def note_deliveries(self, done: Sequence[Parcel], refused: Sequence[Parcel], again_at: float) -> None:
        with self._explained(), self._database.transaction():
            for parcel in done:
                self._run("DELETE FROM parcels WHERE id = ?", parcel.id)
            for parcel in refused:
                # The store has seen the old id, and would pass over the lines.
                row = token_hex(16), again_at, self._cipher.encrypt(parcel.body), parcel.id
                self._run("UPDATE parcels SET id = ?, due = ?, body = ? WHERE id = ?", *row)

    def delete(self, traces: Sequence[str]) -> None:
        """Overwrites all that is kept of them, in the write-ahead file too."""
        with self._explained():
            with self._database.transaction():
                for name in traces:
                    self._run("DELETE FROM spans WHERE trace = ?", name)
                    self._run("DELETE FROM traces WHERE id = ?", name)
                    self._run("DELETE FROM parcels WHERE mission = ?", wholeness.mission_of(name))
            self._database.reclaim()

    def take_from(self, other: "SpanSpool") -> None:
        """Copies all that the other holds."""
        if other._cipher.is_on:
            self.encrypt()
        with self._explained(), self._database.transaction():
            for table, columns in _COLUMNS.items():
                insert = f"INSERT INTO {table} ({columns}) VALUES ... ON CONFLICT DO NOTHING"
                self._database.run_with_rows(insert, other._run(f"SELECT {columns} FROM {table}"))

    def _stored(self, data: object) -> bytes:
        return self._cipher.encrypt(_encode(data))

    def _load(self, name: str) -> Trace:
        rows = self._run("SELECT span FROM spans WHERE trace = ? AND span IS NOT NULL", name)
        [(told,)] = self._run("SELECT told FROM traces WHERE id = ?", name) or [(b"[]",)]
        clear = self._cipher.decrypt
        spans = (_decode_span(clear(span)) for (span,) in rows)
        return Trace(spans, msgspec.json.decode(clear(told)), self.model_kinds)

    def _pack(self, name: str, trace: Trace, lines: list[wholeness.Line], roster: list[str]) -> None:
        """What is missing goes first, so that the trace is never clear for a moment."""
        sender = {"agent": SERVICE, "mission": wholeness.mission_of(name)}
        time = stamp(min((span.start for span in trace.spans.values()), default=0))
        if lines := [*(sender | {"time": time} | missing.as_fields() for missing in trace.new_missing()), *lines]:
            body = self._cipher.encrypt(b"\n".join(map(_fitted, lines)))
            row = token_hex(16), wholeness.mission_of(name), body, self._stored(roster)
            self._run("INSERT INTO parcels VALUES (?, ?, ?, ?, 0)", *row)


def may_hold_spans(address: Path | str) -> bool:
    return isinstance(address, str) or (address / FILE_NAME).exists()


def delete_spans(address: Path | str, missions: Sequence[str | None]) -> None:
    """Call it before the missions are deleted. A crash between the two then leaves no spans that nothing lists."""
    prefix = wholeness.mission_of("")
    traces = [name.removeprefix(prefix) for name in missions if name and name.startswith(prefix)]
    if traces and may_hold_spans(address):
        with closing(SpanSpool(address)) as spool:
            spool.delete(traces)


def _fitted(line: wholeness.Line) -> bytes:
    """The act still counts if it is too long for a line. Its longest values become unknown."""
    while len(encoded := _encode(line)) > LARGEST_LINE:
        line[max(line, key=lambda key: len(_encode(line[key])))] = UNKNOWN
    return encoded
