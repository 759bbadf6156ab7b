"""The outbox's SQLite file: its format, its lock, and what its faults mean to the user."""

import os
import sqlite3
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.privacy.cipher import MARK, Cipher
from teamwatch.store.sqlite import Format
from teamwatch.wording import printable, quote

ENCRYPTED_VERSION = 2
"""In this version, which a file then keeps, events' fields are encrypted."""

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
)
_FORMAT = Format(
    "an outbox",
    b"twob",
    ENCRYPTED_VERSION,
    _SCHEMA,
    timeout=0.5,
    layout=["page_size = 1024"],  # Each event rewrites a page.
    if_locked="another Agent has this outbox open. Close it, or give each its own",
    if_damaged="this file is damaged, or is no outbox. Move it away: the agent then starts its next boot, and what was"
    " not sent shows as a hole",
)


class OutboxFull(TeamwatchError):
    """The outbox is at its limit, or its disk is full. The event was not recorded, and took no number."""


def connect(path: Path, agent: str, cipher: Cipher) -> sqlite3.Connection:
    """Opens or makes the file, and holds its lock until the connection closes or the process dies."""
    db = _FORMAT.open(path, ("INSERT INTO owner VALUES (?)", [agent]))
    try:
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise TeamwatchError(f"{printable(str(path))}: {_FORMAT.if_damaged}.")
        if (owner := db.execute("SELECT agent FROM owner").fetchone()[0]) != agent:
            whose = f"this is the outbox of {quote(owner)}"
            raise TeamwatchError(f"{printable(str(path))}: {whose}. Give each agent its own.")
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


def is_encrypted(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == ENCRYPTED_VERSION)


def encrypt(db: sqlite3.Connection, cipher: Cipher) -> None:
    """Encrypts the events that are in it, and leaves no copy of them in free pages or the write-ahead file."""
    db.create_function("encrypted", 1, cipher.encrypt)
    db.execute("PRAGMA secure_delete = ON")
    with db:
        db.execute("BEGIN")
        for table in ("backlog", "history"):
            db.execute(f"UPDATE {table} SET fields = encrypted(fields)")
        db.execute(f"PRAGMA user_version = {ENCRYPTED_VERSION}")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def explained(path: Path, error: OSError | sqlite3.Error) -> TeamwatchError:
    failure = _FORMAT.explained(path, error)
    return OutboxFull(str(failure)) if failure.is_full else failure


def machine_run() -> str:
    """Differs once the machine has restarted. Where the system cannot tell, it differs every time."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return os.urandom(16).hex()
