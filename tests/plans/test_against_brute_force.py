from collections import Counter

from tests.plans.brute_force import is_false, trial
from tests.plans.support import verdicts


def test_random_plans_get_no_false_verdict(tmp_path):
    seen = Counter()
    for seed in range(7):
        for name, (verdict, flown) in trial(seed, tmp_path, verdicts, flights=5).items():
            assert not is_false(verdict, flown), (seed, name, verdict, flown)
            seen[verdict] += 1
    assert min(seen["violation"], seen["no_violation"]) > 1.5 * seen["unknown"] > 0
