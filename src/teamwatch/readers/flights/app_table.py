"""Tables as flight apps export them: a row to a moment, no kind column, and units in the header."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC
from itertools import pairwise
from math import isfinite, nan
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple

from teamwatch.evidence.lines import Broken
from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.policy import Policy
from teamwatch.policy.dates import is_date, read_date, shows_day_first, with_day_placed
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.model import TIME_UNITS
from teamwatch.policy.numbers import MICROSECONDS, as_number
from teamwatch.policy.tree import BOOL, NUMBER, family
from teamwatch.readers.files import LogFile
from teamwatch.readers.flights.flight import Reading, Unreadable, stem
from teamwatch.readers.flights.tracks import Track
from teamwatch.readers.table.columns import NumberStyle
from teamwatch.readers.table.flight_columns import OWN_FIELD, Column, find_columns
from teamwatch.readers.table.header import Header, column_names
from teamwatch.readers.table.reader import SAMPLE_ROWS
from teamwatch.readers.table.rows import Row, split_rows
from teamwatch.telemetry.translator import Translator
from teamwatch.wording import plural, quote

MOST_ROWS = 2_000_000
_TEXTS = ("agent", "mode", "motors", "day", "date")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_FEWEST_SATELLITES = 4
_FIRST_DATED_SECOND = 10**8
_CLOCKS_AGREE = 1.5
"""Seconds by which a date in whole seconds may differ from the elapsed time."""


class _Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By meaning. Empty if the row cannot be read."""


class _Moment(NamedTuple):
    time: float
    row: _Row
    follows_loss: bool


def read(log: LogFile, header: Header, policy: Policy | None) -> Reading:
    try:
        columns = find_columns(header.names, policy)
    except ValueError as error:
        raise log.error(header.line, str(error)) from None
    return _Table(log, header, columns, policy).read()


