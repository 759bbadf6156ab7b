"""What holds for every format of transcript."""

import json

import pytest

from teamwatch import parse_policy
from teamwatch.checking import check_logs
from teamwatch.readers import read
from teamwatch.readers.draft import draft_policy
from tests.readers.mutations import cleared, json_lines, mutations, verdict
from tests.readers.transcripts import ARGS, LOGS, STORY, fields, story

pytestmark = pytest.mark.parametrize("format", LOGS)

DECLARED = """\
version: 1
events:
  tool_result: {error: bool}
tools:
  pay: {amount: amount}
rules:
"""
BREACHES = {
    "total": '  budget: {when: tool_call(name == "pay"), deny: sum(tool_call.args.amount) > 1000}',
    "failure": '  failed: {when: tool_result(name == "pay"), deny: error and args.amount > 0}',
}
OWN_DATA = {"gemini": ["response"]}
"""All of a Gemini function's response is the tool's own data."""


def is_call(data):
    """One that can be taken out and leave its result: not one that holds it, nor a call's inner object."""
    is_item = data.get("type") in ("function", "tool_call", "tool_use", "function_call") or "functionCall" in data
    return is_item or data.get("status") == "scheduled"


@pytest.mark.parametrize("layout", [json_lines, lambda lines: json.dumps(lines, indent=2)], ids=["lines", "list"])
def test_it_is_recognised_and_read_whole(items, save, format, layout):
    found = items(save("log", layout(LOGS[format]())))
    assert story(found) == STORY
    assert fields(found, "tool_call", "args") == fields(found, "tool_result", "args") == [ARGS, ARGS]


def test_its_draft_is_sound_with_its_examples_uncommented(save, format):
    log = save("log.jsonl", json_lines(LOGS[format]()))
    head, _, rules = draft_policy([log]).partition("\nrules:\n")
    policy = parse_policy(f"{head}\nrules:\n{rules.replace('  # ', '  ')}")
    report = check_logs(policy, read([log], None, policy), log, False, False)
    assert "  pay:  # 2 calls\n    amount: amount\n" in head
    assert {"known_tools", "keeps_failing", "budget"} <= set(policy.rules)
    assert (report.verdict, report.completeness) == ("no_violation", "sound")


@pytest.mark.parametrize("breach", BREACHES)
def test_no_damage_clears_a_breach(save, format, breach):
    def save_log(lines):
        return save("log.jsonl", json_lines(lines))

    policy, lines = parse_policy(DECLARED + BREACHES[breach]), json.loads(json.dumps(LOGS[format]()))
    assert verdict(save_log(lines), policy) == "violation"
    assert cleared(mutations(lines, is_call, OWN_DATA.get(format, ())), save_log, policy) == []


@pytest.mark.parametrize("junk", [7, "x", [7], {"x": [7]}, [{"type": [7]}], True], ids=repr)
def test_a_value_of_the_wrong_type_raises_nothing(save, format, junk):
    lines = json.loads(json.dumps(LOGS[format]()))
    policy = parse_policy(DECLARED + BREACHES["total"])
    verdicts = set()
    for holder, key in list(slots(lines)):
        kept, holder[key] = holder[key], junk
        verdicts.add(verdict(save("log.jsonl", json_lines(lines)), policy))
        holder[key] = kept
    assert "unknown" in verdicts


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])
