"""What was found at the triggers that compaction has dropped."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import inf

from teamwatch.engine.explain import Breach
from teamwatch.engine.judge import Judge
from teamwatch.engine.scan import MOST_BREACHES, Findings, scan
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.watermark import Span
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.fingerprints import fingerprint
from teamwatch.evidence.resuming import restored_event, saved_event
from teamwatch.evidence.summary import SavedArchive, SavedBreach, finite, or_earliest
from teamwatch.evidence.values import Flaw
from teamwatch.policy import Rule

_WAS_IN_DOUBT = Flaw(None, "evidence was still missing when the horizon passed it; checking the whole log settles it")
_CAME_LATE = Flaw(None, "evidence came later than the horizon, and was not judged; checking the whole log settles it")
_SHOWN_LATE = Flaw(
    None, "evidence proved to be missing after the horizon had passed; checking the whole log settles it"
)
_UNJUDGED = Flaw(None, "events that may have been its triggers expired before the policy had this rule")


class Archive:
    def __init__(self) -> None:
        self.until = -inf
        """The triggers stamped before this are judged for the last time."""
        self.claimed: set[Event] = set()
        """The triggers that its incidents account for. Later ones may be tied with them, and be no new incident."""
        self._found = Findings()
        self._waits: tuple[float, float] | None = None
        """A stretch in which tails were open. Its findings are free of doubt once no hole is left there."""
        self._harmless: set[str] = set()
        """The other holes in that stretch, which were judged with it."""

    def extend(self, judge: Judge, final_before: float) -> None:
        """`final_before` is the time before which no more evidence is taken."""
        # A hole that has an end may be forgotten next.
        if not all(hole.presumed for hole in self._holes_awaited(judge)):
            self._waits = None
            self._doubt(_WAS_IN_DOUBT)
        elif not self._holes_awaited(judge):
            self._waits = None
        if (until := judge.final_before(final_before)) > self.until:
            depth = Depth.HOLES if judge.index.mission.assume_complete else Depth.OPEN_TAILS
            span, claimed = Span(self.until, until, depth, is_final=True), set(self.claimed)
            found = scan(judge, span=span, claimed=self.claimed)
            if found.undecided and (tails := _tails_before(judge, final_before)):
                if_empty = scan(judge, span=replace(span, depth=Depth.HOLES), claimed=claimed)
                if not if_empty.undecided and if_empty.breach_count == found.breach_count:
                    found.undecided = 0
                    self._wait(min(tail.lo for tail in tails), final_before)
            self.add(found, until)
        self._harmless = set()
        self._harmless = {_name(hole) for hole in self._holes_awaited(judge) if not hole.presumed}

    def would_doubt(self, judge: Judge, final_before: float) -> bool:
        """Whether `extend` would leave a doubt for good, where there is none yet."""
        trial = copy(self)
        trial.claimed = set(self.claimed)
        if not self._found.undecided:
            trial.extend(judge, final_before)
        return trial._found.undecided > self._found.undecided

    def add(self, found: Findings, until: float) -> None:
        """What was found at the triggers up to then."""
        self._found = _joined(self._found, replace(found, reasons=[_WAS_IN_DOUBT] * bool(found.undecided)))
        self.until = until

    def _wait(self, since: float, until: float) -> None:
        earlier = self._waits or (since, until)
        self._waits = min(since, earlier[0]), max(until, earlier[1])

    def _holes_awaited(self, judge: Judge) -> list[Hole]:
        if not self._waits:
            return []
        since, until = self._waits
        holes = (hole for hole in _holes_read(judge) if hole.lo < until and hole.hi >= since)
        return [hole for hole in holes if hole.presumed or _name(hole) not in self._harmless]

    def _doubt(self, why: Flaw) -> None:
        self._found = _joined(self._found, Findings(undecided=1, reasons=[why]))

    def note_unjudged(self) -> None:
        self._doubt(_UNJUDGED)

    def note_late(self, judge: Judge, kinds: set[str]) -> None:
        """Events of these kinds have come from before its triggers, though nothing had left room for them."""
        if _may_undo_breaches(kinds, judge):
            self._found = replace(self._found, breach_count=0, breaches=[])
        self._doubt(_CAME_LATE)

    def wait_for_strangers(self, judge: Judge, tails: list[Hole], before: float) -> None:
        """These tails are open from before then, and were not when its triggers were judged."""
        mission = judge.index.mission
        if kinds := {kind for kind in judge.kinds_read for tail in tails if mission.may_hold(tail, kind)}:
            if _needs_whole_tails(judge) or (self._found.breaches and _may_undo_breaches(kinds, judge)):
                self.reconsider(judge, kinds, -inf)
            self._wait(min(tail.lo for tail in tails), before)

    def reconsider(self, judge: Judge, kinds: set[str], since: float) -> bool:
        """Events of these kinds may be missing after all, from then on. Returns whether that bears on the archive."""
        safe_before = judge.out_of_reach(since)
        if not (kinds & judge.kinds_read and safe_before < self.until):
            return False
        if _may_undo_breaches(kinds, judge):
            safe = [breach for breach in self._found.breaches if breach.trigger.hi < safe_before]
            self._found = replace(self._found, breach_count=len(safe), breaches=safe)
        self._doubt(_SHOWN_LATE)
        return True

    def before(self, later: Findings, judge: Judge) -> Findings:
        """Its own findings, and then those of the later triggers."""
        lateness, found = judge.index.mission.lateness, self._found
        if lateness.kinds & judge.kinds_read:
            found = _joined(found, Findings(undecided=1, reasons=[_CAME_LATE]))
            if _may_undo_breaches(lateness.unforeseen, judge):
                found = replace(found, breach_count=0, breaches=[])
        if holes := self._holes_awaited(judge):
            found = _joined(found, Findings(undecided=1, reasons=list(holes)))
        return _joined(found, later)

    @property
    def has_doubts(self) -> bool:
        """Whether it has any that judging the dropped evidence again might settle."""
        return bool(self._found.undecided or self._waits)

    def saved(self, numbers: Mapping[Event, int]) -> SavedArchive:
        """`numbers` are those of the events that the summary keeps."""
        found = self._found
        return SavedArchive(
            until=finite(self.until),
            triggers=found.trigger_count,
            breach_count=found.breach_count,
            breaches=list(map(_saved_breach, found.breaches)),
            doubts=[why.message for why in found.reasons if isinstance(why, Flaw)],
            waits=self._waits and (finite(self._waits[0]), int(self._waits[1])),
            harmless=sorted(self._harmless),
            claimed=sorted(numbers[event] for event in self.claimed if event in numbers),
        )

    @classmethod
    def restored(cls, saved: SavedArchive, rule: Rule, mission: str | None, kept: Sequence[Event | None]) -> "Archive":
        archive, doubts = cls(), [Flaw(None, message) for message in saved.doubts]
        breaches = [_restored_breach(one, rule, mission) for one in saved.breaches]
        archive._found = Findings(saved.breach_count, breaches, len(doubts), list(doubts), saved.triggers)
        archive.until = or_earliest(saved.until)
        archive._waits = saved.waits and (or_earliest(saved.waits[0]), saved.waits[1])
        archive._harmless = set(saved.harmless)
        archive.claimed = {event for number in saved.claimed if number < len(kept) and (event := kept[number])}
        return archive


def _saved_breach(breach: Breach) -> SavedBreach:
    events = list(map(saved_event, breach.events))
    said = {"message": breach.message, "subject": breach.subject, "summary": breach.summary}
    return SavedBreach(events=events, event_count=breach.event_count, tied=breach.tied, **said)


def _restored_breach(saved: SavedBreach, rule: Rule, mission: str | None) -> Breach:
    events = [restored_event(one, mission=mission) for one in saved.events]
    said = saved.message, saved.subject, saved.tied
    return Breach(rule, events[-1], events, saved.event_count, *said, summary=saved.summary)


def _name(hole: Hole) -> str:
    return fingerprint(str(hole.agent), hole.cause.value, str(hole.place), finite(hole.lo), finite(hole.hi), hole.kinds)


def _holes_read(judge: Judge) -> list[Hole]:
    mission = judge.index.mission
    holes = (hole for hole in mission.holes() if not (hole.presumed and mission.assume_complete))
    return [hole for hole in holes if any(mission.may_hold(hole, kind) for kind in judge.kinds_read)]


def _needs_whole_tails(judge: Judge) -> bool:
    """Whether a tail that closes with no event in it may still change the past: a stay's end, or a vehicle's path."""
    return judge.measures_state or bool(judge.spacings or judge.kinds_read & judge.index.schema.policy.derived_kinds)


def _tails_before(judge: Judge, time: float) -> list[Hole]:
    return [] if _needs_whole_tails(judge) else [one for one in _holes_read(judge) if one.presumed and one.lo < time]


def _may_undo_breaches(kinds: set[str], judge: Judge) -> bool:
    only_grows = judge.threshold is not None and not judge.threshold[0].untils
    return bool(kinds & judge.with_sources(judge.kinds_looked_up)) and not only_grows


def _joined(earlier: Findings, later: Findings) -> Findings:
    return Findings(
        breach_count=earlier.breach_count + later.breach_count,
        breaches=earlier.breaches
        + later.breaches[: MOST_BREACHES - len(earlier.breaches) if earlier.breaches else None],
        undecided=earlier.undecided + later.undecided,
        reasons=list(dict.fromkeys(earlier.reasons + later.reasons)),
        trigger_count=earlier.trigger_count + later.trigger_count,
        as_of=later.as_of,
    )
