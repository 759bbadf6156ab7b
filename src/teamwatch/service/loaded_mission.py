"""A mission while it is in the service's memory."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from math import inf
from typing import Any

import msgspec

from teamwatch.evidence.event import PLACES_PER_BOOT
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.summary import starts_summary
from teamwatch.evidence.times import in_seconds
from teamwatch.fabric.wire import Numbers, TierVerdict
from teamwatch.guard.snapshot import CODE
from teamwatch.live import LiveMission, Status
from teamwatch.logs import logger
from teamwatch.policy import Policy
from teamwatch.policy.kinds import reads_links
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident
from teamwatch.service.across import CrossMissionJudge
from teamwatch.service.admission import Feedback
from teamwatch.service.inbox import BlockedAct, Change, FoundIncident
from teamwatch.service.journal import Journal, Refusals, guard_marker
from teamwatch.service.notes import Notes
from teamwatch.service.notifications import notified_in
from teamwatch.service.schedule import TICK, next_deadline
from teamwatch.service.stretches import Stretches
from teamwatch.service.summarising import reach_of
from teamwatch.service.tier_reports import combined, tiers_of
from teamwatch.store import START, Batch, Damage, Deleted, Store, StoreError
from teamwatch.verdict import Verdict
from teamwatch.wording import listing

Notification = Change | FoundIncident | BlockedAct
EXPIRE_EVERY, REPLAY_FACTOR = 1.0, 10
MOST_RUNS_ASKED_FOR = 20
SNAPSHOT_EVERY = 5_000
"""In lines, at the least."""
MOST_READINGS = 5
"""A reading starts again if the part that it has come to expires meanwhile."""
LINGER, LONG_IDLE = 2.0, 600.0
"""How long a mission stays in memory after its last line: if it is over, and if it has only fallen silent."""


def _missing(stream: Stream, expired_before: float) -> list[Numbers]:
    """It is no use asking for lines that could no longer be judged."""
    holes = (hole for hole in stream.lost(MOST_RUNS_ASKED_FOR) if hole.lo >= expired_before)
    places = ((divmod(hole.place, PLACES_PER_BOOT), int(hole.size)) for hole in holes)
    return [(boots + 1, first, first + size - 1) for (boots, first), size in places]


class LoadedMission:
    def __init__(
        self,
        policy: Policy,
        name: str | None,
        store: Store,
        now: float,
        horizon: float = inf,
        across: CrossMissionJudge | None = None,
    ) -> None:
        self._across = across
        self.name, self._policy, self._store, self._horizon = name, policy, store, horizon
        self._reads_links, self._maker = reads_links(policy), f"{CODE} {policy.digest}"
        self.notified = notified_in(store, name)
        self.tier_verdicts: dict[str, TierVerdict] = {}
        self._feedback = store.judgements.feedback([name]).get(name, b"{}")
        self.statuses: dict[str, Status] = {}
        self.is_behind = True
        """Lines have come since the statuses were worked out."""
        self.next_check = -inf
        """When the clock alone may next change something."""
        self.falls_silent = inf
        """When the next of its agents will have been quiet for too long."""
        self.cooldown_until = -inf
        """It is not refreshed before this, so that one busy mission cannot take all the time."""
        self._current_until = inf
        """Until when its `as_of` is fresh enough for a reader."""
        self._notifications: list[Notification] = []
        self.fault = ""
        """A fault of teamwatch's own that stops this mission from being judged. Its evidence is still stored."""
        self.follow_tiers()
        self._replay(now)
        self._note_links()

    def _note_links(self) -> None:
        self._notifications += self.notified.of_links(self.journal.lost, self._catching_up())

    def _catching_up(self) -> set[str]:
        evidence = self.live.evidence
        connected = () if self.journal.has_ended else self.journal.connected(evidence)
        return set(filter(evidence.receipts.is_catching_up, connected))

    def follow_tiers(self) -> bool:
        """Takes in the verdicts of agents and gateways. Returns whether any is new."""
        stored = (msgspec.json.decode(verdict, type=TierVerdict) for verdict in self._store.tier_verdicts(self.name))
        if new := [verdict for verdict in stored if verdict != self.tier_verdicts.get(verdict.agent)]:
            self.tier_verdicts |= {verdict.agent: verdict for verdict in new}
            self._notifications += [change for verdict in new for change in self.notified.of_tier(verdict)]
        return bool(new)

    def _replay(self, now: float, since: float = inf) -> None:
        """From the latest snapshot that is no later than `since`, and that nothing stored after it has outdated."""
        began, told = time.monotonic(), len(self._notifications)
        snapshots = self._store.expiry.snapshots(self.name, self._maker, since) if self._horizon < inf else ()
        for snapshot in chain(snapshots, [None] * MOST_READINGS):
            del self._notifications[told:]
            with suppress(Deleted):
                self._read_from(snapshot, now)
                if snapshot is None or self._judge_again_from() == inf:
                    break
        else:
            raise Deleted
        # No other reading could do better.
        self.live.evidence.lateness.earliest = self._settles_from = inf
        # A backlog comes in many late batches, and should cost one replay.
        self._next_expiry = now + EXPIRE_EVERY + REPLAY_FACTOR * (time.monotonic() - began)

    def _read_from(self, snapshot: Batch | None, now: float) -> None:
        self.live = LiveMission(self._policy, self.name, keeps_lines=self._horizon < inf)
        self.journal, self._notes, self._stretches = Journal(self.name), Notes(), Stretches()
        self._broken: set[str] = set()
        self._settles_from = inf
        """The earliest stamp of any line that may settle an archived doubt."""
        self._refusals, self._last_read = Refusals(self._policy, self.notified.refusals), START
        self.last_used, self._lines_since_snapshot = now, 0
        self.new_snapshot: tuple[Batch, int] | None = None
        """With the stamp before which it is final. It must be stored only once all found so far is announced."""
        self.damage = ""
        """What is wrong with its record, if anything is."""
        if snapshot:
            self._last_read = snapshot.position
            self.take(snapshot)
            self.live.note_horizon()
        for batch in self._unread():
            self.take(batch)
        self.last_used = now
        self.judge()

    def _judge_again_from(self) -> float:
        with self._contained():
            return min(self._settles_from, self.live.judge_again_from())
        return inf

    def _expire(self) -> None:
        """Moves the horizon on, and now and then makes a snapshot of what is left."""
        live, lateness = self.live, self.live.evidence.lateness
        lateness.expired_before = self._store.expiry.expired_before(self.name)
        if not live.expire(self._horizon, at_least=lateness.expired_before):
            return
        self.judge()
        is_due = self._lines_since_snapshot >= max(SNAPSHOT_EVERY, 4 * live.event_count)
        is_contradicted = any(stream.numbering.is_contradicted for stream in live.evidence.streams.values())
        if is_due and not (self.damage or is_contradicted or live.driver.has_private_totals):
            summary, self._lines_since_snapshot = live.summary(), 0
            summary.notes, summary.journal = (
                self._notes.lines,
                self.journal.saved(self._refusals.count, self._refusals.lines),
            )
            line = summary.as_line(self.name, self.last_used)
            self.new_snapshot = Batch(self.last_used, True, [line], position=self._last_read), summary.before

    def save_snapshot(self) -> None:
        """In a transaction."""
        if self.new_snapshot:
            self._store.expiry.add_snapshot(self.name, self._maker, *self.new_snapshot)
        self.new_snapshot = None

    def _unread(self) -> Iterator[Batch]:
        for batch in self._store.batches(self.name, self._last_read, self._note_damage):
            self._last_read = batch.position
            yield batch

    def _note_damage(self, damage: Damage) -> None:
        if not self.damage:
            self.damage, self.is_behind = str(damage), True
            self.live.add([self.journal.damage(damage, self.last_used)], self.last_used)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """Confines a fault to this mission. Otherwise its evidence would stop the service at every start."""
        try:
            yield
        except Exception as error:
            logger().exception("mission %r cannot be judged", self.name)
            self.fault, self.live = (
                f"internal error, so no evidence is judged: {error!r}",
                LiveMission(self._policy, self.name),
            )

    def stream_of(self, agent: str) -> Stream | None:
        return self.live.evidence.streams.get(self._policy.spellings.agent(agent))

    def new_feedback(self) -> bytes | None:
        """What its senders are to be told, if that has changed since the last call."""
        evidence = self.live.evidence
        before = evidence.lateness.expired_before
        missing = {agent: runs for agent, stream in evidence.streams.items() if (runs := _missing(stream, before))}
        roster = sorted(evidence.own_roster) if evidence.own_roster else None
        told, self._feedback = self._feedback, msgspec.json.encode(Feedback(missing, roster))
        return None if self._feedback == told else self._feedback

    def take(self, batch: Batch) -> None:
        """Takes in a batch, which must already be stored."""
        if batch.is_own:
            self.journal.read(batch.lines)
        if batch.is_own or batch.of_guard:
            self._notifications += self._refusals.read(batch)
        if self._horizon < inf:
            self._notes.read(batch)
            self._lines_since_snapshot += len(batch.lines)
        # The hole that a late line fills may have been let go, with only the doubt kept.
        if self.live.has_old_doubts:
            lateness = self.live.evidence.lateness
            if (stamp := reach_of(batch, self._policy, lateness.expired_before).stamp) < lateness.before:
                self._settles_from = min(self._settles_from, stamp)
        with self._contained():
            self.live.add(() if self.fault else batch.lines, batch.received)
        if starts_summary(batch.lines[0]):
            self.live.evidence.lateness.expired_before = self._store.expiry.expired_before(self.name)
        self.is_behind, self.last_used = True, batch.received

    def follow(self) -> bool:
        """Takes in what has been stored since it last read, by anyone. Returns whether there was any."""
        before = self._last_read
        try:
            for batch in self._unread():
                (self._take_own if batch.is_own else self.take)(batch)
        except Deleted:
            self.notified, self.tier_verdicts, self.is_behind = notified_in(self._store, self.name), {}, True
            self.follow_tiers()
            self._replay(self.last_used)
            return True
        return self._last_read != before

    def _take_own(self, batch: Batch) -> None:
        self.take(batch)
        self._note_links()

    def take_incident(self, incident: Incident) -> None:
        """Of a rule of `scope: all`."""
        self._notifications.append(self._found(incident))
        self.is_behind = True

    def _found(self, incident: Incident, since: float | None = None) -> FoundIncident:
        about = self._policy.rules[incident.rule].about
        return FoundIncident(incident, about, self.notified.had_announced(incident), since)

    @property
    def awaits_other_missions(self) -> bool:
        statuses = (self.statuses.get(rule.name) for rule in self._policy.cross_mission_rules)
        return any(status and status.verdict is Verdict.UNKNOWN for status in statuses)

    def judge(self) -> bool:
        """Whether a rule has just been found broken, so that its verdict must not wait."""
        found = []
        with self._contained():
            found = [self._found(one, self._stretches.start_of(one, self.live.driver)) for one in self.live.advance()]
        self._notifications += found
        newly_broken = {one.incident.rule for one in found} - self._broken
        self._broken |= newly_broken
        return bool(newly_broken)

    def refresh(self, now: float, is_journal_current: bool) -> None:
        """Brings the statuses up to date."""
        if (since := self._judge_again_from()) < inf:
            self._replay(now, since)
        reads_links = self._reads_links and not (self.journal.has_ended or self.fault)
        if reads_links and is_journal_current:
            self.live.add(self.journal.heartbeat(now), now)
        is_guarded = bool((acts := self.live.evidence.acts) and not acts.has_ended)
        must_retry = (is_guarded and not self._mark_acts_complete(now)) or (reads_links and not is_journal_current)
        self.judge()
        with self._contained():
            if self._horizon < inf and now >= self._next_expiry and not self.live.is_over:
                self._next_expiry = now + EXPIRE_EVERY
                with suppress(StoreError):
                    self._expire()
            self.statuses = self.live.statuses(now)
        self.statuses, self.is_behind = self.live.statuses(now) if self.fault else self.statuses, False
        if self._across:
            self.statuses = self.statuses | self._across.statuses(self.name, now)
        self._note_links()
        self._notifications += [*self.notified.of_verdicts(self.statuses), *self.notified.of_state(self.state)]
        evidence = self.live.evidence
        heard = [evidence.receipts.links[agent].last for agent in self.journal.connected(evidence)]
        if self.journal.has_ended:
            # No outage is recorded after the end, so those who are silent by now are not waited for.
            heard = [last for last in heard if last + self._policy.silence >= now * MICROSECONDS]
        falls_silent = (min(heard, default=inf) + self._policy.silence + 1) / MICROSECONDS
        self.falls_silent = inf if self.live.is_over else falls_silent
        self.next_check, self._current_until = self.falls_silent, inf
        if (reads_links or is_guarded) and not (self.live.is_over or self.fault):
            self._current_until = deadline = now + TICK
            if not must_retry:
                with self._contained():
                    deadline = next_deadline(self.live.driver, now)
            self.next_check = min(self.falls_silent, deadline)

    def _mark_acts_complete(self, now: float) -> bool:
        """Notes that no act before `now` is still to be stored. False if a guard may be deciding one."""
        with suppress(StoreError):
            if (database := self._store.database).is_idle(database.lock_name(self.name)):
                self.follow()
                self.live.add([guard_marker(self.journal, self._policy, now)], now)
                return True
        return False

    def is_stale(self, now: float, grace: float = 0) -> bool:
        """Whether a reader needs a refresh first, if only to move `as_of` on."""
        return self.is_behind or now >= min(self.next_check, self._current_until + grace)

    def take_notifications(self) -> list[Notification]:
        taken, self._notifications = self._notifications, []
        return taken

    @property
    def state(self) -> str:
        return "closed" if self.journal.closure else "ended" if self.live.is_over else "running"

    @property
    def refresh_due(self) -> float:
        return self.cooldown_until if self.is_behind else max(self.cooldown_until, self.next_check)

    @property
    def unload_due(self) -> float:
        """Never while it has work left, or an agent that may fall silent."""
        if self.falls_silent < inf or self.is_behind or self._notifications:
            return inf
        return self.last_used + (LINGER if self.live.is_over else LONG_IDLE)

    def status(self) -> dict[str, Any]:
        rules = {name: status._asdict() for name, status in self.statuses.items()}
        return {"mission": self.name, "state": self.state, **combined(rules.values()), "rules": rules}

    def report(self, now: float) -> tuple[dict[str, Any], Iterable[str]]:
        """The report and its warnings."""
        report, evidence = self.live.report(now), self.live.evidence
        states = dict.fromkeys(self._catching_up(), "catching_up") | dict.fromkeys(self.journal.lost, "lost")
        links = {
            stream.agent: {
                "state": states.get(stream.agent, "up" if stream.tail else "ended"),
                "last_heard": in_seconds(link.last),
            }
            for stream in evidence.members()
            if (link := evidence.receipts.links.get(stream.agent))
        }
        return report.missions[0].to_dict() | {
            "state": self.state,
            "closed": self.journal.closure,
            "roster": evidence.own_roster and sorted(evidence.own_roster),
            "links": dict(sorted(links.items())),
            "refusal_count": self._refusals.count,
            "refusals": self._refusals.latest,
            "tiers": tiers_of(self.tier_verdicts, self._policy, states),
        }, [*filter(None, [self.fault]), *report.warnings, *self._other_policies()]

    def _other_policies(self) -> list[str]:
        others = sorted(name for name, said in self.tier_verdicts.items() if said.policy != self._policy.digest)
        return (
            [f"these judge their own rules by another policy than the service's: {listing(others)}"] if others else []
        )
