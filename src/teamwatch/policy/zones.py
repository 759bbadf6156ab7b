"""The `zones` and `terrain` sections."""

from typing import TYPE_CHECKING, Any

from teamwatch.errors import needs
from teamwatch.policy.attachments import Attachments
from teamwatch.policy.document import Part
from teamwatch.policy.numbers import as_number
from teamwatch.policy.space.earth import Polygon
from teamwatch.policy.space.zone import DATUMS, USUAL_MARGIN, Zone, read_polygons
from teamwatch.policy.tree import TEXT, Const
from teamwatch.wording import printable, quote

if TYPE_CHECKING:
    from teamwatch.policy.space.terrain import Terrain

MOST_ZONES = 500
_AROUND_ZONES = 0.005
"""Degrees of a large terrain file that are kept on each side of the zones: about 500 m."""
_KEYS = ("file", "geojson", "feature", "floor", "ceiling", "datum", "margin")


def read_zones(section: Part, attachments: Attachments, constants: dict[str, Const]) -> dict[str, Zone]:
    """Each zone's name in capitals becomes a constant."""
    zones: dict[str, Zone] = {}
    for key, part in section.pairs("zones"):
        name, constant = key.content, key.content.upper().replace("-", "_")
        if constant in constants:
            raise key.error(f"{constant} is already a constant or a zone: choose another name.")
        if len(zones) == MOST_ZONES:
            raise key.error(f"a policy has at most {MOST_ZONES} zones. One zone can hold many polygons.")
        given = part.options(f"zone {quote(name)}", _KEYS) if part.is_mapping or part.is_empty else {"file": part}
        zones[name] = _read_zone(key, given, attachments)
        if constant.isidentifier():
            constants[constant] = Const(TEXT, name)
    return zones


def read_terrain(section: Part, attachments: Attachments, zones: dict[str, Zone]) -> "Terrain":
    with needs("robots"):
        from teamwatch.policy.space.terrain import read_geotiff, terrain_from
    corners = [corner for zone in zones.values() for polygon in zone.polygons for corner in polygon[0]]
    wanted = None
    if corners:
        (lons, lats), more = zip(*corners, strict=True), _AROUND_ZONES
        wanted = min(lons) - more, min(lats) - more, max(lons) + more, max(lats) + more
    try:
        return terrain_from(attachments.read(section.text("`terrain`"), lambda path: read_geotiff(path, wanted)))
    except ValueError as fault:
        raise section.error(printable(str(fault))) from None


def read_measure(part: Part, what: str, unit: str, lowest: float = 0) -> float:
    number = as_number(part.scalar(what))
    if number is None or not lowest <= number <= 10**6:
        raise part.error(f"`{what}` is a number of {unit}, from {lowest:,} to a million.")
    return float(number)


def _read_zone(key: Part, given: dict[str, Part], attachments: Attachments) -> Zone:
    if ("file" in given) == ("geojson" in given):
        raise key.error("a zone has either `file`, a GeoJSON file beside the policy, or `geojson`, written in place.")
    floor, ceiling = (
        read_measure(given[limit], limit, "metres", -20_000) if limit in given else None
        for limit in ("floor", "ceiling")
    )
    if (floor is None and ceiling is None) == ("datum" in given):
        raise given.get("datum", key).error(
            "`datum` goes with `floor` or `ceiling`, and says what they are measured from: takeoff or sea_level."
        )
    if floor is not None and ceiling is not None and ceiling < floor:
        raise given["ceiling"].error("the ceiling is below the floor.")
    return Zone(
        _read_polygons(given, attachments),
        floor,
        ceiling,
        given["datum"].choice("datum", DATUMS) if "datum" in given else None,
        read_measure(given["margin"], "margin", "metres") if "margin" in given else USUAL_MARGIN,
    )


def _read_polygons(given: dict[str, Part], attachments: Attachments) -> tuple[Polygon, ...]:
    feature = given["feature"].text("feature") if "feature" in given else None
    part, where = given.get("file") or given["geojson"], ""
    try:
        if "file" not in given:
            return read_polygons(_as_json(part), feature)
        data, where = attachments.read_json(part.text("file")), f"{part.content}: "
        return read_polygons(data, feature)
    except ValueError as fault:
        raise part.error(printable(f"{where}{fault}")) from None


def _as_json(part: Part) -> Any:
    if part.is_mapping:
        return {key.content: _as_json(value) for key, value in part.pairs("an object")}
    return list(map(_as_json, part.content)) if part.is_list else None if part.is_empty else part.content
