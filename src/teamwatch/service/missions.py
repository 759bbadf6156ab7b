"""The missions that this service judges, and the statuses that are stored for all.

Replicas divide the missions by a hash of the name, and hold their partitions by the database's locks.
"""

from collections.abc import Callable, Collection, Iterator
from math import inf
from typing import Any
from zlib import crc32

import msgspec

from teamwatch.live import Status
from teamwatch.policy import Policy
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.schedule import Schedule
from teamwatch.service.tier_reports import combined
from teamwatch.store import MissionRow, Store
from teamwatch.verdict import Completeness, Verdict
from teamwatch.wording import natural_order

PARTITIONS = 64
MOST_BORROWED = 16
LATEST_BY = 2.0
"""Seconds by which another replica may be late with a status that the clock can change."""
_UNJUDGED = Status(
    Verdict.UNKNOWN, Completeness.UNAVAILABLE, None, "no replica has judged the mission up to now; ask again shortly"
)


def partition_of(name: str | None) -> int:
    return crc32((name or "").encode()) % PARTITIONS


class Missions:
    def __init__(self, policy: Policy, store: Store, loader: Callable[[str | None, float], LoadedMission]) -> None:
        self._policy, self._store, self._loader = policy, store, loader
        self.loaded: dict[str | None, LoadedMission] = {}
        self.unjudged: dict[str | None, None] = {}
        """Its own that have yet to be loaded, the most recent last."""
        self.due: dict[str | None, float] = {}
        """Its own that are not loaded and that the clock may change, each with when. They are then judged again."""
        self.schedule = Schedule()
        self.partitions: Collection[int] = ()
        self.revision = store.counters()["revision"]
        """The record's, up to which every loaded mission has been read."""
        self._borrowed: dict[str | None, LoadedMission] = {}
        self._unsaved: dict[str | None, tuple[int, dict[str, Any], float]] = {}
        self._unsaved_feedback: dict[str | None, bytes] = {}
        self._unsaved_snapshots: dict[str | None, LoadedMission] = {}
        self._all_judged_to = -1

    def __contains__(self, name: str | None) -> bool:
        return name in self.loaded or self._store.has_mission(name)

    def __iter__(self) -> Iterator[str | None]:
        return iter(self.rows())

    def rows(self) -> dict[str | None, MissionRow]:
        return {row.name: row for row in sorted(self._store.missions(), key=lambda row: natural_order(row.name or ""))}

    def owns(self, name: str | None) -> bool:
        return partition_of(name) in self.partitions

    def set_partitions(self, partitions: Collection[int]) -> None:
        gained, is_same = set(partitions).difference(self.partitions), partitions == self.partitions
        self.partitions = partitions
        for name in () if is_same else [*self.loaded, *self.unjudged, *self.due]:
            if not self.owns(name):
                self.forget(name)
        for row in sorted(self._store.missions(), key=lambda row: row.received) if gained else ():
            if partition_of(row.name) in gained:
                self._borrowed.pop(row.name, None)
                if not (self.is_current(row) and row.has_report):
                    self.unjudged[row.name] = None
                elif row.due is not None:
                    self._set_due(row.name, row.due)

    def _set_due(self, name: str | None, due: float) -> None:
        self.due[name] = due
        self.schedule.add(name, due)

    def is_current(self, row: MissionRow, revision: float = inf) -> bool:
        """Whether its stored status is of all that it had at that revision of the record."""
        return bool(row.status) and row.policy_hash == self._policy.digest and row.judged >= min(row.revision, revision)

    def load(self, name: str | None, now: float) -> LoadedMission:
        """Every change to a mission begins here, so the next step looks at it.

        Another replica's mission is borrowed: read up to its end, to be judged here too, but never announced.
        """
        if not self.owns(name):
            if borrowed := self._borrowed.pop(name, None):
                borrowed.follow()
                borrowed.follow_tiers()
            self._borrowed[name] = borrowed or self._loader(name, now)
            self._borrowed[name].take_notifications()
            if len(self._borrowed) > MOST_BORROWED:
                del self._borrowed[next(iter(self._borrowed))]
            return self._borrowed[name]
        self.schedule.add(name, -inf)
        if name not in self.loaded:
            loaded = self._loader(name, now)
            self.forget(name)
            self.loaded[name] = loaded
        return self.loaded[name]

    def in_memory(self, name: str | None) -> LoadedMission | None:
        return self.loaded.get(name) or self._borrowed.get(name)

    def note_refresh(self, loaded: LoadedMission) -> None:
        if self.loaded.get(loaded.name) is not loaded:
            return
        if (feedback := loaded.new_feedback()) is not None:
            self._unsaved_feedback[loaded.name] = feedback
        if loaded.new_snapshot:
            self._unsaved_snapshots[loaded.name] = loaded
        if self._store.database.is_shared:
            self._unsaved[loaded.name] = self.revision, loaded.status(), loaded.next_check

    def save(self) -> None:
        """What senders and the other replicas need of the loaded missions. Call it once their changes are saved."""
        while self._unsaved_snapshots:
            with self._store.transaction():
                self._unsaved_snapshots.popitem()[1].save_snapshot()
        if self._unsaved or self._unsaved_feedback:
            with self._store.transaction():
                self._set_statuses(self._unsaved)
                for name, feedback in self._unsaved_feedback.items():
                    self._store.judgements.set_feedback(name, feedback)
            self._unsaved, self._unsaved_feedback = {}, {}

    def _set_statuses(self, statuses: dict[str | None, tuple[int, dict[str, Any], float]]) -> None:
        self._store.judgements.set_statuses(
            (name, judged, self._policy.digest, msgspec.json.encode(status), None if due == inf else due)
            for name, (judged, status, due) in statuses.items()
        )

    def unload(self, loaded: LoadedMission, now: float) -> bool:
        """False if more has come for it meanwhile."""
        name, judgements, parts = loaded.name, self._store.judgements, loaded.report(now)
        with self._store.transaction():
            if row := judgements.row(name):
                if loaded.follow() | loaded.follow_tiers():
                    return False
                self._set_statuses({name: (row.revision, loaded.status(), loaded.next_check)})
                if name in self._unsaved_feedback:
                    judgements.set_feedback(name, self._unsaved_feedback[name])
                # A repair may change the report, so the next start judges the mission again.
                if not loaded.damage:
                    judgements.keep_report(name, *map(msgspec.json.encode, parts))
        self.forget(name)
        if row and loaded.next_check < inf:
            self._set_due(name, loaded.next_check)
        return True

    def judge_again(self, name: str | None) -> None:
        self.forget(name)
        if self.owns(name):
            self.unjudged[name] = None

    def forget(self, name: str | None) -> None:
        for place in (self.loaded, self.unjudged, self.due, self._borrowed, self._unsaved, self._unsaved_feedback):
            place.pop(name, None)

    def forget_deleted(self) -> None:
        self._borrowed.clear()
        ends = self._store.chains.ends(name or "" for name in [*self.loaded, *self.unjudged, *self.due])
        for name in (name or None for name, end in ends.items() if end.position is None):
            self.forget(name)

    def awaited(self, revision: int) -> int:
        """How many missions the other replicas have yet to judge up to that revision."""
        if len(self.partitions) == PARTITIONS:
            return 0
        if not (behind := self._store.judgements.behind(self._all_judged_to, revision)):
            self._all_judged_to = max(self._all_judged_to, revision)
        return sum(not self.owns(name) for name in behind)

    def stored_status(self, row: MissionRow, revision: float, now: float) -> dict[str, Any]:
        """It is `unknown` if nobody has judged the mission up to that revision, and to about now. A breach stands."""
        is_of_policy = row.status and row.policy_hash == self._policy.digest
        status: dict[str, Any] = msgspec.json.decode(row.status or b"") if is_of_policy else {}
        if self.is_current(row, revision) and (row.due is None or now < row.due + LATEST_BY):
            return status
        broken = {name: one for name, one in status.get("rules", {}).items() if one["verdict"] == Verdict.VIOLATION}
        rules = {name: broken.get(name) or _UNJUDGED._asdict() for name in self._policy.rules}
        verdict = combined([*rules.values(), _UNJUDGED._asdict()])
        return {"mission": row.name, "state": status.get("state", "running"), **verdict, "rules": rules}

    def kept_report(self, name: str | None) -> tuple[dict[str, Any], list[str]] | None:
        kept = self._store.judgements.kept_report(name, self._policy.digest)
        return kept and (msgspec.json.decode(kept[0]), msgspec.json.decode(kept[1]))
