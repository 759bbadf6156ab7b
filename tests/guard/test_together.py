"""Several acts in one decision."""

import random

import pytest

import teamwatch
from teamwatch.guard import snapshot
from teamwatch.guard.decision import Request
from teamwatch.guard.local import LocalGuard

POLICY = teamwatch.parse_policy("""
version: 1
events: {pay: {amount: amount}, look: {}}
rules:
  shared: {scope: all, when: pay, deny: sum(pay.amount) > 400}
  own: {when: pay, deny: sum(pay.amount) > 150}
  after_looking: {when: pay, deny: amount == 7 and seen(look), mode: ask}
""")


def acts(mission, *amounts):
    return [Request("attempt", "a", "look" if n is None else "pay", mission, {"amount": n}) for n in amounts]


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_all_are_recorded_or_none(tmp_path, monkeypatch, is_on_disk):
    monkeypatch.setattr(snapshot, "FEWEST_LINES", 3)
    guards = [LocalGuard(POLICY, tmp_path) for _ in range(2)] if is_on_disk else [LocalGuard(POLICY, None)]
    rng, paid, count, rules = random.Random(0), dict.fromkeys("abcd", 0), 0, set()
    for _ in range(60):
        mission, amounts = rng.choice("aaabcd"), rng.choices([None, 1, 10, 20], k=rng.randint(1, 4))
        total = sum(filter(None, amounts))
        fits = paid[mission] + total <= 150 and sum(paid.values()) + total <= 400
        decision = rng.choice(guards).decide_together(acts(mission, *amounts))
        assert decision.allowed == fits
        paid[mission], count = paid[mission] + total * fits, count + len(amounts) * fits
        rules.add(decision.rule)
    report = guards[0].report(None)
    assert (report.verdict, sum(mission.event_count for mission in report.missions)) == ("no_violation", count)
    assert rules == {None, "own", "shared"}


def test_an_act_that_needs_a_person_is_refused_unless_somebody_will_ask():
    guard = LocalGuard(POLICY, None)
    refused = guard.decide_together(acts("m", None, 7))
    assert (refused.allowed, refused.rule, "Nobody can be asked" in refused.reason) == (False, "after_looking", True)
    assert guard.decide_together(acts("m", 7, None)).rule is None
    asked = guard.decide_together(acts("m", 7), asker="the prompt")
    assert (asked.allowed, asked.rule, asked.alerts) == (True, "after_looking", {})
    assert guard.decide_together(acts("m", 7, 500), asker="the prompt").rule == "own"
    assert guard.remaining("shared", "a", None, {}) == 386
