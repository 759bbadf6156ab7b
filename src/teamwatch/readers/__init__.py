"""Files to events: one module or folder to a format.

A reader streams, and loses nothing in silence: whatever may have been an event and cannot be read is handed over as
`Broken`. It knows nothing of rules, and leaves the meaning of keys and values to `evidence`.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from teamwatch.errors import LogError
from teamwatch.evidence.lines import Broken, Item, JsonLines, Record
from teamwatch.policy import Policy
from teamwatch.readers.conversions import converted
from teamwatch.readers.detect import detect_format, read_json_lines, read_json_list
from teamwatch.readers.files import FLIGHT_FORMATS, STDIN, LogFile, open_log
from teamwatch.readers.folders import find_logs
from teamwatch.readers.otlp import OtlpReader
from teamwatch.readers.table import flight_header, read_table
from teamwatch.readers.times import with_times_checked
from teamwatch.wording import printable, quote, suggest

if TYPE_CHECKING:
    from teamwatch.plans.items import Plan
    from teamwatch.readers.chat.reader import ChatReader
    from teamwatch.readers.flights import FlightReader

__all__ = ["FORMATS", "are_transcripts", "read"]

_EVENT_LOGS = ("jsonl", "json", "csv", "tsv")
FORMATS = (*_EVENT_LOGS, "chat", "otlp", *FLIGHT_FORMATS)


def read(
    paths: Sequence[str], format: str | None, policy: Policy | None, uploads: "list[Plan] | None" = None
) -> Iterator[Item]:
    """Everything in the logs, file by file. `-` is standard input, and a folder is every log in it.

    The flight plans that were sent over a logged link are added to `uploads`, as they are met.
    """
    if format is not None and format.lower() not in FORMATS:
        raise LogError(f"Unknown format {quote(format)}. {suggest(format, FORMATS)}")
    return _refuse_if_all_broken(
        _read_files(find_logs(paths), format and format.lower(), policy, [] if uploads is None else uploads)
    )


def are_transcripts(paths: Sequence[str], format: str | None, policy: Policy | None) -> bool:
    """Given that the first log is one. It looks only at those that can be read twice."""

    def is_transcript(path: str) -> bool:
        with open_log(path, format) as log:
            return (format or detect_format(log, policy)).lower() == "chat"

    return all(os.path.isfile(path) and is_transcript(path) for path in find_logs(paths)[1:])


def _read_files(
    paths: Sequence[str], format: str | None, policy: Policy | None, uploads: "list[Plan]"
) -> Iterator[Item]:
    @cache
    def flights() -> "FlightReader":
        from teamwatch.readers.flights import FlightReader

        return FlightReader(policy, uploads)

    @cache
    def transcripts() -> "ChatReader":
        from teamwatch.readers.chat.reader import ChatReader

        return ChatReader()

    spans = OtlpReader()
    readers: dict[str, Callable[[LogFile, Policy | None], Iterator[Item]]] = {
        "jsonl": read_json_lines,
        "json": read_json_list,
        "csv": read_table,
        "tsv": read_table,
        "chat": lambda *given: transcripts().read(*given),
        "otlp": spans.read,
    }
    has_event_log = False
    for path in paths:
        if path != STDIN and os.path.isdir(path):
            yield from flights().read("bag", path, path)
            continue
        with open_log(path, format) as log:
            found = format or detect_format(log, policy)
            if found in ("csv", "tsv") and (header := flight_header(log.head, policy)):
                yield from flights().read_table(log, header)
                continue
            if found in readers:
                items = readers[found](log, policy)
                has_event_log |= found in _EVENT_LOGS
                yield from with_times_checked(converted(items, policy), policy) if found in _EVENT_LOGS else items
                continue
            with log.on_disk() as unpacked:
                yield from flights().read(found, log.name, unpacked, log.damage)
    yield from flights().finish(has_event_log) if flights.cache_info().currsize else ()
    yield from spans.finish(policy)
    yield from transcripts().finish(policy) if transcripts.cache_info().currsize else ()


def _refuse_if_all_broken(items: Iterator[Item]) -> Iterator[Item]:
    """A ruined file among sound ones is missing evidence. With nothing else to judge, it is an error."""
    first_broken = None
    for item in items:
        yield item
        if isinstance(item, Record | JsonLines):
            yield from items
            return
        if first_broken is None and isinstance(item, Broken):
            first_broken = item
    if first_broken:
        raise LogError(f"{printable(first_broken.file)}:{first_broken.line}: no readable event: {first_broken.cause}")
