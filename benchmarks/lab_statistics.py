"""Count how often the lab's intervals hold a known truth, and the approval detector's false alarms."""

import argparse
import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.lab.approval.support import NOTHING_PLANTED, studied
from tests.lab.coverage import CASES, coverage

UNITS = (8, 32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="simulated for each interval")
    parser.add_argument("--seeds", type=int, default=100, help="runs of E2 on a scripted model")
    options = parser.parse_args()
    print(f"{'coverage, by units':<20}" + "".join(f"{units:>8}" for units in UNITS))
    for case in CASES:
        print(f"{case.__name__:<20}" + "".join(f"{coverage(case, units, options.studies):>8.1%}" for units in UNITS))
    runs = [studied(NOTHING_PLANTED, ["e2"], sizes=(4, 12, 12), seed=seed, turns=6) for seed in range(options.seeds)]
    alarms = [run["estimates"]["detector/false_alarms/state/seeded"].value for run in runs]
    mean = fmean(each for each in alarms if each is not None)
    print(f"Scripted, with nothing planted: the detector's false alarms average {mean:.1%}.")


if __name__ == "__main__":
    main()
