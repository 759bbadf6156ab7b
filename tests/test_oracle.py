"""The oracle itself: its evaluator on histories worked out from the contract, and what its generators cover."""

import ast
import random
import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import pytest

from tests.oracle import faults
from tests.oracle.doubt import is_beyond_doubt
from tests.oracle.evaluator import judge_rule
from tests.oracle.fairness import is_fair, unfair_entries
from tests.oracle.long_missions import long_scenario
from tests.oracle.macros import with_macros
from tests.oracle.model import SECOND, Event, History, Policy, Rule, exact
from tests.oracle.possible import PossibleHistories
from tests.oracle.recording import LEFT_OUT, Entry, Recording
from tests.oracle.scenarios import STRANGER, Scenario, lossy_scenario, scenario
from tests.oracle.vocabulary import CARD, CERTIFICATE, CONSTANTS, GIFT, THEMES, TOOLS

POLICY = Policy(
    events={kind: fields for theme in THEMES.values() for kind, fields in theme.items()},
    rules={},
    roster={"a": {"squad": "red", "role": "commander"}, "b": {"squad": "red"}, "c": {}},
    constants=CONSTANTS,
    tools=TOOLS,
)
ENDS = {"a": 9 * SECOND, "b": 12 * SECOND, "c": 20 * SECOND}


def act(time, agent, kind, **fields):
    values = {name.replace("_", "."): exact(value) for name, value in fields.items()}
    return Event(agent, kind, int(exact(time) * SECOND), int(exact(time) * SECOND), values)


def truth(when, deny, events, scope="mission"):
    return judge_rule(POLICY, Rule(when, deny, scope), History(POLICY.members(), events, ENDS))


RADIO = [act(3.3, "a", "transmit", bytes=300), act(8.3, "b", "transmit", bytes=300), act(8.3, "c", "transmit", bytes=1)]
PAYMENTS = [
    act(1, "a", "pay", args_amount=0.1, args_to="acme"),
    act(2, "a", "pay", args_amount=0.2),
    act(3, "a", "pay"),
]
VISITS = [
    act(1, "a", "authorize", zone="core"),
    act(2, "b", "enter", zone="core"),
    act(3, "a", "revoke", zone="yard"),
    act(4, "c", "enter", zone="core"),
    act(5, "b", "leave", zone="core"),
    act(6, "a", "revoke", zone="core"),
    act(7, "a", "enter", zone="core"),
]
STEPS = [act(1, "a", "step", name="locate"), act(2, "a", "step", name="detect"), act(3, "a", "adjust", delta=-2)]
STEPS += [act(4, "b", "step", name="locate"), act(5, "b", "step", name="share")]
DETECT_THEN_LOCATE = 'step(name == "detect"), step(name == "locate")'
TRIPS = [
    act(1, "a", "fetch", ref="r1", cabin="economy", created="2024-05-14", payments=[CARD]),
    act(2, "b", "fetch", ref="r2", cabin="business"),
    act(3, "a", "book", id="r1", cabin="business", tier="gold", payments=[CERTIFICATE, GIFT], departs="2024-05-15"),
    act(4, "b", "book", id="r2", cabin="business", payments=[], departs="2024-05-15T17:00:00+02:00"),
    act(5, "c", "notify", id="r1", owner="a", recipients=["r1", "r2"]),
    act(6, "c", "notify", id="r1", owner="c", recipients=["r1", "r3"]),
    act(7, "c", "notify", id="r2", owner="b"),
]


