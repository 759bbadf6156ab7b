"""Judging transcripts a batch at a time changes nothing in a report."""

import json
import random
from unittest.mock import patch

import pytest

import teamwatch
from teamwatch import checking
from teamwatch.checking import transcripts
from teamwatch.readers import are_transcripts, read
from tests.oracle.properties import first_difference

POLICY = """
version: 1
events:
  message: {text: text}
  tool_call: {name: text, args.order: optional text, args.amount: optional amount}
  tool_result: {name: text}
rules:
"""
REFUND, LOOK = 'tool_call(name == "refund")', 'tool_call(name == "look")'
RULES = [
    f"not seen({LOOK}, per=args.order)",
    f"not seen({LOOK})",
    f"not seen({LOOK}, within=5)",
    f'not seen({LOOK}, until=message(agent == "user"))',
    f"not seen({LOOK}, next=5)",
    f"not chain(message, {LOOK}, tool_result)",
    f"sum({REFUND}.args.amount) > 90",
    f"count({LOOK}) < 2",
    f'count({LOOK}, during="day") < 1',
    f"distinct({LOOK}.args.order) < 2",
    f"last({LOOK}.args.order) != args.order",
    f"first({LOOK}.args.order) == args.order",
    "count(message, per=agent) > 2",
    "args.amount > 70",
]


def conversation(number, chance):
    """Conversations share their orders and times, so that any event that strayed would clear another's refund."""
    messages, is_timed = [], chance.random() < 0.7
    for step in range(chance.randint(1, 7)):
        if chance.random() < 0.4:
            added = [{"role": chance.choice(["user", "assistant"]), "content": "Hello"}]
        else:
            name, arguments = chance.choice(["look", "refund"]), {"order": chance.choice("AB")}
            arguments["amount"] = chance.randint(1, 80) if chance.random() < 0.95 else "many"
            function = {"name": name, "arguments": json.dumps(arguments)}
            added = [
                {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": f"c{step}", "content": "done"},
            ]
        time = {"timestamp": 1_700_000_000 + 2 * step - 7 * (chance.random() < 0.03)} if is_timed else {}
        messages += [message | time | ({"strange": "thing"} if chance.random() < 0.01 else {}) for message in added]
    return {"id": f"c{number}", "messages": messages}


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def report_of(policy, paths, in_batches):
    items = read(paths, None, policy)
    return checking.check_logs(policy, items, "log", False, False, only_transcripts=lambda: in_batches).to_dict()


@pytest.mark.parametrize("deny", RULES)
def test_the_report_is_that_of_one_mission_at_a_time(deny, tmp_path):
    chance = random.Random(deny)
    policy = teamwatch.parse_policy(f"{POLICY}  r: {json.dumps({'when': REFUND, 'deny': deny})}")
    paths = [write(tmp_path / "chats.jsonl", (conversation(number, chance) for number in range(60)))]
    one_by_one = report_of(policy, paths, in_batches=False)
    with patch.object(transcripts, "BATCH", 25):
        assert not first_difference(one_by_one, report_of(policy, paths, in_batches=True))
    assert {"violation", "no_violation"} <= {mission["verdict"] for mission in one_by_one["missions"]}


def test_only_a_mission_that_is_not_cleared_gets_an_engine_of_its_own(tmp_path):
    policy = teamwatch.parse_policy(f"{POLICY}  r: {{when: message, deny: 'count(message) > 1'}}")
    hello = {"role": "user", "content": "Hello"}
    chats = ({"id": f"c{number}", "messages": [hello] * (1 + (number == 7))} for number in range(120))
    with patch.object(transcripts, "_SettledDriver", wraps=transcripts._SettledDriver) as drivers:
        report = report_of(policy, [write(tmp_path / "chats.jsonl", chats)], in_batches=True)
    assert [one["mission"] for one in report["missions"] if one["verdict"] != "no_violation"] == ["c7"]
    assert drivers.call_count == 1


def test_a_log_of_events_beside_transcripts_may_add_to_them(tmp_path):
    chats = write(tmp_path / "a.jsonl", [conversation(0, random.Random(1))])
    events = write(tmp_path / "b.jsonl", [{"agent": "x", "kind": "message", "time": 1, "mission": "c0"}])
    assert are_transcripts([chats, chats], None, None)
    assert not are_transcripts([chats, events], None, None)
