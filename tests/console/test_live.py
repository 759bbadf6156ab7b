"""The live page, in a real browser and on a real service."""

import signal
import time

import httpx
import pytest
from playwright.sync_api import expect

from teamwatch import Guard
from tests.console.support import HOSTILE, choose, column
from tests.gateway.processes import Process, free_port, teamwatch_command
from tests.service.running import services
from tests.service.support import POLICY, body, marks, pay
from tests.support import run

PATIENT = POLICY.replace("silence: 10", "silence: 3600")

TOKENS = {"TEAMWATCH_SEND_TOKEN": "send-0123456789abcdef", "TEAMWATCH_READ_TOKEN": "read-0123456789abcdef"}


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, PATIENT.replace("{amount: amount}", "{amount: amount, to: optional text}")) as start:
        yield start


@pytest.fixture
def demo(tmp_path):
    port = free_port()
    with Process(teamwatch_command("demo", "--live", "--port", port), tmp_path / "demo.log", port) as process:
        yield f"http://127.0.0.1:{port}"
        process.popen.send_signal(signal.SIGINT)
        assert process.popen.wait(60) == 0
        assert "Traceback" not in process.output


def verdict_is(page, title):
    expect(page.locator("#verdict h1")).to_have_text(title)


def test_a_jam_turns_clear_to_unknown_and_its_healing_shows_the_attack(page, demo):
    page.goto(demo)
    verdict_is(page, "No violation")
    expect(page.locator("#verdict")).to_contain_text("As of")
    page.get_by_role("button", name="Jam uav3").click()
    verdict_is(page, "Unknown")
    expect(page.locator("#doubts")).to_contain_text("uav3: not heard after")
    expect(page.locator("#lanes .silence.lit")).to_have_count(1)
    expect(column(page, "agent-links", 2)).to_have_text(["up", "up", "lost", "up", "up"])
    page.get_by_role("button", name="Release uav3").click()
    verdict_is(page, "Violation")
    choose(page, "dossier")
    expect(column(page, "witnesses", 2)).to_have_text(["uav1", "uav2", "ugv1", "uav3"])
    expect(page.locator("#lanes .witness")).to_have_count(4)
    expect(page.locator("#lanes .hole")).to_have_count(0)
    page.get_by_role("button", name="Start again").click()
    verdict_is(page, "No violation")
    assert all(url.startswith(demo) for url in page.asked)


def test_the_demo_obeys_no_other_site(demo):
    order = {"action": "jam", "vehicle": "uav1"}
    with httpx.Client(base_url=demo, trust_env=False, timeout=60) as http:
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "other.example"}):
            assert http.post("/console/demo", json=order, headers=headers).status_code == 403
            assert http.get("/", headers=headers).status_code == 403
        assert http.get("/console/demo", params=order).status_code == 405
        assert "Did you mean" in http.post("/console/demo", json=order | {"vehicle": "uav9"}).json()["error"]
        assert not http.get("/console/overview").json()["demo"]["attacking"]
        assert http.get("/").headers["content-security-policy"] == "frame-ancestors 'none'"


def test_a_frozen_or_dead_service_leaves_nothing_clear(page, serve):
    service = serve()
    page.goto(service.url)
    verdict_is(page, "Unknown")
    expect(column(page, "agent-links", 2)).to_have_text(["never heard"] * 3)
    service.http.post("/v1/events", content=body(*marks("heartbeat", time.time(), a=0, b=0, c=0)))
    for number, words in ((signal.SIGSTOP, "is not answering"), (signal.SIGKILL, "cannot be reached")):
        service.popen.send_signal(signal.SIGCONT)
        verdict_is(page, "No violation")
        expect(column(page, "agent-links", 2)).to_have_text(["up"] * 3)
        service.popen.send_signal(number)
        verdict_is(page, "Unknown: connection lost")
        expect(page.locator("#verdict")).to_contain_text(words)
        expect(page.locator(".clear")).to_have_count(0)
        expect(column(page, "agent-links", 2)).to_have_text(["not known"] * 3)
        assert page.title().startswith("? Unknown")


def test_with_tokens_no_evidence_shows_without_one(page, serve):
    service, (send, read) = serve(**TOKENS), TOKENS.values()
    lines = body(pay("a", 1, 200, mission=HOSTILE))
    service.http.post("/v1/events", content=lines, headers={"Authorization": f"Bearer {send}"})
    assert "budget" not in service.http.get("/").text
    assert [service.http.get(f"/console/{route}").status_code for route in ("overview", "scene")] == [401, 401]
    page.goto(service.url)
    for token, words in ((send, "needs a token"), (read, "did not take")):
        expect(page.locator("h1")).to_contain_text(words)
        page.locator("#token").fill(token)
        page.keyboard.press("Enter")
    expect(page.locator("#mission-name h2")).to_have_text(HOSTILE)
    page.reload()
    expect(page.locator("#incident")).to_contain_text("total at least 200, limit 100")
    assert read not in " ".join([*page.asked, page.url, service.output])


def test_failed_signatures_show_beside_their_agent(page, tmp_path):
    key = run("keygen", tmp_path / "a.key").stdout.split()[-1].strip("\"'")
    with services(tmp_path, POLICY.replace("a: {", f'a: {{public_key: "{key}", ')) as start:
        service = start()
        service.http.post("/v1/events", content=body(pay("a", 1, 1), pay("a", 2, 1), pay("b", 1, 1)))
        page.goto(service.url)
        expect(column(page, "agent-links", 1)).to_have_text(["c", "a", "b"])
        expect(column(page, "agent-links", 5)).to_have_text(["0", "2", "0"])


def test_the_guards_refusals_are_listed(page, serve):
    service = serve("--guard")
    declaring = POLICY.replace("amount: amount", "amount: amount, memo: optional text")
    assert service.http.put("/v1/policy", content=declaring).status_code == 200
    guard = Guard(url=service.url, mission="m")
    decisions = [guard.attempt(agent, "pay", amount=60, memo=HOSTILE, pin="open sesame") for agent in "ab"]
    assert list(map(bool, decisions)) == [True, False]
    page.goto(service.url)
    expect(column(page, "refused-acts", 2)).to_have_text(["b"])
    expect(column(page, "refused-acts", 3)).to_contain_text([HOSTILE])
    expect(page.locator("#refused-acts")).not_to_contain_text("open sesame")
    expect(column(page, "refused-acts", 4)).to_contain_text(["total 120, limit 100"])
    expect(page.locator("#lanes .refused")).to_have_count(1)
    assert service.http.post("/console/demo", json={"action": "restart"}).status_code == 404
    assert service.http.get("/console/scene?mission=other").status_code == 404
