"""Verdicts on private values: on arrival, after a restart, and with another key or policy."""

import os
import random
import subprocess
import sys
from collections import Counter

import pytest

import teamwatch
from teamwatch.privacy.key import VARIABLE, hiding_key
from tests.oracle.scenarios import scenario
from tests.privacy.planted import CARD, DIGITS, SSN, leaks, restart, stored
from tests.support import BROKEN, CLEAR, ROOT, judged, log, outcome, policy
from tests.test_manual import blocks

UNKNOWN = "unknown/incomplete"
MISSIONS = 150


def private(when, deny, section="{fields: [to]}"):
    return policy(when, deny, extra=f"const: {{LIMITS: {{'{SSN}': 5}}}}\nprivate: {section}")


def pay(time, to, amount=1):
    return "a", time, "pay", {"to": to, "amount": amount}


def verdicts(checked, lines, flags):
    return {name: rule.verdict for name, rule in teamwatch.check(checked, lines, **flags).missions[0].rules.items()}


def test_no_restart_turns_a_verdict_on_hidden_values_into_another(monkeypatch):
    tally = Counter()
    for seed in range(MISSIONS):
        drawn, rng = scenario(seed), random.Random(seed)
        text, flags = drawn.policy.to_yaml(), drawn.recording.flags
        plain = teamwatch.parse_policy(text)
        names = sorted({name for fields in plain.events.values() for name in fields})
        listed = ", ".join(name for name in names if rng.random() < 0.7)
        hiding = teamwatch.parse_policy(f"{text}\nprivate: {{fields: [{listed}], patterns: [card]}}")
        before = verdicts(plain, drawn.log, flags)
        assert verdicts(hiding, drawn.log, flags) == before, seed
        lines = stored(hiding, drawn.log)
        assert verdicts(hiding, lines, flags) == before, seed
        restart()
        later = {"restart": verdicts(hiding, lines, flags), "other policy": verdicts(plain, lines, flags)}
        with monkeypatch.context() as patched:
            patched.setenv(VARIABLE, "x" * 32)
            later["other key"] = verdicts(hiding, lines, flags)
        for change, after in later.items():
            for name, verdict in after.items():
                assert verdict in (before[name], "unknown"), (seed, change, name)
                tally[change] += verdict != "unknown"
        tally["definite"] += sum(verdict != "unknown" for verdict in before.values())
    assert tally["definite"] > tally["restart"] > max(0.8 * tally["definite"], tally["other key"]), tally


@pytest.mark.parametrize(
    ("deny", "to", "expected"),
    [
        ("sum(pay.amount, per=to) > 10", SSN, BROKEN),
        ("sum(pay.amount, per=to) > 10", "other", CLEAR),
        ("count(pay(to == it.to)) > 1", SSN, BROKEN),
        ("distinct(pay.to) > 1", SSN, CLEAR),
        ("distinct(pay.to) > 1", "other", BROKEN),
        ("to == last(pay.to)", SSN, BROKEN),
        (f'to == "{SSN}"', "other", BROKEN),
        ('to in ["x", "y"]', "other", CLEAR),
        ("amount > LIMITS[to]", SSN, BROKEN),
        ("not present(to)", "other", CLEAR),
        (r'matches(to, r"^\d{3}-")', "other", BROKEN),
        ('len(to) > 50 or "z" in lower(to)', "other", CLEAR),
        ("len(to) > amount + 1", "other", UNKNOWN),
    ],
)
def test_a_stored_value_meets_a_new_one_after_a_restart(deny, to, expected):
    checked, lines = private("pay", deny), log(pay(1, SSN, 6), pay(2, to, 6))
    lines[:1] = stored(checked, lines[:1])
    assert not leaks(lines[0], SSN)
    restart()
    assert outcome(checked, lines) == expected


@pytest.mark.parametrize("deny", ["seen(enter, per={to: zone})", "seen(enter(zone == it.to))"])
@pytest.mark.parametrize(("zone", "expected"), [("abc", BROKEN), ("abd", CLEAR)])
def test_a_private_field_pairs_with_a_plain_one(deny, zone, expected):
    checked = private("pay", deny)
    lines = stored(checked, log(("a", 1, "enter", {"zone": zone}), pay(2, "abc")))
    restart()
    assert outcome(checked, lines) == expected


def test_another_key_or_policy_gives_no_fresh_budget(monkeypatch):
    deny = "sum(pay.amount, per=to) > 10"
    checked, lines = private("pay", deny), log(pay(1, SSN, 6), pay(2, SSN, 6))
    lines[:1] = stored(checked, lines[:1])
    assert outcome(policy("pay", deny), lines) == UNKNOWN
    monkeypatch.setenv(VARIABLE, "x" * 32)
    assert outcome(checked, lines) == UNKNOWN


@pytest.mark.parametrize("change", [{"@hidden": "g" * 32}, {"answers": {}}, {"seal": "é"}, {"type": 5}, {"more": SSN}])
def test_a_forged_value_is_unknown_and_is_hidden_in_its_turn(change):
    checked = private("pay", 'matches(to, "x") or count(pay, per=to) > 1')
    lines = stored(checked, log(pay(1, SSN), pay(2, "abc")))
    lines[1]["to"] |= change
    assert outcome(checked, lines) == outcome(checked, again := stored(checked, lines)) == UNKNOWN
    assert not leaks(again, SSN)


def test_an_event_that_is_sent_again_is_no_conflict_and_another_is():
    checked, lines = private("pay", "count(pay) > 1"), log(pay(1, SSN))
    kept = stored(checked, lines)
    restart()
    assert not teamwatch.check(checked, [kept[0], *lines]).warnings
    assert "two different events" in teamwatch.check(checked, [kept[0], *log(pay(1, "other"))]).warnings[-1]


