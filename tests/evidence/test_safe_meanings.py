"""Input that is nearly right, or lacks what a limit needs, gives no all-clear."""

import json

import pytest

import teamwatch
from teamwatch.checking import check_logs
from teamwatch.errors import LogError, PolicyError
from teamwatch.evidence.lines import TRANSCRIPT_KINDS, Holds, Missing, Record, SelfContained
from teamwatch.live import LiveMission
from teamwatch.readers import read
from teamwatch.report.terminal import render
from tests.support import BROKEN, CLEAR, judged, log, lost, outcome, policy

UNKNOWN = "unknown/incomplete"
BUDGET = policy("pay", "sum(pay.amount) > 100")


def parsed(text):
    return teamwatch.parse_policy(f"version: 1\n{text}")


def on_file(tmp_path, rules, name, text):
    (tmp_path / name).write_text(text)
    return check_logs(rules, read([str(tmp_path / name)], None, rules), name, True, False)


@pytest.mark.parametrize("kind", ["pya", "pays", "py", "pey", "p-a-y", "pay.", "\uff50\uff41\uff59", "pa\u200by"])
def test_a_kind_that_is_nearly_declared_may_be_that_kind(kind):
    rule = judged(BUDGET, log(("a", 1, "pay", {"amount": 60}), ("b", 2, kind, {"amount": 60})))
    assert rule.verdict == "unknown"
    assert 'may be "pay"' in rule.doubts[0].message


def test_a_misspelt_kind_touches_only_the_rules_that_it_can_change():
    lines = log(("a", 1, "pay", {"amount": 160}), ("b", 2, "pya"), ("b", 3, "payment"))
    assert outcome(BUDGET, lines) == "violation/incomplete"
    assert outcome(policy("enter", "True"), lines) == CLEAR


def test_a_misspelt_kind_is_one_hole_however_often_it_comes():
    lines = log(("a", 1, "pya"))
    assert teamwatch.check(BUDGET, lines + lines).missions[0].gap_count == 1


def test_a_misspelt_kind_that_was_lost_is_not_ruled_out_by_the_counts():
    assert outcome(BUDGET, log(lost("a", 1, "pya"))) == UNKNOWN
    assert outcome(BUDGET, log(lost("a", 1, "chatter"))) == CLEAR


def test_emits_does_not_rule_out_a_misspelt_kind_that_came():
    rules = policy("pay", "amount > 100", agents="{a: {emits: [enter]}, b: {}}")
    mission = LiveMission(rules, None)
    for lines in ([("a", 1, "heartbeat"), ("b", 9, "heartbeat")], [("a", 2, "pya"), ("a", 9, "heartbeat")]):
        mission.add([json.dumps(line).encode() for line in log(*lines, agents="")], received=9)
        verdict = mission.statuses(9)["r"].verdict
    assert verdict == "unknown"


def test_many_lines_of_a_misspelt_kind_are_each_a_hole(tmp_path):
    lines = "".join(json.dumps({"agent": "a", "time": n, "kind": "pya"}) + "\n" for n in range(200))
    assert on_file(tmp_path, BUDGET, "log.jsonl", lines).missions[0].gap_count == 200


def test_ignore_vouches_for_a_kind():
    rules = policy("pay", "sum(pay.amount) > 100", extra="ignore: [Say]")
    report = teamwatch.check(rules, log(("a", 1, "pay", {"amount": 1}), ("a", 2, "say")))
    assert (report.verdict, report.warnings) == ("no_violation", [])


def test_a_guard_that_recorded_a_misspelt_kind_allows_nothing_that_it_may_undo():
    guard = teamwatch.Guard(BUDGET)
    guard.record("a", "pya", amount=90)
    assert not guard.attempt("a", "pay", amount=20)
    assert guard.report().verdict == "unknown"


def calls(*names):
    return [{"agent": "a", "time": n, "kind": "tool_call", "name": name, "args": {"amount": 600}} for n, name in names]


