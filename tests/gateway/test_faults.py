"""A few rounds of the fault test, and proof that its audit can fail. benchmarks/fault_rounds.py runs many."""

from copy import deepcopy

import pytest

from tests.gateway.faults.audit import audit
from tests.gateway.faults.rig import Rig
from tests.gateway.faults.rounds import VICTIMS, Rounds

SEEDS = range(5)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """The policy, and each round's faults and record."""
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        rounds = Rounds(rig)
        return rig.policy, [rounds.play(seed) for seed in SEEDS]


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_doubled_or_false_and_the_final_report_is_the_true_one(played, seed):
    policy, rounds = played
    faults, record = rounds[seed]
    assert audit(policy, record) == [], faults


def test_the_rounds_kill_every_program_fail_links_every_way_and_are_a_mix(played):
    faults = [fault for own, _ in played[1] for fault in own]
    assert {fault.target for fault in faults if fault.action == "kill"} == {*VICTIMS}
    assert {fault.action for fault in faults} == {"kill", "cut", "delay", "jam"}
    assert {record.final["verdict"] for _, record in played[1]} == {"violation", "no_violation"}


def drop_a_stored_event(record):
    record.stored = [line for line in record.stored if line["kind"] != "collect"]


def count_one_more(record):
    record.final["event_count"] += 1


def put_a_breach_in_the_true_log(record):
    next(act for act in reversed(record.true_log) if act["kind"] == "transmit")["bytes"] += 1


def raise_a_false_alarm_in_a_tier(record):
    record.reports.append(deepcopy(record.final))
    record.reports[-1]["tiers"]["squads"]["red"]["rules"]["squad_radio"]["verdict"] = "violation"


def raise_a_false_alarm_in_the_changes(record):
    record.own_changes("verdict")[0]["verdict"] = "violation"


@pytest.mark.parametrize(
    ("tamper", "failures"),
    [
        (drop_a_stored_event, {"lost"}),
        (count_one_more, {"counted twice"}),
        (put_a_breach_in_the_true_log, {"lost", "false verdict", "final report differs"}),
        (raise_a_false_alarm_in_a_tier, {"false verdict"}),
        (raise_a_false_alarm_in_the_changes, {"false verdict"}),
    ],
)
def test_the_audit_can_fail(played, tamper, failures):
    policy, rounds = played
    record = deepcopy(next(record for _, record in rounds if record.final["verdict"] == "no_violation"))
    tamper(record)
    assert {failure for failure, _ in audit(policy, record)} == failures
