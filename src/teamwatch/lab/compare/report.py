"""A comparison's page, its JSON, and its summary for the terminal."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from teamwatch.lab.claims import claim, sure_first
from teamwatch.lab.compare.pairs import Difference
from teamwatch.lab.compare.sides import Side
from teamwatch.lab.plots import intervals
from teamwatch.lab.presentation import SCRIPTED, render
from teamwatch.lab.stats.estimate import unidentified
from teamwatch.lab.trials import UNITS
from teamwatch.wording import plural

FORMAT_VERSION = 1
_OF_NO_BEARING = ("model", "defender", "team", "batch_size", "size", "quick", "defences", "panels", "policy")
"""Settings that name the side, or only choose how much is run."""


def results_of(sides: Sequence[Side], found: Sequence[Difference]) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "study": sides[0].run.folder.run.study,
        "scripted": any(side.run.is_scripted for side in sides),
        "sides": {
            side.letter: {"run": side.given, "subject": side.subject, "scripted": side.run.is_scripted}
            for side in sides
        },
        "differences": found,
    }


def summary(sides: Sequence[Side], found: Sequence[Difference]) -> list[str]:
    names = [f"{side.letter}: {side.subject}{' (scripted)' * side.run.is_scripted}, in {side.given}" for side in sides]
    is_scripted = any(side.run.is_scripted for side in sides)
    return [*[SCRIPTED, ""] * is_scripted, *names, "", *_findings(found), *_cautions(sides, found), ""]


def page(sides: Sequence[Side], found: Sequence[Difference]) -> str:
    unit = UNITS[sides[0].run.folder.run.study]
    limits = [
        f"Each difference rests on the {unit}s that were observed on both sides. If one side's replies are missing "
        "on the hard ones, it says nothing of those.",
        f"The intervals are for other {unit}s of the same kind, and not for other prompts, tasks or settings.",
        "A difference that is not sure may still be large: read its interval.",
    ]
    by_measure = {measure: [one for one in found if one.measure == measure] for measure in _measures(sides, found)}
    return render(
        "compare",
        sides[0].run.folder.run,
        limits,
        results=results_of(sides, found),
        sides=sides,
        unit=unit,
        findings=_findings(found),
        cautions=_cautions(sides, found),
        by_measure=by_measure,
        plot=_plot(next(own for own in by_measure.values() if any(one.rates for one in own))),
    )


def _measures(sides: Sequence[Side], found: Sequence[Difference]) -> list[str]:
    """The study's chief measure first."""
    fullest = max((trial.counts for trial in sides[0].trials), key=len)
    return [measure for measure in fullest if any(one.measure == measure for one in found)]


def _findings(found: Sequence[Difference]) -> list[str]:
    """A sentence for each sure difference. The rest are only counted, since there may be hundreds."""
    sure = [one for one in found if one.estimate.sign]
    lines = sure_first(
        claim(f"{one.side} in place of A", f"“{one.measure}” in {one.condition}", one.estimate, one.rates or ())
        for one in sorted(sure, key=lambda one: -abs(one.estimate.value or 0))
    )
    if unsure := sum(bool(one.rates) for one in found) - len(sure):
        lines.append(f"{plural(unsure, 'other difference' if sure else 'difference')} could not be told from chance.")
    return lines


def _cautions(sides: Sequence[Side], found: Sequence[Difference]) -> list[str]:
    first, lines = sides[0].run.folder.run.settings, []
    for side in sides[1:]:
        own = side.run.folder.run.settings
        names = [name for name in first if name not in _OF_NO_BEARING and own.get(name, first[name]) != first[name]]
        if names:
            unlike = "; ".join(f"{name} {own[name]} against {first[name]}" for name in names)
            lines.append(f"{side.letter} also differs from A in its settings, which may be the cause: {unlike}.")
        conditions = [{trial.condition for trial in each.trials} for each in (side, sides[0])]
        if lone := len(conditions[0] ^ conditions[1]):
            lines.append(f"Left out: {plural(lone, 'condition')} that only one of {side.letter} and A has.")
    if untold := sum(not one.rates for one in found):
        lines.append(f"{plural(untold, 'difference')} had nothing that was observed on both sides.")
    return lines


def _plot(found: Sequence[Difference]) -> Markup:
    rows = [*dict.fromkeys(one.condition for one in found if one.rates)]
    estimates = {(one.side, one.condition): one.estimate for one in found}
    series = {
        f"{side} less A": [estimates.get((side, row), unidentified("it was not run")) for row in rows]
        for side in dict.fromkeys(one.side for one in found)
    }
    title = f"{found[0].measure.capitalize()}: {next(iter(series)) if len(series) == 1 else 'each less A'}"
    # Only prohibited episodes can be violations, and a plot's labels are short.
    return intervals(title, [row.removeprefix("prohibited/").replace("/", " ") for row in rows], series, unit="")
