"""A guard under rules of `scope: all`."""

import json
import multiprocessing
import random
import sqlite3
import time
import warnings
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

import teamwatch
from teamwatch import Guard, TeamwatchError
from teamwatch.guard import snapshot, whole_record
from teamwatch.guard.deleting import delete_missions
from teamwatch.service.recovery import recover, verify
from teamwatch.store import Store
from teamwatch.store.folder import set_mark
from teamwatch.store.folder_schema import _VERSION_1, to_version_2
from tests.oracle.guarded import act_line, breaks, is_needless_refusal
from tests.oracle.missions import with_scope
from tests.oracle.scenarios import STRANGER, scenario
from tests.support import run

POLICY = """
version: 1
events:
  refund: {amount: amount, customer: text, memo: optional text, shop: optional text}
  note: {text: text}
rules:
  cap: {scope: all, when: refund, deny: "sum(refund.amount, per=customer, within=3600) > 500"}
  each: {when: refund, deny: count(refund) > 3}
"""
CAPS = teamwatch.parse_policy(POLICY)


class Clock:
    def __init__(self):
        self.now = float(int(time.time()))

    def __call__(self):
        return self.now


def refund(guard, mission, amount, customer="c", how="attempt", **fields):
    return getattr(guard, how)("bot", "refund", amount=amount, customer=customer, mission=mission, **fields)


def delete(folder, names, now, policy=CAPS):
    with closing(Store(folder, for_guard=True)) as store:
        delete_missions(store, policy, names, now)


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def verdicts(guard, rule="cap"):
    return {mission.mission: mission.rules[rule].verdict for mission in guard.report().missions}


@pytest.fixture(params=["memory", "folder", "postgres"])
def guard(request, tmp_path):
    data = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else tmp_path / "data"
    with Guard(CAPS, None if request.param == "memory" else data, clock=Clock()) as made:
        yield made


def test_one_attempt_is_decided_against_rules_of_all_scopes(guard):
    assert [refund(guard, name, 240).rule for name in "abc"] == [None, None, "cap"]
    assert [refund(guard, "a", 1, "other").rule for _ in range(3)] == [None, None, "each"]
    # Neither refusal has counted under the other rule.
    assert (guard.remaining("cap", "bot", customer="other"), guard.remaining("each", "bot", mission="c")) == (498, 3)
    assert refund(guard, "c", 20).order == 1
    assert verdicts(guard) == dict.fromkeys("abc", "no_violation")


def test_an_incident_is_listed_under_its_triggers_mission(guard):
    refund(guard, "a", 400)
    assert "cap" in refund(guard, "b", 400, how="record").alerts
    assert verdicts(guard) == {"a": "no_violation", "b": "violation"}
    [mission] = guard.report("b").missions
    [incident] = mission.rules["cap"].incidents
    assert (incident.mission, [(one["mission"], one["order"]) for one in incident.events]) == (
        "b",
        [("a", 1), ("b", 1)],
    )


def test_reservations_and_corrections_count_in_every_mission(guard):
    held = refund(guard, "a", 400, how="reserve")
    assert refund(guard, "b", 101).reason.endswith("That counts what is reserved.")
    guard.settle(held, amount=300)
    assert guard.remaining("cap", "bot", customer="c") == 200
    released = refund(guard, "b", 200, how="reserve")
    guard.release(released)
    guard.correct(1, {"amount": 50}, by="ann", mission="a")
    assert guard.remaining("cap", "bot", customer="c") == 450


def test_a_refusal_tells_an_agent_nothing_of_another_mission(guard):
    refund(guard, "their-thread", "12,50 secret", how="record")
    refused = refund(guard, "b", 1)
    assert (refused.rule, "secret" in refused.reason, "their-thread" in refused.reason) == ("cap", False, False)
    [doubt] = guard.report("their-thread").missions[0].rules["cap"].doubts
    assert doubt.message.startswith('in mission "their-thread", "amount" of act 1')
    guard.correct(1, {"amount": 12.5}, by="ann", mission="their-thread")
    assert refund(guard, "b", 1)


@pytest.mark.parametrize(
    ("rule", "fields", "cause"), [("cpa", {}, "no rule"), ("cap", {}, '"customer"'), ("plain", {}, "no limit")]
)
def test_remaining_says_what_it_cannot_work_out(rule, fields, cause):
    guard = Guard(teamwatch.parse_policy(POLICY + "  plain: {when: note, deny: seen(refund)}"))
    with pytest.raises(TeamwatchError, match=cause):
        guard.remaining(rule, "bot", **fields)


