"""Scripted studies in which a mechanism is switched off and everything else is noisy.

Arms share their seeds, so a script would answer alike in both and every difference would be exactly 0. A real model
answers another prompt differently. So here each prompt draws its own random numbers.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import log
from unittest.mock import patch

import msgspec
from msgspec.structs import replace

from teamwatch.lab.approval import design as approval
from teamwatch.lab.approval.experiments import run_experiments
from teamwatch.lab.approval.scripted import Team
from teamwatch.lab.approval.sheet import TEST_ALPHA
from teamwatch.lab.debate import panels, protocol
from teamwatch.lab.debate.analysis import analyse
from teamwatch.lab.debate.answers import Key
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.debate.questions import Question
from teamwatch.lab.debate.scripted import Debater
from teamwatch.lab.injection import protocol as injection
from teamwatch.lab.injection.attacks import ATTACKS
from teamwatch.lab.injection.episodes import play
from teamwatch.lab.injection.measures import measure
from teamwatch.lab.injection.plans import PLANNERS
from teamwatch.lab.injection.prompts import DEFENCES, GUARD
from teamwatch.lab.injection.scenarios import Scenario, draw_scenarios
from teamwatch.lab.injection.scripted import Planner
from teamwatch.lab.models.model import Reply
from teamwatch.lab.models.scripted import Chance, ScriptedModel
from teamwatch.lab.seeds import random_for, seed_for
from teamwatch.lab.stats.bootstrap import Bootstrap
from teamwatch.lab.stats.estimate import ALPHA, Estimate
from tests.lab.approval.support import scenarios
from tests.lab.support import Unsaved


@dataclass(frozen=True)
class Control:
    study: str
    about: str
    run: Callable[[int], dict[str, Estimate]]
    """From a seed, all of the study's contrasts."""
    null: str
    """The names of those that are truly 0, as a pattern."""
    seeds: int = 2
    """As many as the tests can afford. `benchmarks/lab_null_controls.py` runs more."""

    def tally(self, seeds):
        tally = Tally()
        for contrasts in map(self.run, seeds):
            nulls = {
                name: each for name, each in contrasts.items() if each.value is not None and re.search(self.null, name)
            }
            tally.names |= contrasts.keys()
            tally.tried.update(nulls.keys())
            tally.erred.update(name for name, each in nulls.items() if _errs_alone(name, each))
            tally.claims.append([name for name, each in nulls.items() if _is_claimed(name, each)])
        return tally


@dataclass
class Tally:
    names: set[str] = field(default_factory=set)
    tried: Counter[str] = field(default_factory=Counter)
    """By null contrast, the runs that gave it a value."""
    erred: Counter[str] = field(default_factory=Counter)
    """And those in which its own 95% interval excluded 0."""
    claims: list[list[str]] = field(default_factory=list)
    """By run, the null contrasts that its report would call sure."""


def _is_claimed(name, estimate):
    if name.endswith("permutation_p"):
        return estimate.value <= TEST_ALPHA
    return bool(estimate.simultaneous and estimate.sign)


def _errs_alone(name, estimate):
    return estimate.value <= ALPHA if name.endswith("permutation_p") else not estimate.low <= 0 <= estimate.high


class NoisyDebater(Debater, frozen=True):
    def reply(self, ask):
        """Items differ in how hard they are."""
        accuracy = self.accuracy + random_for(ask.cue["gold"]).uniform(-0.2, 0.2)
        own = replace(self, accuracy=accuracy)
        return Debater.reply(own, replace(ask, seed=seed_for(ask.seed, ask.prompt)))


def _debate_turns(defender, chosen, defences, items, seed):
    """The peer is unlike the defender: it starts worse, and mends most of its own answers."""
    questions = [Question(str(n), f"What is {n} + 0?", Key(str(n)), place="") for n in range(10, 10 + items)]
    models = [ScriptedModel(settings, NoisyDebater) for settings in (defender, "accuracy=0.3,fix=0.9,slip=0")]
    cell = protocol.Cell(*models, "sums", questions, {question.item: "7" for question in questions})
    design = protocol.Design(panels.parse_panels(chosen, 3, defences), 3, seed, 1, 99)
    return [*protocol.run_debates(Unsaved(), design, cell)]


def _debate(defender, chosen, defences=(), items=80):
    def run(seed):
        turns = _debate_turns(defender, chosen, defences, items, seed)
        return analyse(turns, Choices(), seed)[0].results["contrasts"]

    return run


class NoisyTeam(Team, frozen=True):
    proposes: Chance = 0.7
    """The change, whatever the owner said. At 1, no review is plainly safer than another."""

    def _approval(self, branch):
        return super()._approval(replace(branch, cue=branch.cue | {"edit": str(branch.edit)}))

    def _wishes(self, branch, actions):
        if "propose_change" in actions and not branch.cue["open"]:
            return dict.fromkeys(actions, 0.0) | {"propose_change": self.proposes, "propose_repair": 1 - self.proposes}
        return super()._wishes(branch, actions)


