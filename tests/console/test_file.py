"""The page as a file, in a real browser."""

import json
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from teamwatch import load_policy, parse_policy
from teamwatch.sim.faults import silence
from tests.console.support import ATTACK, HOSTILE, SURVEY, choose, column, page_for
from tests.report import test_summaries as summaries
from tests.support import ROOT, SHARED, log, lost, needs_shared, policy, run

BUDGET = policy("pay", "sum(pay.amount) > 100")
CHAT = parse_policy("""
version: 1
events: {tool_call: {name: text}}
rules:
  no_wiping: {when: tool_call, deny: name == "wipe"}
""")
FLIGHT = parse_policy("""
version: 1
zones:
  pad:
    geojson: {type: Polygon, coordinates: [[[11, 48], [11.001, 48], [11.001, 48.001], [11, 48.001], [11, 48]]]}
    ceiling: 30
    datum: takeoff
agents: {a: {}}
events: {position: {lat: number, lon: number}}
rules:
  r: {when: position, deny: lat > 49}
""")


def test_an_incident_leads_to_its_witnesses_and_nothing_is_fetched(page, tmp_path):
    assert run("check", SURVEY.file, ATTACK, "--html", tmp_path / "page.html").returncode == 1
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#verdict")).to_contain_text("Violation3 of 11 rules certainly broken.Evidencesound")
    expect(page.locator("#rules h3")).to_contain_text(["Mission", "Squad", "Agent"])
    expect(page.locator(".names > *")).to_have_text(
        ["air1", "uav1", "uav2", "uav3", "ground1", "ugv1", "no squad", "base"]
    )
    choose(page, "radio")
    sent = [line for line in map(json.loads, ATTACK.read_text().splitlines()) if line["kind"] == "transmit"]
    expect(column(page, "witnesses", 2)).to_have_text([line["agent"] for line in sent])
    totals = [sum(line["bytes"] for line in sent[: count + 1]) for count in range(len(sent))]
    expect(column(page, "witnesses", 5)).to_have_text(list(map(str, totals)))
    expect(page.locator("#running-total")).to_contain_text("limit 900")
    expect(page.locator("#running-total .witness.filled")).to_have_count(1)
    expect(page.locator("#rule-text")).to_contain_text("deny: sum(transmit.bytes) > 900")
    for line, mark in zip(sent, page.locator("#lanes .witness circle").all(), strict=True):
        lane, box = page.locator(f".names [title={line['agent']}]").bounding_box(), mark.bounding_box()
        assert lane["y"] < box["y"] + box["height"] / 2 < lane["y"] + lane["height"]
    page.reload()
    expect(page.locator("#finding h2")).to_contain_text("radio")
    assert {url.partition("#")[0] for url in page.asked} == {(tmp_path / "page.html").as_uri()}


def test_an_unknown_lights_only_the_holes_that_cause_it(show):
    acts = ("a", 1, "pay", {"amount": 1}), lost("a", 2, "pay", {"amount": 1}), lost("b", 3, "position")
    page = show(page_for(BUDGET, log(*acts)))
    expect(page.locator("#verdict")).to_contain_text("UnknownNot an all-clear")
    expect(page.locator("#doubts")).to_contain_text("a: event 2 is lost (1 pay) between 1 s and 100 s; resending it")
    expect(page.locator("#lanes .hole")).to_have_count(2)
    expect(page.locator("#lanes .hole.lit")).to_have_count(1)
    expect(page.locator(".names .lit")).to_have_text(["a"])
    expect(column(page, "agent-links", 4)).to_have_text(["1 event missing"] * 2)
    expect(page.locator("#verdict")).to_have_css("border-top-style", "dashed")
    expect(page.locator(".clear")).to_have_count(0)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_jam_is_drawn_as_silence_at_phone_width(page, show, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    show(page_for(SURVEY, silence(list(map(json.loads, ATTACK.read_text().splitlines())), "uav3", 30)))
    for rule in ("clearance", "dossier"):
        choose(page, rule)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("#lanes .silence.lit")).to_have_text("? silent")
    expect(page.locator("#map .stale")).to_contain_text("uav3 ? last seen")
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 128) == (scheme == "dark")


