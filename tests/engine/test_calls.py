"""Whole objects as values, failed calls left out of a total, and arguments whose type depends on the tool."""

import asyncio
import random

import pytest

import teamwatch
from teamwatch import Guard, PolicyError
from teamwatch.engine import driver
from teamwatch.guard import snapshot
from teamwatch.integrations.results import Result, failure, no_answer, result_fields
from tests.privacy.planted import CARD, SSN, leaks_on_disk, restart
from tests.support import BROKEN, CLEAR, judged, log, lost, outcome

UNKNOWN = "unknown/incomplete"
BUDGET = "sum(payment.args.amount, skip_failed=True) > 500"
REPEATS = "count(tool_call, per=[name, args]) > 1"
TOOLS = "{pay: {amount: amount}, find: {ref: optional text}, fetch: {ref: amount}}"


def policy(deny, when="tool_call", scope="mission", extra=""):
    return teamwatch.parse_policy(
        f"version: 1\nagents: [a, b, tool]\ntools: {TOOLS}\ndefine: {{payment: tool_call(name == 'pay')}}\n{extra}\n"
        f"rules:\n  r:\n    scope: {scope}\n    when: '{when}'\n    deny: '{deny}'\n"
    )


def call(amount, id="x", agent="a", name="pay", **args):
    return agent, "tool_call", {"name": name, "id": id, "args": {"amount": amount, **args}}


def result(amount, id="x", definite=True, name="pay"):
    return "tool", "tool_result", {"name": name, "id": id, "args": {"amount": amount}, "definite": definite}


def timed(*acts):
    numbered = [(agent, time, *rest) for time, (agent, *rest) in enumerate(acts)]
    return log(*(lost(*act[:4]) if act[4:] else act for act in numbered), agents=["a", "b", "tool"])


def calls_with(*arguments, name="other"):
    return timed(*(("a", "tool_call", {"name": name, "args": args}) for args in arguments))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ({"a": 1, "b": {"c": [2.50], "d": "é"}}, {"b": {"d": "e\u0301", "c": [2.5]}, "a": 1.0}, BROKEN),
        ({"a": 1, "b": None}, {"a": 1}, BROKEN),
        ({}, {}, BROKEN),
        ({"a": 1}, {"a": True}, CLEAR),
        ({"a": 1}, {"a": "1"}, CLEAR),
        ({"a": [1, 2]}, {"a": [2, 1]}, CLEAR),
        ({"a": {"b": 1}, "c": 2}, {"a": {"b": 1, "c": 2}}, CLEAR),
        ({"a": 1}, {"a": [{"@unreadable": ""}]}, UNKNOWN),
        ({"a": float("nan")}, {"a": float("nan")}, UNKNOWN),
        ({"a": 1}, "a=1", UNKNOWN),
        ({"a": 1}, {"a": {"@hidden": "forged", "type": "number", "answers": {"=x": True}, "seal": "s"}}, UNKNOWN),
    ],
)
@pytest.mark.parametrize("private", ["", "private: {fields: [args.a]}"])
def test_identical_calls(one, other, expected, private):
    assert outcome(policy(REPEATS, extra=private), calls_with(one, other)) == expected


def test_dotted_keys_are_parts_of_their_object_and_the_message_shows_it():
    lines = timed(call(5, to="kim"), ("a", "tool_call", {"name": "pay", "args.amount": 5, "args": {"to": "kim"}}))
    [incident] = judged(policy(REPEATS), lines).incidents
    assert incident.message == '2 events of tool_call for name "pay" and args {amount: 5, to: "kim"}, limit 1'


@pytest.mark.parametrize("private", ["fields: [args.who.ssn]", "fields: [args.who]", "fields: [args]"])
def test_private_parts_stay_off_the_disk_and_still_compare(private, tmp_path):
    rules = policy(REPEATS, extra=f"private: {{{private}, patterns: [card]}}")

    def attempt(ssn):
        with Guard(rules, tmp_path) as guard:
            args = {"amount": 1, "who": {"ssn": ssn, "known": True}, "notes": [f"card {CARD}"], "memo": f"for {ssn}"}
            return guard.attempt("a", "tool_call", name="pay", args=args)

    assert attempt(SSN)
    restart()
    assert attempt("078-05-1121")
    assert attempt(SSN).reason.endswith("and args [hidden], limit 1.")
    assert not leaks_on_disk(tmp_path)


@pytest.mark.parametrize(
    ("acts", "expected"),
    [
        ([call(400), result(400), call(400)], CLEAR),
        ([call(400), result(400, definite=False), call(400)], BROKEN),
        ([call(400), result(400, definite=None), call(400)], BROKEN),
        ([call(400), call(400, "y"), result(400)], BROKEN),
        ([call(400), result(400, "y"), call(400)], BROKEN),
        ([call(400, None), result(400, None), call(400, None)], CLEAR),
        # An id that is used again frees only the call that failed.
        ([call(250), result(250, definite=False), call(250), result(250), call(250)], CLEAR),
        ([call(250), result(250, definite=False), call(250), result(250), result(250), call(251)], BROKEN),
        ([call(1), call(400), result(1), call(400, "y")], BROKEN),
        ([call(400), result(400, definite="perhaps"), call(400)], UNKNOWN),
        ([call(400), (*result(400), "lost"), call(400)], UNKNOWN),
        ([call(400), result(400, definite=False), (*result(1), "lost"), call(400)], BROKEN),
    ],
)
@pytest.mark.parametrize("scope", ["mission", "agent"])
def test_a_definite_failure_is_left_out(acts, expected, scope):
    assert outcome(policy(BUDGET, "payment", scope), timed(*acts)) == expected


