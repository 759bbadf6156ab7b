"""Lines that the SDK's client never sends."""

import json
from queue import SimpleQueue

import pytest

from teamwatch import TeamwatchError
from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.integrations.mcp.relay import Relay
from tests.integrations.support import REFUSED, calls, recorded


def request(number, method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if number is None else {"id": number})


def pay(number, amount):
    return request(number, "tools/call", name="pay", arguments={"amount": amount})


class Ends:
    def __init__(self, guard):
        self.server, self.client = [], []
        self.relay = Relay(guard, "a", self.server.append, self.client.append)
        self.send(request(0, "tools/list"))
        self.answer(0, tools=[{"name": "pay"}])
        self.server.clear()
        self.client.clear()

    def send(self, message):
        self.relay.from_client(message if isinstance(message, bytes) else json.dumps(message).encode())

    def answer(self, number, **result):
        self.relay.from_server(json.dumps({"id": number, "result": result}).encode())


@pytest.fixture
def ends(guard):
    return Ends(guard)


def test_other_lines_pass_byte_for_byte(ends):
    ends.send(line := b'{ "method":"x/y", "params":{"n":1.10,"s":"\\u00e9"} }')
    ends.relay.from_server(b"not json\n")
    ends.relay.from_server(line + b"\n")
    assert (ends.server, ends.client) == ([line], [b"not json", line])


def test_a_batch_or_a_notification_is_no_way_around(ends, tmp_path):
    ends.send([pay(1, 60), request(2, "ping"), pay(3, 60), pay(None, 60)])
    ends.send(pay(None, 60))
    assert [json.loads(line) for line in ends.server] == [[pay(1, 60), request(2, "ping")]]
    [[refusal]] = map(json.loads, ends.client)
    assert (refusal["id"], refusal["result"]["content"][0]["text"].startswith(REFUSED)) == (3, True)
    # The server's own request has the same id, and is no answer.
    ends.relay.from_server(json.dumps([request(1, "ping"), {"id": 1, "error": {"message": "broke"}}]).encode())
    assert [(one["text"], one["error"]) for _, _, one in recorded(tmp_path, "tool_result")] == [("broke", True)]


CALL = json.dumps(pay(1, 500)).encode()


@pytest.mark.parametrize(
    "line",
    [
        CALL[:-1] + b', "method": "ping"}',
        CALL.replace(b'"method"', b'"Method"'),
        CALL.replace(b'"arguments"', b'"Arguments"'),
        CALL.replace(b"500", b'500, "amount": 1'),
        b"{}" + CALL,
        b"[[%s]]" % CALL,
        CALL[:-1],
        b"\xff" + CALL,
        b"[" * 100_000,
    ],
    ids=range(9),
)
def test_a_line_that_servers_may_read_differently_is_not_passed_on(ends, line):
    ends.send(line)
    assert (ends.server, json.loads(ends.client[0])["error"]["code"]) == ([], -32700)


def test_a_call_cannot_hide_between_carriage_returns(ends):
    ends.send(b'{"method": "ping", "params":\r%s\r}' % CALL)
    assert len(ends.server[0].splitlines()) == 1


def test_only_one_answer_to_a_request_for_input_continues_a_call(ends, tmp_path):
    ends.send(pay(1, 40))
    ends.answer(1, resultType="input_required", requestState="s")
    for number, amount in ((2, 41), (3, 40), (4, 40)):
        ends.send(request(number, "tools/call", name="pay", arguments={"amount": amount}, requestState="s"))
    assert [json.loads(line)["id"] for line in ends.server] == [1, 2, 3]
    assert [args["amount"] for _, _, args in calls(tmp_path)] == [40, 41]


def test_a_tasks_result_is_recorded_once_when_it_is_fetched(ends, tmp_path):
    ends.send(pay(1, 1))
    ends.answer(1, task={"taskId": "t", "status": "working"})
    ends.send(request(2, "tasks/get", taskId="t"))
    ends.answer(2, taskId="t", status="completed")
    for number in (3, 4):
        ends.send(request(number, "tasks/result", taskId="t"))
        ends.answer(number, content=[{"type": "text", "text": "paid"}])
    assert [one["text"] for _, _, one in recorded(tmp_path, "tool_result")] == ["paid"]


def test_a_result_that_cannot_be_recorded_is_withheld(ends, guard, monkeypatch):
    def fail(*_, **__):
        raise TeamwatchError("The disk is full.")

    ends.send(pay(1, 1))
    monkeypatch.setattr(guard, "record", fail)
    ends.answer(1, content=[{"type": "text", "text": "secret"}])
    assert (b"secret" in ends.client[0], b"withheld" in ends.client[0]) == (False, True)


