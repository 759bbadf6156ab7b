"""A gateway's side toward its agents, over MQTT."""

import asyncio
import socket
import sys
import threading
from typing import Any, NamedTuple

import msgspec

from teamwatch.errors import needs
from teamwatch.fabric.mqtt import MqttAddress, make_client
from teamwatch.fabric.wire import Receipt
from teamwatch.gateway.stream import CHANNELS, Channel
from teamwatch.logs import ProblemLog

with needs("live"):
    from paho.mqtt.client import Client, MQTTMessage
    from paho.mqtt.reasoncodes import ReasonCode

KEEPALIVE = 10
MOST_WAITING = 2**20
"""Bytes in a channel that the gateway has yet to look at. Beyond this it reads no more, and the broker queues."""


class Arrival(NamedTuple):
    channel: Channel
    topic: str
    body: bytes


class Downlink:
    """Each channel has its own connection, because Mosquitto has one queue for all that it owes a client."""

    def __init__(self, address: MqttAddress, gateway_id: str, ca: str | None) -> None:
        self._address, self._loop = address, asyncio.get_running_loop()
        self._problems = ProblemLog(str(address), "subscribed")
        self._subscribed: set[Channel] = set()
        self._arrived, self._space = asyncio.Event(), threading.Condition()
        self._waiting: dict[Channel, list[Arrival]] = {channel: [] for channel in CHANNELS}
        self._waiting_bytes = dict.fromkeys(CHANNELS, 0)
        self._is_closed = False
        self._clients = {channel: self._client(channel, f"{gateway_id}-{channel}", ca) for channel in CHANNELS}

    def open(self) -> None:
        self._problems.note("connecting")
        for client in self._clients.values():
            client.connect_async(self._address.host, self._address.port, KEEPALIVE)
            client.loop_start()

    def close(self) -> None:
        with self._space:
            self._is_closed = True
            self._space.notify_all()
        for client in self._clients.values():
            client.disconnect()
            client.loop_stop()

    async def arrivals(self) -> list[Arrival]:
        """Waits for some, and gives all that there are, the urgent first."""
        await self._arrived.wait()
        self._arrived.clear()
        with self._space:
            found = [arrival for channel in CHANNELS for arrival in self._waiting[channel]]
            self._waiting, self._waiting_bytes = {channel: [] for channel in CHANNELS}, dict.fromkeys(CHANNELS, 0)
            self._space.notify_all()
        return found

    def send(self, receipt: Receipt) -> None:
        # At most once, so that none piles up here while the broker is away.
        self._clients["urgent"].publish(self._address.down(receipt.agent), msgspec.json.encode(receipt))

    def _client(self, channel: Channel, client_id: str, ca: str | None) -> Client:
        """Its callbacks run on paho's thread."""

        def on_connect(client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
            if reason.is_failure:
                self._report(channel, f"the broker refuses the gateway: {reason}")
            else:
                client.subscribe(f"{self._address.prefix}/{channel}/+", qos=1)

        def on_subscribe(_client: Client, _data: Any, _id: int, reasons: list[ReasonCode], _properties: Any) -> None:
            self._report(channel, "the broker refuses the subscription" if reasons[0].is_failure else "")

        def on_disconnect(*_: Any) -> None:
            if channel in self._subscribed:
                self._report(channel, "the connection is lost; trying again")

        def on_open(_client: Client, _data: Any, connection: Any) -> None:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        client = make_client(self._address, client_id, ca)
        client.reconnect_delay_set(0.05, 1)  # type: ignore[arg-type]
        client.on_connect, client.on_subscribe, client.on_disconnect = on_connect, on_subscribe, on_disconnect
        client.on_socket_open = on_open
        # paho calls this while it handles the exception, and does not pass it.
        client.on_connect_fail = lambda *_: self._report(channel, f"cannot connect: {sys.exception()}; trying again")
        client.on_message = lambda _client, _data, message: self._receive(channel, message)
        return client

    def _report(self, channel: Channel, problem: str) -> None:
        with self._space:
            if problem:
                self._subscribed.discard(channel)
            else:
                self._subscribed.add(channel)
            if not self._is_closed and (problem or len(self._subscribed) == len(CHANNELS)):
                self._problems.note(problem)

    def _receive(self, channel: Channel, message: MQTTMessage) -> None:
        with self._space:
            self._space.wait_for(lambda: self._waiting_bytes[channel] < MOST_WAITING or self._is_closed)
            self._waiting[channel].append(Arrival(channel, message.topic, bytes(message.payload)))
            self._waiting_bytes[channel] += len(message.payload) + len(message.topic)
            if len(self._waiting[channel]) == 1 and not self._is_closed:
                self._loop.call_soon_threadsafe(self._arrived.set)
