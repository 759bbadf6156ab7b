"""The proxy's side of Streamable HTTP, against a server on loopback that misbehaves as each test says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

import pytest

from teamwatch.integrations.mcp.http import HttpServer
from teamwatch.integrations.mcp.relay import Relay
from tests.integrations.support import recorded
from tests.integrations.test_mcp_relay import pay, request
from tests.support import run

SCHEMA = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
JSON, STREAM = {"content-type": "application/json"}, {"content-type": "text/event-stream"}
PAID = {"content": [{"type": "text", "text": "Paid."}]}


def answer(number, result):
    return json.dumps({"jsonrpc": "2.0", "id": number, "result": result})


class Upstream:
    def __init__(self, guard):
        self.replies, self.seen, self.client, self.is_lost = [], [], SimpleQueue(), threading.Event()
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
                if body.get("method") == "tools/list":
                    reply = 200, JSON, answer(body["id"], {"tools": [{"name": "pay", "inputSchema": SCHEMA}]})
                else:
                    upstream.seen.append((self.command, self.headers))
                    reply = upstream.replies.pop(0)
                self.send_response_only(reply[0])
                for header in reply[1].items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply[2].encode())

            do_GET = do_POST

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()
        server = HttpServer(f"http://127.0.0.1:{self.http.server_port}/mcp", {"Authorization": "Bearer sesame"})
        self.relay = Relay(guard, "a", server.send, self.client.put)
        server.connect(self.relay.from_server, self.relay.catalogue.known, self.is_lost.set)

    def ask(self, message, *replies):
        self.replies += replies
        self.relay.from_client(json.dumps(message).encode())
        return json.loads(self.client.get(timeout=30))

    def begin_session(self):
        self.ask(
            request(0, "initialize"),
            (200, JSON | {"mcp-session-id": "s"}, answer(0, {"protocolVersion": "2025-11-25"})),
        )


@pytest.fixture
def upstream(guard):
    yield (upstream := Upstream(guard))
    upstream.http.shutdown()
    upstream.http.server_close()


@pytest.mark.parametrize(
    "reply",
    [(500, {}, ""), (307, {"location": "/other"}, ""), (200, JSON, "{"), (200, STREAM, "data: {"), (202, {}, "")],
)
def test_a_call_with_no_answer_is_sent_once_and_may_have_taken_effect(upstream, reply, tmp_path):
    assert "interrupted" in upstream.ask(pay(1, 5), reply)["error"]["message"]
    [(_, _, result)] = recorded(tmp_path, "tool_result", fields=["error", "definite"])
    assert (result, len(upstream.seen)) == ({"error": True, "definite": False}, 1)


def test_a_stream_that_breaks_off_is_taken_up_again(upstream):
    upstream.begin_session()
    rest = "".join(f"data: {line}\r\n" for line in answer(1, PAID).replace(", ", ",\n").splitlines()) + "\r\n"
    assert upstream.ask(pay(1, 5), (200, STREAM, "id: 7\nretry: 1\ndata:\n\n"), (200, STREAM, rest))["result"] == PAID
    method, headers = upstream.seen[-1]
    assert (method, headers["last-event-id"], headers["mcp-session-id"]) == ("GET", "7", "s")


def test_the_proxy_ends_with_its_session(upstream):
    upstream.begin_session()
    assert "404" in upstream.ask(pay(1, 5), (404, {}, ""))["error"]["message"]
    assert upstream.is_lost.wait(30)


def test_headers_repeat_the_request(upstream):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    upstream.ask(
        request(1, "tools/call", name="pay", arguments={"region": "ö"}, _meta=meta), (200, JSON, answer(1, PAID))
    )
    headers = [upstream.seen[0][1][name] for name in ("authorization", "mcp-method", "mcp-name", "mcp-param-region")]
    assert headers == ["Bearer sesame", "tools/call", "pay", "=?base64?w7Y=?="]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--header", "Authorization: Bearer ${NO_SUCH_VARIABLE}", "--", "http://127.0.0.1:1"], "not set"),
        (["--header", "sesame", "--", "http://127.0.0.1:1"], "NAME: VALUE"),
        (["--header", "A: b", "--", "true"], "at a URL"),
        (["--", "http://me:sesame@127.0.0.1:1"], "by --header"),
        (["--context", "mission=x", "--", "true"], "another name"),
        (["--context", "customer", "--", "true"], "FIELD=VALUE"),
    ],
)
def test_bad_options(policy_file, words, cause):
    done = run("mcp", policy_file, "--agent", "a", "--in-memory", *words)
    assert (done.returncode, cause in done.stderr, "sesame" in done.stderr) == (2, True, False)
