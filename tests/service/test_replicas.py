"""Several cores on one PostgreSQL database, stepped by hand. `tests/replica_faults` runs real processes."""

import time
from contextlib import closing
from unittest.mock import patch

import pytest

from teamwatch import parse_policy
from teamwatch.service import listings
from teamwatch.service.missions import PARTITIONS
from teamwatch.store import PolicyChanged, Store
from teamwatch.store import postgres as postgres_module
from tests.service.support import POLICY, START, Harness, gist, line, marks, pay
from tests.service.test_continuing_breaches import DRONES, announced, at
from tests.support import BROKEN, CLEAR


class Replicas:
    def __init__(self, server):
        self.server, self.url, self.all = server, server.new_database(), []

    def add(self, policy=POLICY, **settings):
        self.all.append(new := Harness(self.url, policy, **settings))
        new.now = self.all[0].now
        self.wait(0.3, 0.3, 0.3)
        return new

    def remove(self, replica):
        self.all.remove(replica)
        self.cut_off(replica)
        replica.core.store.close()

    def cut_off(self, replica):
        [(pid,)] = replica.core.store.database.run("SELECT pg_backend_pid()")
        self.server.run(f"SELECT pg_terminate_backend({pid}, 10000)")

    def wait(self, *steps):
        for seconds in steps:
            for replica in self.all:
                replica.wait(seconds)

    def owner_first(self, mission="m"):
        return sorted(self.all, key=lambda replica: not replica.core.missions.owns(mission))


@pytest.fixture
def replicas(postgres):
    yield (made := Replicas(postgres))
    for replica in made.all:
        replica.core.store.close()


@pytest.fixture
def pair(replicas):
    """The replica that judges mission `m`, and the other."""
    replicas.add(), replicas.add()
    return replicas.owner_first()


def listed(replica):
    return {one["mission"]: one["rules"]["budget"]["verdict"] for one in replica.core.status()["missions"]}


def alerts(replica):
    return listings.page(replica.core, listings.query_of("alert", [], []))["alerts"]


def test_the_missions_are_divided_anew_as_replicas_come_and_go(replicas):
    def shares():
        held = [replica.core.missions.partitions for replica in replicas.all]
        assert sorted(key for keys in held for key in keys) == list(range(PARTITIONS))
        return sorted(map(len, held))

    first = replicas.add()
    assert shares() == [64]
    replicas.add(), replicas.add()
    assert shares() == [20, 22, 22]
    replicas.remove(first)
    replicas.wait(0.3)
    assert shares() == [32, 32]


def test_any_replica_takes_evidence_and_reports_but_one_announces(replicas, pair):
    owner, other = pair
    owner.core.changes.take_fresh(), other.core.changes.take_fresh()
    other.admit(pay("a", 1, 60))
    owner.admit(pay("a", 1, 60), pay("b", 1, 60))
    assert other.outcome().startswith("violation")
    replicas.wait(0.1, 0.1, 0.1)
    assert (list(owner.core.missions.loaded), list(other.core.missions.loaded)) == (["m"], [])
    assert sum('"pay"' in text for text in owner.export()) == 2
    assert len(owner.changes("incident")) == 1
    assert owner.core.changes.take_fresh() == other.core.changes.take_fresh() != []
    assert gist(owner.core.report()) == gist(other.core.report()) == gist(other.check_live())


def test_a_mission_that_nobody_is_judging_is_unknown(replicas, pair):
    owner, other = pair
    other.admit(pay("a", 1, 60), *marks("heartbeat", START + 2, a=1, b=0, c=0))
    assert listed(other) == {"m": "unknown"}
    replicas.wait(0.1)
    assert listed(other) == {"m": "no_violation"}
    # Its agents fall silent, and the replica that should say so is stuck.
    other.wait(20)
    assert listed(other) == {"m": "unknown"}
    owner.now = other.now
    other.admit(pay("b", 1, 60, other.now))
    assert (listed(other), other.core.missions.awaited(other.core.missions.revision)) == ({"m": "unknown"}, 1)
    replicas.remove(owner)
    replicas.wait(0.3, 0.3)
    assert (listed(other), len(other.changes("incident"))) == ({"m": "violation"}, 1)


def test_a_replica_that_was_cut_off_announces_nothing_from_memory(replicas, pair):
    owner, other = pair
    owner.admit(pay("a", 1, 101))
    owner.core.missions.load("m", owner.now).judge()
    owner.core.changes.add_from(owner.core.missions.loaded["m"], owner.now)
    replicas.cut_off(owner)
    other.wait(0.3), other.wait(0.3)
    owner.now = other.now
    assert not owner.core.changes.save()
    replicas.wait(0.3, 0.3, 0.3)
    assert (len(owner.changes("incident")), owner.core.outage) == (1, "")
    assert len(owner.core.missions.partitions) == 32


