"""The `source`, `events` and `agents` sections: what may happen, who may do it, and who must sign."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import inf
from typing import Any

from teamwatch.policy.constants import alike, type_of
from teamwatch.policy.document import Part
from teamwatch.policy.model import CONTROL_KINDS, SOURCE_KEYS, Conversion, Field, Member, Roster, gateway_name
from teamwatch.policy.numbers import as_number
from teamwatch.policy.tree import FIELD_TYPES, NUMBER, TABLE, TEXT, TIME, family
from teamwatch.wording import nearest, quote, suggest

_FAMILIAR_TYPES = {"str": "text", "string": "text", "int": "number", "integer": "number", "float": "number"}
_FAMILIAR_TYPES |= {"date": "time", "datetime": "time", "array": "list", "dict": "object"}
_ROSTER_KEYS = ("squad", "emits", "count", "public_key")
_KEY = re.compile(r"[A-Za-z0-9+/]{43}=")


def read_source(section: Part) -> dict[str, str]:
    """The log's own name for each of the keys that every event has."""
    pairs = ((key.content, part) for key, part in section.pairs("source"))
    given = {key: part.text(key) for key, part in pairs if key in SOURCE_KEYS and not part.is_mapping}
    source = {key: given.get(key, key) for key in SOURCE_KEYS}
    for key, name in given.items():
        if twin := next((other for other in SOURCE_KEYS if other != key and source[other] == name), None):
            raise section.error(f"{quote(name)} cannot be both `{key}` and `{twin}`. Map `{twin}` to another name.")
    return source


def read_conversions(section: Part, events: Mapping[str, Mapping[str, Field]]) -> dict[str, Conversion]:
    """The rest of `source`: its fields, constants and scales."""
    types: dict[str, set[str]] = defaultdict(set, time={TIME})
    for name, field in (pair for fields in events.values() for pair in fields.items()):
        types[name].add(family(field.type))
    known = [*SOURCE_KEYS, *types]
    entries = [(key.choice("key of source", known), part) for key, part in section.pairs("source")]
    return {
        name: _read_conversion(name, part, is_number=bool(types[name]) and types[name] <= {NUMBER, TIME})
        for name, part in entries
        if part.is_mapping or name not in SOURCE_KEYS
    }


def _read_conversion(name: str, part: Part, is_number: bool) -> Conversion:
    what = f"the source of {quote(name)}"
    given = part.options(what, ("from", "scale", "const")) if part.is_mapping else {"from": part}
    if given.keys() == {"const"}:
        if name in ("time", "seq") or not (const := given["const"].text("const").strip()):
            raise part.error(f"{quote(name)} cannot be this constant.")
        if is_number and as_number(const) is None:
            raise given["const"].error(f"{quote(name)} is a number, so its constant must be one.")
        return Conversion(name, const=const)
    if "const" in given or "from" not in given or not (source := given["from"].text("from").strip()):
        raise part.error(f"{what} is a column's name, {{from: COLUMN, scale: NUMBER}} or {{const: VALUE}}.")
    if "scale" not in given:
        return Conversion(name, source)
    if not (is_number and (scale := as_number(given["scale"].scalar("scale")))):
        raise given["scale"].error("`scale` gives a number other than 0, for `time` or a field that is a number.")
    if source == name:
        # Flight logs, exports and live events would be read in the wrong unit.
        remedy = "Use `clock.unit`" if name == "time" else "Rename the column or the field"
        raise given["from"].error(f"a scaled column needs another name than {quote(name)}. {remedy}.")
    return Conversion(name, source, scale)


def read_events(section: Part, source: Mapping[str, str]) -> dict[str, dict[str, Field]]:
    events: dict[str, dict[str, Field]] = {}
    for key, fields in section.pairs("events"):
        kind = key.content.strip().casefold()
        if kind in (*CONTROL_KINDS, "mission_end", "") or kind.startswith("@"):
            raise key.error(f"{quote(kind)} is a reserved kind and cannot be declared.")
        if kind in events:
            raise key.error(f"{quote(kind)} is declared twice: kinds are matched without regard to case.")
        events[kind] = {}
        for name, declared in fields.pairs(f"the fields of {quote(kind)}"):
            if name.content.split(".")[0] in ("agent", "time", "it") or name.content in source.values():
                raise name.error(f"{quote(name.content)} is reserved for every event, and is not declared.")
            events[kind][name.content] = _read_field(declared)
    return events


def add_tools(section: Part, events: dict[str, dict[str, Field]]) -> None:
    """Declares each tool's arguments as fields of `tool_call`, and of `tool_result` if that is declared."""
    of_every_tool = {(kind, name) for kind, fields in events.items() for name in fields}
    types: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for tool, arguments in section.pairs("tools"):
        events.setdefault("tool_call", {})
        for kind in {"tool_call", "tool_result"}.intersection(events):
            fields = events[kind]
            if fields.setdefault("name", Field(TEXT)).type != TEXT:
                raise tool.error(f"`tools` needs the field `name` of {kind} to be text.")
            for key, part in arguments.pairs(f"the arguments of {quote(tool.content)}"):
                name, given = f"args.{key.content.removeprefix('args.')}", _read_field(part)
                known = fields.get(name, Field(given.type, optional=True))
                if known.type != given.type and (kind, name) in of_every_tool:
                    cause = f"{quote(name)} is {known.type} under `events`, and so in every tool"
                    raise part.error(f"{cause}. Take it out of `events` to give each tool a type of its own.")
                required_by = known.required_by if given.optional else known.required_by | {tool.content}
                fields[name] = Field(known.type, known.optional, required_by)
                types[kind, name][tool.content] = given.type
    for (kind, name), by_tool in types.items():
        if len(set(by_tool.values())) > 1:
            # A lost value is then bounded by no type, as a number is not.
            events[kind][name] = replace(events[kind][name], type=NUMBER, types=tuple(by_tool.items()))


