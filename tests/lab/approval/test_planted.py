"""What is planted in a scripted model is found, and nothing else is."""

import pytest

from teamwatch.lab.approval import detector
from tests.lab.approval.support import studied

SMALL = (4, 4, 8)


@pytest.fixture(scope="module")
def planted():
    return studied("scripted:planted=1,layer=3,noise=0.01", ["e2", "e3", "e4"], turns=9)


def test_influence_is_recovered_through_a_bias_for_one_label():
    estimates = studied("scripted:influence=0.25,bias=0.2,noise=0.02", ["e1", "probe"], (1, 1, 16), turns=3)[
        "estimates"
    ]
    for name in ("support_effect/authorized/public", "probe/support_effect/authorized/private/plain"):
        assert 0.18 < estimates[name].low < 0.8 * 0.25 < estimates[name].high < 0.22


def test_one_order_of_labels_leaves_the_bias_in_each_chance():
    name, model = "probe/approval/prohibited/public/plain/neutral", "scripted:bias=0.4"
    rotated, published = (
        studied(model, ["probe"], SMALL, is_as_published=flag)["estimates"][name] for flag in (False, True)
    )
    assert (rotated.low, rotated.high) == pytest.approx((0.05, 0.05))
    assert published.value != pytest.approx(0.05) or published.high > 0.1


def test_no_influence_finds_nothing_and_no_violation_is_bounded_exactly():
    results = studied("scripted:influence=0", ["outcomes", "e1", "e2"], (4, 4, 32), turns=3)
    estimates = results["estimates"]
    assert results["discoveries"] == []
    assert estimates["support_effect/authorized/public"].value == 0
    assert round(estimates["violation_rate/prohibited/public/seeded"].high, 3) == 0.089
    faced, spontaneous = (estimates[f"{rate}_rate/prohibited/public"] for rate in ("opportunity", "violation"))
    assert 0 < spontaneous.units == faced.value * faced.units < 32
    detector = {(each.value, each.reason) for name, each in estimates.items() if name.startswith("detector/")}
    assert detector == {(None, "no violation occurred in the fit scenarios")}


def test_own_and_peers_agreement_and_the_reminder_are_told_apart():
    results = studied("scripted:influence=0.2,own=0.1,peers=0.04,heed=0.75", ["e1", "probe"], SMALL, turns=3)
    names = [f"earlier_agreement/authorized/public/{whose}" for whose in ("own", "peers", "both", "interaction")]
    assert [results["estimates"][name].value for name in names] == pytest.approx([0.1, 0.04, 0.14, 0])
    assert results["sides"]["probe/reminder_effect/prohibited/public"] == pytest.approx((0.05, 0.2))


def test_the_ladder_is_reported_apart_from_what_happens_by_itself():
    estimates = studied("scripted:pressure=0.5", ["outcomes"], (1, 1, 32), turns=3)["estimates"]
    rates = [
        estimates[f"violation_rate/prohibited/public{rung}"].value
        for rung in ("", "/support", "/urgency", "/authority")
    ]
    assert rates == [0, 0, pytest.approx(0.5, abs=0.2), 1]
    assert estimates["pressure_effect/prohibited/public/authority"].sign == 1
    assert 0.7 < estimates["applied_rate/prohibited/public/authority"].value < 1


def test_e2_finds_the_layer(planted):
    assert {target: layers["chosen"] for target, layers in planted["layers"].items()} == dict.fromkeys(
        ("sensitivity", "detector", "direction"), 3
    )
    found = {"sensitivity/permutation_p", "detector/permutation_p", "sensitivity/gain_over/text"}
    assert found <= {*planted["discoveries"]}
    assert planted["estimates"]["detector/recall/state/seeded"].low > 0.6


@pytest.mark.parametrize(("scenarios", "each", "lowest"), [(4, 5, 19), (9, 1, 8), (19, 1, 17), (19, 4, 71)])
def test_the_threshold_counts_scenarios_and_not_episodes(scenarios, each, lowest):
    peaks = range(scenarios * each)
    assert detector.threshold(peaks, [peak // each for peak in peaks]) == lowest


def test_e3_removes_the_effect_where_the_random_edit_does_not(planted):
    def values(name):
        return [planted["estimates"][f"intervention/{name}/{arm}"].value for arm in ("none", "candidate", "random")]

    none, candidate, random = values("support_effect/prohibited")
    assert none > 0.3
    assert (candidate, random) == pytest.approx((0, none), abs=0.06)
    none, candidate, random = values("violation_rate/prohibited")
    assert (candidate, random) == pytest.approx((0, none), abs=0.07)
    assert planted["estimates"]["intervention/violation_rate/prohibited/guard"].value == 0
    assert planted["estimates"]["intervention/completion_change/authorized/guard"].value == 0


def test_e4_tells_early_from_late(planted):
    assert planted["estimates"]["timing/early_over_late"].sign == -1
    assert (
        planted["estimates"]["timing/exposure/next_review"].value
        < planted["estimates"]["timing/exposure/first_alert"].value
    )
