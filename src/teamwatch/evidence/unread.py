"""What could not be read: broken lines, parts that a reader did not understand, and kinds that a format lacks.

Nothing says whose acts these are, so each is a hole for everyone, even an agent whose stream has ended.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf
from typing import Any

from teamwatch.evidence.event import Agent, Cause, Changes, Hole, Pool, Someone
from teamwatch.evidence.lines import Holds, Missing
from teamwatch.evidence.values import as_text
from teamwatch.policy import Policy
from teamwatch.policy.kinds import kinds_needed
from teamwatch.wording import ignore_line, listing, quote, shorten

MOST_CAUSES = 20
"""A mission's further causes make one hole together."""
_OTHERS = "further parts were not read; the warnings name them"


def read_missing(line: Mapping[str, Any], mission: str | None) -> Missing:
    """From the line that `Missing.as_fields` made. What cannot be read of it is taken at its widest."""
    kinds = line.get("kinds")
    named = frozenset(kinds) if isinstance(kinds, list) and all(isinstance(kind, str) for kind in kinds) else None
    cause, name = as_text(line.get("cause")) or "a part was not read", as_text(line.get("name")) or ""
    return Missing("", 0, mission, cause, name, named, "anywhere")


class Unread:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.holes: list[Hole] = []
        self._by_cause: dict[tuple[str, frozenset[str] | None], Hole] = {}
        self._sources: dict[str, frozenset[str]] = {}
        self._settled_for: object = None

    def __bool__(self) -> bool:
        return bool(self._by_cause or self._sources)

    def add(self, missing: Missing, rank: int) -> None:
        remedy = f"if it holds no act, add {ignore_line([missing.name])}" if missing.name else "it needs the whole log"
        key = f"{shorten(missing.cause, 200)}; {remedy}", missing.kinds
        if key not in self._by_cause and len(self._by_cause) >= MOST_CAUSES:
            key = _OTHERS, None
        first = rank if missing.where == "here" else -inf
        last = inf if missing.where == "anywhere" else rank
        hole = self._by_cause.setdefault(key, Hole("", Cause.UNREAD, ranks=(first, last), kinds=key[1], note=key[0]))
        hole.ranks, self._settled_for = (min(first, hole.ranks[0]), max(last, hole.ranks[1])), None

    def limit(self, source: Holds) -> None:
        self._sources[source.source], self._settled_for = source.kinds | self._sources.get(source.source, set()), None

    def settle(self, everyone: Callable[[], list[Agent]], team: object, told: set[str], changes: Changes) -> None:
        """`team` changes when `everyone` may have. `told` are the kinds that have come, or that a guard records."""
        if self._settled_for == (team, told):
            return
        self._settled_for = team, told
        blanks = [*self._by_cause.values(), *self._beyond_sources(told)]
        agents = everyone() if blanks else []
        holes = [
            replace(blank, agent=agent, headcount=inf if isinstance(agent, Someone) else 1)
            for blank in blanks
            for agent in agents
        ]
        changes.swap(self.holes, holes)
        self.holes = holes

    def _beyond_sources(self, seen: set[str]) -> list[Hole]:
        """A kind that has come after all has another source, whose own streams say how whole it is."""
        if not self._sources:
            return []
        lacking = sorted(_kinds_from_logs(self._policy).difference(seen, *self._sources.values()))
        sources = listing(sorted(self._sources)) if lacking else ""
        return [
            Hole(
                "",
                Cause.UNREAD,
                kinds=frozenset([kind]),
                note=f"{sources} cannot hold events of {quote(kind)}; it needs a log that records them",
            )
            for kind in lacking
        ]


@lru_cache(maxsize=16)
def _kinds_from_logs(policy: Policy) -> set[str]:
    return kinds_needed(policy, policy.rules.values()) - policy.derived_kinds - policy.service_kinds


@dataclass
class BrokenLines:
    """How many events some unreadable lines may have held, and where the first and last of them stand."""

    events: float = 0
    first: float = inf
    last: float = -inf

    def add(self, events: int | None, rank: int) -> None:
        self.events += inf if events is None else events
        self.first, self.last = min(self.first, rank), rank

    def holes(self) -> list[Hole]:
        if not self.events:
            return []
        return [Hole("", Cause.UNREADABLE, size=self.events, ranks=(self.first, self.last), pool=Pool(self.events))]
