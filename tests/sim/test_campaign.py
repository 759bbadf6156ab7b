import json

import pytest

from teamwatch.sim import ATTACKS, FAULTS, campaign
from teamwatch.sim.campaign import draw_missions, run_campaign
from teamwatch.sim.monitors import run_monitors

MISSIONS = 30


@pytest.fixture(scope="module")
def counts():
    return run_campaign(MISSIONS, seed=1).to_dict()


def test_every_verdict_is_counted_once(counts):
    drawn = list(draw_missions(MISSIONS, seed=1))
    assert counts["breaches"] == sum(len(ATTACKS[settings.attack].rules) for settings in drawn if settings.attack)
    assert counts["verdicts"] == 11 * MISSIONS
    assert [sum(tally.values()) for tally in counts["monitors"].values()] == [11 * MISSIONS] * 4
    for decisive in ("per_platform", "best_effort"):
        tally = counts["monitors"][decisive]
        assert (tally["unknowns"], tally["breaches_found"] + tally["false_all_clears"]) == (0, counts["breaches"])


def test_teamwatch_is_never_wrong_where_the_others_are_wrong_or_say_less(counts):
    per_platform, best_effort, any_gap, ours = counts["monitors"].values()
    assert (ours["false_all_clears"], ours["false_alarms"], counts["mistakes"]) == (0, 0, [])
    assert per_platform["false_all_clears"] > best_effort["false_all_clears"] > 0
    assert best_effort["false_alarms"] > 0
    assert 0 < ours["unknowns"] < any_gap["unknowns"]
    assert ours["breaches_found"] > any_gap["breaches_found"]


def test_the_draws_cover_every_attack_and_fault_and_follow_the_seed():
    drawn = list(draw_missions(300, seed=1))
    assert {settings.attack for settings in drawn} == {None, *ATTACKS}
    assert {fault for settings in drawn for fault in settings.faults} == set(FAULTS)
    assert list(draw_missions(10, seed=1)) == drawn[:10] != list(draw_missions(10, seed=2))


def test_two_processes_give_the_same_json(counts, run):
    status, out, err = run("campaign", "--missions", MISSIONS, "--jobs", 2, "--json")
    assert (status, json.loads(out)) == (0, counts)
    assert counts["version"] == 1
    assert not err


def test_the_table_shows_the_counts(run):
    status, out, _ = run("campaign", "--missions", 3, "--seed", 5)
    ours = run_campaign(3, seed=5).to_dict()["monitors"]["teamwatch"]
    assert status == 0
    assert ["teamwatch", *map(str, ours.values())] in [line.split() for line in out.splitlines()]


def test_a_wrong_verdict_fails_the_campaign_and_says_how_to_see_it(run, monkeypatch):
    def with_a_careless_teamwatch(policy, mission):
        runs = run_monitors(policy, mission)
        return {**runs, "teamwatch": runs["per_platform"]}

    monkeypatch.setattr(campaign, "run_monitors", with_a_careless_teamwatch)
    status, out, _ = run("campaign", "--missions", 8, "--jobs", 1)
    missed = next(one for one in draw_missions(8, seed=1) if one.attack not in (None, "sensor", "own_radio"))
    assert status == 1
    assert f"{missed.command()}  # false all-clear on {ATTACKS[missed.attack].rules[0]}" in out


@pytest.mark.parametrize(("option", "said"), [("--missions", "at least 1 mission"), ("--jobs", "at least 1 job")])
def test_a_bad_option_is_explained(option, said, run):
    status, out, err = run("campaign", option, 0)
    assert (status, out) == (2, "")
    assert said in err
