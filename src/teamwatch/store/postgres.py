"""A record in PostgreSQL, which any number of services and guards share.

Its locks are advisory locks of the session that also writes, so whoever has lost a lock can write nothing. A session
that holds a lock shows that it is alive by a small query. If it stops doing so, whoever needs the lock ends it.
"""

import re
import threading
import time
import weakref
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from math import ceil, inf
from typing import Any
from zlib import crc32

from teamwatch.errors import needs
from teamwatch.store.checksums import Damage
from teamwatch.store.database import Database, Disconnected
from teamwatch.store.postgres_schema import SCHEMA, prepare
from teamwatch.store.sqlite import StoreError
from teamwatch.wording import printable

with needs("postgres"):
    import psycopg
    from psycopg import errors
    from psycopg.adapt import Buffer, Dumper, Loader
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus

WRITING, DECIDING, DUTY, SHARE, MEMBER = range(0x746D7700, 0x746D7705)
"""The classes of our advisory locks."""
SILENCE, LONG_SILENCE = 1, 3
"""Seconds after which a session is taken for frozen: if it holds up a write or a decision, and if it has a duty."""
PING_EVERY, POLL_EVERY, LONGEST_WAIT = 0.2, 0.002, 30.0
_DRIFT = 1e-4
"""The most by which two clocks part in a second."""
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "application_name": "teamwatch"}
# A plan that is made while a table is small is kept as it grows, so it must use the indexes from the start.
_SESSION = f"""
SET search_path = {SCHEMA}; SET enable_seqscan = off; SET jit = off; SET lock_timeout = '{LONGEST_WAIT}s';
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_HELD = """
FROM pg_locks WHERE locktype = 'advisory' AND granted
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_END_FROZEN = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user AND wait_event IN ('ClientRead', 'ClientWrite')
AND state_change < clock_timestamp() - ? * interval '1 second' AND pid IN (SELECT pid {_HELD} AND {{}})
"""


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold NUL, which a name may."""

    oid = psycopg.postgres.types["text"].oid

    def dump(self, text: str) -> bytes:
        return text.encode(errors="backslashreplace").replace(b"\1", b"\1\3").replace(b"\0", b"\1\2")


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).replace(b"\1\2", b"\0").replace(b"\1\3", b"\1").decode()


@lru_cache(maxsize=512)
def _numbered(statement: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)


def _key(name: str) -> int:
    """A mission's lock is named by its key, so that all processes sort the locks alike."""
    return int(name) if name.isdigit() else 1 << 30 | crc32(name.encode()) >> 2


