"""A state that one selector starts and another ends: its stays under each key, kept up to date with the evidence."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import count
from math import inf

from teamwatch.engine.context import Context
from teamwatch.engine.finder import Finder, Search
from teamwatch.engine.index import Index
from teamwatch.engine.stays import Sources, Stays
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import Key
from teamwatch.evidence.event import Changes
from teamwatch.evidence.values import Unknown


@dataclass
class History:
    certain: Stays
    possible: Stays
    version: int = -1
    slack: int = 0


class _ChangeLog:
    """The earliest time that anything has changed at since any given version."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, float]] = []

    def add(self, version: int, time: float) -> None:
        while self._entries and self._entries[-1][1] >= time:
            self._entries.pop()
        self._entries.append((version, time))

    def since(self, version: int) -> float:
        index = bisect_left(self._entries, (version + 1, -inf))
        return self._entries[index][1] if index < len(self._entries) else inf


class State:
    def __init__(self, index: Index, starts: Finder, stops: Finder) -> None:
        self.starts, self.stops, self._clock = starts, stops, index.clock
        self._kinds = {*starts.view.kinds, *stops.view.kinds}
        self._histories: dict[tuple[Key, Depth], History] = {}
        self._versions = count(1)
        self._version = 0
        self._changes, self._changes_with_tails = _ChangeLog(), _ChangeLog()
        index.followers.append(self)

    def follow(self, changes: Changes) -> None:
        self._version = next(self._versions)
        holes = [*changes.opened, *changes.closed]
        times = [event.lo for event in (*changes.added, *changes.removed) if event.kind in self._kinds]
        times += [hole.lo for hole in holes if not hole.presumed]
        if times:
            self._changes.add(self._version, min(times))
        if times := times + [hole.lo for hole in holes]:
            self._changes_with_tails.add(self._version, min(times))

    def history(self, context: Context, depth: Depth) -> History:
        starts, stops = self.starts.begin(context), self.stops.begin(context)
        history = self._histories.get((starts.key, depth))
        if history is None or history.slack != self._clock.slack:
            history = History(Stays(True, self._clock), Stays(False, self._clock), slack=self._clock.slack)
            if any(isinstance(part, Unknown) for part in starts.key):
                context.effort.spend(
                    sum(intervals.count(-inf, inf) for s in (starts, stops) for intervals in s.intervals(depth))
                )
            else:
                self._histories[starts.key, depth] = history
        log = self._changes_with_tails if depth is Depth.OPEN_TAILS else self._changes
        changed = log.since(history.version) if history.version >= 0 else -inf
        history.version = self._version
        if changed != inf:
            since = min(history.certain.forget_from(changed), history.possible.forget_from(changed))
            sources = self.sources(starts, depth, since), self.sources(stops, depth, since)
            history.certain.extend(*sources)
            history.possible.extend(*sources)
        return history

    def sources(self, search: Search, depth: Depth, since: float, until: float = inf) -> Sources:
        placeholders = []
        for intervals in search.intervals(depth):
            for uncertain in intervals.overlapping(since, until):
                takes = (
                    event
                    for event in uncertain.events
                    if search.finder.takes(event, search.context, search.key) is not False
                )
                placeholders += [placeholder for placeholder in [next(takes, None)] if placeholder]
        return Sources(search.found.series, placeholders, self._clock)
