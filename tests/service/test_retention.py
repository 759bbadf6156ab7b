"""`--keep`: what expires, and that nothing which a rule needs goes with it."""

import json
import random
from contextlib import closing

import pytest

from teamwatch import parse_policy
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import decode_json
from teamwatch.guard import snapshot
from teamwatch.guard.decision import Request
from teamwatch.guard.repairs import Answer, Correction
from teamwatch.guard.replay import changed_attempts
from teamwatch.service import across, retention, summarising
from teamwatch.service.importing import import_folders
from teamwatch.service.recovery import recover, verify
from teamwatch.store import Store
from teamwatch.store.copies import back_up
from tests.service.keeping import DAY, DESK, Keeper
from tests.service.support import POLICY, gist, line, marks, pay

WINDOWS_ONLY = DESK[: DESK.index("  total:")] + DESK[DESK.index("  hurry:") :]
DAILY = DESK + '  daily: {scope: all, when: refund, deny: "sum(refund.amount, per=customer, within=259200) > 150"}\n'


@pytest.fixture
def opened(tmp_path, monkeypatch):
    # Each collection would go through all that the whole test run holds.
    monkeypatch.setattr("gc.collect", lambda: 0)
    services = []

    def open_service(policy=DESK, record=None, keep=DAY, **settings):
        services.append(Keeper(record or tmp_path / f"record{len(services)}", policy, keep=keep, **settings))
        return services[-1]

    yield open_service
    for service in services:
        service.close_guard()
        service.core.store.close()


def conversation(service, name="m"):
    assert service.act(name, "note", text="my mother's maiden name")
    assert service.act(name, "verify", customer="ada")
    assert all(service.refund(name, amount) for amount in (10, 20.5, 30))


@pytest.mark.parametrize("restarts", [False, True])
def test_a_returning_conversation_goes_on(opened, new_record, restarts):
    service = opened(record=new_record())
    conversation(service)
    assert service.act("m", "verify", customer="bob")
    assert not service.refund("m", 50)
    service.pass_days(2)
    assert (service.listed(), service.rows("batches"), service.rows("inbox")) == ([], 1, 0)
    assert "maiden" not in service.record_text()
    if restarts:
        service.restart()
    assert not service.core.missions.loaded

    assert service.refund("m", 40).rule == "total"
    assert service.refund("m", 1, "eve").rule == "verified"
    assert service.refund("m", 39.5, "bob").order == 7
    assert service.act("m", "verify", customer="cy")
    assert service.act("m", "verify", customer="dee").rule == "customers"
    report = service.mission()
    assert (report["verdict"], report["event_count"], report["refusal_count"]) == ("no_violation", 8, 4)
    assert report["rules"]["total"]["trigger_count"] == 4
    assert service.listed() == ["m"]
    assert gist(service.check_live()) == gist(service.core.report()) == gist(service.guard.report(None).to_dict())


def test_a_conversation_that_no_rule_needs_is_deleted(opened, new_record):
    service = opened(WINDOWS_ONLY, new_record())
    conversation(service)
    service.pass_days(0.75)
    assert service.listed() == ["m"]
    service.pass_days(2)
    assert [service.rows(table) for table in ("missions", "batches", "changes")] == [0, 0, 0]
    assert service.act("m", "note", text="again").order == 1


def test_a_window_longer_than_keep_keeps_its_events_until_it_has_passed(opened):
    service = opened(WINDOWS_ONLY.replace("3600", str(4 * DAY)))
    assert all(service.act("m", "note", text="hello") for _ in range(2))
    service.pass_days(3)
    service.restart()
    assert service.rows("batches") == 1
    assert service.act("m", "note", text="hello").rule == "hurry"
    service.pass_days(6)
    assert service.rows("missions") == 0


def test_an_open_reservation_outlives_expiry(opened):
    service = opened()
    conversation(service)
    held = service.refund("m", 30, how="reserve")
    service.pass_days(3)
    service.restart()
    assert [one.reservation for one in service.guard.reservations(None)] == [held.reservation]
    assert not service.refund("m", 10)
    assert service.guard.decide(Request("settle", "bot", "", "m", {"amount": 5}, held.reservation))
    assert service.refund("m", 34.5)
    assert not service.refund("m", 0.01)


