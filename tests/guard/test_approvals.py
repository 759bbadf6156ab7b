"""Asking a person."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import teamwatch
from teamwatch import Guard, TeamwatchError
from teamwatch.guard import approvals, decider, snapshot
from tests.support import run

POLICY = """
version: 1
approvals: {expire: 600}
events:
  refund: {amount: amount, customer: text}
  credit: {amount: amount}
  note: {text: optional text}
rules:
  cap: {when: refund, deny: "sum(refund.amount, per=customer) > 500"}
  large: {when: refund, deny: amount > 200, mode: ask}
  many: {when: refund, deny: count(refund) > 3, mode: ask}
  credits: {when: credit, deny: sum(credit.amount) > 100, unknown: ask}
  loop: {when: note, deny: count(note) > 2, mode: stop}
  chatty: {when: note, deny: count(note) > 1, mode: alert, notice: true}
  logged: {when: note, deny: count(note) > 1, mode: alert}
"""


class Desk:
    def __init__(self, folder, text=POLICY):
        self.folder, self.policy, self.now = folder, teamwatch.parse_policy(text), 1_000.0
        self.guard = self.open()

    def open(self):
        return Guard(self.policy, self.folder, clock=lambda: self.now)

    def restart(self):
        self.guard = self.open() if self.folder else self.guard

    def refund(self, amount, how="attempt", **options):
        return getattr(self.guard, how)("bot", "refund", amount=amount, customer="c", mission="m", **options)

    def verdicts(self):
        [mission] = self.guard.report().missions
        return {name: rule.verdict for name, rule in mission.rules.items() if rule.verdict != "no_violation"}


@pytest.fixture(params=["memory", "folder", "snapshots", "postgres"])
def desk(request, tmp_path, monkeypatch):
    if request.param == "snapshots":
        monkeypatch.setattr(snapshot, "FEWEST_LINES", 1)
        monkeypatch.setattr(decider.GuardState, "is_worth_saving", True)
    if request.param == "postgres":
        return Desk(request.getfixturevalue("postgres").new_database())
    return Desk(None if request.param == "memory" else tmp_path / "data")


def test_an_approved_act_counts_once_however_often_it_is_resumed(desk):
    asked = desk.refund(300, note="for the manager")
    assert (asked.allowed, asked.rule, asked.order) == (False, "large", None)
    desk.restart()
    [listed] = desk.guard.pending()
    assert (listed["id"], listed["mission"], listed["rules"], listed["expires"]) == (
        asked.pending,
        "m",
        ["large"],
        1600,
    )
    assert listed["fields"] == {"amount": 300, "customer": "c", "note": "for the manager"}
    assert desk.guard.resume(asked.pending).pending == asked.pending
    assert desk.guard.remaining("cap", "bot", customer="c", mission="m") == 500

    desk.guard.approve(asked.pending, by="ann", reason="checked")
    desk.restart()
    assert desk.guard.pending() == []
    with ThreadPoolExecutor(4) as pool:
        decisions = list(pool.map(desk.guard.resume, [asked.pending] * 8))
    desk.restart()
    decisions.append(desk.guard.resume(asked.pending))
    assert {(one.allowed, one.order, one.approved_by, one.mission) for one in decisions} == {(True, 1, "ann", "m")}
    assert sum(not one.repeated for one in decisions) == 1
    assert desk.guard.remaining("cap", "bot", customer="c", mission="m") == 200
    assert [(one["action"], one["by"], one["reason"]) for one in desk.guard.audit()] == [("approve", "ann", "checked")]
    assert desk.verdicts() == {}


def test_an_approval_is_for_one_exact_act(desk):
    asked = desk.refund(201, idempotency_key="k")
    assert desk.refund(201, idempotency_key="k").pending == asked.pending
    desk.guard.approve(asked.pending, by="ann")
    assert "another act" in desk.refund(250, idempotency_key="k").reason
    assert desk.refund(201).pending not in (None, asked.pending)
    assert [desk.refund(201, idempotency_key="k").repeated for _ in range(2)] == [False, True]
    assert desk.guard.resume(asked.pending).repeated


def test_nobody_is_asked_about_what_is_refused_anyway(desk):
    refused = desk.refund(501)
    assert (refused.rule, refused.pending, desk.guard.pending()) == ("cap", None, [])


def test_a_pending_act_reserves_nothing_and_is_judged_again(desk):
    asked = desk.refund(400)
    assert desk.refund(150)
    desk.guard.approve(asked.pending, by="ann")
    resumed = desk.guard.resume(asked.pending)
    assert (resumed.allowed, resumed.rule, resumed.pending) == (False, "cap", None)


def test_a_new_reason_to_ask_is_asked_about(desk):
    asked = desk.refund(300)
    desk.guard.approve(asked.pending, by="ann")
    assert all(desk.refund(1) for _ in range(3))
    assert desk.guard.resume(asked.pending).pending == asked.pending
    assert desk.guard.pending()[0]["rules"] == ["large", "many"]
    desk.guard.approve(asked.pending, by="bo")
    assert desk.guard.resume(asked.pending).approved_by == "bo"
    assert desk.verdicts() == {}


def test_declining_is_final_and_the_agent_is_told_why(desk):
    asked = desk.refund(300, idempotency_key="k")
    desk.guard.decline(asked.pending, by="ann", reason="ask for a receipt")
    with pytest.raises(TeamwatchError, match='"ann" has declined it already'):
        desk.guard.approve(asked.pending, by="bo")
    for decision in (desk.guard.resume(asked.pending), desk.refund(300, idempotency_key="k")):
        assert (decision.allowed, decision.pending) == (False, None)
        assert decision.reason == '"ann" declined it: ask for a receipt'


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_request_expires(desk, is_approved):
    asked = desk.refund(300)
    if is_approved:
        desk.guard.approve(asked.pending, by="ann")
    desk.now += 600
    desk.restart()
    assert desk.guard.pending() == []
    with pytest.raises(TeamwatchError, match="expired"):
        desk.guard.approve(asked.pending, by="ann")
    resumed = desk.guard.resume(asked.pending)
    assert (resumed.allowed, resumed.pending) == (False, None)


def test_an_agent_cannot_approve(desk):
    asked = desk.refund(300)
    with pytest.raises(TeamwatchError, match="its own act"):
        desk.guard.approve(asked.pending, by=" Bot")
    with pytest.raises(TeamwatchError, match="sets"):
        desk.refund(300, **{"@approval": {"by": "ann", "rules": ["large"]}})
    with pytest.raises(TeamwatchError, match="no request"):
        desk.guard.approve("guess", by="ann")
    assert not desk.guard.resume("guess")
    assert desk.refund(300, "record").alerts.keys() == {"large"}
    assert desk.verdicts() == {"large": "violation"}


def test_a_log_cannot_approve_an_act_that_no_guard_numbered():
    line = {"agent": "bot", "time": 1, "kind": "refund", "amount": 300, "customer": "c"}
    line["@approval"] = {"id": "1", "by": "ann", "rules": ["large"]}
    report = teamwatch.check(teamwatch.parse_policy(POLICY), [line], assume_complete=True)
    assert report.missions[0].rules["large"].verdict == "violation"


@pytest.mark.parametrize(("actual", "broken"), [(290, {}), (300, {}), (310, {"large": "violation"})])
def test_an_approved_reservation_covers_no_more_than_its_estimate(desk, actual, broken):
    asked = desk.refund(300, "reserve")
    desk.guard.approve(asked.pending, by="ann")
    reserved = desk.guard.resume(asked.pending)
    assert desk.guard.resume(asked.pending).reservation == reserved.reservation
    assert desk.guard.remaining("cap", "bot", customer="c", mission="m") == 200
    desk.guard.settle(reserved, amount=actual)
    assert desk.verdicts() == broken


def test_a_yes_settles_a_doubt_and_is_shown_as_an_assumption(desk):
    guard = desk.guard
    unreadable = guard.attempt("bot", "credit", amount="some")
    assert (unreadable.rule, "may break" in unreadable.reason) == ("credits", True)
    guard.approve(unreadable.pending, by="ann")
    assert guard.resume(unreadable.pending)
    assert desk.verdicts() == {}
    assert guard.report().missions[0].assumptions == [
        'act 1 keeps rule "credits": the guard could not tell, and "ann" approved it'
    ]
    certain = guard.attempt("bot", "credit", amount=101)
    assert (certain.rule, certain.pending) == ("credits", None)

    doubtful = guard.attempt("bot", "credit", amount=10)
    guard.approve(doubtful.pending, by="ann")
    guard.record("bot", "credit", amount="more")
    assert guard.resume(doubtful.pending).pending == doubtful.pending
    guard.correct(1, {"amount": 200}, by="ann")
    assert desk.verdicts() == {"credits": "violation"}


def test_an_unreadable_argument_is_refused_unless_a_rule_says_to_ask(desk):
    refused = desk.guard.attempt("bot", "refund", amount="lots", customer="c")
    assert (refused.pending, refused.reason.startswith("An argument cannot be read")) == (None, True)


def test_stop_and_notices(desk):
    first, second, third = (desk.guard.attempt("bot", "note") for _ in range(3))
    assert (first.notices, second.notices) == ([], [second.alerts["chatty"]])
    assert second.alerts.keys() == {"chatty", "logged"}
    assert [(one.allowed, one.stop) for one in (second, third)] == [(True, False), (False, True)]


def test_an_agent_that_loops_cannot_ask_without_end(desk, monkeypatch):
    monkeypatch.setattr(approvals, "MOST_PENDING", 3)
    assert [bool(desk.refund(300).pending) for _ in range(4)] == [True, True, True, False]


def test_a_private_value_waits_hidden(tmp_path):
    desk = Desk(tmp_path / "data", POLICY + "private: {fields: [customer], patterns: [card]}\n")
    asked = desk.guard.attempt("bot", "refund", amount=300, customer="Ada Lovelace", note="4242 4242 4242 4242")
    desk.restart()
    desk.guard.approve(asked.pending, by="ann")
    # A process that never saw the values in the clear.
    resume = (
        "import sys, teamwatch; _, policy, folder, asked = sys.argv\n"
        "assert teamwatch.Guard(teamwatch.parse_policy(policy), folder, clock=lambda: 1001).resume(asked)"
    )
    subprocess.run([sys.executable, "-c", resume, desk.policy.text, desk.folder, asked.pending], check=True)
    assert desk.guard.attempt("bot", "refund", amount=201, customer="Ada Lovelace").rule == "cap"
    stored = b"".join(file.read_bytes() for file in desk.folder.iterdir())
    assert b"Lovelace" not in stored
    assert b"4242 4242" not in stored


def test_the_command_line_and_check_on_an_export(tmp_path):
    (file := tmp_path / "policy.yaml").write_text(POLICY)
    guard, data = Guard(file, tmp_path / "data"), ("--data", tmp_path / "data")
    yes, no = (guard.attempt("bot", "refund", amount=amount, customer="\x1b[2Jc").pending for amount in (300, 400))
    listed = run("guard", "pending", *data).stdout
    assert yes in listed
    assert "\x1b[2J" not in listed
    assert run("guard", "approve", yes, "--by", "ann", *data).stdout == "Approved.\n"
    assert run("guard", "decline", no, "--by", "ann", *data).stdout == "Declined.\n"
    assert "declined it already" in run("guard", "approve", no, *data).stderr
    assert [guard.resume(one).allowed for one in (yes, no)] == [True, False]
    assert f"ann approved {yes}" in run("guard", "audit", *data).stdout
    guard.end()
    checked = run("check", file, "-", "--json", stdin=run("export", data[1]).stdout)
    assert json.loads(checked.stdout)["verdict"] == "no_violation"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("{when: a, deny: 'true', mode: ask, unknown: ask}", "goes with a rule that blocks"),
        ("{when: a, deny: 'true', notice: true}", "goes with `mode: alert`"),
        ("{when: a, deny: 'seen(a, next=1)', mode: ask}", "cannot ask"),
        ("{when: mission_end, deny: seen(a), mode: stop}", "cannot stop"),
        ("{when: mission_end, deny: seen(a), scope: all}", "cannot have `scope: all`"),
        ("{when: b, deny: 'duration(a, until=b) > 1', scope: all}", "through one mission"),
        ("{when: a, deny: seen(b), scope: all}", "reported kind"),
    ],
)
def test_what_cannot_be_enforced_is_an_error(rule, cause):
    with pytest.raises(teamwatch.PolicyError, match=cause):
        teamwatch.parse_policy(f"version: 1\nevents: {{a: {{}}, b: {{}}}}\nreported: [b]\nrules: {{r: {rule}}}")


@pytest.mark.parametrize(("events", "is_allowed"), [("{}", True), ("{model_call: {}}", False)])
def test_a_model_call_is_refused_only_by_a_policy_that_declares_it(events, is_allowed):
    guard = Guard(teamwatch.parse_policy(f"version: 1\nagents: {{a: {{}}}}\nevents: {events}\nrules: {{}}"))
    assert guard.attempt("stranger", "model_call").allowed is is_allowed
