"""--max-missions bounds the missions in memory, and changes no verdict."""

from teamwatch import Guard, parse_policy
from tests.service.support import POLICY, gist, marks, pay


def test_missions_that_a_guard_opened_make_room_for_other_evidence(open_desk):
    text = POLICY + "reported: [enter]\n"
    desk = open_desk(text.replace("  core:\n", "  core:\n    mode: alert\n"), most_missions=3, guard=True)
    with Guard(parse_policy(desk.policy), desk.folder, clock=lambda: desk.now) as guard:
        for number in range(10):
            guard.record("a", "pay", amount=50 * number, mission=f"g{number}")
        assert desk.send(*marks("heartbeat", c=0)).stored == 1
        assert len(desk.core.missions.loaded) == 3
        guard.record("a", "pay", amount=101, mission="g0")
    desk.wait(0.1)
    broken = [one["mission"] for one in desk.core.report()["missions"] if one["verdict"] == "violation"]
    assert broken == ["g0", *(f"g{number}" for number in range(3, 10))]
    assert (len(desk.core.missions.loaded), len(desk.changes("incident"))) == (3, 8)


def test_a_mission_that_made_room_still_falls_silent_and_goes_on(open_desk):
    roomy, cramped = open_desk(), open_desk(most_missions=1)
    for desk in (roomy, cramped):
        for name in "mn":
            desk.send(pay("a", 1, 60, mission=name), *marks("heartbeat", mission=name, b=0, c=0))
        assert desk.outcome() == "no_violation/sound"
        for _ in range(15):
            desk.wait(1)
    assert len(cramped.changes("link")) == len(roomy.changes("link")) == 6
    assert cramped.outcome() == "unknown/unavailable"
    for desk in (roomy, cramped):
        desk.send(pay("b", 1, 60, desk.now))
    assert gist(cramped.core.report()) == gist(roomy.core.report())
    assert len(cramped.core.missions.loaded) == 1


def test_a_restart_does_not_trust_the_report_of_one_that_was_still_running(open_desk):
    desk = open_desk(most_missions=1)
    for name in "mn":
        desk.send(*marks("heartbeat", mission=name, a=0, b=0, c=0))
    desk.now += 60
    desk.restart()
    assert desk.outcome() == "unknown/unavailable"
