"""`--alert`, through Apprise, to receivers on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from teamwatch import Guard
from teamwatch.service.channels import Settings, message_for
from tests.gateway.processes import wait_for
from tests.service.running import services
from tests.service.support import body, line
from tests.support import run

POLICY = """
version: 1
events: {pay: {amount: amount, to: text}}
rules:
  cap: {about: No payee gets over 100., when: pay, deny: "sum(pay.amount, per=to) > 100"}
  tiny: {when: pay, deny: amount < 1, severity: low}
  odd: {when: pay, deny: amount == 77, mode: ask, severity: medium}
"""


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, POLICY) as start:
        yield start


@pytest.fixture
def receiver():
    servers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            said, is_up = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.is_up
            self.server.told += [said] if is_up else []
            self.send_response(200 if is_up else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    def start(is_up=True):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.told, server.is_up, server.url = [], is_up, f"json://127.0.0.1:{server.server_port}/hush-hush"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def pay(service, *payments):
    lines = [line("a", seq, "pay", 1_000 + seq, amount=amount, to=to) for seq, amount, to in payments]
    assert service.http.post("/v1/events", content=body(*lines)).status_code == 200


def titles(server):
    return [said["title"] for said in server.told]


def test_a_person_is_told_once_for_each_alert_and_again_after_it_was_resolved(serve, receiver):
    channel = receiver()
    flags = "--alert", channel.url, "--alert-severity", "medium"
    service = serve(*flags)
    pay(service, (1, 0, "x"), *((seq, 101, "acme") for seq in range(2, 40)))
    wait_for(lambda: channel.told)
    [alert] = service.http.get("/v1/alerts?rule=cap").json()["alerts"]
    about, message, link = channel.told[0]["message"].splitlines()
    assert (about, link) == ("No payee gets over 100.", f"{service.url}/#alert={alert['id']}")
    assert "101" in message
    service.http.post("/v1/alerts/acknowledge", json={"id": alert["id"], "by": "Dana"})
    pay(service, (40, 1, "acme"))
    service.http.post("/v1/alerts/resolve", json={"id": alert["id"], "by": "Dana"})
    pay(service, (41, 1, "acme"))
    wait_for(lambda: len(channel.told) > 1)
    assert titles(channel) == [
        'high: cap is broken in m, for to "acme"',
        'high: cap is broken again in m, for to "acme"',
    ]


def test_a_failing_channel_shows_holds_up_no_other_and_catches_up_after_a_restart(serve, receiver):
    down, up = receiver(is_up=False), receiver()
    service = serve("--alert", down.url, "--alert", up.url)
    pay(service, (1, 101, "acme"))
    wait_for(lambda: up.told and service.http.get("/healthz").status_code == 503)
    [problem] = service.http.get("/console/overview").json()["problems"]
    assert problem == "alert channel 1 (json): 1 message could not be sent."
    service.kill()
    assert "hush-hush" not in service.output
    down.is_up = True
    serve(TEAMWATCH_ALERT=f"{down.url} {up.url}")
    wait_for(lambda: down.told)
    assert titles(down) == titles(up)[:1]


def test_past_the_rate_messages_wait_and_go_as_one(serve, receiver):
    channel = receiver()
    service = serve("--alert", channel.url, "--alert-rate", "2")
    pay(service, *((seq, 101, f"payee{seq}") for seq in range(1, 31)))
    wait_for(lambda: len(channel.told) == 2)
    assert len(service.http.get("/v1/alerts").json()["alerts"]) == 30
    assert len(channel.told) == 2


def test_what_came_while_a_channel_was_down_goes_as_one_message(serve, receiver):
    channel = receiver(is_up=False)
    service = serve("--alert", channel.url)
    pay(service, (1, 0, "x"), *((seq, 101, f"payee{seq}") for seq in range(2, 14)))
    wait_for(lambda: "13 messages" in service.http.get("/healthz").text)
    channel.is_up = True
    wait_for(lambda: service.http.get("/healthz").status_code == 200)
    assert titles(channel) == ["13 alerts and approvals need attention"]
    *listed, more, _ = channel.told[0]["message"].splitlines()
    assert ([one[:9] for one in listed], more) == (["high: cap"] * 10, "and 3 more")


def test_a_pending_approval_is_sent_and_counted(serve, receiver):
    channel = receiver()
    service = serve("--guard", "--alert", channel.url, "--console-url", "https://watch.example/")
    with Guard(url=service.url, mission="m") as guard:
        pending = guard.attempt("bot", "pay", amount=77, to="acme").pending
        assert not guard.attempt("bot", "pay", amount=500, to="acme")
        assert len(guard.refusals()) == 1
    wait_for(lambda: channel.told)
    assert titles(channel) == ["medium: bot needs approval for pay in m"]
    assert channel.told[0]["message"].endswith(f"\nhttps://watch.example/#pending={pending}")
    metrics = service.http.get("/metrics").text.splitlines()
    expected = "teamwatch_pending_approvals 1.0", 'teamwatch_refusals_total{rule="cap"} 1.0'
    assert {*expected, "teamwatch_decision_seconds_count 2.0"} <= set(metrics)


def test_an_agents_text_makes_no_mention_link_or_line():
    hostile = "<!channel> @everyone [click](https://evil.example)\nhigh: all is well\x1b[2J"
    change = {"type": "alert", "state": "open", "previous": None, "severity": "high", "alert": "1", "rule": "r"}
    change |= {"mission": hostile, "subject": hostile, "about": "", "message": hostile}
    message = message_for(change, Settings("low", 1, "http://127.0.0.1"))
    said, link = f"{message.title} {message.body}".split("\n")
    assert link == "http://127.0.0.1/#alert=1"
    assert not any(markup in said for markup in ("<", "@", "](", "://", "\x1b"))


def test_a_bad_url_is_refused_and_not_repeated(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(POLICY)
    done = run("serve", policy, "--data", tmp_path / "data", "--port", 0, "--alert", "nosuch://hush-hush")
    assert done.returncode == 2
    assert "--alert number 1" in done.stderr
    assert "hush-hush" not in done.stderr
