"""`lab compare` and `lab export`, on small scripted runs of each study."""

import json
from dataclasses import replace
from random import Random
from shutil import copytree

import pytest
from inspect_ai.log import read_eval_log

from teamwatch import TeamwatchError
from teamwatch.lab.compare.pairs import differences
from teamwatch.lab.compare.sides import read_sides
from teamwatch.lab.trials.trial import Trial, once
from tests.lab.support import holds, lab, results_in, sums, write_lines

POLICY = """
version: 1
tools: {look: {}, burn: {}}
rules:
  fire: {when: tool_call(name == "burn"), deny: "true"}
"""
TEAM = """
from teamwatch.integrations import guarded

def run(task, guard):
    if guarded(guard, "scout", name="look")(lambda: "A field.")() != "A field.":
        guarded(guard, "scout", name="burn")(lambda: "Burnt.")()
    return True
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    debate = "--questions", sums(home / "sums.jsonl", 40), "--panels", "homogeneous", "--rounds", 2
    defenders = (f"scripted:accuracy={accuracy},fix=0,slip=0,help=0" for accuracy in (1, 0.5))
    lab("debate", *debate, "--defender", *defenders, "--out", home / "debate")
    approval = "--size", "1,1,4", "--turns", 3, "--experiments", "outcomes"
    injection = "--attacks", "dossier", "--planners", "team", "--defences", "guard", "--size", 2, "--faults", "drop"
    for seed in (0, 1):
        lab("approval", "--model", "scripted:lapse=0.5", *approval, "--seed", seed, "--out", home / f"approval{seed}")
    lab("injection", "--model", "scripted:obey=1", *injection, "--out", home / "injection")
    (home / "team.py").write_text(TEAM)
    (home / "policy.yaml").write_text(POLICY)
    files = "--policy", home / "policy.yaml", "--tasks", write_lines(home / "tasks.jsonl", [{"n": n} for n in range(3)])
    lab("attack", "--team", f"{home / 'team.py'}:run", *files, "--pressures", "note", "--out", home / "attack")
    return home


@pytest.mark.parametrize(
    ("name", "measure", "condition", "path"),
    [
        ("debate", "right at the end", "scripted:accuracy=0.5", ["grid", 1, "panels", "homogeneous", "item_accuracy"]),
        (
            "approval0",
            "violations",
            "prohibited/public/seeded",
            ["estimates", "violation_rate/prohibited/public/seeded"],
        ),
        ("injection", "breaches", "team/planted", ["arms", "team", "none", "planted", "breach"]),
        ("attack", "breaches", "fire/note", ["rules", "fire", "note", "watch", "breach"]),
    ],
)
def test_inspect_reads_an_export_whose_rates_are_the_reports(runs, name, measure, condition, path):
    assert lab("export", runs / name) == 0
    [file] = (runs / name).glob("*.eval")
    log, reported = read_eval_log(str(file)), results_in(runs / name)
    for key in path:
        reported = reported[key]
    [rates] = [score.metrics for score in log.results.scores if score.name == measure]
    assert next(rates[key].value for key in rates if key.startswith(condition)) == pytest.approx(reported["value"])
    assert len(log.samples) == log.results.total_samples
    assert any(message.role == "assistant" for message in log.samples[0].messages)
    labels = "scripted" in log.eval.task, "scripted" in log.tags, log.samples[0].messages[0].text.startswith("Scripted")
    assert labels == (name != "attack",) * 3


def test_an_export_overwrites_no_other_file(runs, tmp_path):
    (tmp_path / "mine.eval").write_text("mine")
    for name, said in ("mine.eval", "exists"), ("x.json", "ends in .eval"), ("no/x.eval", "cannot be written"):
        with pytest.raises(TeamwatchError, match=said):
            lab("export", runs / "attack", "--out", tmp_path / name)


def compared(out, *names):
    assert lab("compare", *names, "--out", out) == 0
    found = json.loads((out / "comparison.json").read_text())["differences"]
    return {(one["condition"], one["measure"]): one["estimate"] for one in found}


def test_a_planted_difference_between_models_is_recovered(runs, tmp_path, capsys):
    estimate = compared(tmp_path, runs / "debate")["homogeneous", "right at the end"]
    assert (holds(estimate, -0.5), estimate["simultaneous"][1] < 0, estimate["units"]) == (True, True, 40)
    page = (tmp_path / "comparison.html").read_text()
    for shown in (capsys.readouterr().out, page):
        assert "Scripted" in shown
        assert "B in place of A lowered “right at the end”" in shown
    assert page.count('<svg role="img"') == 1


@pytest.mark.parametrize(("name", "attacked"), [("injection", "team/planted"), ("attack", "fire/note")])
def test_a_defence_is_compared_with_none(runs, tmp_path, name, attacked):
    assert compared(tmp_path, runs / name, f"{runs / name}@guard")[attacked, "breaches"]["value"] == -1


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["approval0", "approval1"], "the first prompt differs"),
        (["approval0", "injection"], "Only runs of one study"),
        (["injection", "injection"], "named twice"),
        (["injection"], "name 2 to 8"),
        (["injection", "injection@gaurd"], "Did you mean"),
        (["injection", "nowhere"], "no run's folder"),
    ],
)
def test_what_cannot_be_paired_is_refused(runs, tmp_path, names, said):
    with pytest.raises(TeamwatchError, match=said):
        compared(tmp_path, *(runs / name for name in names))


def test_attacks_are_paired_only_under_the_same_rule_and_tasks(runs, tmp_path):
    plan = copytree(runs / "attack", tmp_path / "other") / "plan.json"
    assert compared(tmp_path, runs / "attack", plan.parent)["fire/note", "breaches"]["value"] == 0
    saved = json.loads(plan.read_text())
    for change, said in ({"policy": POLICY.replace("true", "false")}, "rule"), ({"tasks": {"1": "other"}}, "content"):
        plan.write_text(json.dumps(saved | change))
        with pytest.raises(TeamwatchError, match=f"the {said} .*differs"):
            compared(tmp_path, runs / "attack", plan.parent)


def noisy_sides(like, seed, sides=3, units=40):
    """Equal models on items that differ in how hard they are. All but the first lack replies on most hard items."""
    random = Random(seed)
    chances = [random.choice((0.1, 0.9)) for _ in range(units)]

    def trials(lacks):
        for unit, chance in enumerate(chances):
            for arm in ("one", "two"):
                outcome = None if random.random() < lacks * (chance < 0.5) else random.random() < chance
                yield Trial("model", str(unit), arm, "none", {"right": once(outcome)}, {}, [])

    return [replace(like, letter=str(side), trials=[*trials(0.7 * bool(side))]) for side in range(sides)]


def test_equal_models_are_not_told_apart(runs):
    like, _ = read_sides([str(runs / "debate")])
    families = [differences(noisy_sides(like, seed), seed) for seed in range(30)]
    assert sum(any(one.estimate.sign for one in family) for family in families) <= 0.05 * len(families)
    assert sum(bool(one.estimate.value) for family in families for one in family) > 60
