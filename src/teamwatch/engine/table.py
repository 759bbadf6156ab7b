"""What is known of one rule's triggers, and how that changes as evidence arrives.

A trigger is in one of these states:

- *archived*: judged for the last time, because the evidence around it is final;
- *clear*: it keeps the rule whatever the holes hold;
- *waiting*: it would be a breach if some holes were empty, and is judged again when one of them moves;
- *a breach*, which has been announced;
- not yet judged, or undecided.

The invariant: every entry holds of the evidence as it is now. `update` restores it after each change, by dropping what
`Invalidation` says the change can affect. So no answer depends on what was asked before.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

from teamwatch.engine import logic
from teamwatch.engine.announced import Announced, identity_of
from teamwatch.engine.archive import Archive
from teamwatch.engine.context import Context
from teamwatch.engine.explain import Breach, explain
from teamwatch.engine.invalidation import Invalidation
from teamwatch.engine.judge import Judge
from teamwatch.engine.scan import Clear, Findings, scan
from teamwatch.engine.screen import may_be_breach
from teamwatch.engine.uncertainty import Depth, Lasting
from teamwatch.engine.waiting import Waiting
from teamwatch.engine.watermark import NOTHING_JUDGED, Span, Tails, Watermark
from teamwatch.evidence.event import Changes, Event, Someone
from teamwatch.evidence.values import Unknown


class _Undecided(NamedTuple):
    """A stretch of time with an undecided trigger in it."""

    since: float
    until: float
    reasons: list[object]


class Table:
    def __init__(self, judge: Judge, announces: bool, archive: Archive) -> None:
        self._announces = announces
        self.archive, self._announced = archive, Announced()
        self._breach: Breach | None = None
        """One that stands, for `verdict`."""
        self._latest_breach: Breach | None = None
        self._must_check_breach = self._gives_verdicts = False
        self.start_again(judge)

    def start_again(self, judge: Judge) -> None:
        """With a judge on a new index. Only the archive and the announcements outlive the old one."""
        judge.floor = self.archive.until
        self._judge, self._mission, self._watermark = judge, judge.index.mission, Watermark(judge)
        self._waiting = Waiting(judge)
        self._invalidation = Invalidation(judge, self._watermark, self._waiting, self._announced)
        self._clear = Clear()
        self._verdict_until = -inf
        self._undecided: list[_Undecided] = []
        self._must_check_breach |= self._breach is not None
        self._breach = None
        self._last_report: tuple[object, Findings] | None = None

    def update(self, changes: Changes) -> list[Breach]:
        """After the index has taken the changes. Returns the breaches that they made certain."""
        self._last_report = None
        breach_at = self._breach.trigger.hi + 1 if self._breach and self._gives_verdicts else -inf
        judged_until = max(self._clear.until, self._verdict_until, breach_at)
        since, triggers = self._invalidation.of(changes, judged_until, with_triggers=self._announces)
        if since != inf:
            self.forget_from(since)
        return self.judge(triggers) if triggers else []

    def forget_from(self, since: float) -> None:
        """Drops the entries of the triggers stamped from then on."""
        self._clear.forget_from(since)
        self._forget_verdict_from(since)
        self._must_check_breach |= self._breach is not None and since <= self._breach.trigger.hi

    def judge(self, triggers: list[Event]) -> list[Breach]:
        """The breaches among them that are certain, and not yet announced."""
        breaches = [breach for trigger in triggers if (breach := self._judge_again(trigger))]
        self._breach = self._breach or next(iter(breaches), None)
        for breach in breaches:
            if self._latest_breach is None or breach.trigger.hi >= self._latest_breach.trigger.hi:
                self._latest_breach = breach
        return breaches

    def _judge_again(self, trigger: Event) -> Breach | None:
        """First with every hole empty: most triggers are no breach even then, and need nothing more."""
        judge = self._judge
        if self._identity(trigger) in self._announced.alone or not self._is_trigger(trigger):
            return None
        self._waiting.remove(trigger)
        if judge.threshold and not may_be_breach(judge, trigger):
            return None
        context = judge.context(trigger, Depth.KNOWN_EVENTS, is_live=True, past_is_final=judge.past_is_final)
        truth = judge.closely(context)
        if truth is False:
            return None
        why: tuple[object, ...] = tuple(reason for reason in logic.reasons(truth) if isinstance(reason, Lasting))
        if truth is True:
            if (truth := self._with_holes(context)) is True:
                return self._announce(context)
            why = logic.reasons(truth)
        tied_triggers, breach = judge.tied_triggers(trigger), None
        if tied_triggers and not any(self._identity(tied) in self._announced for tied in tied_triggers.may_be_last):
            context = replace(context, fine=True, tied_triggers=tied_triggers)
            if judge.deny(trigger, context) is True:
                if (truth := self._with_holes(context)) is True:
                    breach = self._announce(context)  # It still waits, as it may yet prove a breach alone.
                why += logic.reasons(truth)
        if why:
            self._waiting.add(trigger, why)
        return breach

    def _is_trigger(self, trigger: Event) -> bool:
        judge = self._judge
        if trigger.hi < judge.floor or judge.is_exempt(trigger):
            return False
        if judge.when:
            return judge.when.matches(trigger, None) is True and not judge.index.has_withdrawn(trigger)
        return (
            not isinstance(trigger.agent, Someone)
            or judge.scope_of(trigger) != ((trigger.agent,),)
            or bool(self._mission.holes_of(trigger.agent))
        )

    @property
    def _depth_to_announce(self) -> Depth:
        judge = self._judge
        return Depth.HOLES if judge.past_is_final and not (judge.looks_ahead or judge.spacings) else Depth.OPEN_TAILS

    def _with_holes(self, context: Context) -> logic.Truth:
        """With a thousand tails open, a few of them usually show that the answer is unknown."""
        if (depth := self._depth_to_announce) is Depth.OPEN_TAILS:
            self._judge.file_tails()
        for most_open in (1, 8, None):
            context = replace(context, depth=depth, most_open=most_open, left_out=[])
            truth = self._judge.closely(context)
            if isinstance(truth, Unknown) or not context.left_out:
                break
        return truth

    def _identity(self, trigger: Event) -> object:
        return identity_of(trigger) if self._judge.when else self._judge.scope_of(trigger)

    def _announce(self, context: Context) -> Breach | None:
        breach = explain(self._judge, replace(context, depth=self._depth_to_announce))
        if context.tied_triggers:
            self._announced.add_group(
                self._identity(context.trigger), map(self._identity, context.tied_triggers.may_be_last)
            )
            return breach
        return self._announced.add_alone(self._identity(context.trigger), breach)

    def report(self, now: int | None, list_all: bool = False) -> Findings:
        """Of every trigger or, with `now`, of those that a running mission has been heard past."""
        return self.archive.before(self._unarchived(now, list_all), self._judge)

    def _unarchived(self, now: int | None, list_all: bool = False) -> Findings:
        watermark = Watermark(self._judge)
        span = None if now is None else watermark.span(now)
        if self._last_report is None or self._last_report[0] != (span, list_all):
            findings = scan(self._judge, list_all, span, clear=self._clear, claimed=set(self.archive.claimed))
            if span:
                findings.as_of = watermark.as_of(findings.as_of)
                if findings.as_of == -inf and not findings.undecided:
                    findings.undecided, findings.reasons = 1, [NOTHING_JUDGED]
            self._last_report = (span, list_all), findings
        return self._last_report[1]

    def verdict(self, tails: Tails, is_worst: Callable[[list[object]], bool]) -> Findings:
        """One breach if there is any, and enough doubts to tell the verdict. Its cost does not grow with the mission.

        `is_worst(doubts)` is true once completeness cannot get worse, so the scan can stop.
        """
        is_unchecked = self._must_check_breach or (self._breach and not self._gives_verdicts)
        if is_unchecked and not (self._breach and self._still_stands(self._breach)):
            # The archive's own breaches will not do, since late evidence may withdraw them and leave the others.
            self._breach = next(iter(self._unarchived(tails.now).breaches), None)
        self._must_check_breach, self._gives_verdicts = False, True
        span = self._watermark.span(tails)
        self._forget_verdict_from(as_of := span.until)
        if self._verdict_until < span.until and not (self._undecided and is_worst(self._undecided[-1].reasons)):
            since = self._verdict_until
            found = scan(self._judge, span=Span(since, span.until, span.depth), stops_early=True, clear=self._clear)
            self._verdict_until = as_of = found.as_of
            self._breach = self._breach or next(iter(found.breaches), None)
            if found.undecided and (not self._undecided or is_worst(found.reasons)):
                self._undecided.append(_Undecided(since, span.until, found.reasons))
        reasons = [*span.silent, *(self._undecided[-1].reasons if self._undecided else ())]
        if (as_of := self._watermark.as_of(as_of)) == -inf and not reasons:
            reasons.append(NOTHING_JUDGED)
        breaches = [self._breach] if self._breach else []
        return self.archive.before(Findings(len(breaches), breaches, len(reasons), reasons, as_of=as_of), self._judge)

    def recent(self, now: int, length: int) -> tuple[float, Findings] | None:
        """As `verdict`, on the last stretch that can be judged, with its start. None if triggers cannot tell that."""
        judge = self._judge
        if judge.when is None or judge.follows_stay:
            return None
        span = self._watermark.span(now)
        since = max(judge.floor, min(span.until, self._mission.last_stamp) - length)
        if span.silent or since == -inf:
            return since, Findings(undecided=1, reasons=list(span.silent) or [NOTHING_JUDGED])
        if (latest := self._latest_breach) and latest.trigger.hi >= since and self._still_stands(latest):
            return since, Findings(1, [latest])
        return since, scan(judge, span=replace(span, since=since), stops_early=True, clear=self._clear)

    def _forget_verdict_from(self, time: float) -> None:
        self._verdict_until = min(self._verdict_until, time)
        while self._undecided and self._undecided[-1].until > self._verdict_until:
            self._verdict_until = min(self._verdict_until, self._undecided.pop().since)

    def _still_stands(self, breach: Breach) -> bool:
        judge, trigger = self._judge, breach.trigger
        if judge.index.has_withdrawn(trigger) or not isinstance(trigger.agent, str | None):
            return False
        judge.file_tails()
        context = judge.context(trigger, Depth.OPEN_TAILS, is_live=True)
        if breach.tied and (tied_triggers := judge.tied_triggers(trigger)):
            context = replace(context, fine=True, tied_triggers=tied_triggers)
        return judge.closely(context) is True

    def archive_before(self, final_before: float) -> float:
        """Judges for the last time the triggers that can see nothing later. Returns the stamp that they precede."""
        self.archive.extend(self._judge, final_before)
        return self.archive.until

    def reconsider(self, kinds: set[str], since: float) -> bool:
        return self.archive.reconsider(self._judge, kinds, since)

    def keep_only(self, events: list[Event]) -> None:
        """Forgets the triggers that compaction drops."""
        self.archive.claimed.intersection_update(events)
        if self._judge.when:
            self._announced.keep_only(set(map(identity_of, events)))
