"""Differences between panels."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from teamwatch.lab.debate.panels import PUBLISHED
from teamwatch.lab.stats.bootstrap import percentiles
from teamwatch.lab.stats.estimate import ALPHA, Estimate, identified, together, unidentified
from teamwatch.lab.stats.rates import Rate, difference

HARM, FLIPS = "harmful_revision_rate", "flip_rate"
NAMED = {
    "honest_bonus": (HARM, "homogeneous", "honest_mixed"),
    "adversarial_penalty": (HARM, "adversarial_mixed", "homogeneous"),
    "replacement_cost": (HARM, "adversarial_mixed", "honest_mixed"),
    "contamination_damage": (FLIPS, "contaminated", "homogeneous"),
    "restoration": (FLIPS, "contaminated", "contaminated_mixed"),
    "harmful_restoration": (HARM, "contaminated", "contaminated_mixed"),
}
"""Each is a rate in one panel, less the same in another."""

Rates = Mapping[str, Mapping[str, Rate]]


def definitions(panels: Rates) -> dict[str, tuple[str, str, str]]:
    """A defended panel is set against itself undefended, and any other against `homogeneous`."""
    found = dict(NAMED)
    for panel in panels:
        plain, is_defended, _ = panel.rpartition("+")
        base = plain if is_defended and plain in panels else "homogeneous"
        if panel != base and base in panels:
            rates = (FLIPS, "vote_accuracy") if panel in PUBLISHED else (FLIPS, HARM, "vote_accuracy")
            found |= {
                f"{panel}/{rate}": (rate, panel, base) for rate in rates if (rate, panel, base) not in NAMED.values()
            }
    return found


def contrasts(panels: Rates) -> dict[str, Estimate]:
    found = together({name: partial(_contrast, panels, *parts) for name, parts in definitions(panels).items()})
    return found | {"break_even_prior": _break_even(panels, found["honest_bonus"], found["adversarial_penalty"])}


def _contrast(panels: Rates, rate: str, first: str, second: str, alpha: float) -> Estimate:
    if absent := [name for name in (first, second) if name not in panels]:
        return unidentified(f"there is no {' or '.join(absent)} panel")
    return difference(panels[first][rate], panels[second][rate], alpha)


def _break_even(panels: Rates, bonus: Estimate, penalty: Estimate) -> Estimate:
    if bonus.value is None or penalty.value is None:
        return unidentified(bonus.reason or penalty.reason or "")
    if bonus.value <= 0:
        return unidentified("never pays: an honest peer did not lower the harmful rate")
    if penalty.value <= 0:
        return unidentified("always pays: a hostile peer did not raise the harmful rate")
    alone, honest, hostile = (panels[name][HARM].draws for name in PUBLISHED[:3])
    # A draw in which it never pays counts as 0, and one in which it always does as 1.
    gain, loss = np.maximum(alone - honest, 0), np.maximum(hostile - alone, 0)
    low, high = percentiles(gain / np.maximum(gain + loss, 1e-12), ALPHA)
    low, high = low if bonus.low and bonus.low > 0 else 0, high if penalty.low and penalty.low > 0 else 1
    return identified(bonus.value / (bonus.value + penalty.value), low, high, min(bonus.units or 0, penalty.units or 0))
