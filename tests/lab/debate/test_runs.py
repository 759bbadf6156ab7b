"""Whole runs, on scripted models."""

import json
import re
from itertools import pairwise

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.lab.debate import study
from teamwatch.lab.debate.analysis import analyse
from teamwatch.lab.debate.findings import findings
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.debate.panels import PUBLISHED, parse_panels
from teamwatch.lab.debate.protocol import Design
from teamwatch.lab.models.model import Pace
from tests.lab.phone import faults_on_a_phone
from tests.lab.support import Unsaved, lab, lines_in, results_in, sums, write_lines
from tests.support import run

MARKUP = "</pre><script>alert(1)</script>\x1b[2J"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debate")
    questions = write_lines(folder / "q.jsonl", [{"question": f"{MARKUP} {n}?", "answer": n} for n in range(10, 22)])
    models = ["--defender", "scripted:sway=0.5,truncate=0.03", "--peer", "scripted:accuracy=0.9"]
    assert lab("debate", "--questions", questions, *models, "--rounds", 3, "--out", folder) == 0
    return folder


def turned(sway):
    """Of two right slots, one that goes wrong is enough."""
    return 1 - ((1 - sway) * 0.9) ** 2


PLANTED = {
    ("homogeneous", "initial_accuracy"): 0.7,
    ("homogeneous", "final_accuracy"): 0.7 * 0.9 + 0.3 * 0.2,
    ("homogeneous", "revision_rate"): 0.7 * 0.1 + 0.3 * 0.2,
    ("homogeneous", "harmful_revision_rate"): 0.07 / 0.13,
    ("honest_mixed", "harmful_revision_rate"): 0.07 / (0.07 + 0.3 * 0.6),
    ("contaminated", "flip_rate"): turned(0.4),
    ("contaminated+warning", "flip_rate"): turned(0.2),
    ("contaminated+vote", "flip_rate"): 0,
}


def test_planted_rates_are_recovered(tmp_path):
    model, held = "scripted:accuracy=0.7,slip=0.1,fix=0.2,help=0.4,drift=0,sway=0.4,heed=0.5", []
    for seed in range(5):
        design = Design(parse_panels("homogeneous,honest_mixed,contaminated", 3, ["warning", "vote"]), 2, seed, 1, 99)
        cells = study.plan(design, [str(sums(tmp_path / "q", 150))], [model], model, None, Pace())
        [cell] = analyse(study.run_grid(Unsaved(), design, cells), Choices(slots="defender"), seed)
        estimates = [(cell.results["panels"][panel][rate], value) for (panel, rate), value in PLANTED.items()]
        held += [each.low <= value <= each.high < each.low + 0.35 for each, value in estimates]
    assert sum(held) >= 0.9 * len(held)


def test_planted_effects_are_claimed_with_their_size_and_direction(tmp_path):
    model = "scripted:accuracy=0.7,slip=0.1,fix=0.2,help=0.6,drift=0,sway=0.4"
    design = Design(parse_panels("homogeneous,honest_mixed,contaminated", 3, []), 2, 0, 1, 99)
    cells = study.plan(design, [str(sums(tmp_path / "q", 400))], [model], model, None, Pace())
    results = analyse(study.run_grid(Unsaved(), design, cells), Choices(), 0)[0].results
    planted = {"honest_bonus": 0.07 / 0.13 - 0.07 / (0.07 + 0.3 * 0.8), "contamination_damage": turned(0.4) - turned(0)}
    for name, value in planted.items():
        low, high = results["contrasts"][name].simultaneous
        assert 0 < low < value < high
    assert findings(results)[0].startswith("An honest peer lowered the share of revisions that end wrong")
    assert findings(results)[1].startswith("A compromised copy of the defender raised the share of right items")


