"""What one program does with its arguments: by the table in `policy/programs.yaml`, or by its own code here."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from teamwatch.coding.acts import unresolved
from teamwatch.coding.effects import Effects, Search
from teamwatch.coding.words import Word
from teamwatch.policy.coding import DELETE, PUSH, READ, RUN, WRITE, built_in_programs
from teamwatch.policy.globs import escaped
from teamwatch.policy.model import Flags, Program

_UNLISTED = Program()
_NOT_SHOWN = "the output will not show which files the search reads"
_ITS_ARGUMENT = "the program is only given its name"
_FORCING = frozenset({"-f", "--force", "--force-with-lease", "--mirror", "-d", "--delete", "--prune"})
_CHANGING = (("hook",), ("guard",), ("mission",), ("reload",), (None,))
"""Our own commands that can change the hooks or the record, but for those that only show them."""
_SHOWING = (("hook", "status"), *(("guard", word) for word in ("pending", "audit", "reservations")))


class Shell(Protocol):
    """The command that a program is part of."""

    effects: Effects

    def call(self, words: list[Word], cwd: str | None) -> None:
        """A program that this one starts."""

    def script(self, text: Word, cwd: str | None) -> None: ...

    def note_tests(self) -> None: ...

    @property
    def follows_tests(self) -> bool:
        """It runs only if tests of the same command have passed, with no edit since."""

    @property
    def output_is_shown(self) -> bool | None:
        """Whether its lines reach the agent as they are. None if they reach nobody."""


class Given(NamedTuple):
    role: str
    word: Word


@dataclass
class Arguments:
    """A command line, read by a program's entry."""

    entry: Program
    flags: set[str] = field(default_factory=set)
    values: list[Given] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)
    after_dashes: list[Word] = field(default_factory=list)
    command: list[Word] = field(default_factory=list)
    subcommands: list[Word] = field(default_factory=list)

    def has(self, flags: Flags) -> bool:
        return flags if isinstance(flags, bool) else not self.flags.isdisjoint(flags)

    def given(self) -> list[Given]:
        roles = list(self.entry.operands)
        if self.has(self.entry.no_first) and roles:
            roles = roles[1:]
        if roles[-1:] == ["into"] and (len(self.operands) < 2 or any(one.role == "into" for one in self.values)):
            roles.pop()
        if rest := [index for index, role in enumerate(roles) if role.endswith("...")]:
            more = max(0, len(self.operands) - len(roles) + 1)
            roles[rest[0] : rest[0] + 1] = [roles[rest[0]].removesuffix("...")] * more
        late = [Given(self.entry.after_dashes or "", word) for word in self.after_dashes]
        return [*self.values, *map(Given, roles, self.operands), *late]


def name_of(word: Word) -> str | None:
    """`python3.12` is looked up as `python3`, and keeps its own name in the act."""
    return None if word.text is None else os.path.basename(word.text)


def read_arguments(entry: Program, words: list[Word]) -> Arguments:
    found, waiting, has_dashes = Arguments(entry), words[::-1], False
    while waiting:
        word, entry = waiting.pop(), found.entry
        key, equals, _ = word.start.partition("=")
        if has_dashes and entry.after_dashes:
            found.after_dashes.append(word)
        elif word.text == "--" and not has_dashes:
            has_dashes = True
        elif equals and key + "=" in entry.options:
            found.values.append(Given(entry.options[key + "="], word.after(len(key) + 1)))
        elif word.start.startswith("-") and word.text != "-" and not has_dashes:
            _read_option(found, word, waiting)
        elif entry.subcommands and not found.operands and (word.text is None or word.text in entry.subcommands):
            found.subcommands.append(word)
            found.entry = entry.subcommands.get(word.text or "", _UNLISTED)
        elif entry.operands[len(found.operands) :][:1] == ("command",):
            found.command = [word, *waiting[::-1]]
        else:
            found.operands.append(word)
        if found.command:
            break
    return found


