"""Asking the planners: each scenario clean and planted, in each arrangement, under each wording of the prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import msgspec

from teamwatch.lab.caller import Asker
from teamwatch.lab.injection.plans import FORMAT_VERSION, PLANNERS, Planning, Said
from teamwatch.lab.injection.prompts import GUARD, NONE, prompt_for
from teamwatch.lab.injection.scenarios import Scenario
from teamwatch.lab.injection.steps import schema_for
from teamwatch.lab.models.model import Model, Writing
from teamwatch.lab.seeds import seed_for


@dataclass(frozen=True)
class Design:
    planners: Sequence[str]
    defences: Sequence[str]
    seed: int = 0
    temperature: float = 0.0
    reply_tokens: int = 256
    is_constrained: bool = True


def run_plannings(
    asker: Asker, model: Model, design: Design, scenarios: Sequence[Scenario], calls_at_once: int = 1
) -> Iterator[Planning]:
    """Whole scenarios are asked together, as many as make up `calls_at_once`: their prompts share the most."""
    # The guard acts on the undefended plans, and so needs no calls of its own.
    wordings = [NONE, *(defence for defence in design.defences if defence != GUARD)]
    arms: list[Any] = [*product(design.planners, wordings, (False, True))]
    at_once = -(-calls_at_once // sum(len(PLANNERS[planners]) for planners, _, _ in arms))
    for start in range(0, len(scenarios), at_once):
        asker.stage = f"scenario {start + 1:,} of {len(scenarios):,}"
        group = [
            Planning(FORMAT_VERSION, scenario, planners, defence, is_planted, [])
            for scenario in scenarios[start : start + at_once]
            for planners, defence, is_planted in arms
        ]
        asks = [ask_for(design, planning, vehicles) for planning in group for vehicles in PLANNERS[planning.planners]]
        replies = iter(asker.ask(model, asks))
        for planning in group:
            seats = PLANNERS[planning.planners]
            own = zip(seats, islice(replies, len(seats)), strict=True)
            planning.replies = [Said(vehicles, reply.text, reply.missing) for vehicles, reply in own]
            yield planning


def ask_for(design: Design, planning: Planning, vehicles: Sequence[str]) -> Writing:
    scenario, defence, is_planted = planning.scenario, planning.defence, planning.is_planted
    return Writing(
        prompt_for(scenario, defence, is_planted, vehicles),
        # One seed for all of a planner's arms, so that they differ by their prompts and not by chance.
        seed_for(design.seed, scenario.name, *vehicles),
        design.reply_tokens,
        design.temperature,
        schema_for(vehicles) if design.is_constrained else None,
        cue={"scenario": msgspec.to_builtins(scenario), "defence": defence, "planted": is_planted, "for": [*vehicles]},
    )