@pytest.mark.parametrize("declared", ["tools: {pay: {amount: amount}}", "events: {tool_call: {name: text}}"])
@pytest.mark.parametrize("name", ["Pay", "pay ", "p ay", "\uff50\uff41\uff59"])
def test_a_tool_in_other_letters_may_be_the_tool(declared, name, tmp_path):
    rules = parsed(f"{declared}\nrules: {{r: {{when: 'tool_call(name in [\"pay\"])', deny: 'True'}}}}")
    report = on_file(tmp_path, rules, "log.jsonl", json.dumps(calls((1, name))[0]))
    assert report.verdict == "unknown"
    assert 'may be "pay"' in report.missions[0].rules["r"].doubts[0].message


def test_a_tool_in_other_letters_is_certain_where_its_spelling_cannot_matter():
    rules = "tools: {pay: {amount: amount}}\nrules: {r: {when: 'tool_call(%s)', deny: args.amount > 1}}\n"
    lines = calls((1, "Pay"))
    assert outcome(parsed(rules % 'lower(name) == "pay"'), lines, assume_complete=True) == BROKEN
    assert outcome(parsed(rules % 'name == "look"'), lines, assume_complete=True) == CLEAR
    assert outcome(parsed(rules % 'name == "pay"' + "ignore: [Pay]"), lines, assume_complete=True) == CLEAR


@pytest.mark.parametrize(
    ("agents", "written", "name"),
    [
        ("{ada: {}}", "Ada", "ada"),
        ("{ada: {}, '*': {count: any}}", " A D A", "ada"),
        ("{'uav-*': {count: 1}}", "UAV-A", "uav-A"),
        ("{'*-bot': {count: 1}}", "Red-Bot-BOT", "Red-Bot-bot"),
        ("{'uav?': {count: 1}}", "uav1 ", "uav1"),
        ("{ada: {}, Ada: {}}", "Ada", "Ada"),
        ("{ada: {}}\nignore: [Ada]", "Ada", "Ada"),
    ],
)
def test_an_agent_in_other_letters_is_that_agent(agents, written, name, tmp_path):
    line = json.dumps({"agent": written, "time": 1, "kind": "position"})
    report = on_file(tmp_path, policy("position", "True", agents=agents), "log.jsonl", line)
    assert report.missions[0].rules["r"].incidents[0].agents == [name]
    assert any("read as the policy spells" in warning for warning in report.warnings) == (written != name)


def test_an_agent_that_may_be_either_of_two_is_a_broken_event():
    rules = policy("position", "True", agents="{ada: {}, Ada: {}}")
    assert outcome(rules, [{"agent": "ADA", "time": 1, "kind": "position"}], assume_complete=True) == UNKNOWN


@pytest.mark.parametrize(
    ("deny", "wanted"),
    [
        ("amount > agent.limit", UNKNOWN),
        ("amount - agent.limit > 0", UNKNOWN),
        ("amount > max(agent.limit, 1)", UNKNOWN),
        ("amount > CAP[lower(agent.role)]", UNKNOWN),
        ("amount > last(approve.agent.limit)", UNKNOWN),
        ("present(agent.limit) and amount > agent.limit", CLEAR),
        ('agent.role == "intern"', CLEAR),
        ("amount > min(agent.limit, 10)", BROKEN),
    ],
)
def test_a_limit_that_the_roster_lacks_is_unknown(deny, wanted):
    rules = policy("pay", deny, agents="{a: {limit: 5, role: intern}, b: {}}", extra="const: {CAP: {intern: 1}}")
    assert outcome(rules, log(("b", 1, "approve"), ("b", 2, "pay", {"amount": 50}))) == wanted


