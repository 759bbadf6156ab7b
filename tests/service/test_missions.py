"""A mission's life: rosters, the end, rest, deletion, a change of policy, the horizon and the export."""

import sqlite3
from contextlib import closing

import pytest

from teamwatch import parse_policy
from teamwatch.errors import TeamwatchError
from teamwatch.service.errors import Conflict, NoSuchMission
from teamwatch.store import Store, StoreError
from tests.service.support import POLICY, START, gist, line, marks, pay
from tests.service.test_announcements import OUTAGES
from tests.support import BROKEN, CLEAR

OWN_NAMES = POLICY.replace(
    "clock: {", "source: {agent: robot, time: meta.ts, kind: event, mission: run}\nclock: {unit: ms, "
)


def finish(harness, mission="m", amount=60):
    harness.send(pay("a", 1, amount, mission=mission), *marks("end", START + 5, mission, a=1, b=0, c=0))


def test_an_ended_mission_leaves_memory_and_keeps_its_report(harness):
    finish(harness)
    report = gist(harness.core.report())
    harness.wait(5)
    assert not harness.core.missions.loaded
    harness.restart()
    assert (gist(harness.core.report()), harness.mission()["state"], harness.core.missions.loaded) == (
        report,
        "ended",
        {},
    )


def test_evidence_after_the_end_is_judged(harness):
    harness.send(pay("a", 1, 60), *marks("end", START + 5, a=2, b=0, c=0))
    harness.wait(5)
    assert (harness.outcome(), harness.core.missions.loaded) == ("unknown/incomplete", {})
    harness.send(pay("a", 2, 60))
    assert (harness.outcome(), len(harness.changes("incident"))) == (BROKEN, 1)


def test_deletion_by_name_leaves_no_trace_on_disk(harness):
    harness.send(line("c", 1, "enter", zone="core-secret"))
    with pytest.raises(Conflict):
        harness.core.delete(["m"])
    harness.core.close("m", "")
    harness.wait(5)
    assert harness.core.delete(["m"]) == ["m"]
    with pytest.raises(NoSuchMission):
        harness.mission()
    assert b"core-secret" not in harness.stored_bytes()


def test_deletion_by_age_spares_the_young_and_the_running(open_harness):
    harness = open_harness(keep=100)
    finish(harness, "old")
    harness.send(pay("a", 1, 1, mission="running"))
    harness.wait(60)
    finish(harness, "young")
    harness.wait(60)
    assert list(harness.core.missions) == ["running", "young"]
    assert harness.core.delete_older_than(0) == ["young"]


def test_a_mission_with_its_own_roster_waits_for_its_members_only(harness):
    harness.core.enrol("m", ["a"], opens=True)
    harness.send(*marks("heartbeat", a=0))
    assert harness.outcome() == CLEAR
    harness.core.enrol("m", ["b"], opens=False)
    assert harness.outcome() == "unknown/unavailable"
    with pytest.raises(Conflict):
        harness.core.enrol("m", ["c"], opens=True)
    harness.send(*marks("end", START + 1, a=0, b=0))
    harness.restart()
    assert (harness.outcome(), harness.mission()["state"], harness.mission()["roster"]) == (CLEAR, "ended", ["a", "b"])
    with pytest.raises(Conflict):
        harness.core.enrol("m", ["c"], opens=False)


def test_a_service_suggests_no_flag_that_it_lacks(harness):
    before_any = str(harness.core.report(None))
    harness.core.enrol("m", ["a"], opens=True)
    for said in (before_any, str(harness.mission())):
        assert "never heard" in said
        assert "--assume-complete" not in said


def test_closing_is_recorded_and_settles_nothing(harness):
    harness.send(*marks("end", a=0, c=0), *marks("heartbeat", b=0))
    harness.core.close("m", "b sank")
    assert (harness.outcome(), harness.outcome("core")) == ("unknown/unavailable", CLEAR)
    assert (harness.mission()["state"], harness.mission()["closed"]["reason"]) == ("closed", "b sank")


