"""The record's side of `--keep`: which missions are due, replacing their first batches, and dropping old rows.

- `missions.review` is the time of receipt from which a mission has something to expire. A *dormant* mission has none:
  it is only a summary, and is left out of every list until it is added to.
- `missions.expired` is the stamp before which its evidence is final.
- `snapshots_of_judges` has summaries that replace nothing. They are a cache, from which a service replays a mission.
"""

import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from hashlib import sha256
from itertools import pairwise
from math import inf
from typing import Any

import msgspec

from teamwatch.store.chains import AS_SUMMARY, Batch, Chains, Position, packed_summary
from teamwatch.store.checksums import checked
from teamwatch.store.database import Database

MOST_ROWS = 500
"""Of one table in one transaction, which holds up every other writer."""


class _Dated(msgspec.Struct):
    at: float | None = None
    time: float | None = None


class Expiry:
    def __init__(self, database: Database, run: Callable[..., list[Any]], chains: Chains) -> None:
        self._database, self._run, self._chains = database, run, chains

    def due(self, cutoff: float, most: int) -> list[str | None]:
        rows = self._run("SELECT name FROM missions WHERE review < ? ORDER BY review LIMIT ?", cutoff, most)
        return [name or None for (name,) in rows]

    def set_review(self, mission: str | None, review: float) -> None:
        self._run("UPDATE missions SET review = ? WHERE name = ?", review, mission or "")

    def make_dormant(self, mission: str | None) -> None:
        """Its status and report follow from its summary, and would take more room than that."""
        dropped = "policy_hash = NULL, status = NULL, report = NULL, warnings = NULL, due = NULL"
        self._run(f"UPDATE missions SET review = NULL, {dropped} WHERE name = ?", mission or "")

    def is_dormant(self, mission: str | None) -> bool:
        return bool(self._run("SELECT 1 FROM missions WHERE name = ? AND review IS NULL", mission or ""))

    def expired_before(self, mission: str | None) -> float:
        rows = self._run("SELECT expired FROM missions WHERE name = ?", mission or "")
        return rows[0][0] if rows and isinstance(rows[0][0], int) else -inf

    def first_receipt(self, mission: str | None) -> float | None:
        """Of the batches that no summary has replaced."""
        select = f"SELECT received FROM batches WHERE mission = ? AND is_own < {AS_SUMMARY} ORDER BY id LIMIT 1"
        rows = self._run(select, mission or "")
        return rows[0][0] if rows and isinstance(rows[0][0], float) else None

    def replace_batches(self, mission: str | None, last: Batch, summary: bytes, before: int) -> None:
        """In a transaction: puts a summary in place of the mission's batches up to and with `last`."""
        name, number = mission or "", last.position.batch
        self._run("DELETE FROM batches WHERE mission = ? AND id < ?", name, number)
        update = "UPDATE batches SET is_own = ?, of_guard = ?, lines = ? WHERE mission = ? AND id = ?"
        self._run(update, *packed_summary(name, last, summary), name, number)
        self._run("UPDATE missions SET expired = ? WHERE name = ?", before, name)
        self._run("DELETE FROM snapshots WHERE mission = ? AND batch <= ?", name, number)
        outdated = "batch <= ? OR final_before < ?"
        self._run(f"DELETE FROM snapshots_of_judges WHERE mission = ? AND ({outdated})", name, number, before)
        self._chains.forget_ends()

    def has_unresolved_alerts(self, mission: str | None) -> bool:
        select = "SELECT 1 FROM inbox WHERE mission = ? AND kind = 'alert' AND state <> 'resolved' LIMIT 1"
        return bool(self._run(select, mission or ""))

    def drop_blocked(self, mission: str | None, before: float, requests: Sequence[str]) -> None:
        """The refusals and requests for approval that were made before then, and the index of these requests."""
        delete = "DELETE FROM inbox WHERE mission = ? AND kind IN ('refusal', 'approval') AND at < ?"
        self._run(delete, mission or "", before)
        for request in requests:
            self._run("DELETE FROM approvals WHERE id = ?", request)

    def drop_resolved(self, mission: str | None, archived: Callable[[str], float]) -> None:
        """Resolved alerts' incidents that can never be found again, and each such alert that has no others.

        `archived` gives, for a rule, the time in seconds before which its triggers are judged no more.
        """
        select = "SELECT id, rule FROM inbox WHERE mission = ? AND kind = 'alert' AND state = 'resolved'"
        for alert, rule in self._run(select, mission or ""):
            of_alert = "FROM inbox WHERE alert = ? AND kind = 'incident'"
            rows = self._run(f"SELECT id, body {of_alert} ORDER BY at LIMIT {10 * MOST_ROWS}", alert)
            for name, body in rows:
                if (time := _dated(body).time) is not None and time < archived(rule):
                    self._run("DELETE FROM inbox WHERE id = ? AND kind = 'incident'", name)
            if not self._run(f"SELECT 1 {of_alert} LIMIT 1", alert):
                self._run("DELETE FROM inbox WHERE id = ? AND kind = 'alert'", alert)

    def drop_changes(self, before: float) -> bool:
        """Some of those that were announced before then. Returns whether more may be left."""
        if not self._older_changes(before, 1):
            return False
        old = self._older_changes(before, MOST_ROWS)
        self._run("DELETE FROM changes WHERE id <= ?", max(old, default=0))
        return len(old) == MOST_ROWS

    def _older_changes(self, before: float, most: int) -> list[int]:
        old = []
        for number, change in self._run("SELECT id, change FROM changes ORDER BY id LIMIT ?", most):
            if (_dated(change).at or -inf) >= before:
                break
            old.append(number)
        return old

    def snapshots(self, mission: str | None, maker: str, up_to: float) -> Iterator[Batch]:
        """Each as a batch at its position, the latest first. Any that is damaged or of another maker is left out."""
        name, where = mission or "", "FROM snapshots_of_judges WHERE mission = ?"
        for number, before in self._run(f"SELECT batch, final_before {where} ORDER BY batch DESC", name):
            select = f"SELECT batch, checksum, first, received, body, seal {where} AND batch = ?"
            for *place, received, body, seal in self._run(select, name, number) if _at_most(before, up_to) else ():
                if isinstance(body, bytes) and seal == _seal(name, maker, (*place, received), body):
                    yield Batch(received, True, [zlib.decompress(body)], position=Position(*place))

    def add_snapshot(self, mission: str | None, maker: str, summary: Batch, before: int) -> None:
        """In a transaction. It does nothing if the mission has been deleted, or has expired past it."""
        name, place, body = (
            mission or "",
            (*summary.position, float(summary.received)),
            zlib.compress(summary.lines[0], 1),
        )
        is_there = "SELECT 1 FROM missions WHERE name = ? AND first = ? AND coalesce(expired, ?) <= ?"
        if not self._run(is_there, name, summary.position.first, before, before):
            return
        where = "FROM snapshots_of_judges WHERE mission = ?"
        self._run(f"DELETE {where} AND (batch >= ? OR final_before >= ?)", name, summary.position.batch, before)
        insert = "INSERT INTO snapshots_of_judges VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._run(insert, name, *place, before, body, _seal(name, maker, place, body))
        saved = self._run(f"SELECT final_before, batch {where} ORDER BY batch DESC", name)
        for number in _crowded([(at, number) for at, number in saved if isinstance(at, int)]):
            self._run(f"DELETE {where} AND batch = ?", name, number)


def _crowded(latest_first: Sequence[tuple[int, int]]) -> Collection[int]:
    """Those that can go, so that a replay still starts at most twice as far back as it must."""
    crowded, latest = [], latest_first[0][0]
    kept = latest
    for (time, number), (earlier, _) in pairwise(latest_first[1:]):
        if kept - earlier <= latest - kept:
            crowded.append(number)
        else:
            kept = time
    return crowded


def _at_most(stored: object, limit: float) -> bool:
    return isinstance(stored, int) and stored <= limit


def _dated(stored: object) -> _Dated:
    try:
        return msgspec.json.decode(checked(stored) or b"{}", type=_Dated)
    except (msgspec.MsgspecError, ValueError):
        return _Dated()


def _seal(name: str, maker: str, place: tuple[object, ...], body: bytes) -> bytes:
    return sha256(repr((name, maker, place)).encode() + body).digest()
