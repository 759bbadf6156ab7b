"""Two real services on one database, for what passes between them."""

import json

import pytest

from teamwatch import Agent, Guard
from tests.gateway.processes import free_port, wait_for
from tests.guard.test_service import POLICY
from tests.otlp import support as spans
from tests.otlp.test_receiver import LEAD, PAYMENT, mission, post
from tests.service.running import services
from tests.service.support import pay
from tests.support import run


@pytest.fixture
def url(postgres):
    return postgres.new_database().replace("teamwatch@", "teamwatch:hunter2@")


def test_a_guard_gets_its_heartbeat_and_its_policy_through_another_replica(url, tmp_path):
    with services(tmp_path, POLICY, "--guard") as start:
        one, two = start(data=url), start(data=url)
        guard = Guard(url=one.url)
        # The agent's own next heartbeat would come only after the guard had given up.
        with Agent("base", two.url, tmp_path / "base.db", heartbeat=3600) as base:
            base.emit("authorize", zone="core")
            assert base.flush(60)
            assert guard.attempt("a", "enter", zone="core")
        assert guard.attempt("a", "pay", amount=60)
        two.http.put("/v1/policy", content=POLICY.replace("> 100", "> 70")).raise_for_status()
        assert guard.attempt("a", "pay", amount=11).rule == "budget"
        for service in one, two:
            assert service.http.get("/console/overview").json()["chosen"]["rules"][0]["name"] == "budget"
            assert json.loads(service.http.get("/console/scene").raise_for_status().content)
            assert "teamwatch_partitions" in service.http.get("/metrics").text
        said = [run("verify", url), run("diff", one.policy, one.policy, url), run("guard", "audit", "--data", url)]
        assert [done.returncode for done in said] == [0, 0, 0]
        assert "hunter2" not in one.output + "".join(done.stdout + done.stderr for done in said)


def test_every_replica_shows_that_a_channel_fails(url, tmp_path):
    with services(tmp_path, POLICY, "--alert", f"json://127.0.0.1:{free_port()}") as start:
        one, two = start(data=url), start(data=url)
        two.http.post("/v1/events", json=pay("a", 1, 101)).raise_for_status()
        for service in one, two:
            wait_for(lambda: "alert channel 1" in service.http.get("/healthz").text)  # noqa: B023


def test_the_spans_of_a_trace_may_go_to_different_replicas(url, tmp_path):
    with services(tmp_path, spans.POLICY.read_text()) as start:
        one, two = start(data=url), start(data=url)
        post(one, PAYMENT, vouched=True)
        one.kill()
        post(two, LEAD, PAYMENT, vouched=True)
        wait_for(lambda: mission(two)["verdict"] == "no_violation")
        post(one.start(), spans.tool(3, 1, {"amount": 401}, 20, 21), vouched=True)
        assert spans.verdicts(mission(two))["budget"] == "violation"
        for service in one, two:
            service.http.post("/v1/missions/close", json={"mission": mission(two)["mission"]}).raise_for_status()
        one.http.post("/v1/missions/delete", json={"older_than": 0}).raise_for_status()
        assert two.http.get("/v1/status").json()["missions"] == []
