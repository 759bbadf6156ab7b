"""Where a guard keeps a mission's lines, and the lock under which it adds to them."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from teamwatch.evidence.lines import decode_json
from teamwatch.fabric.naming import encode_line
from teamwatch.hiding import Hider
from teamwatch.paths import FilePath
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.store import START, Batch, Damage, Position, Store, StoreError
from teamwatch.store.database import lock_file, lock_name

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


class SharedStore:
    """A data folder's store, for all the threads of one process."""

    def __init__(self, folder: FilePath, policy: Policy) -> None:
        self.policy, self.lock = policy, threading.Lock()
        self.hider = Hider(policy) if policy.private else None
        self.store = Store(folder, for_guard=True)
        self.store.set_policy(policy.digest, policy.text)


class FileLock:
    """Between processes. One thread at a time may use it."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._file: BinaryIO | None = None

    def acquire(self) -> None:
        file = lock_file(self._folder, self._name)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except BaseException:
            file.close()
            raise
        self._file = file

    def release(self) -> None:
        if self._file:
            # A child that was forked meanwhile holds the file too, so closing it would not be enough.
            fcntl.flock(self._file, fcntl.LOCK_UN)
            self._file.close()
        self._file = None


def index_requests(store: Store, mission: str | None, lines: Iterable[Line]) -> None:
    """Notes which mission each request for approval is in, and whether it is open. Call it in a transaction."""
    for line in lines:
        if line["agent"] == SERVICE and line["kind"] in ("@asked", "@approved", "@declined"):
            store.shared.note_request(line["id"], mission, float(line.get("expires", 0)))


class DiskLedger:
    keeps_snapshots = True

    def __init__(self, shared: SharedStore, mission: str | None) -> None:
        self._shared, self._mission, self.hider = shared, mission, shared.hider
        self._lock = FileLock(shared.store.folder, lock_name(mission))
        self._read = START
        self._own: set[int] = set()
        self.last_written = 0

    def lock(self) -> None:
        self._lock.acquire()

    def unlock(self) -> None:
        self._lock.release()

    def unread(self) -> Iterator[tuple[Line, float]]:
        for batch in self._batches(self._read):
            self._read = batch.position
            if batch.position.batch in self._own:
                self._own.remove(batch.position.batch)
            else:
                yield from _lines(batch)

    def append(self, *lines: Line) -> None:
        written = self._write([line | {POLICY: self._shared.policy.digest} for line in lines], self._read)
        self._own.add(written.batch)
        self.last_written = written.batch
        self._read = self._read._replace(first=written.first)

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
        with self._shared.lock, suppress(StoreError), self._shared.store.transaction():
            self._shared.store.set_snapshot(self._mission, self._read, body)

    def _write(self, lines: list[Line], known: Position) -> Position:
        lines = list(map(self.hider.line, lines)) if self.hider else lines
        store, batch = self._shared.store, Batch(time.time(), False, list(map(encode_line, lines)), of_guard=True)
        with self._shared.lock, store.transaction():
            index_requests(store, self._mission, lines)
            return store.add_batch(self._mission, batch, known)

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