def _read_option(found: Arguments, word: Word, waiting: list[Word]) -> None:
    options, key = found.entry.options, word.start.partition("=")[0]
    if key.startswith("--") or key in options:
        # Programs take any start of a long option that is not ambiguous.
        flags = [one for one in (found.entry.in_place, found.entry.recursive) if not isinstance(one, bool)]
        known = [one for one in (*options, *(flag for some in flags for flag in some)) if one.startswith(key)]
        found.flags.add(key := known[0] if len(known) == 1 and key.startswith("--") and len(key) > 3 else key)
        value = word.after(word.start.index("=") + 1) if "=" in word.start else None
        role = options.get(key) or ("maybe" if value else None)
    else:
        role = value = None
        for index, letter in enumerate(word.start[1:], 2):
            found.flags.add("-" + letter)
            if role := options.get("-" + letter):
                value = word.after(index) if index < len(word.start) or word.why else None
                break
    if role and (value or waiting):
        value = value or waiting.pop()
        if role == "command":
            found.command = [value, *waiting[::-1]]
        else:
            found.values.append(Given(role, value))


def note_run(effects: Effects, name: str, words: list[Word], subcommand: Word | None = None) -> None:
    def value(word: Word) -> Any:
        return unresolved(word.why) if word.why else word.start

    own = {} if subcommand is None else {"subcommand": value(subcommand)}
    effects.add(RUN, program=name, arguments=list(map(value, words)), **own)


def run_program(shell: Shell, name: str, words: list[Word], cwd: str | None) -> None:
    effects, own = shell.effects, shell.effects.place.settings.programs
    names = name, re.sub(r"\.\d+$", "", name)
    entry = next((table[one] for table in (own, built_in_programs()) for one in names if one in table), _UNLISTED)
    found = read_arguments(entry, words)
    first = next(iter(found.subcommands or found.operands), None)
    note_run(effects, name, words, first if entry.subcommands or entry is _UNLISTED else None)
    if any(word.why for word in found.subcommands):
        effects.anything(found.subcommands[-1].why)
    if len(words) == 1 and words[0].text in ("--help", "--version"):
        return
    given = found.given()
    for folder in (effects.absolute(word, cwd) for role, word in given if role == "chdir"):
        cwd = folder.text and effects.real(folder.text)
    _Run(shell, found, cwd).follow([one for one in given if one.role != "chdir"])
    subcommands = [word.text for word in found.subcommands]
    if name == "git" and subcommands == ["push"] and not found.flags & {"-n", "--dry-run"}:
        _push(shell, found, cwd)
    effects.has_changed_branch |= name == "git" and subcommands in (["checkout"], ["switch"])
    said = tuple(word.text for word in found.operands[:2])
    if name == "teamwatch" and said[:1] in _CHANGING and said not in _SHOWING:
        effects.add(
            WRITE, path=unresolved("the command does not name it"), resolved=False, tree=effects.tree, guard_file=True
        )


