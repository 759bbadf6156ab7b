"""How far the stream reaches. The client library's own record of that leaves out the times."""

from datetime import datetime
from typing import NamedTuple

import msgspec

from teamwatch.errors import needs
from teamwatch.gateway.connection import Interrupted
from teamwatch.gateway.stream import CROWDED
from teamwatch.scale.cursor import Place

with needs("live"):
    from nats.aio.client import Client


class _State(msgspec.Struct):
    bytes: int
    first_seq: int
    first_ts: datetime
    last_seq: int
    last_ts: datetime


class _Config(msgspec.Struct):
    max_bytes: int = -1


class _Error(msgspec.Struct):
    description: str = ""


class _Info(msgspec.Struct):
    state: _State | None = None
    config: _Config | None = None
    error: _Error | None = None


class Extent(NamedTuple):
    first: Place
    last: Place
    is_crowded: bool


async def extent_of(client: Client, stream: str, patience: float = 5) -> Extent:
    reply = await client.request(f"$JS.API.STREAM.INFO.{stream}", timeout=patience)
    try:
        info = msgspec.json.decode(reply.data, type=_Info)
    except msgspec.MsgspecError as error:
        raise Interrupted(f"JetStream's account of the stream is unreadable: {error}") from None
    if not ((state := info.state) and info.config):
        raise Interrupted(f"JetStream says: {info.error and info.error.description}")
    first, last = Place(state.first_seq, state.first_ts.timestamp()), Place(state.last_seq, state.last_ts.timestamp())
    return Extent(first, last, 0 < CROWDED * info.config.max_bytes <= state.bytes)
