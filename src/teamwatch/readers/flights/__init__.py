"""Robots' logs. Each format's module is imported only when such a log is met, as its library is an extra."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import chain, pairwise
from operator import attrgetter, itemgetter

from teamwatch.errors import LogError
from teamwatch.evidence.lines import Broken, Holds, Item, Record, Remark
from teamwatch.plans.items import Plan
from teamwatch.policy import Policy
from teamwatch.policy.kinds import LINK_EVENTS
from teamwatch.policy.model import SOURCE_KEYS, TIME_UNITS
from teamwatch.readers.files import LogFile
from teamwatch.readers.flights import app_table
from teamwatch.readers.flights.flight import Flight, Reading, Unreadable
from teamwatch.readers.flights.links import link_lines
from teamwatch.readers.table.header import Header
from teamwatch.telemetry.recorder import BUILT_IN_KINDS, Line
from teamwatch.telemetry.status import ground_kinds, status_kinds
from teamwatch.wording import printable, quote

_TIME_KEYS = ("time", "since", "until")
_Entry = tuple[float, str, int, Line]
"""A line with its time, file and position."""


class FlightReader:
    """A vehicle's events are numbered across all its files, so they are handed over at the finish."""

    def __init__(self, policy: Policy | None, uploads: list[Plan]) -> None:
        self._policy, self._uploads = policy, uploads
        self._is_plain = not policy or (policy.time_unit == "s" and tuple(policy.source.values()) == SOURCE_KEYS)
        self._flights: list[Flight] = []
        self._sources_met: set[str] = set()

    def read(self, format: str, name: str, path: str, damage: str | None = None) -> Iterator[Item]:
        """`path` is where the log called `name` can be opened, and `damage` why it stops short there."""
        module = import_module(f"teamwatch.readers.flights.{format}")
        return self._take(name, lambda: module.read(name, path, self._policy), damage)

    def read_table(self, log: LogFile, header: Header) -> Iterator[Item]:
        """A table as a flight app exports it."""
        return self._take(log.name, lambda: app_table.read(log, header, self._policy))

    def _take(self, name: str, read: Callable[[], Reading], damage: str | None = None) -> Iterator[Item]:
        try:
            reading = read()
        except Unreadable as fault:
            yield Broken(name, fault.offset, printable(str(fault)), events=None)
            return
        reading.cut = damage or reading.cut
        flights = reading.flights()
        self._flights += flights
        self._uploads += reading.translator.uploads
        self._sources_met |= reading.translator.sources_met
        yield from (Remark(name, remark) for remark in reading.translator.remarks)
        if not flights:
            yield Broken(name, 0, reading.cut or reading.if_empty, events=None)

    def finish(self, has_event_log: bool) -> Iterator[Item]:
        """An event log shares the flights' mission. It can hold any kind, and agents whose links no flight shows."""
        if self._flights and not has_event_log:
            yield Holds(None, "a flight log", self._kinds())
        by_agent: dict[str, list[Flight]] = defaultdict(list)
        undated = []
        for flight in sorted(self._flights, key=attrgetter("first", "file")):
            if not flight.is_dated and len({one.file for one in self._flights}) > 1:
                undated.append(flight)
                cause = "its log never had GPS time, so cannot be lined up with the others"
                yield self._record(flight.file, 0, {"agent": flight.agent, "kind": "gap", "cause": cause})
            else:
                by_agent[flight.agent].append(flight)
        for _, file, position, line in sorted(chain(*map(_numbered, by_agent.values())), key=itemgetter(0)):
            yield Record(file, position, line) if self._is_plain else self._record(file, position, line)
        if self._policy and self._policy.service_kinds == LINK_EVENTS.keys() and not has_event_log:
            yield from (self._record(file, 0, line) for file, line in link_lines(self._policy, by_agent, undated))
        if self._policy and self._flights:
            for source in sorted({one.source for one in self._policy.translations} - self._sources_met):
                yield Remark(self._policy.file, f"no log holds {quote(source)}, which `messages` asks for")

    def _kinds(self) -> frozenset[str]:
        built_in = status_kinds(policy := self._policy).union(BUILT_IN_KINDS, ground_kinds(policy))
        return built_in.union(policy.derived_kinds, (one.kind for one in policy.translations)) if policy else built_in

    def _record(self, file: str, position: int, line: Line) -> Record:
        """In the units and key names that the policy expects of a log."""
        if policy := self._policy:
            line |= {key: line[key] * TIME_UNITS[policy.time_unit] for key in _TIME_KEYS if line.get(key)}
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
