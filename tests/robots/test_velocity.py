"""The velocity of a position, in each format."""

from statistics import median

import pytest
from radio import mavlink

from teamwatch.telemetry.mavlink import MavlinkTranslator
from tests.robots.autopilots import write_dataflash, write_ulog
from tests.robots.bags import START, fix, write_bag
from tests.robots.support import COPTER, PLACE, PX4, lines_of, policy

MOVING = policy(events=PLACE.replace("}", ", v_north: number, v_east: number, v_up: number}"))


def velocities(lines):
    return [
        tuple(None if isinstance(line[name], dict) else line[name] for name in ("v_north", "v_east", "v_up"))
        for line in lines
    ]


def of_log(path):
    return velocities(lines_of(path, policy=MOVING, kind="position"))


def test_a_bag_gives_the_mean_since_a_recent_fix_also_across_the_antimeridian(tmp_path):
    places = [(0, 0.5, 179.99995, 10), (1, 0.5001, -179.99995, 12), (9, 0.5001, -179.99995, 12)]
    bag = write_bag(tmp_path / "bag", [("/fix", one[0], fix(*one)) for one in places])
    assert of_log(bag) == [(None,) * 3, pytest.approx((11.06, 11.13, 2), abs=0.01), (None,) * 3]
    assert "v_north" not in lines_of(bag, policy=policy(), kind="position")[1]


def test_mavlink_gives_its_own_unless_the_fields_are_left_unfilled():
    translator, lines, sender = MavlinkTranslator(MOVING), [], mavlink.MAVLink(None, 1, 1)
    for second, speeds in enumerate([(150, -200, 50), (0, 0, 0)], 1):
        message = sender.global_position_int_encode(second * 1000, 10**7 + second * 1000, 10**7, 0, 0, *speeds, 0)
        message.pack(sender)
        sender.seq += 1
        lines += translator.take(message, START + second)
    assert velocities(lines) == [(1.5, -2, -0.5), pytest.approx((11.06, 0, 0), abs=0.01)]


def test_px4_gives_its_estimate_only_while_that_is_valid(tmp_path):
    rows = []
    for second in (1, 2):
        stamp = {"timestamp": second * 10**6}
        rows += [
            ("sensor_gps", {"timestamp": second * 10**6 - 2, "fix_type": 3}),
            (
                "vehicle_local_position",
                {"timestamp": second * 10**6 - 1, "vx": 1.0, "vy": 2.0, "vz": 3.0, "v_xy_valid": second == 1},
            ),
            ("vehicle_global_position", stamp | {"lat": 47.0, "lon": 8.0, "alt": 400.0}),
        ]
    assert of_log(write_ulog(tmp_path / "a.ulg", rows)) == [(1, 2, -3), (0, 0, -3)]


def test_ardupilot_gives_the_first_core_of_its_filter(tmp_path):
    stamp = {"TimeUS": 10**6}
    rows = [("GPS", stamp | {"Status": 3, "GMS": 1000, "GWk": 2400, "Lat": 47.0, "Lng": 8.0, "Alt": 400.0})]
    rows += [("XKF1", stamp | {"C": core, "VN": 1.0 + core, "VE": 2.0, "VD": 3.0}) for core in (0, 1)]
    rows += [("POS", stamp | {"Lat": 47.0, "Lng": 8.0, "Alt": 400.0})]
    assert of_log(write_dataflash(tmp_path / "a.bin", rows)) == [(1, 2, -3)]


@pytest.mark.skipif(not COPTER.exists(), reason="the real flight logs are not here")
def test_in_the_real_logs_the_velocity_agrees_with_the_track():
    lines = lines_of(COPTER, policy=MOVING, kind="position")
    spans = list(zip(lines, lines[2:], lines[4:], strict=False))
    for field, speed, metres in (("lat", "v_north", 110_950), ("lon", "v_east", 90_880), ("alt", "v_up", 1)):
        rates = [((c[field] - a[field]) * metres / (c["time"] - a["time"]), b[speed]) for a, b, c in spans]
        assert median(own / mean for mean, own in rates if abs(mean) > 0.7) == pytest.approx(1, abs=0.1)
    assert of_log(PX4)[0] == (0.047, -0.059, -0.242)