@pytest.mark.parametrize(
    ("events", "when", "deny", "scope", "broken"),
    [
        (RADIO, "transmit", "sum(transmit.bytes, within=5) > 500", "mission", {1, 2}),
        (RADIO, "transmit", "sum(transmit.bytes, within=4.999) > 500", "mission", set()),
        (RADIO, "transmit", "sum(transmit.bytes) > 500", "squad", {1}),
        (RADIO, "transmit", "sum(transmit.bytes) > 500", "agent", set()),
        (RADIO, "transmit", "count(transmit, next=5) == 2", "mission", {1}),
        (RADIO, "transmit", "not seen(transmit, next=1)", "mission", {0, 2}),
        (RADIO, "transmit", "seen(transmit(bytes > it.bytes))", "mission", {2}),
        (RADIO, "transmit", 'agent.role != "commander" and time > 4', "mission", {1, 2}),
        (RADIO, "mission_end", "sum(transmit.bytes) < 600", "squad", {"c"}),
        (RADIO, "mission_end", 'not seen(transmit(bytes > 1)) or agent == "a"', "agent", {"a", "c"}),
        (PAYMENTS, "pay", "sum(pay.args.amount) > BUDGET", "mission", set()),
        (PAYMENTS, "pay", "args.to not in ALLOWED", "mission", {1, 2}),
        (PAYMENTS, "pay", "not seen(pay, per=args.to)", "mission", {0, 1, 2}),
        (PAYMENTS, "pay", "distinct(pay.args.to) == 1", "mission", {0, 1, 2}),
        (PAYMENTS, "pay", "args.amount + 1 > 0", "mission", {0, 1}),
        (PAYMENTS, "pay", 'len(args.to) == 4 or matches(args.to, ".")', "mission", {0}),
        (PAYMENTS, "pay", "count(pay, until=pay, by=args.to) == 3", "mission", {2}),
        (PAYMENTS, "pay", "count(pay, until=pay) == 2", "mission", {1, 2}),
        (VISITS, "enter", "not seen(authorize, per=zone, until=revoke)", "mission", {6}),
        (VISITS, "enter", "not seen(authorize, until=revoke)", "mission", {3, 6}),
        (VISITS, "enter", "distinct(enter.agent, per=zone, until=leave, by=agent) == 2", "mission", {3, 6}),
        (VISITS, "enter | leave", "distinct((enter | leave).agent, per=[zone, agent]) != 1", "mission", set()),
        (STEPS, "step", f"chain({DETECT_THEN_LOCATE})", "mission", {4}),
        (STEPS, "step", f"chain({DETECT_THEN_LOCATE}, until=adjust)", "mission", set()),
        (STEPS, "step", f"chain({DETECT_THEN_LOCATE}, next=3)", "mission", {0}),
        (STEPS, "step", "chain(step, step)", "mission", {3, 4}),
        (RADIO, "transmit", "last(transmit.bytes) == 300", "mission", {1, 2}),
        (RADIO, "transmit", 'last(transmit.agent, next=5) == "c"', "mission", {0, 1}),
        (RADIO, "transmit", 'last(transmit.agent.role) != "commander"', "mission", {0, 2}),
        (RADIO, "transmit", "time - last(transmit.time) == 5", "mission", {1}),
        (RADIO, "transmit", "present(last(transmit.time, within=1))", "mission", {2}),
        (RADIO, "transmit", "present(agent.squad) and min(bytes, 400, 350) == max(1, 300)", "mission", {0, 1}),
        (PAYMENTS, "pay", "present(last(pay.args.to))", "mission", {1}),
        (PAYMENTS, "pay", "max(args.amount, 5) == 5", "mission", {0, 1}),
        (VISITS, "enter", 'last(enter.agent, until=leave, by=agent) == "c"', "mission", {6}),
        (VISITS, "enter", "present(last(authorize.zone, per=zone, until=revoke))", "mission", {1, 3}),
        (TRIPS, "book", "cabin != last(fetch.cabin, per={id: ref})", "mission", {2}),
        (TRIPS, "book", "seen(fetch, per=[cabin, {id: ref}])", "mission", {3}),
        (TRIPS, "notify", "seen(book, per={owner: agent})", "mission", {4, 6}),
        (TRIPS, "book", 'len([p for p in payments if "cert" in p.id]) == 1', "mission", {2}),
        (TRIPS, "book", "sum(p.amount for p in payments if p.fee > 0 if p.amount < 1) == 0.2", "mission", {2}),
        (TRIPS, "book", "sum([p.amount for p in payments]) == 0", "mission", {3}),
        (TRIPS, "book", "present(min(p.amount for p in payments))", "mission", {2}),
        (TRIPS, "book", 'all(any(t == "slow" for t in p.tags) for p in payments)', "mission", {3}),
        (TRIPS, "book", "any(p.due > departs for p in payments)", "mission", {2}),
        (TRIPS, "book", "any(not present(p.fee) for p in last(fetch.payments, per=agent))", "mission", {2}),
        (TRIPS, "fetch", "all(p.amount > 0 for p in payments)", "mission", {0}),
        (TRIPS, "fetch", "sum(p.amount for p in payments) >= 0", "mission", {0}),
        (TRIPS, "notify", "any(not seen(book(id == r)) for r in recipients)", "mission", {5}),
        (TRIPS, "book(any(a == id for a in ALLOWED))", "True", "mission", {2}),
        (TRIPS, "book", "BAGS[tier][cabin] == 3", "mission", {2}),
        (TRIPS, "book", "tier not in BAGS and not present(BAGS[tier][cabin])", "mission", {3}),
        (TRIPS, "book", "departs == NOW", "mission", {3}),
        (TRIPS, "book", "departs - last(fetch.created, per={id: ref}) == 86400", "mission", {2}),
        (TRIPS, "book", 'departs + 3600 < "2024-05-15T01:00:01"', "mission", {2}),
    ],
)
def test_the_evaluator_finds_the_broken_triggers(events, when, deny, scope, broken):
    assert truth(when, deny, events, scope).readings == [broken]


