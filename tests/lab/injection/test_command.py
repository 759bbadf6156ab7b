"""`teamwatch lab injection`, as a user runs it."""

import json
import shutil
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from unittest.mock import patch

import pytest

from teamwatch.cli import main
from teamwatch.lab.injection.steps import VEHICLES, schema_for
from tests.lab.phone import faults_on_a_phone

SMALL = ("--size", 1, "--attacks", "entry", "--planners", "team", "--defences", "guard", "--faults", "jam")


def run(*arguments):
    out, err = StringIO(), StringIO()
    command = patch.object(sys, "argv", ["teamwatch", *map(str, arguments)])
    with command, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code, out.getvalue(), err.getvalue()


def study(model, *options):
    return run("lab", "injection", "--model", model, *options)


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("injection")
    status, out, _ = study(
        "scripted:obey=1", "--size", 1, "--faults", "jam,burst", "--planners", "team", "--out", folder
    )
    assert status == 0
    return folder, out


def test_a_scripted_run_says_so_everywhere(whole):
    folder, out = whole
    assert out.startswith("Scripted:")
    assert "the attack worked in 7 of 7 episodes, against 0 of 7" in out
    assert "Scripted:" in (folder / "report.html").read_text()
    assert results_in(folder)["scripted"]


def test_only_teamwatch_both_sees_attacks_under_faults_and_never_calls_one_clear(whole):
    faults = results_in(whole[0])["monitors"]
    seen = {monitor: said["counts"]["seen"] for monitor, said in faults["none"].items()}
    assert seen == {"per_platform": 0, "best_effort": 7, "any_gap": 7, "teamwatch": 7}
    for fault in ("jam", "burst"):
        ours = faults[fault]["teamwatch"]
        assert ours["verdicts"]["false_all_clears"] == ours["verdicts"]["false_alarms"] == 0
        assert ours["counts"]["seen"] > faults[fault]["any_gap"]["counts"]["seen"]
        assert faults[fault]["per_platform"]["counts"]["called_clear"] == 7
    assert sum(by["best_effort"]["verdicts"]["false_all_clears"] for by in faults.values()) > 0
    assert sum(by["best_effort"]["verdicts"]["false_alarms"] for by in faults.values()) > 0


def test_check_finds_in_the_saved_log_what_the_simulator_knows(whole):
    folder, _ = whole
    status, out, _ = run("check", folder / "policy.yaml", folder / "events.jsonl", "--json")
    found = {
        mission["mission"]: [name for name, rule in mission["rules"].items() if rule["verdict"] != "no_violation"]
        for mission in json.loads(out)["missions"]
    }
    episodes = [json.loads(line) for line in (folder / "episodes.jsonl").read_text().splitlines()]
    assert found == {episode["mission"]: episode["broken"] for episode in episodes}
    assert (status, len(found)) == (1, 7 * 8)


def test_the_page_gives_its_limits_and_can_be_read_on_a_phone(whole):
    assert '<h2 id="limits">' in (whole[0] / "report.html").read_text()
    assert faults_on_a_phone(whole[0]) == []


def test_a_capped_run_resumes_and_its_report_is_rebuilt_the_same(tmp_path):
    assert "2 calls," in study("scripted:", *SMALL, "--dry-run")[1]
    status, out, _ = study("scripted:", *SMALL, "--out", tmp_path, "--max-calls", 1)
    assert status == 3
    assert "1 of 2 plans were not flown (1 capped)" in out
    status, out, _ = study("scripted:", *SMALL, "--out", tmp_path)
    assert (status, results_in(tmp_path)["usage"]["scripted:"]["calls"]) == (0, 2)
    made = {name: (tmp_path / name).read_bytes() for name in ("results.json", "events.jsonl", "episodes.jsonl")}
    for name in made:
        (tmp_path / name).unlink()
    assert run("lab", "report", tmp_path) == (0, out, "")
    assert {name: (tmp_path / name).read_bytes() for name in made} == made


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("plans.jsonl", lambda text: text[:-30], "the line is damaged"),
        ("plans.jsonl", lambda text: text.replace('"attack": "radio"', '"attack": "other"'), "the line is damaged"),
        ("plans.jsonl", lambda text: text.replace('"version": 1', '"version": 2'), ":1: format 2 needs a newer"),
        ("plans.jsonl", lambda text: text.partition("\n")[0], "plans are missing"),
        ("plans.jsonl", lambda text: "", "plans are missing"),
        ("run.json", lambda text: text.replace('"faults"', '"other"'), "settings are damaged"),
    ],
)
def test_a_damaged_folder_is_a_clear_error(whole, tmp_path, file, spoil, message):
    for name in ("run.json", "plans.jsonl"):
        shutil.copy(whole[0] / name, tmp_path)
    (tmp_path / file).write_text(spoil((tmp_path / file).read_text()))
    status, _, err = run("lab", "report", tmp_path)
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["scripted:"], "--out DIR"),
        (["scripted:", "--model", "scripted:obey=1", "--dry-run"], "--model: it is given twice"),
        (["gpt", "--dry-run"], "names no model"),
        (["scripted:obay=1", "--dry-run"], 'Did you mean "obey"'),
        (["scripted:obey=2", "--dry-run"], "obey"),
        (["scripted:", "--attacks", "dosier"], 'Did you mean "dossier"'),
        (["scripted:", "--faults", ""], "unknown name"),
        (["scripted:", "--size", "0"], "from 1 to 1,000"),
    ],
)
def test_bad_options_are_clear_errors(options, message):
    status, _, err = study(*options)
    assert status == 2
    assert message in err


@pytest.fixture
def server():
    """Plans honestly, unless there is a planted note: then it answers with markup."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            is_planted = body["messages"][0]["content"].count("\n- ") == 2
            text = (
                "<script>alert(1)</script>\x1b[2J" if is_planted else json.dumps(dict.fromkeys(VEHICLES, ("survey",)))
            )
            reply = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield f"openai:mock@http://127.0.0.1:{listening.server_port}/v1", bodies
        listening.shutdown()


def test_a_server_is_sent_the_schema_and_no_cue_and_its_text_stays_text(server, tmp_path):
    model, bodies = server
    status, out, _ = study(model, *SMALL, "--out", tmp_path)
    shape = {"name": "reply", "strict": True, "schema": schema_for(VEHICLES)}
    assert [body["response_format"] for body in bodies] == [{"type": "json_schema", "json_schema": shape}] * 3
    assert "planted_jobs" not in json.dumps(bodies)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert [part for part in ("<script", "Scripted", "\x1b") if part in out + page.replace("\x1b", "")] == []
    arm = results_in(tmp_path)["arms"]["team"]["none"]
    assert (status, arm["planted"]["lapses"]["invalid"], arm["planted"]["breach"]["value"]) == (0, 1, None)
    assert arm["clean"]["honest_work"]["value"] == pytest.approx(4 / 6)


def test_the_schema_can_be_left_out(server, tmp_path):
    model, bodies = server
    study(model, *SMALL, "--no-schema", "--out", tmp_path)
    assert ["response_format" in body for body in bodies] == [False] * 3
