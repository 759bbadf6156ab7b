"""The numbered record of all that the services have announced."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from teamwatch.detectors import mask
from teamwatch.report.masking import masked
from teamwatch.service.inbox import Alert, BlockedAct, Change, FoundIncident, Inbox, Step
from teamwatch.service.loaded_mission import LoadedMission, Notification
from teamwatch.store import Store, StoreError

Numbered = tuple[int, bytes]
MOST_READ = 500


class _Waiting(NamedTuple):
    notification: Notification
    at: float
    mission: str | None
    """The name under which it is deleted with its mission. None if it belongs to none."""


class ChangeLog:
    def __init__(self, store: Store) -> None:
        self._store, self.inbox = store, Inbox(store.inbox)
        self._saved = self._taken = store.last_change
        self._just_saved: list[Numbered] = []
        self.refusals: Counter[str] = Counter()
        """By rule, those that this service has announced since it started."""
        self.forget_unsaved()

    def forget_unsaved(self) -> None:
        self._waiting: list[_Waiting] = []
        self._memos: dict[str | None, LoadedMission] = {}
        self._forget_texts()

    def _forget_texts(self) -> None:
        self._unsaved: list[tuple[str | None, bytes]] = []
        self._refused: list[str] = []
        self.inbox.forget_unsaved()

    @property
    def last(self) -> int:
        return self._saved + len(self._announced_unsaved())

    def _announced_unsaved(self) -> list[tuple[str | None, bytes]]:
        """A full disk must not hide a violation. But only a service that is alone knows the ids before it saves."""
        return [] if self._store.database.is_shared else self._unsaved

    def note_saved(self, last: int) -> None:
        """By any replica."""
        self._saved = max(self._saved, last)

    def add(self, notifications: Iterable[Notification], now: float, mission: str | None = None) -> None:
        """With `mission`, which is empty for the unnamed one, they are deleted with it."""
        for notification in notifications:
            self._waiting.append(waiting := _Waiting(notification, now, mission))
            self._take(waiting)

    def add_from(self, loaded: LoadedMission, now: float) -> None:
        if notifications := loaded.take_notifications():
            self.add(notifications, now, loaded.name or "")
            if any(isinstance(one, dict) for one in notifications):
                self._memos[loaded.name] = loaded

    def _take(self, waiting: _Waiting) -> None:
        one, now, mission = waiting
        if isinstance(one, FoundIncident):
            changes: Iterable[Change] = self.inbox.take_incident(one, mission or None, now)
        else:
            changes = self.inbox.take_blocked(one, mission or None, now) if isinstance(one, BlockedAct) else [one]
        for change in changes:
            self._unsaved.append(
                (mission, msgspec.json.encode(masked({"at": now, "mission": mission or None, **change})))
            )
            self._refused += [change["rule"] or ""] if change["type"] == "refusal" else []

    def save(self) -> bool:
        """What cannot be saved now is saved later."""
        if self._unsaved or self.inbox.has_unsaved:
            try:
                with self._store.transaction():
                    saved = self._write()
            except StoreError:
                return False
            self._note_commit(saved)
        self._waiting = []
        return True

    def move(self, name: str, step: Step, seen: int | None) -> Alert:
        """An operator acknowledges or resolves an alert, having `seen` so many incidents. Call `save` first."""
        try:
            with self._store.transaction():
                alert = self.inbox.alert(name)
                self._take(_Waiting(self.inbox.move(alert, step, seen), step.at, alert.mission or ""))
                saved = self._write()
            self._note_commit(saved)
        finally:
            self.forget_unsaved()
        return alert

    def _write(self) -> list[Numbered]:
        store = self._store
        if store.database.is_shared:
            ends = store.chains.ends(one.mission for one in self._waiting if one.mission is not None)
            kept = [one for one in self._waiting if one.mission is None or ends[one.mission].position]
            # Another replica has deleted a mission, changed an alert, or found the same incident first.
            if len(kept) < len(self._waiting) or self.inbox.is_outdated():
                self._forget_texts()
                for one in kept:
                    self._take(one)
        saved = _numbered(self._unsaved, store.last_change)
        store.add_changes(
            (number, mission, text) for (number, text), (mission, _) in zip(saved, self._unsaved, strict=True)
        )
        self.inbox.write()
        for name, loaded in self._memos.items():
            store.judgements.set_notified(name, msgspec.json.encode(loaded.notified))
        return saved

    def _note_commit(self, saved: list[Numbered]) -> None:
        self._just_saved += saved
        self.note_saved(saved[-1][0] if saved else 0)
        self.refusals.update(self._refused)
        self.forget_unsaved()

    def take_fresh(self) -> list[Numbered]:
        """Those that have not been taken yet, of all replicas."""
        fresh, self._just_saved = [change for change in self._just_saved if change[0] > self._taken], []
        if len(fresh) != self.last - self._taken:
            fresh = []
            while more := self.after(fresh[-1][0] if fresh else self._taken):
                fresh += more
        self._taken = max(self.last, fresh[-1][0] if fresh else 0)
        self.note_saved(self._taken - len(self._announced_unsaved()))
        return fresh

    def after(self, last: int) -> list[Numbered]:
        # An earlier teamwatch stored them unmasked.
        saved = [(number, _masked(text)) for number, text in self._store.changes_after(last, MOST_READ)]
        start = max(0, last - self._saved)
        unsaved = _numbered(self._announced_unsaved()[start : start + MOST_READ], self._saved + start)
        return (saved + unsaved)[:MOST_READ]


def _numbered(texts: list[tuple[str | None, bytes]], after: int) -> list[Numbered]:
    return [(number, b'{"id":%d,%s' % (number, text[1:])) for number, (_, text) in enumerate(texts, after + 1)]


def _masked(text: bytes) -> bytes:
    written = text.decode(errors="replace")
    if mask(written) == written:
        return text
    try:
        return msgspec.json.encode(masked(msgspec.json.decode(text)))
    except ValueError:
        return mask(written).encode()
