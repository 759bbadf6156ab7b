"""Real agents, Mosquitto, a gateway, three nats-server nodes and two replicas. A node and a replica are killed."""

import itertools
import random
import time
from collections import Counter
from contextlib import ExitStack, suppress

from nats.errors import Error as NatsError

import teamwatch
from teamwatch.gateway.brokers import NATS, broker_command
from tests.gateway.peers import on_nats
from tests.gateway.processes import Brokers, Process, free_port, teamwatch_command, wait_for
from tests.service.running import services
from tests.service.support import gist

AGENTS = ("a", "b", "c")
POLICY = """
version: 1
clock: {skew: 0, silence: 1000}
agents: {a: {}, b: {}, c: {}}
events: {pay: {amount: amount, to: text}, approve: {to: text}}
rules:
  total: {when: pay, deny: sum(pay.amount) > 150}
  approved: {when: pay, deny: "not seen(approve, per=to)"}
"""
NODE = """
server_name: n{number}
listen: "127.0.0.1:{port}"
jetstream {{ store_dir: "data" }}
cluster {{ name: teamwatch, listen: "127.0.0.1:{route}", routes: [{routes}] }}
"""


class Team:
    """A mission's agents, on one clock that moves with each act, and its true log."""

    def __init__(self, stack, folder, url, mission):
        self.log, self._mission, self._rng, self._counts = [], mission, random.Random(mission), Counter()
        self._ticks = itertools.count(int(time.time()) - 900)
        self._now = next(self._ticks)
        self._agents = {
            name: teamwatch.Agent(name, url, folder / f"{mission}-{name}", mission=mission, clock=lambda: self._now)
            for name in AGENTS
        }
        for agent in self._agents.values():
            stack.callback(agent.close, 0, end=False)

    def act(self, times):
        for name in self._rng.choices(AGENTS, k=times):
            self._now, kind = next(self._ticks), self._rng.choice(["pay", "pay", "approve"])
            fields = {"to": f"t{self._rng.randrange(12)}"} | (
                {"amount": self._rng.randrange(90)} if kind == "pay" else {}
            )
            self._counts[name] = self._agents[name].emit(kind, **fields)
            self._note(name, kind, fields)

    def flush(self):
        assert all(agent.flush(120) for agent in self._agents.values())

    def end(self):
        for name, agent in self._agents.items():
            assert agent.close(120)
            self._note(name, "end", {})

    def _note(self, name, kind, fields):
        line = {"agent": name, "mission": self._mission, "seq": self._counts[name], "time": self._now, "kind": kind}
        self.log.append(line | fields)


def start_cluster(stack, folder):
    routes, nodes = [free_port() for _ in range(3)], {}
    for number, route in enumerate(routes):
        (own := folder / f"n{number}").mkdir()
        port, others = free_port(), ", ".join(f'"nats://127.0.0.1:{each}"' for each in routes if each != route)
        (own / "nats.conf").write_text(NODE.format(number=number, port=port, route=route, routes=others))
        nodes[f"n{number}"] = stack.enter_context(Process(broker_command(NATS), own / "log", port, cwd=own))
    return nodes


def leader_of(urls):
    with suppress(NatsError, OSError):
        return on_nats(urls, lambda client: client.jetstream().stream_info("teamwatch")).cluster.leader


def test_the_report_equals_check_after_a_node_and_a_replica_are_killed(tmp_path, postgres):
    with ExitStack() as stack:
        nodes, record = start_cluster(stack, tmp_path), postgres.new_database()
        urls = [f"nats://127.0.0.1:{node.port}" for node in nodes.values()]
        nats = "--nats", ",".join(urls), "--nats-replicas", "3"
        start = stack.enter_context(services(tmp_path, POLICY, *nats))
        first, second = start(data=record), start(data=record)
        stack.enter_context((brokers := Brokers(tmp_path / "brokers")).mosquitto)
        command = teamwatch_command("gateway", first.policy, "--data", tmp_path / "gateway", "--mqtt", brokers.mqtt_url)
        stack.enter_context(Process([*command, *nats], tmp_path / "gateway.log")).wait_to_say("subscribed")

        teams = [Team(stack, tmp_path, brokers.mqtt_url, f"m{number}") for number in range(3)]
        for team in teams:
            team.act(20)
            team.flush()
        teams[0].act(15)
        second.kill()
        nodes[wait_for(lambda: leader_of(urls))].kill()
        for team in teams:
            team.act(15)
        second.start()
        for team in teams:
            team.end()

        truth = gist(
            teamwatch.check(teamwatch.parse_policy(POLICY), [line for one in teams for line in one.log]).to_dict()
        )
        assert all(count for *_, count in truth.values())
        for replica in first, second:
            wait_for(lambda: gist(replica.http.get("/v1/report").json()) == truth)  # noqa: B023
        incidents = first.http.get("/v1/incidents?limit=1000").json()["incidents"]
        assert len(incidents) == sum(count for *_, count in truth.values())
