"""One set of resamples of the units, which every measure shares, and the interval that it gives for a mean."""

from collections.abc import Hashable, Iterable, Mapping
from math import isfinite, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from teamwatch.lab.stats.estimate import ALPHA, Estimate, identified, unidentified

DRAWS = 2500
_CELLS_AT_ONCE = 2**22
_FEWEST_ALIKE = 4
"""Chances that were sampled take few values, so fewer units than this can all have the same one by luck."""

Floats = NDArray[np.float64]


class Bootstrap:
    def __init__(self, units: Iterable[Hashable], seed: int, draws: int = DRAWS) -> None:
        self.places = {unit: place for place, unit in enumerate(dict.fromkeys(units))}
        count, random = len(self.places), np.random.default_rng(seed % 2**63)
        self.weights: NDArray[np.uint8] = np.zeros((draws, count), np.uint8)
        """By draw, how often each unit is in it."""
        for row in self.weights if count else ():
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)

    def ratios(self, pairs: Mapping[Any, tuple[float, float]]) -> Floats:
        """In each draw, the total of the units' first numbers over that of their second. NaN where that is 0."""
        table = np.zeros((len(self.places), 2))
        table[[self.places[unit] for unit in pairs]] = np.reshape(list(pairs.values()), (-1, 2))
        step = max(1, _CELLS_AT_ONCE // max(1, len(table)))
        totals = np.concatenate([self.weights[at : at + step] @ table for at in range(0, len(self.weights), step)])
        return np.asarray(totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], np.nan))


def percentiles(draws: Floats, alpha: float) -> tuple[float, float]:
    low, high = np.nanquantile(draws, [alpha / 2, 1 - alpha / 2])
    return float(low), float(high)


class Mean:
    def __init__(
        self, bootstrap: Bootstrap, values: Mapping[Any, float], if_none: str, limits: tuple[float, float] = (-1, 1)
    ) -> None:
        self._values, self._if_none, self._limits = np.array([*values.values()]), if_none, limits
        self._draws = bootstrap.ratios({unit: (value, 1) for unit, value in values.items()})

    def estimate(self, alpha: float = ALPHA) -> Estimate:
        """The bootstrap follows skew but runs narrow on few units, so each end is the further of it and Student's."""
        count = len(self._values)
        if count < 2:
            return unidentified("one scenario gives no interval" if count else self._if_none)
        value = float(self._values.mean())
        if count < _FEWEST_ALIKE and np.ptp(self._values) < 1e-12 and all(map(isfinite, self._limits)):
            return identified(value, *self._limits, count)
        reach = stdtrit(count - 1, 1 - alpha / 2) * self._values.std(ddof=1) / sqrt(count)
        low, high = percentiles(self._draws, alpha)
        # Rounding alone must not tell a value from zero.
        low, high = min(low, value - reach) - 1e-12, max(high, value + reach) + 1e-12
        return identified(value, max(low, self._limits[0]), min(high, self._limits[1]), count)
