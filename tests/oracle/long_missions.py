"""Missions of hundreds and thousands of events, which reach the engine's code for long runs.

A short mission's recipe would not do at this length: every limit would be passed in the first seconds, and faults
everywhere would leave every rule unknown. So limits are fitted to the history, keys come and go, and most faults
strike one stretch of the log.
"""

import ast
import random
import re
from dataclasses import replace

from tests.oracle import faults
from tests.oracle.evaluator import Judging
from tests.oracle.fairness import unfair_entries
from tests.oracle.histories import CALM, PACES, STEADY, random_events, random_offsets
from tests.oracle.model import SECOND, TOOL_CALL, TOOL_RESULT, USUAL_START, Rule, seconds
from tests.oracle.policies import NAMES, is_dated, random_policy
from tests.oracle.recording import Recording
from tests.oracle.scenarios import Scenario, arrive, random_faults, random_mode, restored, with_markers
from tests.oracle.syntax import parse
from tests.oracle.vocabulary import NUMERIC, VALUES, base_type

SIZES = [150] * 6 + [200] * 4 + [300] * 4 + [400, 400, 600, 900, 1500, 2500]
KEYS = ("id", "ref", "zone", "part")
ARRIVALS = ["true"] * 4 + ["delayed"] * 3 + ["shuffled", "agent by agent"]
MISSION_WIDE = (faults.restart, faults.declared_gap, faults.jam, faults.silence, faults.lost_end, faults.unread_part)


def long_scenario(seed, sizes=SIZES):
    rng = random.Random(f"long {seed}")
    policy = random_policy(rng, with_roster=rng.random() < 0.92, dated=is_dated(seed))
    if is_dated(seed):
        policy = replace(policy, start=policy.start - rng.choice([30, 90]) * SECOND)
    rules = dict(list(policy.rules.items())[:2]) | {f"long{n}": running_rule(rng, policy) for n in range(3)}
    policy = replace(policy, rules=rules)
    offsets = random_offsets(rng, policy.members() or NAMES[: rng.randint(1, 3)], policy.skew)
    is_clean = rng.random() < 0.35
    pace = rng.choice([*PACES, STEADY, CALM] if is_clean else PACES)
    events = with_passing_keys(rng, random_events(rng, policy, offsets, rng.choice(sizes), pace))

    mode = random_mode(rng, policy)
    with_ends = rng.random() < ((0.5 if mode["assume_complete"] else 1) if mode["numbered"] else 0.2)
    if mode["assume_complete"] and policy.needs_horizon:
        with_ends = mode["timed"] = True
    beat_share = rng.choice([0, 0.03, 0.1]) * mode["numbered"]
    entries = with_markers(rng, events, offsets, beat_share, with_ends, rng.choice([0, 0.5, 1, 1]) * mode["numbered"])
    recording = Recording(arrive(rng, entries, mode["in_order"], ARRIVALS), offsets, **mode)
    history = Scenario(seed, policy, recording).history
    policy = replace(policy, rules={name: fitted(rng, policy, rule, history) for name, rule in rules.items()})

    chosen = random_faults(rng, policy, recording, is_clean)
    if not is_clean and faults.falling_stamps not in chosen:
        chosen += [fault for fault in faults.MISREADINGS if rng.random() < 0.05]
    if not mode["in_order"] and rng.random() < 0.15:
        chosen.append(straggler)
    for fault in chosen:
        recording = replace(recording, entries=strike(rng, fault, policy, recording))
    while unfair := {id(entry) for entry in unfair_entries(policy, recording)}:
        entries = [restored(entry) if id(entry) in unfair else entry for entry in recording.entries]
        recording = replace(recording, entries=list(filter(None, entries)))
    return Scenario(seed, policy, recording, tuple(fault.__name__ for fault in chosen), is_long=True)