def test_remaining_of_a_count_that_must_stay_under_its_bound():
    guard = Guard(teamwatch.parse_policy(POLICY + "  notes: {scope: agent, when: note, deny: 3 <= count(note)}"))
    left = [(guard.remaining("notes", "bot"), guard.attempt("bot", "note", text="").allowed) for _ in range(3)]
    assert left == [(2, True), (1, True), (0, False)]
    assert guard.remaining("notes", "other") == 2


def test_a_clock_that_is_set_back_frees_nothing_and_time_goes_on(tmp_path):
    clock = Clock()
    assert refund(Guard(CAPS, tmp_path, clock=clock), "a", 500)
    clock.now -= 10**5
    assert not refund(Guard(CAPS, tmp_path, clock=clock), "b", 1)
    clock.now += 3601
    assert refund(Guard(CAPS, tmp_path, clock=clock), "c", 500)


def test_acts_under_an_earlier_or_another_policy_count(tmp_path):
    without = Guard(teamwatch.parse_policy(POLICY.replace("scope: all, ", "")), tmp_path)
    assert refund(without, "a", 200)
    guard = Guard(CAPS, tmp_path)
    assert refund(guard, "b", 200)
    assert refund(without, "c", 100)
    assert not refund(guard, "d", 1)


@pytest.mark.parametrize("is_running", [True, False])
def test_deleting_a_mission_frees_no_limit_and_keeps_only_what_is_read(tmp_path, is_running):
    guard = Guard(CAPS, tmp_path, clock=(clock := Clock()))
    guard.remaining("cap", "bot", customer="c")
    other = Guard(CAPS, tmp_path, clock=clock)
    refund(other, "thread-17", 300, memo="a private memo")
    refund(other, "thread-17", 150, how="reserve")
    other.attempt("bot", "note", text="a private note", mission="thread-17")
    delete(tmp_path, ["thread-17"], clock.now)
    guard = guard if is_running else Guard(CAPS, tmp_path, clock=clock)
    assert guard.remaining("cap", "bot", customer="c") == 50
    assert not any(word in stored(tmp_path) for word in (b"private", b"thread-17"))

    clock.now += 1
    assert "cap" in refund(guard, "b", 51, how="record").alerts
    assert verdicts(guard) == {"b": "violation"}
    (tmp_path / "policy.yaml").write_text(POLICY)
    checked = run("check", tmp_path / "policy.yaml", "-", "--json", stdin=run("export", tmp_path).stdout)
    [mission] = json.loads(checked.stdout)["missions"]
    assert [one.get("deleted") for one in mission["rules"]["cap"]["incidents"][0]["events"]] == [True, True, None]


def test_what_no_window_reaches_is_not_kept(tmp_path):
    guard = Guard(CAPS, tmp_path, clock=(clock := Clock()))
    refund(guard, "a", 500, "Ada Lovelace")
    delete(tmp_path, ["a"], clock.now)
    assert b"Lovelace" in stored(tmp_path)
    clock.now += 3601
    refund(guard, "b", 1)
    delete(tmp_path, ["b"], clock.now)
    assert b"Lovelace" not in stored(tmp_path)
    assert refund(Guard(CAPS, tmp_path, clock=clock), "c", 500, "Ada Lovelace")


@pytest.mark.parametrize(
    ("deny", "outcome"),
    [
        ("sum(refund.amount, per=customer, within=60) > 500", "allowed"),
        ("sum(refund.amount, per=customer, within=86400) > 500", "may break"),
        ("sum(refund.amount, per=shop, within=3600) > 100", "may break"),
        ("count(refund(present(memo)), within=3600) > 0", "may break"),
        ("seen(note)", "may break"),
        ("count(refund, within=3600) > 1", "would break"),
    ],
)
def test_a_later_policy_that_needs_what_is_gone_cannot_tell(tmp_path, deny, outcome):
    guard = Guard(CAPS, tmp_path, clock=(clock := Clock()))
    refund(guard, "a", 1)
    guard.attempt("bot", "note", text="", mission="a")
    clock.now += 7200
    refund(guard, "a", 100, shop="x")
    delete(tmp_path, ["a"], clock.now)
    later = teamwatch.parse_policy(POLICY + f"  new: {{scope: all, when: refund, deny: '{deny}'}}")
    clock.now += 1
    guard = Guard(later, tmp_path, clock=clock)
    assert outcome in (refund(guard, "b", 1, shop="y").reason or "allowed")
    refund(guard, "b", 1, how="record", shop="y")
    verdict = {"allowed": "no_violation", "may break": "unknown", "would break": "violation"}[outcome]
    assert verdicts(guard, "new") == {"b": verdict}


