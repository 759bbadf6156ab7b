"""What a long record costs a guard: the first decision of a new process, and memory as the acts go on."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import teamwatch

POLICY = """
version: 1
events:
  approve: {customer: text}
  pay: {customer: text, amount: amount}
rules:
  a_minute: {when: pay, deny: "sum(pay.amount, within=60) > 5000"}
  a_customer: {when: pay, deny: "sum(pay.amount, per=customer) > 1000000"}
  approved: {when: pay, deny: "not seen(approve, per=customer)"}
"""
KEYS, ACTS_A_SECOND, START = 1_000, 10, 1_700_000_000
FIRST_DECISION = """
import sys, teamwatch
guard = teamwatch.Guard(sys.argv[1], sys.argv[2])
assert not guard.attempt("payer", "pay", customer="c0", amount=10**7)
"""


def fill(folder, acts, marks=()):
    """Returns the process's peak memory, in MB, at each of the marks."""
    now, peaks = [START], []
    guard = teamwatch.Guard(teamwatch.parse_policy(POLICY), folder, clock=lambda: now[0])
    for number in range(acts):
        now[0], customer = START + number / ACTS_A_SECOND, f"c{number % KEYS}"
        kind, fields = ("approve", {}) if number < KEYS else ("pay", {"amount": 1})
        if not (decision := guard.attempt(f"agent{number % 10}", kind, customer=customer, **fields)):
            sys.exit(decision.reason)
        if number + 1 in marks:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return peaks


def first_decisions(policy, folders, repeats):
    """Whole processes, taking turns."""
    times = {folder: [] for folder in folders}
    for _ in range(repeats):
        for folder in folders:
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", FIRST_DECISION, policy, folder], check=True)
            times[folder].append(time.perf_counter() - began)
    return [median(times[folder]) for folder in folders]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acts", type=int, default=100_000, help="before the first decision; 0 skips it")
    parser.add_argument("--memory", type=int, default=1_000_000, metavar="ACTS", help="0 skips it")
    parser.add_argument("--under", help="where to make the data folders; /dev/shm spares a sync for each act")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.under) as top:
        if options.memory:
            marks = options.memory // 10, options.memory
            for acts, peak in zip(marks, fill(Path(top, "memory"), options.memory, marks), strict=True):
                print(f"{peak:,.1f} MB at the peak, after {acts:,} acts", flush=True)
        if options.acts:
            (policy := Path(top, "policy.yaml")).write_text(POLICY)
            fill(Path(top, "long"), options.acts)
            short, long = first_decisions(policy, [Path(top, "short"), Path(top, "long")], repeats=11)
            print(
                f"first decision: {short:.3f} s on no acts, {long:.3f} s on {options.acts:,}: {long / short:.2f} times"
            )


if __name__ == "__main__":
    main()
