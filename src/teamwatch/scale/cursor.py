"""A worker's place in the stream. It lies in the data folder, so a copy of that goes on from where it was taken."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from teamwatch.errors import TeamwatchError
from teamwatch.store import Store

VERSION = 1
SETTING = "cursor"
_ROUNDING = 0.001


class Place(NamedTuple):
    """A message's number, and when the stream took it. A stream that is made again uses the same numbers, later."""

    seq: int = 0
    time: float = 0

    def has_reached(self, other: "Place") -> bool:
        return self.seq >= other.seq and not other.is_later_than(self)

    def is_later_than(self, other: "Place") -> bool:
        return self.time > other.time + _ROUNDING


class Cursor(msgspec.Struct, frozen=True):
    place: Place = Place()
    """All up to here is stored, but for what is lost."""
    lost: str = ""
    """Why it may lack something for good."""
    is_copy: bool = False
    """It comes from a checkpoint, and has yet to be found in the stream."""
    backlog_end: int | None = None
    """While a new or copied folder reads what came before its time: the last such message. None until that is known."""
    ignored: tuple[Place, str] | None = None
    """The place before the first command whose seal did not fit, and a mark of the secret that was tried."""
    version: int = VERSION

    @classmethod
    def of(cls, store: Store) -> "Cursor":
        cursor = msgspec.json.decode(store.setting(SETTING) or "{}", type=cls)
        if cursor.version != VERSION:
            raise TeamwatchError(f"{store.folder}: written by a newer teamwatch (format {cursor.version}).")
        return cursor

    def save(self, store: Store) -> None:
        store.set_setting(SETTING, msgspec.json.encode(self).decode())

    def has_reached(self, end: Place) -> bool:
        return self.place.has_reached(end) and not self.is_copy

    def after(self, message: Place) -> "Cursor":
        if message.seq < self.place.seq:
            return self
        lost = self.lost
        if message.seq > self.place.seq + 1:
            lost = lost or f"messages {self.place.seq + 1}-{message.seq - 1} left the stream before it had read them"
        backlog_end = 0 if self.backlog_end and message.seq >= self.backlog_end else self.backlog_end
        return Cursor(message, lost, False, backlog_end, self.ignored)

    def ignoring_order(self, secret_mark: str) -> "Cursor":
        return replace(self, ignored=self.ignored or (self.place, secret_mark))

    def under(self, secret_mark: str) -> "Cursor":
        """The commands that it ignored may have been true, and the secret wrong."""
        if self.ignored is None or self.ignored[1] == secret_mark:
            return self
        return replace(self, place=self.ignored[0], ignored=None)

    def is_contradicted_by(self, message: Place) -> bool:
        """Whether the stream has been made again, or has lost its tail."""
        return message.seq <= self.place.seq and message.is_later_than(self.place)

    def rewound(self, first: int) -> "Cursor":
        """The worker that a copy replaces may have acknowledged what is now gone, so that no agent sends it again."""
        gone = "the stream no longer holds what followed its checkpoint" * self.is_copy
        return Cursor(Place(max(0, first - 1)), self.lost or gone, backlog_end=0)