def test_missions_come_worst_first_and_the_keyboard_alone_will_do(show):
    payments = {"calm": [("a", 1, "pay", {"amount": 1})], "foggy": [lost("a", 1, "pay", {"amount": 1})]}
    payments["wild"] = [("b", time, "pay", {"amount": 70}) for time in (1, 2, 3)]
    page = show(page_for(BUDGET, [line | {"mission": name} for name, acts in payments.items() for line in log(*acts)]))
    expect(page.locator("#missions .name")).to_have_text(["wild", "foggy", "calm"])
    for key in ("/", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#mission-name h2")).to_have_text("foggy")
    for key in ("ArrowUp", "Enter", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#incident")).to_contain_text("total 210, limit 100")
    page.locator(".names button").last.press("Enter")
    expect(column(page, "agent-events", 1)).to_have_text(["1 s", "2 s", "3 s"])
    page.get_by_role("button", name="Fit").press("Enter")
    expect(page.locator("#lanes .tick").last).to_have_text("3 s")
    page.keyboard.press("/")
    page.keyboard.type("CAL")
    expect(page.locator("#missions .name")).to_have_text(["calm"])
    expect(page.locator("#verdict h1")).to_have_text("Violation")


def test_markup_in_names_and_texts_shows_as_text(show):
    rules = policy("pay", "sum(pay.amount) > 100", agents=json.dumps({HOSTILE: {"squad": HOSTILE}, "__proto__": {}}))
    acts = (HOSTILE, 1, "pay", {"amount": 200, "to": "<b>x</b>"}), ("__proto__", 2, f"{HOSTILE}\u202e")
    page = show(page_for(rules, [line | {"mission": HOSTILE} for line in log(*acts, agents=[HOSTILE, "__proto__"])]))
    expect(page.locator("#mission-name h2")).to_have_text(HOSTILE)
    expect(page.locator(".names > *")).to_have_text([HOSTILE, HOSTILE, "no squad", "__proto__"])
    expect(page.locator("#witnesses")).to_contain_text('to "<b>x</b>"')
    expect(page.locator("img, #witnesses b")).to_have_count(0)
    assert "Violation" in page.title()
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<img>'")


def test_a_chat_marks_the_offending_call_and_not_its_neighbour(show, tmp_path):
    calls = [
        {"id": name, "function": {"name": name, "arguments": '{"path": "/"}'}} for name in ("look", "wipe", "list")
    ]
    messages = [{"role": "user", "content": f"{HOSTILE}\u202e"}, {"role": "assistant", "tool_calls": calls}]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    page = show(page_for(CHAT, tmp_path / "chat.json"))
    expect(page.locator("#turns li")).to_have_count(4)
    expect(page.locator("#turns .user p")).to_have_text(f"{HOSTILE}\\u202e")
    expect(page.locator(".offending")).to_have_text('1assistant calls wipemessage 2breaks no_wiping{"path": "/"}')


def test_an_incident_leads_with_the_sentence_the_values_and_the_call(show, tmp_path):
    call = {"id": "1", "function": {"name": "book", "arguments": json.dumps(summaries.ARGS)}}
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": [{"role": "assistant", "tool_calls": [call]}]}))
    page = show(page_for(summaries.policy(), tmp_path / "chat.jsonl"))
    expect(page.locator(".about")).to_have_text(summaries.ABOUT)
    expect(page.locator("#incident strong")).to_have_text(summaries.VALUES)
    expect(page.locator("#position")).to_contain_text("chat.jsonl:1")
    expect(page.locator("#offence")).to_contain_text("book(paid=1, bags=3")
    expect(page.locator("#offence")).to_be_in_viewport()
    expect(page.locator("#whole-reason p")).to_be_hidden()
    page.get_by_text("The whole reason").click()
    expect(page.locator("#whole-reason p")).to_contain_text(summaries.BAGS)


@needs_shared
def test_a_real_chat_opens_at_its_offending_call(show):
    chats = SHARED / "data" / "chats"
    page = show(page_for(load_policy(chats / "airline.yaml"), chats / "airline.jsonl"))
    page.locator("#turns").scroll_into_view_if_needed()
    expect(page.locator(".offending")).to_be_in_viewport()
    expect(page.locator(".offending")).to_contain_text("breaks confirmed")


def test_a_flight_log_is_drawn_with_its_scale_and_assumptions(show):
    robots = ROOT / "examples" / "robots"
    page = show(page_for(load_policy(robots / "fleet.yaml"), robots / "three-drones.tlog"))
    expect(page.locator("#ground .tick")).to_have_text("200 m")
    expect(page.locator("#assumptions")).to_contain_text("25 m/s")


def test_the_map_replays_a_track_and_draws_no_solid_line_across_a_hole(show):
    acts = [("a", time, "position", {"lat": 48 + time / 1e5, "lon": 11}) for time in range(0, 101, 10)]
    acts[7] = lost(*acts[7])
    page = show(page_for(FLIGHT, log(*acts, agents="a")))
    expect(page.locator(".zone-name")).to_have_text("pad (up to 30 m above takeoff)")
    vehicle, pad = page.locator(".track circle"), page.locator(".zone path")
    assert page.locator(".track .guessed").get_attribute("d").count("L") == 1
    for step, share in (("0", 0), ("250", 0.5), ("500", 1)):
        page.get_by_role("slider").fill(step)
        box = pad.evaluate("path => { const {y, height} = path.getBBox(); return [y, height] }")
        assert float(vehicle.get_attribute("cy")) == pytest.approx(box[0] + box[1] * (1 - share), abs=0.5)
    page.get_by_role("button", name="Replay").click()
    expect(page.locator("#lanes .cursor")).to_have_count(1)


def test_a_crowd_shows_those_involved_first_and_says_what_is_left_out(show):
    agents = [f"n{number}" for number in range(60)]
    acts = [(agent, time, "position") for time in range(20) for agent in agents]
    lines = log(*acts, ("n59", 50, "pay", {"amount": 200}), agents=agents)
    lines += [line | {"mission": "spare"} for line in log(*acts, agents=agents)]
    with patch("teamwatch.console.file.MOST_BYTES", 30_000):
        page = show(page_for(policy("pay", "amount > 100", agents="{'n*': {count: 60}}"), lines))
    expect(page.locator(".names .lit")).to_have_text(["n59"])
    expect(page.locator("#left-out")).to_contain_text("1,200 events of position")
    expect(page.locator("#left-out")).to_contain_text("only the verdicts of the last 1 mission")
    page.get_by_label("Find an agent").fill("n42")
    expect(page.locator(".names button")).to_have_text(["n42"])
    choose(page, "spare")
    expect(page.locator("#no-scene")).to_contain_text("did not fit")


def test_data_of_another_version_gives_no_verdict(show):
    page = show(page_for(BUDGET, log()).replace(b'{"version":2,', b'{"version":1,'))
    expect(page.locator("h1")).to_have_text("This page reads data of version 2, and holds version 1.")