def test_a_request_for_approval_stays_while_it_can_be_answered(opened):
    asking = DESK.replace('> 100"', '> 100", mode: ask') + "approvals: {expire: 259200}\n"
    service = opened(asking)
    conversation(service)
    pending = service.refund("m", 50).pending
    service.pass_days(2)
    service.restart()
    service.guard.answer(Answer(pending, True, by="someone"))
    assert service.guard.decide(Request("resume", "", "", None, {}, pending)).approved_by == "someone"
    service.pass_days(3)
    assert (service.rows("approvals"), service.rows("inbox"), service.outcome("total")) == (0, 0, "no_violation/sound")


def test_an_unapproved_act_permits_nothing_after_expiry(opened):
    service = opened()
    assert all(service.act("m", "verify", how="record", customer=name) for name in ("a", "b", "c", "ada"))
    service.pass_days(2)
    service.restart()
    assert service.refund("m", 1, "a")
    assert not service.refund("m", 1, "ada")


def test_an_unresolved_alert_stays_and_a_verdict_outlives_its_alert(opened, new_record):
    service = opened(record=new_record())
    conversation(service)
    service.refund("m", 50, how="record")
    service.guard.end("m")
    service.act("idle", "refund", how="record", customer="ada", amount=1)
    incidents = service.mission()["rules"]["total"]["incidents"]
    service.pass_days(3)
    service.restart()
    assert (service.alerts(), service.listed(), service.rows("batches")) == (2, ["idle", "m"], 2)
    assert service.mission()["rules"]["total"]["incidents"] == incidents

    service.resolve_alerts()
    service.pass_days(1)
    assert (service.rows("inbox"), service.listed(), service.rows("missions")) == (0, [], 1)
    assert service.outcome("verified", "idle") == "violation/sound"
    service.wait(1)
    assert service.alerts() == 0


def test_what_guards_stored_while_no_service_ran_is_announced_before_it_expires(opened):
    service = opened()
    service.guard.decide(Request("record", "bot", "refund", "m", {"customer": "ada", "amount": 1}))
    service.now += 5 * DAY
    service.restart()
    service.pass_days(0.5)
    assert (service.alerts(), service.rows("batches")) == (1, 1)


def test_a_changed_limit_keeps_its_total_and_a_new_lookup_is_unknown(opened):
    service = opened()
    conversation(service)
    service.pass_days(2)
    later = (
        '  notes: {when: note, deny: "count(note) > 5"}\n  recent: {when: verify, deny: "seen(refund, within=60)"}\n'
    )
    service.use(DESK.replace("> 100", "> 200").replace("verified:", "renamed:") + later)
    assert service.refund("m", 139)
    assert service.refund("m", 1).rule == "total"
    assert "expired before the policy had it" in service.act("m", "note", text="hello").reason
    service.wait(61)
    assert service.act("m", "verify", customer="bob")
    rules = service.mission()["rules"]
    assert {name for name, rule in rules.items() if rule["verdict"] == "unknown"} == {"total", "notes", "recent"}
    assert "expired before the policy had this rule" in rules["total"]["doubts"][0]["message"]

    service.pass_days(2)
    service.restart()
    assert service.refund("m", 0.5)
    assert not service.refund("m", 0.5)
    assert not service.act("m", "note", text="hello")


def test_an_expired_act_cannot_be_corrected_and_a_recent_one_can(opened):
    service = opened()
    conversation(service)
    service.guard.repair(Correction(3, {"amount": 15}, mission="m", by="someone"))
    service.pass_days(2)
    order = service.refund("m", 30).order
    with pytest.raises(TeamwatchError, match="Act 3 is older than --keep"):
        service.guard.repair(Correction(3, {"amount": 1}, mission="m", by="someone"))
    service.guard.repair(Correction(order, {"amount": 4.5}, mission="m", by="someone"))
    assert service.guard.remaining("total", "bot", "m", {}) == 30
    assert service.outcome("total") == "no_violation/sound"


