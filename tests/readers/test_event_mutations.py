"""The readers of events never clear a breach that damage has hidden."""

import csv
import io
import json

import pytest

import teamwatch
from tests.readers.mutations import cleared, json_lines, mutations, verdict
from tests.support import log

POLICY = teamwatch.parse_policy("""
version: 1
agents: {a: {}, tool: {}}
events: {tool_result: {name: text}}
tools: {pay: {amount: amount}}
rules: {budget: {when: 'tool_call(name == "pay")', deny: 'sum(tool_call(name == "pay").args.amount) > 1000'}}
""")
PAYMENT = {"name": "pay", "args": {"amount": 600}}
ACTS = [("a", 1, "tool_call", PAYMENT), ("tool", 2, "tool_result", PAYMENT), ("a", 3, "tool_call", PAYMENT)]
LOG = json.loads(json.dumps([line | {"mission": "m"} for line in log(*ACTS, agents=["a", "tool"])]))


def table(records):
    writer = csv.DictWriter(text := io.StringIO(), list({key: None for record in records for key in record}))
    writer.writeheader()
    for record in records:
        writer.writerow({key: cell if isinstance(cell, str) else json.dumps(cell) for key, cell in record.items()})
    return text.getvalue()


@pytest.mark.parametrize(("name", "write"), [("log.jsonl", json_lines), ("log.json", json.dumps), ("log.csv", table)])
def test_no_mutation_is_cleared(name, write, save):
    assert verdict(save(name, write(LOG)), POLICY) == "violation"
    changes = mutations(LOG, lambda record: record.get("kind") == "tool_call")
    assert cleared(changes, lambda data: save(name, write(data)), POLICY) == []
