"""What the field path assumes of the brokers, tried on the real ones with the shipped settings."""

import threading
from dataclasses import replace

import pytest
from nats.errors import MaxPayloadError
from nats.js.errors import APIError

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.mqtt import LARGEST_MESSAGE, topic_name
from teamwatch.gateway.brokers import BrokerSettings, broker_command, write_configs
from teamwatch.gateway.settings import NatsSettings
from teamwatch.gateway.stream import MOST_BODIES, Parcel, ensure_stream
from teamwatch.gateway.uplink import LEAST_PAYLOAD
from tests.gateway.peers import MqttPeer, bodies_in, on_nats
from tests.gateway.processes import wait_for


def with_stream(brokers, work, **limits):
    async def run(client):
        await ensure_stream(client.jetstream(), replace(NatsSettings(brokers.nats_url), **limits))
        return await work(client.jetstream())

    return on_nats(brokers.nats_url, run)


def test_mosquitto_acknowledges_what_it_drops_from_a_full_queue(brokers):
    with MqttPeer(brokers.mqtt_url, "t") as slow, MqttPeer(brokers.mqtt_url) as sender:
        may_read, heard = threading.Event(), []
        slow.client.on_message = lambda _client, _data, message: (may_read.wait(), heard.append(len(message.payload)))
        try:
            for _ in range(400):
                sender.publish("t", bytes(LARGEST_MESSAGE))
        finally:
            may_read.set()
        wait_for(lambda: sender.publish("t", b"last") or 4 in heard)
    assert 0 < heard.count(LARGEST_MESSAGE) < 400


def test_mosquitto_carries_the_largest_body_on_any_agents_topic_and_drops_a_sender_of_more(brokers):
    name = "#+/\0 $" + "\N{HELICOPTER}" * 194
    with MqttPeer(brokers.mqtt_url, "teamwatch/up/+") as peer:
        peer.send(name, bytes(LARGEST_MESSAGE))
        assert wait_for(lambda: peer.heard) == [(f"teamwatch/up/{topic_name(name)}", bytes(LARGEST_MESSAGE))]
        peer.client.publish("teamwatch/up/a", bytes(LARGEST_MESSAGE + 8192))
        brokers.mosquitto.wait_to_say("oversize packet")


def test_jetstream_stores_an_id_once_even_across_a_kill(brokers):
    def publish(jetstream):
        return jetstream.publish("teamwatch.up", b"x", headers={"Nats-Msg-Id": "one"})

    assert not with_stream(brokers, publish).duplicate
    brokers.nats.kill()
    brokers.nats.start()
    assert with_stream(brokers, publish).duplicate
    assert bodies_in(brokers.nats_url) == [b"x"]


def test_a_full_stream_refuses_and_takes_the_same_id_once_there_is_room(brokers):
    async def overfill(jetstream):
        await jetstream.publish("teamwatch.up", b"a" * 6000)
        with pytest.raises(APIError, match="maximum bytes exceeded"):
            await jetstream.publish("teamwatch.up", b"b" * 6000, headers={"Nats-Msg-Id": "b"})
        assert (await jetstream.get_msg("teamwatch", 1)).data == b"a" * 6000
        await jetstream.purge_stream("teamwatch")
        return await jetstream.publish("teamwatch.up", b"b" * 6000, headers={"Nats-Msg-Id": "b"})

    assert not with_stream(brokers, overfill, stream_bytes=10_000).duplicate
    assert bodies_in(brokers.nats_url) == [b"b" * 6000]


def test_the_largest_parcel_fits_a_message(brokers):
    headers = Parcel("f" * 64, [bytes(1000)] * MOST_BODIES, "s" * 140).headers
    assert LARGEST_MESSAGE + 1 + len(repr(headers)) < LEAST_PAYLOAD

    async def publish(jetstream):
        with pytest.raises(MaxPayloadError):
            await jetstream.publish("teamwatch.up", bytes(2**20 + 1))
        return await jetstream.publish("teamwatch.up", bytes(LEAST_PAYLOAD))

    assert with_stream(brokers, publish).seq == 1


def test_an_unacknowledged_message_comes_again_only_after_later_ones(brokers):
    async def pull(jetstream):
        for data in (b"1", b"2"):
            await jetstream.publish("teamwatch.up", data)
        await jetstream.add_consumer("teamwatch", durable_name="c", ack_wait=2)
        puller = await jetstream.pull_subscribe_bind("c", "teamwatch")
        return [(await puller.fetch(1, timeout=30))[0].data for _ in range(3)]

    assert with_stream(brokers, pull) == [b"1", b"2", b"1"]


@pytest.mark.parametrize(
    ("headers", "bodies"),
    [
        ({"Teamwatch-Sizes": "1,3"}, [b"a", b"bcd"]),
        ({"Teamwatch-Sizes": "1,9"}, [b"abcd"]),
        ({"Teamwatch-Sizes": "-1,5"}, [b"abcd"]),
        ({"Teamwatch-Receipts": "$JS.API.STREAM.DELETE.teamwatch"}, [b"abcd"]),
    ],
)
def test_a_message_with_false_headers_is_one_body_that_gets_no_receipt(headers, bodies):
    assert Parcel.unpack(b"abcd", headers, "teamwatch") == Parcel(None, bodies, None)


def test_settings_that_listen_off_loopback_without_credentials_are_never_written(tmp_path):
    with pytest.raises(TeamwatchError, match="need --credentials"):
        write_configs(BrokerSettings(host="0.0.0.0"), tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_broker_is_explained():
    with pytest.raises(TeamwatchError, match="apt install mosquitto nats-server"):
        broker_command("no-such-broker")
