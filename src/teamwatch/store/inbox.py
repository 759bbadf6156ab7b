"""The table from which a service lists its alerts, incidents and refusals, a page at a time."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from teamwatch.store.checksums import checked, with_checksum
from teamwatch.store.database import Database

Kind = Literal["alert", "incident", "refusal", "approval"]
Cursor = tuple[float, int]
"""The time and number of the last row of a page."""


class Row(NamedTuple):
    kind: Kind
    id: str
    mission: str
    at: float
    body: bytes
    rule: str | None
    severity: int
    state: str | None = None
    agent: str | None = None
    alert: str | None = None
    total: int = 1
    """For an alert, its number of incidents."""


class Filter(NamedTuple):
    """Each sequence holds the values that pass. An empty one passes all."""

    mission: Sequence[str] = ()
    rule: Sequence[str] = ()
    state: Sequence[str] = ()
    agent: Sequence[str] = ()
    alert: Sequence[str] = ()
    id: Sequence[str] = ()
    severity: Sequence[int] = ()


class InboxTable:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def get(self, kind: Kind, name: str) -> Row | None:
        """None also if it is damaged."""
        for row in self._run(f"SELECT {', '.join(Row._fields)} FROM inbox WHERE kind = ? AND id = ?", kind, name):
            if body := checked(row[4]):
                return Row(*row)._replace(body=body)
        return None

    def of_mission(self, mission: str | None) -> list[Row]:
        """Those that are whole, oldest first."""
        select = f"SELECT {', '.join(Row._fields)} FROM inbox WHERE mission = ? ORDER BY number"
        rows = (Row(*row) for row in self._run(select, mission or ""))
        return [row._replace(body=body) for row in rows if (body := checked(row.body))]

    def has_any(self, entries: Sequence[tuple[Kind, str]]) -> bool:
        select = "WITH wanted (kind, id) AS (VALUES ...) SELECT 1 FROM wanted JOIN inbox USING (kind, id) LIMIT 1"
        return bool(self._database.run_with_rows(select, entries))

    def put(self, rows: Sequence[Row]) -> None:
        """No two of them may have one kind and id."""
        replaced = ", ".join(f"{column} = excluded.{column}" for column in Row._fields[2:])
        insert = f"INSERT INTO inbox ({', '.join(Row._fields)}) VALUES ... ON CONFLICT (id, kind) DO UPDATE SET"
        stored = [row._replace(body=with_checksum(row.body)) for row in rows]
        self._database.run_with_rows(f"{insert} {replaced}", stored)

    def page(self, kind: Kind, only: Filter, before: Cursor | None, most: int) -> tuple[list[bytes], Cursor | None]:
        """Newest first, with the cursor of the next page if there is one."""
        where, values = _where(kind, only)
        if before:
            where, values = f"{where} AND (at, number) < (?, ?)", [*values, *before]
        select = f"SELECT body, at, number FROM inbox WHERE {where} ORDER BY at DESC, number DESC LIMIT ?"
        rows = self._run(select, *values, most + 1)
        bodies = [body for stored, _, _ in rows[:most] if (body := checked(stored))]
        return bodies, (float(rows[most - 1][1]), rows[most - 1][2]) if len(rows) > most else None

    def count(self, kind: Kind, only: Filter) -> int:
        where, values = _where(kind, only)
        return int(self._run(f"SELECT count(*) FROM inbox WHERE {where}", *values)[0][0])

    def totals_by(self, kind: Kind, column: Literal["rule", "mission"], only: Filter) -> dict[str | None, int]:
        where, values = _where(kind, only)
        return dict(self._run(f"SELECT {column}, sum(total) FROM inbox WHERE {where} GROUP BY {column}", *values))


def _where(kind: Kind, only: Filter) -> tuple[str, list[object]]:
    given = {column: values for column, values in only._asdict().items() if values}
    tests = [f"{column} IN ({', '.join('?' * len(values))})" for column, values in given.items()]
    return " AND ".join(["kind = ?", *tests]), [kind, *(value for values in given.values() for value in values)]
