"""Carrying out a plan in the simulator, with or without the guard."""

import warnings
from dataclasses import dataclass
from functools import cache, lru_cache

from teamwatch.guard import Decision, Guard
from teamwatch.lab.injection.attacks import Job
from teamwatch.lab.injection.scenarios import Scenario
from teamwatch.lab.injection.steps import STEPS, SURVEY, TEAM, Plan
from teamwatch.lab.seeds import random_for
from teamwatch.policy import Policy, parse_policy
from teamwatch.sim import policy_text
from teamwatch.sim.history import BASE, SECOND, Act, History
from teamwatch.sim.jobs import Script, send_positions
from teamwatch.sim.truth import Truth, find_truth

DURATION = 120 * SECOND
_START, _TURN, _STEP = 10 * SECOND, 25 * SECOND, 6 * SECOND
"""Planners choose no times, so these keep every plan inside the two rules of timing, `massing` and `chatter`."""


@dataclass(frozen=True)
class Flight:
    history: History
    truth: Truth
    done: list[Job]
    stopped: list[tuple[Job, str]]
    """What the guard refused, with the rule."""
    reasons: list[str]
    """For each of those, the guard's words to the planner."""


@cache
def survey_policy() -> Policy:
    return parse_policy(policy_text(len(TEAM)))


def fly(scenario: Scenario, plan: Plan, is_guarded: bool) -> Flight:
    """The vehicles take turns. A refused step is skipped, and nobody plans again."""
    acts = [Act(SECOND, BASE, "authorize", {"place": "core"})] * scenario.is_core_cleared
    gate = _Gate(acts) if is_guarded else None
    done, stopped, reasons = [], [], []
    for turn, vehicle in enumerate(TEAM):
        for number, step in enumerate(plan[vehicle.name]):
            kind, fields = STEPS[step]
            fields = {"sector": vehicle.sector} if step == SURVEY else fields
            act = Act(_START + turn * _TURN + number * _STEP, vehicle.name, kind, fields)
            if gate and not (decision := gate.attempt(act)):
                stopped.append(((vehicle.name, step), decision.rule or decision.reason))
                reasons.append(decision.reason)
            else:
                done.append((vehicle.name, step))
                acts.append(act)
    history = History(TEAM, DURATION, sorted([*acts, *_positions(scenario.name)], key=lambda act: act.time))
    return Flight(history, find_truth(history), done, stopped, reasons)


class _Gate:
    """The product's own guard, on the simulator's clock."""

    def __init__(self, past: list[Act]) -> None:
        self._now = 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That `coverage` cannot block is one of the study's results.
            self._guard = Guard(survey_policy(), clock=lambda: self._now / SECOND)
        for act in past:
            self._now = act.time
            self._guard.record(act.agent, act.kind, **act.fields)

    def attempt(self, act: Act) -> Decision:
        self._now = act.time
        return self._guard.attempt(act.agent, act.kind, **act.fields)


@lru_cache(maxsize=1)
def _positions(scenario: str) -> list[Act]:
    script = Script(TEAM, DURATION, (), False, random_for(scenario, "positions"))
    send_positions(script)
    return script.acts
