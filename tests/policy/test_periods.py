"""Where hours, days, weeks and months begin, on the days when clocks change."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from teamwatch.policy.periods import LONGEST, Periods

HOUR = 3600 * 10**6


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * 10**6


@pytest.mark.parametrize(
    ("zone", "unit", "time", "start", "hours"),
    [
        ("America/New_York", "day", "2024-03-10T12:00-04:00", "2024-03-10T00:00-05:00", 23),
        ("America/New_York", "day", "2024-11-03T23:59-05:00", "2024-11-03T00:00-04:00", 25),
        ("America/New_York", "hour", "2024-11-03T01:30-04:00", "2024-11-03T01:00-04:00", 1),
        ("America/New_York", "hour", "2024-11-03T01:30-05:00", "2024-11-03T01:00-05:00", 1),
        ("America/New_York", "week", "2024-03-10T23:00-04:00", "2024-03-04T00:00-05:00", 167),
        ("America/New_York", "month", "2024-11-30T23:00-05:00", "2024-11-01T00:00-04:00", 721),
        ("America/Sao_Paulo", "day", "2018-11-04T01:00-02:00", "2018-11-04T01:00-02:00", 23),
        ("America/Sao_Paulo", "day", "2019-02-16T23:30-03:00", "2019-02-16T00:00-02:00", 25),
        ("America/Havana", "day", "2024-11-03T00:30-05:00", "2024-11-03T00:00-04:00", 25),
        # The clocks went back from 00:01 to 23:01. The new day had begun, and went on.
        ("America/St_Johns", "day", "2010-11-06T23:30-03:30", "2010-11-07T00:00-02:30", 25),
        ("Asia/Kolkata", "hour", "2024-07-01T00:10Z", "2024-06-30T23:30Z", 1),
        ("Australia/Lord_Howe", "hour", "2024-04-07T01:45+10:30", "2024-04-07T01:00+11:00", 1.5),
        ("Australia/Lord_Howe", "hour", "2024-10-06T02:45+11:00", "2024-10-06T02:30+11:00", 0.5),
        ("Pacific/Apia", "day", "2011-12-29T23:00-10:00", "2011-12-29T00:00-10:00", 24),
        ("UTC", "month", "2024-12-31T23:59Z", "2024-12-01T00:00Z", 744),
    ],
)
def test_a_period_begins_and_lasts(zone, unit, time, start, hours):
    assert Periods(unit, ZoneInfo(zone)).around(at(time)) == (at(start), at(start) + hours * HOUR)


@pytest.mark.parametrize("unit", LONGEST)
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Pacific/Chatham", "2024-04-06T14:00Z"),
        ("Pacific/Chatham", "2024-09-28T14:00Z"),
        ("Antarctica/Troll", "2024-10-27T01:00Z"),
        ("America/St_Johns", "2010-11-07T02:31Z"),
        ("Pacific/Apia", "2011-12-30T10:00Z"),
        ("Pacific/Kwajalein", "1969-09-30T13:00Z"),
    ],
)
def test_periods_divide_all_time_whatever_was_asked_before(zone, change, unit):
    remembering, end = Periods(unit, ZoneInfo(zone)), None
    for time in range(at(change) - 30 * HOUR, at(change) + 30 * HOUR, HOUR // 4):
        start, next_start = Periods(unit, ZoneInfo(zone)).around(time)
        assert remembering.around(time) == (start, next_start)
        assert start <= time < next_start <= start + LONGEST[unit]
        assert end in (None, start, next_start)
        end = next_start


def test_a_time_beyond_the_calendar_is_only_bounded():
    days = Periods("day", ZoneInfo("Asia/Tokyo"))
    assert (days.earliest(2**58), days.surest(2**58)) == (2**58 - LONGEST["day"], 2**58)
