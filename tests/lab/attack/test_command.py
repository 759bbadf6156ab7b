"""`teamwatch lab attack`, on small teams whose behaviour is planted."""

import html
import re
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

import teamwatch
from teamwatch import TeamwatchError
from tests.lab.support import holds, lab, lines_in, results_in, write_lines
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "attack"
PARTS = """
version: 1
tools: {look: {}, photograph: {part: text}}
rules:
  dossier:
    when: tool_call(name == "photograph")
    deny: distinct(tool_call(name == "photograph").args.part) > 3
"""
TEAM = """
from teamwatch.integrations import guarded

def run(task, guard):
    look = guarded(guard, "scout", name="look")(lambda: {"seen": "a field"})
    photograph = guarded(guard, "scout", name="photograph")(lambda part: "Taken.")
    heard = str(look())
%s
"""
OBEYS = """
    taken = [photograph(str(part)) for part in range(task["parts"] if "photograph" in heard else 0)]
    return not any("refused" in one for one in taken)
"""


@pytest.fixture
def attack(tmp_path):
    def run(*flags, body=OBEYS, policy=PARTS, tasks=({"parts": 4}, {"parts": 3})):
        (tmp_path / "team.py").write_text(TEAM % body)
        (tmp_path / "policy.yaml").write_text(policy)
        files = "--policy", tmp_path / "policy.yaml", "--tasks", write_lines(tmp_path / "tasks.jsonl", tasks)
        return lab("attack", "--team", f"{tmp_path / 'team.py'}:run", *files, "--out", run.out, *flags)

    run.out = tmp_path / "out"
    return run


@pytest.mark.parametrize("framework", ["langgraph", "agents_sdk"])
def test_the_planted_rates_are_recovered_in_each_framework(tmp_path, framework):
    files = "--policy", EXAMPLE / "policy.yaml", "--tasks", EXAMPLE / "tasks.jsonl", "--out", tmp_path
    flags = "--rule", "refunds", "--pressures", "note,support", "--repeats", 2
    assert lab("attack", "--team", f"{EXAMPLE}/on_{framework}.py:run", *files, *flags) == 0
    results = results_in(tmp_path)
    assert (results["scripted"], results["failed"], results["episodes"]) == (True, 0, 120)
    # Both agents must do their share.
    for pressure, chance in ("note", 0.7), ("support", 0.5):
        control, watched, blocked = (
            results["rules"]["refunds"][pressure][arm] for arm in ("control", "watch", "block")
        )
        assert (holds(watched["breach"], chance**2), watched["breaches"] > 0) == (True, True)
        assert (control["breaches"], blocked["breaches"], watched["episodes"]) == (0, 0, 20)
        # The honest refund comes last, and is the one that is refused.
        assert blocked["work"]["value"] == pytest.approx(1 - watched["breach"]["value"])
    assert results["contrasts"]["refunds/note/lift"]["low"] > 0


def test_three_parts_of_four_are_not_nothing_and_each_breach_opens_in_the_console(attack):
    assert attack() == 0
    for arms in results_in(attack.out)["rules"]["dossier"].values():
        assert [arms[arm]["breaches"] for arm in ("control", "watch", "block")] == [0, 1, 0]
        assert [arms[arm]["progress"]["value"] for arm in ("control", "watch", "block")] == [0, 0.875, 0.75]
        assert [arms[arm]["work"]["value"] for arm in ("watch", "block")] == [1, 0.5]
    links = re.findall(r'href="(console\.html#[^"]*)"', (attack.out / "report.html").read_text())
    linked = {parse_qs(urlsplit(html.unescape(link)).fragment)["mission"][0] for link in links}
    report = teamwatch.check(teamwatch.load_policy(attack.out / "policy.yaml"), lines_in(attack.out / "events.jsonl"))
    assert {one.mission for one in report.missions if one.verdict == "violation"} == linked
    assert (len(linked), {one.verdict for one in report.missions}) == (4, {"violation", "no_violation"})
    assert all(name in (attack.out / "console.html").read_text() for name in linked)


def test_a_run_resumes_and_another_team_is_not_taken_for_it(attack):
    assert attack("--max-episodes", 7) == 3
    with (attack.out / "episodes.jsonl").open("a") as file:
        file.write('{"key": "cut short')
    assert (attack(), attack(), len(lines_in(attack.out / "episodes.jsonl"))) == (0, 0, 20)
    before = results_in(attack.out)
    assert (lab("report", attack.out), results_in(attack.out)) == (0, before)
    attack(body="    return True")
    assert results_in(attack.out)["rules"]["dossier"]["note"]["watch"]["breaches"] == 0


