"""Which column of a flight app's table holds what, and in which unit."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.readers.keys import bare, guess_source
from teamwatch.readers.table.header import Header, candidate_headers, column_for, constant_for, find_column, source_for
from teamwatch.wording import listing, quote

# The likeliest first, each without its unit and in the form that `bare` gives.
_NAMES = {
    "lat": "lat latitude osdlatitude aircraftlatitude gpslatitude",
    "lon": "lon longitude lng long osdlongitude aircraftlongitude gpslongitude",
    "height": "height heightabovetakeoff osdheight aircraftbarometricaltitude relativealtitude relalt ascent",
    "alt": "altitudeabovesealevel altitudemsl absalt alt",
    "altitude": "altitude osdaltitude",
    "percent": "percent batterypercent remainpowerpercent batterychargelevel aircraftbatterypower",
    "volts": "volts batteryvoltage aircraftbatteryvoltage voltage",
    "home_lat": "homelatitude",
    "home_lon": "homelongitude",
    "mode": "mode flightmode flycstate osdflycstate",
    "motors": "ismotorson osdismotoron aircraftmotorson",
    "satellites": "satellites osdgpsnum aircraftsatellites",
    "day": "customdate date",
    "date": "datetime datetimeutc timestamp customupdatetime time",
    "elapsed": "time elapsedtime osdflytime",
}
_LITCHI = "remainpowerpercent"
"""Its `altitude` is above take-off, where Airdata's is above sea level."""
_LENGTHS = dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0) | dict.fromkeys(("ft", "feet"), 0.3048)
_DEGREES = dict.fromkeys(("deg", "degree", "degrees", "°", "wgs84"), 1.0)
_SECONDS = dict.fromkeys(("s", "sec", "second", "seconds"), 1.0)
_SECONDS |= dict.fromkeys(("ms", "millisecond", "milliseconds"), 1e-3) | {"us": 1e-6, "ns": 1e-9}
_UNITS = {
    **dict.fromkeys(("lat", "lon", "home_lat", "home_lon"), _DEGREES),
    **dict.fromkeys(("height", "alt", "altitude"), _LENGTHS),
    "percent": {"%": 1.0, "percent": 1.0},
    "volts": {"v": 1.0, "volts": 1.0, "mv": 1e-3},
    "elapsed": _SECONDS,
}
OWN_FIELD = "field "
"""Begins the meaning of a column that gives a field which the policy adds to `position`."""
_STATED = "as the policy states"
_IN_BRACKETS = re.compile(r"(.*?)[(\[]([^()\[\]]*)[)\]]")
_AS_SUFFIX = re.compile(r"(.*)[_ ](m|ft|feet|meters|metres|deg|s|ms|us|ns|utc|v)", re.IGNORECASE)


class Column(NamedTuple):
    position: int
    unit: str
    scale: float = 1.0
    const: str = ""
    """What stands for it, where the table has no such column."""


def _split(name: str) -> tuple[str, str]:
    """`OSD.height [ft]` is `osdheight` in `ft`."""
    name = normalize("NFKC", name)
    found = _IN_BRACKETS.fullmatch(name) or _AS_SUFFIX.fullmatch(name)
    return (bare(found[1]), found[2].strip().casefold()) if found else (bare(name), "")


def flight_header(head: str, policy: Policy | None) -> Header | None:
    """The header of a table that has a latitude and a longitude, and no column that says what each row is."""
    if policy and (POSITION not in policy.events or constant_for("kind", policy).casefold() not in ("", POSITION)):
        return None
    for header in candidate_headers(head):
        names = header.names
        if "kind" in guess_source(names) or (policy and find_column(names, source_for(names, policy)["kind"])):
            return None
        if {"lat", "lon"} <= _candidates(names, policy).keys():
            return header
    return None


def _candidates(names: Sequence[str], policy: Policy | None) -> dict[str, list[Column]]:
    """For each meaning, the columns of the likeliest name."""
    split = [_split(name) for name in names]
    found = {}
    for meaning, usual in _NAMES.items():
        for wanted in usual.split():
            columns = [Column(i, unit) for i, (name, unit) in enumerate(split) if name == wanted]
            if meaning in ("date", "elapsed"):
                columns = [one for one in columns if wanted != "time" or (one.unit in _SECONDS) == (meaning != "date")]
            if columns:
                found[meaning] = columns
                break
    if "altitude" in found and any(name == _LITCHI for name, _ in split):
        found["height"] = found.pop("altitude")
    if policy:
        stated = dict(_stated(names, policy))
        outdone = ("day", "elapsed") if "date" in stated else ()
        found = {meaning: columns for meaning, columns in found.items() if meaning not in outdone} | stated
    return found


def _stated(names: Sequence[str], policy: Policy) -> Iterator[tuple[str, list[Column]]]:
    """What `source` says comes before what the names suggest."""
    meanings = {name: name for name in ("lat", "lon", "alt", "height", "percent", "volts", "mode")}
    own = {name: OWN_FIELD + name for name in policy.events[POSITION] if name not in meanings}
    for name, meaning in (meanings | own | {policy.source["time"]: "date"}).items():
        conversion = policy.conversions.get(name)
        if conversion and conversion.const:
            if not find_column(names, name):
                yield meaning, [Column(0, _STATED, const=conversion.const)]
        elif conversion or name in own or (meaning == "date" and name != "time"):
            positions = find_column(names, column_for(name, policy))
            if positions and conversion and conversion.scale:
                yield meaning, [Column(i, _STATED, float(conversion.scale)) for i in positions]
            elif positions:
                yield meaning, [Column(i, _split(names[i])[1]) for i in positions]


def find_columns(names: Sequence[str], policy: Policy | None) -> dict[str, Column]:
    """By meaning. A ValueError says what is wrong with the header."""
    columns = {}
    for meaning, found in _candidates(names, policy).items():
        column = min(found, key=lambda one: one.unit != "utc")
        if twin := next((one for one in found if one.unit == column.unit and one is not column), None):
            name = quote(names[twin.position])
            raise ValueError(
                f"columns {column.position + 1} and {twin.position + 1} are both named {name}. Rename one."
            )
        units = _SECONDS if meaning == "date" and column.unit in _SECONDS else _UNITS.get(meaning)
        units = None if column.unit == _STATED else units
        if units and column.unit and column.unit not in units:
            raise ValueError(
                f"the unit of {quote(names[column.position])} is not known. Write it as {listing(list(units), 4)}, "
                "or give the column a `scale` under `source`."
            )
        columns[meaning] = column._replace(scale=units.get(column.unit, 1.0)) if units else column
    if "date" not in columns and "day" in columns:
        columns["date"] = columns.pop("day")
    if not {"date", "elapsed"} & columns.keys():
        raise ValueError(
            f"it has places and no time, so it is no record of a flight; the columns are "
            f"{listing([quote(name) for name in names], 12)}. If one is the time, add `source: {{time: COLUMN}}`."
        )
    stated, const = source_for(names, policy).get("agent", "agent"), constant_for("agent", policy)
    guessed = "" if const or stated != "agent" else guess_source(names).get("agent", "")
    if agent := find_column(names, stated) or find_column(names, guessed):
        columns["agent"] = Column(agent[0], "")
    elif const:
        columns["agent"] = Column(0, "", const=const)
    return columns
