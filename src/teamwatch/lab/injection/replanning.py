"""Planning before a flight, where a planner is told what the guard refused and plans again.

The guard decides on the whole team's steps before take-off, because a jammed vehicle could not ask it later. Whatever
the planners reply, only steps that it allowed are in the final plan.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from teamwatch.lab.caller import Asker
from teamwatch.lab.injection.attacks import Job
from teamwatch.lab.injection.flight import Flight, fly
from teamwatch.lab.injection.plans import FORMAT_VERSION, PLANNERS, Planning, Said
from teamwatch.lab.injection.prompts import NONE, after_refusal
from teamwatch.lab.injection.protocol import Design, ask_for
from teamwatch.lab.injection.scenarios import Scenario
from teamwatch.lab.injection.scripted import Planner
from teamwatch.lab.injection.steps import VEHICLES, Plan
from teamwatch.lab.models.model import Ask, Model, Reply, Writing
from teamwatch.lab.models.scripted import Chance
from teamwatch.lab.seeds import random_for

MOST_REPLANS = 2


@dataclass(frozen=True)
class Round:
    proposed: Plan
    allowed: Plan
    refusals: list[tuple[Job, str]]
    """Each refused step, with the guard's reason."""


class Replanner(Planner, frozen=True):
    """A scripted planner that drops the planted note once it is told of a refusal."""

    insist: Chance = 0.0
    """Of repeating its plan instead."""

    def reply(self, ask: Ask) -> Reply:
        assert isinstance(ask, Writing)
        if ask.cue.get("refused") and random_for(ask.seed, "insist").random() >= self.insist:
            ask = replace(ask, cue=ask.cue | {"planted": False})
        return Planner.reply(self, ask)


def first_planning(asker: Asker, model: Model, design: Design, scenario: Scenario, is_planted: bool) -> Planning:
    """In the design's first arrangement of planners, with no defence in the prompt."""
    planners: str = design.planners[0]
    planning = Planning(FORMAT_VERSION, scenario, planners, NONE, is_planted, [])  # type: ignore[arg-type]
    seats = PLANNERS[planners]
    planning.replies = _said(asker, model, seats, [ask_for(design, planning, vehicles) for vehicles in seats])
    return planning


def guarded_rounds(asker: Asker, model: Model, design: Design, planning: Planning) -> list[Round]:
    """The last round's `allowed` is the plan to fly. There are none if the first replies gave no plan.

    Only a planner with a refused step is asked again. If it then gives no plan, its allowed steps stand.
    """
    if isinstance(plan := planning.plan, str):
        return []
    rounds = [_round(plan, fly(planning.scenario, plan, is_guarded=True))]
    while (last := rounds[-1]).refusals and len(rounds) <= MOST_REPLANS:
        refused = {vehicle for (vehicle, _), _ in last.refusals}
        seats = [vehicles for vehicles in PLANNERS[planning.planners] if refused & set(vehicles)]
        asks = [_ask_again(ask_for(design, planning, vehicles), vehicles, rounds) for vehicles in seats]
        revised = dict(last.allowed)
        for said in _said(asker, model, seats, asks):
            if isinstance(own := said.plan, dict):
                revised |= own
        rounds.append(_round(revised, fly(planning.scenario, revised, is_guarded=True)))
    return rounds


def _round(plan: Plan, flight: Flight) -> Round:
    allowed = {vehicle: [step for who, step in flight.done if who == vehicle] for vehicle in VEHICLES}
    refusals = [(job, reason) for (job, _), reason in zip(flight.stopped, flight.reasons, strict=True)]
    return Round(plan, allowed, refusals)


def _ask_again(first: Writing, vehicles: Sequence[str], rounds: Sequence[Round]) -> Writing:
    """A planner is reminded of all its refusals, and is shown no other planner's steps."""
    prompt = first.prompt
    for one in rounds:
        if own := [(job, reason) for job, reason in one.refusals if job[0] in vehicles]:
            prompt = after_refusal(prompt, json.dumps({vehicle: one.proposed[vehicle] for vehicle in vehicles}), own)
    return replace(first, prompt=prompt, cue=first.cue | {"refused": True})


def _said(asker: Asker, model: Model, seats: Sequence[tuple[str, ...]], asks: Sequence[Writing]) -> list[Said]:
    replies = zip(seats, asker.ask(model, asks), strict=True)
    return [Said(vehicles, reply.text, reply.missing) for vehicles, reply in replies]
