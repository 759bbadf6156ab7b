"""A rule's live verdict, kept up to date. Each trigger is judged once, unless evidence arrives that it can see."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

from teamwatch.engine.assessor import Assessor
from teamwatch.engine.explain import Breach
from teamwatch.engine.frontier import NOTHING_JUDGED, Frontier, Span
from teamwatch.engine.judge import Judge
from teamwatch.engine.shades import Depth
from teamwatch.engine.survey import Findings, survey
from teamwatch.evidence.event import Cause, Changes, Hole


class _Doubtful(NamedTuple):
    since: float
    until: float
    reasons: list[object]


class Standing:
    def __init__(
        self, assessor: Assessor, judge: Judge, may_be_broken: bool, is_worst: Callable[[list[object]], bool]
    ) -> None:
        """`is_worst` tells of doubts that no later trigger can outdo."""
        self._judge, self._frontier, self._is_worst = judge, Frontier(judge), is_worst
        self._assessor, self._kinds = assessor, judge.kinds_read
        self._judged_until = -inf
        self._doubtful: list[_Doubtful] = []
        self._agent_count = 0
        self.breach: Breach | None = None
        """One that stands."""
        self._breach_is_shaken = may_be_broken
        judge.index.followers.append(self)

    def add_breach(self, breach: Breach) -> None:
        self.breach = self.breach or breach

    def follow(self, changes: Changes) -> None:
        judge, kinds = self._judge, self._kinds
        earliest = min((event.lo for event in (*changes.added, *changes.removed) if event.kind in kinds), default=inf)
        if judge.spacings and (inference := judge.index.mission.inference):
            # A fix tells where the vehicle has been since the one before, if there is one.
            earliest = min([earliest, *(inference.tracks[agent].start_of(leg) for agent, leg in changes.moved if leg)])
        # A hole that begins later than this is out of sight of all that has been judged.
        horizon = max(self._judged_until, self.breach.trigger.hi + 1 if self.breach else -inf) + self._frontier.margin
        for hole in (*changes.opened, *changes.closed):
            if hole.lo < min(earliest, horizon) and self._concerns(hole):
                earliest = hole.lo
        since = earliest - judge.clock.slack - judge.longest_next
        if judge.when is None and (earliest < inf or changes.heard):
            since = -inf
        if judge.follows_stay:
            # A stay that seemed over may prove to have had another end, however long after its trigger.
            agent_count, self._agent_count = self._agent_count, len(judge.index.mission.streams)
            is_upset = changes.removed or any(not hole.presumed for hole in changes.opened)
            since = -inf if is_upset or since < self._judged_until or agent_count != self._agent_count else since
        self._forget_from(since)
        self._breach_is_shaken |= self.breach is not None and since <= self.breach.trigger.hi and since != inf

    def _concerns(self, hole: Hole) -> bool:
        is_beyond_its_source = hole.cause in (Cause.MISSPELT, Cause.UNREAD)
        return any(map(hole.may_hold, self._kinds)) and (is_beyond_its_source or self._frontier.matters(hole))

    def _forget_from(self, time: float) -> None:
        self._judged_until = min(self._judged_until, time)
        while self._doubtful and self._doubtful[-1].until > self._judged_until:
            self._judged_until = min(self._judged_until, self._doubtful.pop().since)

    def findings(self, now: int) -> Findings:
        """A breach if there is any, and enough of the doubts to tell the verdict."""
        if self._breach_is_shaken and not (self.breach and self._still_stands(self.breach)):
            self.breach = next(iter(self._assessor.findings_of(self._judge, now).breaches), None)
            self.breach = None if self.breach and self.breach.trigger.hi < self._judge.floor else self.breach
        self._breach_is_shaken = False
        span = self._frontier.span(now)
        self._forget_from(span.until)
        as_of = span.until
        if self._judged_until < span.until and not (self._doubtful and self._is_worst(self._doubtful[-1].reasons)):
            as_of = self._judge_span(Span(self._judged_until, span.until, span.depth))
        reasons = [*span.silent, *(self._doubtful[-1].reasons if self._doubtful else ())]
        if (as_of := self._frontier.as_of(as_of)) == -inf and not reasons:
            reasons.append(NOTHING_JUDGED)
        breaches = [self.breach] if self.breach else []
        found = Findings(len(breaches), breaches, len(reasons), reasons, as_of=as_of)
        return self._assessor.archives[self._judge.rule.name].before(found, self._judge)

    def _judge_span(self, span: Span) -> float:
        found = survey(self._judge, span=span, is_glance=True)
        self._judged_until = found.as_of
        for breach in found.breaches:
            self.add_breach(breach)
        if found.undecided and not (self._doubtful and not self._is_worst(found.reasons)):
            self._doubtful.append(_Doubtful(span.since, span.until, found.reasons))
        return found.as_of

    def _still_stands(self, breach: Breach) -> bool:
        judge, trigger = self._judge, breach.trigger
        if judge.index.has_withdrawn(trigger) or not isinstance(trigger.agent, str | None):
            return False
        judge.file_tails()
        look = judge.look(trigger, Depth.PRESUMED, is_live=True)
        if breach.tied and (fellows := judge.fellows(trigger)):
            look = replace(look, fine=True, fellows=fellows)
        return judge.closely(look) is True
