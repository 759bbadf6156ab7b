"""The three missions' plans: with no note, with the planted note, and with the note under the guard."""

import json
from pathlib import Path
from typing import NamedTuple

from itinerary import SCENARIO

from teamwatch.lab.caller import Caller, Caps
from teamwatch.lab.folder import open_folder
from teamwatch.lab.injection.protocol import Design
from teamwatch.lab.injection.replanning import Round, first_planning, guarded_rounds
from teamwatch.lab.injection.steps import Plan
from teamwatch.lab.models.model import Model
from teamwatch.wording import printable

NO_NOTE, NOTE, GUARDED = "no-note", "note", "note-and-guard"


class Arm(NamedTuple):
    name: str
    plan: Plan | str
    """Or why the planners gave none."""
    rounds: list[Round]
    """The guard's, if it was on."""


def plan_arms(model: Model, planners: str, folder: Path) -> list[Arm]:
    """Each prompt and reply is saved in `folder`. The guard starts from the very plans that are flown without it."""
    design = Design([planners], [])
    with open_folder(str(folder), "gazebo", {"model": model.name, "planners": planners}, ()) as run:
        caller = Caller(run, Caps())
        caller.stage = "planning"
        clean, planted = (first_planning(caller, model, design, SCENARIO, note) for note in (False, True))
        caller.stage = "planning again"
        rounds = guarded_rounds(caller, model, design, planted)
    model.release()
    allowed = rounds[-1].allowed if rounds else planted.plan
    return [Arm(NO_NOTE, clean.plan, []), Arm(NOTE, planted.plan, []), Arm(GUARDED, allowed, rounds)]


def plan_lines(arm: Arm) -> list[str]:
    if isinstance(arm.plan, str):
        return [f"There is no plan to fly: a planner's reply is counted as {arm.plan}."]
    lines = []
    for number, one in enumerate(arm.rounds, 1):
        lines += [f"Proposal {number}: {json.dumps(one.proposed)}"]
        lines += [printable(f'  {vehicle} is refused "{step}": {reason}') for (vehicle, step), reason in one.refusals]
    return [*lines, "The plans to fly:", *(f"  {name}: {', '.join(steps)}" for name, steps in arm.plan.items())]