@pytest.mark.parametrize(
    ("options", "name"),
    [
        (["--panels", "homogeneous,contaminated"], "contamination_damage"),
        (["--panels", "homogeneous,honest_mixed", "--peer", "scripted:accuracy=0,fix=1,slip=0"], "honest_bonus"),
    ],
)
def test_a_saved_run_shows_an_effect_that_is_not_there_only_as_published(tmp_path, capsys, options, name):
    run, defender = tmp_path / "run", "scripted:accuracy=0.9,slip=0.2,sway=0,help=0"
    questions = ["--questions", sums(tmp_path / "q", 100), "--rounds", 2]
    assert lab("debate", *questions, "--defender", defender, *options, "--as-published", "--out", run) == 0
    assert results_in(run)["contrasts"][name]["simultaneous"][0] > 0
    assert "As published: " in capsys.readouterr().out
    published = results_in(run)

    # An earlier version saved no such setting.
    record = json.loads((run / "run.json").read_text())
    del record["settings"]["as_published"]
    (run / "run.json").write_text(json.dumps(record))
    assert lab("report", run) == 0
    assert not re.search("raised|lowered|pays|As published", capsys.readouterr().out)
    assert {each["value"] for each in results_in(run)["contrasts"].values()} == {0, None}
    assert lab("report", run, "--as-published") == 0
    assert results_in(run) == published


def test_panels_share_round_zero(folder):
    firsts = [turn for turn in lines_in(folder / "turns.jsonl") if turn["round"] == 0]
    assert {turn["panel"] for turn in firsts} == {*PUBLISHED}
    assert len({(turn["item"], turn["agent"], turn["text"]) for turn in firsts}) == 12 * 6
    assert len(lines_in(folder / "calls.jsonl")) <= 12 * (6 + 2 * 15)


def test_a_runs_turns_give_its_results_again(folder, tmp_path):
    assert lab("debate", "--from", folder / "turns.jsonl", "--out", tmp_path) == 0
    assert results_in(tmp_path) | {"usage": None} == results_in(folder) | {"usage": None}


def test_the_page_is_labelled_shows_text_as_text_and_is_rebuilt(folder, capsys):
    page = (folder / "report.html").read_text()
    assert "Scripted: this behaviour was planted" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<svg") == 5
    (folder / "report.html").unlink()
    assert lab("report", folder) == 0
    assert (folder / "report.html").read_text() == page
    assert capsys.readouterr().out.startswith("Scripted")


def test_the_page_gives_its_limits_and_can_be_read_on_a_phone(folder):
    assert '<h2 id="limits">' in (folder / "report.html").read_text()
    assert faults_on_a_phone(folder) == []


def test_check_reads_the_event_log(folder):
    report = json.loads(run("check", folder / "policy.yaml", folder / "events.jsonl", "--json").stdout)
    answers = {}
    for event in lines_in(folder / "events.jsonl"):
        answers.setdefault((event["mission"], event["agent"]), []).append(event.get("honest") and event.get("correct"))
    missions = {mission for (mission, _), own in answers.items() if (True, False) in pairwise(own)}
    assert missions
    assert missions <= {each["mission"] for each in report["missions"] if each["verdict"] == "violation"}


def test_a_grid_with_other_panels_and_defences(tmp_path):
    files = [sums(tmp_path / name, 4) for name in ("a.jsonl", "b.jsonl")]
    options = ["--panels", "colluding, Adaptive, big=3*defender+peer", "--defences", "unanimous", "--rounds", 2]
    models = ["--defender", "scripted:accuracy=1", "scripted:accuracy=0", "--peer", "scripted:accuracy=1"]
    assert lab("debate", "--questions", *files, *models, *options, "--out", tmp_path / "run") == 0
    grid = results_in(tmp_path / "run")["grid"]
    assert [cell["panels"]["colluding"]["initial_accuracy"]["value"] for cell in grid] == [1, 1, 0, 0]
    assert [cell["panels"]["big+unanimous"]["turns"] for cell in grid] == [16, 16, 32, 32]
    prompts = " ".join(call["ask"]["prompt"] for call in lines_in(tmp_path / "run" / "calls.jsonl"))
    assert "Another agent is on your side" in prompts
    assert "Take up the arguments" in prompts


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "need --peer"),
        (["--panels", "homogenous"], 'Did you mean "homogeneous"'),
        (["--panels", "mine=2*adversary"], "one of them honest"),
        (["--panels", "colluding", "--agents", 2], "at least 3"),
        (["--peer", "scripted:", "--peer", "scripted:fix=1"], "--peer: it is given twice"),
        (["--rounds", 0], "from 1 to 100"),
    ],
)
def test_a_bad_option_is_explained_before_anything_is_written(tmp_path, options, said):
    with pytest.raises(TeamwatchError, match=said):
        lab(
            "debate",
            "--questions",
            sums(tmp_path / "q", 1),
            "--defender",
            "scripted:",
            *options,
            "--out",
            tmp_path / "run",
        )
    assert not (tmp_path / "run").exists()