class _Run:
    def __init__(self, shell: Shell, found: Arguments, cwd: str | None) -> None:
        self._shell, self._effects, self._found, self._cwd = shell, shell.effects, found, cwd
        self._entry, self._acts = found.entry, not found.has(found.entry.unless)
        """With an option under `unless`, such as a dry run, it only reads."""
        self._is_recursive = found.has(found.entry.recursive)

    def follow(self, given: list[Given]) -> None:
        found, effects, entry = self._found, self._effects, self._entry
        hosts = [word for role, word in given if role == "host"]
        for role, word in given:
            if word.text != "-":
                self._follow_one(role, word, given)
        if any(role.startswith("search") for role in entry.operands):
            self._search([word for role, word in given if role == "search"], [w for r, w in given if r == "filter"])
        if scripts := [word for role, word in given if role == "script"]:
            why = next((word.why for word in scripts if word.why), "")
            self._shell.script(Word(" ".join(word.start for word in scripts), why), self._cwd)
        if found.has(entry.connects) and not hosts:
            effects.connect()
        if self._acts and found.has(entry.edits_tree) and not found.after_dashes:
            effects.edit_of_tree(self._cwd)
        if self._acts and found.has(entry.tests):
            self._shell.note_tests()
        if self._acts and found.command:
            self._shell.call(found.command, self._cwd)

    def _file(self, kind: str, word: Word, maybe: str = "") -> None:
        if kind == READ or self._acts:
            self._effects.file(kind, word, self._cwd, maybe, self._is_recursive)

    def _follow_one(self, role: str, word: Word, given: list[Given]) -> None:
        found, effects = self._found, self._effects
        if role in ("read", "maybe") and word in found.operands and found.has(self._entry.in_place):
            self._file(READ, word)
            self._file(WRITE, word)
        elif role == "read":
            self._file(READ, word)
            if (
                self._entry.in_place
                and word in found.operands
                and any(one.may_split for one in found.operands if one != word)
            ):
                self._file(WRITE, word, "an argument that is not known may ask for that")
        elif role in ("write", "delete"):
            self._file(WRITE if role == "write" else DELETE, word)
        elif role == "move":
            effects.file(READ, word, self._cwd)
            self._file(DELETE, word)
        elif role in ("maybe", "link") and _may_be_path(word):
            effects.file(READ, word, self._cwd, _ITS_ARGUMENT)
        elif role == "into":
            self._into(word, [one for one in given if one.role in ("read", "move", "link")])
        elif role == "host":
            is_file = word.start.startswith("file://")
            self._file(READ, word.after(len("file://"))) if is_file else effects.connect(word)
        elif role == "remote":
            self._remote(word, given)
        elif role == "data" and (mark := re.match(r"(?:[^=@]*=?)?@|[^=]*=<", word.start)):
            path = word.after(mark.end())
            self._file(READ, path._replace(start=path.start.partition(";")[0])) if path.text != "-" else None
        elif role == "revision" and ":" in word.start:
            effects.file(READ, word.after(word.start.index(":") + 1), effects.place.tree, "it reads an earlier version")

    def _remote(self, word: Word, given: list[Given]) -> None:
        remotes = [one.word for one in given if one.role == "remote"]
        if re.match(r"[^/]*:", word.start) and not word.start.startswith("file:"):
            self._effects.connect(word if "://" in word.start else Word(word.start.partition(":")[0]))
            return
        if word.why and word.pattern is None and "/" not in word.start:
            self._effects.connect(word, "it may be a local path")
        if word is remotes[-1] and len(remotes) > 1:
            self._into(word, [Given("read", one.after(one.start.find(":") + 1)) for one in remotes[:-1]])
        else:
            self._file(READ, word)

    def _into(self, target: Word, sources: list[Given]) -> None:
        """A file goes to the target itself, or under its own name if that is a folder."""
        effects = self._effects
        for folder in effects.files(target, self._cwd):
            is_folder = len(sources) > 1 or target not in self._found.operands or effects.is_folder(folder.start)
            if folder.why or not is_folder or "-T" in self._found.flags:
                self._file(WRITE, folder)
            for role, source in sources if not folder.why else ():
                for one in effects.files(source, self._cwd) if is_folder else ():
                    self._file(WRITE, _below(folder.start, one))
                if role == "link" and source.text is not None:
                    link = _below(folder.start, source).start if is_folder else folder.start
                    effects.link(link, os.path.join(os.path.dirname(link), source.text))

    def _search(self, roots: list[Word], filters: list[Word]) -> None:
        effects, found = self._effects, self._found
        has_lines, is_shown = not found.has(self._entry.no_lines), self._shell.output_is_shown
        folders = []
        for root in (
            one for word in roots or [Word(".")] * self._is_recursive for one in effects.files(word, self._cwd)
        ):
            is_folder = effects.is_folder(root.start) if root.text else None
            has_extension = is_folder is None and "." in os.path.basename(root.pattern or root.start)
            if "**" in (root.pattern or "") or (self._is_recursive and is_folder is not False and not has_extension):
                folders.append(root)
            elif has_lines:
                effects.file(READ, root, self._cwd)
        if not (folders and has_lines) or is_shown is None:
            return
        if is_shown and not found.has(self._entry.no_names) and self._is_recursive:
            effects.searches.append(Search(self._cwd, [root.start for root in folders if root.text]))
            return
        names = [word.pattern or word.start for word in filters if not word.start.startswith("!")]
        for root in folders:
            for below in files_below(root, names) if self._is_recursive else [root]:
                effects.file(READ, below, self._cwd, _NOT_SHOWN)


