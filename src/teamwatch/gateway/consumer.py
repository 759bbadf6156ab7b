"""The service's end of the field path: durable pull consumers, one to a channel, that acknowledge what is stored."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import msgspec

from teamwatch.errors import needs
from teamwatch.fabric.wire import Receipt
from teamwatch.gateway.connection import race, stay_connected
from teamwatch.gateway.settings import NatsSettings
from teamwatch.gateway.stream import (
    CHANNELS,
    Channel,
    Parcel,
    acknowledged,
    channel_subject,
    ensure_stream,
    trim_stream,
)
from teamwatch.logs import ProblemLog
from teamwatch.service.backend import Backend, Unavailable

with needs("live"):
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.js import JetStreamContext, api
    from nats.js.errors import NotFoundError

BATCH = 16
"""Messages to a pull, so at most 16 MiB in hand."""
ACK_WAIT = 5
UPKEEP_EVERY = 1.0


async def consume(backend: Backend, settings: NatsSettings) -> None:
    """Runs until cancelled, whatever becomes of the server, the stream or the consumers."""
    problems = ProblemLog(settings.url, "consuming", partial(backend.note_source, "nats"))
    problems.note("connecting")
    await stay_connected(settings, lambda client: _Session(client, backend, settings, problems).run(), problems)


class _Session:
    def __init__(self, client: Client, backend: Backend, settings: NatsSettings, problems: ProblemLog) -> None:
        self._client, self._backend, self._settings, self._problems = client, backend, settings, problems
        self._jetstream, self._stream = client.jetstream(), settings.stream
        self._gateway_of: dict[str, str] = {}
        self._durables = {channel: f"{settings.consumer or backend.store_id}-{channel}" for channel in CHANNELS}

    async def run(self) -> None:
        await ensure_stream(self._jetstream, self._settings)
        found = {channel: await self._ensure_consumer(channel) for channel in CHANNELS}
        self._problems.clear()
        is_shared = self._backend.is_shared
        await race(
            self._maintain(),
            self._relay_heartbeat_requests(),
            *(self._share(channel) if is_shared else self._pull(channel, info) for channel, info in found.items()),
        )

    async def _relay_heartbeat_requests(self) -> None:
        requests: asyncio.Queue[Receipt] = asyncio.Queue()
        self._backend.heartbeat_requests.relays.add(requests.put_nowait)
        try:
            while request := await requests.get():
                if subject := self._gateway_of.get(request.agent):
                    await self._client.publish(subject, msgspec.json.encode([request]))
        finally:
            self._backend.heartbeat_requests.relays.discard(requests.put_nowait)

    async def _ensure_consumer(self, channel: Channel) -> api.ConsumerInfo:
        name, start = self._durables[channel], None
        with suppress(NotFoundError):
            found: api.ConsumerInfo = await self._jetstream.consumer_info(self._stream, name)
            last = (await self._jetstream.stream_info(self._stream)).state.last_seq
            # If a power cut has taken the stream's tail, it would skip the messages that reuse its numbers.
            is_in_stream = found.delivered is None or found.delivered.stream_seq <= last
            # Version 0.1 acknowledged all before a message at once, which would include another replica's.
            if is_in_stream and found.config.ack_policy == api.AckPolicy.EXPLICIT:
                return found
            start = min(acknowledged(found), last) + 1
            await self._jetstream.delete_consumer(self._stream, name)
        created: api.ConsumerInfo = await self._jetstream.add_consumer(
            self._stream,
            durable_name=name,
            filter_subject=channel_subject(self._stream, channel),
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE if start else api.DeliverPolicy.ALL,
            opt_start_seq=start,
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=ACK_WAIT,
            max_deliver=-1,
        )
        return created

    async def _maintain(self) -> None:
        """A pull from a consumer that has vanished only times out. Asking after it raises, and all is made anew."""
        while True:
            own = {
                channel: await self._jetstream.consumer_info(self._stream, name)
                for channel, name in self._durables.items()
            }
            if not self._settings.read_only:
                await trim_stream(self._jetstream, self._stream, own)
            await asyncio.sleep(UPKEEP_EVERY)

    async def _share(self, channel: Channel) -> None:
        """Replicas pull from one consumer. What one of them dies with goes to another after ACK_WAIT."""
        puller = await self._jetstream.pull_subscribe_bind(self._durables[channel], self._stream)
        while messages := await _fetch(puller):
            await self._store([Parcel.unpack(one.data, one.headers or {}, self._stream) for one in messages])
            await _acknowledge(messages)

    async def _pull(self, channel: Channel, info: api.ConsumerInfo) -> None:
        """A service that is alone stores the channel in the stream's order.

        What went to a connection that has died would come again only after ACK_WAIT, behind later messages. It shows
        as a jump in the count of deliveries, and is then read from the stream itself.
        """
        assert info.delivered is not None
        position, deliveries = acknowledged(info), info.delivered.consumer_seq
        if info.num_ack_pending:
            await self._catch_up(channel, position, info.delivered.stream_seq)
            position = info.delivered.stream_seq
        puller = await self._jetstream.pull_subscribe_bind(self._durables[channel], self._stream)
        while True:
            messages = await _fetch(puller)
            numbers = [message.metadata.sequence for message in messages]
            newest = max(messages, key=lambda message: message.metadata.sequence.stream)
            if numbers[-1].consumer != deliveries + len(messages):
                await self._catch_up(channel, position, newest.metadata.sequence.stream)
            else:
                fresh = {n.stream: each for n, each in zip(numbers, messages, strict=True) if n.stream > position}
                await self._store([Parcel.unpack(m.data, m.headers or {}, self._stream) for m in fresh.values()])
            position, deliveries = max(position, newest.metadata.sequence.stream), numbers[-1].consumer
            await _acknowledge(messages)

    async def _catch_up(self, channel: Channel, position: int, last: int) -> None:
        subject = channel_subject(self._stream, channel)
        with suppress(NotFoundError):
            while position < last:
                message = await self._jetstream.get_msg(self._stream, position + 1, subject, next=True)
                assert message.seq is not None
                if (position := message.seq) <= last:
                    await self._store([Parcel.unpack(message.data or b"", message.headers or {}, self._stream)])

    async def _store(self, parcels: Sequence[Parcel]) -> None:
        """Returns once all is on disk, however long the store is unavailable."""
        parts = [(parcel, number) for parcel in parcels for number in range(len(parcel.bodies))]
        receipts: defaultdict[str, list[Receipt]] = defaultdict(list)
        while parts:
            submissions = (
                self._backend.submit(parcel.bodies[number], parcel.id and f"{parcel.id}/{number}")
                for parcel, number in parts
            )
            replies = await asyncio.gather(*submissions, return_exceptions=True)
            unstored = []
            for (parcel, number), reply in zip(parts, replies, strict=True):
                if isinstance(reply, Unavailable):
                    unstored.append((parcel, number))
                    problem = f"cannot store: {reply}"
                elif isinstance(reply, BaseException):
                    raise reply
                elif parcel.receipts_to and not self._settings.read_only:
                    receipts[parcel.receipts_to] += reply.receipts
                    if reply.guarded:
                        self._gateway_of |= {receipt.agent: parcel.receipts_to for receipt in reply.receipts}
            if parts := unstored:
                self._problems.note(problem)
                await asyncio.sleep(0.25)
        self._problems.clear()
        await _send_receipts(self._client, receipts)


async def _acknowledge(messages: Sequence[Msg]) -> None:
    for message in messages:
        await message.ack()


async def _send_receipts(client: Client, by_subject: Mapping[str, Sequence[Receipt]]) -> None:
    for subject, receipts in by_subject.items():
        for payload in _in_messages(receipts, client.max_payload):
            await client.publish(subject, payload)


async def _fetch(puller: JetStreamContext.PullSubscription) -> list[Msg]:
    """Waits for one message, and takes more only if they are there: a pull of several would wait to be filled."""
    messages: list[Msg] = []
    while not messages:
        with suppress(TimeoutError):
            messages += await puller.fetch(1, timeout=5)
            if waiting := messages[0].metadata.num_pending:
                messages += await puller.fetch(min(waiting, BATCH - 1), timeout=1)
    return messages


def _in_messages(receipts: Sequence[Receipt], limit: int) -> Iterator[bytes]:
    """As JSON lists. One receipt that is too large for a message is lost, as any may be."""
    payload = msgspec.json.encode(receipts)
    if receipts and len(payload) <= limit:
        yield payload
    elif half := len(receipts) // 2:
        yield from _in_messages(receipts[:half], limit)
        yield from _in_messages(receipts[half:], limit)
