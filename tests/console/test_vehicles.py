"""Vehicles' states, the map's zoom and labels, plans, and the plots."""

import json
from itertools import combinations
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from teamwatch import parse_policy
from teamwatch.console.file import check_with_page, page_of_plans
from teamwatch.console.scene import Detail
from teamwatch.evidence.lines import Record
from teamwatch.report.model import Incident, MissionReport, Report, RuleReport
from teamwatch.service.follower import Follower
from teamwatch.store import Store
from teamwatch.verdict import Completeness, Verdict
from tests.console.support import HOSTILE, choose, data_in, page_for
from tests.service.support import START, Harness
from tests.support import log, lost

TEXT = """
version: 1
clock: {silence: 10}
zones:
  fence: {geojson: {type: Polygon, coordinates: [[[10.98, 47.99], [11.02, 47.99], [11.02, 48.01], [10.98, 48.01]]]}}
agents: {a: {}, b: {}}
events:
  position: {lat: number, lon: number, height: number, v_north: optional number, v_east: optional number}
  battery: {percent: number, volts: optional number}
  mode: {mode: text}
  failsafe: {cause: text}
  upload: {route: list}
  arm: {}
  disarm: {}
rules:
  r: {when: position, deny: height > 120}
"""
POLICY, MODE = parse_policy(TEXT), "<img src=x>AUTO"
ROUTES = {"a": [(48, 11), (48.005, 11.03)], HOSTILE: [(48, 11), (47.995, 11)]}
PLACES = [("r", "a", 48.005, 11.03)]


def fix(agent, time, height=10, **more):
    """It flies north at 11.1 m/s."""
    return agent, time, "position", {"lat": round(48 + time / 1e4, 7), "lon": 11, "height": height, **more}


def planned():
    incident = Incident("r", "high", "plans", None, ["a"], [], 0, "height 150", "a", False, position="a.plan:7")
    rule = RuleReport(Verdict.VIOLATION, Completeness.SOUND, "mission", "", "high", 1, 1, [incident], 0, [])
    return MissionReport("plans", {"r": rule}, 2, 0, 0, [], item_count=4, not_applicable={"reserve": "no battery"})


def series_in(scene):
    return {scene["lanes"][one["lane"]]["agent"]: one["series"] for one in scene["vehicles"]}


