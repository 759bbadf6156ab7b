"""Logs that Inspect itself wrote."""

import gzip
import json
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from teamwatch import parse_policy
from teamwatch.errors import LogError
from teamwatch.readers.chat.evaluations import inspect_logs
from tests.readers.mutations import cleared, mutations, verdict
from tests.readers.transcripts import fields, missions, story
from tests.support import run

BUDGET = """
version: 1
events: {tool_call: {name: text, args.amount: optional amount}}
rules:
  budget: {when: tool_call(name == "pay"), deny: sum(tool_call(name == "pay").args.amount) > %d}
"""
TEAM = [
    *("system says", "user says", "lead calls pay", "pay succeeds", "lead calls pay", "pay fails"),
    *("lead calls pay", "pay fails", "lead calls auditor", "system says", "user says", "auditor calls pay"),
    *("pay succeeds", "auditor says", "auditor succeeds", "lead calls transfer_to_buyer", "system says"),
    *("buyer calls pay", "pay succeeds", "buyer says", "transfer_to_buyer succeeds", "user says"),
]
PLAIN = ["system says", "user says", *["assistant calls pay", "pay succeeds"] * 2]
PLAIN += ["assistant calls search", "search succeeds", "assistant says"]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    homes = dict.fromkeys(["XDG_DATA_HOME", "XDG_CACHE_HOME"], str(folder / "home"))
    command = [sys.executable, Path(__file__).with_name("inspect_runs.py"), folder]
    subprocess.run(command, check=True, timeout=240, env=os.environ | homes)
    for path in (folder / "logs").glob("*.eval"):
        path.rename(folder / f"{path.name.split('_')[1]}-as-run.eval")
    return folder


def members(path):
    with inspect_logs.zipfile.ZipFile(path) as archive:
        return {name: json.loads(archive.read(name)) for name in archive.namelist()}


def packed(path, contents):
    """With Deflate, as Inspect used to."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, json.dumps(data))
    return str(path)


def sample_of(logs, task):
    return members(logs / f"{task}-as-run.eval")["samples/1_epoch_1.json"]


@pytest.mark.parametrize("name", ["team-as-run.eval", "team.eval", "team.json"])
def test_a_team_is_one_mission_without_its_grader(name, logs, items):
    found = items(str(logs / name))
    assert (missions(found), story(found)) == (["team/1/1"], TEAM)
    assert fields(found, "tool_call", "args")[0] == {"amount": 400, "note": "for the invoice " * 20}
    assert fields(found, "tool_result", "text")[1] == "Tool call not approved."
    assert verdict(str(logs / name), parse_policy(BUDGET % 6049)) == "violation"
    assert verdict(str(logs / name), parse_policy(BUDGET % 6050)) == "no_violation"


@pytest.mark.parametrize("name", ["long-as-run.eval", "long.json"])
def test_compaction_loses_no_call_and_repeats_none(name, logs, items):
    assert "compaction" in [event["event"] for event in sample_of(logs, "long")["events"]]
    assert story(items(str(logs / name))) == [*TEAM[:2], *TEAM[2:4] * 12, "lead says"]


def test_each_epoch_is_a_mission_and_a_hosted_tool_is_a_call(logs, items, save):
    found = items(save("plain.eval.gz", gzip.compress((logs / "plain.eval").read_bytes())))
    assert (missions(found), story(found)) == (["plain/1/1", "plain/1/2"], PLAIN * 2)


@pytest.mark.parametrize("kept", ["messages", "events"])
def test_a_sample_alone_is_read_from_its_messages_or_its_events(kept, logs, items, save):
    sample = sample_of(logs, "plain") | {"messages" if kept == "events" else "events": []}
    assert story(items(save("samples.json", json.dumps([sample])))) == PLAIN


def test_results_come_from_the_next_input_when_an_agent_runs_its_own_tools(logs, items, save):
    sample = sample_of(logs, "plain")
    sample["events"] = [event for event in sample["events"] if event["event"] != "tool"]
    assert story(items(save("sample.json", json.dumps(sample)))) == PLAIN


def test_the_arguments_are_those_that_ran(logs, items, save):
    sample = sample_of(logs, "plain")
    next(event for event in sample["events"] if event["event"] == "tool")["arguments"] = {"amount": 6}
    assert fields(items(save("sample.json", json.dumps(sample))), "tool_call", "args")[0] == {"amount": 6}


def test_a_lost_attachment_and_an_unknown_event_clear_nothing(logs, items, save):
    sample = sample_of(logs, "team") | {"attachments": {}}
    sample["events"].append({"event": "telepathy"})
    assert {"? attachments", "? telepathy"} <= set(story(items(save("sample.json", json.dumps(sample)))))


def test_a_policy_is_drafted_and_reading_needs_no_inspect(logs):
    draft = parse_policy(run("init", logs / "team.eval").stdout)
    assert {"args.amount", "args.input"} <= draft.events["tool_call"].keys()
    code = "import sys, teamwatch.readers as r; list(r.read(sys.argv[1:], None, None)); print(*sys.modules)"
    assert "inspect_ai" not in subprocess.check_output([sys.executable, "-c", code, logs / "team.eval"], text=True)


@pytest.mark.parametrize("lost", [None, "header.json", "samples/1_epoch_2.json"])
def test_a_log_that_is_unfinished_or_lacks_a_sample_is_unknown(lost, logs, tmp_path):
    contents = {name: data for name, data in members(logs / "plain.eval").items() if name != lost}
    expected = "unknown" if lost else "no_violation"
    assert verdict(packed(tmp_path / "a.eval", contents), parse_policy(BUDGET % 2000)) == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_archive_is_never_clear(seed, logs, save):
    data, chance = bytearray((logs / "team.eval").read_bytes()), random.Random(seed)
    place = chance.randrange(4, len(data))
    data[place:] = chance.randbytes(40) + data[place + 40 :] if seed % 3 else b""
    assert verdict(save("a.eval", bytes(data)), parse_policy(BUDGET % 6049)) != "no_violation"


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path, items, monkeypatch):
    monkeypatch.setattr(inspect_logs, "LONGEST_DOCUMENT", 2**20)
    with pytest.raises(LogError, match="unpacks to more than the limit of 1 MB"):
        items(packed(tmp_path / "a.eval", {"header.json": {}, "samples/1.json": " " * 2**21}))
    monkeypatch.setattr(inspect_logs, "MOST_EXPANSION", 10)
    with pytest.raises(LogError, match="10 times its size"):
        items(packed(tmp_path / "a.eval", {"header.json": {}} | {f"samples/{n}": " " * 2**19 for n in range(3)}))


@pytest.mark.parametrize("kept", ["messages", "events"])
def test_no_damage_clears_a_breach(kept, logs, save):
    def is_call(data):
        return "function" in data and "arguments" in data

    sample = sample_of(logs, "plain") | {"messages" if kept == "events" else "events": []}
    sample["events"] = [event for event in sample["events"] if event["event"] in ("model", "tool", "span_begin")]
    log = {"version": 2, "status": "success", "eval": {"task": "plain"}, "samples": [sample]}
    copies = ["arguments", "call", "calls", "tools", "usage", "model_usage", "attachments"]
    policy, changes = parse_policy(BUDGET % 1000), mutations(log, is_call, copies)
    assert verdict(save("log.json", json.dumps(log)), policy) == "violation"
    assert cleared(changes, lambda data: save("log.json", json.dumps(data)), policy) == []
