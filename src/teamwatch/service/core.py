"""The service without its network: bodies in, and changes and reports out. One thread at a time may use it."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from heapq import nsmallest
from math import inf
from typing import Any, TypeVar

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.times import in_seconds
from teamwatch.fabric.bodies import Sorter
from teamwatch.fabric.wire import Receipt, Reply, Welcome
from teamwatch.guard.deleting import delete_missions
from teamwatch.hiding import check_names
from teamwatch.policy import Policy, parse_policy
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.privacy.key import hiding_key
from teamwatch.report.model import FORMAT_VERSION
from teamwatch.service.across import CrossMissionJudge, with_rules
from teamwatch.service.admission import Admission, Submission, forged_in
from teamwatch.service.changes import ChangeLog
from teamwatch.service.errors import Conflict, NoSuchMission
from teamwatch.service.inbox import FoundIncident
from teamwatch.service.journal import guard_marker
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.missions import PARTITIONS, Missions
from teamwatch.service.notifications import notified_in
from teamwatch.service.retention import Retention
from teamwatch.service.schedule import TICK
from teamwatch.service.settings import Settings
from teamwatch.service.span_spool import delete_spans
from teamwatch.service.tier_reports import combined
from teamwatch.store import Batch, MissionRow, Store, StoreError
from teamwatch.wording import plural, quote

LEAST_COOLDOWN, COOLDOWN_FACTOR = 0.02, 4
"""Between two refreshes of a mission's statuses: so many seconds, and so many times what the last one took."""
UPKEEP_EVERY, LOOK_ACROSS_EVERY = 10.0, 2.0
LOOKS_A_SECOND = 20
"""At missions whose verdicts wait for others. It delays only the announcement of a change, and no report."""
LEAST_TO_COLLECT = 200
"""The garbage collector is run once this many missions have been evicted."""
FURTHEST_AHEAD = 86400.0
DELIVERIES_KEPT = 7 * 86400.0
ANSWERS_KEPT = 600.0
Result = TypeVar("Result")
SHARED_TICK = 0.05
"""How often it looks for what other replicas have stored."""
_SHARED_POLICY = "policy of the services"