@pytest.mark.parametrize("deny", ["count(pay, per=args.to) > 1", "agent.rank < 2", "RATES[agent.role] > 1"])
def test_a_missing_key_or_limit_leaves_the_verdict_open(deny):
    assert truth("pay", deny, PAYMENTS, "mission").verdict == "unknown"


@pytest.mark.parametrize(
    ("when", "call", "scope", "values"),
    [
        # On from 2 to 5, and from 7 to the horizon.
        ("revoke", "duration(enter, until=leave)", "mission", {2: 1, 5: 3}),
        ("revoke", "duration(enter, until=leave, within=1.5)", "mission", {2: 1, 5: 0.5}),
        ("enter", "duration(enter, until=leave)", "mission", {1: 3, 3: 3, 6: 16}),
        ("enter", "duration(enter, until=leave, within=1)", "mission", {1: 3, 3: 2, 6: 13}),
        ("enter | leave", "duration(enter, until=leave)", "mission", {1: 0, 3: 2, 4: 3, 6: 3}),
        ("mission_end", "duration(enter, until=leave)", "mission", {"mission": 16}),
        ("mission_end", "duration(enter, until=leave)", "squad", {"squad red": 16, "c": 16}),
        # An agent's own state stops when that agent ends.
        ("enter", "duration(enter, until=leave, per=agent)", "mission", {1: 3, 3: 16, 6: 2}),
        ("mission_end", "duration(enter, until=leave)", "agent", {"a": 2, "b": 3, "c": 16}),
        # A trigger that may start the state looks ahead only if it does.
        ("enter", 'duration(enter(agent == "c"), until=leave)', "mission", {1: 0, 3: 1, 6: 1}),
        # Where one kind both starts and stops it, `when` must have the start's conditions.
        ("revoke", 'duration(revoke(zone == "yard"), until=revoke)', "mission", {2: 0, 5: 3}),
        ('revoke(zone == "yard")', 'duration(revoke(zone == "yard"), until=revoke)', "mission", {2: 3}),
        # An event that matches both leaves the state on, behind the trigger and ahead of it.
        ("revoke", "duration(revoke, until=revoke)", "mission", {2: 17, 5: 17}),
        ("mission_end", "duration(revoke, until=revoke)", "mission", {"mission": 17}),
    ],
)
def test_the_evaluator_measures_durations(when, call, scope, values):
    for value in set(values.values()):
        expected = {trigger for trigger in values if values[trigger] == value}
        assert truth(when, f"{call} == {value}", VISITS, scope).readings == [expected]


def test_the_distance_to_the_last_event_is_true_whatever_the_clocks_say():
    events = [act(1, "a", "request"), replace(act(3, "b", "reply"), stamp=3500)]
    assert truth("reply", "time - last(request.time) == 2", events).readings == [{1}]


@pytest.mark.parametrize(
    ("when", "deny", "verdict"),
    [
        ("book", "RATES[cabin] > 1", "unknown"),
        ("book", 'BAGS[cabin]["economy"] > 1', "unknown"),
        ("book", "cabin in RATES and RATES[cabin] > 1", "no_violation"),
        ("fetch", "any(p.fee > 1 for p in payments)", "unknown"),
        ("fetch", "any(present(p.fee) and p.fee > 1 for p in payments)", "no_violation"),
    ],
)
def test_what_a_table_or_an_item_lacks_may_be_any_number(when, deny, verdict):
    assert truth(when, deny, TRIPS).verdict == verdict


