"""The programs of one run: started with a log each, watched while the mission waits, and stopped at the end."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class Programs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._running: dict[str, subprocess.Popen] = {}

    def start(self, name: str, command: Sequence[object], **options: Any) -> subprocess.Popen:
        with (self.folder / f"{name}.log").open("w") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True} | options
            self._running[name] = subprocess.Popen(list(map(str, command)), **options)
        return self._running[name]

    def teamwatch(self, name: str, *arguments: object) -> None:
        self.start(name, [sys.executable, "-m", "teamwatch", *arguments])

    def said(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait_for(self, what: str, condition: Callable[[], Any], seconds: float = 300) -> Any:
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            for name, process in self._running.items():
                if process.poll() is not None:
                    sys.exit(f"{name} stopped with status {process.returncode}:\n{self.said(name)[-2000:]}")
            if time.monotonic() > deadline:
                sys.exit(f"Waited {seconds} s for {what}\nThe logs are in {self.folder}.")
            time.sleep(0.2)
        return value

    def stop(self, *names: str) -> None:
        stopping = [self._running.pop(name) for name in names]
        for process in stopping:
            process.send_signal(signal.SIGINT)
        for process in stopping:
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self._running)
