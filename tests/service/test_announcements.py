"""Changes, the mission clock, and the lower tiers' verdicts."""

import pytest

from teamwatch.store import StoreError
from tests.service.support import POLICY, START, line, marks, pay
from tests.support import BROKEN, CLEAR

OUTAGES = (
    POLICY
    + """
  outages:
    when: link_lost
    deny: seen(link_restored, per=who)
"""
)


def verdicts(harness, rule):
    return [change["verdict"] for change in harness.changes("verdict") if change["rule"] == rule]


def word(time, verdict, policy="p", agent="c", tier="agent"):
    rules = {"core": {"verdict": verdict, "completeness": "incomplete" if verdict == "unknown" else "sound"}}
    return line(agent, 0, "@verdict", time, tier=tier, policy=policy, rules=rules)


def test_a_violation_is_announced_in_the_step_that_judges_it(harness):
    harness.send(pay("a", 1, 60))
    harness.admit(pay("a", 2, 60))
    harness.wait(0)
    assert [change["rule"] for change in harness.changes("incident")] == ["budget"]
    assert verdicts(harness, "budget")[-1] == "violation"


def test_a_restart_repeats_nothing(harness):
    harness.send(pay("a", 1, 101), word(1, "violation"))
    harness.wait(11)
    told = harness.changes()
    assert {change["type"] for change in told} == {"policy", "mission", "verdict", "incident", "alert", "tier", "link"}
    harness.restart()
    assert harness.changes() == told
    assert [change["id"] for change in told] == list(range(1, len(told) + 1))


def test_what_was_stored_and_not_yet_announced_is_announced_after_a_restart(harness):
    harness.admit(pay("a", 1, 101), word(1, "violation"))
    harness.restart()
    assert sorted(change["type"] for change in harness.changes("incident", "tier")) == ["incident", "tier"]


def test_an_outage_that_was_stored_and_not_yet_announced_is_too(harness):
    harness.send(pay("a", 1, 1))
    harness.now += 11
    harness.core.status()
    assert harness.changes("link") == []
    harness.restart()
    assert [(change["agent"], change["state"]) for change in harness.changes("link")] == [("a", "lost")]


def test_silence_is_noticed_with_no_event_and_holds_up_no_other_rule(harness):
    harness.send(*marks("heartbeat", a=0, b=0, c=0))
    harness.wait(8)
    harness.send(*marks("heartbeat", START + 8, a=0, b=0))
    assert verdicts(harness, "core") == ["no_violation"]
    harness.wait(3)
    assert verdicts(harness, "core") == ["no_violation", "unknown"]
    assert (harness.outcome("core"), harness.outcome("budget")) == ("unknown/unavailable", CLEAR)
    assert harness.mission()["rules"]["budget"]["as_of"] == START + 8 - 0.5
    harness.wait(1)
    harness.send(*marks("heartbeat", harness.now, c=0))
    assert harness.outcome("core") == CLEAR
    assert [(change["agent"], change["state"]) for change in harness.changes("link")] == [
        ("c", "lost"),
        ("c", "restored"),
    ]


def test_rules_read_outages(open_harness):
    harness = open_harness(OUTAGES)
    for expected in (CLEAR, BROKEN):
        harness.send(*marks("heartbeat", harness.now, a=0))
        harness.wait(11)
        assert harness.outcome("outages") == expected
        harness.wait(1)


def test_a_rule_on_outages_waits_while_one_cannot_be_recorded(open_harness, monkeypatch):
    def no_room(*_):
        raise StoreError("full", is_full=True)

    harness = open_harness(OUTAGES)
    harness.send(*marks("heartbeat", a=0))
    monkeypatch.setattr(harness.core.store, "add_batch", no_room)
    harness.wait(11)
    assert harness.outcome("outages") == "unknown/unavailable"
    monkeypatch.undo()
    harness.wait(1)
    assert (harness.outcome("outages"), len(harness.changes("link"))) == (CLEAR, 1)


@pytest.mark.parametrize(("ahead", "warnings"), [(0.4, 0), (3, 1)])
def test_a_clock_that_is_ahead_by_more_than_skew_gets_a_warning(harness, ahead, warnings):
    harness.send(*marks("heartbeat", START + ahead, a=0), *marks("heartbeat", b=0, c=0))
    assert sum("clock" in warning for warning in harness.core.report()["warnings"]) == warnings


def test_a_withdrawn_verdict_is_announced(harness):
    harness.send(pay("a", 1, 101))
    harness.send(pay("a", 1, 1))
    last = [change for change in harness.changes("verdict") if change["rule"] == "budget"][-1]
    assert (last["verdict"], last["previous"], last["withdrawn"]) == ("unknown", "violation", True)


def test_tiers_are_shown_and_never_enter_the_verdict(harness):
    harness.send(word(1, "violation"), word(1, "no_violation", agent="@squad:blue", tier="squad"))
    mission = harness.mission()
    tiers = mission["tiers"]
    assert (mission["verdict"], tiers["verdict"], tiers["squads"]["blue"]["verdict"]) == ("unknown", *["violation"] * 2)
    assert {(change["tier"], change["name"]) for change in harness.changes("tier")} == {
        ("agent", "c"),
        ("squad", "blue"),
    }


def test_a_cut_off_agents_all_clear_goes_stale(harness):
    harness.send(word(1, "no_violation"), line("c", 0, "heartbeat"))
    assert harness.mission()["tiers"]["verdict"] == "no_violation"
    harness.wait(11)
    assert harness.mission()["tiers"]["verdict"] == "unknown"


@pytest.mark.parametrize("in_one_body", [False, True])
@pytest.mark.parametrize(
    ("words", "standing"),
    [
        ([word(1, "violation"), word(2, "unknown"), word(3, "unknown")], "violation"),
        ([word(2, "unknown"), word(1, "violation")], "violation"),
        ([word(1, "violation"), word(2, "unknown", policy="another")], "unknown"),
        ([word(1, "no_violation"), word(2, "unknown")], "unknown"),
        ([word(2, "no_violation"), word(1, "unknown")], "no_violation"),
    ],
)
def test_the_later_word_stands_but_doubt_takes_back_no_violation(harness, words, standing, in_one_body):
    for lines in [words] if in_one_body else [[one] for one in words]:
        assert harness.send(*lines).receipts[0].verdict_time == max(one["time"] for one in lines)
    harness.restart()
    assert harness.mission()["tiers"]["agents"]["c"]["verdict"] == harness.changes("tier")[-1]["verdict"] == standing
