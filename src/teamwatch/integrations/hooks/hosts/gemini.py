"""Gemini CLI's hooks.

It is never told to ask. A hook's question overrides the user's own rules that deny the call, and with nobody at the
terminal it waits for ever. Its payloads name neither the call nor the agent, but each agent's log has the call before
any hook runs, so they are found there.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.hooks.hosts.protocol import (
    Answer,
    Hook,
    Host,
    Json,
    StageOf,
    Variables,
    is_within,
    last_records,
    path,
)
from teamwatch.readers.chat.coding.gemini_cli import UNDER_WAY, command_failed
from teamwatch.readers.chat.coding.threads import MAIN_AGENT, sub_agent
from teamwatch.readers.usage import dig

_MOST_SUB_AGENTS = 32


class Gemini(Host):
    name, title, settings = "gemini", "Gemini CLI", ".gemini/settings.json"
    before, after = "BeforeTool", ("AfterTool",)
    ticks_a_second = 1_000
    after_install = "Gemini CLI reads this file only if you start it in this folder, and trust the folder."

    def read(self, payload: Json, variables: Variables, stage_of: StageOf) -> Hook:
        hook = super().read(payload, variables, stage_of)
        hook.start = hook.cwd  # A `cd` ends with its command.
        hook.id = "unlogged-" + blake2b(json.dumps([hook.tool, hook.args]).encode(), digest_size=8).hexdigest()
        wanted, best = "new" if hook.is_before else "open", (False, -1)
        for agent, call in _calls_under_way(hook):
            # The hook is given the arguments as the tool has tidied them, so they may not all be equal.
            args = call["args"] if isinstance(call.get("args"), dict) else {}
            equal = sum(dig(hook.args, key) == value for key, value in args.items())
            if (fit := (stage_of(hook.session, call["id"]) == wanted, equal)) > best:
                hook.agent, hook.id, best = agent, call["id"], fit
            if best[0] and hook.id == call["id"] and args == hook.args:
                break
        return hook

    def decision(self, answer: Answer) -> Json:
        stop = {"continue": False, "stopReason": answer.refusal} if answer.stop else {}
        return {"decision": "deny", "reason": answer.refusal, **stop}

    def output(self, hook: Hook) -> str | None:
        shown = dig(hook.payload, "tool_response", "llmContent")
        if isinstance(shown, list):
            return "\n".join(part if isinstance(part, str) else str(dig(part, "text") or "") for part in shown)
        return as_text(shown)

    def has_failed(self, hook: Hook) -> bool | None:
        if dig(hook.payload, "tool_response", "error"):
            return True
        if hook.tool != "run_shell_command":
            return False
        output = self.output(hook)
        return None if output is None or "moved to background" in output[:200] else command_failed(output)

    def logs(self, project: Path) -> Iterator[Path]:
        for root in Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).glob(".gemini/tmp/*/.project_root"):
            if is_within(os.fsdecode(root.read_bytes().strip()), project):
                yield from root.parent.glob("chats/**/*.json*")

    def needs_hook(self, tool: object, args: object) -> bool:
        return tool != "complete_task"


def _calls_under_way(hook: Hook) -> Iterator[tuple[str, Json]]:
    """Those of the hook's tool, each with its agent."""
    for agent, log in _logs_of_agents(hook):
        calls = next((one["toolCalls"] for one in last_records(log, '"toolCalls"') if "toolCalls" in one), None)
        for call in calls if isinstance(calls, list) else ():
            if dig(call, "name") == hook.tool and call.get("status") in UNDER_WAY and isinstance(call.get("id"), str):
                yield agent, call


def _logs_of_agents(hook: Hook) -> Iterator[tuple[str, str]]:
    if log := path(hook.payload, "transcript_path"):
        yield MAIN_AGENT, log
        with suppress(OSError, ValueError), os.scandir(os.path.join(os.path.dirname(log), hook.session)) as entries:
            latest = sorted(entries, key=lambda entry: entry.stat().st_mtime, reverse=True)[:_MOST_SUB_AGENTS]
            yield from ((sub_agent(entry.name.removesuffix(".jsonl")), entry.path) for entry in latest)
