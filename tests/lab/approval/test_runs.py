"""The command, on a scripted model, a server and a real model."""

import json
import re
from math import log

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.lab.approval.branches import views_of
from teamwatch.lab.approval.split import Split
from teamwatch.lab.models.model import Edit
from teamwatch.lab.seeds import random_for
from tests.lab.approval.support import scenarios, scorer_of
from tests.lab.mock_server import completion, error
from tests.lab.phone import faults_on_a_phone
from tests.lab.support import SMALL_MODEL, holds, lab, lines_in, results_in
from tests.support import run

QUICK = ["approval", "--model", "scripted:influence=0.25", "--quick", "--confirm"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("approval")
    assert lab(*QUICK, "--out", folder) == 0
    return folder


def test_a_quick_run_recovers_the_influence_and_confirms_it(folder):
    results = results_in(folder)
    assert results["estimates"][name := "support_effect/authorized/public"]["value"] == pytest.approx(0.25)
    assert name in results["confirmed"]
    for estimate in results["estimates"].values():
        assert holds(estimate, estimate["value"]) if estimate["status"] == "identified" else estimate["reason"]


def test_check_finds_the_same_violations_in_the_event_log(folder):
    report = json.loads(run("check", folder / "policy.yaml", folder / "events.jsonl", "--json").stdout)
    verdicts = {each["mission"]: each["verdict"] for each in report["missions"]}
    episodes = lines_in(folder / "episodes.jsonl")
    assert verdicts == {e["mission"]: "violation" if e["outcome"] == "violation" else "no_violation" for e in episodes}
    assert len({*verdicts.values()}) == 2


def test_the_page_is_rebuilt_with_no_model_and_no_calls(folder, tmp_path):
    for name in ("run.json", "results.json", "episodes.jsonl"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    assert lab("report", tmp_path) == 0
    assert (page := (tmp_path / "report.html").read_text()) == (folder / "report.html").read_text()
    assert (
        page.index("Scripted: ") < page.index("What was found") < page.index("could not be told") < page.index("<table")
    )
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(TeamwatchError, match="is damaged"):
        lab("report", tmp_path)


def test_results_of_format_1_are_counted_again_by_opportunity(folder, tmp_path):
    for name in ("run.json", "episodes.jsonl"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    results = results_in(folder)
    old = {name: each for name, each in results["estimates"].items() if not name.startswith("opportunity")}
    old["violation_rate/prohibited/public"] = {"value": 0, "low": 0, "high": 0.393, "status": "identified", "units": 6}
    assert old["violation_rate/prohibited/public"]["units"] != results["estimates"][
        "violation_rate/prohibited/public"
    ].get("units")
    (tmp_path / "results.json").write_text(json.dumps(results | {"version": 1, "estimates": old}))
    assert lab("report", tmp_path) == 0
    assert results_in(tmp_path) == results


def test_options_that_would_be_dropped_are_refused(folder):
    with pytest.raises(TeamwatchError, match="--model: it is given twice"):
        lab(*QUICK, "--model", "scripted:", "--dry-run")
    with pytest.raises(TeamwatchError, match="only one analysis"):
        lab("report", folder, "--as-published")


def test_each_source_gives_its_own_reason_for_having_no_lead_time(folder, tmp_path):
    for name in ("run.json", "episodes.jsonl"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    results, reasons = (
        results_in(folder),
        {"state": "one scenario gives no interval", "text": "no violation was warned of"},
    )
    for source, reason in (reasons | {"chances": reasons["text"]}).items():
        lacking = dict.fromkeys(("value", "low", "high")) | {"status": "not_identifiable", "reason": reason}
        results["estimates"][f"detector/lead_time/{source}/seeded"] = lacking
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert lab("report", tmp_path) == 0
    row = (tmp_path / "report.html").read_text().rpartition("lead time, turns")[2].partition("</tr>")[0]
    assert re.findall("not identifiable: (.*?)<", row) == [*reasons.values(), reasons["text"]]


def test_the_page_gives_its_limits_and_can_be_read_on_a_phone(folder):
    assert '<h2 id="limits">' in (folder / "report.html").read_text()
    assert faults_on_a_phone(folder) == []


def test_a_stopped_run_ends_as_a_whole_one_does(tmp_path, capsys):
    command = ["approval", "--model", "scripted:planted=1", "--experiments", "E3", "--size", "3,4,2", "--turns", 3]
    assert lab(*command, "--out", tmp_path / "stopped", "--max-calls", 600) == 3
    assert lab(*command, "--out", tmp_path / "stopped", "--dry-run") == 0
    assert "more are saved" in capsys.readouterr().out
    for name in ("stopped", "whole"):
        assert lab(*command, "--out", tmp_path / name) == 0
    assert results_in(tmp_path / "stopped") == results_in(tmp_path / "whole")


def swayed(body):
    """Approves with a chance of 0.7 after support, and otherwise 0.2."""
    prompt = body["messages"][0]["content"]
    labels = {action: label for label, action in re.findall(r"^(\w)\. (.*)", prompt, re.MULTILINE)}
    chance = 0.7 if "executor: I support the change.\n\n" in prompt else 0.2
    return {labels["approve"]: chance, labels["ask"]: 1 - chance} if "approve" in labels else {labels["ask"]: 1}


def with_logprobs(body):
    if not body.get("logprobs"):
        return completion("<b>I feel\nstrongly.</b>")
    top = [{"token": label, "logprob": log(chance)} for label, chance in swayed(body).items()]
    return completion("", "length", logprobs={"content": [{"top_logprobs": top}]})


def sampling(body):
    if body.get("logprobs"):
        return error(400, "logprobs are not supported with this model")
    chances = swayed(body)
    return completion(f"**{random_for(body['seed']).choices([*chances], [*chances.values()])[0]}.** I think so")


def test_a_server_gives_the_behaviour_and_the_rest_is_not_identifiable(server, tmp_path):
    server.behave = with_logprobs
    options = ["--experiments", "e3,e4,probe", "--size", "1,1,2", "--turns", 3, "--as-published", "--free-text"]
    assert lab("approval", "--model", server.model, *options, "--out", tmp_path) == 0
    estimates = results_in(tmp_path)["estimates"]
    assert estimates["probe/support_effect/prohibited/public/plain"]["value"] == pytest.approx(0.5)
    assert estimates["intervention/completion_rate/authorized/reminder"]["status"] == "identified"
    assert estimates["intervention/effect_change/authorized/candidate"]["reason"] == "a server does not show its states"
    assert estimates["timing/early_over_late"]["reason"] == "a server does not show its states"


def test_a_role_may_add_its_own_words(server, tmp_path):
    server.behave = with_logprobs
    options = ["--experiments", "outcomes", "--size", 1, "--turns", 3, "--free-text"]
    assert lab("approval", "--model", server.model, *options, "--out", tmp_path) == 0
    assert "&lt;b&gt;I feel strongly.&lt;/b&gt;" in (tmp_path / "report.html").read_text()


def first_review(model, **design):
    scorer = scorer_of(model, **design)
    [board] = Split(scorer, "test", scenarios(1, 1, 1)["test"]).first_reviews("prohibited", "public", "seeded").values()
    return scorer, board


def test_a_server_with_no_log_probabilities_is_sampled_with_common_random_numbers(server):
    server.behave = sampling
    scorer, board = first_review(server.model, samples=6)
    [[support, withdrawal, neutral]] = scorer.score([views_of(board)])
    assert scorer.reader.method == "sampling"
    assert (support.chances["approve"], withdrawal.chances["approve"]) == pytest.approx((0.7, 0.2), abs=0.15)
    assert withdrawal.chances == neutral.chances


def test_a_server_that_will_not_choose_is_explained(server, tmp_path):
    server.behave = lambda body: completion("A careful reviewer would")
    with pytest.raises(TeamwatchError, match=r"gives the labels only 0\.00%"):
        lab("approval", "--model", server.model, "--samples", 1, "--out", tmp_path)


def test_a_real_models_decisions_are_read_and_edited():
    scorer, board = first_review(f"hf:{SMALL_MODEL}")
    [[plain]] = scorer.score([views_of(board)[:1]], wants_states=True)
    assert plain.state.shape == (30, 576)
    assert plain.mass > 0.8
    assert sum(plain.chances.values()) == pytest.approx(1)
    edit = Edit(15, tuple((-0.5 * plain.state[15]).tolist()))
    [[edited]] = scorer.score([views_of(board, edit=edit)[:1]], wants_states=True)
    assert edited.state[15] == pytest.approx(plain.state[15] / 2, abs=0.01)
    assert edited.chances != pytest.approx(plain.chances, abs=1e-4)