@pytest.mark.parametrize(
    ("when", "deny", "section", "fields"),
    [
        ("pay", "count(pay, per=to) > 0", "[to]", {"to": SSN, "amount": 1}),
        ("pay", 'lower(to) != "x"', "[to]", {"to": SSN, "amount": 1}),
        ("pay", 'lower(to) != "x"', "[unlisted]", {"to": f"Id {SSN}", "unlisted": SSN, "amount": 1}),
        ("pay", "amount > LIMITS[to]", "[to]", {"to": f"{SSN}!", "amount": 1}),
        ("pay", "sum(pay.amount) > 5", "[amount]", {"amount": 987654329}),
        ("pay", "count(pay) < amount * 1", "[amount]", {"amount": 987654329}),
        ("pay", "amount > 5", "[amount]", {"amount": SSN}),
        ("order", 'any(item.ssn != "x" for item in items)', "[items.ssn]", {"items": [{"ssn": SSN}]}),
        ("order", "any(LIMITS[item] > 1 for item in items)", "[items]", {"items": [f"{SSN}!"]}),
    ],
)
def test_a_private_value_is_judged_and_never_shown(when, deny, section, fields):
    checked, lines = private(when, deny, f"{{fields: {section}}}"), log(("a", 1, when, fields))
    report = teamwatch.check(checked, lines).to_dict()
    assert report["verdict"] == judged(private(when, deny, "{}"), lines).verdict != "no_violation"
    assert "[hidden]" in str(report)
    assert not leaks([report, stored(checked, lines)], SSN, "987654329")


def test_copies_are_hidden_with_the_field_and_the_rest_is_kept():
    checked = teamwatch.parse_policy(
        "version: 1\nevents: {tool_result: {name: text, text: text}}\n"
        "private: {fields: [args.ssn, result.pin, name], patterns: [card]}"
    )
    event = {"agent": "a", "kind": "tool_result", "name": "find", "text": '{"pin": 12}', "result": {"pin": 12, "ok": 1}}
    event |= {"args": {"SSN": SSN, "note": f"for {SSN}", "n": int(DIGITS), CARD: 1, "city": "Oslo"}, "args.ssn": SSN}
    note = {"agent": "@service", "kind": "@refused", "act": "tool_result", "fields": event, "reason": CARD}
    lines = stored(checked, [event, note])
    assert not leaks(lines, SSN, '"pin": 12', r"\"pin\": 12")
    assert (lines[0]["name"], lines[0]["args"]["city"], lines[0]["result"]["ok"]) == ("find", "Oslo", 1)
    assert stored(checked, lines) == lines


def test_a_field_declared_later_in_a_hidden_object_is_unknown():
    text = "version: 1\nprivate: {{fields: [args]}}\nevents: {{call: {}}}\nrules: {{r: {{when: call, deny: {}}}}}"
    old = teamwatch.parse_policy(text.format("{}", "'false'"))
    lines = stored(old, log(("a", 1, "call", {"args": {"to": "eve"}}), agents="a"))
    restart()
    new = teamwatch.parse_policy(text.format("{args.to: optional text}", 'args.to == "eve"'))
    assert outcome(new, lines, assume_complete=True) == UNKNOWN


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("{fields: [amuont]}", 'is not declared. Did you mean "amount"'),
        ("{fields: [args.tier]}", 'Did you mean "tier"'),
        ("{fields: [agent]}", "cannot be private"),
        ("{fields: ['args.*']}", "no field's name"),
        ("{fields: to}", "must be a list"),
        ("{patterns: [cards]}", 'Did you mean "card"'),
        ("{field: [to]}", 'Did you mean "fields"'),
    ],
)
def test_a_slip_in_the_section_is_an_error(section, cause):
    with pytest.raises(teamwatch.PolicyError, match=cause):
        private("pay", "amount > 1", section)


def test_processes_that_start_together_share_one_new_private_key_file(tmp_path):
    settings = {name: value for name, value in os.environ.items() if name not in (VARIABLE, "XDG_CONFIG_HOME")}
    program = "from teamwatch.privacy.key import hiding_key; input(); print(hiding_key().digest('a', 'b'))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": settings | {"HOME": str(tmp_path)}}
    racers = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(4)]
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.flush()
    [digest] = {racer.communicate()[0].strip() for racer in racers}
    [file] = (tmp_path / ".config/teamwatch").iterdir()
    assert (len(digest), file.name, file.stat().st_mode & 0o777) == (32, "hiding.key", 0o600)


def test_with_no_key_to_be_had_nothing_is_stored_and_logs_are_still_checked(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "short")
    with pytest.raises(teamwatch.TeamwatchError, match="32 characters or more"):
        hiding_key()
    monkeypatch.delenv(VARIABLE)
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "file"))
    checked, lines = private("pay", "count(pay, per=to) > 1"), log(pay(1, SSN), pay(2, SSN))
    with pytest.raises(teamwatch.TeamwatchError, match=f"Set {VARIABLE} instead"):
        stored(checked, lines)
    assert outcome(checked, lines) == BROKEN


def test_the_manuals_policy_does_what_it_says():
    guard = teamwatch.Guard(teamwatch.parse_policy(blocks(ROOT / "docs/reference/secrets.md", "yaml")[0]))
    *allowed, refused = (guard.attempt("a", "tool_call", name="look_up", args={"ssn": SSN}) for _ in range(4))
    assert all(allowed)
    assert "args.ssn [hidden]" in refused.reason
    assert "Use [card]." in guard.attempt("a", "tool_call", name="mail", args={"body": f"Use {CARD}."}).reason
