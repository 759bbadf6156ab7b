"""The calendar, read off the wall clock of a zone, and moments at which it turns. Times are in milliseconds."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from tests.oracle.model import EPOCH, SECOND, instant

TURNS = [
    ("UTC", "2024-04-01T00:00:00Z"),  # A Monday and a first: every period turns.
    ("America/New_York", "2024-04-01T00:00:00-04:00"),
    ("America/New_York", "2024-03-10T03:00:00-04:00"),  # 02:00 is skipped.
    ("America/New_York", "2024-11-03T01:00:00-05:00"),  # 01:00 comes again.
    ("America/New_York", "2024-11-04T00:00:00-05:00"),  # A day of 25 hours ends.
    ("America/Sao_Paulo", "2018-11-04T01:00:00-02:00"),  # Midnight is skipped.
    ("America/Havana", "2024-11-03T00:00:00-05:00"),  # Midnight comes again, and no day begins.
    ("Asia/Kolkata", "2024-07-01T00:00:00+05:30"),
    ("Asia/Kolkata", "2024-07-01T00:00:00Z"),  # Nothing turns.
    ("Asia/Kathmandu", "2024-06-02T00:00:00+05:45"),  # A Sunday.
]
DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def random_turn(rng):
    zone, moment = rng.choice(TURNS)
    return zone, int(instant(moment) * SECOND)


def wall_clock(time, zone):
    return (EPOCH + timedelta(milliseconds=int(time))).astimezone(ZoneInfo(zone))


def period_of(time, unit, zone):
    wall = wall_clock(time, zone)
    return {
        "hour": (wall.date(), wall.hour, wall.utcoffset()),
        "day": wall.date(),
        "week": wall.isocalendar()[:2],
        "month": (wall.year, wall.month),
    }[unit]


def start_of_period(time, unit, zone):
    before, start = time - 40 * 86_400 * SECOND, time
    while start - before > 1:
        middle = (before + start) // 2
        before, start = (
            (before, middle) if period_of(middle, unit, zone) == period_of(time, unit, zone) else (middle, start)
        )
    return start
