"""A summary stands for a mission's old lines: the same verdicts where nothing comes late, and never a false one."""

import json
import random
from collections import Counter

import pytest

import teamwatch
from teamwatch.engine.summary import Fingerprints
from teamwatch.policy.tree import lookups
from tests.oracle.engine import Trial
from tests.oracle.long_missions import long_scenario
from tests.oracle.scenarios import scenario
from tests.oracle.summaries import FIGURES, PROPERTIES, final_rules, stamp_of, summarised, timely_cuts
from tests.robots.flying import CLIMB, FAULTS, SPEED, breaches, fly, heard, policy_with
from tests.support import log, policy

ONE = {"amount": 1}
DUE = f"{{top_speed: {SPEED}, top_climb: {CLIMB}, due: {{position: 1}}}}"


@pytest.fixture(scope="module")
def trials():
    return [Trial(scenario(seed)) for seed in range(60)] + [Trial(long_scenario(seed, [150])) for seed in range(2)]


@pytest.mark.parametrize("promise", PROPERTIES, ids=lambda promise: promise.__name__)
def test_property(promise, trials):
    assert sum(map(promise, trials)) >= 15, "too few scenarios put this property to the test"


def flown(seed, faults):
    flights = fly(chance := random.Random(seed))
    lines = sorted(heard(flights, chance, faults), key=stamp_of)
    return breaches(flights), lines, timely_cuts(lines, chance)


@pytest.mark.parametrize("faults", [(), FAULTS], ids=["whole", "lossy"])
def test_tracks_and_crossings_go_on_from_a_summary(faults):
    verdicts, rules = Counter(), policy_with(DUE)
    for seed in range(6):
        truth, lines, cuts = flown(seed, faults)
        ours, whole = (final_rules(summarised([rules], lines, one, is_patient=True)) for one in (cuts, {}))
        for name, rule in ours.items():
            assert (seed, name, rule["verdict"]) != (seed, name, "no_violation" if truth[name] else "violation")
            assert [rule[key] for key in FIGURES] == [whole[name][key] for key in FIGURES], (seed, name)
            verdicts[rule["verdict"]] += 1
    assert min(verdicts["violation"], verdicts["no_violation"]) >= 3


def test_nothing_inferred_under_other_assumptions_is_trusted():
    earlier, later = policy_with("{top_speed: 0.001, tolerate: {position: 60}}"), policy_with(DUE)
    for seed in range(4):
        truth, lines, cuts = flown(seed, FAULTS)
        for name, rule in final_rules(summarised([earlier, later], lines, cuts)).items():
            assert (seed, name, rule["verdict"]) != (seed, name, "no_violation" if truth[name] else "violation")
            assert rule["incident_count"] <= len(truth[name]), (seed, name)


def paid(times):
    return sorted(log(*[("a", time, "pay", ONE) for time in times], agents="ab", end=100), key=stamp_of)


def test_someone_who_joins_the_roster_is_waited_for():
    lines = paid([1, 2])
    policies = [policy("pay", "count(pay) > 2", agents=list(names)) for names in ("ab", "abc")]
    end = {"agent": "c", "kind": "end", "time": 100}
    for more, verdict in [([], "unknown"), ([end | {"seq": 1}], "unknown"), ([end | {"seq": 0}], "no_violation")]:
        assert final_rules(summarised(policies, lines + more, {4: 101 * 10**6}))["r"]["verdict"] == verdict


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: [lines[0] | {"summary": lines[0]["summary"] | {"version": 2}}, *lines[1:]],
        lambda lines: [lines[0] | {"summary": lines[0]["summary"] | {"sources": [7]}}, *lines[1:]],
        lambda lines: [lines[0] | {"summary": lines[0]["summary"] | {"old": ["[]"]}}, *lines[1:]],
        lambda lines: [lines[0] | {"summary": "nothing"}, *lines[1:]],
        lambda lines: lines[::-1],
    ],
    ids=["a later version", "a wrong number", "a broken line", "no object", "not first"],
)
def test_a_summary_that_cannot_be_used_is_a_hole(spoil):
    rules, lines = policy("pay", "count(pay) > 3", agents=list("ab")), paid([1, 2, 3])
    mission = summarised([rules], lines[:2], {})
    mission.let_go(2_500_000)
    whole = [json.loads(mission.summary().as_line(None, 0)), *lines[2:]]
    assert teamwatch.check(rules, whole).verdict == "no_violation"
    report = teamwatch.check(rules, spoil(whole))
    assert report.verdict == "unknown"
    assert any("summary" in warning for warning in report.warnings)


def test_fingerprints_stay_as_they_are():
    """Stored totals are filed under them. If this fails, an upgrade would make every such total unknown."""
    rules = policy('pay(to in ["x", "y"])', 'sum(pay(amount > 0.5).amount, per=to, during="day") > 5 or seen(approve)')
    names, rule = Fingerprints(rules), rules.rules["r"]
    assert names.of_rule(rule) == "1974c793ded3aefc"
    assert names.of_lookup(lookups(rule.deny)[0], "mission") == "1e2c183f7e0bb911"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("count(pay) > 1", {}), ("count(pay(amount > 1)) > 1", {})),
        (("count(pay) > 1", {}), ("count(pay) > 1", {"skew": 1})),
        (("count(pay(amount > 1)) > 1", {}), ("count(pay(amount > 1.5)) > 1", {})),
        (("count(pay) > 1", {}), ("count(pay, per=to) > 1", {})),
    ],
)
def test_lookups_that_differ_have_different_fingerprints(one, other):
    policies = [policy("pay", deny, **options) for deny, options in (one, other)]
    assert len({Fingerprints(one).of_lookup(lookups(one.rules["r"].deny)[0], "mission") for one in policies}) == 2
