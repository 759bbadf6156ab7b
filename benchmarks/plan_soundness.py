"""Random plans for three vehicles against a brute-force evaluator: false verdicts, and the share that is unknown.

An unknown is "needless" if every sampled flight agreed. That overstates it, as a rare timing may not have been sampled.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.plans.brute_force import is_false, trial
from tests.plans.support import verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teams", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--flights", type=int, default=20, help="sampled timings for each team")
    options = parser.parse_args()
    counts, seconds = defaultdict(Counter), []

    def timed(*given):
        start = time.process_time()
        found = verdicts(*given)
        seconds.append(time.process_time() - start)
        return found

    for seed in range(options.first_seed, options.first_seed + options.teams):
        with tempfile.TemporaryDirectory() as folder:
            results = trial(seed, Path(folder), timed, options.flights)
        for name, (verdict, seen) in results.items():
            if is_false(verdict, seen):
                print(f"FALSE: seed {seed}, {name} is {verdict}, and flights gave {seen}")
            for tally in (counts[name], counts["all"]):
                tally.update([str(verdict), *["false"] * is_false(verdict, seen)])
                tally["needless"] += verdict == "unknown" and seen in ({True}, {False})
    columns = ("violation", "no_violation", "unknown", "needless", "false")
    print(f"{'rule':12}" + "".join(f"{column:>14}" for column in columns))
    for name in sorted(counts, key=lambda name: name == "all"):
        print(f"{name:12}" + "".join(f"{counts[name][column]:14,}" for column in columns))
    print(f"CPU seconds for a team: median {sorted(seconds)[len(seconds) // 2]:.2f}, most {max(seconds):.2f}")
    return int(counts["all"]["false"] > 0)


if __name__ == "__main__":
    sys.exit(main())
