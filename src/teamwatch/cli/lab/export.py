"""`teamwatch lab export`."""

from argparse import ArgumentParser
from pathlib import Path

from teamwatch.cli.lab import shared
from teamwatch.errors import TeamwatchError, needs
from teamwatch.wording import plural

with needs("lab"):
    from teamwatch.lab.presentation import SCRIPTED
    from teamwatch.lab.trials import read_finished


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a run's folder")
    parser.add_argument("--out", metavar="FILE", help="a new file whose name ends in .eval (DIR/STUDY.eval)")


def run(folder: str, out: str | None) -> int:
    """Write a run as a log that `inspect view` opens."""
    finished = read_finished(folder)
    usual = Path(folder, f"{finished.folder.run.study}.eval")
    file = Path(out) if out else usual
    if file.suffix != ".eval":
        raise TeamwatchError("--out: Inspect needs a file's name that ends in .eval.")
    if file.exists() and file.resolve() != usual.resolve():
        raise TeamwatchError(f"--out: {file} exists, and would be overwritten.")
    with needs("inspect"):
        from teamwatch.lab.export import write_export

    count = plural(write_export(finished, file), "sample")
    opening = f"{file} holds {count}. Open it with: inspect view --log-dir {file.parent}"
    shared.show([*[SCRIPTED] * finished.is_scripted, opening])
    return 0
