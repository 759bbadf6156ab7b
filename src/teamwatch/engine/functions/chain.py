"""Searches backward from the last step. The latest event that fits a step serves at least as well as any before it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from teamwatch.engine.finder import capacity_of
from teamwatch.engine.functions import seen
from teamwatch.engine.logic import Truth
from teamwatch.engine.selection import Selection
from teamwatch.engine.stretches import Stretch
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown

MOST_STEPS_TRIED = 5_000


class Function(seen.Function):
    newest_only = False
    exact = None  # type: ignore[assignment]

    @staticmethod
    def exact_by_rank(stretches: Sequence[Stretch]) -> bool:
        reached = -1
        for series, start, stop in stretches:
            if (first := bisect_right(series.ats, reached, start, stop)) == stop:
                return False
            reached = series.ats[first]
        return True

    def bounds(self, *found: Selection) -> Truth:
        if _Search(found, certain=True).run() is not None:
            return True
        search = _Search(found, certain=False)
        path = search.run()
        if path is None and search.tries <= MOST_STEPS_TRIED:
            return False
        clock, real = found[0].context.clock, [event for event in path or () if not event.hole]
        ties = [Tie(one, other) for other, one in pairwise(real) if not clock.precedes(one, other)]
        why = (*(reason for selection in found for reason in selection.why), *ties)
        return Unknown(why or (Tie(found[0].context.trigger),))

    def witnesses(self, *found: Selection) -> tuple[list[Event], int]:
        path = _Search(found, certain=True).run() or []
        return path, len(path)

    def phrase(self, value: Any, shown: str) -> str:
        steps = ", then ".join(selector.text for selector in self.node.selectors)
        return f"the sequence {steps}" if value is True else f"no sequence {steps}"


class _Search:
    """For a chain that certainly happened, or else for one that may have."""

    def __init__(self, steps: tuple[Selection, ...], certain: bool) -> None:
        self._steps, self._certain = steps, certain
        self._context, self._clock = steps[0].context, steps[0].context.clock
        self.tries = 0

    def run(self) -> list[Event] | None:
        """The chain's events, last first."""
        if not all(step.least if self._certain else step.most for step in self._steps):
            return None
        return self._extend([], len(self._steps) - 1)

    def _extend(self, path: list[Event], step: int) -> list[Event] | None:
        if step < 0:
            return path
        if not self._certain and self._steps[step].unexamined:
            return self._extend(path, step - 1)
        for event in self._candidates(self._steps[step], path):
            if self.tries > MOST_STEPS_TRIED:
                return None
            if (whole := self._extend([*path, event], step - 1)) is not None:
                return whole
        return None

    def _candidates(self, selection: Selection, path: list[Event]) -> Iterator[Event]:
        clock, best = self._clock, None
        for event in selection.newest_first(before=path[-1] if path else None):
            is_outdone = best and (clock.ordered or event.hi + clock.slack < best.lo)
            if is_outdone or self.tries > MOST_STEPS_TRIED:
                break
            if self._fits(event, path):
                best = best or event
                yield event
        if not self._certain:
            placeholders = [
                placeholder
                for capacity in selection.capacities
                for placeholder in {g.kind: g for g in capacity.placeholders}.values()
            ]
            for event in (*selection.maybe, *placeholders):
                if not (best and clock.precedes(event, best)) and self._fits(event, path):
                    yield event

    def _fits(self, event: Event, path: list[Event]) -> bool:
        self.tries += 1
        if self.tries % 64 == 0:
            self._context.effort.spend(8)
        if self._certain:
            return not path or self._clock.precedes(event, path[-1])
        if any(self._clock.precedes(later, event) for later in path):
            return False
        hole = event.hole
        if hole is None:
            return event not in path
        placeholders = [other for other in path if other.hole]
        in_hole = capacity_of(
            hole, tuple({event.kind, *(other.kind for other in placeholders)}), self._context.trigger
        )[0]
        of_kind = capacity_of(hole, (event.kind,), self._context.trigger)[1]
        pooled = [other for other in placeholders if hole.pool and other.hole.pool is hole.pool]
        pooled = [other for other in pooled if other.kind == event.kind or hole.pool.counts is None]
        return sum(other.hole is hole for other in placeholders) < in_hole and len(pooled) < of_kind
