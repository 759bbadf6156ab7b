"""A guard under a cap for each customer across all missions: what a decision costs, and whether racing breaks it."""

import argparse
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import teamwatch

CAP, CUSTOMERS = 500, 100
POLICY = """
version: 1
clock: {zone: America/New_York}
events: {refund: {amount: amount, customer: text}}
rules:
  cap: {scope: SCOPE, when: refund, deny: 'sum(refund.amount, per=customer, during="month") > LIMIT'}
"""


def policy(scope, cap):
    return teamwatch.parse_policy(POLICY.replace("SCOPE", scope).replace("LIMIT", str(cap)))


def refund(guard, mission, customer, amount=1):
    return guard.attempt("bot", "refund", amount=amount, customer=f"c{customer}", mission=mission)


def costs(folder, sizes, decisions):
    """The median time of a decision in ten open missions, by scope, once the record has so many others."""
    guards = {scope: teamwatch.Guard(policy(scope, 10**9), folder and folder / scope) for scope in ("mission", "all")}
    made = 10
    for size in sizes:
        for number in range(made, size):
            assert refund(guards["all"], f"m{number}", number % CUSTOMERS)
        made, times = size, {scope: [] for scope in guards}
        for number in range(decisions):
            for scope, guard in guards.items():
                began = time.perf_counter()
                assert refund(guard, f"m{number % 10}", number % CUSTOMERS)
                times[scope].append(time.perf_counter() - began)
        own, across = (statistics.median(times[scope]) * 1e6 for scope in guards)
        where = "a folder" if folder else "memory"
        print(f"{where:>8}, {size:>7,} missions: {across:.0f} µs, to {own:.0f} µs at mission scope: {across / own:.2f}")
    assert not refund(guards["all"], "m0", 0, 10**9)
    if folder:
        began = time.perf_counter()
        assert refund(teamwatch.Guard(policy("all", 10**9), folder / "all"), "new", 0)
        print(f"a new guard's first decision on that folder: {time.perf_counter() - began:.2f} s")


def race(folder, seed, conversations):
    rng, guard = random.Random(seed), teamwatch.Guard(policy("all", CAP), folder)
    tries = [(rng.randrange(conversations), rng.randint(1, 60)) for _ in range(conversations // 2)]
    return [(n % CUSTOMERS, amount, refund(guard, f"m{n}", n % CUSTOMERS, amount).allowed) for n, amount in tries]


def racing(folder, processes=8, conversations=1_000):
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        jobs = [(folder, seed, conversations) for seed in range(processes)]
        outcomes = [one for some in pool.starmap(race, jobs) for one in some]
    paid = Counter()
    for customer, amount, is_allowed in outcomes:
        paid[customer] += amount * is_allowed
    # Totals only grow, so a refusal was needless if the act would fit even now.
    refused = [paid[customer] + amount for customer, amount, is_allowed in outcomes if not is_allowed]
    over, needless = sum(total > CAP for total in paid.values()), sum(total <= CAP for total in refused)
    verdict = teamwatch.Guard(policy("all", CAP), folder).report().verdict
    print(f"{processes} processes, {len(outcomes):,} attempts, {len(refused):,} refused:", end=" ")
    print(f"{over} customers over the cap, {needless} refused below it, and the report says {verdict}")
    return bool(refused) and not (over or needless) and verdict == "no_violation"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missions", type=int, default=100_000)
    parser.add_argument("--decisions", type=int, default=1_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        has_held = racing(Path(scratch, "race"))
        for folder in (Path(scratch), None):
            costs(folder, [10, options.missions // 100, options.missions], options.decisions)
    return int(not has_held)


if __name__ == "__main__":
    sys.exit(main())
