"""What a log holds: its key names, its agents, its kinds of event and their fields."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, islice
from math import isfinite
from typing import Any

from teamwatch.detectors import mask
from teamwatch.errors import LogError
from teamwatch.evidence.lines import (
    TRANSCRIPT_KINDS,
    Broken,
    Item,
    JsonLines,
    Missing,
    Record,
    Remark,
    SelfContained,
    decode_line,
)
from teamwatch.evidence.values import UNREADABLE_KEY, as_text
from teamwatch.policy.dates import is_date
from teamwatch.policy.kinds import BATTERY, LEVELS, POSITION, SERVICE, STATUS_FIELDS
from teamwatch.policy.model import CONTROL_KINDS, SOURCE_KEYS
from teamwatch.readers.keys import bare, guess_source
from teamwatch.wording import listing, printable, quote

MOST_KINDS = 200
MOST_FIELDS = 60
DEEPEST_FIELD = 3
LONGEST_NAME = 100
MOST_VALUES = 20
_LONGEST_VALUE = 40
MOST_REMARKS = 5
_KEY_SAMPLE = 1000
_RESERVED_KINDS = (*CONTROL_KINDS, "mission_end", "<<", "")
_RESERVED_FIELDS = (*SOURCE_KEYS, "it", "<<")
# An id or a code among the keys of a tool's data is one of its values, and no field.
_FIELD_NAME = re.compile(r"(?!.*\d{3})(?=.*[a-z])[A-Za-z_][\w-]*", re.ASCII)
_ALWAYS_TEXT = ("role", "text", "name", "id")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_WRITTEN_DECIMAL = re.compile(r"-?\d{1,15}\.\d{1,15}", re.ASCII)


def can_be_named(name: str) -> bool:
    """Whether a draft may hold it. A policy is passed around, so it takes no secret from a log."""
    return len(name) <= LONGEST_NAME and mask(name) == name


@dataclass
class FieldSurvey:
    present: int = 0
    types: Counter[str] = field(default_factory=Counter)
    values: Counter[str] = field(default_factory=Counter)
    """The first few short texts, with how often each came."""
    dates: int = 0
    is_signed: bool = False
    """It may be negative, whatever this log shows."""
    lowest: Decimal | int = 0
    highest: Decimal | int = 0
    span: tuple[Decimal | int, Decimal | int] | None = None
    """The least and the greatest number. Unlike `lowest` and `highest`, it need not take in 0."""

    def add(self, value: object) -> None:
        self.present += 1
        if isinstance(value, str) and _WRITTEN_DECIMAL.fullmatch(value):
            value = Decimal(value)
        if isinstance(value, float):
            value = Decimal(repr(value)) if isfinite(value) else 0
        if isinstance(value, bool):
            self.types["bool"] += 1
        elif isinstance(value, int | Decimal):
            self.types["number"] += 1
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
            self.span = (min(self.span[0], value), max(self.span[1], value)) if self.span else (value, value)
        elif isinstance(value, str):
            self.types["text"] += 1
            self.dates += bool(_ISO_DATE.match(value)) and is_date(value)
            has_room = value in self.values or len(self.values) < MOST_VALUES
            if has_room and len(value) <= _LONGEST_VALUE and as_text(value) is not None and mask(value) == value:
                self.values[value] += 1
        elif isinstance(value, list):
            self.types["list"] += 1

    @property
    def has_one_type(self) -> bool:
        return len(self.types) == 1

    @property
    def type(self) -> str:
        if self.dates == self.present:
            return "time"
        commonest = max(self.types, key=self.types.__getitem__, default="text")
        # Text can hold a number but not the reverse; only a rare word among numbers is taken for a slip.
        if commonest == "number" and self.types["text"] * 4 > self.types["number"]:
            return "text"
        return "amount" if commonest == "number" and self.lowest >= 0 and not self.is_signed else commonest


@dataclass
class KindSurvey:
    name: str
    count: int = 0
    fields: dict[str, FieldSurvey] = field(default_factory=dict)
    has_more_fields: bool = False
    most_fields: int = MOST_FIELDS

    def add(self, values: Iterable[tuple[str, object]]) -> None:
        self.count += 1
        for name, value in dict(values).items():
            if name not in self.fields:
                if len(self.fields) >= self.most_fields or not can_be_named(name) or as_text(name) is None:
                    self.has_more_fields = True
                    continue
                self.fields[name] = FieldSurvey()
            self.fields[name].add(value)

    def drop_mixed(self) -> None:
        """A key that sometimes holds an object has no one type: each such event would be reported as faulty."""
        parents = {name[:dot] for name in self.fields for dot, character in enumerate(name) if character == "."}
        self.fields = {name: found for name, found in self.fields.items() if name not in parents}


@dataclass
class Survey:
    source: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, KindSurvey] = field(default_factory=dict)
    agents: Counter[str] = field(default_factory=Counter)
    ended: set[str] = field(default_factory=set)
    missions: set[str | None] = field(default_factory=set)
    has_more_kinds: bool = False
    time_digits: int = 0
    """How many digits the first time that is a number has before its point."""
    is_chat: bool = False
    unreadable: int = 0
    remarks: dict[str, None] = field(default_factory=dict)
    """What the readers said of the logs as wholes."""
    not_understood: dict[str, None] = field(default_factory=dict)
    """The names that a policy's `ignore` would have to list, in order."""
    tools: dict[str, KindSurvey] = field(default_factory=dict)
    """A transcript's tools, with their arguments as fields."""
    arguments: KindSurvey = field(default_factory=lambda: KindSurvey("", most_fields=MOST_KINDS * MOST_FIELDS))
    """Those of all tools together, since an argument that is declared for one tool is read in all."""
    has_more_tools: bool = False

    @property
    def places_vehicles(self) -> bool:
        fields = self.kinds[POSITION].fields if POSITION in self.kinds else {}
        return all(name in fields and fields[name].type == "number" for name in ("lat", "lon"))

    def add(self, data: Mapping[str, Any]) -> None:
        agent, kind, mission = (_name(data.get(self.source.get(key, key))) for key in ("agent", "kind", "mission"))
        if agent is None or kind is None:
            self.unreadable += 1
            return
        if agent == SERVICE and kind.startswith("@"):
            return
        self.agents[agent] += 1
        self.missions.add(mission)
        if not self.time_digits:
            whole = (_name(data.get(self.source.get("time", "time"))) or "").partition(".")[0]
            self.time_digits = len(whole) if whole.isdigit() else 0
        folded = kind.strip().casefold()
        if folded == "end":
            self.ended.add(agent)
        if folded in _RESERVED_KINDS:
            return
        if folded not in self.kinds:
            if len(self.kinds) >= MOST_KINDS or not can_be_named(kind):
                self.has_more_kinds = True
                return
            self.kinds[folded] = KindSurvey(kind.strip())
        taken = {*self.source.values(), *(["message"] if self.is_chat else [])}
        leaves = [
            leaf
            for key, value in data.items()
            if key not in taken and key.partition(".")[0] not in _RESERVED_FIELDS and all(key.split("."))
            for leaf in _leaves(key, value, 1)
        ]
        if self.is_chat and folded in TRANSCRIPT_KINDS:
            leaves = [leaf for leaf in leaves if all(map(_FIELD_NAME.fullmatch, leaf[0].split(".")))]
            if folded == "tool_call":
                self._add_call(data.get("name"), [(key[5:], value) for key, value in leaves if key[:5] == "args."])
            # The transcript's own fields come first, so that a large result leaves room for them.
            leaves = sorted((leaf for leaf in leaves if leaf[0].partition(".")[0] != "args"), key=_is_tools_own)
        self.kinds[folded].add(leaves)

    def _add_call(self, tool: object, arguments: list[tuple[str, object]]) -> None:
        if (name := _name(tool)) is None or not (key := bare(name)):
            return
        if key not in self.tools:
            if len(self.tools) >= MOST_KINDS or not can_be_named(name):
                self.has_more_tools = True
                return
            self.tools[key] = KindSurvey(name)
        self.tools[key].add(arguments)
        self.arguments.add(arguments)

    def argument(self, tool: KindSurvey, name: str) -> FieldSurvey:
        """What all tools have shown of it, unless they give it different types."""
        return self.arguments.fields[name] if self.arguments.fields[name].has_one_type else tool.fields[name]

    def settle_transcript(self) -> None:
        """What tools take and give has no schema, and two types in one tool would make some of its calls faulty."""
        self.arguments.drop_mixed()
        varying = {name for tool in self.tools.values() for name, seen in tool.fields.items() if not seen.has_one_type}
        self.arguments.fields = {name: seen for name, seen in self.arguments.fields.items() if name not in varying}
        for kind in (self.kinds[name] for name in TRANSCRIPT_KINDS & self.kinds.keys()):
            for name, seen in list(kind.fields.items()):
                if name in _ALWAYS_TEXT:
                    seen.types, seen.dates = Counter(text=1), 0
                elif name in ("error", "definite"):
                    seen.types = Counter(bool=1)
                elif not seen.has_one_type:
                    del kind.fields[name]


