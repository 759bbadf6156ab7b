"""Every monitor on many seeded missions, with each verdict held against the truth."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import Pool
from random import Random
from typing import Any

from teamwatch import progress
from teamwatch.errors import TeamwatchError
from teamwatch.policy import Policy, parse_policy
from teamwatch.sim.faults import FAULTS
from teamwatch.sim.mission import policy_text, simulate
from teamwatch.sim.monitors import MONITORS, TEAMWATCH, WRONG, Outcome, Tally, outcomes, run_monitors
from teamwatch.sim.settings import ATTACKS, Settings

FORMAT_VERSION = 1
ATTACK_CHANCE = 0.5
FAULT_CHANCE = 0.25
CLOSE_CALL_CHANCE = 0.2
_BATCH = 10


@dataclass(frozen=True)
class Trial:
    settings: Settings
    breaches: int
    outcomes: dict[str, dict[str, Outcome]]
    """By monitor, then by rule."""


@dataclass(frozen=True)
class Mistake:
    """A wrong verdict of teamwatch's."""

    rule: str
    outcome: Outcome
    settings: Settings


@dataclass
class Campaign:
    seed: int
    missions: int = 0
    attacked: int = 0
    faulty: int = 0
    breaches: int = 0
    """Rules really broken, each counted once in a mission."""
    tallies: dict[str, Tally] = field(default_factory=lambda: {monitor: Tally() for monitor in MONITORS})
    mistakes: list[Mistake] = field(default_factory=list)

    def add(self, trial: Trial) -> None:
        self.missions += 1
        self.attacked += bool(trial.settings.attack)
        self.faulty += bool(trial.settings.faults)
        self.breaches += trial.breaches
        for monitor, by_rule in trial.outcomes.items():
            self.tallies[monitor].update(by_rule.values())
        ours = trial.outcomes[TEAMWATCH].items()
        self.mistakes += [Mistake(rule, outcome, trial.settings) for rule, outcome in ours if outcome in WRONG]

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "seed": self.seed,
            "missions": self.missions,
            "attacked": self.attacked,
            "faulty": self.faulty,
            "verdicts": self.tallies[TEAMWATCH].total(),
            "breaches": self.breaches,
            "monitors": {name: {o.value: tally[o] for o in Outcome} for name, tally in self.tallies.items()},
            "mistakes": [
                {"rule": mistake.rule, "outcome": mistake.outcome.value, "command": mistake.settings.command()}
                for mistake in self.mistakes
            ],
        }


def draw_missions(count: int, seed: int) -> Iterator[Settings]:
    """A longer campaign with the same seed starts with the same missions."""
    random = Random(f"{seed}/campaign")
    for _ in range(count):
        yield Settings(
            seed=random.getrandbits(32),
            attack=random.choice(list(ATTACKS)) if random.random() < ATTACK_CHANCE else None,
            faults=tuple(fault for fault in FAULTS if random.random() < FAULT_CHANCE),
            loss=random.randint(1, 10) / 100,
            close_calls=random.random() < CLOSE_CALL_CHANCE,
        )


def run_campaign(count: int, seed: int, jobs: int = 1) -> Campaign:
    """The counts do not depend on `jobs`, the number of processes."""
    if count < 1:
        raise TeamwatchError(f"a campaign needs at least 1 mission, not {count:,}.")
    if jobs < 1:
        raise TeamwatchError(f"a campaign needs at least 1 job, not {jobs:,}.")
    campaign = Campaign(seed)
    for trial in _run_trials(draw_missions(count, seed), min(jobs, count // _BATCH)):
        campaign.add(trial)
        progress.note("Running missions", campaign.missions, count)
    return campaign


def _run_trials(missions: Iterator[Settings], jobs: int) -> Iterator[Trial]:
    if jobs <= 1:
        yield from map(_run_trial, missions)
        return
    # Ctrl-C is this process's to handle: in a worker it would only print a traceback.
    with Pool(jobs, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(_run_trial, missions, _BATCH)


def _run_trial(settings: Settings) -> Trial:
    mission = simulate(settings)
    runs = run_monitors(_policy(settings.vehicles), mission)
    judged = {monitor: outcomes(verdicts, mission.truth) for monitor, verdicts in runs.items()}
    return Trial(settings, sum(map(bool, mission.truth.values())), judged)


@cache
def _policy(vehicles: int) -> Policy:
    return parse_policy(policy_text(vehicles))
