"""QGroundControl's `.plan` files, and the plain text of `.waypoints` files."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from math import inf, nan
from pathlib import PurePath
from typing import Any

from teamwatch.errors import LogError
from teamwatch.plans.items import MOST_ITEMS, Home, Item, Plan, airframe_of, home_at
from teamwatch.policy import Policy
from teamwatch.policy.space.earth import is_place
from teamwatch.wording import printable, quote

LONGEST_FILE = 16 * 2**20
_HEADER = re.compile(r'(?i)"?QGC[ \t,;]+WPL[ \t,;]+(\d+)"?[ \t,;]*')
_COLUMNS = "index, current, frame, command, four parameters, latitude, longitude, altitude and autocontinue"
_WAYPOINT = 16


def read_plan(path: str, policy: Policy) -> Plan:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read(LONGEST_FILE + 1)
    except OSError as error:
        raise LogError(f"{printable(path)}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _error(path, line, "not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > LONGEST_FILE:
        raise _error(path, 1, f"larger than the limit of {LONGEST_FILE // 2**20} MB for a plan.")
    named = (one.name for one in policy.vehicles if any(PurePath(path).match(p) for p in one.files if p.strip("./")))
    agent = next(named, PurePath(path).stem)
    plan = _from_json(text, path, agent) if text.lstrip().startswith("{") else _from_text(text, path, agent)
    if not 0 < len(plan.items) <= MOST_ITEMS:
        raise _error(path, 1, f"a plan has from 1 to {MOST_ITEMS:,} items, and this has {len(plan.items):,}.")
    if plan.home and not is_place(*plan.home[:2]):
        raise _error(path, 1, "its home is not a latitude and a longitude in degrees.")
    return plan


def _error(path: str, line: int, cause: str) -> LogError:
    return LogError(f"{printable(path)}:{line}: {printable(cause)}")


def _from_text(text: str, path: str, agent: str) -> Plan:
    rows = [(number, row.strip()) for number, row in enumerate(text.split("\n"), 1) if row.strip(" \t,;")]
    rows = [(number, row) for number, row in rows if not row.startswith("#")]
    # A title may stand above the header. A row of numbers there would be an item that is lost.
    rows = list(dropwhile(lambda row: not (_HEADER.fullmatch(row[1]) or row[1][0].isdigit()), rows))
    header = _HEADER.fullmatch(rows[0][1]) if rows else None
    if not header or header[1] not in ("110", "120"):
        raise _error(path, rows[0][0] if rows else 1, "a plan starts with `QGC WPL 110`, or is QGroundControl's JSON.")
    items = [_row(row, path, number) for number, row in rows[1 : MOST_ITEMS + 3]]
    home: Home | None = None
    # Version 110 gives home as the first row. Ground stations number the rows afresh, whatever their indexes say.
    has_home = header[1] == "110" and bool(items) and items[0].command in (0, _WAYPOINT)
    if has_home:
        lat, lon, alt = items[0].params[4:]
        home = home_at(lat, lon, alt if items[0].frame in (0, 5) else nan)
    is_renumbered = [item.number for item in items] != list(range(len(items)))
    if is_renumbered and any(item.command == 177 for item in items):
        fault = "a jump, among rows that are not numbered 0, 1, 2 and so on"
        items = [item._replace(command=None, fault=fault) if item.command == 177 else item for item in items]
    return Plan(agent, path, tuple(items[has_home:]), home)


def _row(row: str, path: str, line: int) -> Item:
    # A spreadsheet may have saved it with commas or semicolons. With any other separator, a comma is a decimal point.
    cells = re.split(r"\s*;\s*|\s+", row.rstrip(";")) if re.search(r';|[\d"]\s', row) else row.rstrip(",").split(",")
    if len(cells) != 12:
        raise _error(path, line, f"a row has 12 columns ({_COLUMNS}), and this has {len(cells)}.")
    numbers = []
    for cell in cells:
        try:
            numbers.append(float(cell.strip(' "').replace(",", ".")))
        except ValueError:
            raise _error(path, line, f"{quote(cell)} is not a number.") from None
    index, _, frame, command, *params, goes_on = numbers
    if not all(whole.is_integer() for whole in (index, frame, command)):
        raise _error(path, line, "the index, the frame and the command are whole numbers.")
    return Item(int(index), int(command), int(frame), tuple(params), not goes_on, line)


class _Object(dict[str, Any]):
    line = 1

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        if len(self) < len(pairs):
            raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])


def _from_json(text: str, path: str, agent: str) -> Plan:
    try:
        data = _with_lines(json.loads(text, object_pairs_hook=_Object), text)
    except json.JSONDecodeError as error:
        raise _error(path, error.lineno, f"not valid JSON: {error.msg}.") from None
    except KeyError as twice:
        raise _error(path, 1, f"{quote(twice.args[0])} is given twice in one object.") from None
    except (RecursionError, ValueError):
        raise _error(path, 1, "nested too deep, or with a number of too many digits.") from None
    mission = data.get("mission")
    if data.get("fileType") != "Plan" or not isinstance(mission, _Object) or not isinstance(mission.get("items"), list):
        raise _error(path, 1, 'a plan has "fileType": "Plan", and a "mission" with "items".')
    if (data.get("version"), mission.get("version")) != (1, 2):
        raise _error(path, mission.line, "only plans of version 1, with a mission of version 2, can be read.")
    home, rally = _numbers(mission.get("plannedHomePosition"), 3), data.get("rallyPoints")
    items = [item for part in mission["items"] for item in _items(part, path, mission.line)]
    return Plan(
        agent,
        path,
        tuple(items),
        home_at(*home) if home else None,
        firmware if isinstance(firmware := mission.get("firmwareType"), int) else None,
        airframe_of(mission.get("vehicleType")),
        bool(rally.get("points") if isinstance(rally, dict) else rally),
    )


def _with_lines(data: Any, text: str) -> Any:
    """Gives each object the line of its opening brace. They are met in the same order in the text and in the data."""
    waiting, line, seen = [data], 1, 0
    braces = (found.start() for found in re.finditer(r'"(?:[^"\\]|\\.)*+"|\{', text) if found[0] == "{")
    while waiting:
        part = waiting.pop()
        if isinstance(part, _Object):
            at = next(braces)
            part.line = line = line + text.count("\n", seen, at)
            seen = at
        if isinstance(part, dict | list):
            waiting += reversed(part.values() if isinstance(part, dict) else part)
    return data


def _numbers(values: object, count: int) -> tuple[float, ...] | None:
    if not isinstance(values, list) or len(values) != count:
        return None
    if not all(value is None or (type(value) in (int, float) and not 1e300 < abs(value) < inf) for value in values):
        return None
    return tuple(nan if value is None else float(value) for value in values)


def _items(part: object, path: str, line: int) -> Iterator[Item]:
    if not isinstance(part, _Object) or part.get("type") not in ("SimpleItem", "ComplexItem"):
        raise _error(path, getattr(part, "line", line), 'an item has a "type" of "SimpleItem" or "ComplexItem".')
    if part["type"] == "SimpleItem":
        yield _simple_item(part, path)
        return
    # Surveys and corridor scans are saved with their waypoints. Other patterns are worked out only at upload.
    transects = part.get("TransectStyleComplexItem")
    inner = transects.get("Items") if isinstance(transects, dict) else None
    if isinstance(inner, list) and inner and all(isinstance(one, _Object) for one in inner):
        yield from (_simple_item(one, path) for one in inner)
    else:
        name = quote(str(part.get("complexItemType")))
        yield Item(-1, None, line=part.line, fault=f"the pattern {name}, whose waypoints are not in the file")


def _simple_item(part: _Object, path: str) -> Item:
    written, place = part.get("params"), part.get("coordinate")
    # Older files keep the last three parameters apart.
    params = _numbers(written + place if isinstance(written, list) and isinstance(place, list) else written, 7)
    number, command, frame = part.get("doJumpId", -1), part.get("command"), part.get("frame")
    if params is None or not (isinstance(number, int) and isinstance(command, int) and isinstance(frame, int)):
        raise _error(path, part.line, 'an item has a whole "command" and "frame", and seven numbers under "params".')
    return Item(number, command, frame, params, not part.get("autoContinue", True), part.line)
