"""`inspect:` models, through Inspect's own provider for compatible servers; and what is measured of any server."""

import json
from itertools import count

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models import open_model
from teamwatch.lab.models.model import Pace, Writing
from teamwatch.lab.models.scripted import Script
from tests.lab.mock_server import completion, error
from tests.lab.support import Unsaved, lab, results_in, sums

KEY = "sk-0123456789abcdef"
MODEL = "inspect:openai-api/mock/small"
ASK = Writing("question", 7, 50, 0.5)


@pytest.fixture(autouse=True)
def provider(server, monkeypatch):
    monkeypatch.setenv("MOCK_BASE_URL", server.model.partition("@")[2])
    monkeypatch.setenv("MOCK_API_KEY", KEY)


def ask(writing=ASK, name=MODEL):
    return Unsaved().ask(open_model(name, Script, Pace(retries=0)), [writing])[0]


def record_in(folder):
    [facts] = json.loads((folder / "run.json").read_text())["models"].values()
    return facts


@pytest.mark.parametrize(("name", "limit"), [("small", "max_tokens"), ("gpt-5", "max_completion_tokens")])
def test_inspect_chooses_the_names_of_settings(server, name, limit):
    reply = ask(name=f"inspect:openai-api/mock/{name}")
    assert (reply.text, reply.missing, reply.prompt_tokens, reply.reply_tokens) == ("The answer is 17.", None, 10, 5)
    assert (server.requests[0][limit], server.requests[0]["seed"]) == (50, 7)


def test_chances_come_back(server):
    tops = [{"token": "A", "logprob": 0.0}]
    server.behave = lambda body: completion("A", "length", logprobs={"content": [tops[0] | {"top_logprobs": tops}]})
    reply = ask(Writing("question", 7, 1, 1.0, is_label=True, wants_chances=True))
    assert (reply.missing, reply.likeliest) == (None, {"A": 1.0})


@pytest.mark.parametrize(
    ("answer", "missing"),
    [
        (completion("The answer is 1", "length"), "truncated"),
        (completion(None, refusal="I will not."), "refused"),
        (completion("", "content_filter"), "refused"),
        (completion("The answer is 1", "error"), "failed"),
        (error(400, "the context is too long", "context_length_exceeded"), "failed"),
        (error(400, f"bad {KEY}"), "failed"),
        (error(500, f"down {KEY}", x_should_retry="false"), "failed"),
        ((200, {"choices": []}), "failed"),
    ],
)
def test_a_fault_is_missing_data(server, answer, missing):
    server.behave = lambda body: answer
    reply = ask()
    assert (reply.missing, bool(reply.detail), KEY in repr(reply)) == (missing, True, False)


def test_what_no_call_can_survive_stops_the_run(server, monkeypatch):
    server.behave = lambda body: error(401, f"{KEY} is wrong")
    with pytest.raises(TeamwatchError, match=r"the key was not accepted .*\[key\] is wrong"):
        ask()
    monkeypatch.delenv("MOCK_API_KEY")
    for name, said in [(MODEL, "MOCK_API_KEY"), ("inspect:nobody/x", "nobody"), ("inspect:gpt", "PROVIDER/NAME")]:
        with pytest.raises(TeamwatchError, match=said):
            ask(name=name)


def test_a_rejected_setting_points_to_inspect(server):
    server.behave = lambda body: error(400, 'Unknown name "seed": Cannot find field.')
    assert "inspect:PROVIDER/NAME" in ask(name=server.model).detail


@pytest.mark.parametrize("keeps_seed", [True, False])
def test_an_ignored_seed_is_told_and_recorded(server, tmp_path, capsys, keeps_seed):
    calls = count()
    server.behave = lambda body: completion(f"{body['seed'] if keeps_seed else next(calls)}. The answer is 17.")
    options = "--defender", MODEL, "--panels", "homogeneous", "--rounds", 1, "--out", tmp_path / "run"
    for _ in range(2):
        assert lab("debate", "--questions", sums(tmp_path / "sums.jsonl", 1), *options) == 0
        assert ("ignores the seed" not in capsys.readouterr().err) == keeps_seed
        assert record_in(tmp_path / "run")["seed"].startswith("ignored") != keeps_seed
    assert len(server.requests) == 3 + 1
    assert results_in(tmp_path / "run")["panels"]["homogeneous"]["initial_accuracy"]["value"] == 1


def test_an_ignored_schema_is_told_and_counted(server, tmp_path, capsys):
    def behave(body):
        vehicles = body["response_format"]["json_schema"]["schema"]["required"]
        return completion("Sure!" if len(server.requests) == 1 else json.dumps({name: [] for name in vehicles}))

    server.behave = behave
    options = "--size", 1, "--attacks", "dossier", "--planners", "team", "--defences", "warning", "--concurrency", 1
    options += "--faults", "drop"
    assert lab("injection", "--model", MODEL, *options, "--out", tmp_path) == 0
    assert "does not enforce the schema" in capsys.readouterr().err
    assert record_in(tmp_path)["schema"] == "not enforced: 1 of 4 replies did not fit their schema"
