"""Warnings ahead: the seconds until a zone's border, or another vehicle, at the present velocity."""

import random
import re
import time
from collections import Counter
from functools import cache
from math import cos, dist, sin

import pytest
from radio import Radio, send_udp

import teamwatch
from tests.gateway.processes import wait_for
from tests.robots.bridged import rig_for, stop
from tests.robots.flying import CLIMB, EAST, END, FAULTS, NORTH, SPEED, fly, heard, square

MOVING = "lat: number, lon: number, alt: number, height: number, v_north: number, v_east: number, v_up: number"
RULES = {
    "leaving": "seconds_to_leave(AREA) < 3",
    "entering": "seconds_to_enter(PAD) < 2",
    "closing": "seconds_to_vehicle(position, 5) < 2",
}


def policy_text(rules, assume="{}", agents="{a: {}, b: {}, c: {}}", skew=0, fields=MOVING):
    return (
        f"version: 1\nclock: {{skew: {skew}}}\nagents: {agents}\nassume: {assume}\n"
        f"zones: {{area: {{{square(100)}}}, pad: {{{square(15)}, floor: 30, ceiling: 40, datum: takeoff}}}}\n"
        f"events: {{position: {{{fields}}}, photo: {{}}}}\nrules:\n"
        + "".join(f"  {name}: {{when: position, deny: '{deny}'}}\n" for name, deny in rules.items())
    )


def position(agent, x, y, z=35, east=0, north=0, up=0, time=0):
    place = {"lat": y / NORTH, "lon": x / EAST, "alt": 100 + z, "height": z}
    return {"agent": agent, "kind": "position", "time": time, **place, "v_north": north, "v_east": east, "v_up": up}


def seconds(function, *events):
    policy = teamwatch.parse_policy(policy_text({"r": f"{function} < 9999"}))
    rule = teamwatch.check(policy, events, assume_complete=True).missions[0].rules["r"]
    assert rule.verdict != "unknown"
    return rule.incidents[0].measure.value if rule.incidents else None


@pytest.mark.parametrize(
    ("function", "motion", "expected"),
    [
        ("seconds_to_leave(AREA)", {"x": 50, "y": 0, "east": 10}, 5),
        ("seconds_to_leave(AREA)", {"x": 50, "y": 90, "east": 10, "north": 5}, 2),
        ("seconds_to_leave(AREA)", {"x": 99, "y": 0}, None),
        ("seconds_to_leave(AREA)", {"x": 101, "y": 0, "east": -10}, 0),
        ("seconds_to_leave(PAD)", {"x": 0, "y": 0, "up": -2, "east": 1}, 2.5),
        ("seconds_to_leave(PAD)", {"x": 0, "y": 0, "z": 20, "up": 2}, 0),
        ("seconds_to_enter(PAD)", {"x": -55, "y": 0, "east": 10}, 4),
        ("seconds_to_enter(PAD)", {"x": -55, "y": 0, "east": -10}, None),
        ("seconds_to_enter(PAD)", {"x": -55, "y": 16, "east": 10}, None),
        ("seconds_to_enter(PAD)", {"x": -55, "y": 0, "z": 50, "east": 10, "up": -2}, 5),
        ("seconds_to_enter(PAD)", {"x": -55, "y": 0, "z": 50, "east": 10, "up": -1}, None),
        ("seconds_to_enter(PAD)", {"x": 0, "y": 0, "z": 10, "up": 4}, 5),
        ("seconds_to_enter(PAD)", {"x": 0, "y": 0}, 0),
    ],
)
def test_seconds_to_a_border(function, motion, expected):
    assert seconds(function, position("a", **motion)) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("options", "other", "expected"),
    [
        ("", {"x": 110, "y": 0, "east": -15}, 5),
        ("", {"x": 50, "y": 6}, 8.4),
        ("", {"x": 50, "y": 11}, None),
        ("", {"x": 50, "y": 0, "east": 5}, None),
        ("", {"x": 50, "y": 0, "z": 50}, None),
        (", flat=True", {"x": 50, "y": 0, "z": 50}, 8),
        ("", {"x": 5, "y": 0, "east": 20}, 0),
    ],
)
def test_seconds_to_another_vehicle(options, other, expected):
    found = seconds(f"seconds_to_vehicle(position, 10{options})", position("a", 0, 0, east=5), position("b", **other))
    assert found == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("deny", "said"),
    [
        ("seconds_to_leave(AREA) < 5", "declare `v_north: number, v_east: number` on `position`"),
        ("seconds_to_vehicle(position, 5) < 5", "v_up: number"),
        ("seconds_to_vehicle(position) < 5", r"write seconds_to_vehicle\(position, METRES\)"),
        ('seconds_to_enter("aera") < 5', "unknown zone"),
    ],
)
def test_a_rule_that_cannot_look_ahead_says_what_it_lacks(deny, said):
    with pytest.raises(teamwatch.PolicyError, match=said):
        teamwatch.parse_policy(policy_text({"r": deny}, fields="lat: number, lon: number, alt: number, height: number"))


