from typing import Any

from teamwatch.engine.logic import may_be_absent, reasons
from teamwatch.engine.places import NO_PLACE, in_metres, is_no_place
from teamwatch.evidence.fixes import as_range
from teamwatch.evidence.values import Unknown
from teamwatch.policy.space.earth import ball_around, over_ground


def apply(*degrees: Any) -> Any:
    ranges = list(map(as_range, degrees))
    if is_no_place(*ranges[:2]) or is_no_place(*ranges[2:]):
        return Unknown((NO_PLACE,), low=0, may_be_absent=may_be_absent(*degrees))
    (one, radius), (other, other_radius) = ball_around(*ranges[:2]), ball_around(*ranges[2:])
    # Far away, the distance over the ground grows a little faster than the radius does.
    metres, doubt = over_ground(one, other), 1.01 * (radius + other_radius)
    return in_metres(metres - doubt, metres + doubt, reasons(*degrees), may_be_absent(*degrees))


bounds = apply