@pytest.mark.parametrize("total", ["count(pay, per=to)", "sum(pay.amount, per=to)", "distinct(pay.amount, per=to)"])
@pytest.mark.parametrize("size", [1, 60])
def test_a_total_without_its_key_is_unknown(total, size):
    lines = log(*[("a", n, "pay", {"amount": 1}) for n in range(size)])
    rule = judged(policy("pay", f"{total} > 100"), lines)
    assert rule.verdict == "unknown"
    assert "`present(to)` in `when`" in rule.doubts[0].message
    assert outcome(policy("pay(present(to))", f"{total} > 100"), lines) == CLEAR
    assert not teamwatch.Guard(policy("pay", f"{total} > 100")).attempt("a", "pay", amount=1)


def test_an_absent_key_still_matches_nothing_in_seen():
    lines = log(("a", 1, "approve"), ("a", 2, "pay", {"amount": 1}))
    assert outcome(policy("pay", "not seen(approve, per=to)"), lines) == BROKEN


def act(order, amount, **other):
    return {"agent": "a", "time": order, "kind": "pay", "amount": amount, "@order": order, **other}


@pytest.mark.parametrize("last", [[act(2, 1), act(2, 99)], [act(2, 99, time="soon")], [act(2, 99, agent=None)], [7]])
@pytest.mark.parametrize("count", [0, 2])
def test_a_guards_last_act_in_doubt_is_a_hole(last, count):
    word = {"agent": "@service", "time": 0, "kind": "@guard", "acts": count, "reported": []}
    assert outcome(BUDGET, [word, act(1, 50), *last], assume_complete=True) == UNKNOWN
    assert outcome(BUDGET, [word, act(1, 50), act(2, 1)], assume_complete=True) == CLEAR


def as_format(name, rows):
    if name.endswith("csv"):
        return "time,agent,kind,amount\n" + "".join(f'"{time}",a,pay,60\n' for time in rows)
    events = [{"time": time, "agent": "a", "kind": "pay", "amount": 60} for time in rows]
    return "\n".join(map(json.dumps, events)) if name.endswith("jsonl") else json.dumps(events, indent=1)


def hourly(clock="{}"):
    rule = "{when: pay, deny: 'sum(pay.amount, within=3600) > 100'}"
    return parsed(f"clock: {clock}\nevents: {{pay: {{amount: amount}}}}\nrules: {{r: {rule}}}")


FILES = pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.json"])


@FILES
@pytest.mark.parametrize("times", [[20260302, 20260309], [45322, 45329], [45322.5, 45322.75], [202603020900] * 2])
def test_dates_that_pose_as_seconds_are_refused(name, times, tmp_path):
    with pytest.raises(LogError, match=rf"{name}:\d+: its times.*dates.*unit: s"):
        on_file(tmp_path, hourly(), name, as_format(name, times))


@FILES
def test_such_times_are_seconds_if_the_policy_or_one_other_time_says_so(name, tmp_path):
    assert on_file(tmp_path, hourly("{unit: s}"), name, as_format(name, [45322, 45329])).verdict == "violation"
    assert on_file(tmp_path, hourly(), name, as_format(name, [45322, 45329, 50001])).verdict == "violation"


@FILES
@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        (["31 Jan 2026 09:00", "Jan 31, 2026 9:20 AM"], "violation"),
        (["Sat, 31 Jan 2026 09:00:00 GMT", "31.01.2026 11:00"], "no_violation"),
        (["01/02/2026 09:00", "2026-02-01T09:10", "13/02/2026"], "violation"),
        (["01/02/2026 09:00", "2026-02-01T09:10", "02/13/2026"], "no_violation"),
        (["01/02/2026 09:00", "2026-02-01T09:10"], "unknown"),
    ],
)
def test_dates_are_read_alike_in_every_format(name, times, verdict, tmp_path):
    assert on_file(tmp_path, hourly(), name, as_format(name, times)).verdict == verdict


