"""A rule on positions or batteries that stays broken is announced once."""

import random

import pytest

from teamwatch.service.errors import Conflict
from tests.service.support import START, line
from tests.service.test_alerts import everything, move

DRONES = """
version: 1
clock: {silence: 1000}
agents: {a: {}, b: {}}
events:
  position: {lat: number, lon: number, alt: number, height: number}
  battery: {percent: number, id: number}
  pay: {amount: amount}
rules:
  ceiling: {when: position, deny: height > 120}
  separation: {when: position, deny: nearest(position) < 10}
  reserve: {scope: agent, when: battery, deny: percent < 20}
  large: {when: pay, deny: amount > 100}
"""


def at(seq, height, agent="a", lon=8.0):
    return line(agent, seq, "position", START + seq, lat=47, lon=lon, alt=400, height=height)


def announced(harness, rule):
    return [change["time"] - START for change in harness.changes("incident") if change["rule"] == rule]


def extents(harness, rule):
    [alert] = everything(harness, "alert", rule=rule)
    return sorted((float(one["first"]) - START, float(one["last"]) - START, one["count"]) for one in alert["breaches"])


@pytest.mark.parametrize("settings", [{}, {"horizon": 20}])
def test_a_breach_is_announced_again_only_after_the_rule_held_whatever_the_restarts(open_harness, settings):
    harness = open_harness(DRONES, **settings)
    heights = [100] + [130] * 60 + ["unreadable"] * 2 + [130] * 7 + [119] + [130] * 9
    for start in range(0, len(heights), 10):
        harness.send(*(at(seq, height) for seq, height in enumerate(heights[start : start + 10], start + 1)))
        harness.wait(2) if start % 20 else harness.restart()
    assert announced(harness, "ceiling") == [2, 72]
    assert extents(harness, "ceiling") == [(2, 70, 67), (72, 80, 9)]
    assert (len(everything(harness, "incident")), len(harness.changes("alert"))) == (76, 1)


def test_two_drones_too_close_are_one_breach_and_two_too_high_are_two(open_harness):
    harness = open_harness(DRONES)
    for seq in range(1, 12):
        harness.send(at(seq, 130), at(seq, 130, "b", 8.00005 if seq > 2 else 8.001))
    assert (announced(harness, "separation"), announced(harness, "ceiling")) == ([3], [1, 1])


def test_however_late_positions_come_no_breach_is_left_out_or_split(open_harness):
    chance, harness = random.Random(0), open_harness(DRONES)
    heights = [height for height in (100, 130) * 4 for _ in range(chance.randint(3, 9))]
    lines = [at(seq, height) for seq, height in enumerate(heights, 1)]
    late = [one for one in lines if one["height"] == 130 and chance.random() < 0.5]
    harness.send(*(one for one in lines if one not in late))
    for one in chance.sample(late, len(late)):
        harness.send(one)
    assert len(announced(harness, "ceiling")) == len(extents(harness, "ceiling")) == 4
    assert sum(count for *_, count in extents(harness, "ceiling")) == heights.count(130)


def test_a_full_battery_does_not_end_the_breach_of_another_and_acts_stay_distinct(open_harness):
    harness = open_harness(DRONES)
    harness.send(*(line("a", n, "battery", START + n, percent=10 if n % 2 else 90, id=n % 2) for n in range(1, 9)))
    harness.send(*(line("b", seq, "pay", START + seq, amount=101) for seq in (1, 2)))
    assert (announced(harness, "reserve"), announced(harness, "large")) == ([1], [1, 2])


def test_a_breach_can_be_acknowledged_while_it_goes_on_but_does_not_stay_resolved(open_harness):
    harness = open_harness(DRONES)
    harness.send(at(1, 130))
    [alert] = everything(harness, "alert")
    harness.send(at(2, 130))
    move(harness, alert, "acknowledged", count=1)
    harness.send(at(3, 130))
    move(harness, alert, "resolved", count=1)
    harness.send(at(4, 130))
    move(harness, alert, "acknowledged", count=4)
    harness.send(at(5, 100), at(6, 130))
    with pytest.raises(Conflict):
        move(harness, alert, "resolved", count=4)
    states = [change["state"] for change in harness.changes("alert")]
    assert states == ["open", "acknowledged", "resolved", "open", "acknowledged", "open"]
    assert announced(harness, "ceiling") == [1, 6]
