"""A mission's life: rosters, the end, rest, deletion, a change of policy, the horizon and the export."""

import sqlite3
from contextlib import closing

import pytest

from teamwatch import parse_policy
from teamwatch.errors import TeamwatchError
from teamwatch.service.core import Conflict, NoSuchMission
from teamwatch.store import Store, StoreError
from tests.service.support import POLICY, START, gist, line, marks, pay
from tests.service.test_announcements import OUTAGES
from tests.support import BROKEN, CLEAR

OWN_NAMES = POLICY.replace(
    "clock: {", "source: {agent: robot, time: meta.ts, kind: event, mission: run}\nclock: {unit: ms, "
)


def finish(desk, mission="m", amount=60):
    desk.send(pay("a", 1, amount, mission=mission), *marks("end", START + 5, mission, a=1, b=0, c=0))


def test_an_ended_mission_leaves_memory_and_keeps_its_report(desk):
    finish(desk)
    report = gist(desk.core.report())
    desk.wait(5)
    assert not desk.core.missions.loaded
    desk.restart()
    assert (gist(desk.core.report()), desk.mission()["state"], desk.core.missions.loaded) == (report, "ended", {})


def test_evidence_after_the_end_is_judged(desk):
    desk.send(pay("a", 1, 60), *marks("end", START + 5, a=2, b=0, c=0))
    desk.wait(5)
    assert (desk.outcome(), desk.core.missions.loaded) == ("unknown/incomplete", {})
    desk.send(pay("a", 2, 60))
    assert (desk.outcome(), len(desk.changes("incident"))) == (BROKEN, 1)


def test_deletion_by_name_leaves_no_trace_on_disk(desk):
    desk.send(line("c", 1, "enter", zone="core-secret"))
    with pytest.raises(Conflict):
        desk.core.delete(["m"])
    desk.core.close("m", "")
    desk.wait(5)
    assert desk.core.delete(["m"]) == ["m"]
    with pytest.raises(NoSuchMission):
        desk.mission()
    assert not any(b"core-secret" in path.read_bytes() for path in desk.folder.iterdir())


def test_deletion_by_age_spares_the_young_and_the_running(open_desk):
    desk = open_desk(keep=100)
    finish(desk, "old")
    desk.send(pay("a", 1, 1, mission="running"))
    desk.wait(60)
    finish(desk, "young")
    desk.wait(60)
    assert list(desk.core.missions) == ["running", "young"]
    assert desk.core.delete_older_than(0) == ["young"]


def test_a_mission_with_its_own_roster_waits_for_its_members_only(desk):
    desk.core.enrol("m", ["a"], opens=True)
    desk.send(*marks("heartbeat", a=0))
    assert desk.outcome() == CLEAR
    desk.core.enrol("m", ["b"], opens=False)
    assert desk.outcome() == "unknown/unavailable"
    with pytest.raises(Conflict):
        desk.core.enrol("m", ["c"], opens=True)
    desk.send(*marks("end", START + 1, a=0, b=0))
    desk.restart()
    assert (desk.outcome(), desk.mission()["state"], desk.mission()["roster"]) == (CLEAR, "ended", ["a", "b"])
    with pytest.raises(Conflict):
        desk.core.enrol("m", ["c"], opens=False)


def test_a_service_suggests_no_flag_that_it_lacks(desk):
    before_any = str(desk.core.report(None))
    desk.core.enrol("m", ["a"], opens=True)
    for said in (before_any, str(desk.mission())):
        assert "never heard" in said
        assert "--assume-complete" not in said


def test_closing_is_recorded_and_settles_nothing(desk):
    desk.send(*marks("end", a=0, c=0), *marks("heartbeat", b=0))
    desk.core.close("m", "b sank")
    assert (desk.outcome(), desk.outcome("core")) == ("unknown/unavailable", CLEAR)
    assert (desk.mission()["state"], desk.mission()["closed"]["reason"]) == ("closed", "b sank")


