"""Running several programs as one: each is started again if it dies, and all stop together."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.logs import say
from teamwatch.paths import open_private

MOST_EXITS, EXITS_WITHIN = 3, 60
TIME_TO_START, TIME_TO_STOP = 60, 10


@dataclass
class Child:
    name: str
    command: Sequence[str]
    listens: tuple[str, int] | None = None
    folder: Path | None = None
    log: Path | None = None
    """Without one, it shares our terminal."""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    process: subprocess.Popen[bytes] = field(init=False)
    exits: list[float] = field(init=False, default_factory=list)

    def start(self) -> None:
        with ExitStack() as stack:
            log = stack.enter_context(open(self.log, "ab", opener=open_private)) if self.log else None
            # In a session of its own, so that Ctrl-C reaches us alone and we stop them in order.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={**os.environ, **self.environment},
                start_new_session=True,
                # A broker chooses the modes of its own files, and JetStream's hold evidence.
                umask=0o077,
            )
        say(f"Started {self.name}, process {self.process.pid}.")

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(TIME_TO_STOP)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def exit_message(self) -> str:
        status = self.process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"{self.name} {how}" + (f" (see {self.log})" if self.log else "")


def supervise(children: Sequence[Child], on_ready: Callable[[], None]) -> None:
    """Starts them in order, and returns on SIGINT, SIGTERM or SIGHUP once all have stopped."""
    for child in children:
        if child.listens:
            _require_free(child.name, *child.listens)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP is to stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as started:
        for child in children:
            child.start()
            started.callback(child.stop)
            _await_port(child, stopping)
            if stopping.is_set():
                return
        on_ready()
        while not stopping.is_set():
            for child in children:
                if child.process.poll() is not None:
                    _restart(child)
            time.sleep(0.2)


def _restart(child: Child) -> None:
    now = time.monotonic()
    child.exits = [*(exit_time for exit_time in child.exits if now - exit_time < EXITS_WITHIN), now]
    if len(child.exits) >= MOST_EXITS:
        raise TeamwatchError(f"{child.exit_message()}. That is {MOST_EXITS} times in a minute, so all is stopped.")
    say(f"{child.exit_message()}; starting it again.")
    child.start()


def _await_port(child: Child, stopping: threading.Event) -> None:
    give_up = time.monotonic() + TIME_TO_START
    while child.listens and not stopping.is_set():
        if child.process.poll() is not None:
            raise TeamwatchError(f"{child.exit_message()} as it started, so all is stopped.")
        try:
            socket.create_connection(child.listens, timeout=1).close()
            return
        except OSError:
            if time.monotonic() > give_up:
                say(f"{child.name} is not listening yet; going on without it.")
                return
            time.sleep(0.05)


def _require_free(name: str, host: str, port: int) -> None:
    """The port must be free, or another program's answer on it would be taken for the child's."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise TeamwatchError(f"{name} cannot listen on {host}, port {port}: {cause}. --help lists the ports.") from None