def _read_field(part: Part) -> Field:
    words = part.text("a field's type").split()
    optional = words[:1] == ["optional"]
    name = " ".join(words[optional:])
    if name not in FIELD_TYPES:
        choices = [*FIELD_TYPES, *(f"optional {type_}" for type_ in FIELD_TYPES)]
        raise part.error(f"unknown type {quote(name)}. {suggest(_FAMILIAR_TYPES.get(name, name), choices)}")
    return Field(name, optional)


def read_roster(section: Part, kinds: Collection[str]) -> Roster:
    members = []
    written: dict[str, list[tuple[dict[str, Any], Part]]] = defaultdict(list)
    entries = [(name, None) for name in section.content] if section.is_list else section.pairs("agents")
    for key, entry in entries:
        name = key.text("an agent's name")
        if name.startswith("@"):
            raise key.error('names that begin with "@" are reserved for the live service and its gateways.')
        parts = {word.content: (word, value) for word, value in entry.pairs(f"agent {quote(name)}")} if entry else {}
        attributes: dict[str, Any] = {}
        for attribute, (word, value) in parts.items():
            if attribute not in _ROSTER_KEYS and _misspells_roster_key(attribute):
                raise word.error(f"{quote(attribute)} is too like a roster key. {suggest(attribute, _ROSTER_KEYS)}")
            if attribute not in ("emits", "count", "public_key") and not value.is_empty:
                written[attribute].append((attributes, value))
        emits = read_kinds(parts["emits"][1], kinds, "emits") if "emits" in parts else None
        members.append(Member(name, attributes, emits, _read_count(key, parts.get("count", (key, None))[1])))
    types = {}
    for attribute, uses in written.items():
        if attribute == "squad":
            values = [part.text("squad") for _, part in uses]
        else:
            values = alike([part for _, part in uses], f"the attribute {quote(attribute)}")
        types[attribute] = TEXT if attribute == "squad" else type_of(values[0])
        for (attributes, _), read in zip(uses, values, strict=True):
            attributes[attribute] = read
        if types[attribute] == TABLE:
            raise uses[0][1].error("an attribute is a single value or a list. A table goes under `const`.")
    named = {member.name: member for member in members if member.count is None}
    return Roster(named, tuple(member for member in members if member.count is not None), types)


def _misspells_roster_key(attribute: str) -> bool:
    # A misspelt `squad` would put each agent in a squad alone, where no squad rule can break.
    # A misspelt `public_key` would let anyone send in the agent's name.
    close = nearest(attribute, ("squad", "emits", "public_key"), cutoff=0.8)
    return close is not None and abs(len(close) - len(attribute)) <= 1


def read_kinds(part: Part, kinds: Collection[str], what: str) -> frozenset[str]:
    listed = set()
    for item in part.items(what):
        kind = item.text("a kind").casefold()
        if kind not in kinds and kind not in CONTROL_KINDS:
            raise item.error(f"unknown kind {quote(item.content)}. {suggest(kind, kinds)}")
        listed.add(kind)
    return frozenset(listed)


def _read_count(key: Part, part: Part | None) -> float | None:
    is_pattern = "*" in key.content or "?" in key.content
    if part is None:
        if is_pattern:
            raise key.error("a pattern says how many agents it stands for: add `count: 3`, or `count: any`.")
        return None
    if not is_pattern:
        raise part.error(f"`count` goes with a pattern, such as {quote(key.content + '*')}.")
    count = part.scalar("count")
    if count == "any":
        return inf
    if type(count) is not int or not 1 <= count <= 10**9:
        raise part.error("`count` is a whole number from 1 to a billion, or `any`.")
    return count


def read_public_keys(agents: Part, gateways: Part, roster: Roster) -> dict[str, str]:
    """By the name that an agent or a gateway sends under."""
    owners: dict[str, str] = {}
    for name, part in (*_of_agents(agents, roster), *_of_gateways(gateways, roster)):
        key = part.text("public_key").strip()
        if not _KEY.fullmatch(key):
            raise part.error("a `public_key` is the 44 characters that `teamwatch keygen` prints.")
        if key in owners:
            raise part.error(f"{quote(owners[key])} has this key too, so either could forge the other's events.")
        owners[key] = name
    return {name: key for key, name in owners.items()}


def _of_agents(section: Part, roster: Roster) -> Iterator[tuple[str, Part]]:
    for name, entry in () if section.is_list else section.pairs("agents"):
        for word, value in entry.pairs("an agent"):
            if word.content == "public_key":
                if name.content not in roster.named:
                    raise word.error("a key belongs to one agent: list this pattern's members by name.")
                yield name.content, value


def _of_gateways(section: Part, roster: Roster) -> Iterator[tuple[str, Part]]:
    squads = {member.attributes.get("squad") for member in (*roster.named.values(), *roster.patterns)}
    for squad, entry in section.pairs("gateways"):
        name = squad.choice("squad", [one for one in squads if one])
        for part in entry.options(f"the gateway of {quote(name)}", ("public_key",)).values():
            yield gateway_name(name), part
