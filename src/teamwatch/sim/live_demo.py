"""Runs the patrol against a real service on loopback, and gives the console its controls."""

import asyncio
import sys
import threading
import time
import webbrowser
from importlib.resources import as_file, files
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.policy import load_policy
from teamwatch.service.access import Access
from teamwatch.service.backend import Backend
from teamwatch.service.core import Core
from teamwatch.service.limits import Limits
from teamwatch.service.server import listen, serve
from teamwatch.service.settings import Settings
from teamwatch.sim.patrol import PARTS, Patrol
from teamwatch.store import Store
from teamwatch.wording import quote, suggest

with needs("live"):
    import uvloop

HOST, TICK = "127.0.0.1", 0.1


class _Order(msgspec.Struct, forbid_unknown_fields=True):
    action: Literal["jam", "release", "restart"]
    vehicle: str = ""


class LiveDemo:
    def __init__(self) -> None:
        self._round, self._turn = 1, asyncio.Lock()
        self._patrol = Patrol("survey-1", time.time())

    async def run(self, backend: Backend) -> None:
        while True:
            async with self._turn:
                await self._send(backend)
            await asyncio.sleep(TICK)

    async def _send(self, backend: Backend) -> None:
        await backend.submit(b"\n".join(map(msgspec.json.encode, self._patrol.advance(time.time()))))

    def state(self) -> dict[str, Any]:
        patrol = self._patrol
        vehicles = [{"name": name, "jammed": name in patrol.jammed, "backlog": patrol.backlog(name)} for name in PARTS]
        return {"vehicles": vehicles, "attacking": patrol.attack_began <= time.time()}

    async def execute(self, order: bytes, backend: Backend) -> None:
        try:
            asked = msgspec.json.decode(order, type=_Order)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise TeamwatchError(f"the demo cannot follow this order: {error}.") from None
        if asked.action == "restart":
            await self._restart(backend)
        elif asked.vehicle not in PARTS:
            raise TeamwatchError(f"there is no vehicle {quote(asked.vehicle)}. {suggest(asked.vehicle, PARTS)}")
        elif asked.action == "jam":
            self._patrol.jam(asked.vehicle, time.time())
        else:
            self._patrol.jammed.discard(asked.vehicle)

    async def _restart(self, backend: Backend) -> None:
        def drop(core: Core, name: str) -> None:
            core.close(name, "the demo starts again")
            core.delete([name])

        async with self._turn:
            old, self._round = self._patrol.mission, self._round + 1
            self._patrol = Patrol(f"survey-{self._round}", time.time())
            await self._send(backend)
            await backend.call(lambda core: drop(core, old))


def run_live(port: int, opens_browser: bool) -> None:
    """Until it is interrupted. With no tokens, the service answers no other site's pages."""
    listener, demo = listen(HOST, port), LiveDemo()
    url = f"http://{HOST}:{listener.getsockname()[1]}/"
    print(f"Open {url} and jam a vehicle.", flush=True)
    print("Ctrl-C ends the demo.", file=sys.stderr)
    if opens_browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    with TemporaryDirectory(prefix="teamwatch-") as data, as_file(files("teamwatch.sim") / "live_policy.yaml") as path:
        core = Core(load_policy(path), Store(data), Settings())
        uvloop.run(serve(core, listener, Access(HOST, {}), Limits(10_000), None, [demo.run], controls=demo))
