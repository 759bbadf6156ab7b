"""What a rule's table remembers must give way to each change that it can see."""

import json

import teamwatch
from teamwatch.live import LiveMission
from tests.support import log, policy

ONE = {"amount": 1}


def rule_in(report):
    return report.missions[0].rules["r"]


def add(mission, lines):
    mission.add([json.dumps(line).encode() for line in lines], received=0)
    return mission.advance()


def test_an_event_stamped_later_within_the_skew_reopens_a_clear_trigger():
    monitor = teamwatch.Monitor(policy("pay", "seen(approve)", skew=1), assume_complete=True)
    monitor.feed({"agent": "a", "seq": 1, "time": 10, "kind": "pay", **ONE})
    monitor.feed({"agent": "b", "seq": 1, "time": 10.4, "kind": "position"})
    assert rule_in(monitor.report()).verdict == "no_violation"
    monitor.feed({"agent": "b", "seq": 2, "time": 10.5, "kind": "approve"})
    assert rule_in(monitor.report()).verdict == "unknown"


def test_a_report_follows_the_time_with_no_new_line():
    monitor = teamwatch.Monitor(policy("pay", "amount > 5"))
    for line in log(("a", 10, "pay", ONE), ("b", 10, "pay", ONE), agents=""):
        monitor.feed(line)
    assert [rule_in(monitor.report(now)).verdict for now in (10, 1000)] == ["no_violation", "unknown"]


def test_a_batch_reaches_the_triggers_that_came_before_it():
    mission = LiveMission(policy("pay", "seen(approve)"), None)
    assert add(mission, log(("a", 10, "pay", ONE), agents="")) == []
    batch = log(*[("b", time, "approve") for time in range(1, 9)], agents="")
    assert [incident.time for incident in add(mission, batch)] == [10]


def test_the_triggers_after_a_status_stopped_are_not_taken_as_clear():
    amounts = ["lots", *[1] * 700, 9, 1]
    acts = [("a", time, "pay", {"amount": amount}) for time, amount in enumerate(amounts)]
    mission = LiveMission(policy("pay", "amount > 5", agents=["a"]), None)
    add(mission, log(*acts, agents=""))
    mission.statuses(0)
    assert rule_in(mission.report(0)).incident_count == 1


def test_a_breach_is_announced_when_the_hole_that_might_excuse_it_is_filled():
    acts = [("b", 5, "position"), ("a", 10, "pay", ONE), ("b", 12, "position"), ("a", 12, "position")]
    late, *lines = log(*acts, agents="")
    monitor = teamwatch.Monitor(policy("pay", "not seen(approve)"))
    assert [incident for line in lines for incident in monitor.feed(line)] == []
    assert [incident.time for incident in monitor.feed(late)] == [10]
