"""The small interface behind which a record is kept: SQL that SQLite and PostgreSQL share, transactions and locks."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from teamwatch.store.sqlite import StoreError

ALL_MISSIONS_LOCK = "turn-all"
"""A guard holds it while it decides an act that a rule of `scope: all` reads. It is taken after the missions' locks."""
_MOST_VALUES = 900


class Disconnected(StoreError):
    """The server is gone for now, and every lock with it. A commit that was under way may or may not have been made."""


class Database(ABC):
    """Statements take `?` for each value. Write transactions take turns, so ids rise in the order of their commits."""

    where: str
    """For messages. It holds no password."""
    counters: str
    """The table that has the last number, `seq`, of each `name`."""
    is_shared = False
    """Several services may use it at once."""

    def __init__(self, may_write: bool) -> None:
        self.may_write, self.in_transaction = may_write, False
        self.mutex = threading.RLock()
        """Between this process's threads. A transaction holds it."""

    @abstractmethod
    def run(self, statement: str, *values: object) -> list[Any]:
        """It raises only `StoreError`."""

    def run_with_rows(self, statement: str, rows: Sequence[Sequence[object]]) -> list[Any]:
        """For a statement that has `VALUES ...`, which stands for the rows."""
        found: list[Any] = []
        while rows:
            # Few different sizes, so that the statements stay prepared.
            size = min(len(rows) if len(rows) <= 16 else len(rows) // 16 * 16, _MOST_VALUES // len(rows[0]))
            places = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * size)
            found += self.run(statement.replace("...", places), *(value for row in rows[:size] for value in row))
            rows = rows[size:]
        return found

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """One that only reads sees one moment. Inside another, it is a part of that one."""
        with self.mutex:
            if self.in_transaction:
                yield
                return
            try:
                self._begin(writes and self.may_write)
                self.in_transaction = True
                yield
                self._commit()
            finally:
                self.in_transaction = False
                self._roll_back()

    @abstractmethod
    def _begin(self, writes: bool) -> None: ...

    def _commit(self) -> None:
        self.run("COMMIT")

    @abstractmethod
    def _roll_back(self) -> None:
        """Does nothing if no transaction is open."""

    @abstractmethod
    def lock_name(self, mission: str | None) -> str:
        """Of the lock that a guard holds while it decides in the mission. Missions may share one."""

    @abstractmethod
    def lock(self, names: Sequence[str]) -> None:
        """Waits for each in turn, against other threads and processes. Never call it in a transaction."""

    @abstractmethod
    def unlock(self, names: Sequence[str]) -> None:
        """It never raises."""

    @abstractmethod
    def is_idle(self, lock: str) -> bool:
        """Whether every act that was stamped under this lock, before this call, is by now stored or refused."""

    @abstractmethod
    def wait_for_guards(self) -> None:
        """Until every act that was stamped before this call is stored or refused."""

    def claim(self, duty: str) -> bool:
        """Whether this service, and no other, has the duty. It keeps it until it is disconnected."""
        return True

    def share_of(self, count: int) -> Collection[int]:
        """This service's part of so many numbered duties. Each call takes or gives up some, to even the parts out."""
        return range(count)

    def tell_replicas(self, message: str) -> None:  # noqa: B027 - it has none
        """A short message to the other services, which may be lost."""

    def told_by_replicas(self) -> list[str]:
        return []

    @property
    def is_connected(self) -> bool:
        return True

    def reconnect(self) -> None:  # noqa: B027 - a file has no connection to lose
        """After `Disconnected`. It forgets the duties that it had."""

    @abstractmethod
    def now(self) -> float:
        """The time of day, on a clock that all who use the record share."""

    def verify_identity(self) -> None:  # noqa: B027 - a server looks after its own files
        """Raises if what is open is no longer what others would open."""

    def note_commit(self, last_batch: int) -> None:  # noqa: B027
        """Notes outside the database how far it has come, if it could lose its latest commits unseen."""

    def own_check(self) -> str:
        """What the engine finds wrong with its files, if anything."""
        return ""

    def reclaim(self, waits: bool = True) -> None:  # noqa: B027 - a server does it by itself
        """Frees the space of what was deleted. While it `waits` for readers, nobody can write."""

    @abstractmethod
    def close(self) -> None: ...
