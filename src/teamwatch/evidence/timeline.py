"""One agent's events of one kind, and its holes, each in order of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

from teamwatch.evidence.event import Event, Hole

latest_time = attrgetter("hi")


class Timeline:
    def __init__(self, in_order: bool) -> None:
        self.events: list[Event] = []
        self._in_order = in_order

    def _order(self, event: Event) -> tuple[Any, ...]:
        return event.hi, event.place, "" if event.place else event.rank if self._in_order else repr(event.content())

    def change(self, added: list[Event], removed: Iterable[Event]) -> None:
        gone = set(removed)
        start = self.index_at(min(map(latest_time, (*added, *gone))))
        self.events[start:] = sorted([e for e in self.events[start:] if e not in gone] + added, key=self._order)

    def index_at(self, time: float) -> int:
        """The index of the first event that may be at or after this time."""
        return bisect_left(self.events, time, key=latest_time)

    def last_by(self, time: float) -> Event | None:
        index = bisect_right(self.events, time, key=latest_time)
        return self.events[index - 1] if index else None

    def forget(self, before: float) -> None:
        del self.events[: max(0, self.index_at(before) - 1)]


class HoleTimeline:
    """Holes that have an end, in the order of their ends."""

    def __init__(self) -> None:
        self._holes: list[Hole] = []

    def change(self, opened: Iterable[Hole], closed: Iterable[Hole]) -> None:
        gone, new = set(closed), list(opened)
        if gone or new:
            start = bisect_left(self._holes, min(map(latest_time, (*new, *gone))), key=latest_time)
            self._holes[start:] = sorted([h for h in self._holes[start:] if h not in gone] + new, key=latest_time)

    def since(self, time: float) -> list[Hole]:
        return self._holes[bisect_left(self._holes, time, key=latest_time) :]

    def back_from(self, time: float) -> Iterator[Hole]:
        return map(self._holes.__getitem__, range(bisect_right(self._holes, time, key=latest_time) - 1, -1, -1))

    def forget(self, before: float) -> None:
        self._holes = self.since(before)
