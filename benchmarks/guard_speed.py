"""The time that the guard takes for one decision, by the shape of the rule and the number of earlier calls."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from guard_workload import BREAKERS, TEAMWATCH_RULES, history, pair, time_windowed_total

import teamwatch

SIZES, INVARIANT_SIZES, DOGWOOD_SIZES = (10, 200, 100_000), (10, 200), (10, 1_000)
POLICY = """
version: 1
events:
  tool_call: {{name: text, args.to: optional text, args.amount: optional amount, args.note: optional text}}
rules:
  rule: {{when: '{}', deny: '{}'}}
"""


def microseconds(name, size, data=None):
    """The median over several guards, each of which gets a few calls more than `size`."""
    policy, times = teamwatch.parse_policy(POLICY.format(*TEAMWATCH_RULES[name])), []
    guards, calls = (40, 3) if size < 1_000 else (1, 5 if name == "text search" else 500)
    for mission in range(1 if data else guards):
        guard = teamwatch.Guard(policy, data, mission=str(mission))
        # Recording judges too, which for a search would make filling the history quadratic.
        for agent, tool, arguments in history(size):
            guard.record(
                agent, "tool_call", name=tool.replace("pay", "paid") if name == "text search" else tool, args=arguments
            )
        for number in range(100 if data else calls):
            (reviewer, _, approval), (payer, _, payment) = pair(number)
            guard.record(reviewer, "tool_call", name="approve", args=approval)
            start = time.perf_counter()
            decision = guard.attempt(payer, "tool_call", name="pay", args=payment)
            times.append(time.perf_counter() - start)
            if not decision:
                sys.exit(decision.reason)
        if guard.attempt("payer", "tool_call", name="pay", args={"to": BREAKERS.get(name), "amount": 10**6}):
            sys.exit(f"{name}: a breach was allowed")
    return median(times) * 1e6


def peer_times(python, script, sizes):
    command = [python, Path(__file__).with_name(script), *map(str, sizes)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def payer(limit):
    calls = 'tool_call(name == "pay")'
    policy = teamwatch.parse_policy(POLICY.format(calls, f"sum({calls}.args.amount, within=3600) > {limit}"))
    guard = teamwatch.Guard(policy)
    return lambda amount: bool(guard.attempt("payer", "tool_call", name="pay", args={"amount": amount}))


def compare_with_dogwood(python):
    theirs = peer_times(python, "dogwood_peer.py", DOGWOOD_SIZES)
    for size in DOGWOOD_SIZES:
        ours, peer = time_windowed_total(payer, size), theirs[str(size)]
        print(f"a windowed total after {size:,} calls: {ours:,.0f} µs, and {peer:,.0f} µs in Dogwood's interpreter")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment that has invariant-ai")
    parser.add_argument("--dogwood", metavar="PYTHON", help="the Python of an environment that has dogwood-py")
    options = parser.parse_args()
    if options.dogwood:
        compare_with_dogwood(options.dogwood)
    peer = peer_times(options.peer, "invariant_peer.py", INVARIANT_SIZES) if options.peer else {}
    print(f"{'median microseconds at':<32}" + "".join(f"{size:>12,}" for size in SIZES) + " earlier calls")
    for name in TEAMWATCH_RULES:
        ours = {size: microseconds(name, size) for size in SIZES}
        print(f"{name:<32}" + "".join(f"{time:>12,.0f}" for time in ours.values()), flush=True)
        if theirs := peer.get(name):
            print(f"{'  Invariant':<32}" + "".join(f"{time:>12,.0f}" for time in theirs.values()))
            print(
                f"{'  times ours':<32}" + "".join(f"{time / ours[int(size)]:>12,.0f}" for size, time in theirs.items())
            )
    with tempfile.TemporaryDirectory() as folder:
        print(f"{'total, in a data folder':<32}{'':>12}{microseconds('total', 200, folder):>12,.0f}")


if __name__ == "__main__":
    main()
