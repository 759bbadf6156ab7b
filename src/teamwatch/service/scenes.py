"""Asks the follower for scenes. It is started for the first viewer, and stopped when nobody has looked for a while."""

import asyncio
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from math import inf

import msgspec

from teamwatch.service.backend import Backend, Unavailable
from teamwatch.service.core import Core
from teamwatch.service.errors import NoSuchMission
from teamwatch.service.follower import Request

LINGER = 60.0


class Scenes:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, asyncio.Lock()
        self._process: Process | None = None
        self._last_used = -inf
        self._drawing: dict[str | None, asyncio.Task[bytes]] = {}

    async def of(self, mission: str | None) -> bytes:
        """Viewers of one mission share a drawing, and one who leaves does not break it off."""
        if mission not in self._drawing:
            self._drawing[mission] = asyncio.create_task(self._draw(mission))
            self._drawing[mission].add_done_callback(lambda _: self._drawing.pop(mission))
        return await asyncio.shield(self._drawing[mission])

    async def stop_when_idle(self) -> None:
        """Runs as long as the service."""
        try:
            while True:
                await asyncio.sleep(LINGER / 10)
                if not self._drawing and time.monotonic() - self._last_used > LINGER:
                    self._stop()
        finally:
            self._stop()

    async def _draw(self, mission: str | None) -> bytes:
        async with self._lock:
            request = await self._backend.call(lambda core: _request(core, mission))
            try:
                return await self._exchange(request)
            except (OSError, ValueError, EOFError):
                self._stop()
                raise Unavailable("the mission could not be drawn. The service's log may say why.") from None
            finally:
                self._last_used = time.monotonic()

    async def _exchange(self, request: Request) -> bytes:
        if self._process is None or self._process.returncode is not None:
            # In a session of its own, Ctrl-C at the terminal does not reach it.
            command = sys.executable, "-P", "-m", "teamwatch.service.follower"
            self._process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, start_new_session=True
            )
            assert self._process.stdin
            self._process.stdin.write(msgspec.json.encode(str(self._backend.address)) + b"\n")
        asking, answering = self._process.stdin, self._process.stdout
        assert asking
        assert answering
        asking.write(msgspec.json.encode(request) + b"\n")
        await asking.drain()
        return await answering.readexactly(int(await answering.readline()))

    def _stop(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
        self._process = None


def _request(core: Core, mission: str | None) -> Request:
    # Before any evidence, the unnamed mission stands in.
    if mission is not None and mission not in core.missions:
        raise NoSuchMission(mission)
    policy, horizon = core.policy, None if core.settings.horizon == inf else core.settings.horizon
    request = Request(mission, core.now(), policy.text, policy.file, horizon, core.deletions)
    request.other_rules = core.across.reports(mission, core.now()) if core.across else {}
    return request
