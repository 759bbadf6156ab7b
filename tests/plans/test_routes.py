"""What a plan's items mean, and what follows for the rules."""

import json
from math import nan

import numpy as np
import pytest
from rasterio import Affine

import teamwatch
from teamwatch.plans.check import check_plans
from teamwatch.plans.items import ARDUPILOT, PX4, Home, Item, Plan
from tests.plans.brute_force import degrees
from tests.robots.test_terrain import write_terrain

EVENTS = {
    "position": dict.fromkeys(("lat", "lon", "alt", "height", "charge"), "number"),
    "home": {"lat": "number", "lon": "number"},
    "battery": {"percent": "number"},
    "permit": {},
    "arm": {},
}
TIMING = {"speed": [4, 8], "climb": [2, 3], "start_delay": [0, 5], "return_height": 30, "level_ground": True}
BARN = [degrees(*corner)[::-1] for corner in ((40, -10), (60, -10), (60, 10), (40, 10))]
IN_BARN, TOO_HIGH = "inside(BARN, lat, lon)", "height > 120"
RETURN, LAND = (20, 2, [0] * 7), (21, 3, [0] * 7)


def takeoff(height=30, *place):
    return 22, 3, [0, 0, 0, 0, *(degrees(*place) if place else (0, 0)), height]


def go(x, y, level=30, frame=3, command=16, params=(0, 0, 0, 0)):
    return command, frame, [*params, *degrees(x, y), level]


def do(command, *params):
    return command, 2, [*params, *[0] * (7 - len(params))]


def plan(*rows, agent="a", home=(0, 0), **details):
    items = tuple(Item(n, command, frame, tuple(map(float, p))) for n, (command, frame, p) in enumerate(rows, 1))
    return Plan(agent, "", items, home and Home(*degrees(*home), 400), **{"airframe": "multirotor"} | details)


def policy_text(deny, when="position", scope="mission", **sections):
    zones = {"barn": {"geojson": {"type": "Polygon", "coordinates": [BARN]}}}
    rules = {"r": {"when": when, "deny": deny, "scope": scope}}
    return json.dumps({"version": 1, "zones": zones, "events": EVENTS, "plans": TIMING, "rules": rules} | sections)


def mission(deny, *plans, **options):
    return check_plans(teamwatch.parse_policy(policy_text(deny, **options)), plans, None).mission


def verdict(deny, *plans, **options):
    return mission(deny, *plans, **options).rules["r"].verdict


