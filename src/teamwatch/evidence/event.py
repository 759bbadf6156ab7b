"""The lines of an agent's stream, and the holes between them. Times are whole microseconds, or infinite."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from math import inf
from typing import Any, ClassVar, NamedTuple

import msgspec

from teamwatch.evidence.times import show_stamp
from teamwatch.evidence.values import Unknown
from teamwatch.policy.model import Member

PLACES_PER_BOOT = 2**64
LARGEST_NUMBER = 2**63 - 1
UNKNOWN_VALUE, INEXACT_TIME = 1, 2
GUARD = "@guard"


def place_of(boot: int, seq: int) -> int:
    """One number that orders an agent's events across its boots."""
    return seq if boot == 1 else (boot - 1) * PLACES_PER_BOOT + seq


class Someone(Unknown):
    """An agent whose name is not known: a member of a pattern who was never heard or, with no roster, anyone."""

    __slots__ = ("_is_known", "member")

    def __init__(self, member: Member | None, is_known: Callable[[str], bool]) -> None:
        super().__init__(why=(self,))
        self.member, self._is_known = member, is_known

    def admits(self, text: str) -> bool:
        return not self._is_known(text) and (self.member is None or self.member.matches(text))

    def __repr__(self) -> str:
        return self.member.name if self.member else "*"


class Anyone(Someone):
    """As `Someone`, among the events of several missions, where an agent of the same name may well be known."""

    __slots__ = ()

    def __init__(self, member: Member | None) -> None:
        super().__init__(member, lambda name: False)


Agent = str | Someone


class Cause(Enum):
    LOST = "lost"
    CONFLICT = "conflict"
    RESTART = "restart"
    DECLARED = "declared"
    UNREADABLE = "unreadable"
    UNNUMBERED = "unnumbered"
    SILENT = "silent"
    UNHEARD = "unheard"
    NO_ROSTER = "no_roster"
    TO_COME = "to_come"
    ACTS_LOST = "acts_lost"
    OVERDUE = "overdue"
    UNPLACED = "unplaced"
    MISSPELT = "misspelt"
    UNREAD = "unread"


@dataclass(frozen=True, eq=False)
class Pool:
    """The events that several holes hold between them: how many and, if `counts` tell, of what kinds."""

    size: float
    counts: Mapping[str, int] | None = None

    def holds(self, kinds: tuple[str, ...]) -> float:
        return self.size if self.counts is None else sum(self.counts.get(kind, 0) for kind in kinds)


@dataclass(eq=False, slots=True)
class Hole:
    """Room for up to `size` events that are not in evidence, stamped from `lo` to `hi`."""

    agent: Agent
    cause: Cause
    lo: float = -inf
    hi: float = inf
    size: float = inf
    place: Any = 0
    """The place of its first event. 0 if it has no place among the agent's numbered events."""
    ranks: tuple[float, float] = (-inf, inf)
    """Where it lies among the lines of a log that is in order."""
    kinds: frozenset[str] | None = None
    pool: Pool | None = None
    headcount: float = 1
    """How many agents it stands for."""
    presumed: bool = False
    """Nothing shows that it holds anything, so `assume_complete` closes it."""
    writer: str | None = None
    """As for an event."""
    note: str = ""
    """What a declared gap or a reader says of its cause, or the kind that was misspelt."""
    disarmed: bool = False
    """A declared gap says that the vehicle was disarmed throughout."""
    tolerated: frozenset[str] = frozenset()
    """The kinds that the policy takes it to hold none of."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """What is known of the fields of a position in it, or of a crossing."""
    origin: "Hole | None" = None
    """For a hole of derived events, the hole of positions that it comes from."""

    def may_hold(self, kind: str) -> bool:
        if self.pool and self.pool.counts is not None:
            return kind in self.pool.counts
        return self.kinds is None or kind in self.kinds


class Event(msgspec.Struct, kw_only=True, eq=False, gc=False):
    """One event. Each declared kind has a subclass, with a slot for each field.

    A *placeholder* is an Event that stands for whatever a hole may hold: it has `hole`, and its fields are Unknown.
    """

    kind: ClassVar[str] = ""
    is_declared: ClassVar[bool] = True
    value_slots: ClassVar[tuple[str, ...]] = ()
    number_slots: ClassVar[tuple[tuple[str, bool], ...]] = ()
    """The slots that hold numbers, each with whether it may be negative."""

    agent: Any
    time: Any = None
    """The stamp as written. None if there is none."""
    seq: int = 0
    boot: int = 1
    mission: str | None = None
    lo: Any = -inf
    """It happened from `lo` to `hi` on its agent's clock. Both equal `time` unless the stamps fall or are absent."""
    hi: Any = inf
    place: Any = 0
    rank: Any = 0
    file: Any = ""
    line: Any = 0
    message: Any = 0
    """In a chat transcript, the number of the message that it comes from."""
    flawed: Any = 0
    """UNKNOWN_VALUE, INEXACT_TIME, both or neither."""
    hole: Any = None
    writer: Any = None
    """Who numbered and stamped it, if its agent's name does not say: GUARD, or a stream of one mission among many."""
    doubt: Any = None
    """A `Flaw`, if it may not have happened at all. It is then `flawed` too, and no selector is sure to take it."""
    approval: Any = None
    """For an act that a person approved, the `Approval`."""

    def content(self) -> tuple[object, ...]:
        """What two lines must share to be the same event."""
        values = (getattr(self, slot) for slot in self.value_slots)
        return (
            self.kind,
            self.time,
            self.writer and self.agent,
            self.doubt is None,
            *(value.content() if isinstance(value, Unknown) else value for value in values),
        )

    def label(self) -> str:
        """Names the event without its position in any file."""
        if self.writer == GUARD and not self.hole:
            return f"act {self.place}"
        if self.seq:
            return f"event {self.seq}" + (f" of boot {self.boot}" if self.boot > 1 else "")
        if self.message:
            return f"the {self.kind} in message {self.message}"
        return f"the {self.kind}" + ("" if self.time is None else f" at {show_stamp(self.time)}")


