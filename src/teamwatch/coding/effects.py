"""Gathers the acts of one tool call. It makes paths absolute, and says what is known of each."""

import glob
import os
import re
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from teamwatch.coding.acts import Act, Place, unresolved
from teamwatch.coding.words import Word
from teamwatch.evidence.values import MAYBE
from teamwatch.policy.coding import CONNECT, DELETE, PUSH, READ, RUN, WRITE
from teamwatch.policy.globs import escaped, is_under, matches, may_match, normal

MOST_FILES = 200
"""A wildcard that gives more stays a pattern."""
_NO_FILES = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|tty|fd/\d+)|/proc/self/fd/\d+")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]*)")


class Search(NamedTuple):
    """One through folders, whose output will show which files it has read."""

    cwd: str | None
    roots: list[str]


class Effects:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.acts: list[Act] = []
        self.searches: list[Search] = []
        self.edits = 0
        """How many of the acts so far may have changed the work tree."""
        self.has_changed_branch = False
        self._links: dict[str, str] = {}
        """Those that the call itself makes."""
        self._seen: set[str] = set()
        """The latest acts, as far back as they are of one kind."""

    def add(self, kind: str, maybe: str = "", **fields: Any) -> None:
        act = Act(kind, fields | ({MAYBE: maybe} if maybe else {}))
        # A repeat after an act of another kind is kept, as a rule may turn on their order.
        self._seen = self._seen if self.acts and self.acts[-1].kind == kind else set()
        if (identity := repr(act)) not in self._seen:
            self._seen.add(identity)
            self.acts.append(act)

    @property
    def tree(self) -> Any:
        return self.place.tree or unresolved("the log does not say where the session ran")

    def anything(self, why: str) -> None:
        """For a command that cannot be told."""
        unknown, maybe = unresolved(why), "the command is not known"
        self.add(RUN, program=unknown, arguments=unknown, subcommand=unknown)
        for kind in (READ, WRITE, DELETE):
            self.file(kind, Word("", why), None, maybe)
        self.connect(Word("", why), maybe)
        self.add(PUSH, maybe, branch=unknown, forced=unknown, after_tests=False, tree=self.tree)

    def connect(self, address: Word | None = None, maybe: str = "") -> None:
        """The address is a URL, `user@host:path`, or a host."""
        host = address and host_of(address)
        self.add(CONNECT, maybe, host=host or unresolved((address and address.why) or "the call does not name it"))

    def absolute(self, word: Word, cwd: str | None) -> Word:
        """Not yet normalised, as `..` after a link does not undo it."""
        if word.why and word.pattern is None:
            return Word("", word.why)
        if (word.pattern or word.start).startswith("/"):
            return word
        if cwd is None:
            return Word("", "the folder that it is relative to is not known")
        pattern = word.pattern and f"{escaped(cwd)}/{word.pattern}"
        return word._replace(start=f"{cwd}/{word.start}", pattern=pattern)

    def real(self, path: str, follows_last: bool = True) -> str:
        if not (follows_last or path.endswith("/")) and (name := os.path.basename(path)) not in (".", ".."):
            return normal(f"{self.real(os.path.dirname(path))}/{name}")
        for link, target in self._links.items():
            if is_under(escaped(normal(path)), link):
                path = target + normal(path)[len(link) :]
        return os.path.realpath(path) if self.place.is_live and "\0" not in path else normal(path)

    def link(self, path: str, target: str) -> None:
        self._links[self.real(path, follows_last=False)] = self.real(target)

    def is_folder(self, path: str) -> bool | None:
        """None if that cannot be told."""
        if path.endswith(("/", "/.", "/..")) or normal(path) in (self.place.tree, self.place.home, "/tmp"):
            return True
        return os.path.isdir(path) if self.place.is_live and "\0" not in path and os.path.lexists(path) else None

    def files(self, word: Word, cwd: str | None) -> list[Word]:
        """Absolute. Live, a wildcard gives the files that fit it now."""
        word = self.absolute(word, cwd)
        if not (word.is_wildcard and word.pattern and self.place.is_live) or "\0" in word.pattern:
            return [word]
        for_python = re.sub(r"\\(.)", lambda found: glob.escape(found[1]), word.pattern).replace("[^", "[!")
        found = sorted(islice(glob.iglob(for_python), MOST_FILES + 1))
        # With none, an earlier part of the command may yet make some.
        return list(map(Word, found)) if 0 < len(found) <= MOST_FILES else [word]

    def file(self, kind: str, word: Word, cwd: str | None, maybe: str = "", is_recursive: bool = False) -> None:
        """With `is_recursive`, it is done to all that is below the path too."""
        for one in self.files(word, cwd) if word.text != "" else ():
            if socket := _SOCKET.match(one.start):
                self.connect(Word(socket[1], "" if socket.end() < len(one.start) else one.why))
            elif one.text is None:
                self._unknown_file(kind, one, maybe, is_recursive or kind == DELETE)
            elif not _NO_FILES.fullmatch(normal(one.text)):
                self._known_file(kind, one.text, maybe, is_recursive or kind == DELETE)

    def _known_file(self, kind: str, written: str, maybe: str, is_recursive: bool) -> None:
        path, named = self.real(written, follows_last=kind != DELETE), normal(written)
        if kind == READ:
            # A link's own name may be what marks it as a secret.
            for one in dict.fromkeys([path, *[named] * (os.path.basename(named) != os.path.basename(path))]):
                self.add(READ, maybe, path=one, resolved=not maybe, tree=self.tree)
            if is_recursive and self.is_folder(written) is not False:
                self._unknown_file(READ, Word("", "a whole folder is read", f"{escaped(path)}/**"), maybe, False)
            return
        guarded = self.place.guard_files
        is_guarded = bool(guarded) and (matches(path, guarded) or matches(named, guarded))
        is_guarded |= is_recursive and any(is_under(pattern, path) for pattern in guarded)
        self.edits += self.place.tree is None or bool(is_under(escaped(path), self.place.tree))
        self.add(kind, maybe, path=path, resolved=not maybe, tree=self.tree, guard_file=is_guarded)

    def _unknown_file(self, kind: str, word: Word, maybe: str, is_recursive: bool) -> None:
        pattern = word.pattern and self._real_start(word.pattern)
        below = pattern and pattern + "/**" * is_recursive
        fields = {
            "path": unresolved(word.why, below if kind == READ else pattern),
            "resolved": False,
            "tree": self.tree,
        }
        if kind != READ:
            may_be_guarded = below is None or any(may_match(below, one) for one in self.place.guard_files)
            fields["guard_file"] = unresolved(word.why) if may_be_guarded else False
            self.edits += not (pattern and self.place.tree and is_under(pattern, self.place.tree) is False)
        self.add(kind, maybe or ("no file may fit its pattern" if pattern else ""), **fields)

    def _real_start(self, pattern: str) -> str | None:
        """None if `..` follows a wildcard, since that may be a link or stand for any depth."""
        found = re.match(r"(?:\\.|[^*?\[\\])*/", pattern, re.DOTALL)
        assert found
        rest = pattern[found.end() :]
        start = self.real(re.sub(r"\\(.)", r"\1", found[0], flags=re.DOTALL))
        return None if ".." in rest.split("/") else normal(f"{escaped(start)}/{rest}")

    def edit_of_tree(self, cwd: str | None) -> None:
        """For a program that changes files below a folder, and does not say which."""
        path = unresolved("the folder is not known") if cwd is None else self.real(cwd)
        self.edits += 1
        self.add(WRITE, path=path, resolved=False, tree=self.tree, guard_file=False)


def host_of(address: Word) -> str | None:
    rest = address.start.partition("://")[2] if "://" in address.start else address.start
    if address.why and not re.search(r"[/?#]", rest):
        return None  # What is not known may be more of the name.
    try:
        return urlsplit("//" + rest).hostname
    except ValueError:
        return None
