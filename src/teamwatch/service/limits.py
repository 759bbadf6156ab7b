"""Bounds on what senders may make the service hold and do."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from teamwatch.errors import needs
from teamwatch.fabric.wire import LARGEST_BODY
from teamwatch.service.access import Denied

with needs("live"):
    from starlette.requests import Request

MOST_LINES = 200_000
MOST_BYTES_WAITING = 8 * LARGEST_BODY


class Limits:
    def __init__(self, most_per_second: float) -> None:
        self.bytes_waiting = 0
        self._rate = self._credit = most_per_second
        self._credited_at = time.monotonic()

    @asynccontextmanager
    async def body(self, request: Request, encodings: tuple[str, ...] = ()) -> AsyncIterator[bytes]:
        """It counts as waiting until the block ends. The caller unpacks the `encodings` that it allows."""
        chunks, size = [], 0
        too_large = Denied(413, f"a body holds at most {LARGEST_BODY // 2**20} MiB and {MOST_LINES:,} lines.")
        if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
            raise too_large
        if request.headers.get("content-encoding", "identity") not in ("identity", *encodings):
            raise Denied(
                415, " ".join(["a body is sent without compression", *(f"or with {e}" for e in encodings)]) + "."
            )
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size, self.bytes_waiting = size + len(chunk), self.bytes_waiting + len(chunk)
                if size > LARGEST_BODY:
                    raise too_large
                if self.bytes_waiting > MOST_BYTES_WAITING:
                    raise Denied(429, "too much is waiting to be stored. Send it again shortly.")
            body = b"".join(chunks)
            if body.count(b"\n") > MOST_LINES:
                raise too_large
            yield body
        finally:
            self.bytes_waiting -= size

    def spend(self, lines: int) -> None:
        """A body may overdraw the credit, so that one larger than a second's worth can pass."""
        now = time.monotonic()
        self._credit, self._credited_at = min(self._rate, self._credit + (now - self._credited_at) * self._rate), now
        if self._credit <= 0:
            raise Denied(
                429, f"more than {self._rate:,.0f} lines a second, which is --max-rate. Send it again shortly."
            )
        self._credit -= lines
