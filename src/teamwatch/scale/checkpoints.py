"""Each part's latest copy of its data folder, in a JetStream object store of its own."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.gateway.connection import Interrupted
from teamwatch.gateway.settings import NatsSettings
from teamwatch.logs import ProblemLog
from teamwatch.scale.core import WorkerCore
from teamwatch.scale.cursor import SETTING, Cursor, Place
from teamwatch.scale.division import Division
from teamwatch.scale.extent import Extent, extent_of
from teamwatch.scale.secret import VARIABLE, Secret
from teamwatch.store import StoreError
from teamwatch.store.copies import restore_copy, write_copy

with needs("live"):
    from nats.aio.client import Client
    from nats.errors import Error as NatsError
    from nats.js import api
    from nats.js.errors import APIError, NotFoundError
    from nats.js.object_store import ObjectStore

VERSION = 1
SLOWEST_DOWNLOAD = 100_000
"""Bytes a second. The library waits for ever for a piece that is gone."""
_NAME = "checkpoint"


class _Label(msgspec.Struct):
    place: Place
    lost: str
    digest: str
    seal: str = ""
    version: int = VERSION

    @property
    def content(self) -> bytes:
        return msgspec.json.encode([self.version, self.place, self.lost, self.digest])


class Checkpoints:
    def __init__(self, client: Client, settings: NatsSettings, division: Division, secret: Secret) -> None:
        self._jetstream, self._settings, self._division, self._secret = client.jetstream(), settings, division, secret

    async def _prepare(self, part: int) -> ObjectStore:
        try:
            return await self._jetstream.object_store(self._bucket(part))
        except NotFoundError:
            replicas = (await self._jetstream.stream_info(self._settings.stream)).config.num_replicas or 1
            return await self._jetstream.create_object_store(self._bucket(part), replicas=replicas)

    async def place_of(self, part: int) -> Place:
        """Where a replacement would go on from."""
        found = await self._latest(part)
        return found[1].place if found and self._is_ours(part, found[1]) else Place()

    async def save(self, part: int, folder: Path, cursor: Cursor) -> None:
        """The folder may by now be further than the cursor. What is read again is stored once."""
        bucket = await self._prepare(part)
        await self._drop_broken_uploads(part)
        with TemporaryFile(dir=folder) as packed:
            await asyncio.to_thread(write_copy, folder, packed)
            label = _Label(cursor.place, cursor.lost, await asyncio.to_thread(_digest, packed))
            label.seal = self._secret.seal(self._bucket(part), label.content)
            await bucket.put(_NAME, packed, api.ObjectMeta(description=msgspec.json.encode(label).decode()))

    async def restore(self, part: int, folder: Path) -> Place | None:
        """Into a new folder, if there is a checkpoint."""
        if not (found := await self._latest(part)):
            # A cluster makes a store only while all its nodes are up, as they are likely to be now.
            with suppress(APIError):
                await self._prepare(part)
            return None
        (info, label), bucket = found, await self._prepare(part)
        if label.version != VERSION:
            raise TeamwatchError(f"the checkpoint in {self._bucket(part)} is of a newer teamwatch.")
        if not self._is_ours(part, label):
            raise TeamwatchError(f"the checkpoint in {self._bucket(part)} was not made with this {VARIABLE}.")
        with TemporaryFile(dir=folder) as packed:
            async with asyncio.timeout(30 + (info.size or 0) / SLOWEST_DOWNLOAD):
                await bucket.get(_NAME, packed)
            if _digest(packed) != label.digest:
                raise Interrupted("the checkpoint is not as its label says")
            cursor = Cursor(label.place, label.lost, is_copy=True)
            restore_copy(folder, packed, {SETTING: msgspec.json.encode(cursor).decode()})
        return label.place

    def _bucket(self, part: int) -> str:
        flags = sha256(self._division.flags(part).encode(errors="surrogatepass")).hexdigest()
        return f"{self._settings.stream}-{part}-of-{self._division.count}-{flags[:8]}"

    def _is_ours(self, part: int, label: _Label) -> bool:
        return self._secret.has_sealed(self._bucket(part), label.content, label.seal)

    async def _latest(self, part: int) -> tuple[api.ObjectInfo, _Label] | None:
        try:
            info = await (await self._jetstream.object_store(self._bucket(part))).get_info(_NAME)
            return info, msgspec.json.decode(info.description or "", type=_Label)
        except (NotFoundError, msgspec.MsgspecError):
            return None

    async def _drop_broken_uploads(self, part: int) -> None:
        """A kill leaves pieces that no label names."""
        if found := await self._latest(part):
            bucket = self._bucket(part)
            with suppress(NotFoundError):
                first = await self._jetstream.get_msg(f"OBJ_{bucket}", 1, f"$O.{bucket}.C.{found[0].nuid}", next=True)
                if first.seq and first.seq > 1:
                    await self._jetstream.purge_stream(f"OBJ_{bucket}", seq=first.seq)


def _digest(packed: IO[bytes]) -> str:
    """Leaves the file at its start."""
    file: Any = packed
    file.seek(0)
    digest = file_digest(file, sha256).hexdigest()
    file.seek(0)
    return digest


LOOK_EVERY = 1.0
REST_FACTOR = 20
"""A checkpoint is a whole copy, so the next waits this many times as long as the last one took."""


class Checkpointer:
    """Takes checkpoints, and purges from the stream what every part's checkpoint holds."""

    def __init__(self, core: WorkerCore, stream: str, interval: float, listener: Callable[[str], None]) -> None:
        self._core, self._stream, self._interval = core, stream, interval
        self._problems = ProblemLog("checkpoints", "in order again", listener)
        self._due = time.monotonic() + interval

    async def run(self, client: Client, checkpoints: Checkpoints) -> None:
        while True:
            await asyncio.sleep(min(LOOK_EVERY, max(0.1, self._interval)))
            extent = await extent_of(client, self._stream)
            # A part that cannot take checkpoints can still judge.
            try:
                if extent.is_crowded or time.monotonic() >= self._due:
                    await self._take(checkpoints)
                    self._problems.note(await self._make_room(client, checkpoints, extent) if extent.is_crowded else "")
            except (StoreError, NatsError, OSError) as error:
                self._problems.note(f"cannot take one: {str(error) or 'no answer in time'}")

    async def _take(self, checkpoints: Checkpoints) -> None:
        core, began = self._core, time.monotonic()
        try:
            cursor, kept = core.cursor, await checkpoints.place_of(core.part)
            is_further = cursor.place.is_later_than(kept) or (cursor.place.has_reached(kept) and cursor.place != kept)
            if is_further and not cursor.is_copy:
                await checkpoints.save(core.part, core.store.folder, cursor)
        finally:
            done = time.monotonic()
            self._due = done + max(self._interval, REST_FACTOR * (done - began))

    async def _make_room(self, client: Client, checkpoints: Checkpoints, extent: Extent) -> str:
        """Removes up to the older half. The message at a checkpoint stays, so that a replacement can find its place."""
        keep_from, division = (extent.first.seq + extent.last.seq) // 2 + 1, self._core.division
        for part in division.parts:
            place = await checkpoints.place_of(part)
            if not place.has_reached(extent.first) or place.seq == extent.first.seq:
                return f"the stream is nearly full, and waits for a checkpoint of worker {part}/{division.count}"
            keep_from = min(keep_from, place.seq)
        await client.jetstream().purge_stream(self._stream, seq=keep_from)
        return ""
