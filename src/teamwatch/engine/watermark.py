"""While a mission runs: how far a rule can be judged, and whose silence stands in the way."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from operator import itemgetter

from teamwatch.engine.judge import Judge
from teamwatch.engine.lost_triggers import judge_lost_trigger
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Agent, Cause, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.values import Flaw


@dataclass(frozen=True)
class Span:
    """The triggers stamped from `since` to just before `until`."""

    since: float
    until: float
    depth: Depth
    silent: tuple[Hole, ...] = ()
    """The tails of the agents that matter and are not being heard, or are still sending a backlog."""
    is_final: bool = False
    """They are about to be archived, so what the tails may hold before `until` is a doubt like any other."""


SMALL_MISSION = 500
NOTHING_JUDGED = Flaw(None, "a trigger that may be as early as any cannot be judged yet; more evidence will settle it")
"""For an `as_of` before all time, which a report could not tell from one after all time."""


class Tails:
    """A mission's open tails at one moment, each with the time to which it has been heard. Rules can share it."""

    def __init__(self, mission: Mission, now: int) -> None:
        self.now, self.every = now, list(mission.tails())
        self.least_heard_first = sorted(self.every, key=itemgetter(1))
        self.silent = [tail for tail, heard in self.every if heard == -inf or mission.is_out_of_date(tail, now)]


class Watermark:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._mission = judge, judge.index.mission
        self._matters: dict[tuple[Agent, str | None, bool], bool] = {}
        self._harmful_at = 0
        """The size of the evidence when a tail was last found able to break the rule."""

    @property
    def margin(self) -> int:
        """How long before a piece of evidence a trigger may be stamped, and still see it."""
        return self._judge.clock.slack + self._judge.longest_ahead

    def span(self, now: int | Tails) -> Span:
        judge = self._judge
        if judge.when is None:
            return Span(-inf, inf, Depth.OPEN_TAILS)
        tails = now if isinstance(now, Tails) else Tails(self._mission, now)
        silent = tuple(filter(self.matters, tails.silent))
        if silent and self._are_harmless([tail for tail, _ in tails.every if self.matters(tail)]):
            return Span(-inf, inf, Depth.OPEN_TAILS)
        least = next((heard for tail, heard in tails.least_heard_first if self.matters(tail)), None)
        if least is None:
            return Span(-inf, inf, Depth.HOLES)
        # Up to the span's end the tails are out of sight, except from a stay that is still going on.
        return Span(-inf, least - self.margin, Depth.OPEN_TAILS if judge.follows_stay else Depth.HOLES, silent)

    def as_of(self, until: float) -> float:
        """Earlier than `until` if a trigger whose time is uncertain lies across it."""
        when = self._judge.when
        derived = self._mission.policy.derived_kinds
        if when is None or not (derived.intersection(when.kinds) or self._mission.has_inexact_times):
            return until
        later = self._judge.index.events(when.kinds, until)
        return min([until, *(event.lo for event in later if when.matches(event, None) is not False)])

    def matters(self, hole: Hole) -> bool:
        """Whether anything that may ever come from the same source bears on the rule."""
        source, _ = self._mission.source_of(hole)
        key = hole.agent, hole.writer, source.emits(hole.agent) is None
        if key not in self._matters:
            self._matters[key] = any(self._ways_to_matter(Hole(hole.agent, Cause.SILENT, writer=hole.writer)))
        return self._matters[key]

    def _ways_to_matter(self, anything: Hole) -> Iterator[bool]:
        judge = self._judge
        for placeholder in judge.when.placeholders(anything) if judge.when else ():
            yield (
                bool(judge.calls or judge.spacings)
                or judge.deny(placeholder, judge.context(placeholder, Depth.KNOWN_EVENTS)) is not False
            )
        for spacing in judge.spacings.values():
            yield spacing.view.may_take_from(anything)
        if judge.rule.scope != "agent" or judge.when is None or judge.skips_failed:
            for call in judge.calls.values():
                for finder in (*call.finders, *(until.finder for until in call.untils)):
                    yield finder.view.may_take_from(anything)

    def _are_harmless(self, tails: list[Hole]) -> bool:
        """Whether no trigger to come can break the rule. In a large mission that is slow to tell, so seldom asked."""
        size = self._judge.index.event_count + len(tails)
        if SMALL_MISSION < self._harmful_at <= size < self._harmful_at * 1.5:
            return False
        is_harmful = any(
            self._may_break_in(tail, depth) for depth in (Depth.KNOWN_EVENTS, Depth.OPEN_TAILS) for tail in tails
        )
        self._harmful_at = size if is_harmful else 0
        return not is_harmful

    def _may_break_in(self, tail: Hole, depth: Depth) -> bool:
        judge = self._judge
        assert judge.when
        if depth is Depth.OPEN_TAILS:
            judge.file_tails()
        return any(
            judge_lost_trigger(judge, placeholder, depth, finely=True) is not False
            for placeholder in judge.when.placeholders(tail)
        )
