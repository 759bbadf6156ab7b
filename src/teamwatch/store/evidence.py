"""What a data folder holds: batches of lines in their order of receipt, with their reports and notifications."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from teamwatch.evidence.remains import ANY_KIND, anything_before
from teamwatch.paths import FilePath, open_private, resolved
from teamwatch.store.checksums import NAMES_SUM, Damage, chained, checked, sum_of_names, with_checksum
from teamwatch.store.database import FILE_NAME, MARK_NAME, connect, explained, lock, mark_for
from teamwatch.store.inbox import InboxTable
from teamwatch.store.shared import Deletions, SharedTables
from teamwatch.store.sqlite import FAILURES, StoreError
from teamwatch.wording import natural_order, plural, quote

_PAGE = 50
_POLICY = "policy "
_OTHER_VALUES = {"settings": ["value"], "changes": ["change"], "tiers": ["verdict"], "inbox": ["body"]}
_OTHER_VALUES["missions"] = ["memo", "status", "report", "warnings"]


class Position(NamedTuple):
    """A place in a mission's chain of checksums: a batch and its checksum."""

    batch: int
    checksum: bytes
    first: int
    """The mission's first batch, which tells it from a deleted one of the same name."""


START = Position(0, b"", 0)


class Batch(NamedTuple):
    received: float
    is_own: bool
    """The service wrote these lines."""
    lines: list[bytes]
    of_guard: bool = False
    """A guard wrote them, perhaps in another process."""
    position: Position = START


class MissionRow(NamedTuple):
    name: str | None
    received: float
    policy_hash: str | None
    """That of the policy that gave the status and the report. None while the mission is in memory."""
    status: bytes | None


def _seal(mission: str | None, position: Position, body: bytes) -> bytes:
    return sha256(repr((mission or "", *position)).encode() + body).digest()


class Deleted(StoreError):
    def __init__(self) -> None:
        super().__init__("the mission has just been deleted.")


