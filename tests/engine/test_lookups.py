"""The functions of other events, where plain reasoning settles what the doubt cannot change."""

import pytest

from teamwatch import Monitor
from tests.support import BROKEN, CLEAR, judged, log, lost, outcome, policy

X, CORE = {"to": "x"}, {"zone": "core"}


def pay(agent, time, amount=1, to="x"):
    return agent, time, "pay", {"amount": amount, "to": to}


@pytest.mark.parametrize(
    ("when", "deny", "acts", "expected"),
    [
        ("pay", "not seen(approve)", [lost("b", 1, "approve"), ("b", 2, "heartbeat"), pay("a", 5)], CLEAR),
        ("pay", "count(pay) > 2", [lost(*pay("a", 1)), lost(*pay("a", 2)), pay("a", 3)], BROKEN),
        ("pay", "seen(pay, per=to)", [pay("a", 1), pay("b", 1)], "violation/degraded"),
        ("pay", "amount > 0 and count(pay) > 1", [pay("a", 1, 3), pay("b", 1, 4)], "violation/degraded"),
        ("pay(amount < 9)", "sum(pay(amount < 9).amount) > 20", [pay("a", 1, 8), lost(*pay("b", 2))], CLEAR),
        ("pay", "count(pay, within=5) > 2", [pay("a", 1), lost(*pay("b", 2)), pay("a", 20), pay("a", 40)], CLEAR),
        ("pay(present(to))", "count(pay, per=to) > 2", [pay("a", 1), lost(*pay("b", 2)), pay("a", 3, to="y")], CLEAR),
        ("pay", "count(pay, per=to) > 2", [pay("a", 1), lost(*pay("b", 2)), pay("a", 3)], "unknown/incomplete"),
        ("pay", "count(pay, next=5) > 1", [pay("a", 1), pay("a", 6)], BROKEN),
        ("pay", "seen(enter, per={to: zone})", [("b", 1, "enter", {"zone": "x"}), pay("a", 2)], BROKEN),
        ("pay", "seen(approve(it.time - time < 3))", [("b", 1, "approve"), pay("a", 4)], CLEAR),
        ("pay", "sum(adjust.by_how_much) < 0", [lost("b", 1, "adjust"), pay("a", 2)], "unknown/incomplete"),
        ("pay", "last(enter.zone, per={to: zone}) == 'y'", [("b", 1, "enter", CORE), lost(*pay("a", 2))], CLEAR),
        ("pay", "distinct(pay.to) == 2", [pay("a", 1)], CLEAR),
        ("mission_end", "count(pay) != 1", [lost(*pay("a", 1))], CLEAR),
        (
            "order",
            "any(not seen(approve(to == name)) for name in items)",
            [("b", 1, "approve", X), ("a", 2, "order", {"items": ["x", "y"]})],
            BROKEN,
        ),
    ],
)
def test_a_lookup(when, deny, acts, expected):
    assert outcome(policy(when, deny), log(*acts)) == expected


def test_holes_that_share_counts_share_their_one_lost_event():
    acts = [lost("a", 1, "position"), ("a", 2, "position"), lost(*pay("a", 3)), ("a", 4, "position"), pay("a", 5)]
    assert outcome(policy("pay", "count(pay) > 2"), log(*acts)) == CLEAR
    assert outcome(policy("pay", "count(pay) > 2"), log(*acts, counts=False)) == "unknown/incomplete"


def test_a_thousand_agents_at_one_instant_are_one_incident():
    agents = [f"a{number}" for number in range(1_000)]
    crowd = policy("pay", "count(pay) >= 1000", agents="{'a*': {count: 1000}}")
    rule = judged(crowd, log(*(pay(agent, 1) for agent in agents), agents=agents))
    assert (rule.incident_count, rule.incidents[0].tied, rule.incidents[0].event_count) == (1, True, 1_000)


def test_breaches_are_still_found_after_many_triggers_are_undecided():
    acts = [lost(*pay("b", 0)), *(pay("a", second, 0) for second in range(1, 2_000)), pay("a", 2_000, 11)]
    rule = judged(policy("pay", "sum(pay.amount) > 10"), log(*acts, end=3_000))
    assert (rule.incident_count, rule.incidents[0].time, rule.completeness) == (1, 2_000, "incomplete")


