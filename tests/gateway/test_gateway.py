"""The gateway as a process, between real brokers. The tests play the agents and the service."""

import asyncio
import json
import resource
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from teamwatch import load_policy
from teamwatch.fabric.bodies import Sorter
from teamwatch.fabric.signing import Signer
from teamwatch.gateway.archive import Archive
from teamwatch.gateway.database import Database
from teamwatch.gateway.spool import PARCEL_BYTES, Spool
from teamwatch.gateway.squad import LONGEST_IDLE, SquadJudge
from tests.gateway.peers import MqttPeer, bodies_in, body, event, on_nats, parcels_in
from tests.gateway.processes import Brokers, Process, free_port, teamwatch_command, wait_for
from tests.gateway.relay import Relay
from tests.support import run

SIGNER, GATEWAY = Signer.generate(), Signer.generate()
POLICY = f"""
version: 1
clock: {{silence: 600}}
agents:
  a: {{squad: red}}
  b: {{squad: red, public_key: "{SIGNER.public_key}"}}
  c: {{squad: blue}}
gateways:
  red: {{public_key: "{GATEWAY.public_key}"}}
events:
  position: {{}}
  pay: {{amount: amount}}
rules:
  budget: {{scope: squad, when: pay, deny: sum(pay.amount) > 10}}
"""


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "gateway.key").write_bytes(GATEWAY.pem)
    (tmp_path / "policy.yaml").write_text(POLICY)
    return tmp_path / "policy.yaml"


@pytest.fixture
def gateway(tmp_path, policy):
    """Makes one, not yet started."""

    def make(mqtt, nats, *options, judging=False):
        squad = ["--squad", "red", "--key", tmp_path / "gateway.key"] * judging
        arguments = [policy, "--mqtt", mqtt, "--nats", nats, "--data", tmp_path / "data", *squad, *options]
        return Process(teamwatch_command("gateway", *arguments), tmp_path / "gateway.log")

    return make


def sealed(*lines):
    return SIGNER.seal("b", "m", body(*lines).splitlines()) + b"\n" + body(*lines)


def restart(process):
    process.kill()
    process.log.unlink()
    process.start()


def verdicts_in(url):
    return [json.loads(each.splitlines()[-1]) for each in bodies_in(url, "urgent")]


def answer(url, receipt):
    subject = parcels_in(url, "urgent")[-1].receipts_to
    on_nats(url, lambda client: client.publish(subject, json.dumps([receipt]).encode()))


def test_it_starts_without_brokers_holds_through_a_kill_and_forwards_in_order_verdicts_first(tmp_path, gateway):
    brokers = Brokers(tmp_path / "brokers")
    sent = [body(event("a", seq, padding="x" * 30_000)) for seq in range(1, 31)]
    urgent = body({"kind": "@hello", "agent": "a", "mission": "m", "nonce": "n"})
    with gateway(brokers.mqtt_url, brokers.nats_url) as process:
        process.wait_to_say("cannot connect")
        with brokers.mosquitto, MqttPeer(brokers.mqtt_url, "teamwatch/down/a") as agent:
            process.wait_to_say("subscribed")
            for each in sent:
                agent.send("a", each)
            agent.send("a", urgent, "urgent")
            agent.send("a", sent[0])
            wait_for(lambda: len(agent.heard) == 31)
        assert agent.receipts == [{"agent": "a", "mission": "m", "held": [[1, n, n]]} for n in [*range(1, 31), 1]]
        restart(process)
        with brokers.nats:
            wait_for(lambda: len(bodies_in(brokers.nats_url)) >= 30)
            assert bodies_in(brokers.nats_url) == sent
            assert 1 < len(parcels_in(brokers.nats_url)) < 30
            assert on_nats(brokers.nats_url, lambda c: c.jetstream().get_msg("teamwatch", 1)).data == urgent
        process.popen.send_signal(signal.SIGTERM)
        assert process.popen.wait(60) == 0


def test_a_kill_between_publish_and_acknowledgement_stores_nothing_twice(brokers, gateway):
    sent = [body(event("a", seq)) for seq in (1, 2)]
    with (
        Relay(brokers.nats.port) as link,
        gateway(brokers.mqtt_url, f"nats://127.0.0.1:{link.port}") as process,
        MqttPeer(brokers.mqtt_url, "teamwatch/down/a") as agent,
    ):
        process.wait_to_say("forwarding")
        process.wait_to_say("subscribed")
        link.delay = 1
        agent.send("a", sent[0])
        wait_for(lambda: bodies_in(brokers.nats_url))
        link.jam()
        agent.send("a", sent[1])
        wait_for(lambda: len(agent.heard) == 2)
        process.kill()
        link.restore()
        process.start()
        wait_for(lambda: sent[1] in bodies_in(brokers.nats_url))
    assert bodies_in(brokers.nats_url) == sent


