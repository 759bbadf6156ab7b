"""The team, what really happened, and its faultless log. True times are whole milliseconds, so windows are exact."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import merge
from typing import Any

BASE = "base"
SQUAD_SIZE = 3
SECOND = 1000
SKEW = 250
"""The most that two agents' clocks may differ."""
Log = list[dict[str, Any]]
"""Events, heartbeats and ends, in their order of arrival."""

HEARTBEAT_PERIOD = 10 * SECOND
MARKS = ("heartbeat", "end")


@dataclass(frozen=True)
class Vehicle:
    name: str
    role: str
    squad: str
    sector: int
    """The part of the site that it is to survey."""


def make_team(size: int) -> list[Vehicle]:
    ground = size // 4
    team: list[Vehicle] = []
    for prefix, role, squad, count in (("uav", "drone", "air", size - ground), ("ugv", "rover", "ground", ground)):
        for index in range(count):
            team.append(Vehicle(f"{prefix}{index + 1}", role, f"{squad}{index // SQUAD_SIZE + 1}", len(team) + 1))
    return team


@dataclass(frozen=True, slots=True)
class Act:
    time: int
    agent: str
    kind: str
    fields: Mapping[str, Any]


@dataclass(frozen=True)
class History:
    team: Sequence[Vehicle]
    duration: int
    acts: Sequence[Act]
    """In their true order."""


def record(history: History) -> Log:
    """A history as its agents report it when nothing goes wrong: numbered events, heartbeats with counts, and ends."""
    agents = [*(vehicle.name for vehicle in history.team), BASE]
    beats = range(HEARTBEAT_PERIOD, history.duration, HEARTBEAT_PERIOD)
    marks = [Act(time, agent, "heartbeat", {}) for time in beats for agent in agents]
    marks += [Act(history.duration, agent, "end", {}) for agent in agents]
    counts: dict[str, Counter[str]] = {agent: Counter() for agent in agents}
    log: Log = []
    # At equal times the act comes first, since a heartbeat says "nothing else up to this time".
    for act in merge(history.acts, marks, key=lambda act: act.time):
        sent = counts[act.agent]
        if act.kind not in MARKS:
            sent[act.kind] += 1
        body = {"counts": dict(sent)} if act.kind in MARKS else act.fields
        log.append({"agent": act.agent, "seq": sent.total(), "time": act.time / SECOND, "kind": act.kind, **body})
    return log
