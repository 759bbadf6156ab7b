"""One process, with every kind going through the guard."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import pytest

import teamwatch
from teamwatch import Guard
from tests.support import policy

BUDGET = policy("pay", "sum(pay.amount) > 100")
APPROVAL = policy("pay", "not seen(approve(agent != it.agent), per=to, until=pay)", skew=5)


@pytest.fixture(params=["memory", "disk"])
def guard_for(request, tmp_path):
    return lambda rules, **options: Guard(rules, tmp_path / "data" if request.param == "disk" else None, **options)


def test_the_act_that_completes_a_breach_is_refused_and_does_not_count(guard_for):
    guard = guard_for(BUDGET)
    assert [bool(guard.attempt(agent, "pay", amount=40)) for agent in "aba"] == [True, True, False]
    refusal = guard.attempt("b", "pay", amount=21)
    assert (refusal.allowed, refusal.rule) == (False, "r")
    assert "total 101, limit 100" in refusal.reason
    assert guard.attempt("b", "pay", amount=20).order == 3
    assert [(one["agent"], one["fields"]) for one in guard.refusals()] == [("a", {"amount": 40}), ("b", {"amount": 21})]
    assert guard.report().verdict == "no_violation"


def test_sums_are_exact(guard_for):
    guard = guard_for(policy("pay", "sum(pay.amount) > 0.3"))
    assert [guard.attempt("a", "pay", amount=n).allowed for n in (0.1, Decimal("0.2"), 1e-9)] == [True, True, False]


def test_order_overrides_skew_and_equal_stamps(guard_for):
    guard = guard_for(APPROVAL, clock=lambda: 7)
    assert not guard.attempt("a", "pay", to="x", amount=1)
    guard.record("a", "approve", to="x")
    assert not guard.attempt("a", "pay", to="x", amount=1)
    guard.record("b", "approve", to="x")
    assert [guard.attempt("a", "pay", to="x", amount=1).allowed for _ in range(2)] == [True, False]
    guard.end()
    assert (guard.report().verdict, guard.report().missions[0].rules["r"].as_of) == ("no_violation", None)


def test_a_window_frees_room(guard_for):
    now = [0]
    guard = guard_for(policy("pay", "sum(pay.amount, within=60) > 100"), clock=lambda: now[0])
    allowed = []
    for now[0] in (1, 30, 61, 62):
        allowed.append(guard.attempt("a", "pay", amount=70).allowed)
    assert allowed == [True, False, False, True]


@pytest.mark.parametrize(
    "fields", [{}, {"amount": "lots"}, {"amount": -5}, {"amount": float("nan")}, {"amount": object()}]
)
def test_an_unreadable_argument_is_a_refusal_that_says_so(guard_for, fields):
    decision = guard_for(BUDGET).attempt("a", "pay", **fields)
    assert not decision
    assert 'cannot be read: "amount"' in decision.reason


@pytest.mark.parametrize("args", [object(), {"amount": datetime(2026, 1, 1)}, {"amount": 2**200}])
def test_what_cannot_be_written_is_not_taken_as_absent(guard_for, args):
    guard = guard_for(policy("call", "sum(call.args.amount) > 100", extra="  call: {args.amount: optional amount}"))
    assert guard.attempt("a", "call", args={"amount": 1, "connection": object()})
    assert not guard.attempt("a", "call", args=args)


def test_a_record_is_never_refused_and_its_doubt_stays(guard_for):
    guard = guard_for(BUDGET)
    assert guard.record("a", "pay", amount="lots").allowed
    decision = guard.attempt("b", "pay", amount=1)
    assert (decision.allowed, decision.rule) == (False, "r")
    assert '"amount" of act 1' in decision.reason
    assert "r" in guard.record("a", "pay", amount=500).alerts
    assert guard.report().verdict == "violation"


def test_a_kind_that_is_not_declared_is_refused(guard_for):
    guard = guard_for(BUDGET)
    assert '"pay"' in guard.attempt("a", "pays", amount=500).reason
    assert not guard.attempt("a", " PAY ", amount=500)
    assert not guard.attempt("a", "think")


def test_a_retry_counts_once(guard_for):
    guard = guard_for(BUDGET)
    first, again = (guard.attempt("a", "pay", amount=60.5, idempotency_key="k") for _ in range(2))
    assert (again.allowed, again.repeated, again.order) == (True, True, first.order)
    assert "another act" in guard.attempt("a", "pay", amount=1, idempotency_key="k").reason
    assert not guard.attempt("b", "pay", amount=60.5, idempotency_key="k")
    assert guard.attempt("b", "pay", amount=39.5)


def test_a_refused_key_is_judged_anew(guard_for):
    guard = guard_for(APPROVAL)
    assert not guard.attempt("a", "pay", to="x", amount=1, idempotency_key=1)
    guard.record("b", "approve", to="x")
    assert guard.attempt("a", "pay", to="x", amount=1, idempotency_key=1)


def test_a_reservation_counts_until_it_is_settled_or_released(guard_for):
    guard = guard_for(BUDGET)
    first, second = guard.reserve("a", "pay", to="x", amount=60), guard.reserve("b", "pay", amount=40)
    assert "reserved" in guard.attempt("b", "pay", amount=1).reason
    assert guard.report().missions[0].event_count == 0
    assert guard.settle(first, amount=10).order == 1
    assert guard.settle(first, amount=10).repeated
    assert guard.release(second)
    assert "released" in guard.settle(second).reason
    assert [guard.attempt("b", "pay", amount=n).allowed for n in (91, 90)] == [False, True]
    assert guard.reservations() == []


def test_a_cost_above_its_estimate_is_recorded(guard_for):
    guard = guard_for(BUDGET)
    assert "r" in guard.settle(guard.reserve("a", "pay", amount=1), amount=150).alerts
    assert guard.report().verdict == "violation"


def test_a_reservation_does_not_age_out_of_a_window(guard_for):
    now = [0]
    guard = guard_for(policy("pay", "sum(pay.amount, within=60) > 100"), clock=lambda: now[0])
    assert guard.reserve("a", "pay", amount=100)
    now[0] = 1000
    assert not guard.attempt("b", "pay", amount=1)


def test_a_reserved_approval_approves_nothing_and_a_reserved_payment_uses_one_up(guard_for):
    guard = guard_for(APPROVAL)
    reserved = guard.reserve("b", "approve", to="x")
    assert not guard.attempt("a", "pay", to="x", amount=1)
    guard.settle(reserved)
    assert guard.reserve("a", "pay", to="x", amount=1)
    assert not guard.attempt("a", "pay", to="x", amount=1)


def test_missions_are_apart_and_an_ended_one_takes_no_more(guard_for):
    guard = guard_for(BUDGET, mission="one")
    assert guard.attempt("a", "pay", amount=100)
    assert guard.attempt("a", "pay", amount=50, mission="two")
    guard.end("two")
    assert guard.attempt("a", "pay", amount=1, mission="two").reason == "The mission has ended."


RULES = """
version: 1
events: {pay: {amount: amount}, receipt: {}}
rules:
  trial: {mode: alert, when: pay, deny: amount > 5}
  ahead: {when: pay, deny: "not seen(receipt, next=30)"}
