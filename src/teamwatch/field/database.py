"""A gateway's one SQLite file, which holds its spool and the evidence that it judges."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.paths import make_database_private, resolved
from teamwatch.privacy.cipher import Cipher

VERSION = 2
"""Version 1 differs only in that no body is encrypted."""
APPLICATION_ID = int.from_bytes(b"TWgw")

_SCHEMA = (
    "CREATE TABLE identity (id TEXT NOT NULL)",
    # AUTOINCREMENT, as a row's id goes into a lasting id, and is the judge's cursor.
    """CREATE TABLE spool (id INTEGER PRIMARY KEY AUTOINCREMENT, lane TEXT NOT NULL, digest BLOB NOT NULL UNIQUE,
        body BLOB NOT NULL)""",
    "CREATE INDEX spool_by_lane ON spool (lane, id)",
    "CREATE TABLE under_way (lane TEXT PRIMARY KEY, last INTEGER NOT NULL)",
    """CREATE TABLE evidence (id INTEGER PRIMARY KEY AUTOINCREMENT, mission TEXT NOT NULL, agent TEXT NOT NULL,
        received REAL NOT NULL, digest BLOB NOT NULL, line BLOB NOT NULL, UNIQUE (mission, digest))""",
    "CREATE TABLE rosters (mission TEXT PRIMARY KEY, names TEXT NOT NULL)",
    "CREATE TABLE finished (mission TEXT, agent TEXT, time REAL NOT NULL, PRIMARY KEY (mission, agent))",
)


class Database:
    def __init__(self, folder: Path, encrypts: bool = False) -> None:
        self.path = folder / "gateway.sqlite"
        self.cipher = Cipher(self.path, encrypts)
        try:
            file = resolved(self.path)
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            make_database_private(file)
            self._connection = sqlite3.connect(file, isolation_level=None, timeout=1)
            self.execute = self._connection.execute
            self._prepare()
        except OSError as error:
            raise TeamwatchError(f"{folder}: cannot use this folder: {error.strerror}.") from None
        except sqlite3.Error as error:
            is_locked = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise TeamwatchError(f"{self.path}: {'another gateway is using it' if is_locked else error}.") from None
        self.id: str = self.execute("SELECT id FROM identity").fetchone()[0]

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[None]:
        """Any commit survives a kill. One with `sync` survives a power cut too, with all before it."""
        self.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        with self._connection:
            self.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._connection.close()

    def _prepare(self) -> None:
        self.execute("PRAGMA locking_mode = EXCLUSIVE")
        owner, version = (self.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version"))
        is_new = not self.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not is_new and owner != APPLICATION_ID:
            raise TeamwatchError(f"{self.path}: not a gateway's file.")
        if version > VERSION:
            raise TeamwatchError(f"{self.path}: written by a newer teamwatch (format {version}; this reads {VERSION}).")
        self.execute("PRAGMA journal_mode = WAL")
        with self.transaction(sync=True):
            if is_new:
                for statement in _SCHEMA:
                    self.execute(statement)
                self.execute("INSERT INTO identity VALUES (?)", (secrets.token_hex(8),))
                self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.execute(f"PRAGMA user_version = {VERSION}")
