"""Judges the rules of `scope: all` in the service. It reads every mission's lines from the store as they come."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

from teamwatch.engine.across import CrossMissionDriver
from teamwatch.engine.scan import Findings
from teamwatch.engine.watermark import Span
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import JsonLines, Missing, Record
from teamwatch.evidence.remains import anything_before
from teamwatch.evidence.values import Flaw
from teamwatch.guard.cross_mission import complete_until
from teamwatch.guard.whole_record import remains_of
from teamwatch.live import Status, on_the_wire, status_of
from teamwatch.logs import logger
from teamwatch.policy import Policy
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident
from teamwatch.report.assemble import rule_reports
from teamwatch.report.incidents import as_incident
from teamwatch.service.schedule import TICK
from teamwatch.service.tier_reports import combined
from teamwatch.store import Damage, Store, Unverified
from teamwatch.store.database import ALL_MISSIONS_LOCK


class CrossMissionJudge:
    def __init__(self, policy: Policy, store: Store) -> None:
        self._policy, self._store = on_the_wire(policy), store
        self.incidents: list[tuple[str | None, Incident]] = []
        """Those that are yet to be announced, each with its mission. After a rebuild, the old ones come again."""
        self._fault: Flaw | None = None
        self.has_news = False
        """Lines have come since the caller last cleared this."""
        self.rebuild_time = 0.0
        self.rebuild()

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """No evidence must stop the service, at this start and every later one."""
        try:
            yield
        except Exception as error:
            logger().exception("the rules of `scope: all` cannot be judged")
            self._fault = Flaw(None, f"internal error, so no evidence is judged: {error!r}")

    def rebuild(self) -> None:
        """Deleting a mission needs it, since what stays of that mission is then less than was read."""
        self._fault = None
        with self._contained():
            self._read_all()

    def _read_all(self) -> None:
        began, store = time.monotonic(), self._store
        self._intake = intake = Intake(self._policy, assume_complete=False, in_order=False)
        assert intake.across
        self._missions, self._driver = intake.across, CrossMissionDriver(intake.across, announces=True)
        self._missions.vouch_for_acts(0)
        self._read, self._spans, self._judged_at = store.highest_batch, dict[str, Span | None](), -inf
        for name in store.mission_names():
            damage: list[Damage] = []
            for batch in store.batches(name, on_damage=damage.append):
                if batch.position.batch <= self._read:
                    self._add(name, batch.lines, batch.received)
            if damage:
                intake.add(Missing("", 0, name, f"the record is damaged: {damage[0].what}"))
            self._settle([name])
        try:
            for line in list(remains_of(store)):
                intake.add(Record("", 0, line))
        except Damage as lost:
            self._missions.add_dropped(anything_before(time.time()) | {"cause": lost.what})
        self.rebuild_time = time.monotonic() - began

    def _add(self, name: str | None, lines: list[bytes], received: float) -> None:
        self._intake.received = round(received * MICROSECONDS)
        self._intake.mission(name)
        self._intake.add(JsonLines("", 1, b"\n".join(lines).decode(errors="replace").split("\n")))

    def _settle(self, names: Iterable[str | None]) -> None:
        for name in names:
            (mission := self._intake.mission(name)).is_live = True
            mission.settle()

    def advance(self, now: float) -> None:
        """Takes in what has been stored, and judges it."""
        with self._contained():
            if not self._fault and (self._store.highest_batch != self._read or now >= self._judged_at + TICK):
                self._advance(now)

    def _advance(self, now: float) -> None:
        are_acts_stored, touched = self._store.database.is_idle(ALL_MISSIONS_LOCK), dict[str | None, None]()
        try:
            for batch in self._store.batches_after(self._read):
                self._read, touched[batch.mission] = batch.number, None
                self._add(batch.mission, batch.lines, batch.received)
            self._settle(touched)
        except Unverified:
            self._read_all()
        if are_acts_stored:
            self._missions.vouch_for_acts(complete_until(self._policy, now))
        index, breaches = self._driver.index, self._driver.apply()
        self.incidents += [(breach.trigger.mission, as_incident(breach, index)) for breach in breaches]
        self._spans, self._judged_at, self.has_news = {}, now, self.has_news or bool(touched)

    def _findings(self, name: str | None, now: float) -> dict[str, Findings]:
        self.advance(now)
        with self._contained():
            if not self._fault:
                self._spans = self._spans or self._driver.spans(round(now * MICROSECONDS))
                unheard = name not in self._intake.missions
                mission = (Intake(self._policy, False, False, across=False) if unheard else self._intake).mission(name)
                return self._driver.findings([mission], self._spans)[0]
        return {rule.name: Findings(undecided=1, reasons=[self._fault]) for rule in self._policy.cross_mission_rules}

    def statuses(self, name: str | None, now: float) -> dict[str, Status]:
        stamp = round(now * MICROSECONDS)
        return {rule: status_of(found, self._missions, stamp) for rule, found in self._findings(name, now).items()}

    def reports(self, name: str | None, now: float) -> dict[str, dict[str, Any]]:
        reports = rule_reports(self._findings(name, now), self._driver, round(now * MICROSECONDS))
        return {rule: one.to_dict() for rule, one in reports.items()}


def with_rules(policy: Policy, mission: dict[str, Any], more: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A mission's status or report, with these rules' entries in place of any that it had."""
    rules = mission["rules"] | more
    return mission | combined(rules.values()) | {"rules": {name: rules[name] for name in policy.rules if name in rules}}
