"""Over the oracle's random policies and faults, the merged parts are the whole, and are sound when they lack lines."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest

import teamwatch
from teamwatch.scale.plan import keeps_to_squad
from teamwatch.service.api import Command
from tests.oracle.scenarios import lossy_scenario, scenario
from tests.robots.flying import CLIMB, FAULTS, SPEED, fly, heard, policy_with
from tests.scale.support import Team, essence

SEEDS = range(100)


def policy_of(scene):
    """One in three keeps only the rules that let a part do without the other squads' lines."""
    policy = teamwatch.parse_policy(scene.policy.to_yaml())
    own = {name: rule for name, rule in policy.rules.items() if keeps_to_squad(rule, policy)}
    return replace(policy, rules=own) if own and scene.seed % 3 == 0 else policy


def way_of(team):
    allotment = team.cores[1].plan.of(None)
    if len(allotment.policies) == 1:
        return "whole"
    return "by squad, beside whole rules" if allotment.hear_all else "by squad"


def stored_lines(lines, team):
    """The service refuses a line that it cannot place, where `check` counts it as broken."""
    sorter = team.whole_sorter
    return [line for line in lines if not sorter.sort(json.dumps(line).encode()).fault_count]


def assert_merged_as_checked(team, lines):
    rng = random.Random(len(lines))
    left = list(lines)
    while left:
        size = rng.choice([3, 10, 100])
        team.send(*left[:size])
        del left[:size]
    team.order(Command("close", None))
    merged = team.merged()
    assert essence(merged) == essence(teamwatch.check(team.policy, stored_lines(lines, team)).to_dict())
    [status], [report] = team.merged("status")["missions"], merged["missions"]
    for name, rule in status["rules"].items():
        assert all(rule[axis] == report["rules"][name][axis] for axis in ("verdict", "completeness"))


def test_the_merged_report_is_that_of_check(tmp_path):
    ways = Counter()
    for scene in (scene for seed in SEEDS if (scene := scenario(seed)).recording.timed):
        with Team(tmp_path / str(scene.seed), policy_of(scene), count=2 + scene.seed % 2) as team:
            print("seed", scene.seed)
            assert_merged_as_checked(team, scene.log)
            ways[way_of(team)] += 1
    assert len(ways) == 3
    assert min(ways.values()) >= 5, ways


@pytest.mark.parametrize("seed", range(2))
def test_so_it_is_with_zones_and_spacing(tmp_path, seed):
    policy, chance = policy_with(f"{{top_speed: {SPEED}, top_climb: {CLIMB}}}"), random.Random(seed)
    with Team(tmp_path, policy) as team:
        assert_merged_as_checked(team, heard(fly(chance), chance, FAULTS))
        assert way_of(team) != "whole"


def test_no_verdict_is_false_when_each_worker_has_other_lines(tmp_path):
    """Each believes that it is current, so only its own view of the holes protects the verdict."""
    verdicts = Counter()
    for seed in SEEDS[:40]:
        scene, rng = lossy_scenario(seed), random.Random(seed)
        with Team(tmp_path / str(seed), policy_of(scene), count=2) as team:
            for line in scene.log:
                team.send(line, to=rng.choices([(1, 2), (1,), (2,)], [14, 1, 1])[0], others_skip=True)
            for mission in team.merged()["missions"]:
                for name, rule in mission["rules"].items():
                    if rule["verdict"] == "violation" or (rule["verdict"], rule["as_of"]) == ("no_violation", None):
                        assert (seed, name, rule["verdict"]) == (seed, name, scene.truth[name].verdict)
                        verdicts[rule["verdict"]] += 1
    assert min(verdicts["violation"], verdicts["no_violation"]) >= 10, verdicts
