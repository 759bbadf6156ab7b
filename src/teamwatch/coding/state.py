"""What is known of a shell at one point of a command."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from teamwatch.coding.effects import NOWHERE, Cwd
from teamwatch.coding.words import Word, one_of

if TYPE_CHECKING:
    from tree_sitter import Node

MOST_FOLDERS = 4


@dataclass
class State:
    cwd: Cwd
    variables: dict[str, Word]
    """One that is not here may have any value."""
    exported: frozenset[str] = frozenset({"HOME"})
    positional: list[Word] | None = None
    """`$1` and those after it."""
    functions: dict[str, "Node"] = field(default_factory=dict)
    previous_cwd: Cwd = NOWHERE
    pushed: tuple[Cwd, ...] = ()
    """The stack of `pushd`."""
    has_pipefail: bool = False
    expands_plainly: bool = True
    has_references: bool = False
    """A variable may stand for another, so that no value can be relied on."""

    def copy(self) -> "State":
        return replace(self, variables=dict(self.variables), functions=dict(self.functions))

    def environment(self) -> dict[str, Word]:
        """What a program that it starts is known to be given."""
        return {name: word for name, word in self.variables.items() if name in self.exported}

    def assign(self, name: str, word: Word | None) -> None:
        self.expands_plainly &= name not in ("IFS", "GLOBIGNORE")
        if word is None:
            self.variables.pop(name, None)
        else:
            self.variables[name] = word

    def variable(self, name: str) -> list[Word] | None:
        if self.has_references:
            return None
        if name in ("@", "*"):
            return self.positional
        if name.isdecimal() and len(name) < 4:
            is_known = self.positional is not None and 0 < int(name) <= len(self.positional)
            return [self.positional[int(name) - 1]] if self.positional and is_known else None
        if name == "PWD" and name not in self.variables:
            return [self.cwd[0] if len(self.cwd) == 1 else one_of(self.cwd, "it depends on the folder")]
        return [self.variables[name]] if name in self.variables else None


def either(one: State, other: State) -> State:
    """After two branches, of which one has run."""
    return State(
        _either_folder(one.cwd, other.cwd),
        {name: word for name, word in one.variables.items() if other.variables.get(name) == word},
        one.exported & other.exported,
        one.positional if one.positional == other.positional else None,
        other.functions | one.functions,
        _either_folder(one.previous_cwd, other.previous_cwd),
        one.pushed if one.pushed == other.pushed else (),
        one.has_pipefail and other.has_pipefail,
        one.expands_plainly and other.expands_plainly,
        one.has_references or other.has_references,
    )


def any_of(*states: State | None) -> State | None:
    """None stands for a branch that is not taken."""
    found = None
    for state in filter(None, states):
        found = either(found, state) if found else state
    return found


def _either_folder(one: Cwd, other: Cwd) -> Cwd:
    folders = tuple(dict.fromkeys(one + other))
    return folders if len(folders) <= MOST_FOLDERS else (one_of(folders, "it may be in any of several folders"),)