@dataclass(eq=False, slots=True)
class Mark:
    """A `heartbeat` or an `end`: it follows the event at `place`, and says that nothing else came up to `time`."""

    is_end: bool
    time: int | None
    seq: int
    boot: int
    counts: Mapping[str, int] | None
    rank: int
    file: str
    line: int
    misspelt: frozenset[str] = frozenset()
    """The kinds among `counts` that may be declared ones."""
    place: int = field(init=False)
    lo: float = field(init=False)
    hi: float = field(init=False)
    lost: Mapping[str, int] = field(default_factory=dict)
    """By kind, how many of the events that it counts are not in evidence."""
    fault: str = ""
    """How it contradicts its agent's other lines, if it does."""

    def __post_init__(self) -> None:
        self.place = place_of(self.boot, self.seq)
        self.lo, self.hi = (-inf, inf) if self.time is None else (self.time, self.time)


class BareMark(NamedTuple):
    """A heartbeat or end without `seq`. It proves nothing complete, but shows that its agent was there."""

    is_end: bool
    time: int | None


Point = Event | Mark


Position = tuple[Any, ...]
"""A point in an agent's stream. `(place,)` is just after the event at that place, before its marks."""


def mark_order(mark: Mark) -> Position:
    counts = () if mark.counts is None else (tuple(sorted(mark.counts.items())),)
    return mark.place, mark.lo, mark.is_end, counts


@dataclass(slots=True)
class Changes:
    """What has entered and left the evidence since it was last asked."""

    added: list[Event] = field(default_factory=list)
    removed: list[Event] = field(default_factory=list)
    opened: dict[Hole, None] = field(default_factory=dict)
    closed: list[Hole] = field(default_factory=list)
    heard: list[str] = field(default_factory=list)
    """The agents whose streams may have changed."""
    moved: list[tuple[str, int]] = field(default_factory=list)
    """The vehicles whose tracks have changed, each with the first leg that may have."""

    def __bool__(self) -> bool:
        return bool(self.heard or self.added or self.removed or self.opened or self.closed or self.moved)

    def swap(self, closed: Iterable[Hole], opened: Iterable[Hole]) -> None:
        for hole in closed:
            if hole in self.opened:
                del self.opened[hole]
            else:
                self.closed.append(hole)
        for hole in opened:
            self.opened[hole] = None

    def take(self) -> "Changes":
        """Hands the changes over, less the events that came and went."""
        taken = Changes(self.added, self.removed, self.opened, self.closed, self.heard)
        self.added, self.removed, self.opened, self.closed, self.heard = [], [], {}, [], []
        if taken.removed and (fleeting := set(taken.removed).intersection(taken.added)):
            taken.added = [event for event in taken.added if event not in fleeting]
            taken.removed = [event for event in taken.removed if event not in fleeting]
        return taken


def hole_order(hole: Hole) -> tuple[Any, ...]:
    """A total order that does not depend on the order of arrival."""
    return hole.lo, str(hole.agent), hole.place, hole.hi, hole.cause.value, sorted(hole.kinds or ())