def _is_tools_own(leaf: tuple[str, object]) -> bool:
    return leaf[0].startswith("result")


def survey_log(items: Iterable[Item], paths: Sequence[str]) -> Survey:
    survey = Survey()
    records = _records(items, survey)
    sample = list(islice(records, _KEY_SAMPLE))
    survey.source = _source(sample, listing([printable(path) for path in paths]))
    for record in chain(sample, records):
        survey.add(record.data)
    if survey.is_chat:
        survey.settle_transcript()
    for surveyed in survey.kinds.values():
        surveyed.drop_mixed()
        for name in {"lat", "lon", *LEVELS}.intersection(surveyed.fields) if "lat" in surveyed.fields else ():
            surveyed.fields[name].is_signed = True
    # Readings are not amounts: their total means nothing.
    for name, seen in survey.kinds[BATTERY].fields.items() if BATTERY in survey.kinds else ():
        seen.is_signed |= name in STATUS_FIELDS[BATTERY]
    if not survey.agents:
        agent, kind = quote(survey.source["agent"]), quote(survey.source["kind"])
        raise LogError(f"{printable(sample[0].file)}: no readable event: none has text under both {agent} and {kind}")
    return survey


def _records(items: Iterable[Item], survey: Survey) -> Iterator[Record]:
    for item in chain.from_iterable(map(_decoded, items)):
        if isinstance(item, Record):
            yield item
        if isinstance(item, Missing) and item.name and len(survey.not_understood) < MOST_FIELDS:
            survey.not_understood[item.name] = None
        survey.unreadable += isinstance(item, Broken) or (isinstance(item, Missing) and not item.name)
        if isinstance(item, Remark) and len(survey.remarks) < MOST_REMARKS:
            survey.remarks[f"{item.file}: {item.message}"] = None
        survey.is_chat |= isinstance(item, SelfContained)


