"""A data folder's SQLite file and its locks: tells a used folder from a new one, and upgrades old formats."""

import fcntl
import json
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.remains import ANY_KIND, anything_before
from teamwatch.paths import open_private
from teamwatch.store.checksums import NAMES_SUM, Damage, chained, sum_of_names, with_checksum
from teamwatch.store.sqlite import FAILURES, Fault, Format, StoreError, fault_of

FILE_NAME = "evidence.db"
MARK_NAME = "evidence.mark"
"""Holds the id of the last batch. It is written after each commit, so it can lag but never lead."""
FORMAT_VERSION = 3
_BEING_MADE = b"being made\n"
# A new database starts as version 1 too, so that every folder comes by one path.
_VERSION_1 = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE missions (
    name TEXT PRIMARY KEY, received REAL NOT NULL, memo BLOB,
    policy_hash TEXT, status BLOB, report BLOB, warnings BLOB
);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, mission TEXT NOT NULL, received REAL NOT NULL,
    is_own INTEGER NOT NULL, lines BLOB NOT NULL, of_guard INTEGER NOT NULL
);
CREATE INDEX batches_by_mission ON batches (mission, id);
CREATE TABLE deliveries (id TEXT PRIMARY KEY, received REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE boots (mission TEXT, agent TEXT, nonce TEXT, boot INTEGER NOT NULL, PRIMARY KEY (mission, agent, nonce));
CREATE TABLE tiers (mission TEXT, sender TEXT, verdict BLOB NOT NULL, PRIMARY KEY (mission, sender));
CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, mission TEXT, change BLOB NOT NULL);
CREATE INDEX changes_by_mission ON changes (mission);
INSERT INTO settings VALUES ('id', lower(hex(randomblob(16))))
"""
_FORMAT = Format(
    "a teamwatch store",
    b"tmwE",
    FORMAT_VERSION,
    _VERSION_1.split(";"),
    timeout=30,
    pragmas=["secure_delete = ON"],
    layout=["auto_vacuum = INCREMENTAL"],
)
# The kept reports go, as version 1 cleared some rules that are now unknown.
_TO_VERSION_2 = """
ALTER TABLE batches ADD COLUMN checksum BLOB;
ALTER TABLE missions ADD COLUMN first INTEGER NOT NULL DEFAULT 0;
ALTER TABLE missions ADD COLUMN last INTEGER NOT NULL DEFAULT 0;
ALTER TABLE missions ADD COLUMN checksum BLOB NOT NULL DEFAULT x'';
CREATE TABLE snapshots (mission TEXT PRIMARY KEY, batch INTEGER, checksum BLOB, first INTEGER, body BLOB, seal BLOB);
UPDATE missions SET policy_hash = NULL, status = NULL, report = NULL, warnings = NULL;
UPDATE missions SET memo = with_checksum(memo) WHERE memo IS NOT NULL;
UPDATE settings SET value = with_checksum(value);
UPDATE tiers SET verdict = with_checksum(verdict);
UPDATE changes SET change = with_checksum(change);
PRAGMA user_version = 2
"""
# The kept reports go again, so that each mission is judged once more and fills the inbox.
_TO_VERSION_3 = """
CREATE TABLE approvals (id TEXT PRIMARY KEY, mission TEXT NOT NULL, open_until REAL NOT NULL);
CREATE INDEX approvals_by_mission ON approvals (mission);
CREATE INDEX open_approvals ON approvals (open_until);
CREATE TABLE kept (kind TEXT NOT NULL, time REAL NOT NULL, line BLOB NOT NULL);
CREATE INDEX kept_by_kind ON kept (kind, time);
CREATE TABLE shared_snapshot (batch INTEGER, deletions INTEGER, body BLOB, seal BLOB);
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, id TEXT NOT NULL, mission TEXT NOT NULL, at REAL NOT NULL,
    body BLOB NOT NULL, rule TEXT, severity INTEGER, state TEXT, agent TEXT, alert TEXT, total INTEGER,
    UNIQUE (id, kind)
);
CREATE INDEX inbox_by_time ON inbox (kind, at);
CREATE INDEX inbox_by_mission ON inbox (mission, kind, at);
CREATE INDEX inbox_by_state ON inbox (kind, state, severity, at) WHERE state IS NOT NULL;
CREATE INDEX inbox_by_alert ON inbox (alert, kind, at) WHERE alert IS NOT NULL;
UPDATE missions SET policy_hash = NULL, status = NULL, report = NULL, warnings = NULL;
PRAGMA user_version = 3
"""
DELETIONS = "deletions"
"""The setting that sums up what has been deleted. See `store/shared.py`."""
ALL_MISSIONS_LOCK = "turn-all"
"""A guard holds it while it decides an act that a rule of `scope: all` reads."""
STRIPES = 64
"""Missions are hashed onto this many locks, so that lock files do not pile up."""


def explained(folder: Path, error: Exception) -> StoreError:
    if fault_of(error) is Fault.DAMAGED:
        return Damage(folder / FILE_NAME, "it holds bytes that SQLite cannot read")
    return _FORMAT.explained(folder, error)


def lock_file(folder: Path, name: str) -> BinaryIO:
    """To be locked with `flock`, which lasts until it is closed or the process dies."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(folder / f"{name}.lock", "ab", opener=open_private)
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
    database = _FORMAT.connect(path, may_write)
    try:
        if not _FORMAT.version_of(database, path):
            if mark != _BEING_MADE or not may_write:
                raise Damage(folder, f"it has been used, and its {FILE_NAME} holds nothing")
            _FORMAT.create(database)
        if _FORMAT.version_of(database, path) == 1 and mark in (None, _BEING_MADE):
            if may_write:
                set_mark(folder, None)
            database, mark = _to_version_2(database if may_write else _temporary_copy(database)), _BEING_MADE
        damage = None if mark == _BEING_MADE else _damage_by(mark, database, folder)
        if _FORMAT.version_of(database, path) == 2:
            # A folder that is damaged is left as it is, since the files that it lacks may yet be put back.
            database = _to_version_3(database if may_write and not damage else _temporary_copy(database))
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


