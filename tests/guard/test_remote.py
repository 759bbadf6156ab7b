"""Every call of a guard, through `Guard(url=…)`."""

import os
from unittest.mock import patch

import pytest

from teamwatch import Guard, TeamwatchError
from teamwatch.fabric.http_link import HttpLink
from teamwatch.fabric.link import LinkDown
from teamwatch.fabric.signing import Signer
from tests.service.running import services
from tests.support import run

SIGNER = Signer.generate()
POLICY = f"""
version: 1
agents: {{bot: {{}}, other: {{}}, keyed: {{public_key: "{SIGNER.public_key}"}}, base: {{}}}}
events: {{pay: {{amount: amount}}, seen: {{}}}}
reported: [seen]
rules:
  cap: {{scope: all, when: pay, deny: sum(pay.amount) > 1000}}
  large: {{when: pay, deny: amount > 200, mode: ask}}
"""
TOKENS = {f"TEAMWATCH_{role}_TOKEN": f"{role}-0123456789abcdef" for role in ("SEND", "READ", "OPERATOR", "APPROVER")}
SECRET = {"TEAMWATCH_GUARD_SECRET": "a secret of some length"}


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, POLICY, "--guard") as start:
        yield start


def token(*words):
    with patch.dict(os.environ, SECRET):
        return run("token", *words).stdout.strip()


def work(guard):
    """What each call gives, less ids and times."""
    assert guard.attempt("bot", "pay", amount=100)
    asked, declined = (guard.attempt("bot", "pay", amount=amount).pending for amount in (300, 400))
    pending = [(one["agent"], one["fields"], one["rules"]) for one in guard.pending()]
    guard.approve(asked, by="ann")
    guard.decline(declined, by="ann", reason="no")
    resumed = [
        (one.allowed, one.order, one.reason, one.approved_by) for one in map(guard.resume, (asked, declined, "x"))
    ]
    guard.reserve("bot", "pay", amount=50)
    left = guard.remaining("cap", "bot")
    [held] = guard.reservations()
    guard.release(held, by="bo")
    guard.correct(1, {"amount": 0.5}, by="bo")
    assert not guard.attempt("bot", "pay", amount=700)
    guard.record("bot", "pay", amount=700)
    guard.feed({"agent": "base", "kind": "seen", "seq": 1, "time": 1})
    guard.end()
    assert "ended" in guard.attempt("bot", "pay", amount=1).reason
    [mission] = guard.report().missions
    rules = {name: (rule.verdict, [one.message for one in rule.incidents]) for name, rule in mission.rules.items()}
    lists = [[one["rule"] for one in guard.refusals()], [(one["action"], one["by"]) for one in guard.audit()]]
    return pending, resumed, left, rules, mission.event_count, lists


def test_a_remote_guard_does_all_that_a_local_one_does(serve, monkeypatch):
    approver = {"TEAMWATCH_APPROVER_TOKEN": TOKENS["TEAMWATCH_APPROVER_TOKEN"]}
    service = serve(**approver)
    monkeypatch.setenv(*approver.popitem())
    locally = work(Guard(service.policy, mission="m"))
    assert (locally[2], locally[3]["cap"][0]) == (550, "violation")
    assert work(Guard(url=service.url, mission="m")) == locally


def test_even_an_open_service_takes_no_approval_without_a_token(serve):
    guard = Guard(url=serve().url)
    asked = guard.attempt("bot", "pay", amount=300).pending
    with pytest.raises(TeamwatchError, match="only an approver's token"):
        guard.approve(asked, by="ann")
    assert guard.resume(asked).pending == asked


def test_only_an_approver_answers_and_only_the_agent_resumes(serve, tmp_path, monkeypatch):
    service = serve(**TOKENS, **SECRET)
    bot, other = (Guard(url=service.url, token=token(name, "--mission", "*")) for name in ("bot", "other"))
    asked = bot.attempt("bot", "pay", amount=300, mission="m").pending
    for wrong in (bot, *(Guard(url=service.url, token=one) for name, one in TOKENS.items() if "APPROVER" not in name)):
        with pytest.raises(TeamwatchError, match="403"):
            wrong.approve(asked, by="ann")
    with pytest.raises(TeamwatchError, match="401"):
        bot.pending()
    ann = token("ann", "--approver")
    assert "approver's token" in Guard(url=service.url, token=ann).attempt("bot", "pay", amount=1).reason
    with pytest.raises(TeamwatchError, match='cannot answer for "bo"'):
        Guard(url=service.url, token=ann).approve(asked, by="bo")

    monkeypatch.setenv("TEAMWATCH_APPROVER_TOKEN", ann)
    assert asked in run("guard", "pending", "--url", service.url).stdout
    assert run("guard", "approve", asked, "--url", service.url).stdout == "Approved.\n"
    service.kill()
    service.start()
    assert "no request" in other.resume(asked).reason
    assert (resumed := bot.resume(asked)).approved_by == "ann"
    assert (resumed.repeated, bot.resume(asked).repeated) == (False, True)

    (tmp_path / "key").write_bytes(SIGNER.pem)
    keyed = Guard(url=service.url, key=tmp_path / "key", token=TOKENS["TEAMWATCH_SEND_TOKEN"])
    asked = keyed.attempt("keyed", "pay", amount=300).pending
    Guard(url=service.url, token=TOKENS["TEAMWATCH_APPROVER_TOKEN"]).approve(asked, by="bo")
    send = TOKENS["TEAMWATCH_SEND_TOKEN"]
    assert "must sign" in Guard(url=service.url, token=send).resume(asked).reason
    assert Guard(url=service.url, key=tmp_path / "key", token=send).resume(asked)


def test_an_answer_that_is_lost_does_not_make_an_approval_seem_used(serve, monkeypatch):
    approver = {"TEAMWATCH_APPROVER_TOKEN": TOKENS["TEAMWATCH_APPROVER_TOKEN"]}
    guard = Guard(url=serve(**approver).url, token=approver["TEAMWATCH_APPROVER_TOKEN"])
    asked = guard.attempt("bot", "pay", amount=300).pending
    guard.approve(asked, by="ann")
    answers, exchange = [], HttpLink.exchange

    def lose_the_first(link, body):
        answers.append(exchange(link, body))
        if len(answers) == 1:
            raise LinkDown("the connection was reset")
        return answers[-1]

    monkeypatch.setattr(HttpLink, "exchange", lose_the_first)
    assert [guard.resume(asked).repeated for _ in range(2)] == [False, True]
    assert len(answers) == 3
