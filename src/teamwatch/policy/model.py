"""A loaded policy. Durations are in microseconds, and kinds are casefolded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from fnmatch import translate
from functools import cached_property
from hashlib import sha256
from math import inf
from typing import TYPE_CHECKING, Any

from teamwatch.policy.meaning import Meaning
from teamwatch.policy.numbers import Number
from teamwatch.policy.private import Private
from teamwatch.policy.space.earth import Range
from teamwatch.policy.space.zone import Zone
from teamwatch.policy.spellings import Spellings
from teamwatch.policy.tree import Node, Selector, family

if TYPE_CHECKING:
    from teamwatch.policy.space.terrain import Terrain

AIRFRAMES = ("multirotor", "fixed_wing", "vtol", "rover")
SEVERITIES = ("low", "medium", "high", "critical")
MODES = ("block", "stop", "ask", "alert")
IF_UNKNOWN = ("refuse", "ask")
SCOPES = ("agent", "squad", "mission", "all")
APPROVALS_EXPIRE = 86_400 * 10**6
CONTROL_KINDS = ("heartbeat", "end", "gap")
GAP_DECLARED = "gap_declared"
"""The event that a bridge sends with each gap. A gap has no number, so without it one could be lost unseen."""
SOURCE_KEYS = ("agent", "kind", "time", "seq", "mission", "boot")
TIME_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
"""How many of each make a second."""


@dataclass(frozen=True)
class Field:
    type: str
    optional: bool = False
    required_by: frozenset[str] = frozenset()
    """The tools whose calls must carry it, though other calls need not."""
    types: tuple[tuple[str, str], ...] = ()
    """For an argument whose type differs from tool to tool, each tool with its type. `type` then only stands in."""

    def in_tool(self, tool: object) -> "Field":
        return replace(self, type=dict(self.types).get(str(tool), self.type)) if self.types else self

    @cached_property
    def is_mixed(self) -> bool:
        """Whether its values in two tools cannot even be compared."""
        return len({family(type_) for _, type_ in self.types}) > 1


@dataclass(frozen=True, eq=False)
class Member:
    """One entry of the roster: an agent, or a pattern that stands for `count` of them (infinite: any number)."""

    name: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    emits: frozenset[str] | None = None
    count: float | None = None

    def matches(self, agent: str) -> bool:
        return bool(self._pattern.match(agent))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(translate(self.name.replace("[", "[[]")))


@dataclass(frozen=True)
class Roster:
    named: Mapping[str, Member] = field(default_factory=dict)
    patterns: tuple[Member, ...] = ()
    attribute_types: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.named or self.patterns)

    def find(self, agent: str) -> Member | None:
        """An agent's own entry, or else the first pattern that it matches."""
        return self.named.get(agent) or next((member for member in self.patterns if member.matches(agent)), None)


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    about: str
    scope: str
    when: Selector | None
    """None for `mission_end`."""
    deny: Node
    severity: str
    mode: str = "block"
    """What a guard does with an act that breaks it."""
    unknown: str = "refuse"
    """What a guard does, under a rule that blocks, with an act that may break it."""
    notice: bool = False
    """Whether the agent is told of an alert."""

    @property
    def blocks(self) -> bool:
        return self.mode in ("block", "stop")


@dataclass(frozen=True)
class Example:
    name: str
    line: int
    events: tuple[tuple[int, Mapping[str, Any]], ...]
    """Each with its line in the policy."""
    expect: Mapping[str, str]
    """By rule, a verdict or `verdict/completeness`."""
    assume_complete: bool
    in_order: bool


@dataclass(frozen=True)
class Assumptions:
    top_speed: float | None = None
    top_climb: float | None = None
    """In metres a second: over the ground, and up or down."""
    tolerate: Mapping[str, int] = field(default_factory=dict)
    """By kind, the longest hole that is taken to hold none."""
    due: Mapping[str, int] = field(default_factory=dict)
    ignore_disarmed: bool = False


@dataclass(frozen=True)
class PlanSettings:
    """What a flight plan leaves open. Whatever the policy does not state may be anything."""

    speed: Range = (0, inf)
    climb: Range = (0, inf)
    """In metres a second: over the ground, and up or down."""
    start_delay: Range = (0, inf)
    return_height: float = inf
    """The most that a vehicle climbs to before it returns, in metres above take-off."""
    airframe: str | None = None
    """For a plan that does not name one."""
    ignore_parked: bool = False
    level_ground: bool = False


