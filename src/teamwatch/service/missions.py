"""All the missions of a store: those in memory, and those that rest on disk with their reports."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

import msgspec

from teamwatch.policy import Policy
from teamwatch.service.held import HeldMission
from teamwatch.service.schedule import Schedule
from teamwatch.store import Store
from teamwatch.wording import natural_order


class Missions:
    def __init__(self, policy: Policy, store: Store, load: Callable[[str | None, float], HeldMission]) -> None:
        self._policy, self._store, self._load = policy, store, load
        self.held: dict[str | None, HeldMission] = {}
        rows = store.missions()
        self.resting: dict[str | None, dict[str, Any]] = {
            row.name: msgspec.json.decode(row.status) for row in rows if row.status and row.policy_hash == policy.digest
        }
        """Their statuses."""
        newest_last = sorted(rows, key=lambda row: row.received)
        self.unjudged = {row.name: None for row in newest_last if row.name not in self.resting}
        """Those that have yet to be judged by this policy."""
        self.due: dict[str | None, float] = {}
        """The unloaded missions that the clock may change, each with when. They are then judged again."""
        self.schedule = Schedule()

    def __contains__(self, name: str | None) -> bool:
        return name in self.held or name in self.resting or name in self.unjudged

    def __iter__(self) -> Iterator[str | None]:
        return iter(sorted([*self.held, *self.resting, *self.unjudged], key=lambda name: natural_order(name or "")))

    def hold(self, name: str | None, now: float) -> HeldMission:
        """Every change to a mission begins here, so the next step looks at it."""
        self.schedule.add(name, -inf)
        if name not in self.held:
            held = self._load(name, now)
            self.forget(name)
            self.held[name] = held
        return self.held[name]

    def put_to_rest(self, held: HeldMission, now: float) -> None:
        status, parts = held.status(), held.report(now)
        # Under no policy's hash, the report is not trusted after a restart.
        digest = self._policy.digest if held.next_look == inf and not held.damage else ""
        with self._store.transaction():
            self._store.keep_report(held.name, digest, *map(msgspec.json.encode, (status, *parts)))
        self.forget(held.name)
        self.resting[held.name] = status
        if held.next_look < inf:
            self.due[held.name] = held.next_look
            self.schedule.add(held.name, held.next_look)

    def judge_again(self, name: str | None) -> None:
        self.forget(name)
        self.unjudged[name] = None

    def forget(self, name: str | None) -> None:
        for place in (self.held, self.resting, self.unjudged, self.due):
            place.pop(name, None)

    def status(self, name: str | None) -> dict[str, Any]:
        return self.resting.get(name) or self.held[name].status()

    def report(self, name: str | None, now: float) -> tuple[dict[str, Any], list[str]]:
        if name not in self.held and (kept := self._store.kept_report(name)):
            report, warnings = map(msgspec.json.decode, kept)
        else:
            report, warnings = self.hold(name, now).report(now)
        return report, list(warnings)
