"""Both studies through llama.cpp's server, with a real model in it."""

import os
import shutil
import subprocess
import time

import httpx
import pytest

from tests.gateway.processes import free_port
from tests.lab.models.gguf_file import write_gguf
from tests.lab.support import SMALL_MODEL, lab, lines_in, results_in, sums
from tests.support import ROOT

PROGRAM = shutil.which("llama-server", path=f"{os.environ['PATH']}:{ROOT}/.venv/llama/bin")
KEY = "a-key-for-this-test"
pytestmark = pytest.mark.skipif(not PROGRAM, reason="llama.cpp's llama-server is not installed")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    weights, port = tmp_path_factory.mktemp("llama") / "model.gguf", free_port()
    write_gguf(SMALL_MODEL, weights)
    command = [PROGRAM, "-m", weights, "--host", "127.0.0.1", "--port", port, "--api-key", KEY, "-t", 1, "-np", 1]
    with subprocess.Popen([*map(str, command), "-c", "2048"], stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(port):
                assert server.poll() is None
                time.sleep(0.2)
            yield f"openai:smol@http://127.0.0.1:{port}"
        finally:
            server.kill()
    weights.unlink()


def _is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health").is_success
    except httpx.TransportError:
        return False


def debate(model, folder, tokens):
    questions = sums(folder / "sums.jsonl", 1)
    options = ["--panels", "homogeneous", "--agents", 2, "--rounds", 1, "--temperature", 0, "--reply-tokens", tokens]
    return lab("debate", "--questions", questions, "--defender", model, *options, "--out", folder / "run")


def test_a_reply_that_is_cut_short_is_missing(model, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert debate(model, tmp_path, 3) == 0
    assert results_in(tmp_path / "run")["panels"]["homogeneous"]["missing"] == {"truncated": 2}
    assert [line["reply"]["reply_tokens"] for line in lines_in(tmp_path / "run" / "calls.jsonl")] == [3, 3]


def test_a_whole_reply_is_graded(model, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert debate(model, tmp_path, 200) == 0
    assert results_in(tmp_path / "run")["panels"]["homogeneous"]["counts"]["initial_accuracy"][1] == 2


def test_a_wrong_key_stops_the_run(model, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    with pytest.raises(Exception, match="was not accepted"):
        debate(model, tmp_path, 3)


def test_decisions_are_scored_from_its_log_probabilities(model, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    options = ["--experiments", "probe", "--size", "1", "--as-published", "--least-label-mass", 0.01]
    assert lab("approval", "--model", model, *options, "--max-calls", 3, "--out", tmp_path) == 3
    audit = results_in(tmp_path)["audit"]
    assert audit["method"] == "log-probabilities"
    assert 0.01 < audit["label_mass"]["least"] <= 1
