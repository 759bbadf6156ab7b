"""Carries lines between this process's own input and output and a server: a child process, or one at a URL."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.mcp.http import HttpServer
from teamwatch.integrations.mcp.relay import Relay, Write
from teamwatch.wording import quote

GRACE = 5.0
"""Seconds for the server to leave: after its input closes, and again after SIGTERM."""


MakeRelay = Callable[[Write, Write], Relay]
"""From the ways to the server and to the client."""


def run_http_proxy(make_relay: MakeRelay, server: HttpServer) -> int:
    """Ends when the client's lines do, or with status 1 when the server has dropped the session."""
    relay = make_relay(server.send, _writer(sys.stdout.buffer))
    endings: SimpleQueue[int | Exception] = SimpleQueue()
    server.connect(relay.from_server, relay.catalogue.known, lambda: endings.put(1))
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: endings.put(128 + received))

    def carry() -> None:
        faults = _read_client(relay)
        server.wait(GRACE)
        endings.put(faults[0] if faults else 0)

    threading.Thread(target=carry, daemon=True).start()
    ending = endings.get()
    relay.close()
    server.close()
    if isinstance(ending, Exception):
        raise ending
    return ending


def run_proxy(make_relay: MakeRelay, command: Sequence[str]) -> int:
    """Returns the server's exit status."""
    # With the guard's tokens, a tool could write its own record.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TEAMWATCH_")}
    try:
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    except OSError as error:
        raise TeamwatchError(f"cannot start {quote(command[0])}: {error.strerror}.") from None
    assert server.stdin
    assert server.stdout
    relay = make_relay(_writer(server.stdin), _writer(sys.stdout.buffer))
    faults: list[Exception] = []
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        # An exception could fall between a result and its record. The server's exit ends the proxy in good order.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, partial(_on_signal, server, relay))
    threading.Thread(target=_carry_requests, args=(relay, server, faults), daemon=True).start()
    try:
        for line in server.stdout:
            relay.from_server(line)
    finally:
        relay.close()
        _stop(server)
    if faults:
        raise faults[0]
    return server.returncode if server.returncode >= 0 else 128 - server.returncode


def _carry_requests(relay: Relay, server: "subprocess.Popen[bytes]", faults: list[Exception]) -> None:
    faults += _read_client(relay)
    _stop(server)


def _read_client(relay: Relay) -> list[Exception]:
    try:
        # Not sys.stdin, whose lock Python needs at exit while this thread may still be reading.
        with open(sys.stdin.fileno(), "rb", closefd=False) as client:
            for line in client:
                relay.from_client(line)
    except Exception as error:
        return [error]
    return []


def _on_signal(server: "subprocess.Popen[bytes]", relay: Relay, *_: object) -> None:
    """Whoever sent it may kill this process next, so the calls get their results first."""

    def stop() -> None:
        relay.close()
        server.terminate()
        _stop(server)

    threading.Thread(target=stop, daemon=True).start()


def _stop(server: "subprocess.Popen[bytes]") -> None:
    assert server.stdin
    with suppress(OSError):
        server.stdin.close()
    for insist in (server.terminate, server.kill):
        try:
            server.wait(GRACE)
        except subprocess.TimeoutExpired:
            insist()
    server.wait()


def _writer(stream: IO[bytes]) -> Write:
    lock = threading.Lock()

    def write(line: bytes) -> None:
        # When either side has gone, the proxy ends as that side's lines do.
        with lock, suppress(OSError, ValueError):
            stream.write(line + b"\n")
            stream.flush()

    return write
