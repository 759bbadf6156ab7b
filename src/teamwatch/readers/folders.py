"""Which files the paths on a command line stand for."""

import gzip
import hashlib
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from teamwatch.errors import LogError
from teamwatch.readers.agent_folders import is_compressed_log, is_home, is_side_file, log_folders
from teamwatch.readers.files import FLIGHT_EXTENSIONS, STDIN, extension, is_bag_folder, open_log
from teamwatch.wording import printable

_LOG_EXTENSIONS = (
    *(".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".log", ".binpb", ".pb", ".eval", ".traj"),
    *FLIGHT_EXTENSIONS,
)
_EXTENSIONS_OF_ANY_TEXT = ("", ".txt", ".out")
_START = 2**16
_START_OF_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def find_logs(paths: Sequence[str]) -> list[str]:
    """Each file comes once, however often it is named: read twice, its unnumbered events would count twice."""
    by_real_path: dict[str, str] = {}
    for path in map(os.path.expanduser, paths):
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
    return _without_gzipped_copies(list(by_real_path.values()))


def _without_gzipped_copies(files: list[str]) -> list[str]:
    """The starts are compared first, so that files which differ are not unpacked twice."""
    regular = sorted(filter(os.path.isfile, files), key=_is_gzipped)
    if len(regular) < 2 or not _is_gzipped(regular[-1]):
        return files
    by_start = defaultdict(list)
    for file in regular:
        by_start[_digest(file, _START)].append(file)
    copies = set()
    for alike in by_start.values():
        seen = set()
        for file in alike if len(alike) > 1 and _is_gzipped(alike[-1]) else ():
            if (content := _digest(file, -1)) in seen and _is_gzipped(file):
                copies.add(file)
            seen.add(content)
    return [file for file in files if file not in copies]


def _is_gzipped(file: str) -> bool:
    return file.lower().endswith(".gz")


def _digest(file: str, size: int) -> bytes | str:
    """Of the first `size` bytes, or all if it is -1. A file that cannot be read is like no other."""
    try:
        with gzip.open(file) if _is_gzipped(file) else open(file, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256") if size < 0 else hashlib.sha256(stream.read(size))
    except (OSError, EOFError, zlib.error):
        return file
    return digest.digest()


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
        if (kept := log_folders(folder, [*subfolders, *names])) is not None:
            subfolders[:] = [name for name in kept if name in subfolders]
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") or is_home(folder, name))
        paths = (os.path.join(folder, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if not is_side_file(path))


def _is_log(path: str) -> bool:
    if extension(path) in _LOG_EXTENSIONS or os.path.isdir(path) or is_compressed_log(path):
        return True
    if extension(path) not in (*_EXTENSIONS_OF_ANY_TEXT, ".bin") or not os.path.isfile(path):
        return False
    try:
        with open_log(path) as log:
            return bool(log.flight_format if extension(path) == ".bin" else _START_OF_JSON.match(log.head))
    except LogError:
        return False
