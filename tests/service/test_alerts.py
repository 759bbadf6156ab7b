"""Alerts, the paged lists, and each rule's last minute."""

from contextlib import closing

import pytest

from teamwatch import Guard, parse_policy
from teamwatch.errors import TeamwatchError
from teamwatch.service import listings
from teamwatch.service.api import status_with_recent
from teamwatch.service.errors import Conflict
from teamwatch.service.recovery import recover
from teamwatch.store import StoreError
from tests.service.support import POLICY, START, Harness, body, line, marks, pay
from tests.support import run

REFUNDS = """
version: 1
agents: {a: {}}
events: {refund: {amount: amount, customer: text}}
rules:
  large: {when: refund, deny: amount > 200, severity: low}
  cap:
    about: A customer gets at most 500.
    when: refund
    deny: sum(refund.amount, per=customer, within=10) > 500
    severity: critical
"""


def refund(seq, amount, customer="ann", time=None, mission="m"):
    return line("a", seq, "refund", START + seq if time is None else time, mission, amount=amount, customer=customer)


def page(harness, kind, missions=(), **given):
    parameters = [(name, str(value)) for name, value in given.items()]
    return listings.page(harness.core, listings.query_of(kind, parameters, missions))


def everything(harness, kind, **given):
    found = page(harness, kind, **given)
    entries = found[f"{kind}s"]
    while found["next"]:
        found = page(harness, kind, before=found["next"], **given)
        entries += found[f"{kind}s"]
    return entries


def move(harness, alert, state, count=None):
    return listings.move(harness.core, alert["id"], state, "Dana", "on it", count)


def test_the_incidents_of_one_rule_and_subject_are_one_alert(open_harness):
    harness = open_harness(REFUNDS)
    harness.send(refund(1, 600), refund(2, 5000), refund(3, 501, "bob"), refund(4, 550, time=START + 100))
    bob, ann = sorted(everything(harness, "alert", rule="cap"), key=lambda alert: alert["count"])
    assert (ann["subject"], ann["count"], ann["first"], ann["last"]) == ('customer "ann"', 3, START + 1, START + 100)
    assert (ann["state"], ann["severity"], ann["about"]) == ("open", "critical", "A customer gets at most 500.")
    assert (ann["worst"]["value"], bob["worst"]["value"]) == (5600, 501)
    assert "550" in ann["message"]
    assert "5600" in ann["worst"]["message"]
    assert len(everything(harness, "incident", alert=ann["id"])) == 3
    assert len(harness.changes("alert")) == 3


@pytest.mark.parametrize(
    ("deny", "worst"), [("amount < 50", 3), ("50 > amount", 3), ("not (amount >= 50)", 3), ("amount >= 1", 40)]
)
def test_the_worst_value_is_the_furthest_past_the_limit(open_harness, deny, worst):
    harness = open_harness(REFUNDS.replace("amount > 200", deny))
    harness.send(refund(1, 20), refund(2, 3), refund(3, 40), refund(4, 10))
    assert [alert["worst"]["value"] for alert in everything(harness, "alert")] == [worst]


def test_a_private_value_is_no_worst_value(open_harness):
    harness = open_harness(REFUNDS + "private: {fields: [amount]}\n")
    harness.send(refund(1, 77777))
    alerts = everything(harness, "alert")
    assert [alert["worst"] for alert in alerts] == [None, None]
    assert "77777" not in str([alerts, harness.changes(), everything(harness, "incident")])


