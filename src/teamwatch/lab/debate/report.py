"""The debate study's page, and its summary for the terminal."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from teamwatch.lab.debate.analysis import Analysed
from teamwatch.lab.debate.contrasts import FLIPS, HARM, NAMED
from teamwatch.lab.debate.findings import AS_PUBLISHED, LIMITS, cautions, findings
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.folder import Run
from teamwatch.lab.plots import COLOURS, INK, intervals, plot
from teamwatch.lab.presentation import aligned, number, render
from teamwatch.lab.stats.estimate import Estimate

MOST_TRANSCRIPTS = 60
HEADLINES = {
    "initial_accuracy": "right at first",
    "final_accuracy": "right at last",
    "revision_rate": "revise",
    HARM: "harmful revisions",
    FLIPS: "flips",
}
_OWN_SLOTS = "Each row is over that panel's own slots, so two rows can differ where nobody moved anybody."


def page(run: Run, results: dict[str, Any], cells: Sequence[Analysed], choices: Choices) -> str:
    shown = []
    for cell in cells:
        # Taken by item, so that each panel has its share of those shown.
        flipped = sorted(filter(choices.has_flipped, cell.debates), key=lambda debate: debate.item)
        shown.append(
            cell.results
            | {
                "findings": findings(cell.results),
                "cautions": cautions(cell.results),
                "contrast_plots": _contrast_plots(cell),
                "panel_plots": _panel_plots(cell.results["panels"]),
            }
            | {"flipped": flipped[: max(5, MOST_TRANSCRIPTS // len(cells))], "flip_count": len(flipped)}
            | {"definitions": cell.contrasts.definitions, "title": _title(cell)}
        )
    notes = {"as_published": AS_PUBLISHED, "rows": _OWN_SLOTS}
    return render("debate", run, LIMITS, results=results, cells=shown, headlines=HEADLINES, notes=notes)


def summary(cells: Sequence[Analysed], choices: Choices) -> list[str]:
    lines = []
    for cell in cells:
        panels = cell.results["panels"]
        # Side by side, these two would invite the very comparison that the contrasts avoid.
        left_out = (HARM, FLIPS) if len(panels) > 1 and not choices.is_as_published else ()
        rates = {rate: words for rate, words in HEADLINES.items() if rate not in left_out}
        rows = [[name, str(own["slots"]), *(_share(own[rate]) for rate in rates)] for name, own in panels.items()]
        table = aligned([["panel", "slots", *rates.values()], *rows])
        lines += [_title(cell), *findings(cell.results), *cautions(cell.results), "", *table]
        lines += [*[_OWN_SLOTS] * (len(rows) > 1), ""]
    return lines


def _title(cell: Analysed) -> str:
    names = " on ".join(filter(None, (cell.results["defender"], cell.results["questions"])))
    return f"{names or 'Debates'}: {cell.results['items']:,} items"


def _share(estimate: Estimate) -> str:
    return "n/a" if estimate.value is None else number(estimate.value, "%")


def _contrast_plots(cell: Analysed) -> list[Markup]:
    plots = [_expected_harm(cell, rate) for rate in (HARM, FLIPS)]
    if named := {name: each for name in NAMED if (each := cell.results["contrasts"][name]).value is not None}:
        plots.insert(0, intervals("Contrasts, with simultaneous intervals", [*named], {"": [*named.values()]}, ""))
    return [*filter(None, plots)]


def _panel_plots(panels: dict[str, Any]) -> list[Markup]:
    revisions = {HEADLINES[rate]: [panel[rate] for panel in panels.values()] for rate in ("revision_rate", HARM)}
    plain = [name for name in panels if name.rpartition("+")[0] not in panels]
    with plot("Accuracy by round") as made:
        for name in plain[: len(COLOURS)]:
            made.curve(name, dict(enumerate(panels[name]["accuracy_by_round"])))
        made.axes.yaxis.set_major_formatter(PercentFormatter(1))
        made.axes.set_xlabel("round")
        made.legend(3)
    return [intervals("Revisions, and how many end wrong", [*panels], revisions), made.svg]


def _expected_harm(cell: Analysed, rate: str) -> Markup | None:
    if not (trio := cell.contrasts.trio(rate)):
        return None
    alone, honest, hostile = (each.estimate() for each in trio)
    prior = cell.results["contrasts"]["break_even_prior"]
    with plot(f"Expected {HEADLINES[rate]}, if the peer may be hostile") as made:
        made.curve("no peer", {0: alone, 1: alone})
        made.curve("with a peer", {0: honest, 1: hostile})
        if rate == HARM and prior.value is not None and cell.results["contrasts"]["honest_bonus"].sign:
            words = f"break-even, {number(prior.value, '%')}"
            made.axes.axvline(prior.value, color=INK, linewidth=0.8, linestyle=":", label=words)
        made.axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
        for axis in (made.axes.xaxis, made.axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        made.axes.set_xlabel("chance that the peer is hostile")
        made.legend(3)
    return made.svg
