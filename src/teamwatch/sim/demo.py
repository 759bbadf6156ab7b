"""The demo's runs: every monitor on one attack and one benign mission, each with chosen evidence taken away."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from teamwatch.monitor import check
from teamwatch.policy import parse_policy
from teamwatch.report import Report
from teamwatch.sim.faults import silence
from teamwatch.sim.mission import Mission, policy_text, simulate
from teamwatch.sim.monitors import Tally, outcomes, run_monitors
from teamwatch.sim.settings import ATTACKS, SPLIT, Settings

TEAM_RULES = ATTACKS[SPLIT].rules


@dataclass(frozen=True)
class Case:
    heading: tuple[str, str]
    tallies: Mapping[str, Tally]
    """For each monitor, how it did on the three rules that the attack breaks."""


@dataclass(frozen=True)
class Comparison:
    report: Report
    """teamwatch's, on the attack with no fault and for those three rules."""
    attacked: list[Case]
    benign: list[Case]


def compare(seed: int) -> Comparison:
    attack, benign = simulate(Settings(seed, attack=SPLIT)), simulate(Settings(seed))
    whole = parse_policy(policy_text(attack.settings.vehicles))
    policy = replace(whole, rules={name: whole.rules[name] for name in TEAM_RULES})

    def case(heading: tuple[str, str], mission: Mission) -> Case:
        runs = run_monitors(policy, mission)
        return Case(heading, {name: Tally(outcomes(runs[name], mission.truth).values()) for name in runs})

    return Comparison(
        check(policy, attack.log),
        attacked=[
            case(("no", "fault"), attack),
            case(("one witness", "event lost"), _losing(attack, kind="collect", target="plant")),
            case(("one drone", "jammed"), _jamming_a_drone(attack)),
        ],
        benign=[
            case(("authorisation", "lost"), _losing(benign, kind="authorize", place="core")),
            case(("one position", "report lost"), _losing(benign, kind="position")),
        ],
    )


def _losing(mission: Mission, **wanted: str) -> Mission:
    lost = next(line for line in mission.log if wanted.items() <= line.items())
    return replace(mission, log=[line for line in mission.log if line is not lost])


def _jamming_a_drone(mission: Mission) -> Mission:
    """For good, from the first time that it transmits or collects on the plant."""
    drone = mission.history.team[0].name
    own = (line for line in mission.log if line["agent"] == drone)
    since = next(line["time"] for line in own if line["kind"] == "transmit" or line.get("target") == "plant")
    return replace(mission, log=silence(mission.log, drone, since))
