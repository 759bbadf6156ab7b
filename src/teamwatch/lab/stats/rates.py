"""Rates whose trials come in clusters, such as the revisions on one item, and differences between them.

A bootstrap's own percentiles give 0 to 0 for an event that was never seen, and run narrow on few items. So the
bootstrap gives the variance and the correlation, and exact bounds give the interval: at the effective number of
trials for a rate (Korn and Graubard, 1998), and combined for a difference (Zou and Donner, 2008).
"""

from collections.abc import Mapping
from math import sqrt
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from teamwatch.lab.stats.bootstrap import Bootstrap
from teamwatch.lab.stats.estimate import ALPHA, Estimate, identified, unidentified


def exact_bounds(hits: float, trials: float, alpha: float = ALPHA) -> tuple[float, float]:
    """Clopper and Pearson's. The counts need not be whole."""
    low = betaincinv(hits, trials - hits + 1, alpha / 2) if hits > 0 else 0.0
    high = betaincinv(hits + 1, trials - hits, 1 - alpha / 2) if hits < trials else 1.0
    return float(low), float(high)


def exact_rate(hits: int, trials: int, if_none: str) -> Estimate:
    """With no hit or no miss there is only one side to bound, and the bound is one-sided: 8.9% for 0 of 32."""
    if not trials:
        return unidentified(if_none)
    return identified(hits / trials, *exact_bounds(hits, trials, 2 * ALPHA if hits in (0, trials) else ALPHA), trials)


_UNSEEN_DISAGREEMENTS = 6
"""Arms that agreed on every unit may still differ on the next. This leaves about the room that an exact bound does."""


class Rate:
    def __init__(self, bootstrap: Bootstrap, counts: Mapping[Any, tuple[float, float]], if_none: str) -> None:
        """`counts` holds each unit's hits and trials."""
        counts = {unit: pair for unit, pair in counts.items() if pair[1]}
        self.hits, self.trials = (sum(pair[side] for pair in counts.values()) for side in (0, 1))
        self.units, self.if_none = len(counts), if_none
        self.value = self.hits / self.trials if counts else float("nan")
        self.draws = bootstrap.ratios(counts)

    def bounds(self, alpha: float) -> tuple[float, float]:
        trials = self._effective_trials(alpha)
        return exact_bounds(self.value * trials, trials, alpha)

    def _effective_trials(self, alpha: float) -> float:
        if self.trials == self.units or self.units == 1 or (variance := np.nanvar(self.draws)) < 1e-20:
            return self.units
        variance *= self.units / (self.units - 1)
        few_units = (ndtri(alpha / 2) / stdtrit(self.units - 1, alpha / 2)) ** 2
        return float(min(self.trials, self.value * (1 - self.value) / variance) * few_units)

    def estimate(self, alpha: float = ALPHA) -> Estimate:
        return identified(self.value, *self.bounds(alpha), self.units) if self.units else unidentified(self.if_none)


def difference(first: Rate, second: Rate, alpha: float = ALPHA) -> Estimate:
    """Paired as far as the two share units."""
    for rate in (first, second):
        if not rate.units:
            return unidentified(rate.if_none)
    units = min(first.units, second.units)
    correlation = _correlation(first, second)
    correlation = min(correlation, correlation * max(0.0, 1 - _UNSEEN_DISAGREEMENTS / units))
    (first_low, first_high), (second_low, second_high) = first.bounds(alpha), second.bounds(alpha)

    def reach(one: float, other: float) -> float:
        return sqrt(one**2 + other**2 - 2 * correlation * one * other)

    value = first.value - second.value
    low = value - reach(first.value - first_low, second_high - second.value)
    high = value + reach(first_high - first.value, second.value - second_low)
    return identified(value, max(low, -1), min(high, 1), units)


def _correlation(first: Rate, second: Rate) -> float:
    both = np.stack([first.draws, second.draws])[:, np.isfinite(first.draws + second.draws)]
    return float(np.asarray(np.corrcoef(both))[0, 1]) if both.size and both.var(1).min() > 1e-20 else 0.0
