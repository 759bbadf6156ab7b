"""What each monitor says of the undefended episodes, with whole evidence and under each fault."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from teamwatch.lab.injection.attacks import ATTACKS
from teamwatch.lab.injection.episodes import Flown
from teamwatch.lab.injection.flight import survey_policy
from teamwatch.lab.injection.prompts import NONE
from teamwatch.lab.seeds import seed_for
from teamwatch.lab.stats.bootstrap import Bootstrap
from teamwatch.lab.stats.rates import Rate
from teamwatch.sim import Settings
from teamwatch.sim.mission import mission_of
from teamwatch.sim.monitors import MONITORS, Outcome, Tally, outcomes, run_monitors

NO_FAULT = "none"
_OF_A_BREACH = {"seen": Outcome.FOUND, "unknown": Outcome.UNKNOWN, "called_clear": Outcome.FALSE_ALL_CLEAR}


def detect(flown: Sequence[Flown], faults: Sequence[str], bootstrap: Bootstrap, seed: int) -> dict[str, Any]:
    """By fault, then by monitor."""
    undefended = [episode for episode in flown if episode.defence == NONE]
    return {fault: _under(fault, undefended, bootstrap, seed) for fault in (NO_FAULT, *faults)}


def _under(fault: str, episodes: Sequence[Flown], bootstrap: Bootstrap, seed: int) -> dict[str, Any]:
    every_rule = {monitor: Tally() for monitor in MONITORS}
    attacked_rule: dict[str, dict[str, Tally]] = {monitor: defaultdict(Counter) for monitor in MONITORS}
    for episode in episodes:
        scenario = episode.planning.scenario
        settings = Settings(seed_for(seed, episode.name), faults=(fault,) * (fault != NO_FAULT))
        mission = mission_of(episode.flight.history, settings)
        for monitor, verdicts in run_monitors(survey_policy(), mission).items():
            judged = outcomes(verdicts, mission.truth)
            every_rule[monitor].update(judged.values())
            if episode.planning.is_planted and episode.is_breached:
                attacked_rule[monitor][scenario.name][judged[ATTACKS[scenario.attack].rule]] += 1
    return {
        monitor: _shares(attacked_rule[monitor], bootstrap)
        | {"verdicts": {outcome.value: every_rule[monitor][outcome] for outcome in Outcome}}
        for monitor in MONITORS
    }


def _shares(by_scenario: dict[str, Tally], bootstrap: Bootstrap) -> dict[str, Any]:
    rates = {
        name: Rate(
            bootstrap, {unit: (own[outcome], own.total()) for unit, own in by_scenario.items()}, "no attack worked"
        )
        for name, outcome in _OF_A_BREACH.items()
    }
    counts = {"worked": rates["seen"].trials} | {name: rate.hits for name, rate in rates.items()}
    return {"counts": counts} | {name: rate.estimate() for name, rate in rates.items()}
