"""`Monitor.feed` announces each incident with the line that makes it certain."""

import json
import random
import subprocess
import sys

import pytest

import teamwatch
from tests.support import log, lost, policy

PAY, CORE = {"amount": 6, "to": "x"}, {"zone": "core"}


def announcing(policy, lines, **flags):
    """The numbers, from 1, of the lines that announced an incident."""
    monitor = teamwatch.Monitor(policy, **flags)
    found = [number for number, line in enumerate(lines, 1) for _ in monitor.feed(line)]
    assert monitor.report() == teamwatch.check(policy, lines, **flags)
    return found


def test_a_total_is_announced_by_the_event_that_passes_it_even_if_that_comes_late():
    first, second, *ends = log(("a", 1, "pay", PAY), ("b", 2, "pay", PAY))
    budget = policy("pay", "sum(pay.amount) > 10")
    assert announcing(budget, [first, second, *ends]) == [2]
    assert announcing(budget, [second, *ends, first]) == [4]


def test_a_missing_approval_waits_until_the_approver_is_heard_past_it():
    lines = log(("a", 5, "pay", PAY), ("b", 5.2, "heartbeat"), ("b", 6, "heartbeat"))
    assert announcing(policy("pay", "not seen(approve)", skew=0.5), lines) == [3]
    assert announcing(policy("pay", "not seen(approve)"), lines, assume_complete=True) == [2]
    assert announcing(policy("pay", "not seen(approve)"), lines, assume_complete=True, in_order=True) == [1]


def test_counts_that_narrow_a_hole_settle_a_waiting_trigger():
    lines = log(lost("b", 1, "position"), ("a", 5, "pay", PAY), ("b", 6, "position"), ("b", 7, "heartbeat"))
    assert announcing(policy("pay", "not seen(approve)"), lines) == [3]


def test_a_deadline_is_announced_when_it_has_passed():
    lines = log(("a", 1, "pay", PAY), ("b", 5, "position"), ("b", 12, "position"), ("a", 13, "position"))
    late = policy("pay", "not seen(approve, next=10)")
    assert announcing(late, lines) == [4]
    assert announcing(late, lines, assume_complete=True, in_order=True) == [3]


@pytest.mark.parametrize("when", ["enter", "mission_end"])
@pytest.mark.parametrize("flags", [{}, {"assume_complete": True, "in_order": True}])
def test_a_stay_is_announced_while_it_lasts(when, flags):
    lines = log(("a", 0, "enter", CORE), ("a", 30, "heartbeat"), ("a", 31, "heartbeat"), ("a", 50, "leave", CORE))
    assert announcing(policy(when, "duration(enter, until=leave) > 30", scope="agent"), lines, **flags) == [3]


def test_the_unheard_members_of_a_pattern_are_not_announced_again_when_heard():
    idle = policy("mission_end", "count(pay) < 1", scope="agent", agents="{'u*': {count: 2, emits: [position]}}")
    assert announcing(idle, log(agents=["u1", "u2"])) == [1, 1]


def test_a_tie_that_a_late_event_resolves_announces_each_trigger_once():
    first, second, tied, *_ = log(("a", 12, "pay", PAY), ("a", 14, "pay", PAY), ("b", 14, "pay", PAY))
    for lines in ([tied, second, first], [second, tied, first]):
        monitor = teamwatch.Monitor(policy("pay", "count(pay) > 1"))
        triggers = [incident.events[-1] for line in lines for incident in monitor.feed(line)]
        assert sorted((trigger["agent"], trigger["seq"]) for trigger in triggers) == [("a", 2), ("b", 1)]


def long_log(rng):
    """Two missions in order, with a few lines that only the general way can take."""
    numbers, oddities = {}, [{"amount": "1_0"}, {"amount": -1}, {"@received": 1}, {"agent": "A"}, {"seq": None}]
    for tick in range(1_500):
        mission, agent = rng.choice("mn"), rng.choice("ab")
        numbers[mission, agent] = seq = numbers.get((mission, agent), 0) + 1
        line = {"mission": mission, "agent": agent, "seq": seq, "time": tick / 10}
        line |= {
            "kind": rng.choice(["pay", "pay", "approve", "position", "other"]),
            "amount": rng.choice([1, 2.5, 3.0]),
        }
        line |= {"to": rng.choice([None, "e\u0301", "\u00e9", *map(str, range(150))])}
        yield line | (oddities.pop() if tick % 290 == 289 else {})


@pytest.mark.parametrize("horizon", [None, 20])
@pytest.mark.parametrize(
    "deny", ["sum(pay.amount, within=1) > 14", "not seen(approve, per=to)", "count(pay, per=to) > 5"]
)
def test_feed_many_gives_the_incidents_of_feed_and_the_report_of_check(deny, horizon):
    rules, lines, flags = policy("pay", deny), list(long_log(random.Random(1))), (True, True)
    singly, batched = (teamwatch.Monitor(rules, *flags, horizon) for _ in range(2))
    expected = [incident for line in lines for incident in singly.feed(line)]
    assert 0 < len(expected) < sum(line["kind"] == "pay" for line in lines)
    assert (
        batched.feed_many(json.dumps(line).encode() for line in lines[:1_000]) + batched.feed_many(lines[1_000:])
        == expected
    )
    assert batched.report() == singly.report()
    assert horizon or batched.report() == teamwatch.check(rules, lines, *flags)


