"""To a gateway, through an MQTT broker.

Each connection gets a new client. An old one would first repeat its own queue, ahead of any urgent verdict.
"""

import secrets
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from teamwatch.fabric.link import LinkDown
from teamwatch.fabric.mqtt import MqttAddress, make_client, topic_name
from teamwatch.fabric.wire import Receipt
from teamwatch.paths import absolute

TIMEOUT = 10.0
KEEPALIVE = 10

_decode = msgspec.json.Decoder(Receipt).decode


class MqttLink:
    def __init__(self, url: str, agent: str, ca: str | None, on_update: Callable[[Receipt | None], None]) -> None:
        self._address, self._agent, self._ca, self._on_update = MqttAddress.parse(url), agent, ca, on_update
        # The same for each connection, so that the broker drops the one before.
        self._client_id = f"teamwatch-{topic_name(agent)[:40]}-{secrets.token_hex(6)}"
        self._connection = self._new_connection()
        # Each later connection reads the file again, perhaps after the process has changed directory.
        self._ca = ca and str(absolute(ca))
        self._closed = False

    def __str__(self) -> str:
        return str(self._address)

    def open(self) -> bool:
        if self._connection.is_up:
            return False
        self._connection.close()
        connection = self._connection = self._new_connection()
        try:
            connection.open()
        finally:
            if self._closed or not connection.is_up:
                connection.close()
        return True

    def queued(self, window: int) -> int:
        return self._connection.queued(window)

    def send(self, body: bytes, urgent: bool) -> None:
        self._connection.publish((self._address.urgent if urgent else self._address.up)(self._agent), body)

    def listen(self, whose: Receipt, on_request: Callable[[Receipt], None]) -> None:
        """Over MQTT, heartbeat requests arrive as receipts."""

    def close(self) -> None:
        self._closed = True
        self._connection.close()

    def _new_connection(self) -> "_Connection":
        return _Connection(self._address, self._client_id, self._ca, self._address.down(self._agent), self._on_update)


class _Connection:
    def __init__(
        self,
        address: MqttAddress,
        client_id: str,
        ca: str | None,
        down: str,
        on_update: Callable[[Receipt | None], None],
    ) -> None:
        self._address, self._down, self._on_update = address, down, on_update
        self.is_up = False
        self._refusal = ""
        self._settled = threading.Event()
        self._unconfirmed: deque[int] = deque()
        """The sizes of the messages that the broker has not confirmed."""
        self._is_watched = False
        client = self._client = make_client(address, client_id, ca)
        client.connect_timeout = TIMEOUT
        client.max_inflight_messages = 0
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_publish
        client.on_disconnect = self._on_disconnect

    def open(self) -> None:
        try:
            self._client.connect(self._address.host, self._address.port, KEEPALIVE)
        except (OSError, ValueError) as error:
            raise LinkDown(f"{self._address} cannot be reached: {getattr(error, 'strerror', '') or error}.") from None
        self._client.loop_start()
        self._settled.wait(TIMEOUT)
        if self._refusal:
            raise LinkDown(f"{self._address} refuses this agent: {self._refusal}.", is_refusal=True)
        if not self.is_up:
            raise LinkDown(f"{self._address} cannot be reached: the broker does not answer.")

    def queued(self, window: int) -> int:
        # Set first, so that a confirmation in between is not missed. Only a full window waits for one.
        self._is_watched = True
        queued = sum(self._unconfirmed.copy())
        self._is_watched = queued >= window
        return queued

    def publish(self, topic: str, body: bytes) -> None:
        self._unconfirmed.append(len(body))
        if self._client.publish(topic, body, qos=1).rc:
            self.is_up = False
            raise LinkDown(f"{self._address} cannot be reached: the connection was lost.")

    def close(self) -> None:
        self.is_up = False
        self._settled.set()
        open_socket = self._client.socket()
        self._client.disconnect()
        if isinstance(open_socket, socket.socket):
            # On a stalled link the DISCONNECT packet would never leave, nor the client's thread end.
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def _on_connect(self, client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._refusal = str(reason)
            self._settled.set()
        else:
            client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.subscribe(self._down, qos=1)

    def _on_subscribe(self, _client: Any, _data: Any, _id: int, reasons: list[Any], _properties: Any) -> None:
        if reasons[0].is_failure:
            self._refusal = f"it may not subscribe to {self._down}"
        self.is_up = not self._refusal
        self._settled.set()

    def _on_publish(self, *_: Any) -> None:
        with suppress(IndexError):
            self._unconfirmed.popleft()
        if self._is_watched:
            self._is_watched = False
            self._on_update(None)

    def _on_message(self, _client: Any, _data: Any, message: Any) -> None:
        # A retained receipt is of some earlier time, and perhaps of an earlier mission of the same name.
        if not message.retain:
            with suppress(msgspec.DecodeError, UnicodeError):
                self._on_update(_decode(message.payload))

    def _on_disconnect(self, client: Any, *_: Any) -> None:
        self.is_up = False
        self._settled.set()
        client.loop_stop()
        self._on_update(None)