def running_rule(rng, policy):
    """One lookup, with a wide window or none: the shapes that screens clear and that compaction reduces."""
    kind, other = rng.choices([kind for kind, fields in policy.events.items() if fields], k=2)
    other = rng.choice([kind, other])
    types = {name: base_type(declared) for name, declared in policy.events[other].items()}
    texts = [name for name, declared in types.items() if declared == "text"]
    numbers = [name for name, declared in types.items() if declared in NUMERIC]
    shared = [name for name in texts if name in policy.events[kind]]
    options = rng.choice(["", "", ", per=agent", *(f", per={name}" for name in shared)])
    is_dated = policy.start != USUAL_START
    windows = (
        [', during="hour"', ', during="day"'] if is_dated else [", within=4", ", within=20", ", within=90", ", next=6"]
    )
    options += rng.choice(["", "", "", ""][: len(windows)] + windows)
    skips = ", skip_failed=True" * (other == TOOL_CALL and TOOL_RESULT in policy.events)
    text, exceeds = rng.choice(texts), rng.choice([">", ">="])
    denials = [
        f"count({other}{options}{skips}) {exceeds} 1",
        f"distinct({other}.{text}{options}) {exceeds} 1",
        f"not seen({other}{options})",
        f'last({other}.{text}{options}) == "{rng.choice(VALUES[text])}"',
        f"last({other}.agent{options}) == agent",
        *[f"sum({other}.{name}{options}{skips}) {exceeds} 1" for name in numbers] * 3,
        *[f"first({other}.{text}{options}) != {text}"] * (is_dated and text in shared),
    ]
    return Rule(kind, rng.choice(denials), rng.choice(["mission", "mission", "mission", "squad", "agent"]))


def with_passing_keys(rng, events):
    """Some keys are in use for a while only, and a few of those come back long after."""
    share, life = rng.choice([0, 0.2, 0.7]), rng.choice([10, 40, 150])

    def key(position, usual):
        newest = position // life
        number = rng.randint(0, newest) if rng.random() < 0.1 else newest + rng.randrange(2)
        return f"k{number}" if rng.random() < share else usual

    return [
        replace(event, fields={name: key(at, value) if name in KEYS else value for name, value in event.fields.items()})
        for at, event in enumerate(events)
    ]


def fitted(rng, policy, rule, history):
    """The rule with its last limit moved to where the history just keeps it, or passes it only at its extremes."""
    tests = [node for node in ast.walk(parse(rule.deny)) if is_limit_on_a_total(node)]
    if not tests:
        return rule
    test = max(tests, key=lambda node: node.col_offset)
    judging = Judging(policy, rule, history, stand_in=0)
    try:
        values = [judging.value(test.left, judging.trigger, as_limit=True) for _ in judging.visit_triggers()]
    except KeyError:  # It reads a loop's variable.
        return rule
    is_upper = isinstance(test.ops[0], ast.Gt | ast.GtE)
    values = sorted((value for value in values if value is not None), reverse=is_upper)
    if not values:
        return rule
    limit = values[min(len(values) - 1, rng.choice([0, 0, 1, 3, len(values) // 10, len(values) // 2]))]
    limit += rng.choice([0, 0, 1 if is_upper else -1])
    written = test.comparators[0]
    deny = f"{rule.deny[: written.col_offset]}{seconds(round(limit * SECOND))}"
    return replace(rule, deny=deny + rule.deny[written.end_col_offset :], abridged=None)


def is_limit_on_a_total(node):
    match node:
        case ast.Compare(ops=[ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE()], comparators=[limit]):
            is_number = re.fullmatch(r"-?[\d.]+|LIMIT|BUDGET", ast.unparse(limit))
            return bool(is_number and re.search(r"\b(count|sum|distinct|duration)\(", ast.unparse(node.left)))
    return False


def strike(rng, fault, policy, recording):
    entries = recording.entries
    if fault in MISSION_WIDE or rng.random() < 0.25:
        return fault(rng, policy, recording)
    start = rng.randrange(len(entries))
    stop = start + rng.choice([5, 20, 60])
    return [*entries[:start], *fault(rng, policy, replace(recording, entries=entries[start:stop])), *entries[stop:]]


def straggler(rng, _policy, recording):
    """A line that comes long after its neighbours have been judged."""

    def delay(entry):
        return replace(entry, arrivals=(entry.arrivals[0] + rng.choice([20, 100, 10**5]),))

    return faults.change_some(rng, recording, 0.003, faults.is_intact_act, delay)
