"""The real process, over loopback."""

import json
import resource
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.wire import LARGEST_BODY
from teamwatch.service.access import VARIABLES, Access
from tests.gateway.processes import wait_for
from tests.service.support import POLICY, body, line, marks, pay
from tests.support import run

TOKENS = {role: f"{role}-0123456789abcdef" for role in VARIABLES}
ROUTES = {
    "POST /v1/events": {"send"},
    **{
        f"GET {path}": {"read", "operator"}
        for path in ("/v1/report", "/v1/status", "/v1/changes", "/healthz", "/metrics")
    },
    **{f"POST /v1/missions/{action}": {"operator"} for action in ("open", "join", "close", "delete")},
    "PUT /v1/policy": {"operator"},
}


def post(service, *lines, **options):
    return service.http.post("/v1/events", content=body(*lines), **options)


def changes(service, after=0):
    last, found = service.http.get("/v1/status").json()["last_change"], []
    with service.http.stream("GET", "/v1/changes", params={"after": after}) as stream:
        for text in stream.iter_lines():
            found += [json.loads(text[6:])] if text.startswith("data: ") else []
            if found and found[-1]["id"] >= last:
                break
    return found


def test_what_is_acknowledged_survives_a_kill_and_the_commands_agree(serve):
    service = serve()
    assert run("mission", "open", "m", "a", "b", "--url", service.url).returncode == 0
    assert post(service, pay("a", 1, 60), b"{", pay("b", 1, 60)).json()["stored"] == 2
    service.kill()
    service.start()
    status = run("status", "--url", service.url)
    assert (status.returncode, "budget" in status.stdout) == (1, True)
    assert [change["rule"] for change in changes(service) if change["type"] == "incident"] == ["budget"]
    assert run("check", service.policy, "-", "--live", stdin=run("export", service.data).stdout).returncode == 1

    service.policy.write_text(POLICY.replace("> 100", "> 500"))
    assert run("reload", service.policy, "--url", service.url).returncode == 0
    post(service, *marks("end", a=1, b=1))
    report = service.http.get("/v1/report").json()
    assert report["verdict"] == "no_violation"
    bad = service.http.put("/v1/policy", content=POLICY.replace("pay.amount", "pay.amont"))
    assert (bad.status_code, "amount" in bad.json()["error"]) == (400, True)
    assert service.http.get("/v1/report").json()["policy_hash"] == report["policy_hash"]

    metrics = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = {(sample.name, *sample.labels.values()): sample.value for one in metrics for sample in one.samples}
    assert samples["teamwatch_missions", "ended", "no_violation"] == 1
    assert samples["teamwatch_lines_stored_total",] == 2

    assert run("mission", "delete", "m", "--url", service.url).stdout == "Deleted 1 mission: m.\n"
    assert [change.get("state") for change in changes(service) if change["mission"] == "m"] == ["deleted"]
    service.popen.terminate()
    assert service.popen.wait(60) == 0


def test_every_route_needs_its_own_token(serve):
    service = serve(**{VARIABLES[role]: token for role, token in TOKENS.items()})
    for route, allowed in ROUTES.items():
        for role, token in [*TOKENS.items(), (None, "wrong"), (None, None)]:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            with service.http.stream(*route.split(), headers=headers) as response:
                expected = (200, 400) if role in allowed else (403,) if role else (401,)
                assert response.status_code in expected, (route, role)


@pytest.mark.parametrize(
    ("host", "tokens"),
    [
        ("0.0.0.0", {}),
        ("127.0.0.1", {"send": TOKENS["send"]}),
        ("0.0.0.0", {"send": "short", "read": TOKENS["read"]}),
        ("0.0.0.0", {"send": TOKENS["read"], "read": TOKENS["read"]}),
    ],
)
def test_weak_access_is_refused_at_the_start(host, tokens):
    with pytest.raises(TeamwatchError, match=r"token|TOKEN"):
        Access(host, {VARIABLES[role]: token for role, token in tokens.items()})


def test_bad_requests_get_their_status(serve):
    service = serve("--max-rate", 10)
    http = service.http
    assert http.get("/v1/report", headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert [http.get(path).status_code for path in ("/v2", "/v1/events", "/v1/report?mission=x")] == [404, 405, 404]
    assert http.get("/v1/changes?after=x").status_code == 400
    assert http.post("/v1/missions/open", json={"mission": "m", "agents": ["z"]}).status_code == 400
    assert http.post("/v1/missions/delete", json={}).status_code == 400
    assert http.post("/v1/events", content=b"\n" * 200_001).status_code == 413
    with socket.create_connection(("127.0.0.1", service.port)) as sender:
        sender.sendall(
            b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (LARGEST_BODY + 1)
        )
        assert sender.recv(12) == b"HTTP/1.1 413"
    assert post(service, *[b""] * 5_000).status_code == 200
    flood = post(service, pay("a", 1, 1))
    assert (flood.status_code, flood.headers["retry-after"]) == (429, "1")


def test_an_idempotency_key_hides_only_the_same_body(serve):
    service = serve()
    for amount in (1, 1, 2):
        unnumbered = {"agent": "a", "time": 1, "kind": "pay", "amount": amount}
        assert post(service, unnumbered, headers={"Idempotency-Key": "1"}).json()["stored"] == 1
    assert run("export", service.data).stdout.count('"pay"') == 2


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_acknowledges_nothing_and_the_service_recovers(serve):
    service = serve()
    resource.prlimit(service.popen.pid, resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
    for seq in range(1, 100):
        response = post(service, event := line("a", seq, "pay", amount=0, note="x" * 100_000))
        if response.status_code != 200:
            break
    assert (response.status_code, service.http.get("/healthz").status_code) == (507, 503)
    assert service.http.get("/v1/report").status_code == 200
    assert run("export", service.data).stdout.count('"pay"') == seq - 1
    resource.prlimit(service.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert (post(service, event).status_code, service.http.get("/healthz").status_code) == (200, 200)
    service.kill()
    assert run("export", service.data).stdout.count('"pay"') == seq


def test_the_webhook_gets_every_change_in_order_through_failures_and_a_kill(serve):
    taken, is_up = [], threading.Event()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            change, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), 500
            if is_up.is_set():
                taken.append(change)
                status = 204
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        service = serve("--webhook", f"http://127.0.0.1:{receiver.server_port}/", NO_PROXY="127.0.0.1")
        post(service, pay("a", 1, 101), *marks("end", a=1, b=0, c=0))
        for restarts in (True, False):
            wait_for(lambda: "webhook" in service.http.get("/healthz").json()["problems"])
            if restarts:
                service.kill()
                service.start()
        is_up.set()
        told = changes(service)
        wait_for(lambda: len(taken) >= len(told))
        receiver.shutdown()
    assert taken == told


def test_a_deleted_missions_changes_are_no_longer_served(serve):
    service = serve()
    post(service, line("c", 1, "enter", zone="core-secret"), *marks("end", a=0, b=0, c=1))
    assert "core-secret" in json.dumps(changes(service))
    assert service.http.post("/v1/missions/delete", json={"mission": "m"}).json() == {"deleted": ["m"]}
    assert "core-secret" not in json.dumps(changes(service))
