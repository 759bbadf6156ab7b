import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import r2_score, roc_auc_score

from teamwatch.lab.stats.bootstrap import Bootstrap, Mean
from teamwatch.lab.stats.rates import Rate, difference, exact_rate
from teamwatch.lab.stats.weighted import Rows, best_of_many
from tests.lab.coverage import CASES, coverage


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_an_interval_holds_the_truth_about_as_often_as_it_says(case):
    # Two and a half standard errors under 95%.
    assert coverage(case, units=32, studies=200) >= 0.91


def test_exact_bounds():
    assert exact_rate(0, 32, "").high == pytest.approx(0.0894, abs=1e-4)
    assert exact_rate(32, 32, "").low == pytest.approx(1 - 0.0894, abs=1e-4)
    some = exact_rate(6, 32, "")
    assert (some.low, some.high) == pytest.approx(tuple(binomtest(6, 32).proportion_ci()))


def test_no_data_is_no_value():
    bootstrap = Bootstrap("ab", 0)
    empty, some = Rate(bootstrap, {"a": (0, 0)}, "why"), Rate(bootstrap, {"a": (1, 2)}, "")
    for estimate in (
        exact_rate(0, 0, "why"),
        empty.estimate(),
        difference(some, empty),
        Mean(bootstrap, {}, "why").estimate(),
    ):
        assert (estimate.value, estimate.low, estimate.status, estimate.reason) == (
            None,
            None,
            "not_identifiable",
            "why",
        )


@pytest.mark.parametrize(("units", "sign"), [(2, 0), (3, 0), (8, 1)])
def test_a_few_equal_values_are_no_proof(units, sign):
    assert Mean(Bootstrap(range(units), 0), dict.fromkeys(range(units), 1 / 32), "").estimate().sign == sign


def test_pairing_narrows_a_difference():
    hits, bootstrap = np.random.default_rng(0).integers(0, 9, 100), Bootstrap(range(200), 0)
    first = Rate(bootstrap, {unit: (hit + 1, 9) for unit, hit in enumerate(hits)}, "")
    paired, unpaired = (
        difference(first, Rate(bootstrap, {unit: (hit, 9) for unit, hit in enumerate(hits, start)}, ""))
        for start in (0, 100)
    )
    assert paired.value == unpaired.value
    assert paired.high - paired.low < (unpaired.high - unpaired.low) / 3


def test_scores_agree_with_scikit_learns():
    random = np.random.default_rng(0)
    hits = random.integers(0, 2, 60).astype(float)
    scores = (3 * hits + random.normal(size=60)).round()
    rows = Rows(Bootstrap(range(20), 0), np.repeat(range(20), 3), hits)
    assert rows.auroc(scores).estimate().value == pytest.approx(roc_auc_score(hits, scores))
    assert rows.r2(scores).estimate().value == pytest.approx(r2_score(hits, scores))
    assert rows.correlation(scores).estimate().value == pytest.approx(np.corrcoef(hits, scores)[0, 1])
    assert rows.slope(scores).estimate().value == pytest.approx(np.polyfit(scores, hits, 1)[0])
    assert best_of_many(scores[None], hits, np.repeat(range(20), 3), np.tile(range(3), 20), 0).value < 0.001
