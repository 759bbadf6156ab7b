"""Secrets planted in every input path are in no output and, under `private`, in no file."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

import teamwatch
from teamwatch.gateway.database import Database
from teamwatch.gateway.spool import Spool
from teamwatch.privacy.key import VARIABLE
from teamwatch.service.changes import ChangeLog
from teamwatch.store import Store
from tests.gateway.processes import free_port, wait_for
from tests.gateway.test_up import Up
from tests.otlp import support as otlp
from tests.privacy.planted import CARD, DIGITS, PRIVATE_KEY, SSN, TOKEN, leaks, leaks_on_disk, restart
from tests.service.running import services
from tests.support import run

POLICY = """
version: 1
clock: {silence: 2}
events:
  tool_call: {name: text, args.ssn: optional text, args.memo: optional text, args.items: optional list}
  tool_result: {name: text, text: optional text}
  note: {text: text, count: optional number}
reported: [note]
rules:
  no_cards: {when: tool_call, deny: 'holds(args.memo, "card") or holds(args.items, "card")'}
  once_each: {when: tool_call(present(args.ssn)), deny: 'count(tool_call, per=args.ssn) > 1'}
  quiet: {scope: agent, when: note, deny: 'lower(text) != "ok" and count > 5'}
"""
PRIVATE = "private: {fields: [args.ssn, ssn], patterns: [card, token, private_key]}\n"
LISTS = "/v1/alerts", "/v1/incidents", "/v1/refusals", "/console/inbox"
PIN = "open sesame"
TEXT = f"{'x' * 45} {CARD}, {TOKEN} and {PRIVATE_KEY}"
ARGS = {"ssn": SSN, "memo": TEXT, "items": [int(DIGITS), {CARD: TOKEN}], "pin": PIN, DIGITS: SSN}
BOTH = pytest.mark.parametrize("section", ["", PRIVATE], ids=["default", "private"])


def unshown(section):
    return (PIN, SSN) if section else (PIN,)


def events(agent, mission):
    head = {"agent": agent, "mission": mission}
    return [
        head | {"seq": 1, "time": 1, "kind": "note", "text": TEXT, "count": int(DIGITS), "pin": PIN, "ssn": SSN},
        head | {"seq": 2, "time": 2, "kind": "note", "text": TOKEN, "count": CARD},
        head | {"seq": 3, "time": 3, "kind": TOKEN},
        head | {"kind": "gap", "time": 4, "since": 3, "until": 4, "cause": TEXT},
        head | {"seq": 4, "time": CARD, "kind": "note"},
        head | {"seq": 5, "time": 5, "kind": "end", "counts": {"note": 2, TOKEN: 1, CARD: 2}},
    ]


@BOTH
def test_logs_of_every_form_and_every_report_on_them(tmp_path, section):
    (tmp_path / "logs").mkdir()
    calls = [{"agent": "a", "seq": n, "time": n, "kind": "tool_call", "name": "pay", "args": ARGS} for n in (1, 2)]
    call = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": json.dumps(ARGS | {"pin": 0})}}
    chat = [{"role": "user", "content": f"{SSN} {TEXT}"}, {"role": "assistant", "tool_calls": [call]}]
    chat.append({"role": "tool", "tool_call_id": "1", "content": f"Paid for {SSN}. {TEXT}"})
    files = {
        "policy.yaml": POLICY + section,
        "old.yaml": POLICY.partition("rules:")[0],
        "logs/a.jsonl": "\n".join([*map(json.dumps, [*events(DIGITS, CARD), *calls]), f'{{"agent": "{CARD}']),
        "logs/b.csv": f"agent,kind,time,text,count\nb,note,1,{TOKEN},{DIGITS}\n",
        "logs/c.json": json.dumps(chat),
        "logs/d.json": json.dumps(otlp.request(otlp.agent(1, 0, TOKEN), otlp.tool(2, 1, ARGS, result=TEXT))),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    commands = [
        ("check", "policy.yaml", "logs", "--html", "page.html", "--junit", "junit.xml"),
        ("check", "policy.yaml", "logs", "--json"),
        ("diff", "old.yaml", "policy.yaml", "logs"),
        ("diff", "old.yaml", "policy.yaml", "logs", "--json"),
    ]
    results = [run(*command, cwd=tmp_path) for command in commands]
    assert [(result.returncode, result.stderr) for result in results] == [(1, "")] * 4
    outputs = [result.stdout for result in results] + [(tmp_path / n).read_text() for n in ("page.html", "junit.xml")]
    assert all("[card]" in output for output in outputs)
    assert [leaks(output, *unshown(section)) for output in outputs] == [[]] * 6


def test_a_draft_takes_no_secret_from_the_log(tmp_path):
    lines = [
        {"agent": DIGITS, "time": 1, "kind": "pay", "to": CARD, "key": TOKEN, "amount": int(DIGITS), TOKEN: 1},
        {"agent": "b", "time": 2, "kind": TOKEN},
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    draft = run("init", "log.jsonl", cwd=tmp_path).stdout
    assert set(teamwatch.parse_policy(draft).events["pay"]) == {"to", "key", "amount"}
    assert not leaks(draft)


def act(guard):
    """Every sort of line that a guard writes. Returns what it said."""
    clean = {"ssn": SSN, "pin": PIN, "key": TOKEN}
    refused = guard.attempt("a", "tool_call", name="pay", args=ARGS)
    held = guard.reserve("a", "tool_call", name="pay", args=clean, idempotency_key=f"pay {SSN}")
    settled = guard.settle(held, args={"memo": TEXT})
    again = guard.attempt("a", "tool_call", name="pay", args=clean)
    other = guard.attempt("a", "tool_call", name="pay", args={"ssn": "other"}, idempotency_key=CARD)
    reused = guard.attempt("a", "tool_call", name="pay", args={"ssn": "third"}, idempotency_key=CARD)
    result = guard.record("tool", "tool_result", name="pay", args=ARGS, text=f"Found {SSN}. {TEXT}")
    left = guard.reserve("a", "tool_call", name="pay", args={"ssn": f"{SSN}0", "key": TOKEN})
    decisions = refused, held, settled, again, other, reused, result, left
    assert list(map(bool, decisions)) == [False, True, True, False, True, False, True, True]
    assert (refused.rule, again.rule, list(settled.alerts)) == ("no_cards", "once_each", ["no_cards"])
    return list(map(repr, decisions))


@BOTH
def test_a_guard_with_a_folder(tmp_path, section):
    policy, data = teamwatch.parse_policy(POLICY + section), tmp_path / "data"
    with pytest.warns(UserWarning, match="quiet"):
        guard = teamwatch.Guard(policy, data)
    with guard:
        said = act(guard)
        guard.feed(events("b", None)[0])
        guard.correct(2, {"args": {"memo": f"{SSN} {TOKEN}", "ssn": SSN}}, by="me", reason=f"{CARD} is wrong")
        guard.release(guard.reservations()[0], by="me", reason=TOKEN)
        said += [guard.report().to_dict(), guard.refusals(), guard.audit()]
        assert len(guard.refusals()) == 3
        assert guard.attempt("a", "tool_call", name="pay", mission=DIGITS).allowed != bool(section)
        assert not leaks([said, guard.report().to_dict()], *unshown(section))
        assert bool(leaks_on_disk(data, SSN)) != bool(section)
    assert bool(leaks(run("export", data).stdout, SSN)) != bool(section)


def test_a_guard_in_a_new_process_knows_keys_and_retries_and_fails_closed_without_its_key(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY + PRIVATE)
    program = f"""
