"""The client against the real service."""

import subprocess
import sys

import pytest

import teamwatch
from teamwatch.fabric.signing import Signer
from tests.fabric.support import POLICY, RealService, nowhere
from tests.fabric.test_outbox import killed_after
from tests.gateway.processes import wait_for
from tests.support import BROKEN, CLEAR, ROOT, run


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with RealService(tmp_path_factory.mktemp("service")) as running:
        yield running


def test_a_mission_is_whole_after_sigkill(service, open_agent, outbox):
    killed_after("for _ in range(500): agent.emit('pay', amount=0.1)", service.url, outbox, "mission='killed'")
    with open_agent(service.url, mission="killed") as agent:
        for _ in range(500):
            agent.emit("pay", amount=0.1)
    assert (agent.seq, service.outcome("killed", "budget"), service.mission("killed")["gaps"]) == (1000, CLEAR, [])


def test_a_lost_outbox_starts_the_next_boot(service, open_agent, outbox):
    agent = open_agent(service.url, mission="lost")
    agent.emit("pay", amount=1)
    assert agent.close(end=False)
    outbox.unlink()
    with open_agent(service.url, mission="lost", clock=lambda: 0) as agent:
        assert agent.emit("pay", amount=2) == 1
    (gap,) = service.mission("lost")["gaps"]
    assert (agent.boot, gap["why"], service.outcome("lost", "budget")) == (2, "restart", "unknown/incomplete")
    assert gap["since"] <= gap["until"]


def test_shedding_leaves_a_hole_that_only_the_agent_can_see_into(service, open_agent):
    options = {"mission": "shed", "max_bytes": 1000, "when_full": "shed", "policy": service.policy}
    agent = open_agent(nowhere(), **options)
    agent.emit("pay", amount=101)
    for _ in range(99):
        agent.emit("position")
    assert agent.shed + agent.backlog == 100
    agent.close(0)
    assert open_agent(service.url, **options).close()
    mission = service.mission("shed")
    assert [(gap["first"], gap["last"]) for gap in mission["gaps"]] == [(1, agent.shed)]
    assert (service.outcome("shed", "budget"), service.outcome("shed", "approval")) == ("unknown/incomplete", CLEAR)
    assert mission["tiers"]["agents"]["a"]["verdict"] == "violation"


def test_only_the_holder_of_the_key_is_heard(tmp_path, open_agent):
    key, other = tmp_path / "a.key", tmp_path / "other.key"
    line = run("keygen", key).stdout.strip()
    run("keygen", other)
    with RealService(tmp_path, POLICY.replace("{a: {}}", f"{{a: {{{line}}}}}")) as service:
        for number, wrong in enumerate([None, other]):
            with pytest.raises(teamwatch.TeamwatchError, match="policy lists"):
                open_agent(service.url, policy=service.policy, key=wrong)
            impostor = open_agent(service.url, outbox=tmp_path / f"{number}.outbox", mission="m", key=wrong)
            impostor.emit("pay", amount=101)
            wait_for(lambda impostor=impostor: "must sign" in impostor.problem)
            assert not impostor.close(0)
        with open_agent(service.url, mission="m", policy=service.policy, key=key) as agent:
            agent.emit("enter", zone="core")
        assert (agent.boot, service.outcome("m", "budget"), service.outcome("m", "approval")) == (1, CLEAR, BROKEN)


def test_keygen_makes_a_private_file_and_never_overwrites(tmp_path):
    key = tmp_path / "a.key"
    first, again = run("keygen", key), run("keygen", key)
    assert first.stdout == f'public_key: "{Signer.load(key).public_key}"\n'
    assert key.stat().st_mode & 0o777 == 0o600
    assert (again.returncode, again.stdout) == (2, "")
    assert "never overwritten" in again.stderr


def test_the_jammed_attack_is_unknown_and_then_a_violation():
    program = ROOT / "examples" / "live" / "jammed_attack.py"
    done = subprocess.run([sys.executable, program], capture_output=True, text=True, check=True, timeout=300)
    assert [line for line in done.stderr.splitlines() if "cannot be reached" not in line] == []
    rows = [line.split() for line in done.stdout.splitlines() if line.startswith("  ")]
    for rule in ("dossier", "radio", "clearance"):
        assert [row[1] for row in rows if row[0] == rule] == ["no_violation", "unknown", "violation"]
