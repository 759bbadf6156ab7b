"""One trace as each tool saves it, and what damage to it does."""

import json
from base64 import b64encode

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from teamwatch import load_policy, parse_policy
from tests.otlp.support import POLICY, TRACE, agent, events_in, report_on, request, tool
from tests.readers.mutations import cleared, mutations, verdict
from tests.support import run

SPANS = (
    agent(1, 0, "lead"),
    tool(2, 1, {"amount": 600}),
    tool(3, 1, {"amount": 500}, 20, 21, None, status={"code": 2, "message": "declined"}),
)
ACTS = [
    ("lead", "tool_call", 600, None),
    ("tool", "tool_result", 600, False),
    ("lead", "tool_call", 500, None),
    ("tool", "tool_result", 500, True),
]


def flat(span):
    return {pair["key"]: pair["value"]["stringValue"] for pair in span["attributes"]}


def tempo():
    ids = ("traceId", "spanId", "parentSpanId")
    spans = [one | {key: b64encode(bytes.fromhex(one[key])).decode() for key in ids} for one in SPANS]
    return {"batches": request(*spans, vouched=True)["resourceSpans"]}


def jaeger():
    def tags(values):
        return [{"key": key, "type": "string", "value": value} for key, value in values.items()]

    spans = [
        {
            "traceID": TRACE,
            "spanID": one["spanId"].lstrip("0"),
            "operationName": "step",
            "references": [{"refType": "CHILD_OF", "traceID": TRACE, "spanID": "1"}] * bool(one["parentSpanId"]),
            "startTime": int(one["startTimeUnixNano"]) // 1000,
            "duration": (int(one["endTimeUnixNano"]) - int(one["startTimeUnixNano"])) // 1000,
            "tags": tags(flat(one) | ({"error": True} if "status" in one else {})),
            "logs": [],
            "processID": "p1",
            "warnings": None,
        }
        for one in SPANS
    ]
    processes = {"p1": {"serviceName": "shop", "tags": tags({"teamwatch.complete": "true"})}}
    trace = {"traceID": TRACE, "spans": spans, "processes": processes, "warnings": None}
    return {"data": [trace], "total": 0, "limit": 0, "offset": 0, "errors": None}


def print_spans(file):
    provider = TracerProvider(resource=Resource.create({"teamwatch.complete": "true"}))
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("invoke_agent lead", attributes=flat(SPANS[0])):
        for one in SPANS[1:]:
            with tracer.start_as_current_span("execute_tool pay", attributes=flat(one)) as span:
                with tracer.start_as_current_span("POST", attributes={"http.request.method": "POST"}):
                    pass
                if "status" in one:
                    span.record_exception(ValueError("declined"))
                    span.set_status(StatusCode.ERROR, "declined")


def sdk():
    class Printed(list):
        write, flush = list.append, lambda self: None

    print_spans(printed := Printed())
    return [json.loads(text) for text in printed]


FORMS = {
    "otlp": lambda: request(*SPANS, vouched=True),
    "tempo": tempo,
    "tempo v2": lambda: {"trace": request(*SPANS, vouched=True), "metrics": {"inspectedBytes": "9"}},
    "jaeger": jaeger,
    "jaeger, one trace": lambda: jaeger()["data"][0],
    "jaeger v3": lambda: {"result": request(*SPANS, vouched=True)},
    "sdk": sdk,
}


def acts(path):
    found = [event for event in events_in(path) if "args" in event]
    return [(event["agent"], event["kind"], event["args"]["amount"], event.get("error")) for event in found]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"indent": 2, "sort_keys": True}], ids=["one line", "indented"])
def test_each_is_recognised_and_sound(form, options, tmp_path):
    (path := tmp_path / "export").write_text(json.dumps(FORMS[form](), **options))
    assert acts(path) == ACTS
    [mission] = report_on(path)["missions"]
    assert (mission["verdict"], mission["completeness"]) == ("violation", "sound")


def test_what_the_sdk_prints_is_read_and_drafted(tmp_path):
    with (path := tmp_path / "printed.txt").open("w") as file:
        print_spans(file)
    assert acts(path) == ACTS
    assert set(parse_policy(run("init", path).stdout).roster.named) == {"lead", "tool"}


def test_events_that_carry_span_ids_are_not_spans(save):
    event = {"agent": "a", "kind": "pay", "time": 1, "trace_id": TRACE, "span_id": "1", "start_time": 1, "end_time": 2}
    assert report_on(save(event | {"attributes": {}}))["missions"][0]["mission"] is None


@pytest.mark.parametrize(
    "export", [jaeger() | {"errors": [{"msg": "slow"}]}, FORMS["tempo v2"]() | {"status": "PARTIAL"}]
)
def test_an_export_that_says_it_is_partial_is_not_sound(export, save):
    assert report_on(save(export))["missions"][0]["completeness"] != "sound"


@pytest.mark.parametrize("form", ["otlp", "tempo", "jaeger", "sdk"])
def test_no_damage_clears_a_breach(form, save):
    """To delete a tool's span deletes its result too, which nothing but the span processor can show."""

    def is_call(data):
        return ("spanId" in data or "operationName" in data or "context" in data) and "execute_tool" in str(data)

    policy, export = load_policy(POLICY), FORMS[form]()
    changes = [one for one in mutations(export, is_call) if not one.description.startswith("delete")]
    assert verdict(str(save(export)), policy) == "violation"
    assert cleared(changes, lambda data: str(save(data)), policy) == []