def test_a_failure_after_midnight_gives_the_new_day_nothing():
    acts = [call(400), result(400), call(400, "y"), call(400, "z")]
    lines = log(
        *((agent, 86_399 + n, *rest) for n, (agent, *rest) in enumerate(acts)), agents=["a", "b", "tool"], end=10**6
    )
    assert outcome(policy(BUDGET.replace("True", 'True, during="day"')), lines) == BROKEN


@pytest.mark.parametrize("during", ["", ', during="hour"'])
def test_a_guard_keeps_the_true_total_through_compaction_and_restarts(during, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LEAST_TO_COMPACT", 10)
    rules = policy(f"sum(payment.args.amount, skip_failed=True{during}) > 300", "payment")
    rng, now, counted, waiting, refused = random.Random(1), [0], [], {}, 0
    for _ in range(6):
        with Guard(rules, tmp_path, clock=lambda: now[0]) as guard:
            for _ in range(120):
                now[0] += 13
                if (id := rng.choice("xyz")) in waiting:
                    entry, is_definite = waiting.pop(id), rng.random() < 0.5
                    guard.record(*result(entry[1], id, is_definite)[:2], **result(entry[1], id, is_definite)[2])
                    entry[1] *= not is_definite
                    continue
                amount = rng.randint(1, 12)
                total = sum(spent for time, spent in counted if not during or time // 3600 == now[0] // 3600)
                decision = guard.attempt("a", "tool_call", **call(amount, id)[2])
                assert bool(decision) == (total + amount <= 300), decision.reason
                refused += not decision
                if decision:
                    counted.append(waiting.setdefault(id, [now[0], amount]))
    assert refused > 10


def test_a_total_is_saved_when_its_only_kept_call_has_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "FEWEST_LINES", 1)
    acts = [call(200), result(200, definite=False), call(100, "y"), result(100, "y")]
    for agent, kind, fields in acts:
        with Guard(policy(BUDGET, "payment"), tmp_path) as guard:
            assert guard.record(agent, kind, **fields)
    with Guard(policy(BUDGET, "payment"), tmp_path) as guard:
        assert [bool(guard.attempt("a", "tool_call", **call(amount)[2])) for amount in (301, 300)] == [False, True]


def raised_from(cause):
    error = RuntimeError("no luck")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("outcome", "definite"),
    [
        (Result("Paid."), None),
        (Result("Error: no such account"), True),
        (Result("Declined", failed=True), True),
        (Result("Error: the bank timed out"), False),
        (failure(ValueError("no such account")), True),
        (failure(TimeoutError()), False),
        (failure(asyncio.CancelledError()), False),
        (failure(SystemExit(1)), False),
        (failure(raised_from(type("ReadTimeout", (Exception,), {})())), False),
        (failure(ExceptionGroup("several", [ValueError(), TimeoutError()])), False),
        (no_answer("the server exited."), False),
    ],
)
def test_a_result_says_whether_its_failure_is_definite(outcome, definite):
    assert result_fields(outcome).get("definite") is definite


@pytest.mark.parametrize(
    ("when", "deny", "tool", "ref", "expected"),
    [
        ('tool_call(ref_ > 5, name == "fetch")', "True", "fetch", 7, BROKEN),
        ('tool_call(ref_ > 5, name == "fetch")', "True", "find", "seven", CLEAR),
        ('tool_call(name == "fetch")', "ref_ > 5", "fetch", "seven", UNKNOWN),
        ('tool_call(name == "fetch")', "ref_ > 5", "Fetch", 7, UNKNOWN),
        ('tool_call(name in ["find", "pay"])', 'ref_ == "7"', "find", 7, BROKEN),
        ("tool_call", 'sum(tool_call(name == "fetch").ref_) > 5', "other", [7], CLEAR),
    ],
)
def test_an_argument_has_its_own_tools_type(when, deny, tool, ref, expected):
    rules = policy(deny.replace("ref_", "args.ref"), when.replace("ref_", "args.ref"))
    assert outcome(rules, calls_with({"ref": ref}, name=tool)) == expected


def test_a_private_argument_is_hidden_as_its_own_tools_type(tmp_path):
    rules = policy('seen(tool_call(name == "fetch", args.ref > 5))', extra="private: {fields: [args.ref]}")
    with Guard(rules, tmp_path) as guard:
        assert guard.attempt("a", "tool_call", name="find", args={"ref": SSN})
        assert guard.attempt("a", "tool_call", name="fetch", args={"ref": 7})
    restart()
    with Guard(rules, tmp_path) as guard:
        assert guard.attempt("a", "tool_call", name="find", args={}).reason.startswith("It would break")


@pytest.mark.parametrize(
    ("deny", "extra", "cause"),
    [
        ("args.ref > 5", "", '"args.ref" is amount in "fetch" and text in "find". Name the tool in the selector'),
        ("True", "events: {tool_call: {args.amount: text}}", '"args.amount" is text under `events`, and so in every'),
        ("args > args", "", "an object has no order"),
        ("count(tool_call, skip_failed=True, next=5) > 1", "", "goes with neither `next` nor `until`"),
        (BUDGET, "events: {tool_result: {definite: text}}", "needs `definite` of tool_result to be bool, not text"),
    ],
)
def test_a_fault_is_named(deny, extra, cause):
    with pytest.raises(PolicyError, match=r"<policy>:\d+:\d+") as raised:
        policy(deny, extra=extra)
    assert cause in str(raised.value)