def last_batch(database: sqlite3.Connection) -> int:
    """Deleting a mission does not lower it."""
    [(last,)] = database.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'batches'")
    return last if isinstance(last, int) else 0


def _damage_by(mark: bytes | None, database: sqlite3.Connection, folder: Path) -> Damage | None:
    if mark is None or not mark.strip().isdigit():
        return Damage(folder, f"its {MARK_NAME} is gone or unreadable, so {FILE_NAME} may have been copied alone")
    if _FORMAT.version_of(database, folder / FILE_NAME) == 1 or last_batch(database) < int(mark):
        return Damage(folder, f"its latest entries are missing, as when {FILE_NAME}-wal is left out of a copy")
    return None


def _temporary_copy(database: sqlite3.Connection) -> sqlite3.Connection:
    database.backup(copy := sqlite3.connect("", isolation_level=None, check_same_thread=False))
    database.close()
    return copy


def _to_version_3(database: sqlite3.Connection) -> sqlite3.Connection:
    """Earlier versions kept nothing of a deleted mission, but its batches' numbers are missing, and bound its time."""
    run = database.execute
    run("BEGIN IMMEDIATE")
    for statement in _TO_VERSION_3.split(";"):
        run(statement)
    [(count, highest)], dropped = run("SELECT count(*), max(id) FROM batches"), dict[str, object]()
    if count != last_batch(database):
        after_gaps = "SELECT max(received) FROM batches WHERE id > 1 AND id - 1 NOT IN (SELECT id FROM batches)"
        [(until,)] = run(after_gaps) if highest == last_batch(database) else [(time.time(),)]
        dropped[ANY_KIND] = anything_before(until if isinstance(until, float) else time.time())
    deletions = json.dumps({"count": 0, "sum": 0, "dropped": dropped})
    run("INSERT INTO settings VALUES (?, ?)", (DELETIONS, with_checksum(deletions)))
    run("COMMIT")
    return database


def _to_version_2(database: sqlite3.Connection) -> sqlite3.Connection:
    database.create_function("with_checksum", 1, with_checksum)
    run = database.execute
    run("BEGIN IMMEDIATE")
    for statement in _TO_VERSION_2.split(";"):
        run(statement)
    names = [name for (name,) in run("SELECT name FROM missions")]
    run("INSERT INTO settings VALUES (?, ?)", (NAMES_SUM, with_checksum(str(sum_of_names(names)))))
    for name in names:
        ids, checksum = [id_ for (id_,) in run("SELECT id FROM batches WHERE mission = ? ORDER BY id", (name,))], b""
        for id_ in ids:
            [(*row, lines)] = run("SELECT received, is_own, of_guard, lines FROM batches WHERE id = ?", (id_,))
            checksum = chained(checksum, name, tuple(row), lines) if _is_readable(row, lines) else b"damaged"
            run("UPDATE batches SET checksum = ? WHERE id = ?", (checksum, id_))
        ends = min(ids, default=0), max(ids, default=0), checksum
        run("UPDATE missions SET first = ?, last = ?, checksum = ? WHERE name = ?", (*ends, name))
    run("COMMIT")
    return database


def _is_readable(row: list[object], lines: object) -> bool:
    """Damage that came before the checksums must not be sealed in as true. Only teamwatch's own lines can show it."""
    _, is_own, of_guard = row
    if not isinstance(lines, bytes):
        return False
    try:
        decoded = (decode_json(line.decode()) for line in lines.split(b"\n") if is_own or of_guard)
        return all(isinstance(line, dict) and {"agent", "kind"} <= line.keys() for line in decoded)
    except ValueError:
        return False


def lock_name(mission: str | None) -> str:
    """Of the lock that a guard holds while it decides in the mission. Guards of older versions use the same names."""
    return f"turn-{crc32((mission or '').encode()) % STRIPES}"


def is_idle(folder: Path, lock: str) -> bool:
    """Whether every act that was stamped under this lock, before this call, is by now stored or refused."""
    with lock_file(folder, lock) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def wait_for_guards(folder: Path) -> None:
    """Until every act that was stamped before this call is stored or refused."""
    for path in folder.glob("turn-*.lock"):
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
