"""`during`, `hour`, `weekday` and `first`."""

from datetime import datetime

import pytest

import teamwatch
from teamwatch import Guard, PolicyError
from teamwatch.engine import driver
from tests.support import BROKEN, CLEAR, EVENTS, judged, log, lost, outcome

DAILY = 'sum(pay.amount, per=to, during="day") > 500'
TIED, LOST = "unknown/degraded", "unknown/incomplete"


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


MIDNIGHT = at("2024-11-04T00:00-05:00")


def policy(deny, when="pay", skew=0):
    clock = f"{{zone: America/New_York, skew: {skew}}}"
    rule = f"  r:\n    when: {when}\n    deny: '{deny}'\n"
    return teamwatch.parse_policy(f"version: 1\nclock: {clock}\nagents: [a, b]\nevents:{EVENTS}rules:\n{rule}")


def pay(agent, seconds, amount=300, to="kim"):
    return agent, MIDNIGHT + seconds, "pay", {"to": to, "amount": amount}


def night(*acts):
    return log(*acts, end=MIDNIGHT + 10**6)


@pytest.mark.parametrize(
    ("skew", "acts", "expected"),
    [
        (0, [pay("a", -1), pay("b", 0)], CLEAR),
        (0, [pay("a", 0), pay("b", 86_399)], BROKEN),
        (0, [pay("a", -25 * 3600), pay("b", -1)], BROKEN),
        (0, [pay("a", -25 * 3600 - 1), pay("b", -1)], CLEAR),
        (0, [pay("a", 1), pay("b", 2, to="lee")], CLEAR),
        (5, [pay("a", -2), pay("b", 3600)], TIED),
        (5, [pay("a", -3600), pay("b", 2)], TIED),
        (5, [pay("a", -2), pay("a", 2)], CLEAR),
        (5, [pay("a", -6), pay("b", 6)], CLEAR),
        (5, [pay("a", 5), pay("b", 60)], BROKEN),
        (0, [pay("a", -9), lost(*pay("a", 1)), pay("a", 9, 1)], LOST),
    ],
)
def test_a_daily_total(skew, acts, expected):
    assert outcome(policy(DAILY, skew=skew), night(*acts)) == expected


def test_a_loss_of_yesterday_casts_no_doubt_on_today():
    lines = night(lost("a", MIDNIGHT - 9, "approve"), ("a", MIDNIGHT - 1, "position"), pay("a", 5))
    assert outcome(policy('seen(approve, during="day")'), lines) == CLEAR
    assert outcome(policy("seen(approve, within=86400)"), lines) == LOST


def test_the_words_name_the_period():
    [incident] = judged(policy(DAILY), night(pay("a", 1), pay("b", 2))).incidents
    assert incident.message == 'amount of pay total 600 for to "kim" in the same day, limit 500'
    [doubt] = judged(policy(DAILY, skew=5), night(pay("a", -2), pay("b", 3600))).doubts
    assert "may or may not fall in one day, as clocks differ by up to 5 s; it needs a smaller skew" in doubt.message


def test_a_stay_is_counted_from_midnight():
    lines = night(("a", MIDNIGHT - 500, "enter", {"zone": "z"}), pay("a", 100))
    rules = [policy(f'duration(enter, until=leave, during="day") > {limit}') for limit in (99, 100)]
    assert [outcome(rule, lines) for rule in rules] == [BROKEN, CLEAR]


@pytest.mark.parametrize(
    ("time", "deny"),
    [
        ("2024-11-03T05:30Z", 'hour(time) == 1 and weekday(time) == "sunday"'),
        ("2024-11-03T06:30Z", "hour(time) == 1"),
        ("2024-11-04T04:59:59Z", 'hour(time) == 23 and weekday(time) in ["saturday", "sunday"]'),
        ("2024-11-04T05:00Z", 'hour(time) == 0 and weekday(time) == "monday"'),
        ("2024-11-04T05:00Z", 'hour(due) == 20 and weekday(due) == "friday" and weekday(due + 14400) == "saturday"'),
    ],
)
def test_the_wall_clock(time, deny):
    lines = night(("a", at(time), "order", {"due": "2024-07-06T00:00Z"}))
    assert [outcome(policy(test, "order"), lines) for test in (deny, f"not ({deny})")] == [BROKEN, CLEAR]


