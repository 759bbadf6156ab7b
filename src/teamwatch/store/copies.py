"""A copy of a data folder, taken while it is in use."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from teamwatch.paths import open_private
from teamwatch.store.evidence import Store
from teamwatch.store.folder import FILE_NAME, lock, set_mark
from teamwatch.store.folder_schema import last_batch
from teamwatch.store.sqlite import StoreError

_DRAFT = "copy.db"


def back_up(store: Store, folder: Path) -> None:
    """Copies into a new folder, which is then a data folder like any other."""
    with lock(folder), _draft(folder) as draft:
        with open(draft, "xb", opener=open_private):
            store.database.run("VACUUM INTO ?", str(draft))
        _adopt(draft)


def _adopt(draft: Path) -> None:
    """Makes a whole database file its folder's own, in one last step."""
    folder, stage = draft.parent, draft.with_suffix(".db.folder")
    stage.mkdir(mode=0o700)
    with closing(sqlite3.connect(draft)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        last = last_batch(database)
    draft.rename(stage / FILE_NAME)
    # Opened as a folder of its own, it is checked, and brought up to date if an older teamwatch wrote it.
    set_mark(stage, None)
    with closing(Store(stage)) as store, store.transaction():
        # The original has announced more since, and a receiver drops a change whose id it has seen.
        store.raise_counter("changes", time.time_ns() // 1000)
    with open(stage / FILE_NAME, "rb") as whole:
        os.fsync(whole.fileno())
    for stale in folder.glob(f"{FILE_NAME}-*"):
        stale.unlink()
    set_mark(folder, None)
    (stage / FILE_NAME).rename(folder / FILE_NAME)
    set_mark(folder, last)


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    def clear() -> None:
        for stale in folder.glob(f"{_DRAFT}*"):
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()

    try:
        clear()
        try:
            yield folder / _DRAFT
        finally:
            clear()
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"{folder}: cannot make a copy of the store: {error}.") from None
