"""Runs any number of services on one record for a benchmark, and reads what they and the database have cost."""

import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.gateway.processes import Process, free_port, teamwatch_command
from tests.postgres import PostgresServer

__all__ = ["PostgresServer", "cpu_seconds", "services"]


@contextmanager
def services(policy_text, data, count, *options):
    """Each has its `url`."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (policy := Path(folder, "policy.yaml")).write_text(policy_text)
        started = []
        for port in (free_port() for _ in range(count)):
            command = teamwatch_command("serve", policy, "--data", data, "--port", port, *options)
            started.append(service := stack.enter_context(Process(command, Path(folder, f"{port}.log"), port)))
            service.url = f"http://127.0.0.1:{port}"
        for service in started:
            service.wait_to_say("listening on")
        yield started


def cpu_seconds(process):
    """Of a `Process` and its children, those that have exited included. It needs Linux."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            if process.popen.pid in (int(file.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
