"""Dates and times as programs, people and spreadsheets write them. Every format and every rule reads them here."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_YEAR = r"(?P<year>\d{4})"
_CLOCK = (
    r"(?:(?:,?\s|T)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d{1,9})?))?"
    r"[ \u202f]?(?P<half>[AP]M)?\s?(?P<offset>Z|UTC|GMT|[+-]\d\d:?\d\d)?)?"
)
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _CLOCK, re.IGNORECASE | re.ASCII)
    for date in (
        rf"{_YEAR}[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?P<first>\d\d?)[/-](?P<then>\d\d?)[/-]{_YEAR}",
        rf"(?P<day>\d\d?)[ -]{_MONTH}[ -]{_YEAR}",
        rf"{_MONTH} (?P<day>\d\d?),? {_YEAR}",
    )
]


def read_date(value: object, zone: tzinfo = UTC) -> int | None:
    """A date, a time or a datetime, in microseconds since 1970. Without an offset it is in `zone`.

    None if it is no date. A ValueError says that it may be either of two, or is a time that the zone skipped.
    """
    if isinstance(value, str):
        value = _parsed(value.strip())
    if not isinstance(value, datetime):
        return None
    if value.tzinfo is None:
        value = value.replace(tzinfo=zone)
        earlier, later = value.replace(fold=0).utcoffset(), value.replace(fold=1).utcoffset()
        if earlier != later and earlier is not None and later is not None:
            if earlier > later:
                raise ValueError(f"came twice in {zone}, as the clocks went back; write its offset")
            # Where the clocks go forward at midnight, the day still has a start.
            if (value.hour, value.minute, value.second) != (0, 0, 0):
                raise ValueError(f"never came in {zone}, as the clocks went forward; write its offset")
    return (value - EPOCH) // MICROSECOND


def is_date(text: str) -> bool:
    """In any spelling, and whether or not it says which of day and month is first."""
    try:
        return _parsed(text.strip()) is not None
    except ValueError:
        return True


def shows_day_first(texts: Iterable[str]) -> bool | None:
    """What the dates with a day over 12 show of dates such as 01/02/2024. None if none does, or they disagree."""
    shown = {_is_day_first(_parts(text.strip())) for text in texts} - {None}
    return shown.pop() if len(shown) == 1 else None


def with_day_placed(text: str, day_first: bool) -> str:
    """A date such as 01/02/2024 in ISO 8601. Any other text stays as it is."""
    parts = _parts(text.strip())
    return _iso(parts, day_first) if "first" in parts else text


def _parsed(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text.upper().replace(" UTC", "Z") if len(text) > 10 else text)
    except ValueError:
        if not (parts := _parts(text)):
            return None
    day_first = _is_day_first(parts)
    if "first" in parts and day_first is None and int(parts["first"]) != int(parts["then"]):
        raise ValueError("may have the day or the month first; write dates as YYYY-MM-DD")
    try:
        return datetime.fromisoformat(_iso(parts, bool(day_first)))
    except ValueError:
        return None


def _parts(text: str) -> dict[str, str]:
    return next((found.groupdict("") for spelling in _SPELLINGS if (found := spelling.fullmatch(text))), {})


def _is_day_first(parts: dict[str, str]) -> bool | None:
    first, then = int(parts.get("first", 0)), int(parts.get("then", 0))
    return None if (first > 12) == (then > 12) else first > 12


def _iso(parts: dict[str, str], day_first: bool) -> str:
    if "first" in parts:
        day, month = (parts["first"], parts["then"])[:: 1 if day_first else -1]
    else:
        day, month = parts["day"], parts["month"]
    number = int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    clock = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'].replace(',', '.') or '00'}"
    offset = "Z" if parts["offset"].isalpha() else parts["offset"]
    return f"{parts['year']}-{number:02}-{int(day):02}T{clock}{offset}"