@pytest.mark.parametrize(
    ("deny", "rows", "details", "expected"),
    [
        (IN_BARN, [takeoff(), go(100, 0), LAND], {}, "violation"),
        (IN_BARN, [takeoff(), go(5000, 1249), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), go(80, 19.6), LAND], {}, "violation"),
        (IN_BARN, [takeoff(), go(80, 20.4), LAND], {}, "no_violation"),
        (IN_BARN, [takeoff(), go(0, 50), go(100, 50), go(100, 0), LAND], {}, "no_violation"),
        (IN_BARN, [takeoff(), go(0, 50), go(100, 50), go(100, 0), RETURN], {}, "violation"),
        (IN_BARN, [takeoff(), go(0, 50), RETURN], {"has_rally_points": True}, "unknown"),
        (IN_BARN, [takeoff(), go(0, 50), do(179, 1), RETURN], {}, "unknown"),
        (IN_BARN, [takeoff(), go(0, 50), RETURN, go(0, 60)], {}, "unknown"),
        (IN_BARN, [takeoff(), go(0, 50), LAND, takeoff(), go(100, -50)], {}, "violation"),
        # Jumps: the leg back to the jump's target is one that no pair of neighbours has.
        (IN_BARN, [takeoff(), go(0, 5), go(50, 50), go(100, 0), do(177, 2, 1), LAND], {}, "violation"),
        (IN_BARN, [takeoff(), go(0, 5), go(50, 50), go(100, 0), do(177, 2, 0), LAND], {}, "no_violation"),
        (IN_BARN, [takeoff(), go(0, 5), go(0, 50), do(177, 2, -1), go(50, 0)], {}, "no_violation"),
        (IN_BARN, [takeoff(), do(177, 4, 1), go(50, 0), LAND], {}, "no_violation"),
        (IN_BARN, [takeoff(), do(177, 9, 1), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), do(177, 2, -1)], {}, "no_violation"),
        (IN_BARN, [takeoff(), do(177, 2, 1e9)], {}, "unknown"),
        (IN_BARN, [takeoff(), do(600, 7), go(0, 5), go(50, 50), go(100, 0), do(601, 7, 1)], {}, "violation"),
        (IN_BARN, [takeoff(), go(0, 5), do(177, 2, 1), go(0, 9), do(177, 2, 1)], {}, "unknown"),
        (IN_BARN, [takeoff(30, 50, 0), LAND], {"autopilot": PX4}, "violation"),
        (IN_BARN, [takeoff(30, 50, 0), LAND], {"autopilot": ARDUPILOT}, "no_violation"),
        (IN_BARN, [takeoff(30, 50, 0), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), go(0, 50), LAND], {"airframe": "fixed_wing"}, "unknown"),
        (IN_BARN, [takeoff(), go(20, 0, command=18, params=(2, 0, 10, 0)), LAND], {}, "no_violation"),
        (IN_BARN, [takeoff(), go(20, 0, command=18, params=(2, 0, 25, 0)), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), go(20, 0, command=17), go(50, 0)], {}, "no_violation"),
        (IN_BARN, [takeoff(), go(0, 50, command=82), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), go(50, 0, command=82), LAND], {}, "violation"),
        (IN_BARN, [takeoff(), go(50, 0, command=195), do(206, 25), LAND], {}, "no_violation"),
        (IN_BARN, [takeoff(), do(42702), go(0, 50), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), go(0, 50, frame=1), LAND], {}, "unknown"),
        (IN_BARN, [takeoff(), go(0, 50), LAND], {"home": None}, "unknown"),
        (IN_BARN, [go(100, 0)], {"airframe": "rover"}, "violation"),
        (TOO_HIGH, [go(100, 0, 150), RETURN], {"airframe": "rover"}, "no_violation"),
        (TOO_HIGH, [takeoff(), go(0, 50), LAND], {"home": None}, "no_violation"),
        (TOO_HIGH, [takeoff(120), go(0, 50, 120), RETURN], {}, "no_violation"),
        (TOO_HIGH, [takeoff(), go(0, 50, 120.01), RETURN], {}, "violation"),
        (TOO_HIGH, [takeoff(), go(0, 50, 520, frame=0), RETURN], {}, "no_violation"),
        (TOO_HIGH, [takeoff(), go(0, 50, 521, frame=0), RETURN], {}, "violation"),
        (TOO_HIGH, [takeoff(), go(0, 50, 20, frame=10), LAND], {}, "unknown"),
        (TOO_HIGH, [takeoff(), go(0, 50, nan), LAND], {}, "no_violation"),
        (TOO_HIGH, [go(0, 50, 100), LAND], {}, "no_violation"),
        (f"{IN_BARN} and height < 25", [takeoff(), go(50, 0, 0)], {"autopilot": ARDUPILOT}, "no_violation"),
        (f"{IN_BARN} and height < 25", [takeoff(), go(50, 0, 0)], {"autopilot": PX4}, "violation"),
        (f"{IN_BARN} and height < 25", [takeoff(), go(50, 0, 0)], {}, "unknown"),
        ("distance(lat, lon, last(home.lat), last(home.lon)) > 99", [takeoff(), go(0, 100)], {}, "violation"),
        ("distance(lat, lon, last(home.lat), last(home.lon)) > 101", [takeoff(), go(0, 100)], {}, "no_violation"),
        ("height - last(position.height) > 5", [takeoff(), LAND], {}, "unknown"),
        ("time - last(arm.time) > 70", [takeoff(), go(0, 100), LAND], {}, "no_violation"),
        ("time - last(arm.time) > 70", [takeoff(), do(178, 1, 1), go(0, 100), LAND], {}, "unknown"),
        ("time - last(arm.time) > 70", [takeoff(), go(0, 100, params=(60, 0, 0, 0)), LAND], {}, "violation"),
    ],
)
def test_one_vehicle(deny, rows, details, expected):
    assert verdict(deny, plan(*rows, **details), scope="agent") == expected


def test_a_return_may_climb_unless_the_policy_says_how_far():
    rule = mission(TOO_HIGH, plan(takeoff(), go(0, 50), RETURN), plans={}).rules["r"]
    assert rule.verdict == "unknown"
    assert (
        rule.doubts[0].message
        == "item 3: the vehicle may climb before it returns; it needs `return_height` under `plans`"
    )


def test_a_loop_without_end_enters_a_zone_any_number_of_times():
    loop = plan(takeoff(), go(0, 5), go(100, 5), do(177, 2, -1))
    assert verdict("count(enter) > 50", loop, when="enter") == "unknown"
    assert verdict("count(enter) > 2", loop, when="enter") == "violation"


EAST_BOUND = plan(takeoff(), go(300, 0), go(300, 100), LAND)


@pytest.mark.parametrize(
    ("rows", "home", "settings", "expected"),
    [
        ([takeoff(), go(300, 0), go(0, 0), go(0, -100), LAND], (300, -20), TIMING, "violation"),
        ([takeoff(45), go(300, 0, 45), go(20, 0, 45), go(20, -100, 45), LAND], (300, -20), {}, "no_violation"),
        ([takeoff(), go(150, 150), LAND], (150, -150), TIMING, "unknown"),
        (
            [takeoff(), go(150, 150), LAND],
            (150, -150),
            TIMING | {"speed": 6, "climb": 2, "start_delay": 0},
            "violation",
        ),
        (
            [takeoff(), go(150, 150), LAND],
            (150, -150),
            TIMING | {"vehicles": {"b": {"start_delay": 90}}},
            "no_violation",
        ),
        ([takeoff(), LAND], (0, 0), TIMING | {"vehicles": {"b": {"start_delay": 90}}}, "unknown"),
        (
            [takeoff(), LAND],
            (0, 0),
            TIMING | {"ignore_parked": True, "vehicles": {"b": {"start_delay": 90}}},
            "no_violation",
        ),
        ([takeoff(), do(42702), go(900, 900), LAND], (900, 900), TIMING, "unknown"),
    ],
)
def test_separation_is_certain_only_at_every_speed_and_start(rows, home, settings, expected):
    other = plan(*rows, agent="b", home=home)
    assert verdict("nearest(position) < 10", EAST_BOUND, other, plans=settings) == expected