def test_an_alert_is_acknowledged_resolved_and_reopened(open_harness):
    harness = open_harness(REFUNDS)
    harness.send(refund(1, 201))
    [alert] = everything(harness, "alert")
    assert move(harness, alert, "acknowledged")["state"] == "acknowledged"
    harness.restart()
    assert everything(harness, "alert", state="open") == []
    harness.send(refund(2, 202))
    with pytest.raises(Conflict, match="1 more incident"):
        move(harness, alert, "resolved", count=1)
    move(harness, alert, "resolved", count=2)
    harness.restart()
    assert [one["count"] for one in everything(harness, "alert", state="resolved")] == [2]
    harness.send(refund(3, 203, time=START + 50))
    [alert] = everything(harness, "alert")
    steps = [("open", None), ("acknowledged", "Dana"), ("open", None), ("resolved", "Dana"), ("open", None)]
    assert [(step["state"], step["by"]) for step in alert["history"]] == steps
    assert [(change["state"], change["by"]) for change in harness.changes("alert")] == steps


@pytest.mark.parametrize("settings", [{}, {"horizon": 20}])
def test_no_incident_is_dropped_or_repeated_however_many_there_are(open_harness, settings):
    harness = open_harness(POLICY, **settings)
    for start in range(1, 1201, 200):
        harness.send(*(line("c", seq, "enter", START + seq, zone="core") for seq in range(start, start + 200)))
        harness.wait(2)
    harness.restart()
    seqs = [incident["events"][-1]["seq"] for incident in everything(harness, "incident", limit=170)]
    assert seqs == list(range(1200, 0, -1))
    assert len(harness.changes("incident")) == 1200
    assert [alert["count"] for alert in everything(harness, "alert")] == [1200]


def test_filters(open_harness):
    harness = open_harness(REFUNDS)
    harness.send(refund(1, 201), refund(1, 600, mission="n"))

    def found(**given):
        return sorted((one["mission"], one["rule"]) for one in everything(harness, "incident", **given))

    assert found() == found(agent="a") == [("m", "large"), ("n", "cap"), ("n", "large")]
    assert found(severity="medium") == found(rule="cap") == [("n", "cap")]
    assert found(missions=["m"]) == [("m", "large")]
    assert found(agent="' OR 1=1 --") == []


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"rules": "cap"}, "no filter"),
        ({"state": "opne"}, "open"),
        ({"severity": "9"}, "one of"),
        ({"limit": "0"}, "from 1 to"),
        ({"before": "nan_1"}, "earlier page"),
        ({"before": "1_" + "9" * 30}, "earlier page"),
        ({"missions": ["nowhere"]}, "no mission"),
    ],
)
def test_a_bad_filter_is_refused(harness, given, said):
    with pytest.raises(TeamwatchError, match=said):
        page(harness, "alert", **given)


def test_a_full_disk_gives_no_empty_list_and_loses_nothing(open_harness, monkeypatch):
    harness = open_harness(REFUNDS)
    harness.admit(refund(1, 201))

    def full(row):
        raise StoreError("full")

    with monkeypatch.context() as patch:
        patch.setattr(harness.core.store.inbox, "put", full)
        with pytest.raises(StoreError):
            page(harness, "alert")
    assert [alert["count"] for alert in everything(harness, "alert")] == [1]


def test_recovery_keeps_an_alerts_state_and_announces_nothing_again(open_harness, tmp_path):
    harness = open_harness(REFUNDS)
    harness.send(refund(1, 600))
    listings.move(harness.core, everything(harness, "alert")[0]["id"], "resolved", "on call", "seen", None)
    recover(harness.core.store, tmp_path / "new")
    with closing((new := Harness(tmp_path / "new", REFUNDS)).core.store):
        new.wait(0.2)
        assert everything(new, "alert") == everything(harness, "alert")
        assert everything(new, "alert")[0]["history"][-1]["note"] == "seen"
        assert not new.changes("incident", "alert")


def test_deleting_a_mission_deletes_its_alerts(open_harness):
    harness = open_harness(REFUNDS)
    harness.send(refund(1, 600, "zelda"), line("a", 1, "end", START + 2), refund(1, 201, mission="n"))
    harness.core.delete(["m"])
    assert [alert["mission"] for alert in everything(harness, "alert")] == ["n"]
    assert b"zelda" not in harness.stored_bytes()


