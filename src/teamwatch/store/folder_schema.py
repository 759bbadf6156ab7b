"""The record's tables in SQLite, and the upgrades of older formats."""

import json
import sqlite3
import time

from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.remains import ANY_KIND, anything_before
from teamwatch.store.checksums import NAMES_SUM, chained, sum_of_names, with_checksum
from teamwatch.store.sqlite import Format

FORMAT_VERSION = 3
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
FORMAT = Format(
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
CREATE TABLE snapshots_of_judges (
    mission TEXT, batch INTEGER, checksum BLOB, first INTEGER, received REAL, final_before INTEGER, body BLOB,
    seal BLOB, PRIMARY KEY (mission, batch)
);
CREATE TABLE answers (id TEXT PRIMARY KEY, mission TEXT NOT NULL, at REAL NOT NULL, answer BLOB NOT NULL) WITHOUT ROWID;
CREATE INDEX deliveries_by_age ON deliveries (received);
ALTER TABLE missions ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE missions ADD COLUMN tier_revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE missions ADD COLUMN judged INTEGER NOT NULL DEFAULT -1;
ALTER TABLE missions ADD COLUMN due REAL;
ALTER TABLE missions ADD COLUMN feedback BLOB;
ALTER TABLE missions ADD COLUMN review REAL DEFAULT 0;
ALTER TABLE missions ADD COLUMN expired INTEGER;
CREATE INDEX missions_by_revision ON missions (revision);
CREATE INDEX missions_by_review ON missions (review) WHERE review IS NOT NULL;
UPDATE missions SET policy_hash = NULL, status = NULL, report = NULL, warnings = NULL;
PRAGMA user_version = 3
"""
DELETIONS = "deletions"
"""The setting that sums up what has been deleted. See `store/shared.py`."""
COUNTERS = ("batches", "changes", "revision", "deletions", "policy")
"""Each only rises. The revision rises whenever a mission is added to, and the last two tell services to look again."""


def last_batch(database: sqlite3.Connection) -> int:
    """Deleting a mission does not lower it."""
    [(last,)] = database.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'batches'")
    return last if isinstance(last, int) else 0


def to_version_3(database: sqlite3.Connection) -> sqlite3.Connection:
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
    for name in set(COUNTERS).difference(name for (name,) in run("SELECT name FROM sqlite_sequence").fetchall()):
        run("INSERT INTO sqlite_sequence VALUES (?, 0)", (name,))
    run("COMMIT")
    return database


def to_version_2(database: sqlite3.Connection) -> sqlite3.Connection:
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