@pytest.mark.parametrize(
    ("acts", "expected"),
    [
        ([], CLEAR),
        ([pay("b", 1, 9), pay("b", 2, 3)], CLEAR),
        ([pay("b", 1, 3), pay("b", 2, 9)], BROKEN),
        ([pay("b", 1, 9), pay("a", 1, 3)], "unknown/degraded"),
        ([pay("b", 1, 9), pay("a", 1, 8)], BROKEN),
        ([pay("b", 1, 9), lost(*pay("b", 2))], "unknown/incomplete"),
        ([lost(*pay("b", 1)), pay("b", 2, 9)], BROKEN),
    ],
)
def test_last(acts, expected):
    assert outcome(policy("approve", "last(pay.amount) > 5"), log(*acts, ("a", 10, "approve"))) == expected


@pytest.mark.parametrize(
    ("payer", "time", "expected"), [("a", 4.8, BROKEN), ("b", 4.8, "unknown/degraded"), ("b", 4, BROKEN)]
)
def test_the_time_since_another_agents_event_is_uncertain_by_skew(payer, time, expected):
    stale = policy("approve", "time - last(pay.time) > 5", skew=0.5)
    assert outcome(stale, log(pay(payer, time), ("a", 10, "approve"))) == expected


ENTER, LEAVE = ("a", 10, "enter", CORE), ("a", 30, "leave", CORE)
AGAIN = [("a", 40, "enter", CORE), ("a", 55, "leave", CORE)]


@pytest.mark.parametrize(
    ("when", "options", "acts", "end", "expected"),
    [
        ("enter", "", [ENTER, LEAVE], 100, CLEAR),
        ("enter", "", [ENTER], 100, BROKEN),
        ("enter", "", [ENTER], 40, CLEAR),
        ("enter", "", [ENTER, LEAVE, *AGAIN], 100, BROKEN),
        ("enter", ", within=0", [ENTER, LEAVE, *AGAIN], 100, CLEAR),
        ("enter", "", [ENTER, lost(*LEAVE)], 100, "unknown/incomplete"),
        ("enter", "", [ENTER, lost(*LEAVE)], 35, CLEAR),
        ("position", "", [ENTER, ("a", 40, "position")], 100, CLEAR),
        ("position", "", [ENTER, ("a", 40.1, "position")], 100, BROKEN),
        ("position", "", [ENTER, LEAVE, *AGAIN, ("a", 60, "position")], 100, BROKEN),
        ("position", ", within=40", [ENTER, LEAVE, *AGAIN, ("a", 60, "position")], 100, CLEAR),
        ("mission_end", "", [ENTER], 41, BROKEN),
        ("mission_end", "", [ENTER], 40, CLEAR),
    ],
)
def test_duration(when, options, acts, end, expected):
    stay = policy(when, f"duration(enter, until=leave{options}) > 30", scope="agent")
    others_go_on = log(agents="b", end=500)
    assert outcome(stay, log(*acts, agents="a", end=end) + others_go_on) == expected


def test_an_event_that_both_ends_and_starts_a_state_leaves_it_on():
    stay = policy("enter", "duration(enter, until=enter(zone == 'yard') | leave, within=0) > 15", scope="agent")
    assert outcome(stay, log(ENTER, ("a", 20, "enter", {"zone": "yard"}), LEAVE)) == BROKEN


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param([{"agent": "a", "seq": 2, "kind": "enter", "zone": "core"}], id="begun by a lost event"),
        pytest.param(
            [
                {"agent": "a", "seq": 1, "time": 5, "kind": "position"},
                {"agent": "a", "seq": 3, "kind": "enter", "zone": "core"},
                {"agent": "a", "seq": 4, "time": 50, "kind": "position"},
            ],
            id="between two stamps",
        ),
    ],
)
def test_a_state_may_have_begun_before_an_unstamped_trigger_that_would_begin_it(lines):
    stay = policy("enter", "duration(enter(zone == 'core'), until=enter) > 1")
    assert judged(stay, lines, assume_complete=True, in_order=True).verdict == "unknown"


def test_a_stay_that_is_too_long_is_certain_before_its_agent_ends():
    stay = policy("enter", "duration(enter, until=leave, per=agent) > 30")
    assert outcome(stay, log(ENTER, ("a", 41, "heartbeat"), agents="b")) == "violation/unavailable"
    assert outcome(stay, log(ENTER, ("a", 39, "heartbeat"), agents="b")) == "unknown/unavailable"


def test_a_trigger_with_an_unreadable_key_is_announced_when_the_counted_loss_is_made_good():
    approval, payment, *ends = log(("b", 1, "approve", {"to": "x"}), ("a", 5, "pay", {"to": {}, "amount": 1}))
    monitor = Monitor(policy("pay", "not seen(approve, per=to, next=1)"))
    assert [len(monitor.feed(line)) for line in (*ends, payment, approval)] == [0, 0, 0, 1]
