"""How each of our SQLite files is opened: kept private, recognised, versioned and locked, with faults in words."""

import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.wording import printable

FAILURES = (sqlite3.Error, UnicodeDecodeError)
"""What sqlite3 raises. The second is raised when an error's message quotes a damaged schema."""


class StoreError(TeamwatchError):
    """A file of evidence cannot be read or written."""

    def __init__(self, message: str, is_full: bool = False) -> None:
        super().__init__(message)
        self.is_full = is_full


class Fault(Enum):
    FULL = auto()
    LOCKED = auto()
    DAMAGED = auto()
    OTHER = auto()


_FAULTS = {
    sqlite3.SQLITE_FULL: Fault.FULL,
    sqlite3.SQLITE_IOERR_WRITE: Fault.FULL,
    sqlite3.SQLITE_BUSY: Fault.LOCKED,
    sqlite3.SQLITE_LOCKED: Fault.LOCKED,
    sqlite3.SQLITE_CORRUPT: Fault.DAMAGED,
    sqlite3.SQLITE_NOTADB: Fault.DAMAGED,
}


def fault_of(error: Exception) -> Fault:
    if (code := getattr(error, "sqlite_errorcode", None)) is None:
        # Text that is no longer UTF-8 fails in Python, and so has no code.
        return Fault.DAMAGED if isinstance(error, sqlite3.OperationalError | UnicodeError) else Fault.OTHER
    return _FAULTS.get(code) or _FAULTS.get(code & 0xFF, Fault.OTHER)


@dataclass(frozen=True)
class Format:
    """One kind of file. All use a write-ahead log, and sync each commit until they say otherwise."""

    name: str
    """For messages, with its article."""
    application_id: bytes
    newest_version: int
    schema: Sequence[str]
    """The statements that make version 1."""
    timeout: float
    """How many seconds to wait for a lock."""
    pragmas: Sequence[str] = ()
    """For each connection, before the file is first read."""
    layout: Sequence[str] = ()
    """Pragmas for a new file, which have no effect once it has a table."""
    if_locked: str = ""
    """Given for a file that one connection keeps locked until it closes: what to tell the next."""
    if_damaged: str = "this file is damaged"

    def open(self, path: Path, *first_rows: tuple[str, Sequence[object]]) -> sqlite3.Connection:
        """Opens the file, or makes it with the rows that these statements insert."""
        try:
            database = self.connect(path)
            try:
                if not self.version_of(database, path):
                    self.create(database, *first_rows)
                elif self.if_locked:
                    database.executescript("PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE; COMMIT;")
            except BaseException:
                database.close()
                raise
        except (OSError, *FAILURES) as error:
            raise self.explained(path, error) from None
        return database

    def connect(self, path: Path, may_write: bool = True) -> sqlite3.Connection:
        """It begins no transaction by itself, and one thread at a time may use it."""
        if may_write:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _make_private(path)
        address = f"{path.absolute().as_uri()}?mode={'rw' if may_write else 'ro'}"
        database = sqlite3.connect(address, self.timeout, isolation_level=None, check_same_thread=False, uri=True)
        try:
            for pragma in (*["locking_mode = EXCLUSIVE"] * bool(self.if_locked), "synchronous = FULL", *self.pragmas):
                database.execute(f"PRAGMA {pragma}")
        except BaseException:
            database.close()
            raise
        return database

    def version_of(self, database: sqlite3.Connection, path: Path) -> int:
        """0 if it is empty. A file of another kind, or of a newer version, raises and is left as it is."""
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            return 0
        [(application, version)] = database.execute("SELECT * FROM pragma_application_id, pragma_user_version")
        if application != int.from_bytes(self.application_id) or version < 1:
            raise StoreError(f"{printable(str(path))}: not {self.name}.")
        if version > self.newest_version:
            versions = f"its format is version {version}, and this one reads up to {self.newest_version}"
            raise StoreError(f"{printable(str(path))}: written by a newer teamwatch: {versions}.")
        return int(version)

    def create(self, database: sqlite3.Connection, *first_rows: tuple[str, Sequence[object]]) -> None:
        """In one transaction, so that a kill leaves the file empty or whole."""
        for pragma in (*self.layout, "journal_mode = WAL"):
            database.execute(f"PRAGMA {pragma}").fetchall()
        marks = f"PRAGMA application_id = {int.from_bytes(self.application_id)}", "PRAGMA user_version = 1"
        with database:
            for statement in ("BEGIN EXCLUSIVE", *self.schema, *marks):
                database.execute(statement)
            for statement, values in first_rows:
                database.execute(statement, values)

    def explained(self, path: Path, error: Exception) -> StoreError:
        fault = fault_of(error)
        known = {Fault.FULL: "the disk is full", Fault.LOCKED: self.if_locked, Fault.DAMAGED: self.if_damaged}
        cause = known.get(fault) or f"cannot be used as {self.name}: {getattr(error, 'strerror', None) or error}"
        return StoreError(f"{printable(str(path))}: {cause}.", fault is Fault.FULL)


def _make_private(path: Path) -> None:
    """Before SQLite opens it. It gives the database's mode to the files that it adds beside it.

    A database that exists is not opened here, since closing it would drop this process's locks on it.
    """
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    for file in (path, *(path.with_name(f"{path.name}-{part}") for part in ("wal", "shm", "journal"))):
        try:
            if file.stat().st_mode & 0o077:
                file.chmod(0o600)
        except FileNotFoundError:
            continue
