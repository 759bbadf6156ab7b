"""The kind that says where a vehicle is, and the kinds that are derived from it."""

from collections.abc import Iterable, Mapping

from teamwatch.policy.model import Field
from teamwatch.policy.space.zone import DATUMS, Zone
from teamwatch.policy.tree import NUMBER, TEXT, family
from teamwatch.wording import quote

POSITION, ENTER, LEAVE = "position", "enter", "leave"
LEVELS = tuple(DATUMS.values())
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
