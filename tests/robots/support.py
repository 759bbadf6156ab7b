"""Policies and logs for the robots' tests."""

import teamwatch
from teamwatch.checking import check_logs
from teamwatch.evidence.lines import Record
from teamwatch.readers import read
from tests.support import ROOT, SHARED

EXAMPLES = ROOT / "examples" / "robots"
COPTER, PX4 = SHARED / "data" / "flights" / "ardupilot-copter.bin", SHARED / "data" / "flights" / "px4.ulg"
PLACE = "position: {lat: number, lon: number, alt: number, height: number}"
KINDS = f"{PLACE}, mode: {{mode: text}}, arm: {{}}, disarm: {{}}, camera: {{}}"
FIELD = (149.162, -35.365, 149.169, -35.359)


def box(west, south, east, north):
    corners = [[west, south], [east, south], [east, north], [west, north]]
    return f"geojson: {{type: Polygon, coordinates: [{corners}]}}"


def policy_text(deny="not inside(AREA, lat, lon)", when="position", area=FIELD, agents=1, events=KINDS, extra=""):
    return (
        f"version: 1\nzones: {{area: {{{box(*area)}}}}}\nagents: {{'*': {{count: {agents}}}}}\nevents: {{{events}}}\n"
        f"{extra}\nrules:\n  r:\n    when: |\n      {when}\n    deny: |\n      {deny}\n"
    )


def policy(*args, **options):
    return teamwatch.parse_policy(policy_text(*args, **options))


def report_on(policy, *paths):
    return check_logs(policy, read(list(map(str, paths)), None, policy), str(paths[0]), False, False, list_all=True)


def rule_on(policy, *paths):
    return report_on(policy, *paths).missions[0].rules["r"]


def lines_of(*paths, policy=None, kind=None):
    items = read(list(map(str, paths)), None, policy)
    return [item.data for item in items if isinstance(item, Record) and kind in (None, item.data["kind"])]


def doubts_of(rule):
    return " ".join(doubt.message for doubt in rule.doubts)
