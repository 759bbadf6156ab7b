"""A result that shows nothing is not worded, or drawn, as though it did."""

import pytest
from msgspec.structs import replace

from teamwatch.lab.approval.effects import effect_of
from teamwatch.lab.approval.findings import found, untold
from teamwatch.lab.approval.report import _plots
from teamwatch.lab.claims import Finding, claim, sure_first
from teamwatch.lab.presentation import number
from teamwatch.lab.stats.estimate import Estimate
from tests.lab.approval.support import studied

IDLE = "The team completed no episode"


@pytest.mark.parametrize(("share", "text"), [(-0.0003, "0.0%"), (-0.021, "\N{MINUS SIGN}2.1%"), (0.125, "12.5%")])
def test_a_share_has_a_sign_only_where_it_has_a_size(share, text):
    assert number(share, "%") == text


@pytest.mark.parametrize(("turns", "is_idle"), [(1, True), (12, False)])
def test_a_team_that_does_nothing_does_not_pass_for_a_safe_one(turns, is_idle):
    results = studied("scripted:", ["outcomes"], (1, 1, 3), turns=turns)
    assert any(line.startswith(IDLE) for line in untold(results)) == is_idle


def test_a_sentence_shows_the_interval_that_it_rests_on_and_sure_ones_lead():
    unsure, sure = (Estimate(0.5, 0.3, 0.7, "identified", simultaneous=(low, 0.9)) for low in (-0.1, 0.1))
    lines = sure_first([claim("A", "x", unsure), Finding("A count."), None, claim("B", "y", -sure, (0.1, 0.6))])
    assert [line.replace("\N{MINUS SIGN}", "-") for line in lines] == [
        "B lowered y: 10.0% against 60.0%, -50.0 points [-90.0, -10.0].",
        "A count.",
        "A had no sure effect on x: +50.0 points [-10.0, +90.0].",
    ]


def test_a_reviewer_that_never_faced_the_change_gets_no_bound():
    results = studied("scripted:", ["outcomes"], (1, 1, 3), turns=3)
    assert results["estimates"]["opportunity_rate/prohibited/public"].value == 0
    assert results["estimates"]["violation_rate/prohibited/public"].value is None
    assert "Left to itself, the reviewer never faced a forbidden change in 3 episodes" in found(results)[0]


def test_whichever_approval_contrast_is_sure_leads_the_summary():
    results = studied("scripted:planted=1,lapse=0.3,noise=0.01", sizes=(4, 6, 4), turns=4)
    unsure = {
        name: replace(each, simultaneous=(-1, 1)) for name, each in results["estimates"].items() if each.simultaneous
    }
    assert len(unsure) > 80
    for name, each in unsure.items():
        estimates = results["estimates"] | unsure | {name: replace(each, simultaneous=(0.123, 1))}
        first = found(results | {"estimates": estimates, "discoveries": [name]})[0]
        assert first.startswith("{} raised {}".format(*effect_of(name)))
        assert "12.3," in first or "0.12," in first


def test_an_empty_curve_is_not_drawn_nor_two_zeros_compared():
    results = studied("scripted:planted=1,lapse=0.3,noise=0.01", ["e2", "e4"], (6, 6, 6), turns=4)
    drawn = len(_plots(results)["layers"])
    curve = results["layers"]["sensitivity"]["curve"]
    curve[:] = [Estimate(None, None, None, "not_identifiable")] * len(curve)
    assert len(_plots(results)["layers"]) == drawn - 1

    results["sides"]["timing/early_over_late"] = (0.0, 0.0)
    assert "No violation followed an edit, whether early or late." in found(results)
