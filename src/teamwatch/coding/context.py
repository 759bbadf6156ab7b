"""What a program is told of the command that it is part of."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from teamwatch.coding.effects import Cwd, Effects
from teamwatch.coding.words import Word

Lines = list[Word] | None
"""What is known of some input or output: its whole text, or patterns of which each line fits one. None if nothing."""
Tests = frozenset[int]
"""Runs of tests, by their numbers."""


class Shell(Protocol):
    def call(self, words: list[Word], context: "Context") -> Lines:
        """Follows a program that another starts, and returns its output."""

    def script(
        self, text: Word, context: "Context", positional: list[Word] | None = None, has_pipefail: bool = False
    ) -> None:
        """Follows text in a shell of its own."""

    def note_tests(self) -> None:
        """The program runs tests, and its exit status is theirs."""

    def hide_status(self) -> None:
        """The program's exit status is not that of those which it started."""

    def follows_tests(self, context: "Context") -> bool:
        """It runs only if tests of the same command have passed, with no edit since."""


class Context(NamedTuple):
    shell: Shell
    effects: Effects
    cwd: Cwd
    environment: Mapping[str, Word]
    input: Lines = None
    """None if it is given none."""
    is_shown: bool | None = True
    """Whether its lines reach the agent as they are. None if they reach nobody."""
    passed: Tests = frozenset()
    """Those that have passed, if this runs at all."""
