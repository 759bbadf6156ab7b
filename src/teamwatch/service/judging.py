"""Keeps up with the record: judges this service's missions as lines come and time passes, and announces the changes."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from math import inf

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.bodies import Sorter
from teamwatch.policy import Policy, parse_policy
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.privacy.key import hiding_key
from teamwatch.report import Incident
from teamwatch.service.across import CrossMissionJudge
from teamwatch.service.changes import ChangeLog
from teamwatch.service.inbox import FoundIncident
from teamwatch.service.journal import guard_marker
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.missions import PARTITIONS, Missions
from teamwatch.service.notifications import notified_in
from teamwatch.service.retention import WORK_A_STEP, Retention
from teamwatch.service.schedule import TICK
from teamwatch.service.settings import Settings
from teamwatch.service.span_spool import delete_spans
from teamwatch.store import Batch, Store, StoreError
from teamwatch.wording import quote

LEAST_COOLDOWN, COOLDOWN_FACTOR = 0.02, 4
"""Between two refreshes of a mission's statuses: so many seconds, and so many times what the last one took."""
UPKEEP_EVERY, LOOK_ACROSS_EVERY = 10.0, 2.0
LOOKS_A_SECOND = 20
"""At missions whose verdicts wait for others. It delays only the announcement of a change, and no report."""
LEAST_TO_COLLECT, EVENTS_AS_A_MISSION = 1_000, 100
"""The garbage collector is run once so many missions, or their worth in events, have been let go."""
FURTHEST_AHEAD = 86400.0
DELIVERIES_KEPT = 7 * 86400.0
ANSWERS_KEPT = 600.0
SHARED_TICK = 0.05
"""How often it looks for what other replicas have stored."""
_SHARED_POLICY = "policy of the services"


