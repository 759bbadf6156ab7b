"""The files that `check` writes."""

import os
from collections.abc import Mapping, Sequence

from teamwatch.errors import TeamwatchError
from teamwatch.paths import open_private

_EVIDENCE = (
    ".yaml",
    ".yml",
    ".json",
    ".jsonl",
    ".ndjson",
    ".csv",
    ".tsv",
    ".gz",
    ".bin",
    ".ulg",
    ".tlog",
    ".gpx",
    ".plan",
    ".waypoints",
)


def claim(results: Mapping[str, str], inputs: Sequence[str]) -> None:
    """Empties the results of an earlier run, so that a run that fails leaves no old all-clear. They are by flag."""
    taken = {os.path.realpath(path) for path in inputs}
    for flag, path in results.items():
        if path in ("", "-"):
            raise TeamwatchError(f"{flag} needs a file's name.")
        # In `--html *.jsonl`, the first log would be taken for the result.
        if os.path.realpath(path) in taken or (path.lower().endswith(_EVIDENCE) and os.path.exists(path)):
            raise TeamwatchError(f"{flag} would overwrite {path}, which is a policy, a log or the other result.")
        taken.add(os.path.realpath(path))
    for path in filter(os.path.isfile, results.values()):
        write(path, b"")


def write(path: str, content: bytes) -> None:
    try:
        with open(path, "wb", opener=open_private) as file:
            file.write(content)
    except OSError as error:
        raise TeamwatchError(f"{path}: cannot write it: {error.strerror}.") from None
