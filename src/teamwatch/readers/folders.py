"""Which files the paths on a command line stand for."""

import os
import re
from collections.abc import Iterator, Sequence

from teamwatch.errors import LogError
from teamwatch.readers.files import STDIN, extension, open_log
from teamwatch.readers.flight_formats import FLIGHT_EXTENSIONS, is_bag_folder
from teamwatch.wording import printable

_LOG_EXTENSIONS = (
    *(".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".log", ".binpb", ".pb", ".eval", ".traj"),
    *FLIGHT_EXTENSIONS,
)
_EXTENSIONS_OF_ANY_TEXT = ("", ".txt", ".out")
_START_OF_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def find_logs(paths: Sequence[str]) -> list[str]:
    """Each file comes once, however often it is named: read twice, its unnumbered events would count twice."""
    by_real_path: dict[str, str] = {}
    for path in paths:
        if path != STDIN and os.path.isdir(path):
            files = sorted(filter(_is_log, _walk(path)))
            if not files:
                raise LogError(
                    f"{printable(path)}: no log in this folder. A log's name ends in one of "
                    f"{', '.join(_LOG_EXTENSIONS)} or .bin, with or without .gz; name any other file itself."
                )
        else:
            files = [path]
        for file in files:
            by_real_path.setdefault(file if file == STDIN else os.path.realpath(file), file)
    return list(by_real_path.values())


def _walk(top: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise LogError(f"{printable(error.filename)}: cannot be read: {error.strerror}")

    visited = set()
    for folder, subfolders, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        if is_bag_folder(folder):
            subfolders.clear()
            yield folder
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (os.path.join(folder, name) for name in names if not name.startswith("."))


def _is_log(path: str) -> bool:
    if extension(path) in _LOG_EXTENSIONS or os.path.isdir(path):
        return True
    if extension(path) not in (*_EXTENSIONS_OF_ANY_TEXT, ".bin") or not os.path.isfile(path):
        return False
    try:
        with open_log(path) as log:
            return bool(log.flight_format if extension(path) == ".bin" else _START_OF_JSON.match(log.head))
    except LogError:
        return False