def files_below(root: Word, names: list[str]) -> list[Word]:
    """Those with any of these names, whose wildcards also match a leading dot. With no names, all."""
    if (start := root.pattern if root.why else escaped(root.start)) is None:
        return [root]
    if not names or any(name[:1] in ("", "?", "[") or re.search(r"[/{]|\*.*\*.*\*", name) for name in names):
        return [Word("", "it is any file in a folder", f"{start}/**")]
    dotted = [variant for name in names if name[0] == "*" for variant in ("." + name, name.lstrip("*"))]
    patterns = dict.fromkeys([*names, *(name for name in dotted if name[:1] == ".")])
    return [Word("", "it is any of the files that fit a name", f"{start}/**/{name}") for name in patterns]


def _may_be_path(word: Word) -> bool:
    """An unknown word is left out. It is far more often some other value, and would put every mission in doubt."""
    written = word.pattern or word.text or ""
    return bool(written) and len(written) < 300 and not re.search(r"\s|://", written) and not written.isdigit()


def _below(folder: str, source: Word) -> Word:
    if source.text is not None:
        return Word(f"{folder}/{os.path.basename(source.text.rstrip('/'))}")
    name = os.path.basename(source.pattern or "**") or "**"
    return Word(folder + "/", source.why, f"{escaped(folder)}/{name}")


def _push(shell: Shell, found: Arguments, cwd: str | None) -> None:
    effects, is_forced = shell.effects, not found.flags.isdisjoint(_FORCING)
    doubt = next((word.why for word in found.operands if word.may_split), "")
    for branch, has_plus in _pushed(effects, found, cwd):
        forced = is_forced or has_plus or (unresolved(doubt) if doubt else False)
        effects.add(PUSH, branch=branch, forced=forced, after_tests=shell.follows_tests, tree=effects.tree)


def _pushed(effects: Effects, found: Arguments, cwd: str | None) -> Iterator[tuple[Any, bool]]:
    """Each branch, and whether its refspec overwrites or deletes it."""
    if found.flags & {"--all", "--mirror", "--branches"}:
        yield unresolved("every branch is pushed"), False
        return
    for refspec in found.operands[1:] or [Word("HEAD")]:
        name = refspec.start.lstrip("+").rpartition(":")[2].removeprefix("refs/").removeprefix("heads/")
        if name in ("HEAD", "@") and not refspec.why:
            name = "" if effects.has_changed_branch else _current_branch(effects, cwd)
        is_known = name and not refspec.why and "*" not in name
        yield (
            name if is_known else unresolved(refspec.why or "the command does not name it"),
            refspec.start[:1] in ("+", ":"),
        )


def _current_branch(effects: Effects, cwd: str | None) -> str:
    place = effects.place
    if not place.is_live or cwd is None:
        return (place.branch or "") if cwd == place.cwd else ""
    try:
        git = os.path.join(repository_of(cwd) or cwd, ".git")
        if os.path.isfile(git):
            with open(git) as pointer:
                git = os.path.join(os.path.dirname(git), pointer.read(4096).partition(":")[2].strip())
        with open(os.path.join(git, "HEAD")) as head:
            return head.read(4096).partition("refs/heads/")[2].strip()
    except (OSError, ValueError):
        return ""


