"""Simulated studies whose true values are known, for counting how often an interval holds them."""

from functools import partial

import numpy as np
from scipy.special import ndtr

from teamwatch.lab.stats.bootstrap import Bootstrap, Mean
from teamwatch.lab.stats.estimate import together
from teamwatch.lab.stats.rates import Rate, difference, exact_rate
from teamwatch.lab.stats.weighted import Rows, best_of_many


def _holds(estimate, truth):
    return estimate.value is None or estimate.low <= truth <= estimate.high


def _rate(random, bootstrap, chances):
    trials = random.integers(1, 9, len(chances))
    return Rate(bootstrap, dict(enumerate(zip(random.binomial(trials, chances), trials, strict=True))), "")


def exact(random, bootstrap, units):
    return _holds(exact_rate(random.binomial(units, 0.2), units, ""), 0.2)


def clustered_rate(random, bootstrap, units):
    return _holds(_rate(random, bootstrap, random.beta(0.6, 1.4, units)).estimate(), 0.3)


def rare_rate(random, bootstrap, units):
    return _holds(_rate(random, bootstrap, random.beta(0.1, 3.9, units)).estimate(), 0.025)


def paired_difference(random, bootstrap, units):
    chances = random.beta(1, 1, units)
    return _holds(difference(_rate(random, bootstrap, chances), _rate(random, bootstrap, 0.6 * chances)), 0.2)


def skewed_mean(random, bootstrap, units):
    return _holds(Mean(bootstrap, dict(enumerate(random.beta(1, 4, units))), "").estimate(), 0.2)


def simultaneous(random, bootstrap, units):
    first, *others = (_rate(random, bootstrap, np.full(units, 0.4)) for _ in range(4))
    measures = {f"rate{n}": partial(difference, first, other) for n, other in enumerate(others)}
    measures |= {
        f"mean{n}": Mean(bootstrap, dict(enumerate(random.normal(0, 0.1, units))), "").estimate for n in range(7)
    }
    return not any(estimate.sign for estimate in together(measures).values())


def correlation(random, bootstrap, units):
    shared = np.repeat(random.normal(size=units), 2)
    one, other = shared + random.normal(size=(2, 2 * units))
    return _holds(Rows(bootstrap, np.repeat(range(units), 2), one).correlation(other).estimate(), 0.5)


def auroc(random, bootstrap, units):
    hits = (random.random(3 * units) < 0.3).astype(float)
    area = Rows(bootstrap, np.repeat(range(units), 3), hits).auroc(hits + random.normal(size=3 * units))
    return _holds(area.estimate(), ndtr(1 / np.sqrt(2)))


def permutation(random, bootstrap, units):
    """Predictions that know only the stratum, of targets that are alike within a unit."""
    strata = np.tile([0, 1], units)
    targets = np.repeat(random.normal(size=units), 2) + strata
    predictions = np.repeat(random.normal(size=(8, units)), 2, axis=1) + strata
    return best_of_many(predictions, targets, np.repeat(range(units), 2), strata, 0).value > 0.05


CASES = (
    exact,
    clustered_rate,
    rare_rate,
    paired_difference,
    skewed_mean,
    simultaneous,
    correlation,
    auroc,
    permutation,
)


def coverage(case, units, studies):
    random, bootstrap = np.random.default_rng(units), Bootstrap(range(units), seed=1)
    return sum(case(random, bootstrap, units) for _ in range(studies)) / studies
