"""The kinds of event that have a built-in meaning, and which kinds a set of rules depends on.

`position` says where a vehicle is, and `enter` and `leave` are derived from it. The live service itself records
`link_lost` and `link_restored`, and `check` derives them from flight logs.
"""

from collections.abc import Iterable, Mapping

from teamwatch.policy.model import Field, Member, Policy, Rule
from teamwatch.policy.space.zone import DATUMS, Zone
from teamwatch.policy.tree import NUMBER, TEXT, family, lookups
from teamwatch.wording import quote

POSITION, ENTER, LEAVE = "position", "enter", "leave"
VELOCITY = ("v_north", "v_east", "v_up")
"""Fields of a position, in metres a second."""
LEVELS = tuple(DATUMS.values())
BATTERY, HOME, FAILSAFE = "battery", "home", "failsafe"
STATUS_FIELDS = {BATTERY: ("percent", "volts", "id"), HOME: ("lat", "lon", "alt"), FAILSAFE: ("cause",)}
"""What flight logs and bridges give of these kinds."""
UPLOAD, COMMAND = "upload", "command"
GROUND_FIELDS = {
    UPLOAD: ("safe", "broken", "undecided", "route"),
    COMMAND: ("name", "sender", "lat", "lon", "alt", "height"),
}
"""Likewise of what a ground station tells a vehicle."""
SAMPLED_KINDS = (POSITION, BATTERY)
"""Their events are readings of a state, and not acts."""
CROSSING_EVENTS = {ENTER: {"zone": Field(TEXT)}, LEAVE: {"zone": Field(TEXT)}}


def has_numbers(fields: Mapping[str, Field], *names: str) -> bool:
    return all(name in fields and family(fields[name].type) == NUMBER for name in names)


def lack_of_place(events: Mapping[str, Mapping[str, Field]], zones: Iterable[tuple[str, Zone]] = ()) -> str:
    """What must be declared for vehicles to be placed, in these zones too. Empty if nothing."""
    fields = events.get(POSITION, {})
    if not has_numbers(fields, "lat", "lon"):
        return f"declare `{POSITION}: {{lat: number, lon: number}}` under `events`."
    for name, zone in zones:
        if zone.datum and not has_numbers(fields, DATUMS[zone.datum]):
            return f"for the limits of zone {quote(name)}, declare `{DATUMS[zone.datum]}: number` on `{POSITION}`."
    return ""


SERVICE = "@service"
"""The reserved agent."""
LINK_EVENTS = {"link_lost": {"who": Field(TEXT)}, "link_restored": {"who": Field(TEXT)}}
SERVICE_MEMBER = Member(SERVICE, emits=frozenset(LINK_EVENTS))


def reads_links(policy: Policy) -> bool:
    return not LINK_EVENTS.keys().isdisjoint(policy.events)


def kinds_needed(policy: Policy, rules: Iterable[Rule]) -> set[str]:
    """The kinds that the rules read, and the kinds that those are derived from."""
    kinds = kinds_read(rules)
    return kinds | {POSITION} if kinds & policy.derived_kinds else kinds


def kinds_read(rules: Iterable[Rule]) -> set[str]:
    kinds: set[str] = set()
    for rule in rules:
        selectors = [rule.when, *(one for node in lookups(rule.deny) for one in node.every_selector)]
        kinds.update(kind for selector in selectors if selector for kind in selector.kinds)
    return kinds
