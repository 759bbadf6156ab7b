"""A data folder: its SQLite file, its locks, and the mark that tells a used folder from a new one."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

from teamwatch.paths import open_private
from teamwatch.store.checksums import Damage
from teamwatch.store.database import Database
from teamwatch.store.folder_schema import FORMAT, last_batch, to_version_2, to_version_3
from teamwatch.store.sqlite import FAILURES, Fault, StoreError, fault_of

FILE_NAME = "evidence.db"
MARK_NAME = "evidence.mark"
"""Holds the id of the last batch. It is written after each commit, so it can lag but never lead."""
_BEING_MADE = b"being made\n"
STRIPES = 64
"""Missions are hashed onto this many locks, so that lock files do not pile up."""


class SqliteFile(Database):
    """Any SQLite file of ours, with its lock files beside it."""

    counters = "sqlite_sequence"

    def __init__(self, folder: Path, connection: sqlite3.Connection, may_write: bool) -> None:
        super().__init__(may_write)
        self.folder, self.where, self._connection = folder, str(folder), connection
        self._locks: dict[str, BinaryIO] = {}

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self.mutex:
                # After some faults SQLite rolls back by itself, and would then commit each statement alone.
                if self.in_transaction and not self._connection.in_transaction:
                    raise StoreError(f"{self.where}: a fault has ended the transaction, so nothing of it was stored.")
                return self._connection.execute(statement, values).fetchall()
        except FAILURES as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> StoreError:
        return explained(self.folder, error)

    def _begin(self, writes: bool) -> None:
        self.verify_identity()
        self.run("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _roll_back(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # It has been closed.
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    def lock_name(self, mission: str | None) -> str:
        """Guards of older versions use the same names."""
        return f"turn-{crc32((mission or '').encode()) % STRIPES}"

    def lock(self, names: Sequence[str]) -> None:
        with ExitStack() as undo:
            for name in dict.fromkeys(names):
                fcntl.flock(file := undo.enter_context(lock_file(self.folder, name)), fcntl.LOCK_EX)
                self._locks[name] = file
                undo.callback(self._locks.pop, name)
            undo.pop_all()

    def unlock(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys(names):
            with self._locks.pop(name) as file:
                # A child that was forked meanwhile holds the file too, so closing it would not be enough.
                fcntl.flock(file, fcntl.LOCK_UN)

    def is_idle(self, lock: str) -> bool:
        with lock_file(self.folder, lock) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def wait_for_guards(self) -> None:
        for path in self.folder.glob("turn-*.lock"):
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)

    def now(self) -> float:
        return time.time()

    def own_check(self) -> str:
        [(said,)] = self.run("PRAGMA integrity_check(1)")
        return "" if said == "ok" else f"SQLite's own check fails ({' '.join(str(said).split())})"

    def reclaim(self, waits: bool = True) -> None:
        """It also overwrites what the write-ahead file held."""
        self.run("PRAGMA incremental_vacuum")
        with self.mutex:
            [(timeout,)] = self.run("PRAGMA busy_timeout")
            self.run(f"PRAGMA busy_timeout = {timeout if waits else 0}")
            try:
                self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.run(f"PRAGMA busy_timeout = {timeout}")

    def close(self) -> None:
        self._connection.close()


class Folder(SqliteFile):
    def __init__(self, folder: Path, may_write: bool, is_service: bool) -> None:
        """It has at most one service. Damage to it as a whole that leaves it readable is left in `damage`."""
        with ExitStack() as undo:
            if is_service:
                undo.enter_context(lock(folder))
            connection, self.damage = connect(folder, may_write)
            undo.callback(connection.close)
            super().__init__(folder, connection, may_write)
            self._path, self._mark = os.fspath(folder / FILE_NAME), None
            self._file = self._identity()
            if may_write and not self.damage:
                self._mark = undo.enter_context(open(folder / MARK_NAME, "r+b", opener=open_private))
            self._opened = undo.pop_all()

    def _identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if (found := os.stat(self._path)).st_size:
                return found.st_dev, found.st_ino
        return None

    def verify_identity(self) -> None:
        """SQLite would go on with the file that it has open, which no other process would see."""
        if self._identity() != self._file:
            raise Damage(self.folder, f"its {FILE_NAME} was emptied, removed or replaced while in use")

    def note_commit(self, last_batch: int) -> None:
        # The batch is stored, so a mark that lags must not make it seem to have failed.
        with suppress(OSError):
            if self._mark:
                os.pwrite(self._mark.fileno(), mark_for(last_batch), 0)

    def close(self) -> None:
        self._opened.close()


def explained(folder: Path, error: Exception) -> StoreError:
    if fault_of(error) is Fault.DAMAGED:
        return Damage(folder / FILE_NAME, "it holds bytes that SQLite cannot read")
    return FORMAT.explained(folder, error)


def lock_file(folder: Path, name: str) -> BinaryIO:
    """To be locked with `flock`, which lasts until it is closed or the process dies."""
    try:
        if not os.path.isdir(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(f"{folder}/{name}.lock", "ab", buffering=0, opener=open_private)
    except OSError as error:
        raise StoreError(f"{folder}: cannot use it as a data folder: {error.strerror}.") from None


def lock(folder: Path) -> BinaryIO:
    held = lock_file(folder, "service")
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        held.close()
        raise StoreError(f"{folder}: another service is using this data folder.") from None
    return held


def is_new(folder: Path) -> bool:
    """Version 1 wrote no mark, but its guards left their locks."""
    if (mark := _read_mark(folder)) is not None:
        return mark == _BEING_MADE and not (folder / FILE_NAME).exists()
    return not ((folder / FILE_NAME).exists() or any(folder.glob("turn-*.lock")))


def set_mark(folder: Path, last_batch: int | None) -> None:
    """Durably. None says that the database is being made or brought up to date, which a kill may interrupt."""
    draft = folder / f"{MARK_NAME}.new"
    with open(draft, "wb", opener=open_private) as file:
        file.write(_BEING_MADE if last_batch is None else mark_for(last_batch))
        file.flush()
        os.fsync(file.fileno())
    draft.rename(folder / MARK_NAME)
    directory = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def mark_for(last_batch: int) -> bytes:
    """Always of one length, so that it can be overwritten in place."""
    return b"%020d\n" % last_batch


def connect(folder: Path, may_write: bool) -> tuple[sqlite3.Connection, Damage | None]:
    """The database, and any damage to the folder as a whole that leaves it readable."""
    try:
        if not may_write:
            return _connect(folder, may_write)
        # Guards in several processes may all find the folder new.
        with lock_file(folder, "opening") as opening:
            fcntl.flock(opening, fcntl.LOCK_EX)
            return _connect(folder, may_write)
    except FAILURES as error:
        raise explained(folder, error) from None
    except OSError as error:
        raise StoreError(f"{folder}: cannot use it as a data folder: {error.strerror}.") from None


def _connect(folder: Path, may_write: bool) -> tuple[sqlite3.Connection, Damage | None]:
    path = folder / FILE_NAME
    if is_new(folder):
        if not may_write:
            raise StoreError(f"{folder}: not a data folder, as it has no {FILE_NAME}.")
        set_mark(folder, None)
    mark = _read_mark(folder)
    # SQLite would take an empty file for a new database, and throw away the write-ahead file beside it.
    if mark != _BEING_MADE and not (path.is_file() and path.stat().st_size):
        raise Damage(folder, f"it has been used, and its {FILE_NAME} is empty or gone")
    database = FORMAT.connect(path, may_write)
    try:
        if not FORMAT.version_of(database, path):
            if mark != _BEING_MADE or not may_write:
                raise Damage(folder, f"it has been used, and its {FILE_NAME} holds nothing")
            FORMAT.create(database)
        if FORMAT.version_of(database, path) == 1 and mark in (None, _BEING_MADE):
            if may_write:
                set_mark(folder, None)
            database, mark = to_version_2(database if may_write else _temporary_copy(database)), _BEING_MADE
        damage = None if mark == _BEING_MADE else _damage_by(mark, database, folder)
        if FORMAT.version_of(database, path) == 2:
            # A folder that is damaged is left as it is, since the files that it lacks may yet be put back.
            database = to_version_3(database if may_write and not damage else _temporary_copy(database))
        if mark == _BEING_MADE and may_write:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            set_mark(folder, last_batch(database))
        return database, damage
    except BaseException:
        database.close()
        raise


def _read_mark(folder: Path) -> bytes | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return (folder / MARK_NAME).read_bytes()
    return None


def _damage_by(mark: bytes | None, database: sqlite3.Connection, folder: Path) -> Damage | None:
    if mark is None or not mark.strip().isdigit():
        return Damage(folder, f"its {MARK_NAME} is gone or unreadable, so {FILE_NAME} may have been copied alone")
    if FORMAT.version_of(database, folder / FILE_NAME) == 1 or last_batch(database) < int(mark):
        return Damage(folder, f"its latest entries are missing, as when {FILE_NAME}-wal is left out of a copy")
    return None


def _temporary_copy(database: sqlite3.Connection) -> sqlite3.Connection:
    database.backup(copy := sqlite3.connect("", isolation_level=None, check_same_thread=False))
    database.close()
    return copy
