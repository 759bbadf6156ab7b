import os
import signal
from contextlib import closing, suppress

import teamwatch
from teamwatch.guard.local import LocalGuard
from tests.support import ROOT

TEMPLATE = (ROOT / "src/teamwatch/templates/coding.yaml").read_text()
HOSTS = ("claude-code", "codex", "gemini")
RECORDED = ROOT / "tests/hooks/recorded"
STOP_AND_NOTICE = """
version: 1
coding:
rules:
  told: {about: Prefer printf., mode: alert, notice: true, when: run, deny: program == "echo"}
  ended: {mode: stop, when: run, deny: program == "uname"}
"""


def lines_in(data, policy=TEMPLATE):
    with closing(LocalGuard(teamwatch.parse_policy(policy), data)) as guard:
        return list(guard.lines(None))


def residents_of(data):
    return [int(text) for file in data.glob("hook/*.pid") if (text := file.read_text())]


def end_residents(data):
    """Only if the id is still that of this folder's resident."""
    for process in residents_of(data):
        with suppress(OSError), open(f"/proc/{process}/cmdline", "rb") as words:
            if os.fsencode(data) in words.read().split(b"\0"):
                os.kill(process, signal.SIGKILL)
