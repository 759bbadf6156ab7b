"""Clients that are given several replicas. How long failover takes is measured by benchmarks/replica_faults.py."""

import json
import random
import socket
import threading
from contextlib import ExitStack, closing

import pytest

from teamwatch import Agent, Guard, TeamwatchError
from teamwatch.cli.app import run
from teamwatch.fabric import failover
from teamwatch.fabric.failover import Replicas, split_urls
from teamwatch.fabric.http_link import HttpLink
from tests.fabric.support import MockService, accept, nowhere
from tests.gateway.processes import wait_for

ALLOWED = 200, {"allowed": True}, {}
STATUS = {"verdict": "no_violation", "missions": []}
FAULTS = ["killed", "frozen", "unavailable", "cut short"]


@pytest.fixture(autouse=True)
def in_order(monkeypatch):
    monkeypatch.setattr(random.SystemRandom, "sample", lambda _, urls, count: list(urls))


@pytest.fixture
def replica():
    with ExitStack() as stack:

        def start(answer=lambda _: ALLOWED):
            mock = stack.enter_context(closing(MockService()))
            mock.answer = answer
            return mock

        yield start


@pytest.fixture
def broken(replica):
    """Gives the URL of a replica with this fault."""
    with ExitStack() as stack:

        def start(fault):
            if fault == "killed":
                return nowhere()
            if fault == "frozen":
                # The kernel accepts for a process that is stopped, as it does for this socket.
                listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                return f"http://127.0.0.1:{listener.getsockname()[1]}"
            cut = 200, {}, {"Content-Length": 100, "Connection": "close"}
            return replica(lambda _: cut if fault == "cut short" else (503, {"error": "no database"}, {})).url

        yield start


@pytest.mark.parametrize("fault", FAULTS)
def test_an_agent_delivers_through_another_replica(fault, broken, replica, tmp_path):
    good = replica(accept)
    with Agent("a", [broken(fault), good.url], tmp_path / "outbox") as agent:
        agent.emit("pay", amount=1)
        assert (agent.flush(9), agent.problem) == (True, "")
    assert [event["seq"] for event in good.events] == [1]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_guard_asks_another_replica(fault, broken, replica):
    good = replica()
    with Guard(url=f"{broken(fault)}, {broken(fault)},{good.url}") as guard:
        assert guard.attempt("a", "pay")
    assert len(good.bodies) == 1


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("form", ["repeated", "variable"])
def test_a_command_asks_another_replica(fault, form, broken, replica, monkeypatch, capsys):
    urls = broken(fault), replica(lambda _: (200, STATUS, {})).url
    monkeypatch.setenv("TEAMWATCH_URL", ",".join(urls) if form == "variable" else nowhere())
    assert run(["status", "--json", *(f"--url={url}" for url in urls if form == "repeated")]) == 0
    assert json.loads(capsys.readouterr().out) == STATUS


def test_every_replica_is_sent_the_same_request_and_the_client_stays_with_the_last(replica):
    down, good = replica(lambda _: (503, {}, {})), replica(lambda _: (200, {"allowed": True, "errors": []}, {}))
    with Guard(url=[down.url, good.url]) as guard:
        assert all(guard.attempt("a", "pay") for _ in range(2))
    [[first]], [[again], [second]] = down.bodies, good.bodies
    assert first == again
    assert (first["@key"] != second["@key"], first["@try"] != second["@try"]) == (True, True)
    with Guard(url=[down.url, good.url]) as guard:
        guard.feed({"agent": "a", "kind": "pay", "time": 1})
    assert down.headers["Idempotency-Key"] == good.headers["Idempotency-Key"] is not None


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_slow_decision_is_waited_for(is_alone, replica, monkeypatch):
    """Either its replica answers probes, or no other does."""
    probes, go_on, spare = [], threading.Event(), replica()

    def probe(_, url):
        probes.append(url)
        if len(probes) >= 4:
            go_on.set()
        return not is_alone

    monkeypatch.setattr(HttpLink, "probe", probe)
    slow = replica(lambda _: go_on.wait(30) and ALLOWED)
    with closing(HttpLink(Replicas([slow.url, spare.url]), None, None, patience=0.01)) as link:
        assert json.loads(link.exchange(b"{}")) == {"allowed": True}
    assert (len(slow.bodies), spare.bodies) == (1, [])


def test_a_replica_that_was_left_can_be_used_again(replica, monkeypatch):
    woken = threading.Event()
    first, second = replica(lambda _: woken.wait(30) and (200, "first", {})), replica(lambda _: (200, "second", {}))
    monkeypatch.setattr(HttpLink, "probe", lambda _, url: url == second.url or woken.is_set())
    with closing(HttpLink(Replicas([first.url, second.url]), None, None, patience=0.01)) as link:
        assert link.exchange(b"{}") == b'"second"'
        woken.set()
        second.answer = lambda _: (503, {}, {})
        assert link.exchange(b"{}") == b'"first"'


def test_a_replica_that_has_recovered_is_better_than_a_frozen_one(replica, broken):
    answers = iter([(503, {}, {}), (200, "recovered", {})])
    with closing(HttpLink(Replicas([replica(lambda _: next(answers)).url, broken("frozen")]), None, None)) as link:
        assert link.exchange(b"{}") == b'"recovered"'


def test_a_frozen_replica_is_not_sent_an_order(replica):
    good = replica(lambda _: (200, {"deleted": []}, {}))
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        urls = f"http://127.0.0.1:{frozen.getsockname()[1]},{good.url}"
        assert run(["mission", "delete", "m", "--url", urls]) == 0
        with frozen.accept()[0] as connection:
            assert wait_for(lambda: connection.recv(100)).startswith(f"GET {failover.PROBE_ROUTE}".encode())
    assert good.bodies == [[{"mission": "m"}]]


def test_a_refusal_is_final(replica):
    strict, spare = replica(lambda _: (401, {"error": "no token"}, {})), replica()
    assert "no token" in Guard(url=[strict.url, spare.url]).attempt("a", "pay").reason
    assert spare.bodies == []


def test_with_no_replica_nothing_is_allowed_and_each_is_named():
    urls = [nowhere(), nowhere()]
    decision = Guard(url=urls).attempt("a", "pay")
    assert (decision.allowed, [url in decision.reason for url in urls]) == (False, [True, True])
    with pytest.raises(TeamwatchError) as error:
        run(["status", "--url", ",".join(url.replace("//", "//me:hunter2@") for url in urls)])
    assert [part in str(error.value) for part in (*urls, "hunter2")] == [True, True, False]


def test_only_a_comma_before_a_url_divides():
    assert split_urls(["http://a/x,y, https://b", "http://a/x,y"]) == ["http://a/x,y", "https://b"]


@pytest.mark.parametrize("urls", [[], [1], {"http://a"}, ["http://a", "mqtt://b"], "http://a,http://b:port"])
def test_a_bad_list_is_an_error(urls, tmp_path):
    with pytest.raises(TeamwatchError, match="address"):
        Agent("a", urls, tmp_path / "outbox")
