"""The built-in kinds `battery`, `home` and `failsafe`, and link outages, in each format."""

import struct
from types import SimpleNamespace

import pytest
from radio import Radio, mavlink, write_tlog

import teamwatch
from teamwatch.bridges.ros_types import RosTypes
from teamwatch.telemetry.ros import BATTERY_STATE, HOME_POSITION, STATE, RosTranslator
from tests.robots.autopilots import write_dataflash, write_ulog
from tests.robots.bags import fix, write_bag
from tests.robots.support import COPTER, PX4, doubts_of, lines_of, rule_on
from tests.support import needs_shared

START = 1_780_000_000
EVENTS = (
    "position: {height: number}, battery: {percent: number, volts: number, id: number}, "
    "home: {lat: number, lon: number, alt: number}, failsafe: {cause: text}"
)
LOST = "{when: link_lost, deny: true}"


def policy(rule=LOST, events=EVENTS, extra="agents: {'*': {count: 1}}"):
    return teamwatch.parse_policy(f"version: 1\nevents: {{{events}}}\n{extra}\nrules: {{r: {rule}}}")


def values(lines, kind, *names):
    """With None for an unknown value."""
    found = ([line[name] for name in names] for line in lines if line["kind"] == kind)
    return [tuple(None if isinstance(value, dict) else value for value in one) for one in found]


def outages(path, policy):
    lines = lines_of(path, policy=policy)
    return [(line["kind"], round(line["time"] - START)) for line in lines if line["kind"].startswith("link_")]


def tlog(path, seconds=5, more=lambda link, second: (), state=lambda second: 4, lost=(), armed=True):
    radio, station, packets = Radio(1, booted=START - 10), Radio(255, booted=0), []
    for second in range(seconds):
        now, link = START + second, radio.link
        sent = [radio.send(now, message) for message in more(link, second)]
        sent.append(radio.send(now, link.heartbeat_encode(2, 3, 1 + 128 * armed, 5, state(second))))
        sent += [radio.gps_time(now), radio.position(now, 47, 8, 400, 0)]
        packets += [] if second in lost else sent
        packets.append(station.send(now, link.heartbeat_encode(mavlink.MAV_TYPE_GCS, 8, 0, 0, 0)))
    write_tlog(path, packets)
    return path


def system_status(link, millivolts, percent):
    return link.sys_status_encode(0, 0, 0, 0, millivolts, -1, percent, 0, 0, 0, 0, 0, 0)


def test_mavlink_gives_each_kind_and_what_the_autopilot_does_not_know_is_unknown(tmp_path):
    def more(link, second):
        yield system_status(link, *[(12_600, 80), (65_535, -1), (0, 100), (1, 1), (1, 1), (1, 1)][second])
        if second == 2:
            yield link.battery_status_encode(0, 0, 0, 0, [4000] * 3 + [65_535] * 7, -1, -1, -1, 75)
            yield link.statustext_encode(4, b"Radio Failsafe - Continuing Auto Mode")
        if second > 2:
            yield link.home_position_encode(470_000_000, 80_000_000, 400_000, 0, 0, 0, [1, 0, 0, 0], 0, 0, 0)
        if second == 5:
            yield link.fence_status_encode(1, 1, 1, 0)

    path = tlog(tmp_path / "a.tlog", 6, more, state=lambda second: 5 if second in (2, 3, 5) else 4)
    lines = lines_of(path, policy=policy())
    assert values(lines, "battery", "percent", "volts") == [(80, 12.6), (None, None), (None, None), (75, 12)]
    assert values(lines, "home", "lat", "lon", "alt") == [(47, 8, 400)]
    assert values(lines, "failsafe", "cause") == [("radio",), ("fence",), (None,)]
    low = rule_on(policy("{when: battery, deny: percent < 20}"), path)
    assert (low.verdict, "does not give its charge" in doubts_of(low)) == ("unknown", True)
    # Its home was not told for the first three seconds, so may have been anywhere.
    assert rule_on(policy("{when: position, deny: last(home.lat) > 48}"), path).verdict == "unknown"


@pytest.mark.parametrize(
    ("kind", "of_tlog"), [("battery", "unknown"), ("home", "unknown"), ("failsafe", "no_violation")]
)
def test_a_log_that_could_not_have_held_a_kind_leaves_its_rules_unknown(tmp_path, kind, of_tlog):
    rules = policy(f"{{when: {kind}, deny: true}}")
    assert rule_on(rules, tlog(tmp_path / "a.tlog")).verdict == of_tlog
    bag = write_bag(tmp_path / "bag", [("/fix", second, fix(second, 47, 8, 400)) for second in range(3)])
    assert rule_on(rules, bag).verdict == "unknown"
    assert rule_on(rules, dataflash(tmp_path / "plane.bin", {}, [])).verdict == "unknown"


