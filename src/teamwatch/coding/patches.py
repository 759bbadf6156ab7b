"""The files that a patch in Codex's format changes."""

import re
from collections.abc import Mapping
from typing import Any

from teamwatch.coding.effects import Cwd, Effects
from teamwatch.coding.words import Word, unknown
from teamwatch.policy.coding import DELETE, WRITE

_HEADING = re.compile(r"^[ \t]*+\*\*\* (Add File|Update File|Delete File|Move to): (.+)$", re.MULTILINE)


def follow_patch(effects: Effects, patch: Word, cwd: Cwd) -> None:
    headings = _HEADING.findall(patch.text or "")
    if not headings:
        for kind in (WRITE, DELETE):
            effects.file(kind, unknown(patch.why or "the patch cannot be read"), cwd, "the patch is not known")
    for (action, path), (following, _) in zip(headings, [*headings[1:], ("", "")], strict=False):
        effects.file(DELETE if action == "Delete File" or following == "Move to" else WRITE, Word(path.strip()), cwd)


def follow_changes(effects: Effects, changes: Mapping[str, Any], cwd: Cwd) -> None:
    """A patch as Codex's events give it: what is done to each path."""
    for path, given in changes.items():
        change = given if isinstance(given, Mapping) else {}
        moved = change.get("move_path")
        is_deleted = moved or change.get("type") == "delete" or "delete" in change
        effects.file(DELETE if is_deleted else WRITE, Word(str(path)), cwd)
        if isinstance(moved, str):
            effects.file(WRITE, Word(moved), cwd)
