"""Spans written by hand, in OTLP's JSON."""

import json
from pathlib import Path

from teamwatch import load_policy
from teamwatch.checking import check_logs
from teamwatch.evidence.lines import Record
from teamwatch.readers import read

POLICY = Path(__file__).with_name("policy.yaml")
TRACE = "ab" * 16
START = 1_800_000_000 * 10**9


def pairs(attributes):
    kinds = {bool: "boolValue", int: "intValue", str: "stringValue"}
    plain = {key: value if type(value) in kinds else json.dumps(value) for key, value in attributes.items()}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in plain.items()]


def span(number, parent, start, end, attributes, **more):
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(START + start * 10**9),
        "endTimeUnixNano": str(START + end * 10**9),
        "attributes": pairs({key: value for key, value in attributes.items() if value is not None}),
    } | more


def agent(number, parent, name):
    return span(number, parent, 0, 100, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name})


def tool(number, parent, args, start=10, end=11, result="ok", call_id=None, **more):
    fields = {"name": "pay", "call.id": call_id, "call.arguments": args, "call.result": result}
    attributes = {f"gen_ai.tool.{key}": value for key, value in fields.items()}
    return span(number, parent, start, end, {"gen_ai.operation.name": "execute_tool", **attributes}, **more)


def model(number, parent, start, history, output):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": history, "gen_ai.output.messages": output}
    return span(number, parent, start, start + 1, attributes)


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(call_id, amount):
    call = {"type": "tool_call", "id": call_id, "name": "pay", "arguments": {"amount": amount}}
    return {"role": "assistant", "parts": [call]}


def answers(call_id, text):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": text}]}


def numbered(*spans):
    """As the span processor would, had they ended in this order."""
    marks = [
        {"teamwatch.part": "p", "teamwatch.number": n + 1, "teamwatch.last": one is spans[-1]}
        for n, one in enumerate(spans)
    ]
    return [one | {"attributes": one["attributes"] + pairs(mark)} for one, mark in zip(spans, marks, strict=True)]


def request(*spans, vouched=False):
    resource = {"attributes": pairs({"service.name": "shop", "teamwatch.complete": str(vouched)})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def events_in(*paths):
    return [item.data for item in read(list(map(str, paths)), None, None) if isinstance(item, Record)]


def report_on(*paths, assume_complete=False):
    policy = load_policy(POLICY)
    return check_logs(policy, read(list(map(str, paths)), None, policy), "spans", assume_complete, False).to_dict()


def verdicts(mission):
    return {name: rule["verdict"] for name, rule in mission["rules"].items()}
