"""The service without its network: bodies in, and changes and reports out. One thread at a time may use it."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from heapq import nsmallest
from math import inf
from typing import Any

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.bodies import Sorter
from teamwatch.fabric.wire import Reply
from teamwatch.guard.deleting import delete_missions
from teamwatch.hiding import check_names
from teamwatch.policy import Policy
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.privacy.key import hiding_key
from teamwatch.report.model import FORMAT_VERSION
from teamwatch.service.across import CrossMissionJudge, with_rules
from teamwatch.service.admission import Admission, Submission
from teamwatch.service.changes import ChangeLog
from teamwatch.service.journal import guard_marker
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.missions import Missions
from teamwatch.service.schedule import TICK
from teamwatch.service.span_spool import delete_spans
from teamwatch.service.tier_reports import combined
from teamwatch.store import Batch, Store, StoreError
from teamwatch.wording import plural, quote

LEAST_COOLDOWN, COOLDOWN_FACTOR = 0.02, 4
"""Between two refreshes of a mission's statuses: so many seconds, and so many times what the last one took."""
UPKEEP_EVERY, LOOK_ACROSS_EVERY = 10.0, 2.0
LOOKS_A_SECOND = 20
"""At missions whose verdicts wait for others. It delays only the announcement of a change, and no report."""
REBUILD_FACTOR = 50
"""Expiring missions has all missions read again for rules of `scope: all`. It waits so many times what that takes."""
LEAST_TO_COLLECT = 200
"""The garbage collector is run once this many missions have been evicted."""
FURTHEST_AHEAD = 86400.0
DELIVERIES_KEPT = 7 * 86400.0
_OTHERS = "(not on the roster)"


class NoSuchMission(TeamwatchError):
    def __init__(self, name: str | None) -> None:
        super().__init__("there is no unnamed mission." if name is None else f"there is no mission {quote(name)}.")


class Conflict(TeamwatchError):
    """The mission is not in a state for what was asked."""


@dataclass(frozen=True)
class Settings:
    signed_only: bool = False
    most_missions: int = 2_000
    keep: float = inf
    """Seconds after its last line at which a mission that is over is deleted."""
    horizon: float = inf
    guard: bool = False


