"""One line on standard error that tells how far a long command has got. It is drawn only on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from teamwatch.wording import printable

DELAY = 1.0
"""Seconds. A quicker command shows nothing, and does not pay for importing rich."""
_BETWEEN_FRAMES = 0.2


class _Line(Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.state: tuple[str, int, int | None] = "", 0, None
        self.is_over = Event()

    def run(self) -> None:
        if self.is_over.wait(DELAY):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with bar:
            while True:
                step, done, total = self.state
                task = bar.add_task(printable(step), total=total, completed=done)
                bar.refresh()
                if self.is_over.wait(_BETWEEN_FRAMES):
                    return
                bar.remove_task(task)


_line: _Line | None = None


@contextmanager
def shown(step: str = "") -> Iterator[None]:
    """Shows what `note` is told, and wipes it at the end. Nothing else may be printed meanwhile."""
    global _line
    _line = line = _Line() if sys.stderr.isatty() else None
    try:
        if step:
            note(step)
        yield
    finally:
        _line = None
        if line and line.ident:
            line.is_over.set()
            line.join()


def note(step: str, done: int = 0, total: int | None = None) -> None:
    """It does nothing outside `shown`, so library code may call it."""
    if line := _line:
        line.state = step, done, total
        # Started late, so that a pool of processes is forked while there is only one thread.
        if not line.ident:
            line.start()
