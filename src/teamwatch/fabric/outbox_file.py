"""The outbox's SQLite file: its format, its lock, and what its faults mean to the user."""

import os
import sqlite3
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.paths import make_database_private
from teamwatch.privacy.cipher import MARK, Cipher
from teamwatch.wording import printable, quote

APPLICATION_ID = int.from_bytes(b"twob")
FORMAT, ENCRYPTED_FORMAT = 1, 2
"""In the second, which a file then keeps, events' fields are encrypted."""

_EVENT = "(stream INTEGER, seq INTEGER, time INTEGER, kind TEXT, fields BLOB, PRIMARY KEY (stream, seq)) WITHOUT ROWID"
_SCHEMA = (
    "CREATE TABLE owner (agent TEXT NOT NULL)",
    # `seq`, `time` and `counts` lag behind the rows of `backlog`, so that an event costs one write.
    # `unsynced_on` names the run of the machine in whose memory some of the stream's events may still lie.
    """CREATE TABLE streams (
        id INTEGER PRIMARY KEY, mission TEXT, nonce TEXT NOT NULL, boot INTEGER,
        seq INTEGER DEFAULT 0, time INTEGER NOT NULL, ended INTEGER DEFAULT 0, end_stored INTEGER DEFAULT 0,
        verdict_time INTEGER NOT NULL, verdict BLOB, counts BLOB DEFAULT '{}', unsynced_on TEXT)""",
    f"CREATE TABLE backlog {_EVENT}",
    f"CREATE TABLE history {_EVENT}",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class OutboxFull(TeamwatchError):
    """The outbox is at its limit, or its disk is full. The event was not recorded, and took no number."""


def connect(path: Path, agent: str, cipher: Cipher) -> sqlite3.Connection:
    """Opens or makes the file, and holds its lock until the connection closes or the process dies."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        make_database_private(path)
        db = sqlite3.connect(path, timeout=0.5, isolation_level=None, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        raise explained(path, error) from None
    try:
        _claim(db, path, agent)
        for table in ("backlog", "history"):
            # Better to fail now than at each try to send.
            query = f"SELECT fields FROM {table} WHERE substr(fields, 1, ?) = ? LIMIT 1"
            for (fields,) in db.execute(query, (len(MARK), MARK)).fetchall():
                cipher.decrypt(fields)
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.Error):
            raise explained(path, error) from None
        raise
    return db


def _claim(db: sqlite3.Connection, path: Path, agent: str) -> None:
    shown = printable(str(path))
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    is_new = not db.execute("SELECT 1 FROM sqlite_master").fetchall()
    if not is_new:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise TeamwatchError(f"{shown}: this database is not an outbox.")
        if db.execute("PRAGMA user_version").fetchone()[0] not in (FORMAT, ENCRYPTED_FORMAT):
            raise TeamwatchError(f"{shown}: this outbox was written by a newer teamwatch.")
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise _damaged(shown)
        if (owner := db.execute("SELECT agent FROM owner").fetchone()[0]) != agent:
            raise TeamwatchError(f"{shown}: this is the outbox of {quote(owner)}. Give each agent its own.")
    # Each event rewrites a page. This has no effect on a file that exists.
    db.execute("PRAGMA page_size = 1024")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("BEGIN EXCLUSIVE")
    if is_new:
        for statement in _SCHEMA:
            db.execute(statement)
        db.execute("INSERT INTO owner VALUES (?)", (agent,))
    db.execute("COMMIT")


def is_encrypted(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == ENCRYPTED_FORMAT)


def encrypt(db: sqlite3.Connection, cipher: Cipher) -> None:
    """Encrypts the events that are in it, and leaves no copy of them in free pages or the write-ahead file."""
    db.create_function("encrypted", 1, cipher.encrypt)
    db.execute("PRAGMA secure_delete = ON")
    with db:
        db.execute("BEGIN")
        for table in ("backlog", "history"):
            db.execute(f"UPDATE {table} SET fields = encrypted(fields)")
        db.execute(f"PRAGMA user_version = {ENCRYPTED_FORMAT}")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def explained(path: Path, error: OSError | sqlite3.Error) -> TeamwatchError:
    shown, name = printable(str(path)), getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_FULL":
        return OutboxFull(f"{shown}: the outbox's disk is full.")
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return TeamwatchError(f"{shown}: another Agent has this outbox open. Close it, or give each its own.")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return _damaged(shown)
    return TeamwatchError(f"{shown}: the outbox cannot be used: {getattr(error, 'strerror', None) or error}.")


def _damaged(shown: str) -> TeamwatchError:
    remedy = "Move it away: the agent then starts its next boot, and what was not sent shows as a hole"
    return TeamwatchError(f"{shown}: this file is damaged, or is no outbox. {remedy}.")


def machine_run() -> str:
    """Differs once the machine has restarted. Where the system cannot tell, it differs every time."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return os.urandom(16).hex()
