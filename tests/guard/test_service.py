"""`teamwatch serve --guard`, over loopback."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import teamwatch
from teamwatch import Agent, Guard
from teamwatch.fabric.signing import Signer
from tests.fabric.test_tls import write_certificate
from tests.gateway.processes import Brokers, Process, free_port, teamwatch_command, wait_for
from tests.service.running import services
from tests.support import run

SIGNER = Signer.generate()
SECRET = {"TEAMWATCH_GUARD_SECRET": "a secret of some length"}
POLICY = f"""
version: 1
clock: {{skew: 0.05, silence: 120}}
agents:
  a: {{emits: [pay, enter]}}
  b: {{emits: [pay, enter]}}
  keyed: {{emits: [pay], public_key: "{SIGNER.public_key}"}}
  base: {{emits: [authorize, revoke]}}
events: {{pay: {{amount: amount}}, enter: {{zone: text}}, authorize: {{zone: text}}, revoke: {{zone: text}}}}
reported: [authorize, revoke]
rules:
  budget: {{when: pay, deny: sum(pay.amount) > 100}}
  clearance: {{when: enter, deny: "not seen(authorize, per=zone, until=revoke)"}}
"""


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, POLICY, "--guard") as start:
        yield start


def test_remote_and_local_guards_share_one_budget_across_a_kill(serve, tmp_path):
    service = serve()
    remote, local = Guard(url=service.url), Guard(service.policy, tmp_path / "data")
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda n: (remote, local)[n % 2].attempt("a", "pay", amount=1), range(60)))
    reserved = remote.reserve("b", "pay", amount=40)
    service.kill()
    assert "cannot be reached" in remote.attempt("a", "pay", amount=0).reason
    service.start()
    assert remote.attempt("a", "pay", amount=1).rule == "budget"
    assert remote.settle(reserved, amount=39.5).order == 61
    assert [remote.attempt("a", "pay", amount=0.5, idempotency_key="k").repeated for _ in range(2)] == [False, True]

    [mission] = service.http.get("/v1/report").json()["missions"]
    assert (mission["rules"]["budget"]["verdict"], mission["event_count"]) == ("no_violation", 62)
    assert [(one["agent"], one["rule"]) for one in mission["refusals"]] == [("a", "budget")]
    checked = json.loads(
        run("check", service.policy, "-", "--live", "--json", stdin=run("export", tmp_path / "data").stdout).stdout
    )
    for name, rule in checked["missions"][0]["rules"].items():
        assert rule["verdict"] == mission["rules"][name]["verdict"]
    service.http.post("/v1/missions/close", json={"mission": None})
    assert not remote.attempt("a", "pay", amount=0)
    assert service.http.get("/v1/status").json()["missions"][0]["rules"]["budget"]["as_of"] is None


def test_a_guarded_kind_is_taken_no_other_way(serve):
    http, line = serve().http, {"agent": "a", "seq": 1, "time": 1}
    lines = [line | {"kind": "pay", "amount": 500}, line | {"kind": "revoke", "zone": "x", "@order": 1}]
    reply = http.post("/v1/events", content="\n".join(map(json.dumps, lines))).json()
    assert (reply["stored"], reply["error_count"]) == (0, 2)
    assert "goes through the guard" in reply["errors"][0]["cause"]
    answer = http.post("/v1/attempts", json={"agent": "a", "kind": "pay", "amount": 100}).json()
    assert (answer["allowed"], answer["order"]) == (True, 1)
    assert [http.post("/v1/attempts", content=bad).status_code for bad in (b"", b"[]", b"{}", b"\xff")] == [400] * 4


def test_a_token_fixes_which_agent_is_asking(serve, monkeypatch):
    service = serve(**SECRET)
    monkeypatch.setenv(*next(iter(SECRET.items())))
    token = run("token", "a").stdout.strip()
    assert Guard(url=service.url, token=token).attempt("a", "pay", amount=1)
    assert "cannot ask for" in Guard(url=service.url, token=token).attempt("b", "pay", amount=1).reason
    for other in (None, token[:-1], "Yg==." + token.partition(".")[2]):
        assert "403" in Guard(url=service.url, token=other).attempt("b", "pay", amount=1).reason


def test_a_key_fixes_it_and_a_copy_of_a_signed_request_counts_once(serve, tmp_path):
    service = serve()
    (key := tmp_path / "key.pem").write_bytes(SIGNER.pem)
    assert "must sign" in Guard(url=service.url).attempt("keyed", "pay", amount=1).reason
    assert Guard(url=service.url, key=key).attempt("keyed", "pay", amount=1).order == 1

    def post(age=0, sealed_for=None, **more):
        line = json.dumps({"agent": "keyed", "kind": "pay", "amount": 1, "@sent": sent - age, **more}).encode()
        return service.http.post("/v1/attempts", content=SIGNER.seal("keyed", sealed_for, [line]) + b"\n" + line)

    sent = time.time()
    assert [post().json()["order"] for _ in range(2)] == [2, 2]
    assert [post(age=600).status_code, post(mission="other").status_code] == [403, 403]


@pytest.mark.parametrize("path", ["embedded", "brokers"])
def test_the_guard_asks_for_the_heartbeat_that_it_needs(serve, tmp_path, path):
    """The agent's own next heartbeat would come only after the guard had given up."""

    def fly(service, url):
        guard = Guard(url=service.url)
        with Agent("base", url, tmp_path / "base.db", heartbeat=3600) as base:
            base.emit("authorize", zone="core")
            assert base.flush(60)
            assert guard.attempt("a", "enter", zone="core")
            base.emit("revoke", zone="core")
            assert guard.attempt("a", "enter", zone="core").reason.startswith("It would break")
        wait_for(lambda: service.http.get("/v1/report").json()["verdict"] == "no_violation")

    if path == "embedded":
        service = serve()
        return fly(service, service.url)
    with Brokers(tmp_path) as brokers:
        service = serve("--nats", brokers.nats_url)
        links = "--mqtt", brokers.mqtt_url, "--nats", brokers.nats_url
        with Process(
            teamwatch_command("gateway", service.policy, *links, "--data", tmp_path / "gateway"),
            tmp_path / "gateway.log",
        ):
            return fly(service, brokers.mqtt_url)


def test_a_service_that_is_down_gives_no_report():
    with pytest.raises(teamwatch.TeamwatchError, match="refused"):
        Guard(url=f"http://127.0.0.1:{free_port()}").report()


def test_over_tls_and_with_tokens_the_send_token_speaks_for_nobody(serve, tmp_path, monkeypatch):
    certificate = write_certificate(tmp_path / "service.pem")
    tokens = {"TEAMWATCH_SEND_TOKEN": "a-token-for-sending", "TEAMWATCH_READ_TOKEN": "a-token-for-reading"}
    url = serve("--tls", certificate, certificate, **SECRET, **tokens).url.replace("http:", "https:")
    monkeypatch.setenv(*next(iter(SECRET.items())))
    own = run("token", "a").stdout.strip()
    assert "certificate verify failed" in Guard(url=url, token=own).attempt("a", "pay", amount=1).reason
    assert Guard(url=url, token=own, ca=certificate).attempt("a", "pay", amount=1).order == 1
    for token, status in ((tokens["TEAMWATCH_SEND_TOKEN"], "403"), (None, "401")):
        assert f"answers {status}" in Guard(url=url, token=token, ca=certificate).attempt("a", "pay", amount=1).reason
