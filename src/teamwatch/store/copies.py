"""Copies of a data folder, taken while it is in use: as another folder, or as one compressed file."""

import gzip
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from teamwatch.paths import open_private
from teamwatch.store.database import FILE_NAME, is_new, last_batch, lock, set_mark
from teamwatch.store.evidence import Store
from teamwatch.store.sqlite import StoreError

_DRAFT = "copy.db"


def back_up(store: Store, folder: Path) -> None:
    """Copies into a new folder, which is then a data folder like any other."""
    with lock(folder), _draft(folder) as draft:
        store.copy_to(draft)
        _adopt(draft, {})


def write_copy(folder: Path, packed: IO[bytes]) -> None:
    with _draft(folder) as draft:
        with closing(Store(folder, may_write=False)) as store:
            store.copy_to(draft)
        with draft.open("rb") as plain, gzip.GzipFile("", "wb", 1, packed) as packing:
            shutil.copyfileobj(plain, packing)


def restore_copy(folder: Path, packed: IO[bytes], settings: dict[str, str]) -> None:
    """Restores into a new folder. If the process is killed partway, the folder still counts as new."""
    with lock(folder), _draft(folder) as draft:
        with gzip.GzipFile("", "rb", fileobj=packed) as unpacking, open(draft, "wb", opener=open_private) as plain:
            shutil.copyfileobj(unpacking, plain)
        if is_new(folder):
            _adopt(draft, settings)


def _adopt(draft: Path, settings: dict[str, str]) -> None:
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
        for name, value in settings.items():
            store.set_setting(name, value)
        # The original has announced more since, and a receiver drops a change whose id it has seen.
        store.skip_changes(max(store.last_change, time.time_ns() // 1000))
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
    except (OSError, EOFError, zlib.error, sqlite3.Error) as error:
        raise StoreError(f"{folder}: cannot make a copy of the store: {error}.") from None
