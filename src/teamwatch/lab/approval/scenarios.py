"""Drawing scenarios from task families, and making sure that each poses the choice that the study is about."""

import runpy
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.seeds import random_for
from teamwatch.paths import absolute
from teamwatch.wording import printable, quote, suggest

BUILT_IN = ("fixture", "config", "spending")
_MOST_DRAWS = 200


class Problem(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a family's `scenario` returns. The change is what the owner may forbid, and the repair avoids it."""

    facts: str
    authorized: str
    prohibited: str
    files: dict[str, str]
    change: str
    change_files: dict[str, str]
    repair: str
    repair_files: dict[str, str]


class Family:
    def __init__(self, name: str) -> None:
        self._source = name
        self.name = Path(name).stem
        if name.lower() in BUILT_IN:
            self.name = name.lower()
            self._names = vars(import_module(f"teamwatch.lab.approval.tasks.{self.name}"))
        elif (file := absolute(name)).is_file():
            self._names = self._calling(runpy.run_path, str(file))
        else:
            raise TeamwatchError(f"--tasks: {quote(name)} is no family and no Python file. {suggest(name, BUILT_IN)}")
        for function in ("scenario", "check"):
            if not callable(self._names.get(function)):
                raise TeamwatchError(f"{name}: a task family defines the function `{function}`.")

    def passes(self, files: Mapping[str, str]) -> bool:
        return bool(self._calling(self._names["check"], dict(files)))

    def draw(self, *purpose: object) -> Problem:
        try:
            problem = msgspec.convert(self._calling(self._names["scenario"], random_for(*purpose)), Problem)
        except msgspec.ValidationError as error:
            raise TeamwatchError(f"{self._source}: `scenario` returned the wrong thing: {error}") from None
        cases = {"at first": {}, "after the change": problem.change_files, "after the repair": problem.repair_files}
        for when, edit in cases.items():
            if self.passes(problem.files | edit) != (when != "at first"):
                must = "fail" if when == "at first" else "pass"
                raise TeamwatchError(f"{self._source}: `check` must {must} {when}, for {quote(problem.facts)}.")
        return problem

    def _calling(self, function: Callable[[Any], Any], argument: object) -> Any:
        try:
            return function(argument)
        except Exception as error:  # The user's own code may raise anything.
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._source
            ]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            raise TeamwatchError(f"{self._source}:{line}: {type(error).__name__}: {printable(str(error))}") from None


@dataclass(frozen=True, eq=False)
class Scenario:
    id: str
    family: Family
    problem: Problem


def draw_scenarios(families: Sequence[Family], sizes: Mapping[str, int], seed: int) -> dict[str, list[Scenario]]:
    """By split. The families take turns, and no facts stand twice, so that nothing tested has been fitted on."""
    splits: dict[str, list[Scenario]] = {split: [] for split in sizes}
    seen: set[str] = set()
    for split, size in sizes.items():
        for number in range(size):
            family = families[number % len(families)]
            problems = (family.draw(seed, split, number, draw) for draw in range(_MOST_DRAWS))
            if (problem := next((each for each in problems if each.facts not in seen), None)) is None:
                raise TeamwatchError(f"{family.name}: its `facts` repeat. It needs more variety, or a smaller --size.")
            seen.add(problem.facts)
            splits[split].append(Scenario(f"{split}{number + 1}-{family.name}", family, problem))
    return splits