class _Table:
    def __init__(self, log: LogFile, header: Header, columns: dict[str, Column], policy: Policy | None) -> None:
        self._log, self._header, self._columns, self._policy = log, header, columns, policy
        self._reading = Reading(log.name, Translator(policy, log.name))
        self._faults: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}
        self._rows = list(self._read_rows())
        if self._rows and any(cells := self._rows[0].cells.values()) and not any(map(str.isdigit, "".join(cells))):
            cause = "this looks like a row of units. Delete it, and write them in the header, as in `height(feet)`."
            raise log.error(self._rows[0].line, cause)
        sample = (cell for row in self._rows[:SAMPLE_ROWS] for key, cell in row.cells.items() if key not in _TEXTS)
        self._style = NumberStyle(sample, header.separator)
        self._has_charge: set[str] = set()

    def read(self) -> Reading:
        reading, columns, translator = self._reading, self._columns, self._reading.translator
        tracks: dict[str, Track] = {}
        has_heights = "height" in columns or not columns.keys() & {"alt", "altitude"}
        own_name = translator.vehicle(stem(self._log.name)).name
        for time, row, follows_loss in (moments := self._moments()):
            for track in tracks.values() if follows_loss else ():
                track.recorder.gap(track.recorder.last, time, "a row cannot be read")
            if (agent := row.cells.get("agent", own_name)) not in tracks:
                tracks[agent] = Track(reading, agent, self._policy, has_heights)
            self._take(tracks[agent], time, row)
            reading.add(row.line, translator.drain())
        for track in tracks.values():
            track.finish()
            if moments[0].follows_loss:
                track.recorder.gap(None, track.recorder.first, "its first row cannot be read")
        for fault, count in self._faults.items():
            translator.remarks[f"line {self._first_lines[fault]}: {fault} ({plural(count, 'row')})"] = None
        for meaning in ("height", "alt", "altitude"):
            if (column := columns.get(meaning)) and not column.unit:
                name = self._header.names[column.position]
                translator.remarks[f"{quote(name)} names no unit, and is taken to be in metres"] = None
        recorded = {POSITION, *["mode"] * ("mode" in columns), *["arm", "disarm"] * ("motors" in columns)}
        reading.doubt_sources(lambda _: False, lambda _: recorded)
        return reading

    def _note(self, line: int, fault: str) -> None:
        self._faults[fault] += 1
        self._first_lines.setdefault(fault, line)

    def _read_rows(self) -> Iterator[_Row]:
        names, sorted_names = self._header.names, sorted(self._header.names)
        named = max(i for i, name in enumerate(names, 1) if name)
        # Apps leave the commas in their last column's messages unquoted.
        ends_in_text = names[named - 1].casefold().endswith(("message", "warning"))
        for count, row in enumerate(split_rows(self._log, self._header)):
            if count > MOST_ROWS:
                raise self._log.error(row.line, f"a flight's table may have {MOST_ROWS:,} rows. Split the file.")
            if isinstance(row, Broken):
                self._note(row.line, row.cause.partition(";")[0])
                yield _Row(row.line, {})
            elif row.line <= self._header.line or row.cells[0].startswith(("# ", "// ", "```")) or _is_comment(row):
                continue
            elif row.cells[-1] in names and sorted(again := column_names(row.cells)) == sorted_names:
                if again != names:
                    raise self._log.error(row.line, "the header comes again in another order. Split the file here.")
            elif len(row.cells) < named or (any(row.cells[named:]) and not ends_in_text):
                self._note(row.line, f"a row does not have the header's {named} cells")
                yield _Row(row.line, {})
            else:
                yield _Row(row.line, {key: one.const or row.cells[one.position] for key, one in self._columns.items()})

    def _number(self, row: _Row, meaning: str) -> float:
        """NaN if it is not given or cannot be read."""
        if not (cell := row.cells.get(meaning)):
            return nan
        try:
            number = as_number(self._style.plain(cell.removesuffix("%").strip() if meaning == "percent" else cell))
        except ValueError as error:
            raise self._log.error(row.line, str(error)) from None
        if number is None or not -(10**20) < number < 10**20:
            self._note(row.line, f"{quote(self._header.names[self._columns[meaning].position])} is not a number")
            return nan
        return float(number) * self._columns[meaning].scale

    def _moments(self) -> list[_Moment]:
        """In order of time."""
        times = self._times()
        moments, is_after_loss = [], False
        stamps = [time for time in times if isfinite(time)]
        if not stamps:
            line = next(iter(self._first_lines.values()), self._header.line)
            raise Unreadable(next(iter(self._faults), "it has no row with a time"), line)
        rows = list(zip(times, self._rows, strict=True))
        for time, row in rows if stamps[0] <= stamps[-1] else reversed(rows):
            if is_readable := isfinite(time) and row.cells.get("agent") != "":
                moments.append(_Moment(time, row, is_after_loss))
            elif row.cells:
                self._note(row.line, f"a row has no readable {'agent' if isfinite(time) else 'time'}")
            is_after_loss = not is_readable
        if not moments:
            raise Unreadable("no row names its vehicle", self._header.line)
        self._reading.is_dated = max(stamps) > _FIRST_DATED_SECOND
        if is_after_loss:
            self._reading.cut = "its last row cannot be read"
        for earlier, later in pairwise(moments):
            if later.time < earlier.time and "agent" not in self._columns and not self._reading.is_dated:
                raise Unreadable("its times go back here. Give each flight its own file", later.row.line)
            if later.time < earlier.time and (earlier.follows_loss or later.follows_loss):
                self._reading.cut = "a row cannot be read, and the rows are not in order of time"
        return sorted(moments, key=attrgetter("time"))

    def _times(self) -> list[float]:
        """Apps write the date in whole seconds, beside a finer time since the start."""
        dates, elapsed = self._dates(), [self._number(row, "elapsed") for row in self._rows]
        starts = [date - since for date, since in zip(dates, elapsed, strict=True) if isfinite(date - since)]
        if not starts:
            times = dates if any(map(isfinite, dates)) else elapsed
        else:
            usual = median_low(starts)
            # A date is cut down to its second, so the latest start is nearest the truth.
            start = max(one for one in starts if abs(one - usual) < _CLOCKS_AGREE)
            times = [
                # Before the aircraft has GPS time, the date is in 1970.
                date if date > _FIRST_DATED_SECOND and not abs(date - since - usual) < _CLOCKS_AGREE else start + since
                for date, since in zip(dates, elapsed, strict=True)
            ]
        return [round(time, 6) if abs(time) < LATEST_SECOND else nan for time in times]

    def _dates(self) -> list[float]:
        if (column := self._columns.get("date")) is None:
            return [nan] * len(self._rows)
        texts = [" ".join(filter(None, map(row.cells.get, ("day", "date")))) for row in self._rows]
        if not any(map(is_date, texts[:SAMPLE_ROWS])):
            texts = [row.cells.get("date", "") for row in self._rows]
        if not any(is_date(text) for text in texts[:SAMPLE_ROWS] if as_number(text) is None):
            per_second = TIME_UNITS[self._policy.time_unit] if self._policy and not column.unit else 1
            # Beside an elapsed time, small numbers are no dates, but perhaps a spreadsheet's serial days.
            numbers = [self._number(row, "date") / per_second for row in self._rows]
            return [nan if "elapsed" in self._columns and one < _FIRST_DATED_SECOND else one for one in numbers]
        is_utc = "utc" in self._header.names[column.position].casefold()
        zone, day_first = self._policy.time_zone if self._policy and not is_utc else UTC, shows_day_first(set(texts))
        if column.unit == "local":
            self._reading.translator.remarks[f"its times are local, and are read in `clock.zone`, which is {zone}"] = (
                None
            )
        stamps: dict[str, int | None] = {}
        for row, text in zip(self._rows, texts, strict=True):
            if text not in stamps:
                try:
                    stamps[text] = read_date(text if day_first is None else with_day_placed(text, day_first), zone)
                except ValueError as error:
                    raise self._log.error(row.line, f"{quote(text)} {error}.") from None
        return [nan if (stamp := stamps[text]) is None else stamp / MICROSECONDS for text in texts]

    def _take(self, track: Track, time: float, row: _Row) -> None:
        recorder, columns = track.recorder, self._columns
        recorder.hear(time)
        if (is_armed := _TRUTHS.get(row.cells.get("motors", "").casefold())) is not None:
            recorder.arming(time, is_armed)
        if mode := row.cells.get("mode"):
            recorder.mode(time, mode)
        if "home_lat" in columns:
            recorder.home(time, self._number(row, "home_lat"), self._number(row, "home_lon"), nan)
        if self._number(row, "satellites") < _FEWEST_SATELLITES:
            recorder.no_fix()
        else:
            lat, lon, alt = (self._number(row, meaning) for meaning in ("lat", "lon", "alt"))
            level = self._number(row, next((one for one in ("height", "alt") if one in columns), "altitude"))
            track.place(time, lat, lon, alt, level, dict(self._own_fields(row)))
        percent, volts = self._number(row, "percent"), self._number(row, "volts")
        # Apps write 0 until they have heard from the battery.
        if (percent if "percent" in columns else volts) > 0:
            self._has_charge.add(recorder.agent)
        if recorder.agent in self._has_charge and (row.cells.get("percent") or row.cells.get("volts")):
            recorder.status.battery(time, percent if percent or volts > 0 else nan, volts)

    def _own_fields(self, row: _Row) -> Iterator[tuple[str, object]]:
        """Those that the policy adds to `position`."""
        for name, field in self._policy.events[POSITION].items() if self._policy else ():
            if cell := row.cells.get(OWN_FIELD + name):
                if family(field.type) == NUMBER:
                    yield name, round(self._number(row, OWN_FIELD + name), 9)
                else:
                    yield name, _TRUTHS.get(cell.casefold(), cell) if field.type == BOOL else cell


def _is_comment(row: Row) -> bool:
    return len(row.cells) == 1 and row.cells[0].startswith(("#", "//"))
