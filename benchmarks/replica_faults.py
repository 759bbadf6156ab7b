"""Race clients through three replicas while they are killed or frozen and their database restarts, and audit it all."""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.replica_faults.audit import FAILURES
from tests.replica_faults.clients import Clients
from tests.replica_faults.rig import FAULTS, Fault, Rig
from tests.replica_faults.rounds import conclude, play

TARGET = 2.0


def longest(rounds, journal, kind):
    """For each round, the longest that any client of this kind waited."""
    return [max((seconds for seconds, _ in one.waits(journal, kind)), default=0) for one in rounds]


def show_waits(rounds, journal):
    print(f"\n{'longest wait of a round, in s':<30}{'rounds':>7}{'guard: median':>15}{'most':>6}", end="")
    print(f"{'agent: median':>15}{'most':>6}{f'over {TARGET:.0f} s':>10}{'no decision':>13}")
    for name in FAULTS:
        if own := [one for one in rounds if one.fault.name == name]:
            waits = [longest(own, journal, kind) for kind in ("guard", "agent")]
            over = sum(max(pair) > TARGET for pair in zip(*waits, strict=True))
            undecided = sum(not is_answered for one in own for _, is_answered in one.waits(journal, "guard"))
            figures = "".join(f"{median(one):>15.2f}{max(one):>6.2f}" if any(one) else " " * 21 for one in waits)
            print(f"{name:<30}{len(own):>7}{figures}{over:>10}{undecided:>13}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", choices=FAULTS, help="only this one")
    parser.add_argument("--all-guarded", action="store_true", help="send the readings through the guard too")
    options = parser.parse_args()
    logging.getLogger("teamwatch").setLevel(logging.ERROR)
    folder, random, rounds = Path(tempfile.mkdtemp(prefix="replica-faults-")), Random(options.seed), []
    print(f"The replicas' logs are in {folder}, which is kept if anything fails.", file=sys.stderr)
    is_stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_stopped.set())  # The rounds so far are still audited.
    with Rig(folder, not options.all_guarded) as rig:
        began = time.monotonic()
        with Clients(rig, options.seed) as clients:
            while (number := len(rounds)) < options.rounds and not is_stopped.is_set():
                rounds.append(last := play(rig, clients, Fault.drawn(random, options.fault), random))
                waits = " and ".join(f"{longest([last], clients.journal, kind)[0]:.2f}" for kind in ("guard", "agent"))
                print(f"round {number}, at {time.monotonic() - began:.0f} s: {last.fault}, {waits} s", file=sys.stderr)
        print(f"{len(rounds)} rounds in {time.monotonic() - began:.0f} s")
        record, failures = conclude(rig, clients.journal)
    counts = Counter(f"attempts: {one.outcome}" for one in record.journal.attempts)
    counts |= {"readings": len(record.journal.readings), "missions": len(record.checked["missions"])}
    counts |= {"incidents": len(record.incidents), "alerts": len(record.alerts), "changes": len(record.changes)}
    counts["changes that the webhook got again"] = len(record.posted) - len({one["id"] for one in record.posted})
    print(*(f"{count:>8,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    for name in FAILURES:
        particulars = [one for failure, one in failures if failure == name]
        print(f"{len(particulars):>8,}  failures: {name}", *particulars[:5], sep="\n            ")
    show_waits(rounds, record.journal)
    if failures:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
