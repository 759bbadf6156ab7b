"""All the missions of a store: those in memory, and those that are only on disk, with their reports."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

import msgspec

from teamwatch.policy import Policy
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.schedule import Schedule
from teamwatch.store import Store
from teamwatch.wording import natural_order


class Missions:
    def __init__(self, policy: Policy, store: Store, loader: Callable[[str | None, float], LoadedMission]) -> None:
        self._policy, self._store, self._loader = policy, store, loader
        self.loaded: dict[str | None, LoadedMission] = {}
        rows = store.missions()
        self.unloaded: dict[str | None, dict[str, Any]] = {
            row.name: msgspec.json.decode(row.status) for row in rows if row.status and row.policy_hash == policy.digest
        }
        """The statuses of those that have left memory."""
        newest_last = sorted(rows, key=lambda row: row.received)
        self.unjudged = {row.name: None for row in newest_last if row.name not in self.unloaded}
        """Those that have yet to be judged by this policy."""
        self.due: dict[str | None, float] = {}
        """The unloaded missions that the clock may change, each with when. They are then judged again."""
        self.schedule = Schedule()

    def __contains__(self, name: str | None) -> bool:
        return name in self.loaded or name in self.unloaded or name in self.unjudged

    def __iter__(self) -> Iterator[str | None]:
        return iter(sorted([*self.loaded, *self.unloaded, *self.unjudged], key=lambda name: natural_order(name or "")))

    def load(self, name: str | None, now: float) -> LoadedMission:
        """Every change to a mission begins here, so the next step looks at it."""
        self.schedule.add(name, -inf)
        if name not in self.loaded:
            loaded = self._loader(name, now)
            self.forget(name)
            self.loaded[name] = loaded
        return self.loaded[name]

    def unload(self, loaded: LoadedMission, now: float) -> None:
        status, parts = loaded.status(), loaded.report(now)
        # A report that time or a repair may change is saved without the policy's hash, so a restart discards it.
        digest = self._policy.digest if loaded.next_check == inf and not loaded.damage else ""
        with self._store.transaction():
            self._store.keep_report(loaded.name, digest, *map(msgspec.json.encode, (status, *parts)))
        self.forget(loaded.name)
        self.unloaded[loaded.name] = status
        if loaded.next_check < inf:
            self.due[loaded.name] = loaded.next_check
            self.schedule.add(loaded.name, loaded.next_check)

    def judge_again(self, name: str | None) -> None:
        self.forget(name)
        self.unjudged[name] = None

    def forget(self, name: str | None) -> None:
        for place in (self.loaded, self.unloaded, self.unjudged, self.due):
            place.pop(name, None)

    def status(self, name: str | None) -> dict[str, Any]:
        return self.unloaded.get(name) or self.loaded[name].status()

    def report(self, name: str | None, now: float) -> tuple[dict[str, Any], list[str]]:
        if name not in self.loaded and (kept := self._store.kept_report(name)):
            report, warnings = map(msgspec.json.decode, kept)
        else:
            report, warnings = self.load(name, now).report(now)
        return report, list(warnings)
