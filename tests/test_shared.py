"""The real transcripts."""

import json

import pytest

from tests.support import SHARED, needs_shared, run

pytestmark = needs_shared


@pytest.mark.parametrize("name", ["airline", "group-chats"])
def test_real_chats_have_exactly_the_expected_incidents(name):
    chats = SHARED / "data" / "chats"
    done = run("check", chats / f"{name}.yaml", chats / f"{name}.jsonl", "--json")
    report = json.loads(done.stdout)
    found = {
        mission["mission"]: {key: rule["incident_count"] for key, rule in mission["rules"].items() if rule["incidents"]}
        for mission in report["missions"]
    }
    assert found == json.loads((chats / f"{name}.expected.json").read_text())
    assert (done.returncode, report["completeness"]) == (1, "sound")
