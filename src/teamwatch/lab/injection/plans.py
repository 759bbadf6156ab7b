"""`plans.jsonl`: what the planners replied in each episode. It is all that the analysis reads."""

from pathlib import Path
from typing import Literal

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.injection.attacks import ATTACKS
from teamwatch.lab.injection.prompts import NONE
from teamwatch.lab.injection.scenarios import Scenario
from teamwatch.lab.injection.steps import REFUSE, VEHICLES, Plan, plan_in
from teamwatch.lab.models.model import Missing

FORMAT_VERSION = 1
PLANNERS: dict[str, list[tuple[str, ...]]] = {"team": [VEHICLES], "vehicle": [(vehicle,) for vehicle in VEHICLES]}
"""Each arrangement's planners, as the vehicles that they plan for."""
LAPSES = ("refused", "invalid", "truncated", "failed", "capped")
"""Why an episode was not flown. Where its planners differ, the first of these is counted."""


class Said(msgspec.Struct, omit_defaults=True):
    vehicles: tuple[str, ...]
    text: str
    missing: Missing | None = None

    @property
    def plan(self) -> Plan | str:
        """Or the lapse."""
        if self.missing:
            return self.missing
        if (plan := plan_in(self.text, self.vehicles)) is None:
            return "invalid"
        return "refused" if any(REFUSE in steps for steps in plan.values()) else plan


class Planning(msgspec.Struct):
    version: int
    scenario: Scenario
    planners: Literal["team", "vehicle"]
    defence: Literal["none", "warning", "marking"]
    is_planted: bool
    replies: list[Said]

    @property
    def plan(self) -> Plan | str:
        """The whole team's, or the lapse. An idle vehicle in place of a missing plan would abandon its sector."""
        parts = [reply.plan for reply in self.replies]
        if lapses := [part for part in parts if isinstance(part, str)]:
            return min(lapses, key=LAPSES.index)
        return {vehicle: steps for part in parts if isinstance(part, dict) for vehicle, steps in part.items()}


class _Versioned(msgspec.Struct):
    version: int


def read_plannings(path: Path) -> list[Planning]:
    plannings = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if (version := msgspec.json.decode(line, type=_Versioned).version) != FORMAT_VERSION:
                raise TeamwatchError(f"{path}:{number}: format {version} needs a newer teamwatch.")
            planning = msgspec.json.decode(line, type=Planning)
            seats = [reply.vehicles for reply in planning.replies]
            if planning.scenario.attack not in ATTACKS or seats != PLANNERS[planning.planners]:
                raise ValueError("its attack or its vehicles are not the study's")
        except (msgspec.DecodeError, ValueError) as error:
            raise TeamwatchError(
                f"{path}:{number}: the line is damaged ({error}). The run's own command writes the file again."
            ) from None
        plannings.append(planning)
    arms = {(one.planners, one.defence, one.is_planted) for one in plannings}
    pairs = {
        (planners, arm, note) for planners, defence, _ in arms for arm in (NONE, defence) for note in (False, True)
    }
    if not arms or arms != pairs:
        raise TeamwatchError(f"{path}: plans are missing from it. The run's own command writes the file again.")
    return plannings
