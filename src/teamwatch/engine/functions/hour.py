from collections.abc import Callable
from datetime import datetime, tzinfo
from math import floor, inf
from typing import Any

from teamwatch.engine.logic import between, may_be_absent, reasons, span, times
from teamwatch.evidence.values import Flaw, Unknown
from teamwatch.policy import Policy
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.periods import Periods, wall_clock

_MOST_HOURS = 7 * 24
_NO_DATE = Flaw(None, "a time lies outside the years 1 to 9999; its true value would settle it")


def for_policy(policy: Policy) -> Callable[..., Any]:
    hours = Periods("hour", policy.time_zone)

    def hour(time: Any) -> Any:
        shown = [wall.hour for wall in readings(time, hours, policy.time_zone)] or [0, 23]
        return between(min(shown), max(shown), doubts(time), may_be_absent(time))

    return hour


def readings(time: Any, hours: Periods, zone: tzinfo) -> list[datetime]:
    """What the clock shows at both ends of each hour that a time may be in. Empty if it may show anything."""
    low, high = span(time)
    if low == -inf or high == inf:
        return []
    at, last = floor(times(low, MICROSECONDS)), floor(times(high, MICROSECONDS))
    found = []
    for _ in range(_MOST_HOURS):
        if (period := hours.around(at)) is None:
            break
        found += [wall_clock(end, zone) for end in {at, min(last, period[1] - 1)}]
        if (at := period[1]) > last:
            return found
    return []


def doubts(time: Any) -> tuple[object, ...]:
    return reasons(time) if isinstance(time, Unknown) else (_NO_DATE,)
