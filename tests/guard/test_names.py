"""An attempt under a name that the policy does not know."""

import pytest

import teamwatch

POLICY = teamwatch.parse_policy("""
version: 1
agents: {ada: {}, "uav*": {count: any}}
tools: {pay: {amount: amount}, wire: {}}
ignore: [Note, WIRE]
rules: {r: {when: 'tool_call(name == "pay")', deny: args.amount > 100}}
""")


@pytest.mark.parametrize(
    ("agent", "kind", "name", "advice"),
    [
        ("ada", "pay", "pay", "Declare it under `events`, or add `ignore: [pay]`"),
        ("user", "pay", "pay", "Declare it under `events`"),
        ("ada", "toolcall", "pay", 'If you mean "tool_call"'),
        ("ada", "tool_call", "Pay", "declare it under `tools`"),
        ("ada", "tool_call", "\uff50ay", "declare it under `tools`"),
        ("Ada", "tool_call", "pay", 'Write "ada"'),
        ("UAV1", "tool_call", "pay", 'Write "uav1"'),
        ("bo", "tool_call", "pay", "Declare it under `agents`"),
        ("bo", "message", "pay", "Declare it under `agents`"),
        ("tool", "tool_call", "pay", "Declare it under `agents`"),
    ],
)
def test_it_is_refused_with_what_to_declare(agent, kind, name, advice):
    guard = teamwatch.Guard(POLICY)
    for ask in (guard.attempt, guard.reserve):
        assert advice in ask(agent, kind, name=name, args={"amount": 1}).reason


@pytest.mark.parametrize(
    ("agent", "kind", "name"),
    [
        ("uav7", "tool_call", "look"),
        ("ada", "tool_call", "WIRE"),
        ("ada", "note", "x"),
        ("ada", "message", "x"),
        ("user", "message", "x"),
        ("tool", "tool_result", "pay"),
    ],
)
def test_what_is_declared_ignored_or_sent_by_integrations_is_allowed(agent, kind, name):
    assert teamwatch.Guard(POLICY).attempt(agent, kind, name=name)
