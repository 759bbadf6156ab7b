"""Hours, days, weeks and months in a time zone. Times are microseconds since 1970, or infinite.

The periods of one length divide all time between them. A day begins at the first instant that has its date, so it may
last 23 or 25 hours, or begin at 01:00. An hour begins each time that the clock shows, or jumps over, a full hour, so a
repeated hour is two.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from math import inf

_HOUR = 3600 * 10**6
LONGEST = {"hour": 2 * _HOUR, "day": 48 * _HOUR, "week": 8 * 24 * _HOUR, "month": 32 * 24 * _HOUR}
"""No period lasts longer. A zone that moved across the date line has had the same day twice."""
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_LARGEST_SHIFT = 3
"""In hours: how far around a time to look for the full hours that a change of the clocks may have brought near."""


def wall_clock(time: float, zone: tzinfo) -> datetime:
    """Raises `OverflowError` outside the years 1 to 9999."""
    return (_EPOCH + int(time) * _TICK).astimezone(zone).replace(tzinfo=None, fold=0)


class Periods:
    def __init__(self, unit: str, zone: tzinfo) -> None:
        self.unit, self.longest, self._zone = unit, LONGEST[unit], zone
        self._latest = (0, 0)
        """The period last asked for. The next time asked about is nearly always in it."""

    def around(self, time: float) -> tuple[int, int] | None:
        """The start of its period and that of the next. None for a time beyond the calendar."""
        if self._latest[0] <= time < self._latest[1]:
            return self._latest
        with suppress(OverflowError, ValueError):
            starts = list(self._starts_near(time))
            self._latest = max(at for at in starts if at <= time), min(at for at in starts if at > time)
            return self._latest
        return None

    def earliest(self, lo: float, tolerance: int = 0) -> float:
        """Nothing stamped before this is in the period of a time from `lo` on, by either of two clocks so far apart."""
        period = self.around(lo - tolerance) if lo != -inf else None
        return (period[0] if period else lo - tolerance - self.longest) - tolerance

    def surest(self, hi: float, tolerance: int = 0) -> float:
        """What is stamped from this on, and came before a time up to `hi`, is in that time's period by either clock."""
        period = self.around(hi + tolerance) if hi != inf else None
        return (period[0] if period else hi + tolerance) + tolerance

    def _starts_near(self, time: float) -> Iterator[int]:
        wall = wall_clock(time, self._zone)
        hour = wall.replace(minute=0, second=0, microsecond=0)
        if self.unit == "hour":
            coming = int(time) + _HOUR - (wall - hour) // _TICK
            yield from [coming] * (wall_clock(coming, self._zone).minute == 0)
            for step in range(-_LARGEST_SHIFT, _LARGEST_SHIFT + 1):
                yield from self._instants(hour + timedelta(hours=step))
            return
        day = hour.replace(hour=0)
        for step in range(3):
            if self.unit == "month":
                years, month = divmod(day.month - 1 + step, 12)
                midnight = datetime(day.year + years, month + 1, 1)
            else:
                midnight = day + timedelta(step if self.unit == "day" else 7 * step - day.weekday())
            yield self._instants(midnight)[0]

    def _instants(self, wall: datetime) -> tuple[int, ...]:
        """When the clock shows this, earliest first, or else when it jumps over it."""
        first, second = ((wall.replace(tzinfo=self._zone, fold=fold) - _EPOCH) // _TICK for fold in (0, 1))
        if first <= second:
            return first, second
        before, after = second, first
        while after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if wall_clock(middle, self._zone) < wall else (before, middle)
        return (after,)
