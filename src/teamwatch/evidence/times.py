"""Stamps: reading them into whole microseconds, and writing them out."""

from datetime import UTC, tzinfo
from decimal import Decimal
from math import isfinite
from typing import Any

from teamwatch.policy.dates import EPOCH, MICROSECOND, read_date
from teamwatch.policy.numbers import EXACT, MICROSECONDS, as_number, to_microseconds, to_seconds

LATEST_SECOND = 10**11
"""The year 5138. A larger stamp is almost surely in milliseconds, and would shrink every window a thousandfold."""

EARLIEST_FLOAT, LATEST_FLOAT = float(-LATEST_SECOND), float(LATEST_SECOND)
"""A float is compared with another far more quickly than with an int."""
round_float = float.__round__
"""As `round`, in half the time."""

_FIRST_SECOND_SHOWN_AS_DATE = 10**8


def read_stamp(value: object, per_second: int, zone: tzinfo = UTC) -> int:
    """A number of units, or a date, which is in `zone` if it has no offset. A ValueError says what is wrong with it."""
    number: Any = value if type(value) is float and per_second == 1 and isfinite(value) else as_number(value)
    if number is None:
        if (stamp := read_date(value, zone)) is None:
            raise ValueError("is neither a number of seconds nor a date such as 2026-01-31T09:00:00Z")
        return stamp
    if not -LATEST_SECOND * per_second < number < LATEST_SECOND * per_second:
        raise ValueError("is too large; for milliseconds, add `clock: {unit: ms}` to the policy")
    if per_second == 1:
        # Through a float, as typed decoding does, so that both give the same microsecond.
        return round(float(number) * MICROSECONDS)
    return to_microseconds(EXACT.divide(number, per_second))


def in_seconds(stamp: float | None) -> float | None:
    """For JSON, which has no infinity."""
    return stamp / MICROSECONDS if isinstance(stamp, int) else None


def show_seconds(seconds: float) -> str:
    return show_stamp(round(seconds * MICROSECONDS))


def show_stamp(stamp: int) -> str:
    if _FIRST_SECOND_SHOWN_AS_DATE <= stamp // MICROSECONDS < LATEST_SECOND:
        return (EPOCH + stamp * MICROSECOND).isoformat(timespec="microseconds")[:26].rstrip("0").rstrip(".") + "Z"
    return show_span(stamp)


def show_span(microseconds: int) -> str:
    return f"{Decimal(to_seconds(microseconds)):f} s"


def show_length(microseconds: int) -> str:
    """Roughly, in the largest two units that it reaches."""
    if microseconds < 60 * MICROSECONDS:
        return f"{microseconds / MICROSECONDS:.3g} s"
    left = round(microseconds / MICROSECONDS)
    parts: list[tuple[int, str]] = []
    for unit, seconds in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        count, left = divmod(left, seconds)
        parts += [(count, unit)] if count or parts else []
    return " ".join(f"{count:,} {unit}" for count, unit in parts[:2] if count)
