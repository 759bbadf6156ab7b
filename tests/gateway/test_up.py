"""`teamwatch up`, with real agents, and with TLS and logins."""

import datetime
import ipaddress
import json
import os
import re
import signal
import socket
import ssl
from contextlib import contextmanager

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from nats.errors import Error as NatsError

from teamwatch import Agent, Guard
from tests.gateway.peers import MqttPeer, on_nats
from tests.gateway.processes import Process, free_port, is_listening, teamwatch_command, wait_for
from tests.support import run

ODD = "b/#\nuser a"
POLICY = f"""
version: 1
agents:
  a: {{squad: "Red/+"}}
  {json.dumps(ODD)}: {{squad: "Red/+"}}
  "c*": {{count: 1}}
events:
  pay: {{amount: amount}}
rules:
  squad_budget: {{scope: squad, when: pay, deny: sum(pay.amount) > 10}}
  budget: {{when: pay, deny: sum(pay.amount) > 20}}
"""


class Up(Process):
    def __init__(self, folder, *options):
        (folder / "policy.yaml").write_text(POLICY)
        self.data = folder / "the data"
        self.ports = {flag: free_port() for flag in ("--port", "--mqtt-port", "--nats-port")}
        self.arguments = ["up", folder / "policy.yaml", "--data", self.data, *sum(self.ports.items(), ()), *options]
        super().__init__(teamwatch_command(*self.arguments), folder / "up.log")

    @contextmanager
    def running(self):
        self.start()
        try:
            self.wait_to_say("service: http")
            yield self
        finally:
            self.popen.terminate()
            self.popen.wait(60)

    def said(self, label):
        return re.search(rf"^{re.escape(label)}: (.*)", self.output, re.MULTILINE)[1]

    def pids(self, name=".*"):
        return [int(pid) for pid in re.findall(rf"Started {name}, process (\d+)", self.output)]

    def fly(self, urls, **options):
        """Each agent pays 6. The mission's report, once the squad's own verdict has come."""
        for number, (name, url) in enumerate(urls.items()):
            agent = Agent(name, url, self.data / f"{number}.outbox", mission="m", **options)
            agent.emit("pay", amount=6)
            assert agent.close(60), self.output

        def report():
            mission = httpx.get(f"{self.said('service')}/v1/report", trust_env=False).json()["missions"][0]
            return mission["tiers"]["squads"].get("Red/+", {}).get("verdict") == "violation" and mission

        return {name: rule["verdict"] for name, rule in wait_for(report)["rules"].items()}

    def assert_all_stopped(self):
        for pid in self.pids():
            with pytest.raises(ProcessLookupError):
                os.kill(pid, 0)
        assert not any(map(is_listening, self.ports.values()))


def rules_at(url):
    return [mission["rules"] for mission in httpx.get(f"{url}/v1/report", trust_env=False).json()["missions"]]


