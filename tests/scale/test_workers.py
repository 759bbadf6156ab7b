"""Real workers on one real nats-server."""

import json
import signal

import pytest

from teamwatch.cli.app import run as run_here
from teamwatch.errors import TeamwatchError
from teamwatch.gateway.settings import NatsSettings, nats_settings
from teamwatch.gateway.stream import ensure_stream
from teamwatch.scale.reader import publish_command
from teamwatch.scale.secret import VARIABLE, Secret
from teamwatch.service.api import Command
from tests.gateway.processes import Brokers, wait_for
from tests.scale.rig import TOKENS, Rig, are_current, once, states
from tests.scale.support import SQUADS, named_for
from tests.service.support import body, line, marks
from tests.support import run

ONE, TWO, LATE = named_for(1), named_for(2), named_for(2, skip=1)
SECRET = {VARIABLE: "0123456789abcdef"}


@pytest.fixture
def rig(tmp_path):
    brokers = Brokers(tmp_path / "brokers")
    with brokers.nats, Rig(tmp_path, SQUADS) as made:
        made.nats_url = brokers.nats_url
        yield made


def quiet(mission):
    return [body(*marks("end", mission=mission, a=0, b=0, c1=0, c2=0))]


def verdicts(status):
    return {mission["mission"]: mission["verdict"] for mission in status["missions"]}


def order(worker, action, **fields):
    """A worker that is slow to answer makes it wait, and nothing is ordered."""
    path = f"/v1/missions/{action}"
    return wait_for(lambda: (reply := worker.http.post(path, json=fields)).status_code != 503 and [reply])[0]


def test_any_worker_answers_and_takes_orders_for_all(rig, monkeypatch):
    first, second = (rig.worker(part, "--divide", "large", **SECRET) for part in ("1/2", "2/2"))
    once(first, are_current)
    rig.publish(quiet(ONE), [body(line("a", 1, "pay", mission="large", amount=1, to="x"))])

    sender = {"Authorization": f"Bearer {TOKENS['TEAMWATCH_SEND_TOKEN']}"}
    assert first.http.post("/v1/events", content=quiet(TWO)[0], headers=sender).status_code == 409
    assert order(first, "open", mission=TWO, agents=["a"]).status_code == 200
    assert "not on the policy's roster" in order(first, "join", mission=TWO, agents=["nobody"]).json()["error"]
    assert order(first, "open", mission="large", agents=["a"]).status_code == 409
    assert order(first, "delete", mission="large").status_code == 409
    assert order(first, "close", mission="none").status_code == 404
    forged = json.dumps({"action": "delete", "mission": ONE}).encode()
    rig.on_nats(lambda client: client.jetstream().publish("teamwatch.urgent", forged, headers={"Teamwatch-Order": "0"}))
    rig.publish([body(*marks("end", mission=TWO, a=0))])
    assert order(second, "close", mission="large").status_code == 200
    assert verdicts(once(second, are_current)) == {"large": "unknown", ONE: "no_violation", TWO: "no_violation"}
    assert order(second, "delete", mission="large").json() == {"deleted": ["large"]}

    overview = once(first, lambda shown: shown["verdict"] == "no_violation", f"/console/overview?mission={TWO}")
    assert (overview["chosen"]["mission"], overview["match_count"]) == (TWO, 2)
    assert [
        lane["agent"] for lane in once(first, lambda s: "lanes" in s, f"/console/scene?mission={TWO}")["lanes"]
    ] == ["a"]

    second.popen.send_signal(signal.SIGSTOP)
    monkeypatch.setenv("TEAMWATCH_READ_TOKEN", TOKENS["TEAMWATCH_READ_TOKEN"])
    shown = run("status", "--url", first.url)
    monkeypatch.delenv("TEAMWATCH_READ_TOKEN")
    assert (shown.returncode, "worker 2/2 does not answer in time" in shown.stdout) == (3, True)
    second.kill()
    assert first.http.post("/v1/missions/delete", json={"mission": TWO}).status_code == 503
    assert "worker 2/2" in first.http.get("/console/overview").json()["warnings"][0]

    # It is given while the second worker has the wrong secret, and must hold once that is put right.
    rig.on_nats(lambda client: publish_command(client, "teamwatch", Secret(SECRET, True), Command("open", LATE, ["b"])))
    stranger = rig.worker("2/2", "--divide", "large")
    stranger.wait_to_say("no worker with this secret")
    once(stranger, lambda status: states(status)[1] == "current")
    once(first, lambda status: VARIABLE in status["workers"][1]["message"])
    stranger.kill()
    rig.worker("2/2", "--divide", "large", **SECRET)
    assert verdicts(once(first, are_current)) == {ONE: "no_violation", TWO: "no_violation", LATE: "unknown"}
    assert order(first, "delete", older_than=0).json() == {"deleted": [ONE, TWO]}


def test_room_is_made_only_of_what_every_checkpoint_holds_and_a_new_stream_is_read_from_its_start(rig):
    async def state(client):
        return (await client.jetstream().stream_info("teamwatch")).state

    rig.on_nats(lambda client: ensure_stream(client.jetstream(), NatsSettings("", stream_bytes=100_000)))
    names = [named_for(2, skip) for skip in range(9)]
    rig.publish(*([*quiet(name), b" " * 8_500] for name in names))
    first = rig.worker("1/2")
    once(first, lambda health: "checkpoint of worker 2/2" in health["problems"].get("checkpoint", ""), "/healthz")
    assert rig.on_nats(state).first_seq == 1
    second = rig.worker("2/2")
    wait_for(lambda: rig.on_nats(state).first_seq > 1, "room")
    second.kill()
    rig.worker("2/2", data="replacement")
    assert verdicts(once(first, are_current)) == dict.fromkeys(names, "no_violation")

    rig.on_nats(lambda client: client.jetstream().delete_stream("teamwatch"))
    rig.publish(quiet(ONE))
    assert verdicts(once(first, are_current)) == dict.fromkeys([ONE, *names], "no_violation")

    rig.on_nats(lambda client: client.jetstream().purge_stream("teamwatch"))
    rig.publish(quiet("later"))
    late = once(rig.worker("1/1"), lambda status: states(status) == ["incomplete"])
    assert verdicts(late) == {"later": "no_violation", None: "unknown"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--part 1/2", "--part needs --nats"),
        ("--divide m", "--divide needs --part"),
        ("--nats nats://127.0.0.1:1 --checkpoint 5s", "--checkpoint needs --part"),
        ("--nats nats://127.0.0.1:1 --part 1/2 --guard", "--guard is for a service that has every mission"),
        ("--nats nats://127.0.0.1:1 --part 1/2 --nats-read-only", "--nats-read-only is for"),
        ("--nats nats://u:p@127.0.0.1:1 --part 1/2", f"{VARIABLE} needs at least 16"),
        ("--nats nats://127.0.0.1:1,tls://127.0.0.1:2", "one scheme"),
        ("--nats-replicas 3", "needs --nats"),
    ],
)
def test_flags_that_do_not_fit_get_a_clear_error(tmp_path, flags, said):
    (policy := tmp_path / "policy.yaml").write_text(SQUADS)
    with pytest.raises(TeamwatchError, match=said):
        run_here(["serve", str(policy), "--data", str(tmp_path / "data"), "--port", "0", *flags.split()])


def test_a_clusters_addresses_are_shown_without_the_password_which_may_hold_a_comma():
    settings = nats_settings({"nats": "nats://u:p,w@one, nats://two:5"})
    assert (settings.url, settings.password) == ("nats://one:4222,nats://two:5", "p,w")
