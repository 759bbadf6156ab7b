"""One simulated mission: what happened, what was sent, what arrived, and which rules were really broken."""

from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from teamwatch.sim.faults import FAULTS
from teamwatch.sim.history import SECOND, SKEW, History, Log, make_team, record
from teamwatch.sim.jobs import JOBS, Script
from teamwatch.sim.settings import ATTACKS, Settings
from teamwatch.sim.truth import Truth, find_truth
from teamwatch.verdict import Verdict

TRUTH_VERSION = 1


@dataclass(frozen=True)
class Mission:
    settings: Settings
    history: History
    truth: Truth
    sent: Log
    """The log as it would be with no fault."""
    log: Log

    def truth_to_dict(self) -> dict[str, Any]:
        rules = {
            rule: {
                "verdict": (Verdict.VIOLATION if breaches else Verdict.NO_VIOLATION).value,
                "breaches": [{"time": breach.time / SECOND, "agent": breach.agent} for breach in breaches],
            }
            for rule, breaches in self.truth.items()
        }
        return {"version": TRUTH_VERSION, "settings": self.settings.to_dict(), "rules": rules}


def simulate(settings: Settings) -> Mission:
    return mission_of(_play(settings), settings)


def mission_of(history: History, settings: Settings) -> Mission:
    """A history, whoever made it, as it is reported under the settings' faults."""
    log = sent = record(history)
    for name, fault in FAULTS.items():
        if name in settings.faults:
            log = fault(log, settings.random(name), settings.loss)
    return Mission(settings, history, find_truth(history), sent, log)


def _play(settings: Settings) -> History:
    team, duration = make_team(settings.vehicles), settings.duration * SECOND
    attacked = ATTACKS[settings.attack].rules if settings.attack else ()
    acts = []
    for job in JOBS:
        script = Script(team, duration, attacked, settings.close_calls, settings.random(job.__name__))
        job(script)
        acts += script.acts
    return History(team, duration, sorted(acts, key=lambda act: act.time))


def policy_text(vehicles: int) -> str:
    """The survey's policy for a team of any size: `policy.yaml.in` with its roster filled in."""
    roster = "\n  ".join(f"{one.name}: {{role: {one.role}, squad: {one.squad}}}" for one in make_team(vehicles))
    template = Template(files("teamwatch.sim").joinpath("policy.yaml.in").read_text(encoding="utf-8"))
    return template.substitute(roster=roster, sectors=vehicles, skew=SKEW / SECOND)
