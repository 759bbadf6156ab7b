"""Gathers the acts of one tool call. It makes paths absolute, and says what is known of each."""

import glob
import os
import re
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from teamwatch.coding.acts import Act, Place, unresolved
from teamwatch.coding.words import Word, unknown
from teamwatch.evidence.values import MAYBE
from teamwatch.policy.coding import CONNECT, DELETE, PUSH, READ, RUN, WRITE
from teamwatch.policy.globs import escaped, is_under, matches, may_match, normal

MOST_ACTS, LONGEST_PATH = 2_000, 4_096
MOST_FILES = 200
"""A wildcard that gives more stays a pattern."""
_NO_FILES = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|tty|fd/\d+)|/proc/self/fd/\d+")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]*)")
_LITERAL_FOLDERS = re.compile(r"(?:\\.|[^*?\[\\])*/", re.DOTALL)
_QUOTED = re.compile(r"\\(.)", re.DOTALL)
_RECORD_FILES = ("*.db", "*.db-wal", "*.db-shm")

Cwd = tuple[Word, ...]
"""The folders that a command may be in. There are several after a `cd` that only may have run."""
NOWHERE: Cwd = (unknown("the folder that it is relative to is not known"),)


def cwd_at(path: str | None) -> Cwd:
    return NOWHERE if path is None else (Word(path),)


def path_of(cwd: Cwd) -> str | None:
    return cwd[0].text if len(cwd) == 1 else None


class TooMuch(Exception):
    """The call is too large to follow in the time that a hook has."""


class Search(NamedTuple):
    """One through folders, whose output will show which files it has read."""

    cwd: Cwd
    roots: list[Word]
    """Absolute."""