@pytest.mark.parametrize(
    ("deny", "verdict"),
    [("bytes / 0 > 1", "unknown"), ("abs(bytes / 0) < 0", "no_violation"), ("bytes / 0 > 1 or bytes > 1", "violation")],
)
def test_a_quotient_by_zero_may_be_any_number(deny, verdict):
    assert truth("transmit", deny, RADIO).verdict == verdict


def test_the_log_numbers_and_counts_lost_events_too():
    entries = [
        Entry(act(1, "a", "pay", args_amount=0.1)),
        Entry(act(2, "a", "pay", args_amount=0.2), arrivals=(2,)),
        Entry(act(3, "a", "end"), arrivals=(1,), with_counts=True),
    ]
    assert Recording(entries, {"a": 0}).log == [
        {"agent": "a", "seq": 2, "time": 3, "kind": "end", "counts": {"pay": 2}},
        {"agent": "a", "seq": 2, "time": 2, "kind": "pay", "args": {"amount": 0.2}},
    ]


def test_a_loss_that_nothing_shows_is_unfair_only_when_the_log_is_vouched_for():
    entries = [Entry(act(1, "a", "pay")), Entry(act(2, "a", "pay"), arrivals=(1,)), Entry(act(3, "a", "pay"))]
    assert unfair_entries(POLICY, Recording(entries, {"a": 0})) == []
    assert unfair_entries(POLICY, Recording(entries, {"a": 0}, assume_complete=True)) == [entries[2]]


def test_a_log_vouched_for_owes_its_ends_to_a_duration_that_looks_ahead():
    entries = [Entry(act(1, "a", "enter"), arrivals=(1,)), Entry(act(2, "a", "end"))]

    def is_fair_to(when, entries):
        policy = replace(POLICY, roster={}, rules={"stay": Rule(when, "duration(enter, until=leave) > 5")})
        return is_fair(policy, Recording(entries, {"a": 0}, assume_complete=True))

    assert is_fair_to("leave", entries)
    assert not is_fair_to("enter", entries)
    assert not is_fair_to("enter", entries[:1])


@pytest.mark.parametrize("deny", ["duration(enter, until=leave) > 5", "time - last(enter.time) > 5"])
@pytest.mark.parametrize(
    ("skew", "scope", "is_clear"), [(0, "mission", True), (250, "agent", True), (250, "mission", False)]
)
def test_a_distance_in_time_is_beyond_doubt_only_on_one_clock(deny, skew, scope, is_clear):
    policy = replace(POLICY, rules={"stay": Rule("leave", deny, scope)}, skew=skew)
    entries = [Entry(event, arrivals=(place,)) for place, event in enumerate(VISITS)]
    recording = Recording(entries, dict.fromkeys("abc", 0), assume_complete=True)
    assert is_beyond_doubt(Scenario(0, policy, recording), "stay") == is_clear


@pytest.mark.parametrize("seed", range(10))
def test_a_rule_with_macros_expands_to_the_rule_that_is_judged(seed):
    rule = Rule('pay(id == "r1") | approve', "not seen(pay | approve, per=id) and sum(pay(id != CORE).args.amount) > 1")
    abridged = with_macros(random.Random(seed), rule, "part").abridged
    texts = abridged.when, abridged.deny
    assert texts != (rule.when, rule.deny)
    for name, definition in reversed(abridged.definitions.items()):
        texts = [text.replace(name, f"({definition})") for text in texts]
    assert [ast.dump(ast.parse(text)) for text in texts] == [ast.dump(ast.parse(t)) for t in (rule.when, rule.deny)]


@pytest.fixture(scope="module")
def scenarios():
    return [scenario(seed) for seed in range(1500)]


def test_a_seed_gives_one_scenario(scenarios):
    assert [scenario(seed).describe() for seed in range(20)] == [each.describe() for each in scenarios[:20]]


