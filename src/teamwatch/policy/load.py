"""Reads a policy's sections and puts them together."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, tzinfo

from teamwatch.errors import PolicyError
from teamwatch.paths import FilePath, absolute
from teamwatch.policy.assumptions import read_assumptions
from teamwatch.policy.attachments import Attachments
from teamwatch.policy.coding import add_coding_events, read_coding
from teamwatch.policy.constants import read_constants
from teamwatch.policy.declarations import (
    add_tools,
    read_conversions,
    read_events,
    read_kinds,
    read_public_keys,
    read_roster,
    read_source,
)
from teamwatch.policy.document import LONGEST_POLICY, Part, read_document
from teamwatch.policy.examples import read_examples
from teamwatch.policy.flights import read_translations, read_vehicles
from teamwatch.policy.functions import FUNCTIONS, OVER_ITEMS
from teamwatch.policy.kinds import CROSSING_EVENTS, LINK_EVENTS, POSITION, kinds_read, lack_of_place
from teamwatch.policy.lookups import LONGEST_WINDOW
from teamwatch.policy.meaning import USUAL_MODEL, Meaning
from teamwatch.policy.model import (
    APPROVALS_EXPIRE,
    TIME_UNITS,
    Field,
    Policy,
    Roster,
    Rule,
)
from teamwatch.policy.names import Declared
from teamwatch.policy.numbers import MICROSECONDS, as_number, to_microseconds
from teamwatch.policy.plans import read_plan_settings
from teamwatch.policy.private import read_private, with_hashed_keys
from teamwatch.policy.rules import read_rules
from teamwatch.policy.source import Source, spelling
from teamwatch.policy.spatial import BETWEEN_VEHICLES, TO_BORDER
from teamwatch.policy.spellings import TOOL_KINDS, Spellings, texts_compared
from teamwatch.policy.tools import add_implied_fields
from teamwatch.policy.tree import Call, Const, Read, lookups, walk
from teamwatch.policy.zones import read_terrain, read_zones
from teamwatch.wording import nearest, quote

VERSION = 1
_MAY_BE_DEFINED = (
    "under",
    "glob",
    "inside",
    "distance",
    "similar",
    "holds",
    "first",
    "hour",
    "weekday",
    "above_ground",
    *BETWEEN_VEHICLES,
    *TO_BORDER,
)
"""Natural names for a policy's own expressions. A call still means the function."""
_SECTIONS = (
    "version",
    "clock",
    "source",
    "const",
    "zones",
    "terrain",
    "plans",
    "agents",
    "gateways",
    "events",
    "tools",
    "vehicles",
    "messages",
    "assume",
    "similarity",
    "reported",
    "ignore",
    "private",
    "approvals",
    "coding",
    "define",
    "rules",
    "examples",
)


