"""A gateway's side toward NATS: parcels go up, one at a time in each channel, and the service's receipts come down."""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import replace

import msgspec

from teamwatch.errors import needs
from teamwatch.fabric.mqtt import LARGEST_MESSAGE
from teamwatch.fabric.wire import Receipt
from teamwatch.gateway.connection import Interrupted, race, stay_connected
from teamwatch.gateway.settings import NatsSettings
from teamwatch.gateway.spool import Spool
from teamwatch.gateway.stream import CHANNELS, Channel, Parcel, channel_subject, ensure_stream, receipts_subject
from teamwatch.logs import ProblemLog, say

with needs("live"):
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.js.errors import APIError

SLOWEST_LINK = 4000
"""Bytes a second. A parcel that takes longer than this allows, and PATIENCE, is sent again on a new connection."""
PATIENCE = 5
LEAST_PAYLOAD = LARGEST_MESSAGE + 8192

_RECEIPTS = msgspec.json.Decoder(list[Receipt])


class Uplink:
    def __init__(
        self, settings: NatsSettings, gateway_id: str, spool: Spool, on_receipt: Callable[[Receipt], None]
    ) -> None:
        self._settings, self._spool, self._on_receipt = settings, spool, on_receipt
        self._receipts_to = receipts_subject(settings.stream, gateway_id)
        self._problems = ProblemLog(settings.url, "forwarding")
        self._waiting = {channel: asyncio.Event() for channel in CHANNELS}
        self._verdicts: dict[str | None, bytes] = {}
        self._bytes_on_wire = 0

    def wake(self, channel: Channel) -> None:
        self._waiting[channel].set()

    def send_verdict(self, mission: str | None, body: bytes) -> None:
        """Ahead of all else, and in place of an unsent one. It is not spooled: the judge repeats it until answered."""
        self._verdicts[mission] = body
        self.wake("urgent")

    async def run(self) -> None:
        self._problems.note("connecting")
        await stay_connected(self._settings, self._session, self._problems)

    async def _session(self, client: Client) -> None:
        if client.max_payload < LEAST_PAYLOAD:
            raise Interrupted(f"the server's max_payload is {client.max_payload}, and must be {LEAST_PAYLOAD} or more")
        await client.subscribe(self._receipts_to, cb=self._relay)
        await ensure_stream(client.jetstream(), self._settings)
        self._problems.clear()
        try:
            await race(*(self._forward(client, channel) for channel in CHANNELS))
        except sqlite3.OperationalError as error:
            raise Interrupted(f"cannot update the spool: {error}") from None

    async def _forward(self, client: Client, channel: Channel) -> None:
        while True:
            self._waiting[channel].clear()
            for mission in list(self._verdicts) if channel == "urgent" else ():
                await self._publish(client, channel, Parcel(None, [self._verdicts.pop(mission)]))
            if parcel := self._spool.next_parcel(channel):
                await self._publish(client, channel, parcel)
                self._spool.remove(channel)
            else:
                await self._waiting[channel].wait()

    async def _publish(self, client: Client, channel: Channel, parcel: Parcel) -> None:
        subject, data = channel_subject(self._settings.stream, channel), b"".join(parcel.bodies)
        headers = replace(parcel, receipts_to=self._receipts_to).headers
        while True:
            # The channels share one connection, so this may wait behind the other's parcel.
            self._bytes_on_wire += len(data)
            try:
                await client.jetstream().publish(
                    subject, data, PATIENCE + self._bytes_on_wire / SLOWEST_LINK, headers=headers
                )
            except APIError as error:
                # A full stream. The connection stays, since receipts still come by it.
                self._problems.note(f"JetStream refuses: {error.description}; trying again")
            else:
                return self._problems.clear()
            finally:
                self._bytes_on_wire -= len(data)
            await asyncio.sleep(0.5)

    async def _relay(self, message: Msg) -> None:
        try:
            receipts = _RECEIPTS.decode(message.data)
        except (msgspec.DecodeError, ValueError) as error:
            say(f"Unreadable receipts from the service: {error}")
            return
        for receipt in receipts:
            self._on_receipt(receipt)