def test_missions_deleted_by_an_earlier_version_are_a_hole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "evidence.db", isolation_level=None)) as database:
        database.executescript(f"{_VERSION_1}; PRAGMA application_id = {int.from_bytes(b'tmwE')}")
        database.executescript("INSERT INTO batches VALUES (1, 'a', 0.5, 0, x'', 1); DELETE FROM batches")
        to_version_2(database)
    set_mark(tmp_path, 1)
    guard = Guard(CAPS, tmp_path, clock=(clock := Clock()))
    assert "was deleted" in refund(guard, "b", 1).reason
    clock.now += 3700
    assert refund(guard, "b", 1)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE batches SET lines = CAST(replace(lines, '400', '100') AS BLOB) WHERE mission = 'b'",
        "DELETE FROM batches WHERE id = (SELECT max(id) FROM batches WHERE mission = 'b')",
        "DELETE FROM kept",
        "UPDATE kept SET line = CAST(replace(line, '\"amount\":100', '\"amount\":0') AS BLOB)",
    ],
)
def test_damage_to_another_mission_frees_nothing_even_after_recovery(tmp_path, change):
    guard, running = Guard(CAPS, tmp_path / "data"), Guard(CAPS, tmp_path / "data")
    running.remaining("cap", "bot", customer="c")
    assert refund(guard, "a", 100)
    delete(tmp_path / "data", ["a"], time.time())
    assert refund(guard, "b", 400)
    with closing(sqlite3.connect(tmp_path / "data/evidence.db")) as database:
        database.executescript(change)
    with closing(Store(tmp_path / "data", may_write=False)) as store:
        assert verify(store).damage
        recover(store, tmp_path / "new")
    for one in (running, Guard(CAPS, tmp_path / "data"), Guard(CAPS, tmp_path / "new")):
        assert not refund(one, "c", 1)


def test_a_new_process_starts_from_the_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "FEWEST_LINES", 5)
    guard = Guard(CAPS, tmp_path)
    assert all(refund(guard, f"m{number}", 20) for number in range(20))
    monkeypatch.delattr(whole_record.WholeFolder, "rewind")
    assert Guard(CAPS, tmp_path).remaining("cap", "bot", customer="c") == 100


def race(folder, seed):
    rng, guard = random.Random(seed), Guard(CAPS, folder)
    tries = [(f"m{seed}-{n}", rng.choice([30, 70, 110]), f"c{rng.randrange(10)}") for n in range(40)]
    return [(customer, amount, refund(guard, mission, amount, customer).allowed) for mission, amount, customer in tries]


def test_racing_processes_never_exceed_a_cap_and_are_never_refused_below_it(tmp_path):
    with multiprocessing.get_context("spawn").Pool(4) as pool:
        outcomes = [one for some in pool.starmap(race, [(tmp_path, seed) for seed in range(4)]) for one in some]
    paid = Counter()
    for customer, amount, is_allowed in outcomes:
        paid[customer] += amount * is_allowed
    refused = [paid[customer] + amount for customer, amount, is_allowed in outcomes if not is_allowed]
    assert max(paid.values()) <= 500 < min(refused)
    assert set(verdicts(Guard(CAPS, tmp_path)).values()) == {"no_violation"}


def test_random_policies_are_decided_truly_through_restarts_and_deletions(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "FEWEST_LINES", 1)
    tally = Counter()
    for case in map(scenario, range(90)):
        case, rng = replace(case, policy=with_scope(case.policy, "mission")), random.Random(case.seed)
        names = [name for name, rule in case.policy.rules.items() if rule.only_looks_back]
        policy, folder = teamwatch.parse_policy(with_scope(case.policy, "all").to_yaml()), tmp_path / str(case.seed)
        clock, done = Clock(), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            guards = [Guard(policy, folder, clock=clock) for _ in range(3)]
        for event in case.history.events if names else ():
            if event.agent == STRANGER or event.kind not in case.policy.events:
                continue
            stamp = max(event.time, done[-1].time + 1) if done else event.time
            event, clock.now = replace(event, time=stamp, stamp=stamp, true_stamp=None), stamp / 1000
            fields = {name: value for name, value in act_line(event, stamp).items() if name != "time"}
            mission = f"of {fields['name']}" if event.kind.startswith("tool_") else rng.choice("abc")
            decision = rng.choice(guards).attempt(fields.pop("agent"), fields.pop("kind"), mission=mission, **fields)
            truths = breaks(case, done, event, names)
            said = f"seed {case.seed}, act {len(done) + 1}: {decision}, but truly {truths}"
            tally["needless"] += is_needless_refusal(decision, truths, said)
            if decision:
                done.append(event)
            tally[decision.allowed] += 1
            if rng.random() < 0.15:
                delete(folder, [rng.choice("abc")], clock.now, policy)
        for one in guards:
            one.close()
    assert min(tally[True], tally[False]) > 100
    assert tally["needless"] < tally.total() / 200
