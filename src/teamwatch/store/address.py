"""Where a record is: in a data folder, or at the URL of a PostgreSQL database."""

import re
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.paths import FilePath, resolved

_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]+):/(/?)")
_SCHEMES = ("postgresql", "postgres")


def is_url(data: FilePath) -> bool:
    """One that went through `Path` has lost a slash, and must not make a folder that is named after its password."""
    found = _URL.match(str(data))
    return bool(found and (found[2] or found[1].lower() in _SCHEMES))


def address_of(data: FilePath) -> Path | str:
    """The folder with its links written out, or the URL."""
    if not (is_url(data) and (found := _URL.match(str(data)))):
        return resolved(data)
    # As SQLAlchemy writes it, the scheme also names a driver.
    if found[1].lower().partition("+")[0] not in _SCHEMES or not found[2]:
        raise TeamwatchError("the record's place is a folder, or a URL as text that begins with postgresql://.")
    return "postgresql://" + str(data)[found.end() :].strip()
