"""What each column holds, which depends on the row's kind, and so how its cells are read."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import decode_json
from teamwatch.policy import Policy
from teamwatch.policy.dates import is_date
from teamwatch.readers.table.header import column_for, constant_for, find_column, source_for
from teamwatch.wording import quote

_SPACERS = " '\u2019\xa0\u202f\u2009"
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(\d++|[1-9]\d{{0,2}}([{other}{_SPACERS}])\d{{3}}(\2\d{{3}})*+)([{mark}]\d++)?([eE][+-]?\d++)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
_KEY_TYPES = {"agent": "name", "kind": "name", "mission": "name", "time": "time", "seq": "number", "boot": "number"}
_BUILT_IN_KINDS = {
    "heartbeat": {"counts": "json"},
    "end": {"counts": "json"},
    "gap": {"since": "time", "until": "time", "kinds": "json"},
}
_FIELD_TYPES = {"text": "text", "number": "number", "amount": "number", "bool": "bool", "list": "json", "time": "time"}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]\d\d?)?", re.ASCII)


def _readings(cell: str) -> dict[str, str]:
    """The number in plain form, under each decimal mark that it can be read with."""
    return {
        mark: (cell.replace(found[2], "") if found[2] else cell).replace(mark, ".")
        for mark, pattern in _WITH_MARK.items()
        if (found := pattern.fullmatch(cell))
    }


class NumberStyle:
    """A table's decimal mark, as shown by those of its numbers that can be read in one way only."""

    def __init__(self, sample: Iterable[str], separator: str) -> None:
        shown = {mark for readings in map(_readings, sample) if len(readings) == 1 for mark in readings}
        self._mark = next(iter(shown)) if len(shown) == 1 else None
        # Semicolons are what spreadsheets write where 1.234 is over a thousand.
        self._point_is_decimal = separator != ";"

    def plain(self, cell: str) -> str:
        """The cell as a plain number, or unchanged if it is none. A ValueError says that it is one of two."""
        if cell.isdigit():
            return cell
        readings = _readings(cell.replace("\u2212", "-"))
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), cell)
        if self._mark:
            return readings[self._mark]
        if "." in cell and self._point_is_decimal:
            return cell
        whole, fraction = sorted(readings.values(), key=len)
        raise ValueError(f"{quote(cell)} may mean {whole} or a fraction; write {whole} or {fraction}0")


class Column(NamedTuple):
    position: int
    key: str
    type: str


class Columns:
    """Turns rows into records. A ValueError says what is wrong with the header, or with the row."""

    def __init__(
        self, names: Sequence[str], policy: Policy | None, sample: Sequence[list[str]], separator: str
    ) -> None:
        self._names = names
        source = source_for(names, policy)
        self._keys = self._find({source[key]: _KEY_TYPES[key] for key in _KEY_TYPES if key in source})
        self._kind_position = next(iter(find_column(names, source["kind"])), None)
        self._usual_kind = constant_for("kind", policy)
        self.starts_with_key = any(column.position == 0 for column in self._keys)
        self._other_type = "text" if policy else "guess"
        declared = {kind: dict(_cell_types(policy, kind)) for kind in policy.events} if policy else {}
        self._by_kind = {kind: self._plan(types) for kind, types in (declared | _BUILT_IN_KINDS).items()}
        self._undeclared = self._plan({})

        numbers = NumberStyle(self._cells_of(sample, "number", "time", "guess"), separator)
        self._readers: dict[str, Callable[[str], object]] = {
            "name": str,
            "text": str,
            "number": numbers.plain,
            "time": lambda cell: cell if is_date(cell) else numbers.plain(cell),
            "bool": lambda cell: _TRUTHS.get(cell.lower(), cell),
            "json": _json,
            "guess": lambda cell: _guess(cell, numbers),
        }

    def record(self, cells: Sequence[str]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for position, key, cell_type in self._columns_of(cells):
            if not (cell := cells[position]):
                continue
            if not cell.isascii() and _UNDECODED_BYTE.search(cell):
                if cell_type == "name":
                    raise ValueError(f"the cell under {quote(key)} is not UTF-8 text; save the table as CSV UTF-8")
                data[key] = UNREADABLE
            else:
                data[key] = self._readers[cell_type](cell)
        return data

    def _columns_of(self, cells: Sequence[str]) -> list[Column]:
        kind = "" if self._kind_position is None else cells[self._kind_position]
        return self._by_kind.get((kind or self._usual_kind).casefold(), self._undeclared)

    def _cells_of(self, rows: Sequence[list[str]], *types: str) -> Iterator[str]:
        return (cells[c.position] for cells in rows for c in self._columns_of(cells) if c.type in types)

    def _plan(self, types: Mapping[str, str]) -> list[Column]:
        known = self._keys + self._find(types)
        taken = {column.position for column in known}
        others = [Column(i, name, self._other_type) for i, name in enumerate(self._names) if name and i not in taken]
        return known + others

    def _find(self, types: Mapping[str, str]) -> list[Column]:
        columns = []
        for key, cell_type in types.items():
            found = find_column(self._names, key)
            if len(found) > 1:
                raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} are both named {quote(key)}. Rename one.")
            # A column that bears one field's exact name is no misspelling of another's.
            if found and (self._names[found[0]] == key or self._names[found[0]] not in types):
                columns.append(Column(found[0], key, cell_type))
        return columns


def _cell_types(policy: Policy, kind: str) -> Iterator[tuple[str, str]]:
    """`args.amount` may be a column of its own, or lie in the JSON of a column `args`."""
    fields = policy.events[kind]
    for name, field in fields.items():
        yield column_for(name, policy), _FIELD_TYPES[field.type]
        parent = name
        while parent := parent.rpartition(".")[0]:
            if parent not in fields:
                yield parent, "json"


def _json(cell: str) -> object:
    try:
        return decode_json(cell)
    except ValueError:
        return UNREADABLE


def _guess(cell: str, numbers: NumberStyle) -> object:
    """The value that a cell seems to hold, for when there is no policy to say."""
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    if cell.startswith(("[", "{")):
        return cell if (value := _json(cell)) is UNREADABLE else value
    try:
        plain = numbers.plain(cell)
    except ValueError:
        return UNREADABLE
    return Decimal(plain) if _PLAIN_NUMBER.fullmatch(plain) else cell
