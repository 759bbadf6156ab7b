"""Inspect's log files: an `.eval` archive, a `.json` log, or samples on their own. Each sample is a mission."""

import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from teamwatch.evidence.lines import Broken, decode_json
from teamwatch.readers.chat.evaluations.documents import listed, read_documents
from teamwatch.readers.chat.evaluations.inspect_samples import read_sample
from teamwatch.readers.chat.transcript import Format, Gap, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields, skip_numbers
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import LONGEST_DOCUMENT, Head
from teamwatch.wording import printable, quote, shorten

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MOST_EXPANSION = 1000
"""How many times its own size an archive may unpack to, once that is more than one document may have."""
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, 93)
"""Inspect first used Deflate, and now Zstandard."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, OSError, RuntimeError, ValueError)
_HEADERS = ("header.json", "_journal/start.json")
_SUMMARIES = ("_journal/", "summaries.json", "reductions.json", "results.json", "header.json")
_BESIDE_SAMPLES = (
    *("version", "status", "eval", "plan", "results", "stats", "error", "tags", "metadata", "reductions"),
    *("log_updates", "config_updates", "location", "etag"),
)


class Inspect(Format):
    title = "a log of Inspect"

    @staticmethod
    def recognises(head: Head) -> bool:
        is_log = "eval" in head.keys and not head.keys.isdisjoint(["version", "plan", "samples"])
        is_sample = "epoch" in head.keys and "id" in head.keys and not head.keys.isdisjoint(["messages", "target"])
        return head.is_archive or is_log or is_sample

    def read(self, log: LogFile) -> Iterator[Transcript]:
        if log.is_archive:
            with log.on_disk() as path:
                yield from _read_archive(log, path)
            return
        for line, data in read_documents(log):
            if isinstance(data, Broken):
                yield Transcript.broken(data)
            elif "eval" in data or "samples" in data:
                header = Fields(data, _BESIDE_SAMPLES)
                skip_numbers(header)
                samples = listed(header, "samples")
                yield from _read_log(log.name, line, data, samples, header.unread())
            else:
                yield _transcript(log.name, line, None, data, [])


def _read_archive(log: LogFile, path: str) -> Iterator[Transcript]:
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE as error:
        yield Transcript.broken(Broken(log.name, 1, _damaged("the archive", error), None))
        return
    with archive:
        # A sample that was run again is added under the same name, and the last one counts.
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        if members.keys().isdisjoint(_HEADERS):
            raise log.error(1, "this is a zip archive, and no log of Inspect. Unpack it, and name the folder.")
        _refuse_if_too_large(log, members.values(), os.path.getsize(path))
        header = _read_member(log, archive, next(members[name] for name in _HEADERS if name in members))
        names = [name for name in members if name.startswith("samples/")]
        others = [name for name in members if not name.startswith(("samples/", *_SUMMARIES))]
        samples = (_read_member(log, archive, members[name]) for name in names)
        yield from _read_log(log.name, 1, {} if isinstance(header, Broken) else header, samples, others)


def _refuse_if_too_large(log: LogFile, members: Iterable[zipfile.ZipInfo], size: int) -> None:
    total = 0
    for member in members:
        if member.file_size > LONGEST_DOCUMENT:
            limit = f"the limit of {LONGEST_DOCUMENT // 2**20} MB"
            raise log.error(1, f"{quote(member.filename)} in it unpacks to more than {limit}.")
        total += member.file_size
    if total > max(LONGEST_DOCUMENT, MOST_EXPANSION * size):
        raise log.error(1, f"it unpacks to more than the limit of {MOST_EXPANSION:,} times its size.")


def _read_member(log: LogFile, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, Any] | Broken:
    try:
        if member.compress_type not in _METHODS:
            raise ValueError("packed in a way that Inspect does not use")
        content = bytearray()
        with archive.open(member) as stream:
            # zipfile unpacks all that it reads before it heeds the stated size, so it gets little at a time.
            while block := stream.read(4096):
                content += block
        if not isinstance(data := decode_json(content.decode()), dict):
            raise ValueError("not a JSON object")
    except _DAMAGE as error:
        return Broken(log.name, 1, _damaged(quote(member.filename), error), None)
    return data


def _damaged(what: str, error: Exception) -> str:
    return f"{what} is cut off or damaged ({printable(shorten(str(error), 100))})"


def _read_log(
    file: str, line: int, header: dict[str, Any], samples: Iterable[Any], unread: list[str]
) -> Iterator[Transcript]:
    task, count = _at(header, "eval", "task"), 0
    for sample in samples:
        count += 1
        yield (
            Transcript.broken(sample) if isinstance(sample, Broken) else _transcript(file, line, task, sample, unread)
        )
    expected = _at(header, "results", "completed_samples")
    if header.get("status") != "success":
        gap = Gap("the evaluation did not finish, so samples may be missing", "status")
    elif not count or (isinstance(expected, int) and count < expected):
        gap = Gap("the log lacks samples that were run", "samples")
    else:
        return
    yield Transcript(file, line, None, [Turn(line, [gap], is_numbered=False)], unread)


def _at(data: dict[str, Any], outer: str, inner: str) -> object:
    return data[outer].get(inner) if isinstance(data.get(outer), dict) else None


def _transcript(file: str, line: int, task: object, sample: dict[str, Any], unread: list[str]) -> Transcript:
    turns, own_unread = read_sample(sample, line)
    name = "/".join(filter(None, map(name_from, (task, sample.get("id"), sample.get("epoch")))))
    return Transcript(file, line, name or None, turns, [*unread, *own_unread])