@pytest.mark.parametrize("amount", ["1_0", "\u0665", "NaN", -1.5])
@pytest.mark.parametrize("form", [dict, json.dumps])
def test_what_is_no_amount_is_unknown_to_feed_as_to_check(amount, form):
    rules, lines = policy("pay", "amount > 1"), log(("a", 1, "position"), ("a", 2, "pay", {"amount": amount}))
    monitor = teamwatch.Monitor(rules, assume_complete=True, in_order=True)
    assert monitor.feed_many(map(form, lines)) == []
    assert monitor.report().verdict == "unknown"


def test_a_stamp_that_falls_behind_the_horizon_upsets_the_events_just_fed():
    acts = [("a", 0, "position"), ("b", 50, "position"), ("c", 50, "position"), *[("b", 51, "position")] * 3]
    lines = log(*acts, ("a", 52, "pay", PAY), ("a", 1, "position"), agents="")
    rules = policy("pay", "amount > 9", agents="{a: {}, b: {}, c: {}}")
    asked, unasked = (teamwatch.Monitor(rules, True, True, horizon=5) for _ in range(2))
    for line in lines:
        asked.feed(line)
        asked.report()
    unasked.feed_many(lines)
    assert unasked.report() == asked.report()


def test_a_broken_line_puts_in_doubt_the_plain_events_after_it():
    lines = log(*(("a", time, "pay", PAY) for time in range(4)), agents="")
    monitor = teamwatch.Monitor(policy("pay", "not seen(approve)"), assume_complete=True, in_order=True)
    assert [incident.time for incident in monitor.feed_many([*lines[:2], "{", *lines[2:]])] == [0, 1]


@pytest.mark.parametrize("events", ["{}", b"{}", {"agent": "a"}])
def test_feed_many_refuses_a_single_event(events):
    with pytest.raises(TypeError, match="iterable"):
        teamwatch.Monitor(policy("pay", "amount > 1")).feed_many(events)


def test_missions_are_judged_apart():
    lines = [{"mission": name, "agent": "a", "time": 1 + n, "kind": "pay", **PAY} for n, name in enumerate([10, 9, 10])]
    monitor = teamwatch.Monitor(policy("pay", "count(pay) > 1"), assume_complete=True)
    assert [incident.mission for line in lines for incident in monitor.feed(line)] == ["10"]
    assert [(m.mission, m.verdict) for m in monitor.report().missions] == [("9", "no_violation"), ("10", "violation")]


def test_with_no_events_every_agent_is_unheard():
    report = teamwatch.Monitor(policy("pay", "amount > 1")).report().to_dict()
    [mission] = report["missions"]
    assert (report["verdict"], report["completeness"], mission["mission"]) == ("unknown", "unavailable", None)
    assert [(gap["agent"], gap["why"]) for gap in mission["gaps"]] == [("a", "unheard"), ("b", "unheard")]


@pytest.mark.parametrize("junk", [None, 7, "text", [], {}, {"agent": "a"}, {"agent": [], "kind": "pay", "time": 1}])
def test_junk_is_missing_evidence_and_raises_nothing(junk):
    monitor = teamwatch.Monitor(policy("pay", "amount > 1"), assume_complete=True)
    assert monitor.feed(junk) == []
    assert (monitor.report().verdict, monitor.report().completeness) == ("unknown", "incomplete")


def test_a_path_in_place_of_a_policy_or_of_events_is_named():
    with pytest.raises(TypeError, match="load_policy"):
        teamwatch.Monitor("policy.yaml")
    with pytest.raises(TypeError, match="iterable of dicts"):
        teamwatch.check(policy("pay", "amount > 1"), "log.jsonl")


def test_importing_loads_no_heavy_library():
    code = "import sys, teamwatch; print(sorted({'rich', 're2', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_doubts_that_are_named_do_not_depend_on_the_order_of_arrival():
    rules = teamwatch.parse_policy("""
        version: 1
        agents: {a: {}, b: {}}
        events: {book: {cabin: text}, fetch: {cabin: text}}
        rules: {r: {when: fetch, deny: 'count(fetch(cabin != "x"), until=book(cabin != "x")) < 1'}}
    """)
    lines = [
        {"agent": "b", "seq": 1, "time": 16, "kind": "fetch", "cabin": "x"},
        {"agent": "a", "seq": 1, "time": 36, "kind": "end", "counts": {"book": 1}},
    ]
    monitor = teamwatch.Monitor(rules)
    for line in lines:
        monitor.feed(line)
    assert monitor.report().to_dict() == teamwatch.check(rules, lines).to_dict()


@pytest.mark.parametrize("section", ["tools: {pay: {amount: amount}}", "private: {fields: [name]}"])
def test_many_events_of_undeclared_kinds_are_ignored_whatever_the_policy(section):
    rules = teamwatch.parse_policy(f"version: 1\nevents: {{tool_call: {{name: text}}}}\n{section}\nrules: {{}}")
    lines = [{"agent": "a", "time": n, "kind": kind} for n in range(60) for kind in ("tool_result", "message")]
    assert teamwatch.check(rules, lines).missions[0].event_count == 120
