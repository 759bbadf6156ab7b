"""Each side less the first, in each condition and measure that both have. All the differences are one family."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from teamwatch.errors import TeamwatchError
from teamwatch.lab.compare.sides import Side
from teamwatch.lab.stats.bootstrap import Bootstrap
from teamwatch.lab.stats.estimate import Estimate, together
from teamwatch.lab.stats.rates import Rate, difference
from teamwatch.lab.trials import UNITS
from teamwatch.lab.trials.trial import Count, Trial
from teamwatch.wording import quote

_Cells = dict[str, dict[str, list[Trial]]]
"""By condition and unit."""


@dataclass(frozen=True)
class Difference:
    side: str
    condition: str
    measure: str
    estimate: Estimate
    rates: tuple[float, float] | None
    """This side's and the first's, on the same units."""
    unpaired: int
    """The units on which only one of the two was observed. They are in neither rate."""


def differences(sides: Sequence[Side], seed: int) -> list[Difference]:
    first, unit = sides[0], UNITS[sides[0].run.folder.run.study]
    bootstrap, base = Bootstrap(sorted({trial.unit for trial in first.trials}), seed), _cells(first)
    if_none = f"no {unit} was observed in both"
    pairs: dict[tuple[str, str, str], tuple[Rate, Rate, int]] = {}
    for side in sides[1:]:
        cells = _cells(side)
        for condition in _shared_conditions(first, base, side, cells, unit):
            for measure in next(iter(base[condition].values()))[0].counts:
                own, other = (_counts(each[condition], measure) for each in (cells, base))
                both = sorted(own.keys() & other.keys())
                rates = [Rate(bootstrap, {name: counts[name] for name in both}, if_none) for counts in (own, other)]
                pairs[side.letter, condition, measure] = rates[0], rates[1], len(own.keys() ^ other.keys())
        if not any(rate.units for key, (rate, _, _) in pairs.items() if key[0] == side.letter):
            raise _unpairable(first, side, if_none)
    estimates = together({repr(key): partial(difference, own, other) for key, (own, other, _) in pairs.items()})
    return [
        Difference(*key, estimates[repr(key)], (own.value, other.value) if own.units else None, unpaired)
        for key, (own, other, unpaired) in pairs.items()
    ]


def _cells(side: Side) -> _Cells:
    cells: _Cells = defaultdict(lambda: defaultdict(list))
    for trial in side.trials:
        cells[trial.condition][trial.unit].append(trial)
    return cells


def _shared_conditions(first: Side, base: _Cells, side: Side, cells: _Cells, unit: str) -> list[str]:
    """A name alone makes no pair: another seed or file may give the same name to another scenario."""
    if not (shared := sorted(base.keys() & cells.keys())):
        has = " and ".join(f"{quote(min(each))}" for each in (base, cells))
        raise _unpairable(first, side, f"they have no condition in common, but such ones as {has}")
    alike = [(name, condition) for condition in shared for name in base[condition] if name in cells[condition]]
    if not alike:
        has = " and ".join(quote(each.trials[0].unit) for each in (first, side))
        raise _unpairable(first, side, f"they have no {unit} in common, but such ones as {has}")
    for name, condition in alike:
        one, other = base[condition][name][0].basis, cells[condition][name][0].basis
        for what, value in one.items():
            if value is not None and other.get(what) not in (None, value):
                raise _unpairable(
                    first, side, f"for the {unit} {quote(name)} in {quote(condition)}, the {what} differs"
                )
    return shared


def _counts(units: dict[str, list[Trial]], measure: str) -> dict[str, Count]:
    seen = {unit: [count for trial in trials if (count := trial.counts.get(measure))] for unit, trials in units.items()}
    return {unit: (sum(hits for hits, _ in own), sum(tries for _, tries in own)) for unit, own in seen.items() if own}


def _unpairable(first: Side, side: Side, why: str) -> TeamwatchError:
    return TeamwatchError(
        f"{first.given} and {side.given} cannot be paired: {why}. Run both with the same --seed, inputs and design."
    )
