"""Which files a search reads. One through folders reads only those whose lines its output shows."""

import os
import re

from teamwatch.coding.arguments import Arguments
from teamwatch.coding.context import Context
from teamwatch.coding.effects import NOWHERE, Cwd, Effects, Search
from teamwatch.coding.words import Word, unknown
from teamwatch.policy.coding import READ
from teamwatch.policy.globs import ANY_NAME, escaped, is_under

MOST_SHOWN = 500
_SHOWN_LINE = re.compile(r"^(?:File: (.+)$|(?:Output: )?([^:\n]{1,1000}?)(?::|-\d+-(?!\S*:)))", re.MULTILINE)


def files_below(root: Word, names: list[str]) -> list[Word]:
    """Those with any of these names, whose wildcards also match a leading dot. With no names, all."""
    if root.as_pattern is None:
        return [root]
    if not names or any(name[:1] in ("", "?", "[") or re.search(r"[/{]|\[:", name) for name in names):
        return [unknown("it is any file in a folder", f"{root.as_pattern}/**")]
    patterns = [ANY_NAME + name.lstrip("*") if name.startswith("*") else name for name in names]
    return [unknown("it is any of the files that fit a name", f"{root.as_pattern}/**/{name}") for name in patterns]


def names_in(filters: list[Word]) -> list[str]:
    """Those that a search is confined to."""
    return [(word.pattern or "") if word.why else word.start for word in filters if not word.start.startswith("!")]


def follow_search(found: Arguments, roots: list[Word], filters: list[Word], context: Context) -> None:
    """For a program such as `grep`."""
    effects, is_recursive = context.effects, found.has(found.entry.recursive)
    if found.has(found.entry.no_lines):
        return
    reads_input = found.entry.recursive is True and context.input is not None and not found.subcommands
    if not roots and is_recursive and not reads_input:
        roots = [Word(".")]
    has_names = context.is_shown is True and not found.has(found.entry.no_names)
    paths = [path for root in roots for path in effects.files(root, context.cwd)]
    if is_recursive and has_names:
        search_through(effects, paths, context.cwd)
        return
    for path in paths:
        is_folder = is_recursive and not _seems_a_file(effects, path)
        if context.is_shown is None and (is_folder or path.why):
            continue
        if not is_folder:
            effects.file(READ, path, context.cwd)
        for below in files_below(path, names_in(filters)) if is_folder else ():
            effects.file(READ, below, context.cwd, "the output will not show which files the search reads")


def search_through(effects: Effects, paths: list[Word], cwd: Cwd) -> None:
    """For a search that puts a file's name before its lines, unless it is given just that file."""
    for path in paths:
        if _seems_a_file(effects, path) or path.as_pattern is None:
            effects.file(READ, path, cwd)
    folders = [path for path in paths if path.as_pattern and (path.why or effects.is_folder(path.start) is not False)]
    if folders:
        effects.searches.append(Search(cwd, folders))


def _seems_a_file(effects: Effects, path: Word) -> bool:
    is_folder = effects.is_folder(path.text) if path.text else None
    return "." in os.path.basename(path.as_pattern or "") if is_folder is None else not is_folder


def follow_output(effects: Effects, search: Search, output: str | None) -> None:
    """`output` is None if it is not known."""
    shown = dict.fromkeys(_SHOWN_LINE.findall(output or ""))
    files = [
        file for heading, prefix in list(shown)[: 20 * MOST_SHOWN] for file in _named(effects, search, heading, prefix)
    ]
    if output is None or len(files) > MOST_SHOWN or len(shown) > 20 * MOST_SHOWN:
        for root in search.roots:
            effects.file(READ, unknown("the search's output is not known", f"{root.as_pattern}/**"), NOWHERE)
        return
    for file in files:
        effects.file(READ, file, NOWHERE)
    if output.strip() and not files:
        for root in search.roots:
            if not _seems_a_file(effects, root) and (root.why or effects.is_folder(root.start) is None):
                effects.file(READ, root, NOWHERE, "it may be a file, whose lines are shown without its name")


def _named(effects: Effects, search: Search, heading: str, prefix: str) -> list[Word]:
    """The file that a line begins with, if any. A heading is relative to the folder that was searched."""
    written = heading or prefix
    paths = effects.files(Word(written), tuple(search.roots[:1]) if heading else search.cwd)
    if effects.place.is_live:
        return [path for path in paths if path.why or effects.is_folder(path.start) is False]
    if written.isdigit() or written in ("grep", "rg") or (re.search(r"\s", written) and "/" not in written):
        return []
    return [path for path in paths if path.why or any(_is_inside(effects, path, root) for root in search.roots)]


def _is_inside(effects: Effects, path: Word, root: Word) -> bool:
    return bool(root.why or is_under(escaped(effects.real(path.start)), effects.real(root.start)))
