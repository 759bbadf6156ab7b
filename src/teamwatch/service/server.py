"""Puts the service on a socket, and keeps it there until a signal or a fault."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from teamwatch.errors import TeamwatchError, needs
from teamwatch.policy.blocking import notes_for_guard
from teamwatch.service.access import Access
from teamwatch.service.api import Api, Controls
from teamwatch.service.attempts import Attempts
from teamwatch.service.backend import Backend
from teamwatch.service.core import Core
from teamwatch.service.limits import Limits
from teamwatch.service.routes import Routes
from teamwatch.wording import printable

with needs("live"):
    import uvicorn

Task = Callable[[Backend], Awaitable[None]]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Streams of changes never end by themselves, so `serve` takes the signals and ends them."""
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise TeamwatchError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}.") from None
    # Connections inherit it. Without it, each reply waits 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket, has_tls: bool) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if has_tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


async def serve(
    core: Core,
    listener: socket.socket,
    access: Access,
    limits: Limits,
    tls: tuple[str, str] | None,
    tasks: Sequence[Task],
    guard_secret: str | None = None,
    controls: Controls | None = None,
) -> None:
    # Evidence and decisions must get their turns while the core works. A collection stops every thread, so the young
    # generations are kept small, and a full one, which walks every event in memory, is rare.
    sys.setswitchinterval(0.0002)
    gc.freeze()
    gc.set_threshold(2_000, 1, 10_000)
    backend = Backend(core)
    attempts = Attempts(core, backend, access, guard_secret) if core.settings.guard else None
    api = Api(backend)
    routes = Routes(backend, api, access, limits, attempts, controls)
    tasks = [*tasks, lambda _: routes.otlp.sweep(), lambda _: api.run()]
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        routes,
        ws="none",
        date_header=False,
        log_level="warning",
        access_log=False,
        lifespan="off",
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        raise TeamwatchError(f"cannot use {certificate} and {key} for TLS: {error.strerror or error}.") from None
    server, signalled = _Server(config), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    print(f"listening on {address_of(listener, bool(tls))}", file=sys.stderr, flush=True)
    for note in notes_for_guard(core.policy) if core.settings.guard else ():
        print(f"warning: {printable(note)}", file=sys.stderr, flush=True)
    serving = asyncio.ensure_future(server.serve([listener]))
    others = [asyncio.ensure_future(work) for work in (signalled.wait(), *(task(backend) for task in tasks))]
    watched: list[asyncio.Future[Any]] = [serving, backend.stopped, *others]
    done, _ = await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
    for other in others:
        other.cancel()
    server.should_exit = True
    backend.end_streams()
    await asyncio.gather(serving, backend.stopped, *done)
