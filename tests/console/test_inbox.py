"""The inbox, the overview by rule and the page's address, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from teamwatch import Guard
from tests.console.support import HOSTILE
from tests.service.running import services
from tests.service.support import body, line
from tests.support import run

POLICY = """
version: 1
clock: {silence: 3600}
agents: {bot: {}}
events: {refund: {amount: amount, customer: text}}
rules:
  cap:
    about: A customer gets at most 500.
    when: refund
    deny: sum(refund.amount, per=customer) > 500
    severity: critical
  round: {when: refund, deny: amount == 100, severity: low}
  large: {when: refund, deny: amount == 300, mode: ask}
"""
TOKENS = {f"TEAMWATCH_{role}_TOKEN": f"{role}-0123456789abcdef" for role in ("SEND", "READ", "OPERATOR", "APPROVER")}


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, POLICY) as start:
        yield start


def refund(mission, seq, amount, customer="ann"):
    return line("bot", seq, "refund", 1_000 + seq, mission, amount=amount, customer=customer)


def send(service, *lines, **headers):
    assert service.http.post("/v1/events", content=body(*lines), headers=headers).status_code == 200


def rows(page):
    return page.locator("#inbox-list .entry")


def test_a_later_breach_shows_at_the_top_and_in_the_title_and_moves_nothing(page, serve):
    service = serve()
    send(service, *(refund(f"chat-{number}", 1, 100) for number in range(3)))
    page.goto(service.url)
    expect(rows(page)).to_have_count(3)
    expect(page).to_have_title("(3) ✕ Violation · teamwatch")
    page.get_by_role("button", name="Mark all seen").click()
    page.reload()
    expect(rows(page)).to_have_count(3)
    expect(page).to_have_title("✕ Violation · teamwatch")
    send(service, refund("late", 1, 5000, HOSTILE))
    expect(page).to_have_title("(1) ✕ Violation · teamwatch")
    expect(rows(page).first).to_contain_text("5000")
    expect(page.locator("#inbox-list .unseen")).to_have_count(1)
    expect(page.locator("#mission-name h2")).to_have_text("chat-0")
    rows(page).last.focus()
    send(service, refund("later", 1, 9000))
    expect(rows(page).last).to_contain_text("9000")
    expect(rows(page).nth(3)).to_be_focused()


def test_a_breach_that_goes_on_is_new_only_once(page, tmp_path):
    text = POLICY.split("events:")[0] + "events: {position: {height: number}}\n"
    with services(tmp_path, text + "rules: {ceiling: {when: position, deny: height > 120}}") as start:
        service = start()
        fixes = [line("bot", seq, "position", 1_000 + seq, "m", height=0 if seq == 3 else 130) for seq in (1, 2, 3, 4)]
        send(service, fixes[0])
        page.goto(service.url)
        expect(page.locator("#inbox-list .unseen")).to_have_count(1)
        page.get_by_role("button", name="Mark all seen").click()
        send(service, fixes[1])
        expect(rows(page)).to_contain_text("2 incidents")
        assert page.locator("#inbox-list .unseen").count() == 0
        send(service, *fixes[2:])
        expect(page.locator("#inbox-list .unseen")).to_have_count(1)


def test_an_operator_acknowledges_and_resolves_with_the_right_token(page, serve):
    service = serve(**TOKENS)
    lines = [refund("m", seq, 600) for seq in range(1, 131)]
    send(service, *lines, Authorization=f"Bearer {TOKENS['TEAMWATCH_SEND_TOKEN']}")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(service.url)
    page.fill("#token", TOKENS["TEAMWATCH_READ_TOKEN"])
    page.keyboard.press("Enter")
    rows(page).click()
    expect(page.locator("#alert-incidents tbody tr").first).to_contain_text("78000")
    page.get_by_role("button", name="Show earlier incidents").click()
    expect(page.locator("#alert-incidents tbody tr")).to_have_count(40)
    page.fill("#answer-by", "Dana")
    page.fill("#answer-note", "looking")
    page.click("#answer-acknowledge")
    expect(page.locator("#answer")).to_contain_text("This needs the operator's token")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.fill("#answer-token", TOKENS["TEAMWATCH_OPERATOR_TOKEN"])
    page.click("#answer-acknowledge")
    expect(page.locator(".opened")).to_contain_text("acknowledged by Dana")
    page.click("#answer-resolve")
    expect(page.locator("#inbox-list")).to_have_text("No alert or approval is waiting.")
    page.get_by_role("button", name="Resolved 1").click()
    expect(rows(page)).to_contain_text("130 incidents")


def test_an_approver_answers_from_a_link(page, serve):
    service = serve("--guard", TEAMWATCH_APPROVER_TOKEN=TOKENS["TEAMWATCH_APPROVER_TOKEN"])
    with Guard(url=service.url, mission="m") as guard:
        first, second = (guard.attempt("bot", "refund", amount=300, customer=name).pending for name in ("ann", "bob"))
        assert not guard.attempt("bot", "refund", amount=900, customer="ann")
        page.goto(f"{service.url}/#pending={first}")
        expect(page.locator(".opened pre")).to_contain_text('"customer": "ann"')
        page.fill("#answer-by", "Dana")
        page.click("#answer-approve")
        page.fill("#answer-token", TOKENS["TEAMWATCH_APPROVER_TOKEN"])
        assert guard.resume(first).pending
        page.click("#answer-approve")
        expect(rows(page)).to_have_count(1)
        rows(page).click()
        page.click("#answer-decline")
        expect(rows(page)).to_have_count(0)
        assert guard.resume(first).allowed
        assert (guard.resume(second).allowed, guard.resume(second).pending) == (False, None)
    page.goto(f"{service.url}/#pending={first}")
    expect(page.locator("#no-entry")).to_be_visible()
    page.get_by_role("button", name="Refusals").click()
    expect(rows(page).last).to_contain_text("900")


@pytest.fixture(params=["file", "live"])
def address(request, tmp_path, serve):
    lines = [refund("both", 1, 100), refund("both", 2, 600), refund("round-only", 1, 100), refund("round-only", 3, 100)]
    lines += [refund("fine", 1, 1), line("bot", 1, "end", 1_002, "fine")]
    if request.param == "live":
        send(service := serve(), *lines)
        return service.url + "/"
    (policy := tmp_path / "policy.yaml").write_text(POLICY)
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    run("check", policy, log, "--html", tmp_path / "report.html")
    return (tmp_path / "report.html").as_uri()


def test_choosing_a_rule_opens_that_rule_and_back_goes_back(page, address):
    page.goto(address)
    expect(page.locator("#finding h2")).to_contain_text("cap")
    expect(page.locator("#mission-list .choice").nth(1)).to_contain_text("✕ round · ? cap")
    by_rule = page.locator("#by-rule .choice", has_text="round")
    expect(by_rule).to_contain_text("broken in 2 missions · 3 incidents")
    by_rule.click()
    expect(page.locator("#finding h2")).to_contain_text("round")
    expect(page.locator("#mission-list .choice")).to_have_count(2)
    page.locator("#mission-list .choice", has_text="round-only").click()
    expect(page.locator("#mission-name h2")).to_have_text("round-only")
    page.go_back()
    expect(page.locator("#mission-name h2")).to_have_text("both")
    expect(page.locator("#finding h2")).to_contain_text("round")


def test_an_address_that_names_what_is_missing_says_so(page, address):
    for place, said in {
        "mission=gone": "There is no mission gone",
        "mission=fine&rule=gone": "The policy has no rule gone",
        "mission=both&rule=cap&incident=7": "There is no incident 7 here: cap has 1 incident",
    }.items():
        page.goto(f"{address}#{place}")
        expect(page.locator("#not-found")).to_contain_text(said)
        expect(page.locator("#finding")).to_have_count(0)