def test_one_senders_bad_body_harms_no_other_and_a_topic_carries_only_its_own_agent(brokers, gateway):
    overreaching = body({"kind": "@seal", "agent": "a", "mission": "m", "lines": 9, "signature": ""}) + b'{"agent": "a'
    brokers.nats.kill()
    with gateway(brokers.mqtt_url, brokers.nats_url) as process, MqttPeer(brokers.mqtt_url, "+/down/+") as agents:
        process.wait_to_say("subscribed")
        agents.send("a", overreaching)
        agents.send("a", body(event("c", 1)))
        agents.publish("teamwatch/up/%FF", body(event("c", 1)))
        agents.send("@squad:blue", body(event("c", 1)))
        agents.send("b", sealed(event("b", 1)))
        wait_for(lambda: len(agents.heard) == 2)
        brokers.nats.start()
        (parcel,) = wait_for(lambda: parcels_in(brokers.nats_url))
        assert parcel.bodies == [overreaching + b"\n", sealed(event("b", 1))]
        assert agents.receipts[0]["refused"] == 'the topic of "a" cannot carry lines of "c"'

        receipt = {"agent": "b", "mission": "m", "stored": [[1, 1, 1]]}
        for payload in (b"[nonsense", json.dumps([receipt]).encode()):
            on_nats(brokers.nats_url, lambda client, data=payload: client.publish(parcel.receipts_to, data))
        wait_for(lambda: len(agents.heard) == 3)
        assert (agents.heard[2][0], agents.receipts[2]) == ("teamwatch/down/b", receipt)


def test_a_full_spool_takes_no_more_events_but_still_takes_verdicts(brokers, gateway):
    large = [body(*(event("a", 2 * n + k, padding="x" * 200_000) for k in (1, 2))) for n in range(3)]
    brokers.nats.kill()
    with (
        gateway(brokers.mqtt_url, brokers.nats_url, "--spool-size", 1) as process,
        MqttPeer(brokers.mqtt_url, "teamwatch/down/a") as agent,
    ):
        process.wait_to_say("subscribed")
        for each in large:
            agent.send("a", each)
        process.wait_to_say("is full and takes no more")
        agent.send("a", body(event("a", 7)), "urgent")
        wait_for(lambda: len(agent.heard) == 3)
        assert [receipt["held"] for receipt in agent.receipts] == [[[1, 1, 2]], [[1, 3, 4]], [[1, 7, 7]]]
        brokers.nats.start()
        wait_for(lambda: agent.send("a", large[2]) or large[2] in bodies_in(brokers.nats_url))


def test_it_judges_its_squad_when_cut_off_and_after_a_restart(tmp_path, policy, brokers, gateway):
    brokers.nats.kill()
    with (
        gateway(brokers.mqtt_url, brokers.nats_url, judging=True) as process,
        MqttPeer(brokers.mqtt_url, "teamwatch/down/+") as agents,
    ):
        process.wait_to_say("subscribed")
        agents.send("c", body(event("c", 1, "pay", amount=50)))
        agents.send("b", body(event("b", 1, "pay", amount=50)))
        agents.send("a", body(event("a", 1, "pay", amount=6), event("a", 1, "end")))
        agents.send("b", sealed(event("b", 1)))
        process.wait_to_say('"m" budget: no_violation/sound')
        assert ": violation" not in process.output

        restart(process)
        process.wait_to_say("subscribed")
        agents.send("b", sealed(event("b", 2, "pay", amount=5), event("b", 2, "end")))
        process.wait_to_say('"m" budget: violation/sound')

        brokers.nats.start()
        wait_for(lambda: len(verdicts_in(brokers.nats_url)) >= 2, "the verdict to be repeated")
        (share,) = Sorter(load_policy(policy)).sort(bodies_in(brokers.nats_url, "urgent")[0]).shares.values()
        assert (share.verdict.final, share.verdict.rules["budget"].verdict) == (True, "violation")
        answer(brokers.nats_url, {"agent": "@squad:red", "mission": "m", "verdict_time": share.verdict.time})

        # A second mission's verdict shows that the judge has had its turn, and has seen the late repeat.
        agents.send("a", body(event("a", 1, "pay", amount=6)))
        for mission in ("next", "last"):
            agents.send("a", body({**event("a", 1), "mission": mission}))
            process.wait_to_say(f'"{mission}" budget')
    with closing(sqlite3.connect(tmp_path / "data" / "gateway.sqlite")) as file:
        assert {*file.execute("SELECT mission FROM evidence")} == {('"next"',), ('"last"',)}


def test_a_receipt_gives_it_the_missions_own_roster(brokers, gateway):
    with gateway(brokers.mqtt_url, brokers.nats_url, judging=True) as process, MqttPeer(brokers.mqtt_url) as agent:
        process.wait_to_say("subscribed")
        agent.send("a", body(event("a", 1, "pay", amount=6), event("a", 1, "end")))
        first = wait_for(lambda: verdicts_in(brokers.nats_url))[0]
        assert (first["final"], first["rules"]["budget"]["verdict"]) == (False, "unknown")
        receipt = {"agent": "@squad:red", "mission": "m", "verdict_time": first["time"], "roster": ["a", "c"]}
        answer(brokers.nats_url, receipt)
        wait_for(lambda: verdicts_in(brokers.nats_url)[-1]["final"])
        assert verdicts_in(brokers.nats_url)[-1]["rules"]["budget"]["verdict"] == "no_violation"


