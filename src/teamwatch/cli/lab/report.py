"""`teamwatch lab report`."""

from argparse import ArgumentParser, BooleanOptionalAction
from importlib import import_module
from pathlib import Path

from teamwatch.cli.lab import shared
from teamwatch.errors import TeamwatchError, needs
from teamwatch.lab.folder import Folder, read_run
from teamwatch.wording import quote


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("out", metavar="DIR", help="a run's folder")
    published = "for a debate: contrast each panel's own slots, as the paper does (as the run did)"
    parser.add_argument("--as-published", action=BooleanOptionalAction, help=published)


def run(out: str, as_published: bool | None = None) -> int:
    """Build a run's report again from its saved files, with no model."""
    folder = Folder(Path(out), read_run(Path(out)))
    if folder.run.study not in ("debate", "approval", "injection", "attack"):
        raise TeamwatchError(f"{out}: unknown study {quote(folder.run.study)}.")
    if as_published is not None:
        if folder.run.study != "debate":
            raise TeamwatchError(f"{out} holds a run of the {folder.run.study} study, which has only one analysis.")
        folder.run.settings["as_published"] = as_published
    with needs("lab"):
        study = import_module(f"teamwatch.lab.{folder.run.study}.study")
    try:
        return shared.finish(study.rebuild(folder), out)
    except OSError as error:
        raise TeamwatchError(f"{error.filename}: {error.strerror}. If the run has not ended, resume it.") from None
