"""`teamwatch recover`."""

from contextlib import closing

from teamwatch import progress
from teamwatch.cli.backup import configure, new_folder
from teamwatch.cli.output import print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.service.recovery import recover
from teamwatch.store import Damage, Store
from teamwatch.wording import listing, plural, printable, shorten

__all__ = ["configure", "run"]


def run(folder: str, target: str) -> int:
    """Copy what is whole of a damaged data folder to a new one. Missions that lack anything are closed in it."""
    try:
        with closing(Store(folder, may_write=False, salvage=True)) as store, progress.shown("Copying"):
            closed = [shorten(name or "(no name)") for name in recover(store, new_folder(target))]
    except Damage as damage:
        raise TeamwatchError(f"{damage.where} cannot be recovered: {damage.what}. Restore a backup.") from None
    said = [f"Copied what is whole to {target}."]
    said += [f"Closed {plural(len(closed), 'mission')} that may lack acts: {listing(closed, 20)}."] * bool(closed)
    said += ["Whole missions may be missing too, and their names would start afresh."] * bool(store.damage)
    print_lines([(printable(line), "")] for line in said)
    return 0