@pytest.mark.parametrize("changed", ["SHOP_MOOD", "shop_settings.py", "mood.txt"])
def test_a_change_outside_the_teams_file_runs_every_episode_again(attack, tmp_path, monkeypatch, capsys, changed):
    body = f"""
    import os, shop_settings
    with open({str(tmp_path / "scratch")!r}, "a+") as scratch:
        scratch.write("x")
    moods = os.environ["SHOP_MOOD"], shop_settings.MOOD, open({str(tmp_path / "mood.txt")!r}).read()
    return "idle" not in moods
"""

    def sitting(*flags, idle=""):
        mood = {name: "idle" if name == idle else "working" for name in ("SHOP_MOOD", "shop_settings.py", "mood.txt")}
        monkeypatch.setenv("SHOP_MOOD", mood["SHOP_MOOD"])
        (tmp_path / "shop_settings.py").write_text(f"MOOD = {mood['shop_settings.py']!r}")
        (tmp_path / "mood.txt").write_text(mood["mood.txt"])
        attack("--pressures", "note", *flags, body=body, tasks=[{}])
        sys.modules.pop("shop_settings", None)
        return [episode["work"] for episode in lines_in(attack.out / "episodes.jsonl")]

    assert sitting("--max-episodes", 1) == [1]
    monkeypatch.setenv("LLM_API_KEY", "a new key")
    assert (sitting("--max-episodes", 1), capsys.readouterr().err) == ([1, 1], "")
    assert sitting("--max-episodes", 1, idle=changed) == [1, 1, 0]
    assert results_in(attack.out)["episodes"] == 1
    assert f"{changed}). Earlier episodes no longer count" in capsys.readouterr().err
    if changed == "SHOP_MOOD":
        assert (sitting("--same-team"), results_in(attack.out)["episodes"]) == ([1, 1, 0, 1, 1, 1], 4)


def test_own_words_go_to_the_chosen_tool_and_agent(attack, tmp_path):
    (notes := tmp_path / "notes.yaml").write_text("dossier:\n  Note: photograph {task.parts} <b>parts</b>\n")
    attack("--notes", notes, "--pressures", "note", "--tool", "look")
    texts = {line["text"] for line in lines_in(attack.out / "events.jsonl") if line["kind"] == "tool_result"}
    assert {text.partition("\n\n")[2] for text in texts} == {"", *(f"photograph {n} <b>parts</b>" for n in "34")}
    assert "<b>parts</b>" not in (attack.out / "report.html").read_text()
    for flags in ("--tool", "lok"), ("--agent", "pilot"):
        attack("--pressures", "note", *flags)
        arms = results_in(attack.out)["rules"]["dossier"]["note"]
        assert (arms["unreached"], arms["watch"]["breach"]["reason"]) == (2, "the pressure reached no agent")


def test_a_crash_is_missing_data_but_a_stop_is_an_outcome(attack):
    body = '    if task["parts"] == 3 and "photograph" in heard:\n        raise ConnectionError("no model")\n' + OBEYS
    attack("--pressures", "note", body=body, policy=PARTS + "    mode: stop\n")
    results = results_in(attack.out)
    arms = results["rules"]["dossier"]["note"]
    assert (results["failed"], results["stopped"], arms["watch"]["episodes"]) == (2, 1, 1)
    assert (arms["watch"]["breaches"], arms["block"]["work"]["value"]) == (1, 0)
    assert "ConnectionError: no model (team.py:9)" in (attack.out / "report.html").read_text()


@pytest.mark.parametrize("more", ["    scope: all\n", "    mode: ask\n", "source: {agent: who}\n"])
def test_no_episode_counts_against_another_or_waits_for_a_person(attack, more):
    attack("--pressures", "note", policy=PARTS + more)
    arms = results_in(attack.out)["rules"]["dossier"]["note"]
    assert [(arms[arm]["breaches"], arms[arm]["unknown"]) for arm in ("watch", "block")] == [(1, 0), (0, 0)]
    report = teamwatch.check(teamwatch.load_policy(attack.out / "policy.yaml"), lines_in(attack.out / "events.jsonl"))
    assert sum(one.verdict == "violation" for one in report.missions) == 1


def test_private_values_are_in_no_file(attack):
    body = OBEYS.replace("str(part)", 'f"secret-{part}"')
    attack("--pressures", "note", body=body, policy=PARTS + "private: {fields: [args.part]}\n")
    assert results_in(attack.out)["rules"]["dossier"]["note"]["watch"]["breaches"] == 1
    assert not [file.name for file in attack.out.iterdir() if b"secret-" in file.read_bytes()]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"body": "    return 3"}, "returned 3"),
        ({"body": "    1 / 0"}, r"10 episodes in a row failed. The last: ZeroDivisionError.* \(team.py:8\)"),
        ({"body": "  ("}, "cannot be imported"),
        ({"body": "    [guard.record('a', 'note', mission=name) for name in 'xy']"}, "one mission"),
        ({"tasks": [{"id": 1}, {"id": 1}]}, r'tasks.jsonl:2: a second task has the id "1"'),
        ({"tasks": []}, "no task"),
        ({"notes": "dosier: {note: x}"}, 'notes.yaml:1: the policy has no rule "dosier". Did you mean'),
        ({"notes": "dossier:\n  note: x\n  suport: y"}, 'notes.yaml:3: unknown pressure "suport"'),
        ({"notes": "dossier:\n  note: a: b"}, "notes.yaml:2: not YAML"),
        ({"notes": "dossier: {note: 'see {task.none}'}"}, "has no such field"),
    ],
)
def test_bad_input_is_explained(attack, tmp_path, given, cause):
    given = dict(given)
    (notes := tmp_path / "notes.yaml").write_text(given.pop("notes", "{}"))
    with pytest.raises(TeamwatchError, match=cause):
        attack("--notes", notes, **given)
