from collections.abc import Callable
from typing import Any

from teamwatch.engine.logic import calculate, may_be_absent, reasons
from teamwatch.evidence.fixes import as_decimal, as_range
from teamwatch.evidence.values import Flaw, Unknown
from teamwatch.policy import Policy

_NO_GROUND = Flaw(None, "a place is outside the terrain file, or has no data there; it needs a file that covers it")


def for_policy(policy: Policy) -> Callable[..., Any]:
    terrain = policy.terrain
    assert terrain

    def above_ground(lat: Any, lon: Any, alt: Any) -> Any:
        why, is_optional = reasons(lat, lon), may_be_absent(lat, lon)
        if (ground := terrain.elevation(as_range(lat), as_range(lon))) is None:
            return Unknown((*why, _NO_GROUND), may_be_absent=is_optional or may_be_absent(alt))
        low, high = (as_decimal(end, 3) for end in ground)
        return calculate("-", alt, low if low == high and not is_optional else Unknown(why, low, high, is_optional))

    return above_ground
