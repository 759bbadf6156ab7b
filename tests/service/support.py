"""A service without its network, on a clock that the test moves."""

import json
from unittest.mock import patch

from teamwatch import parse_policy
from teamwatch.checking import check_logs
from teamwatch.evidence.lines import JsonLines
from teamwatch.service.admission import Submission
from teamwatch.service.core import Core
from teamwatch.service.export import exported
from teamwatch.service.settings import Settings
from teamwatch.store import Store

START = 1_000.0
POLICY = """
version: 1
clock: {skew: 0.5, silence: 10}
agents:
  a: {squad: red, emits: [pay]}
  b: {squad: red, emits: [pay]}
  c: {squad: blue, emits: [enter]}
events:
  pay: {amount: amount}
  enter: {zone: text}
rules:
  budget:
    when: pay
    deny: sum(pay.amount) > 100
  core:
    scope: agent
    when: enter
    deny: matches(zone, "core")
"""


def line(agent, seq, kind, time=START, mission="m", **fields):
    return {"agent": agent, "mission": mission, "seq": seq, "time": time, "kind": kind, **fields}


def pay(agent, seq, amount, time=START, mission="m"):
    return line(agent, seq, "pay", time, mission, amount=amount)


def marks(kind, time=START, mission="m", **seqs):
    return [line(agent, seq, kind, time, mission) for agent, seq in seqs.items()]


def encoded(lines):
    return [one if isinstance(one, bytes) else json.dumps(one).encode() for one in lines]


def body(*lines):
    return b"\n".join(encoded(lines))


class Harness:
    def __init__(self, folder, policy=POLICY, **settings):
        self.folder, self.policy, self.settings, self.now = folder, policy, Settings(**settings), START
        self._start()

    def _start(self):
        self.core = Core(parse_policy(self.policy), Store(self.folder), self.settings, lambda: self.now)

    def restart(self):
        """As after a kill: nothing is saved on the way out."""
        self.core.store.close()
        self._start()
        self.wait(0.1)

    def admit(self, *lines, key=None):
        return self.core.admit([Submission(body(*lines), key)])[0]

    def send(self, *lines, key=None):
        reply = self.admit(*lines, key=key)
        self.wait(0.1)
        return reply

    def wait(self, seconds):
        self.now = round(self.now + seconds, 6)
        self.core.step()

    def mission(self, name="m"):
        return self.core.report([name])["missions"][0]

    def outcome(self, rule="budget", mission="m"):
        found = self.mission(mission)["rules"][rule]
        status = self.core.status([mission])["missions"][0]["rules"][rule]
        assert (status["verdict"], status["completeness"]) == (found["verdict"], found["completeness"])
        return f"{found['verdict']}/{found['completeness']}"

    def changes(self, *types):
        """Those on disk."""
        told = [json.loads(text) for _, text in self.core.store.changes_after(0, 10_000)]
        return [change for change in told if not types or change["type"] in types]

    def stored_bytes(self):
        """All of a folder's files, or every row of a database."""
        database = self.core.store.database
        if not database.is_shared:
            return b"".join(path.read_bytes() for path in self.folder.iterdir())
        tables = database.run("SELECT tablename FROM pg_tables WHERE schemaname = 'teamwatch'")
        return repr([database.run(f"SELECT * FROM {table}") for (table,) in tables]).encode()

    def export(self):
        with patch.object(self.core.store.database, "now", lambda: self.now):
            return [text.decode() for text in exported(self.core.store, [])]

    def check_live(self):
        log = [JsonLines("export", 1, self.export())]
        return check_logs(self.core.policy, log, "export", False, False, live=True).to_dict()


def gist(report):
    keys = "verdict", "completeness", "incident_count"
    return {
        (mission["mission"], name): [rule[key] for key in keys]
        for mission in report["missions"]
        for name, rule in mission["rules"].items()
    }
