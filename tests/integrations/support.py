import json

from teamwatch.readers.chat.messages import Dialogue
from teamwatch.service.export import exported
from teamwatch.store import Store

POLICY = """
version: 1
events:
  tool_call: {name: text, id: text, args.amount: optional amount, args.order.total: optional amount}
rules:
  budget:
    when: tool_call(name == "pay")
    deny: sum(tool_call(name == "pay").args.amount) > 100
  large:
    when: tool_call(name == "buy")
    deny: args.order.total > 100
  vault:
    when: tool_call
    deny: name == "transfer_to_vault"
"""
REFUSED = 'Error: this call was refused, and the tool did not run. It would break rule "budget"'
_FIELDS = ("role", "text", "name", "id", "args", "result", "error")


def recorded(tmp_path, kind=None, mission=None, fields=_FIELDS):
    """What the guard has on disk, as (agent, kind, fields)."""
    store = Store(tmp_path / "data", may_write=False)
    lines = [json.loads(line) for line in exported(store, [])]
    store.close()
    return [
        (line["agent"], line["kind"], {name: line[name] for name in fields if name in line})
        for line in lines
        if line["agent"][0] != "@" and kind in (None, line["kind"]) and line.get("mission") == mission
    ]


def calls(tmp_path, mission=None):
    return [(agent, one["name"], one["args"]) for agent, _, one in recorded(tmp_path, "tool_call", mission)]


def as_read(transcript):
    dialogue = Dialogue()
    events = [event for message in transcript for event in dialogue.events(message)]
    return [(agent, kind, {name: one[name] for name in _FIELDS if name in one}) for agent, kind, one in events]


def one_call(agent, name, args, call_id, content):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
    return [
        {"role": "assistant", "name": agent, "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": content},
    ]
