"""What a record holds: batches of lines in their order of receipt, with their reports and notifications."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import Any

from teamwatch.evidence.remains import ANY_KIND, anything_before
from teamwatch.evidence.summary import starts_summary
from teamwatch.paths import FilePath
from teamwatch.store.address import address_of
from teamwatch.store.chains import AS_SUMMARY, START, Batch, Chains, Deleted, NewBatch, Position
from teamwatch.store.checksums import NAMES_SUM, Damage, checked, sum_of_names, with_checksum
from teamwatch.store.database import Database
from teamwatch.store.expiry import Expiry
from teamwatch.store.folder import Folder
from teamwatch.store.inbox import InboxTable
from teamwatch.store.judgements import Judgements, MissionRow
from teamwatch.store.shared import SET_SETTING, Deletions, SharedTables
from teamwatch.store.sqlite import StoreError
from teamwatch.wording import natural_order, plural, quote

_POLICY = "policy "
_OTHER_VALUES = {"settings": ["value"], "changes": ["change"], "tiers": ["verdict"], "inbox": ["body"]}
_OTHER_VALUES["missions"] = ["memo", "status", "report", "warnings", "feedback"]
_TABLES_BY_MISSION = (
    "batches",
    "boots",
    "tiers",
    "changes",
    "snapshots",
    "approvals",
    "inbox",
    "answers",
    "snapshots_of_judges",
)
_LONGEST_KEY = 1_000
"""In bytes. PostgreSQL cannot index much more."""


def _seal(mission: str | None, position: Position, body: bytes) -> bytes:
    return sha256(repr((mission or "", *position)).encode() + body).digest()


def _as_key(text: str) -> str:
    return text if len(encoded := text.encode()) <= _LONGEST_KEY else sha256(encoded).hexdigest()


class PolicyChanged(StoreError):
    def __init__(self) -> None:
        super().__init__("another replica has just changed the policy.")


class Store:
    """Threads that share one hold `database.mutex`. The unnamed mission is stored under the empty name."""

    def __init__(self, data: FilePath, may_write: bool = True, for_guard: bool = False, salvage: bool = False) -> None:
        """`data` is a folder or a URL. A folder has at most one service, and any number of guards and readers.

        Damage to the record as a whole raises or, for a reader that is to `salvage` it, is left in `damage`.
        """
        self.address, self.damage = address_of(data), None
        if isinstance(self.address, Path):
            folder = Folder(self.address, may_write, is_service=may_write and not for_guard)
            self.database: Database = folder
            self.damage = folder.damage
        else:
            from teamwatch.store.postgres import Postgres

            self.database = Postgres(self.address, may_write)
        self.where, self.chains = self.database.where, Chains(self.database)
        self.shared, self.inbox = SharedTables(self.where, self._run), InboxTable(self.database)
        self.judgements = Judgements(self.database, self._run)
        self.expiry = Expiry(self.database, self._run, self.chains)
        self.policy_number: int | None = None
        """If it is set, no batch is added once the services' policy has another number."""
        try:
            self.damage = self.damage or self._damage_to_names()
            if self.damage and not salvage:
                raise self.damage
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """It holds up every other writer. Inside another, it is a part of that one."""
        database = self.database
        with database.mutex:
            if database.in_transaction:
                yield
                return
            try:
                with database.transaction():
                    if database.may_write:
                        self.chains.begin()
                    yield
                    self.flush()
            finally:
                self.chains.finish()
            if self.chains.last_written:
                database.note_commit(self.chains.last_written)

    def flush(self) -> None:
        """Writes the batches that this transaction has added, which otherwise wait in memory for its end."""
        if created := self.chains.flush():
            self._count_names(created, 1)

    def _run(self, statement: str, *values: object) -> list[Any]:
        """It sees the batches that this transaction has added."""
        with self.database.mutex:
            self.flush()
            return self.database.run(statement, *values)

    def _value(self, statement: str, *values: object) -> Any:
        return next((row[0] for row in self._run(statement, *values)), None)

    def _damage_to_names(self) -> Damage | None:
        try:
            with self.database.transaction(writes=False):
                # With the second column, SQLite reads the table itself and not its index.
                names, expected = self._run("SELECT name, received FROM missions"), self.setting(NAMES_SUM)
        except Damage as damage:
            return damage
        is_whole = str(sum_of_names(name for name, _ in names)) == expected
        return None if is_whole else Damage(self.where, "a whole mission is missing from it, or its name has changed")

    def counters(self) -> dict[str, int]:
        """See `COUNTERS`."""
        return self.chains.counters().copy()

    def raise_counter(self, name: str, value: int) -> None:
        self._run(f"UPDATE {self.database.counters} SET seq = ? WHERE name = ? AND seq < ?", value, name, value)
        self.chains.forget_ends()

    def setting(self, name: str) -> str | None:
        if (stored := self._value("SELECT value FROM settings WHERE name = ?", name)) is None:
            return None
        if (value := checked(stored)) is None:
            raise Damage(self.where, f"its setting {quote(name)} has changed")
        return value.decode(errors="surrogatepass")

    def set_setting(self, name: str, value: str) -> None:
        self._run(SET_SETTING, name, with_checksum(value))

    def set_policy(self, digest: str, text: str) -> bool:
        """Returns whether it differs from the last. Each is kept, since acts name the one that decided them."""
        if self.setting(_POLICY + digest) is None:
            self.set_setting(_POLICY + digest, text)
        if is_new := self.setting("policy") != text:
            self.set_setting("policy", text)
        return is_new

    def policies(self) -> dict[str, str]:
        """By hash, the text of each that has been used with this record."""
        rows = self._run("SELECT name, value FROM settings WHERE name LIKE ? ORDER BY rowid", _POLICY + "%")
        texts = ((name.removeprefix(_POLICY), checked(value)) for name, value in rows)
        return {digest: text.decode(errors="surrogatepass") for digest, text in texts if text is not None}

    def forgeries(self) -> Counter[str]:
        """By agent, the lines that have failed the check of identity."""
        return Counter(json.loads(self.setting("forged") or "{}"))

    def set_forgeries(self, forgeries: Counter[str]) -> None:
        self.set_setting("forged", json.dumps(forgeries))

    def _count_names(self, names: Iterable[str], sign: int) -> None:
        self.set_setting(NAMES_SUM, str(int(self.setting(NAMES_SUM) or 0) + sign * sum_of_names(names)))

    def add_batch(self, mission: str | None, batch: Batch, known: Position = START) -> Position:
        """In a transaction. It raises `Deleted` if the mission that was read up to `known` is there no more."""
        if self.policy_number not in (None, self.chains.counters()["policy"]):
            raise PolicyChanged
        return self.chains.add(mission or "", batch, known)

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
        if self.database.in_transaction and self.chains.is_at_end(name, after):
            return
        self.flush()
        try:
            yield from self.chains.read(name, after)
        except Deleted as deleted:
            raise self._damage_to_names() or deleted from None

    def batches_after(self, after: int) -> Iterator[NewBatch]:
        """Of every mission, each verified. It raises `Unverified` rather than leave one out."""
        if (unwritten := self.chains.unwritten_after(after)) is None:
            self.flush()
        yield from self.chains.read_all(after) if unwritten is None else unwritten

    @property
    def highest_batch(self) -> int:
        """The last that was ever stored, even if it has been deleted."""
        return self.chains.counters()["batches"]

    def missions(self) -> list[MissionRow]:
        """All but the dormant ones."""
        return self.judgements.rows("WHERE review IS NOT NULL")

    def has_mission(self, mission: str | None) -> bool:
        return self.chains.ends([mission or ""])[mission or ""].position is not None

    def mission_names(self, dormant: bool = True) -> list[str | None]:
        """With those that only their batches still show."""
        awake = ("", "") if dormant else ("WHERE review IS NOT NULL", f"WHERE is_own <> {AS_SUMMARY}")
        names = self._run(f"SELECT name FROM missions {awake[0]} UNION SELECT mission FROM batches {awake[1]}")
        return [name or None for name in sorted((str(name) for (name,) in names), key=natural_order)]

    def other_damage(self) -> Iterator[Damage]:
        """Damage to anything other than the batches."""
        try:
            for table, columns in _OTHER_VALUES.items():
                for column in columns:
                    values = self._run(f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL")
                    if count := sum(checked(value) is None for (value,) in values):
                        yield Damage(self.where, f"{plural(count, 'value')} changed in its table of {table}")
            with self.database.transaction(writes=False):
                self.shared.kept()
            self.counters()
            if fault := self.database.own_check():
                yield Damage(self.where, fault)
        except Damage as damage:
            yield damage
        except StoreError as error:
            yield Damage(self.where, f"not all of it can be read ({error})")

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
        replaced = ", ".join(f"{one} = excluded.{one}" for one in ("batch", "checksum", "first", "body", "seal"))
        insert = f"INSERT INTO snapshots {row} ON CONFLICT (mission) DO UPDATE SET {replaced}"
        self._run(insert, *position[:2], body, _seal(mission, position, body), mission or "", position.first)

    def is_first_delivery(self, lasting_id: str, received: float) -> bool:
        insert = "INSERT INTO deliveries VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        return bool(self.database.run(insert, _as_key(lasting_id), received))

    def forget_deliveries(self, before: float) -> None:
        self._run("DELETE FROM deliveries WHERE received < ?", before)

    def answers(self, requests: Sequence[str]) -> dict[str, bytes]:
        """Of those requests that a guard has answered lately."""
        select = "WITH wanted (id) AS (VALUES ...) SELECT id, answer FROM wanted JOIN answers USING (id)"
        rows = self.database.run_with_rows(select, [(request,) for request in requests])
        return {request: answer for request, stored in rows if (answer := checked(stored))}

    def keep_answers(self, answers: Iterable[tuple[str, str | None, bytes]], now: float) -> None:
        rows = [(request, mission or "", now, with_checksum(answer)) for request, mission, answer in answers]
        self.database.run_with_rows("INSERT INTO answers VALUES ... ON CONFLICT DO NOTHING", rows)

    def forget_answers(self, before: float) -> None:
        self._run("DELETE FROM answers WHERE at < ?", before)

    def boot_for(self, mission: str | None, agent: str, nonce: str, highest_heard: int) -> int:
        """The same nonce always gets the same boot, and a new one gets a boot above all others."""
        whose, nonce = (mission or "", agent), _as_key(nonce)
        given = dict(self._run("SELECT nonce, boot FROM boots WHERE mission = ? AND agent = ?", *whose))
        if nonce not in given:
            given[nonce] = min(max([highest_heard, *given.values()]) + 1, 2**63 - 1)
            self._run("INSERT INTO boots VALUES (?, ?, ?, ?)", *whose, nonce, given[nonce])
        return int(given[nonce])

    def tier_verdicts(self, mission: str | None) -> list[bytes]:
        rows = self._run("SELECT verdict FROM tiers WHERE mission = ?", mission or "")
        return [verdict for (stored,) in rows if (verdict := checked(stored))]

    def tier_verdict(self, mission: str | None, sender: str) -> bytes | None:
        return checked(self._value("SELECT verdict FROM tiers WHERE mission = ? AND sender = ?", mission or "", sender))

    def set_tier_verdict(self, mission: str | None, sender: str, verdict: bytes, received: float) -> None:
        """In a transaction."""
        self.chains.touch(name := mission or "", received)
        insert = "INSERT INTO tiers VALUES (?, ?, ?) ON CONFLICT (mission, sender) DO UPDATE SET verdict = ?"
        self._run(insert, name, sender, *[with_checksum(verdict)] * 2)
        self._run("UPDATE missions SET tier_revision = revision WHERE name = ?", name)

    @property
    def last_change(self) -> int:
        return self.chains.counters()["changes"]

    def add_changes(self, changes: Iterable[tuple[int, str | None, bytes]]) -> None:
        """Each with the name of the mission that it is deleted with, if any is."""
        if rows := [(number, mission, with_checksum(change)) for number, mission, change in changes]:
            self.database.run_with_rows("INSERT INTO changes VALUES ...", rows)
            self.raise_counter("changes", rows[-1][0])

    def changes_after(self, last: int, most: int) -> list[tuple[int, bytes]]:
        rows = self._run("SELECT id, change FROM changes WHERE id > ? ORDER BY id LIMIT ?", last, most)
        return [(number, change) for number, stored in rows if (change := checked(stored))]

    def copy_expiry(self, mission: str | None, source: "Store") -> None:
        """In a transaction, once the mission's batches have been copied from there: how far it had expired."""
        before = source.expiry.expired_before(mission)
        if before > -inf and (first := next(self.batches(mission), None)) and starts_summary(first.lines[0]):
            self.expiry.replace_batches(mission, first, first.lines[0], int(before))
            if source.expiry.is_dormant(mission):
                self.expiry.make_dormant(mission)

    def end_of(self, mission: str | None) -> int:
        """Its last batch."""
        return int(self._value("SELECT max(id) FROM batches WHERE mission = ?", mission or "") or 0)

    def delete(
        self,
        missions: Sequence[str | None],
        set_aside: Callable[[Deletions], None] | None = None,
        is_expiry: bool = False,
    ) -> None:
        """Overwrites what they held and, unless it is part of a larger transaction, frees the space.

        `set_aside` first keeps what rules still need of them, in the same transaction. Without it nothing is kept.
        Missions expire all the time, so for those the services are not told to look again at once.
        """
        with self.transaction():
            deletions = self.shared.deletions()
            deletions.count += 1
            if set_aside:
                set_aside(deletions)
            else:
                deletions.dropped[ANY_KIND] = anything_before(self.database.now())
            self.shared.set_deletions(deletions)
            for mission in missions:
                gone = self._run("DELETE FROM missions WHERE name = ? RETURNING name", mission or "")
                self._count_names([name for (name,) in gone], -1)
                for table in _TABLES_BY_MISSION:
                    self._run(f"DELETE FROM {table} WHERE mission = ?", mission or "")
            self.chains.forget_ends()
            if not is_expiry:
                self.raise_counter("deletions", self.counters()["deletions"] + 1)
        if not self.database.in_transaction:
            self.database.reclaim()
