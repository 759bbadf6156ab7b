"""`teamwatch diff`."""

import os
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import chain
from typing import IO, Any, TextIO

from teamwatch import progress
from teamwatch.checking import check_logs
from teamwatch.cli import options
from teamwatch.cli.output import print_json, print_lines
from teamwatch.errors import LogError
from teamwatch.evidence.lines import JsonLines, decode_json
from teamwatch.guard.replay import changed_attempts
from teamwatch.policy import load_policy
from teamwatch.readers import read
from teamwatch.report.difference import difference
from teamwatch.report.terminal import render_difference
from teamwatch.service.export import exported
from teamwatch.store import Store
from teamwatch.store.address import is_url
from teamwatch.store.folder import FILE_NAME


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the policy as it was")
    parser.add_argument("new", metavar="NEW", help="the policy as changed")
    options.add_logs(parser)
    options.add_evidence_flags(parser)
    options.add_json(parser)


def run(
    old: str, new: str, logs: list[str], format: str | None, assume_complete: bool, in_order: bool, as_json: bool
) -> int:
    """Show what a change of policy would have caught or dropped and, on a guard's record, decided otherwise.

    A LOG may be a data folder or a database. Exit status: 0 no difference, 1 some, 2 a bad policy, flag or file.
    """
    policies = load_policy(old), load_policy(new)
    exports = {log: _export_of(log) for log in logs if is_url(log) or os.path.isfile(os.path.join(log, FILE_NAME))}
    files, reports = [log for log in logs if log not in exports], []
    # A URL may hold a password.
    logs = [exports[log].file if is_url(log) else log for log in logs]
    with _standard_input_kept(needed="-" in logs) as kept, progress.shown():
        for policy in policies:
            kept.seek(0)
            items = chain(read(files, format, policy) if files else (), exports.values())
            # A folder's missions may still be running.
            given = ", ".join(logs), assume_complete, in_order
            reports.append(check_logs(policy, items, *given, list_all=True, live=bool(exports)))
        kept.seek(0)
        lines = chain(
            (line for file in files for line in _export_lines(kept.buffer if file == "-" else file)),
            (decode_json(line) for export in exports.values() for line in export.lines),
        )
        try:
            attempts = changed_attempts(lines, *policies)
        except (LookupError, TypeError, ValueError, AttributeError) as fault:
            raise LogError(f"{', '.join(logs)}: a line of the guard is not as an export writes it: {fault}.") from None
    found = replace(difference(*reports), attempts=attempts)
    if as_json:
        print_json(found.to_dict())
    else:
        print_lines(render_difference(found))
    return int(bool(found))


def _export_lines(file: str | IO[bytes]) -> Iterator[dict[str, Any]]:
    """None if it is any other log. The report has already warned of the lines that are broken."""
    if isinstance(file, str) and not os.path.isfile(file):
        return
    with open(file, "rb") if isinstance(file, str) else nullcontext(file) as stream:
        if b'"@export"' in stream.readline(10_000):
            for line in stream:
                with suppress(ValueError):
                    yield from [data] if isinstance(data := decode_json(line.decode()), dict) else ()


def _export_of(folder: str) -> JsonLines:
    with closing(Store(folder, may_write=False)) as store:
        return JsonLines(
            f"the export of {store.where if is_url(folder) else folder}",
            1,
            [line.decode(errors="replace") for line in exported(store, ())],
        )


@contextmanager
def _standard_input_kept(needed: bool) -> Iterator[TextIO]:
    """Each policy reads the logs in its own way, so standard input must be read twice."""
    original = sys.stdin
    with tempfile.TemporaryFile("w+") as copy:
        if needed:
            shutil.copyfileobj(original.buffer, copy.buffer)
            sys.stdin = copy
        try:
            yield copy
        finally:
            sys.stdin = original
