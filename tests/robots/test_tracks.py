"""GPX files, flight apps' tables, and the drone template."""

import gzip
from importlib import resources

import pytest

import teamwatch
from teamwatch.cli import init
from teamwatch.errors import LogError
from teamwatch.readers.draft import draft_policy
from teamwatch.report.terminal import render
from tests.robots.bags import make, write_bag
from tests.robots.support import COPTER, PX4, lines_of, report_on
from tests.support import needs_shared, run

TEMPLATE = resources.files("teamwatch") / "templates" / "drone.yaml"
DRONE = teamwatch.load_policy(TEMPLATE)
NOON = 1_780_315_200
"""2026-06-01T12:00:00Z"""
CLIMB = [0, 0, 9, 18, 9, 0]
HIGH = [*range(0, 140, 10), *range(120, -1, -10)]
AIRDATA = "time(millisecond),datetime(utc),latitude,longitude,height_above_takeoff(feet)"


def point(second, height):
    return f'<trkpt lat="47" lon="8"><ele>{400 + height}</ele><time>2026-06-01T12:00:{second:02}Z</time></trkpt>\n'


def gpx(heights, start=0):
    points = "".join(point(second, height) for second, height in enumerate(heights, start))
    head = '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
    return f"{head}<trk><trkseg>\n{points}</trkseg></trk></gpx>\n"


def airdata(heights, percent=80):
    rows = (f"{n * 1000},2026-06-01 12:00:{n:02},47,8,{h / 0.3048:.1f},{percent}\n" for n, h in enumerate(heights))
    return f"{AIRDATA},battery_percent\n{''.join(rows)}"


