"""Makes decisions durable. Those that are asked for while a commit is under way share the next one.

Whichever thread finds nobody deciding takes all the requests that wait. It locks their missions, decides them in turn
in one transaction, and only then lets any caller have its answer.
"""

import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from teamwatch.guard.cross_mission import CrossMissionDecider
from teamwatch.guard.decider import Decider
from teamwatch.guard.decision import Decision, Request
from teamwatch.guard.ledger import SharedStore
from teamwatch.policy import Policy
from teamwatch.policy.blocking import why_not_guarded
from teamwatch.policy.kinds import kinds_read
from teamwatch.privacy.cipher import Cipher
from teamwatch.store import Damage, Disconnected, StoreError
from teamwatch.store.database import ALL_MISSIONS_LOCK

PATIENCE = 1.0
"""Seconds for which a database that is gone is tried again."""


@lru_cache(maxsize=4)
def shares_commits(policy: Policy) -> bool:
    """A decision that waits for heartbeats or for a model would hold up every other writer, so it goes alone."""
    guarded = [rule for rule in policy.rules.values() if not why_not_guarded(policy, rule)]
    return not policy.meaning and policy.reported.isdisjoint(kinds_read(guarded))


@dataclass(slots=True)
class _Job:
    mission: str | None
    decider: Decider
    request: Request
    identity: str | None
    outcome: Decision | BaseException | None = None
    may_be_stored: bool = False
    is_done: bool = False


class Commits:
    def __init__(self, shared: SharedStore, across: CrossMissionDecider | None) -> None:
        self._shared, self._store, self._across = shared, shared.store, across
        self._is_sharing = shares_commits(shared.policy)
        self._turn, self._is_deciding = threading.Condition(threading.Lock()), False
        self._waiting: list[_Job] = []

    def decide(self, mission: str | None, decider: Decider, request: Request, identity: str | None) -> Decision:
        """The answer to a request with an `identity` is stored with its act, and is given to any copy of it."""
        # A plain hash of a request would let a guess at a private value be tested.
        identity = self._shared.hider.name(identity) if identity and self._shared.hider else identity
        deadline = time.monotonic() + PATIENCE
        while True:
            job = _Job(mission, decider, request, identity)
            try:
                if decider.is_stale:
                    # Reading a long record must not hold up the other missions.
                    with decider.locked():
                        pass
                if self._is_sharing:
                    self._in_group(job)
                else:
                    self._run([job])
                if isinstance(job.outcome, Decision):
                    return job.outcome
                assert job.outcome
                raise job.outcome
            except Disconnected:
                if (job.may_be_stored and not identity) or time.monotonic() > deadline:
                    raise
                time.sleep(PATIENCE / 20)

    def _in_group(self, job: _Job) -> None:
        with self._turn:
            self._waiting.append(job)
            while self._is_deciding and not job.is_done:
                self._turn.wait()
            if job.is_done:
                return
            jobs, self._waiting, self._is_deciding = self._waiting, [], True
        try:
            self._run(jobs)
        except BaseException as error:
            for one in jobs:
                one.outcome = error if isinstance(error, Exception) else StoreError("the decision was interrupted.")
            job.outcome = error
        finally:
            with self._turn:
                self._is_deciding = False
                for one in jobs:
                    one.is_done = True
                self._turn.notify_all()

    def _run(self, jobs: list[_Job]) -> None:
        shared, deciders = self._shared, {id(job.decider): job.decider for job in jobs}.values()
        names = sorted({self._store.database.lock_name(job.mission) for job in jobs})
        with ExitStack() as locks:
            for decider in deciders:
                locks.enter_context(decider.mutex)
            shared.acquire(names)
            locks.callback(shared.release, names)
            try:
                with ExitStack() as transaction:
                    self._begin(jobs, locks, transaction)
                    self._decide_each(jobs)
                    for job in jobs:
                        job.may_be_stored = True
            except BaseException:
                # Each has counted acts that are not in the record.
                for decider in deciders:
                    decider.is_stale = True
                if self._across and self._holds_across():
                    self._across.is_stale = True
                raise
            finally:
                shared.thread.before_decision = None

    @cached_property
    def _cipher(self) -> Cipher:
        """A reason may quote to an agent its own private values."""
        return Cipher(Path("the stored answers"), bool(self._shared.hider))

    def _holds_across(self) -> bool:
        return ALL_MISSIONS_LOCK in self._shared.thread.locks

    def _begin(self, jobs: list[_Job], locks: ExitStack, transaction: ExitStack) -> None:
        """No lock may be let go before the commit, nor be waited for in the transaction."""
        shared, across = self._shared, self._across

        def begin_late() -> None:
            if self._holds_across():
                shared.acquire([ALL_MISSIONS_LOCK])
                locks.callback(shared.release, [ALL_MISSIONS_LOCK])
            transaction.enter_context(self._store.transaction())

        if not self._is_sharing:
            shared.thread.before_decision = begin_late if jobs[0].identity else None
            jobs[0].may_be_stored = True
            return
        # Settling and resuming do not name the kind of their act.
        if across and any(not job.request.kind or across.concerns(job.request.kind) for job in jobs):
            across.lock()
            locks.callback(across.unlock)
            across.catch_up()
        transaction.enter_context(self._store.transaction())
        self._store.chains.ends(job.mission or "" for job in jobs)

    def _decide_each(self, jobs: list[_Job]) -> None:
        answers = self._store.answers([job.identity for job in jobs if job.identity])
        new: list[tuple[str, str | None, bytes]] = []
        for job in jobs:
            if job.identity in answers:
                job.outcome = msgspec.json.decode(self._cipher.decrypt(answers[job.identity]), type=Decision)
                continue
            try:
                job.outcome = job.decider.decide(job.request)
            except Exception as error:
                # A fault of one mission or request must not fail the others.
                if len(jobs) == 1 or (isinstance(error, StoreError) and not isinstance(error, Damage)):
                    raise
                job.outcome = error
                continue
            if job.identity:
                answers[job.identity] = self._cipher.encrypt(msgspec.json.encode(job.outcome))
                new.append((job.identity, job.mission, answers[job.identity]))
        self._store.keep_answers(new, self._shared.clock())
