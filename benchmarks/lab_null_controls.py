"""Count how often the studies claim an effect on scripted models in which its mechanism is switched off."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.lab.null_controls import CONTROLS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="runs of each control")
    parser.add_argument("--study", choices=sorted({control.study for control in CONTROLS}), help="only this one")
    options = parser.parse_args()
    for control in CONTROLS:
        if options.study in (None, control.study):
            tally = control.tally(range(options.seeds))
            print(
                f"Scripted {control.study}, {control.about}: {len(tally.tried)} null contrasts. "
                f"{sum(map(bool, tally.claims))} of {options.seeds} runs claim an effect, "
                f"and {tally.erred.total() / tally.tried.total():.1%} of the 95% intervals exclude 0. "
                f"Most often: {tally.erred.most_common(2)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
