"""A real PostgreSQL server on loopback, which a test may stop, kill and start again."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

from tests.gateway.processes import Process, free_port, wait_for

# PostgreSQL refuses to run as root.
_AS_USER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.getuid() == 0 else {}


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH. None if they are not installed."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    return Path(found[-1]).parent if found else None


class PostgresServer:
    """`with PostgresServer() as server:` and then `server.new_database()` for each URL."""

    def __init__(self, durable=True):
        """Unless `durable`, it does not wait for the disk, which only a power cut would show."""
        self.folder, self.port, self._numbers = Path(tempfile.mkdtemp(prefix="teamwatch-pg-")), free_port(), count(1)
        if _AS_USER:
            shutil.chown(self.folder, _AS_USER["user"])
        data, options = self.folder / "data", {"cwd": self.folder, **_AS_USER}
        initdb = [programs() / "initdb", "-D", data, "-U", "teamwatch", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--locale", "C"], check=True, capture_output=True, **options)
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"fsync={'on' if durable else 'off'}"]
        command = [programs() / "postgres", "-D", data, "-p", str(self.port), *(f"--{one}" for one in settings)]
        self.process = Process(command, self.folder / "postgres.log", **options)

    def url(self, database="postgres"):
        return f"postgresql://teamwatch@127.0.0.1:{self.port}/{database}"

    def run(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_database(self):
        self.run(f"CREATE DATABASE {(name := f'record{next(self._numbers)}')}")
        return self.url(name)

    def start(self):
        def is_ready():
            # It will not start until the last of a killed server's processes has gone.
            if not self.process.is_running:
                self.process.start()
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")

        wait_for(is_ready, "PostgreSQL to take connections")
        return self

    def stop(self):
        """As `pg_ctl stop` does."""
        self._end(signal.SIGINT)

    def crash(self):
        """Every process quits at once, and the next start recovers from the write-ahead log."""
        self._end(signal.SIGQUIT)

    def _end(self, number):
        if self.process.is_running:
            self.process.popen.send_signal(number)
            self.process.popen.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder, ignore_errors=True)
