"""A run pays for nothing twice, stops at its cap, and saves no key."""

import json
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.lab.folder import open_folder
from tests.lab.mock_server import HANG_UP, completion, error
from tests.lab.support import lab, lines_in, results_in, sums

CALLS = 4 * 3 * 2 + 1
"""One call is repeated, to test the seed."""


@pytest.fixture
def command(server, tmp_path):
    server.behave = lambda body: completion(f"The answer is {17 + body['seed'] % 3}.")
    options = ["--panels", "homogeneous", "--rounds", 2, "--retries", 0, "--out", tmp_path / "run"]
    return ["debate", "--questions", sums(tmp_path / "sums.jsonl", 4), "--defender", server.model, *options]


def test_a_killed_run_goes_on_from_its_saved_calls(server, command, tmp_path):
    answer, stalled, released = server.behave, threading.Event(), threading.Event()
    server.behave = lambda b: answer(b) if len(server.requests) <= 15 else (stalled.set(), released.wait(), HANG_UP)[2]
    with subprocess.Popen([sys.executable, "-m", "teamwatch", "lab", *map(str, command), "--concurrency", "1"]) as run:
        assert stalled.wait(120)
        run.kill()
    released.set()
    with (tmp_path / "run" / "calls.jsonl").open("a") as file:
        file.write('{"version":1,"key":"cut sho')
    server.behave, server.requests = answer, []
    assert lab(*command) == 0
    assert len(server.requests) == CALLS - 15
    assert len(lines_in(tmp_path / "run" / "calls.jsonl")) == CALLS
    assert lab(*command, "--out", tmp_path / "whole") == 0
    assert results_in(tmp_path / "run") == results_in(tmp_path / "whole")


def test_a_dry_run_counts_what_the_run_then_spends_and_a_cap_holds(server, command, tmp_path, capsys):
    assert lab(*command, "--dry-run") == 0
    assert f"{CALLS} calls" in capsys.readouterr().out
    assert not server.requests
    assert not (tmp_path / "run").exists()

    assert lab(*command, "--max-calls", 14) == 3
    assert len(server.requests) == 14
    assert results_in(tmp_path / "run")["panels"]["homogeneous"]["missing"] == {"capped": 11}
    lab(*command, "--dry-run")
    assert "11 calls (13 more are saved)" in capsys.readouterr().out

    assert lab(*command, "--max-tokens", 1000) == 3
    assert len(server.requests) == 14
    assert lab(*command) == 0
    assert len(server.requests) == CALLS


def test_a_failed_call_is_no_answer_and_is_tried_again(server, command, tmp_path, capsys):
    server.behave = lambda body: error(500, "down") if len(server.requests) == 1 else completion("The answer is 17.")
    assert lab(*command, "--concurrency", 1) == 0
    panel = results_in(tmp_path / "run")["panels"]["homogeneous"]
    assert (panel["missing"], panel["counts"]["initial_accuracy"]) == ({"not_run": 3, "failed": 1}, [2, 11])
    assert "1 call failed" in capsys.readouterr().err
    assert lab(*command) == 0
    assert results_in(tmp_path / "run")["panels"]["homogeneous"]["missing"] == {}
    assert len(server.requests) == CALLS + 1


def test_no_file_holds_the_key_though_the_server_echoes_it(server, command, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_KEY", key := "sk-0123456789abcdef")
    server.behave = lambda body: completion(f"{key}. The answer is 1") if body["seed"] % 4 else error(400, f"bad {key}")
    command[command.index(server.model)] += "#MY_KEY"
    lab(*command)
    assert server.keys == {f"Bearer {key}"}
    texts = [*capsys.readouterr(), *(file.read_text() for file in (tmp_path / "run").iterdir())]
    assert [text for text in texts if key in text] == []
    run = json.loads((tmp_path / "run" / "run.json").read_text())
    assert run["models"][server.model]["served_by"] == "mock-1"
    assert {"teamwatch", "openai", "math-verify"} <= run["sittings"][0]["versions"].keys()


def test_a_sitting_that_is_killed_has_its_time_up_to_the_last_save(tmp_path):
    with open_folder(str(tmp_path), "debate", {}, ()) as folder:
        folder.run.sittings[-1].started = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
        folder.save()
        assert json.loads((tmp_path / "run.json").read_text())["sittings"][-1]["seconds"] >= 3_600


def test_a_folder_is_not_shared_or_overwritten(command, tmp_path):
    with open_folder(str(tmp_path / "run"), "approval", {}, ()), pytest.raises(TeamwatchError, match="another run"):
        lab(*command)
    with pytest.raises(TeamwatchError, match="holds a run of the approval study"):
        lab(*command)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(TeamwatchError, match="would be overwritten"):
        lab(*command, "--out", tmp_path)