def test_each_vehicles_state_follows_the_cursor_and_what_may_have_changed_is_stale(show):
    acts = [("a", 0, "arm"), ("a", 0, "mode", {"mode": MODE}), *(fix("a", time, time) for time in range(101))]
    acts += [("a", time, "battery", {"percent": 100 - time, "volts": 12}) for time in range(41)]
    acts += [("a", 90, "failsafe", {"cause": "battery"}), lost("a", 95, "disarm")]
    acts += [fix("b", time, v_north=3, v_east=4) for time in range(31)]
    page = show(page_for(POLICY, log(*sorted(acts, key=lambda act: act[1]))))
    a, b = (page.locator(f"#vehicle-states tbody tr:nth-child({row}) td") for row in (1, 2))
    state = ["a", "48.01000, 11.00000", "100 m", "≈ 11.1 m/s", MODE, "? armedstale, 100 s before"]
    expect(a).to_have_text([*state, "? 60% · 12 Vstale, 60 s before", "battery10 s before", "100 s"])
    expect(b.nth(3)).to_have_text("? 5 m/sstale, 70 s before")
    expect(page.locator("#map .stale")).to_have_text("b ? last seen")
    expect(page.locator("#plot-percent > svg")).to_have_attribute("aria-label", "Battery, %: from 60 to 100")
    page.get_by_role("slider").fill("100")
    state = ["a", "48.00200, 11.00000", "20 m", "≈ 11.1 m/s", MODE, "armed", "80% · 12 V", "not reported", "20 s"]
    expect(a).to_have_text(state)
    expect(page.locator(".stale-value, img")).to_have_count(0)
    page.locator("#plot-height > svg").click()
    assert 45 < float(a.nth(2).inner_text().removesuffix(" m")) < 55
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_the_map_holds_a_vast_fence_keeps_labels_apart_and_moves_by_mouse_and_keyboard(show):
    names = [f"surveyor-{number}" for number in range(8)]
    rules = parse_policy(TEXT.replace("{a: {}, b: {}}", "{'surveyor-*': {count: 8}}"))
    page = show(page_for(rules, log(*(fix(name, time) for time in (0, 1) for name in names), agents=names, end=1)))
    page.locator("#ground").scroll_into_view_if_needed()
    ground, fence = page.locator("#ground").bounding_box(), page.locator(".zone > path").first.bounding_box
    assert ground["y"] < fence()["y"] < fence()["y"] + fence()["height"] < ground["y"] + ground["height"]
    boxes = page.locator("#ground text").evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
    assert len(boxes) == len([*names, "fence", "scale"])
    for one, other in combinations(boxes, 2):
        apart = (a["right"] <= b["left"] or a["bottom"] <= b["top"] + 1 for a, b in ((one, other), (other, one)))
        assert any(apart)

    def vehicle():
        return [float(page.locator(".track circle").first.get_attribute(name)) for name in ("cx", "cy")]

    (x, y), width = vehicle(), fence()["width"]
    page.mouse.move(ground["x"] + x, ground["y"] + y)
    page.mouse.down()
    page.mouse.move(ground["x"] + x + 100, ground["y"] + y + 40)
    page.mouse.up()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function(f"() => document.querySelector('.zone path').getBBox().width > {1.5 * width}")
    assert vehicle() == pytest.approx([x + 100, y + 40], abs=1)
    page.keyboard.press("ArrowRight")
    assert vehicle() == pytest.approx([x + 40, y + 40], abs=1)
    page.keyboard.press("-")
    assert fence()["width"] == pytest.approx(width, abs=1)
    page.get_by_role("button", name="Tracks").click()
    expect(page.locator("#ground .tick")).to_have_text("5 m")
    page.locator("#ground").press("0")
    assert vehicle() == [x, y]


def test_a_plan_lies_beside_the_track_until_an_upload_replaces_it(show):
    uploads = [("a", 50, "upload", {"route": [[48, 11], [48, 11.01], [48.001, 11]]}), ("a", 80, "upload", {"route": 1})]
    items = [Record("", 0, line) for line in log(fix("a", 0), *uploads)]
    report, html = check_with_page(POLICY, items, "log", False, False, routes=ROUTES, places=PLACES, more=[planned()])
    assert ([one.mission for one in report.missions], report.verdict) == ([None, "plans"], "violation")
    page = show(html)
    expect(page.locator("#incident")).to_have_text("height 150Broken as planned, for a (a.plan:7).")
    choose(page, "(no name)")
    expect(page.locator("#left-out")).to_contain_text("The map lacks 1 plan")
    hue = page.locator(".track").get_attribute("class").split()[1]
    for step, corners in (("0", [2]), ("300", [3]), ("450", [])):
        page.get_by_role("slider").fill(step)
        assert [one.get_attribute("d").count("M") for one in page.locator(f".route.{hue} .corners").all()] == corners


def test_plans_alone_have_a_map_and_no_timeline(show):
    page = show(page_of_plans(POLICY, Report([planned()], ["a warning"]), ROUTES, PLACES).encode())
    expect(page.locator("#verdict h1")).to_have_text("Violation")
    expect(page.locator("#not-applicable li")).to_have_text("reserve: no battery")
    expect(page.locator(".breach.lit")).to_have_text("r: a")
    expect(page.locator(".route")).to_contain_text(["a (plan)", HOSTILE[:40]])
    expect(page.locator(".route path").first).not_to_have_css("stroke-dasharray", "none")
    expect(page.locator("#timeline, #replay, #vehicles, img")).to_have_count(0)
    cross, fence = (page.locator(f"{part} > path").first.bounding_box() for part in (".breach", ".zone"))
    assert cross["x"] > fence["x"] + fence["width"]


