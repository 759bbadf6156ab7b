"""A policy and a true history, as plain data."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cache
from zoneinfo import ZoneInfo

from tests.oracle.syntax import calls_of, options_of, parse, starts_the_state

SECOND = 1000
EPOCH = datetime.fromtimestamp(0, UTC)
TOOL_CALL, TOOL_RESULT = "tool_call", "tool_result"
USUAL_START = 10 * SECOND


def exact(value):
    """A JSON value with its decimals as written."""
    if isinstance(value, list):
        return [exact(item) for item in value]
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    return Fraction(str(value)) if isinstance(value, float) else value


def as_json(value):
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else float(value)
    return value


def seconds(milliseconds):
    return as_json(Fraction(milliseconds, SECOND))


@cache
def instant(text, zone="UTC"):
    """An ISO date or time, in seconds since 1970."""
    moment = datetime.fromisoformat(text)
    return Fraction(
        (moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)) - EPOCH) // timedelta(milliseconds=1), SECOND
    )


def iso_time(milliseconds, zone=UTC):
    return (EPOCH + timedelta(milliseconds=int(milliseconds))).astimezone(zone).isoformat()


@dataclass(frozen=True)
class Abridgement:
    """A rule as its policy writes it, with names for some of its parts."""

    when: str
    deny: str
    definitions: dict


@dataclass(frozen=True)
class Rule:
    when: str
    deny: str
    scope: str = "mission"
    wild: bool = False
    """A random composition, not the shape of a real rule."""
    abridged: Abridgement | None = None

    @property
    def words(self):
        return set(re.findall(r"\w+", f"{self.when} {self.deny}"))

    @property
    def windows(self):
        return [int(Fraction(width) * SECOND) for width in re.findall(r"(?:within|next)=([\d.]+)", self.deny)]

    @property
    def numbers(self):
        return [Fraction(number) for number in re.findall(r"(?<![\w=.])-?\d+(?:\.\d+)?", f"{self.when} {self.deny}")]

    @property
    def periods(self):
        return re.findall(r'during="(\w+)"', self.deny)

    @property
    def reads_whole_args(self):
        return bool(re.search(r"\bargs\b(?!\.)|skip_failed", f"{self.when} {self.deny}"))

    @property
    def only_looks_back(self):
        return not self.words & {"next", "mission_end"} and not self.needs_horizon

    @property
    def needs_horizon(self):
        """Whether one of its durations may run on to the agents' ends."""
        return any(
            self.when == "mission_end" or starts_the_state(parse(self.when), call.args[0], options_of(call)["until"])
            for call in calls_of("duration", self.deny)
        )

    @property
    def measures_time(self):
        """Whether it takes the distance between two events as a number."""
        return "duration" in self.words or ".time" in self.deny


@dataclass(frozen=True)
class Policy:
    events: dict
    rules: dict
    roster: dict = field(default_factory=dict)
    constants: dict = field(default_factory=dict)
    skew: int = 0
    tools: dict = field(default_factory=dict)
    """Their arguments are in `events` too, as the optional fields of a call that they declare."""
    zone: str = "UTC"
    start: int = USUAL_START
    """When its missions begin."""

    @property
    def reads_whole_args(self):
        return any(rule.reads_whole_args for rule in self.rules.values())

    @property
    def needs_horizon(self):
        return any(rule.needs_horizon for rule in self.rules.values())

    def required_arguments(self, kind, fields):
        """The fields that an event must have because of the tool that it calls."""
        arguments = self.tools.get(fields.get("name"), {}) if kind in (TOOL_CALL, TOOL_RESULT) else {}
        return [f"args.{name}" for name, declared in arguments.items() if not declared.startswith("optional")]

    def roster_entry(self, agent):
        """None for an agent that is not on the roster."""
        return next((entry for name, entry in self.roster.items() if fnmatchcase(agent, name)), None)

    def attributes(self, agent):
        return self.roster_entry(agent) or {}

    def members(self):
        """The roster's agents, with those of a pattern numbered from 1."""
        return [
            name.replace("*", str(number + 1))
            for name, entry in self.roster.items()
            for number in range(entry.get("count", 1))
        ]

    def kinds_read_by(self, rule):
        words = rule.words | ({TOOL_RESULT} if "skip_failed" in rule.words else set())
        return [kind for kind in self.events if kind in words]

    def to_yaml(self):
        lines = ["version: 1", f"clock: {{skew: {seconds(self.skew)}, zone: {self.zone}}}"]
        used = {name: value for name, value in self.constants.items() if self._reads(name)}
        events = dict(self.events)
        if self.tools:
            for kind in events.keys() & {TOOL_CALL, TOOL_RESULT}:
                events[kind] = {name: type_ for name, type_ in events[kind].items() if not name.startswith("args.")}
        abridged = [rule.abridged for rule in self.rules.values() if rule.abridged]
        macros = {name: text for rule in abridged for name, text in rule.definitions.items()}
        sections = {"const": used, "agents": self.roster, "events": events, "tools": self.tools, "define": macros}
        for title, section in sections.items():
            if section:
                lines.append(f"{title}:")
                lines += [f'  "{name}": {json.dumps(value)}' for name, value in section.items()]
        lines.append("rules:")
        for name, rule in self.rules.items():
            text = rule.abridged or rule
            lines += [f"  {name}:", f"    scope: {rule.scope}", f"    when: '{text.when}'", f"    deny: '{text.deny}'"]
        return "\n".join(lines) + "\n"

    def _reads(self, word):
        return any(word in rule.words for rule in self.rules.values())


@dataclass(frozen=True)
class Event:
    agent: str
    kind: str
    time: int
    """When it truly happened."""
    stamp: int
    """What its agent's clock said."""
    fields: dict = field(default_factory=dict)
    """By dotted name. An absent field is left out, and a field of type `time` is its ISO text."""
    true_stamp: int | None = None
    """What that clock truly showed, if `stamp` is false."""

    @property
    def offset(self):
        return (self.stamp if self.true_stamp is None else self.true_stamp) - self.time


@dataclass(frozen=True)
class History:
    agents: list
    events: list
    """In their true order."""
    ends: dict = field(default_factory=dict)
    """When each agent truly ended."""
