"""Where a guard keeps a mission's lines, and the lock under which it adds to them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple, Protocol

from teamwatch.evidence.event import GUARD
from teamwatch.evidence.lines import decode_json
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.stamps import CLOCK
from teamwatch.hiding import Hider
from teamwatch.paths import FilePath
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.store import START, Batch, Damage, Position, Store, StoreError

Line = dict[str, Any]
OnDamage = Callable[[Damage], None]
POLICY = "@policy"
"""On disk, the key under which a line gives the hash of the policy that its guard had."""


class Ledger(Protocol):
    hider: Hider | None
    """What hides private values in the lines that it writes, if it writes any and the policy has some."""
    keeps_snapshots: bool
    last_written: int
    """The number of the batch that `append` last stored. 0 in memory."""

    def lock(self) -> None: ...

    def unlock(self) -> None: ...

    def unread(self) -> Iterator[tuple[Line, float]]:
        """What others have added since the last call, each with its time of receipt. It may raise `Deleted`."""

    def append(self, *lines: Line) -> None:
        """All or none, with the mission locked. They are durable on return, and `unread` does not give them."""

    def report(self, line: Line) -> None:
        """Adds a line that an agent reported, which `unread` then returns. It is thread-safe and needs no lock."""

    def everything(self, on_damage: OnDamage | None = None) -> Iterator[tuple[Line, float]]: ...

    def rewind(self, position: Position = START) -> Iterator[tuple[Line, float]]:
        """As `unread`, from the start or from a snapshot's position, and with one's own lines."""

    def load_snapshot(self) -> tuple[Position, bytes] | None: ...

    def save_snapshot(self, body: bytes) -> None:
        """Saves the state after all the lines that `unread` has returned. Call it straight after `unread`."""

    def expired_before(self) -> float:
        """The stamp before which a summary stands for its lines."""


class MemoryLedger:
    hider: Hider | None = None
    keeps_snapshots = False
    last_written = 0

    def __init__(self, on_note: Callable[[Line], None]) -> None:
        """`on_note` is given each line of the guard's own."""
        self._on_note = on_note
        self._acts: list[Line] = []
        self._reported: list[tuple[Line, float]] = []
        self._read = 0

    def lock(self) -> None:
        """The decider's own lock is enough."""

    unlock = lock

    def unread(self) -> Iterator[tuple[Line, float]]:
        start, self._read = self._read, len(self._reported)
        return iter(self._reported[start : self._read])

    def append(self, *lines: Line) -> None:
        self._acts += lines
        for line in lines:
            if line["agent"] == SERVICE:
                self._on_note(line)

    def report(self, line: Line) -> None:
        self._reported.append((line, time.time()))

    def everything(self, on_damage: OnDamage | None = None) -> Iterator[tuple[Line, float]]:
        return iter([*((line, line["time"]) for line in self._acts.copy()), *self._reported])

    def rewind(self, position: Position = START) -> Iterator[tuple[Line, float]]:
        self._read = 0
        return iter([*((line, line["time"]) for line in self._acts), *self.unread()])

    def load_snapshot(self) -> None:
        """The record does not outlive the process, so a snapshot would serve nobody."""

    def save_snapshot(self, body: bytes) -> None:
        pass

    def expired_before(self) -> float:
        return -inf


class Service(NamedTuple):
    """Of a guard that is part of a service."""

    clock: Callable[[], float]
    """It stamps receipts."""
    policy_number: int = 0


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.locks: Counter[str] = Counter()
        self.before_decision: Callable[[], None] | None = None
        """Called once, just before the lines that a decision rests on are written."""


