"""What gateways and services agree on in JetStream: the stream, its subjects, and the layout of a message."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from teamwatch.errors import needs
from teamwatch.gateway.settings import NatsSettings
from teamwatch.logs import say
from teamwatch.wording import quote

with needs("live"):
    from nats.js import JetStreamContext, api
    from nats.js.errors import NotFoundError

with needs("live"):
    from nats.js import JetStreamContext, api

Channel = Literal["urgent", "up"]
CHANNELS: tuple[Channel, ...] = ("urgent", "up")
"""Each has its own queue at every hop, so that a verdict never waits behind a backlog of events."""

DUPLICATE_WINDOW = 120
MOST_BODIES = 500
"""In one message. It bounds the header that lists their sizes."""

_ID, _SIZES, _RECEIPTS = "Nats-Msg-Id", "Teamwatch-Sizes", "Teamwatch-Receipts"
CROWDED = 0.75


@dataclass(frozen=True)
class Parcel:
    """Several senders' bodies in one message. Their sizes travel too, so that a broken one cannot run into the next."""

    id: str | None
    bodies: list[bytes]
    receipts_to: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        sizes = ",".join(str(len(body)) for body in self.bodies)
        return {
            name: value for name, value in ((_ID, self.id), (_SIZES, sizes), (_RECEIPTS, self.receipts_to)) if value
        }

    @classmethod
    def unpack(cls, data: bytes, headers: Mapping[str, str], stream: str) -> "Parcel":
        """A message without our headers, as another program may publish, is one body."""
        listed = headers.get(_SIZES, "")
        edges = [0, *accumulate(map(int, listed.split(",")))] if re.fullmatch(r"\d{1,9}(,\d{1,9})*", listed) else [0]
        if edges[-1] != len(data) or len(edges) > MOST_BODIES + 1:
            edges = [0, len(data)]
        # Or a publisher could have the service write to any subject, JetStream's own API among them.
        subject = headers.get(_RECEIPTS, "")
        is_for_receipts = re.fullmatch(rf"{stream}\.receipts\.[A-Za-z0-9_-]{{1,64}}", subject)
        return cls(headers.get(_ID), [data[a:b] for a, b in pairwise(edges)], subject if is_for_receipts else None)


def channel_subject(stream: str, channel: Channel) -> str:
    return f"{stream}.{channel}"


def receipts_subject(stream: str, gateway_id: str) -> str:
    return f"{stream}.receipts.{gateway_id}"


async def ensure_stream(jetstream: JetStreamContext, settings: NatsSettings) -> None:
    try:
        await jetstream.stream_info(settings.stream)
    except NotFoundError:
        # No limit of age, and a full stream refuses: only the service, which knows what it has stored, trims it.
        await jetstream.add_stream(
            name=settings.stream,
            subjects=[channel_subject(settings.stream, channel) for channel in CHANNELS],
            storage=api.StorageType.FILE,
            retention=api.RetentionPolicy.LIMITS,
            discard=api.DiscardPolicy.NEW,
            max_bytes=settings.stream_bytes,
            num_replicas=settings.replicas,
            duplicate_window=DUPLICATE_WINDOW,
        )


async def trim_stream(jetstream: JetStreamContext, stream: str, own: Mapping[Channel, api.ConsumerInfo]) -> None:
    """A full stream refuses messages. This removes its older half, or as much as `own` consumers have acknowledged."""
    info = await jetstream.stream_info(stream)
    limit, state = info.config.max_bytes or -1, info.state
    if limit < 0 or state.bytes < CROWDED * limit:
        return
    everyone = await jetstream.consumers_info(stream)
    for channel, consumer in own.items():
        subject = channel_subject(stream, channel)
        last = min(acknowledged(consumer), (state.first_seq + state.last_seq) // 2)
        if last < state.first_seq:
            continue
        # Waiting for a stalled consumer would let it stop the whole path.
        for other in everyone:
            is_behind = acknowledged(other) < last and (other.num_pending or other.num_ack_pending)
            if is_behind and other.config.filter_subject == subject:
                say(f"The stream is nearly full. The consumer {quote(other.name)} lags, and loses its oldest messages.")
        await jetstream.purge_stream(stream, seq=last + 1, subject=subject)


def acknowledged(consumer: api.ConsumerInfo) -> int:
    return consumer.ack_floor.stream_seq if consumer.ack_floor else 0
