"""The evidence of a squad's running missions, kept so that its gateway can go on judging after a restart."""

import json
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

from teamwatch.gateway.database import Database

FINISHED_FOR = 30 * 86400
"""How long to remember whose evidence was dropped, so that a late repeat does not reopen a settled mission."""


class Entry(NamedTuple):
    id: int
    mission: str | None
    received: float
    line: bytes


class Archive:
    """Missions are keyed by their JSON, since one may have no name."""

    def __init__(self, database: Database, limit: int) -> None:
        self._database, self._execute, self._limit = database, database.execute, limit
        self.recount()

    def recount(self) -> None:
        self._used: int = self._execute("SELECT coalesce(sum(length(line)), 0) FROM evidence").fetchone()[0]

    def add(self, mission: str | None, agent: str, lines: Iterable[bytes], received: float) -> bool:
        """Inside a transaction. False if it is full. What is left out is a hole, and so never an all-clear."""
        key = json.dumps(mission)
        if self._execute("SELECT 1 FROM finished WHERE mission = ? AND agent = ?", (key, agent)).fetchone():
            return True
        insert = "INSERT OR IGNORE INTO evidence (mission, agent, received, digest, line) VALUES (?, ?, ?, ?, ?)"
        for line in lines:
            if self._used + len(line) > self._limit:
                return False
            digest = blake2b(line, digest_size=16).digest()
            self._used += len(line) * self._execute(insert, (key, agent, received, digest, line)).rowcount
        return True

    def after(self, position: int, most: int) -> list[Entry]:
        query = "SELECT id, mission, received, line FROM evidence WHERE id > ? ORDER BY id LIMIT ?"
        return [Entry(id, json.loads(key), *rest) for id, key, *rest in self._execute(query, (position, most))]

    def has_more(self, mission: str | None, position: int) -> bool:
        query = "SELECT 1 FROM evidence WHERE mission = ? AND id > ?"
        return bool(self._execute(query, (json.dumps(mission), position)).fetchone())

    def roster(self, mission: str | None) -> list[str] | None:
        row = self._execute("SELECT names FROM rosters WHERE mission = ?", (json.dumps(mission),)).fetchone()
        return json.loads(row[0]) if row else None

    def keep_roster(self, mission: str | None, names: Sequence[str]) -> None:
        with self._database.transaction(sync=False):
            self._execute("REPLACE INTO rosters VALUES (?, ?)", (json.dumps(mission), json.dumps(names)))

    def drop(self, mission: str | None, now: float, is_settled: bool) -> None:
        key = json.dumps(mission)
        with self._database.transaction(sync=False):
            (size,) = self._execute("SELECT total(length(line)) FROM evidence WHERE mission = ?", (key,)).fetchone()
            if is_settled:
                agents = "SELECT DISTINCT mission, agent, ? FROM evidence WHERE mission = ?"
                self._execute(f"REPLACE INTO finished {agents}", (now, key))
            self._execute("DELETE FROM finished WHERE time < ?", (now - FINISHED_FOR,))
            self._execute("DELETE FROM evidence WHERE mission = ?", (key,))
            self._execute("DELETE FROM rosters WHERE mission = ?", (key,))
        self._used -= int(size)