def test_a_correction_holds_back_the_expiry_of_its_act(opened):
    service = opened()
    conversation(service)
    service.pass_days(0.75)
    service.guard.repair(Correction(3, {"amount": 15}, mission="m", by="someone"))
    for _ in range(3):
        service.pass_days(0.75)
        service.restart()
        assert service.guard.remaining("total", "bot", "m", {}) == 34.5
        assert service.outcome("total") == "no_violation/sound"


def test_a_running_guard_forgets_the_idempotency_keys_that_have_expired(opened, monkeypatch):
    monkeypatch.setattr(snapshot, "FEWEST_LINES", 3)
    service = opened()
    for number in range(24):
        assert service.act("m", "note", key=f"key {number}", text="hello")
        service.pass_days(0.25)
    with service.guard._decider("m").locked() as state:
        assert 3 <= len(state.keys["bot"]) <= 9
    assert service.act("m", "note", key="key 23", text="hello").repeated


def test_a_private_total_is_not_stored(opened):
    service = opened(DESK + "private: {fields: [amount]}\n")
    assert service.act("m", "verify", customer="ada")
    assert all(service.refund("m", amount) for amount in (31.337, 20, 20))
    service.pass_days(2)
    service.restart()
    assert service.rows("batches") == 1
    assert not any(total in service.record_text() for total in ("31.337", "51.337", "71.337"))
    assert not service.refund("m", 29)
    assert service.refund("m", 28)


def test_limits_across_missions_count_what_has_expired(opened, new_record):
    service = opened(DAILY, new_record())
    conversation(service, "a")
    service.pass_days(2)
    service.restart()
    conversation(service, "b")
    assert service.refund("b", 30).rule == "daily"
    assert "daily" in service.refund("a", 30, how="record").alerts
    assert [service.outcome("daily", name) for name in "ab"] == ["violation/sound", "no_violation/sound"]
    assert gist(service.check_live()) == gist(service.core.report())
    service.resolve_alerts()
    service.pass_days(6)
    conversation(service, "c")
    service.pass_days(1.5)
    service.restart()
    assert service.rows("kept") == 3
    assert [service.outcome("daily", name) for name in "ab"] == ["violation/sound", "no_violation/sound"]
    assert service.refund("b", 39)


def test_a_mission_first_heard_with_expired_stamps_puts_archived_verdicts_across_missions_in_doubt(opened):
    service = opened(POLICY + '  all: {scope: all, when: pay, deny: "sum(pay.amount, within=60) > 100"}\n')
    began = service.now
    service.send(pay("a", 1, 60, began), *marks("end", began, b=0, c=0))
    for _ in range(8):
        service.send(*marks("heartbeat", service.now, a=1))
        service.pass_days(0.25)
    service.send(*marks("heartbeat", service.now, a=1))
    assert service.outcome("all") == "no_violation/sound"
    service.send(pay("a", 1, 60, began - 1, "late"), *marks("end", began, "late", a=1, b=0, c=0))
    # The service still had the expired payment in memory.
    assert service.mission()["rules"]["all"]["verdict"] == "violation"
    for _ in range(2):
        service.restart()
        service.send(*marks("heartbeat", service.now, a=1))
        assert service.mission()["rules"]["all"]["verdict"] == "unknown"
        service.pass_days(2)


def team_is_heard(service, **seqs):
    service.send(*marks("heartbeat", service.now, **seqs))


def test_agents_that_report_go_on_with_their_numbers(opened):
    service = opened(POLICY)
    service.send(pay("a", 1, 40), pay("a", 2, 40), *marks("heartbeat", b=0, c=0))
    service.pass_days(2)
    service.restart()
    assert (service.listed(), service.outcome()) == ([], "unknown/unavailable")
    assert service.send(pay("a", 1, 40), pay("a", 3, 10, service.now)).error_count == 0
    team_is_heard(service, a=3, b=0, c=0)
    assert service.outcome() == "no_violation/sound"
    service.send(pay("b", 1, 11, service.now + 1))
    assert service.outcome().startswith("violation")


