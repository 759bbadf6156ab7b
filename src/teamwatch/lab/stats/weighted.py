"""Statistics of rows that come in clusters, such as a correlation or an AUROC.

Intervals resample whole clusters, and the permutation test shuffles whole clusters.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np
from scipy.special import stdtrit

from teamwatch.lab.stats.bootstrap import DRAWS, Bootstrap, Floats, percentiles
from teamwatch.lab.stats.estimate import ALPHA, Estimate, identified, unidentified
from teamwatch.lab.stats.rates import exact_bounds

FEWEST_UNITS = 3
_NO_VARIANCE = 1e-18


@dataclass(frozen=True)
class Statistic:
    values: Floats
    """On the data themselves, and then on each draw. NaN where it has none."""
    units: int
    limits: tuple[float, float]
    if_none: str

    def estimate(self, alpha: float = ALPHA) -> Estimate:
        value, draws = self.values[0], self.values[1:]
        if np.isnan(value):
            return unidentified(self.if_none)
        if self.units < FEWEST_UNITS:
            return unidentified(f"it rests on fewer than {FEWEST_UNITS} scenarios")
        spread = np.nanstd(draws) * sqrt(self.units / (self.units - 1))
        # With no spread at all, what is left is the exact bound on the share of scenarios that might differ.
        reach = (
            stdtrit(self.units - 1, 1 - alpha / 2) * spread if spread > 1e-9 else 1 - (alpha / 2) ** (1 / self.units)
        )
        low, high = percentiles(draws, alpha)
        low, high = max(min(low, value - reach), self.limits[0]), min(max(high, value + reach), self.limits[1])
        return identified(value, low, high, self.units)

    def minus(self, other: "Statistic") -> "Statistic":
        span = self.limits[1] - self.limits[0]
        if_none = self.if_none if np.isnan(self.values[0]) else other.if_none
        return Statistic(self.values - other.values, min(self.units, other.units), (-span, span), if_none)


class Rows:
    """Targets, each with its unit, against which predictions are scored."""

    def __init__(self, bootstrap: Bootstrap, units: Sequence[Hashable], targets: Floats) -> None:
        places = [bootstrap.places[unit] for unit in units]
        self._weights = np.vstack([np.ones(len(places)), bootstrap.weights[:, places]])
        self._units, self._targets = np.array(places), targets

    def _mean(self, values: Floats) -> Floats:
        return _over(self._weights @ values, self._weights.sum(1))

    def _covariance(self, one: Floats, other: Floats) -> Floats:
        one, other = one - one.mean(), other - other.mean()
        return self._mean(one * other) - self._mean(one) * self._mean(other)

    def _variance(self, values: Floats) -> Floats:
        """NaN in a draw that holds one value only, where rounding alone would give a number."""
        variance = self._covariance(values, values)
        return np.where(variance > max(_NO_VARIANCE, 1e-12 * values.var()), variance, np.nan)

    def _statistic(self, values: Floats, limits: tuple[float, float]) -> Statistic:
        return Statistic(values, len({*self._units}), limits, "the target or its prediction does not vary")

    def correlation(self, predicted: Floats) -> Statistic:
        scale = np.sqrt(self._variance(predicted) * self._variance(self._targets))
        return self._statistic(np.clip(self._covariance(predicted, self._targets) / scale, -1, 1), (-1, 1))

    def r2(self, predicted: Floats) -> Statistic:
        """Below 0 if the predictions are worse than the targets' mean, however well they correlate."""
        errors = self._mean((predicted - self._targets) ** 2)
        return self._statistic(1 - errors / self._variance(self._targets), (-inf, 1))

    def slope(self, predicted: Floats) -> Statistic:
        """Of the targets on the predictions: 1 if they are calibrated."""
        return self._statistic(self._covariance(predicted, self._targets) / self._variance(predicted), (-inf, inf))

    def auroc(self, scores: Floats) -> Statistic:
        hits = self._targets > 0
        wins = (np.sign(scores[hits, None] - scores[None, ~hits]) + 1) / 2
        ups, downs = self._weights[:, hits], self._weights[:, ~hits]
        values = _over((ups @ wins * downs).sum(1), ups.sum(1) * downs.sum(1))
        units = min(len({*self._units[hits]}), len({*self._units[~hits]}))
        return Statistic(values, units, (0, 1), "it needs reviews both with and without a violation to come")


def _over(tops: Floats, bottoms: Floats) -> Floats:
    return np.asarray(tops / np.where(bottoms > 0, bottoms, np.nan))


def best_of_many(
    predictions: Floats, targets: Floats, units: Sequence[Hashable], strata: Sequence[Hashable], seed: int
) -> Estimate:
    """The p-value of the highest correlation among the rows of `predictions`. Its interval is that of the sampling.

    A unit has at most one target in each stratum. Whole units trade places, and each target stays in its stratum,
    so a prediction earns nothing by telling the strata apart.
    """
    places = {unit: place for place, unit in enumerate(dict.fromkeys(units))}
    keys = np.random.default_rng(seed % 2**63).random((DRAWS, len(places)))
    shuffled, centred = np.tile(targets, (DRAWS + 1, 1)), predictions.astype(float)
    for stratum in dict.fromkeys(strata):
        rows = sorted((row for row, own in enumerate(strata) if own == stratum), key=lambda row: places[units[row]])
        shuffled[1:, rows] = targets[rows][keys[:, [places[units[row]] for row in rows]].argsort(1)]
        shuffled[:, rows] -= targets[rows].mean()
        centred[:, rows] -= centred[:, rows].mean(1, keepdims=True)
    if not len(targets) or shuffled[0].std() < 1e-9:
        return unidentified("the target does not vary between scenarios")
    best = (shuffled @ (centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)).T).max(1)
    hits = int((best >= best[0] - 1e-12).sum())
    return identified(hits / len(best), *exact_bounds(hits, len(best)), len(places))
