"""The files that a patch in Codex's format changes."""

import re

from teamwatch.coding.effects import Effects
from teamwatch.coding.words import Word
from teamwatch.policy.coding import DELETE, WRITE

_HEADING = re.compile(r"^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to): (.+?)[ \t\r]*$", re.MULTILINE)


def follow_patch(effects: Effects, patch: Word, cwd: str | None) -> None:
    headings = _HEADING.findall(patch.text or "")
    if not headings:
        for kind in (WRITE, DELETE):
            effects.file(kind, Word("", patch.why or "the patch cannot be read"), cwd, "the patch is not known")
    for (action, path), (following, _) in zip(headings, [*headings[1:], ("", "")], strict=False):
        effects.file(DELETE if action == "Delete File" or following == "Move to" else WRITE, Word(path), cwd)
