"""The acts of one program, by its entry in `policy/programs.yaml`."""

import os
import re

from teamwatch.coding.acts import unresolved
from teamwatch.coding.arguments import UNLISTED, Arguments, Given, entry_of, read_arguments
from teamwatch.coding.builtins import folder_at
from teamwatch.coding.context import Context
from teamwatch.coding.effects import cwd_at
from teamwatch.coding.git import follow_gh, follow_git
from teamwatch.coding.inline_scripts import follow_inline_script
from teamwatch.coding.searches import follow_search
from teamwatch.coding.words import Word, joined, unknown
from teamwatch.policy.coding import DELETE, READ, WRITE
from teamwatch.policy.globs import escaped

_CHANGING = ("hook", "guard", "mission", "reload", None)
"""Our own commands that can change the hooks or the record, but for those that only show them."""
_SHOWING = (["hook", "status"], ["guard", "pending"], ["guard", "audit"], ["guard", "reservations"])
_NAMES_FILE = re.compile(r"(?:[^=@]*=|[\w-]*)@|[^=]*=<")
"""As in curl's `@file`, `name=@file`, `name@file` and `name=<file`."""


def run_program(name: str, words: list[Word], context: Context, written: list[Word] | None = None) -> None:
    """`written` are its arguments as the command has them, if `words` are not."""
    effects, entry = context.effects, entry_of(name, context.effects.place.settings)
    found = read_arguments(entry, words)
    first = next(iter(found.subcommands or found.operands), None)
    effects.run(name, words if written is None else written, first if entry.subcommands or entry is UNLISTED else None)
    if found.subcommands and found.subcommands[-1].why:
        effects.anything(found.subcommands[-1].why)
    if len(words) == len(found.subcommands) + 1 and words[-1].text in ("--help", "--version"):
        return
    if name == "install" and found.flags & {"-d", "--directory"}:
        found.entry = entry_of("mkdir", effects.place.settings)
    for one in found.values:
        if one.role == "chdir":
            context = context._replace(cwd=folder_at(effects, one.word, context.cwd))
    if name == "git":
        follow_git(found, context)
    elif name in ("gh", "glab"):
        follow_gh(found, context)
    _Run(found, context).follow()
    follow_inline_script(name, found, context)
    if name == "teamwatch":
        _follow_own(found, context)


def _follow_own(found: Arguments, context: Context) -> None:
    said = [word.text for word in found.operands[:2]]
    if said and said[0] in _CHANGING and said not in _SHOWING and "--help" not in found.flags:
        # The folder stands for the settings and the record, which the command does not name.
        tree = context.effects.tree
        path = tree if isinstance(tree, str) else unresolved("the command does not name it")
        context.effects.add(WRITE, path=path, resolved=False, tree=tree, guard_file=True)


