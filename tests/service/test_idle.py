"""An idle guarded mission costs no work, and time still reaches its verdicts."""

from contextlib import closing
from unittest.mock import patch

import pytest

from teamwatch import Guard, parse_policy
from teamwatch.service.api import live_overview
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.store import Store
from tests.service.support import START

HEAD = """
version: 1
clock: {skew: 0.5, silence: 10}
agents: {a: {}, b: {}}
events: {pay: {amount: amount}, confirm: {}, enter: {}, leave: {}}
rules:
  budget: {when: pay, deny: sum(pay.amount) > 100}
"""
DEADLINE = "not seen(confirm, next=2000)"


def policy_with(when, deny):
    return HEAD + f"  timed: {{when: {when}, mode: alert, deny: '{deny}'}}\n"


def act(service, kind, missions=("m",), **fields):
    with Guard(parse_policy(service.policy), service.folder, clock=lambda: service.now) as guard:
        for mission in missions:
            assert guard.attempt("a", kind, mission=mission, **fields)
    service.wait(0.1)


def pass_time(service, seconds):
    """With nobody asking."""
    for _ in range(seconds):
        service.wait(1)


def counting_refreshes():
    return patch.object(LoadedMission, "refresh", autospec=True, side_effect=LoadedMission.refresh)


def status_of(service, rule, names):
    return service.core.status(names)["missions"][0]["rules"][rule]


@pytest.mark.parametrize("most_missions", [2, 50])
@pytest.mark.parametrize(
    "policy",
    [HEAD, policy_with("pay", DEADLINE), policy_with("link_lost", "true"), policy_with("mission_end", "not seen(pay)")],
)
@pytest.mark.parametrize("idle", [30, 700])
def test_idle_missions_are_not_judged_again(open_harness, policy, most_missions, idle):
    service = open_harness(policy, guard=True, most_missions=most_missions)
    act(service, "pay", [f"m{number}" for number in range(10)], amount=1)
    pass_time(service, idle)
    with counting_refreshes() as refresh:
        pass_time(service, 500)
        assert refresh.call_count == 0
        act(service, "pay", ["m3"], amount=1)
    assert 1 <= refresh.call_count <= 3


@pytest.mark.parametrize("idle", [5, 5_000])
def test_a_reader_gets_an_as_of_that_has_moved_on(open_harness, idle):
    service = open_harness(HEAD, guard=True)
    act(service, "pay", amount=1)
    pass_time(service, idle)
    listed, named = status_of(service, "budget", None), status_of(service, "budget", ["m"])
    assert (listed["verdict"], named["verdict"]) == ("no_violation", "no_violation")
    assert START < listed["as_of"] <= named["as_of"] == pytest.approx(service.now - 0.5, abs=0.5)
    assert [change["verdict"] for change in service.changes("verdict")] == ["no_violation"]


def test_the_consoles_polling_judges_idle_missions_at_a_bounded_rate(open_harness, monkeypatch):
    monkeypatch.setattr("teamwatch.service.api.REFRESHES_A_SECOND", 1)
    service = open_harness(HEAD, guard=True)
    act(service, "pay", "mnopq", amount=1)
    with counting_refreshes() as refresh:
        for _ in range(30):
            service.wait(1)
            assert service.now - 7 < live_overview(service.core, "", None)["as_of"] < service.now
    assert refresh.call_count <= 30


@pytest.mark.parametrize("way", ["alone", "crowded out", "restarted"])
@pytest.mark.parametrize("deny", [DEADLINE, f"{DEADLINE} or not seen(confirm, next=9000)"])
def test_a_deadline_is_announced_with_no_act_and_no_reader(open_harness, deny, way):
    service = open_harness(policy_with("pay", deny), guard=True, most_missions=1)
    act(service, "pay", amount=1)
    if way == "crowded out":
        act(service, "confirm", ["other"])
    pass_time(service, 1_990)
    if way == "restarted":
        service.restart()
    assert not service.changes("incident")
    pass_time(service, 20)
    [incident] = service.changes("incident")
    assert 2_000 < incident["at"] - START < 2_004
    assert [one["verdict"] for one in service.changes("verdict") if one["mission"] == "m"][-1] == "violation"


def test_an_open_stay_holds_as_of_back_until_a_later_act_shows_its_length(open_harness):
    service = open_harness(policy_with("enter", "duration(enter, until=leave) > 20"), guard=True)
    act(service, "enter")
    pass_time(service, 40)
    assert status_of(service, "timed", ["m"])["as_of"] == START
    act(service, "confirm")
    pass_time(service, 3)
    assert len(service.changes("incident")) == 1


def test_as_of_does_not_pass_an_act_that_is_being_decided(open_harness):
    service = open_harness(policy_with("pay", "not seen(confirm, next=20)"), guard=True)
    act(service, "pay", amount=1)
    pass_time(service, 5)
    with closing(Store(service.folder, for_guard=True)) as other:
        other.database.lock(lock := [other.database.lock_name("m")])
        pass_time(service, 30)
        assert status_of(service, "budget", ["m"])["as_of"] < START + 6
        assert not service.changes("incident")
        other.database.unlock(lock)
    service.wait(1)
    assert len(service.changes("incident")) == 1
