"""One flight to 200 m in each format, with what autopilots do to its home, flags and topics."""

import random

import pytest
from radio import Radio, mavlink, write_tlog

import teamwatch
from teamwatch.errors import LogError, PolicyError
from teamwatch.evidence.lines import Holds
from teamwatch.readers import read
from teamwatch.telemetry.takeoff import Takeoff
from tests.robots.autopilots import write_dataflash, write_ulog
from tests.robots.bags import fix, make, write_bag
from tests.robots.support import doubts_of, lines_of, rule_on

START, GROUND = 1_780_000_000, 400.0
HEIGHTS = [0.0] * 7 + [*map(float, range(10, 201, 10)), *map(float, range(190, -1, -10))] + [0.0] * 2
ARMED, HOME_MOVES = range(3, len(HEIGHTS) - 1), 17
"""In seconds. Home is set anew at 110 m."""
BATTERY = "battery: {volts: number}"


def policy(rule="{when: position, deny: height > 120}", events="position: {height: number}", extra=""):
    text = f"version: 1\nagents: {{'*': {{count: 1}}}}\nevents: {{{events}}}\n{extra}\nrules: {{r: {rule}}}"
    return teamwatch.parse_policy(text)


def home_at(second):
    return HEIGHTS[HOME_MOVES] if second >= HOME_MOVES else 0.0


def packets(lost=(), more=lambda radio, now: ()):
    radio = Radio(1, booted=START - 10)
    for second, height in enumerate(HEIGHTS):
        now = START + second
        sent = [radio.heartbeat(now, second in ARMED), radio.gps_time(now), radio.gps_status(now)]
        sent += [radio.position(now, 47, 8, GROUND + height, height - home_at(second)), *more(radio, now)]
        yield from () if second in lost else sent


def px4_rows(receiver="vehicle_gps_position", fix_type=3, has_estimate=True, **flags):
    for second, height in enumerate(HEIGHTS):
        stamp = {"timestamp": (second + 1) * 10**6}
        report = stamp | {"time_utc_usec": (START + second) * 10**6, "fix_type": fix_type}
        report |= {"latitude": 47.0, "longitude": 8.0, "altitude_msl": GROUND + height}
        yield "vehicle_status", stamp | {"arming_state": 1 + (second in ARMED), "nav_state": 2}
        yield receiver, stamp | {"receiver": report} if receiver == "vehicle_gnss" else report
        if second in (0, HOME_MOVES):
            yield "home_position", stamp | {"alt": GROUND + height, "valid_alt": True, "manual_home": second > 0}
        if has_estimate:
            place = {"lat": 47.0, "lon": 8.0, "alt": GROUND + height, "lat_lon_valid": True, "alt_valid": True}
            yield "vehicle_global_position", {"timestamp": stamp["timestamp"] + 1} | place | flags


def ardupilot_rows():
    for second, height in enumerate(HEIGHTS):
        stamp, place = {"TimeUS": (second + 1) * 10**6}, {"Lat": 47.0, "Lng": 8.0, "Alt": GROUND + height}
        yield "GPS", stamp | {"I": 0, "Status": 3, "GMS": 1000 * (second + 1), "GWk": 2400} | place
        if second in (ARMED.start, ARMED.stop):
            yield "ARM", stamp | {"ArmState": int(second in ARMED)}
        yield "POS", stamp | place | {"RelHomeAlt": height - home_at(second)}


def tlog(path, sent):
    write_tlog(path, sent)
    return path


def fixes():
    return [("/uav/fix", second, fix(second, 47, 8, GROUND + height)) for second, height in enumerate(HEIGHTS)]


def heights_in(log):
    return [line["height"] for line in lines_of(log, policy=policy(), kind="position")]