def test_a_new_policy_judges_the_stored_evidence(harness):
    finish(harness)
    harness.wait(5)
    stricter = parse_policy(POLICY.replace("> 100", "> 50"))
    harness.core.set_policy(stricter)
    assert (harness.outcome(), harness.core.report()["policy_hash"]) == (BROKEN, stricter.digest)
    harness.wait(1)
    assert (harness.changes("policy")[-1]["policy_hash"], len(harness.changes("incident"))) == (stricter.digest, 1)


def test_a_policy_that_cannot_run_live_changes_nothing(harness):
    finish(harness)
    with pytest.raises(TeamwatchError, match="live events use the key"):
        harness.core.set_policy(parse_policy(OWN_NAMES.replace("{zone: text}", "{zone: text, kind: text}")))
    assert (harness.outcome(), harness.core.store.setting("policy")) == (CLEAR, POLICY)


@pytest.mark.parametrize("policy", [POLICY, OUTAGES, OWN_NAMES], ids=["plain", "outages", "own names"])
def test_check_live_on_the_export_agrees_at_every_stage(open_harness, policy):
    harness = open_harness(policy)
    stages = [
        lambda: harness.send(pay("a", 1, 60), *marks("heartbeat", a=1, b=0, c=0)),
        lambda: harness.core.enrol("own", ["a"], opens=True),
        lambda: harness.send(pay("a", 1, 5, mission="own"), pay("a", 1, 101, mission=None)),
        lambda: harness.wait(11),
        lambda: harness.send(pay("b", 2, 1, harness.now), *marks("heartbeat", harness.now, a=1)),
        lambda: harness.send(pay("b", 1, 60, START + 5)),
        lambda: harness.wait(11),
        lambda: harness.send(*marks("end", harness.now, "own", a=1)),
        lambda: harness.core.close("m", "c sank"),
        lambda: harness.wait(700),
    ]
    seen = set()
    for stage in stages:
        stage()
        assert gist(harness.core.report()) == gist(harness.check_live())
        seen.add(harness.outcome().partition("/")[0])
    assert seen == {"no_violation", "unknown", "violation"}


def test_lines_may_use_the_policys_own_key_names(open_harness):
    harness = open_harness(OWN_NAMES)
    harness.send({"robot": "a", "run": "m", "seq": 1, "meta": {"ts": START * 1000}, "event": "pay", "amount": 101})
    assert harness.mission()["rules"]["budget"]["incidents"][0]["time"] == START
    assert gist(harness.core.report()) == gist(harness.check_live())


def test_the_horizon_bounds_memory_and_late_evidence_is_replayed(open_harness):
    harness = open_harness(POLICY.replace("(pay.amount) > 100", "(pay.amount, within=4) > 20"), horizon=5)
    for first in range(2, 8_002, 200):
        harness.wait(2)
        payments = [pay("a", seq, 0.01, harness.now) for seq in range(first, first + 200)]
        harness.send(*payments, *marks("heartbeat", harness.now, b=0, c=0))
    assert harness.core.missions.loaded["m"].live.event_count < 6_000
    assert harness.outcome() == "unknown/incomplete"
    harness.send(pay("a", 1, 30))
    assert harness.outcome() == BROKEN
    assert gist(harness.core.report()) == gist(harness.check_live())


def test_an_agent_whose_clock_lags_behind_the_horizon_is_not_taken_for_lost(open_harness):
    harness = open_harness(POLICY.replace("silence: 10", "silence: 3"), horizon=5)
    for _ in range(10):
        harness.wait(2)
        harness.send(*marks("heartbeat", harness.now, a=0, b=0), *marks("heartbeat", harness.now - 60, c=0))
    assert harness.changes("link") == []


@pytest.mark.parametrize("new_record", ["sqlite"], indirect=True)
def test_a_data_folder_has_one_service_and_a_version(harness):
    with pytest.raises(StoreError, match="another service"):
        Store(harness.folder)
    with closing(sqlite3.connect(harness.folder / "evidence.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="version 99"):
        Store(harness.folder, may_write=False)
