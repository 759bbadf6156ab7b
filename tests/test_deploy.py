"""The files in deploy/. Their own command lines run as ordinary processes, with scratch paths and ports."""

import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from ruamel.yaml import YAML

from teamwatch import Agent, Guard
from teamwatch.service.access import Bearer
from tests.gateway.processes import Brokers, Process, free_port, teamwatch_command
from tests.support import ROOT

SYSTEMD, COMPOSE = ROOT / "deploy/systemd", ROOT / "deploy/compose/compose.yaml"
POLICY = """
version: 1
events: {pay: {amount: amount}}
rules: {budget: {when: pay, deny: sum(pay.amount) > 100}}
"""
SECRETS = {name: secrets.token_hex(24) for name in re.findall(r"\$\{(\w+):\?set it in \.env\}", COMPOSE.read_text())}


@pytest.fixture
def start(tmp_path):
    """Starts teamwatch with the arguments that a file gives it."""
    (tmp_path / "etc/teamwatch").mkdir(parents=True)
    (tmp_path / "etc/teamwatch/policy.yaml").write_text(POLICY)
    with ExitStack() as stack:

        def started(words, variables, port=None):
            command = teamwatch_command(*(f"{tmp_path}{word}" if word[0] == "/" else word for word in words))
            log, variables = tmp_path / f"{port}.log", {"PATH": os.environ["PATH"], **variables}
            return stack.enter_context(Process(command, log, port, env=variables))

        yield started


def unit(name, instance="", **filled_in):
    """Its arguments and its variables, as systemd expands them."""
    settings = dict(re.findall(r"^(\w+)=(.*)", (SYSTEMD / name).read_text(), re.MULTILINE))
    template = (SYSTEMD / os.path.basename(settings["EnvironmentFile"])).read_text()
    variables = dict(re.findall(r"^(\w+)=(.*)", template, re.MULTILINE))
    for name, value in variables.items():
        variables[name] = filled_in.get(name, SECRETS.get(name, "{}")).format(value)
    line = re.sub(r"\$\{?(\w+)\}?", lambda found: variables[found[1]], settings["ExecStart"])
    return shlex.split(line.replace("%i", str(instance)))[1:], variables


def assert_one_budget(ports):
    token = Bearer("a").token(SECRETS["TEAMWATCH_GUARD_SECRET"])
    decisions = [Guard(url=f"http://127.0.0.1:{port}", token=token).attempt("a", "pay", amount=60) for port in ports]
    assert [(one.allowed, one.rule) for one in decisions] == [(True, None)] + [(False, "budget")] * (len(ports) - 1)
    assert "401" in Guard(url=f"http://127.0.0.1:{ports[0]}", token="").attempt("a", "pay", amount=1).reason


def test_the_unit_of_one_service(start, tmp_path):
    port = free_port()
    service = start(*unit("teamwatch.service", TEAMWATCH_OPTIONS=f"{{}} --port {port}"), port)
    assert_one_budget([port, port])
    service.popen.terminate()
    assert (service.popen.wait(30), (tmp_path / "var/lib/teamwatch/evidence.db").exists()) == (0, True)


def test_the_unit_of_a_replica(start, postgres):
    ports, database = [free_port(), free_port()], postgres.new_database()
    for port in ports:
        start(*unit("teamwatch@.service", port, TEAMWATCH_DATABASE=database), port)
    assert_one_budget(ports)


def test_the_unit_of_a_gateway(start, tmp_path):
    with Brokers(tmp_path) as brokers:
        words, variables = unit("teamwatch-gateway.service")
        local = {"mqtt": brokers.mqtt_url, "nats": brokers.nats_url}
        start([local.get(word.partition("://")[0], word) for word in words], variables)
        port = free_port()
        start(*unit("teamwatch.service", TEAMWATCH_OPTIONS=f"--port {port} --nats {brokers.nats_url}"), port)
        with Agent("a", brokers.mqtt_url, tmp_path / "outbox") as agent:
            agent.emit("pay", amount=1)
            assert agent.flush(60)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_fault(tmp_path):
    for file in SYSTEMD.glob("*.service"):
        (tmp_path / file.name).write_text(file.read_text().replace("/opt/teamwatch/bin/teamwatch", sys.executable))
    units = [str(file).replace("@.", "@8642.") for file in tmp_path.iterdir()]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (done.returncode, "teamwatch" in done.stderr) == (0, False), done.stderr


def test_the_replicas_of_the_compose_file(start, postgres):
    services, database = YAML(typ="safe").load(COMPOSE)["services"], postgres.new_database()
    ports = {name: free_port() for name in services if name != "database"}
    for name, port in ports.items():
        variables = {
            name: re.sub(r"\$\{(\w+).*\}", lambda found: SECRETS.get(found[1], ""), value)
            for name, value in services[name]["environment"].items()
        }
        local = {"--data": f"--data={database}", "--host": "--host=127.0.0.1"}
        words = [local.get(word.partition("=")[0], word) for word in services[name]["command"]]
        replica = start([*words, f"--port={port}"], variables, port)
    assert_one_budget(list(ports.values()))
    check = [sys.executable, "-c", services[name]["healthcheck"]["test"][-1].replace("8642", str(port))]
    assert subprocess.run(check, env=variables).returncode == 0
    replica.kill()
    assert subprocess.run(check, env=variables, capture_output=True).returncode == 1


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_reads_its_file_only_with_the_secrets():
    command = ["docker-compose", "--env-file", os.devnull, "--file", COMPOSE, "config", "--services"]
    variables = {"PATH": os.environ["PATH"], "TEAMWATCH_POLICY": str(ROOT / "examples/guard/budget.yaml")}
    done = subprocess.run(command, env=variables | SECRETS, capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == ["database", "replica1", "replica2", "replica3"]
    assert "set it in .env" in subprocess.run(command, env=variables, capture_output=True, text=True).stderr
