"""What an agent's lines show to be missing."""

import json

import pytest

import teamwatch
from teamwatch.checking import check_logs
from teamwatch.evidence.lines import Broken, JsonLines
from tests.support import BROKEN, CLEAR, log, lost, outcome, policy

BUDGET = policy("pay", "sum(pay.amount) > 10", agents="{a: {}}")
PAY = {"amount": 6}


def line(seq, time, kind="position", **fields):
    return {"agent": "a", "seq": seq, "time": time, "kind": kind, **fields}


def report(lines, policy=BUDGET, **flags):
    return teamwatch.check(policy, lines, **flags).to_dict()


def gaps(lines, **flags):
    return [tuple(gap.values())[1:] for gap in report(lines, **flags)["missions"][0]["gaps"]]


def test_a_hole_lies_between_its_neighbours_and_counts_tell_its_kinds():
    lines = log(("a", 1, "position"), lost("a", 2, "pay"), lost("a", 3, "enter"), ("a", 4, "position"), agents="a")
    assert gaps(lines) == [(2, 3, 1, 4, "lost", ["enter", "pay"])]


def test_a_huge_seq_is_one_hole():
    assert gaps([line(10**18, 1), line(10**18, 2, "end")]) == [(1, 10**18 - 1, None, 1, "lost")]


def test_a_restart_leaves_a_hole_that_assume_complete_does_not_close():
    lines = [line(1, 1), line(1, 5, boot=2), line(1, 6, "end", boot=2)]
    assert gaps(lines, assume_complete=True) == [(None, None, 1, 5, "restart", 2)]


@pytest.mark.parametrize(
    ("kinds", "expected"), [(["position"], CLEAR), (["PAY"], "unknown/incomplete"), (["pays"], "unknown/incomplete")]
)
def test_a_declared_gap_holds_its_kinds_or_any_if_they_look_misspelt(kinds, expected):
    gap = {"agent": "a", "kind": "gap", "since": 1, "until": 2, "kinds": kinds}
    assert outcome(BUDGET, [gap], assume_complete=True) == expected


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ([line(1, 1), line(1, 2, "heartbeat", counts={"position": 2})], "its counts add up to 2, and its seq is 1"),
        ([line(1, 1), line(1, 2, "heartbeat", counts={"pay": 1})], 'it counts 0 of "position", and 1 came before it'),
        ([line(0, 5, "heartbeat"), line(1, 1)], "it is stamped after event 1, which it precedes"),
        ([line(1, 5), line(1, 1, "heartbeat")], "it is stamped before event 1, which it follows"),
        ([line(0, 0, "end"), line(1, 1)], "lines with later numbers follow it"),
        ([line(1, 1, "heartbeat", counts={"pay": 1}), line(1, 2, "heartbeat", counts={"enter": 1})], "one another"),
    ],
)
def test_a_false_mark_is_reported_and_keeps_the_tail_open(lines, warning):
    found = report([*lines, line(1, 9, "end")], assume_complete=True)
    assert (found["verdict"], found["completeness"]) == ("unknown", "unavailable")
    assert any(warning in text for text in found["warnings"])


def test_a_conflict_at_the_last_number_is_a_hole_even_if_nothing_follows():
    lines = [line(1, 1, "pay", amount=1), line(1, 1, "pay", amount=99)]
    assert gaps(lines, assume_complete=True) == [(1, 1, None, None, "conflict")]


def test_a_repeat_may_spell_its_values_otherwise_and_carry_other_keys():
    lines = [line(1, 1, "pay", amount=6), line("1", "1.0", "PAY", amount="6.0", received=7), line(1, 9, "end")]
    assert outcome(BUDGET, lines) == CLEAR


def test_an_event_outside_emits_stops_them_narrowing_holes():
    narrow = policy("pay", "amount > 1", agents="{a: {emits: [position]}}")
    assert outcome(narrow, [line(2, 1), line(2, 9, "end")]) == CLEAR
    found = report([line(2, 1, "enter", zone="x"), line(2, 9, "end")], narrow)
    assert found["verdict"] == "unknown"
    assert any('"enter" is outside its emits' in text for text in found["warnings"])


