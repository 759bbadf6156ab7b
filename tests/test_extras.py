"""Each extra is enough for what the manual does with it. All that it would not install is hidden from Python."""

import subprocess
import sys
import tomllib
from functools import cache
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SURVEY = "examples/survey/policy.yaml examples/survey/attack.jsonl"
FLEET = "examples/robots/fleet.yaml examples/robots/three-drones.tlog"
USES = {
    "": f"run('demo'); run('check {SURVEY} --html OUT/page.html --junit OUT/junit.xml')",
    "live": "load('serve gateway up keygen status'); import teamwatch.sim.live_demo;"
    " teamwatch.load_policy('src/teamwatch/sim/live_policy.yaml')",
    "postgres": "load('import_'); import teamwatch.store.postgres",
    "agents": "import teamwatch.integrations.otel",
    "robots": f"run('check {FLEET}'); load('bridge.mavlink'); import teamwatch.bridges.mavlink",
    "ros2": "load('bridge.ros2'); import teamwatch.bridges.ros2",
    "semantic": "run('check examples/robots/orders.yaml')",
    "lab": "load('lab.debate lab.approval lab.injection lab.attack lab.report'); import teamwatch.lab.models.server",
}
PROLOGUE = """\
import importlib.machinery, sys
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda name, *rest: None if name in sys.argv else find(name, *rest)
import teamwatch.cli.app
def run(words): assert teamwatch.cli.app.run(words.split()) in (0, 1)
def load(names): [importlib.import_module(f"teamwatch.cli.{name}") for name in names.split()]
"""


def installed_by(wanted, found):
    name = canonicalize_name(wanted.name)
    for extra in ("", *wanted.extras):
        if (name, extra) not in found:
            found.add((name, extra))
            own = PROJECT["optional-dependencies"].get(extra, PROJECT["dependencies"])
            for needed in map(Requirement, own if name == "teamwatch" else metadata.requires(name) or ()):
                if not needed.marker or needed.marker.evaluate({"extra": extra}):
                    installed_by(needed, found)
    return found


@cache
def owners():
    return {module: set(map(canonicalize_name, names)) for module, names in metadata.packages_distributions().items()}


def run_with(extra, code):
    kept = {name for name, _ in installed_by(Requirement(f"teamwatch[{extra}]"), set())}
    hidden = [module for module, names in owners().items() if not names & kept and module.isidentifier()]
    return subprocess.run([sys.executable, "-c", PROLOGUE + code, *hidden], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("extra", USES)
def test_an_extra_is_enough_alone(extra, tmp_path):
    done = run_with(extra, USES[extra].replace("OUT", str(tmp_path)))
    assert done.returncode == 0, done.stderr


def test_a_missing_extra_is_named():
    assert "pip install '.[robots]'" in run_with("live", USES["robots"]).stderr
