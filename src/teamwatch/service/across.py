"""Judges the rules of `scope: all` in the service. It reads every mission's lines from the store as they come."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from math import inf
from typing import Any

from teamwatch.engine.across import CrossMissionDriver
from teamwatch.engine.scan import Findings
from teamwatch.engine.watermark import Span
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import JsonLines, Missing, Record
from teamwatch.evidence.remains import CAME_LATE, anything_before, widened
from teamwatch.evidence.summary import Summary
from teamwatch.evidence.times import EARLIEST_FLOAT
from teamwatch.evidence.values import Flaw
from teamwatch.guard.cross_mission import complete_until
from teamwatch.guard.ledger import Line
from teamwatch.guard.whole_record import remains_of
from teamwatch.live import Status, on_the_wire, status_of
from teamwatch.logs import logger
from teamwatch.policy import Policy
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident
from teamwatch.report.assemble import rule_reports
from teamwatch.report.incidents import as_incident
from teamwatch.service.schedule import TICK
from teamwatch.service.summarising import reach_of
from teamwatch.service.tier_reports import combined
from teamwatch.store import Batch, Damage, Deleted, Disconnected, Store, StoreError, Unverified
from teamwatch.store.database import ALL_MISSIONS_LOCK

LEAST_TO_REBUILD, LINES_A_STEP, LOOK_EVERY = 2_000, 400, 10.0


class _Reading:
    """All missions that are not dormant, and what is kept of the others, up to some batch."""

    def __init__(self, policy: Policy) -> None:
        self.intake = Intake(policy, assume_complete=False, in_order=False)
        assert self.intake.across
        self.missions, self.driver = self.intake.across, CrossMissionDriver(self.intake.across, announces=True)
        self.missions.vouch_for_acts(0)
        self.last_batch = self.line_count = self.first_count = self.deletions = 0
        self.incidents: list[tuple[str | None, Incident]] = []
        self.came_late: Line | None = None
        """As a `@dropped` line, until it has been stored."""
        self.lag = inf

    def read_all(self, store: Store) -> Generator[None, None, None]:
        """As of one moment, since an event moves to those that are kept when it expires. It pauses now and then."""
        with store.database.transaction(writes=False):
            self.last_batch = store.highest_batch
            try:
                deletions = store.shared.deletions()
                self.deletions, self.lag = deletions.count, deletions.lag or inf
                for line in remains_of(store):
                    self.intake.add(Record("", 0, line))
                    yield from self._pause(1)
            except Damage as lost:
                self.missions.add_dropped(anything_before(store.database.now()) | {"cause": lost.what})
            # In the order of their times, each mission's events change little of what has been judged before.
            received = {row.name: row.received for row in store.missions()}
            for name in sorted(store.mission_names(dormant=False), key=lambda name: received.get(name, 0)):
                yield from self.read_mission(store, name)
        self.first_count = self.line_count

    def read_mission(self, store: Store, name: str | None) -> Iterator[None]:
        damage: list[Damage] = []
        for batch in store.batches(name, on_damage=damage.append):
            if batch.position.batch > self.last_batch:
                break
            self.add(name, batch)
            for _ in self._pause(len(batch.lines)):
                self.settle([name])
                yield
        if damage:
            self.intake.add(Missing("", 0, name, f"the record is damaged: {damage[0].what}"))
        self.settle([name] if name in self.intake.missions else ())

    def _pause(self, lines: int) -> Iterator[None]:
        self.line_count += lines
        if self.line_count % LINES_A_STEP < lines:
            yield

    def add(self, name: str | None, batch: Batch) -> None:
        intake = self.intake
        intake.received = round(batch.received * MICROSECONDS)
        intake.mission(name)
        intake.add(JsonLines("", 1, b"\n".join(batch.lines).decode(errors="replace").split("\n")))
        if self.lag < inf:
            stamp = reach_of(batch, intake.policy, kinds=self.missions.reduction.fields.keys()).stamp
            if stamp - intake.policy.skew < (batch.received - self.lag) * MICROSECONDS:
                self._note_late(max(stamp / MICROSECONDS, EARLIEST_FLOAT + 1), batch.received)

    def _note_late(self, stamp: float, received: float) -> None:
        since, until = (time / MICROSECONDS for time in self.missions.came_late or (inf, -inf))
        if stamp < since or received > until + 1e-6:
            self.came_late = {"act": CAME_LATE, "since": min(stamp, since), "until": max(received, until), "but": []}
            self.missions.add_dropped(self.came_late)

    def settle(self, names: Iterable[str | None]) -> None:
        for name in names:
            (mission := self.intake.mission(name)).is_live = True
            mission.settle()

    def judge(self) -> None:
        breaches = self.driver.apply()
        self.incidents += [(breach.trigger.mission, as_incident(breach, self.driver.index)) for breach in breaches]


class CrossMissionJudge:
    def __init__(self, policy: Policy, store: Store) -> None:
        self._policy, self._store = on_the_wire(policy), store
        self._fault: Flaw | None = None
        self.has_news = False
        """Lines have come since the caller last cleared this."""
        self._next: Generator[None, None, None] | None = None
        self._next_look = -inf
        self._reading = _Reading(self._policy)
        self.rebuild()

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """No evidence must stop the service, at this start and every later one."""
        try:
            yield
        except Disconnected:
            self._is_interrupted = True
            raise
        except Exception as error:
            logger().exception("the rules of `scope: all` cannot be judged")
            self._fault = Flaw(None, f"internal error, so no evidence is judged: {error!r}")

    def take_incidents(self) -> list[tuple[str | None, Incident]]:
        """Those that are yet to be announced, each with its mission. After a rebuild, the old ones come again."""
        incidents, self._reading.incidents = self._reading.incidents, []
        return incidents

    def resume(self, unannounced: list[tuple[str | None, Incident]]) -> None:
        """After the connection was lost. What it has read still holds, unless that happened while it was reading."""
        self.stop_rebuilding()
        self._reading.incidents[:0] = unannounced
        if self._is_interrupted or self._fault:
            self.rebuild()

    def rebuild(self) -> None:
        """Deleting a mission needs it, since what stays of that mission is then less than was read."""
        self._fault, self._is_interrupted = None, False
        with self._contained():
            self._read_all()

    def _read_all(self) -> None:
        self.stop_rebuilding()
        self._start_from(_Reading(self._policy))
        deque(self._reading.read_all(self._store), maxlen=0)

    def _start_from(self, reading: _Reading) -> None:
        reading.incidents[:0] = self._reading.incidents
        self._reading, self._spans, self._judged_at = reading, dict[str, Span | None](), -inf

    @property
    def is_rebuilding(self) -> bool:
        return self._next is not None

    def stop_rebuilding(self) -> None:
        if self._next:
            self._next.close()
        self._next = None

    def let_go_of_expired(self, now: float) -> None:
        """It holds whatever it has read. So once enough has expired it reads all again, a little at each call."""
        reading = self._reading
        if self._next is None and now >= self._next_look and not self._fault:
            self._next_look, deletions = now + LOOK_EVERY, self._store.shared.deletions()
            reading.lag, has_grown = (
                deletions.lag or inf,
                reading.line_count > 1.5 * reading.first_count + LEAST_TO_REBUILD,
            )
            self._next = self._read_again() if has_grown and deletions.count != reading.deletions else None
        steps, self._next = self._next, None
        # If the store fails, the reading that it has goes on serving.
        with self._contained(), suppress(StoreError):
            for _ in islice(steps or (), 1):
                self._next = steps

    def _read_again(self) -> Generator[None, None, None]:
        reading = _Reading(self._policy)
        with closing(Store(self._store.address, may_write=False)) as store, closing(reading.read_all(store)) as steps:
            for _ in steps:
                reading.judge()
                yield
        self._start_from(reading)

    def advance(self, now: float) -> None:
        """Takes in what has been stored, and judges it."""
        with self._contained():
            is_due = self._store.highest_batch != self._reading.last_batch or now >= self._judged_at + TICK
            if is_due and not self._fault:
                self._advance(now)

    def _advance(self, now: float) -> None:
        are_acts_stored, before = self._store.database.is_idle(ALL_MISSIONS_LOCK), self._reading.last_batch
        try:
            self._follow()
        except (Unverified, Deleted):
            self._read_all()
        reading = self._reading
        if are_acts_stored:
            reading.missions.vouch_for_acts(complete_until(self._policy, now))
        reading.judge()
        self._spans, self._judged_at, self.has_news = {}, now, self.has_news or reading.last_batch != before
        if late := reading.came_late:
            # It must outlast the late lines themselves, which will expire.
            with suppress(StoreError), self._store.transaction():
                deletions = self._store.shared.deletions()
                deletions.dropped[CAME_LATE] = widened(deletions.dropped.get(CAME_LATE), late)
                self._store.shared.set_deletions(deletions)
                reading.came_late = None

    def _follow(self) -> None:
        reading, touched = self._reading, dict[str | None, None]()
        for new in self._store.batches_after(reading.last_batch):
            if new.is_first and new.mission in reading.intake.missions:
                reading.settle([new.mission])
                if not reading.missions.retire(new.mission):
                    raise Deleted
                del reading.intake.missions[new.mission]
            elif not new.is_first:
                self._wake(new.mission)
            reading.last_batch, touched[new.mission] = new.number, None
            reading.add(new.mission, Batch(new.received, new.is_own, new.lines, new.of_guard))
            reading.line_count += len(new.lines)
        reading.settle(touched)

    def _wake(self, name: str | None) -> None:
        """Reads the summary of a mission that was dormant."""
        if name not in self._reading.intake.missions:
            deque(self._reading.read_mission(self._store, name), maxlen=0)

    def archive(self, name: str | None, earlier: Summary | None, summary: Summary, now: float) -> bool:
        """See `CrossMissionDriver.archive`. False if the triggers cannot be judged for good yet."""
        self.advance(now)
        reading = self._reading
        if self._fault or not reading.missions.has_acts_until(summary.before + self._policy.skew):
            return False
        reading.lag = min(reading.lag, now - summary.before / MICROSECONDS)
        self._wake(name)
        reading.judge()
        reading.driver.archive(name, earlier, summary)
        return True

    def _findings(self, name: str | None, now: float) -> dict[str, Findings]:
        self.advance(now)
        with self._contained():
            if not self._fault:
                self._wake(name)
                intake, driver = self._reading.intake, self._reading.driver
                self._spans = self._spans or driver.spans(round(now * MICROSECONDS))
                mission = (intake if name in intake.missions else Intake(self._policy, False, False, False)).mission(
                    name
                )
                return driver.findings([mission], self._spans)[0]
        return {rule.name: Findings(undecided=1, reasons=[self._fault]) for rule in self._policy.cross_mission_rules}

    def statuses(self, name: str | None, now: float) -> dict[str, Status]:
        stamp, findings = round(now * MICROSECONDS), self._findings(name, now)
        return {rule: status_of(found, self._reading.missions, stamp) for rule, found in findings.items()}

    def reports(self, name: str | None, now: float) -> dict[str, dict[str, Any]]:
        reports = rule_reports(self._findings(name, now), self._reading.driver, round(now * MICROSECONDS))
        return {rule: one.to_dict() for rule, one in reports.items()}


def with_rules(policy: Policy, mission: dict[str, Any], more: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A mission's status or report, with these rules' entries in place of any that it had."""
    rules = mission["rules"] | more
    return mission | combined(rules.values()) | {"rules": {name: rules[name] for name in policy.rules if name in rules}}