@pytest.fixture
def log(tmp_path):
    def write(text, name="flight.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def verdicts(*paths, policy=DRONE):
    """The first letters of those of fence, ceiling, separation, reserve, lost_link and failsafe."""
    rules = report_on(policy, *paths).missions[0].rules
    return "".join(
        rules[name].verdict[0] for name in ("fence", "ceiling", "separation", "reserve", "lost_link", "failsafe")
    )


def positions(path, *names, policy=DRONE):
    lines = lines_of(path, policy=policy, kind="position")
    return [
        (round(line["time"] - NOON, 3), *(None if type(line[n]) is dict else line[n] for n in names)) for line in lines
    ]


def test_the_template_is_written_and_passes_its_examples(tmp_path):
    assert init.run([], template="drone", output=str(tmp_path / "drone.yaml")) == 0
    assert run("test", tmp_path / "drone.yaml").returncode == 0


def test_the_templates_zone_works_once_uncommented(log):
    text = TEMPLATE.read_text().replace("# zones:\n#   field", "zones:\n  field").replace("deny: distance", "# ")
    log('{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}', "field.geojson")
    policy = teamwatch.load_policy(log(text.replace("# deny: not", "deny: not"), "policy.yaml"))
    assert verdicts(log(airdata(CLIMB)), policy=policy)[0] == "v"


@needs_shared
def test_the_template_runs_unchanged_on_the_real_logs():
    assert verdicts(COPTER) == verdicts(PX4) == "nnnnun"
    tight = DRONE.text.replace("RADIUS: 500", "RADIUS: 20").replace("RESERVE: 20", "RESERVE: 80")
    assert verdicts(COPTER, policy=teamwatch.parse_policy(tight)) == "vnnvun"


def test_tracks_just_work_with_the_template(log):
    assert (
        verdicts(log(gpx(CLIMB), "a.gpx")) == verdicts(log(gzip.compress(gpx(CLIMB).encode()), "a.xml.gz")) == "nnnuuu"
    )
    assert verdicts(log(gpx(HIGH), "b.gpx")) == "nvnuuu"
    assert verdicts(log(airdata(CLIMB))) == verdicts(log(airdata(CLIMB), "a.txt")) == "nnnnuu"
    assert report_on(DRONE, log(airdata(CLIMB))).warnings == []
    assert verdicts(log(airdata(HIGH, percent=19))) == "nvnvuu"
    assert verdicts(log(gpx(CLIMB), "a.gpx"), log(gpx(CLIMB), "b.gpx"))[2] == "v"


def test_a_long_breach_is_told_with_its_extent(log):
    text = "".join(
        text for line in render(report_on(DRONE, log(gpx([0, 125, 131, 122], 0), "a.gpx"))) for text, _ in line
    )
    assert "2 more times, until 2026-06-01T12:00:03Z; over 2 s; at worst, height is 131" in text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cut.gpx", gpx(CLIMB)[:-30]),
        ("in-the-air.gpx", gpx(CLIMB[:4])),
        ("untimed.gpx", gpx(CLIMB).replace("2026-06-01T12:00:05Z", "")),
        ("no-elevation.gpx", gpx(CLIMB).replace("<ele>418</ele>", "")),
        ("paused.gpx", gpx(CLIMB).replace("</trkseg>", f"</trkseg><trkseg>{point(59, 0)}</trkseg>")),
        ("cut.csv", airdata(CLIMB)[:-9]),
        ("first-row.csv", airdata(CLIMB).replace("0,2026-06-01 12:00:00,", "")),
        ("in-the-air.csv", airdata(CLIMB[:4])),
        ("not-a-number.csv", airdata(CLIMB).replace("59.1", "n/a")),
    ],
)
def test_what_is_missing_from_a_track_is_never_clear(log, name, text):
    assert verdicts(log(text, name))[1] == "u"


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("a.gpx", '<!DOCTYPE gpx [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>\n<gpx>&b;</gpx>', "a.gpx:1: .*DOCTYPE"),
        ("a.gpx", "<gpx>" + "<a>" * 200, "nested more than 100"),
        ("a.gpx", "<kml/>", "not GPX"),
        ("a.gpx", "", "a.gpx:1: .*damaged"),
        ("a.gpx", '<?xml version="1.0" encoding="none"?><gpx/>', "encoding"),
        ("a.gpx", '<gpx><rte><rtept lat="1" lon="1"/></rte></gpx>', "holds no track"),
        ("a.gpx", gpx(CLIMB).replace("</trkseg>", f"{point(1, 0)}</trkseg>"), "a.gpx:9: .*go back"),
        ("a.csv", "latitude,longitude,altitude(m)\n47,8,30\n", "a.csv:1: it has places and no time"),
        ("a.csv", airdata(CLIMB).replace("feet", "yards"), "a.csv:1: the unit of"),
        ("a.csv", airdata(CLIMB).replace("2026-06-01", "01/06/2026"), "a.csv:2: .*day or the month"),
        ("a.csv", "time,lat,lon,height\ns,deg,deg,ft\n1,47,8,300\n", "a.csv:2: .*row of units"),
        ("a.csv", f"{AIRDATA}\n", "no row with a time"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(log, name, text, error):
    with pytest.raises(LogError, match=error):
        lines_of(log(text, name), policy=DRONE)


def test_airdata_is_timed_by_its_milliseconds_and_its_zeros_are_no_readings(log):
    path = log(
        f"{AIRDATA},altitude_above_seaLevel(feet),satellites,voltage(v),battery_percent,altitude(feet),message\n"
        "0,1970-01-01 00:00:00,47,8,0,1000,0,0,0,1000,\n"
        "200,1970-01-01 00:00:00,47,8,0,1000,9,0,0,1000,\n"
        "400,2026-06-01 12:00:00,47,8,0,1000,9,16.2,90,1000,Taking off, home is set\n"
        "600,2026-06-01 12:00:01,47,8,10,1010,9,16.1,90,1010,\n"
        "800,2026-06-01 12:00:01,47,8,10,1010,9,16.1,90,1010,\n"
    )
    assert positions(path, "alt", "height")[:3] == [(0.6, 304.8, 0), (0.8, 304.8, 0), (1, 307.848, 3.048)]
    assert [line["percent"] for line in lines_of(path, policy=DRONE, kind="battery")] == [90] * 3


@pytest.mark.parametrize(
    "table",
    [
        "latitude,longitude,altitude(m),ascent(m),time(millisecond),datetime(utc),datetime(local),remainPowerPercent\n"
        "47,8,0,0,0,2026-06-01 12:00:00.000,2026-06-01 14:00:00.000,90\n"
        "47,8,30.48,0,1000,2026-06-01 12:00:01.000,2026-06-01 14:00:01.000,90",
        "sep=,\nCUSTOM.date [local],CUSTOM.updateTime [local],OSD.latitude,OSD.longitude,OSD.height [ft]\n"
        "2026-06-01,12:00:00.00 PM,47,8,0\n2026-06-01,12:00:01.00 PM,47,8,100",
        "Date/Time (UTC)\tAircraft Latitude (Degrees)\tAircraft Longitude (Degrees)\t"
        "Aircraft Barometric Altitude (ft)\n"
        "2026-06-01 12:00:00\t47\t8\t0\n2026-06-01 12:00:01\t47\t8\t100",
        "timestamp;lat;lon;altitude_m\n1780315201;47,0;8,0;430,48\n1780315200;47,0;8,0;400",
    ],
    ids=["litchi", "phantomhelp", "dronedeploy", "an altitude of no stated datum"],
)
def test_other_apps_columns(log, table):
    assert positions(log(table), "lat", "alt", "height") == [(0, 47, None, 0), (1, 47, None, 30.48)]


def test_a_column_may_name_the_vehicles(log):
    path = log("drone,time,lat,lon,height\nx,1,47,8,0\ny,1,47,8,0\nx,2,47,8,0\n")
    assert [line["agent"] for line in lines_of(path, policy=DRONE, kind="position")] == ["x", "y", "x"]


def test_a_policy_drafted_from_a_track_loads(log):
    assert "battery" in teamwatch.parse_policy(draft_policy([str(log(airdata(CLIMB)))])).events
    assert "position" in teamwatch.parse_policy(draft_policy([str(log(gpx(CLIMB), "a.gpx"))])).events


def test_init_on_a_bag_without_gps_lists_its_topics(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/orders", 0, make("std_msgs/String", "go"))])
    with pytest.raises(LogError, match=r"no NavSatFix.* /orders \(std_msgs/msg/String\).*messages"):
        draft_policy([str(bag)])
