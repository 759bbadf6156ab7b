"""Real workers, and a real cluster for them."""

import os
from contextlib import ExitStack, suppress

import httpx
from nats.errors import Error as NatsError

from teamwatch.gateway.brokers import NATS, broker_command
from teamwatch.gateway.stream import Parcel
from tests.gateway.peers import on_nats
from tests.gateway.processes import Process, free_port, teamwatch_command, wait_for

NODE = """
server_name: n{number}
listen: "127.0.0.1:{port}"
jetstream {{ store_dir: "data" }}
cluster {{ name: teamwatch, listen: "127.0.0.1:{route}", routes: [{routes}] }}
"""
TOKENS = {f"TEAMWATCH_{role}_TOKEN": role * 4 for role in ("SEND", "READ", "OPERATOR")}
BEARER = {"Authorization": f"Bearer {TOKENS['TEAMWATCH_OPERATOR_TOKEN']}"}


class Rig(ExitStack):
    def __init__(self, folder, policy_text):
        super().__init__()
        self.folder, self.policy, self.nodes, self.nats_url = folder, folder / "policy.yaml", {}, ""
        self.policy.write_text(policy_text)

    def start(self, process):
        self.callback(process.kill)
        return process.start(wait=False)

    def start_cluster(self):
        routes = [free_port() for _ in range(3)]
        for number, route in enumerate(routes):
            (folder := self.folder / f"n{number}").mkdir()
            port, others = free_port(), ", ".join(f'"nats://127.0.0.1:{each}"' for each in routes if each != route)
            (folder / "nats.conf").write_text(NODE.format(number=number, port=port, route=route, routes=others))
            self.nodes[f"n{number}"] = self.start(Process(broker_command(NATS), folder / "log", port, cwd=folder))
        self.nats_url = ",".join(f"nats://127.0.0.1:{node.port}" for node in self.nodes.values())

    def worker(self, part, *flags, data=None, **environment):
        port, name = free_port(), data or part.replace("/", "-of-")
        command = teamwatch_command("serve", self.policy, "--data", self.folder / name, "--port", port)
        command += ["--nats", self.nats_url, "--part", part, *map(str, flags)]
        # With a secret, reading and operating need tokens.
        environment |= TOKENS if "TEAMWATCH_WORKER_SECRET" in environment else {}
        worker = Process(command, self.folder / f"{name}.log", port, env=os.environ | environment)
        worker.url = f"http://127.0.0.1:{port}"
        worker.http = self.enter_context(
            httpx.Client(base_url=worker.url, headers=BEARER, trust_env=False, timeout=120)
        )
        return self.start(worker)

    def on_nats(self, work):
        """Tries until a node is able to do it."""

        def attempt():
            with suppress(NatsError, OSError):
                return [on_nats(self.nats_url.split(","), work)]

        return wait_for(attempt, "NATS")[0]

    def publish(self, *parcels):
        async def publish(client):
            for bodies in parcels:
                parcel = Parcel(str(hash(tuple(bodies))), bodies)
                await client.jetstream().publish("teamwatch.up", b"".join(bodies), headers=parcel.headers)

        self.on_nats(publish)


def once(worker, condition, path="/v1/status"):
    """The first answer that meets the condition."""

    def attempt():
        assert worker.is_running, worker.output
        with suppress(httpx.TransportError):
            answer = worker.http.get(path).json()
            return answer if condition(answer) else None

    return wait_for(attempt, f"{path} to be as expected", deadline=120)


def states(answer):
    return [worker["state"] for worker in answer["workers"]]


def are_current(answer):
    return set(states(answer)) == {"current"}
