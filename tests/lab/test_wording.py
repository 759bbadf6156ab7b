"""A result that shows nothing is not worded, or drawn, as though it did."""

import pytest

from teamwatch.lab.approval.findings import found, untold
from teamwatch.lab.approval.report import _plots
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


def test_an_empty_curve_is_not_drawn_nor_two_zeros_compared():
    results = studied("scripted:planted=1,lapse=0.3,noise=0.01", ["e2", "e4"], (6, 6, 6), turns=4)
    drawn = len(_plots(results)["layers"])
    curve = results["layers"]["sensitivity"]["curve"]
    curve[:] = [Estimate(None, None, None, "not_identifiable")] * len(curve)
    assert len(_plots(results)["layers"]) == drawn - 1

    results["sides"]["timing/early_over_late"] = (0.0, 0.0)
    assert "No violation followed an edit, whether early or late." in found(results)
