"""A TCP relay on loopback: a link that can be cut, jammed and delayed."""

import asyncio
import threading
from contextlib import suppress

from tests.gateway.processes import free_port


class Relay:
    """Connect to `port` instead of `target`. Set `delay`, in seconds each way, at any time."""

    def __init__(self, target):
        self.port, self.target, self.delay = free_port(), target, 0.0
        self._is_cut = self._is_jammed = False
        self._writers = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._join, "127.0.0.1", self.port))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def cut(self):
        """Resets every connection, losing what is under way, and each new one."""
        self._is_cut = True
        self._call(self._reset())

    def jam(self):
        """Swallows every byte, and neither end is told."""
        self._is_jammed = True

    def restore(self):
        if self._is_jammed:
            # A stream that has lost bytes cannot go on.
            self._call(self._reset())
        self._is_cut = self._is_jammed = False
        self.delay = 0.0

    def close(self):
        self._call(self._shut())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _call(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _reset(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _shut(self):
        self._server.close()
        self._is_cut = True
        await self._reset()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _join(self, near_reader, near_writer):
        writers = [near_writer]
        self._writers.add(near_writer)
        with suppress(OSError):
            if not self._is_cut:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
                writers.append(far_writer)
                self._writers.add(far_writer)
                await asyncio.gather(self._carry(near_reader, far_writer), self._carry(far_reader, near_writer))
        for writer in writers:
            writer.transport.abort()
            self._writers.discard(writer)

    async def _carry(self, reader, writer):
        under_way = asyncio.Queue()

        async def deliver():
            while chunk := await under_way.get():
                due, data = chunk
                await asyncio.sleep(due - self._loop.time())
                if not self._is_jammed and not writer.is_closing():
                    writer.write(data)
            writer.close()

        delivery = asyncio.create_task(deliver())
        with suppress(OSError):
            while data := await reader.read(2**16):
                under_way.put_nowait((self._loop.time() + self.delay, data))
        under_way.put_nowait(None)
        await delivery