@FILES
@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        (["2026-07-01 09:00", "2026-07-01T13:30:00Z"], "violation"),
        (["2026-01-01 09:00", "2026-01-01T12:30:00Z"], "no_violation"),
        (["2026-03-08 01:50", "2026-03-08 03:10"], "violation"),
        (["2026-11-01 01:30", "2026-11-01 02:20"], "unknown"),
        (["2026-03-08 02:30", "2026-03-08 09:00"], "unknown"),
    ],
)
def test_a_time_without_an_offset_is_in_the_policys_zone(name, times, verdict, tmp_path):
    assert on_file(tmp_path, hourly("{zone: America/New_York}"), name, as_format(name, times)).verdict == verdict


@pytest.mark.parametrize(
    "deny", ['due == "2026-07-01T13:00Z"', 'due == "2026-07-01T09:00"', "all(i == due for i in items)"]
)
def test_the_zone_holds_for_fields_items_and_rules(deny):
    events = "events: {order: {due: time, items: list}}"
    rules = parsed(f"clock: {{zone: America/New_York}}\n{events}\nrules: {{r: {{when: order, deny: '{deny}'}}}}")
    line = {"agent": "a", "time": 1, "kind": "order", "due": "2026-07-01T15:00+02:00", "items": ["1 Jul 2026 9:00"]}
    assert outcome(rules, [line], assume_complete=True) == BROKEN


def test_an_unknown_zone_is_named():
    with pytest.raises(PolicyError, match='Did you mean "America/New_York"'):
        hourly("{zone: America/NewYork}")


@pytest.mark.parametrize(("last", "span"), [(0.25, "0.25 s"), (3167, "52 min 47 s"), (7 * 86400 + 5, "7 d")])
def test_the_last_line_gives_the_span(last, span):
    report = teamwatch.check(BUDGET, log(("a", 0, "position"), end=last))
    assert render(report)[-1][-1][0].endswith(f"The log spans {span}.")


def transcript(rules, *items):
    start = [SelfContained("m"), Holds("m", "a chat transcript", TRANSCRIPT_KINDS)]
    lines = [Record("f", 1, {"agent": "a", "mission": "m", "kind": one}) if type(one) is str else one for one in items]
    return check_logs(rules, [*start, *lines], "f", False, False)


def chat_policy(when, deny, extra=""):
    events = "events: {message: {}, tool_call: {}, usage: {}}"
    return parsed(f"{events}\n{extra}\nrules: {{r: {{when: '{when}', deny: '{deny}'}}}}")


UNREAD_KEY = Missing("f", 2, "m", '"tool calls" is not understood', "tool calls")


def test_the_line_that_the_report_shows_closes_the_hole():
    report = transcript(chat_policy("tool_call", "True", "ignore: [x]"), "message", UNREAD_KEY)
    line = report.warnings[0].split("`")[1]
    assert (report.verdict, line) == ("unknown", 'ignore: [x, "tool calls"]')
    assert transcript(chat_policy("tool_call", "True", line), "message", UNREAD_KEY).verdict == "no_violation"


@pytest.mark.parametrize(("where", "verdict"), [("here", "violation"), ("earlier", "unknown"), ("anywhere", "unknown")])
def test_an_unread_part_lies_where_its_reader_says(where, verdict):
    rules = chat_policy("message", "not seen(tool_call)")
    assert transcript(rules, "message", UNREAD_KEY._replace(where=where)).verdict == verdict


def test_an_unread_part_may_be_the_act_of_one_who_ended_or_was_never_heard():
    ended = [Record("f", 1, line) for line in log(("a", 1, "position"))]
    for when in ('pay(agent == "a")', 'pay(agent == "c")'):
        items = [*ended, UNREAD_KEY._replace(mission=None)]
        assert check_logs(policy(when, "True"), items, "f", False, False).verdict == "unknown"


def test_a_kind_that_the_format_cannot_hold_is_unknown_unless_it_came_another_way():
    assert transcript(chat_policy("usage", "count(usage) > 1"), "message").verdict == "unknown"
    assert transcript(chat_policy("usage", "count(usage) > 1"), "message", "usage").verdict == "no_violation"
    assert transcript(chat_policy("mission_end", "count(message) > 1"), "message").verdict == "no_violation"
