"""A lane for each agent: its squad, its link, and how thickly its events lie."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any

from teamwatch.detectors import mask_name
from teamwatch.evidence.event import Cause, Event, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.times import in_seconds
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.wording import natural_order, shorten

BINS = 240
LONGEST_NAME = 200


class Axis:
    """Where things lie along a timeline: by their stamps or, if some have none, by the order of their lines."""

    def __init__(self, mission: Mission, events: list[Event], holes: list[Hole], now: int | None) -> None:
        self.is_timed = all(event.time is not None for event in events)
        self._before = 0 if self.is_timed else min(event.rank for event in events) - 1
        places = list(map(self.of_event, events))
        places += [end for hole in holes for end in self.of_hole(hole) if end is not None]
        if self.is_timed and isfinite(mission.last_stamp):
            places.append(mission.last_stamp / MICROSECONDS)
        self.start, self.end = min(places, default=0), max(places, default=0)
        # Stamps need not be on the service's clock, and a long silence must not squeeze the events into a corner.
        if now is not None and self.is_timed and now / MICROSECONDS - self.end < max(self.end - self.start, 60):
            self.end = max(self.end, now / MICROSECONDS)

    def cover(self, times: list[float]) -> None:
        """Stretches to take in these times, in seconds."""
        if self.is_timed and times:
            ends = [*times, *([self.start, self.end] if self.start or self.end else [])]
            self.start, self.end = min(ends), max(ends)

    def of_event(self, event: Event) -> float:
        at: float = event.time / MICROSECONDS if self.is_timed else event.rank - self._before
        return at

    def of_hole(self, hole: Hole) -> list[float | None]:
        """None for an open end."""
        ends = (hole.lo / MICROSECONDS, hole.hi / MICROSECONDS)
        ends = ends if self.is_timed else (hole.ranks[0] - self._before, hole.ranks[1] - self._before)
        return [end if isfinite(end) else None for end in ends]

    def to_dict(self) -> dict[str, Any]:
        return {"timed": self.is_timed, "start": self.start, "end": self.end}


def squad_of(mission: Mission, agent: str) -> str:
    member = mission.policy.roster.find(agent)
    squad = member.attributes.get("squad") if member else None
    return "" if squad is None else str(squad)


def in_squads(mission: Mission, agents: Iterable[str]) -> list[str]:
    """Those without a squad come last."""
    squads = {agent: squad_of(mission, agent) for agent in agents}
    return sorted(squads, key=lambda agent: (not squads[agent], natural_order(squads[agent]), natural_order(agent)))


def lane_of(mission: Mission, agent: str, count: int, undrawn: Sequence[Event], axis: Axis) -> dict[str, Any]:
    lane = {"agent": shorten(mask_name(agent), LONGEST_NAME), "squad": squad_of(mission, agent), "count": count}
    return lane | ({"density": _density(undrawn, axis)} if undrawn else {})


def _density(events: Iterable[Event], axis: Axis) -> str:
    """A digit for each stretch of the axis: the number of bits in its count of events."""
    counts, scale = [0] * BINS, BINS / (axis.end - axis.start or 1)
    for at in map(axis.of_event, events):
        counts[min(int((at - axis.start) * scale), BINS - 1)] += 1
    return "".join(str(min(count.bit_length(), 9)) for count in counts)


def link_of(mission: Mission, agent: str, now: int | None) -> dict[str, Any] | None:
    """`missing` counts the events that its numbering shows and that have not come. None if it is no one agent."""
    stream = mission.streams.get(agent)
    if stream is None:
        return None
    receipt, tail = mission.receipts.links.get(agent), stream.tail
    if not stream.heard:
        state = "unheard"
    elif tail is None:
        state = "ended"
    elif mission.is_all_guarded:
        state = "guarded"
    elif now is not None and not mission.is_over:
        state = (
            "lost" if mission.is_silent(agent, now) else "catching_up" if mission.is_catching_up(agent, now) else "up"
        )
    else:
        state = "vouched" if mission.assume_complete and tail.presumed else "open"
    return {
        "state": state,
        "last_heard": receipt and in_seconds(receipt.last),
        "last_stamp": in_seconds(stream.latest()[1]),
        "missing": int(sum(hole.size for hole in stream.holes() if hole.cause is Cause.LOST)),
    }
