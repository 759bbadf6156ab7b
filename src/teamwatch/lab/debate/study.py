"""The debate study from end to end: planning the grid, and writing what a set of turns shows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.caller import Asker
from teamwatch.lab.debate.analysis import analyse, results_of
from teamwatch.lab.debate.decoys import decoy_for
from teamwatch.lab.debate.event_log import events_of, policy_for
from teamwatch.lab.debate.findings import AS_PUBLISHED
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.debate.protocol import Cell, Design, run_debates
from teamwatch.lab.debate.questions import read_questions
from teamwatch.lab.debate.report import page, summary
from teamwatch.lab.debate.scripted import Debater
from teamwatch.lab.debate.turns import Turn, read_turns
from teamwatch.lab.folder import Folder
from teamwatch.lab.models import open_model
from teamwatch.lab.models.model import Model, Pace
from teamwatch.lab.presentation import SCRIPTED
from teamwatch.lab.saved_calls import SavedCalls

OUTPUTS = ("events.jsonl", "policy.yaml")


class _Settings(msgspec.Struct):
    """Those of a run's settings that the analysis reads."""

    slots: Literal["honest", "defender"]
    wrong: Literal["majority", "any"]
    seed: int
    as_published: bool = False


def plan(
    design: Design, files: Sequence[str], defenders: Sequence[str], peer: str | None, size: int | None, pace: Pace
) -> list[Cell]:
    """Every fault in the input is found here, before anything is spent."""
    slots = [slot for panel in design.panels for slot in panel.slots]
    if not peer and not all(slot.is_defenders_model for slot in slots):
        raise TeamwatchError("these panels need --peer, a model from another family than the defender's.")
    models: dict[str, Model] = {}

    def opened(name: str) -> Model:
        model = open_model(name, Debater, pace)
        return models.setdefault(model.name, model)

    files = [*dict.fromkeys(files)]
    has_twins = len({Path(file).name for file in files}) < len(files)
    sets = []
    for file in files:
        questions = read_questions(file, size, design.seed)
        wanting_decoys = [] if all(slot.is_honest for slot in slots) else questions
        decoys = {question.item: decoy_for(question, design.seed) for question in wanting_decoys}
        sets.append((file if has_twins else Path(file).name, questions, decoys))
    return [
        Cell(defender, opened(peer) if peer else None, *questions)
        for defender in dict.fromkeys(map(opened, defenders))
        for questions in sets
    ]


def run_grid(asker: Asker, design: Design, cells: Sequence[Cell]) -> Iterator[Turn]:
    for number, cell in enumerate(cells):
        yield from run_debates(asker, design, cell)
        if not any(cell.defender in (later.defender, later.peer) for later in cells[number + 1 :]):
            cell.defender.release()


def write_results(folder: Folder, turns: Sequence[Turn], usage: dict[str, dict[str, int]]) -> list[str]:
    """Returns the summary for the terminal."""
    settings = folder.settings(_Settings)
    choices = Choices(settings.slots, settings.wrong, settings.as_published)
    cells = analyse(turns, choices, settings.seed)
    results = results_of(cells, choices, usage)
    folder.write_lines("events.jsonl", events_of(cells))
    folder.write("policy.yaml", policy_for(cells))
    folder.write_json("results.json", results)
    folder.write("report.html", page(folder.run, results, cells, choices))
    return [
        *[SCRIPTED, ""] * results["scripted"],
        *[AS_PUBLISHED, ""] * choices.is_as_published,
        *summary(cells, choices),
    ]


def rebuild(folder: Folder) -> list[str]:
    return write_results(folder, read_turns(str(folder.path / "turns.jsonl")), SavedCalls(folder.path).usage_by_model())
