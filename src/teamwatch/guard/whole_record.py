"""Every mission's lines together, as the rules of `scope: all` need them: in memory, or in a store."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Protocol, TypeVar

import msgspec

from teamwatch.evidence.lines import Missing, decode_json
from teamwatch.evidence.remains import DROPPED
from teamwatch.guard.ledger import Ledger, Line, SharedStore
from teamwatch.policy.kinds import SERVICE
from teamwatch.store import Damage, Store, StoreError
from teamwatch.store.database import ALL_MISSIONS_LOCK

IsWanted = Callable[[str], bool]
"""Of a line's kind."""
Received = tuple[Line, float]
Result = TypeVar("Result")


class WholeRecord(Protocol):
    def lock(self) -> None: ...

    def unlock(self) -> None: ...

    def unread(self) -> Iterable[Received]:
        """What has been added since, but for the acts that were passed to `skip`. It may raise `Unverified`."""

    def skip(self, batch: int) -> None: ...

    def rewind(self) -> Generator[Iterable[Received], None, None]:
        """The lines of each mission in turn, and then what is left of those that were deleted."""

    def has_abandoned_reservations(self) -> bool:
        """Whether a mission has been deleted with one open, since the rewinding or the snapshot."""

    def load_snapshot(self) -> bytes | None:
        """If there is one, `unread` goes on from it."""

    def save_snapshot(self, body: bytes) -> None:
        """Just after `unread`."""


class WholeMemory:
    def __init__(self, ledgers: Callable[[], Iterable[Ledger]]) -> None:
        self._ledgers = ledgers
        self.notes: deque[Line] = deque()
        """The ledgers add to it. Their acts need not be read back, as they are all this process's own."""

    def lock(self) -> None:
        """The decider's own lock is enough."""

    unlock = lock

    def unread(self) -> Iterator[Received]:
        while self.notes:
            yield (note := self.notes.popleft()), note["time"]

    def skip(self, batch: int) -> None:
        pass

    def rewind(self) -> Generator[Iterable[Received], None, None]:
        self.notes.clear()
        return (ledger.everything() for ledger in self._ledgers())

    def has_abandoned_reservations(self) -> bool:
        return False

    def load_snapshot(self) -> None:
        """The record does not outlive the process, so a snapshot would serve nobody."""

    def save_snapshot(self, body: bytes) -> None:
        pass


class _Kind(msgspec.Struct):
    kind: str


_decode_kind = msgspec.json.Decoder(_Kind).decode


class WholeFolder:
    def __init__(self, shared: SharedStore, is_wanted: IsWanted) -> None:
        self._shared, self._store, self._is_wanted = shared, shared.store, is_wanted
        self._read = self._abandoned = 0
        self._own: set[int] = set()

    def lock(self) -> None:
        self._shared.acquire([ALL_MISSIONS_LOCK])

    def unlock(self) -> None:
        self._shared.release([ALL_MISSIONS_LOCK])

    def unread(self) -> Iterator[Received]:
        batches = self._store.batches_after(self._read)
        while batch := self._locked(lambda: next(batches, None)):
            self._read = batch.number
            if batch.number in self._own:
                self._own.remove(batch.number)
            else:
                yield from self._wanted(batch.lines, batch.received)

    def skip(self, batch: int) -> None:
        if batch == self._read + 1:
            self._read = batch
        else:
            self._own.add(batch)

    def _locked(self, work: Callable[[], Result]) -> Result:
        with self._shared.lock:
            return work()

    def _wanted(self, lines: list[bytes], received: float) -> Iterator[Received]:
        """Most of a folder may be telemetry, so a line is decoded whole only once its kind is known to matter."""
        for line in lines:
            with suppress(msgspec.MsgspecError, ValueError):
                kind = _decode_kind(line).kind.strip().casefold()
                if not (kind.startswith("@") or self._is_wanted(kind)):
                    continue
            yield decode_json(line.decode(errors="replace")), received

    def rewind(self) -> Generator[Iterable[Received], None, None]:
        """As of one moment, since an event moves from its mission to those that are kept when it expires."""
        store = self._store
        with store.database.transaction(writes=False):
            self._abandoned, self._read, self._own = store.shared.deletions().abandoned, store.highest_batch, set()
            yield from map(self._lines_of, store.mission_names(dormant=False))
            yield [(line, 0) for line in remains_of(store)]

    def _lines_of(self, name: str | None) -> Iterator[Received]:
        damage: list[Damage] = []
        for batch in self._store.batches(name, on_damage=damage.append):
            yield from self._wanted(batch.lines, batch.received)
        if damage:
            yield {"agent": SERVICE, **Missing("", 0, name, damage[0].what).as_fields()}, time.time()

    def has_abandoned_reservations(self) -> bool:
        return self._locked(self._store.shared.deletions).abandoned != self._abandoned

    def load_snapshot(self) -> bytes | None:
        if (saved := self._locked(self._store.shared.snapshot)) is None:
            return None
        self._read, self._abandoned, self._own = saved[0], saved[1], set()
        return saved[2]

    def save_snapshot(self, body: bytes) -> None:
        # It is only a cache, so failing to save it must not fail an act.
        with suppress(StoreError), self._store.transaction():
            self._store.shared.set_snapshot(self._read, self._abandoned, body)


def remains_of(store: Store) -> Iterator[Line]:
    """The `@kept` and `@dropped` lines of the missions that have been deleted."""
    yield from (decode_json(row.line.decode()) for row in store.shared.kept())
    for dropped in store.shared.deletions().dropped.values():
        yield {"agent": SERVICE, "time": dropped["until"], "kind": DROPPED, **dropped}
