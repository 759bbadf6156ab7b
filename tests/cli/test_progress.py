"""Long commands tell how far they have got, on a terminal alone."""

import io
import time

import pytest

from teamwatch import progress
from teamwatch.readers import read


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")


def test_a_terminal_is_told_the_share_that_is_read_and_a_file_name_stays_text(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    (log := tmp_path / "[red]a\x1b]0;b.jsonl").write_text('{"agent": "a", "kind": "k", "time": 1}\n')
    with progress.shown():
        list(read([str(log)], None, None))
        deadline = time.monotonic() + 20
        while "100%" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    drawn = terminal.getvalue()
    assert ("100%" in drawn, "Reading [red]a" in drawn, "\x1b]0;" in drawn) == (True, True, False)
    assert drawn.endswith("\x1b[2K"), "the line is wiped"


def test_nothing_is_written_to_a_pipe_or_by_the_library(monkeypatch):
    monkeypatch.setattr("sys.stderr", pipe := io.StringIO())
    with progress.shown("Copying"):
        time.sleep(0.1)
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    progress.note("Copying")
    time.sleep(0.1)
    assert pipe.getvalue() == terminal.getvalue() == ""
