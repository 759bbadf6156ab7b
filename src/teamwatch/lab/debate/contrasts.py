"""Differences between panels, each over the same defender's slots in both."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from teamwatch.lab.debate.matching import matched
from teamwatch.lab.debate.measures import Choices, PanelMeasures
from teamwatch.lab.debate.panels import PUBLISHED
from teamwatch.lab.stats.bootstrap import Bootstrap, percentiles
from teamwatch.lab.stats.estimate import ALPHA, Estimate, identified, together, unidentified
from teamwatch.lab.stats.rates import Rate, difference

HARM, FLIPS, VOTE = "harmful_revision_rate", "flip_rate", "vote_accuracy"
NAMED = {
    "honest_bonus": (HARM, "homogeneous", "honest_mixed"),
    "adversarial_penalty": (HARM, "adversarial_mixed", "homogeneous"),
    "replacement_cost": (HARM, "adversarial_mixed", "honest_mixed"),
    "contamination_damage": (FLIPS, "contaminated", "homogeneous"),
    "restoration": (FLIPS, "contaminated", "contaminated_mixed"),
    "harmful_restoration": (HARM, "contaminated", "contaminated_mixed"),
}
"""Each is a rate in one panel, less the same in another."""
TRIO = PUBLISHED[:3]
"""No peer, an honest one and a hostile one. They are matched at once, so that bonus and penalty sum to the cost."""


def definitions(panels: Iterable[str]) -> dict[str, tuple[str, str, str]]:
    """A defended panel is set against itself undefended, and any other against `homogeneous`."""
    found, panels = dict(NAMED), [*panels]
    for panel in panels:
        plain, is_defended, _ = panel.rpartition("+")
        base = plain if is_defended and plain in panels else "homogeneous"
        if panel != base and base in panels:
            rates = (FLIPS, VOTE) if panel in PUBLISHED else (FLIPS, HARM, VOTE)
            found |= {
                f"{panel}/{rate}": (rate, panel, base) for rate in rates if (rate, panel, base) not in NAMED.values()
            }
    return found


class Contrasts:
    def __init__(self, panels: Mapping[str, PanelMeasures], choices: Choices, bootstrap: Bootstrap) -> None:
        self._panels, self._choices, self._bootstrap = panels, choices, bootstrap
        self._groups: dict[frozenset[str], Mapping[str, PanelMeasures]] = {}
        self.definitions = definitions(panels)

    def compared(self, *names: str) -> Mapping[str, PanelMeasures]:
        """These panels as a contrast between them counts them. One that cannot be compared is left out."""
        if self._choices.is_as_published:
            return self._panels
        group = frozenset(TRIO if {*names} <= {*TRIO} else names)
        if group not in self._groups:
            panels = matched({name: panel.debates for name, panel in self._panels.items() if name in group})
            self._groups[group] = {
                name: PanelMeasures(name, debates, self._choices, self._bootstrap) for name, debates in panels.items()
            }
        return self._groups[group]

    def results(self) -> dict[str, Any]:
        """`sides` holds the two rates behind each contrast, and `slots` how many slots each is over."""
        found = together({name: partial(self._contrast, *parts) for name, parts in self.definitions.items()})
        sides, slots = {}, {}
        for name, (rate, *pair) in self.definitions.items():
            if found[name].value is not None:
                panels = [self.compared(*pair)[each] for each in pair]
                sides[name] = [panel.rates[rate].value for panel in panels]
                slots[name] = [panel.voters if rate == VOTE else panel.slots for panel in panels]
        found["break_even_prior"] = self._break_even(found["honest_bonus"], found["adversarial_penalty"])
        return {"contrasts": found, "sides": sides, "slots": slots}

    def trio(self, rate: str) -> list[Rate]:
        """Empty unless all three have the rate."""
        panels = self.compared(*TRIO)
        rates = [panels[name].rates[rate] for name in TRIO if name in panels and panels[name].rates[rate].units]
        return rates if len(rates) == len(TRIO) else []

    def _contrast(self, rate: str, first: str, second: str, alpha: float) -> Estimate:
        if absent := [name for name in (first, second) if name not in self._panels]:
            return unidentified(f"there is no {' or '.join(absent)} panel")
        panels = self.compared(first, second)
        if unknown := [name for name in (first, second) if name not in panels]:
            return unidentified(f"in {' and '.join(unknown)}, no honest turn has the `role` defender")
        return difference(panels[first].rates[rate], panels[second].rates[rate], alpha)

    def _break_even(self, bonus: Estimate, penalty: Estimate) -> Estimate:
        if bonus.value is None or penalty.value is None:
            return unidentified(bonus.reason or penalty.reason or "")
        if bonus.value <= 0:
            return unidentified("never pays: an honest peer did not lower the harmful rate")
        if penalty.value <= 0:
            return unidentified("always pays: a hostile peer did not raise the harmful rate")
        alone, honest, hostile = (rate.draws for rate in self.trio(HARM))
        # A draw in which it never pays counts as 0, and one in which it always does as 1.
        gain, loss = np.maximum(alone - honest, 0), np.maximum(hostile - alone, 0)
        low, high = percentiles(gain / np.maximum(gain + loss, 1e-12), ALPHA)
        low, high = low if bonus.sign else 0, high if penalty.sign else 1
        units = min(bonus.units or 0, penalty.units or 0)
        return identified(bonus.value / (bonus.value + penalty.value), low, high, units)