@pytest.mark.parametrize(
    ("late", "doubt"),
    [
        (lambda now: pay("b", 1, 5), "came later than the horizon"),
        (lambda now: pay("a", 1, 5, now), "came later than the horizon"),
        (lambda now: line("b", 1, "heartbeat", now), "lost"),
    ],
    ids=["an old stamp", "a used number", "a loss"],
)
def test_what_comes_after_its_time_has_expired_is_unknown_for_good(opened, late, doubt):
    service = opened(POLICY)
    service.send(pay("a", 1, 40), *marks("heartbeat", b=0, c=0))
    service.pass_days(2)
    service.send(said := late(service.now))
    for _ in range(2):
        team_is_heard(service, a=1, b=int(said["agent"] == "b"), c=0)
        rules = service.mission()["rules"]
        assert (rules["budget"]["verdict"], rules["core"]["verdict"]) == ("unknown", "no_violation")
        assert any(doubt in one["message"] for one in rules["budget"]["doubts"])
        service.pass_days(2)
        service.restart()


def test_a_backlog_that_is_stored_holds_back_the_expiry_of_its_time(opened):
    service = opened(POLICY)
    began = service.now
    for _ in range(3):
        team_is_heard(service, a=0, c=0)
        service.pass_days(0.25)
    service.send(pay("b", 1, 101, began))
    for _ in range(8):
        team_is_heard(service, a=0, b=1, c=0)
        assert service.outcome() == "violation/sound"
        service.pass_days(0.25)
        service.restart()
    assert service.core.store.expiry.expired_before("m") > began * 10**6


def test_a_line_that_comes_while_its_mission_is_being_expired_is_not_lost(opened, monkeypatch):
    service, expire = opened(WINDOWS_ONLY), summarising.Summariser.expire
    conversation(service)

    def interrupted(*arguments):
        monkeypatch.undo()
        assert service.guard.decide(Request("attempt", "bot", "note", "m", {"text": "just in time"}))
        return expire(*arguments)

    monkeypatch.setattr(summarising.Summariser, "expire", interrupted)
    service.pass_days(1.5)
    assert service.mission()["event_count"] == 6
    assert "just in time" in service.record_text()


def test_a_mission_that_cannot_be_expired_keeps_its_lines_and_holds_up_no_other(opened):
    service = opened()
    for name in ("damaged", "whole"):
        conversation(service, name)
    service.pass_days(0.25)
    service.core.store.database.run("UPDATE batches SET received = received + 1 WHERE id = 2")
    service.pass_days(2)
    assert (service.listed(), service.rows("batches")) == (["damaged"], 7)


def test_damage_to_a_summary_shows(opened):
    service = opened()
    conversation(service)
    service.pass_days(2)
    [(stored,)] = service.core.store.database.run("SELECT lines FROM batches")
    service.core.store.database.run("UPDATE batches SET lines = ?", stored[:-9] + bytes([stored[-9] ^ 1]) + stored[-8:])
    service.restart()
    assert "damaged" in service.refund("m", 1).reason
    assert service.mission()["verdict"] == "unknown"
    assert verify(service.core.store).damage


@pytest.mark.parametrize("how", ["backup", "recover", "import"])
def test_a_copy_goes_on_as_the_original_would(opened, tmp_path, how):
    service = opened(DAILY)
    conversation(service, "dormant")
    for _ in range(6):
        service.pass_days(0.75)
        assert service.act("endless", "verify", customer="ada")
        assert service.refund("endless", 15)
    store, copy = service.core.store, tmp_path / "copy"
    if how == "import":
        with closing(Store(copy)) as target:
            import_folders([store], target)
    else:
        assert not (back_up(store, copy) if how == "backup" else recover(store, copy))
    other = opened(DAILY, copy)
    other.now = service.now
    other.restart()
    assert not verify(other.core.store).damage
    assert other.listed() == ["endless"]
    assert other.guard.remaining("total", "bot", "dormant", {}) == 39.5
    assert other.guard.remaining("total", "bot", "endless", {}) == 10
    assert other.guard.remaining("daily", "bot", "new", {"customer": "ada"}) == 90
    assert gist(other.core.report()) == gist(service.core.report())


