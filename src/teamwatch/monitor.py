"""Monitor and check: the two ways into the one engine."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

from teamwatch.engine.across import CrossMissionDriver
from teamwatch.engine.driver import Driver
from teamwatch.engine.explain import Breach
from teamwatch.evidence.appending import Appender
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Broken, Record, decode_line
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.times import read_stamp
from teamwatch.policy import Policy
from teamwatch.policy.model import TIME_UNITS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident, Report
from teamwatch.report.assemble import assemble
from teamwatch.report.incidents import as_incident


class Monitor:
    """Judges events as they arrive, in any order. One thread at a time may use it.

    `assume_complete` says that nothing is missing but what `seq` shows, and `in_order` that events arrive in their
    true order. With a `horizon` in seconds, evidence further back than that is let go, and any that comes so late
    makes the rules that read it unknown.
    """

    def __init__(
        self, policy: Policy, assume_complete: bool = False, in_order: bool = False, horizon: float | None = None
    ) -> None:
        if horizon is not None and not 0 <= horizon < inf:
            raise ValueError("`horizon` is a number of seconds, not negative")
        self._horizon = None if horizon is None else round(horizon * MICROSECONDS)
        self._fed: Counter[str | None] = Counter()
        self._intake = Intake(policy, assume_complete, in_order)
        self._drivers: dict[str | None, Driver] = {}
        self._across = CrossMissionDriver(self._intake.across, announces=True) if self._intake.across else None
        self._appender = Appender(self._intake) if assume_complete and in_order and not self._across else None
        self._trigger_kinds = {kind for rule in policy.rules.values() if rule.when for kind in rule.when.kinds}

    def feed(self, event: Mapping[str, Any] | str | bytes) -> list[Incident]:
        """Takes one event, heartbeat, end or gap, as a dict or a line of JSON. Returns the incidents made certain.

        More may always follow, so every tail counts as open; with both flags, all before this event is final.
        A broken event raises nothing: it is missing evidence, and the report warns of it.
        """
        if self._appender is None or (appended := self._appender.append(event)) is None:
            return self._feed_any(event)
        if appended.kind not in self._trigger_kinds and self._horizon is None:
            return []
        driver = self._drivers[appended.mission]
        breaches = driver.apply_appended()
        return self._incidents(driver, breaches) if breaches or self._horizon is not None else []

    def feed_many(self, events: Iterable[Mapping[str, Any] | str | bytes]) -> list[Incident]:
        """Returns the incidents that `feed` would for each in turn, in that order.

        It is quicker with both flags and no horizon, under rules that only look back.
        """
        _require_several(events, "dicts or lines of JSON")
        # If the iterable fails, it must do so before any incident is taken as announced.
        events = list(events)
        if self._appender is None or self._horizon is not None:
            return [incident for event in events for incident in self.feed(event)]
        incidents, append = [], self._appender.append
        missions: set[str | None] = set()
        for event in events:
            if appended := append(event):
                missions.add(appended.mission)
            else:
                incidents += self._judge_appended(missions) + self._feed_any(event)
                missions.clear()
        return incidents + self._judge_appended(missions)

    def _judge_appended(self, missions: Iterable[str | None]) -> list[Incident]:
        drivers = map(self._drivers.__getitem__, missions)
        found = [(breach, driver.index) for driver in drivers for breach in driver.apply_appended()]
        return [as_incident(*pair) for pair in sorted(found, key=lambda pair: pair[0].trigger.rank)]

    def _feed_any(self, event: Mapping[str, Any] | str | bytes) -> list[Incident]:
        if isinstance(event, str | bytes):
            text = event if isinstance(event, str) else event.decode(errors="surrogateescape")
            if not text.strip():
                return []
            # A title or a comment may stand in a file, but whoever feeds a line means an event.
            item = decode_line("", 0, text, self._intake.policy.source["agent"]) or Broken("", 0, "not valid JSON")
        else:
            item = Record("", 0, event)
        if (mission := self._intake.add(item)) is None:
            if self._appender:
                self._appender.close_all()
            return []
        driver = self._driver(mission)
        return self._incidents(driver, driver.apply())

    def _incidents(self, driver: Driver, breaches: list[Breach]) -> list[Incident]:
        """After one line."""
        if self._horizon is not None:
            mission = driver.mission
            self._fed[mission.name] += 1
            # Moving the horizon looks at every agent.
            if self._fed[mission.name] % max(1, len(mission.streams)) == 0:
                breaches += move_horizon(driver, self._horizon)
        incidents = [as_incident(breach, driver.index) for breach in breaches]
        if across := self._across:
            incidents += [as_incident(breach, across.index) for breach in across.apply()]
        return incidents

    def report(self, now: float | str | None = None) -> Report:
        """What `check` gives on the events so far or, given the time `now`, the live report.

        In that, `no_violation` speaks of the triggers before each rule's `as_of`, and `now` tells who is silent.
        """
        policy = self._intake.policy
        try:
            stamp = None if now is None else read_stamp(now, TIME_UNITS[policy.time_unit], policy.time_zone)
        except ValueError as fault:
            raise ValueError(f"`now` {fault}") from None
        return assemble(self._intake, map(self._driver, self._intake.all_missions()), now=stamp, across=self._across)

    def _driver(self, mission: Mission) -> Driver:
        driver = self._drivers.get(mission.name)
        if driver is None or driver.mission is not mission:
            driver = self._drivers[mission.name] = Driver(self._intake.schema, mission, announces=True)
            if self._appender and driver.takes_appended and self._intake.missions.get(mission.name) is mission:
                self._appender.follow(mission)
        return driver


def move_horizon(driver: Driver, horizon: int) -> list[Breach]:
    """After `apply`: takes the evidence further back than `horizon` as final, and drops it when that is worthwhile."""
    lateness = driver.mission.lateness
    lateness.before = max(lateness.before, driver.mission.progress() - horizon)
    if not driver.is_worth_compacting:
        return []
    # There is nothing to drop yet, and archiving would put in doubt for good whoever is still to be heard.
    if all(lateness.before <= stream.earliest() for stream in driver.mission.streams.values()):
        return []
    breaches = driver.apply() if driver.mission.appended else []
    driver.compact(lateness.before)
    return breaches + driver.apply()


def check(
    policy: Policy, events: Iterable[Mapping[str, Any]], assume_complete: bool = False, in_order: bool = False
) -> Report:
    """Judges a whole log, given as dicts in any order."""
    _require_several(events, "dicts")
    intake = Intake(policy, assume_complete, in_order)
    for event in events:
        intake.add(Record("", 0, event))
    return report_on(intake)


def _require_several(events: object, forms: str) -> None:
    if isinstance(events, str | bytes | Mapping):
        raise TypeError(f"events must be an iterable of {forms}, one for each event")


def report_on(intake: Intake, list_all: bool = False, now: int | None = None) -> Report:
    """`list_all` lifts the limit on how many incidents of a rule are listed."""
    return assemble(intake, (Driver(intake.schema, mission) for mission in intake.all_missions()), list_all, now)