class Core:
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
        self._admission = Admission(store, settings, self.now, self.counts)
        self.deletions = store.counters()["deletions"]
        self.damaged: dict[str | None, str] = {}
        """By mission, the damage that has been met in its record."""
        self.outage = ""
        """While the database cannot be used, why not."""
        self._next_upkeep, self._has_garbage, self._evicted = -inf, False, 0
        self._next_look_across = -inf
        self.across: CrossMissionJudge | None = None
        self.set_policy(policy)

    def now(self) -> float:
        return round(self._clock(), 6)

    @property
    def forged(self) -> Counter[str]:
        return forged_in(self.store)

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
        self.missions, self._has_garbage = Missions(policy, self.store, self._load), True
        if self.across:
            self.across.stop_rebuilding()
        self.across = CrossMissionJudge(policy, self.store) if policy.cross_mission_rules else None
        keep = self.settings.keep
        self._retention = Retention(policy, self.store, keep, self.across, self._announce) if keep < inf else None
        self.missions.set_partitions(self._database.share_of(PARTITIONS))
        self._next_sharing = self.now() + TICK

    def _load(self, name: str | None, now: float) -> LoadedMission:
        horizon = min(self.settings.horizon, self.settings.keep)
        return LoadedMission(self.policy, name, self.store, now, horizon, self.across)

    def admit(self, submissions: Sequence[Submission]) -> list[Reply]:
        """Returns once they are on disk. `step` then judges them. A server does this on another thread."""
        admitted = self._admission.run(self.policy, submissions)
        self.welcome([hello for _, hellos in admitted for hello in hellos])
        return [reply for reply, _ in admitted]

    def welcome(self, hellos: Iterable[tuple[Receipt, str]]) -> None:
        """Answers in each receipt the hello with that nonce."""
        for receipt, nonce in hellos:
            loaded = self.missions.load(receipt.mission, self.now())
            loaded.follow()
            loaded.judge()
            stream, receipt.welcome = (
                loaded.stream_of(receipt.agent),
                Welcome(nonce, 0, private=bool(self.policy.private)),
            )
            if stream := stream if stream and stream.heard else None:
                receipt.welcome.last_time, receipt.welcome.ended = (
                    in_seconds(stream.latest()[1]),
                    stream.numbering.ended,
                )
            with self.store.transaction():
                heard = stream.numbering.last_boot if stream else 0
                receipt.welcome.boot = self.store.boot_for(receipt.mission, receipt.agent, nonce, heard)

    def step(self) -> float:
        """Judges what has come, and notices silence. Returns how many seconds may pass before the next step."""
        try:
            if self.outage or not self._database.is_connected:
                # Another replica may have judged its missions since, so nothing in memory can be trusted.
                self.changes.forget_unsaved()
                self._database.reconnect()
                self._judge_by(*self.numbered_policy)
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
        self.deletions = count
        self.missions.forget_deleted()
        self.damaged = {name: damage for name, damage in self.damaged.items() if name in self.missions}
        if self.across:
            self.across.rebuild()

    def _follow_across(self, now: float) -> None:
        """Announces the incidents of rules of `scope: all`, and looks again at missions that wait for others."""
        if not (across := self.across):
            return
        across.advance(now)
        for name, incident in across.take_incidents():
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
        if now >= loaded.unload_due and self._unload(loaded):
            self._has_garbage = True
        else:
            missions.schedule.add(name, min(loaded.refresh_due, max(loaded.unload_due, now + TICK)))

    def _unload(self, loaded: LoadedMission) -> bool:
        """False if the store cannot take its notifications or its report, or has more for it."""
        # Or the saved report would take the service's own idle stream for one that has fallen silent.
        if loaded.is_stale(self.now()):
            self._refresh(loaded)
        self.changes.add_from(loaded, self.now())
        if self.changes.save():
            with suppress(StoreError):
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
        loaded.judge()
        now, is_journal_current = self.now(), False
        # If the disk is full, the service's own stream does not advance, and rules that read it wait.
        with suppress(StoreError):
            # What was received before now must be read before anyone is taken for silent.
            if loaded.follow():
                loaded.judge()
            if self._due_lines(loaded, now):
                self._record(
                    loaded, lambda at: self._due_lines(loaded, at) if self.store.has_mission(loaded.name) else []
                )
                now = self.now()
            is_journal_current = True
        loaded.refresh(now, is_journal_current)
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
            if self._has_garbage:
                # A mission's parts refer to one another, so only the collector frees them.
                self._has_garbage = False
                gc.collect()

    def _rows(self, names: Sequence[str | None] | None) -> list[MissionRow]:
        """Of these missions or all, once all that has been stored is taken in."""
        self._follow_record(self.now())
        if names is None:
            return list(self.missions.rows().values())
        rows = {name: self.store.judgements.row(name) for name in names}
        for name in (name for name, row in rows.items() if row is None):
            raise NoSuchMission(name)
        return list(filter(None, map(rows.get, names)))

    def _is_stored(self, row: MissionRow, is_named: bool) -> bool:
        """Whether what is stored will do. Its `as_of` may be old, so a running mission that is named is read again."""
        missions = self.missions
        is_due = row.due is not None and row.due <= self.now()
        if row.name in missions.loaded or row.name in missions.unjudged or is_due or not missions.is_current(row):
            return False
        return not is_named or missions.stored_status(row, inf, self.now())["state"] != "running"

    def _judged(self, name: str | None, read: Callable[[LoadedMission], Result], grace: float = 0) -> Result:
        """Reads the mission in memory, brought up to date."""
        was_loaded = name in self.missions.loaded
        loaded = self.missions.load(name, self.now())
        if loaded.is_stale(self.now(), grace):
            self._refresh(loaded)
        result = read(loaded)
        if self.missions.owns(name):
            self.changes.add_from(loaded, self.now())
            if not was_loaded and loaded.live.is_over:
                self._unload(loaded)
            self._evict()
        return result

    def _statuses(
        self, names: Sequence[str | None] | None, grace: float, revision: float = inf
    ) -> list[dict[str, Any]]:
        """A list of all does not judge the other replicas' missions again. A name does."""
        is_named = grace < inf and names is not None
        return [
            self.missions.stored_status(row, revision, self.now())
            if (names is None and not self.missions.owns(row.name)) or self._is_stored(row, is_named)
            else self._judged(row.name, LoadedMission.status, grace)
            for row in self._rows(names)
        ]

    def status(
        self, names: Sequence[str | None] | None = None, grace: float = 0, revision: float = inf
    ) -> dict[str, Any]:
        """`grace` is how many seconds more an idle mission's `as_of` may lag.

        Another replica's mission is `unknown` unless that has judged it up to this `revision` of the record.
        """
        missions = self._statuses(names, grace, revision)
        if self.across:
            # A mission's own lines are not all that can change these, so they are never taken from a saved status.
            for number, mission in enumerate(missions):
                statuses = self.across.statuses(mission["mission"], self.now())
                missions[number] = with_rules(self.policy, mission, {r: one._asdict() for r, one in statuses.items()})
        return self._heading(missions or [self._before_any()[0]]) | {"missions": missions}

    def recent(self, name: str | None, rule: str) -> dict[str, object] | None:
        """See `LiveMission.recent`. Only a mission in memory has any."""
        loaded = self.missions.in_memory(name)
        if not loaded or loaded.fault or rule not in loaded.live.driver.tables:
            return None
        return loaded.live.recent(self.now(), rule)

    def report(self, names: Sequence[str | None] | None = None) -> dict[str, Any]:
        rows = self._rows(names)
        parts = [self._report_on(row, names is not None) for row in rows] or [self._before_any()]
        missions = [mission for mission, _ in parts]
        if self.across:
            for number, row in enumerate(rows):
                missions[number] = with_rules(self.policy, missions[number], self.across.reports(row.name, self.now()))
        warnings = list(dict.fromkeys(warning for _, warnings in parts for warning in warnings))
        warnings += forgery_warnings(forged := self.forged)
        return self._heading(missions) | {
            "missions": missions,
            "failed_signatures": dict(forged),
            "warnings": warnings,
        }

    def _report_on(self, row: MissionRow, is_named: bool) -> tuple[dict[str, Any], Iterable[str]]:
        if self._is_stored(row, is_named) and (kept := self.missions.kept_report(row.name)):
            return kept
        return self._judged(row.name, lambda loaded: loaded.report(self.now()))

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
        loaded = self.missions.load(name, self.now())

        def lines_at(now: float) -> list[bytes]:
            roster = loaded.live.evidence.own_roster
            if loaded.journal.has_ended:
                raise Conflict("the mission is over.")
            if opens and roster is not None and not roster.issuperset(agents):
                raise Conflict("the mission is open already, with another roster. Members are added by joining.")
            if not opens and roster is None:
                raise Conflict("the mission has the policy's roster. To give it its own, open it with all its members.")
            return [loaded.journal.line("@roster", now, agents=list(agents))]

        try:
            self._record(loaded, lines_at)
        except StoreError:
            if not self.store.has_mission(name):
                self.missions.forget(name)
            raise

    def close(self, name: str | None, reason: str) -> None:
        if self._statuses([name], inf)[0]["state"] != "running":
            return
        loaded = self.missions.load(name, self.now())

        def lines_at(now: float) -> list[bytes]:
            ending = (
                [guard_marker(loaded.journal, self.policy, now, has_ended=True)] if loaded.live.evidence.acts else []
            )
            return [loaded.journal.line("@closed", now, reason=reason), *ending] if loaded.state == "running" else []

        self._record(loaded, lines_at)

    def delete(self, names: Sequence[str | None], idle_since: float = inf) -> list[str | None]:
        if any(status["state"] == "running" for status in self._statuses(names, inf)):
            raise Conflict("the mission is still running. Close it first.")
        self.changes.save()
        if self.across:
            self.across.stop_rebuilding()  # Freeing the space would wait for it.
        delete_spans(self.store.address, names)
        self._note_deleted(names := delete_missions(self.store, self.policy, names, self.now(), idle_since))
        self._follow_deletions(self.store.counters()["deletions"])
        return names

    def _note_deleted(self, names: Sequence[str | None]) -> None:
        for name in names:
            self.missions.forget(name)
        self.changes.add(({"type": "mission", "mission": name, "state": "deleted"} for name in names), self.now())

    def delete_older_than(self, seconds: float) -> list[str | None]:
        """By the times of receipt, which no agent's stamps can move."""
        cutoff = self.now() - seconds
        old = [row.name for row in self.store.missions() if row.received < cutoff]
        over = [status["mission"] for status in self._statuses(old, inf) if status["state"] != "running"]
        return self.delete(over, cutoff) if over else []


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