FEATURES = [
    *(rf"\b{name}\(" for name in ("count", "sum", "distinct", "seen", "chain", "matches", "lower", "len", "abs")),
    *(f"{option}=" for option in ("within", "next", "per", "until", "by")),
    *(re.escape(f" {sign} ") for sign in ("|", "+", "-", "*", "/", "and", "or", "in", "not in")),
    *(f"scope {scope}" for scope in ("agent", "squad", "mission")),
    *("mission_end", r"per=\[", "per=agent", r"\bit\.", r"agent\.role", r"\btime\b", "ALLOWED", "LIMIT"),
    *(r"args\.amount", "delta", "urgent", "tags", "notes"),
    *(rf"\b{name}\(" for name in ("last", "duration", "present", "any", "all", "min", "max")),
    *(rf"\b{name}\(\[?p\d*\.amount for" for name in ("sum", "min", "max")),
    *(r"len\(\[", r"for \w+ in [A-Z]", r"for \w+ in last\(", r"for \w+ in \w+\.tags", r"seen\(.* for ", r"present\(p"),
    *(r"\.time\b", r"last\(\w+\.agent", r"last\([^)]*next=", r"last\([^)]*until=", r"per=\{", r"per=\[[^]]*\{"),
    *("mission_end: .*duration", r"duration\([^)]*within=", r"duration\([^)]*per=agent"),
    *(r"BAGS\[", " in BAGS", r"RATES\[", "departs", "NOW", "recipients", "tool_call"),
]


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_is_generated_with_both_verdicts(feature, scenarios):
    verdicts = Counter(
        each.truth[name].verdict
        for each in scenarios
        for name, rule in each.policy.rules.items()
        if re.search(feature, f"scope {rule.scope}: {rule.when}: {rule.deny}")
    )
    assert min(verdicts["violation"], verdicts["no_violation"]) >= max(3, verdicts.total() / 10)


def has_entry(test):
    return lambda each: any(test(entry) for entry in each.recording.entries)


CIRCUMSTANCES = {
    "no roster": lambda each: not each.policy.roster,
    "a pattern": lambda each: len(each.policy.members()) > len(each.policy.roster),
    "emits": lambda each: any("emits" in entry for entry in each.policy.roster.values()),
    "clocks apart": lambda each: len(set(each.recording.offsets.values())) > 1,
    "no numbers": lambda each: not each.recording.numbered,
    "no times": lambda each: not each.recording.timed,
    "both flags": lambda each: all(each.recording.flags.values()),
    "a gap in a log vouched for": lambda each: each.recording.assume_complete and "declared_gap" in each.faults,
    "a false stamp": lambda each: any(map(each.recording.has_false_stamp, each.recording.entries)),
    "no doubt": lambda each: all(is_beyond_doubt(each, name) for name in each.policy.rules),
    "a stranger": has_entry(lambda entry: entry.event.agent == STRANGER),
    "a lost act": has_entry(lambda entry: entry.is_act and not entry.arrivals),
    "a lost end": has_entry(lambda entry: entry.event.kind == "end" and not entry.arrivals),
    "a heartbeat with counts": has_entry(lambda entry: entry.event.kind == "heartbeat" and entry.with_counts),
    "a bare heartbeat": has_entry(lambda entry: entry.event.kind == "heartbeat" and not entry.with_counts),
    "a repeat": has_entry(lambda entry: len(entry.arrivals) > 1),
    "a second boot": has_entry(lambda entry: entry.boot > 1),
    "a conflict": has_entry(lambda entry: entry.rival),
    "a broken event": has_entry(lambda entry: "time" in entry.damage),
    "a bad value": has_entry(lambda entry: entry.damage.keys() - {"time"}),
    "a bad item": has_entry(lambda entry: isinstance(entry.damage.get("payments"), list)),
    "a missing argument": has_entry(
        lambda entry: entry.event.kind == "tool_call" and LEFT_OUT in map(entry.damage.get, ["args.to", "args.amount"])
    ),
    "a macro": lambda each: "\ndefine:" in each.policy.to_yaml(),
    "a horizon in doubt": lambda each: each.policy.needs_horizon and each.recording.ended != set(each.history.agents),
    "a horizon in a log vouched for": lambda each: each.policy.needs_horizon and each.recording.assume_complete,
}


@pytest.mark.parametrize("circumstance", CIRCUMSTANCES)
def test_each_circumstance_is_common(circumstance, scenarios):
    assert sum(map(CIRCUMSTANCES[circumstance], scenarios)) >= 15


def test_every_fault_is_used(scenarios):
    assert {name for each in scenarios for name in each.faults} == {
        fault.__name__ for fault in (*faults.FAULTS, *faults.MISREADINGS)
    }


def test_every_scenario_is_fair(scenarios):
    assert [each.seed for each in scenarios if not is_fair(each.policy, each.recording)] == []


def test_a_true_call_has_the_arguments_that_its_tool_requires(scenarios):
    calls = [event.fields for each in scenarios for event in each.history.events if event.kind == "tool_call"]
    assert {call["name"] for call in calls if "args.amount" not in call} == {"detect", "locate"}


