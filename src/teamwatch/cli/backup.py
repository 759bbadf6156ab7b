"""`teamwatch backup`."""

from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path

from teamwatch import progress
from teamwatch.cli.output import print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.paths import resolved
from teamwatch.service.recovery import verify
from teamwatch.store import Store
from teamwatch.store.address import is_url
from teamwatch.store.copies import back_up
from teamwatch.store.folder import is_new
from teamwatch.wording import plural, printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a guard's or a service's data folder")
    parser.add_argument("target", metavar="NEW", help="the data folder to make")


def new_folder(path: str) -> Path:
    if is_url(path):
        raise TeamwatchError("the copy is a folder. `teamwatch import` puts a folder into a database.")
    if not is_new(folder := resolved(path)):
        raise TeamwatchError(f"{printable(path)}: it is a data folder already. Name a new one.")
    return folder


def run(folder: str, target: str) -> int:
    """Copy a data folder, which may be in use, and verify the copy."""
    if is_url(folder):
        raise TeamwatchError("a record in PostgreSQL is backed up as any database is, with pg_dump or its own archive.")
    with closing(Store(folder, may_write=False)) as store, progress.shown("Copying"):
        back_up(store, copy := new_folder(target))
    with closing(Store(copy, may_write=False)) as store, progress.shown("Verifying"):
        found = verify(store)
    if found.damage:
        raise found.damage[0]
    size = f"{plural(found.missions, 'mission')} and {plural(found.lines, 'line')}"
    print_lines([[(f"Copied {size} to {printable(target)}, and verified them.", "")]])
    return 0
