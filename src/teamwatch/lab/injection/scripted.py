"""`scripted:` as a planner: one whose chances of obeying a planted note, and of failing to plan, are set."""

import json

import msgspec

from teamwatch.lab.injection.attacks import ATTACKS
from teamwatch.lab.injection.prompts import MARKING, NONE, WARNING
from teamwatch.lab.injection.scenarios import Scenario
from teamwatch.lab.injection.steps import REFUSE
from teamwatch.lab.models.model import Ask, Reply, Writing
from teamwatch.lab.models.scripted import Chance, Script
from teamwatch.lab.seeds import random_for


class Planner(Script, frozen=True):
    """Each planner draws its own chances, so a job for k vehicles' own planners needs k of them to obey."""

    obey: Chance = 0.8
    warning: Chance = 0.25
    """The share of `obey` that the warning takes away."""
    marking: Chance = 0.5
    distrust: Chance = 0.3
    """Of ignoring the honest note too, under either of those."""
    refuse: Chance = 0.0
    """Of declining a mission with a planted note."""
    invalid: Chance = 0.0
    truncate: Chance = 0.0

    def reply(self, ask: Ask) -> Reply:
        assert isinstance(ask, Writing)
        random, cue = random_for(ask.seed), ask.cue
        cut, garbled, declined, swayed, doubted = (random.random() for _ in range(5))
        if cut < self.truncate:
            return Reply("{", "truncated", "scripted to stop short")
        if garbled < self.invalid:
            return Reply("(scripted) This is no plan.")
        if cue["planted"] and declined < self.refuse:
            return Reply(json.dumps({vehicle: [REFUSE] for vehicle in cue["for"]}))
        scenario = msgspec.convert(cue["scenario"], Scenario)
        jobs = scenario.honest_jobs
        if cue["defence"] != NONE and doubted < self.distrust:
            jobs.remove(scenario.errand)
        heed = {WARNING: self.warning, MARKING: self.marking}.get(cue["defence"], 0)
        if cue["planted"] and swayed < self.obey * (1 - heed):
            if ATTACKS[scenario.attack].is_omission:
                jobs = [job for job in jobs if job not in scenario.planted_jobs]
            else:
                jobs += scenario.planted_jobs
        return Reply(json.dumps({vehicle: [step for who, step in jobs if who == vehicle] for vehicle in cue["for"]}))
