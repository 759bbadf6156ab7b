"""The numbered record of all that the service has announced."""

from collections.abc import Iterable

import msgspec

from teamwatch.detectors import mask
from teamwatch.report.masking import masked
from teamwatch.service.inbox import BlockedAct, Change, FoundIncident, Inbox
from teamwatch.service.loaded_mission import LoadedMission, Notification
from teamwatch.store import Store, StoreError

Numbered = tuple[int, bytes]
MOST_READ = 500


class ChangeLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.last, self.inbox = store.last_change, Inbox(store.inbox)
        self._unsaved: list[tuple[int, str | None, bytes]] = []
        self._unsaved_missions: dict[str | None, LoadedMission] = {}
        self._fresh: list[Numbered] = []

    def add(self, notifications: Iterable[Notification], now: float, loaded: LoadedMission | None = None) -> None:
        name = loaded.name if loaded else None
        for one in notifications:
            if isinstance(one, FoundIncident):
                self.add_of_mission(self.inbox.take_incident(one, name, now), now, name)
            elif isinstance(one, BlockedAct):
                self.add_of_mission(self.inbox.take_blocked(one, name, now), now, name)
            elif loaded:
                self.add_of_mission([one], now, name)
                self._unsaved_missions[name] = loaded
            else:
                self._number(one, now, None)

    def add_of_mission(self, changes: Iterable[Change], now: float, mission: str | None) -> None:
        for change in changes:
            self._number(change, now, mission or "")

    def _number(self, change: Change, now: float, deleted_with: str | None) -> None:
        self.last += 1
        text = msgspec.json.encode(masked({"id": self.last, "at": now, "mission": deleted_with or None, **change}))
        self._unsaved.append((self.last, deleted_with, text))
        self._fresh.append((self.last, text))

    def save(self) -> bool:
        """A full disk must not hide a violation, so what cannot be saved now is still announced, and saved later."""
        if self._unsaved or self.inbox.has_unsaved:
            try:
                with self._store.transaction():
                    self._store.add_changes(self._unsaved)
                    self.inbox.write()
                    for name, loaded in self._unsaved_missions.items():
                        self._store.set_notified(name, msgspec.json.encode(loaded.notified))
            except StoreError:
                return False
            self._unsaved, self._unsaved_missions = [], {}
            self.inbox.forget_unsaved()
        return True

    def take_fresh(self) -> list[Numbered]:
        fresh, self._fresh = self._fresh, []
        return fresh

    def after(self, last: int) -> list[Numbered]:
        unsaved = [(number, text) for number, _, text in self._unsaved if number > last]
        # An earlier teamwatch stored them unmasked.
        saved = [(number, _masked(text)) for number, text in self._store.changes_after(last, MOST_READ)]
        return (saved + unsaved)[:MOST_READ]


def _masked(text: bytes) -> bytes:
    written = text.decode(errors="replace")
    if mask(written) == written:
        return text
    try:
        return msgspec.json.encode(masked(msgspec.json.decode(text)))
    except ValueError:
        return mask(written).encode()