def test_a_new_policy_judges_the_stored_evidence(desk):
    finish(desk)
    desk.wait(5)
    stricter = parse_policy(POLICY.replace("> 100", "> 50"))
    desk.core.set_policy(stricter)
    assert (desk.outcome(), desk.core.report()["policy_hash"]) == (BROKEN, stricter.digest)
    desk.wait(1)
    assert (desk.changes("policy")[-1]["policy_hash"], len(desk.changes("incident"))) == (stricter.digest, 1)


def test_a_policy_that_cannot_run_live_changes_nothing(desk):
    finish(desk)
    with pytest.raises(TeamwatchError, match="live events use the key"):
        desk.core.set_policy(parse_policy(OWN_NAMES.replace("{zone: text}", "{zone: text, kind: text}")))
    assert (desk.outcome(), desk.core.store.setting("policy")) == (CLEAR, POLICY)


@pytest.mark.parametrize("policy", [POLICY, OUTAGES, OWN_NAMES], ids=["plain", "outages", "own names"])
def test_check_live_on_the_export_agrees_at_every_stage(open_desk, policy):
    desk = open_desk(policy)
    stages = [
        lambda: desk.send(pay("a", 1, 60), *marks("heartbeat", a=1, b=0, c=0)),
        lambda: desk.core.enrol("own", ["a"], opens=True),
        lambda: desk.send(pay("a", 1, 5, mission="own"), pay("a", 1, 101, mission=None)),
        lambda: desk.wait(11),
        lambda: desk.send(pay("b", 2, 1, desk.now), *marks("heartbeat", desk.now, a=1)),
        lambda: desk.send(pay("b", 1, 60, START + 5)),
        lambda: desk.wait(11),
        lambda: desk.send(*marks("end", desk.now, "own", a=1)),
        lambda: desk.core.close("m", "c sank"),
        lambda: desk.wait(700),
    ]
    seen = set()
    for stage in stages:
        stage()
        assert gist(desk.core.report()) == gist(desk.check_live())
        seen.add(desk.outcome().partition("/")[0])
    assert seen == {"no_violation", "unknown", "violation"}


def test_lines_may_use_the_policys_own_key_names(open_desk):
    desk = open_desk(OWN_NAMES)
    desk.send({"robot": "a", "run": "m", "seq": 1, "meta": {"ts": START * 1000}, "event": "pay", "amount": 101})
    assert desk.mission()["rules"]["budget"]["incidents"][0]["time"] == START
    assert gist(desk.core.report()) == gist(desk.check_live())


def test_the_horizon_bounds_memory_and_late_evidence_is_replayed(open_desk):
    desk = open_desk(POLICY.replace("(pay.amount) > 100", "(pay.amount, within=4) > 20"), horizon=5)
    for first in range(2, 8_002, 200):
        desk.wait(2)
        payments = [pay("a", seq, 0.01, desk.now) for seq in range(first, first + 200)]
        desk.send(*payments, *marks("heartbeat", desk.now, b=0, c=0))
    assert desk.core.missions.loaded["m"].live.event_count < 6_000
    assert desk.outcome() == "unknown/incomplete"
    desk.send(pay("a", 1, 30))
    assert desk.outcome() == BROKEN
    assert gist(desk.core.report()) == gist(desk.check_live())


def test_an_agent_whose_clock_lags_behind_the_horizon_is_not_taken_for_lost(open_desk):
    desk = open_desk(POLICY.replace("silence: 10", "silence: 3"), horizon=5)
    for _ in range(10):
        desk.wait(2)
        desk.send(*marks("heartbeat", desk.now, a=0, b=0), *marks("heartbeat", desk.now - 60, c=0))
    assert desk.changes("link") == []


def test_a_data_folder_has_one_service_and_a_version(desk):
    with pytest.raises(StoreError, match="another service"):
        Store(desk.folder)
    with closing(sqlite3.connect(desk.folder / "evidence.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="version 99"):
        Store(desk.folder, may_write=False)
