"""Three replicas on one PostgreSQL, a receiver for their webhook, and the faults that strike them."""

import json
import signal
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from urllib.request import urlopen

from tests.fabric.support import MockService
from tests.gateway.processes import Process, free_port, teamwatch_command, wait_for
from tests.postgres import PostgresServer

MISSION_LIMIT, POOL_LIMIT, HIGHEST = 300, 400, 90
POLICY = f"""
version: 1
clock: {{skew: 0.01, silence: 600}}
events:
  pay: {{amount: amount, pool: text, ref: text}}
  reading: {{level: number, ref: text}}
rules:
  mission_limit: {{when: pay, deny: sum(pay.amount) > {MISSION_LIMIT}}}
  pool_limit: {{scope: all, when: pay, deny: "sum(pay.amount, per=pool) > {POOL_LIMIT}"}}
  too_high: {{scope: agent, when: reading, deny: level > {HIGHEST}}}
  team_total: {{when: mission_end, deny: sum(reading.level) > 20000}}
"""
FAULTS = {
    "kill one": 5,
    "kill two": 1,
    "freeze one": 5,
    "freeze two": 1,
    "freeze one, kill one": 1,
    "restart the database": 2,
    "crash the database": 2,
}
"""With their weights."""


@dataclass(frozen=True)
class Fault:
    name: str
    replicas: tuple[int, int]
    seconds: float
    """The least that it lasts."""

    @classmethod
    def drawn(cls, random, name=None):
        name = name or random.choices(list(FAULTS), list(FAULTS.values()))[0]
        # Some freezes end before a replica loses its locks, some after, and some after it has lost its missions.
        seconds = random.choice([0.2, 0.7, 1.5, 3.5]) if "freeze" in name else random.uniform(0, 0.3)
        return cls(name, tuple(random.sample(range(3), 2)), seconds)

    @property
    def is_of_database(self):
        return "database" in self.name


def get(url):
    with urlopen(url, timeout=120) as response:
        return json.load(response)


class Rig(ExitStack):
    def __init__(self, folder, is_reported=True, durable=True):
        """Unless `is_reported`, readings go through the guard too."""
        super().__init__()
        self.is_reported = is_reported
        self.folder, self.policy, self._durable = folder, folder / "policy.yaml", durable
        self.policy.write_text(POLICY + "reported: [reading]\n" * is_reported)

    def __enter__(self):
        with ExitStack() as stack:
            self.postgres = stack.enter_context(PostgresServer(self._durable))
            self.database = self.postgres.new_database()
            self.webhook = stack.enter_context(closing(MockService()))
            self.webhook.answer = lambda _: (200, {}, {})
            self.replicas = [self._replica(number) for number in range(3)]
            self.urls = [f"http://127.0.0.1:{replica.port}" for replica in self.replicas]
            for replica in self.replicas:
                stack.callback(replica.kill)
                replica.start(wait=False)
            self._wait_until_healthy()
            self.push(stack.pop_all())
        return self

    def _replica(self, number):
        options = "--data", self.database, "--port", (port := free_port()), "--guard", "--webhook", self.webhook.url
        return Process(teamwatch_command("serve", self.policy, *options), self.folder / f"replica{number}.log", port)

    def strike(self, fault):
        """Returns what undoes it."""
        if fault.is_of_database:
            self.postgres.crash() if "crash" in fault.name else self.postgres.stop()
            return [self.postgres.start]
        actions = [word for part in fault.name.split(", ") for word in [part.split()[0]] * (1 + ("two" in part))]
        return [
            self._strike(self.replicas[number], action) for number, action in zip(fault.replicas, actions, strict=False)
        ]

    def _strike(self, replica, action):
        if action == "kill":
            replica.kill()
            return lambda: replica.start(wait=False)
        replica.popen.send_signal(signal.SIGSTOP)
        return lambda: replica.popen.send_signal(signal.SIGCONT)

    def heal(self, remedies):
        for remedy in remedies:
            remedy()
        self._wait_until_healthy()

    def _wait_until_healthy(self):
        def is_healthy(replica, url):
            assert replica.is_running, f"{replica.log.stem} has exited by itself: {replica.output[-2000:]}"
            with suppress(OSError):
                return get(f"{url}/healthz")["healthy"]

        for replica, url in zip(self.replicas, self.urls, strict=True):
            wait_for(partial(is_healthy, replica, url), f"{replica.log.stem} to be healthy")
