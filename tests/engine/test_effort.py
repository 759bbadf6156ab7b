"""A log that is doubtful throughout costs a bounded number of steps for each event, and is still judged soundly."""

import pytest

from teamwatch.engine import context
from teamwatch.evidence.clock import Clock
from tests.support import judged, policy


def one_day(size):
    """Every stamp is the same and no event has a number, so no order is known."""
    return [
        {"agent": "ab"[n % 2], "time": 0, "kind": ("pay", "approve")[n % 3 == 0], "to": "x", "amount": n}
        for n in range(size)
    ]


@pytest.mark.parametrize(
    "deny",
    [
        "not seen(approve, per=to, until=pay)",
        "last(pay.amount) > amount",
        "chain(approve, pay, approve)",
        "distinct(pay.agent, until=approve, by=to) > 1",
    ],
)
def test_comparisons_grow_in_step_with_the_log(deny, monkeypatch):
    compared, precedes = [], Clock.precedes
    monkeypatch.setattr(Clock, "precedes", lambda *events: compared.append(1) or precedes(*events))
    monkeypatch.setattr(context, "RESERVE", 500)
    monkeypatch.setattr(context.Effort.__init__, "__defaults__", (500,))
    costs = []
    for size in (500, 2000):
        compared.clear()
        rule = judged(policy("pay", deny), one_day(size), assume_complete=True)
        assert (rule.verdict, rule.completeness) == ("unknown", "degraded")
        costs.append(len(compared))
    assert costs[1] <= 6 * costs[0] + 1000


def test_a_certain_breach_is_found_after_the_reserve_is_spent(monkeypatch):
    monkeypatch.setattr(context.Effort.__init__, "__defaults__", (0,))
    lines = [*one_day(500), {"agent": "a", "time": 9, "kind": "pay", "to": "y", "amount": 1}]
    rule = judged(policy("pay", "not seen(approve, per=to, until=pay)"), lines, assume_complete=True)
    assert [incident.time for incident in rule.incidents] == [9]