class SharedStore:
    """A record's store, for all the threads of one process."""

    def __init__(self, data: FilePath, policy: Policy, service: Service | None = None) -> None:
        self.policy, self.thread = policy, _OfThread()
        self.hider = Hider(policy) if policy.private else None
        self.store = store = Store(data, for_guard=True)
        self.lock, self.clock = store.database.mutex, service.clock if service else store.database.now
        if service:
            store.policy_number = service.policy_number
        else:
            store.set_policy(policy.digest, policy.text)

    def acquire(self, names: Sequence[str]) -> None:
        """Locks between processes. A thread may take again one that it holds."""
        held = self.thread.locks
        if new := [name for name in names if not held[name]]:
            self.store.database.lock(new)
        for name in names:
            held[name] += 1

    def release(self, names: Sequence[str]) -> None:
        held, freed = self.thread.locks, []
        for name in names:
            held[name] -= 1
            if not held[name]:
                del held[name]
                freed.append(name)
        if freed:
            self.store.database.unlock(freed)


def index_requests(store: Store, mission: str | None, lines: Iterable[Line]) -> None:
    """Notes which mission each request for approval is in, and whether it is open. Call it in a transaction."""
    for line in lines:
        if line["agent"] == SERVICE and line["kind"] in ("@asked", "@approved", "@declined"):
            store.shared.note_request(line["id"], mission, float(line.get("expires", 0)))


class DiskLedger:
    keeps_snapshots = True

    def __init__(self, shared: SharedStore, mission: str | None) -> None:
        self._shared, self._mission, self.hider = shared, mission, shared.hider
        self._lock = [shared.store.database.lock_name(mission)]
        self._read = START
        self._own: set[int] = set()
        self.last_written = 0

    def lock(self) -> None:
        self._shared.acquire(self._lock)

    def unlock(self) -> None:
        self._shared.release(self._lock)

    def unread(self) -> Iterator[tuple[Line, float]]:
        for batch in self._batches(self._read):
            self._read = batch.position
            if batch.position.batch in self._own:
                self._own.remove(batch.position.batch)
            else:
                yield from _lines(batch)

    def append(self, *lines: Line) -> None:
        thread = self._shared.thread
        # A marker or a change of the clock may come before a long wait for heartbeats.
        if thread.before_decision and lines[0]["kind"] not in (GUARD, CLOCK):
            before_decision, thread.before_decision = thread.before_decision, None
            before_decision()
        has_read_all, written = self._write([line | {POLICY: self._shared.policy.digest} for line in lines], self._read)
        self.last_written, self._read = (
            written.batch,
            written if has_read_all else self._read._replace(first=written.first),
        )
        if not has_read_all:
            self._own.add(written.batch)

    def report(self, line: Line) -> None:
        self._write([line], START)

    def everything(self, on_damage: OnDamage | None = None) -> Iterator[tuple[Line, float]]:
        return (pair for batch in self._batches(START, on_damage) for pair in _lines(batch))

    def rewind(self, position: Position = START) -> Iterator[tuple[Line, float]]:
        self._read, self._own = position, set()
        return self.unread()

    def load_snapshot(self) -> tuple[Position, bytes] | None:
        with self._shared.lock:
            return self._shared.store.snapshot(self._mission)

    def save_snapshot(self, body: bytes) -> None:
        # It is only a cache, so failing to save it must not fail an act.
        with suppress(StoreError), self._shared.store.transaction():
            self._shared.store.set_snapshot(self._mission, self._read, body)

    def expired_before(self) -> float:
        return self._shared.store.expiry.expired_before(self._mission)

    def _write(self, lines: list[Line], known: Position) -> tuple[bool, Position]:
        """Returns whether the mission ended at the `known` position, and where it ends now."""
        lines = list(map(self.hider.line, lines)) if self.hider else lines
        store, encoded = self._shared.store, list(map(encode_line, lines))
        with store.transaction():
            is_at_end = store.chains.is_at_end(self._mission or "", known)
            written = store.add_batch(self._mission, Batch(self._shared.clock(), False, encoded, of_guard=True), known)
            index_requests(store, self._mission, lines)
        return is_at_end, written

    def _batches(self, after: Position, on_damage: OnDamage | None = None) -> Iterator[Batch]:
        batches = self._shared.store.batches(self._mission, after, on_damage)
        while True:
            with self._shared.lock:
                batch = next(batches, None)
            if batch is None:
                return
            yield batch


def _lines(batch: Batch) -> Iterator[tuple[Line, float]]:
    for line in batch.lines:
        yield decode_json(line.decode()), batch.received