def test_a_broken_event_may_be_of_any_agent_that_has_no_end():
    broken = {"kind": "pay", "time": 2, "amount": 1}
    assert outcome(BUDGET, [line(1, 1), broken], assume_complete=True) == "unknown/incomplete"
    assert outcome(BUDGET, [line(1, 1), broken, line(1, 9, "end")], assume_complete=True) == CLEAR


def test_a_ruined_stretch_may_have_held_a_whole_mission():
    whole = JsonLines("log", 1, [json.dumps(line(0, 9, "end", mission="first"))])
    found = check_logs(BUDGET, [whole, Broken("log", 2, "cut short", events=None)], "", False, False)
    assert [(mission.mission, mission.verdict) for mission in found.missions] == [
        ("first", "no_violation"),
        (None, "unknown"),
    ]


def test_in_order_settles_equal_or_absent_stamps():
    approved = policy("pay", "not seen(approve)")
    for time in ({"time": 1}, {}):
        lines = [{"agent": "b", "kind": "approve", **time}, {"agent": "a", "kind": "pay", **PAY, **time}]
        assert outcome(approved, lines, assume_complete=True, in_order=True) == CLEAR
        assert outcome(approved, lines[::-1], assume_complete=True, in_order=True) == BROKEN


def test_a_window_needs_times():
    lines = [{"agent": "a", "kind": "pay", **PAY}] * 2
    found = report(lines, policy("pay", "count(pay, within=5) > 1"), assume_complete=True, in_order=True)
    assert (found["verdict"], found["completeness"]) == ("unknown", "degraded")
    assert "needs times" in found["missions"][0]["rules"]["r"]["doubts"][0]["message"]


def test_in_order_is_dropped_when_seq_contradicts_it():
    lines = [line(2, 1), {"agent": "b", "seq": 1, "time": 1, "kind": "approve"}, line(1, 1, "pay", **PAY)]
    found = report(lines, policy("pay", "not seen(approve)"), assume_complete=True, in_order=True)
    assert (found["verdict"], found["completeness"]) == ("unknown", "degraded")
    assert any("--in-order is ignored" in text for text in found["warnings"])


def test_stamps_that_contradict_the_order_of_lines_blur_windows():
    lines = [{"agent": agent, "time": time, "kind": "pay", **PAY} for agent, time in (("a", 20), ("b", 10))]
    flags = {"assume_complete": True, "in_order": True}
    assert outcome(policy("pay", "count(pay) > 1"), lines, **flags) == BROKEN
    assert any("by up to 10 s" in text for text in report(lines, policy("pay", "count(pay) > 1"), **flags)["warnings"])


def test_milliseconds_are_not_taken_for_seconds():
    [warning] = report([line(1, 1_700_000_000_000, "pay", **PAY)])["warnings"]
    assert "clock: {unit: ms}" in warning


@pytest.mark.parametrize(
    "odd",
    [
        {"amount": 0.25},
        {"amount": "7"},
        {"amount": -1.5},
        {"amount": "NaN"},
        {"amount": True},
        {"amount": 10**30},
        {"to": 5},
        {"to": "e\u0301"},
        {"time": "1970-01-01T00:00:03Z"},
        {"time": 1e15},
        {"seq": 0},
        {"seq": None},
        {"boot": 2},
        {"kind": "Pay"},
        {"kind": None},
        {"agent": ""},
        {"mission": 3},
        {"mission": ""},
        {"\x7fhole": 1, "\x7fflawed": 1, "lo": 0},
    ],
    ids=repr,
)
def test_typed_decoding_and_reading_field_by_field_agree(odd):
    rule = policy("pay", "sum(pay.amount) > 6.2 or to == '\u00e9'", agents="{a: {}}")
    lines = [line(1, 1, "pay", **PAY), line(2, 2, "pay", amount=0) | odd, line(2, 9, "end")]
    from_text = check_logs(rule, [JsonLines("", 1, list(map(json.dumps, lines)))], "", False, False)
    assert from_text.to_dict() == report(lines, rule)