def test_a_disk_that_takes_no_more_gives_no_held_receipt(brokers, gateway):
    large = body(event("a", 1, padding="x" * 200_000))
    with gateway(brokers.mqtt_url, brokers.nats_url) as process, MqttPeer(brokers.mqtt_url, "+/down/a") as agent:
        process.wait_to_say("subscribed")
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (100_000, usual[1]))
        agent.send("a", large)
        process.wait_to_say("agents keep their events meanwhile")
        resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, usual)
        agent.send("a", body(event("a", 2)))
        assert wait_for(lambda: agent.receipts) == [{"agent": "a", "mission": "m", "held": [[1, 2, 2]]}]
        assert wait_for(lambda: bodies_in(brokers.nats_url)) == [body(event("a", 2))]


@pytest.mark.parametrize(("password", "message"), [("p@ss w0rd", "forwarding"), ("hunter2", "Authorization Violation")])
def test_it_logs_in_to_nats_as_a_user_and_never_shows_the_password(tmp_path, gateway, monkeypatch, password, message):
    brokers = Brokers(tmp_path / "brokers")
    with (tmp_path / "brokers" / "nats.conf").open("a") as config:
        config.write('authorization { user: "me", password: "p@ss w0rd" }\n')
    monkeypatch.setenv("TEAMWATCH_NATS_PASSWORD", password)
    with brokers, gateway(brokers.mqtt_url, brokers.nats_url.replace("//", "//me@")) as process:
        process.wait_to_say(message)
    assert password not in process.output


def test_the_evidence_of_a_mission_that_is_long_idle_is_dropped(tmp_path, policy):
    async def judge(archive):
        task = asyncio.create_task(SquadJudge(load_policy(policy), "red", archive, None, lambda *_: None).run())
        async with asyncio.timeout(60):
            while len(archive.after(0, 9)) == 2:
                await asyncio.sleep(0.01)
        task.cancel()

    with closing(Database(tmp_path)) as database:
        archive = Archive(database, 2**20)
        for mission, age in (("old", LONGEST_IDLE + 1), ("m", 0)):
            archive.add(mission, "a", body({**event("a", 1), "mission": mission}).splitlines(), time.time() - age)
        asyncio.run(judge(archive))
        assert [entry.mission for entry in archive.after(0, 9)] == ["m"]


def test_a_parcel_keeps_its_id_and_bodies_until_it_is_removed(tmp_path):
    bodies = [bytes([n]) * (PARCEL_BYTES // 2) for n in range(3)]
    with closing(Database(tmp_path)) as database:
        spool = Spool(database, 2**20)
        spool.take("up", bodies[0])
        first = spool.next_parcel("up")
        assert [spool.take("up", each) for each in bodies] == [True] * 3
    with closing(Database(tmp_path)) as database:
        spool = Spool(database, 2**20)
        assert spool.next_parcel("up") == first
        spool.remove("up")
        assert spool.next_parcel("up").bodies == bodies[1:]
        spool.next_parcel("up")
        spool.remove("up")
        assert (spool.next_parcel("up"), spool.used["up"]) == (None, 0)
        # An agent resends because it had no receipt. Under the old id, JetStream would drop that.
        spool.take("up", bodies[0])
        assert spool.next_parcel("up").id != first.id


def refusal(policy, *options):
    nobody = f"127.0.0.1:{free_port()}"
    places = ["--mqtt", f"mqtt://{nobody}", "--nats", f"nats://{nobody}", "--data", policy.parent]
    result = run("gateway", policy, *places, *options, timeout=60)
    assert (result.returncode, "internal error" in result.stderr) == (2, False)
    return result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--squad", "rad"], 'Did you mean "red"'),
        (["--squad", "red"], "Give its private key"),
        (["--nats", "nats://me:hunter2@127.0.0.1:port"], "bad host or port"),
        (["--nats-stream", "a.>"], "letters, digits"),
        (["--nats-ca", "ca.pem"], "tls://"),
    ],
)
def test_bad_options_are_explained_without_secrets(policy, options, message):
    said = refusal(policy, *options)
    assert (message in said, "hunter2" in said) == (True, False)


def test_a_file_that_is_in_use_newer_or_foreign_is_refused(tmp_path, policy):
    with closing(Database(tmp_path)):
        assert "another gateway is using it" in refusal(policy)
    for pragma, message in [("user_version = 99", "newer teamwatch"), ("application_id = 1", "not a gateway's file")]:
        with closing(sqlite3.connect(tmp_path / "gateway.sqlite")) as file:
            file.execute(f"PRAGMA {pragma}")
        assert message in refusal(policy)