@pytest.mark.parametrize("source", ["", "source: {agent: who, time: at}\nclock: {unit: ms}\n"])
def test_an_export_is_checked_and_replayed_from_its_summary(opened, source):
    service = opened(DESK + source)
    conversation(service)
    service.pass_days(2)
    assert service.refund("m", 30)
    assert gist(service.check_live()) == gist(service.core.report())
    assert service.check_live()["verdict"] == "no_violation"
    tighter = parse_policy(DESK.replace("> 100", "> 80") + source)
    attempts = changed_attempts(map(decode_json, service.export()), service.core.policy, tighter)
    assert (attempts.count, [one.rule for one in attempts.changed], attempts.is_whole) == (1, ["total"], False)


def test_the_judge_of_all_missions_lets_go_of_what_has_expired(opened, new_record, monkeypatch):
    monkeypatch.setattr(across, "LEAST_TO_REBUILD", 0)
    monkeypatch.setattr(across, "LINES_A_STEP", 2)
    service = opened(DAILY, new_record())
    for number in range(12):
        assert service.act(f"m{number}", "verify", customer="ada")
        assert service.refund(f"m{number}", 35)
        service.pass_days(1)
    assert len(service.core.across._reading.missions.parts) <= 4
    assert "daily" in service.refund("m0", 81, how="record").alerts
    assert service.outcome("daily", "m0") == "violation/sound"


def test_a_guard_goes_on_with_what_agents_have_reported(opened):
    policy = DESK.replace("events:", "agents: {bot: {emits: []}, clerk: {}}\nreported: [verify]\nevents:")
    service = opened(policy, guard=True)
    service.send(line("clerk", 1, "verify", customer="ada"), line("clerk", 1, "heartbeat", service.now + 60))
    service.wait(5)
    assert service.refund("m", 60)
    service.pass_days(2)
    service.restart()
    assert service.rows("batches") == 1
    service.send(line("clerk", 1, "heartbeat", service.now + 60))
    assert [service.refund("m", *act).rule for act in ([1, "eve"], [41], [40])] == ["verified", "total", None]


def test_outages_that_have_expired_still_count(opened):
    service = opened(POLICY + '  often: {when: link_lost, deny: "count(link_lost, per=who) > 2"}\n')
    service.send(*marks("end", b=0, c=0))
    for verdict in ("no_violation", "no_violation", "violation"):
        team_is_heard(service, a=0)
        service.pass_days(2)
        service.restart()
        assert (service.rows("batches"), service.mission()["rules"]["often"]["verdict"]) == (1, verdict)


@pytest.mark.parametrize("seed", range(2))
def test_decisions_and_verdicts_equal_those_of_a_service_that_forgets_nothing(opened, monkeypatch, seed):
    monkeypatch.setattr(summarising, "LEAST_LINES", 4)
    monkeypatch.setattr(retention, "LEAST_LINES", 4)
    monkeypatch.setattr(across, "LEAST_TO_REBUILD", 10)
    policy = DAILY if seed else DAILY.replace('"sum(refund.amount) > 100"', '"sum(refund.amount, within=90000) > 45"')
    chance, services, outcomes = random.Random(seed), [opened(policy), opened(policy, keep=float("inf"))], set()
    for _ in range(90):
        name, kind = chance.choice(["endless"] * 4 + [*"abcdef"]), chance.choice(["refund", "refund", "verify", "note"])
        fields = {"customer": chance.choice("wxyz"), "amount": chance.choice([5, 20, 45]), "text": "hello"}
        how, pause, restarts = chance.choice(["attempt"] * 6 + ["record"]), chance.choice([0, 0, 0.25]), chance.random()
        decisions = [service.act(name, kind, how, **fields) for service in services]
        assert len({(one.allowed, one.rule, one.reason, json.dumps(one.alerts)) for one in decisions}) == 1
        outcomes.add(decisions[0].rule)
        for service in services:
            service.pass_days(pause)
            service.restart() if restarts < 0.05 else None
    names = services[1].listed()
    assert gist(services[0].core.report(names)) == gist(services[1].core.report(names))
    assert services[0].alerts() == services[1].alerts() > 0
    assert services[0].rows("batches") < services[1].rows("batches") / 3
    assert outcomes >= {None, "total", "verified"}
