"""Plain clients of the two brokers, to stand on either side of a gateway."""

import asyncio
import json
import threading
from contextlib import suppress

import nats
from nats.js.errors import NotFoundError

from teamwatch.fabric.mqtt import MqttAddress, make_client
from teamwatch.gateway.stream import Parcel
from tests.gateway.processes import wait_for


def body(*lines):
    return b"".join(json.dumps(line).encode() + b"\n" for line in lines)


def event(agent, seq, kind="position", **fields):
    return {"agent": agent, "mission": "m", "seq": seq, "time": seq, "kind": kind, **fields}


class MqttPeer:
    """`heard` gathers the topic and payload of all that comes on `topics`."""

    def __init__(self, url, *topics, ca=None, client_id=""):
        self.address, self.heard, self.refusal = MqttAddress.parse(url), [], None
        self.client, answered = make_client(self.address, client_id, ca), threading.Event()

        def on_connect(client, _data, _flags, reason, _properties):
            self.refusal = str(reason) if reason.is_failure else None
            if self.refusal or not topics:
                answered.set()
            else:
                client.subscribe([(topic, 1) for topic in topics])

        self.client.on_connect, self.client.on_subscribe = on_connect, lambda *_: answered.set()
        self.client.on_message = lambda _client, _data, message: self.heard.append((message.topic, message.payload))
        self.client.connect(self.address.host, self.address.port)
        self.client.loop_start()
        wait_for(answered.is_set, "the broker's answer")

    def publish(self, topic, payload):
        """Returns once the broker has acknowledged it."""
        sending = self.client.publish(topic, payload, qos=1)
        sending.wait_for_publish(60)
        assert sending.is_published()

    def send(self, agent, payload, channel="up"):
        self.publish(getattr(self.address, channel)(agent), payload)

    @property
    def receipts(self):
        return [json.loads(payload) for _, payload in self.heard]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


def on_nats(url, work, **options):
    """Runs `await work(client)` on a connection of its own."""

    async def run():
        async def ignore(_error):
            pass

        limits = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}
        client = await nats.connect(url, error_cb=ignore, **limits, **options)
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(run())


def parcels_in(url, channel="up"):
    async def read(client):
        found, position = [], 0
        try:
            while True:
                message = await client.jetstream().get_msg("teamwatch", position + 1, f"teamwatch.{channel}", next=True)
                found.append(Parcel.unpack(message.data, message.headers or {}, "teamwatch"))
                position = message.seq
        except NotFoundError:
            return found

    # A server that is starting may turn a client away, or leave a request unanswered while the stream is being made.
    for _ in range(5):
        with suppress(TimeoutError, nats.errors.NoServersError):
            return on_nats(url, read)
    return on_nats(url, read)


def bodies_in(url, channel="up"):
    return [each for parcel in parcels_in(url, channel) for each in parcel.bodies]
