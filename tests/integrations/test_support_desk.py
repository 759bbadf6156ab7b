import os
import re
import subprocess
import sys

import pytest

from teamwatch import Guard
from tests.integrations.support import recorded
from tests.support import ROOT

DESK = ROOT / "examples" / "support-desk"


@pytest.fixture(scope="module", params=["on_langgraph", "on_agents_sdk"])
def played(request, tmp_path_factory):
    """The folder that has all that it wrote, and by conversation what it printed, with a refusal as its rule."""
    folder = tmp_path_factory.mktemp("desk")
    homes = dict.fromkeys(["HOME", "TMPDIR"], str(folder))
    command = [sys.executable, DESK / f"{request.param}.py", folder / "data"]
    done = subprocess.run(
        command,
        env=homes | {name: os.environ[name] for name in ("PATH", "TEAMWATCH_HIDING_KEY")},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert (done.returncode, done.stderr) == (0, "")
    said = {}
    for line in done.stdout.splitlines():
        if not line.startswith(" "):
            lines = said[line] = []
        else:
            lines.append(
                re.sub(
                    r'Error: this call was refused.* break rule "(\w+)".*', r"no: \1", line.split(": ", 1)[-1].strip()
                )
            )
    return folder, said


def requests(folder, mission):
    return len(recorded(folder, "model_call", mission))


def test_the_cap_holds_across_conversations_until_midnight(played):
    said = [played[1][f"ann-{one}"] for one in (1, 2, 3, "next-day")]
    assert said == [["Refunded 180."], ["Refunded 180."], ["no: daily_cap"], ["Refunded 180."]]


def test_a_conversation_has_three_refunds(played):
    assert played[1]["small-refunds"] == ["Refunded 10."] * 3 + ["no: per_conversation"]


def test_a_person_decides_large_refunds(played):
    folder, said = played
    assert [line for line in said["large-refunds"] if line.startswith("Refunded")] == ["Refunded 250."]
    with Guard(DESK / "policy.yaml", folder / "data") as guard:
        answers = [(one["action"], one["by"], one["fields"]["args"]["amount"]) for one in guard.audit()]
    assert answers == [("decline", "dana", 450), ("approve", "dana", 250)]


@pytest.mark.parametrize(("mission", "rule"), [("many-tokens", "token_budget"), ("many-dollars", "dollar_budget")])
def test_a_runaway_ends_at_its_budget(played, mission, rule):
    assert (played[1][mission][-1], requests(played[0], mission)) == (f"stopped by {rule}", 3)


def test_no_email_leaves_after_another_agent_read_a_record(played):
    assert played[1]["no-record"] == ["Sent to dee@mail.example."]
    assert played[1]["record"][1:] == ["no: private_records", "Sent to audit@shop.example."]


def test_the_third_identical_failing_call_ends_the_run(played):
    assert played[1]["stuck"] == ["Error: no such order"] * 2 + ["stopped by stuck"]
    assert requests(played[0], "stuck") == 3


def test_no_card_number_is_on_disk(played):
    folder, said = played
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert "4242 4242" in said["record"][0]
    assert b"audit@shop.example" in stored
    assert not re.search(rb"(4242\W?){3}", stored)
