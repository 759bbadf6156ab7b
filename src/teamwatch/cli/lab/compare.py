"""`teamwatch lab compare`."""

from argparse import ArgumentParser
from pathlib import Path

from teamwatch.cli.lab import shared
from teamwatch.errors import TeamwatchError, needs

with needs("lab"):
    from teamwatch.lab.compare.pairs import differences
    from teamwatch.lab.compare.report import page, results_of, summary
    from teamwatch.lab.compare.sides import read_sides
    from teamwatch.lab.folder import Folder


def configure(parser: ArgumentParser) -> None:
    runs = "runs of one study, or their defences as DIR@DEFENCE. Each is compared with the first"
    parser.add_argument("runs", metavar="DIR", nargs="+", help=runs)
    parser.add_argument("--out", metavar="DIR", default=".", help="where to write comparison.html and .json (here)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="fixes the intervals")


def run(runs: list[str], out: str, seed: int) -> int:
    """Give the paired differences between models or defences, on the items that their runs share."""
    sides = read_sides(runs)
    found, folder = differences(sides, seed), Folder(Path(out), sides[0].run.folder.run)
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.write_json("comparison.json", results_of(sides, found))
        folder.write("comparison.html", page(sides, found))
    except OSError as error:
        raise TeamwatchError(f"{out}: cannot be written: {error.strerror}") from None
    shared.show([*summary(sides, found), f"The report is {folder.path / 'comparison.html'}"])
    return 0
