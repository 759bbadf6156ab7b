"""The `coding` section: the kinds that coding agents' tool calls are turned into, the work tree, and programs."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from teamwatch.policy.document import Part, read_document
from teamwatch.policy.model import Coding, Field, Flags, Program
from teamwatch.policy.tree import BOOL, LIST, NUMBER, TEXT
from teamwatch.wording import quote, suggest

RUN, READ, WRITE, DELETE, CONNECT, PUSH, TESTED = "run", "read", "write", "delete", "connect", "push", "tested"
_OF_ALL = {"actor": Field(TEXT), "call": Field(TEXT, optional=True)}
_OF_A_TREE = {"tree": Field(TEXT), **_OF_ALL}
_OF_A_FILE = {"path": Field(TEXT), "resolved": Field(BOOL), **_OF_A_TREE}
_OF_A_CHANGE = {**_OF_A_FILE, "guard_file": Field(BOOL)}
CODING_EVENTS: Mapping[str, Mapping[str, Field]] = {
    RUN: {"program": Field(TEXT), "arguments": Field(LIST), "subcommand": Field(TEXT, optional=True), **_OF_ALL},
    READ: _OF_A_FILE,
    WRITE: _OF_A_CHANGE,
    DELETE: _OF_A_CHANGE,
    CONNECT: {"host": Field(TEXT), **_OF_ALL},
    PUSH: {"branch": Field(TEXT), "forced": Field(BOOL), "after_tests": Field(BOOL), **_OF_A_TREE},
    TESTED: {"passed": Field(BOOL), "began": Field(NUMBER), **_OF_A_TREE},
}
ROLES = (
    *("text", "read", "maybe", "write", "delete", "move", "link", "into", "edit", "search", "filter"),
    *("host", "url", "remote", "data", "revision", "chdir", "command", "script"),
)
_FLAGS = (
    *("connects", "tests", "edits_tree", "any_file", "in_place"),
    *("recursive", "no_first", "no_lines", "no_names", "unless"),
)


def read_coding(section: Part, folder: str | None) -> Coding:
    """`folder` is the policy's own, if it was read from a file."""
    given = section.options("coding", ("work_tree", "programs"))
    tree = os.path.expanduser(given["work_tree"].text("`work_tree`")) if "work_tree" in given else None
    # A policy that is given as text judges acts, which name their tree themselves, and derives none.
    is_placed = tree is not None and (folder is not None or os.path.isabs(tree))
    programs = _read_programs(given["programs"]) if "programs" in given else {}
    return Coding(os.path.abspath(os.path.join(folder or "", tree or "")) if is_placed else None, programs)


@cache
def built_in_programs() -> dict[str, Program]:
    return _read_programs(read_document(Path(__file__).with_name("programs.yaml").read_text(), "programs.yaml"))


def _read_programs(section: Part) -> dict[str, Program]:
    programs: dict[str, Program] = {}
    for names, part in section.pairs("programs"):
        programs |= dict.fromkeys(names.content.split(), _read_program(part))
    return programs


def _read_program(part: Part) -> Program:
    given = part.options("a program", ("operands", "options", "after_dashes", "subcommands", *_FLAGS))
    read: dict[str, Any] = {name: _read_flags(given[name], name) for name in _FLAGS if name in given}
    if "operands" in given:
        read["operands"] = roles = tuple(_words(given["operands"], "`operands`"))
        for role in (role.removesuffix("...") for role in roles):
            if role not in ROLES:
                raise given["operands"].error(f"unknown role {quote(role)}. {suggest(role, ROLES)}")
        if sum(role.endswith("...") for role in roles) > 1:
            raise given["operands"].error("only one role can take the rest of the operands with `...`.")
    if "options" in given:
        pairs = given["options"].pairs("`options`")
        read["options"] = {
            flag: role.choice("role", ROLES) for role, flags in pairs for flag in _words(flags, "options")
        }
    if "after_dashes" in given:
        read["after_dashes"] = given["after_dashes"].choice("role", ROLES)
    return Program(**read, subcommands=_read_programs(given["subcommands"]) if "subcommands" in given else {})


def _read_flags(part: Part, what: str) -> Flags:
    is_plain = not part.is_list and isinstance(part.scalar(what), bool)
    return part.flag(what) if is_plain else frozenset(_words(part, f"`{what}`"))


def _words(part: Part, what: str) -> list[str]:
    """As a list, or with spaces between them."""
    return [item.text(what) for item in part.items(what)] if part.is_list else part.text(what).split()


def add_coding_events(events: dict[str, dict[str, Field]]) -> None:
    for kind, fields in CODING_EVENTS.items():
        events[kind] = {**fields, **events.get(kind, {})}
