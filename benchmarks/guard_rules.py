"""A guard's decision with 1,000 rules on 100 tools, over that with 10 rules on one tool. The two take turns."""

import argparse
import random
import sys
import time
from statistics import mean, median

import teamwatch

TOOLS, RULES_TO_A_TOOL, TURN = (1, 100), 10, 1_000
HEAD = """\
version: 1
events:
  tool_call: {name: text, args.to: optional text, args.amount: optional amount}
rules:
"""
SHAPES = [
    "args.amount > 100{number}",
    "sum({calls}.args.amount, within=6{number}) > 100000{number}",
    "count({calls}, per=args.to) > 10000{number}",
    'seen(tool_call(name == "freeze{tool}"), per=args.to, within=10{number})',
    'args.to == "blocked{number}"',
]
"""No two rules are alike, so none can share its work with another."""


def policy_for(tools):
    rules = []
    for tool in range(tools):
        calls = f'tool_call(name == "tool{tool}")'
        for number in range(RULES_TO_A_TOOL):
            deny = SHAPES[number % len(SHAPES)].format(calls=calls, tool=tool, number=number)
            rules.append(f"  rule{tool}_{number}: {{when: '{calls}', deny: '{deny}'}}\n")
    return teamwatch.parse_policy(HEAD + "".join(rules))


def seconds_to_decide(guard, tool, number):
    """One call in ten is over a limit."""
    is_over = number % 10 == 0
    arguments = {"to": f"payee{number % 50}", "amount": 5_000 if is_over else 1}
    began = time.thread_time()
    decision = guard.attempt("payer", "tool_call", name=f"tool{tool}", args=arguments)
    seconds = time.thread_time() - began
    if bool(decision) == is_over:
        sys.exit(f"call {number} is decided wrongly: {decision}")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    options, rng = parser.parse_args(), random.Random(1)
    guards = {tools: teamwatch.Guard(policy_for(tools)) for tools in TOOLS}
    times = {tools: [] for tools in TOOLS}
    for start in range(0, options.calls, TURN):
        for tools, guard in guards.items():
            times[tools] += [seconds_to_decide(guard, rng.randrange(tools), n) for n in range(start, start + TURN)]
    print(f"{'CPU microseconds':<18}{'10 rules':>12}{'1,000 rules':>14}{'ratio':>8}")
    for name, measure in (("median", median), ("mean", mean), ("longest", max)):
        few, many = (measure(times[tools]) * 1e6 for tools in TOOLS)
        print(f"{name:<18}{few:>12,.0f}{many:>14,.0f}{many / few:>8.2f}")


if __name__ == "__main__":
    main()
