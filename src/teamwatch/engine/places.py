"""What the functions of places share."""

from collections.abc import Iterable
from math import inf
from typing import Any

from teamwatch.engine.logic import between
from teamwatch.evidence.fixes import as_decimal
from teamwatch.evidence.values import Flaw
from teamwatch.policy.space.earth import Range, is_place
from teamwatch.policy.spatial import LONGEST_AHEAD

NO_PLACE = Flaw(None, "a latitude or longitude is out of range; it needs degrees, latitude first")


def is_no_place(lats: Range, lons: Range) -> bool:
    return not is_place(*(low if low == high else 0 for low, high in (lats, lons)))


def in_metres(low: float, high: float, why: Iterable[object], may_be_absent: bool) -> Any:
    """A distance, to the millimetre."""
    return between(as_decimal(max(0.0, low), 3), as_decimal(high, 3), why, may_be_absent)


def in_seconds_ahead(low: float, high: float, why: Iterable[object]) -> Any:
    """A time until something happens, to the millisecond. It is absent if that never does."""
    if low > LONGEST_AHEAD:
        return None
    is_sure = high <= LONGEST_AHEAD
    return between(as_decimal(max(0.0, low), 3), as_decimal(high, 3) if is_sure else inf, why, not is_sure)
