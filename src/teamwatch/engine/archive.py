"""What was found at the triggers that compaction has dropped."""

from dataclasses import replace
from math import inf

from teamwatch.engine.judge import Judge
from teamwatch.engine.scan import MOST_BREACHES, Findings, scan
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.watermark import Span
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Flaw

_WAS_IN_DOUBT = Flaw(None, "evidence was still missing when the horizon passed it; checking the whole log settles it")
_CAME_LATE = Flaw(None, "evidence came later than the horizon, and was not judged; checking the whole log settles it")
_SHOWN_LATE = Flaw(
    None, "evidence proved to be missing after the horizon had passed; checking the whole log settles it"
)


class Archive:
    def __init__(self) -> None:
        self.until = -inf
        """The triggers stamped before this are judged for the last time."""
        self.claimed: set[Event] = set()
        """The triggers that its incidents account for. Later ones may be tied with them, and be no new incident."""
        self._found = Findings()

    def extend(self, judge: Judge, final_before: float) -> None:
        """`final_before` is the time before which no more evidence is taken."""
        if (until := judge.final_before(final_before)) > self.until:
            depth = Depth.HOLES if judge.index.mission.assume_complete else Depth.OPEN_TAILS
            found = scan(judge, span=Span(self.until, until, depth, is_final=True), claimed=self.claimed)
            self._found = _joined(self._found, replace(found, reasons=[_WAS_IN_DOUBT] * bool(found.undecided)))
            self.until = until

    def reconsider(self, judge: Judge, kinds: set[str], since: float) -> bool:
        """Events of these kinds may be missing after all, from then on. Returns whether that bears on the archive."""
        safe_before = judge.out_of_reach(since)
        if not (kinds & judge.kinds_read and safe_before < self.until):
            return False
        if _may_undo_breaches(kinds, judge):
            safe = [breach for breach in self._found.breaches if breach.trigger.hi < safe_before]
            self._found = replace(self._found, breach_count=len(safe), breaches=safe)
        self._found = _joined(self._found, Findings(undecided=1, reasons=[_SHOWN_LATE]))
        return True

    def before(self, later: Findings, judge: Judge) -> Findings:
        """Its own findings, and then those of the later triggers."""
        lateness, found = judge.index.mission.lateness, self._found
        if lateness.kinds & judge.kinds_read:
            found = _joined(found, Findings(undecided=1, reasons=[_CAME_LATE]))
            if _may_undo_breaches(lateness.unforeseen, judge):
                found = replace(found, breach_count=0, breaches=[])
        return _joined(found, later)

    @property
    def has_doubts(self) -> bool:
        return bool(self._found.undecided)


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