import teamwatch
guard = teamwatch.Guard("policy.yaml", "data")
for ssn, key in ("{SSN}", "{CARD}"), ("{SSN}", None), (input(), None):
    decision = guard.attempt("a", "tool_call", name="pay", args={{"ssn": ssn}}, idempotency_key=key)
    print("repeated" if decision.repeated else decision.allowed)
"""

    def decisions(ssn, **settings):
        options = {"input": ssn, "cwd": tmp_path, "env": os.environ | settings, "text": True}
        return subprocess.check_output([sys.executable, "-W", "ignore", "-c", program], **options).split()

    assert decisions("first") == ["True", "False", "True"]
    assert decisions("second") == ["repeated", "False", "True"]
    assert decisions("third", **{VARIABLE: "x" * 32}) == ["False", "False", "False"]
    assert not leaks_on_disk(tmp_path / "data", SSN)


@contextmanager
def webhook():
    taken = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            taken.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{receiver.server_port}/", taken
        receiver.shutdown()


def everything_shown(service, taken):
    status = service.http.get("/v1/status").json()
    wait_for(lambda: taken and taken[-1]["id"] >= status["last_change"])
    answers = [service.http.get(route) for route in ("/v1/report", "/console/overview", "/metrics", "/healthz", *LISTS)]
    for mission in status["missions"]:
        answers.append(service.http.get("/console/scene", params={"mission": mission["mission"] or ""}))
    assert {answer.status_code for answer in answers} == {200}
    return [status, taken, service.output, *(answer.text for answer in answers)]


@BOTH
def test_the_service_and_its_guard(tmp_path, section):
    with webhook() as (url, taken), services(tmp_path, POLICY + section, "--guard", "--webhook", url) as serve:
        service = serve(NO_PROXY="127.0.0.1")
        said = act(teamwatch.Guard(url=service.url))
        rules = {"quiet": {"verdict": "violation", "completeness": "sound", "message": TEXT}}
        verdict = {"kind": "@verdict", "agent": "b", "mission": "m", "tier": "agent", "time": 1, "policy": ""}
        body = "\n".join(map(json.dumps, [*events("b", "m"), *events(DIGITS, CARD), verdict | {"rules": rules}]))
        reply = service.http.post("/v1/events", content=body, headers={"Idempotency-Key": DIGITS}).json()
        assert reply["errors"]
        assert reply["warnings"]
        said += [reply["errors"], reply["warnings"], [receipt.get("refused") for receipt in reply["receipts"]]]
        for action, order in ("open", {"agents": ["b", DIGITS]}), ("close", {"reason": TEXT}):
            said.append(service.http.post(f"/v1/missions/{action}", json={"mission": "m"} | order).json())
        assert said[-1]["missions"][0]["rules"]["quiet"]["verdict"] == "violation"
        said += [service.http.get("/v1/reservations").json(), run("status", "--url", service.url).stdout]
        said += everything_shown(service, taken)
        assert {change["type"] for change in taken} >= {"incident", "refusal", "tier", "verdict"}
        assert not leaks(said, *unshown(section))
        assert bool(leaks_on_disk(service.data, SSN)) != bool(section)


def test_spans_that_wait_through_a_kill_are_encrypted_and_still_judged(tmp_path):
    with webhook() as (url, taken), services(tmp_path, POLICY + PRIVATE, "--webhook", url) as serve:
        service = serve(NO_PROXY="127.0.0.1")
        assert service.http.post("/v1/traces", json=otlp.request(otlp.tool(2, 1, ARGS, result=TEXT))).json() == {}
        service.kill()
        assert not leaks_on_disk(service.data, SSN)
        service.start()
        service.http.post("/v1/traces", json=otlp.request(otlp.agent(1, 0, "lead")))
        wait_for(lambda: any(change.get("rule") == "no_cards" and change["type"] == "incident" for change in taken))
        assert not leaks(everything_shown(service, taken), SSN, PIN)
        assert not leaks_on_disk(service.data, SSN)


def test_changes_that_were_stored_unmasked_are_masked_when_given_out(tmp_path):
    store = Store(tmp_path)
    with store.transaction():
        store.add_changes([(1, "", json.dumps({"id": 1, "reason": TEXT, "count": int(DIGITS)}).encode())])
    [(_, text)] = ChangeLog(store).after(0)
    assert json.loads(text)["count"] == "[card]"
    assert not leaks(text)


def test_an_outbox_is_encrypted_and_names_the_key_that_it_needs(tmp_path, monkeypatch):
    policy, outbox = teamwatch.parse_policy(POLICY + PRIVATE), tmp_path / "outbox"
    nowhere = f"http://127.0.0.1:{free_port()}"
    agent = teamwatch.Agent("a", nowhere, outbox, policy=policy)
    agent.emit("note", text=TEXT, count=6, ssn=SSN)
    agent.close(0, end=False)
    assert not leaks_on_disk(tmp_path, SSN)
    with closing(sqlite3.connect(outbox)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
    restart()
    agent = teamwatch.Agent("a", nowhere, outbox, policy=policy)
    assert (agent.backlog, agent.verdicts["quiet"].verdict) == (1, "violation")
    agent.close(0, end=False)
    monkeypatch.setenv(VARIABLE, "x" * 32)
    with pytest.raises(teamwatch.TeamwatchError, match="outbox: it is damaged, or was encrypted with another"):
        teamwatch.Agent("a", nowhere, outbox)
    with pytest.raises(teamwatch.TeamwatchError, match="holds a card, which is private"):
        teamwatch.Agent(DIGITS, nowhere, tmp_path / "other", policy=policy)


def test_an_agent_with_no_policy_learns_from_the_service_to_encrypt_its_outbox(tmp_path):
    outbox = tmp_path / "agent" / "outbox"
    agent = teamwatch.Agent("a", f"http://127.0.0.1:{free_port()}", outbox)
    agent.emit("note", text=TEXT, count=6, ssn=SSN)
    agent.close(0, end=False)
    with services(tmp_path, POLICY + PRIVATE) as serve:
        service = serve()
        agent = teamwatch.Agent("a", service.url, outbox)
        assert agent.flush(60)
        assert service.http.get("/v1/status").json()["verdict"] == "violation"
    agent.emit("note", text=TEXT, count=6, ssn=SSN)
    assert not agent.close(0)
    assert not leaks_on_disk(tmp_path, SSN)


def test_a_gateway_forwards_what_it_encrypted_under_an_earlier_policy(tmp_path):
    with closing(Database(tmp_path, encrypts=True)) as database, database.transaction(sync=True):
        assert Spool(database, 2**20).take("up", TEXT.encode())
    assert not leaks_on_disk(tmp_path)
    with closing(Database(tmp_path)) as database:
        spool = Spool(database, 2**20)
        assert spool.next_parcel("up").bodies == [TEXT.encode()]
        spool.remove("up")
        assert spool.used["up"] == 0


def test_the_field_path_keeps_nothing_private_in_the_clear(tmp_path):
    up = Up(tmp_path)
    text = POLICY.replace("scope: agent", "scope: squad") + "agents: {a: {squad: red}}\n"
    # The brokers' files are converted when a policy gains the section, and stay readable when it loses it.
    for number, section in enumerate(["", PRIVATE, ""]):
        (tmp_path / "policy.yaml").write_text(text + section)
        up.log.write_text("")
        with up.running():
            outbox, policy = up.data / "a.outbox", tmp_path / "policy.yaml"
            agent = teamwatch.Agent("a", up.said('squad "red"'), outbox, mission=f"m{number}", policy=policy)
            agent.emit("note", count=6, **({"text": TEXT, "ssn": SSN} if section else {"text": "plain"}))
            assert agent.close(60), up.output

            def mission(number=number):
                url = f"{up.said('service')}/v1/report?mission=m{number}"
                [found] = httpx.get(url, trust_env=False).json()["missions"]
                return found["tiers"]["squads"].get("red", {}).get("verdict") == "violation" and found

            assert wait_for(mission)["verdict"] == "violation"
        assert not leaks_on_disk(tmp_path, SSN)
        assert bool(list(up.data.rglob("meta.key"))) == bool(number)
