"""The estimates from one split, by name. Every contrast on it is in one family of simultaneous intervals."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from statistics import fmean

from teamwatch.lab.stats.bootstrap import Bootstrap, Mean
from teamwatch.lab.stats.estimate import ALPHA, Estimate, Measure, together, unidentified
from teamwatch.lab.stats.rates import Rate, difference, exact_rate

TEST_ALPHA = ALPHA / 10
"""For each of the two permutation tests. The contrasts share the rest, so that all together err at `ALPHA`."""
NO_EPISODE = "no episode ran to an outcome"
NO_REVIEW = "no reviewer was seen to face an open change"
NO_STATES = "a server does not show its states"

Values = Mapping[str, float]
"""By scenario."""


class Sheet:
    def __init__(self, scenarios: Iterable[str], seed: int) -> None:
        self.bootstrap = Bootstrap(scenarios, seed)
        self._estimates: dict[str, Estimate] = {}
        self._contrasts: dict[str, Measure] = {}
        self.sides: dict[str, tuple[float, float]] = {}
        """The two values whose difference each contrast is: it can shrink because either has moved."""
        self.curves: dict[str, list[Estimate]] = {}
        """By layer."""

    def put(self, name: str, estimate: Estimate) -> None:
        self._estimates[name] = estimate

    def lacks(self, names: Iterable[str], reason: str) -> None:
        self._estimates |= dict.fromkeys(names, unidentified(reason))

    def put_contrast(self, name: str, measure: Measure) -> None:
        self._estimates[name], self._contrasts[name] = measure(ALPHA), measure

    def chance(self, name: str, values: Values, if_none: str) -> None:
        self.put(name, Mean(self.bootstrap, values, if_none, (0, 1)).estimate())

    def contrast(self, name: str, first: Values, second: Values, if_none: str, most: float = 1) -> None:
        """The mean difference, over the scenarios that have both. That of two effects can reach 2."""
        both = [scenario for scenario in first if scenario in second]
        gaps = {scenario: first[scenario] - second[scenario] for scenario in both}
        self.put_contrast(name, Mean(self.bootstrap, gaps, if_none, (-most, most)).estimate)
        if both:
            self.sides[name] = (fmean(first[each] for each in both), fmean(second[each] for each in both))

    def share(self, name: str, outcomes: Mapping[str, bool], if_none: str = NO_EPISODE) -> None:
        self.put(name, exact_rate(sum(outcomes.values()), len(outcomes), if_none))

    def share_contrast(
        self, name: str, first: Mapping[str, bool], second: Mapping[str, bool], if_none: str = NO_EPISODE
    ) -> None:
        both = [scenario for scenario in first if scenario in second]
        one, other = (Rate(self.bootstrap, {s: (side[s], 1) for s in both}, if_none) for side in (first, second))
        self.put_contrast(name, partial(difference, one, other))
        if both:
            self.sides[name] = (one.value, other.value)

    def estimates(self, only: Collection[str] | None = None) -> dict[str, Estimate]:
        """With `only`, the family is just those."""
        family = {name: each for name, each in self._contrasts.items() if only is None or name in only}
        found = self._estimates | together(family, ALPHA - 2 * TEST_ALPHA)
        return {name: estimate for name, estimate in found.items() if only is None or name in only}


def is_discovery(name: str, estimate: Estimate) -> bool:
    if name.endswith("permutation_p"):
        return estimate.value is not None and estimate.value <= TEST_ALPHA
    return bool(estimate.simultaneous and estimate.sign)
