"""Asks Git whether a command would put another committed version of the guard's files in place.

It sees the repository as it is before the call. So a command that takes what the same call fetches may replace them.
That cannot wait until after the call, since a host's settings can switch the hook off.
"""

import os
import subprocess
from collections.abc import Iterator, Sequence

from teamwatch.coding.arguments import Arguments
from teamwatch.coding.words import Word
from teamwatch.policy.globs import matches

_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false")
_DIFF = ("diff", "--name-only", "-z", "--no-renames", "--no-relative", "--no-ext-diff", "--no-textconv")
_SECONDS = 5
_MOST_REVISIONS = 20
_NEW_BRANCH = frozenset({"-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan"})
_DISCARDING = frozenset({"-f", "--force", "--discard-changes"})
_UPSTREAM = "@{upstream}"
_PLUMBING = ("read-tree", "checkout-index", "bisect", "filter-branch")
_READ_ONLY = ("status", "diff", "log", "show", "branch", "blame", "grep", "add", "commit")
FETCHES = "it may fetch other versions of the guard's files; run `git fetch` alone, and then merge or switch"

_Diff = tuple[Sequence[str], Sequence[str]]
"""What `git diff` is to compare, and in which paths. With none, in the guard's files."""


class _Untold(Exception):
    """The command, or Git, does not say which versions are meant."""


class _Moved(Exception):
    """An earlier command of the call may have changed what a revision's name stands for."""


class Repository:
    def __init__(self, top: str, cwd: str, guard_files: tuple[str, ...], has_moved_refs: bool) -> None:
        self._has_moved_refs = has_moved_refs
        self._top, self._cwd, self._guard_files = top, cwd, guard_files
        # Git's patterns quote as ours do.
        self._own = [f":(top){one.removeprefix(f'{top}/')}" for one in guard_files if one.startswith(f"{top}/")]

    def swap(self, found: Arguments) -> str | None:
        """Why the command may replace one of the guard's files. None if it will not."""
        if not self._own:
            return None
        try:
            for revisions, paths in self._diffs(found):
                for name in (self._ask(*_DIFF, *revisions, "--", *(paths or self._own)) or "").split("\0"):
                    if name and matches(f"{self._top}/{name}", self._guard_files):
                        return f"Git would put another version of {name} in place"
        except _Moved:
            return FETCHES
        except _Untold:
            if self._has_any():
                return "Git holds a version of the guard's files, and the command does not say which it takes"
        return None

    def _diffs(self, found: Arguments) -> Iterator[_Diff]:
        match [word.text for word in found.subcommands]:
            case ["checkout" | "switch"]:
                yield from self._checkout(found)
            case ["restore"] if not found.has(found.entry.unless):
                sources = self._revisions([one.word for one in found.values if one.role == "text"])
                yield sources[-1:] or ["HEAD"], _texts(found.operands)
            case ["reset"] if found.has(found.entry.edits_tree):
                yield self._revisions(found.operands)[:1] or ["HEAD"], ()
            case ["pull"]:
                raise _Moved
            case [] if name := next(iter(_texts(found.operands[:1])), None):
                if name in _PLUMBING:
                    raise _Untold
                if (alias := self._ask("config", "--get", f"alias.{name}")) and not alias.startswith(_READ_ONLY):
                    raise _Moved
            case ["merge" | "rebase" as name] if not found.flags & {"--abort", "--continue", "--quit"}:
                yield from self._merge(name, found.operands)
            case ["cherry-pick" | "revert"]:
                ranges = [text for text in _texts(found.operands) if ".." in text and not text.startswith("-")]
                yield from (([one], ()) for one in ranges)
                yield from (([f"{one}^", one], ()) for one in self._revisions(found.operands))
            case ["stash"]:
                yield from self._stash(found.operands)

    def _checkout(self, found: Arguments) -> Iterator[_Diff]:
        words = found.operands[1:] if found.flags & _NEW_BRANCH else found.operands
        target = self._revisions(words[:1]) or self._remote_branches(words[:1])
        if paths := _texts([*words[len(target[:1]) :], *found.after_dashes]):
            yield target[:1], paths
        elif found.flags & _DISCARDING:
            yield target[:1] or ["HEAD"], ()
        else:
            # An edit that is not committed is carried over.
            yield from ((["HEAD", one], ()) for one in target)

    def _merge(self, name: str, words: list[Word]) -> Iterator[_Diff]:
        revisions = self._revisions(words or [Word(_UPSTREAM)])
        # With several, a rebase begins by switching to one of them.
        between = ".." if name == "rebase" and len(revisions) > 1 else "..."
        yield from (([f"HEAD{between}{one}"], ()) for one in revisions)

    def _stash(self, words: list[Word]) -> Iterator[_Diff]:
        action, *rest = _texts(words) or ["push"]
        if action in ("pop", "apply", "branch"):
            named = rest[action == "branch" :] or ["0"]
            for one in self._revisions([Word(f"stash@{{{named[0]}}}" if named[0].isdigit() else named[0])]):
                yield [f"{one}^", one], ()
        elif action not in ("clear", "create", "store"):
            yield ["HEAD"], ()

    def _revisions(self, words: Sequence[Word]) -> list[str]:
        """The commits that these name. Other words are paths or messages, or make the command fail."""
        if words and self._has_moved_refs:
            raise _Moved
        if len(words) > _MOST_REVISIONS:
            raise _Untold
        names = ["@{-1}" if text == "-" else text for text in _texts(words)]
        found = (self._ask("rev-parse", "-q", "--verify", "--end-of-options", f"{one}^{{commit}}") for one in names)
        return [one.strip() for one in found if one]

    def _remote_branches(self, words: Sequence[Word]) -> list[str]:
        """`git switch topic` makes that branch from a remote's."""
        patterns = [f"refs/remotes/*/{text}" for text in _texts(words)]
        return (self._ask("for-each-ref", "--format=%(objectname)", *patterns) or "").split() if patterns else []

    def _has_any(self) -> bool:
        try:
            return bool(self._ask("rev-list", "-1", "--all", "--", *self._own))
        except _Untold:
            return True

    def _ask(self, *words: str) -> str | None:
        """None if Git refuses, as it then would refuse the command."""
        # The variables of whichever hook started this process say nothing of this call.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        try:
            done = subprocess.run(
                [*_GIT, *words],
                cwd=self._cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _Untold from None
        except (OSError, ValueError):
            return None
        return None if done.returncode else os.fsdecode(done.stdout)


def _texts(words: Sequence[Word]) -> list[str]:
    """Git expands a wildcard in a path itself."""
    texts = [word.pattern if word.is_wildcard else word.text for word in words]
    if None in texts:
        raise _Untold
    return [text for text in texts if text]