def test_a_vehicle_of_the_roster_without_a_plan_bears_on_separation_alone():
    agents = {"a": {}, "b": {}, "base": {"emits": ["permit"]}}
    rule = mission("nearest(position) < 10", EAST_BOUND, agents=agents).rules["r"]
    assert (rule.verdict, [doubt.agent for doubt in rule.doubts]) == ("unknown", ["b"])
    assert verdict(TOO_HIGH, EAST_BOUND, agents=agents) == "no_violation"


@pytest.mark.parametrize(
    ("when", "deny", "why"),
    [
        ("battery", "percent < 20", 'a plan holds no "battery" events'),
        ("position", "charge < 20", 'a plan holds no "charge"'),
        ("enter", "not seen(permit)", 'a plan holds no "permit" events'),
        ("position", "hour(time) > 20", "a plan has no date or time of day"),
        ("mission_end", "not seen(permit)", 'a plan holds no "permit" events'),
    ],
)
def test_rules_on_what_no_plan_holds_are_outside_the_verdict(when, deny, why):
    found = mission(deny, EAST_BOUND, when=when)
    assert (found.rules, found.not_applicable) == ({}, {"r": why})


def test_a_rule_that_the_plan_breaks_whatever_the_battery_is_inside_the_verdict():
    assert verdict("charge < 20 or height > 25", EAST_BOUND) == "violation"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([takeoff(100), go(400, 0, 100), go(400, 0, 100)], "no_violation"),
        ([takeoff(100), go(-300, 0, 100)], "violation"),
        ([takeoff(100), go(-300, 0, 100, frame=10)], "no_violation"),
        ([takeoff(100), go(0, 900, 100)], "unknown"),
    ],
)
def test_height_above_the_ground_along_a_leg(tmp_path, rows, expected):
    """The ground rises to the east by 1.3 m in 10 m, and is at 400 m at home."""
    slope = np.tile(np.arange(350, 470, dtype="int16"), (100, 1))
    write_terrain(tmp_path / "ground.tif", slope, transform=Affine(1e-4, 0, 7.995, 0, -1e-4, 47.005))
    (file := tmp_path / "policy.yaml").write_text(
        policy_text("above_ground(lat, lon, alt) > 120", terrain="ground.tif")
    )
    found = check_plans(teamwatch.load_policy(file), [plan(*rows, autopilot=ARDUPILOT)], None)
    assert found.mission.rules["r"].verdict == expected


def test_a_leg_across_the_antimeridian_goes_the_short_way():
    items = [Item(1, 22, 3, (0, 0, 0, 0, 0, 0, 30)), Item(2, 16, 3, (0, 0, 0, 0, 10, -179.999, 30))]
    far = Plan("a", "", tuple(items), Home(10, 179.999, 5), airframe="multirotor")
    assert verdict("distance(lat, lon, 10, 180) > 150", far) == "no_violation"
    assert verdict("distance(lat, lon, 10, 180) < 5", far) == "violation"


@pytest.mark.parametrize(
    ("deny", "rows", "as_multirotor"),
    [(IN_BARN, [takeoff(), go(0, 50), LAND], "no_violation"), (TOO_HIGH, [go(100, 0, 150), RETURN], "violation")],
    ids=["an aeroplane may cross the barn", "a rover stays on the ground"],
)
def test_no_airframe_is_presumed(deny, rows, as_multirotor):
    unnamed = plan(*rows, airframe=None)
    assert verdict(deny, unnamed) == "unknown"
    assert "add `airframe` under `plans`" in str(mission(deny, unnamed).to_dict())
    assert verdict(deny, unnamed, plans=TIMING | {"airframe": "multirotor"}) == as_multirotor


@pytest.mark.parametrize(
    ("deny", "rows", "airframe", "expected"),
    [
        ("height < -10", [takeoff(), go(0, 50), LAND], "multirotor", "unknown"),
        ("height < -10", [takeoff(), go(0, 50), RETURN], "multirotor", "no_violation"),
        ("height < -10", [takeoff(), LAND], "multirotor", "no_violation"),
        (TOO_HIGH, [takeoff(), go(0, 50), LAND], "multirotor", "no_violation"),
        ("height > 10", [go(0, 500)], "rover", "unknown"),
    ],
)
def test_the_ground_away_from_home_is_not_presumed_level(deny, rows, airframe, expected):
    route = plan(*rows, airframe=airframe)
    assert verdict(deny, route, plans=TIMING | {"level_ground": False}) == expected
    assert verdict(deny, route) == "no_violation"
