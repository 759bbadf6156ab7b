"""What a record holds for all its missions together.

- `approvals` says which mission each request for approval is in. The request itself is in that mission's chain.
- `kept` has the events that outlive their deleted missions. The setting `deletions` has the sum of their checksums, so
  that a missing one shows, and the stretches of time in which events were deleted and not kept.
- `shared_snapshot` is the saved state of a guard's rules of `scope: all`.
"""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from teamwatch.store.checksums import Damage, checked, with_checksum
from teamwatch.store.folder_schema import DELETIONS

SET_SETTING = "INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"


class Deletions(msgspec.Struct):
    count: int
    sum: int
    dropped: dict[str, dict[str, Any]]
    """By kind."""
    abandoned: int = 0
    """How many open reservations have been deleted."""
    lag: float | None = None
    """The least age, in seconds, at which evidence has been taken as final."""


class Kept(NamedTuple):
    kind: str
    time: float
    line: bytes


class SharedTables:
    def __init__(self, where: str, run: Callable[..., list[Any]]) -> None:
        self._where, self._run = where, run

    def note_request(self, name: str, mission: str | None, open_until: float) -> None:
        insert = "INSERT INTO approvals VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET open_until = ?"
        self._run(insert, name, mission or "", open_until, open_until)

    def missions_of_request(self, name: str) -> list[str | None]:
        """One, or none."""
        return [mission or None for (mission,) in self._run("SELECT mission FROM approvals WHERE id = ?", name)]

    def missions_with_open_requests(self, now: float) -> list[str | None]:
        rows = self._run("SELECT mission FROM approvals WHERE open_until > ?", now)
        return list({mission or None: None for (mission,) in rows})

    def earliest_trigger(self, but: Iterable[str | None]) -> float | None:
        """Roughly, of the other missions: the first receipt of each, or how far it has expired."""
        gone, first = {name or "" for name in but}, "SELECT received FROM batches WHERE mission = name AND id = first"
        rows = self._run(f"SELECT name, expired, ({first}) FROM missions WHERE review IS NOT NULL")
        times = (
            received if expired is None else expired / 10**6 for name, expired, received in rows if name not in gone
        )
        return min((float(time) for time in times if time is not None), default=None)

    def deletions(self) -> Deletions:
        stored = self._run("SELECT value FROM settings WHERE name = ?", DELETIONS)
        if not stored or (value := checked(stored[0][0])) is None:
            raise Damage(self._where, "its account of the missions that were deleted has changed")
        return msgspec.json.decode(value, type=Deletions)

    def set_deletions(self, deletions: Deletions) -> None:
        value = with_checksum(msgspec.json.encode(deletions))
        self._run(SET_SETTING, DELETIONS, value)
        # It may hold acts of the deleted missions that no rule needs.
        self._run("DELETE FROM shared_snapshot")

    def kept(self) -> list[Kept]:
        """A deletion must not come between its two reads: call it in a transaction, or compare `deletions` after."""
        rows = [Kept(*row) for row in self._run("SELECT kind, time, line FROM kept ORDER BY time")]
        if sum(map(_checksum, rows)) != self.deletions().sum:
            raise Damage(self._where, "an event that was kept of a deleted mission is missing or has changed")
        return rows

    def keep(self, rows: Iterable[Kept], deletions: Deletions) -> None:
        for row in rows:
            self._run("INSERT INTO kept VALUES (?, ?, ?)", *row)
            deletions.sum += _checksum(row)

    def kept_kinds(self) -> list[str]:
        return [kind for (kind,) in self._run("SELECT DISTINCT kind FROM kept")]

    def drop_kept(self, kind: str, before: float, deletions: Deletions) -> list[float]:
        """Returns their times."""
        rows = self._run("DELETE FROM kept WHERE kind = ? AND time < ? RETURNING kind, time, line", kind, before)
        deletions.sum -= sum(_checksum(Kept(*row)) for row in rows)
        return [float(row[1]) for row in rows]

    def snapshot(self) -> tuple[int, int, bytes] | None:
        """The last batch and the count of abandoned reservations then, and its body. None if it is damaged."""
        for *saved, seal in self._run("SELECT * FROM shared_snapshot"):
            if seal == _seal(*saved):
                return saved[0], saved[1], saved[2]
        return None

    def set_snapshot(self, batch: int, deletions: int, body: bytes) -> None:
        self._run("DELETE FROM shared_snapshot")
        self._run(
            "INSERT INTO shared_snapshot VALUES (?, ?, ?, ?)", batch, deletions, body, _seal(batch, deletions, body)
        )


def _checksum(row: Kept) -> int:
    # SQLite gives a whole number back as an integer from RETURNING, and as a float from SELECT.
    time = float(row.time) if isinstance(row.time, int) else row.time
    return 1 + crc32(repr((row.kind, time, row.line)).encode())


def _seal(batch: object, deletions: object, body: object) -> bytes:
    return sha256(repr((batch, deletions)).encode() + (body if isinstance(body, bytes) else b"?")).digest()
