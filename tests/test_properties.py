"""A quick seeded share of what benchmarks/soundness.py and benchmarks/precision.py run at length."""

import pytest

from tests.oracle.engine import Trial
from tests.oracle.long_missions import long_scenario
from tests.oracle.precision import TARGET, examine, needless_share
from tests.oracle.properties import PROPERTIES
from tests.oracle.scenarios import scenario
from tests.oracle.shrinking import explain

MISSIONS = 150
LOSSY_MISSIONS = 40
LONG = [(seed, 150) for seed in range(6)]
"""Seeds, each with a number of events."""
RARE = (8568, 19801, 22825, 24004, 30035, 61836, 1003800, 3029700, 3040978, 3041510, 3044300, 3049840)
"""Missions that test what the first few thousand do not."""


@pytest.fixture(scope="module")
def trials():
    return [Trial(scenario(seed)) for seed in (*range(MISSIONS), *RARE)]


@pytest.fixture(scope="module")
def findings():
    return [finding for seed in range(LOSSY_MISSIONS) for finding in examine(seed)]


@pytest.mark.parametrize("promise", PROPERTIES, ids=lambda promise: promise.__name__)
def test_property(promise, trials):
    tested, failing = 0, None
    for trial in trials:
        try:
            tested += promise(trial)
        except Exception:
            failing = trial.scenario
            break
    if failing:
        pytest.fail(explain(promise, failing), pytrace=False)
    assert tested >= MISSIONS // 50, "too few scenarios put this property to the test"


@pytest.mark.parametrize(("seed", "size"), LONG)
def test_properties_of_a_long_mission(seed, size):
    trial = Trial(long_scenario(seed, sizes=[size]))
    assert sum(promise(trial) for promise in PROPERTIES) >= 4, "too few properties are put to the test"


def test_no_drawn_history_contradicts_a_definite_verdict(findings):
    unsound = [finding.example for finding in findings if finding.outcome == "unsound"]
    assert not unsound, unsound[0]


def test_unknown_is_rare_where_the_drawn_histories_agree(findings):
    assert needless_share(findings) < TARGET
