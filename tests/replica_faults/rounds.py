"""Plays rounds of faults, and gathers what the replicas then say."""

import json
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from urllib.request import urlopen

from teamwatch import Guard
from tests.gateway.processes import teamwatch_command, wait_for
from tests.replica_faults.audit import Record, audit
from tests.replica_faults.rig import Fault, get

HURRY_FOR = 0.1
"""Seconds after a fault for which the clients still do not pause."""


@dataclass
class Round:
    fault: Fault
    struck: float
    healed: float

    def waits(self, journal, kind):
        """Of the calls that the fault can have held up: the seconds, and whether there was an answer."""
        calls = (call for call in journal.waits if call[0] == kind)
        return [(end - start, ok) for _, start, end, ok in calls if start < self.healed and end > self.struck]


def play(rig, clients, fault, random):
    clients.round += 1
    began = time.monotonic()
    clients.hurry.set()
    wait_for(lambda: clients.all_served_since(began), "every client to be served before the fault")
    time.sleep(random.uniform(0, 0.05))
    struck, remedies = time.monotonic(), rig.strike(fault)
    time.sleep(HURRY_FOR)
    clients.hurry.clear()
    time.sleep(max(0, fault.seconds - HURRY_FOR))
    # A short freeze is one that the replica comes back from in the middle of its work.
    if not fault.is_of_database and not ("freeze" in fault.name and fault.seconds < 1):
        wait_for(lambda: clients.all_served_since(struck), "every client to fail over")
    healed = time.monotonic()
    rig.heal(remedies)
    return Round(fault, struck, time.monotonic() if fault.is_of_database else healed)


def conclude(rig, journal, patience=60):
    """Ends every mission. Returns the record and its failures, once there are none or the replicas have had time."""
    with Guard(url=rig.urls) as guard:
        for mission in sorted({one.mission for one in journal.attempts if one.outcome != "undecided"}):
            guard.end(mission)
        for mission in sorted({one.mission for one in journal.readings}):
            agents = {one.agent for one in journal.readings if one.mission == mission}
            if rig.is_reported:
                # With a roster it is over, as they have all ended.
                _teamwatch("mission", "open", mission, *agents, "--url", ",".join(rig.urls))
            else:
                guard.end(mission)
    give_up = time.monotonic() + patience
    while (failures := audit(record := _record(rig, journal))) and time.monotonic() < give_up:
        time.sleep(1)
    return record, failures


def _record(rig, journal):
    (log := rig.folder / "export.jsonl").write_text(_teamwatch("export", "--data", rig.database))
    checked = json.loads(_teamwatch("check", rig.policy, log, "--live", "--json"))
    lists = {name: _pages(url, name) for name, url in zip(("alerts", "incidents", "refusals"), rig.urls, strict=True)}
    reports = [get(f"{url}/v1/report") for url in rig.urls]
    return Record(
        journal,
        [json.loads(line) for line in log.read_text().splitlines()],
        checked,
        reports,
        **lists,
        changes=_changes(rig.urls[0], max(report["last_change"] for report in reports)),
        posted=json.loads(json.dumps([*chain(*rig.webhook.bodies.copy())], default=float)),
        verified=subprocess.run(teamwatch_command("verify", rig.database), capture_output=True, text=True),
    )


def _teamwatch(*words):
    done = subprocess.run(teamwatch_command(*words), capture_output=True, text=True)
    assert done.returncode != 2, done.stderr
    return done.stdout


def _pages(url, name):
    page = get(first := f"{url}/v1/{name}?limit=1000")
    entries = page[name]
    while page["next"] is not None:
        entries += (page := get(f"{first}&before={page['next']}"))[name]
    return entries


def _changes(url, last):
    changes = []
    with urlopen(f"{url}/v1/changes?after=0", timeout=4) as stream, suppress(TimeoutError):
        while not changes or changes[-1]["id"] < last:
            if (line := stream.readline()).startswith(b"data:"):
                changes.append(json.loads(line[5:]))
            assert line, "the stream of changes has ended"
    return changes
