"""One round: a mission flies while seeded faults strike, and all that the service shows of it is recorded."""

import json
import threading
import time
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

import httpx

from tests.gateway.faults.audit import Record
from tests.gateway.faults.missions import AGENTS, SECONDS, SQUADS, plan
from tests.gateway.processes import wait_for
from tests.support import run

VICTIMS = ("agent", "mosquitto", "gateway", "nats-server", "service")
TIME_TO_SETTLE = 90


class Fault(NamedTuple):
    action: str
    target: str
    owner: str
    start: float
    seconds: float


def draw_faults(rig, seed, random):
    """Any five seeds in a row kill each of the five programs. Each round also fails a link, and may do more."""
    chosen = [("kill", VICTIMS[seed % len(VICTIMS)])]
    chosen += [("kill", victim) for victim in VICTIMS if victim != chosen[0][1] and random.random() < 0.12]
    first, second = random.sample(sorted(rig.links), 2)
    chosen += [(("cut", "delay", "jam")[seed % 3], first)]
    chosen += [(random.choice(["cut", "delay", "jam"]), second)] * (random.random() < 0.4)
    faults = []
    for action, target in chosen:
        owner = random.choice(sorted((rig.processes if action == "kill" else rig.links)[target]))
        # Some links stay down for longer than the policy's `silence`.
        seconds = random.uniform(0.02, 0.3) if action == "kill" else random.uniform(0.2, 1.5)
        faults.append(Fault(action, target, owner, random.uniform(0.1, 0.85) * SECONDS, seconds))
    return faults


class Rounds:
    def __init__(self, rig):
        self._rig, self._last_change = rig, 0

    def play(self, seed):
        """The round's faults, and its record. The seed fixes the plan and the faults, but not the timing."""
        rig, random, mission = self._rig, Random(seed), f"round {seed}"
        acts, faults = plan(random), draw_faults(rig, seed, random)
        journals = {agent: rig.folder / f"journal-{seed}-{n}.jsonl" for n, agent in enumerate(AGENTS)}
        reports, is_over, start = [], threading.Event(), time.time() + 0.05
        watcher = threading.Thread(target=self._watch, args=(mission, reports, is_over))
        watcher.start()
        try:
            for agent, process in rig.processes["agent"].items():
                journals[agent].touch()
                process.give({"mission": mission, "start": start, "acts": acts[agent], "journal": str(journals[agent])})
            self._inflict(faults, start)
            self._wait(lambda: all('"closed"' in path.read_text() for path in journals.values()), "the agents to close")
            # The gateways' last verdicts may still be on their way.
            with suppress(TimeoutError):
                self._wait(lambda: _has_last_words(self._report(mission)), "the squads' verdicts", 30)
        finally:
            is_over.set()
            watcher.join()
        final = self._wait(lambda: self._report(mission), "the final report")
        exported = run("export", rig.folder / "service", "--mission", mission)
        assert exported.returncode == 0, exported.stderr
        return faults, Record(
            journals={agent: _parsed(path.read_text()) for agent, path in journals.items()},
            stored=_parsed(exported.stdout),
            reports=reports,
            changes=self._changes(),
            final=final,
        )

    def _inflict(self, faults, start):
        steps = []
        for fault in faults:
            if fault.action == "kill":
                process = self._rig.processes[fault.target][fault.owner]
                begin, end = process.kill, partial(process.start, wait=False)
            else:
                link = self._rig.links[fault.target][fault.owner]
                delay = partial(setattr, link, "delay", fault.seconds / 3)
                begin, end = {"cut": link.cut, "jam": link.jam, "delay": delay}[fault.action], link.restore
            steps += [(fault.start, begin), (fault.start + fault.seconds, end)]
        for offset, step in sorted(steps, key=lambda step: step[0]):
            time.sleep(max(0, start + offset - time.time()))
            step()

    def _wait(self, condition, what, deadline=TIME_TO_SETTLE):
        def unless_one_died():
            for process in self._rig.everyone:
                assert process.is_running, f"{process.log.stem} died unasked: {process.output[-2000:]}"
            return condition()

        return wait_for(unless_one_died, what, deadline)

    def _report(self, mission):
        with suppress(httpx.TransportError):
            answer = self._rig.http.get("/v1/report", params={"mission": mission})
            if answer.is_success:
                return next((one for one in answer.json()["missions"] if one["mission"] == mission), None)
        return None

    def _watch(self, mission, reports, is_over):
        while not is_over.wait(0.1):
            if report := self._report(mission):
                reports.append(report)

    def _changes(self):
        """All since the last round. The stream has no end, so it is read until it falls quiet."""
        changes, query = [], {"after": self._last_change}
        patience = httpx.Timeout(30, read=0.25)
        while not changes:
            with (
                suppress(httpx.ReadTimeout),
                self._rig.http.stream("GET", "/v1/changes", params=query, timeout=patience) as answer,
            ):
                for line in answer.raise_for_status().iter_lines():
                    if line.startswith("data:"):
                        changes.append(json.loads(line.removeprefix("data:")))
        self._last_change = changes[-1]["id"]
        return changes


def _has_last_words(report):
    squads = report["tiers"]["squads"] if report else {}
    rules = [rule for squad in squads.values() for rule in squad["rules"].values()]
    return len(squads) == len(SQUADS) and all(r["as_of"] is None and r["completeness"] == "sound" for r in rules)


def _parsed(text):
    return [json.loads(line) for line in text.splitlines()]