WRITERS = {
    "a.tlog": lambda path: tlog(path, packets()),
    "a.ulg": lambda path: write_ulog(path, list(px4_rows())),
    "a.bin": lambda path: write_dataflash(path, list(ardupilot_rows())),
    "bag": lambda path: write_bag(path, fixes()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_height_alone_is_read_and_stays_above_take_off(name, tmp_path):
    log = WRITERS[name](tmp_path / name)
    assert heights_in(log) == HEIGHTS
    assert rule_on(policy(), log).incident_count == sum(height > 120 for height in HEIGHTS)
    assert rule_on(policy("{when: position, deny: height > 200}"), log).verdict == "no_violation"


def test_home_may_move_while_the_link_is_down(tmp_path):
    lost = range(HOME_MOVES - 3, HOME_MOVES + 3)
    log = tlog(tmp_path / "a.tlog", packets(lost))
    assert heights_in(log) == [height for second, height in enumerate(HEIGHTS) if second not in lost]


def test_a_corrected_altitude_is_no_climb():
    takeoff = Takeoff()
    found = [takeoff.height(s, GROUND + 2 * s + 30 * (s > 9), 2 * s, is_disarmed=False) for s in range(20)]
    assert found == list(range(0, 40, 2))


def test_a_flight_starts_where_it_is_armed_even_if_home_is_elsewhere():
    takeoff = Takeoff()
    takeoff.height(0, GROUND, -50, is_disarmed=True)
    takeoff.note_standing()
    takeoff.note_arming()
    assert [takeoff.height(s, GROUND + 5 * s, 5 * s - 50, is_disarmed=False) for s in (1, 2)] == [5, 10]


@pytest.mark.parametrize("receiver", ["vehicle_gnss", "sensor_gnss"])
@pytest.mark.parametrize("has_estimate", [True, False])
def test_px4s_newer_topics_give_the_fix_the_time_and_the_place(receiver, has_estimate, tmp_path):
    log = write_ulog(tmp_path / "a.ulg", list(px4_rows(receiver, has_estimate=has_estimate)))
    assert max(heights_in(log)) == 200
    assert lines_of(log, kind="position")[0]["time"] == pytest.approx(START, abs=0.01)


@pytest.mark.parametrize("fault", [{"alt_valid": False}, {"lat_lon_valid": False}, {"fix_type": 8}])
@pytest.mark.parametrize("limit", [120, 500])
def test_what_px4_marks_invalid_neither_accuses_nor_clears(fault, limit, tmp_path):
    log = write_ulog(tmp_path / "a.ulg", list(px4_rows(**fault)))
    assert rule_on(policy(f"{{when: position, deny: height > {limit}}}"), log).verdict == "unknown"


@pytest.mark.parametrize("name", WRITERS)
def test_mapped_telemetry_that_never_shows_is_unknown(name, tmp_path):
    mapped = policy("{when: battery, deny: volts < 15}", BATTERY, "messages: {battery: SYS_STATUS}")
    mapped_and_placed = policy(
        "{when: battery, deny: volts < 15}", f"{BATTERY}, position: {{}}", "messages: {battery: SYS_STATUS}"
    )
    log = WRITERS[name](tmp_path / name)
    assert rule_on(mapped, log).verdict == "unknown"
    assert "SYS_STATUS" in doubts_of(rule_on(mapped_and_placed, log))


@pytest.mark.parametrize(("source", "verdict"), [("FENCE_STATUS", "no_violation"), ("FENCE_STAUTS", "unknown")])
def test_an_occasional_message_may_be_absent_if_the_log_could_hold_it(source, verdict, tmp_path):
    mapped = policy(
        "{when: fence, deny: 'True'}", "fence: {}", f"messages: {{fence: {{from: {source}, occasional: true}}}}"
    )
    assert rule_on(mapped, tlog(tmp_path / "a.tlog", packets())).verdict == verdict


def test_one_of_several_sources_is_enough(tmp_path):
    def wind(radio, now):
        return [radio.send(now, mavlink.MAVLink_wind_message(0, 5, 0))]

    mapped = policy("{when: wind, deny: speed > 9}", "wind: {speed: number}", "messages: {wind: [WIND, XKF2]}")
    assert rule_on(mapped, tlog(tmp_path / "a.tlog", packets(more=wind))).verdict == "no_violation"


def test_occasional_is_true_or_false():
    with pytest.raises(PolicyError, match="true or false"):
        policy("{when: battery, deny: volts < 15}", BATTERY, "messages: {battery: {from: BAT, occasional: seldom}}")


@pytest.mark.parametrize("name", ["a.ulg", "a.bin", "bag"])
def test_a_log_with_no_camera_messages_defined_does_not_clear_a_rule_on_pictures(name, tmp_path):
    rule = rule_on(policy("{when: camera, deny: 'True'}", "camera: {}"), WRITERS[name](tmp_path / name))
    assert rule.verdict == "unknown"
    assert "nothing that gives `camera`" in doubts_of(rule)


def test_a_log_states_the_kinds_that_it_can_hold(tmp_path):
    mapped = policy(events=f"position: {{height: number}}, {BATTERY}, pay: {{}}", extra="messages: {battery: BAT}")
    [holds] = [one for one in read([str(tlog(tmp_path / "a.tlog", packets()))], None, mapped) if type(one) is Holds]
    assert holds.kinds == {"position", "mode", "arm", "disarm", "camera", "battery"}


def renamed(fields, old):
    return {
        "Zz" if key == old else key: renamed(value, old) if isinstance(value, dict) else value
        for key, value in fields.items()
    }


def verdict_on(judged_by, log):
    try:
        return rule_on(judged_by, log).verdict
    except LogError:
        return "refused"


@pytest.mark.parametrize(
    ("write", "rows"),
    [
        (write_ulog, list(px4_rows())),
        (write_ulog, list(px4_rows("vehicle_gnss", has_estimate=False))),
        (write_dataflash, list(ardupilot_rows())),
    ],
    ids=["ulog", "ulog of a receiver", "dataflash"],
)
@pytest.mark.parametrize(
    "judged_by", [policy(), policy("{when: arm, deny: 'True'}", "arm: {}")], ids=["ceiling", "arming"]
)
def test_no_renamed_message_or_field_clears_a_breach(write, rows, judged_by, tmp_path):
    log = tmp_path / "log"
    assert verdict_on(judged_by, write(log, rows)) == "violation"
    for topic, fields in dict(rows).items():
        changed = [("ZZ" if name == topic else name, row) for name, row in rows]
        assert verdict_on(judged_by, write(log, changed)) != "no_violation", topic
        for key in [*fields, *fields.get("receiver", ())]:
            changed = [(name, renamed(row, key) if name == topic else row) for name, row in rows]
            assert verdict_on(judged_by, write(log, changed)) != "no_violation", (topic, key)


@pytest.mark.parametrize("seed", range(8))
def test_no_message_under_an_unknown_id_clears_a_breach(seed, tmp_path):
    """MAVLink names a message by its id alone, and no field at all."""
    sent = list(packets())
    hidden, unknown = sent[seed % 4][1][7:10], random.Random(seed).randrange(2**20, 2**24).to_bytes(3, "little")
    log = tlog(tmp_path / "a.tlog", [(now, p[:7] + unknown + p[10:] if p[7:10] == hidden else p) for now, p in sent])
    for judged_by in (policy(), policy("{when: arm, deny: 'True'}", "arm: {}")):
        assert verdict_on(judged_by, log) != "no_violation"


@pytest.mark.parametrize(("topic", "field"), [("volts", "data"), ("voltage", "data"), ("volts", "value")])
def test_no_renamed_topic_or_field_of_a_bag_clears_a_breach(topic, field, tmp_path):
    bag = write_bag(tmp_path / "bag", [*fixes(), (f"/uav/{topic}", len(HEIGHTS) - 1, make("std_msgs/Float64", 12.0))])
    mapping = f"messages: {{battery: {{from: volts, fields: {{volts: {field}}}}}}}"
    verdict = verdict_on(policy("{when: battery, deny: volts < 15}", BATTERY, mapping), bag)
    assert verdict == ("violation" if (topic, field) == ("volts", "data") else "unknown")
