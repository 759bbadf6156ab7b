"""Numbers and stamps events, and keeps them until the service has stored them. Any thread may call it.

A write reaches the operating system at once, so it outlives the process. It reaches the disk at `sync`. A power cut
leaves an earlier state of the file, and may have taken events without a trace, so the stream then goes on under a new
boot: no number is ever used for two events.
"""

import os
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.fabric import outbox_file
from teamwatch.fabric.link import log
from teamwatch.fabric.outbox_file import OutboxFull
from teamwatch.fabric.stream import Mark, Row, Stream
from teamwatch.fabric.wire import LARGEST_LINE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.privacy.cipher import Cipher
from teamwatch.wording import printable, quote

_ROW_BYTES = 32
_SIZE = f"length(kind) + length(fields) + {_ROW_BYTES}"
_RANGE = "stream = ? AND seq BETWEEN ? AND ?"
_FORGET_FINISHED = """DELETE FROM history WHERE stream IN (
    SELECT id FROM streams WHERE end_stored AND verdict IS NULL AND id NOT IN (SELECT stream FROM backlog))"""
_NEVER = -LATEST_SECOND * MICROSECONDS


class Outbox:
    def __init__(
        self,
        path: Path,
        agent: str,
        mission: str | None,
        clock: Callable[[], float],
        limit: int,
        sheds: bool = False,
        sync_each: bool = False,
        encrypts: bool = False,
    ) -> None:
        self._path, self._agent, self._clock, self._limit, self._sheds = path, agent, clock, limit, sheds
        self.changed = threading.Condition()
        """The lock on everything here. Notified when something has been delivered."""
        self.shed = 0
        self.is_mute = False
        """Its agent is spoken for by a bridge, which does not hear it. No heartbeat is to be sent."""
        self.resumed_from: float | None = None
        """The time at which this mission's stream stood, in seconds, if the file had one."""
        self._size = 0
        self._unsynced = False
        self._sync_lock = threading.Lock()
        now = self._now()
        self._cipher = Cipher(path, False)
        self._db = outbox_file.connect(path, agent, self._cipher)
        self.streams: list[Stream] = []
        """This mission's, and those that have something left to send."""
        try:
            if encrypts or outbox_file.is_encrypted(self._db):
                self.encrypt()
            with self._transaction() as db:
                current = self._resume(mission, now, sync_each)
                wanted = "id = ? OR boot IS NULL OR ended > end_stored OR verdict IS NOT NULL"
                found = f"SELECT id FROM streams WHERE {wanted} OR id IN (SELECT stream FROM backlog) ORDER BY id"
                self.streams = [self._load(id_) for (id_,) in db.execute(found, (current,)).fetchall()]
                self.current = next(stream for stream in self.streams if stream.id == current)
            with self._using() as db:
                if not sync_each:
                    db.execute("PRAGMA synchronous = NORMAL")
                self._log_file: int | None = os.open(f"{path}-wal", os.O_RDWR)
        except BaseException:
            self._db.close()
            raise

    def encrypt(self) -> None:
        """Encrypts the events already in the outbox, and all later ones."""
        with self._using() as db:
            if self._cipher.is_on:
                return
            cipher = Cipher(self._path, True)
            try:
                if not outbox_file.is_encrypted(db):
                    outbox_file.encrypt(db, cipher)
            finally:
                if outbox_file.is_encrypted(db):
                    self._cipher = cipher
                    if self.streams:
                        self._size = int(db.execute(f"SELECT total({_SIZE}) FROM backlog").fetchone()[0])

    def append(self, kind: str, fields: bytes, remember: bool) -> int:
        """Returns the event's number. `remember` also keeps it in the history, for local judging."""
        with self.changed:
            fields = self._cipher.encrypt(fields)
            stream, size = self.current, len(kind) + len(fields) + _ROW_BYTES
            if stream.ended:
                where = "" if stream.mission is None else f" in mission {quote(stream.mission)}"
                raise TeamwatchError(f"{quote(self._agent)} has ended its stream{where}. Use a new `mission`.")
            if kind not in stream.counts and len(msgspec.json.encode(stream.counts)) > LARGEST_LINE // 2:
                raise TeamwatchError(f"{quote(kind)} is one kind too many for a heartbeat to count. Use a field.")
            row = (stream.id, stream.seq + 1, max(stream.time, self._now()), kind, fields)
            if self._size + size > self._limit:
                self._shed_or_raise(size)
            before = stream.seq, stream.waiting, self._size, stream.counts.get(kind, 0)
            try:
                # One statement is a transaction by itself, and each further one lets another thread take the GIL.
                with self._transaction() if remember else self._using() as db:
                    self._unsynced = True
                    db.execute("INSERT INTO backlog VALUES (?, ?, ?, ?, ?)", row)
                    if remember:
                        db.execute("INSERT INTO history VALUES (?, ?, ?, ?, ?)", row)
                stream.seq, stream.time = row[1:3]
                stream.counts[kind] = stream.counts.get(kind, 0) + 1
                stream.waiting += 1
                self._size += size
            except BaseException:
                # Ctrl-C can fall just after the commit, and would leave a row that no heartbeat counts.
                stream.seq, stream.waiting, self._size, stream.counts[kind] = before
                stream.counts = {name: count for name, count in stream.counts.items() if count}
                self._db.rollback()
                with self._transaction() as db:
                    for table in ("backlog", "history"):
                        db.execute(f"DELETE FROM {table} WHERE stream = ? AND seq = ?", row[:2])
                raise
            return stream.seq

    def mark(self, stream: Stream, up_to_now: bool = False) -> Mark:
        """What can be said of the stream. No later event is stamped before the mark, even after a restart."""
        with self.changed:
            if up_to_now and not stream.ended and (now := self._now()) > stream.time:
                self._update(stream, time=now)
            return Mark(stream.ended, stream.seq, stream.time, dict(stream.counts))

    def seconds_until(self, stamp: float) -> float:
        return stamp - self._clock()

    def end(self) -> None:
        with self.changed:
            if not self.current.ended:
                self._update(self.current, ended=True, time=max(self.current.time, self._now()))

    def rows(self, stream: Stream, first: int, last: int, most_bytes: int) -> list[Row]:
        """The waiting events in a range, until they make `most_bytes`: so at least one, if there is any."""
        rows: list[Row] = []
        query = f"SELECT seq, time, kind, fields FROM backlog WHERE {_RANGE} ORDER BY seq"
        overhead = len(stream.event_lines([Row(last, stream.time, "", b"{}")], stream.boot or 1)[0])
        with self._using() as db, closing(db.execute(query, (stream.id, first, last))) as found:
            for row in map(self._row, found):
                most_bytes -= len(row.kind) + len(row.fields) + overhead
                if rows and most_bytes < 0:
                    break
                rows.append(row)
        return rows

    def holds(self, stream: Stream, first: int, last: int) -> bool:
        with self._using() as db:
            return bool(
                db.execute(f"SELECT 1 FROM backlog WHERE {_RANGE} LIMIT 1", (stream.id, first, last)).fetchall()
            )

    def history(self, after: int) -> list[Row]:
        query = "SELECT seq, time, kind, fields FROM history WHERE stream = ? AND seq > ? ORDER BY seq"
        with self._using() as db:
            return list(map(self._row, db.execute(query, (self.current.id, after))))

    def remove(self, stream: Stream, first: int, last: int) -> int:
        """Returns how many events it removed."""
        with self.changed:
            span = (stream.id, first, last)
            with self._transaction() as db:
                count, size = db.execute(
                    f"SELECT count(*), total({_SIZE}) FROM backlog WHERE {_RANGE}", span
                ).fetchone()
                if count:
                    db.execute(f"DELETE FROM backlog WHERE {_RANGE}", span)
                    self._write(stream, seq=stream.seq, time=stream.time, counts=msgspec.json.encode(stream.counts))
            stream.waiting -= count
            self._size -= int(size)
            self.changed.notify_all()
            return int(count)

    def welcome(self, stream: Stream, boot: int, earliest: int | None, ended: bool) -> None:
        """Takes the stream's boot, and moves waiting stamps up to `earliest`. `ended`: an earlier boot has ended."""
        with self.changed:
            time = stream.time if earliest is None else max(stream.time, earliest)
            changes: dict[str, object] = {"boot": boot, "time": time}
            if ended:
                # With no event to send, it leaves the earlier end standing.
                changes |= {"ended": True, "end_stored": not stream.seq}
            with self._transaction() as db:
                for table in ("backlog", "history"):
                    db.execute(
                        f"UPDATE {table} SET time = ? WHERE stream = ? AND time < ?", (earliest, stream.id, earliest)
                    )
                self._write(stream, **changes)
            vars(stream).update(changes)
            self.changed.notify_all()

    def end_stored(self, stream: Stream) -> None:
        self._update(stream, end_stored=True)

    def set_verdict(self, stream: Stream, time: int, line: bytes) -> None:
        """Replaces any verdict that waits."""
        self._update(stream, verdict_time=time, verdict=line)

    def verdict_stored(self, stream: Stream, seconds: float) -> None:
        with self.changed:
            if stream.verdict and seconds == stream.verdict_time / MICROSECONDS:
                self._update(stream, verdict=None)
                stream.verdict_stored = stream.verdict_time

    def sync(self) -> None:
        """Puts all that has been written on the disk. It holds up no other call."""
        with self._sync_lock:
            with self.changed:
                was_unsynced, self._unsynced = self._unsynced, False
            try:
                if was_unsynced and self._log_file is not None:
                    # SQLite syncs the database itself whenever it moves pages there from the log.
                    os.fsync(self._log_file)
            except OSError as error:
                self._unsynced = True
                raise outbox_file.explained(self._path, error) from None

    def close(self) -> None:
        with self._sync_lock, self.changed:
            try:
                with self._using() as db:
                    db.execute("PRAGMA synchronous = FULL")
                with self._transaction() as db:
                    db.execute("UPDATE streams SET unsynced_on = NULL WHERE id = ?", (self.current.id,))
                    db.execute(_FORGET_FINISHED)
            finally:
                self._db.close()
                if self._log_file is not None:
                    os.close(self._log_file)
                self._log_file = None

    def _resume(self, mission: str | None, now: int, sync_each: bool) -> int:
        """Finds or starts the stream that new events join."""
        db, run = self._db, outbox_file.machine_run()
        db.execute("UPDATE streams SET unsynced_on = NULL WHERE unsynced_on = ? OR ended", (run,))
        query = "SELECT id, verdict_time, unsynced_on FROM streams WHERE mission IS ? ORDER BY id DESC LIMIT 1"
        id_, verdict_time, unsynced_on = db.execute(query, (mission,)).fetchone() or (None, _NEVER, None)
        if id_ is not None:
            self.resumed_from = db.execute("SELECT time FROM streams WHERE id = ?", (id_,)).fetchone()[0] / MICROSECONDS
        if unsynced_on:
            log.warning("%s: the machine stopped with the outbox open, so a new boot begins.", quote(self._agent))
            db.execute("DELETE FROM history WHERE stream = ?", (id_,))
            latest = "SELECT max(time) FROM (SELECT time FROM streams WHERE id = :id UNION ALL {})"
            waiting = "SELECT time FROM backlog WHERE stream = :id"
            now = max(now, db.execute(latest.format(waiting), {"id": id_}).fetchone()[0])
        if id_ is None or unsynced_on:
            query = "INSERT INTO streams (mission, nonce, time, verdict_time) VALUES (?, ?, ?, ?)"
            id_ = db.execute(query, (mission, secrets.token_hex(16), now, verdict_time)).lastrowid
        db.execute("UPDATE streams SET unsynced_on = ? WHERE id = ?", (None if sync_each else run, id_))
        return int(id_ or 0)

    def _load(self, id_: int) -> Stream:
        columns = "mission, nonce, boot, seq, time, ended, end_stored, verdict_time, verdict, counts"
        *values, counts = self._db.execute(f"SELECT {columns} FROM streams WHERE id = ?", (id_,)).fetchone()
        stream = Stream(id_, self._agent, *values)
        stream.ended, stream.end_stored = bool(stream.ended), bool(stream.end_stored)
        stream.counts = msgspec.json.decode(counts)
        query = f"SELECT seq, time, kind, {_SIZE} FROM backlog WHERE stream = ? ORDER BY seq"
        for seq, time, kind, size in self._db.execute(query, (id_,)):
            stream.waiting += 1
            self._size += size
            if seq > stream.seq:
                stream.seq, stream.time = seq, max(stream.time, time)
                stream.counts[kind] = stream.counts.get(kind, 0) + 1
        return stream

    def _row(self, stored: tuple[int, int, str, bytes]) -> Row:
        return Row(*stored[:3], self._cipher.decrypt(stored[3]))

    def _shed_or_raise(self, size: int) -> None:
        if not self._sheds or size > self._limit:
            raise OutboxFull(
                f"{printable(str(self._path))}: this event does not fit in the outbox's {self._limit:,} bytes. "
                'Restore the link, raise `max_bytes`, or pass `when_full="shed"`.'
            )
        if not self.shed:
            log.warning("%s: the outbox is full, and its oldest events are being dropped.", quote(self._agent))
        for stream in self.streams:
            while stream.waiting and (excess := self._size + size - self._limit) > 0:
                self.shed += self.remove(stream, 1, self.rows(stream, 1, stream.seq, excess)[-1].seq)

    def _now(self) -> int:
        seconds = self._clock()
        if not abs(seconds) < LATEST_SECOND:
            raise TeamwatchError(f"The clock gave {seconds}, which is no time in seconds.")
        return round(seconds * MICROSECONDS)

    def _update(self, stream: Stream, **changes: object) -> None:
        with self._using():
            self._write(stream, **changes)
            self._unsynced = True
            vars(stream).update(changes)
            self.changed.notify_all()

    def _write(self, stream: Stream, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self._db.execute(f"UPDATE streams SET {assignments} WHERE id = ?", (*columns.values(), stream.id))

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self.changed:
            try:
                yield self._db
            except (sqlite3.Error, OSError) as error:
                raise outbox_file.explained(self._path, error) from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._using() as db, db:
            db.execute("BEGIN")
            self._unsynced = True
            yield db
