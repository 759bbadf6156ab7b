"""Staying connected to NATS. Each connection starts afresh, since the server may have lost anything meanwhile."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from itertools import cycle
from typing import Any, NoReturn

from teamwatch.errors import needs
from teamwatch.gateway.settings import NatsSettings
from teamwatch.logs import ProblemLog

with needs("live"):
    from nats.aio.client import Client
    from nats.errors import Error as NatsError
    from nats.js.errors import APIError, NoStreamResponseError, ServiceUnavailableError

SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 1.0

Work = Coroutine[Any, Any, object]


class Interrupted(Exception):
    """This connection is of no more use, for the reason given."""


async def stay_connected(settings: NatsSettings, work: Callable[[Client], Work], problems: ProblemLog) -> NoReturn:
    """Runs `work` on one connection after another, until cancelled. Those to a cluster go to each node in turn."""
    pause, nodes = SHORTEST_PAUSE, cycle(settings.url.split(","))
    while True:
        began = time.monotonic()
        try:
            await _connect_and(work, next(nodes), settings)
        except (Interrupted, NatsError, OSError) as error:
            problems.note(f"{_cause(error)}; trying again")
        pause = SHORTEST_PAUSE if time.monotonic() - began > LONGEST_PAUSE else min(1.5 * pause, LONGEST_PAUSE)
        await asyncio.sleep(pause)


async def race(*works: Work) -> None:
    """Runs them until one ends or raises."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # Python 3.11's wait_for, which nats-py uses, swallows a cancellation that comes together with its result.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=0.1)
        await asyncio.gather(*tasks, return_exceptions=True)


async def _connect_and(work: Callable[[Client], Work], node: str, settings: NatsSettings) -> None:
    client, closed = Client(), asyncio.Event()
    errors: list[Exception] = []

    async def on_error(error: Exception) -> None:
        errors[:] = [error]

    async def on_close() -> None:
        closed.set()

    async def watch() -> None:
        await closed.wait()
        raise Interrupted("the connection is lost")

    try:
        try:
            await client.connect(
                node,
                user=settings.user,
                password=settings.password,
                token=settings.token,
                tls=settings.tls,
                error_cb=on_error,
                closed_cb=on_close,
                connect_timeout=10,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
            )
        except NatsError as error:
            raise Interrupted(f"cannot connect: {_cause(errors[0] if errors else error)}") from None
        await race(watch(), work(client))
    finally:
        # nats-py asserts that a client which is closed had connected.
        with suppress(NatsError, OSError, AssertionError):
            async with asyncio.timeout(1):
                await client.close()


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, NoStreamResponseError):
        return "the stream is gone"
    if isinstance(error, ServiceUnavailableError) and not error.description:
        return "JetStream does not answer; is it enabled?"
    if isinstance(error, APIError):
        return f"JetStream says: {error.description}"
    return str(error).removeprefix("nats: ") or type(error).__name__