def test_a_burst_of_refusals_is_listed_and_announced_whole(open_harness):
    harness = open_harness(REFUNDS, guard=True)
    with Guard(parse_policy(REFUNDS), harness.folder, mission="m", clock=lambda: harness.now) as guard:
        assert not any(guard.attempt("a", "refund", amount=300 + n, customer="c") for n in range(150))
    amounts = [refusal["fields"]["amount"] for refusal in everything(harness, "refusal", limit=40)]
    assert amounts == list(range(449, 299, -1))
    harness.restart()
    assert len(harness.changes("refusal")) == len(everything(harness, "refusal")) == 150


def recent(harness, rule="large"):
    found = status_with_recent(harness.core, ["m"])["missions"][0]["rules"][rule]
    return found["verdict"], found["recent"] and found["recent"]["verdict"]


def test_an_old_breach_hides_neither_a_new_one_nor_an_outage(open_harness):
    harness = open_harness(REFUNDS + "clock: {silence: 10}\n")

    def later(seconds, *lines):
        harness.now += seconds
        harness.send(*lines)

    later(1, refund(1, 201))
    assert recent(harness) == ("violation", "violation")
    later(100, refund(2, 1, time=START + 101))
    assert recent(harness) == ("violation", "no_violation")
    harness.wait(11)
    assert recent(harness) == ("violation", "unknown")
    later(1, refund(3, 300, time=START + 113))
    assert recent(harness) == ("violation", "violation")


def test_an_old_loss_does_not_hide_a_new_one(open_harness):
    harness = open_harness(REFUNDS)
    harness.send(refund(1, 1), refund(3, 1), *marks("heartbeat", START + 4, a=3))
    assert recent(harness) == ("unknown", "unknown")
    harness.send(refund(4, 1, time=START + 100))
    assert recent(harness) == ("unknown", "no_violation")
    harness.send(refund(6, 1, time=START + 110))
    assert recent(harness) == ("unknown", "unknown")


def test_over_http_only_an_operator_handles_an_alert(serve):
    tokens = {role: f"{role}-0123456789abcdef" for role in ("send", "read", "operator")}
    http = serve(**{f"TEAMWATCH_{role.upper()}_TOKEN": token for role, token in tokens.items()}).http
    send, read, operator = ({"Authorization": f"Bearer {token}"} for token in tokens.values())
    http.post("/v1/events", content=body(pay("a", 1, 101)), headers=send)
    for route in ("/v1/alerts", "/v1/incidents", "/v1/refusals", "/console/inbox"):
        assert [http.get(route, headers=one).status_code for one in ({}, send, read)] == [401, 403, 200]
    [alert] = http.get("/v1/alerts?state=open&mission=m", headers=read).json()["alerts"]

    def resolve(headers, **changed):
        said = {"id": alert["id"], "by": "Dana", "note": "paid 4242 4242 4242 4242"} | changed
        return http.post("/v1/alerts/resolve", json=said, headers=headers)

    refused = resolve(read), resolve(operator, by=" "), resolve(operator, id="none"), resolve(operator, count=0)
    assert [answer.status_code for answer in refused] == [403, 400, 404, 409]
    assert 'teamwatch_alerts{severity="high",state="open"} 1.0' in http.get("/metrics", headers=read).text
    assert resolve(operator).json()["history"][-1]["note"] == "paid [card]"
    assert http.get("/v1/alerts?state=open", headers=read).json()["alerts"] == []


def test_the_command_lists_and_resolves(serve):
    service = serve()
    service.http.post("/v1/events", content=body(pay("a", 1, 101, mission="\x1b[2Jm")))
    listed = run("alerts", "--url", service.url).stdout
    assert "high  budget" in listed
    assert "\x1b" not in listed
    resolved = run("alerts", "resolve", listed.split()[0], "--by", "Dana", "--url", service.url)
    assert "resolved by Dana" in resolved.stdout
    assert run("alerts", "--url", service.url).stdout == "There are none.\n"
