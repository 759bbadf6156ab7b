"""Feeds a worker the stream, in its one order, from the place that the data folder has come to."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec

from teamwatch.errors import needs
from teamwatch.fabric.wire import Receipt
from teamwatch.gateway.connection import Interrupted, race
from teamwatch.gateway.consumer import fetch, send_receipts
from teamwatch.gateway.stream import Parcel, channel_subject
from teamwatch.logs import ProblemLog, say
from teamwatch.scale.core import Job, WorkerCore
from teamwatch.scale.cursor import Cursor, Place
from teamwatch.scale.extent import extent_of
from teamwatch.scale.secret import Secret
from teamwatch.service.admission import Submission
from teamwatch.service.api import Command
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.store import StoreError

with needs("live"):
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.js import api

PULLS_IN_HAND = 4
IDLE_CONSUMER = 30
"""Seconds after which the server drops the consumer of a worker that is gone."""
_COMMAND_HEADER = "Teamwatch-Order"


async def publish_command(client: Client, stream: str, secret: Secret, command: Command) -> int:
    """Commands go through the stream, so that a replacement obeys them too. Returns the number of the message."""
    data = msgspec.json.encode(command)
    headers = {_COMMAND_HEADER: secret.seal(_COMMAND_HEADER, data)}
    return int((await client.jetstream().publish(channel_subject(stream, "urgent"), data, headers=headers)).seq)


class Reader:
    def __init__(self, core: WorkerCore, backend: Backend, stream: str, secret: Secret, problems: ProblemLog) -> None:
        self._core, self._backend, self._stream, self._secret, self._problems = core, backend, stream, secret, problems
        self._moved = asyncio.Event()

    async def wait_for(self, end: Place, patience: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not self._core.cursor.has_reached(end):
                    await self._moved.wait()

    async def run(self, client: Client, checkpoint: Callable[[], Awaitable[Place]]) -> None:
        """The consumer lasts for one connection, and starts at the last message stored, to see that it is the same."""
        jetstream, extent = client.jetstream(), await extent_of(client, self._stream)
        cursor = await self._backend.call(lambda _: self._core.cursor)
        if cursor.backlog_end is None:
            await self._take([], msgspec.structs.replace(cursor, backlog_end=extent.last.seq))
        info = await jetstream.add_consumer(
            self._stream,
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=max(1, min(cursor.place.seq, extent.last.seq)),
            ack_policy=api.AckPolicy.NONE,
            inactive_threshold=IDLE_CONSUMER,
        )
        puller = await jetstream.pull_subscribe_bind(info.name, self._stream)
        pulls: asyncio.Queue[list[Msg]] = asyncio.Queue(PULLS_IN_HAND)
        self._problems.clear()

        async def pull() -> None:
            delivered = 0
            while True:
                messages = await fetch(puller)
                if messages[-1].metadata.sequence.consumer != (delivered := delivered + len(messages)):
                    raise Interrupted("a message went astray")
                await pulls.put(messages)

        async def store() -> None:
            while True:
                messages = await pulls.get()
                messages += [message for _ in range(pulls.qsize()) for message in pulls.get_nowait()]
                await self._store(client, messages, checkpoint)

        async def watch() -> None:
            """A pull from a consumer that has vanished only times out."""
            while True:
                await asyncio.sleep(1)
                await jetstream.consumer_info(self._stream, info.name)

        await race(pull(), store(), watch())

    async def _store(self, client: Client, messages: list[Msg], checkpoint: Callable[[], Awaitable[Place]]) -> None:
        cursor = self._core.cursor
        jobs: list[tuple[Job, str | None]] = []
        for message in messages:
            place = Place(message.metadata.sequence.stream, message.metadata.timestamp.timestamp())
            if cursor.is_contradicted_by(place):
                await self._take([], cursor.rewound((await extent_of(client, self._stream)).first.seq))
                raise Interrupted("the stream is not the one that was read, so it is read from its start")
            if place.seq > cursor.place.seq + 1 and (await checkpoint()).is_later_than(cursor.place):
                raise Interrupted("the stream no longer reaches back to this data folder, but a new one would do")
            if place.seq > cursor.place.seq:
                jobs += (found := self._jobs(message, place))
                cursor = cursor if found else cursor.ignoring_order(self._secret.mark)
            cursor = cursor.after(place)
        receipts: defaultdict[str, list[Receipt]] = defaultdict(list)
        for (_, subject), theirs in zip(jobs, await self._take([job for job, _ in jobs], cursor), strict=True):
            if subject:
                receipts[subject] += theirs
        await send_receipts(client, receipts)

    def _jobs(self, message: Msg, place: Place) -> list[tuple[Job, str | None]]:
        """Each with the subject for its receipts. There are none for a forged command."""
        headers = message.headers or {}
        if _COMMAND_HEADER not in headers:
            parcel = Parcel.unpack(message.data, headers, self._stream)
            name = parcel.id or f"{place.seq}@{place.time}"
            return [(Submission(body, f"{name}/{n}"), parcel.receipts_to) for n, body in enumerate(parcel.bodies)]
        if self._secret.has_sealed(_COMMAND_HEADER, message.data, headers[_COMMAND_HEADER]):
            with suppress(msgspec.MsgspecError, ValueError):
                return [((place.seq, msgspec.json.decode(message.data, type=Command)), None)]
        say(f"Message {place.seq} is an order that no worker with this secret gave. It is ignored.")
        return []

    async def _take(self, jobs: list[Job], cursor: Cursor) -> list[list[Receipt]]:
        """Returns once all is on disk, however long the store is unavailable."""
        while True:
            try:
                receipts = await self._backend.call(lambda _: self._core.take(jobs, cursor))
            except (StoreError, Unavailable) as error:
                self._problems.note(f"cannot store: {error}")
                await asyncio.sleep(0.25)
            else:
                self._problems.clear()
                self._moved.set()
                self._moved = asyncio.Event()
                return receipts
