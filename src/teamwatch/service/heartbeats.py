"""The guard's requests for a heartbeat, on their way to the agents."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from teamwatch.fabric.bodies import Sender
from teamwatch.fabric.wire import Receipt

LONGEST_WAIT = 25.0


class HeartbeatRequests:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Sender, set[asyncio.Future[float | None]]] = defaultdict(set)
        self.relays: set[Callable[[Receipt], None]] = set()
        """Each passes a request on to the agents behind a broker."""

    def send(self, mission: str | None, agents: list[str], after: float) -> None:
        """From any thread. One that finds nobody listening is lost, and the guard asks again."""
        for agent in agents:
            self._loop.call_soon_threadsafe(self._pass_on, Receipt(agent, mission, beat_after=after))

    async def wait(self, sender: Sender) -> float | None:
        future = self._loop.create_future()
        self._waiting[sender].add(future)
        try:
            with suppress(TimeoutError):
                after: float | None = await asyncio.wait_for(future, LONGEST_WAIT)
                return after
            return None
        finally:
            self._waiting[sender].discard(future)
            if not self._waiting[sender]:
                del self._waiting[sender]

    def close(self) -> None:
        for mission, agent in list(self._waiting):
            self._pass_on(Receipt(agent, mission))

    def _pass_on(self, receipt: Receipt) -> None:
        for future in self._waiting.get((receipt.mission, receipt.agent), ()):
            if not future.done():
                future.set_result(receipt.beat_after)
        for relay in self.relays if receipt.beat_after else ():
            relay(receipt)
