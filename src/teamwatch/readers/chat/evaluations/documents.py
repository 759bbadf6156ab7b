"""What the harnesses' logs share: each run is a JSON document, and its parts may be out of order."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.transcript import Turn
from teamwatch.readers.fields import Fields
from teamwatch.readers.files import LogFile, extension
from teamwatch.readers.json_layout import Head, read_document, read_values


def read_documents(log: LogFile) -> Iterator[tuple[int, dict[str, Any] | Broken]]:
    """Each with its line. A file may be one document of any size, a list of them, or one a line."""
    is_one = not Head(log).objects and log.head.lstrip().startswith("{")
    if is_one and extension(log.name) not in (".jsonl", ".ndjson"):
        values: Iterable[tuple[int, Any]] = [(1, read_document(log))]
    else:
        values = ((value.line, value.data) for value in read_values(log))
    for line, data in values:
        yield line, data if isinstance(data, dict | Broken) else Broken(log.name, line, "not a JSON object", None)


def listed(holder: Fields, key: str) -> list[dict[str, Any]]:
    """The objects in a list, for the caller to keep a separate account of each."""
    for item in (items := holder.objects(key)):
        item.skip_all()
    return [dict(item.data) for item in items]


def instant(written: object) -> datetime | None:
    """For putting times in order. One with no offset is compared as if it were UTC."""
    try:
        time = datetime.fromisoformat(written) if isinstance(written, str) else None
    except ValueError:
        return None
    return time and time.replace(tzinfo=time.tzinfo or UTC)


def in_order_of_time(turns: list[Turn]) -> list[Turn]:
    """Agents may work at once. A turn with no time stays behind the one before it."""
    keyed, last = list[tuple[datetime, int, Turn]](), datetime.min.replace(tzinfo=UTC)
    for turn in turns:
        keyed.append((last := instant(turn.time) or last, len(keyed), turn))
    return [turn for _, _, turn in sorted(keyed)]
