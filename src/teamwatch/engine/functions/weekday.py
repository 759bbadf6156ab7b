from collections.abc import Callable
from typing import Any

from teamwatch.engine.functions.hour import doubts, readings
from teamwatch.engine.logic import may_be_absent
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Policy
from teamwatch.policy.periods import WEEKDAYS, Periods


def for_policy(policy: Policy) -> Callable[..., Any]:
    hours = Periods("hour", policy.time_zone)

    def weekday(time: Any) -> Any:
        days = frozenset([WEEKDAYS[wall.weekday()] for wall in readings(time, hours, policy.time_zone)] or WEEKDAYS)
        if len(days) == 1 and not may_be_absent(time):
            return min(days)
        day = Unknown(doubts(time), may_be_absent=may_be_absent(time))
        day.texts = days
        return day

    return weekday
