"""The numbered record of all that the service has announced."""

from collections.abc import Iterable

import msgspec

from teamwatch.detectors import mask
from teamwatch.report.masking import masked
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.notifications import Change
from teamwatch.store import Store, StoreError

Numbered = tuple[int, bytes]
MOST_READ = 500


class ChangeLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.last = store.last_change
        self._unsaved: list[tuple[int, str | None, bytes]] = []
        self._unsaved_missions: dict[str | None, LoadedMission] = {}
        self._fresh: list[Numbered] = []

    def add(self, changes: Iterable[Change], now: float, loaded: LoadedMission | None = None) -> None:
        for change in changes:
            self.last += 1
            name = loaded.name if loaded else None
            text = msgspec.json.encode(masked({"id": self.last, "at": now, "mission": name, **change}))
            self._unsaved.append((self.last, (name or "") if loaded else None, text))
            self._fresh.append((self.last, text))
            if loaded:
                self._unsaved_missions[loaded.name] = loaded

    def save(self) -> bool:
        """A full disk must not hide a violation, so what cannot be saved now is still announced, and saved later."""
        if self._unsaved:
            try:
                with self._store.transaction():
                    self._store.add_changes(self._unsaved)
                    for name, loaded in self._unsaved_missions.items():
                        self._store.set_notified(name, msgspec.json.encode(loaded.notified))
            except StoreError:
                return False
            self._unsaved, self._unsaved_missions = [], {}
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
