"""Monitor and check: the two ways into the one engine."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any

from teamwatch.engine.assessor import Assessor
from teamwatch.engine.explain import Breach
from teamwatch.engine.index import Index
from teamwatch.engine.shortcut import MayBreak
from teamwatch.errors import LogError
from teamwatch.evidence.event import Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Broken, Item, Record, decode_line
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.next_event import appender, typed_reader
from teamwatch.evidence.times import read_stamp
from teamwatch.policy import Policy
from teamwatch.policy.model import TIME_UNITS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident, Report
from teamwatch.report.assemble import assemble
from teamwatch.report.incidents import as_incident

_Shortcut = tuple[Callable[[Event], bool], MayBreak, Assessor, Index]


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
        self._assessors: dict[str | None, Assessor] = {}
        self._read_typed = typed_reader(self._intake) if assume_complete and in_order else None
        self._shortcuts: dict[object, _Shortcut] = {}
        """By mission and kind, or by kind alone for the unnamed mission."""

    def feed(self, event: Mapping[str, Any] | str | bytes) -> list[Incident]:
        """Takes one event, heartbeat, end or gap, as a dict or a line of JSON. Returns the incidents made certain.

        More may always follow, so every tail counts as open; with both flags, all before this event is final.
        A broken event raises nothing: it is missing evidence, and the report warns of it.
        """
        if self._read_typed and (plain := self._read_typed(event)) is not None:
            key = plain.kind if plain.mission is None else (plain.mission, plain.kind)
            if way := self._shortcuts.get(key) or self._find_shortcut(key, plain):
                append, may_break, assessor, index = way
                if assessor.index is not index:
                    self._shortcuts.clear()
                elif append(plain):
                    if may_break(plain):
                        return self._announce(assessor, assessor.judge_filed(plain))
                    return [] if self._horizon is None else self._announce(assessor, [])
        return self._feed_any(event)

    def _find_shortcut(self, key: object, plain: Event) -> _Shortcut | None:
        assessor = self._assessors.get(plain.mission) if plain.mission in self._intake.missions else None
        if assessor is None or (may_break := assessor.shortcut(plain.kind)) is None:
            return None
        way = appender(self._intake, assessor.mission, plain), may_break, assessor, assessor.index
        self._shortcuts[key] = way
        return way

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
            # A broken line that may be anybody's leaves no stream steady.
            self._read_typed = None if self._intake.first_broken else self._read_typed
            return []
        assessor = self._assessor(mission)
        return self._announce(assessor, assessor.advance())

    def _announce(self, assessor: Assessor, breaches: list[Breach]) -> list[Incident]:
        if self._horizon is not None:
            mission = assessor.mission
            self._fed[mission.name] += 1
            # Moving the horizon looks at every agent.
            if self._fed[mission.name] % max(1, len(mission.streams)) == 0:
                breaches += assessor.expire(self._horizon)
        return [as_incident(breach, assessor.index) for breach in breaches]

    def report(self, now: float | str | None = None) -> Report:
        """What `check` gives on the events so far or, given the time `now`, the live report.

        In that, `no_violation` speaks of the triggers before each rule's `as_of`, and `now` tells who is silent.
        """
        policy = self._intake.policy
        try:
            stamp = None if now is None else read_stamp(now, TIME_UNITS[policy.time_unit], policy.time_zone)
        except ValueError as fault:
            raise ValueError(f"`now` {fault}") from None
        return assemble(self._intake, map(self._assessor, self._intake.all_missions()), now=stamp)

    def _assessor(self, mission: Mission) -> Assessor:
        assessor = self._assessors.get(mission.name)
        if assessor is None or assessor.mission is not mission:
            assessor = self._assessors[mission.name] = Assessor(self._intake.schema, mission)
        return assessor


def check(
    policy: Policy, events: Iterable[Mapping[str, Any]], assume_complete: bool = False, in_order: bool = False
) -> Report:
    """Judges a whole log, given as dicts in any order."""
    if isinstance(events, str | bytes | Mapping):
        raise TypeError("events must be an iterable of dicts, one for each event")
    intake = Intake(policy, assume_complete, in_order)
    for event in events:
        intake.add(Record("", 0, event))
    return report_on(intake)


def check_logs(
    policy: Policy,
    items: Iterable[Item],
    name: str,
    assume_complete: bool,
    in_order: bool,
    list_all: bool = False,
    live: bool = False,
) -> Report:
    """As `check`, on what the readers give. `name` is what to call the logs if they hold no event."""
    intake = Intake(policy, assume_complete, in_order)
    for item in items:
        intake.add(item)
    if not intake.readable:
        if broken := intake.first_broken:
            needs_mapping = broken.cause.startswith("it has no") and ";" not in broken.cause
            hint = (
                " If the log has its own key names, map them under `source`; `teamwatch init` drafts that."
                * needs_mapping
            )
            raise LogError(f"{broken.file}:{broken.line}: no event can be read. The first fault: {broken.cause}.{hint}")
        raise LogError(f"{name}: there is no event in it.")
    return report_on(intake, list_all, _end_of_log(intake) if live else None)


def _end_of_log(intake: Intake) -> int:
    """The last time of receipt or, in a log that has none, the last stamp."""
    return int(intake.last_receipt if intake.last_receipt != -inf else intake.last_stamp())


def report_on(intake: Intake, list_all: bool = False, now: int | None = None) -> Report:
    """`list_all` lifts the limit on how many incidents of a rule are listed."""
    return assemble(intake, (Assessor(intake.schema, mission) for mission in intake.all_missions()), list_all, now)
