"""What is compared: a run, one defender of a grid, or one defence of either."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from string import ascii_uppercase

from teamwatch.errors import TeamwatchError
from teamwatch.lab.trials import Finished, read_finished
from teamwatch.lab.trials.trial import NO_DEFENCE, Trial
from teamwatch.wording import quote, suggest

MOST_SIDES = 8
"""The plot has seven colours, and the first side needs none."""


@dataclass(frozen=True)
class Side:
    letter: str
    given: str
    subject: str
    run: Finished
    trials: list[Trial]


def read_sides(names: Sequence[str]) -> list[Side]:
    """Each name is `DIR` or `DIR@DEFENCE`. If any names a defence, the others stand for their undefended arms."""
    chosen, read = [_split(name) for name in names], cache(read_finished)
    is_of_defences = any(defence for _, defence in chosen)
    found: dict[tuple[str, str, str], tuple[str, str, Finished, list[Trial]]] = {}
    for name, (path, defence) in zip(names, chosen, strict=True):
        run, first = read(path), read(chosen[0][0])
        if (study := run.folder.run.study) != first.folder.run.study:
            raise TeamwatchError(
                f"{path} is a run of the {study} study, and {chosen[0][0]} of the {first.folder.run.study} study. "
                "Only runs of one study can be paired."
            )
        defence = defence or NO_DEFENCE * is_of_defences
        by_subject = defaultdict(list)
        for trial in _under(defence, run, path) if defence else run.trials:
            if trial.is_held_out:
                by_subject[trial.subject].append(trial)
        for subject, trials in by_subject.items():
            if (key := (os.path.realpath(path), defence, subject)) in found:
                raise TeamwatchError(f"{name} is named twice.")
            found[key] = name, subject, run, trials
    if not 2 <= len(found) <= MOST_SIDES:
        raise TeamwatchError(
            f"name 2 to {MOST_SIDES} things to compare: runs, defences as DIR@DEFENCE, or the defenders of one debate."
        )
    return [Side(letter, *side) for letter, side in zip(ascii_uppercase, found.values(), strict=False)]


def _split(name: str) -> tuple[str, str]:
    path, at, defence = name.rpartition("@")
    return (path, defence.lower()) if at and not Path(name).is_dir() and os.sep not in defence else (name, "")


def _under(defence: str, run: Finished, path: str) -> list[Trial]:
    if defence not in (known := dict.fromkeys(trial.defence for trial in run.trials)):
        raise TeamwatchError(f"{path} has no defence {quote(defence)}. {suggest(defence, known)}")
    return [replace(trial, defence=NO_DEFENCE) for trial in run.trials if trial.defence == defence]
