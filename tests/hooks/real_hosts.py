"""Starts the real Claude Code, Codex CLI and Gemini CLI in a scratch repository, with a scripted model.

Each gets an empty environment, a scratch home and a made-up key, and never runs as root. As a program, this file
brings up the loopback of a new network namespace and then runs its arguments there.
"""

import fcntl
import json
import os
import re
import select
import shutil
import socket
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

NOBODY = 65534
_SET_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41


class Scratch:
    def __init__(self, folder: Path, programs: Path, model: Any) -> None:
        """`programs` is the folder in which `make hosts` installed them, and teamwatch."""
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these with `make hosts`"
        self.folder, self.home, self.tree, self.model = folder, folder / "home", folder / "repo", model
        self._programs, self.python = programs / "node_modules" / ".bin", programs / "venv" / "bin" / "python"
        provider = f'name = "scripted"\nbase_url = "{model.url}/v1"\nenv_key = "SCRIPTED_KEY"\nwire_api = "responses"'
        self.write(
            self.home / ".codex/config.toml",
            f'model_provider = "scripted"\n[model_providers.scripted]\n{provider}\n'
            f'[projects."{self.tree}"]\ntrust_level = "trusted"\n',
        )
        gemini = {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
        }
        self.write(self.home / ".gemini/settings.json", json.dumps(gemini))
        self.write(self.tree / ".env", "KEY=made-up\n")
        self.write(self.tree / "a.txt", "one\n")
        self.run("git", "init", "--quiet")

    def write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for one in (path, *path.parents) if os.getuid() == 0 else ():
            if one.is_relative_to(self.folder):
                os.chown(one, NOBODY, NOBODY)

    def run(self, *words: object, timeout: float = 90, **variables: str) -> subprocess.CompletedProcess[str]:
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": timeout}
        return subprocess.run(list(map(str, words)), **options, **self._process(variables))

    def _process(self, variables: dict[str, str]) -> dict[str, Any]:
        node = os.path.dirname(shutil.which("node") or "/usr/bin/node")
        own = {"HOME": str(self.home), "PATH": f"{node}:/usr/bin:/bin", "SHELL": "/bin/bash"}
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        return {"cwd": self.tree, "env": own | variables, **user}

    def teamwatch(self, *words: object) -> subprocess.CompletedProcess[str]:
        return self.run(self.python, "-m", "teamwatch", *words)

    def command(self, host: str) -> tuple[list[str], dict[str, str]]:
        """What starts the host, and the variables that point it at the scripted model."""
        if host == "claude-code":
            quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
            variables = {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": self.model.url}
            return [str(self._programs / "claude")], variables | quiet
        if host == "codex":
            return [str(self._programs / "codex")], {"SCRIPTED_KEY": "made-up"}
        variables = {"GEMINI_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        return [str(self._programs / "gemini"), "-m", "gemini-2.5-flash"], variables

    def start(self, host: str, script: dict[str, list[Any]], *flags: str, timeout: float = 90) -> str:
        """Runs TASK_MAIN of the script with nobody at the terminal, and returns what the host printed."""
        self.model.script = script
        words, variables = self.command(host)
        words += ["exec", *flags, "TASK_MAIN"] if host == "codex" else ["-p", "TASK_MAIN", *flags]
        done = self.run(*words, timeout=timeout, **variables)
        return done.stdout + done.stderr

    @contextmanager
    def claude_at_a_terminal(self, script: dict[str, list[Any]], *flags: str) -> Iterator["Terminal"]:
        """As for a user who has been through its first-run questions."""
        answered = {
            "hasCompletedOnboarding": True,
            "bypassPermissionsModeAccepted": True,
            "customApiKeyResponses": {"approved": ["made-up"], "rejected": []},
            "projects": {str(self.tree): {"hasTrustDialogAccepted": True}},
        }
        self.write(self.home / ".claude.json", json.dumps(answered))
        self.model.script = script
        (words, variables), (ours, theirs) = self.command("claude-code"), os.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        options = self._process(variables | {"TERM": "xterm-256color"})
        with subprocess.Popen([*words, "TASK_MAIN", *flags], **streams, **options, start_new_session=True) as process:
            try:
                yield Terminal(ours)
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._bytes = descriptor, b""

    @property
    def shown(self) -> str:
        """Without spaces, for which a program may move the cursor instead."""
        return re.sub(r"\x1b\[[0-9;?<>=]*[A-Za-z]|\s", "", self._bytes.decode(errors="replace"))

    def wait_for(self, text: str, seconds: float = 40) -> None:
        deadline = time.monotonic() + seconds
        while text.replace(" ", "") not in self.shown:
            assert time.monotonic() < deadline, self.shown[-3000:]
            if select.select([self._descriptor], [], [], 0.2)[0]:
                self._bytes += os.read(self._descriptor, 65536)

    def press(self, keys: str) -> None:
        time.sleep(1)  # A prompt ignores keys that come at once.
        os.write(self._descriptor, keys.encode())


if __name__ == "__main__":
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP_AND_RUNNING))
    os.execvp(sys.argv[1], sys.argv[1:])
