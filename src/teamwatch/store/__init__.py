"""Durable evidence. What a transaction has written is on the disk when it ends, or an error says that it is not.

Whatever is read is checked against its checksum. This package knows nothing of rules, and keeps lines as they came.
"""

from teamwatch.store.chains import START, Batch, Deleted, Position, Unverified
from teamwatch.store.checksums import Damage
from teamwatch.store.database import Disconnected
from teamwatch.store.evidence import PolicyChanged, Store
from teamwatch.store.judgements import MissionRow
from teamwatch.store.sqlite import StoreError

__all__ = [
    "START",
    "Batch",
    "Damage",
    "Deleted",
    "Disconnected",
    "MissionRow",
    "PolicyChanged",
    "Position",
    "Store",
    "StoreError",
    "Unverified",
]
