"""When an agent, or the whole mission, came to its end: a state that nothing else ends lasts until then."""

from math import inf

from teamwatch.engine.index import Index
from teamwatch.evidence.event import Agent, Changes, Someone
from teamwatch.evidence.stream import Stream
from teamwatch.policy.kinds import SERVICE


class MissionEnd:
    def __init__(self, index: Index) -> None:
        self._mission = index.mission
        self._latest: dict[str, tuple[float, float]] = {}
        self._last = (-inf, -inf)
        self._running: dict[str, Stream] = {}
        """The agents that have no end, or may have gone on beyond it."""
        self._unvouched: set[str] = set()
        """Those of them of whom `assume_complete` cannot say that their last line is in."""
        self.follow(Changes(heard=list(self._mission.streams)))
        index.followers.append(self)

    def follow(self, changes: Changes) -> None:
        for agent in changes.heard:
            stream = self._mission.streams[agent]
            before, now = self._latest.get(agent, (-inf, -inf)), stream.latest()
            self._latest[agent] = now
            # The service outlasts every mission, and does not lengthen it.
            if agent != SERVICE:
                spans = [self._last, now]
                if now[0] < before[0] or now[1] < before[1]:
                    spans = [span for other, span in self._latest.items() if other != SERVICE]
                self._last = max(lo for lo, _ in spans), max(hi for _, hi in spans)
            self._running.pop(agent, None)
            self._unvouched.discard(agent)
            if any(not hole.presumed for hole in stream.endless_holes()) or (stream.heard and now[1] == -inf):
                self._unvouched.add(agent)
            if agent in self._unvouched or not self._has_ended(stream):
                self._running[agent] = stream

    def _has_ended(self, stream: Stream) -> bool:
        if self._mission.assume_complete and (stream.has_bare_end or stream.numbering.ended):
            return True
        return not stream.open_holes

    def bounds(self, owner: Agent | None, clock_of: Agent, is_live: bool) -> tuple[float, float]:
        """The earliest and latest that the end of `owner` (None: of the mission) can be, on an agent's clock."""
        mission, clock = self._mission, self._mission.clock
        own_lo, own_hi = self._latest.get(clock_of, (-inf, -inf)) if isinstance(clock_of, str) else (-inf, -inf)
        if isinstance(owner, Someone):
            return -inf, inf
        # Under a guard an agent's lines are on two clocks.
        own_margin = clock.margin(is_one_clock=not mission.acts)
        is_alone = len(mission.streams) == 1 and clock_of in mission.streams and not mission.acts
        last_hi = max(self._last[1], own_hi) + clock.margin(is_alone)
        is_closed = mission.assume_complete and not is_live
        if owner is not None:
            if owner not in self._running:
                return own_lo - own_margin, own_hi + own_margin
            return own_lo - own_margin, last_hi if is_closed and owner not in self._unvouched else inf
        unheard = [hole for first in mission.missing() for hole in mission.holes_of(first.agent)]
        is_over = not (self._running or unheard) or (
            is_closed and not self._unvouched and all(hole.presumed for hole in unheard)
        )
        return max(own_lo - own_margin, self._last[0] - clock.slack), last_hi if is_over else inf
