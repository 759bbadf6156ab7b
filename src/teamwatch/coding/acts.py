"""The acts that tool calls are turned into, and what must be known to work them out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.policy.globs import escaped
from teamwatch.policy.model import Coding

HOSTS_SETTINGS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".gemini/settings.json",
)
_USUAL_HOMES = ("/home/*/", "/Users/*/", "/root/")


class Act(NamedTuple):
    kind: str
    fields: dict[str, Any]
    """As JSON. They are those of `policy/coding.py`, less `actor`, `call` and `began`, which the caller knows."""


@dataclass(frozen=True)
class Place:
    """Where a call runs. Paths are absolute, and None where they are not known."""

    cwd: str | None
    tree: str | None
    home: str | None
    guard_files: tuple[str, ...] = ()
    """Patterns, as `glob` takes them, of the policy, the record and the hosts' settings."""
    is_live: bool = False
    """The call is about to run on this machine, so links and wildcards can be looked up."""
    branch: str | None = None
    settings: Coding = field(default_factory=Coding)


def unresolved(why: str, pattern: str | None = None) -> dict[str, Any]:
    """An unknown value. `why` completes "it is not known, as …"."""
    return {UNREADABLE_KEY: True, "why": why} | ({} if pattern is None else {"pattern": pattern})


def guard_files(tree: str | None, home: str | None, policy: str | None, data: str | None = None) -> tuple[str, ...]:
    """As patterns: the hosts' settings, in the project and the user's own, the policy, and all in the data folder."""
    homes = [escaped(home) + "/"] if home else _USUAL_HOMES
    # With no tree, the project's settings are those at any depth.
    patterns = [folder + name for folder in (escaped(tree) + "/" if tree else "", *homes) for name in HOSTS_SETTINGS]
    if policy:
        patterns.append(escaped(policy))
    if data:
        patterns.append(escaped(data) + "/")
    return tuple(patterns)
