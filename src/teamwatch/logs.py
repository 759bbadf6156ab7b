"""Logging: loggers that mask what they write, tracebacks too, and notices of problems for the operator."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress

from teamwatch.detectors import mask
from teamwatch.wording import printable


def logger(name: str = "teamwatch") -> logging.Logger:
    found = logging.getLogger(name)
    found.addFilter(_mask_record)
    return found


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), ()
    if record.exc_info:
        record.exc_text, record.exc_info = mask(logging.Formatter().formatException(record.exc_info)), None
    return True


def say(text: str) -> None:
    # A closed terminal or a full log must not stop the evidence.
    with suppress(OSError):
        sys.stderr.write(f"{printable(text)}\n")
        sys.stderr.flush()


class ProblemLog:
    def __init__(self, subject: str, recovery: str, listener: Callable[[str], None] = lambda problem: None) -> None:
        self._subject, self._recovery, self._listener = subject, recovery, listener
        self._problem = ""

    def note(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            self._listener(problem)
            say(f"{self._subject}: {problem or self._recovery}")

    def clear(self) -> None:
        self.note("")
