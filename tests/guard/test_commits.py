"""Decisions that share a commit, and requests that are sent twice, in SQLite and PostgreSQL alike."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from unittest.mock import patch

import pytest

from teamwatch import Guard, TeamwatchError, parse_policy
from teamwatch.guard.decision import Request
from teamwatch.guard.local import LocalGuard
from teamwatch.service.recovery import verify
from teamwatch.store import Store, StoreError
from tests.gateway.processes import free_port, wait_for
from tests.support import run

LIMITS = """
version: 1
events: {pay: {amount: amount}, veto: {}}
rules:
  each: {when: pay, deny: sum(pay.amount) > 100}
  all: {scope: all, when: pay, deny: sum(pay.amount) > 350}
"""
# A rule that reads what agents report may wait, so its decisions share no commit.
WAITING = LIMITS + "  vetoed: {when: veto, deny: seen(said)}\nreported: [said]\n"
WAITING = WAITING.replace("veto: {}", "veto: {}, said: {}")
each_way = pytest.mark.parametrize("rules", [parse_policy(LIMITS), parse_policy(WAITING)], ids=["shared", "alone"])


def pay(amount, mission="m"):
    return Request("attempt", "a", "pay", mission, {"amount": amount})


def together(guard, requests):
    """Has them all wait, and then be decided as one group."""
    commits = guard._commits
    for request in requests:
        with guard._decider(request.mission).locked():
            pass
    commits._is_deciding = True
    with ThreadPoolExecutor(len(requests)) as threads:
        decisions = []
        for number, request in enumerate(requests, 1):
            decisions.append(threads.submit(guard.decide, request))
            wait_for(lambda: len(commits._waiting) == number)  # noqa: B023
        with commits._turn:
            commits._is_deciding = False
            commits._turn.notify()
    return [decision.result() for decision in decisions]


@each_way
def test_racing_threads_of_two_guards_spend_a_limit_exactly(new_record, rules):
    record, spent, lock = new_record(), dict.fromkeys("abcde", 0), threading.Lock()

    def spend(seed):
        rng, guard = random.Random(seed), guards[seed % 2]
        for _ in range(60):
            mission = rng.choice("abcde")
            if rng.random() < 0.3:
                decision = (reserved := guard.reserve("a", "pay", amount=1, mission=mission)) and guard.settle(reserved)
            else:
                decision = guard.attempt("a", "pay", amount=1, mission=mission)
            assert decision or decision.rule
            with lock:
                spent[mission] += decision.allowed

    with ExitStack() as stack, ThreadPoolExecutor(8) as threads:
        guards = [stack.enter_context(Guard(rules, record)) for _ in range(2)]
        list(threads.map(spend, range(8)))
        assert (sum(spent.values()), max(spent.values()) <= 100) == (350, True)
        assert {one.rules["each"].verdict for one in guards[0].report().missions} == {"no_violation"}
    with closing(Store(record, may_write=False)) as store:
        found = verify(store)
    assert (found.damage, found.acts_by_policy.total()) == ([], 350)


def test_a_group_is_one_commit_in_which_each_act_counts_against_the_next(new_record):
    with closing(LocalGuard(parse_policy(LIMITS), new_record())) as guard:
        assert guard.decide(pay(0))
        reserve = Request("reserve", "a", "pay", "r", {"amount": 100})
        requests = [pay(60), pay(41), pay(40), reserve, pay(100, "n"), pay(51, "o"), pay(50, "o")]
        with patch.object(database := guard._shared.store.database, "_commit", wraps=database._commit) as commit:
            assert [one.rule for one in together(guard, requests)] == [None, "each", None, None, None, "all", None]
        assert commit.call_count == 1


def test_a_commit_that_fails_allows_none_of_its_group_and_counts_none(new_record):
    with closing(LocalGuard(parse_policy(LIMITS), new_record())) as guard:
        requests = [pay(100, mission) for mission in "mno"]
        with patch.object(guard._shared.store.database, "_commit", side_effect=StoreError("no room")):
            assert {one.reason for one in together(guard, requests)} == {"The guard cannot keep its record: no room"}
        assert all(together(guard, requests))


def test_a_damaged_mission_fails_no_other_of_its_group(new_record):
    with closing(LocalGuard(parse_policy(LIMITS.replace("scope: all, ", "")), new_record())) as guard:
        assert guard.decide(pay(1))
        decide = guard._commits._run

        def damage_first(jobs):
            guard._shared.store.database.run("DELETE FROM batches WHERE id = 2")
            decide(jobs)

        with patch.object(guard._commits, "_run", damage_first):
            damaged, other = together(guard, [pay(1), pay(1, "n")])
        assert ("is damaged" in damaged.reason, other.allowed) == (True, True)


@each_way
def test_a_request_that_is_sent_again_gets_its_first_answer_from_any_guard(new_record, rules):
    with closing(LocalGuard(rules, record := new_record())) as one, closing(LocalGuard(rules, record)) as two:
        with ThreadPoolExecutor(6) as threads:
            answers = list(threads.map(lambda guard: guard.decide_once(pay(60), "first"), [one, two] * 3))
        assert answers == [answers[0]] * 6
        assert (answers[0].order, answers[0].repeated) == (1, False)
        assert not any(guard.decide_once(pay(60), "second") for guard in (one, two))
        assert len(one.refusals(None)) == 1


@each_way
def test_an_act_is_never_stored_without_its_answer(new_record, rules):
    with closing(LocalGuard(rules, new_record())) as guard:
        with patch.object(guard._shared.store, "keep_answers", side_effect=StoreError("no room")):
            assert not guard.decide_once(pay(100), "first")
        assert guard.decide_once(pay(100), "first").order == 1
        assert guard.remaining("all", "a", "n", {}) == 250


def test_a_stored_answer_holds_no_private_value(new_record):
    text = "version: 1\nevents: {mail: {to: text, body: text}}\nprivate: {fields: [to]}\nrules:\n"
    rules = parse_policy(text + "  polite: {when: mail, deny: 'matches(body, \"now\")'}")
    request = Request("attempt", "a", "mail", "m", {"to": "ann@example.org", "body": "ann@example.org, pay now"})
    with closing(LocalGuard(rules, new_record())) as guard:
        first = guard.decide_once(request, "first")
        assert (first.rule, guard.decide_once(request, "first")) == ("polite", first)
        [(stored,)] = guard._shared.store.database.run("SELECT answer FROM answers")
    assert b"polite" not in stored


def test_a_guard_goes_on_after_the_database_has_dropped_it(postgres):
    with Guard(parse_policy(LIMITS), url := postgres.new_database()) as guard:
        for amount, is_allowed in (60, True), (41, False), (40, True):
            name = url.rpartition("/")[2]
            postgres.run(f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'")
            assert guard.attempt("a", "pay", amount=amount).allowed == is_allowed


def test_guards_stamp_by_the_databases_clock(postgres):
    with (
        patch("time.time", lambda: 5.0) as wrong,
        Guard(parse_policy(LIMITS), postgres.new_database(), clock=wrong) as guard,
    ):
        assert not guard.attempt("a", "pay", amount=101)
        assert guard.refusals()[0]["time"] > 1e9


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", "cannot connect"),
        ("POSTGRES+psycopg://me@127.0.0.1:{port}/db?password=hunter2", "cannot connect"),
        ("postgresql://me:hunter2%zz@127.0.0.1:{port}/db", "cannot be read"),
        ("postgresql://me:a@hunter2@127.0.0.1:{port}/db", "cannot be read"),
        ("postgresql://me:hunter2/b@127.0.0.1:{port}/db", "cannot be read"),
        ("postgresql:/me:hunter2@127.0.0.1:{port}/db", "begins with postgresql://"),
        ("mysql://me:hunter2@127.0.0.1:{port}/db", "begins with postgresql://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TeamwatchError, match=cause) as raised:
        Guard(parse_policy(LIMITS), url.format(port=free_port()))
    assert ("hunter2" in str(raised.value), list(tmp_path.iterdir())) == (False, [])


def test_reading_makes_no_record_and_a_newer_one_is_left_alone(postgres):
    url = postgres.new_database()
    assert "holds no teamwatch record" in run("export", url).stderr
    Guard(parse_policy(LIMITS), url).close()
    postgres.run("UPDATE teamwatch.format SET version = 99", url)
    with pytest.raises(TeamwatchError, match="version 99"):
        Guard(parse_policy(LIMITS), url)