def test_a_policy_keeps_a_kind_that_it_maps_or_gives_fields_of_its_own(tmp_path):
    path = tlog(tmp_path / "a.tlog", 1, lambda link, _: [system_status(link, 12_600, 80)])
    mapped = policy(
        events="battery: {volts: number}",
        extra="messages: {battery: {from: SYS_STATUS, fields: {volts: voltage_battery}}}",
    )
    assert values(lines_of(path, policy=mapped), "battery", "volts") == [(12_600,)]
    assert lines_of(path, policy=policy(events="battery: {level: number}"), kind="battery") == []


def test_ros_gives_each_kind():
    translator = RosTranslator(policy(extra="vehicles: {robot: {geoid: 50}}"))
    place = SimpleNamespace(latitude=47.0, longitude=8.0, altitude=450.0)
    messages = [
        (BATTERY_STATE, {"present": True, "percentage": 0.5, "voltage": 12.0}),
        (BATTERY_STATE, {"present": True, "percentage": -0.01, "voltage": float("nan")}),
        (BATTERY_STATE, {"present": False, "percentage": 0.0, "voltage": 0.0}),
        (HOME_POSITION, {"geo": place}),
        *[(STATE, {"connected": True, "armed": armed, "mode": "RTL", "system_status": 5}) for armed in (0, 1, 1)],
    ]
    lines = [line for type_, one in messages for line in translator.take("/x", type_, SimpleNamespace(**one), 1)]
    assert values(lines, "battery", "percent", "volts") == [(50, 12), (None, None), (None, None)]
    assert (values(lines, "home", "alt"), values(lines, "failsafe", "cause")) == ([(400,)], [(None,)])
    assert not RosTranslator(policy(events="position: {}")).wants("/battery", BATTERY_STATE)


def test_the_ros_bridge_decodes_the_home_of_mavros_with_no_install():
    types = RosTypes([])
    types.for_dds(HOME_POSITION)
    packet = b"\0\1\0\0" + struct.pack("<iII4x13d", 1, 0, 1, 47, 8, 450, *[0] * 10)
    assert types.decode(HOME_POSITION, packet).geo.altitude == 450


def dataflash(path, parameters, rows, seconds=3):
    """`rows` are each a second, a message's name and its fields."""
    fixed = {"Status": 3, "GWk": 2421, "Lat": 47.0, "Lng": 8.0, "Alt": 400.0}
    rows = [*((second, "GPS", fixed | {"GMS": 1000 * second + 1}) for second in range(seconds)), *rows]
    rows.sort(key=lambda row: row[0])
    write_dataflash(path, [(name, {"TimeUS": 10**6 * (second + 1), **fields}) for second, name, fields in rows])
    head = b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", 99, 23, b"PARM", b"Nf", b"Name,Value")
    head += b"".join(b"\xa3\x95\x63" + struct.pack("<16sf", name.encode(), n) for name, n in parameters.items())
    data = path.read_bytes()
    path.write_bytes(data[:89] + head + data[89:])
    return path


def test_copter_gives_each_kind_and_its_own_record_of_the_link(tmp_path):
    rows = [(1, "BAT", {"Inst": n, "Volt": 12.0, "CurrTot": 5.0, "RemPct": left}) for n, left in enumerate((40, 255))]
    rows += [(1, "ORGN", {"Type": n, "Lat": 46.0 + n, "Lng": 8.0, "Alt": 400.0}) for n in (0, 1)]
    errors = [(1, 16, 2), (6, 8, 1), (7, 8, 0), (15, 8, 1), (25, 8, 0)]
    rows += [(second, "ERR", {"Subsys": part, "ECode": code}) for second, part, code in errors]
    parameters = {"FS_THR_VALUE": 975, "FS_GCS_ENABLE": 1, "FS_GCS_TIMEOUT": 5}
    lines = lines_of(dataflash(tmp_path / "a.bin", parameters, rows, 30), policy=policy())
    assert values(lines, "battery", "id", "percent") == [(0, 40), (1, None)]
    assert (values(lines, "home", "lat"), values(lines, "failsafe", "cause")) == ([(47,)], [("ground_station",)] * 2)
    # The first silence lasted 6 s, and the second began at 10 s.
    start = min(line["time"] for line in lines if "time" in line)
    links = [(line["kind"], round(line["time"] - start)) for line in lines if "who" in line]
    assert links == [("link_lost", 20), ("link_restored", 25)]
    unwatched = dataflash(tmp_path / "b.bin", parameters | {"FS_GCS_ENABLE": 0}, rows[:5])
    assert "FS_GCS_ENABLE" in doubts_of(rule_on(policy(), unwatched))


