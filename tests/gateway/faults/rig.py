"""The whole field path as real processes, with a relay on every link."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx

from teamwatch import load_policy
from teamwatch.fabric.signing import Signer
from tests.gateway.faults.missions import AGENTS, SIGNERS, SIGNING_SQUAD, SQUADS, policy_text
from tests.gateway.processes import Brokers, Process, free_port, teamwatch_command
from tests.gateway.relay import Relay


class AgentProcess(Process):
    """Started again, it takes up its order again."""

    def __init__(self, arguments, log):
        script = Path(__file__).with_name("agent_process.py")
        super().__init__([sys.executable, script, *arguments], log, stdin=subprocess.PIPE, bufsize=0)
        self._order = None

    def give(self, order):
        self._order = order
        self.popen.stdin.write(json.dumps(order).encode() + b"\n")

    def start(self, wait=True):
        super().start()
        if self._order:
            self.give(self._order)
        return self

    def kill(self):
        super().kill()
        if self.popen:
            self.popen.stdin.close()


class Rig:
    """`processes` and `links` are by kind, and then by whose they are."""

    def __init__(self, folder):
        self.folder, self._stack = folder, ExitStack()
        keys = {owner: Signer.generate() for owner in (*SIGNERS, SIGNING_SQUAD)}
        for owner, signer in keys.items():
            (folder / f"{owner}.key").write_bytes(signer.pem)
        self._policy_file = folder / "policy.yaml"
        self._policy_file.write_text(policy_text({owner: signer.public_key for owner, signer in keys.items()}))
        self.policy = load_policy(self._policy_file)

    def __enter__(self):
        with ExitStack() as self._stack:
            self._build()
            for process in self.everyone:
                self._stack.callback(process.kill)
                process.start()
            for agent in self.processes["agent"].values():
                agent.wait_to_say("ready")
            for gateway in self.processes["gateway"].values():
                gateway.wait_to_say("subscribed")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def everyone(self):
        return [process for group in self.processes.values() for process in group.values()]

    def _build(self):
        folder, policy, port = self.folder, self._policy_file, free_port()
        brokers = Brokers(folder / "brokers")

        def relays(owners, broker):
            return {owner: self._stack.enter_context(Relay(broker.port)) for owner in owners}

        self.links = {
            "agent-mosquitto": relays(AGENTS, brokers.mosquitto),
            "gateway-mosquitto": relays(SQUADS, brokers.mosquitto),
            "gateway-nats": relays(SQUADS, brokers.nats),
            "service-nats": relays([""], brokers.nats),
        }

        def place(link, owner):
            return f"127.0.0.1:{self.links[link][owner].port}"

        nats = f"nats://{place('service-nats', '')}"
        serve = teamwatch_command("serve", policy, "--data", folder / "service", "--port", port, "--nats", nats)
        self.processes = {
            "mosquitto": {"": brokers.mosquitto},
            "nats-server": {"": brokers.nats},
            "gateway": {},
            "agent": {},
            "service": {"": Process(serve, folder / "service.log", port)},
        }
        for squad, members in SQUADS.items():
            command = teamwatch_command("gateway", policy, "--squad", squad, "--data", folder / squad)
            command += ["--mqtt", f"mqtt://{place('gateway-mosquitto', squad)}/{squad}"]
            command += ["--nats", f"nats://{place('gateway-nats', squad)}"]
            command += ["--key", folder / f"{squad}.key"] * (squad == SIGNING_SQUAD)
            self.processes["gateway"][squad] = Process(command, folder / f"gateway-{squad}.log")
            for agent in members:
                own = folder / f"agent{AGENTS.index(agent)}"
                arguments = [agent, f"mqtt://{place('agent-mosquitto', agent)}/{squad}", f"{own}.outbox", policy]
                arguments += [folder / f"{agent}.key"] * (agent in SIGNERS)
                self.processes["agent"][agent] = AgentProcess(arguments, f"{own}.log")
        self.http = self._stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))
