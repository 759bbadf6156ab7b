"""What the page is given to draw."""

import json
from unittest.mock import patch

import pytest

import teamwatch
from teamwatch.service.api import live_overview
from teamwatch.service.follower import Follower
from teamwatch.store import Store
from tests.console.support import data_in, page_for, rule_in
from tests.oracle.scenarios import scenario
from tests.service.support import START, Harness, marks, pay
from tests.support import log, lost, policy


def pays(*amounts):
    return [("ab"[time % 2], time, "pay", {"amount": amount}) for time, amount in enumerate(amounts)]


def running_total_in(deny, acts, **options):
    _, scene = data_in(page_for(policy("pay", deny, **options), log(*acts, end=1000)))
    running_total = rule_in(scene)["incidents"][0].get("running_total")
    return running_total and (
        running_total["start"],
        [total for _, total in running_total["totals"]],
        running_total["limit"],
        running_total["may_reach"],
    )


@pytest.mark.parametrize(
    ("deny", "acts", "expected"),
    [
        ("sum(pay.amount) > 0.3", pays(0.1, 0.2, 0.4), (0, [0.1, 0.3, 0.7], 0.3, True)),
        ("100 <= sum(pay.amount, within=1)", pays(50, 10, 30, 70), (0, [30, 100], 100, False)),
        ("not count(pay) < 3", pays(1, 1, 1), (0, [1, 2, 3], 2, True)),
        ("count(pay) > 9 or sum(pay.amount) > 5", pays(3, 3), (0, [3, 6], 5, True)),
        ("count(pay) > 102", pays(*[1] * 103), (3, list(range(4, 104)), 102, True)),
        ("sum(pay.amount) > 5", [*pays(3), lost("a", 1, "pay"), ("b", 2, "pay", {"amount": 4})], (0, [3, 7], 5, True)),
        ("sum(pay.amount) < 5", pays(3), None),
        ("amount > 2", pays(3), None),
    ],
)
def test_the_total_climbs_as_the_engine_counted(deny, acts, expected):
    assert running_total_in(deny, acts) == expected


def test_a_total_climbs_through_acts_at_one_instant():
    acts = [(agent, 1, "pay", {"amount": 3}) for agent in "ab"]
    assert running_total_in("sum(pay.amount) > 5", acts, skew=1) == (0, [3, 6], 5, True)


def test_one_grave_breach_comes_before_two_slight_ones():
    slight = "  {}: {{when: pay, deny: amount == 1, severity: low}}\n"
    rules = teamwatch.parse_policy(policy("pay", "amount == 2").text + slight.format("s") + slight.format("t"))
    lines = [line | {"mission": f"m{amount}"} for amount in (0, 1, 2) for line in log(*pays(amount))]
    assert [line["mission"] for line in data_in(page_for(rules, lines))[0]["missions"]] == ["m2", "m1", "m0"]


def test_long_texts_cannot_swell_the_file():
    acts = [("a", time, "pay", {"amount": 1, "to": "<" * 5_000}) for time in range(3_000)]
    with patch("teamwatch.console.file.MOST_BYTES", 200_000):
        html = page_for(policy("pay", "amount > 0"), log(*acts, end=3_000))
    overview, scene = data_in(html)
    assert len(html) < 300_000
    assert (overview["version"], scene["version"], scene["event_count"]) == (2, 2, 3_000)
    assert "3 of 3,000 incidents of r are listed, the earliest." in scene["left_out"]


def test_random_missions_are_drawn_with_the_verdicts_and_witnesses_of_check():
    witnessed = 0
    for case in map(scenario, range(100)):
        rules, lines, flags = teamwatch.parse_policy(case.policy.to_yaml()), list(case.log), case.recording.flags
        report = teamwatch.check(rules, lines, **flags)
        if not any(mission.event_count for mission in report.missions):
            continue
        scenes = {scene["mission"]: scene for scene in data_in(page_for(rules, lines, **flags))[1:]}
        for mission in report.missions:
            scene = scenes[mission.mission]
            named = [(scene["lanes"][lane]["agent"], kind) for lane, _, kind, *_ in scene["events"]]
            for name, rule in mission.rules.items():
                drawn = rule_in(scene, name)
                assert (drawn["verdict"], drawn["completeness"]) == (rule.verdict, rule.completeness)
                assert [[named[event] for event in one["events"]] for one in drawn["incidents"]] == [
                    [(event["agent"], event["kind"]) for event in one.events] for one in rule.incidents
                ]
                witnessed += len(rule.incidents)
    assert witnessed > 50


def test_the_follower_keeps_up_with_the_service_through_an_outage_and_the_end(tmp_path):
    harness = Harness(tmp_path)
    harness.send(pay("a", 1, 60), *marks("heartbeat", a=1, b=0, c=0))
    follower = Follower(harness.core.policy, "m", store := Store(tmp_path, may_write=False), harness.now)

    def seen():
        scene, own = json.loads(follower.scene(harness.now)), harness.mission()["rules"]
        assert {rule["name"]: rule["verdict"] for rule in scene["rules"]} == {
            name: own[name]["verdict"] for name in own
        }
        links = {lane["agent"]: lane["link"]["state"] for lane in scene["lanes"]}
        return scene["verdict"], [links[agent] for agent in "abc"], len(scene["holes"])

    assert seen() == ("no_violation", ["up", "up", "up"], 0)
    harness.wait(11)
    harness.send(*marks("heartbeat", START + 11, a=1, c=0))
    assert seen() == ("unknown", ["up", "lost", "up"], 1)
    harness.send(pay("b", 1, 60, START + 5), *marks("end", START + 12, a=1, b=1, c=0))
    harness.wait(5)
    assert "m" not in harness.core.missions.loaded
    assert seen() == ("violation", ["ended"] * 3, 0)
    store.close()
    harness.core.store.close()


def test_a_search_narrows_the_list_and_never_the_verdict(tmp_path):
    harness = Harness(tmp_path)
    assert live_overview(harness.core, "", None)["verdict"] == "unknown"
    harness.send(pay("a", 1, 200, mission="bad"), *marks("end", mission="good", a=0, b=0, c=0))
    overview = live_overview(harness.core, "GOO", ["gone"])
    assert ([line["mission"] for line in overview["missions"]], overview["verdict"]) == (["good"], "violation")
    assert live_overview(harness.core, "", ["gone"])["chosen"]["mission"] == "bad"
    harness.core.store.close()


def test_an_export_brings_its_refusals(tmp_path):
    rules = policy("pay", "sum(pay.amount) > 100")
    harness = Harness(tmp_path / "data", rules.text)
    guard = teamwatch.Guard(rules, data=tmp_path / "data")
    assert [guard.attempt(agent, "pay", amount=60).allowed for agent in "ab"] == [True, False]
    (tmp_path / "log.jsonl").write_text("\n".join(harness.export()))
    _, scene = data_in(page_for(rules, tmp_path / "log.jsonl", live=True))
    assert [(one["agent"], one["rule"], one["fields"]) for one in scene["refusals"]] == [("b", "r", '{"amount": 60}')]
    harness.core.store.close()
