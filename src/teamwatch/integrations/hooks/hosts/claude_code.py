"""Claude Code's hooks."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.hooks.hosts.protocol import (
    Answer,
    Hook,
    Host,
    Json,
    StageOf,
    Variables,
    first_record,
    is_within,
    path,
)
from teamwatch.readers.chat.coding.threads import sub_agent
from teamwatch.readers.usage import dig

# The modes in which a hook's question was seen to reach the person. Any other might answer it for them.
_ASKING_MODES = ("default", "acceptEdits", "plan", "auto", "bypassPermissions")
_FAILURE = "PostToolUseFailure"


class ClaudeCode(Host):
    name, title = "claude-code", "Claude Code"
    # Not settings.json, which is shared through Git, as the command has this machine's paths.
    settings = ".claude/settings.local.json"
    before, after = "PreToolUse", ("PostToolUse", _FAILURE)
    after_install = "Start Claude Code again if it is running."

    def read(self, payload: Json, variables: Variables, stage_of: StageOf) -> Hook:
        hook = super().read(payload, variables, stage_of)
        hook.id, hook.start = self.text(payload, "tool_use_id"), path(variables, "CLAUDE_PROJECT_DIR")
        if payload.get("agent_id"):
            hook.agent = sub_agent(self.text(payload, "agent_id"))
        # Versions that do not say whether anyone is there are not known to ask in every one of these modes.
        attended, mode = variables.get("CLAUDE_CODE_SESSION_ATTENDED"), payload.get("permission_mode")
        if (attended == "1" and mode in _ASKING_MODES) or (attended is None and mode == "default"):
            hook.asker = "Claude Code's prompt"
        return hook

    def decision(self, answer: Answer) -> Json:
        return super().decision(answer) | ({"continue": False, "stopReason": answer.refusal} if answer.stop else {})

    def output(self, hook: Hook) -> str | None:
        response = hook.payload.get("tool_response", hook.payload.get("error"))
        if not isinstance(response, dict):
            return as_text(response)
        if response.get("backgroundTaskId"):
            return None
        if "stdout" in response:
            return "\n".join(str(response[key]) for key in ("stdout", "stderr") if response.get(key))
        shown = (response.get("content"), dig(response, "file", "content"))
        return next((text for text in shown if isinstance(text, str)), None) or as_text(response)

    def has_failed(self, hook: Hook) -> bool | None:
        response = hook.payload.get("tool_response")
        if hook.payload.get("is_interrupt") or dig(response, "interrupted") or dig(response, "backgroundTaskId"):
            return None
        # A status that it can explain, such as that of a `grep` with no match, is reported as a success.
        return hook.payload["hook_event_name"] == _FAILURE or bool(dig(response, "returnCodeInterpretation"))

    def logs(self, project: Path) -> Iterator[Path]:
        home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        # A folder is named after the start of its session's path, in a spelling that two paths may share.
        for file in home.glob(f"projects/{re.sub(r'[^a-zA-Z0-9]', '-', str(project))[:100]}*/*.jsonl"):
            if is_within(path(first_record(file, "cwd"), "cwd"), project):
                yield from (file, *file.with_suffix("").glob("subagents/**/agent-*.jsonl"))
