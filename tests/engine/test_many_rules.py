"""Rules and views are found by the text that they ask for, and searches pass over texts that cannot match."""

import random

import pytest

import teamwatch
from teamwatch.engine.dispatch import Dispatch
from teamwatch.engine.driver import Driver
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Record
from tests.support import BROKEN, CLEAR, judged, log, outcome, policy

SELECTORS = {
    "pay": 'tool_call(name == "pay")',
    "any": "tool_call",
    "listed": 'tool_call(name in ["pay", "wire"], args.to == "x")',
    "either": 'tool_call(name == "wire" or (name == "look" and args.to == "x"))',
    "or_other": 'tool_call(name == "wire" or args.to == "y")',
    "not_pay": 'tool_call(name != "pay")',
    "part": 'tool_call(name in "payment")',
    "look": 'tool_call(name == "look")',
}
HEAD = "version: 1\nevents: {tool_call: {name: text, args.to: optional text}}\nrules:\n"
RULES = teamwatch.parse_policy(HEAD + "".join(f"  {k}: {{when: '{v}', deny: 'true'}}\n" for k, v in SELECTORS.items()))


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("pay", {"either", "look"}),
        ("wire", {"pay", "look"}),
        ("look", {"pay", "listed"}),
        ("other", {"pay", "listed", "either", "look"}),
        ("Pay", set()),
        (None, set()),
        ([], set()),
    ],
)
def test_only_rules_that_cannot_match_are_left_out(name, left_out):
    intake = Intake(RULES, assume_complete=True, in_order=True)
    mission = intake.add(Record("", 0, {"agent": "a", "kind": "tool_call", "name": name, "args": {"to": "x"}}))
    driver = Driver(intake.schema, mission)
    driver.apply()
    [event], dispatch = driver.index.events(), Dispatch(driver.index.compiler)
    for judge in driver.judges:
        dispatch.add(judge.rule.name, judge.rule.when)
        assert judge.rule.name not in left_out or judge.when.matches(event, None) is False
    assert dispatch.owners(event) == [rule for rule in SELECTORS if rule not in left_out]


def test_a_call_with_a_nearly_right_name_may_count_toward_that_tools_total():
    rules = "".join(
        f"  {tool}: {{when: 'tool_call(name == \"{tool}\")', deny: 'count(tool_call(name == \"{tool}\")) > 2'}}\n"
        for tool in ("pay", "wire")
    )
    guard = teamwatch.Guard(teamwatch.parse_policy(HEAD + rules))
    assert guard.attempt("a", "tool_call", name="pay")
    assert guard.attempt("a", "tool_call", name="wire")
    guard.record("a", "tool_call", name="PAY")
    assert "may break" in guard.attempt("a", "tool_call", name="pay").reason
    assert guard.attempt("a", "tool_call", name="wire")


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        (["to ab", "x"], BROKEN),
        (["to a", "b too"], CLEAR),
        ([None, "x"], CLEAR),
        ([None, "ab"], BROKEN),
        ([[], "x"], "unknown/incomplete"),
        (["AB"], CLEAR),
    ],
)
def test_a_search_of_earlier_text(notes, expected):
    acts = [("a", n, "approve", {"to": note}) for n, note in enumerate([*notes, *["filler"] * 30])]
    lines = log(*acts, ("b", 50, "pay", {"to": "ab", "amount": 1}))
    assert outcome(policy("pay", "seen(approve(it.to in to))"), lines) == expected


@pytest.mark.parametrize("search", ["it.to in to", "lower(it.to) in lower(to)"])
def test_a_long_search_counts_each_match_once(search):
    rng = random.Random(1)
    notes = ["".join(rng.choices("abcAB", k=4)) for _ in range(1_500)]
    acts = [("a", n / 100, "approve", {"to": note}) for n, note in enumerate(notes)]
    lines = log(*acts, ("b", 50, "pay", {"to": "ab", "amount": 1}))
    matches = sum("ab" in (note.lower() if "lower" in search else note) for note in notes)
    assert judged(policy("pay", f"count(approve({search})) == {matches}"), lines).verdict == "violation"
