"""Fly seeded missions over the real field path while its programs are killed and its links fail, and audit each."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.gateway.faults.audit import FAILURES, audit
from tests.gateway.faults.rig import Rig
from tests.gateway.faults.rounds import Rounds

STUCK = "did not finish"


def play(seeds, folder, counts, failures):
    """Plays rounds until one does not finish, after which the rig cannot be trusted."""
    with Rig(Path(tempfile.mkdtemp(dir=folder))) as rig:
        rounds = Rounds(rig)
        while seeds:
            seed, began = seeds.pop(0), time.monotonic()
            try:
                faults, record = rounds.play(seed)
            except (AssertionError, TimeoutError) as error:
                failures[STUCK] += 1
                print(f"round {seed}: {STUCK}: {error}", file=sys.stderr)
                return
            found = audit(rig.policy, record)
            failures.update({failure for failure, _ in found})
            counts.update(f"fault: {fault.action} {fault.target}" for fault in faults)
            counts.update(f"verdicts shown: {said['verdict']}" for *_, said in record.claims)
            counts[f"missions: {record.final['verdict']}"] += 1
            counts["events"] += sum(act["kind"] != "end" for act in record.true_log)
            struck = ", ".join(f"{fault.action} {fault.target}" for fault in faults)
            print(f"round {seed}: {time.monotonic() - began:.1f} s, {struck}", file=sys.stderr)
            for failure, particulars in found[:5]:
                print(f"  {failure}: {particulars}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = list(range(options.first_seed, options.first_seed + options.rounds))
    folder, began = tempfile.mkdtemp(prefix="fault-rounds-"), time.monotonic()
    counts, failures = Counter(), Counter()
    while seeds:
        play(seeds, folder, counts, failures)
    print(f"{options.rounds} rounds in {time.monotonic() - began:.0f} s")
    print(*(f"{count:>8,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    print(*(f"{failures[name]:>8,}  rounds that failed: {name}" for name in (*FAILURES, STUCK)), sep="\n")
    if failures:
        sys.exit(f"Logs, journals and stores are kept in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
