"""Incidents, doubts and warnings say what a reader needs."""

import pytest

import teamwatch
from teamwatch.report.terminal import render
from tests.support import judged, log, lost, policy

CORE = {"zone": "core"}
PAYS = [("a", 1, "pay", {"to": "x", "amount": 6}), ("b", 2, "pay", {"to": "x", "amount": 4.5})]
VISIT = [("b", 1, "enter", CORE), ("b", 2, "leave", CORE), ("a", 3, "enter", CORE)]


@pytest.mark.parametrize(
    ("when", "deny", "acts", "message", "witnesses"),
    [
        ("pay", "sum(pay.amount, per=to) > 10", PAYS, 'amount of pay total 10.5 for to "x", limit 10', "a1 b1"),
        ("pay", "count(pay, within=60) >= 2", PAYS, "2 events of pay within 60 s, limit 1", "a1 b1"),
        ("pay", "1 < distinct(pay.agent)", PAYS, "2 different agents, limit 1", "a1 b1"),
        (
            "pay",
            "to not in ['y'] and amount < 5",
            PAYS,
            "to not in ['y'], as to is \"x\"; amount < 5, as amount is 4.5",
            "b1",
        ),
        (
            "enter(agent == 'a')",
            "not seen(enter, until=leave)",
            VISIT,
            "no earlier enter since the last leave",
            "b2 a1",
        ),
        ("enter", "chain(enter, leave)", VISIT, "the sequence enter, then leave", "b1 b2 a1"),
        ("mission_end", "count(pay) < 3", PAYS, "2 events of pay, needs at least 3", "a1 b1"),
    ],
)
def test_an_incident_gives_its_numbers_and_its_witnesses(when, deny, acts, message, witnesses):
    [incident] = judged(policy(when, deny), log(*acts)).incidents
    assert incident.message == message
    assert [f"{event['agent']}{event['seq']}" for event in incident.events] == witnesses.split()


def test_long_lists_are_cut_beside_their_counts():
    pays = [("a", second, "pay", {"amount": 1}) for second in range(500)]
    rule = judged(policy("pay", "count(pay) > 200"), log(*pays, end=500))
    assert (rule.incident_count, len(rule.incidents)) == (300, 100)
    assert (rule.incidents[0].event_count, len(rule.incidents[0].events)) == (201, 100)


@pytest.mark.parametrize(
    ("lines", "agent", "says"),
    [
        (log(("a", 0, "position"), lost(*PAYS[0])), "a", "event 2 is lost (1 pay) between 0 s and 100 s"),
        (log(("a", 7, "position"), agents="b"), "a", "not heard after 7 s"),
        (log(agents="a"), "b", "never heard"),
        (log(("a", 1, "pay")), "a", '"amount" of event 1 is missing'),
        ([{"agent": "a", "time": 1, "kind": "position"}, *log(agents="b")], "a", "--assume-complete"),
    ],
)
def test_a_doubt_names_what_would_settle_it(lines, agent, says):
    [doubt] = judged(policy("pay", "amount > 10"), lines).doubts
    assert doubt.agent == agent
    assert says in doubt.message


def test_a_doubt_that_does_not_bear_on_the_outcome_is_not_named():
    lines = log(lost("b", 1, "approve"), lost("a", 2, "enter"), ("a", 3, "pay", {"amount": 1}))
    rule = judged(policy("pay", "count(enter) < 5 and not seen(approve(to == 'x'))"), lines)
    assert [doubt.agent for doubt in rule.doubts] == ["b"]


@pytest.mark.parametrize(
    ("when", "deny", "warning"),
    [
        ("leave(zone == 'yard')", "True", "rule \"r\" was never judged: no event matches `leave(zone == 'yard')`"),
        ("enter(zone == 'croe')", "True", 'rule "r": no event has zone "croe"; did you mean "core"?'),
        ("enter", "zone in ['Core']", 'rule "r": no event has zone "Core"; did you mean "core"?'),
        ("enter", "last(leave.zone) == 'cor'", 'rule "r": no event has zone "cor"; did you mean "core"?'),
        ("enter", "agent.role == 'piolt'", 'rule "r": no agent has agent.role "piolt"; did you mean "pilot"?'),
        ("approve", "to == 'x'", 'rule "r" reads "to", which no approve event carried'),
        ("enter", "False", '"entr" (1 event) (did you mean "enter"?)'),
    ],
)
def test_what_may_be_a_slip_is_warned_of(when, deny, warning):
    lines = log(*VISIT, ("a", 4, "approve"), ("a", 5, "entr"))
    warnings = teamwatch.check(policy(when, deny, agents="{a: {role: pilot}, b: {}}"), lines).warnings
    assert any(warning in text for text in warnings), warnings


def test_names_that_differ_only_in_their_numbers_are_no_slip():
    lines = log(("a", 1, "enter", {"zone": "zone1"}))
    assert teamwatch.check(policy("enter", "zone == 'zone2'"), lines).warnings == []


def test_the_terminal_folds_a_run_of_incidents():
    pays = [("a", second, "pay", {"amount": 6}) for second in range(1, 6)]
    lines = render(teamwatch.check(policy("pay", "sum(pay.amount) > 10"), log(*pays)))
    assert ["".join(text for text, _ in line).strip() for line in lines] == [
        "VIOLATION  r (4 incidents)",
        "amount of pay total 12, limit 10",
        "pay by a at 2 s; 3 more times, until 5 s",
        "",
        "VIOLATION: of 1 rule, 1 broken (2 agents, 5 events). Evidence sound. The log spans 1 min 39 s.",
    ]
