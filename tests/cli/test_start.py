"""Ctrl-C before the command has begun its work."""

import subprocess
import sys

import pytest

INTERRUPTS_AN_IMPORT = """
import os, runpy, signal, sys

def on_import(name, details, wanted=sys.argv.pop()):
    if name == "import" and details[0] == wanted:
        os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(on_import)
sys.argv[1:] = ["check", "policy.yaml"]
runpy.run_module("teamwatch", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["teamwatch.errors", "argparse", "msgspec", "teamwatch.policy", "teamwatch.engine"])
def test_ctrl_c_during_an_import_is_quiet(module):
    done = subprocess.run([sys.executable, "-c", INTERRUPTS_AN_IMPORT, module], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_nothing_else_is_loaded_before_ctrl_c_can_be_handled():
    code = "import sys; before = set(sys.modules); import teamwatch.cli; print(*sorted(sys.modules.keys() - before))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "teamwatch teamwatch.cli\n"


def test_every_public_name_loads():
    import teamwatch

    assert [getattr(teamwatch, name).__name__ for name in teamwatch.__all__] == teamwatch.__all__
