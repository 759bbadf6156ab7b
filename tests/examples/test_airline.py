import json
import random
import re
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from tests.examples import airline_reference

ROOT = Path(__file__).parents[2]
POLICY = ROOT / "examples" / "airline" / "policy.yaml"
CHATS = ROOT.parent / "shared" / "data" / "chats" / "airline.jsonl"
RARE_TOOLS = ("send_certificate", "update_reservation_baggages", "update_reservation_passengers")

pytestmark = pytest.mark.skipif(not CHATS.is_file(), reason="the real transcripts are not beside the repository")


def check(log):
    command = [sys.executable, "-m", "teamwatch", "check", POLICY, log, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def reported(report):
    return sorted(
        (mission["mission"], name, incident["events"][-1]["message"])
        for mission in report["missions"]
        for name, rule in mission["rules"].items()
        for incident in rule["incidents"]
    )


def expected(conversations):
    return sorted(
        (one["id"], *found) for one in conversations for found in airline_reference.incidents(one["messages"])
    )


@pytest.fixture(scope="module")
def conversations():
    return [json.loads(line) for line in CHATS.read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="module")
def report():
    return check(CHATS)


def test_the_policy_and_the_plain_script_find_the_same_incidents(report, conversations):
    assert reported(report) == expected(conversations)


def test_four_bookings_use_more_than_one_certificate(report):
    assert [rule for _, rule, _ in reported(report)].count("one_certificate") == 4


def test_nothing_is_in_doubt(report):
    assert (len(report["missions"]), report["completeness"], report["warnings"]) == (100, "sound", [])


def test_the_manual_gives_the_measured_counts(report):
    page = (ROOT / "docs" / "explanation" / "airline.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\| (\d+) \| (\d+) \|$", page)
    found = [(mission, rule) for mission, rule, _ in reported(report)]
    incidents, missions = (Counter(rule for _, rule in pairs) for pairs in (found, set(found)))
    assert rows == [(rule, str(incidents[rule]), str(missions[rule])) for rule in report["missions"][0]["rules"]]


def test_they_also_agree_where_the_real_agent_kept_the_rule(conversations, report, tmp_path):
    """Many rules never fire on the real conversations, so some calls are dropped or spoilt until all do."""
    chance = random.Random(4)  # A seed under which every rule fires.
    acted = [one for one in conversations if any(map(is_write, one["messages"]))]
    rare = [one for one in acted if any(message.get("name") in RARE_TOOLS for message in one["messages"])]
    spoilt = [
        {"id": str(number), "messages": list(spoil(one["messages"], chance))}
        for number, one in enumerate(acted[::2] + rare * 6)
    ]
    (tmp_path / "spoilt.jsonl").write_text("\n".join(map(json.dumps, spoilt)))
    found = expected(spoilt)
    assert reported(check(tmp_path / "spoilt.jsonl")) == found
    assert set(report["missions"][0]["rules"]) - {rule for _, rule, _ in found} == set()


def is_write(message):
    return message.get("name", "").startswith(("book", "update", "cancel", "send"))


def spoil(messages, chance):
    for message, reply in pairwise(messages):
        if reply["role"] != "tool" or not (is_write(reply) or reply["name"].startswith("get")):
            continue
        if not is_write(reply) and chance.random() < 0.3:
            continue
        [call] = message["tool_calls"]
        args, text = json.loads(call["function"]["arguments"]), reply["content"]
        if chance.random() < 0.5:
            spoil_arguments(args, chance)
        if "payment_history" in text and chance.random() < 0.5:
            trip = json.loads(text)
            trip["total_baggages"] += 5
            trip["payment_history"][-1]["amount"] += 1
            text = json.dumps(trip)
        call = call | {"function": {"name": reply["name"], "arguments": json.dumps(args)}}
        times = 2 if reply["name"] == "get_user_details" and chance.random() < 0.1 else 1
        yield {"role": "user", "content": "Go on."}
        yield message | {"tool_calls": [call] * times}
        yield from [reply | {"content": text}] * times


def spoil_arguments(args, chance):
    if "passengers" in args:
        args["passengers"] += [{"first_name": "Cy"}] * chance.choice([1, 5])
    if "payment_methods" in args:
        args["payment_methods"] += [{"payment_id": chance.choice(["gift_card_0", "credit_card_0"])}] * 4
    if "payment_id" in args:
        args["payment_id"] = "gift_card_0"
    if "total_baggages" in args:
        args["total_baggages"] = chance.randrange(8)
    if "amount" in args:
        args["amount"] = chance.choice([75, 100, 300])
