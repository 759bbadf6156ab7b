"""A mission that is stuck refusing: reservations, unreadable values and clocks."""

import json
import random

import pytest

import teamwatch
from teamwatch import Guard, TeamwatchError
from tests.service.running import services
from tests.support import policy, run

BUDGET = policy("pay", "sum(pay.amount) > 100")
WINDOW = policy("pay", "sum(pay.amount, within=60) > 100")
NOW, YEAR = 1_700_000_000, 365 * 86_400


@pytest.fixture(params=["memory", "folder"])
def data(request, tmp_path):
    return tmp_path if request.param == "folder" else None


def allowed(guard, *amounts):
    return [guard.attempt("a", "pay", amount=amount).allowed for amount in amounts]


def exported(folder):
    return [json.loads(line) for line in run("export", folder).stdout.splitlines()]


def test_an_operator_releases_a_reservation_in_any_mission(data):
    guard = Guard(BUDGET, data)
    guard.reserve("b", "pay", amount=100, mission="m")
    [left] = guard.reservations()
    assert guard.reservations("") == []
    guard.release(left, by="kim", reason="its process died")
    assert guard.attempt("a", "pay", amount=100, mission="m")
    [entry] = guard.audit()
    assert [entry[key] for key in ("action", "by", "mission", "fields")] == ["release", "kim", "m", {"amount": 100}]
    assert not guard.settle(left)


@pytest.mark.parametrize(
    ("kind", "amount", "change"), [("pay", "sixty", {"fields": {"amount": 60}}), ("pya", 60, {"kind": "pay"})]
)
def test_a_correction_counts_in_place_of_the_act(data, kind, amount, change):
    guard = Guard(BUDGET, data)
    order = guard.record("b", kind, amount=amount).order
    assert (allowed(guard, 1), guard.report().verdict) == ([False], "unknown")
    guard.correct(order, by="kim", **change)
    assert allowed(guard, 41, 30) == [False, True]
    guard.correct(order, {"amount": 50}, by="kim")
    assert allowed(Guard(BUDGET, data) if data else guard, 21, 20) == [False, True]
    assert (guard.report().verdict, [entry["order"] for entry in guard.audit()]) == ("no_violation", [1, 1])


@pytest.mark.parametrize(
    ("order", "change", "cause"),
    [
        (3, {"fields": {"amount": 1}}, "no act 3"),
        (1, {"fields": {"amount": "lots"}}, "cannot be read either"),
        (1, {"fields": {"@order": 5}}, "sets"),
        (1, {"kind": "other"}, "does not declare"),
        (2, {"time": 5}, "after that of the act before"),
        (1, {}, "needs a field"),
    ],
)
def test_a_bad_correction_changes_nothing(order, change, cause):
    guard = Guard(BUDGET)
    allowed(guard, 50, 50)
    with pytest.raises(TeamwatchError, match=cause):
        guard.correct(order, by="kim", **change)
    assert (allowed(guard, 1), guard.audit()) == ([False], [])


def test_an_export_has_the_corrected_acts_in_any_order_and_when_fed(tmp_path):
    guard = Guard(BUDGET, tmp_path)
    guard.record("a", "pay", amount="?"), guard.record("b", "pay", amount=50)
    guard.correct(1, {"amount": 5}, by="kim"), guard.correct(1, {"amount": 51}, by="kim")
    guard.end()
    lines, monitor = exported(tmp_path), teamwatch.Monitor(BUDGET)
    assert len([incident for line in lines for incident in monitor.feed(line)]) == 1
    for order in (lines, lines[::-1], random.Random(1).sample(lines, len(lines))):
        assert teamwatch.check(BUDGET, order).to_dict() == monitor.report().to_dict()
    assert (monitor.report().verdict, monitor.report().completeness) == ("violation", "sound")


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(
            [(0, 1, True), (YEAR, 100, True), (1, 1, False), (59, 1, False), (62, 100, True), (63, 1, False)],
            id="one reading a year ahead",
        ),
        pytest.param(
            [(0, 90, True), (-YEAR, 1, True), (1, 90, False), (59, 90, False), (62, 90, True)],
            id="one reading a year behind",
        ),
        pytest.param(
            [(0, 100, True), (-3600, 1, False), (-3530, 100, True), (-10, 100, True), (5, 1, False), (99, 1, True)],
            id="set back for good",
        ),
        pytest.param(
            [(YEAR, 1, True), (0, 1, True), (70, 90, True), (-YEAR, 1, True), (71, 90, False), (140, 90, True)],
            id="ahead and then behind",
        ),
    ],
)
def test_a_clock_jump_neither_freezes_a_window_nor_empties_it(data, steps):
    now = [NOW]
    guard = Guard(WINDOW, data, clock=lambda: now[0])
    for reading, amount, is_allowed in steps:
        now[0] = NOW + reading
        guard = Guard(WINDOW, data, clock=lambda: now[0]) if data else guard
        assert allowed(guard, amount) == [is_allowed], reading
    assert guard.report().verdict == "no_violation"


def test_correcting_a_time_moves_the_later_acts_and_ends_the_offset(tmp_path):
    now = [NOW]
    guard = Guard(WINDOW, tmp_path, clock=lambda: now[0])
    for now[0] in (NOW, NOW + YEAR, NOW + 20, NOW + 25):
        assert allowed(guard, 20) == [True]
    guard.correct(2, time=NOW + 19, by="kim")
    assert [round(entry["act_time"] - NOW) for entry in guard.audit()] == [19, 19, 24]
    now[0] = NOW + 30
    assert allowed(guard, 21, 20) == [False, True]
    guard.end()
    assert [line["time"] for line in exported(tmp_path) if line.get("order") == 5] == [NOW + 30]
    assert teamwatch.check(WINDOW, exported(tmp_path)).verdict == "no_violation"


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_command_repairs_a_folder_or_a_service(tmp_path, is_remote):
    rule = "{when: tool_call, deny: sum(tool_call.args.amount) > 100}"
    rules = f"version: 1\ntools: {{pay: {{amount: amount}}}}\nrules: {{r: {rule}}}"
    with services(tmp_path, rules, "--guard", "--horizon", "1s") as start:
        service = start()
        guard, where = (
            Guard(url=service.url, mission="m"),
            ("--url", service.url) if is_remote else ("--data", service.data),
        )
        guard.reserve("a", "tool_call", name="pay", args={"amount": 100, "pin": "open sesame"})
        guard.record("a", "tool_call", name="pay", args={"amount": "12,50", "to": "acme"})
        listed = run("guard", "reservations", *where).stdout
        assert 'in mission "m" {"name":"pay","args":{"amount":100}}' in listed
        assert service.http.get("/v1/status").json()["verdict"] == "unknown"
        for words in (["release", listed.split()[0]], ["correct", 1, "args.amount=12.5"]):
            assert not guard.attempt("a", "tool_call", name="pay", args={"amount": 87.5})
            assert run("guard", *words, "--mission", "m", "--by", "kim", *where).returncode == 0
        assert [guard.attempt("a", "tool_call", name="pay", args={"amount": n}).allowed for n in (87.6, 87.5)] == [
            False,
            True,
        ]
        assert service.http.get("/v1/status").json()["verdict"] == "no_violation"
        audit = json.loads(run("guard", "audit", "--json", *where).stdout)["audit"]
        assert [(entry["action"], entry["by"]) for entry in audit] == [("release", "kim"), ("correct", "kim")]
        assert "kim corrected act 1" in run("guard", "audit", *where).stdout
        assert "no open reservation" in run("guard", "release", "x", *where).stderr