class Store:
    """One thread at a time may use it. The unnamed mission is stored under the empty name."""

    def __init__(
        self, folder: FilePath, may_write: bool = True, for_guard: bool = False, salvage: bool = False
    ) -> None:
        """A folder has at most one service, and any number of guards and readers.

        Damage to the folder as a whole raises or, for a reader that is to `salvage` it, is left in `damage`.
        """
        self.folder, self._begin = resolved(folder), "BEGIN IMMEDIATE" if may_write else "BEGIN"
        self._lock = lock(self.folder) if may_write and not for_guard else None
        self._mark: BinaryIO | None = None
        self._unmarked = 0
        try:
            self._database, self.damage = connect(self.folder, may_write)
        except BaseException:
            if self._lock:
                self._lock.close()
            raise
        try:
            self.shared, self.inbox = SharedTables(self.folder, self._run), InboxTable(self._run)
            self._path = os.fspath(self.folder / FILE_NAME)
            self._file = self._identity()
            self.damage = self.damage or self._damage_to_names()
            if self.damage and not salvage:
                raise self.damage
            if may_write:
                self._mark = open(self.folder / MARK_NAME, "r+b", opener=open_private)  # noqa: SIM115 - until `close`
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()
        for file in filter(None, (self._mark, self._lock)):
            file.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._require_same_file()
        self._run(self._begin)
        self._unmarked = 0
        try:
            yield
            self._run("COMMIT")
        finally:
            if self._database.in_transaction:
                self._run("ROLLBACK")
        if self._unmarked and self._mark:
            # The batch is stored, so a mark that lags must not make it seem to have failed.
            with suppress(OSError):
                os.pwrite(self._mark.fileno(), mark_for(self._unmarked), 0)

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except FAILURES as error:
            raise explained(self.folder, error) from None

    def _value(self, statement: str, *values: object) -> Any:
        return next((row[0] for row in self._run(statement, *values)), None)

    def _identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if (found := os.stat(self._path)).st_size:
                return found.st_dev, found.st_ino
        return None

    def _require_same_file(self) -> None:
        """SQLite would go on with the file that it has open, which no other process would see."""
        if self._identity() != self._file:
            raise Damage(self.folder, f"its {FILE_NAME} was emptied, removed or replaced while in use")

    def _damage_to_names(self) -> Damage | None:
        try:
            with nullcontext() if self._database.in_transaction else self._snapshot():
                names, expected = self._run("SELECT name FROM missions NOT INDEXED"), self.setting(NAMES_SUM)
        except Damage as damage:
            return damage
        is_whole = str(sum_of_names(name for (name,) in names)) == expected
        return None if is_whole else Damage(self.folder, "a whole mission is missing from it, or its name has changed")

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        self._run("BEGIN")
        try:
            yield
        finally:
            self._database.rollback()

    def setting(self, name: str) -> str | None:
        if (stored := self._value("SELECT value FROM settings WHERE name = ?", name)) is None:
            return None
        if (value := checked(stored)) is None:
            raise Damage(self.folder, f"its setting {quote(name)} has changed")
        return value.decode(errors="surrogatepass")

    def set_setting(self, name: str, value: str) -> None:
        self._run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, with_checksum(value))

    def set_policy(self, digest: str, text: str) -> bool:
        """Returns whether it differs from the last. Each is kept, since acts name the one that decided them."""
        if self.setting(_POLICY + digest) is None:
            self.set_setting(_POLICY + digest, text)
        if is_new := self.setting("policy") != text:
            self.set_setting("policy", text)
        return is_new

    def policies(self) -> dict[str, str]:
        """By hash, the text of each that has been used with this folder."""
        rows = self._run("SELECT name, value FROM settings WHERE name LIKE ? ORDER BY rowid", _POLICY + "%")
        texts = ((name.removeprefix(_POLICY), checked(value)) for name, value in rows)
        return {digest: text.decode(errors="surrogatepass") for digest, text in texts if text is not None}

    def touch(self, mission: str | None, received: float) -> Position:
        """Makes sure that the mission exists, and drops its kept report. Returns the end of its chain."""
        name = mission or ""
        dropped = "policy_hash = NULL, status = NULL, report = NULL, warnings = NULL"
        update = f"UPDATE missions SET received = ?, {dropped} WHERE name = ? RETURNING last, checksum, first"
        if rows := self._run(update, received, name):
            return Position(*rows[0])
        self._run("INSERT INTO missions (name, received) VALUES (?, ?)", name, received)
        self._count_names([name], 1)
        return START

    def _count_names(self, names: Iterable[str], sign: int) -> None:
        self.set_setting(NAMES_SUM, str(int(self.setting(NAMES_SUM) or 0) + sign * sum_of_names(names)))

    def add_batch(self, mission: str | None, batch: Batch, known: Position = START) -> Position:
        """In a transaction. It raises `Deleted` if the mission that was read up to `known` is there no more."""
        name, end = mission or "", self.touch(mission, batch.received)
        if known.first not in (0, end.first):
            raise Deleted
        row, lines = (float(batch.received), int(batch.is_own), int(batch.of_guard)), b"\n".join(batch.lines)
        checksum = chained(end.checksum, name, row, lines)
        insert = "INSERT INTO batches (mission, received, is_own, of_guard, lines, checksum) VALUES (?, ?, ?, ?, ?, ?)"
        self._unmarked = number = int(self._value(f"{insert} RETURNING id", name, *row, lines, checksum))
        update = "UPDATE missions SET first = ?, last = ?, checksum = ? WHERE name = ?"
        self._run(update, end.first or number, number, checksum, name)
        return Position(number, checksum, end.first or number)

    def batches(
        self, mission: str | None, after: Position = START, on_damage: Callable[[Damage], None] | None = None
    ) -> Iterator[Batch]:
        """Those that follow a position, each verified. With `on_damage`, damage does not raise, and is passed over."""
        try:
            for found in self._chain(mission or "", after):
                if not isinstance(found, Damage):
                    yield found
                elif on_damage:
                    on_damage(found)
                else:
                    raise found
        except Damage as damage:
            if not on_damage:
                raise
            on_damage(damage)

    def _chain(self, name: str, after: Position) -> Iterator[Batch | Damage]:
        where = f"The record of {f'mission {quote(name)}' if name else 'the unnamed mission'} in {self.folder}"
        end, highest = self._end_of(name, after)
        if end.batch != highest:
            yield Damage(where, "its latest entries are not the ones that were written")
        columns, at = "id, checksum, received, is_own, of_guard, lines", after
        select = f"SELECT {columns} FROM batches WHERE mission = ? AND id > ? AND id <= ? ORDER BY id LIMIT {_PAGE}"
        while at.batch < highest and (rows := self._run(select, name, at.batch, highest)):
            for number, checksum, *row, lines in rows:
                is_whole = checksum == chained(at.checksum, name, tuple(row), lines)
                at = Position(number, checksum, end.first)
                if is_whole:
                    yield Batch(row[0], bool(row[1]), lines.split(b"\n"), bool(row[2]), at)
                else:
                    yield Damage(where, f"entry {number} has changed, or the one before it is missing")
        if at[:2] != end[:2] and end.batch == highest:
            self._end_of(name, end)
            yield Damage(where, "its latest entries are missing or changed")

    def _end_of(self, name: str, known: Position) -> tuple[Position, int]:
        """The end of a mission's chain as its row says, and its highest batch."""
        self._require_same_file()
        [(highest, *row)] = self._run(
            "SELECT (SELECT max(id) FROM batches WHERE mission = ?1), last, checksum, first"
            " FROM (SELECT 1) LEFT JOIN missions ON name = ?1",
            name,
        )
        end = START if row[0] is None else Position(*row)
        if known.first not in (0, end.first) and (end.first or not highest):
            raise self._damage_to_names() or Deleted
        return end, highest or 0

    def guarded_since(self, after: int) -> tuple[list[str | None], int]:
        """The missions that guards have added to after a batch, and the last batch."""
        rows = self._run("SELECT id, mission, of_guard FROM batches WHERE id > ? ORDER BY id", after)
        return list({name or None: None for _, name, of_guard in rows if of_guard}), rows[-1][0] if rows else after

    @property
    def last_batch(self) -> int:
        return int(self._value("SELECT max(id) FROM batches") or 0)

    @property
    def highest_batch(self) -> int:
        """The last that was ever stored, even if it has been deleted."""
        return int(self._value("SELECT max(seq) FROM sqlite_sequence WHERE name = 'batches'") or 0)

    def missions(self) -> list[MissionRow]:
        rows = self._run("SELECT name, CAST(received AS REAL), policy_hash, status FROM missions")
        return [MissionRow(name or None, received, policy, checked(status)) for name, received, policy, status in rows]

    def mission_names(self) -> list[str | None]:
        """With those that only their batches still show."""
        names = self._run("SELECT name FROM missions UNION SELECT mission FROM batches")
        return [name or None for name in sorted((str(name) for (name,) in names), key=natural_order)]

    def other_damage(self) -> Iterator[Damage]:
        """Damage to anything other than the batches."""
        try:
            for table, columns in _OTHER_VALUES.items():
                for column in columns:
                    values = self._database.execute(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL")
                    if count := sum(checked(value) is None for (value,) in values):
                        yield Damage(self.folder, f"{plural(count, 'value')} changed in its table of {table}")
            with nullcontext() if self._database.in_transaction else self._snapshot():
                self.shared.kept()
            if (said := self._value("PRAGMA integrity_check(1)")) != "ok":
                yield Damage(self.folder, f"SQLite's own check fails ({' '.join(str(said).split())})")
        except FAILURES as error:
            yield Damage(self.folder, f"SQLite cannot read all of it ({error})")
        except Damage as damage:
            yield damage

    def copy_to(self, file: Path) -> None:
        """All that was stored when this was called, as one database file."""
        with open(file, "xb", opener=open_private):
            self._run("VACUUM INTO ?", str(file))

    def snapshot(self, mission: str | None) -> tuple[Position, bytes] | None:
        """A guard's saved state, with the position in the mission's chain that it is of. None if it is damaged."""
        rows = self._run("SELECT batch, checksum, first, body, seal FROM snapshots WHERE mission = ?", mission or "")
        for *place, body, seal in rows:
            if isinstance(body, bytes) and seal == _seal(mission, Position(*place), body):
                return Position(*place), body
        return None

    def set_snapshot(self, mission: str | None, position: Position, body: bytes) -> None:
        """In a transaction. It does nothing if the mission has been deleted since that position was read."""
        row = "SELECT name, ?, ?, first, ?, ? FROM missions WHERE name = ? AND first = ?"
        insert = f"INSERT OR REPLACE INTO snapshots {row}"
        self._run(insert, *position[:2], body, _seal(mission, position, body), mission or "", position.first)

    def notified(self, mission: str | None) -> bytes | None:
        """What the service has announced of the mission."""
        return checked(self._value("SELECT memo FROM missions WHERE name = ?", mission or ""))

    def set_notified(self, mission: str | None, notified: bytes) -> None:
        self._run("UPDATE missions SET memo = ? WHERE name = ?", with_checksum(notified), mission or "")

    def keep_report(self, mission: str | None, policy_hash: str, status: bytes, report: bytes, warnings: bytes) -> None:
        statement = "UPDATE missions SET policy_hash = ?, status = ?, report = ?, warnings = ? WHERE name = ?"
        self._run(statement, policy_hash, *map(with_checksum, (status, report, warnings)), mission or "")

    def kept_report(self, mission: str | None) -> tuple[bytes, bytes] | None:
        """None if it is damaged, or a guard has added to the mission since."""
        rows = self._run("SELECT report, warnings FROM missions WHERE name = ?", mission or "")
        report, warnings = map(checked, rows[0] if rows else (None, None))
        return (report, warnings) if report and warnings else None

    def is_first_delivery(self, lasting_id: str, received: float) -> bool:
        return bool(self._run("INSERT OR IGNORE INTO deliveries VALUES (?, ?) RETURNING 1", lasting_id, received))

    def forget_deliveries(self, before: float) -> None:
        self._run("DELETE FROM deliveries WHERE received < ?", before)

    def boot_for(self, mission: str | None, agent: str, nonce: str, highest_heard: int) -> int:
        """The same nonce always gets the same boot, and a new one gets a boot above all others."""
        whose = mission or "", agent
        given = dict(self._run("SELECT nonce, boot FROM boots WHERE mission = ? AND agent = ?", *whose))
        if nonce not in given:
            given[nonce] = min(max([highest_heard, *given.values()]) + 1, 2**63 - 1)
            self._run("INSERT INTO boots VALUES (?, ?, ?, ?)", *whose, nonce, given[nonce])
        return int(given[nonce])

    def tier_verdicts(self, mission: str | None) -> list[bytes]:
        rows = self._run("SELECT verdict FROM tiers WHERE mission = ?", mission or "")
        return [verdict for (stored,) in rows if (verdict := checked(stored))]

    def set_tier_verdict(self, mission: str | None, sender: str, verdict: bytes) -> None:
        self._run("INSERT OR REPLACE INTO tiers VALUES (?, ?, ?)", mission or "", sender, with_checksum(verdict))

    @property
    def last_change(self) -> int:
        return int(self._value("SELECT seq FROM sqlite_sequence WHERE name = 'changes'") or 0)

    def skip_changes(self, last: int) -> None:
        """The next change gets a higher id than this."""
        self._run("DELETE FROM sqlite_sequence WHERE name = 'changes'")
        self._run("INSERT INTO sqlite_sequence VALUES ('changes', ?)", last)

    def add_changes(self, changes: Iterable[tuple[int, str | None, bytes]]) -> None:
        """Each with the name of the mission that it is deleted with, if any is."""
        for number, mission, change in changes:
            self._run("INSERT INTO changes VALUES (?, ?, ?)", number, mission, with_checksum(change))

    def changes_after(self, last: int, most: int) -> list[tuple[int, bytes]]:
        rows = self._run("SELECT id, change FROM changes WHERE id > ? ORDER BY id LIMIT ?", last, most)
        return [(number, change) for number, stored in rows if (change := checked(stored))]

    def end_of(self, mission: str | None) -> int:
        """Its last batch."""
        return int(self._value("SELECT max(id) FROM batches WHERE mission = ?", mission or "") or 0)

    def delete(self, missions: Sequence[str | None], set_aside: Callable[[Deletions], None] | None = None) -> None:
        """Overwrites what they held, and frees the space.

        `set_aside` first keeps what rules still need of them, in the same transaction. Without it nothing is kept.
        """
        with self.transaction():
            deletions = self.shared.deletions()
            deletions.count += 1
            if set_aside:
                set_aside(deletions)
            else:
                deletions.dropped[ANY_KIND] = anything_before(time.time())
            self.shared.set_deletions(deletions)
            for mission in missions:
                gone = self._run("DELETE FROM missions WHERE name = ? RETURNING name", mission or "")
                self._count_names([name for (name,) in gone], -1)
                for table in ("batches", "boots", "tiers", "changes", "snapshots", "approvals", "inbox"):
                    self._run(f"DELETE FROM {table} WHERE mission = ?", mission or "")
        self._run("PRAGMA incremental_vacuum")
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")