def test_an_acknowledgement_and_an_incident_on_two_replicas_both_count(replicas, pair):
    owner, other = pair
    owner.send(pay("a", 1, 101))
    owner.admit(pay("a", 2, 1))
    (loaded := owner.core.missions.load("m", owner.now)).follow()
    loaded.judge()
    owner.core.changes.add_from(loaded, owner.now)
    listings.move(other.core, alerts(other)[0]["id"], "resolved", "on call", "", 1)
    assert owner.core.changes.save()
    [alert] = alerts(other)
    assert (alert["count"], [step["state"] for step in alert["history"]]) == (2, ["open", "resolved", "open"])


def test_every_replica_finds_a_breach_across_missions_and_it_is_announced_once(replicas):
    across = POLICY.replace("    when: pay", "    scope: all\n    when: pay")
    one, two = replicas.add(across), replicas.add(across)
    for name in "mn":
        one.admit(pay("a", 1, 60, START + ord(name), name), *marks("end", START + 200, name, a=1, b=0, c=0))
    for replica in replicas.all:
        replica.core._follow_across(replica.now)
    replicas.wait(0.1, 0.1)
    assert ([alert["count"] for alert in alerts(two)], len(one.changes("incident"))) == ([1], 1)


def test_a_lost_connection_loses_no_breach_across_missions_and_reads_nothing_again(replicas):
    one = replicas.add(POLICY.replace("    when: pay", "    scope: all\n    when: pay"))
    for name in "mn":
        one.admit(pay("a", 1, 60, START + ord(name), name), *marks("end", START + 200, name, a=1, b=0, c=0))
    one.core._follow_across(one.now)
    replicas.cut_off(one)
    with patch.object(one.core.across, "rebuild", side_effect=AssertionError):
        replicas.wait(0.3, 0.3, 0.3)
    assert ([alert["count"] for alert in alerts(one)], len(one.changes("incident"))) == ([1], 1)


def test_an_operator_may_ask_any_replica(replicas, pair):
    owner, other = pair
    other.core.enrol("m", ["a"], opens=True)
    owner.send(pay("a", 1, 1), line("a", 1, "heartbeat", START + 2))
    assert owner.outcome() == CLEAR
    other.core.close("m", "done")
    assert owner.mission()["state"] == "closed"
    other.core.delete(["m"])
    replicas.wait(0.1)
    assert (listed(owner), owner.core.missions.loaded) == ({}, {})


def test_a_sender_is_asked_for_what_is_missing_by_any_replica(replicas, pair):
    owner, other = pair
    other.admit(pay("a", 1, 1), pay("a", 3, 1))
    replicas.wait(0.1)
    assert other.admit(line("a", 3, "heartbeat")).receipts[0].missing == [(1, 2, 2)]
    hello = {"kind": "@hello", "agent": "a", "mission": "m", "nonce": "n"}
    assert [replica.admit(hello).receipts[0].welcome.boot for replica in (other, owner)] == [2, 2]


def test_a_policy_that_one_replica_is_given_is_everyones(replicas, pair):
    owner, other = pair
    owner.send(pay("a", 1, 60), *marks("end", START + 2, a=1, b=0, c=0))
    owner.core.store.policy_number = owner.core.numbered_policy[1]
    other.core.set_policy(stricter := parse_policy(POLICY.replace("100", "50")))
    with pytest.raises(PolicyChanged):
        owner.admit(pay("a", 1, 1, mission="n"))
    owner.core.store.policy_number = None
    replicas.wait(0.1, 0.1)
    assert (owner.core.policy.digest, owner.outcome(), listed(other)) == (stricter.digest, BROKEN, {"m": "violation"})


def test_a_frozen_process_loses_its_locks_and_can_write_nothing(postgres, monkeypatch):
    monkeypatch.setattr(postgres_module, "SILENCE", 0.4)
    with closing(Store(url := postgres.new_database())) as slow, closing(Store(url)) as other:
        slow.database.lock(names := [slow.database.lock_name("m")])
        time.sleep(0.6)
        other.database.run(postgres_module._END_FROZEN.format("true"), 0.4)
        assert not other.database.is_idle(names[0])
        monkeypatch.setattr(slow.database, "ping", lambda: True)
        other.database.lock(names)
        with pytest.raises(postgres_module.Disconnected), slow.transaction():
            slow.set_setting("written", "yes")
        slow.database.unlock(names)
        assert slow.setting("written") is None


def test_a_breach_that_goes_on_is_not_announced_again_by_the_replica_that_takes_over(replicas):
    one = replicas.add(DRONES)
    one.admit(at(1, 100), at(2, 130), at(3, 130))
    replicas.wait(0.1, 0.1)
    two = replicas.add(DRONES)
    replicas.remove(one)
    two.admit(at(4, 130), at(5, 100), at(6, 130))
    replicas.wait(0.3, 0.3, 0.3)
    assert (announced(two, "ceiling"), [alert["count"] for alert in alerts(two)]) == ([2, 6], [4])
