"""A measured value with its interval, or the reason why the data cannot give one."""

from collections.abc import Callable, Mapping
from typing import Literal

import msgspec

ALPHA = 0.05


class Estimate(msgspec.Struct, frozen=True, omit_defaults=True):
    value: float | None
    low: float | None
    high: float | None
    status: Literal["identified", "not_identifiable"]
    reason: str | None = None
    units: int | None = None
    """How many items or scenarios it rests on."""
    simultaneous: tuple[float, float] | None = None
    """An interval that holds together with the others of its family."""

    @property
    def widest(self) -> tuple[float | None, float | None]:
        """The interval that any claim rests on."""
        return self.simultaneous or (self.low, self.high)

    @property
    def sign(self) -> int:
        """Which side of zero its widest interval lies on. 0: it is not told from zero."""
        low, high = self.widest
        return 0 if low is None or high is None else (low > 0) - (high < 0)

    def __neg__(self) -> "Estimate":
        """The same difference, taken the other way round."""
        if self.value is None or self.low is None or self.high is None:
            return self
        wide = (-self.simultaneous[1], -self.simultaneous[0]) if self.simultaneous else None
        return msgspec.structs.replace(self, value=-self.value, low=-self.high, high=-self.low, simultaneous=wide)


def identified(value: float, low: float, high: float, units: int) -> Estimate:
    return Estimate(float(value), float(min(low, value)), float(max(high, value)), "identified", units=int(units))


def unidentified(reason: str) -> Estimate:
    return Estimate(None, None, None, "not_identifiable", reason)


Measure = Callable[[float], Estimate]
"""Gives its estimate at any error rate."""


def together(measures: Mapping[str, Measure], alpha: float = ALPHA) -> dict[str, Estimate]:
    """Adds simultaneous intervals, by Bonferroni's bound, which holds however the measures depend on one another."""
    estimates = {name: measure(ALPHA) for name, measure in measures.items()}
    family = [name for name, estimate in estimates.items() if estimate.value is not None]
    for name in family:
        wide = measures[name](alpha / len(family))
        if wide.low is not None and wide.high is not None:
            estimates[name] = msgspec.structs.replace(estimates[name], simultaneous=(wide.low, wide.high))
    return estimates