def _decoded(item: Item) -> Iterable[Item | None]:
    if isinstance(item, JsonLines):
        return (decode_line(item.file, number, text) for number, text in enumerate(item.lines, item.first_line))
    return [item]


def _source(sample: Sequence[Record], files: str) -> dict[str, str]:
    if not sample:
        raise LogError(f"{files}: no readable event. A log is JSON lines, a JSON list, a table or a chat transcript.")
    counts = Counter(key for record in sample for key, value in record.data.items() if _name(value) is not None)
    # A key that few events carry is one kind's field, whatever its name, unless it is the contract's own.
    source = guess_source(key for key, count in counts.items() if 2 * count >= len(sample) or key in SOURCE_KEYS)
    for key, meaning in (("agent", "who acted"), ("kind", "what they did")):
        if key not in source:
            raise LogError(
                f"{printable(sample[0].file)}:{sample[0].line}: no key seems to say {meaning}; the keys are "
                f'{listing([quote(name) for name in counts], 12)}. Rename the right one to "{key}", or write the '
                f"policy yourself with `source: {{{key}: KEY}}`."
            )
    return source


def _name(value: object) -> str | None:
    return as_text(value) or None


def _leaves(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    if not isinstance(value, dict):
        if value is not None:
            yield name, value
    elif depth < DEEPEST_FIELD and UNREADABLE_KEY not in value:
        for key, inner in value.items():
            if key and "." not in key:  # No dotted name could reach any other.
                yield from _leaves(f"{name}.{key}", inner, depth + 1)
