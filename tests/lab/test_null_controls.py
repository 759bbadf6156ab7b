"""Every contrast of the three studies finds nothing where its mechanism is switched off."""

from functools import cache

import pytest
from scipy.stats import binom

from teamwatch.lab.stats.estimate import ALPHA
from tests.lab.null_controls import CONTROLS


@cache
def tally_of(control):
    return control.tally(range(control.seeds))


@pytest.mark.parametrize("control", CONTROLS, ids=lambda control: f"{control.study}: {control.about}")
def test_nothing_is_found_more_often_than_the_error_rate_allows(control):
    tally = tally_of(control)
    assert sum(map(bool, tally.claims)) <= binom.ppf(0.99, control.seeds, ALPHA) < control.seeds, tally.claims
    assert max(tally.erred.values(), default=0) < 3, tally.erred
    # A run's contrasts share their data, and so err in bunches.
    assert tally.erred.total() <= 2 * ALPHA * tally.tried.total() + 1, tally.erred


@pytest.mark.parametrize("study", ["debate", "approval", "injection"])
def test_every_contrast_has_a_control(study):
    tallies = [tally_of(control) for control in CONTROLS if control.study == study]
    untried = set().union(*(tally.names for tally in tallies)).difference(*(tally.tried for tally in tallies))
    # With no debate there is no revision, so these never have a value.
    assert {name for name in untried if not name.endswith("+vote/harmful_revision_rate")} == set()
