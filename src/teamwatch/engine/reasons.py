"""Gathers why a rule's triggers are undecided, down to holes, flaws and ties."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from teamwatch.engine.judge import Judge
from teamwatch.engine.uncertainty import Depth, IntervalIndex, Lasting, Unexamined
from teamwatch.evidence.event import Agent, Event, Hole, Someone
from teamwatch.evidence.values import Flaw

_UNCERTAIN_TIME = Flaw(None, "it turns on just when something happened, which the stamps leave uncertain")


class Reasons:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._mission = judge, judge.index.mission
        self._plain: dict[object, None] = {}
        self._unexamined: dict[IntervalIndex, set[tuple[float, float]]] = defaultdict(set)
        self._lasting: set[Agent | None] = set()
        self._unnamed: set[Someone] = set()

    def add(self, reasons: Iterable[object]) -> None:
        for reason in reasons:
            if isinstance(reason, Unexamined):
                self._unexamined[reason.intervals].add((reason.lo, reason.hi))
            elif isinstance(reason, Lasting):
                self._lasting.add(reason.owner)
            elif isinstance(reason, Someone):
                self._unnamed.add(reason)
            else:
                self._plain[reason] = None

    def add_all_in_view(self, triggers: list[Event], depth: Depth) -> None:
        """Every uncertain match that these triggers may see."""
        slack = self._judge.clock.slack
        lo, hi = min(trigger.lo for trigger in triggers), max(trigger.hi for trigger in triggers)
        for node, call in self._judge.calls.items():
            back, ahead = call.back, inf if node.from_trigger else node.next or 0
            for finder in (*call.finders, *(until.finder for until in call.untils)):
                for intervals in finder.view.all_intervals(depth):
                    self._unexamined[intervals].add((lo - back - slack, hi + ahead + slack))

    def gathered(self, most: int | None = None) -> list[object]:
        """Each a Hole, a Flaw or a Tie, and never none. `most` limits those that were not examined one by one."""
        reasons = dict.fromkeys([*self._plain, *self._unexamined_reasons(most), *self._unended()])
        named = [reason for reason in reasons if not isinstance(reason, Someone)]
        return named or [hole for hole in self._mission.missing() if hole.agent in self._unnamed] or [_UNCERTAIN_TIME]

    def _unexamined_reasons(self, most: int | None) -> Iterator[object]:
        for intervals, stretches in self._unexamined.items():
            merged: list[tuple[float, float]] = []
            for lo, hi in sorted(stretches):
                if merged and lo <= merged[-1][1]:
                    lo, hi = merged[-1][0], max(hi, merged.pop()[1])
                merged.append((lo, hi))
            for stretch in merged:
                for uncertain in islice(intervals.overlapping(*stretch), most):
                    yield from uncertain.why

    def _unended(self) -> Iterator[Hole]:
        for hole in self._mission.holes() if self._lasting else ():
            # `assume_complete` empties an agent's tail, but does not say when that agent ended.
            is_closed = hole.presumed and self._mission.assume_complete
            if hole.hi == inf and (hole.agent in self._lasting or (None in self._lasting and not is_closed)):
                yield hole
