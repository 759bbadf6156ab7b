"""Real agents, Mosquitto, a gateway, three nats-server nodes and two workers. A node and a worker are killed."""

import itertools
import random
import re
import time
from collections import Counter

import teamwatch
from teamwatch.gateway.settings import NatsSettings
from teamwatch.scale.checkpoints import Checkpoints
from teamwatch.scale.division import Division
from teamwatch.scale.secret import Secret
from tests.gateway.processes import Brokers, Process, teamwatch_command, wait_for
from tests.scale.rig import Rig, are_current, once, states
from tests.scale.support import BY_KEY, SQUADS, WHOLE, essence, named_for
from tests.support import run

POLICY = SQUADS + BY_KEY + WHOLE
AGENTS = ("a", "b", "c1", "c2")
LARGE, EARLY, SMALL = "large", named_for(2), named_for(2, skip=1)
FLAGS = "--nats-replicas", 3, "--divide", LARGE, "--checkpoint", "0.2s"


class Flight:
    """A mission's agents, on one clock that moves with each act, and its true log."""

    def __init__(self, rig, url, mission):
        self.log, self._mission, self._rng, self._counts = [], mission, random.Random(mission), Counter()
        self._ticks = itertools.count(int(time.time()) - 900)
        self._now = next(self._ticks)
        self._agents = {
            name: teamwatch.Agent(name, url, rig.folder / f"{mission}-{name}", mission=mission, clock=lambda: self._now)
            for name in AGENTS
        }
        for agent in self._agents.values():
            rig.callback(agent.close, 0, end=False)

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


def test_the_merged_report_equals_check_after_a_node_and_a_worker_are_killed(tmp_path):
    async def stream_info(client):
        return await client.jetstream().stream_info("teamwatch")

    async def checkpoint(client):
        return await Checkpoints(client, NatsSettings(""), Division(2, (LARGE,)), Secret({}, False)).place_of(2)

    with Rig(tmp_path, POLICY) as rig:
        rig.start_cluster()
        brokers = Brokers(tmp_path / "brokers")
        rig.enter_context(brokers.mosquitto)
        command = teamwatch_command("gateway", rig.policy, "--data", tmp_path / "gateway", "--mqtt", brokers.mqtt_url)
        gateway = rig.start(Process([*command, "--nats", rig.nats_url, "--nats-replicas", "3"], tmp_path / "g.log"))
        first, second = rig.worker("1/2", *FLAGS), rig.worker("2/2", *FLAGS)
        once(first, are_current)
        gateway.wait_to_say("subscribed")

        early, large, small = flights = [Flight(rig, brokers.mqtt_url, name) for name in (EARLY, LARGE, SMALL)]
        early.act(10)
        early.end()
        large.act(30)
        large.flush()
        so_far = rig.on_nats(stream_info)
        assert len(so_far.cluster.replicas) == 2
        wait_for(lambda: rig.on_nats(checkpoint).seq >= so_far.state.last_seq, "a checkpoint", deadline=120)
        once(first, are_current)

        large.act(15)
        second.kill()
        rig.nodes[so_far.cluster.leader].kill()
        small.act(10)
        large.act(15)
        without = once(first, lambda status: states(status) == ["current", "absent"])
        missions = {mission["mission"]: mission for mission in without["missions"]}
        assert {rule["verdict"] for rule in missions[EARLY]["rules"].values()} == {"unknown"}
        assert {mission["completeness"] for mission in missions.values()} == {"unavailable"}

        # Only the checkpoint now has the start.
        rig.on_nats(lambda client: client.jetstream().purge_stream("teamwatch", seq=so_far.state.last_seq))
        replacement = rig.worker("2/2", *FLAGS, data="replacement")
        large.end()
        small.end()
        assert int(re.search(r"checkpoint at message (\d+)", replacement.output)[1]) >= so_far.state.last_seq

        def is_final(report):
            return are_current(report) and {mission["state"] for mission in report["missions"]} == {"ended"}

        truth = teamwatch.check(teamwatch.parse_policy(POLICY), [line for one in flights for line in one.log]).to_dict()
        for worker in (first, replacement):
            assert essence(once(worker, is_final, "/v1/report")) == essence(truth)
        assert all(rule["incident_count"] for rule in essence(truth)[LARGE].values() if isinstance(rule, dict))
        assert run("status", "--url", first.url).returncode == 1
