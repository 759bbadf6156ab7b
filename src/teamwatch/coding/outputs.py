"""What is known of the output of a few programs, so that `$(mktemp)` or `git ls-files | xargs` can be followed."""

import os
import re

from teamwatch.coding.arguments import entry_of, read_arguments
from teamwatch.coding.context import Context, Lines
from teamwatch.coding.effects import path_of
from teamwatch.coding.git import current_branch, repository_of
from teamwatch.coding.searches import files_below, names_in
from teamwatch.coding.syntax import Unit, redirects_output, text_of
from teamwatch.coding.words import A_NUMBER, A_TEMPORARY, Word, joined, unknown

FROM_A_PROGRAM = unknown("it comes from another program")
_KEEPS_LINES = re.compile(r"(head|tail|sort|uniq|cat|less|more)(\s|$)|(e?grep|rg)(?!.*\s(-\w*o|--only|--replace))\s")
# With these options, and no file, each prints some of its input's lines unchanged.
_FILTERS = {"head": "-n", "tail": "-n", "sort": "-nruVf", "uniq": "", "cat": "", "grep": "-viEFwx"}
_LIST_FILES = frozenset({"-l", "-L", "--files", "--files-with-matches", "--files-without-match"})


def is_shown_through(units: list[Unit], is_shown: bool | None) -> bool | None:
    """As `Context.is_shown`, for the first of a pipeline's units, where the pipeline's own is `is_shown`."""
    for index, unit in enumerate(units):
        written = text_of(unit.node)[:1000]
        if index and re.match(r"wc(\s|$)", written):
            return None
        if index and not _KEEPS_LINES.match(written):
            return False
        if redirects_output(unit):
            is_discarded = any(re.fullmatch(r"[1&]?>\s*/dev/null", text_of(one)) for one in unit.redirects)
            return None if is_discarded else False
    return is_shown


def printed(name: str, words: list[Word], context: Context) -> Lines:
    texts = [word.text for word in words]
    if name == "pwd" and len(context.cwd) == 1:
        return list(context.cwd)
    if name == "mktemp" and all(re.fullmatch(r"-[dqt]+|--suffix=[\w.]+", text or "") for text in texts):
        return [A_TEMPORARY]
    if name == "mktemp" and texts and re.fullmatch(r"/tmp/[\w.-]*XXX[\w.]*", texts[-1] or ""):
        return [A_TEMPORARY]
    if name == "date" and texts and re.fullmatch(r"\+%[sYmdHMSNF](%[sYmdHMSNFT]|[\w:.-])*", texts[-1] or ""):
        return [unknown("it is the date", A_NUMBER)]
    if name in ("nproc", "seq") and not any(word.start.startswith("-") for word in words):
        return [unknown("it is worked out when it runs", A_NUMBER)]
    if name in ("basename", "dirname") and len(texts) == 1 and texts[0] and texts[0].strip("/"):
        folder, last = os.path.split(texts[0].rstrip("/"))
        return [Word(last if name == "basename" else folder or ".")]
    if name == "echo" and words and not words[0].start.startswith("-") and "\\" not in joined(words).start:
        return [words[0] if len(words) == 1 else joined(words)]
    if name == "ls":
        return _listed(words, context)
    if name == "git":
        return _of_git(words, context)
    if name in ("grep", "rg") and (listed := _listed_by_search(name, words, context)):
        return listed
    return _filtered(name, texts, context.input) if name in _FILTERS else None


def _filtered(name: str, texts: list[str | None], lines: Lines) -> Lines:
    options = [text for text in texts if text and text.startswith("-")]
    operands = [text for text in texts if text not in options and not (text and text.isdigit())]
    is_plain = all(set(option) <= set(_FILTERS[name] + "-0123456789") for option in options)
    if not is_plain or not lines or len(operands) != (1 if name == "grep" else 0):
        return None
    return lines if name == "cat" or all(line.why for line in lines) else None


def _listed(words: list[Word], context: Context) -> Lines:
    """Of a folder that it is given, `ls` prints the bare names inside."""
    operands = [word for word in words if not re.fullmatch(r"-[1trS]+", word.text or "")]
    if not operands:
        return [unknown("it is any name in the folder", "*")]
    files = [file for word in operands for file in context.effects.files(word, context.cwd)]
    are_files = all(file.text and context.effects.is_folder(file.text) is False for file in files)
    return list(map(_as_line, files)) if are_files else None


def _listed_by_search(name: str, words: list[Word], context: Context) -> Lines:
    found = read_arguments(entry_of(name, context.effects.place.settings), words)
    if not found.flags & _LIST_FILES or not found.has(found.entry.recursive):
        return None
    roots = [one.word for one in found.given() if one.role == "search"] or [Word(".")]
    names = names_in([one.word for one in found.values if one.role == "filter"])
    paths = [path for root in roots for path in context.effects.files(root, context.cwd)]
    # A root that is a file is listed whatever its name.
    files = [path for path in paths if path.why or not context.effects.is_folder(path.start)]
    return [_as_line(file) for file in files] + [file for path in paths for file in files_below(path, names)]


def _as_line(file: Word) -> Word:
    return unknown("it comes from another program", file.as_pattern)


def _of_git(words: list[Word], context: Context) -> Lines:
    texts, place, cwd = [word.text for word in words], context.effects.place, path_of(context.cwd)
    if texts == ["rev-parse", "--show-toplevel"] and cwd:
        top = repository_of(cwd) if place.is_live else place.tree if cwd == place.cwd else None
        return [Word(top)] if top else None
    if texts in (["branch", "--show-current"], ["rev-parse", "--abbrev-ref", "HEAD"]):
        branch = current_branch(context)
        return [Word(branch) if branch else unknown("it is the current branch", "**")]
    operands = [text for text in texts[1:] if text not in ("--", "-z", "-m", "-o", "--others", "--exclude-standard")]
    if texts[:1] == ["ls-files"] and all(re.fullmatch(r"\*?\w*\.?\w+/?", text or "") for text in operands):
        names = list(map(str, operands)) if all(str(text).startswith("*") for text in operands) else []
        return files_below(Word("."), names)
    if texts[:1] == ["diff"] and "--name-only" in texts:
        return files_below(Word("."), [])
    return None
