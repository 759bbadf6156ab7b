"""`--keep`: deletes the missions that are over, and replaces the old lines of the others by a summary.

A mission's batches expire by their times of receipt, which no agent can move. The work is done a little at a time,
between the service's other steps, and each transaction checks that nothing has come which it should have known of.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from math import inf

import msgspec

from teamwatch.engine.summary import fingerprints_for
from teamwatch.evidence.remains import token_of
from teamwatch.evidence.summary import Summary, or_earliest
from teamwatch.guard.deleting import NeededFrom, Remains, needed_from, remains_of_mission, set_aside
from teamwatch.live import LiveMission, on_the_wire
from teamwatch.logs import logger
from teamwatch.policy import Policy
from teamwatch.policy.kinds import kinds_read
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.service.across import CrossMissionJudge
from teamwatch.service.notes import Notes
from teamwatch.service.summarising import LEAST_LINES, Expired, Reach, Summariser, reach_of
from teamwatch.store import START, Batch, Damage, Deleted, MissionRow, Position, Store, StoreError
from teamwatch.store.shared import Deletions

LOOK_EVERY = 10.0
STEPS_IN_KEEP = 8
"""A running mission's lines expire in steps, so some are kept for up to 1/8 longer."""
WORK_A_STEP, COST_OF_MISSION, SCANNED_FOR_ONE = 400, 100, 4
"""In lines judged. Looking only at a line's stamp costs a fraction of that."""
MOST_DUE = 200
Work = Generator[int, None, None]


@dataclass
class _Plan:
    """From a first reading of a mission's record."""

    stops: dict[int, Reach]
    """The batches at which a summary may be made, each with how far back the lines after it go."""
    last: Position
    """The last batch that may expire."""
    end: Position
    next_receipt: float | None
    """That of the batch after `last`."""


