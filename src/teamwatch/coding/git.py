"""What the table cannot say of Git: what a push does to which branch, and the options that change a subcommand."""

import os
from collections.abc import Iterator
from typing import Any

from teamwatch.coding.acts import unresolved
from teamwatch.coding.arguments import Arguments
from teamwatch.coding.context import Context
from teamwatch.coding.effects import path_of
from teamwatch.coding.revisions import FETCHES, Repository
from teamwatch.coding.searches import files_below
from teamwatch.coding.words import UNKNOWN_HOME, Word
from teamwatch.policy.coding import DELETE, PUSH, WRITE

_FORCING = ("-f", "--force", "--force-with-lease", "-d", "--delete", "--prune")
_NAME_COMMITS = ("branch", "tag", "update-ref", "symbolic-ref", "replace")
_CHANGE_SETTINGS = frozenset({"--unset", "--unset-all", "--remove-section", "--rename-section", "-e", "--edit"})


def follow_git(found: Arguments, context: Context) -> None:
    """It comes before the table's acts, and takes out of `found` the flags that others cancel."""
    effects, subcommands = context.effects, [word.text for word in found.subcommands]
    if any(one.word.start.startswith("alias.") for one in found.values):
        effects.anything("it defines an alias for Git")
    if subcommands == ["push"] and not found.flags & {"-n", "--dry-run"}:
        _push(found, found.operands[1:], context)
    elif subcommands == ["subtree", "push"]:
        _push(found, found.operands[-1:], context)
    elif subcommands == ["restore"] and found.flags & {"--worktree", "-W"}:
        found.flags -= {"--staged", "-S"}
    elif subcommands in (["checkout"], ["switch"]):
        _checkout(found, context)
    elif subcommands == ["clean"] and not found.has(found.entry.unless):
        # The files that Git does not track may well be the hosts' settings and the record.
        for root in (path for word in found.operands or [Word(".")] for path in effects.files(word, context.cwd)):
            effects.file(DELETE, files_below(root, [])[0], context.cwd)
    elif subcommands == ["config"] and (len(found.operands) > 1 or found.flags & _CHANGE_SETTINGS):
        _configure(found, context)
    if effects.place.is_live:
        _look_for_swap(found, context)
    name, *rest = [*subcommands, *(word.text for word in found.operands)] or [None]
    effects.has_moved_refs |= name in ("fetch", "remote") or (name in _NAME_COMMITS and len(rest) > 1)


def follow_gh(found: Arguments, context: Context) -> None:
    """GitHub's and GitLab's commands that fetch a branch and put it in place."""
    effects, words = context.effects, [word.text for word in found.operands[:2]]
    if effects.place.is_live and (words[:1] == ["co"] or words[1:] in (["checkout"], ["co"], ["sync"])):
        effects.add(WRITE, path=effects.tree, resolved=False, tree=effects.tree, guard_file=unresolved(FETCHES))


def _look_for_swap(found: Arguments, context: Context) -> None:
    effects = context.effects
    for cwd in (effects.real(folder.text) for folder in context.cwd if folder.text):
        top = repository_of(cwd)
        if top and (why := Repository(top, cwd, effects.place.guard_files, effects.has_moved_refs).swap(found)):
            effects.add(WRITE, path=top, resolved=False, tree=effects.tree, guard_file=unresolved(why))


def _checkout(found: Arguments, context: Context) -> None:
    effects = context.effects
    effects.has_changed_branch |= not found.after_dashes
    if found.has(found.entry.unless) and len(found.operands) > 1:  # A new branch that starts elsewhere.
        effects.edit_below(Word("."), context.cwd)
    elif len(found.operands) == 1 and not found.after_dashes:  # It may be a branch or a file.
        effects.write_if_guarded(found.operands[0], context.cwd)


def _configure(found: Arguments, context: Context) -> None:
    if any(flag.startswith("--get") for flag in found.flags) or found.operands[:1] == [Word("get")]:
        return
    home = context.environment.get("HOME", UNKNOWN_HOME)
    if "--global" in found.flags:
        context.effects.file(WRITE, Word(".gitconfig"), (home,))
    elif "--system" in found.flags:
        context.effects.file(WRITE, Word("/etc/gitconfig"), context.cwd)


def _push(found: Arguments, refspecs: list[Word], context: Context) -> None:
    # Git takes any start of a long option that is not ambiguous.
    is_forced = any(option.startswith(flag) for flag in found.flags for option in (*_FORCING, "--mirror") if flag[1:])
    doubt = next((word.why for word in found.operands if word.may_split), "")
    for branch, overwrites in _pushed(found, refspecs, context):
        forced = is_forced or overwrites or (unresolved(doubt) if doubt else False)
        after_tests = context.shell.follows_tests(context)
        context.effects.add(PUSH, branch=branch, forced=forced, after_tests=after_tests, tree=context.effects.tree)


def _pushed(found: Arguments, refspecs: list[Word], context: Context) -> Iterator[tuple[Any, Any]]:
    """Each branch, and whether its refspec overwrites or deletes it."""
    if found.flags & {"--all", "--mirror", "--branches"}:
        yield unresolved("every branch is pushed"), False
        return
    for refspec in refspecs or [Word("HEAD")]:
        overwrites = refspec.start.startswith(("+", ":"))
        if refspec.why:
            may_overwrite = not refspec.start and refspec.pattern is None
            yield unresolved(refspec.why), unresolved(refspec.why) if may_overwrite else overwrites
            continue
        name = refspec.start.lstrip("+").rpartition(":")[2].removeprefix("refs/").removeprefix("heads/")
        if name in ("HEAD", "@"):
            name = current_branch(context) or ""
        yield name if name and "*" not in name else unresolved("the command does not name it"), overwrites


def current_branch(context: Context) -> str | None:
    place, cwd = context.effects.place, path_of(context.cwd)
    if cwd is None or context.effects.has_changed_branch:
        return None
    if not place.is_live:
        return place.branch if cwd == place.cwd else None
    try:
        git = os.path.join(repository_of(cwd) or cwd, ".git")
        if os.path.isfile(git):  # In a linked work tree it says where the real one is.
            with open(git) as pointer:
                git = os.path.join(os.path.dirname(git), pointer.read(4096).partition(":")[2].strip())
        with open(os.path.join(git, "HEAD")) as head:
            return head.read(4096).partition("refs/heads/")[2].strip() or None
    except (OSError, ValueError):
        return None


def repository_of(folder: str) -> str | None:
    """The top of the Git work tree that a folder is in."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        if parent == folder:
            return None
        folder = parent
    return folder
