"""An agent whose link returns is not up to date until its backlog is in."""

import json

import pytest

from teamwatch.console.scene import draw_scene
from teamwatch.live import LiveMission
from tests.service.support import POLICY, START, encoded, line, marks, pay

CLEAR, UNKNOWN = "no_violation/sound", "unknown/unavailable"
ACROSS = POLICY.replace("  budget:\n", "  budget:\n    scope: all\n")


def beat(harness, *lines, seconds=1):
    """The other agents are always up to date."""
    harness.wait(seconds - 0.1)
    harness.send(*lines, *marks("heartbeat", harness.now, b=0, c=0))


def outage(harness, stamp=START, seconds=60):
    harness.send(pay("a", 1, 1, stamp), *marks("heartbeat", b=0, c=0))
    for _ in range(seconds // 5):
        beat(harness, seconds=5)


def said(harness):
    """The rule's outcome and first doubt, which the status, the report and an export must agree on."""
    outcome, rule = harness.outcome(), harness.mission()["rules"]["budget"]
    exported = harness.check_live()["missions"][0]["rules"]["budget"]
    assert (exported["verdict"], exported["doubts"]) == (rule["verdict"], rule["doubts"])
    message = harness.core.status(["m"])["missions"][0]["rules"]["budget"]["message"]
    if outcome == UNKNOWN:
        assert message.endswith(rule["doubts"][0]["message"])
    return outcome, "catching up" in message


@pytest.mark.parametrize("offset", [0, -START, 3], ids=["time of day", "time since boot", "ahead"])
@pytest.mark.parametrize("policy", [POLICY, ACROSS], ids=["one mission", "all missions"])
def test_a_rule_is_unknown_until_the_backlog_is_in(open_harness, policy, offset):
    harness = open_harness(policy)
    outage(harness, START + offset)
    assert said(harness) == (UNKNOWN, False)
    # It takes longer than `silence`, and ends two seconds short.
    for step in range(1, 15):
        beat(harness, pay("a", step + 1, 1, START + offset + min(step * 5.2, 72)))
        assert said(harness) == (UNKNOWN, True)
    beat(harness, pay("a", 16, 1, harness.now + 0.9 + offset))
    assert said(harness) == (CLEAR, False)
    assert [change["state"] for change in harness.changes("link")] == ["lost", "catching_up", "restored"]


def test_a_breach_in_the_backlog_follows_no_all_clear(harness):
    outage(harness)
    for seq, amount in enumerate([1, 1, 200], 2):
        beat(harness, pay("a", seq, amount, START + seq * 10))
    verdicts = [change["verdict"] for change in harness.changes("verdict") if change["rule"] == "budget"]
    assert verdicts == ["no_violation", "unknown", "violation"]


def test_the_report_names_the_link_and_other_rules_go_on_even_after_a_restart(harness):
    outage(harness)
    beat(harness, pay("a", 2, 1, START + 1))
    harness.restart()
    assert (said(harness), harness.outcome("core")) == ((UNKNOWN, True), CLEAR)
    assert harness.mission()["links"]["a"]["state"] == "catching_up"
    assert [gap["agent"] for gap in harness.mission()["gaps"]] == ["a"]
    assert [change["state"] for change in harness.changes("link")] == ["lost", "catching_up"]


@pytest.mark.parametrize("rate", [0, 0.1, 1], ids=["stopped", "slow", "paused in the outage"])
def test_a_clock_that_never_makes_up_the_outage_heals_within_the_silence(harness, rate):
    outage(harness)
    for step in range(1, 13):
        beat(harness, line("a", 1, "heartbeat", START + step * rate))
    assert said(harness) == (CLEAR, False)


def test_a_second_outage_does_not_forgive_the_first(harness):
    outage(harness)
    beat(harness, pay("a", 2, 1, START + 1))
    for _ in range(3):
        beat(harness, seconds=5)
    assert said(harness) == (UNKNOWN, False)
    beat(harness, pay("a", 3, 1, START + 30))
    assert said(harness) == (UNKNOWN, True)
    assert [change["state"] for change in harness.changes("link")] == ["lost", "catching_up", "lost", "catching_up"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_backlog_that_comes_at_once_is_no_catching_up(harness, order):
    outage(harness)
    beat(harness, *[pay("a", 2, 1, START + 1), pay("a", 3, 1, harness.now + 0.9)][::order])
    assert said(harness) == (CLEAR, False)
    assert [change["state"] for change in harness.changes("link")] == ["lost", "restored"]


def test_the_console_draws_the_link_and_the_hole(harness):
    live, now = LiveMission(harness.core.policy, "m"), START + 60
    live.add(encoded([pay("a", 1, 1)]), START)
    live.add(encoded([pay("a", 2, 1, START + 1), *marks("heartbeat", now, b=0, c=0)]), now)
    report = live.report(now).missions[0].to_dict()
    scene = json.loads(draw_scene(live.driver, report, round(now * 1e6), 10**6))
    assert [lane["link"]["state"] for lane in scene["lanes"] if lane["agent"] == "a"] == ["catching_up"]
    assert [hole["message"].partition(",")[0] for hole in scene["holes"]] == ["catching up after an outage"]