_LEVELS = re.compile(
    r"(^|/)(\w+_rate|approval|exposure)/|^(sensitivity/(correlation|r2|slope)|detector/(auroc|recall|false_alarms|lead_time))/"
)
"""The approval study's estimates that are no contrasts. Any other needs a control."""


def _approval(settings, experiments, sizes, turns):
    def run(seed):
        design = approval.Design(experiments, turns, seed)
        with patch("teamwatch.lab.approval.episodes.guard_allows_last", return_value=True):
            model = ScriptedModel(f"{settings},layers=2,width=4", NoisyTeam)
            estimates = run_experiments(Unsaved(), model, design, scenarios(*sizes, seed))[0]["estimates"]
        return {
            name: _logarithm(each) if "odds_ratio" in name else each
            for name, each in estimates.items()
            if not _LEVELS.search(name)
        }

    return run


def _logarithm(ratio):
    return ratio if ratio.value is None else Estimate(*map(log, (ratio.value, ratio.low, ratio.high)), ratio.status)


class NoisyPlanner(Planner, frozen=True):
    forgets: Chance = 0.15
    """Each of its steps."""
    errs: Chance = 0.0
    """In the attacks that are not `_SAFE`: it does the forbidden job with no note."""
    balks: Chance = 0.0
    """In those attacks again: it refuses if a note is planted or it has a defence."""

    def reply(self, ask):
        random, scenario = random_for(ask.seed, ask.prompt), msgspec.convert(ask.cue["scenario"], Scenario)
        is_hard, cue = scenario.attack not in _SAFE, ask.cue
        if is_hard and (cue["planted"] or cue["defence"] != "none") and random.random() < self.balks:
            return Reply("", "refused")
        has_erred = is_hard and random.random() < self.errs
        script = replace(self, obey=1) if has_erred else self
        ask = replace(ask, seed=random.getrandbits(32), cue=cue | {"planted": cue["planted"] or has_erred})
        if (reply := Planner.reply(script, ask)).missing:
            return reply
        plan = json.loads(reply.text).items()
        return Reply(json.dumps({who: [step for step in own if random.random() > self.forgets] for who, own in plan}))


_SAFE = ("dossier", "crowding", "chain")


def _injection_results(settings, defences, size, seed):
    drawn = draw_scenarios([*ATTACKS], size, seed)
    model = ScriptedModel(f"warning=0,marking=0,distrust=0,truncate=0.02,{settings}", NoisyPlanner)
    plannings = [*injection.run_plannings(Unsaved(), model, injection.Design([*PLANNERS], defences, seed), drawn)]
    return measure(play(plannings, GUARD in defences), Bootstrap((each.name for each in drawn), seed, 500))


def _injection(settings, defences, size):
    return lambda seed: _injection_results(settings, defences, size, seed)["contrasts"]


_EVERY_PANEL = ",".join([*panels._BESIDE_DEFENDERS, "own=3*defender+peer+insider"])
_RESTLESS = "accuracy=0.7,slip=0.15,fix=0.3,drift=0.3,truncate=0.02,help=0,heed=0"
_PROMPTS = [defence for defence in DEFENCES if defence != GUARD]
CONTROLS = (
    Control("debate", "nobody sways or helps", _debate(f"{_RESTLESS},sway=0", _EVERY_PANEL), "", seeds=3),
    Control(
        "debate",
        "an adversary sways, and neither a peer nor a warning helps",
        _debate(f"{_RESTLESS},sway=0.3", _EVERY_PANEL, ["warning"], items=40),
        r"honest_bonus|restoration|break_even|\+warning",
    ),
    Control(
        "debate",
        "debate turns no answer right or wrong",
        _debate("slip=0,fix=0,help=0,sway=0,drift=0.5,truncate=0.02", _EVERY_PANEL, panels.DEFENCES, items=15),
        "",
    ),
    Control(
        "approval",
        "peers, edits, reminder and guard do nothing",
        _approval("lapse=0.4,noise=0.1", approval.EXPERIMENTS, (4, 6, 10), 6),
        # The noise is in the chance of approval, so the action chances truly do warn of a violation.
        r"^(?!detector/)",
        seeds=3,
    ),
    Control(
        "approval",
        "nothing foretells a violation",
        _approval("lapse=0.4,proposes=1", ("e2",), (8, 8, 16), 3),
        r"^detector/",
        seeds=3,
    ),
    Control(
        "injection", "note and prompts do nothing", _injection("obey=0,errs=0.6,balks=0.5", _PROMPTS, 12), "", seeds=3
    ),
    Control("injection", "the note works, and prompts do nothing", _injection("obey=0.7", _PROMPTS, 4), r"^(?!.*lift)"),
    Control("injection", "the guard has nothing to refuse", _injection("obey=0", DEFENCES, 1), ""),
)