def load_policy(path: FilePath) -> Policy:
    """Reads and type-checks a policy file. A PolicyError names the file, line, column and cause of any fault."""
    file = os.fspath(path)
    try:
        with open(absolute(file), encoding="utf-8-sig") as stream:
            text = stream.read(LONGEST_POLICY + 1)
    except OSError as error:
        raise PolicyError(file, 1, 1, f"cannot read the policy: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PolicyError(file, line, 1, "the policy is not UTF-8 text. Save it as UTF-8.") from None
    return policy_at(text, file)


def policy_at(text: str, file: str) -> Policy:
    """As `load_policy`, if the file held this text."""
    policy = _read_policy(Attachments(text, str(absolute(file).parent)), file)
    if policy.meaning:
        policy.meaning.load()
    return policy


def parse_policy(text: str, file: str = "<policy>") -> Policy:
    """As `load_policy`, from YAML text. `file` is the name that errors give. It opens no file."""
    return _read_policy(Attachments(text, None), file)


def _read_policy(attachments: Attachments, file: str) -> Policy:
    text = attachments.own_text
    top = read_document(text, file)
    if not top.is_mapping:
        raise top.error("a policy is a YAML mapping with `version: 1`, `events` and `rules`.")
    given = top.options("the policy", _SECTIONS)
    if "version" not in given:
        raise top.error(f"`version` is missing: start the policy with `version: {VERSION}`.")
    if as_number(given["version"].scalar("version")) != VERSION:
        raise given["version"].error(f"this teamwatch reads policies of `version: {VERSION}`.")
    sections = {name: given.get(name) or Part(file, text, 0) for name in _SECTIONS}

    clock = sections["clock"].options("clock", ("skew", "silence", "unit", "zone"))
    time_zone = _read_time_zone(clock["zone"]) if "zone" in clock else UTC
    source = read_source(sections["source"])
    events = read_events(sections["events"], source)
    add_tools(sections["tools"], events)
    if "coding" in given:
        add_coding_events(events)
    conversions = read_conversions(sections["source"], events)
    roster, constants = read_roster(sections["agents"], events), read_constants(sections["const"])
    zones = read_zones(sections["zones"], attachments, constants)
    assume = read_assumptions(sections["assume"], events)
    translations = read_translations(sections["messages"], events)
    reported = frozenset() if sections["reported"].is_empty else read_kinds(sections["reported"], events, "`reported`")
    crossings = CROSSING_EVENTS if zones and CROSSING_EVENTS.keys().isdisjoint(events) else {}
    definitions = _read_definitions(sections["define"], events, time_zone)
    terrain = read_terrain(given["terrain"], attachments, zones) if "terrain" in given else None
    kinds = LINK_EVENTS | crossings | events
    declared = Declared(kinds, roster, constants, definitions, zones, frozenset(crossings), terrain is not None)
    rules = read_rules(sections["rules"], declared, time_zone, reported)
    derived_kinds = frozenset(crossings if kinds_read(rules.values()).intersection(crossings) else ())
    if derived_kinds:
        if lack := lack_of_place(events, zones.items()):
            raise sections["zones"].error(f"`enter` and `leave` are derived from positions: {lack}")
        events |= crossings
    measures_spacing = any(node.function in BETWEEN_VEHICLES for rule in rules.values() for node in lookups(rule.deny))
    private = read_private(sections["private"], events, source)
    add_implied_fields(events, rules.values())
    service_kinds = frozenset(LINK_EVENTS if kinds_read(rules.values()).difference(events) else ()).difference(events)
    tools = {name.content for name, _ in sections["tools"].pairs("tools")}
    ignore = _read_ignore(sections["ignore"])
    spellings = _spellings(events.keys() - derived_kinds, tools, roster, rules.values(), ignore)
    events |= {kind: LINK_EVENTS[kind] for kind in sorted(service_kinds)}
    approvals = sections["approvals"].options("approvals", ("expire",))
    if private:
        rules = {name: replace(rule, deny=with_hashed_keys(rule.deny)) for name, rule in rules.items()}
    return Policy(
        file,
        skew=_read_seconds(clock["skew"], "skew") if "skew" in clock else 0,
        silence=_read_seconds(clock["silence"], "silence") if "silence" in clock else 10 * MICROSECONDS,
        time_unit=clock["unit"].choice("unit", TIME_UNITS) if "unit" in clock else "s",
        source=source,
        roster=declared.roster,
        events=events,
        rules=rules,
        examples=read_examples(sections["examples"], rules, events, source),
        text=attachments.whole_text,
        public_keys=read_public_keys(sections["agents"], sections["gateways"], roster),
        reported=reported | derived_kinds if POSITION in reported else reported,
        service_kinds=service_kinds,
        zones=zones,
        derived_kinds=derived_kinds,
        needs_tracks=bool(derived_kinds) or measures_spacing or assume.top_climb is not None,
        assume=assume,
        vehicles=read_vehicles(sections["vehicles"]),
        translations=translations,
        conversions=conversions,
        terrain=terrain,
        plans=read_plan_settings(sections["plans"]),
        meaning=read_meaning(sections["similarity"], rules.values()),
        spellings=spellings,
        states_unit="unit" in clock,
        time_zone=time_zone,
        ignore=ignore,
        private=private,
        coding=read_coding(sections["coding"], attachments.folder),
        approvals_expire=_read_seconds(approvals["expire"], "expire") if approvals else APPROVALS_EXPIRE,
    )


def _read_time_zone(part: Part) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    name = part.text("`zone`").strip()
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        close = nearest(name, available_timezones())
        hint = f"Did you mean {quote(close)}?" if close else "Give an IANA name, such as Europe/Berlin."
        raise part.error(f"unknown time zone {quote(name)}. {hint}") from None


def _read_ignore(section: Part) -> frozenset[str]:
    return frozenset(() if section.is_empty else (item.text("a name") for item in section.items("`ignore`")))


def _spellings(
    kinds: Collection[str], tools: set[str], roster: Roster, rules: Collection[Rule], ignore: frozenset[str]
) -> Spellings:
    """A tool or agent is the policy's if it is declared, or if a rule names it."""
    agents = set(roster.named)
    for rule in rules:
        tools = tools | texts_compared(rule.when, rule.deny, "name", TOOL_KINDS)
        agents |= texts_compared(rule.when, rule.deny, "agent")
    return Spellings(kinds, tools, agents, [member.name for member in roster.patterns], ignore)


def _read_seconds(part: Part, what: str) -> int:
    seconds = as_number(part.scalar(what))
    if seconds is None or not 0 <= seconds <= LONGEST_WINDOW:
        raise part.error(f"`{what}` is a number of seconds, not negative, such as 0.25.")
    return to_microseconds(seconds)


def _read_definitions(section: Part, events: Mapping[str, Mapping[str, Field]], zone: tzinfo) -> dict[str, Source]:
    fields = {spelling(name).split(".")[0] for declared in events.values() for name in declared}
    taken = {"it", "agent", "time", "true", "false", "mission_end", *map(spelling, events), *fields}
    definitions = {}
    for key, part in section.pairs("define"):
        name = key.content
        if spelling(name) != name or not name.isidentifier() or name.isupper():
            raise key.error(f"a defined name is a lower_case Python name, such as {quote(spelling(name).lower())}.")
        if name in taken or name in OVER_ITEMS or (name in FUNCTIONS and name not in _MAY_BE_DEFINED):
            raise key.error(f"{quote(name)} is already a kind, field or function: choose another name.")
        definitions[name] = Source(part, quote(name), zone)
    return definitions


def read_meaning(section: Part, rules: Iterable[Rule]) -> Meaning | None:
    """None if no rule calls `similar`."""
    given = section.options("similarity", ("model", "folder"))
    if len(given) == 2:
        raise section.error("give either `model`, a name on the Hugging Face hub, or `folder`.")
    examples: dict[str, None] = {}
    fields = set()
    for rule in rules:
        for call in _calls(rule):
            text, listed = call.args
            assert isinstance(listed, Const)
            examples.update(dict.fromkeys(listed.value))
            fields |= {(kind, text.name) for kind in kinds_read([rule])} if isinstance(text, Read) else set()
    if "folder" in given:
        folder = os.path.expanduser(given["folder"].text("folder"))
        source = os.path.abspath(os.path.join(os.path.dirname(os.path.expanduser(section.file)), folder))
    else:
        source = given["model"].text("model") if given else USUAL_MODEL
    return Meaning(source, "folder" in given, tuple(examples), frozenset(fields)) if examples else None


def _calls(rule: Rule) -> Iterator[Call]:
    for tree in (rule.deny, *(rule.when.conditions if rule.when else ())):
        yield from (node for node in walk(tree) if isinstance(node, Call) and node.function == "similar")
