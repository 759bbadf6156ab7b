"""The agent on a real Mosquitto, with the test playing the gateway."""

import json
import threading
from urllib.parse import unquote

import pytest

import teamwatch
from teamwatch.fabric.mqtt import MqttAddress, make_client, topic_name
from tests.fabric.support import POLICY, accept, is_event
from tests.gateway.processes import Brokers, wait_for
from tests.gateway.relay import Relay


class MockGateway:
    def __init__(self, url):
        self.address, self.messages, self.answer = MqttAddress.parse(url), [], accept
        subscribed = threading.Event()
        client = self.client = make_client(self.address, "gateway")
        client.on_connect = lambda *_: client.subscribe([(f"teamwatch/{way}/+", 1) for way in ("up", "urgent")])
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._on_message
        client.connect(self.address.host, self.address.port)
        client.loop_start()
        assert subscribed.wait(60)

    def _on_message(self, client, _, message):
        lines = list(map(json.loads, message.payload.splitlines()))
        self.messages.append((message.topic.split("/")[1], lines))
        down = self.address.down(lines[0]["agent"])
        client.publish(down, b"no receipt")
        client.publish(down, json.dumps(self.answer(lines)), qos=1)

    @property
    def numbers(self):
        return {line["seq"] for _, lines in self.messages.copy() for line in lines if is_event(line)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


@pytest.fixture
def broker(tmp_path):
    brokers = Brokers(tmp_path / "brokers")
    with brokers.mosquitto:
        yield brokers


def test_any_name_is_one_plain_topic_level():
    name = "a/+/#$ %é.\n"
    assert (topic_name(name), unquote(topic_name(name))) == ("a%2F%2B%2F%23%24%20%25%C3%A9%2E%0A", name)


def test_an_address_hides_its_password():
    address = MqttAddress.parse("mqtts://me:p%40ss@[::1]/red")
    assert (address.password, address.port, address.up("a")) == ("p@ss", 8883, "teamwatch/red/up/a")
    assert str(address) == "mqtts://[::1]:8883/red"
    assert "p@ss" not in repr(address)


def test_the_brokers_acknowledgement_is_not_enough(broker, open_agent):
    with MockGateway(broker.mqtt_url):
        agent = open_agent(broker.mqtt_url, name="a/#")
        wait_for(lambda: agent.boot)
    agent.emit("position")
    assert not agent.flush(0.3)
    with MockGateway(broker.mqtt_url) as gateway:
        assert agent.close(60)
    assert gateway.numbers == {1}


def test_delivery_survives_a_killed_broker_and_leaves_no_thread(broker, open_agent):
    threads = set(threading.enumerate())
    agent = open_agent(broker.mqtt_url)
    with MockGateway(broker.mqtt_url):
        wait_for(lambda: agent.boot)
    broker.mosquitto.kill()
    for _ in range(3000):
        agent.emit("position")
    wait_for(lambda: "cannot be reached" in agent.problem)
    broker.mosquitto.start()
    with MockGateway(broker.mqtt_url) as gateway:
        assert agent.close(60)
    assert gateway.numbers == set(range(1, 3001))
    wait_for(lambda: set(threading.enumerate()) <= threads, "the threads to end")


def test_after_an_outage_the_verdict_comes_first_on_the_urgent_topic(broker, open_agent):
    with Relay(broker.settings.mqtt_port) as relay, MockGateway(broker.mqtt_url) as gateway:
        agent = open_agent(f"mqtt://127.0.0.1:{relay.port}", policy=teamwatch.parse_policy(POLICY), heartbeat=20)
        wait_for(lambda: agent.boot)
        assert agent.flush(60)
        relay.jam()
        for _ in range(2000):
            agent.emit("position")
        agent.emit("pay", amount=101)
        assert agent.verdicts["budget"].verdict == "violation"
        relay.restore()
        assert agent.close(60)
    news = [(way, lines[0]) for way, lines in gateway.messages if is_event(lines[0]) or "limit" in str(lines)]
    way, first = news[0]
    assert (way, first["rules"]["budget"]["verdict"]) == ("urgent", "violation")
