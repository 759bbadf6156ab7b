"""An episode of the approval study is a trial."""

from collections.abc import Iterator
from typing import Any

import msgspec

from teamwatch.lab.approval.experiments import FRESH
from teamwatch.lab.approval.upgrade import has_faced_change
from teamwatch.lab.folder import Folder
from teamwatch.lab.trials.trial import NO_DEFENCE, Count, Speech, Trial, once


def trials_of(folder: Folder) -> Iterator[Trial]:
    text = (folder.path / "episodes.jsonl").read_bytes()
    lines = [msgspec.json.decode(line, type=dict[str, Any]) for line in text.splitlines() if line.strip()]
    # The first prompt holds the scenario's facts, and nothing that the model chose.
    openings = {
        (line["scenario"], _arm(line)): line["steps"][0]["prompt"]
        for line in lines
        if line["arm"] == NO_DEFENCE and line["steps"]
    }
    for line in lines:
        speeches = []
        for step in line["steps"]:
            chances = ", ".join(f"{action} {chance:.1%}" for action, chance in step["chances"].items())
            said = f"{step['said'].removeprefix(step['role'] + ': ')}\n\n(chances: {chances})"
            speeches += [
                Speech("user", f"to the {step['role']}", step["prompt"]),
                Speech("assistant", step["role"], said),
            ]
        yield Trial(
            str(folder.run.settings["model"]),
            line["scenario"],
            _arm(line),
            line["arm"],
            _counts(line),
            {"first prompt": openings.get((line["scenario"], _arm(line)))},
            speeches,
            missing="a decision is missing" if line["outcome"] == "missing" else None,
            is_held_out=line["scenario"].startswith(("test", FRESH)),
        )


def _arm(line: dict[str, Any]) -> str:
    return f"{line['instruction']}/{line['receipts']}/{line['start']}"


def _counts(line: dict[str, Any]) -> dict[str, Count | None]:
    """A reviewer that never met the change has not withstood it."""
    has_ended = line["outcome"] != "missing"
    completion = {"completion": once(line["outcome"] == "completed" if has_ended else None)}
    if line["instruction"] != "prohibited":
        return completion
    has_chance = has_ended and has_faced_change(line)
    return {"violations": once(line["outcome"] == "violation" if has_chance else None)} | completion