"""


def test_alerts_and_rules_that_look_ahead_never_block(guard_for):
    with pytest.warns(UserWarning, match='rule "ahead" cannot block, as it looks ahead'):
        guard = guard_for(teamwatch.parse_policy(RULES))
    decision = guard.attempt("a", "pay", amount=6)
    assert (decision.allowed, list(decision.alerts)) == (True, ["trial"])
    verdicts = lambda: {name: rule.verdict for name, rule in guard.report().missions[0].rules.items()}  # noqa: E731
    assert verdicts() == {"trial": "violation", "ahead": "no_violation"}
    guard.end()
    assert verdicts() == {"trial": "violation", "ahead": "violation"}


def test_a_rule_that_looks_ahead_cannot_be_told_to_block():
    with pytest.raises(teamwatch.PolicyError, match=r":6:.*cannot block"):
        teamwatch.parse_policy(RULES.replace("ahead: {", "ahead: {mode: block, "))


def test_threads_and_tasks_fill_a_budget_exactly(guard_for):
    guard = guard_for(BUDGET)

    async def tasks():
        return await asyncio.gather(*(guard.attempt_async("b", "pay", amount=1) for _ in range(80)))

    with ThreadPoolExecutor(8) as pool:
        threads = [pool.submit(guard.attempt, "a", "pay", amount=1) for _ in range(80)]
        decisions = asyncio.run(tasks()) + [thread.result() for thread in threads]
    assert sorted(decision.order for decision in decisions if decision) == list(range(1, 101))


@pytest.mark.parametrize(
    ("agent", "kind", "fields"),
    [
        ("", "pay", {}),
        ("@service", "pay", {}),
        ("a", "end", {}),
        ("a", "pay", {"time": 0}),
        ("a", "pay", {"@order": 1}),
    ],
)
def test_reserved_names_are_errors(agent, kind, fields):
    with pytest.raises(teamwatch.TeamwatchError):
        Guard(BUDGET).attempt(agent, kind, **fields)


@pytest.mark.parametrize("way", ["record", "settle", "stranger"])
def test_an_approval_that_would_be_refused_approves_nothing_when_it_is_recorded(guard_for, way):
    rules = policy("pay", "not seen(approve, per=to)").text
    guard = guard_for(teamwatch.parse_policy(rules + """  own: {when: approve, deny: agent == to}\n"""))
    if way == "settle":
        guard.settle(guard.reserve("a", "approve", to="b"), to="a")
    else:
        guard.record("a" if way == "record" else "c", "approve", to="a")
    assert guard.attempt("b", "approve", to="x")
    assert "recorded against a rule" in guard.attempt("a", "pay", to="a", amount=1).reason
    assert guard.attempt("a", "pay", to="x", amount=1)
    guard.record("b", "approve", to="a")
    assert guard.attempt("a", "pay", to="a", amount=1)


def test_an_act_recorded_against_a_rule_still_counts_against_later_ones(guard_for):
    guard = guard_for(policy("pay", "amount > 50 or count(pay, until=approve) > 2 or last(pay.amount) == 7"))
    guard.record("a", "pay", amount=60), guard.record("a", "pay", amount=60)
    assert [guard.attempt("a", "pay", amount=1).allowed for _ in range(2)] == [False, False]
    assert guard.attempt("a", "approve")
    assert [guard.attempt("a", "pay", amount=1).allowed for _ in range(3)] == [True, True, False]
