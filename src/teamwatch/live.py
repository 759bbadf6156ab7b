"""One running mission, judged as its lines arrive: what the service, a gateway and an agent each keep in memory."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import NamedTuple

from teamwatch.engine.compaction import lasting_kinds
from teamwatch.engine.driver import Driver
from teamwatch.engine.explain import Breach
from teamwatch.engine.scan import Findings
from teamwatch.evidence.event import Cause, Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import JsonLines
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.resuming import KeptLines, tails_behind
from teamwatch.evidence.summary import Summary
from teamwatch.evidence.times import in_seconds
from teamwatch.monitor import move_horizon
from teamwatch.policy import Policy
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident, Report
from teamwatch.report.assemble import assemble
from teamwatch.report.doubts import as_doubts, completeness_of
from teamwatch.report.incidents import as_incident
from teamwatch.verdict import Completeness, Verdict, worst

_REASONS_WORDED = 20
RECENT = 60 * MICROSECONDS


class Status(NamedTuple):
    verdict: Verdict
    completeness: Completeness
    as_of: float | None
    message: str
    """A breach, or the worst doubt."""


class LiveMission:
    """One thread at a time may use it. Lines have the contract's key names, and times are in seconds."""

    def __init__(self, policy: Policy, name: str | None, keeps_lines: bool = False) -> None:
        """Only one that `keeps_lines` can give a summary."""
        self._intake = Intake(on_the_wire(policy), assume_complete=False, in_order=False, across=False)
        self.evidence: Mission = self._intake.mission(name)
        self.evidence.is_live = True
        self.lines = KeptLines(self.evidence) if keeps_lines else None
        self.driver = Driver(self._intake.schema, self.evidence, announces=True)
        self._final: dict[str, Status] | None = None
        self._unjudged = True
        self._open_behind: set[tuple[float, float, float, str, bool]] = set()
        self._incidents: list[Incident] = []

    def add(self, lines: Sequence[bytes], received: float) -> None:
        if lines:
            self._intake.received, self._unjudged = round(received * MICROSECONDS), True
            texts, first_rank = b"\n".join(lines).decode(errors="replace").split("\n"), self._intake.rank + 1
            self._intake.add(JsonLines("", 1, texts))
            if self.lines:
                self.lines.note(first_rank, texts)

    def set_roster(self, names: Iterable[str]) -> None:
        self.evidence.expect(names)
        self._unjudged = True

    def advance(self) -> list[Incident]:
        """The incidents that the lines added since the last call have made certain."""
        self._judge()
        incidents, self._incidents = self._incidents, []
        return incidents

    @property
    def is_over(self) -> bool:
        self._judge()
        return self.evidence.is_over

    @property
    def event_count(self) -> int:
        return self.driver.index.event_count

    def kept_for_good(self) -> dict[str, int]:
        """By rule, how many of the events in memory no horizon can let go."""
        events, judges = self.driver.index.events, self.driver.judges
        return {judge.rule.name: sum(len(events((kind,))) for kind in lasting_kinds(judge)) for judge in judges}

    def statuses(self, now: float) -> dict[str, Status]:
        """The verdicts of `report`, at a cost that does not grow with the mission. Like it, not of `scope: all`."""
        if not self.is_over:
            verdicts = self.driver.verdicts(stamp := round(now * MICROSECONDS), _is_worst)
            return {name: status_of(found, self.evidence, stamp) for name, found in verdicts.items()}
        if self._final is None:
            self._final = {name: status_of(found, self.evidence) for name, found in self.driver.report().items()}
        return self._final

    def recent(self, now: float, rule: str) -> dict[str, object] | None:
        """The verdict on a running mission's last minute alone. None where the whole verdict is all there is."""
        stamp = round(now * MICROSECONDS)
        found = None if self.is_over else self.driver.tables[rule].recent(stamp, RECENT)
        if found is None:
            return None
        status = status_of(found[1], self.evidence, stamp)
        return {"verdict": status.verdict, "since": in_seconds(found[0]), "message": status.message}

    def report(self, now: float) -> Report:
        self._judge()
        return assemble(self._intake, [self.driver], now=round(now * MICROSECONDS))

    def expire(self, horizon: float, at_least: float = -inf) -> bool:
        """Moves the horizon on, `at_least` to some stamp. Returns whether evidence was let go."""
        self._judge()
        index, lateness = self.driver.index, self.evidence.lateness
        lateness.before = max(lateness.before, at_least)
        self._note(move_horizon(self.driver, round(horizon * MICROSECONDS)))
        if has_let_go := index is not self.driver.index:
            self._drop_lines()
            self.note_horizon()
        return has_let_go

    def safe_to_let_go(self, before: int, patience: float, is_idle: bool) -> int:
        """That stamp or, where agents that are still to be heard could settle a doubt, an earlier one.

        No agent is waited for that is more than `patience` behind. The lines to come are held up in any case while they
        are about to arrive, which in an idle mission they are not.
        """
        self._judge()
        evidence, soon = self.evidence, 2 * self.evidence.policy.silence
        starts = [hole.lo for hole in tails_behind(evidence, before) if hole.lo > evidence.last_stamp - patience]
        # The counts in the next heartbeat will tell what kinds a recent loss held.
        losses = (hole for stream in evidence.members() for hole in stream.unsettled_holes()[-1:] if not hole.pool)
        starts += [hole.lo for hole in losses if hole.hi > before - soon and hole.lo > before - patience]
        heard = int(min([before, *starts]))
        is_close = not is_idle and before - heard <= soon
        return heard if heard == before or is_close or self.driver.would_doubt(before) else before

    def let_go(self, before: int, keep: Collection[Event] = ()) -> None:
        """Takes the evidence before a stamp as final now, for a summary that is to be stored. See `Driver.compact`."""
        self._judge()
        self.driver.compact(before, keep, totals_private=False)
        self._note(self.driver.apply())
        self._final = None
        self._drop_lines()

    def _drop_lines(self) -> None:
        if self.lines:
            self.lines.keep_only(self.driver.index.events())

    def summary(self) -> Summary:
        """Of all the lines so far. Call it just after evidence was let go."""
        assert self.lines
        return self.driver.summary(self.lines)

    def judge_again_from(self) -> float:
        """The stamp from which the evidence that was let go would now be judged otherwise, if any would.

        That is so once evidence, or a sign that some is missing, has come from behind the horizon. It may be so once a
        hole has changed that lay across the horizon while a verdict was archived in doubt.
        """
        self._judge()
        changed = self._open_behind - self._holes_behind() if self._open_behind else ()
        return min([self.evidence.lateness.earliest, *(lo for lo, *_ in changed)])

    def _holes_behind(self) -> set[tuple[float, float, float, str, bool]]:
        """Inferred ones are left out: they change only with these, or with lines that come late."""
        lateness = self.evidence.lateness
        return {
            (hole.lo, hole.hi, hole.size, str(hole.agent), hole.pool is None)
            for hole in self.evidence.holes()
            if hole.lo < lateness.before and hole.hi >= lateness.expired_before
            if not (hole.origin or hole.cause is Cause.OVERDUE)
        }

    def note_horizon(self) -> None:
        """Call it once evidence has been let go, or a snapshot read. See `judge_again_from`."""
        self._judge()
        self._open_behind = self._holes_behind() if self.has_old_doubts else set()

    @property
    def has_old_doubts(self) -> bool:
        """Whether a verdict was in doubt when its evidence was let go."""
        return any(table.archive.has_doubts for table in self.driver.tables.values())

    def _judge(self) -> None:
        if not self._unjudged:
            return
        self._unjudged, self._final = False, None
        self._note(self.driver.apply())

    def _note(self, breaches: list[Breach]) -> None:
        self._incidents += [as_incident(breach, self.driver.index) for breach in breaches]


def status_of(found: Findings, evidence: Mission, now: int | None = None) -> Status:
    completeness = worst(Completeness, map(completeness_of, found.reasons))
    if found.breaches:
        return Status(Verdict.VIOLATION, completeness, in_seconds(found.as_of), found.breaches[0].message)
    if not found.undecided:
        return Status(Verdict.NO_VIOLATION, completeness, in_seconds(found.as_of), "")
    gravest = [reason for reason in found.reasons if completeness_of(reason) is completeness]
    doubt = as_doubts(gravest[:_REASONS_WORDED], evidence, now)[0][0]
    who = f"{doubt.agent}: " if doubt.agent and completeness is not Completeness.DEGRADED else ""
    return Status(Verdict.UNKNOWN, completeness, in_seconds(found.as_of), who + doubt.message)


def _is_worst(reasons: list[object]) -> bool:
    return any(completeness_of(reason) is not Completeness.DEGRADED for reason in reasons)


@lru_cache(maxsize=16)
def on_the_wire(policy: Policy) -> Policy:
    """The policy without its `source` and `clock.unit`, which describe log files."""
    return replace(policy, source={key: key for key in SOURCE_KEYS}, time_unit="s")
