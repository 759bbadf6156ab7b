"""Columns change nothing in a report, and do spare the engine most of its events."""

import json
import subprocess
import sys
from decimal import Decimal
from unittest.mock import patch

import pytest

import teamwatch
from teamwatch import checking
from teamwatch.columns.table import Table
from teamwatch.evidence.lines import JsonLines
from tests.columns.logs import random_case
from tests.columns.support import report_of
from tests.oracle.properties import first_difference
from tests.support import ROOT

POLICY = """
version: 1
agents: {"a*": {count: 4}}
events: {pay: {to: text, amount: amount}, approve: {to: text}}
rules:
  r: {when: pay, deny: '%s'}
"""


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_random_logs_with_faults(first):
    for seed in range(first, first + 20):
        policy, lines, flags = random_case(seed)
        reports = (report_of(policy, lines, by_columns, **flags) for by_columns in (False, True))
        assert not first_difference(*reports), seed


def payments(count):
    """One of them, to "new", is large and not approved."""
    for number in range(count):
        act = {"kind": "pay" if number >= 100 else "approve", "to": f"p{number % 100}", "amount": 1}
        act |= {"to": "new", "amount": 900} if number == count // 2 else {}
        yield {"agent": f"a{number % 4}", "seq": number // 4 + 1, "time": number, **act}
    yield from ({"agent": f"a{number}", "seq": count // 4, "time": count, "kind": "end"} for number in range(4))


@pytest.mark.parametrize(
    ("deny", "incidents"),
    [
        ("amount > 500", 1),
        ("not seen(approve, per=to)", 1),
        ("sum(pay.amount, within=10) > 500", 11),
        ("sum(pay.amount, per=to) > 500 and count(pay, within=5) >= 3", 1),
        ("distinct(pay.agent, per=to) > 1", 0),
        ('matches(to, "^n")', 1),
    ],
)
def test_only_the_events_that_matter_become_objects(deny, incidents):
    lines, made, copies = list(map(json.dumps, payments(8_000))), [], Table.copies
    with (
        patch.object(checking, "FEWEST_FOR_COLUMNS", 0),
        patch.object(Table, "copies", lambda table, ids: made.append(len(ids)) or copies(table, ids)),
    ):
        report = checking.check_logs(
            teamwatch.parse_policy(POLICY % deny), [JsonLines("log", 1, lines)], "", False, False
        )
    assert report.missions[0].rules["r"].incident_count == incidents
    assert 0 < sum(made) < 300


def test_a_small_log_and_the_guard_do_not_import_numpy():
    program = """
import sys, teamwatch
from teamwatch.cli import check
teamwatch.Guard("examples/guard/budget.yaml").attempt("buyer", "tool_call", name="pay", args={"amount": 1})
given = "examples/survey/policy.yaml", ["examples/survey/attack.jsonl"]
check.run(*given, None, False, False, True, "low", False, None, None)
sys.exit("numpy" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("deny", "acts"),
    [
        ("count(pay, within=10) > 1", [("a", 0, 1), ("b", 10.5, 1)]),
        ("sum(pay.amount, per=to) > 5", [("a", 0, 3), ("b", 20, 3), ("c", 20.5, -4)]),
        ("agent.rank > 1", [("a", 0, 1), ("stranger", 20, 1)]),
    ],
    ids=["skew may bring an event into the window", "a credit may have come too late", "an attribute is unknown"],
)
def test_the_filter_clears_nothing_that_is_in_doubt(deny, acts):
    head = "version: 1\nclock: {skew: 1}\nagents: {a: {rank: 1}, b: {rank: 1}, c: {rank: 1}}\n"
    rules = f"events: {{pay: {{to: text, amount: number}}}}\nrules: {{r: {{when: pay, deny: '{deny}'}}}}"
    lines = [{"agent": who, "seq": 1, "time": at, "kind": "pay", "to": "x", "amount": n} for who, at, n in acts]
    plain, by_columns = (
        report_of(teamwatch.parse_policy(head + rules), lines, flag, assume_complete=True) for flag in (False, True)
    )
    assert by_columns["verdict"] == "unknown"
    assert not first_difference(plain, by_columns)


@pytest.mark.parametrize(
    ("written", "verdict"),
    [
        *((text, "unknown") for text in ('"1_0"', r'"1\u005f0"', '"\u0661\u0660"', '"NaN"', '"-1"', "1e999", "-0.5")),
        *((text, "violation") for text in ('"10"', '" 1e1 "', "10.5", "5.000000000000000000001")),
        ('"4.5"', "no_violation"),
    ],
)
def test_every_decoder_reads_an_amount_alike(written, verdict):
    policy, flags = teamwatch.parse_policy(POLICY % "amount > 5"), {"assume_complete": True, "in_order": True}
    start = '{"agent": "a1", "time": 1, "kind": "pay", "to": "x", '
    lines = [start + '"seq": 1, "amount": 1}', start + '"seq": 2, "amount": ' + written + "}"]
    found = [report_of(policy, lines, by_columns, **flags)["verdict"] for by_columns in (False, True)]
    for given in (lines, [json.loads(line, parse_float=Decimal) for line in lines]):
        (monitor := teamwatch.Monitor(policy, **flags)).feed_many(given)
        found += [monitor.report().verdict]
    assert [*found, teamwatch.check(policy, given, **flags).verdict] == [verdict] * 5