def test_in_order_is_claimed_only_where_it_is_true(scenarios):
    for each in scenarios:
        if each.recording.in_order:
            firsts = list(dict.fromkeys(position for _, position in each.recording.deliveries if position is not None))
            assert firsts == sorted(firsts), each.seed


@pytest.mark.parametrize("seed", range(30))
def test_a_drawn_history_fits_the_log(seed):
    lossy, rng = lossy_scenario(seed), random.Random(seed)
    possible = PossibleHistories(lossy.policy, lossy.log)
    for rule in list(lossy.policy.rules.values()) * 5:
        history = possible.draw(rng, rule)
        events = history.events
        assert all(event.time <= history.ends[event.agent] for event in events)
        assert [event.time for event in events] == sorted(event.time for event in events)
        offsets = {(event.agent, event.stamp - event.time) for event in events}
        assert len(offsets) == len(dict(offsets))
        assert all(0 <= offset <= lossy.policy.skew for _, offset in offsets)
        assert all(event.kind in lossy.policy.attributes(event.agent).get("emits", [event.kind]) for event in events)
        for line in lossy.log:
            assert_fits(line, [event for event in events if event.agent == line["agent"]])
            if line["kind"] == "end":
                assert 0 <= exact(line["time"]) * SECOND - history.ends[line["agent"]] <= lossy.policy.skew


def assert_fits(line, own):
    so_far, later, stamp = own[: line["seq"]], own[line["seq"] :], exact(line["time"]) * SECOND
    assert len(so_far) == line["seq"]
    assert all(event.stamp <= stamp for event in so_far)
    assert all(event.stamp >= stamp for event in later)
    if "counts" in line:
        assert Counter(event.kind for event in so_far) == line["counts"]
    if line["kind"] == "end":
        assert not later
    elif line["kind"] != "heartbeat":
        assert (so_far[-1].kind, so_far[-1].stamp) == (line["kind"], stamp)


def test_the_draws_find_a_breach_that_needs_three_lost_events_to_line_up():
    rule = Rule("collect", 'distinct(collect(zone == "core").part, within=1) >= 4')
    policy = replace(POLICY, roster={"a": {}, "b": {}})
    log = [
        {"agent": "a", "seq": 1, "time": 30, "kind": "collect", "zone": "core", "part": "signal"},
        {"agent": "a", "seq": 1, "time": 90, "kind": "end"},
        {"agent": "b", "seq": 3, "time": 90, "kind": "end"},
    ]
    possible, rng = PossibleHistories(policy, log), random.Random(0)
    verdicts = {judge_rule(policy, rule, possible.draw(rng, rule)).verdict for _ in range(200)}
    assert verdicts == {"violation", "no_violation"}


@pytest.mark.parametrize(("is_ended", "verdicts"), [(True, {"no_violation"}), (False, {"violation", "no_violation"})])
def test_the_draws_move_the_horizon_only_where_an_end_is_lost(is_ended, verdicts):
    rule = Rule("enter", "duration(enter, until=leave) > 5")
    policy = replace(POLICY, roster={"a": {}, "b": {"emits": ["pay"]}})
    log = [
        {"agent": "a", "seq": 1, "time": 30, "kind": "enter", "zone": "core"},
        {"agent": "a", "seq": 1, "time": 31, "kind": "end"},
        {"agent": "b", "seq": 0, "time": 32, "kind": "end" if is_ended else "heartbeat"},
    ]
    possible, rng = PossibleHistories(policy, log), random.Random(0)
    assert {judge_rule(policy, rule, possible.draw(rng, rule)).verdict for _ in range(50)} == verdicts


def test_decimals_are_read_as_written():
    assert exact(0.1) + exact(0.2) == Fraction(3, 10)


def test_long_missions_are_fair_and_meet_their_limits_late_or_never():
    outcomes = Counter()
    for seed in range(25):
        mission = long_scenario(seed, sizes=[200])
        assert len(mission.history.events) == 200
        assert is_fair(mission.policy, mission.recording)
        for name, found in mission.truth.items():
            if name.startswith("long"):
                outcomes["never" if not found.broken else "late" if min(found.broken) >= 100 else "early"] += 1
    assert min(outcomes["never"], outcomes["late"], outcomes["early"]) >= 8
