"""Real programs on loopback, which a test may kill and start again."""

import random
import socket
import subprocess
import sys
import time
from pathlib import Path

from teamwatch.gateway.brokers import MOSQUITTO, NATS, BrokerSettings, broker_command, write_configs

_handed_out = set()


def free_port():
    """From below the range of outgoing connections, one of which could take the port while its server is down."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def wait_for(condition, what="the condition", deadline=60):
    """Returns the condition's first true value."""
    give_up = time.monotonic() + deadline
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError(f"waited {deadline} s for {what}")
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def teamwatch_command(*arguments):
    return [sys.executable, "-m", "teamwatch", *map(str, arguments)]


class Process:
    """Its output gathers in `log`. With a `port`, `start` waits until that is open."""

    def __init__(self, command, log, port=None, **options):
        self.command, self.log, self.port, self._options = command, Path(log), port, options
        self.popen = None

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, **self._options)
        if wait and self.port:
            wait_for(lambda: not self.is_running or is_listening(self.port), f"{self.log.stem} to listen")
            assert self.is_running, self.output
        return self

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    @property
    def is_running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_to_say(self, text):
        wait_for(lambda: text in self.output or not self.is_running, f"{self.log} to say {text!r}")
        assert text in self.output

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Brokers:
    """Mosquitto and nats-server with the shipped settings. `with brokers:` runs both, `with brokers.mosquitto:` one."""

    def __init__(self, folder, **settings):
        self.settings = BrokerSettings(mqtt_port=free_port(), nats_port=free_port(), **settings)
        write_configs(self.settings, folder)
        mqtt, nats = self.settings.mqtt_port, self.settings.nats_port
        self.mosquitto = Process(broker_command(MOSQUITTO), folder / "mosquitto.log", mqtt, cwd=folder)
        self.nats = Process(broker_command(NATS), folder / "nats.log", nats, cwd=folder)
        self.mqtt_url, self.nats_url = f"mqtt://127.0.0.1:{mqtt}", f"nats://127.0.0.1:{nats}"

    def __enter__(self):
        self.mosquitto.start()
        self.nats.start()
        return self

    def __exit__(self, *_):
        self.mosquitto.kill()
        self.nats.kill()
