"""Faults at the edge of the archive, each of which random missions meet only rarely."""

import json

import pytest

import teamwatch
from teamwatch.engine import driver
from teamwatch.live import LiveMission
from tests.support import judged, log, lost, policy

ONE = {"amount": 1}


@pytest.fixture(autouse=True)
def compact_at_every_chance(monkeypatch):
    monkeypatch.setattr(driver, "LEAST_TO_COMPACT", -(10**9))


def under_horizon(rules, lines, horizon, **flags):
    monitor = teamwatch.Monitor(rules, horizon=horizon, **flags)
    for line in lines:
        monitor.feed(line)
    return monitor.report().missions[0].rules["r"]


def positions(agents, times):
    return [(agent, time, "position") for time in times for agent in agents]


@pytest.mark.parametrize("deny", ["count(pay, within=3) > 1", "seen(pay, within=3)", "sum(pay.amount, within=3) > 1"])
def test_a_trigger_whose_time_is_uncertain_keeps_the_window_of_its_earliest_time(deny):
    """The second payment lies between 10 and 15 s, so it may be within 3 s of the first."""
    acts = [("a", 8, "pay", ONE), ("a", 9, "position"), ("a", 15, "pay", ONE), *positions("a", [10, 19, 19.5])]
    rules, lines = policy("pay", deny, agents=["a"]), log(*acts, agents="a", end=20)
    assert under_horizon(rules, lines, 6).verdict == judged(rules, lines).verdict == "unknown"


@pytest.mark.parametrize("halves", range(40, 47))
def test_triggers_tied_across_the_edge_of_the_archive_are_one_incident(halves):
    pays = [(agent, time, "pay", ONE) for agent, time in [("c", 12), ("c", 12.5), ("b", 13)]]
    lines = log(*pays, *positions("abc", [half / 2 for half in range(34, halves)]), agents="")
    rules = policy("pay", "count(pay, within=4) > 1", agents=list("abc"), skew=1)
    archived = under_horizon(rules, lines, 7, assume_complete=True)
    assert archived.incident_count == judged(rules, lines, assume_complete=True).incident_count == 1


def test_an_agent_first_heard_within_the_horizon_leaves_no_doubt():
    lines = log(*positions("ab", [10, 11, 12]), ("c", 13, "pay", ONE), agents="abc", end=14)
    assert under_horizon(policy("pay", "amount > 5", agents=list("abc")), lines, 60).verdict == "no_violation"


def test_a_status_keeps_a_recent_breach_when_late_evidence_withdraws_the_archived_ones():
    """The recent one lies past the watermark, where the status does not look for itself."""
    acts = [("a", 0, "approve"), ("a", 1, "pay", ONE), *positions("ab", range(2, 31))]
    acts += [("a", 31, "approve"), ("a", 32, "pay", ONE)]
    mission = LiveMission(policy("pay", "seen(approve, within=2)"), None)
    mission.add([json.dumps(line).encode() for line in log(*acts, agents="")], received=0)
    assert len(mission.advance()) == 2
    assert mission.expire(15)
    assert mission.statuses(0)["r"].verdict == "violation"

    mission.add([json.dumps({"agent": "b", "kind": "gap", "since": 0, "until": 1}).encode()], received=0)
    assert mission.report(0).missions[0].rules["r"].incident_count == 1
    assert mission.statuses(0)["r"].verdict == "violation"


@pytest.mark.parametrize(
    ("deny", "old"),
    [
        ('last(pay.to) == "x"', [("a", 5, "pay", {**ONE, "to": "x"}), ("b", 5.5, "pay", {**ONE, "to": "y"})]),
        ("sum(pay.amount) > 5", [("a", 4, "pay", {"amount": "lots"}), ("a", 5, "pay", ONE)]),
        ("count(pay) > 1", [lost("a", 4, "pay", ONE), ("a", 5, "pay", ONE)]),
    ],
    ids=["a tie for the last", "an unreadable value", "a lost event"],
)
def test_an_old_doubt_stays_for_a_lookup_with_no_window(deny, old):
    lines = log(*old, *positions("ab", range(7, 30)), ("a", 30, "approve"), counts=False)
    rules = policy("approve", deny, skew=1)
    assert under_horizon(rules, lines, 5).verdict == judged(rules, lines).verdict == "unknown"


def test_each_key_keeps_an_event_of_its_own():
    approvals = [("a", 1, "approve", {"to": "x"}), ("a", 2, "approve", {"to": "y"})]
    lines = log(*approvals, *positions("ab", range(3, 30)), ("a", 30, "pay", {**ONE, "to": "x"}))
    assert under_horizon(policy("pay", "not seen(approve, per=to)"), lines, 5).verdict == "no_violation"


def test_evidence_from_behind_the_horizon_is_named_as_such():
    late, *lines = log(("c", 1, "pay", {"amount": 9}), *positions("ab", range(2, 30)))
    rule = under_horizon(policy("pay", "amount > 5", agents=list("abc")), [*lines, late], 5, assume_complete=True)
    assert rule.verdict == "unknown"
    assert any("came later than the horizon" in doubt.message for doubt in rule.doubts)


def test_a_late_stamp_that_falls_withdraws_what_its_agents_other_events_proved():
    monitor = teamwatch.Monitor(policy("pay", "not seen(approve)"), horizon=5)
    lines = [
        {"agent": "a", "seq": 1, "time": 10, "kind": "pay", "amount": 1},
        {"agent": "b", "seq": 1, "time": 20, "kind": "approve"},
        *({"agent": "a", "seq": 1, "time": time, "kind": "heartbeat"} for time in range(20, 24)),
    ]
    assert [incident.rule for line in lines for incident in monitor.feed(line)] == ["r"]
    # So the approval came at some time from 5 s to 20 s.
    monitor.feed({"agent": "b", "seq": 2, "time": 5, "kind": "chatter"})
    assert monitor.report().verdict == "unknown"
