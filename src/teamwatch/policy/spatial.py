"""Type-checks what is particular to zones, terrain, and the functions that measure between vehicles."""

import ast
from collections.abc import Sequence

from teamwatch.policy.functions import FUNCTIONS
from teamwatch.policy.kinds import LEVELS, POSITION, VELOCITY, has_numbers, lack_of_place
from teamwatch.policy.lookups import Check, check_selector, check_window
from teamwatch.policy.names import Names
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.space.zone import DATUMS
from teamwatch.policy.tree import AMOUNT, BOOL, NUMBER, Approach, Const, Lookup, Node, Read, reads
from teamwatch.wording import quote, suggest

NEAREST = "nearest"
BETWEEN_VEHICLES = (NEAREST, "seconds_to_vehicle")
TO_BORDER = ("seconds_to_enter", "seconds_to_leave")
LONGEST_BRIDGE = 3 * MICROSECONDS // 2
LONGEST_AHEAD = 3600
"""Seconds. What would take longer at the present velocity is taken never to happen."""


def check_zone_name(name: Node, at: ast.expr, names: Names) -> None:
    zones = names.declared.zones
    for text in (name.value if isinstance(name.value, tuple) else [name.value]) if isinstance(name, Const) else ():
        if isinstance(text, str) and text not in zones:
            raise names.source.error(at, f"unknown zone {quote(text)}. {suggest(text, zones)}")


def check_derived_zone(left: Node, right: Node, at: ast.expr, names: Names) -> None:
    """A derived `enter` or `leave` names one of the policy's zones, so any other name is a slip."""
    for read, other in ((left, right), (right, left)):
        if isinstance(read, Read) and read.name == "zone" and not read.attribute:
            kinds = names.trigger if read.of_trigger else names.candidate
            if kinds and names.declared.derived_kinds.issuperset(kinds):
                check_zone_name(other, at, names)


def check_coordinates(node: ast.Call, args: list[Node], names: Names) -> None:
    """Takes the arguments that are latitudes and longitudes in turn. GeoJSON has them the other way round."""
    for arg, wrong in zip(args, ["lon", "lat"] * 2, strict=False):
        is_swapped = isinstance(arg, Read) and arg.name == wrong
        if is_swapped or (isinstance(arg, Const) and abs(arg.value) > (90 if wrong == "lon" else 360)):
            raise names.source.error(node, "give a latitude and then a longitude, in degrees.")


def check_inside(node: ast.Call, args: list[Node], names: Names) -> None:
    if not names.declared.zones:
        raise names.source.error(node, "inside() needs a zone: declare one under `zones`.")
    check_zone_name(args[0], node.args[0], names)
    check_coordinates(node, args[1:3], names)
    zones = names.declared.zones
    for name in [args[0].value] if isinstance(args[0], Const) else zones:
        wanted = DATUMS.get(zones[name].datum or "")
        if wanted and isinstance(level := args[-1], Read) and level.name in LEVELS and level.name != wanted:
            cause = f"zone {quote(name)} has the datum {zones[name].datum}, so give `{wanted}`, not `{level.name}`."
            raise names.source.error(node.args[-1], cause)


def check_above_ground(node: ast.Call, args: list[Node], names: Names) -> None:
    if not names.declared.has_terrain:
        raise names.source.error(node, "above_ground() needs `terrain`, a GeoTIFF file of the ground's heights.")
    check_coordinates(node, args[:2], names)
    if isinstance(args[2], Read) and args[2].name == "height":
        raise names.source.error(node.args[2], "the terrain is measured from sea level, so give `alt`, not `height`.")


def motion_towards(zone: Node, node: ast.Call, name: str, names: Names) -> list[Node]:
    """The fields of the event at hand that tell when it reaches a zone's border."""
    if not names.declared.zones or not isinstance(zone, Const):
        raise names.source.error(node, f"{name}() takes the name of one of the policy's `zones`, in capitals.")
    check_zone_name(zone, node.args[0], names)
    datum = names.declared.zones[zone.value].datum
    fields = ["lat", "lon", *VELOCITY[:2], *([DATUMS[datum], VELOCITY[2]] if datum else [])]
    _require(fields, node, name, names)
    return [names.read(node, [field], of_trigger=names.candidate is None) for field in fields]


def _require(fields: Sequence[str], node: ast.Call, name: str, names: Names) -> None:
    for kind in names.candidate or names.trigger or [POSITION]:
        if lacking := [field for field in fields if not has_numbers(names.declared.events.get(kind, {}), field)]:
            wanted = ", ".join(f"{field}: number" for field in lacking)
            raise names.source.error(node, f"{name}() needs a place and a velocity: declare `{wanted}` on `{kind}`.")


def check_spacing(node: ast.Call, name: str, names: Names, check: Check) -> Lookup:
    error, events = names.source.error, names.declared.events
    if names.candidate is not None or not names.trigger:
        raise error(node, f"{name}() is measured from a trigger: it belongs in `deny`, outside any selector.")
    if names.scope == "agent":
        raise error(node, f"{name}() looks at other vehicles, which `scope: agent` hides.")
    if lack := lack_of_place(events):
        raise error(node, f"{name}() needs positions: {lack}")
    options = {keyword.arg: keyword.value for keyword in node.keywords}
    if len(node.args) != (1 if name == NEAREST else 2) or not {"within", "flat"}.issuperset(options):
        raise error(node, f"wrong arguments: write {FUNCTIONS[name].usage}, perhaps with within=SECONDS or flat=True.")
    selector = check_selector(node.args[0], names, check)
    own_reads = [read for condition in selector.conditions for read in reads(condition) if not read.of_trigger]
    if selector.kinds != (POSITION,) or not all(read.attribute or read.is_own("agent") for read in own_reads):
        raise error(node.args[0], f"{name}() takes `{POSITION}`, with conditions on `agent` and its attributes only.")
    flat = check(options["flat"], names, BOOL) if "flat" in options else Const(BOOL, False)
    if not isinstance(flat, Const):
        raise error(options["flat"], "`flat` is True or False.")
    level = Read(NUMBER, "alt", False, text="alt") if has_numbers(events[POSITION], "alt") and not flat.value else None
    within = check_window(options.get("within"), names, check)
    within = LONGEST_BRIDGE if within is None else within
    if name == NEAREST:
        return Lookup(AMOUNT, name, (selector,), level, within)
    if names.trigger != (POSITION,):
        raise error(node, f"{name}() is measured from a vehicle's position: write `when: {POSITION}`.")
    _require(VELOCITY[: 3 if level else 2], node, name, names)
    metres = check(node.args[1], names, NUMBER)
    if not isinstance(metres, Const) or not 0 < metres.value <= 10**5:
        raise error(node.args[1], "how close is too close is a fixed number of metres, such as 10.")
    return Approach(AMOUNT, name, (selector,), level, within, metres=float(metres.value))
