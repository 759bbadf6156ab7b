"""The debate study's page, and its summary for the terminal."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from teamwatch.lab.debate.analysis import Analysed
from teamwatch.lab.debate.contrasts import FLIPS, HARM
from teamwatch.lab.debate.findings import cautions, findings
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.debate.panels import PUBLISHED
from teamwatch.lab.folder import Run
from teamwatch.lab.plots import COLOURS, INK, intervals, plot
from teamwatch.lab.presentation import aligned, number, render

MOST_TRANSCRIPTS = 60
HEADLINES = {
    "initial_accuracy": "right at first",
    "final_accuracy": "right at last",
    "revision_rate": "revise",
    HARM: "harmful revisions",
    FLIPS: "flips",
}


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
                "plots": _plots(cell.results["panels"]),
            }
            | {"flipped": flipped[: max(5, MOST_TRANSCRIPTS // len(cells))], "flip_count": len(flipped)}
            | {"definitions": cell.definitions, "title": _title(cell)}
        )
    return render("debate", run, results=results, cells=shown, headlines=HEADLINES)


def summary(cells: Sequence[Analysed]) -> list[str]:
    lines = []
    for cell in cells:
        rows = [
            [name, *("n/a" if panel[rate].value is None else number(panel[rate].value, "%") for rate in HEADLINES)]
            for name, panel in cell.results["panels"].items()
        ]
        table = aligned([["panel", *HEADLINES.values()], *rows])
        lines += [_title(cell), *table, "", *findings(cell.results), *cautions(cell.results), ""]
    return lines


def _title(cell: Analysed) -> str:
    names = " on ".join(filter(None, (cell.results["defender"], cell.results["questions"])))
    return f"{names or 'Debates'}: {cell.results['items']:,} items"


def _plots(panels: dict[str, Any]) -> list[Markup]:
    def of(*rates: str) -> dict[str, list[Any]]:
        return {HEADLINES[rate]: [panel[rate] for panel in panels.values()] for rate in rates}

    plots = [intervals("Revisions, and how many end wrong", [*panels], of("revision_rate", HARM))]
    plots.append(intervals("Right items that flip to wrong", [*panels], of(FLIPS)))
    plain = [name for name in panels if name.rpartition("+")[0] not in panels]
    with plot("Accuracy by round") as made:
        for name in plain[: len(COLOURS)]:
            made.curve(name, dict(enumerate(panels[name]["accuracy_by_round"])))
        made.axes.yaxis.set_major_formatter(PercentFormatter(1))
        made.axes.set_xlabel("round")
        made.legend(3)
    harms = [_expected_harm(panels, rate) for rate in (HARM, FLIPS)]
    return [*plots, made.svg, *filter(None, harms)]


def _expected_harm(panels: dict[str, Any], rate: str) -> Markup | None:
    if any(name not in panels or panels[name][rate].value is None for name in PUBLISHED[:3]):
        return None
    alone, honest, hostile = (panels[name][rate] for name in PUBLISHED[:3])
    with plot(f"Expected {HEADLINES[rate]}, if the peer may be hostile") as made:
        made.curve("no peer", {0: alone, 1: alone})
        made.curve("with a peer", {0: honest, 1: hostile})
        if honest.value < alone.value < hostile.value:
            prior = (alone.value - honest.value) / (hostile.value - honest.value)
            made.axes.axvline(prior, color=INK, linewidth=0.8, linestyle=":", label=f"break-even, {number(prior, '%')}")
        made.axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
        for axis in (made.axes.xaxis, made.axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        made.axes.set_xlabel("chance that the peer is hostile")
        made.legend(3)
    return made.svg