class _Run:
    def __init__(self, found: Arguments, context: Context) -> None:
        self._found, self._entry, self._given = found, found.entry, found.given()
        self._context, self._effects, self._cwd = context, context.effects, context.cwd
        self._only_reads = found.has(found.entry.unless)
        self._is_recursive = found.has(found.entry.recursive)

    def _words(self, *roles: str) -> list[Word]:
        return [one.word for one in self._given if one.role in roles]

    def follow(self) -> None:
        found, entry, context = self._found, self._entry, self._context
        for one in self._given:
            if one.word.text != "-":
                self._follow_one(one)
        if any(role.startswith("search") for role in entry.operands):
            follow_search(found, self._words("search"), self._words("filter"), context)
        if scripts := self._words("script"):
            context.shell.script(joined(scripts), context)
        if found.has(entry.connects) and not self._words("host") and not any(map(_is_url, self._words("url"))):
            self._effects.connect()
        if self._only_reads:
            return
        # An entry that always edits may also be told just which file to write.
        if found.has(entry.edits_tree) and not (entry.edits_tree is True and self._words("write")):
            for word in self._words("edit") or [Word(".")]:
                self._effects.edit_below(word, self._cwd, found.has(entry.any_file))
            for address in self._words("host"):  # A download is saved under the last name of its URL.
                self._effects.write_if_guarded(Word(os.path.basename(address.start)), self._cwd)
        if found.has(entry.tests):
            context.shell.note_tests()
        if found.command:
            context.shell.call(self._command(), context)

    def _command(self) -> list[Word]:
        """In `sudo --prompt x rm a`, where the option is not listed, it is the word that names a listed program."""
        command, settings = self._found.command, self._effects.place.settings
        listed = [entry_of(os.path.basename(word.start), settings) is not UNLISTED for word in command[:2]]
        is_value = self._found.may_begin_later and listed == [False, True] and not command[0].why
        if is_value and "=" not in command[0].start:
            self._context.shell.call(command[1:], self._context)
            self._context.shell.hide_status()
        return command

    def _file(self, kind: str, word: Word, maybe: str = "") -> None:
        if kind == READ or not self._only_reads:
            self._effects.file(kind, word, self._cwd, maybe, self._is_recursive)

    def _follow_one(self, given: Given) -> None:
        role, word, effects = given.role, given.word, self._effects
        if role in ("read", "maybe") and given.is_operand and self._found.has(self._entry.in_place):
            self._file(READ, word)
            self._file(WRITE, word)
        elif role == "read":
            self._file(READ, word)
            may_have_options = any(one.may_split for one in self._found.operands[:2] if one is not word)
            if self._entry.in_place and given.is_operand and may_have_options:
                self._file(WRITE, word, "an argument that is not known may ask for that")
        elif role == "write":
            self._file(WRITE, word)
        elif role == "delete":
            self._file(DELETE, word)
        elif role == "move":
            effects.file(READ, word, self._cwd)
            self._file(DELETE, word)
        elif role in ("maybe", "link") and _may_be_path(word):
            effects.file(READ, word, self._cwd, "the program is only given its name")
        elif role == "into":
            self._into(given, [one for one in self._given if one.role in ("read", "move", "link")])
        elif role == "host" and word.start.startswith("file://"):
            self._file(READ, word.after(len("file://")))
        elif role == "host" or (role == "url" and _is_url(word)):
            effects.connect(word)
        elif role == "remote":
            self._remote(given)
        elif role == "data" and (mark := _NAMES_FILE.match(word.start)) and word.text != mark[0] + "-":
            path = word.after(mark.end())
            self._file(READ, path._replace(start=path.start.partition(";")[0]))
        elif role == "revision" and ":" in word.start:
            path = word.after(word.start.index(":") + 1)
            effects.file(READ, path, cwd_at(effects.place.tree), "it reads an earlier version")

    def _remote(self, given: Given) -> None:
        word, remotes = given.word, self._words("remote")
        if re.match(r"[^/]*:", word.start) and not word.start.startswith("file:"):
            self._effects.connect(word if "://" in word.start else Word(word.start.partition(":")[0]))
            return
        if word.why and word.pattern is None and "/" not in word.start:
            self._effects.connect(word, "it may be a local path")
        if word is remotes[-1] and len(remotes) > 1:
            self._into(given, [Given("remote", one.after(one.start.find(":") + 1)) for one in remotes[:-1]])
        else:
            self._file(READ, word)

    def _into(self, target: Given, sources: list[Given]) -> None:
        """A file goes to the target itself, or under its own name if that is a folder."""
        effects = self._effects
        for path in effects.files(target.word, self._cwd):
            is_folder = len(sources) > 1 or not target.is_operand or effects.is_folder(path.start)
            is_folder = is_folder and "-T" not in self._found.flags
            if path.why or not is_folder:
                self._file(WRITE, path)
            if path.why:
                continue
            for source in sources:
                if is_folder:
                    for file in effects.files(source.word, self._cwd):
                        self._file(WRITE, _below(path.start, file, source.role == "remote"))
                if source.role == "link" and source.word.text is not None:
                    link = _below(path.start, source.word).start if is_folder else path.start
                    is_symbolic = self._found.flags & {"-s", "--symbolic"}
                    [file, *_] = effects.files(source.word, cwd_at(os.path.dirname(link)) if is_symbolic else self._cwd)
                    effects.link(link, file.text or link)


def _is_url(word: Word) -> bool:
    return bool(re.match(r"[\w+]+://", word.start))


def _may_be_path(word: Word) -> bool:
    """An unknown word is left out. It is far more often some other value, and would put every mission in doubt."""
    written = word.pattern or word.text or ""
    return 0 < len(written) < 300 and not re.search(r"\s|://", written) and not written.isdigit()


def _below(folder: str, source: Word, slash_means_contents: bool = False) -> Word:
    """Where a file lands that is copied to a folder."""
    if source.text is None:
        name = os.path.basename(source.pattern or "") or "**"
        return Word(folder + "/", source.why, f"{escaped(folder)}/{name}")
    name = os.path.basename(source.text if slash_means_contents else source.text.rstrip("/"))
    if name in ("", ".", ".."):
        return unknown("a folder's contents are copied", f"{escaped(folder)}/**")
    return Word(f"{folder}/{name}")
