"""Where holes or unreadable values are many, a search stops once it has seen enough. That must change no verdict."""

import random
from math import inf

import pytest

import teamwatch
from teamwatch.engine import cancelling, finder
from tests.support import policy

RULES = [
    "sum(pay.amount) > 900",
    "sum(pay.amount, per=to) > 150",
    "sum(pay(amount > 5).amount, per=to) > 100",
    "not seen(pay(amount > 8), per=to, until=pay(amount < 2))",
    "seen(pay(amount > 8), per=to, until=pay(amount < 2))",
    "count(pay(amount > 2), per=to, until=pay(amount < 3)) > 1",
    "distinct(pay.amount, per=to) > 7",
]


def doubtful_log(seed):
    rng, numbers, lines = random.Random(seed), {"a": 0, "b": 0}, []
    for step in range(250):
        numbers[agent := rng.choice("ab")] += 1
        amount = "?" if rng.random() < 0.08 else rng.randrange(1, 10)
        line = {"agent": agent, "seq": numbers[agent], "time": step, "kind": "pay", "amount": amount}
        lines += [] if rng.random() < 0.1 else [line | {"to": f"k{rng.randrange(6)}"}]
    return lines + [{"agent": agent, "seq": seq, "time": 250, "kind": "end"} for agent, seq in numbers.items()]


def outcome(deny, monkeypatch):
    """With how many holes and uncertain events were examined."""
    examined = []
    with monkeypatch.context() as patch:
        for name in ("_take_hole", "_consider"):
            step = getattr(finder.Search, name)
            patch.setattr(finder.Search, name, lambda *given, step=step: examined.append(1) or step(*given))
        rule = teamwatch.check(policy("pay", deny, skew=0.5), doubtful_log(len(deny))).missions[0].rules["r"]
    return (rule.verdict, rule.completeness, [one.time for one in rule.incidents]), len(examined)


@pytest.mark.parametrize("deny", RULES)
def test_stopping_early_finds_the_same_incidents_with_less_work(deny, monkeypatch):
    found, work = outcome(deny, monkeypatch)
    monkeypatch.setattr(finder, "_CHECKPOINTS", ())
    monkeypatch.setattr(cancelling, "_start_of_recent_holes", lambda search: -inf)
    expected, all_work = outcome(deny, monkeypatch)
    assert (found, work < all_work) == (expected, True)
    assert found[2]
