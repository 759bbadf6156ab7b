"""Which column of a flight app's table holds what, and in which unit."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.readers.keys import bare, guess_source
from teamwatch.readers.table.header import Header, candidate_headers, find_column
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
_IN_BRACKETS = re.compile(r"(.*?)[(\[]([^()\[\]]*)[)\]]")
_AS_SUFFIX = re.compile(r"(.*)[_ ](m|ft|feet|meters|metres|deg|s|ms|us|ns|utc|v)", re.IGNORECASE)


class Column(NamedTuple):
    position: int
    unit: str
    scale: float = 1.0


def _split(name: str) -> tuple[str, str]:
    """`OSD.height [ft]` is `osdheight` in `ft`."""
    name = normalize("NFKC", name)
    found = _IN_BRACKETS.fullmatch(name) or _AS_SUFFIX.fullmatch(name)
    return (bare(found[1]), found[2].strip().casefold()) if found else (bare(name), "")


def flight_header(head: str, policy: Policy | None) -> Header | None:
    """The header of a table that has a latitude and a longitude, and no column that says what each row is."""
    if policy and POSITION not in policy.events:
        return None
    for header in candidate_headers(head):
        names = header.names
        if "kind" in guess_source(names) or (policy and find_column(names, policy.source["kind"])):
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
    return found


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
    source = policy.source if policy and policy.source["agent"] != "agent" else guess_source(names)
    if agent := find_column(names, source.get("agent", "")):
        columns["agent"] = Column(agent[0], "")
    return columns
