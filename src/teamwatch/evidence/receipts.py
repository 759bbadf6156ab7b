"""When lines reached the back end, on its own clock. No agent's stamps can move these times."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import msgspec

from teamwatch.evidence.times import read_stamp
from teamwatch.policy.numbers import MICROSECONDS

RECEIVED = "@received"
"""The key under which a line gives its time of receipt, in seconds."""
_JITTER = MICROSECONDS
"""How much the delay of a sound link may vary, stamps in whole seconds included."""


class _Received(msgspec.Struct):
    time: float | str | None = msgspec.field(default=None, name=RECEIVED)


_decoder = msgspec.json.Decoder(_Received)


def receipt_in(line: str) -> int | None:
    try:
        return read_receipt(_decoder.decode(line).time)
    except msgspec.MsgspecError:
        return None


def read_receipt(written: object) -> int | None:
    try:
        return None if written is None else read_stamp(written, 1)
    except ValueError:
        return None


class _Backlog(NamedTuple):
    """What an agent's stamps have to make up after an outage. A lag is a time of receipt less the latest stamp."""

    usual_lag: float
    """The lag before the outage. It includes the offset of the agent's clock, which need not be the time of day."""
    least_lag: float = inf
    gained_at: float = inf
    """The lag when the stamps last gained on the receipts, and when that was."""


@dataclass(slots=True)
class Link:
    first: int
    last: int
    """The times of receipt of the agent's first and last lines."""
    lead: float = -inf
    """The most that a stamp was ahead of its receipt. The agent's clock is at least this far ahead."""
    stamp: float = -inf
    """The latest of its stamps."""
    backlog: _Backlog | None = None
    """As it stood before the lines received at `last`. More of those may come, and their grouping must not matter."""


@dataclass
class Receipts:
    silence: float
    links: dict[str, Link] = field(default_factory=dict)

    def note(self, agent: str, stamp: int | None, received: int) -> None:
        link = self.links.get(agent) or self.links.setdefault(agent, Link(received, received))
        if received > link.last:
            link.backlog = link.backlog and self._backlog_left(link)
            if received - link.last > self.silence and link.stamp > -inf:
                link.backlog = _Backlog(link.backlog.usual_lag if link.backlog else link.last - link.stamp)
        link.first, link.last = min(link.first, received), max(link.last, received)
        if stamp is not None:
            link.lead, link.stamp = max(link.lead, stamp - received), max(link.stamp, stamp)

    def saved(self, agent: str) -> list[float | None]:
        """Its link as plain numbers, with None for infinite ones."""
        link = self.links.get(agent)
        numbers = [link.first, link.last, link.lead, link.stamp, *(link.backlog or ())] if link else []
        return [None if abs(number) == inf else number for number in numbers]

    def restore(self, agent: str, saved: list[float | None]) -> None:
        if saved:
            first, last, lead, stamp = (-inf if number is None else int(number) for number in saved[:4])
            backlog = [inf if number is None else int(number) for number in saved[4:7]]
            self.links[agent] = Link(int(first), int(last), lead, stamp, _Backlog(*backlog) if backlog else None)

    def is_catching_up(self, agent: str) -> bool:
        """Whether its last lines were old ones, held up by an outage, with more to follow."""
        link = self.links.get(agent)
        return link is not None and link.backlog is not None and self._backlog_left(link) is not None

    def _backlog_left(self, link: Link) -> _Backlog | None:
        backlog, lag, step = link.backlog, link.last - link.stamp, self.silence / 10
        if backlog is None or lag <= backlog.usual_lag + max(step, _JITTER):
            return None
        if lag < backlog.least_lag - step:
            return _Backlog(backlog.usual_lag, lag, link.last)
        # A clock that is slow, or stood still in the outage, never makes up the lag. Only a backlog gains on it.
        return backlog if link.last - backlog.gained_at <= self.silence else None
