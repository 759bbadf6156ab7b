"""The folders that coding agents keep, in which settings, indexes and copies lie beside the logs."""

import os
import re
from collections.abc import Collection, Sequence
from glob import iglob
from typing import NamedTuple


class _Layout(NamedTuple):
    name: str
    signs: tuple[str, ...]
    """Any of these entries shows what the folder is, if it has been renamed."""
    log: str
    """The pattern of a log's path in it."""
    log_folders: tuple[str, ...]


_LAYOUTS = (
    _Layout(".claude", ("history.jsonl", "shell-snapshots", "statsig"), "projects/*/*-*-*-*-*.jsonl*", ("projects",)),
    _Layout(
        ".codex",
        ("history.jsonl", "config.toml", "installation_id"),
        "sessions/**/rollout-*",
        ("archived_sessions", "sessions"),
    ),
    _Layout(".gemini", ("installation_id", "projects.json", "settings.json"), "tmp/*/chats/session-*", ("tmp",)),
)
_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SIDE_FILE = re.compile(
    r"(^|/)(sessions-index\.json|agent-[^/]*\.meta\.json|subagents/workflows/[^/]*/journal\.jsonl)$"
)
_CLAUDE_SESSION = {"subagents", "tool-results", "workflows", "session-memory", "remote-agents"}


def is_home(parent: str, name: str) -> bool:
    """Whether this hidden folder holds a coding agent's logs. A project's own `.claude` holds only settings."""
    return any(name == layout.name and _has(os.path.join(parent, name), layout.log) for layout in _LAYOUTS)


def log_folders(folder: str, entries: Collection[str]) -> Sequence[str] | None:
    """The only subfolders that hold logs, if this is a coding agent's folder and holds none itself."""
    path = os.path.abspath(folder)
    above, name = os.path.split(path)
    for layout in _LAYOUTS:
        if (name == layout.name or any(sign in entries for sign in layout.signs)) and _has(folder, layout.log):
            return layout.log_folders
    is_gemini_project = ".project_root" in entries or "logs.json" in entries
    if above.endswith(os.path.join(".gemini", "tmp")) or (is_gemini_project and _has(folder, "chats/session-*")):
        return ["chats"]
    if _SESSION_ID.fullmatch(name) and not _CLAUDE_SESSION.isdisjoint(entries):
        return ["subagents"]
    return None


def is_side_file(path: str) -> bool:
    return bool(_SIDE_FILE.search(os.path.abspath(path).replace(os.sep, "/")))


def is_compressed_log(path: str) -> bool:
    """Codex CLI may compress old sessions. They cannot be read, and must not be passed over in silence."""
    return os.path.basename(path).startswith("rollout-") and path.endswith(".jsonl.zst")


def _has(folder: str, pattern: str) -> bool:
    return any(iglob(pattern, root_dir=folder, recursive=True))