class Postgres(Database):
    counters, is_shared = "counters", True

    def __init__(self, url: str, may_write: bool, writers: int = 0) -> None:
        """Its write transactions take turns with those of all connections that have the same `writers`."""
        super().__init__(may_write)
        self._writers = writers
        try:
            self._parameters: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except (psycopg.Error, ValueError):
            # The error would quote the URL, with its password.
            raise StoreError(_BAD_URL) from None
        host, port, name = (str(self._parameters.get(part, "")) for part in ("host", "port", "dbname"))
        if "@" in host + name or not re.fullmatch(r"[\d,]*", port):
            raise StoreError(_BAD_URL)
        self.where = printable(f"postgresql://{host}{f':{port}' if port else ''}/{name}")
        self._busy, self._released = threading.Lock(), threading.Condition()
        self._wanted: dict[int, int] = {}
        """The guards' locks that are held or waited for, each with its thread. A session could take its own again."""
        self._held: set[tuple[int, int]] = set()
        self._offset, self._offset_at, self._last_used, self._is_closed = -inf, 0.0, 0.0, False
        self._last_reading, self._messages = -inf, deque[str](maxlen=10_000)
        self._connect()
        try:
            prepare(self)
        except BaseException:
            self.close()
            raise
        if may_write:
            threading.Thread(target=_keep_alive, args=[weakref.ref(self)], name="teamwatch ping", daemon=True).start()

    def _connect(self) -> None:
        try:
            self._connection = connection = psycopg.connect(autocommit=True, prepare_threshold=2, **self._parameters)
        except psycopg.Error as error:
            raise Disconnected(f"{self.where}: cannot connect: {_cause(error)}.") from None
        connection.prepared_max = 400
        connection.adapters.register_dumper(str, _TextDumper)
        connection.adapters.register_loader("text", _TextLoader)
        messages, own = self._messages, connection.info.backend_pid
        connection.add_notify_handler(lambda said: messages.append(said.payload) if said.pid != own else None)
        self._cursor = psycopg.RawCursor(connection)
        self._execute(_SESSION)
        self._read_clock()

    @property
    def is_connected(self) -> bool:
        return not self._connection.closed

    def reconnect(self) -> None:
        with self.mutex:
            self._connection.close()
            self._held.clear()
            self._connect()

    def run(self, statement: str, *values: object) -> list[Any]:
        with self.mutex:
            # Under a lock or in a transaction that is lost, nothing more must be done.
            if self._held or self.in_transaction or self._is_closed:
                return self._execute(statement, values)
            if self.is_connected:
                # A server that has restarted is noticed only by using the old connection.
                with suppress(Disconnected):
                    return self._execute(statement, values)
            self._connect()
            return self._execute(statement, values)

    def _execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._busy:
            try:
                cursor = self._cursor.execute(_numbered(statement), values or None, prepare=None if values else False)
                while cursor.nextset():
                    pass
                return cursor.fetchall() if cursor.rownumber is not None else []
            except psycopg.Error as error:
                raise self._explained(error) from None
            except BaseException:
                # After an interruption nobody knows which locks the session holds.
                self._connection.close()
                raise
            finally:
                self._last_used = time.monotonic()

    def _explained(self, error: psycopg.Error) -> StoreError:
        if self._connection.closed:
            return Disconnected(f"{self.where}: the connection is lost: {_cause(error)}.")
        if isinstance(error, errors.LockNotAvailable):
            return _Busy(f"{self.where}: another process has held a lock for {LONGEST_WAIT:.0f} s.")
        if isinstance(error, errors.DataCorrupted | errors.IndexCorrupted | errors.UndefinedTable):
            return Damage(self.where, _cause(error))
        is_full = isinstance(error, errors.DiskFull)
        return StoreError(f"{self.where}: {'the disk is full' if is_full else _cause(error)}.", is_full)

    def _begin(self, writes: bool) -> None:
        if not writes:
            self.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            return
        for _ in self._tries(WRITING, self._writers, LONGEST_WAIT):
            with suppress(_Busy):
                wait = f"SET LOCAL lock_timeout = 100; SELECT pg_advisory_xact_lock({WRITING}, {self._writers})"
                self.run(f"BEGIN; {wait}; SET LOCAL lock_timeout = '{LONGEST_WAIT}s'")
                return
            self._roll_back()

    def _commit(self) -> None:
        # Or COMMIT would roll back, and report no error.
        if self._connection.info.transaction_status is TransactionStatus.INERROR:
            raise StoreError(f"{self.where}: a statement of the transaction failed, so nothing of it was stored.")
        self.run("COMMIT")

    def _roll_back(self) -> None:
        with self._busy:
            is_open = self.is_connected and self._connection.info.transaction_status is not TransactionStatus.IDLE
        if is_open:
            with suppress(Disconnected):
                self._execute("ROLLBACK")

    def _tries(self, kind: int, key: int, longest: float) -> Iterator[None]:
        """For as long as a lock is to be waited for. Between two tries, its holder is ended if it is frozen."""
        began = checked = time.monotonic()
        while time.monotonic() < began + longest:
            yield
            if time.monotonic() > checked + PING_EVERY / 4:
                self.run(_END_FROZEN.format(f"classid = {kind} AND objid = ?"), SILENCE, key)
                checked = time.monotonic()
        raise _Busy(f"{self.where}: another process has held a lock for {longest:.0f} s.")

    def lock_name(self, mission: str | None) -> str:
        return str(crc32((mission or "").encode()) >> 2)

    def lock(self, names: Sequence[str]) -> None:
        keys = list(dict.fromkeys(map(_key, names)))
        with self._released:
            self._released.wait_for(lambda: self._wanted.keys().isdisjoint(keys))
            self._wanted |= dict.fromkeys(keys, threading.get_ident())
        try:
            while left := [key for key in keys if (DECIDING, key) not in self._held]:
                if missed := self._try_in_order(left):
                    self._wait_for(missed[0])
        except BaseException:
            self.unlock(names)
            raise

    def _try_in_order(self, keys: list[int]) -> list[int]:
        """Takes those before the first that another holds, and returns the rest. Holding later ones could deadlock."""
        with self.mutex:
            each = f"SELECT pg_try_advisory_lock({DECIDING}, key) FROM unnest(CAST(? AS INTEGER[])) AS key"
            got = [is_got for (is_got,) in self.run(each, _array(keys))]
            self._held.update((DECIDING, key) for key, is_got in zip(keys, got, strict=True) if is_got)
            missed = [] if all(got) else keys[got.index(False) :]
            self._release(DECIDING, missed)
            return missed

    def _wait_for(self, key: int) -> None:
        """Waiting in the server's queue is fair, but takes the connection from this process's other threads."""
        for _ in self._tries(DECIDING, key, inf):
            if not set(self._wanted.copy().values()) <= {threading.get_ident()}:
                time.sleep(POLL_EVERY)
                if not self._try_in_order([key]):
                    return
                continue
            with self.mutex:
                try:
                    self.run(f"SET LOCAL lock_timeout = 50; SELECT pg_advisory_lock({DECIDING}, {key})")
                except _Busy:
                    # The lock may have been granted just as the time ran out.
                    if not self.run(f"SELECT 1 {_HELD} AND {_OWN} AND classid = {DECIDING} AND objid = ?", key):
                        continue
                self._held.add((DECIDING, key))
                return

    def unlock(self, names: Sequence[str]) -> None:
        keys = set(map(_key, names))
        self._release(DECIDING, keys)
        with self._released:
            self._wanted = {key: thread for key, thread in self._wanted.items() if key not in keys}
            self._released.notify_all()

    def _release(self, kind: int, keys: Collection[int]) -> None:
        with self.mutex:
            if held := [key for key in keys if (kind, key) in self._held]:
                try:
                    each = f"SELECT pg_advisory_unlock({kind}, key) FROM unnest(CAST(? AS INTEGER[])) AS key"
                    self._execute(each, [_array(held)])
                except StoreError:
                    self._connection.close()
                self._held.difference_update((kind, key) for key in held)

    def is_idle(self, lock: str) -> bool:
        key = _key(lock)
        test = f"pg_try_advisory_lock_shared({DECIDING}, ?) THEN pg_advisory_unlock_shared({DECIDING}, ?)"
        return key not in self._wanted and bool(self.run(f"SELECT CASE WHEN {test} END", key, key)[0][0])

    def wait_for_guards(self) -> None:
        for (key,) in self.run(f"SELECT objid {_HELD} AND classid = {DECIDING}"):
            self._wait_for(key)
            self._release(DECIDING, [key])

    def claim(self, duty: str) -> bool:
        return self._claim(DUTY, _key(duty))

    def _claim(self, kind: int, key: int) -> bool:
        if (kind, key) not in self._held and self.run(f"SELECT pg_try_advisory_lock({kind}, ?)", key)[0][0]:
            self._held.add((kind, key))
        return (kind, key) in self._held and self.is_connected

    def share_of(self, count: int) -> Collection[int]:
        if (MEMBER, 0) not in self._held:
            self.run(f"LISTEN {SCHEMA}; SELECT pg_advisory_lock_shared({MEMBER}, 0)")
            self._held.add((MEMBER, 0))
        self.run(_END_FROZEN.format(f"classid BETWEEN {WRITING} AND {MEMBER}"), LONG_SILENCE)
        held = self.run(f"SELECT classid, objid {_HELD} AND classid IN ({SHARE}, {MEMBER})")
        most = ceil(count / max(1, sum(kind == MEMBER for kind, _ in held)))
        own = sorted(key for kind, key in self._held if kind == SHARE)
        self._release(SHARE, own[most:])
        for key in [key for key in range(count) if (SHARE, key) not in held][: max(0, most - len(own))]:
            self._claim(SHARE, key)
        return {key for kind, key in self._held if kind == SHARE}

    def tell_replicas(self, message: str) -> None:
        self.run(f"SELECT pg_notify('{SCHEMA}', ?)", message)

    def told_by_replicas(self) -> list[str]:
        return [self._messages.popleft() for _ in range(len(self._messages))]

    def now(self) -> float:
        self._last_reading = reading = max(self._last_reading, time.monotonic() + self._offset)
        return reading

    def _read_clock(self) -> None:
        """A reading is late by the time that its answer took, so the one that is furthest ahead is the best."""
        [(reading,)] = self._execute("SELECT date_part('epoch', clock_timestamp())")
        at = time.monotonic()
        self._offset, self._offset_at = max(reading - at, self._offset - _DRIFT * (at - self._offset_at)), at

    def ping(self) -> bool:
        """From the thread that does only that. False once it is closed."""
        is_quiet = time.monotonic() - self._last_used > PING_EVERY
        is_due = is_quiet and bool(self._held or self.in_transaction)
        if (is_due or time.monotonic() - self._offset_at > 5) and not self._busy.locked():
            with suppress(StoreError):
                self._read_clock()
        return not self._is_closed

    def close(self) -> None:
        self._is_closed = True
        with self._busy:
            self._connection.close()


class _Busy(StoreError):
    pass


_OWN = "pid = pg_backend_pid()"
_BAD_URL = "the database's URL cannot be read. Write postgresql://USER@HOST:PORT/NAME, and %-encode a password in it."


def _keep_alive(reference: "weakref.ref[Postgres]") -> None:
    while (database := reference()) and database.ping():
        del database
        time.sleep(PING_EVERY / 2)


def _array(keys: Sequence[int]) -> str:
    return f"{{{','.join(map(str, keys))}}}"


def _cause(error: psycopg.Error) -> str:
    return printable(str(error).strip().partition("\n")[0].removeprefix("connection failed: ").rstrip("."))