class Core:
    def __init__(
        self, policy: Policy, store: Store, settings: Settings, clock: Callable[[], float] | None = None
    ) -> None:
        self.store, self.settings = store, settings
        self._claim_folder()
        self._clock = clock or _steady_clock(row.received for row in store.missions())
        self.changes = ChangeLog(store)
        self.counts: Counter[str] = Counter()
        self.forged: Counter[str] = Counter(msgspec.json.decode(store.setting("forged") or "{}"))
        self._last_batch = store.last_batch
        self.damaged: dict[str | None, str] = {}
        """By mission, the damage that has been met in its record."""
        self._next_upkeep, self._has_garbage, self._evicted = -inf, False, 0
        self._next_look_across = self._next_expiry = -inf
        self.set_policy(policy)

    def now(self) -> float:
        return round(self._clock(), 6)

    def set_policy(self, policy: Policy) -> None:
        """Every mission is judged anew from the store, the most recent first."""
        if clash := {name for fields in policy.events.values() for name in fields}.intersection(SOURCE_KEYS):
            raise TeamwatchError(
                f"{policy.file}: live events use the key {quote(min(clash))}, so no field may have it."
            )
        if self.settings.signed_only and not policy.public_keys:
            raise TeamwatchError(f"--signed-only would refuse everyone, as {policy.file} has no `public_key`.")
        if policy.private:
            hiding_key()  # If there is none to be had, nothing must have changed.
        self.changes.save()
        is_new = self.store.set_policy(policy.digest, policy.text)
        self.policy, self._sorter = policy, self._sorter_for(policy)
        self.across = CrossMissionJudge(policy, self.store) if policy.cross_mission_rules else None
        self.missions, self._has_garbage = Missions(policy, self.store, self._load), True
        if is_new:
            self.changes.add([{"type": "policy", "policy_hash": policy.digest}], self.now())

    def _sorter_for(self, policy: Policy) -> Sorter:
        return Sorter(policy, self.settings.signed_only, self.settings.guard)

    def _load(self, name: str | None, now: float) -> LoadedMission:
        return LoadedMission(self.policy, name, self.store, now, self.settings.horizon, self.across)

    def _claim_folder(self) -> None:
        """A worker's folder lacks the others' missions, and alone would pass for the whole."""
        if flags := self.store.setting("worker"):
            raise TeamwatchError(f"{self.store.folder}: it is the data folder of a worker that has {flags}.")

    def admit(self, submissions: Sequence[Submission]) -> list[Reply]:
        """Returns once they are on disk. `step` then judges them."""
        admission = Admission(self.store, self.missions, self.now(), self.settings.most_missions, self.settings.guard)
        replies = admission.run(self._sorter, submissions)
        self.counts.update(stored=admission.stored, refused=sum(reply.error_count for reply in replies))
        for (_, agent), count in admission.forged.items():
            self.forged[agent if agent in self.policy.public_keys else _OTHERS] += count
        if admission.forged:
            with suppress(StoreError):
                self.store.set_setting("forged", msgspec.json.encode(self.forged).decode())
        return replies

    def step(self) -> float:
        """Judges what has come, and notices silence. Returns how many seconds may pass before the next step."""
        now = self.now()
        guarded, self._last_batch = self.store.guarded_since(self._last_batch)
        for name in guarded:
            self.missions.load(name, now).follow_guards()
            self._evict()
        self._follow_across(now)
        if self.missions.unjudged:
            self.missions.load(next(reversed(self.missions.unjudged)), now)
            self._evict()
        for name in list(self.missions.schedule.take_due(now)):
            self._attend(name, now)
        if self.changes.save():
            with suppress(StoreError):
                self._tidy(now)
        self._evict()
        # Guards in other processes cannot wake the service, so it looks for their acts at every tick.
        wake = now if self.missions.unjudged else min(now + TICK, self.missions.schedule.earliest)
        return max(0, wake - self.now())

    def _follow_across(self, now: float) -> None:
        """Announces the incidents of rules of `scope: all`, and looks again at missions that wait for others."""
        if not (across := self.across):
            return
        across.advance(now)
        incidents, across.incidents = across.incidents, []
        for name, incident in incidents:
            if name in self.missions:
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
        self.changes.add(loaded.take_notifications(), now, loaded)
        if now >= loaded.unload_due and self._unload(loaded):
            self._has_garbage = True
        else:
            missions.schedule.add(name, min(loaded.refresh_due, max(loaded.unload_due, now + TICK)))

    def _unload(self, loaded: LoadedMission) -> bool:
        """False if the store cannot take its notifications or its report."""
        # Or the saved report would take the service's own idle stream for one that has fallen silent.
        if loaded.is_stale(self.now()):
            self._refresh(loaded)
        self.changes.add(loaded.take_notifications(), self.now(), loaded)
        if self.changes.save():
            with suppress(StoreError):
                self.missions.unload(loaded, self.now())
                return True
        return False

    def _evict(self) -> None:
        """The missions that were idle longest go first, and those in which someone may fall silent go last."""
        if (excess := len(self.missions.loaded) - self.settings.most_missions) <= 0:
            return
        for loaded in nsmallest(
            excess, self.missions.loaded.values(), lambda one: (one.falls_silent < inf, one.last_used)
        ):
            self._unload(loaded)
        self._evicted += excess
        if self._evicted >= max(self.settings.most_missions, LEAST_TO_COLLECT):
            self._evicted = 0
            gc.collect()

    def note_damage(self, name: str | None, damage: str) -> None:
        """For damage that a guard has found, perhaps in a part of the record that the service read earlier."""
        if name not in self.damaged:
            self.damaged[name] = damage
            if name in self.missions:
                self.missions.judge_again(name)

    def _refresh(self, loaded: LoadedMission) -> None:
        if self.settings.guard and not (loaded.live.evidence.acts or loaded.fault or loaded.journal.has_ended):
            with suppress(StoreError):
                # The mission becomes guarded from a time before any attempt that is now being decided.
                longest_wait = (self.policy.silence + self.policy.skew) / MICROSECONDS + 1
                self._record(loaded, [guard_marker(loaded.journal, self.policy, self.now() - longest_wait)], self.now())
        loaded.judge()
        now, is_journal_current = self.now(), False
        # If the disk is full, the service's own stream does not advance, and rules that read it wait.
        with suppress(StoreError):
            self._record(loaded, [] if loaded.fault else loaded.journal.due_lines(loaded.live.evidence, now), now)
            is_journal_current = True
        loaded.refresh(now, is_journal_current)
        if loaded.damage:
            self.damaged[loaded.name] = loaded.damage
        done = self.now()
        loaded.cooldown_until = done + max(LEAST_COOLDOWN, COOLDOWN_FACTOR * (done - now))

    def _record(self, loaded: LoadedMission, lines: list[bytes], now: float) -> None:
        if lines:
            batch = Batch(now, True, list(map(self._sorter.fit_to_store, lines)))
            with self.store.transaction():
                self.store.add_batch(loaded.name, batch)
            loaded.take_own(batch)

    def _tidy(self, now: float) -> None:
        if now >= self._next_upkeep:
            self._next_upkeep = now + UPKEEP_EVERY
            self.store.forget_deliveries(now - DELIVERIES_KEPT)
            if self.settings.keep < inf and now >= self._next_expiry:
                self.delete_older_than(self.settings.keep)
                self._next_expiry = now + (REBUILD_FACTOR * self.across.rebuild_time if self.across else 0)
            if self._has_garbage:
                # A mission's parts refer to one another, so only the collector frees them.
                self._has_garbage = False
                gc.collect()

    def _up_to_date(self, names: Sequence[str | None] | None, grace: float = inf) -> list[str | None]:
        """These missions or all, each brought up to date. A reader gives a `grace`, as it needs `as_of` too.

        An unloaded mission's verdicts stand, with their old `as_of`. It is read again for a reader who names it.
        """
        reloads = grace < inf and names is not None
        for name in names or ():
            if name not in self.missions:
                raise NoSuchMission(name)
        for name in (names := list(self.missions) if names is None else list(names)):
            saved, is_due = self.missions.unloaded.get(name), self.missions.due.get(name, inf) <= self.now()
            if not saved or is_due or (reloads and saved["state"] == "running"):
                was_loaded = name in self.missions.loaded
                loaded = self.missions.load(name, self.now())
                if loaded.is_stale(self.now(), grace):
                    self._refresh(loaded)
                    self.changes.add(loaded.take_notifications(), self.now(), loaded)
                if not was_loaded and loaded.live.is_over:
                    self._unload(loaded)
                self._evict()
        return names

    def status(self, names: Sequence[str | None] | None = None, grace: float = 0) -> dict[str, Any]:
        """`grace` is how many seconds more an idle mission's `as_of` may lag."""
        missions = [self.missions.status(name) for name in self._up_to_date(names, grace)]
        if self.across:
            # A mission's own lines are not all that can change these, so they are never taken from a saved status.
            for number, mission in enumerate(missions):
                statuses = self.across.statuses(mission["mission"], self.now())
                missions[number] = with_rules(self.policy, mission, {r: one._asdict() for r, one in statuses.items()})
        return self._heading(missions or [self._before_any()[0]]) | {"missions": missions}

    def recent(self, name: str | None, rule: str) -> dict[str, object] | None:
        """See `LiveMission.recent`. Only a mission in memory has any."""
        loaded = self.missions.loaded.get(name)
        if not loaded or loaded.fault or rule not in loaded.live.driver.tables:
            return None
        return loaded.live.recent(self.now(), rule)

    def report(self, names: Sequence[str | None] | None = None) -> dict[str, Any]:
        names = self._up_to_date(names, grace=0)
        parts = [self.missions.report(name, self.now()) for name in names] or [self._before_any()]
        missions = [mission for mission, _ in parts]
        if self.across:
            for number, name in enumerate(names):
                missions[number] = with_rules(self.policy, missions[number], self.across.reports(name, self.now()))
        warnings = list(dict.fromkeys(warning for _, warnings in parts for warning in warnings))
        warnings += forgery_warnings(self.forged)
        return self._heading(missions) | {
            "missions": missions,
            "failed_signatures": dict(self.forged),
            "warnings": warnings,
        }

    def _before_any(self) -> tuple[dict[str, Any], list[str]]:
        """With no evidence at all, there is one mission in which nobody has been heard."""
        report, warnings = LoadedMission(self.policy, None, self.store, self.now()).report(self.now())
        return with_rules(self.policy, report, self.across.reports(None, self.now()) if self.across else {}), list(
            warnings
        )

    def _heading(self, missions: list[dict[str, Any]]) -> dict[str, Any]:
        moment = {"now": self.now(), "last_change": self.changes.last}
        return {"version": FORMAT_VERSION, **combined(missions), "policy_hash": self.policy.digest, **moment}

    def enrol(self, name: str | None, agents: Sequence[str], opens: bool) -> None:
        """Opens a mission with a roster of its own, or adds to that roster."""
        check_names(self.policy, name)
        if not opens and name not in self.missions:
            raise NoSuchMission(name)
        is_new = name not in self.missions
        loaded = self.missions.load(name, self.now())
        roster = loaded.live.evidence.own_roster
        if loaded.journal.has_ended:
            raise Conflict("the mission is over.")
        if opens and roster is not None and not roster.issuperset(agents):
            raise Conflict("the mission is open already, with another roster. Members are added by joining.")
        if not opens and roster is None:
            raise Conflict("the mission has the policy's roster. To give it its own, open it with all its members.")
        try:
            self._record(loaded, [loaded.journal.line("@roster", self.now(), agents=list(agents))], self.now())
        except StoreError:
            if is_new:
                self.missions.forget(name)
            raise

    def note_missing(self, name: str, lines: Sequence[bytes]) -> None:
        """Stores the holes that the reader of spans found. Agents may not send such lines themselves."""
        is_new = name not in self.missions
        try:
            self._record(self.missions.load(name, self.now()), list(lines), self.now())
        except StoreError:
            if is_new:
                self.missions.forget(name)
            raise

    def close(self, name: str | None, reason: str) -> None:
        self._up_to_date([name])
        if self.missions.status(name)["state"] == "running":
            loaded = self.missions.load(name, self.now())
            lines = [loaded.journal.line("@closed", now := self.now(), reason=reason)]
            lines += (
                [guard_marker(loaded.journal, self.policy, now, has_ended=True)] if loaded.live.evidence.acts else []
            )
            self._record(loaded, lines, now)

    def delete(self, names: Sequence[str | None]) -> list[str | None]:
        for name in self._up_to_date(names):
            if self.missions.status(name)["state"] == "running":
                raise Conflict("the mission is still running. Close it first.")
        self.changes.save()
        delete_spans(self.store.folder, names)
        delete_missions(self.store, self.policy, names, self.now())
        self.counts["deletions"] += 1
        if self.across:
            self.across.rebuild()
        for name in names:
            self.missions.forget(name)
            self.damaged.pop(name, None)
        self.changes.add(({"type": "mission", "mission": name, "state": "deleted"} for name in names), self.now())
        return list(names)

    def delete_older_than(self, seconds: float) -> list[str | None]:
        """By the times of receipt, which no agent's stamps can move."""
        old = self._up_to_date([row.name for row in self.store.missions() if row.received < self.now() - seconds])
        over = [name for name in old if self.missions.status(name)["state"] != "running"]
        return self.delete(over) if over else []


def forgery_warnings(forged: Counter[str]) -> list[str]:
    return [
        f"{plural(count, 'line')} in the name of {agent} failed the check of identity, and changed nothing"
        for agent, count in sorted(forged.items())
    ]


def _steady_clock(receipts: Iterable[float]) -> Callable[[], float]:
    """The time of day at the start, or the last receipt's if that is later; then a clock that nobody can set."""
    now = time.time()
    # One wrong reading must not put the service's clock ahead for good.
    offset = max([now, *(received for received in receipts if received < now + FURTHEST_AHEAD)]) - time.monotonic()
    return lambda: offset + time.monotonic()
