"""Logs long enough for the short cuts that the oracle's small missions never reach."""

import random

import pytest

import teamwatch
from teamwatch.engine import scan
from tests.support import judged, log, policy

AGENTS = "abcde"
RULES = {
    "sum(pay.amount, within=20) > 130": lambda pays, t, to: sum(a for u, _, a in pays if t - 20 <= u <= t) > 130,
    "count(pay, per=to) >= 9": lambda pays, t, to: sum(u <= t and k == to for u, k, _ in pays) >= 9,
    "count(pay, per=to, within=30) > 2": lambda pays, t, to: sum(t - 30 <= u <= t and k == to for u, k, _ in pays) > 2,
    "distinct(pay.to, within=9) >= 10": lambda pays, t, to: len({k for u, k, _ in pays if t - 9 <= u <= t}) >= 10,
}


def history(seed):
    rng = random.Random(seed)
    return [
        (rng.choice(AGENTS), t, "pay", {"to": f"k{rng.randrange(90)}", "amount": rng.randrange(10)}) for t in range(900)
    ]


def true_breaches(deny, acts):
    pays = [(time, fields["to"], fields["amount"]) for _, time, _, fields in acts]
    return [time for time, to, _ in pays if RULES[deny](pays, time, to)]


@pytest.mark.parametrize("deny", RULES)
@pytest.mark.parametrize("in_order", [False, True])
def test_a_whole_log_has_exactly_the_true_breaches(deny, in_order):
    acts = history(1)
    expected = true_breaches(deny, acts)
    rule = judged(policy("pay", deny, agents=list(AGENTS)), log(*acts, agents=AGENTS, end=900), in_order=in_order)
    assert expected
    assert (rule.incident_count, [incident.time for incident in rule.incidents]) == (len(expected), expected[:100])


@pytest.mark.parametrize("deny", RULES)
@pytest.mark.parametrize("skew", [0, 1.5])
def test_under_loss_the_short_cuts_change_no_incident_and_feed_agrees(deny, skew, monkeypatch):
    acts, rng = history(2), random.Random(3)
    lines = [line for line in log(*acts, agents=AGENTS, end=900) if rng.random() > 0.02]
    lines.sort(key=lambda line: line["time"] + rng.random() * 10)
    rules = policy("pay", deny, agents=list(AGENTS), skew=skew)
    quick = judged(rules, lines)
    monitor = teamwatch.Monitor(rules)
    announced = [incident for line in lines for incident in monitor.feed(line)]

    monkeypatch.setattr(scan, "screened", lambda judge, triggers, depth, are_all: triggers)
    monkeypatch.setattr(scan, "may_be_breach", lambda judge, trigger: True)
    monkeypatch.setattr(scan, "ENOUGH_UNDECIDED", 10**9)
    slow = judged(rules, lines)
    assert (quick.verdict, quick.incident_count, quick.incidents) == (slow.verdict, slow.incident_count, slow.incidents)
    assert quick.incident_count <= len(true_breaches(deny, acts))
    assert skew or len(announced) == quick.incident_count
