"""Takes checkpoints, and makes room in the stream of what every part's checkpoint holds."""

import asyncio
import time
from collections.abc import Callable

from teamwatch.errors import needs
from teamwatch.logs import ProblemLog
from teamwatch.scale.checkpoints import Checkpoints
from teamwatch.scale.core import WorkerCore
from teamwatch.scale.extent import Extent, extent_of
from teamwatch.store import StoreError

with needs("live"):
    from nats.aio.client import Client
    from nats.errors import Error as NatsError

LOOK_EVERY = 1.0
REST_FACTOR = 20
"""A checkpoint is a whole copy, so the next waits this many times as long as the last one took."""


class Keeper:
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