class Retention:
    def __init__(
        self,
        policy: Policy,
        store: Store,
        keep: float,
        across: CrossMissionJudge | None,
        announce: Callable[[str | None, bool], bool],
    ) -> None:
        """`announce(name, is_idle)` is true if the mission is in memory, and all that it has found is now stored."""
        self._policy, self._store, self._keep, self._across = on_the_wire(policy), store, keep, across
        self._announce, self._stride = announce, keep / STEPS_IN_KEEP
        self._revision = store.counters()["revision"]
        self._work: Work | None = None
        self._now = self._cutoff = self._next_look = -inf
        self._needed: tuple[float, NeededFrom] = -inf, {}
        self._has_freed = self._may_drop_kept = False
        self._deleted: list[str | None] = []
        judges = LiveMission(policy, None).driver.judges
        windows = [call.back for judge in judges for call in judge.calls.values() if call.back < inf]
        ahead = max((judge.longest_ahead for judge in judges), default=0)
        self._longest = max([0, *windows]) + ahead + 4 * policy.skew
        """For how long after its stamp an event may be kept for the sake of a window."""

    @property
    def is_busy(self) -> bool:
        return self._work is not None

    def step(self, now: float) -> list[str | None]:
        """Does a few milliseconds of what is due. Returns the missions that it has deleted."""
        if self._work is None and now >= self._next_look:
            self._next_look = now + LOOK_EVERY
            self._work = self._all_due() if self._store.database.claim("expiry") else None
        self._now, self._cutoff, done = now, now - self._keep, 0
        work, self._work = self._work, None
        for cost in work or ():
            if (done := done + cost) >= WORK_A_STEP:
                self._work = work
                break
        deleted, self._deleted = self._deleted, []
        return deleted

    def _all_due(self) -> Work:
        while names := self._store.expiry.due(self._cutoff, MOST_DUE):
            for name in names:
                yield from self._contained(name)
                yield COST_OF_MISSION
        while self._store.expiry.drop_changes(self._cutoff):
            yield WORK_A_STEP
        # A reader keeps the write-ahead file from being freed, and the judge of all missions may be one.
        if self._has_freed and not (self._across and self._across.is_rebuilding):
            self._has_freed = False
            self._store.database.reclaim(waits=False)

    def _contained(self, name: str | None) -> Work:
        """One mission that cannot expire must not hold up the others. Its evidence stays."""
        try:
            yield from self._review(name)
        except (Damage, Deleted):
            self._look_again(name, self._stride)
        except StoreError:
            raise
        except Exception:
            logger().exception("mission %r cannot be expired", name)
            self._look_again(name, self._stride)

    def _look_again(self, name: str | None, after: float) -> None:
        self._store.expiry.set_review(name, self._cutoff + after)

    def _review(self, name: str | None) -> Work:
        expiry = self._store.expiry
        if (row := self._store.judgements.row(name)) is None:
            return
        first, is_idle = expiry.first_receipt(name), row.received < self._cutoff
        if not is_idle and (first is None or first + self._stride >= self._cutoff):
            expiry.set_review(name, row.received if first is None else min(row.received, first + self._stride))
            return
        is_announced = self._announce(name, is_idle)
        row, longest = self._store.judgements.row(name) or row, self._longest / MICROSECONDS + 1
        if not (is_announced or self._is_announced(row)):
            self._look_again(name, LOOK_EVERY)
        elif row.received < self._cutoff and _is_over(row) and not expiry.has_unresolved_alerts(name):
            self._delete(row, remains_of_mission(self._store, self._policy, name, self._needed_from(), self._now))
        elif is_idle and longest <= self._stride and row.received + longest >= self._cutoff:
            expiry.set_review(name, row.received + longest)  # Then one summary will do.
        else:
            yield from self._summarise(row)

    def _is_announced(self, row: MissionRow) -> bool:
        """Whether its old lines have been judged. Guards may have stored them while no service ran."""
        is_idle = row.received < self._cutoff
        judged_to = row.revision if is_idle else min(row.revision, self._revision)
        return row.policy_hash == self._policy.digest and row.status is not None and row.judged >= judged_to

    def _needed_from(self) -> NeededFrom:
        if self._now >= self._needed[0]:
            earliest = self._store.shared.earliest_trigger(but=()) if self._across else None
            # A trigger may be stamped somewhat before its receipt. One mission that is stuck must not keep everything.
            earliest = max(min(earliest or inf, self._cutoff) - self._stride, self._cutoff - 2 * self._keep)
            self._needed, self._may_drop_kept = (self._now + self._stride, needed_from(self._policy, earliest)), True
        return self._needed[1]

    def _is_unchanged(self, row: MissionRow) -> bool:
        """In a transaction."""
        now, database = self._store.judgements.row(row.name), self._store.database
        return now is not None and now.revision == row.revision and database.is_idle(database.lock_name(row.name))

    def _delete(self, row: MissionRow, remains: Remains) -> None:
        with self._store.transaction():
            if not self._is_unchanged(row) or self._store.expiry.has_unresolved_alerts(row.name):
                self._look_again(row.name, LOOK_EVERY)
                return
            self._store.delete([row.name], lambda deletions: self._set_aside(remains, deletions), is_expiry=True)
        self._has_freed = True
        self._deleted.append(row.name)

    def _set_aside(self, remains: Remains, deletions: Deletions) -> None:
        set_aside(self._store, [remains], self._needed[1] if self._may_drop_kept else None, deletions)
        deletions.lag = min(deletions.lag or inf, self._keep)
        self._may_drop_kept = False

    def _plan(self, name: str | None) -> Generator[int, None, _Plan]:
        since, notes = self._store.expiry.expired_before(name), Notes()
        last, end, next_receipt, count = START, START, None, 0
        pieces: list[tuple[int, Reach]] = [(0, Reach())]
        """Runs of batches, each with its last number."""
        for batch in self._store.batches(name):
            if next_receipt is None:
                notes.read(batch)
                # A request for approval that can still be answered or used must stay, with all that follows.
                if batch.received >= self._cutoff or notes.open_until > self._now:
                    next_receipt, count = batch.received, LEAST_LINES
                else:
                    last = batch.position
            reach, end = reach_of(batch, self._policy, since), batch.position
            if count >= LEAST_LINES:
                pieces.append((end.batch, reach))
                count = 0
            else:
                pieces[-1] = end.batch, pieces[-1][1].joined(reach)
            count += len(batch.lines) if next_receipt is None else 0
            yield 1 + len(batch.lines) // SCANNED_FOR_ONE
        stops, later = {}, Reach()
        for number, reach in reversed(pieces):
            stops[number], later = later, later.joined(reach)
        return _Plan(stops, last, end, next_receipt)

    def _summarise(self, row: MissionRow) -> Work:
        name, cutoff = row.name, self._cutoff
        plan = yield from self._plan(name)
        wanted = kinds_read(self._policy.cross_mission_rules)
        summariser, first = Summariser(self._policy, name, self._keep, wanted), self._store.expiry.first_receipt(name)
        may_wait = first is not None and first > cutoff - self._keep
        for batch in self._store.batches(name) if plan.last != START else ():
            yield from summariser.take(batch)
            is_last = batch.position == plan.last
            if is_last or (batch.position.batch in plan.stops and summariser.is_due):
                is_idle = is_last and plan.next_receipt is None and row.received < cutoff
                before = summariser.final_before(plan.stops[batch.position.batch], cutoff, is_idle, may_wait)
                if before is not None:
                    expired = summariser.expire(before, self._now)
                    yield len(expired.events) // SCANNED_FOR_ONE
                    if not self._store_summary(row, summariser, expired, batch, plan, is_idle):
                        self._look_again(name, LOOK_EVERY)
                        return
                    if is_idle:
                        return
            if is_last:
                break
        self._store.expiry.set_review(
            name, min(max(row.received, self._cutoff + LOOK_EVERY), self._cutoff + self._stride)
        )

    def _store_summary(
        self, row: MissionRow, summariser: Summariser, expired: Expired, last: Batch, plan: _Plan, is_idle: bool
    ) -> bool:
        """False if something has come meanwhile that the summary should have waited for."""
        name, store, summary, evidence = row.name, self._store, expired.summary, summariser.live.evidence
        if self._across and not self._across.archive(name, expired.previous, summary, self._now):
            return False
        remains = Remains(self._policy, token_of(name), self._needed_from(), self._now)
        remains.add_events(expired.events, expired.lines.__getitem__)
        remains.add_holes(evidence, expired.holes)
        shrinks_in = self._shrinks_in(summariser, summary) if is_idle else self._stride
        if is_done := shrinks_in is None and row.due is None and not store.expiry.has_unresolved_alerts(name):
            remains.add_holes(evidence, evidence.holes())
            if _holds_nothing(summary) and evidence.is_all_guarded:
                self._delete(row, remains)
                return True
        line = summary.as_line(name, self._now)
        with store.transaction():
            if not (self._is_unchanged(row) if is_idle else self._is_still_final(name, summary, plan)):
                return False
            deletions = store.shared.deletions()
            deletions.count += 1
            self._set_aside(remains, deletions)
            store.shared.set_deletions(deletions)
            store.expiry.replace_batches(name, last, line, summary.before)
            requests, summariser.notes.requests = summariser.notes.requests, []
            store.expiry.drop_blocked(name, inf if is_idle else summariser.last_blocked, requests)
            store.expiry.drop_resolved(name, self._archived(summary))
            if is_done and not store.expiry.has_unresolved_alerts(name):
                store.expiry.make_dormant(name)
            elif is_idle:
                self._look_again(name, shrinks_in or self._stride)
        self._has_freed = True
        return True

    def _is_still_final(self, name: str | None, summary: Summary, plan: _Plan) -> bool:
        """In a transaction: whether the batches that have come since the plan leave the expired evidence alone."""
        since, floor = self._store.expiry.expired_before(name), summary.acts and summary.acts.base
        for batch in self._store.batches(name, plan.end):
            reach, plan.end = reach_of(batch, self._policy, since), batch.position
            plan.stops = {number: later.joined(reach) for number, later in plan.stops.items()}
            if reach.stamp < summary.before or (floor and reach.act <= floor.seq):
                return False
        return True

    def _shrinks_in(self, summariser: Summariser, summary: Summary) -> float | None:
        """For an idle mission: in how many seconds to look again. None if it can lie dormant as it is."""
        driver, evidence = summariser.live.driver, summariser.live.evidence
        if summariser.may_shrink and (in_reach := driver.index.events(since=summary.before - self._longest)):
            return max(LOOK_EVERY, float(in_reach[-1].hi + self._longest - summary.before) / MICROSECONDS + 1)
        # Rules of `scope: all` read no dormant mission, so it must have nothing more for them.
        read = kinds_read(self._policy.cross_mission_rules)
        holes = (hole for hole in evidence.holes() if hole.hi >= summary.before and not hole.writer)
        is_read = any(evidence.may_hold(hole, kind) for hole in holes for kind in read)
        has_events = any(event.kind in read for event in driver.index.events(since=summary.before))
        return self._keep if is_read or has_events or summariser.notes.holds_reservations else None

    def _archived(self, summary: Summary) -> Callable[[str], float]:
        names = fingerprints_for(self._policy, summary)

        def archived(name: str) -> float:
            rule = self._policy.rules.get(name)
            saved = summary.rules.get(names.of_rule(rule)) if rule else None
            # No rule of that name will ever judge the triggers that have expired.
            return (or_earliest(saved.until) if saved else -inf if rule else summary.before) / MICROSECONDS

        return archived


def _is_over(row: MissionRow) -> bool:
    return bool(msgspec.json.decode(row.status or b"{}").get("state", "running") != "running")


def _holds_nothing(summary: Summary) -> bool:
    """Whether a guarded mission that began afresh under its name would be judged just as one that went on from it."""
    has_lines = summary.old or summary.recent or summary.crossings or summary.notes or summary.late
    has_state = (
        summary.roster
        or summary.is_closed
        or any(one.base or one.flags or one.holes for one in summary.streams.values())
    )
    has_totals = any(one.totals or one.lacks for one in summary.lookups.values())
    has_findings = any(one.breach_count or one.doubts or one.waits for one in summary.rules.values())
    return not (has_lines or has_state or has_totals or has_findings)