def test_a_plan_that_cannot_be_drawn_still_has_its_verdict():
    routes = {"a": [(float("nan"), 11), (48, 11)], "b": []}
    overview, scene = data_in(page_of_plans(POLICY, Report([planned()], []), routes, []).encode())
    assert (overview["verdict"], scene["map"], scene["left_out"][0][:20]) == ("violation", None, "The map lacks 1 plan")


def test_private_values_reach_neither_the_states_nor_the_map():
    rules = parse_policy(TEXT + "private: {fields: [lat, lon, mode, percent, route]}\n")
    acts = fix("a", 7), ("a", 8, "mode", {"mode": "SURVEY-X"}), ("a", 9, "battery", {"percent": 61.125})
    items = [Record("", 0, line) for line in log(*acts)]
    html = check_with_page(rules, items, "log", False, False, routes=ROUTES, places=PLACES, more=[planned()])[1]
    assert [text for text in (b"48.00", b"SURVEY-X", b"61.1") if text in html] == []
    assert series_in(data_in(html)[2])["a"]["height"]["points"] == [[7, 10]]


def test_thinning_keeps_a_short_climb_and_makes_nothing_stale():
    acts = [fix("a", time, 119 if time == 437 else 10) for time in range(1000)]
    acts += [("a", 999, "mode", {"mode": f"M{number}"}) for number in range(30)]
    with patch("teamwatch.console.scene.DETAILS", [Detail(100, 1, 1, 2)]):
        _, scene = data_in(page_for(POLICY, log(*acts, end=999)))
    height = series_in(scene)["a"]["height"]
    assert ([437, 119] in height["points"], len(height["points"]) < 200) == (True, True)
    assert len(series_in(scene)["a"]["mode"]["points"]) == 30
    assert height["stale"] == [[1004, None]]


def test_of_several_batteries_the_emptiest_is_shown():
    rules = parse_policy(TEXT.replace("{percent: number,", "{id: number, percent: number,"))
    readings = (1, 0, 50, 24), (1, 1, 90, 12), (2, 1, 80, 11), (3, 1, 40, 10)
    acts = [("a", at, "battery", {"id": id, "percent": percent, "volts": volts}) for at, id, percent, volts in readings]
    series = series_in(data_in(page_for(rules, log(*acts)))[1])["a"]
    assert series["percent"]["points"] == [[1, 50], [2, 50], [3, 40]]
    assert series["volts"]["points"] == [[1, 24], [2, 24], [3, 10]]


def test_a_state_that_could_never_change_back_is_not_shown():
    rules = parse_policy(TEXT.replace("  disarm: {}\n", ""))
    _, scene = data_in(page_for(rules, log(("a", 0, "arm"), fix("a", 1))))
    assert series_in(scene)["a"].keys() == {"place", "height"}


def test_live_only_the_silent_vehicle_is_stale_and_an_upload_is_its_plan(tmp_path):
    harness = Harness(tmp_path, TEXT + "  done: {when: mission_end, deny: count(position) < 99}\n")

    def send(agent, seq, time, kind, fields):
        harness.send({"mission": "m", "agent": agent, "seq": seq, "time": START + time, "kind": kind, **fields})

    for agent in "ab":
        send(agent, 1, *fix(agent, 0)[1:])
    harness.wait(12)
    send("a", 2, 11, "upload", {"route": [[48, 11], [48.001, 11]]})
    send("a", 3, *fix("a", 11.5)[1:])
    follower = Follower(harness.core.policy, "m", store := Store(tmp_path, may_write=False), harness.now)
    scene = json.loads(follower.scene(harness.now))
    stale_since = {agent: series["place"]["stale"][-1][0] for agent, series in series_in(scene).items()}
    assert stale_since["b"] == START < scene["axis"]["end"] < stale_since["a"]
    assert scene["map"]["routes"] == [{"lane": 0, "since": START + 11, "points": [[11, 48], [11, 48.001]]}]
    store.close()
    harness.core.store.close()
