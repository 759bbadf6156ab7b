"""Robots' logs. Each format's module is imported only when such a log is met, as its library is an extra."""

from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from itertools import chain, pairwise
from operator import attrgetter, itemgetter

from teamwatch.errors import LogError
from teamwatch.evidence.lines import Broken, Holds, Item, Record, Remark
from teamwatch.policy import Policy
from teamwatch.policy.model import SOURCE_KEYS, TIME_UNITS
from teamwatch.readers.flights.flight import Flight, Reading, Unreadable
from teamwatch.telemetry.recorder import BUILT_IN_KINDS, Line
from teamwatch.wording import printable, quote

_Entry = tuple[float, str, int, Line]
"""A line with its time, file and position."""


class FlightReader:
    """A vehicle's events are numbered across all its files, so they are handed over at the finish."""

    def __init__(self, policy: Policy | None) -> None:
        self._policy = policy
        self._is_plain = not policy or (policy.time_unit == "s" and tuple(policy.source.values()) == SOURCE_KEYS)
        self._flights: list[Flight] = []
        self._sources_met: set[str] = set()

    def read(self, format: str, name: str, path: str, damage: str | None = None) -> Iterator[Item]:
        """`path` is where the log called `name` can be opened, and `damage` why it stops short there."""
        module = import_module(f"teamwatch.readers.flights.{format}")
        try:
            reading: Reading = module.read(name, path, self._policy)
        except Unreadable as fault:
            yield Broken(name, fault.offset, printable(str(fault)), events=None)
            return
        reading.cut = damage or reading.cut
        flights = reading.flights()
        self._flights += flights
        self._sources_met |= reading.translator.sources_met
        yield from (Remark(name, remark) for remark in reading.translator.remarks)
        if not flights:
            yield Broken(name, 0, reading.cut or "it holds nothing from any vehicle", events=None)

    def finish(self) -> Iterator[Item]:
        if self._flights:
            yield Holds(None, "a flight log", self._kinds())
        by_agent: dict[str, list[Flight]] = defaultdict(list)
        for flight in sorted(self._flights, key=attrgetter("first", "file")):
            if not flight.is_dated and len({one.file for one in self._flights}) > 1:
                cause = "its log never had GPS time, so cannot be lined up with the others"
                yield self._record(flight.file, 0, {"agent": flight.agent, "kind": "gap", "cause": cause})
            else:
                by_agent[flight.agent].append(flight)
        for _, file, position, line in sorted(chain(*map(_numbered, by_agent.values())), key=itemgetter(0)):
            yield Record(file, position, line) if self._is_plain else self._record(file, position, line)
        if self._policy and self._flights:
            for source in sorted({one.source for one in self._policy.translations} - self._sources_met):
                yield Remark(self._policy.file, f"no log holds {quote(source)}, which `messages` asks for")

    def _kinds(self) -> frozenset[str]:
        if not (policy := self._policy):
            return frozenset(BUILT_IN_KINDS)
        return frozenset({*BUILT_IN_KINDS, *policy.derived_kinds, *(one.kind for one in policy.translations)})

    def _record(self, file: str, position: int, line: Line) -> Record:
        """In the units and key names that the policy expects of a log."""
        if policy := self._policy:
            line |= {key: line[key] * TIME_UNITS[policy.time_unit] for key in ("time", "since", "until") if key in line}
            line = {policy.source.get(key, key): value for key, value in line.items()}
        return Record(file, position, line)


def _numbered(flights: list[Flight]) -> Iterator[_Entry]:
    agent, seq, last = flights[0].agent, 0, flights[-1]
    for earlier, later in pairwise(flights):
        if later.first < earlier.last:
            raise LogError(
                f"{printable(later.file)}: it overlaps {printable(earlier.file)} in time, and both are of "
                f"{quote(agent)}. Give one log of a flight or, if these are two vehicles, name them under `vehicles`."
            )
    for flight, following in zip(flights, [*flights[1:], None], strict=True):
        for position, line in flight.lines:
            if "time" in line:
                line["seq"] = seq = seq + 1
            yield line.get("time", flight.first), flight.file, position, line
        gap: Line = {"agent": agent, "kind": "gap", "since": flight.last, "cause": flight.cut or "no log runs"}
        if following:
            gap |= {"until": following.first, "disarmed": flight.ends_disarmed and not flight.cut}
        if following or flight.cut:
            yield flight.last, flight.file, 0, gap
    mark = "heartbeat" if last.goes_on or last.cut else "end"
    yield last.last, last.file, 0, {"agent": agent, "kind": mark, "seq": seq, "time": last.last}
