"""Headless Gazebo, with each vehicle's GNSS fixes and acts published as ROS 2 topics."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import Template
from programs import Programs
from ros_node import Collect, NavSatFix, Node, String, UInt32, fix, is_heard

HERE = Path(__file__).resolve().parent
Goal = tuple[float, float, float]
"""Metres east, north and up."""
ACTS = {"collect": Collect, "transmit": UInt32, "surveyed": UInt32, "valve": String, "authorize": String}


class Simulation:
    def __init__(self, starts: dict[str, tuple[float, float]], domain: int) -> None:
        self._starts, self._node = starts, Node(domain)
        kinds = {"fix": NavSatFix, **ACTS}
        self._topics = {
            name: {topic: self._node.publisher(f"/{name}/{topic}", kind) for topic, kind in kinds.items()}
            for name in starts
        }
        self._placed: set[str] = set()
        self.under_way: set[str] = set()

    @property
    def followed(self) -> list[bool]:
        """For each topic, whether a bridge listens to it."""
        return [is_heard(publisher) for own in self._topics.values() for publisher in own.values()]

    @contextmanager
    def running(self, prefix: Path, programs: Programs) -> Iterator[None]:
        """A new world, with every vehicle at its start. `prefix` is the conda environment that holds Gazebo."""
        self._placed.clear()
        world = programs.folder / "world.sdf"
        world.write_text(Template((HERE / "world.sdf.j2").read_text()).render(starts=self._starts))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        environment |= {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}", "HOME": str(programs.folder)}
        environment |= {"GZ_IP": "127.0.0.1", "GZ_PARTITION": f"teamwatch-{os.getpid()}"}
        programs.start("gazebo", [prefix / "bin" / "gz", "sim", "-s", "-r", world], env=environment)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [prefix / "bin" / "python", HERE / "pilot.py", *self._starts]
        self._pilot = programs.start("pilot", command, env=environment, **pipes)
        threading.Thread(target=self._listen, daemon=True).start()
        programs.wait_for("Gazebo's first fixes", lambda: self._placed == self._starts.keys())
        yield
        programs.stop("pilot", "gazebo")

    def send(self, paths: dict[str, list[Goal]]) -> None:
        for name, path in paths.items():
            if path:
                self.under_way.add(name)
                print(json.dumps({"vehicle": name, "path": path}), file=self._pilot.stdin, flush=True)

    def report(self, vehicle: str, kind: str, fields: dict[str, Any]) -> None:
        """Publishes an act. Crossings of a zone have no topic, since the fixes show them."""
        if kind in ACTS:
            self._topics[vehicle][kind].write(ACTS[kind](*fields.values()))

    def _listen(self) -> None:
        for line in map(json.loads, self._pilot.stdout):
            if "fix" in line:
                self._topics[line["vehicle"]]["fix"].write(fix(*line["fix"], stamp=line["time"]))
                self._placed.add(line["vehicle"])
            else:
                self.under_way.discard(line["vehicle"])
