"""For `until` with `by`: when each event is certainly cancelled, so that an evaluation need not go through those."""

from bisect import bisect_left, insort
from dataclasses import replace
from math import inf
from typing import Any

from teamwatch.engine.index import Index
from teamwatch.engine.series import add_exactly, count_in, count_out, subtract_exactly
from teamwatch.engine.view import Key, View
from teamwatch.evidence.event import Changes, Event
from teamwatch.policy.tree import NUMBER, Read, family


class Sweep:
    def __init__(self, totals: bool) -> None:
        self.alive: dict[Event, Any] = {}
        self.counts: dict[Any, int] = {}
        self.total: Any = 0
        self.unordered: set[Event] = set()
        """The events that an event of doubtful order may have cancelled before their deaths."""
        self.lives: dict[Event, tuple[float, float, Any]] = {}
        self._totals = totals
        self._births: list[tuple[float, int, Event]] = []
        self._deaths: list[tuple[float, int, Event]] = []
        self._at = -inf

    def put(self, event: Event, birth: float, death: float, value: Any, unordered: bool) -> None:
        if event in self.lives:
            self._forget_death(event)
        else:
            insort(self._births, (birth, id(event), event))
        self.lives[event] = birth, death, value
        if death != inf:
            insort(self._deaths, (death, id(event), event))
        if unordered:
            self.unordered.add(event)
        self._update(event)

    def discard(self, event: Event) -> None:
        if event in self.lives:
            self._forget_death(event)
            birth, _, value = self.lives[event]
            del self._births[bisect_left(self._births, (birth, id(event)))]
            self.lives[event] = inf, inf, value
            self._update(event)
            del self.lives[event]

    def move(self, at: float) -> None:
        """Alive are those born before `at` that have not died before it."""
        lo, hi = (self._at, at) if self._at <= at else (at, self._at)
        self._at = at
        for moments in (self._births, self._deaths):
            for _, _, event in moments[bisect_left(moments, (lo,)) : bisect_left(moments, (hi,))]:
                self._update(event)

    def _forget_death(self, event: Event) -> None:
        self.unordered.discard(event)
        if (death := self.lives[event][1]) != inf:
            del self._deaths[bisect_left(self._deaths, (death, id(event)))]

    def _update(self, event: Event) -> None:
        birth, death, value = self.lives[event]
        is_alive = birth < self._at <= death
        if is_alive == (event in self.alive):
            return
        if is_alive:
            self.alive[event] = value
            count_in(self.counts, value)
        else:
            del self.alive[event]
            count_out(self.counts, value)
        if self._totals:
            self.total = (add_exactly if is_alive else subtract_exactly)(self.total, value)


_MOST_TIED = 64


class Occupancy:
    """Members and cancellers must have the same keys, and no condition on the trigger."""

    def __init__(self, index: Index, members: View, cancels_by: View, by: tuple[Read, ...]) -> None:
        self.sweeps: dict[Key, Sweep] = {}
        self._clock, self._members, self._cancels = index.clock, members, cancels_by
        self._members_by = index.view(replace(members.spec, keys=members.spec.keys + by, with_holes=False))
        field = members.spec.field
        self._totals = field is not None and family(field.type) == NUMBER and not members.spec.keeps_absent
        self.follow(Changes(added=index.events(members.kinds)))
        index.followers.append(self)

    def follow(self, changes: Changes) -> None:
        members, cancels = self._members, self._cancels
        for event in changes.removed:
            if event.kind in members.kinds and (sweep := self.sweeps.get(members.key_of(event))):
                sweep.discard(event)
        for event in changes.added:
            if event.kind in members.kinds and members.holds(event):
                self._place(event)
        for event in (*changes.removed, *changes.added):
            if event.kind in cancels.kinds and cancels.holds(event):
                self._revisit_before(event)

    def _at(self, event: Event) -> float:
        at: float = self._clock.position(event)
        return at

    def _place(self, event: Event) -> None:
        clock, death, unordered = self._clock, inf, False
        if series := self._cancels.series(self._members_by.key_of(event)):
            start, stop = series.around(event, clock, clock.slack)
            # Among very many of doubtful order it is left to each evaluation, which may have no need to know.
            if unordered := stop - start > _MOST_TIED:
                start = stop
            for index in range(start, len(series.events)):
                canceller = series.events[index]
                if clock.precedes(event, canceller):
                    death = self._at(canceller)
                    break
                unordered |= canceller is not event and not clock.precedes(canceller, event)
        key = self._members.key_of(event)
        sweep = self.sweeps.get(key) or self.sweeps.setdefault(key, Sweep(self._totals))
        sweep.put(event, self._at(event), death, self._members.value_of(event, None), unordered)

    def _revisit_before(self, canceller: Event) -> None:
        """Places again the members whose death a canceller that has come or gone may change."""
        clock, key = self._clock, self._cancels.key_of(canceller)
        series = self._members_by.series(key)
        if series is None:
            return
        first = 0
        # Whatever certainly precedes an earlier canceller was dead already.
        if others := self._cancels.series(key):
            earlier = others.around(canceller, clock, clock.slack)[0]
            if earlier:
                first = series.around(others.events[earlier - 1], clock, clock.slack)[0]
        for event in series.events[first : series.around(canceller, clock, clock.slack)[1]]:
            self._place(event)