class Effects:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.acts: list[Act] = []
        self.searches: list[Search] = []
        self.edits = 0
        """How many of the acts so far may have changed the work tree."""
        self.has_changed_branch = self.has_moved_refs = False
        self._links: dict[str, str] = {}
        """Those that the call itself makes."""
        self._written: set[str] = set()
        self._seen: set[str] = set()
        """The latest acts, as far back as they are of one kind."""

    def add(self, kind: str, maybe: str = "", **fields: Any) -> None:
        act = Act(kind, fields | ({MAYBE: maybe} if maybe else {}))
        # A repeat after an act of another kind is kept, as a rule may turn on their order.
        if self.acts and self.acts[-1].kind != kind:
            self._seen.clear()
        if (identity := repr(act)) not in self._seen:
            self._seen.add(identity)
            self.acts.append(act)

    @property
    def tree(self) -> Any:
        return self.place.tree or unresolved("the log does not say where the session ran")

    def anything(self, why: str) -> None:
        """For a command that cannot be told."""
        value, maybe = unresolved(why), "the command is not known"
        self.add(RUN, program=value, arguments=value, subcommand=value)
        for kind in (READ, WRITE, DELETE):
            self._unknown_file(kind, unknown(why), maybe, is_recursive=False)
        self.connect(unknown(why), maybe)
        self.add(PUSH, maybe, branch=value, forced=value, after_tests=False, tree=self.tree)

    def run(self, name: str, words: list[Word], subcommand: Word | None = None) -> None:
        own = {} if subcommand is None else {"subcommand": _value(subcommand)}
        self.add(RUN, program=name, arguments=list(map(_value, words)), **own)

    def connect(self, address: Word | None = None, maybe: str = "") -> None:
        """The address is a URL, `user@host:path`, or a host."""
        address = address or Word("")
        self.add(CONNECT, maybe, host=_host_of(address) or unresolved(address.why or "the call does not name it"))

    def real(self, path: str, follows_last: bool = True) -> str:
        name = os.path.basename(path)
        if not follows_last and name not in ("", ".", ".."):
            return normal(f"{self.real(os.path.dirname(path))}/{name}")
        for link, target in self._links.items():
            if f"{normal(path)}/".startswith(f"{link}/"):
                path = target + normal(path)[len(link) :]
        return os.path.realpath(path) if self._can_look_up(path) else normal(path)

    def _can_look_up(self, path: str) -> bool:
        return self.place.is_live and not re.search("[\0\ud800-\udfff]", path)

    def link(self, path: str, target: str) -> None:
        self._links[self.real(path, follows_last=False)] = self.real(target)

    def is_folder(self, path: str) -> bool | None:
        """None if that cannot be told."""
        place, inside = self.place, normal(path) + "/"
        known = (f"{place.cwd}/", f"{place.tree}/", f"{place.home}/", "/tmp/", *place.guard_files)
        if path.endswith(("/", "/.", "/..")) or any(one.startswith(inside) for one in known):
            return True
        return os.path.isdir(path) if self._can_look_up(path) and os.path.lexists(path) else None

    def is_missing(self, folder: str) -> bool:
        """It is known not to be there, and the call has not made it."""
        if not self._can_look_up(folder) or os.path.isdir(folder):
            return False
        inside = self.real(folder) + "/"
        return not any(f"{path}/".startswith(inside) for path in self._written)

    def files(self, word: Word, cwd: Cwd) -> list[Word]:
        """Absolute, but not normalised, as `..` after a link does not undo it. Live, wildcards are looked up."""
        paths = dict.fromkeys(_absolute(word, folder) for folder in cwd)
        return [file for path in paths for file in self._fitting(path)]

    def _fitting(self, word: Word) -> list[Word]:
        if not (word.is_wildcard and word.pattern and self._can_look_up(word.pattern)):
            return [word]
        # Shells differ on `**`, and a wildcard at many levels could take minutes to look up.
        if "**" in word.pattern or sum(bool(re.search(r"[*?\[]", name)) for name in word.pattern.split("/")) > 2:
            return [word]
        for_python = _QUOTED.sub(lambda found: glob.escape(found[1]), word.pattern).replace("[^", "[!")
        found = sorted(islice(glob.iglob(for_python), MOST_FILES + 1))
        # With none, an earlier part of the command may yet make some.
        return list(map(Word, found)) if 0 < len(found) <= MOST_FILES else [word]

    def file(self, kind: str, word: Word, cwd: Cwd, maybe: str = "", is_recursive: bool = False) -> None:
        """With `is_recursive`, it is done to all that is below the path too."""
        if len(self.acts) > MOST_ACTS:
            raise TooMuch
        if word.text == "":
            return
        if kind == READ and word.name and not word.may_split:
            word = unknown(word.why, f"/**/{word.name}")
        for one in self.files(word, cwd):
            if socket := _SOCKET.match(one.start):
                self.connect(Word(socket[1], "" if socket.end() < len(one.start) else one.why))
            elif one.text is None:
                self._unknown_file(kind, one, maybe, is_recursive or kind == DELETE)
            elif _NO_FILES.fullmatch(normal(one.text)):
                continue
            elif kind == READ:
                self._read(one.text, maybe, is_recursive)
            else:
                self._change(kind, one.text, maybe, is_recursive or kind == DELETE)

    def _read(self, written: str, maybe: str, is_recursive: bool) -> None:
        path, named = self.real(written), normal(written)
        self.add(READ, maybe, path=path, resolved=not maybe, tree=self.tree)
        if os.path.basename(named) != os.path.basename(path):  # A link's own name may be what marks it as a secret.
            self.add(READ, maybe, path=named, resolved=not maybe, tree=self.tree)
        if is_recursive and self.is_folder(written) is not False:
            self._unknown_file(READ, unknown("a whole folder is read", f"{escaped(path)}/**"), maybe, False)

    def _change(self, kind: str, written: str, maybe: str, is_recursive: bool) -> None:
        path = self.real(written, follows_last=kind != DELETE)
        is_guarded = self._is_guarded(path) or self._is_guarded(normal(written))
        if is_recursive:
            is_guarded |= any(is_under(pattern, path) is not False for pattern in self.place.guard_files)
        if kind == WRITE:
            self._written.add(path)
        self._count_edit(escaped(path))
        self.add(kind, maybe, path=path, resolved=not maybe, tree=self.tree, guard_file=is_guarded)

    def write_if_guarded(self, word: Word, cwd: Cwd) -> None:
        """For a word that may name one of the files that a program changes without naming them."""
        for file in self.files(word, cwd):
            if file.text and self._is_guarded(self.real(file.text)):
                self.file(WRITE, file, cwd)

    def _is_guarded(self, path: str) -> bool:
        return bool(self.place.guard_files) and matches(path, self.place.guard_files)

    def _count_edit(self, pattern: str | None) -> None:
        if pattern is None or self.place.tree is None or is_under(pattern, self.place.tree) is not False:
            self.edits += 1

    def _unknown_file(self, kind: str, word: Word, maybe: str, is_recursive: bool) -> None:
        pattern = word.pattern and self._real_start(word.pattern)
        reach = f"{pattern}/**" if pattern and is_recursive else pattern
        maybe = maybe or ("no file may fit its pattern" if pattern else "")
        if kind == READ:
            self.add(READ, maybe, path=unresolved(word.why, reach), resolved=False, tree=self.tree)
            return
        is_guarded = unresolved(word.why) if reach is None or self._may_be_guarded(reach) else False
        self._count_edit(pattern)
        self.add(kind, maybe, path=unresolved(word.why, pattern), resolved=False, tree=self.tree, guard_file=is_guarded)

    def _may_be_guarded(self, pattern: str) -> bool:
        """A pattern for any depth, such as that of `find . -name '*.pyc'`, takes only a record that it fits."""
        for guarded in self.place.guard_files:
            passes_through = guarded.endswith("/") and "/**/" in pattern and not pattern.startswith(guarded)
            files = [guarded + name for name in _RECORD_FILES] if passes_through else [guarded]
            if any(may_match(pattern, file) for file in files):
                return True
        return False

    def _real_start(self, pattern: str) -> str | None:
        """None if `..` follows a wildcard, since that may be a link or stand for any depth."""
        found = _LITERAL_FOLDERS.match(pattern)
        if found is None or ".." in (rest := pattern[found.end() :]).split("/"):
            return None
        start = self.real(_QUOTED.sub(r"\1", found[0]))
        return normal(f"{escaped(start)}/{rest}")

    def edit_below(self, word: Word, cwd: Cwd, any_file: bool = False) -> None:
        """For a program that changes files at or below a path, and does not say which.

        With `any_file`, as when an archive decides, they may be the guard's own.
        """
        for folder in cwd:
            one = _absolute(word, folder)
            if one.text is None:
                pattern = one.pattern and self._real_start(one.pattern)
                path: Any = unresolved(one.why, pattern)
            else:
                path = self.real(one.text)
                pattern = escaped(path)
            self._count_edit(pattern)
            may_be_guarded = any_file and (pattern is None or self._may_be_guarded(f"{pattern}/**"))
            is_guarded = unresolved("the command does not name the files that it changes") if may_be_guarded else False
            self.add(WRITE, path=path, resolved=False, tree=self.tree, guard_file=is_guarded)


def _value(word: Word) -> Any:
    return unresolved(word.why) if word.why else word.start


def _absolute(word: Word, folder: Word) -> Word:
    if word.as_pattern is None:
        return unknown(word.why)
    if len(word.as_pattern) + len(folder.as_pattern or "") > LONGEST_PATH:
        return unknown("it is too long")
    if word.as_pattern.startswith("/"):
        return word
    if folder.as_pattern is None:
        return NOWHERE[0]
    pattern = f"{folder.as_pattern}/{word.as_pattern}"
    if folder.why:
        return Word(folder.start, folder.why, pattern)
    return word._replace(start=f"{folder.start}/{word.start}", pattern=pattern if word.why else None)


def _host_of(address: Word) -> str | None:
    rest = address.start.partition("://")[2] if "://" in address.start else address.start
    if address.why and not re.search(r"[/?#]", rest):
        return None  # What is not known may be more of the name.
    try:
        return urlsplit("//" + rest).hostname
    except ValueError:
        return None
