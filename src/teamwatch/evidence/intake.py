"""Where lines enter: each is read, given its rank, and passed to its mission. No line can raise an error here."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import groupby
from math import inf
from operator import attrgetter
from typing import Any

from teamwatch.errors import LogError
from teamwatch.evidence.acts import CORRECTED, ORDER, corrected_act
from teamwatch.evidence.all_missions import AllMissions
from teamwatch.evidence.event import GUARD, Event, Hole
from teamwatch.evidence.lines import (
    MISSING,
    Broken,
    Holds,
    Item,
    JsonLines,
    Missing,
    Record,
    Remark,
    SelfContained,
    decode_json,
    decode_line,
)
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.notices import Notices
from teamwatch.evidence.receipts import RECEIVED, read_receipt, receipt_in
from teamwatch.evidence.records import BrokenRecord, RecordReader
from teamwatch.evidence.remains import DROPPED, KEPT, OF
from teamwatch.evidence.resuming import resume
from teamwatch.evidence.schema import Undeclared, schema_of
from teamwatch.evidence.summary import SUMMARY, read_summary
from teamwatch.evidence.typed_lines import WORTH_LEARNING, TypedLines, finish
from teamwatch.evidence.unread import BrokenLines, read_missing
from teamwatch.evidence.values import as_text
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE, reads_links
from teamwatch.policy.model import TIME_UNITS
from teamwatch.wording import natural_order, quote

EXPORT_VERSION = 4

_mission_of, _agent_and_time, _hi = attrgetter("mission"), attrgetter("agent", "time"), attrgetter("hi")


class Intake:
    def __init__(self, policy: Policy, assume_complete: bool, in_order: bool, across: bool = True) -> None:
        """Without `across` it is for one mission alone, and gathers nothing for rules of `scope: all`."""
        if not isinstance(policy, Policy):
            raise TypeError("policy must be a Policy: call teamwatch.load_policy(path) first")
        if policy.meaning:
            policy.meaning.load()
        self.policy = policy
        self.schema = schema_of(policy)
        self.typed = TypedLines(self.schema)
        self.notices = Notices()
        self.missions: dict[str | None, Mission] = {}
        self.undeclared: Counter[str] = Counter()
        self.not_understood: dict[str, None] = {}
        """The keys and types that readers could not read, and the policy does not ignore."""
        self.readable = 0
        self.first_broken: Broken | None = None
        self.received: int | None = None
        """The time of receipt of the lines now being added, unless they give their own."""
        self.last_receipt = -inf
        self._reads_links = reads_links(policy)
        self._flags = assume_complete, in_order
        self._reader = RecordReader(self.schema, self.notices)
        self.rank = 0
        """The rank of the last line."""
        self._anywhere = BrokenLines()
        """The broken lines that may belong to any mission, even one not yet heard of."""
        self.across = AllMissions(policy, assume_complete, in_order) if across and policy.cross_mission_rules else None
        self._exports = 0

    @property
    def respelt_agents(self) -> Mapping[str, str]:
        return self._reader.respelt

    def all_missions(self) -> list[Mission]:
        """By name. One in which nobody has been heard stands in where there is none, or where one may be lost."""
        missions = sorted(self.missions.values(), key=lambda mission: natural_order(mission.name or ""))
        if not missions or (self._anywhere.events == inf and None not in self.missions):
            missions.append(stand_in := self._new_mission(None))
            if self.across and self._anywhere.events == inf:
                self.across.include(stand_in)
        return missions

    def last_stamp(self) -> float:
        """Of the lines that have not yet been settled."""
        streams = [stream for mission in self.missions.values() for stream in mission.streams.values()]
        stamps = [event.time for stream in streams for event in stream.new_events]
        stamps += [mark.time for stream in streams for mark in stream.new_marks]
        return max((stamp for stamp in stamps if stamp is not None), default=0)

    def _new_mission(self, name: str | None, self_contained: bool = False) -> Mission:
        if self_contained:
            mission = Mission(name, self.policy, assume_complete=True, in_order=True, anywhere=BrokenLines())
            mission.is_transcript = True
            return mission
        return Mission(name, self.policy, *self._flags, self._anywhere)

    def add(self, item: Item) -> Mission | None:
        """Takes an item in. For a single record, returns the mission that it went to."""
        if isinstance(item, Record):
            return self._add_record(item)
        if isinstance(item, JsonLines):
            self._add_json(item)
        elif isinstance(item, Remark):
            self.notices.add("remarks on logs", f"{item.file}: {item.message}")
        elif isinstance(item, SelfContained):
            self.mission(item.mission, self_contained=True)
        elif isinstance(item, Missing):
            return self._add_missing(item)
        elif isinstance(item, Holds):
            self.mission(item.mission).unread.limit(item)
        else:
            return self._add_broken(item)
        return None

    def mission(self, name: str | None, self_contained: bool = False) -> Mission:
        if name not in self.missions:
            self.missions[name] = self._new_mission(name, self_contained)
            if self.across:
                self.across.include(self.missions[name], self._exports)
        return self.missions[name]

    def _add_json(self, batch: JsonLines) -> None:
        first_rank = self.rank + 1
        for piece in self.typed.runs(batch):
            if isinstance(piece, list):
                self.readable += len(piece)
                for name, events in groupby(piece, _mission_of):
                    finished = finish(list(events), batch.file, first_rank - batch.first_line)
                    self._add_events(self.mission(name), finished, batch)
            elif item := decode_line(
                batch.file, batch.first_line + piece, batch.lines[piece], self.policy.source["agent"]
            ):
                self.rank = first_rank + piece - 1
                self.add(item)
        self.rank = first_rank + len(batch.lines) - 1

    def _add_events(self, mission: Mission, events: list[Event], batch: JsonLines) -> None:
        self._give(mission, events)
        if self.typed.learnt:
            self.undeclared.update(event.kind for event in events if not event.is_declared)
        if self.received is not None:
            # Each agent's latest stamp, as an export gives when it is read line by line.
            for agent, stamp in dict(map(_agent_and_time, sorted(events, key=_hi))).items():
                self._note_receipt(mission, agent, stamp, self.received)
        elif RECEIVED in batch.lines[events[0].line - batch.first_line]:
            for event in events:
                received = receipt_in(batch.lines[event.line - batch.first_line])
                self._note_receipt(mission, event.agent, event.time, received)

    def _give(self, mission: Mission, events: list[Event]) -> None:
        mission.add_events(events)

    def _note_receipt(self, mission: Mission, agent: str, stamp: int | None, received: int | None) -> None:
        if received is not None:
            # Behind the horizon a replayed line cannot be told from its first copy, and is no sign of life.
            stream = mission.streams.get(agent)
            if stamp is not None and stamp < mission.lateness.before and stream and stamp <= stream.latest()[1]:
                return
            mission.receipts.note(agent, stamp, received)
            self.last_receipt = max(self.last_receipt, received)

    def _add_service_line(self, name: str | None, data: Mapping[str, Any]) -> Mission | None:
        """What the service records beside its link events."""
        kind, received = self._reader.name(data, "kind"), read_receipt(data.get(RECEIVED))
        self.last_receipt = max(self.last_receipt, -inf if received is None else received)
        if kind == "@export":
            if data.get("version") not in range(1, EXPORT_VERSION + 1):
                raise LogError(f"this teamwatch reads exports up to version {EXPORT_VERSION}, and this one is not.")
            self._exports += 1
            return None
        if kind in (KEPT, DROPPED):
            self._add_remains(kind, data)
            return None
        mission = self.mission(name)
        self.readable += 1
        if kind == "@roster":
            names = data.get("agents")
            agents = [agent for agent in map(as_text, names) if agent] if isinstance(names, list | tuple) else []
            if not agents or len(agents) != len(names or ()):
                raise BrokenRecord('"agents" is not a list of names')
            mission.expect(agents)
        elif kind == MISSING:
            self._add_missing(read_missing(data, name))
        elif kind == SUMMARY:
            self._resume(mission, data)
        elif kind == CORRECTED:
            self._correct(mission, data)
        elif kind == GUARD:
            mission.add_guard_marker(*self._reader.guard_marker(data))
        mission.is_closed |= kind == "@closed"
        return mission

    def _resume(self, mission: Mission, line: Mapping[str, Any]) -> None:
        if mission.resumed or any(stream.heard for stream in mission.streams.values()):
            self._add_missing(Missing("", 0, mission.name, "a summary is not the first line of its mission"))
            return
        try:
            summary = read_summary(line)
            resume(mission, summary, self._read_kept)
            for note in summary.notes:
                self._add_record(Record("", 0, decode_json(note) | {self.policy.source["mission"]: mission.name}))
        except (ValueError, LookupError, TypeError, ArithmeticError, BrokenRecord) as fault:
            self._add_missing(Missing("", 0, mission.name, f"its summary cannot be read ({fault})", where="anywhere"))

    def _read_kept(self, line: str, rank: int) -> object:
        record = Record("", 0, decode_json(line))
        agent = self._reader.agent(record)
        is_read = agent != SERVICE or self._reads_links
        return self._quiet_reader.read(record, agent, rank, True, False) if is_read else None

    def _add_remains(self, kind: str, line: Mapping[str, Any]) -> None:
        self.readable += 1
        if not (across := self.across):
            return
        try:
            if kind == DROPPED:
                across.add_dropped(line)
                return
            note = {**line, "fields": across.reduction.kept_fields(line), "corrects": 1}
            act = corrected_act(note, self.policy.source, TIME_UNITS[self.policy.time_unit])
            record = Record("", 0, act if line["guarded"] else {key: act[key] for key in act if key != ORDER})
        except (LookupError, TypeError, ValueError, AttributeError):
            raise BrokenRecord(f"it is no whole {quote(kind)} line") from None
        # The fields that were not kept are missing on purpose, and need no warning.
        event = self._quiet_reader.read(record, self._reader.agent(record), self.rank, True, False)
        if isinstance(event, Event):
            across.add_kept(event, str(line.get(OF)), self._exports)

    @cached_property
    def _quiet_reader(self) -> RecordReader:
        return RecordReader(self.schema, Notices())

    def _correct(self, mission: Mission, note: Mapping[str, Any]) -> None:
        record = Record("", 0, corrected_act(note, self.policy.source, TIME_UNITS[self.policy.time_unit]))
        act, number = self._reader.read(record, self._reader.agent(record), self.rank, True, False), note.get("number")
        if not isinstance(act, Event) or not isinstance(number, int) or number < 1:
            raise BrokenRecord('a correction needs an act, and its own "number"')
        mission.add_act(act, number)

    def _add_record(self, record: Record) -> Mission | None:
        self.rank += 1
        name = agent = None
        try:
            if not isinstance(record.data, Mapping):
                raise BrokenRecord(f"it is {type(record.data).__name__}, not a dict")
            name = self._reader.mission(record.data)
            agent = self._reader.agent(record)
            if agent == SERVICE and not (self._reads_links and self._reader.name(record.data, "kind")[0] != "@"):
                return self._add_service_line(name, record.data)
            known = self.missions.get(name)
            needs_time = not (known.in_order if known else self._flags[1])
            line = self._reader.read(record, agent, self.rank, needs_time, bool(known and known.is_transcript))
        except BrokenRecord as fault:
            return self._add_broken(
                Broken(record.file, record.line, str(fault), 1, name, None if agent == SERVICE else agent)
            )
        self.readable += 1
        mission = self.mission(name)
        received = read_receipt(record.data.get(RECEIVED)) if self.received is None else self.received
        if isinstance(line, Event) and line.writer:
            self.undeclared.update([line.kind] if isinstance(line, Undeclared) else [])
            mission.add_act(line)
            return mission
        self._note_receipt(mission, agent, None if isinstance(line, Hole) else line.time, received)
        if isinstance(line, Event):
            if isinstance(line, Undeclared) and agent != SERVICE:
                self.undeclared[line.kind] += 1
                if self.undeclared[line.kind] == WORTH_LEARNING:
                    self.typed.learn(line.kind)
            self._give(mission, [line])
        elif isinstance(line, Hole):
            mission.add_gap(agent, line)
        else:
            mission.add_mark(agent, line)
        return mission

    def _add_missing(self, missing: Missing) -> Mission | None:
        self.rank += 1
        holds_nothing_declared = missing.kinds is not None and missing.kinds.isdisjoint(self.policy.events)
        if holds_nothing_declared or (missing.name and missing.name in self.policy.ignore):
            return None
        if missing.name not in self.not_understood or not missing.name:
            self.notices.add("parts that were not read", missing.cause, missing.file, missing.line)
        if missing.name:
            self.not_understood[missing.name] = None
        mission = self.mission(missing.mission)
        mission.unread.add(missing, self.rank)
        return mission

    def _add_broken(self, broken: Broken) -> Mission | None:
        self.rank += 1
        self.first_broken = self.first_broken or broken
        self.notices.add("broken events", f"a broken event: {broken.cause}", broken.file, broken.line)
        if broken.mission is None and broken.agent is None:
            self._anywhere.add(broken.events, self.rank)
            return None
        mission = self.mission(broken.mission)
        mission.add_broken(broken.agent, broken.events, self.rank)
        return mission
