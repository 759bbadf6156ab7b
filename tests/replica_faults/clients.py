"""Clients that race one another through all the replicas, and note what they were told."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from random import Random

from teamwatch import Agent, Guard, TeamwatchError

PAYERS, SENSORS = 6, 3
ATTEMPTS_TO_A_POOL = 80
"""Shared by two missions. They ask for about twice what the limits allow."""
ROUNDS_TO_A_SURVEY = 10
_PAUSE = 1.0
"""Between faults. A replica that starts reads the whole record, so a faster pace makes every later round longer."""


@dataclass
class Attempt:
    ref: str
    mission: str
    pool: str
    amount: int
    tries: int = 0
    outcome: str = "undecided"
    """Or `allowed`, or the rule that refused it."""


@dataclass
class Reading:
    ref: str
    mission: str
    agent: str
    level: int


@dataclass
class Journal:
    attempts: list[Attempt] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    waits: list[tuple[str, float, float, bool]] = field(default_factory=list)
    """Of each call: `guard` or `agent`, when it began and ended, and whether it got an answer."""


class Clients:
    def __init__(self, rig, seed):
        self.journal, self.round, self.hurry = Journal(), 0, threading.Event()
        """While `hurry` is set they do not pause, so that a fault meets requests that are under way."""
        self._urls, self._folder, self._numbers = rig.urls, rig.folder, count()
        self._is_stopped, self._errors = False, []
        sense = self._sense if rig.is_reported else self._record
        works = {f"payer{n}": self._pay for n in range(PAYERS)} | {f"sensor{n}": sense for n in range(SENSORS)}
        self._served = dict.fromkeys(works, 0.0)
        self._threads = [
            threading.Thread(target=self._run, args=(work, name, Random(f"{seed} {name}")), daemon=True)
            for name, work in works.items()
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, fault, *_):
        self._is_stopped = True
        for thread in self._threads if fault is None else ():
            thread.join(120)
            assert not thread.is_alive(), "a client did not finish"
            assert not self._errors, self._errors

    def all_served_since(self, moment):
        """Each has had an answer to a call that it began later."""
        assert not self._errors, self._errors
        return min(self._served.values()) > moment

    def _run(self, work, name, random):
        try:
            work(name, random)
        except Exception as error:
            self._errors.append(error)
            raise

    def _note(self, name, kind, began, is_answered):
        self.journal.waits.append((kind, began, time.monotonic(), is_answered))
        if is_answered:
            self._served[name] = began

    def _pay(self, name, random):
        while not self._is_stopped:
            # A new client picks a replica anew. Otherwise all would gather on the one that was struck least lately.
            with Guard(url=self._urls) as guard:
                current = self.round
                while self.round == current and not self._is_stopped:
                    self._attempt(guard, name, random)
                    self.hurry.wait(_PAUSE)

    def _attempt(self, guard, name, random):
        """Half of them have the caller's own key, and are tried until there is a decision."""
        pool = (number := next(self._numbers)) // ATTEMPTS_TO_A_POOL
        mission = f"job-{pool}-{'a' if random.random() < 0.75 else 'b'}"
        self.journal.attempts.append(attempt := Attempt(f"p{number}", mission, f"pool-{pool}", random.randint(1, 20)))
        key = {"idempotency_key": attempt.ref} if number % 2 else {}
        while attempt.outcome == "undecided" and (key or not attempt.tries):
            time.sleep(0.05 * bool(attempt.tries))
            attempt.tries, began = attempt.tries + 1, time.monotonic()
            fields = {"ref": attempt.ref, "pool": attempt.pool, "amount": attempt.amount}
            decision = guard.attempt(name, "pay", mission=mission, **fields, **key)
            attempt.outcome = "allowed" if decision else decision.rule or "undecided"
            self._note(name, "guard", began, attempt.outcome != "undecided")

    def _sense(self, name, random):
        numbers = count()
        while not self._is_stopped:
            survey = self.round // ROUNDS_TO_A_SURVEY
            agent = Agent(name, self._urls, self._folder / f"{name}.outbox", mission=f"survey-{survey}")
            while self.round // ROUNDS_TO_A_SURVEY == survey and not self._is_stopped:
                began = time.monotonic()
                for _ in range(random.randint(1, 3)):
                    reading = Reading(f"{name}-{next(numbers)}", agent.mission, name, random.randint(0, 99))
                    agent.emit("reading", ref=reading.ref, level=reading.level)
                    self.journal.readings.append(reading)
                self._note(name, "agent", began, agent.flush(60))
                self.hurry.wait(_PAUSE)
            assert agent.close(60), f"{name} could not deliver its outbox: {agent.problem}"

    def _record(self, name, random):
        for number in count():
            if self._is_stopped:
                return
            mission = f"survey-{self.round // ROUNDS_TO_A_SURVEY}"
            self.journal.readings.append(reading := Reading(f"{name}-{number}", mission, name, random.randint(0, 99)))
            with Guard(url=self._urls, mission=mission) as guard:
                while not self._is_recorded(guard, reading):
                    time.sleep(0.05)
            self.hurry.wait(_PAUSE / 2)

    def _is_recorded(self, guard, reading):
        began, is_recorded = time.monotonic(), False
        with suppress(TeamwatchError):
            fields = {"ref": reading.ref, "level": reading.level, "idempotency_key": reading.ref}
            is_recorded = bool(guard.record(reading.agent, "reading", **fields))
        self._note(reading.agent, "guard", began, is_recorded)
        return is_recorded
