"""GPX tracks. All the tracks of a file are one vehicle's; its routes and waypoints say nothing of what was flown."""

import os
from collections import Counter
from math import nan
from typing import NamedTuple
from xml.parsers import expat

from teamwatch.policy import Policy
from teamwatch.policy.dates import read_date
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.numbers import MICROSECONDS, as_number
from teamwatch.policy.space.earth import is_place
from teamwatch.readers.flights.flight import Reading, Unreadable, stem
from teamwatch.readers.flights.tracks import Track
from teamwatch.telemetry.translator import Translator
from teamwatch.wording import plural, quote, shorten

LARGEST_FILE = 256 * 2**20
DEEPEST_NESTING = 100
_LONGEST_VALUE = 200
_POINT = ["gpx", "trk", "trkseg", "trkpt"]
_NO_FIX = ("none", "2d")


class _Point(NamedTuple):
    line: int
    time: float | None
    lat: float
    lon: float
    alt: float


def read(name: str, path: str, policy: Policy | None) -> Reading:
    reading = Reading(name, translator := Translator(policy, name))
    document = _Document()
    reading.cut = document.read(path)
    segments = [one for one in document.segments if any(point.time is not None for point in one)]
    if not segments:
        cause = "its track points have no readable <time>" if any(document.segments) else "it holds no track"
        raise Unreadable(reading.cut or f"{cause}, so it is no record of a flight", document.line)
    for fault, count in document.faults.items():
        translator.remarks[f"line {document.first_lines[fault]}: {fault} ({plural(count, 'point')})"] = None
    track = Track(reading, translator.vehicle(stem(name)).name, policy, has_heights=False)
    recorder = track.recorder
    for segment in sorted(segments, key=lambda one: next(point.time for point in one if point.time is not None)):
        for line, time, lat, lon, alt in segment:
            if time is None:
                recorder.no_fix()
                continue
            if recorder.first is not None and time < recorder.last:
                cause = "its times go back here. If it holds the tracks of several vehicles, give each its own file"
                raise Unreadable(cause, line)
            recorder.hear(time)
            track.place(time, lat, lon, alt, alt)
            reading.add(line, translator.drain())
        recorder.no_fix()  # A new segment means that reception was lost.
    if (
        len(segments) < sum(map(bool, document.segments))
        or segments[0][0].time is None
        or segments[-1][-1].time is None
    ):
        recorder.gap(None, None, "some of its points have no time, and may lie anywhere", kinds=[POSITION])
    track.finish()
    reading.doubt_sources(lambda _: False, lambda _: {POSITION})
    return reading


class _Document:
    def __init__(self) -> None:
        self.segments: list[list[_Point]] = []
        self.faults: Counter[str] = Counter()
        self.first_lines: dict[str, int] = {}
        self.line = 1
        """That of the latest point."""
        self._skipped_lines = 0
        self._path: list[str] = []
        self._values: dict[str, str] = {}
        self._parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = self._text, self._refuse_doctype

    def read(self, path: str) -> str:
        """Returns why it stops short, if it does."""
        if os.path.getsize(path) > LARGEST_FILE:
            raise Unreadable(f"it is larger than the limit of {LARGEST_FILE // 2**20} MB for GPX", 1)
        with open(path, "rb") as stream:
            data = stream.read()
        # An XML declaration must come first, but editors leave empty lines above it.
        start = len(data) - len(data.lstrip())
        self._skipped_lines = data.count(b"\n", 0, start)
        try:
            self._parser.Parse(data[start:], True)
        except expat.ExpatError as error:
            line = error.lineno + self._skipped_lines
            self.line = self.line if any(self.segments) else line
            return f"the XML is cut off or damaged at line {line:,} ({expat.ErrorString(error.code)})"
        except (ValueError, LookupError) as error:
            raise Unreadable(f"its encoding cannot be read ({shorten(str(error))}). Save it as UTF-8", 1) from None
        return ""

    @property
    def _here(self) -> int:
        return self._parser.CurrentLineNumber + self._skipped_lines

    def _refuse_doctype(self, *_: object) -> None:
        """Entities are declared there, and a few of them can expand to gigabytes."""
        raise Unreadable("it has a DOCTYPE, which GPX does not use. Delete it", self._here)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        path = self._path
        path.append(name.rpartition(":")[2])
        if path[0] != "gpx":
            raise Unreadable(f"it is XML of {quote(name)}, and not GPX", self._here)
        if len(path) > DEEPEST_NESTING:
            raise Unreadable(f"it is nested more than {DEEPEST_NESTING} levels deep", self._here)
        if path == _POINT[:-1]:
            self.segments.append([])
        elif path == _POINT:
            self.line, self._values = self._here, {key: attributes.get(key, "") for key in ("lat", "lon")}
        elif path[-1] == _POINT[-1]:
            raise Unreadable("a <trkpt> is not directly inside <trk> and <trkseg>", self._here)

    def _text(self, text: str) -> None:
        if self._path[:-1] == _POINT and (name := self._path[-1]) in ("time", "ele", "fix"):
            self._values[name] = (self._values.get(name, "") + text).lstrip()[:_LONGEST_VALUE]

    def _end(self, name: str) -> None:
        if self._path == _POINT:
            self.segments[-1].append(self._point())
        self._path.pop()

    def _point(self) -> _Point:
        numbers = (as_number(self._values.get(name)) for name in ("lat", "lon", "ele"))
        lat, lon, alt = (nan if number is None else float(number) for number in numbers)
        try:
            stamp = read_date(self._values.get("time"))
        except ValueError:
            stamp = None
        if stamp is None or not is_place(lat, lon):
            fault = f"a point has no readable {'time' if stamp is None else 'lat and lon'}, and is a hole"
            self.faults[fault] += 1
            self.first_lines.setdefault(fault, self.line)
        if self._values.get("fix", "").strip() in _NO_FIX:
            lat = lon = nan
        return _Point(self.line, None if stamp is None else stamp / MICROSECONDS, lat, lon, alt)