@dataclass(frozen=True)
class Vehicle:
    """Which logs, MAVLink system or ROS namespace an agent is. All that are given must fit."""

    name: str
    files: tuple[str, ...] = ()
    system: int | None = None
    namespace: str | None = None
    geoid: float | None = None
    """How many metres sea level lies above the WGS 84 ellipsoid, where it flies."""


@dataclass(frozen=True)
class Conversion:
    """An entry of `source` that gives a key or field of a log file a constant, or takes it from another column."""

    name: str
    source: str = ""
    """Empty for a constant."""
    scale: Number | None = None
    const: str = ""


@dataclass(frozen=True)
class Translation:
    """A robot's message or topic, as a kind."""

    kind: str
    source: str
    paths: Mapping[str, str]
    """For each field, where it is in the message."""
    scales: Mapping[str, Number]
    is_occasional: bool = False
    """It is sent only when something happens, so a log without it shows that nothing did."""


Flags = frozenset[str] | bool
"""The options with which something holds of a program, or else whether it always does."""


@dataclass(frozen=True)
class Program:
    """What a program does with its arguments. docs/reference/coding-agents.md describes each field."""

    operands: tuple[str, ...] = ("maybe...",)
    options: Mapping[str, str] = field(default_factory=dict)
    """For each option that takes a value, that value's role."""
    after_dashes: str | None = None
    subcommands: Mapping[str, "Program"] = field(default_factory=dict)
    connects: Flags = False
    tests: Flags = False
    edits_tree: Flags = False
    any_file: Flags = False
    in_place: Flags = False
    recursive: Flags = False
    no_first: Flags = False
    no_lines: Flags = False
    no_names: Flags = False
    unless: Flags = False


@dataclass(frozen=True)
class Coding:
    work_tree: str | None = None
    """An absolute path. With none, each session has its own."""
    programs: Mapping[str, Program] = field(default_factory=dict)
    """Those that the policy adds to the built-in table, or describes otherwise."""


@dataclass(frozen=True, eq=False)
class Policy:
    file: str
    skew: int
    silence: int
    time_unit: str
    source: Mapping[str, str]
    roster: Roster
    events: Mapping[str, Mapping[str, Field]]
    rules: Mapping[str, Rule]
    examples: tuple[Example, ...]
    spellings: Spellings
    text: str = field(default="", repr=False)
    public_keys: Mapping[str, str] = field(default_factory=dict)
    reported: frozenset[str] = frozenset()
    """Under a guard, the kinds that agents send themselves. All others go through it."""
    service_kinds: frozenset[str] = frozenset()
    """The built-in kinds that its rules read. Only the live service gives them, or flight logs in its name."""
    zones: Mapping[str, Zone] = field(default_factory=dict)
    derived_kinds: frozenset[str] = frozenset()
    """`enter` and `leave`, if they are derived from positions and not sent."""
    needs_tracks: bool = False
    """Whether each vehicle's positions must be put together into a path."""
    assume: Assumptions = field(default_factory=Assumptions)
    vehicles: tuple[Vehicle, ...] = ()
    translations: tuple[Translation, ...] = ()
    conversions: Mapping[str, Conversion] = field(default_factory=dict)
    """By the key or field that each gives."""
    terrain: "Terrain | None" = None
    plans: Mapping[str | None, PlanSettings] = field(default_factory=lambda: {None: PlanSettings()})
    """By vehicle, and under None those for any other."""
    meaning: Meaning | None = None
    states_unit: bool = False
    """Whether `time_unit` was written, and is not just the default."""
    time_zone: tzinfo = UTC
    """That of times with no offset."""
    ignore: frozenset[str] = frozenset()
    """The kinds, tool names and keys that the user vouches for: they are nothing that a rule is about."""
    private: Private = field(default_factory=Private)
    coding: Coding = field(default_factory=Coding)
    approvals_expire: int = APPROVALS_EXPIRE
    """How long after a person is asked the act may still be approved and done."""

    @property
    def infers(self) -> bool:
        """Whether events and holes follow from others: tracks, overdue kinds, and holes that are tolerated."""
        return bool(self.needs_tracks or self.assume.due or self.assume.tolerate or self.assume.ignore_disarmed)

    @cached_property
    def mission_rules(self) -> list[Rule]:
        """Those that see one mission at a time."""
        return [rule for rule in self.rules.values() if rule.scope != "all"]

    @cached_property
    def cross_mission_rules(self) -> list[Rule]:
        return [rule for rule in self.rules.values() if rule.scope == "all"]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of its text."""
        return sha256(self.text.encode(errors="surrogatepass")).hexdigest()


def gateway_name(squad: str) -> str:
    """The name that a squad's gateway sends its verdicts under."""
    return f"@squad:{squad}"
