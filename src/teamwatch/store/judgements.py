"""What the service that judges a mission stores of it, for its next start and for the other services."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from teamwatch.store.checksums import checked, with_checksum
from teamwatch.store.database import Database

_COLUMNS = "name, received, revision, judged, policy_hash, status, due, report IS NOT NULL"


class MissionRow(NamedTuple):
    name: str | None
    received: float
    revision: int
    """The record's, when the mission was last added to."""
    judged: int
    """The record's revision that the status is of."""
    policy_hash: str | None
    """That of the policy that gave the status and the report."""
    status: bytes | None
    due: float | None
    """When the clock alone may next change the status."""
    has_report: bool


class Judgements:
    def __init__(self, database: Database, run: Callable[..., list[Any]]) -> None:
        self._database, self._run = database, run

    def rows(self, where: str = "", *values: object) -> list[MissionRow]:
        return [
            MissionRow(name or None, _number(at), int(_number(revision)), int(_number(judged)), *rest, bool(has_report))
            for name, at, revision, judged, policy, status, due, has_report in self._run(
                f"SELECT {_COLUMNS} FROM missions {where}", *values
            )
            for rest in [(policy, checked(status), None if due is None else _number(due))]
        ]

    def row(self, mission: str | None) -> MissionRow | None:
        return next(iter(self.rows("WHERE name = ?", mission or "")), None)

    def changed_since(self, revision: int) -> list[tuple[str | None, bool, bool]]:
        """Each mission, with whether it is yet to be judged, and whether a tier's verdict has come."""
        select = "SELECT name, judged < revision, tier_revision > ? FROM missions WHERE revision > ? ORDER BY revision"
        rows = self._run(select, revision, revision)
        return [(name or None, bool(is_behind), bool(has_tier)) for name, is_behind, has_tier in rows]

    def behind(self, since: int, revision: int) -> list[str | None]:
        """Those that have changed since the one revision, and are not judged up to the other."""
        select = "SELECT name FROM missions WHERE revision > ? AND judged < revision AND judged < ?"
        return [name or None for (name,) in self._run(select, since, revision)]

    def set_statuses(self, statuses: Iterable[tuple[str | None, int, str, bytes, float | None]]) -> None:
        """Each mission's `judged`, `policy_hash`, `status` and `due`. It drops their kept reports."""
        rows = [(name or "", *some, with_checksum(status), due) for name, *some, status, due in statuses]
        new = "WITH new (name, judged, policy_hash, status, due) AS (VALUES ...)"
        same = "judged = new.judged, policy_hash = new.policy_hash, status = new.status"
        changes = f"{same}, due = CAST(new.due AS DOUBLE PRECISION), report = NULL, warnings = NULL"
        self._database.run_with_rows(
            f"{new} UPDATE missions SET {changes} FROM new WHERE missions.name = new.name", rows
        )

    def keep_report(self, mission: str | None, report: bytes, warnings: bytes) -> None:
        update = "UPDATE missions SET report = ?, warnings = ? WHERE name = ?"
        self._run(update, with_checksum(report), with_checksum(warnings), mission or "")

    def kept_report(self, mission: str | None, policy_hash: str) -> tuple[bytes, bytes] | None:
        """None if it is damaged, or the mission has been added to since."""
        select = "SELECT report, warnings FROM missions WHERE name = ? AND policy_hash = ? AND judged >= revision"
        report, warnings = map(checked, next(iter(self._run(select, mission or "", policy_hash)), (None, None)))
        return (report, warnings) if report and warnings else None

    def notified(self, mission: str | None) -> bytes | None:
        """What has been announced of the mission."""
        return self._checked("memo", mission)

    def set_notified(self, mission: str | None, notified: bytes) -> None:
        self._run("UPDATE missions SET memo = ? WHERE name = ?", with_checksum(notified), mission or "")

    def feedback(self, missions: Iterable[str | None]) -> dict[str | None, bytes]:
        """What the senders in each are to be told, for those that have any."""
        names, found = [mission or "" for mission in missions], dict[str | None, bytes]()
        for some in (names[start : start + 64] for start in range(0, len(names), 64)):
            select = f"SELECT name, feedback FROM missions WHERE name IN ({', '.join('?' * len(some))})"
            found |= {name or None: body for name, stored in self._run(select, *some) if (body := checked(stored))}
        return found

    def set_feedback(self, mission: str | None, feedback: bytes) -> None:
        self._run("UPDATE missions SET feedback = ? WHERE name = ?", with_checksum(feedback), mission or "")

    def _checked(self, column: str, mission: str | None) -> bytes | None:
        rows = self._run(f"SELECT {column} FROM missions WHERE name = ?", mission or "")
        return checked(rows[0][0]) if rows else None


def _number(stored: object) -> float:
    """Damage may have changed its type."""
    return float(stored) if isinstance(stored, int | float) else 0.0