@pytest.mark.parametrize(("until", "expected"), [(16, CLEAR), (17, LOST)])
def test_a_lost_event_is_judged_at_every_hour_that_it_may_have(until, expected):
    lines = night(pay("a", 9 * 3600), lost(*pay("a", 10 * 3600)), ("a", MIDNIGHT + until * 3600 + 5, "position"))
    assert outcome(policy('not 9 <= hour(time) < 17 or weekday(time) == "sunday"'), lines) == expected


@pytest.mark.parametrize(
    ("acts", "expected"),
    [
        ([pay("a", 1)], CLEAR),
        ([pay("a", 1), pay("b", 2), pay("a", 3, to="lee")], BROKEN),
        ([pay("a", -1), pay("a", 3, to="lee")], CLEAR),
        ([lost(*pay("b", 1)), pay("a", 3)], LOST),
    ],
)
def test_first_counts_the_trigger(acts, expected):
    assert outcome(policy('to != first(pay.to, during="day")'), night(*acts)) == expected


@pytest.mark.parametrize(
    ("when", "deny", "cause"),
    [
        ("pay", 'count(pay, during="year") > 1', 'is no period of the calendar. Write "hour", "day"'),
        ("pay", "count(pay, during=day) > 1", 'a period goes in quotes: during="day"'),
        ("pay", 'seen(pay, during="day", next=5)', "does not go with `next`"),
        ("mission_end", 'seen(pay, during="day")', "takes no window: remove `during`"),
        ("pay", "hour(amount) > 1", "`amount` is amount, and must be `time` or of type time"),
        ("pay", 'weekday(time) in ["Saturday"]', 'unknown weekday "Saturday". Did you mean "saturday"?'),
        ("pay", 'weekday(time) > "friday"', "a weekday has no order"),
        ("pay", "count(pay, skip_failed=True) > 1", "the kind must be tool_call"),
        ("pay", "seen(pay, skip_failed=True)", "It is for count and sum"),
    ],
)
def test_a_fault_is_named_with_its_line(when, deny, cause):
    with pytest.raises(PolicyError, match=r"<policy>:15:\d+") as raised:
        policy(deny, when)
    assert cause in str(raised.value)


def test_a_guard_resets_at_midnight_whatever_the_skew_and_keeps_little(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LEAST_TO_COMPACT", 10)
    now, rules, allowed = [MIDNIGHT - 700], policy(DAILY, skew=5), []
    for _ in range(7):
        with Guard(rules, tmp_path, clock=lambda: now[0]) as guard:
            for _ in range(200):
                allowed.append(bool(guard.attempt("a", "pay", to="kim", amount=1)))
                now[0] += 1
    assert allowed == ([True] * 500 + [False] * 200) * 2


def test_compaction_keeps_a_total_for_today_and_nothing_of_yesterday(monkeypatch):
    monkeypatch.setattr(driver, "LEAST_TO_COMPACT", 10)
    monitor = teamwatch.Monitor(policy(DAILY), assume_complete=True, in_order=True, horizon=0)
    for second in range(-450, 501):
        fields = {"to": "kim" if second >= 0 else f"customer {second}", "amount": 1}
        found = monitor.feed({"agent": "a", "kind": "pay", "time": MIDNIGHT + second, **fields})
        assert bool(found) == (second == 500)
        if second == 500 and found:
            assert found[0].event_count == 501
    [kept] = monitor._drivers.values()
    kept.compact(kept.mission.clock.latest)
    [call] = kept.judges[0].calls.values()
    assert (list(call.folded.by_key), kept.index.event_count) == ([("kim",)], 2)
    assert call.back == 48 * 3600 * 10**6
