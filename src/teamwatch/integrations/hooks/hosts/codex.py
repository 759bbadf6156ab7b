"""Codex CLI's hooks.

It runs the call if the answer has anything that it does not support, which includes asking and ending the run. Its
payloads lack a sub-agent's path and a command's exit code, so those are taken from the log that they name.
"""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.hooks.hosts.protocol import (
    Hook,
    Host,
    Json,
    StageOf,
    Variables,
    first_record,
    is_within,
    last_records,
    path,
)
from teamwatch.readers.chat.coding.codex import agent_at
from teamwatch.readers.chat.coding.threads import sub_agent
from teamwatch.readers.usage import dig

_AS_LOGGED = {"Bash": ("exec_command", "cmd"), "apply_patch": ("apply_patch", "input")}
"""The name of the tool, and of what the payload calls `command`."""
_NAMESPACE = re.compile(r"^(collaboration|multi_agent_v\d+)")
_LOG_LAG = 1.0


class Codex(Host):
    name, title, settings = "codex", "Codex CLI", ".codex/hooks.json"
    before, after = "PreToolUse", ("PostToolUse",)
    after_install = (
        "Codex skips a hook, and lets every call run, until you trust it. Start codex in this project, trust the"
        " folder, and trust both hooks under /hooks. Do so again whenever the command changes."
    )

    def __init__(self) -> None:
        self._threads: dict[str, tuple[str | None, str | None]] = {}

    def read(self, payload: Json, variables: Variables, stage_of: StageOf) -> Hook:
        hook = super().read(payload, variables, stage_of)
        hook.id, hook.tool = self.text(payload, "tool_use_id"), _NAMESPACE.sub("", hook.tool)
        if hook.tool in _AS_LOGGED and isinstance(hook.args, dict):
            hook.tool, key = _AS_LOGGED[hook.tool]
            hook.args = {key if name == "command" else name: value for name, value in hook.args.items()}
        hook.start, agent = self._thread(path(payload, "transcript_path") or "")
        if payload.get("agent_id"):
            hook.agent = agent or sub_agent(self.text(payload, "agent_id"))
        return hook

    def _thread(self, log: str) -> tuple[str | None, str | None]:
        """Where it started, and its agent if that has a path."""
        if log not in self._threads and (meta := _meta(log)):
            self._threads[log] = path(meta, "cwd"), agent_at(meta.get("agent_path"))
        return self._threads.get(log, (None, None))

    def output(self, hook: Hook) -> str | None:
        return as_text(hook.payload.get("tool_response"))

    def has_failed(self, hook: Hook) -> bool | None:
        if hook.tool != "exec_command":
            return bool(dig(hook.payload, "tool_response", "isError"))
        log, deadline = path(hook.payload, "transcript_path"), time.monotonic() + _LOG_LAG
        while log and time.monotonic() < deadline:
            for record in last_records(log, hook.id):
                event = dig(record, "payload", "item") or record.get("payload")
                if (
                    hook.id in (dig(event, "id"), dig(event, "call_id"))
                    and type(code := dig(event, "exit_code")) is int
                ):
                    return code != 0
            time.sleep(0.02)
        return None

    def logs(self, project: Path) -> Iterator[Path]:
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        files = home.glob("*sessions/**/rollout-*.jsonl")
        return (file for file in files if is_within(path(_meta(file), "cwd"), project))

    def needs_hook(self, tool: object, args: object) -> bool:
        """A script's own calls each get a hook. With nothing to type, `write_stdin` only waits."""
        return tool not in ("exec", "wait") and (tool != "write_stdin" or bool(dig(args, "chars")))


def _meta(log: str | Path) -> Json:
    return meta if isinstance(meta := first_record(log, "payload").get("payload"), dict) else {}
