"""Runs the service for a benchmark, alone or behind the real brokers."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.gateway.processes import free_port

PATHS = ("embedded", "brokers")


def get(url):
    with urlopen(url) as response:
        return json.load(response)


@contextmanager
def running(path, policy_text):
    """Gives the service's URL, the URL that agents send to, and a folder to work in."""
    with tempfile.TemporaryDirectory() as name:
        folder, port, mqtt = Path(name), free_port(), free_port()
        (policy := folder / "policy.yaml").write_text(policy_text)
        command = ["serve"] if path == "embedded" else ["up", "--mqtt-port", mqtt, "--nats-port", free_port()]
        command = [sys.executable, "-m", "teamwatch", *command, policy, "--data", folder / "data", "--port", port]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        try:
            url = f"http://127.0.0.1:{port}"
            while not _is_healthy(url):
                if process.poll() is not None:
                    sys.exit((folder / "log").read_text())
                time.sleep(0.1)
            time.sleep(1)
            yield url, url if path == "embedded" else f"mqtt://127.0.0.1:{mqtt}", folder
        finally:
            process.terminate()
            process.wait()


def _is_healthy(url):
    try:
        return get(f"{url}/healthz")["healthy"]
    except OSError:
        return False
