"""Rules of `scope: all` in the service, in `check` and in a `Monitor`."""

import json
import re

import pytest

import teamwatch
from teamwatch import Guard
from tests.service.support import START, Harness, line, marks
from tests.support import run

POLICY = """
version: 1
clock: {skew: 0.5, silence: 10}
agents: {a: {}}
events: {pay: {amount: amount, to: text}, permit: {to: text}}
rules:
  cap: {scope: all, when: pay, deny: "sum(pay.amount, per=to, within=3600) > 100"}
  each: {when: pay, deny: amount > 90}
"""
PERMITS = POLICY + '  permitted: {scope: all, when: pay, deny: "not seen(permit, per=to)"}\n'


def pay(mission, amount, time=START, seq=1):
    return line("a", seq, "pay", time, mission, amount=amount, to="x")


def ended(mission, *events):
    return [*events, *marks("end", events[-1]["time"], mission, a=events[-1]["seq"])]


def changes(harness, kind):
    harness.core.changes.save()
    said = (json.loads(change) for _, change in harness.core.store.changes_after(0, 1000))
    return [(one["mission"], one["rule"]) for one in said if one["type"] == kind]


def test_late_evidence_in_one_mission_breaks_another_that_has_left_memory(tmp_path):
    service = Harness(tmp_path, POLICY)
    service.send(*ended("late", pay("late", 60, START + 5)))
    service.wait(30)
    assert (service.outcome("cap", "late"), "late" in service.core.missions.loaded) == ("no_violation/sound", False)
    service.send(*ended("early", pay("early", 60)))
    for _ in range(2):
        assert [service.outcome("cap", name) for name in ("early", "late")] == ["no_violation/sound", "violation/sound"]
        assert service.core.status()["verdict"] == "violation"
        assert changes(service, "incident") == [("late", "cap")]
        service.restart()


def test_a_hole_in_one_mission_is_a_doubt_in_another_until_it_is_filled(tmp_path):
    service = Harness(tmp_path, POLICY)
    service.send(*ended("m", pay("m", 10, START + 5)), *ended("other", pay("other", 1, seq=2)))
    [doubt] = service.mission()["rules"]["cap"]["doubts"]
    assert (service.outcome("cap"), doubt["agent"]) == ("unknown/incomplete", "a")
    assert doubt["message"].startswith('in mission "other", event 1 is lost')
    service.send(pay("other", 1))
    assert service.outcome("cap") == "no_violation/sound"


def test_a_silent_mission_holds_back_only_the_triggers_after_it_was_heard(tmp_path):
    service = Harness(tmp_path, POLICY)
    service.send(*ended("before", pay("before", 1, START - 5)), pay("silent", 1))
    service.wait(20)
    service.send(*ended("after", pay("after", 1, START + 20)))
    assert [service.outcome("cap", name) for name in ("before", "after")] == [
        "no_violation/sound",
        "unknown/unavailable",
    ]


def test_an_idle_guarded_mission_holds_nothing_back(tmp_path):
    service = Harness(tmp_path, POLICY, guard=True)
    guard = Guard(service.core.policy, tmp_path, clock=lambda: service.now)
    assert guard.attempt("a", "pay", amount=60, to="x", mission="idle")
    service.wait(700)
    assert guard.attempt("a", "pay", amount=40, to="x", mission="m")
    guard.end("m")
    service.wait(2)
    cap = service.mission()["rules"]["cap"]
    assert (cap["verdict"], cap["as_of"], cap["trigger_count"]) == ("no_violation", None, 1)


@pytest.mark.parametrize(("seq", "outcome"), [(1, "no_violation/sound"), (2, "unknown/incomplete")])
def test_expiring_a_mission_keeps_its_events_and_its_holes(tmp_path, seq, outcome):
    service = Harness(tmp_path, POLICY, keep=100)
    service.send(*ended("old", pay("old", 60, seq=seq)))
    for _ in range(3):
        service.wait(60)
    assert "old" not in service.core.missions
    service.send(*ended("m", pay("m", 40, service.now)), *ended("old", pay("old", 1, service.now + 5)))
    for _ in range(2):
        assert (service.outcome("cap"), service.outcome("cap", "old").split("/")[0]) == (outcome, "violation")
        service.restart()


def test_a_monitor_announces_nothing_that_a_mission_yet_to_be_fed_could_undo():
    monitor = teamwatch.Monitor(teamwatch.parse_policy(PERMITS))
    lines = [*ended("b", pay("b", 60, START + 5)), *ended("c", pay("c", 60, START + 9))]
    lines += ended("a", line("a", 1, "permit", START, "a", to="x"))
    assert [(one.rule, one.mission) for event in lines for one in monitor.feed(event)] == [("cap", "c")]
    assert {mission.rules["permitted"].verdict for mission in monitor.report().missions} == {"no_violation"}


def test_logs_that_are_each_in_order_are_put_together_by_their_stamps():
    lines = [pay("b", 60, START + 5), line("a", 1, "permit", START, "a", to="x"), pay("a", 60, START + 1, 2)]
    report = teamwatch.check(teamwatch.parse_policy(PERMITS), lines, assume_complete=True, in_order=True)
    found = {one.mission: [name for name, rule in one.rules.items() if rule.incidents] for one in report.missions}
    assert found == {"a": [], "b": ["cap"]}


def conversation(*amounts):
    messages = [{"role": "user", "content": "My order broke."}]
    for number, amount in enumerate(amounts):
        function = {"name": "refund", "arguments": json.dumps({"amount": amount, "customer": "c"})}
        call = {"id": f"call{number}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "ok"},
        ]
    return json.dumps({"messages": messages})


@pytest.mark.parametrize(("last", "status"), [(20, 0), (240, 1)])
def test_conversations_with_no_times_are_totalled_in_check_and_on_the_page(tmp_path, last, status):
    (tmp_path / "policy.yaml").write_text(
        "version: 1\ntools: {refund: {amount: amount, customer: text}}\nevents: {tool_call: {name: text}}\nrules:\n"
        '  cap: {scope: all, when: tool_call, deny: "sum(tool_call.args.amount, per=args.customer) > 500"}'
    )
    (tmp_path / "chats.jsonl").write_text("\n".join([conversation(200, 40), conversation(240), conversation(last)]))
    checked = run("check", tmp_path / "policy.yaml", tmp_path / "chats.jsonl", "--html", tmp_path / "page.html")
    assert checked.returncode == status
    assert bool(re.search(r"total 720\b", checked.stdout)) == bool(status)
    assert ("events of other missions" in (tmp_path / "page.html").read_text()) == bool(status)


def test_a_fault_in_judging_across_missions_leaves_the_service_running(tmp_path, monkeypatch):
    service = Harness(tmp_path, POLICY)
    monkeypatch.setattr(service.core.across, "_follow", lambda: 1 / 0)
    service.send(*ended("m", pay("m", 95)))
    assert (service.outcome("cap"), service.outcome("each")) == ("unknown/incomplete", "violation/sound")


def test_a_file_that_is_large_enough_to_be_packed_is_judged_alike(tmp_path):
    lines = [{"agent": "a", "seq": n, "time": n, "kind": "pay", "amount": 0, "to": "x"} for n in range(1, 22_000)]
    lines[-1]["amount"] = 101
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    [mission] = json.loads(run("check", tmp_path / "policy.yaml", tmp_path / "log.jsonl", "--json").stdout)["missions"]
    assert [rule["incident_count"] for rule in mission["rules"].values()] == [1, 1]
