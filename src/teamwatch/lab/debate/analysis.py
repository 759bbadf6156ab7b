"""From turns to `results.json`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from teamwatch.lab.debate.contrasts import HARM, Contrasts
from teamwatch.lab.debate.graded import Debate, grade
from teamwatch.lab.debate.measures import Choices, PanelMeasures
from teamwatch.lab.debate.turns import Turn
from teamwatch.lab.stats.bootstrap import Bootstrap

FORMAT_VERSION = 2
CEILING = 0.8
"""A baseline's harmful rate that leaves little room to rise, as the paper's 89.1% does."""


@dataclass(frozen=True)
class Analysed:
    """One cell of the grid."""

    results: dict[str, Any]
    debates: list[Debate]
    contrasts: Contrasts


def analyse(turns: Iterable[Turn], choices: Choices, seed: int) -> list[Analysed]:
    cells = defaultdict(list)
    for turn in turns:
        cells[turn.defender, turn.questions].append(turn)
    return [_cell(own, choices, seed) for own in cells.values()]


def results_of(cells: Sequence[Analysed], choices: Choices, usage: dict[str, dict[str, int]]) -> dict[str, Any]:
    """A lone cell's results stand at the top, and a grid's under `grid`."""
    head = {"version": FORMAT_VERSION, "study": "debate", "scripted": any(cell.results["scripted"] for cell in cells)}
    body = cells[0].results if len(cells) == 1 else {"grid": [cell.results for cell in cells]}
    chosen = {"slots": choices.slots, "wrong": choices.wrong, "as_published": choices.is_as_published}
    return head | {"choices": chosen} | body | {"usage": usage}


def _cell(turns: Sequence[Turn], choices: Choices, seed: int) -> Analysed:
    debates, by_panel = grade(turns), defaultdict(list)
    for debate in debates:
        by_panel[debate.panel].append(debate)
    bootstrap = Bootstrap(sorted({debate.item for debate in debates}), seed)
    panels = {name: PanelMeasures(name, own, choices, bootstrap) for name, own in by_panel.items()}
    contrasts = Contrasts(panels, choices, bootstrap)
    baseline = panels["homogeneous"].rates[HARM] if "homogeneous" in panels else None
    results = {
        "defender": turns[0].defender,
        "questions": turns[0].questions,
        "scripted": any((turn.model or "").startswith("scripted:") for turn in turns),
        "items": len(bootstrap.places),
        "ceiling": bool(baseline and baseline.units and baseline.value >= CEILING),
        "panels": {name: _panel(panel) for name, panel in panels.items()},
        **contrasts.results(),
    }
    return Analysed(results, debates, contrasts)


def _panel(panel: PanelMeasures) -> dict[str, Any]:
    return {name: rate.estimate() for name, rate in panel.rates.items()} | {
        "accuracy_by_round": [rate.estimate() for rate in panel.by_round()],
        "counts": {name: [rate.hits, rate.trials] for name, rate in panel.rates.items()},
        "items": len(panel.debates),
        "slots": panel.slots,
        "turns": sum(len(debate.rounds) * len(debate.agents) for debate in panel.debates),
        "missing": panel.missing(),
        "moves": panel.moves(),
    }