def velocity_at(flight, time):
    """That of the latest position, which is the velocity with which the vehicle flies on."""
    index = min(int(time - flight[0].time), END - 2)
    return [to - at for at, to in zip(flight[index][1:], flight[index + 1][1:], strict=True)]


def ahead(flight, time, later):
    index = int(time - flight[0].time)
    return [
        at + v * (time - flight[index].time + later)
        for at, v in zip(flight[index][1:], velocity_at(flight, time), strict=True)
    ]


def truth(flights):
    """By stepping forward a hundredth of a second at a time."""
    found = dict.fromkeys(RULES, False)
    for name, flight in flights.items():
        for now, *_ in flight:
            found["leaving"] |= max(map(abs, ahead(flight, now, 3)[:2])) > 100
            others = [
                other for other in flights.values() if other is not flight and other[0].time <= now <= other[-1].time
            ]
            for later in (step / 100 for step in range(200)):
                x, y, z = place = ahead(flights[name], now, later)
                found["entering"] |= max(abs(x), abs(y)) <= 15 and 30 <= z <= 40
                found["closing"] |= any(dist(place, ahead(other, now, later)) <= 5 for other in others)
    return found


@cache
def lossy_policy(assume, skew):
    return teamwatch.parse_policy(policy_text(RULES, assume, skew=skew))


def test_no_loss_makes_a_false_warning_or_a_false_all_clear():
    verdicts = Counter()
    for seed in range(12):
        flights = fly(chance := random.Random(seed))
        expected = truth(flights)
        for faults, skew in (((), 0), (FAULTS[:-1], 0), (FAULTS[:-1], 0.2)):
            lines = heard(flights, chance, faults)
            for line in (line for line in lines if line["kind"] == "position"):
                line["v_east"], line["v_north"], line["v_up"] = velocity_at(flights[line["agent"]], line["time"])
            report = teamwatch.check(lossy_policy(f"{{top_speed: {SPEED}, top_climb: {CLIMB}}}", skew), lines)
            for name, rule in report.missions[0].rules.items():
                right = "violation" if expected[name] else "no_violation"
                assert rule.verdict in ((right, "unknown") if faults else (right,)), (seed, name, faults, skew)
                verdicts[name, rule.verdict, bool(faults)] += 1
    assert all(verdicts[name, "violation", True] and verdicts[name, "no_violation", False] for name in RULES), verdicts


def heading_out(start, seed, system=1, seconds=5.5):
    """At 10 m/s, until it reaches the fence after so many seconds. One packet in five is lost."""
    radio, chance, heading = Radio(system, start - 100), random.Random(seed), 0.1
    north, east = 10 * sin(heading), 10 * cos(heading)
    for now, (x, y) in (
        (start + step / 5, (100 + east * (step / 5 - seconds), north * step / 5)) for step in range(int(5 * seconds))
    ):
        place = round(y / NORTH * 1e7), round(x / EAST * 1e7), 135_000, 35_000, round(north * 100), round(east * 100)
        packets = [radio.heartbeat(now, True), radio.gps_status(now)]
        packets.append(radio.send(now, radio.link.global_position_int_encode(radio.uptime(now), *place, 0, 0)))
        yield from (packet for packet in packets if chance.random() >= 0.2)


def test_a_vehicle_heading_out_is_announced_while_it_is_inside_though_a_fifth_of_its_packets_are_lost(tmp_path):
    rules = {"heading_out": "seconds_to_leave(AREA) < 5", "fence": "not inside(AREA, lat, lon)"}
    with rig_for(tmp_path, policy_text(rules, "{top_speed: 20}", "{mav1: {}}")) as rig:
        bridge = rig.bridge("mavlink", "out", "--port", 0)
        # Only the packets from inside the fence are ever sent.
        send_udp(int(re.search(r"UDP port (\d+)", bridge.output)[1]), heading_out(time.time() - 6, seed=1), speed=20)
        alerts = wait_for(lambda: rig.service.http.get("/v1/alerts").json()["alerts"], deadline=30)
        stop(bridge)
    assert {alert["rule"] for alert in alerts} == {"heading_out"}
