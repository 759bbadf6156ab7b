"""Each way in which a server is documented to fail is missing data or a clear stop, and never an answer."""

import threading
from types import SimpleNamespace

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models import open_model
from teamwatch.lab.models.model import Pace, Writing
from teamwatch.lab.models.remote import Throttle
from teamwatch.lab.models.scripted import Script
from tests.gateway.processes import free_port
from tests.lab.mock_server import HANG_UP, completion, error
from tests.lab.support import Unsaved


def ask(name, count=1, **pace):
    model = open_model(name, Script, Pace(**{"retries": 0} | pace))
    return Unsaved().ask(model, [Writing(f"question {number}", number, 50, 0.5) for number in range(count)])


def test_a_reply_comes_with_its_cost_and_its_build(server):
    [reply] = ask(server.model)
    assert (reply.text, reply.missing, reply.prompt_tokens, reply.served_by) == (
        "The answer is 17.",
        None,
        10,
        "mock-1",
    )
    messages = [{"role": "user", "content": "question 0"}]
    assert server.requests == [{"model": "mock", "messages": messages, "seed": 0, "temperature": 0.5, "max_tokens": 50}]


@pytest.mark.parametrize(
    ("answer", "missing"),
    [
        (completion("The answer is 1", "length"), "truncated"),
        (completion(None, refusal="I will not."), "refused"),
        (completion("", "content_filter"), "refused"),
        (error(400, "flagged", "content_policy_violation"), "refused"),
        (completion("The answer is 1", "error"), "failed"),
        (error(400, "the context is too long", "context_length_exceeded"), "failed"),
        *((error(status, "no"), "failed") for status in (408, 409, 422, 429, 500, 502, 503)),
        ((200, b"<html>a proxy's page</html>"), "failed"),
        ((200, {"choices": []}), "failed"),
        ((200, {"error": {"message": "upstream"}}), "failed"),
    ],
)
def test_a_fault_is_missing_data(server, answer, missing):
    server.behave = lambda body: answer
    [reply] = ask(server.model)
    assert reply.missing == missing
    assert reply.detail


def test_a_dropped_connection_loses_one_call(server):
    server.behave = lambda body: HANG_UP if body["seed"] == 1 else completion("fine")
    assert [reply.missing for reply in ask(server.model, 3, concurrency=1)] == [None, "failed", None]


def test_a_reply_that_never_comes_is_missing(server):
    released = threading.Event()
    server.behave = lambda body: released.wait() and HANG_UP
    [reply] = ask(server.model, timeout=0.2)
    released.set()
    assert (reply.missing, reply.detail) == ("failed", "no reply came within 0.2 s")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_fault_is_tried_again(server, status):
    server.behave = lambda body: (
        completion("fine") if server.requests[1:] else error(status, "busy", retry_after="0.01")
    )
    assert ask(server.model, retries=1)[0].text == "fine"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(401, "bad key"), "the key in OPENAI_API_KEY was not accepted"),
        (error(403, "region"), "was not accepted"),
        (error(404, "no model"), "no such model or route"),
        (error(429, "quota", "insufficient_quota"), "out of credit"),
        (error(500, "down"), "25 calls in a row failed"),
    ],
)
def test_a_fault_that_every_call_would_meet_stops_the_run(server, answer, said):
    server.behave = lambda body: answer
    with pytest.raises(TeamwatchError, match=said):
        ask(server.model, 500, concurrency=2)
    assert len(server.requests) < 30


def test_no_server_is_said_at_once():
    with pytest.raises(TeamwatchError, match="nothing answers at"):
        ask(f"openai:mock@http://127.0.0.1:{free_port()}")


def test_calls_run_together_up_to_the_limit(server):
    three, running, most = threading.Barrier(3, timeout=30), [], []

    def behave(body):
        running.append(body)
        most.append(len(running))
        three.wait()
        running.remove(body)
        return completion(str(body["seed"]))

    server.behave = behave
    assert [reply.text for reply in ask(server.model, 9, concurrency=3)] == list("012345678")
    assert max(most) == 3


def test_a_rate_limit_holds_back_every_request(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, sleep=lambda s: setattr(clock, "now", clock.now + s))
    monkeypatch.setattr("teamwatch.lab.models.remote.time", clock)
    limit, starts = Throttle(per_minute=30), []
    for status in (200, 429, 200, 200):
        limit.before(None)
        starts.append(clock.now)
        limit.after(SimpleNamespace(status_code=status, headers={"retry-after": "7"}))
    assert starts == [0, 2, 9, 11]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("gpt-4", "names no model"),
        ("openai:m@localhost:8000", "openai:NAME@URL"),
        ("openai:m@http://me:hunter2secret@127.0.0.1/v1", "may not stand in the URL"),
        ("openai:m@http://127.0.0.1/v1?key=hunter2secret", "may not stand in the URL"),
        ("openai:m@http://127.0.0.1:99999", "no valid host and port"),
        ("scripted:sway=1", "no setting"),
    ],
)
def test_a_bad_name_is_explained_without_its_secret(name, said):
    with pytest.raises(TeamwatchError, match=said) as caught:
        open_model(name, Script, Pace())
    assert "hunter2" not in str(caught.value)
