"""The record's tables in PostgreSQL. They are those of a data folder, and take the same statements."""

import json
import secrets

from teamwatch.store.checksums import NAMES_SUM, with_checksum
from teamwatch.store.database import Database
from teamwatch.store.folder_schema import COUNTERS, DELETIONS, FORMAT_VERSION
from teamwatch.store.sqlite import StoreError

SCHEMA = "teamwatch"
# `rowid` is the name under which SQLite numbers any table's rows. Since no index has a batch's `id` alone, the planner
# cannot choose to look for one mission's batches among those of all.
_TABLES = f"""
CREATE SCHEMA IF NOT EXISTS {SCHEMA};
CREATE TABLE format (version INTEGER NOT NULL);
INSERT INTO format VALUES ({FORMAT_VERSION});
CREATE TABLE counters (name TEXT PRIMARY KEY, seq BIGINT NOT NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value BYTEA NOT NULL, rowid BIGINT GENERATED ALWAYS AS IDENTITY);
CREATE TABLE missions (
    name TEXT PRIMARY KEY, received FLOAT8 NOT NULL, memo BYTEA,
    policy_hash TEXT, status BYTEA, report BYTEA, warnings BYTEA,
    first BIGINT NOT NULL DEFAULT 0, last BIGINT NOT NULL DEFAULT 0, checksum BYTEA NOT NULL DEFAULT '',
    revision BIGINT NOT NULL DEFAULT 0, tier_revision BIGINT NOT NULL DEFAULT 0, judged BIGINT NOT NULL DEFAULT -1,
    due FLOAT8, feedback BYTEA, review FLOAT8 DEFAULT 0, expired BIGINT
);
CREATE INDEX missions_by_revision ON missions (revision);
CREATE INDEX missions_by_review ON missions (review) WHERE review IS NOT NULL;
CREATE TABLE batches (
    id BIGINT, mission TEXT, received FLOAT8 NOT NULL, is_own INTEGER NOT NULL, lines BYTEA NOT NULL,
    of_guard INTEGER NOT NULL, checksum BYTEA, rowid BIGINT GENERATED ALWAYS AS (id) STORED UNIQUE,
    PRIMARY KEY (mission, id)
);
CREATE TABLE deliveries (id TEXT PRIMARY KEY, received FLOAT8 NOT NULL);
CREATE INDEX deliveries_by_age ON deliveries (received);
CREATE TABLE answers (id TEXT PRIMARY KEY, mission TEXT NOT NULL, at FLOAT8 NOT NULL, answer BYTEA NOT NULL);
CREATE TABLE boots (mission TEXT, agent TEXT, nonce TEXT, boot BIGINT NOT NULL, PRIMARY KEY (mission, agent, nonce));
CREATE TABLE tiers (mission TEXT, sender TEXT, verdict BYTEA NOT NULL, PRIMARY KEY (mission, sender));
CREATE TABLE changes (id BIGINT PRIMARY KEY, mission TEXT, change BYTEA NOT NULL);
CREATE INDEX changes_by_mission ON changes (mission);
CREATE TABLE snapshots (mission TEXT PRIMARY KEY, batch BIGINT, checksum BYTEA, first BIGINT, body BYTEA, seal BYTEA);
CREATE TABLE snapshots_of_judges (
    mission TEXT, batch BIGINT, checksum BYTEA, first BIGINT, received FLOAT8, final_before BIGINT, body BYTEA,
    seal BYTEA, PRIMARY KEY (mission, batch)
);
CREATE TABLE approvals (id TEXT PRIMARY KEY, mission TEXT NOT NULL, open_until FLOAT8 NOT NULL);
CREATE INDEX approvals_by_mission ON approvals (mission);
CREATE INDEX open_approvals ON approvals (open_until);
CREATE TABLE kept (kind TEXT NOT NULL, time FLOAT8 NOT NULL, line BYTEA NOT NULL);
CREATE INDEX kept_by_kind ON kept (kind, time);
CREATE TABLE shared_snapshot (batch BIGINT, deletions BIGINT, body BYTEA, seal BYTEA);
CREATE TABLE inbox (
    number BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, kind TEXT NOT NULL, id TEXT NOT NULL,
    mission TEXT NOT NULL, at FLOAT8 NOT NULL, body BYTEA NOT NULL, rule TEXT, severity INTEGER, state TEXT,
    agent TEXT, alert TEXT, total INTEGER, UNIQUE (id, kind)
);
CREATE INDEX inbox_by_time ON inbox (kind, at, number);
CREATE INDEX inbox_by_mission ON inbox (mission, kind, at, number);
CREATE INDEX inbox_by_state ON inbox (kind, state, severity, at, number) WHERE state IS NOT NULL;
CREATE INDEX inbox_by_alert ON inbox (alert, kind, at, number) WHERE alert IS NOT NULL;
CREATE TABLE traces (id TEXT PRIMARY KEY, heard FLOAT8 NOT NULL, due FLOAT8, told BYTEA, is_kept INTEGER NOT NULL);
CREATE INDEX traces_by_due ON traces (due) WHERE due IS NOT NULL;
CREATE INDEX traces_by_age ON traces (is_kept, heard);
CREATE TABLE spans (trace TEXT, id TEXT, span BYTEA, PRIMARY KEY (trace, id));
CREATE TABLE parcels (
    id TEXT PRIMARY KEY, mission TEXT NOT NULL, body BYTEA NOT NULL, roster BYTEA NOT NULL, due FLOAT8,
    rowid BIGINT GENERATED ALWAYS AS IDENTITY
)
""".replace(" TEXT", ' TEXT COLLATE "C"')
_PRESENT = f"SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace WHERE nspname = '{SCHEMA}'"


def prepare(database: Database) -> None:
    """Makes the tables if there are none. A record of a newer version raises, and is left as it is."""
    if database.run("SHOW server_encoding") != [("UTF8",)]:
        raise StoreError(f"{database.where}: the database's encoding must be UTF8.")
    if not database.run(_PRESENT) and database.may_write:
        # Several replicas may all find the database new.
        with database.transaction():
            if not database.run(_PRESENT):
                _create(database)
    if ("format",) not in database.run(_PRESENT):
        raise StoreError(f"{database.where}: it holds no teamwatch record, which would be in the schema `{SCHEMA}`.")
    if (version := database.run("SELECT max(version) FROM format")[0][0]) != FORMAT_VERSION:
        versions = f"its format is version {version}, and this one reads up to {FORMAT_VERSION}"
        raise StoreError(f"{database.where}: written by a newer teamwatch: {versions}.")


def _create(database: Database) -> None:
    has_schema = database.run(f"SELECT 1 FROM pg_namespace WHERE nspname = '{SCHEMA}'")
    # Even with IF NOT EXISTS, making a schema needs a right that its owner may lack.
    database.run(_TABLES.partition(";")[2] if has_schema else _TABLES)
    database.run_with_rows("INSERT INTO counters VALUES ...", [(name, 0) for name in COUNTERS])
    deletions = json.dumps({"count": 0, "sum": 0, "dropped": {}})
    settings = {"id": secrets.token_hex(16), NAMES_SUM: "0", DELETIONS: deletions}
    rows = [(name, with_checksum(value)) for name, value in settings.items()]
    database.run_with_rows("INSERT INTO settings (name, value) VALUES ...", rows)
