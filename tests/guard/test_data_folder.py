"""A record on disk: restarts, changes of policy, and processes that race."""

import json
import multiprocessing
import os
import random
import signal
import sqlite3

import pytest

import teamwatch
from teamwatch import Guard
from tests.support import policy, run

BUDGET = policy("pay", "sum(pay.amount) > 100")
ATTEMPTS, PROCESSES, LIMIT = 4_000, 8, 10_000


def test_totals_keys_and_reservations_survive_a_restart_and_a_new_policy(tmp_path):
    with Guard(BUDGET, tmp_path) as guard:
        guard.attempt("a", "pay", to="x", amount=60, idempotency_key="k")
        guard.reserve("b", "pay", amount=30)
    with Guard(BUDGET, tmp_path) as guard:
        assert not guard.attempt("a", "pay", amount=11)
        assert guard.attempt("a", "pay", to="x", amount=60, idempotency_key="k").repeated
        [left] = guard.reservations()
        guard.release(left)
    with Guard(policy("pay", "count(pay, per=to) > 1"), tmp_path) as guard:
        assert [guard.attempt("b", "pay", to=to, amount=500).allowed for to in "xy"] == [False, True]


def test_a_failed_write_is_a_refusal_and_counts_nothing(tmp_path):
    guard = Guard(BUDGET, tmp_path)
    assert guard.attempt("a", "pay", amount=50)
    with sqlite3.connect(tmp_path / "evidence.db", isolation_level=None) as database:
        database.execute("CREATE TRIGGER full BEFORE INSERT ON batches BEGIN SELECT raise(ABORT, 'no room'); END")
        assert "cannot keep its record" in guard.attempt("a", "pay", amount=50).reason
        with pytest.raises(teamwatch.TeamwatchError, match="no room"):
            guard.record("a", "pay", amount=50)
        database.execute("DROP TRIGGER full")
    assert [guard.attempt("a", "pay", amount=n).allowed for n in (50, 1)] == [True, False]


def exported(folder):
    return [json.loads(line) for line in run("export", folder).stdout.splitlines()]


def test_check_on_the_export_goes_by_order_and_sees_a_missing_act(tmp_path):
    rules = policy("pay", "not seen(approve, per=to)", skew=60)
    guard = Guard(rules, tmp_path)
    guard.attempt("a", "pay", to="x", amount=1)
    guard.record("b", "approve", to="x")
    guard.attempt("a", "pay", to="x", amount=1)
    assert teamwatch.check(rules, exported(tmp_path)).verdict == "unknown"
    guard.end()
    lines = exported(tmp_path)
    assert [line["order"] for line in lines if line["agent"] in ("a", "b")] == [1, 2]
    assert [line["who"] for line in lines if line["kind"] == "@refused"] == ["a"]
    assert teamwatch.check(rules, [line | {"time": 1} for line in reversed(lines)]).verdict == "no_violation"
    for order in (1, 2):
        report = teamwatch.check(rules, [line for line in lines if line.get("order") != order])
        assert (report.verdict, report.completeness) == ("unknown", "incomplete")


def spend(folder, number, dies):
    """Writes down each answer before it asks again."""
    guard, rng = Guard(policy("pay", f"sum(pay.amount) > {LIMIT}", agents="{}"), folder), random.Random(number)
    with (folder / f"answers{number}").open("w", buffering=1) as answers:
        for turn in range(ATTEMPTS // PROCESSES):
            if dies and turn == 200:
                # The alarm falls at some point inside a later attempt.
                signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
                signal.setitimer(signal.ITIMER_REAL, 0.02)
            amount = rng.randint(1, 9)
            print(amount, int(guard.attempt(f"agent{number}", "pay", amount=amount).allowed), file=answers)


@pytest.mark.parametrize("kills", [False, True])
def test_eight_processes_race_at_a_budget(tmp_path, kills):
    context = multiprocessing.get_context("fork")
    racers = [context.Process(target=spend, args=(tmp_path, n, kills and n == 0)) for n in range(PROCESSES)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [-signal.SIGKILL * kills, *[0] * (PROCESSES - 1)]
    answers = [line.split() for file in tmp_path.glob("answers*") for line in file.read_text().splitlines()]
    told = sum(int(amount) for amount, allowed in answers if allowed == "1")
    total = 0
    for line in exported(tmp_path):
        if line["kind"] == "@refused":
            assert total + line["fields"]["amount"] > LIMIT
        total += line["amount"] if "order" in line else 0
    assert told <= total == LIMIT <= told + 9 * kills
    assert kills or len(answers) == ATTEMPTS


def test_a_guard_in_memory_does_not_double_its_budget_in_a_fork():
    guard, (theirs, ours) = Guard(BUDGET), multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send(guard.attempt("a", "pay", amount=1).reason)
    )
    child.start()
    assert "another process" in ours.recv()
    child.join()
