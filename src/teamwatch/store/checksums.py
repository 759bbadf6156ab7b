"""How damage to a data folder shows. These detect accidents: whoever can write the folder can also forge them.

- A mission's batches form a chain, and its row in `missions` names both ends, so a changed or missing batch shows.
- A setting holds the sum of the missions' names' checksums, so a mission that is missing altogether shows.
- A file beside the database names the last batch, so a database that is emptied or lacks its write-ahead file shows.
- Every other value carries a checksum of its own.
"""

from collections.abc import Iterable
from hashlib import blake2b
from zlib import crc32

from teamwatch.store.sqlite import StoreError

NAMES_SUM = "names"
"""The setting that holds `sum_of_names`."""


class Damage(StoreError):
    """What is stored is not what was written."""

    def __init__(self, where: object, what: str) -> None:
        super().__init__(f"{where} is damaged: {what}. Restore a backup, or run `teamwatch recover`.")
        self.where, self.what = where, what


def chained(previous: object, mission: str, row: tuple[object, ...], lines: object) -> bytes:
    """The checksum of a batch, which follows the one whose checksum is `previous`. Damage may change any type."""
    heading = repr((previous, mission, *row)).encode(errors="backslashreplace")
    return blake2b(heading + (lines if isinstance(lines, bytes) else b"?"), digest_size=16).digest()


def sum_of_names(names: Iterable[object]) -> int:
    return sum(1 + crc32(str(name).encode()) for name in names)


def with_checksum(value: bytes | str) -> bytes:
    value = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return crc32(value).to_bytes(4) + value


def checked(stored: object) -> bytes | None:
    """The value, or None if there is none or it is damaged."""
    is_whole = isinstance(stored, bytes) and len(stored) >= 4 and crc32(stored[4:]).to_bytes(4) == stored[:4]
    return stored[4:] if is_whole and isinstance(stored, bytes) else None
