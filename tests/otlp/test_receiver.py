import gzip
import json
from itertools import permutations

from google.rpc.status_pb2 import Status

from teamwatch.readers.otlp.requests import spans_in
from teamwatch.service.span_spool import END_AWAITED, IDS_KEPT, SpanSpool
from tests.gateway.processes import wait_for
from tests.otlp.support import agent, answers, asks, model, numbered, request, says, tool, verdicts

LEAD, PAYMENT = agent(1, 0, "lead"), tool(2, 1, {"amount": 600})
JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}


def post(service, *spans, **flags):
    answer = service.http.post("/v1/traces", json=request(*spans, **flags))
    assert answer.status_code == 200
    return answer.json()


def mission(service):
    return service.http.get("/v1/report").json()["missions"][0]


def test_a_span_waits_through_a_kill_for_its_agent_and_a_retry_counts_once(serve):
    service = serve()
    assert post(service, PAYMENT) == {}
    service.kill()
    service.start()
    post(service, LEAD), post(service, PAYMENT), post(service, PAYMENT, LEAD)
    budget = mission(service)["rules"]["budget"]
    assert budget["verdict"] == "unknown"
    assert "teamwatch.complete=true" in budget["doubts"][0]["message"]
    post(service, tool(3, 1, {"amount": 401}, 20, 21))
    found = verdicts(mission(service))
    assert (found["own_share"], found["budget"], found["counted_once"]) == ("violation", "violation", "unknown")


def test_a_vouched_trace_is_cleared_and_a_late_span_withdraws_that(serve):
    service = serve()
    post(service, PAYMENT, LEAD, vouched=True)
    wait_for(lambda: mission(service)["verdict"] == "no_violation")
    post(service, tool(3, 1, {"amount": 1}, 20, 21), vouched=True)
    assert mission(service)["verdict"] == "unknown"


def test_a_numbered_trace_that_lacks_a_span_is_not_cleared(serve):
    service = serve()
    post(service, *numbered(tool(3, 1, {"amount": 600}), PAYMENT, LEAD)[1:])
    wait_for(lambda: mission(service)["mission"])
    assert set(verdicts(mission(service)).values()) == {"unknown"}
    assert "declared" in {gap["why"] for gap in mission(service)["gaps"]}


def test_it_answers_as_otlp_says(serve):
    send, read = "s" * 16, "r" * 16
    service = serve(TEAMWATCH_SEND_TOKEN=send, TEAMWATCH_READ_TOKEN=read)

    def status(body, headers, token=send):
        return service.http.post("/v1/traces", content=body, headers=headers | {"authorization": f"Bearer {token}"})

    zipped = JSON | {"content-encoding": "gzip"}
    body = json.dumps(request(LEAD, PAYMENT | {"traceId": "x"})).encode()
    assert status(gzip.compress(body), zipped).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert status(b"", PROTOBUF).status_code == status(b"{}", JSON).status_code == 200
    assert [status(body, JSON, token).status_code for token in ("wrong", read)] == [401, 403]
    assert status(body, {"content-type": "text/plain"}).status_code == 415
    assert status(gzip.compress(b" " * 2**24), zipped).status_code == 413
    for bad, headers in [(body, zipped), (gzip.compress(body)[:-9], zipped), (b"[1]", JSON), (b'{"a": 1}', JSON)]:
        assert status(bad, headers).status_code == 400
    refusal = status(b"\xff", PROTOBUF)
    assert (refusal.status_code, refusal.headers["content-type"]) == (400, "application/x-protobuf")
    assert "not an OTLP trace request" in Status.FromString(refusal.content).message


def test_over_the_rate_it_asks_for_a_retry(serve):
    service = serve("--max-rate", "1")
    post(service, *(tool(n, 1, {}) for n in range(2, 500)))
    answer = service.http.post("/v1/traces", json=request(LEAD))
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")


def lines_from(spool, now):
    spool.settle(now)
    parcels = spool.parcels(now)
    spool.note_deliveries(parcels, [], now)
    return [json.loads(line) for parcel in parcels for line in parcel.body.splitlines()]


def test_a_span_whose_parent_never_comes_is_stored_in_the_end_and_then_forgotten(tmp_path):
    spool = SpanSpool(tmp_path)
    spool.add(spans_in(request(PAYMENT)), 0, 10)
    assert lines_from(spool, END_AWAITED - 1) == []
    assert "unattributed_tool_call" in [line["kind"] for line in lines_from(spool, END_AWAITED)]
    assert lines_from(spool, IDS_KEPT - 1) == []
    spool.add(spans_in(request(PAYMENT)), IDS_KEPT - 1, 10)
    assert lines_from(spool, 2 * IDS_KEPT) == []


def test_a_tool_span_that_comes_after_its_call_was_counted_adds_only_the_result(tmp_path):
    spool = SpanSpool(tmp_path)
    spool.add(spans_in(request(LEAD, model(3, 1, 1, [], [asks("c", 600)]))), 0, 10)
    assert [line["kind"] for line in lines_from(spool, 10)] == ["tool_call"]
    spool.add(spans_in(request(PAYMENT)), 20, 10)
    assert [line["kind"] for line in lines_from(spool, 30)] == ["tool_result"]


def test_an_act_too_long_for_a_line_still_counts(tmp_path):
    spool = SpanSpool(tmp_path)
    spool.add(spans_in(request(LEAD, tool(2, 1, {"amount": 5}, result="x" * 300_000))), 0, 10)
    result = lines_from(spool, 0)[1]
    assert (result["args"], result["text"]) == ({"amount": 5}, {"@unreadable": True})


def test_the_same_acts_are_stored_in_any_order_of_arrival(tmp_path):
    history = [says("user", "Pay."), asks("c", 600), answers("c", "ok")]
    spans = (
        LEAD,
        PAYMENT,
        model(3, 1, 1, history[:1], history[1:2]),
        model(4, 1, 20, history, [says("assistant", "Ok")]),
    )
    spool = SpanSpool(tmp_path)
    for number, order in enumerate(permutations(spans), 1):
        for span in order:
            spool.add(spans_in(request(span | {"traceId": f"{number:032x}"})), 0, 10)
        assert sorted((line["agent"], line["kind"]) for line in lines_from(spool, 10)) == [
            ("lead", "message"),
            ("lead", "tool_call"),
            ("tool", "tool_result"),
            ("user", "message"),
        ]