class Judging:
    def __init__(
        self, policy: Policy, store: Store, settings: Settings, clock: Callable[[], float] | None = None
    ) -> None:
        self.store, self.settings, self._database = store, settings, store.database
        if store.setting("worker"):
            raise TeamwatchError(
                f"{store.where}: it is one worker's data folder, and lacks the others' missions. "
                "Join them with `teamwatch import`."
            )
        if clock is None and not self._database.is_shared:
            clock = _steady_clock(row.received for row in store.missions())
        self._clock = clock or self._database.now
        self.changes = ChangeLog(store)
        self.counts: Counter[str] = Counter()
        self.deletions = store.counters()["deletions"]
        self.damaged: dict[str | None, str] = {}
        """By mission, the damage that has been met in its record."""
        self.outage = ""
        """While the database cannot be used, why not."""
        self._next_upkeep, self._garbage = -inf, 0
        self._next_look_across = -inf
        self.across: CrossMissionJudge | None = None
        self._unannounced: list[tuple[str | None, Incident]] = []
        """Those that `across` has handed over, until they are saved."""
        self.set_policy(policy)

    def now(self) -> float:
        return round(self._clock(), 6)

    def set_policy(self, policy: Policy) -> None:
        """Every mission is judged anew from the store, the most recent first. The other replicas take it up too."""
        self._check(policy)
        self.changes.save()
        store, shared = self.store, msgspec.json.encode([policy.text, policy.file]).decode()
        with store.transaction():
            is_new = store.set_policy(policy.digest, policy.text)
            if self._database.is_shared:
                # A guard in some program may have stored its own policy since.
                is_new = self._shared_policy()[0] != policy.text
            if is_new and self._database.is_shared:
                store.set_setting(_SHARED_POLICY, shared)
                store.raise_counter("policy", store.counters()["policy"] + 1)
            number = store.counters()["policy"]
        self._judge_by(policy, number)
        if is_new:
            self.changes.add([{"type": "policy", "policy_hash": policy.digest}], self.now())

    def _check(self, policy: Policy) -> None:
        if clash := {name for fields in policy.events.values() for name in fields}.intersection(SOURCE_KEYS):
            raise TeamwatchError(
                f"{policy.file}: live events use the key {quote(min(clash))}, so no field may have it."
            )
        if self.settings.signed_only and not policy.public_keys:
            raise TeamwatchError(f"--signed-only would refuse everyone, as {policy.file} has no `public_key`.")
        if policy.private:
            hiding_key()  # If there is none to be had, nothing must have changed.

    def _shared_policy(self) -> tuple[str, str]:
        """The text and file name of the one that a replica was last started with or given."""
        return msgspec.json.decode(self.store.setting(_SHARED_POLICY) or '["", ""]', type=tuple[str, str])

    def parse_policy(self, text: str, file: str) -> Policy:
        policy = parse_policy(text, file)
        if policy.meaning:
            policy.meaning.load_for_service(running=self.policy.meaning)
        return policy

    def _judge_by(self, policy: Policy, number: int) -> None:
        self.policy, self._sorter = policy, Sorter(policy)
        self.numbered_policy = policy, number
        """For other threads, which store nothing once the record's policy has another number."""
        if self.across:
            self.across.stop_rebuilding()
        self.across = None
        self._judge_afresh()

    def _judge_afresh(self) -> None:
        policy, keep = self.policy, self.settings.keep
        self.missions, self._garbage = Missions(policy, self.store, self._load), LEAST_TO_COLLECT
        unannounced, self._unannounced = self._unannounced, []
        if self.across:
            self.across.resume(unannounced)
        elif policy.cross_mission_rules:
            self.across = CrossMissionJudge(policy, self.store)
        self._retention = Retention(policy, self.store, keep, self.across, self._announce) if keep < inf else None
        self.missions.set_partitions(self._database.share_of(PARTITIONS))
        self._next_sharing = self.now() + TICK

    def _load(self, name: str | None, now: float) -> LoadedMission:
        horizon = min(self.settings.horizon, self.settings.keep)
        return LoadedMission(self.policy, name, self.store, now, horizon, self.across)

    def step(self) -> float:
        """Judges what has come, and notices silence. Returns how many seconds may pass before the next step."""
        try:
            if self.outage or not self._database.is_connected:
                # Another replica may have judged its missions since, so what was to be announced is worked out again.
                self.changes.forget_unsaved()
                self._database.reconnect()
                self._judge_afresh()
            pause, self.outage = self._step(), ""
        except StoreError as error:
            if not self._database.is_shared:
                raise
            pause, self.outage = TICK, str(error)
        return pause

    def _step(self) -> float:
        self._follow_record(now := self.now())
        self._follow_across(now)
        if self.missions.unjudged:
            self.missions.load(next(reversed(self.missions.unjudged)), now)
            self._evict()
        for name in list(self.missions.schedule.take_due(now)):
            self._attend(name, now)
        if self.changes.save():
            self._unannounced = []
            with suppress(StoreError):
                self.missions.save()
                self._expire(now)
                self._tidy(now)
            if now >= self._next_sharing:
                self._next_sharing = now + TICK
                self.missions.set_partitions(self._database.share_of(PARTITIONS))
        self._evict()
        # Other processes cannot wake the service, so it looks for what they store at every tick.
        tick = SHARED_TICK if self._database.is_shared else TICK
        wake = now if self.has_backlog else min(now + tick, self.missions.schedule.earliest)
        return max(0, wake - self.now())

    @property
    def has_backlog(self) -> bool:
        """Whether it has work that is done a little at each step."""
        is_expiring = (self._retention and self._retention.is_busy) or (self.across and self.across.is_rebuilding)
        return bool(self.missions.unjudged or is_expiring)

    def _follow_record(self, now: float) -> None:
        """Takes in what anyone has stored since the last step, this process included."""
        counters = self.store.counters()
        self.changes.note_saved(counters["changes"])
        if counters["policy"] != self.numbered_policy[1]:
            # If this replica cannot use it, it stops, rather than go on by another policy than the rest.
            self._check(policy := self.parse_policy(*self._shared_policy()))
            self.changes.save()
            self._judge_by(policy, counters["policy"])
        if counters["deletions"] != self.deletions:
            self._follow_deletions(counters["deletions"])
        missions = self.missions
        if counters["revision"] > missions.revision:
            for name, is_behind, has_tier in self.store.judgements.changed_since(missions.revision):
                if name in missions.loaded:
                    (loaded := missions.load(name, now)).follow()
                    loaded.is_behind |= is_behind and self._database.is_shared
                    if has_tier:
                        loaded.follow_tiers()
                elif is_behind and missions.owns(name):
                    missions.load(name, now)
                    self._evict()
            missions.revision = counters["revision"]

    def _follow_deletions(self, count: int) -> None:
        self.missions.forget_deleted()
        self.damaged = {name: damage for name, damage in self.damaged.items() if name in self.missions}
        if self.across:
            self.across.rebuild()
        self.deletions = count

    def _follow_across(self, now: float) -> None:
        """Announces the incidents of rules of `scope: all`, and looks again at missions that wait for others."""
        if not (across := self.across):
            return
        across.advance(now)
        self._unannounced += (incidents := across.take_incidents())
        for name, incident in incidents:
            if not self.missions.owns(name):
                # Its own replica may die before it does so. The inbox takes an incident once.
                is_announced = notified_in(self.store, name).had_announced(incident)
                found = FoundIncident(incident, self.policy.rules[incident.rule].about, is_announced)
                self.changes.add([found], now, name or "")
            elif name in self.missions:
                self.missions.load(name, now).take_incident(incident)
                self._evict()
        if across.has_news and now >= self._next_look_across:
            waiting = [one for one in self.missions.loaded.values() if one.awaits_other_missions]
            across.has_news, self._next_look_across = False, now + LOOK_ACROSS_EVERY + len(waiting) / LOOKS_A_SECOND
            for loaded in waiting:
                self.missions.load(loaded.name, now).is_behind = True

    def _attend(self, name: str | None, now: float) -> None:
        """Does what is due for one mission, and schedules its next visit."""
        missions = self.missions
        if (loaded := missions.loaded.get(name)) is None:
            if missions.due.get(name, inf) <= now:
                missions.judge_again(name)
            missions.schedule.add(name, missions.due.get(name, inf))
            return
        is_urgent = loaded.is_behind and loaded.judge()
        if is_urgent or now >= loaded.refresh_due:
            self._refresh(loaded)
        self.changes.add_from(loaded, now)
        if not (now >= loaded.unload_due and self._unload(loaded)):
            missions.schedule.add(name, min(loaded.refresh_due, max(loaded.unload_due, now + TICK)))

    def _unload(self, loaded: LoadedMission) -> bool:
        """False if the store cannot take its notifications or its report, or has more for it."""
        # Or the saved report would take the service's own idle stream for one that has fallen silent.
        if loaded.is_stale(self.now()):
            self._refresh(loaded)
        self.changes.add_from(loaded, self.now())
        if self.changes.save():
            with suppress(StoreError):
                self._note_garbage(loaded.live.event_count)
                return self.missions.unload(loaded, self.now())
        return False

    def _evict(self) -> None:
        """The missions that were idle longest go first, and those in which someone may fall silent go last."""
        if (excess := len(self.missions.loaded) - self.settings.most_missions) <= 0:
            return
        for loaded in nsmallest(
            excess, self.missions.loaded.values(), lambda one: (one.falls_silent < inf, one.last_used)
        ):
            self._unload(loaded)
        self._collect_garbage()

    def _note_garbage(self, events: int) -> None:
        self._garbage += 1 + events // EVENTS_AS_A_MISSION

    def _collect_garbage(self) -> None:
        """A mission's parts refer to one another, so only the collector frees them. It stops every thread meanwhile."""
        if self._garbage >= max(LEAST_TO_COLLECT, len(self.missions.loaded)):
            self._garbage = 0
            gc.collect()

    def note_damage(self, name: str | None, damage: str) -> None:
        """For damage that a guard has found, perhaps in a part of the record that the service read earlier."""
        if name not in self.damaged:
            self.damaged[name] = damage
            if name in self.missions:
                self.missions.judge_again(name)

    def _refresh(self, loaded: LoadedMission) -> None:
        loaded.judge()
        now, is_journal_current = self.now(), False
        # If the disk is full, the service's own stream does not advance, and rules that read it wait.
        with suppress(StoreError):
            # What was received before now must be read before anyone is taken for silent.
            if loaded.follow():
                loaded.judge()
            if self._due_lines(loaded, now):
                # It may have been deleted meanwhile, and must not come back.
                exists = partial(self.store.has_mission, loaded.name)
                self._record(loaded, lambda at: self._due_lines(loaded, at) if exists() else [])
                now = self.now()
            is_journal_current = True
        index = loaded.live.driver.index
        loaded.refresh(now, is_journal_current)
        if index is not loaded.live.driver.index:
            self._note_garbage(index.event_count)
        self.missions.note_refresh(loaded)
        if loaded.damage:
            self.damaged[loaded.name] = loaded.damage
        done = self.now()
        loaded.cooldown_until = done + max(LEAST_COOLDOWN, COOLDOWN_FACTOR * (done - now))

    def _due_lines(self, loaded: LoadedMission, now: float) -> list[bytes]:
        if loaded.fault or loaded.journal.has_ended:
            return []
        lines = loaded.journal.due_lines(loaded.live.evidence, now)
        if self.settings.guard and not loaded.live.evidence.acts:
            # The mission becomes guarded from a time before any attempt that is now being decided.
            longest_wait = (self.policy.silence + self.policy.skew) / MICROSECONDS + 1
            lines.insert(0, guard_marker(loaded.journal, self.policy, now - longest_wait))
        return lines

    def _record(self, loaded: LoadedMission, lines_at: Callable[[float], list[bytes]]) -> None:
        """Adds the service's own lines. They are worked out while nobody else can add any, so any replica may."""
        with self.store.transaction():
            if loaded.follow():
                loaded.judge()
            if lines := lines_at(now := self.now()):
                self.store.add_batch(loaded.name, Batch(now, True, list(map(self._sorter.fit_to_store, lines))))
        loaded.follow()

    def _expire(self, now: float) -> None:
        if self.across:
            self.across.let_go_of_expired(now)
        if self.has_backlog:
            self._note_garbage(WORK_A_STEP)
        if deleted := self._retention.step(now) if self._retention else []:
            self._note_deleted(deleted)
            delete_spans(self.store.address, deleted)

    def _announce(self, name: str | None, is_idle: bool) -> bool:
        """Before a mission's lines expire. True if it is in memory, and all that it has found is now stored."""
        if (loaded := self.missions.loaded.get(name)) is None:
            return False
        if is_idle:
            self._unload(loaded)
            return False
        self._refresh(loaded)
        self.changes.add_from(loaded, self.now())
        return self.changes.save() and not loaded.fault

    def _tidy(self, now: float) -> None:
        if now >= self._next_upkeep:
            self._next_upkeep = now + UPKEEP_EVERY
            self.store.forget_deliveries(now - DELIVERIES_KEPT)
            self.store.forget_answers(now - ANSWERS_KEPT)
            self.damaged = {name: damage for name, damage in self.damaged.items() if name in self.missions}
            self._collect_garbage()

    def _note_deleted(self, names: Sequence[str | None]) -> None:
        for name in names:
            self.missions.forget(name)
        self.changes.add(({"type": "mission", "mission": name, "state": "deleted"} for name in names), self.now())


def _steady_clock(receipts: Iterable[float]) -> Callable[[], float]:
    """The time of day at the start, or the last receipt's if that is later; then a clock that nobody can set."""
    now = time.time()
    # One wrong reading must not put the service's clock ahead for good.
    offset = max([now, *(received for received in receipts if received < now + FURTHEST_AHEAD)]) - time.monotonic()
    return lambda: offset + time.monotonic()
