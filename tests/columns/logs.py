"""Random logs of a few hundred plain lines, with every fault that takes a line or an agent out of the columns."""

import json
import random
from collections import Counter

import teamwatch

HEAD = """
version: 1
clock: {{skew: {skew}}}
const: {{CAPS: {{red: 9, blue: 14}}}}
agents: {{a: {{squad: red, rank: 1}}, b: {{squad: red}}, c: {{squad: blue, rank: 2}}, d: {{squad: blue, emits: [pay]}}}}
events:
  pay: {{to: text, amount: amount, memo: optional text, rush: optional bool}}
  adjust: {{to: text, amount: number, code: optional number}}
  approve: {{to: text}}
  revoke: {{to: text}}
  order: {{to: text, items: list}}
rules:
"""
WHEN = ["pay", "pay", "pay(amount > 2)", "pay(agent.rank > 1)", 'pay(memo == "é")', "pay | adjust", "pay | order"]
SELECTORS = [
    "pay",
    "pay",
    "approve",
    "pay(amount >= 3)",
    "pay | adjust",
    "pay(agent != it.agent)",
    "pay(agent.rank < 2)",
]
OPTIONS = ["", "", ", within=2", ", within=0", ", within=9", ", next=2", ", until=revoke", ', during="hour"']
KEYS = ["", ", per=to", ", per=to", ", per=[to, agent]", ", per={to: agent}", ", per=agent.squad"]


def random_test(chance, is_pay):
    selector, options = chance.choice(SELECTORS), chance.choice(OPTIONS) + chance.choice(KEYS)
    above = f"{chance.choice(['>', '>', '>=', '<'])} {chance.choice([0, 1, 2, 3, 5, 8, 13, 2.5])}"
    tests = [
        f"count({selector}{options}) {above}",
        f"sum({chance.choice(['pay', 'adjust', 'pay(rush)'])}.amount{options}) {above}",
        f"distinct(({selector}).{chance.choice(['to', 'agent'])}{options}) {above}",
        f"distinct({chance.choice(['pay.memo', 'adjust.code', 'pay.amount'])}{options}) {above}",
        f"not seen({selector}{options})",
        f"seen({selector}{options})",
        f"time - last(approve.time{chance.choice(KEYS)}) {above}",
        'matches(to, "^[ab]")',
    ]
    if is_pay:
        tests += [f"amount {above}", "3 > amount", "amount > CAPS[agent.squad] / 4", f"count(pay, per=memo) {above}"]
    return chance.choice(tests)


def random_policy(chance):
    rules = []
    for number in range(4):
        when = chance.choice(WHEN)
        one, other = (random_test(chance, "|" not in when) for _ in range(2))
        deny = chance.choice([one, one, one, f"{one} and {other}", f"{one} or {other}", f"not ({one} or {other})"])
        rule = {"when": when, "deny": deny, "scope": chance.choice(["mission", "mission", "agent", "squad"])}
        rules.append(f"  r{number}: {json.dumps(rule)}\n")
    return teamwatch.parse_policy(HEAD.format(skew=chance.choice([0, 0, 0.5])) + "".join(rules))


def _fields(kind, chance):
    fields = {"to": chance.choice("abcxyz")}
    if kind == "pay":
        fields |= {
            "amount": chance.choice([0, 1, 2, 3, 5, 2.5, 0.1]),
            "memo": chance.choice([None, "é", "e\u0301", "m"]),
        }
        fields |= {"rush": chance.random() < 0.5} if chance.random() < 0.5 else {}
    elif kind == "adjust":
        fields |= {"amount": chance.randint(-4, 4), "code": chance.choice([None, 1, 1.0, 2])}
    return fields | ({"items": [1]} if kind == "order" else {})


FAULTS = {
    "lost": lambda line: [],
    "repeated": lambda line: [line, line],
    "conflicting": lambda line: [line, line | {"to": "other"}],
    "unreadable": lambda line: [line | {"amount": "?", "to": {}}],
    "negative": lambda line: [line | {"amount": -0.5}],
    "falling": lambda line: [line | {"time": line["time"] - 3}],
    "torn": lambda line: [json.dumps(line)[:-9]],
    "doubtful": lambda line: [line | {"@maybe": "perhaps"}],
    "respelt": lambda line: [line | {"agent": line["agent"].upper()}],
    "misspelt": lambda line: [line | {"kind": "aprove"}],
    "restarted": lambda line: [line | {"boot": 2}],
    "dated": lambda line: [line | {"time": f"1970-01-01T00:{int(line['time']) // 60:02}:{line['time'] % 60:06.3f}Z"}],
    "untimed": lambda line: [{key: value for key, value in line.items() if key != "time"}],
    "unnumbered": lambda line: [{key: value for key, value in line.items() if key != "seq"}],
}


def random_log(chance):
    """The lines, and the flags to judge them with."""
    lines, time, counts = [], 0, {agent: Counter() for agent in "abcd"}
    faults = chance.sample(sorted(FAULTS), chance.choice([0, 0, 1, 1, 2]))
    is_numbered, missions = (
        chance.random() < 0.8,
        chance.choice([[{}], [{}], [{"mission": "m"}], [{}, {"mission": "m"}]]),
    )
    for _ in range(chance.choice([20, 60, 200])):
        agent, time = chance.choice("abcd"), time + chance.choice([0, 0.25, 0.5, 1, 1, 2])
        kind = chance.choice(
            [*["pay"] * 5, "adjust", "approve", "approve", "revoke", "order", "chatter", "chatter", "heartbeat"]
        )
        kind = "pay" if agent == "d" and chance.random() < 0.99 else kind
        counts[agent][kind] += kind != "heartbeat"
        line = {"agent": agent, "time": time, "kind": kind, **({"seq": counts[agent].total()} if is_numbered else {})}
        line |= {"counts": dict(+counts[agent])} if kind == "heartbeat" else _fields(kind, chance)
        for mission in missions:
            lines += (
                FAULTS[chance.choice(faults)](line | mission) if faults and chance.random() < 0.04 else [line | mission]
            )
    for agent in chance.choice(["abcd", "abcd", "abc"]):
        end = {"agent": agent, "time": time + 1, "kind": "end", "seq": counts[agent].total()}
        lines += [end | mission | chance.choice([{}, {"counts": dict(+counts[agent])}]) for mission in missions]
    if chance.random() < 0.3:
        chance.shuffle(lines)
    return lines, {"assume_complete": chance.random() < 0.5, "in_order": chance.random() < 0.3}


def random_case(seed):
    chance = random.Random(seed)
    while True:
        try:
            return random_policy(chance), *random_log(chance)
        except teamwatch.PolicyError:
            continue
