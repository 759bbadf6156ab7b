import json
import os
import subprocess
import sys
from itertools import count

import pytest

from teamwatch.integrations.hooks import settings
from teamwatch.integrations.hooks.hosts import HOSTS
from teamwatch.integrations.hooks.judge import Judge
from tests.hooks.support import TEMPLATE, end_residents


class Project:
    """A scratch repository and home. Commands in its payloads are only text."""

    def __init__(self, folder):
        self.folder, self.tree, self.home, self.data = folder, folder / "repo", folder / "home", folder / "data"
        (self.tree / ".git").mkdir(parents=True)
        self.home.mkdir()
        self.policy, self._ids = self.tree / "teamwatch.yaml", count(1)
        self.policy.write_text(TEMPLATE)
        self.judge = Judge(str(self.data))

    def payload(self, command="ls", **more):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"toolu_{next(self._ids)}"}
        where = {"session_id": "s", "cwd": str(self.tree), "permission_mode": "default"}
        return {"hook_event_name": "PreToolUse", **where, **call, **more}

    def answer(self, payload, host="claude-code", **variables):
        """From a judge in this process."""
        given = {"HOME": str(self.home), "CLAUDE_CODE_SESSION_ATTENDED": "1"} | variables
        said = self.judge.answer(host, str(self.policy), str(self.tree), given, json.dumps(payload).encode())
        return json.loads(said or "{}")

    def after(self, payload, stdout="", **response):
        return self.answer(
            payload | {"hook_event_name": "PostToolUse", "tool_response": {"stdout": stdout, **response}}
        )

    def install(self, host="claude-code"):
        settings.install(HOSTS[host], self.tree, self.policy, self.data)
        written = json.loads((self.tree / HOSTS[host].settings).read_text())
        return written["hooks"][HOSTS[host].before][-1]["hooks"][0]["command"]

    def run(self, words, payload="", **variables):
        text = payload if isinstance(payload, str) else json.dumps(payload)
        own = {"HOME": str(self.home), "PATH": os.defpath, "TEAMWATCH_HOOK_IDLE": "60"} | variables
        return subprocess.run(words, input=text, cwd=self.tree, env=own, capture_output=True, text=True, timeout=100)

    def hook(self, command, payload, **variables):
        return self.run(["sh", "-c", command], payload, **variables)

    def teamwatch(self, *words, payload="", **variables):
        return self.run([sys.executable, "-m", "teamwatch", *map(str, words)], payload, **variables)


@pytest.fixture
def project(tmp_path):
    yield (made := Project(tmp_path.resolve()))
    made.judge.close()
    end_residents(made.data)
