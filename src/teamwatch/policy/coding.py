"""The `coding` section: the kinds that coding agents' tool calls are turned into, and the work tree."""

import os
from collections.abc import Mapping

from teamwatch.policy.document import Part
from teamwatch.policy.model import Coding, Field
from teamwatch.policy.tree import BOOL, LIST, NUMBER, TEXT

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


def read_coding(section: Part, folder: str | None) -> Coding:
    """`folder` is the policy's own, if it was read from a file."""
    given = section.options("coding", ("work_tree",))
    tree = os.path.expanduser(given["work_tree"].text("`work_tree`")) if "work_tree" in given else None
    # A policy that is given as text judges acts, which name their tree themselves, and derives none.
    is_placed = tree is not None and (folder is not None or os.path.isabs(tree))
    return Coding(os.path.abspath(os.path.join(folder or "", tree or "")) if is_placed else None)


def add_coding_events(events: dict[str, dict[str, Field]]) -> None:
    for kind, fields in CODING_EVENTS.items():
        events[kind] = {**fields, **events.get(kind, {})}
