"""Hold the engine to its promises over many random missions, against a naive evaluator of each true history."""

import argparse
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.oracle.engine import Trial
from tests.oracle.long_missions import long_scenario
from tests.oracle.properties import PROPERTIES, VERDICTS
from tests.oracle.scenarios import scenario
from tests.oracle.shrinking import explain

SEEDS_LISTED = 8


def run_mission(mission, thorough_every, costly_every):
    """Each rule's true and reported verdicts, and how each property fared."""
    make, seed = mission
    trial, outcomes = Trial(make(seed), is_thorough=seed % thorough_every == 0), {}
    for promise in PROPERTIES:
        is_skipped = promise not in PROPERTIES[:4] and seed % costly_every and make is scenario
        try:
            outcomes[promise] = "held" if not is_skipped and promise(trial) else "not tested"
        except Exception:
            outcomes[promise] = "failed"
    try:
        verdicts = [(trial.scenario.truth[name].verdict, rule["verdict"]) for name, rule in trial.rules.items()]
    except Exception:  # A crash has been counted against the properties already.
        verdicts = []
    return mission, verdicts, outcomes


def name_of(mission):
    make, seed = mission
    return f"{seed} (long)" if make is long_scenario else str(seed)


def print_tables(verdicts, tested, failed):
    print(f"{'truth / reported':<30}" + "".join(f"{verdict:>14}" for verdict in VERDICTS))
    for truth in VERDICTS:
        label = "turns on an open number" if truth == "unknown" else truth
        print(f"{label:<30}" + "".join(f"{verdicts[truth, reported]:>14,}" for reported in VERDICTS))
    print(f"\n{'property':<30}{'missions':>14}{'failures':>14}")
    for promise, seeds in failed.items():
        listed = f"  seeds {', '.join(map(name_of, seeds[:SEEDS_LISTED]))}" if seeds else ""
        print(f"{promise.__name__:<30}{tested[promise]:>14,}{len(seeds):>14,}{listed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missions", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first mission; the others count up from it")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--examples", type=int, default=1, help="how many failures of each property to shrink and show")
    parser.add_argument("--thorough-every", type=int, default=50, metavar="N", help="try every prefix of one in N")
    costly = "try the properties of arrival, which check many prefixes, on one in N"
    parser.add_argument("--costly-every", type=int, default=1, metavar="N", help=costly)
    long = "for one seed in N, also try a mission of 150 to 2,500 events, with every property (0: for none)"
    parser.add_argument("--long-every", type=int, default=200, metavar="N", help=long)
    options = parser.parse_args()

    missions = []
    for seed in range(options.seed, options.seed + options.missions):
        missions.append((scenario, seed))
        if options.long_every and seed % options.long_every == 0:
            missions.append((long_scenario, seed))

    verdicts, tested, failed = Counter(), Counter(), {promise: [] for promise in PROPERTIES}
    with Pool(options.processes) as pool:
        run = partial(run_mission, thorough_every=options.thorough_every, costly_every=options.costly_every)
        results = pool.imap(run, missions, chunksize=20)
        for done, (mission, pairs, outcomes) in enumerate(results, 1):
            verdicts.update(pairs)
            for promise, outcome in outcomes.items():
                tested[promise] += outcome != "not tested"
                if outcome == "failed":
                    failed[promise].append(mission)
                    print(f"seed {name_of(mission)} fails {promise.__name__}", file=sys.stderr)
            if done % 5000 == 0:
                print(f"{done:,} missions, {sum(map(len, failed.values()))} failures", file=sys.stderr)

    for promise, seeds in failed.items():
        for make, seed in seeds[: options.examples]:
            print(explain(promise, make(seed)))
    counts = f"{options.missions:,} short and {len(missions) - options.missions:,} long missions"
    print(f"{counts} from seed {options.seed}, {verdicts.total():,} verdicts\n")
    print_tables(verdicts, tested, failed)
    return 1 if any(failed.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
