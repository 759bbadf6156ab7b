"""Runs the storing of evidence and the core, each on a thread of its own, for callers on an event loop.

Whatever bodies arrive while a commit is under way share the next one, so a heavier load makes larger batches.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.wire import Reply
from teamwatch.logs import logger
from teamwatch.policy import Policy
from teamwatch.service.admission import Admission, Admitted, Submission
from teamwatch.service.changes import Numbered
from teamwatch.service.core import Core
from teamwatch.service.heartbeats import HeartbeatRequests
from teamwatch.store import Disconnected, PolicyChanged, Store, StoreError
from teamwatch.wording import plural

WAIT_FOR_REPLICAS, CLAIM_EVERY = 1.0, 0.5
GATHER_FOR = 0.005
"""Seconds that the core leaves between two steps, unless it is asked something, so that each takes in more."""
Result = TypeVar("Result")
_Outcome = tuple["asyncio.Future[Any]", Any]
RECENT_CHANGES = 2_000


class Unavailable(Exception):
    """The body was not stored. It may be sent again."""

    def __init__(self, message: str, is_full: bool = False) -> None:
        super().__init__(message)
        self.is_full = is_full


class Backend:
    def __init__(self, core: Core) -> None:
        self._core, self._loop = core, asyncio.get_running_loop()
        self.store_id, self.address = core.store.setting("id") or "", core.store.address
        self.is_shared = core.store.database.is_shared
        self.problems: dict[str, str] = {}
        """By source. While there are any, the service is not healthy."""
        self.stopped: asyncio.Future[None] = self._loop.create_future()
        self.busy_seconds, self.heartbeat_requests = 0.0, HeartbeatRequests()
        self._admission = Admission(Store(self.address, for_guard=True), core.settings, core.now, core.counts)
        self._bodies: deque[tuple[asyncio.Future[Admitted], Submission]] = deque()
        self._storer = ThreadPoolExecutor(1, "teamwatch evidence")
        self._calls: deque[tuple[asyncio.Future[Any], Callable[[Core], Any]]] = deque()
        self._recent: deque[Numbered] = deque(maxlen=RECENT_CHANGES)
        self._deletions = core.deletions
        self.last_change = core.changes.last
        self._changed = asyncio.Event()
        self._wake, self._is_urgent, self._stopping = threading.Event(), threading.Event(), False
        threading.Thread(target=self._work, name="teamwatch core", daemon=True).start()

    @property
    def policy(self) -> Policy:
        return self._core.policy

    async def submit(self, body: bytes, lasting_id: str | None = None) -> Reply:
        """Returns once the body is on disk. Under a `lasting_id` seen before, nothing is stored twice."""
        self._bodies.append((future := self._new_future(), Submission(body, lasting_id)))
        self._storer.submit(self._store_bodies)
        admitted: Admitted = await future
        if admitted.hellos:
            try:
                await self.call(lambda core: core.welcome(admitted.hellos))
            except StoreError as error:
                raise Unavailable(str(error), error.is_full) from None
        return admitted.reply

    async def note_missing(self, mission: str, lines: list[bytes]) -> None:
        """See `Admission.note_missing`."""
        work = partial(self._admit, lambda policy: self._admission.note_missing(policy, mission, lines))
        await self._loop.run_in_executor(self._storer, work)

    async def call(self, work: Callable[[Core], Result]) -> Result:
        """On the core's thread, after it has read all that has been acknowledged."""
        self._calls.append((future := self._new_future(), work))
        self._is_urgent.set()
        self._wake.set()
        result: Result = await future
        return result

    async def read(self, work: Callable[[Core, int], Result], waits: bool = True) -> Result:
        """As `call`, with the record's revision. It first `waits` a little for other replicas to judge up to that."""
        if not (self.is_shared and waits):
            return await self.call(lambda core: work(core, core.missions.revision))
        revision, deadline = await self.call(lambda core: core.missions.revision), time.monotonic() + WAIT_FOR_REPLICAS
        while await self.call(lambda core: core.missions.awaited(revision)) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return await self.call(lambda core: work(core, revision))

    async def as_sole(self, duty: str, source: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs the work in only one of the replicas that have it, and in another if that one goes.

        All of them show the problem that it notes under `source`.
        """
        task: asyncio.Task[None] | None = None
        try:
            while True:
                is_claimed = False
                with suppress(Unavailable, StoreError):
                    is_claimed = await self.call(lambda core: core.store.database.claim(duty))
                    if self.is_shared:
                        await self._share_problem(f"problem of {duty}", source, is_claimed and task is not None)
                if task and (task.done() or not is_claimed):
                    if not task.cancel():
                        with suppress(Unavailable, StoreError):
                            return task.result()
                    task = None
                if is_claimed and not self.is_shared:
                    return await work()
                task = task or (asyncio.create_task(work()) if is_claimed else None)
                await asyncio.sleep(CLAIM_EVERY)
        finally:
            if task:
                task.cancel()

    async def _share_problem(self, setting: str, source: str, is_own: bool) -> None:
        stored, own = await self.call(lambda core: core.store.setting(setting)) or "", self.problems.get(source, "")
        if not is_own:
            self.note_source(source, stored)
        elif own != stored:
            await self.call(lambda core: core.store.set_setting(setting, own))

    def _new_future(self) -> "asyncio.Future[Any]":
        if self._stopping:
            raise Unavailable("the service is stopping.")
        return self._loop.create_future()

    def wake(self) -> None:
        """Something has been stored."""
        self._wake.set()

    def request_heartbeats(self, mission: str | None, agents: list[str], after: float) -> None:
        """From any thread. The agents may be listening at any replica."""
        self.heartbeat_requests.send(mission, agents, after)
        for agent in agents if self.is_shared else ():
            with suppress(StoreError):
                message = msgspec.json.encode((mission, agent, after)).decode()
                self._core.store.database.tell_replicas(message)

    def note_source(self, name: str, problem: str) -> None:
        self.problems = {source: said for source, said in (self.problems | {name: problem}).items() if said}

    def all_problems(self) -> dict[str, str]:
        damaged = list(self._core.damaged.copy().values())
        more = f" {plural(len(damaged) - 1, 'more mission is', 'more missions are')} damaged too." * (len(damaged) > 1)
        outage = {"database": outage} if (outage := self._core.outage) else {}
        return self.problems | outage | ({"record": damaged[0] + more} if damaged else {})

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
                try:
                    changes = await self.call(lambda core, last=after: core.changes.after(last))  # type: ignore[misc]
                except (Unavailable, StoreError):
                    await asyncio.sleep(CLAIM_EVERY)
                    continue
            for change in changes:
                yield change
            after = changes[-1][0] if changes else known

    def end_streams(self) -> None:
        self._stopping = True
        self.heartbeat_requests.close()
        self._changed.set()
        self._is_urgent.set()
        self._wake.set()

    def _store_bodies(self) -> None:
        if not (bodies := [self._bodies.popleft() for _ in range(len(self._bodies))]):
            return
        try:
            outcomes: list[Any] = self._admit(lambda policy: self._admission.run(policy, [one for _, one in bodies]))
        except Unavailable as error:
            outcomes = [Unavailable(str(error), error.is_full) for _ in bodies]
        self._return_results([(future, outcome) for (future, _), outcome in zip(bodies, outcomes, strict=True)])

    def _admit(self, work: Callable[[Policy], Result]) -> Result:
        """On the thread that stores evidence."""
        began, problem = time.monotonic(), ""
        try:
            while True:
                policy, self._admission.store.policy_number = self._core.numbered_policy
                try:
                    return work(policy)
                except PolicyChanged:
                    if time.monotonic() > began + WAIT_FOR_REPLICAS:
                        raise
                    time.sleep(0.02)
        except StoreError as error:
            # The core tells of an outage for as long as it lasts, and this thread would until the next body.
            problem = "" if isinstance(error, Disconnected | PolicyChanged) else str(error)
            raise Unavailable(str(error), error.is_full) from None
        except Exception as error:
            logger().exception("evidence could not be stored")
            raise Unavailable(f"internal error: {error!r}.") from None
        finally:
            self.busy_seconds += time.monotonic() - began
            self._wake.set()
            if problem or "store" in self.problems:
                self._loop.call_soon_threadsafe(self.note_source, "store", problem)

    def _work(self) -> None:
        outcome: BaseException | None = None
        try:
            while not self._stopping or self._calls:
                self._wake.clear()
                self._is_urgent.clear()
                began = time.monotonic()
                pause = self._round()
                self.busy_seconds += time.monotonic() - began
                self._is_urgent.wait(pause if self._core.outage else min(pause, GATHER_FOR))
                self._wake.wait(0 if self._stopping else max(0, pause - GATHER_FOR))
        except Exception as error:
            # Memory may now be at odds with the store. A restart rebuilds it, so the service stops rather than guess.
            outcome, self._stopping = error, True
        self._storer.shutdown()
        self._admission.store.close()
        self._core.store.close()
        waiting = [(future, Unavailable("the service has stopped.")) for future, _ in (*self._bodies, *self._calls)]
        self._return_results([*waiting, (self.stopped, outcome)])

    def _round(self) -> float:
        # A call that comes during the step may follow evidence that the step has not read.
        core, is_asked = self._core, bool(self._calls)
        pause = core.step()
        self._publish()
        for message in core.store.database.told_by_replicas():
            with suppress(msgspec.MsgspecError):
                mission, agent, after = msgspec.json.decode(message, type=tuple[str | None, str, float])
                self.heartbeat_requests.send(mission, [agent], after)
        if is_asked:
            # One at a time, so that readers of reports cannot keep announcements waiting.
            result = self._answer(self._calls[0][1])
            core.changes.save()
            self._publish()
            self._return_results([(self._calls.popleft()[0], result)])
        return 0 if self._calls or is_asked else pause

    def _answer(self, work: Callable[[Core], Any]) -> Any:
        core = self._core
        try:
            if not core.outage:
                result = work(core)
                # It may have been worked out from half of what it had to read.
                if core.store.database.is_connected:
                    return result
            return Unavailable(core.outage or f"{core.store.where}: the connection is lost.")
        except TeamwatchError as error:
            return error
        except Exception as error:
            logger().exception("a request failed")
            return Unavailable(f"internal error: {error!r}.")

    def _publish(self) -> None:
        with suppress(Disconnected):
            if not self._core.outage and (fresh := self._core.changes.take_fresh()):
                self._loop.call_soon_threadsafe(self._broadcast, fresh, self._core.deletions)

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
