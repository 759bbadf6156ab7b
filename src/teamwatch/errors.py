"""The faults that are the user's to mend. The command line prints them and exits with status 2."""

from collections.abc import Iterator
from contextlib import contextmanager

from teamwatch.detectors import mask


class TeamwatchError(Exception):
    """A bad policy, file or argument. The message says where and why."""

    def __str__(self) -> str:
        return mask(super().__str__())


class PolicyError(TeamwatchError):
    """A policy that cannot be used."""

    def __init__(self, file: str, line: int, column: int, cause: str) -> None:
        super().__init__(file, line, column, cause)
        self.file, self.line, self.column, self.cause = file, line, column, cause

    def __str__(self) -> str:
        return mask(f"{self.file}:{self.line}:{self.column}: {self.cause}")


class LogError(TeamwatchError):
    """A log that cannot be read at all. One bad line is no such error: it is missing evidence."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wraps imports, so that a missing one gives the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        install = f"In a clone of teamwatch, run: pip install '.[{extra}]'"
        raise TeamwatchError(f"this needs the `{extra}` extra, as {error.name} is not installed. {install}") from None