def px4(path, lost=(), count=lambda second: 0, failsafe=(), timeout=10):
    rows = []
    for second in range(30):
        stamp = {"timestamp": (second + 1) * 10**6}
        place = {"time_utc_usec": (START + second) * 10**6, "fix_type": 3, "lat": 47 * 10**7, "lon": 1, "alt": 0}
        link = {"gcs_connection_lost": second in lost, "gcs_connection_lost_counter": count(second)}
        rows += [
            ("sensor_gps", stamp | place),
            ("failsafe_flags", {"timestamp": stamp["timestamp"] - 1, "battery_warning": int(second in failsafe)}),
            ("vehicle_status", stamp | {"arming_state": 2, "nav_state": 2, "failsafe": second in failsafe} | link),
            ("battery_status", stamp | {"connected": second < 2, "remaining": 0.5 - 1.5 * second, "voltage_v": 12.0}),
            ("home_position", stamp | {"lat": 47.0, "lon": 8.0, "alt": 0.0, "valid_alt": False}),
        ]
    data, key = write_ulog(path, rows).read_bytes(), b"int32_t COM_DL_LOSS_T"
    parameter = struct.pack("<HBB", len(key) + 5, ord("P"), len(key)) + key + struct.pack("<i", timeout)
    path.write_bytes(data[:16] + parameter + data[16:])
    return path


def test_px4_gives_each_kind_and_its_own_record_of_the_link(tmp_path):
    lines = lines_of(px4(tmp_path / "a.ulg", failsafe=(3, 4)), policy=policy())
    assert values(lines, "battery", "percent") == [(50,), (None,)]
    assert (values(lines, "home", "lat", "alt"), values(lines, "failsafe", "cause")) == ([(47, None)], [("battery",)])
    cut_off = px4(tmp_path / "b.ulg", range(15, 20), lambda second: int(second >= 15))
    assert outages(cut_off, policy()) == [("link_lost", 15), ("link_restored", 20)]


@pytest.mark.parametrize(
    ("flight", "verdict"),
    [
        ({}, "no_violation"),
        ({"lost": range(30)}, "no_violation"),  # It never heard a ground station.
        ({"lost": range(5), "count": lambda _: 1}, "violation"),
        ({"count": lambda second: int(second > 9)}, "unknown"),
        ({"timeout": 20}, "unknown"),
    ],
)
def test_px4_clears_the_link_only_if_it_would_have_noticed(tmp_path, flight, verdict):
    assert rule_on(policy(), px4(tmp_path / "a.ulg", **flight)).verdict == verdict


@pytest.mark.parametrize(
    ("flight", "expected"),
    [
        ({"lost": range(3, 12)}, []),
        ({"lost": range(3, 14)}, [("link_lost", 12), ("link_restored", 14)]),
        ({"lost": range(3, 20)}, [("link_lost", 12)]),
        ({"lost": range(3, 20), "armed": False}, []),
    ],
)
def test_a_tlog_shows_each_silence_longer_than_the_policys(tmp_path, flight, expected):
    path = tlog(tmp_path / "a.tlog", 20, **flight)
    assert outages(path, policy()) == expected
    assert rule_on(policy(), path).verdict == ("violation" if expected else "no_violation")


def test_the_link_is_unknown_where_a_log_is_damaged_or_lacking(tmp_path):
    whole = tlog(tmp_path / "a.tlog", 20)
    data = whole.read_bytes()
    (damaged := tmp_path / "b.tlog").write_bytes(data[:300] + b"\x55" * (len(data) - 600) + data[-300:])
    assert "corrupt" in doubts_of(rule_on(policy(), damaged))
    assert "has no log" in doubts_of(rule_on(policy(extra="agents: [mav1, mav2]"), whole))
    assert rule_on(policy(extra=""), whole).verdict == "unknown"
    (events := tmp_path / "c.jsonl").write_text('{"agent": "base", "kind": "end", "seq": 0, "time": 1}')
    assert rule_on(policy(), whole, events).verdict == "unknown"


@needs_shared
def test_the_real_logs():
    copter, vtol = lines_of(COPTER, policy=policy()), lines_of(PX4, policy=policy())
    assert values(copter, "battery", "percent", "volts")[0] == (91.9, 16.54)
    assert values(copter, "home", "lat", "lon", "alt") == [(-35.3623734, 149.1658478, 588.92)]
    assert values(vtol, "battery", "id", "percent", "volts")[:2] == [(0, 74, 23.349), (1, 100, 49.745)]
    assert values(copter + vtol, "failsafe") == []
