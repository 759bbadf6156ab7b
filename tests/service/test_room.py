"""--max-missions bounds the missions in memory, and changes no verdict."""

from teamwatch import Guard, parse_policy
from tests.service.support import POLICY, gist, marks, pay


def test_missions_that_a_guard_opened_make_room_for_other_evidence(open_harness):
    text = POLICY + "reported: [enter]\n"
    harness = open_harness(text.replace("  core:\n", "  core:\n    mode: alert\n"), most_missions=3, guard=True)
    with Guard(parse_policy(harness.policy), harness.folder, clock=lambda: harness.now) as guard:
        for number in range(10):
            guard.record("a", "pay", amount=50 * number, mission=f"g{number}")
        assert harness.send(*marks("heartbeat", c=0)).stored == 1
        assert len(harness.core.missions.loaded) == 3
        guard.record("a", "pay", amount=101, mission="g0")
    harness.wait(0.1)
    broken = [one["mission"] for one in harness.core.report()["missions"] if one["verdict"] == "violation"]
    assert broken == ["g0", *(f"g{number}" for number in range(3, 10))]
    assert (len(harness.core.missions.loaded), len(harness.changes("incident"))) == (3, 8)


def test_a_mission_that_made_room_still_falls_silent_and_goes_on(open_harness):
    roomy, cramped = open_harness(), open_harness(most_missions=1)
    for harness in (roomy, cramped):
        for name in "mn":
            harness.send(pay("a", 1, 60, mission=name), *marks("heartbeat", mission=name, b=0, c=0))
        assert harness.outcome() == "no_violation/sound"
        for _ in range(15):
            harness.wait(1)
    assert len(cramped.changes("link")) == len(roomy.changes("link")) == 6
    assert cramped.outcome() == "unknown/unavailable"
    for harness in (roomy, cramped):
        harness.send(pay("b", 1, 60, harness.now))
    assert gist(cramped.core.report()) == gist(roomy.core.report())
    assert len(cramped.core.missions.loaded) == 1


def test_a_restart_does_not_trust_the_report_of_one_that_was_still_running(open_harness):
    harness = open_harness(most_missions=1)
    for name in "mn":
        harness.send(*marks("heartbeat", mission=name, a=0, b=0, c=0))
    harness.now += 60
    harness.restart()
    assert harness.outcome() == "unknown/unavailable"
