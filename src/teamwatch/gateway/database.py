"""A gateway's one SQLite file, which holds its spool and the evidence that it judges."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from teamwatch.paths import resolved
from teamwatch.privacy.cipher import Cipher
from teamwatch.store.sqlite import Format

VERSION = 2
"""Version 1 differs only in that no body is encrypted."""

_SCHEMA = (
    "CREATE TABLE identity (id TEXT NOT NULL)",
    # `lane` is the channel, under the column name that existing files have.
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
_FORMAT = Format("a gateway's file", b"TWgw", VERSION, _SCHEMA, timeout=1, if_locked="another gateway is using it")


class Database:
    def __init__(self, folder: Path, encrypts: bool = False) -> None:
        self.path = folder / "gateway.sqlite"
        self.cipher = Cipher(self.path, encrypts)
        identity = "INSERT INTO identity VALUES (?)", [secrets.token_hex(8)]
        self._connection = _FORMAT.open(resolved(self.path), identity)
        self.execute = self._connection.execute
        try:
            self.execute(f"PRAGMA user_version = {VERSION}")
            self.id: str = self.execute("SELECT id FROM identity").fetchone()[0]
        except sqlite3.Error as error:
            self.close()
            raise _FORMAT.explained(self.path, error) from None

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[None]:
        """Any commit survives a kill. One with `sync` survives a power cut too, with all before it."""
        self.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        with self._connection:
            self.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._connection.close()
