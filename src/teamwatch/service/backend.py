"""Runs the core on a thread of its own, for callers on an event loop.

Whatever bodies arrive while it is busy share the next commit, so a heavier load makes larger batches.
"""

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, TypeVar

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.bodies import Sender
from teamwatch.fabric.wire import Receipt, Reply
from teamwatch.logs import logger
from teamwatch.service.admission import Submission
from teamwatch.service.changes import Numbered
from teamwatch.service.core import Core
from teamwatch.store import StoreError
from teamwatch.wording import plural

LONGEST_WAIT = 25.0
Result = TypeVar("Result")
_Outcome = tuple["asyncio.Future[Any]", Any]
RECENT_CHANGES = 2_000


class HeartbeatRequests:
    """The guard's requests for a heartbeat, on their way to the agents."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Sender, set[asyncio.Future[float | None]]] = defaultdict(set)
        self.relays: set[Callable[[Receipt], None]] = set()
        """Each passes a request on to the agents behind a broker."""

    def send(self, mission: str | None, agents: list[str], after: float) -> None:
        """From any thread. One that finds nobody listening is lost, and the guard asks again."""
        for agent in agents:
            self._loop.call_soon_threadsafe(self._pass_on, Receipt(agent, mission, beat_after=after))

    async def wait(self, sender: Sender) -> float | None:
        future = self._loop.create_future()
        self._waiting[sender].add(future)
        try:
            with suppress(TimeoutError):
                after: float | None = await asyncio.wait_for(future, LONGEST_WAIT)
                return after
            return None
        finally:
            self._waiting[sender].discard(future)
            if not self._waiting[sender]:
                del self._waiting[sender]

    def close(self) -> None:
        for mission, agent in list(self._waiting):
            self._pass_on(Receipt(agent, mission))

    def _pass_on(self, receipt: Receipt) -> None:
        for future in self._waiting.get((receipt.mission, receipt.agent), ()):
            if not future.done():
                future.set_result(receipt.beat_after)
        for relay in self.relays if receipt.beat_after else ():
            relay(receipt)


class Unavailable(Exception):
    """The body was not stored. It may be sent again."""

    def __init__(self, message: str, is_full: bool = False) -> None:
        super().__init__(message)
        self.is_full = is_full


class Backend:
    def __init__(self, core: Core) -> None:
        self._core, self._loop = core, asyncio.get_running_loop()
        self.store_id = core.store.setting("id") or ""
        self.problems: dict[str, str] = {}
        """By source. While there are any, the service is not healthy."""
        self.stopped: asyncio.Future[None] = self._loop.create_future()
        self.busy_seconds, self.heartbeat_requests = 0.0, HeartbeatRequests()
        self._bodies: deque[tuple[asyncio.Future[Reply], Submission]] = deque()
        self._calls: deque[tuple[asyncio.Future[Any], Callable[[Core], Any]]] = deque()
        self._recent: deque[Numbered] = deque(maxlen=RECENT_CHANGES)
        self._deletions = 0
        self.last_change = core.changes.last
        self._changed = asyncio.Event()
        self._wake, self._stopping = threading.Event(), False
        threading.Thread(target=self._work, name="teamwatch core", daemon=True).start()

    async def submit(self, body: bytes, lasting_id: str | None = None) -> Reply:
        """Returns once the body is on disk. Under a `lasting_id` seen before, nothing is stored twice."""
        return await self._queued(self._bodies, Submission(body, lasting_id))

    async def call(self, work: Callable[[Core], Result]) -> Result:
        """On the core's thread, after all that has been acknowledged is judged."""
        result: Result = await self._queued(self._calls, work)
        return result

    async def _queued(self, queue: deque[tuple["asyncio.Future[Result]", Any]], job: object) -> Result:
        if self._stopping:
            raise Unavailable("the service is stopping.")
        future: asyncio.Future[Result] = self._loop.create_future()
        queue.append((future, job))
        self._wake.set()
        return await future

    def wake(self) -> None:
        """A guard has written something."""
        self._wake.set()

    def note_source(self, name: str, problem: str) -> None:
        self.problems = {source: said for source, said in (self.problems | {name: problem}).items() if said}

    def all_problems(self) -> dict[str, str]:
        damaged = list(self._core.damaged.copy().values())
        more = f" {plural(len(damaged) - 1, 'more mission is', 'more missions are')} damaged too." * (len(damaged) > 1)
        return self.problems | ({"record": damaged[0] + more} if damaged else {})

    async def changes(self, after: int, timeout: float | None = None) -> AsyncIterator[Numbered | None]:
        """Every change after that one, at the reader's own pace, and None after `timeout` seconds without."""
        while not self._stopping:
            if after >= self.last_change:
                try:
                    await asyncio.wait_for(self._changed.wait(), timeout)
                except TimeoutError:
                    yield None
                continue
            known = self.last_change
            if self._recent and self._recent[0][0] <= after + 1:
                changes = [change for change in self._recent if change[0] > after]
            else:
                changes = await self.call(lambda core, last=after: core.changes.after(last))  # type: ignore[misc]
            for change in changes:
                yield change
            after = changes[-1][0] if changes else known

    def end_streams(self) -> None:
        self._stopping = True
        self.heartbeat_requests.close()
        self._changed.set()
        self._wake.set()

    def _work(self) -> None:
        outcome: BaseException | None = None
        try:
            while not self._stopping or self._bodies or self._calls:
                self._wake.clear()
                began = time.monotonic()
                pause = self._round()
                self.busy_seconds += time.monotonic() - began
                self._wake.wait(0 if self._stopping else pause)
        except Exception as error:
            # Memory may now be at odds with the store. A restart rebuilds it, so the service stops rather than guess.
            outcome, self._stopping = error, True
        self._core.store.close()
        waiting = [(future, Unavailable("the service has stopped.")) for future, _ in (*self._bodies, *self._calls)]
        self._return_results([*waiting, (self.stopped, outcome)])

    def _round(self) -> float:
        core = self._core
        if bodies := list(self._bodies.copy()):
            try:
                replies: list[Any] = core.admit([submission for _, submission in bodies])
                self._loop.call_soon_threadsafe(self.note_source, "store", "")
            except StoreError as error:
                replies = [Unavailable(str(error), error.is_full) for _ in bodies]
                self._loop.call_soon_threadsafe(self.note_source, "store", str(error))
            self._return_results([(self._bodies.popleft()[0], reply) for reply in replies])
        pause = core.step()
        self._publish()
        if self._calls:
            # One at a time, so that readers of reports cannot keep evidence waiting.
            try:
                result = self._calls[0][1](core)
            except TeamwatchError as error:
                result = error
            except Exception as error:
                logger().exception("a request failed")
                result = Unavailable(f"internal error: {error!r}.")
            core.changes.save()
            self._publish()
            self._return_results([(self._calls.popleft()[0], result)])
            return 0
        return pause

    def _publish(self) -> None:
        if fresh := self._core.changes.take_fresh():
            self._loop.call_soon_threadsafe(self._broadcast, fresh, self._core.counts["deletions"])

    def _broadcast(self, fresh: list[Numbered], deletions: int) -> None:
        if deletions != self._deletions:
            # A deleted mission's changes quote its evidence, and are gone from the store.
            self._recent.clear()
            self._deletions = deletions
        self._recent += fresh
        self.last_change = fresh[-1][0]
        self._changed.set()
        self._changed = asyncio.Event()

    def _return_results(self, outcomes: list[_Outcome]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(_settle, outcomes)


def _settle(outcomes: list[_Outcome]) -> None:
    for future, outcome in outcomes:
        if not future.done():
            (future.set_exception if isinstance(outcome, BaseException) else future.set_result)(outcome)
