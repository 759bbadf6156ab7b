"""Compacting a guard's state, saving it and restoring it change no decision."""

import os
import random
import sqlite3
import warnings
from contextlib import closing

import pytest

import teamwatch
from teamwatch import Guard
from teamwatch.engine import driver
from teamwatch.guard import snapshot
from teamwatch.guard.state import GuardState
from teamwatch.store import Store
from tests.oracle.guarded import act_line
from tests.oracle.scenarios import scenario

SEEDS = range(int(os.environ.get("GUARD_SEEDS", "200")) // 4)
START = 1_700_000_000
SHOP = """
version: 1
events:
  approve: {to: text}
  limit: {to: text, most: amount}
  pay: {to: text, amount: amount}
rules:
  total: {when: pay, deny: "sum(pay.amount, per=to) > 300"}
  own_count: {scope: agent, when: pay, deny: "count(pay(amount > 6)) > 25"}
  burst: {when: pay, deny: "count(pay, within=5) > 3"}
  payees: {when: pay, deny: "distinct(pay.to) > 5"}
  approved: {when: 'pay(amount > 8)', deny: "not seen(approve, per=to)"}
  latest_limit: {when: pay, deny: "amount > last(limit.most, per=to)"}
  approver: {when: approve, deny: 'agent != "boss"'}
"""
BUDGET = """
version: 1
events:
  pay: {to: text, amount: amount}
rules:
  total: {when: pay, deny: "sum(pay.amount, per=to) > 1000"}
"""


@pytest.fixture
def lines_read(monkeypatch):
    """Guards save at every chance. Gives the lines of the record that any of them reads."""
    monkeypatch.setattr(snapshot, "FEWEST_LINES", 1)
    read, take = [], GuardState.take
    monkeypatch.setattr(GuardState, "take", lambda *given: read.append(given[1]) or take(*given))
    return read


class Pair:
    """A guard in memory that keeps everything, and one in a folder that is now and then replaced by a new one."""

    def __init__(self, text, folder, rng):
        self.now, self._rng, self._folder = START, rng, folder
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._policy = teamwatch.parse_policy(text)
            self._whole, self._compact = self._open(None), self._open(folder)
        self.allowed = self.refused = 0

    def _open(self, folder):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Guard(self._policy, folder, clock=lambda: self.now)

    @property
    def guards(self):
        if self._rng.random() < 0.3:
            self._compact.close()
            self._compact = self._open(self._folder)
        return self._whole, self._compact

    def ask(self, method, *given, **fields):
        return self.alike([getattr(guard, method)(*given, **fields) for guard in self.guards])

    def alike(self, decisions):
        expected, found = (
            (one.allowed, one.rule, one.reason, one.order, one.alerts, one.repeated) for one in decisions
        )
        assert found == expected
        self.allowed, self.refused = self.allowed + expected[0], self.refused + (not expected[0])
        return decisions


def test_random_policies_decide_alike(tmp_path, lines_read):
    allowed = refused = 0
    for case in map(scenario, SEEDS):
        pair = Pair(case.policy.to_yaml(), tmp_path / str(case.seed), random.Random(case.seed))
        for lap in range(3):
            for event in case.history.events:
                pair.now = START + lap * 40 + event.time / 1000
                fields = {name: value for name, value in act_line(event, 0).items() if name != "time"}
                pair.ask("attempt", fields.pop("agent"), fields.pop("kind"), **fields)
        allowed, refused = allowed + pair.allowed, refused + pair.refused
    assert min(allowed, refused) > len(SEEDS)


@pytest.mark.parametrize("seed", range(3))
def test_keys_reservations_corrections_and_clock_steps_outlast_a_snapshot(tmp_path, lines_read, seed):
    rng, reserved, paid = random.Random(seed), [], []
    pair = Pair(SHOP, tmp_path, rng)
    for step in range(400):
        pair.now += rng.choice([0, 0.5, 2, 2, 7, -30 * (step % 50 == 0)])
        agent, to, choice = rng.choice(["a", "b", "boss"]), rng.choice("uuvvwxyz"), rng.random()
        payment = {"to": to, "amount": rng.choice([1, 2.5, 7, 9])}
        if choice < 0.55:
            key = {"idempotency_key": f"k{rng.randrange(step + 1)}"} if choice < 0.2 else {}
            decision, _ = pair.ask("attempt", agent, "pay", **payment, **key)
            paid += [decision.order] if decision and decision.order else []
        elif choice < 0.65:
            reserved += filter(all, [pair.ask("reserve", agent, "pay", **payment)])
        elif choice < 0.77 and reserved:
            held, method = reserved.pop(rng.randrange(len(reserved))), rng.choice(["settle", "release"])
            pair.alike([getattr(guard, method)(one) for guard, one in zip(pair.guards, held, strict=True)])
        elif choice < 0.9:
            pair.ask(rng.choice(["attempt", "record"]), agent, "approve", to=to)
        elif choice < 0.98:
            pair.ask("attempt", agent, "limit", to=to, most=rng.choice([2, 8, 100, 100]))
        elif paid:
            order = rng.choice(paid)
            for guard in pair.guards:
                guard.correct(order, {"amount": 60}, by="kim")
    assert min(pair.allowed, pair.refused) > 50
    with closing(Store(tmp_path, may_write=False)) as store:
        assert store.snapshot(None)


def spend(folder, acts=40, text=BUDGET):
    with closing(Guard(teamwatch.parse_policy(text), folder)) as guard:
        assert all(guard.attempt("a", "pay", to="078-05-1120", amount=20.5) for _ in range(acts))


def left_for(folder, amount, text=BUDGET):
    """Whether exactly this much can still be paid."""
    with closing(Guard(teamwatch.parse_policy(text), folder)) as guard:
        decisions = [guard.attempt("a", "pay", to="078-05-1120", amount=each).allowed for each in (amount + 1, amount)]
    return decisions == [False, True]


def acts_among(lines):
    return sum("@order" in line for line in lines)


def test_a_new_guard_reads_only_what_follows_the_snapshot(tmp_path, lines_read):
    spend(tmp_path)
    lines_read.clear()
    assert left_for(tmp_path, 180)
    assert acts_among(lines_read) == 1


@pytest.mark.parametrize("column", ["body = substr(body, 2)", "body = 'text'", "batch = batch - 1", "mission = 'm'"])
def test_a_damaged_snapshot_is_built_again_from_the_record(tmp_path, lines_read, column):
    spend(tmp_path)
    with closing(sqlite3.connect(tmp_path / "evidence.db")) as database, database:
        database.execute(f"UPDATE snapshots SET {column}")
    lines_read.clear()
    assert left_for(tmp_path, 180)
    assert acts_among(lines_read) == 40


def test_another_policy_or_other_code_reads_the_whole_record(tmp_path, lines_read, monkeypatch):
    spend(tmp_path)
    lines_read.clear()
    assert left_for(tmp_path, 80, BUDGET.replace("sum(pay.amount, per=to) > 1000", "sum(pay.amount) > 900"))
    assert left_for(tmp_path, 100)
    monkeypatch.setattr(snapshot, "CODE", "changed")
    assert left_for(tmp_path, 0)
    assert acts_among(lines_read) == 40 + 41 + 42


def test_a_record_that_lost_its_end_is_refused_although_the_snapshot_is_whole(tmp_path, lines_read):
    spend(tmp_path)
    guard = Guard(teamwatch.parse_policy(BUDGET), tmp_path)
    with closing(sqlite3.connect(tmp_path / "evidence.db")) as database, database:
        database.execute("DELETE FROM batches WHERE id > 30")
    assert "latest entries" in guard.attempt("a", "pay", to="x", amount=1).reason


def test_a_deleted_mission_takes_its_snapshot_along(tmp_path, lines_read):
    spend(tmp_path)
    with closing(Store(tmp_path)) as store:
        store.delete([None])
    assert not any(b"078-05" in file.read_bytes() for file in tmp_path.iterdir())
    assert left_for(tmp_path, 1000)


def test_a_snapshot_holds_no_private_value(tmp_path, lines_read, monkeypatch):
    monkeypatch.setenv("TEAMWATCH_HIDING_KEY", "k" * 32)
    spend(tmp_path / "key", text=(by_key := f"{BUDGET}private: {{fields: [to]}}"))
    assert not any(b"078-05" in file.read_bytes() for file in (tmp_path / "key").iterdir())
    assert left_for(tmp_path / "key", 180, by_key)
    spend(tmp_path / "total", text=f"{BUDGET}private: {{fields: [amount]}}")
    with closing(Store(tmp_path / "total", may_write=False)) as store:
        assert store.snapshot(None) is None


def test_a_guard_in_memory_judges_few_acts_however_many_it_has_had(monkeypatch):
    monkeypatch.setattr(driver, "LEAST_TO_COMPACT", 10)
    sizes, decide = [], driver.Driver.decide
    monkeypatch.setattr(
        driver.Driver, "decide", lambda *given: sizes.append(given[0].index.event_count) or decide(*given)
    )
    guard = Guard(teamwatch.parse_policy(BUDGET))
    decisions = [guard.attempt("a", "pay", to="xyz"[number % 3], amount=5) for number in range(603)]
    assert [bool(one) for one in decisions] == [True] * 600 + [False] * 3
    assert 'total 1005 for to "z", limit 1000' in decisions[-1].reason
    assert max(sizes) < 20