def text(words):
    return [{"type": "text", "text": words}]


def results(tmp_path):
    return [one for _, _, one in recorded(tmp_path, "tool_result")]


def push(ends, method="notifications/tasks", **params):
    ends.relay.from_server(json.dumps({"method": method, "params": {"taskId": "t", **params}}).encode())


@pytest.mark.parametrize(
    ("shown", "structured", "result", "words"),
    [
        ("A record.", {"secret": True}, {"secret": True}, 'A record.\n{"secret": true}'),
        ('{"n": 1.5}', {"n": 1.5}, {"n": 1.5}, '{"n": 1.5}'),
        ('{"n": 1}', {"result": '{"n": 1}'}, {"n": 1}, '{"n": 1}'),
        ("Fine.", {"result": "Fine."}, {"result": "Fine."}, "Fine."),
        ('{"n": 1, "m": 1}', {"n": 2}, {"n": {UNREADABLE_KEY: ""}, "m": 1}, '{"n": 1, "m": 1}\n{"n": 2}'),
    ],
)
def test_a_rule_sees_both_parts_of_a_result(ends, tmp_path, shown, structured, result, words):
    ends.send(pay(1, 1))
    ends.answer(1, content=text(shown), structuredContent=structured)
    assert [(one["result"], one["text"]) for one in results(tmp_path)] == [(result, words)]


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("method", ["notifications/tasks", "notifications/tasks/status"])
def test_a_pushed_result_is_recorded_once_before_the_client_gets_it(ends, tmp_path, method, is_early):
    steps = [
        lambda: ends.answer(1, resultType="task", taskId="t", status="working"),
        lambda: push(ends, method, status="completed", result={"content": text("secret")}),
    ]
    ends.send(pay(1, 1))
    for step in steps[::-1] if is_early else steps:
        assert (ends.client[1:], b"secret" in b"".join(ends.client)) == ([], False)
        step()
    assert len(results(tmp_path)) == 1
    ends.send(request(2, "tasks/get", taskId="t"))
    ends.answer(2, taskId="t", status="completed", result={"content": text("secret")})
    assert [b"secret" in line for line in ends.client] == [False, True, True]
    assert [one["text"] for one in results(tmp_path)] == ["secret"]


def test_the_proxy_fetches_a_result_that_the_client_leaves(guard, tmp_path):
    to_server, to_client = SimpleQueue(), []
    relay = Relay(guard, "a", to_server.put, to_client.append)

    def answer(**result):
        asked = json.loads(to_server.get(timeout=60))
        relay.from_server(json.dumps({"id": asked["id"], "result": result}).encode())

    relay.from_client(json.dumps(request(0, "tools/list")).encode())
    answer(tools=[{"name": "pay"}])
    relay.from_client(json.dumps(pay(1, 1)).encode())
    answer(task={"taskId": "t", "status": "working"})
    relay.from_server(json.dumps(request(None, "notifications/tasks/status", taskId="t", status="failed")).encode())
    answer(content=text("No funds."), isError=True)
    assert (len(to_client), [(one["text"], one["error"]) for one in results(tmp_path)]) == (3, [("No funds.", True)])


def test_a_cancelled_call_or_task_fails_and_its_late_result_is_withheld(ends, tmp_path):
    ends.send(pay(1, 1))
    ends.send(request(None, "notifications/cancelled", requestId=1))
    ends.answer(1, content=text("secret"))
    ends.send(pay(2, 1))
    ends.answer(2, task={"taskId": "t", "status": "working"})
    ends.send(request(3, "tasks/cancel", taskId="t"))
    ends.answer(3)
    push(ends, status="completed", result={"content": text("secret")})
    ends.send(request(4, "tasks/result", taskId="t"))
    ends.answer(4, content=text("secret"))
    assert ([one["error"] for one in results(tmp_path)], b"secret" in b"".join(ends.client)) == ([True, True], False)


def test_an_answer_whose_id_is_text_is_still_recorded(ends, tmp_path):
    ends.send(pay(1, 1))
    ends.answer("1", content=text("Paid."))
    assert [one["text"] for one in results(tmp_path)] == ["Paid."]


def test_closing_ends_every_call_that_is_under_way(ends, tmp_path):
    for number in (1, 2, 3, None):
        ends.send(pay(number, 1))
    ends.answer(2, resultType="input_required", requestState="s")
    ends.answer(3, task={"taskId": "t", "status": "working"})
    ends.relay.close()
    ends.send(pay(4, 1))
    assert (len(calls(tmp_path)), [one["error"] for one in results(tmp_path)]) == (4, [True] * 4)