def certificate_for_loopback(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(folder / "cert.pem"), str(folder / "key.pem")


def test_it_runs_the_whole_path_restarts_a_child_and_stops_all_on_a_signal(tmp_path):
    with Up(tmp_path).running() as up:
        os.kill(up.pids("nats-server")[0], signal.SIGKILL)
        up.wait_to_say("nats-server was killed by signal 9")
        red, rest = up.said('squad "Red/+"'), up.said("agents in no squad")
        assert up.fly({"a": red, ODD: red, "c1": rest}) == {"squad_budget": "violation", "budget": "no_violation"}

        port, options = free_port(), ["--data", tmp_path / "second", "--nats", up.said("NATS"), "--nats-read-only"]
        second = teamwatch_command("serve", tmp_path / "policy.yaml", "--port", port, *options)
        with Process(second, tmp_path / "second.log", port):
            wait_for(lambda: rules_at(f"http://127.0.0.1:{port}") == rules_at(up.said("service")), "the same report")
        up.popen.send_signal(signal.SIGINT)
        assert up.popen.wait(60) == 0
    up.assert_all_stopped()


def test_with_tls_and_logins_each_agent_is_confined_to_its_own_topics(tmp_path):
    ca, key = certificate_for_loopback(tmp_path)
    up = Up(tmp_path, "--credentials", "--agent", "c1", "--tls-cert", ca, "--tls-key", key, "--tls-ca", ca)
    # The logins are handed out first, and must outlast the start.
    assert run(*up.arguments, "--configs-only").returncode == 0
    logins = json.loads((up.data / "credentials.json").read_text())
    urls = {name: login["url"] for name, login in logins["agents"].items()}
    assert {path.stat().st_mode & 0o077 for path in up.data.rglob("*")} == {0}
    with up.running():
        assert up.fly(urls, ca=ca) == {"squad_budget": "violation", "budget": "no_violation"}

        for url in (up.said('squad "Red/+"'), urls["a"].replace("@", "x@")):
            with MqttPeer(url, ca=ca) as stranger:
                assert stranger.refusal == "Not authorized"
        with (
            MqttPeer(logins["gateways"]["Red/+"]["url"], "#", ca=ca) as gateway,
            MqttPeer(urls["a"], "#", ca=ca) as agent,
        ):
            for topic in (agent.address.up(ODD), agent.address.down("a"), "teamwatch/up/a", agent.address.up("a")):
                agent.publish(topic, b"\n")
            assert wait_for(lambda: gateway.heard) == [(agent.address.up("a"), b"\n")]
            for name in (ODD, "a"):
                gateway.send(name, b"{}", "down")
            wait_for(lambda: (agent.address.down("a"), b"{}") in agent.heard)
            assert [topic for topic, payload in agent.heard if payload in (b"\n", b"{}")] == [agent.address.down("a")]

        trusting = ssl.create_default_context(cafile=ca)
        with pytest.raises(NatsError, match="Authorization"):
            on_nats(up.said("NATS"), lambda client: client.flush(), tls=trusting)
        with pytest.raises(ssl.SSLError):
            on_nats(up.said("NATS"), lambda client: client.flush(), token=logins["nats_token"])
    secrets = [logins["nats_token"], *(login["password"] for login in logins["gateways"].values())]
    logs = up.output + "".join(path.read_text() for path in up.data.rglob("*.log"))
    assert [secret for secret in secrets if secret in logs] == []


def test_a_child_that_keeps_dying_stops_all(tmp_path):
    up = Up(tmp_path)
    (up.data / "gateway").mkdir(parents=True)
    (up.data / "gateway" / "gateway.sqlite").write_text("This is no database.")
    with up.running():
        assert up.popen.wait(60) == 2
    assert "gateway exited with status 2. That is 3 times in a minute, so all is stopped." in up.output
    up.assert_all_stopped()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0", "--configs-only"], "need --credentials"),
        (["--host", "localhost\nallow_anonymous true", "--configs-only"], "no host name"),
        (["--credentials", "--agent", "zed"], "not on the roster"),
        (["--tls-cert", "absent.pem", "--tls-key", "absent.pem"], "not a PEM certificate"),
        (["--gateway-key", "blue=key.pem"], "SQUAD=FILE"),
    ],
)
def test_bad_options_start_nothing(tmp_path, options, message):
    result = run(*Up(tmp_path, *options).arguments, timeout=60)
    assert (result.returncode, message in result.stderr, "Started" in result.stderr) == (2, True, False)


def test_a_port_in_use_is_explained(tmp_path):
    up = Up(tmp_path)
    with socket.create_server(("127.0.0.1", up.ports["--nats-port"])):
        result = run(*up.arguments, timeout=60)
    assert (result.returncode, "nats-server cannot listen" in result.stderr) == (2, True)


def test_the_service_may_be_a_guard(tmp_path):
    with Up(tmp_path, "--guard").running() as up:
        guard = Guard(url=up.said("service"))
        assert [guard.attempt("a", "pay", amount=6).rule for _ in range(2)] == [None, "squad_budget"]
