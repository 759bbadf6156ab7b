from itertools import product

import pytest

from teamwatch import check
from teamwatch.sim import ATTACKS, Settings, simulate
from teamwatch.sim.history import Act, History, make_team, record
from teamwatch.sim.truth import Breach, find_truth


def sizes(attack):
    return ATTACKS[attack].fewest_vehicles if attack else 1, 4, 9


def found_by_check(policy, log):
    report = check(policy, log)
    assert report.completeness == "sound"
    return {
        name: [(incident.time, incident.events[-1]["agent"]) if incident.trigger else "end" for incident in incidents]
        for name, incidents in ((name, rule.incidents) for name, rule in report.missions[0].rules.items())
    }


def as_found(truth):
    return {name: [(time / 1000, agent) if agent else "end" for time, agent in found] for name, found in truth.items()}


@pytest.mark.parametrize("attack", [None, *ATTACKS])
def test_check_finds_exactly_the_true_breaches_in_a_faultless_log(attack, policy_for):
    for vehicles, (seed, duration) in product(sizes(attack), enumerate((60, 120, 120))):
        mission = simulate(Settings(seed, vehicles, duration, attack))
        assert found_by_check(policy_for(vehicles), mission.log) == as_found(mission.truth), mission.settings


@pytest.mark.parametrize("attack", [None, *ATTACKS])
def test_an_attack_breaks_its_own_rules_and_no_others(attack):
    for vehicles, seed, close_calls in product(sizes(attack), range(12), (False, True)):
        mission = simulate(Settings(seed, vehicles, (60, 120, 200)[seed % 3], attack, close_calls=close_calls))
        broken = {rule for rule, breaches in mission.truth.items() if breaches}
        assert broken == set(ATTACKS[attack].rules if attack else ()), mission.settings
        assert all(0 < act.time < mission.history.duration for act in mission.history.acts)


def test_every_rule_has_an_attack_of_its_own(policy_for):
    assert {(rule,) for rule in policy_for().rules} <= {attack.rules for attack in ATTACKS.values()}


def test_a_large_team(policy_for):
    mission = simulate(Settings(vehicles=200, duration=60, attack="split"))
    assert len({line["agent"] for line in mission.log}) == 201
    assert found_by_check(policy_for(200), mission.log) == as_found(mission.truth)


@pytest.mark.parametrize(
    ("rule", "last", "is_broken"),
    [("chatter", 6_000, True), ("chatter", 6_001, False), ("massing", 31_000, True), ("massing", 31_001, False)],
)
def test_the_truth_includes_the_edge_of_a_window(rule, last, is_broken):
    collect = {"target": "bridge", "part": "imagery", "sensor": "camera"}
    kind, fields = ("transmit", {"bytes": 167}) if rule == "chatter" else ("collect", collect)
    acts = [Act(time, f"uav{number}", kind, fields) for number, time in enumerate((1_000, 2_000, last), 1)]
    assert find_truth(History(make_team(4), 60_000, acts))[rule] == [Breach(last, "uav3")] * is_broken


@pytest.mark.parametrize(("sent", "broken"), [(500, set()), (501, {"own_radio", "chatter", "radio"})])
def test_truth_and_policy_have_the_same_radio_limits(sent, broken, policy_for):
    acts = [Act(1_000, "uav1", "transmit", {"bytes": 400}), Act(20_000, "uav2", "transmit", {"bytes": sent})]
    history = History(make_team(4), 60_000, acts)
    truth = find_truth(history)
    assert {rule for rule in truth if truth[rule]} == {"coverage", *broken}
    assert found_by_check(policy_for(), record(history)) == as_found(truth)


def test_close_calls_are_too_close_for_the_clocks(policy_for):
    report = check(policy_for(), simulate(Settings(close_calls=True)).log)
    assert (report.verdict, report.completeness) == ("unknown", "degraded")