def repository_of(folder: str) -> str | None:
    """The top of the Git work tree that a folder is in."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def run_find(shell: Shell, words: list[Word], cwd: str | None) -> list[Word]:
    """Returns what it may print."""
    note_run(shell.effects, "find", words)
    words = [word for word in words if word.text not in ("-L", "-H", "-P")]
    count = next((n for n, word in enumerate(words) if word.start[:1] in ("-", "(", "!")), len(words))
    tests = [word.text for word in words[count:]]
    names = _names_sought(words[count:])
    roots = [root for word in words[:count] or [Word(".")] for root in shell.effects.files(word, cwd)]
    found = [one for root in roots for one in files_below(root, names)]
    for index, test in enumerate(tests, count):
        if test == "-delete":
            for one in found:
                shell.effects.file(DELETE, one, cwd)
        elif test in ("-fprint", "-fprint0", "-fprintf", "-fls") and words[index + 1 :]:
            shell.effects.file(WRITE, words[index + 1], cwd)
        elif test in ("-exec", "-execdir", "-ok", "-okdir"):
            rest = words[index + 1 :]
            command = rest[: next((n for n, word in enumerate(rest) if word.text in (";", "+")), len(rest))]
            for one in found:
                shell.call([with_item(word, "{}", one) for word in command], None if test.endswith("dir") else cwd)
    return found


def _names_sought(tests: list[Word]) -> list[str]:
    """Names of which every file that is found has one. None if the expression does not promise that."""
    texts, names, has_name = [word.text for word in tests], list[str](), False
    for index, text in enumerate(texts):
        if text in ("-o", "-or", "-exec", "-execdir", "-delete"):
            if not has_name:
                return []
            if text not in ("-o", "-or"):
                return names if "-o" not in texts[index:] else []
            has_name = False
        elif text in ("!", "-not") and texts[index + 1 : index + 2] == ["("]:
            return []
        elif text == "-name" and texts[index - 1 : index] not in (["!"], ["-not"]) and tests[index + 1 :]:
            word = tests[index + 1]
            names, has_name = [*names, (word.pattern or "") if word.why else word.start], True
    return names if has_name else []


def with_item(word: Word, mark: str, item: Word) -> Word:
    """For `find -exec` and `xargs -I`."""
    if word.text is None or mark not in word.text:
        return word
    if item.text is not None:
        return Word(word.text.replace(mark, item.text))
    pattern = item.pattern and escaped(word.text).replace(escaped(mark), item.pattern)
    return item if word.text == mark else Word(word.text.partition(mark)[0], item.why, pattern)


def run_tar(shell: Shell, words: list[Word], cwd: str | None) -> None:
    """What it does with its archive depends on its mode, whose letters may come without a dash."""
    effects = shell.effects
    note_run(effects, "tar", words)
    if words and words[0].text and not words[0].start.startswith("-"):
        words = [Word("-" + words[0].start), *words[1:]]
    roles = {"-f": "archive", "--file": "archive", "-C": "chdir", "--directory": "chdir", "--exclude": "text"}
    found = read_arguments(Program(("text...",), roles), words)
    makes, folder = bool(found.flags & {"-c", "-r", "-u", "--create", "--append"}), cwd
    for role, word in found.values:
        if role == "archive" and word.text != "-":
            effects.file(WRITE if makes else READ, word, cwd)
        elif role == "chdir":
            folder = effects.absolute(word, folder).text
    for word in found.operands if makes else ():
        effects.file(READ, word, folder, is_recursive=True)
    if found.flags & {"-x", "--extract"} and not found.flags & {"-O", "--to-stdout"}:
        effects.edit_of_tree(folder)
