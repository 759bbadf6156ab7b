"""`teamwatch import`."""

from argparse import ArgumentParser
from contextlib import ExitStack, closing
from pathlib import Path

from teamwatch import progress
from teamwatch.cli.output import print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.service.importing import import_folders
from teamwatch.service.recovery import verify
from teamwatch.store import Store
from teamwatch.store.folder import lock
from teamwatch.wording import plural


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", help="a data folder that nothing writes to any more")
    parser.add_argument("--data", metavar="DIR|URL", required=True, help="the record to add to: postgresql://…")


def run(folders: list[str], data: str) -> int:
    """Copy data folders into one record, all or nothing. The folders are left as they are."""
    with ExitStack() as opened, progress.shown("Importing"):
        sources = [opened.enter_context(closing(Store(folder, may_write=False))) for folder in folders]
        for address, source in {source.address: source for source in sources}.items():
            if not isinstance(address, Path):
                raise TeamwatchError(f"{source.where}: only folders are imported. The database goes after --data.")
            # What a service stored from now on would be left behind.
            opened.enter_context(lock(address))
            if damage := verify(source).damage:
                raise damage[0]
        target = opened.enter_context(closing(Store(data, for_guard=True)))
        done = import_folders(sources, target)
    size = f"{plural(done.missions, 'mission')} and {plural(done.lines, 'line')}"
    print_lines([[(f"Imported {size} into {target.where}.", "")]])
    return 0
