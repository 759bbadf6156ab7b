"""All that a guard knows of one mission. It changes only by taking in lines of the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf
from operator import attrgetter

from teamwatch.engine.driver import Driver
from teamwatch.evidence.acts import APPROVAL, CORRECTED, ORDER, corrected_act
from teamwatch.evidence.event import GUARD, Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import MISSING, Record, decode_json
from teamwatch.evidence.notices import Notices
from teamwatch.evidence.records import RecordReader
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.summary import SUMMARY
from teamwatch.evidence.values import MAYBE, as_text
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.decision import Request
from teamwatch.guard.ledger import Line
from teamwatch.guard.stamps import CLOCK, Stamps
from teamwatch.hiding import Hider
from teamwatch.policy import Policy, Rule
from teamwatch.policy.blocking import why_not_guarded
from teamwatch.policy.kinds import SERVICE, kinds_read
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.store import Damage
from teamwatch.wording import quote

KEY, RESERVATION = "@key", "@reservation"
RECORDED = "@recorded"
"""Marks an act that was not attempted, where its kind does not say so."""
UNAPPROVED = "@unapproved"
"""Marks an act that was recorded or settled although a blocking rule would have refused it."""
_CLOSED, _ENDED = "An operator has closed the mission.", "The mission has ended."


class GuardState:
    def __init__(self, policy: Policy, hider: Hider | None = None, keeps_snapshots: bool = False) -> None:
        """The policy must be as it is on the wire."""
        self.policy, self.notices, self._hider = policy, Notices(), hider
        self._reader = RecordReader(schema_of(policy), self.notices)
        rules = [rule for rule in self.rules_of(policy) if not why_not_guarded(policy, rule)]
        mixed = [rule for rule in rules if policy.reported & kinds_read([rule])]
        self.driver = _driver_of_acts(policy, [rule for rule in rules if rule not in mixed])
        """For the rules that read only guarded kinds. Their stamps rise on one clock, and nothing is missing."""
        self._reports = Intake(policy, assume_complete=False, in_order=False, across=False) if mixed else None
        self.reported = _driver_of_reports(self._reports, mixed) if self._reports else None
        """For the rules that also read what agents report, with all its holes and clocks."""
        self.drivers = [self.driver, *filter(None, [self.reported])]
        self.act_lines: dict[int, bytes] | None = {} if keeps_snapshots and not mixed else None
        """By order, the acts that the driver holds, as they are stored. None if it is never saved."""
        self.needs_replay = False
        """An act that compaction may have dropped has been corrected."""
        self.count, self.stamps = 0, Stamps()
        self.corrections = 0
        """How many corrections have been recorded."""
        self._corrected: dict[int, Event] = {}
        """By order, the corrected acts that the drivers have yet to get."""
        self.unapproved: dict[int, Event] = {}
        """By order, those of the unapproved acts that might allow a later one."""
        self.roster: set[str] = set()
        """Those for whom an operator has opened the mission."""
        self.is_declared = False
        """The ledger says that the mission is guarded, and with this policy's reported kinds."""
        self.closed_because = ""
        self.has_hole = False
        """The record says that it lacks something, as one recovered from damage does."""
        self.ended: set[str] = set()
        self.keys: dict[str, dict[str, bytes]] = {}
        """By agent and idempotency key, the stored line of what was allowed."""
        self.reservations: dict[str, Line] = {}
        self.settled: dict[str, int | None] = {}
        """Reservations that are over: the order of each one's act, if it was not released."""
        self.settled_at: dict[str, float] = {}
        """When each of those was, in seconds."""
        self.expired_before = -inf
        """The stamp before which the record's lines have expired, as far as this state has followed that."""
        self.expired_acts = 0
        self.gaps: dict[str, Line] = {}
        """The `@dropped` lines, which only the state for rules of `scope: all` takes."""
        self.asked: dict[str, Line] = {}
        """By id, what a person has been asked, with the `answer` and the `outcome` once there are any."""

    @staticmethod
    def rules_of(policy: Policy) -> list[Rule]:
        return policy.mission_rules

    @property
    def earliest_stamp(self) -> int:
        """For the next act. It leaves room before it for the open reservations."""
        return self.stamps.last + 1 + len(self.reservations)

    @property
    def is_worth_saving(self) -> bool:
        """Where the rules need most acts, reading a snapshot would take as long as reading the record."""
        return self.driver.dropped >= self.driver.index.event_count

    def event(self, line: Line) -> Event:
        event = self._reader.read(
            Record("", 0, line), self.policy.spellings.agent(line["agent"]), 0, needs_time=True, in_transcript=False
        )
        assert isinstance(event, Event)
        return event

    def take(self, line: Line, received: float) -> None:
        if ORDER in line:
            event = self.event(line)
            self.notices.take()
            self._require_count(event.place - 1)
            for driver in self.drivers:
                driver.add(event)
            self.note_act(line, event)
        elif line["agent"] == SERVICE:
            self._take_note(line)
        else:
            self._take_report(line, received)

    def _require_count(self, count: int) -> None:
        """Checksums cannot show what a folder lost before it had them."""
        if count != self.count and not self.has_hole:
            raise Damage("The guard's record", f"act {min(count, self.count) + 1} is missing or comes twice")

    def settle(self) -> None:
        """Brings the drivers up to date. Call it after a run of `take` calls."""
        if (corrected := self._corrected) and not self.needs_replay:
            self._corrected = {}
            old = [event for event in self.driver.index.events() if event.place in corrected]
            for driver in self.drivers:
                driver.replace(old, list(corrected.values()))
        if self.reported:
            self.reported.apply()

    def compact(self) -> None:
        """Between decisions, after `settle`."""
        self.driver.compact(self.stamps.last + 1, keep=set(self.unapproved.values()))
        now = self.stamps.last / MICROSECONDS
        self.asked = {name: asked for name, asked in self.asked.items() if asked["expires"] > now}
        if self.act_lines is not None:
            self.act_lines = {act.place: self.act_lines[act.place] for act in self.driver.index.events()}

    def forget_before(self, stamp: int) -> None:
        """Forgets the idempotency keys and finished reservations that a state read from the record would lack."""
        self.expired_before, time = stamp, stamp / MICROSECONDS
        self.settled_at = {name: at for name, at in self.settled_at.items() if at >= time}
        self.settled = {name: self.settled[name] for name in self.settled_at}
        for agent, keys in list(self.keys.items()):
            for key, stored in list(keys.items()):
                line = decode_json(stored.decode())
                if line["agent"] == SERVICE and line["id"] in self.reservations:
                    continue
                if line["time"] >= time:
                    break
                del keys[key]
            if not keys:
                del self.keys[agent]

    def stored(self, line: Line) -> bytes:
        return encode_line(self._hider.line(line) if self._hider else line)

    def earlier(self, agent: str, key: str) -> Line | None:
        """The line that was allowed under an idempotency key. A key that holds something private is stored hashed."""
        keys = self.keys.get(agent, {})
        found = keys.get(key) or (keys.get(self._hider.name(key)) if self._hider else None)
        return decode_json(found.decode()) if found else None

    def _note_key(self, agent: str, line: Line) -> None:
        if KEY in line:
            line = self._hider.line(line) if self._hider else line
            self.keys.setdefault(agent, {})[line[KEY]] = encode_line(line)

    def note_act(self, line: Line, event: Event) -> None:
        """Call it only once the event has been given to the drivers."""
        self.count, self.stamps.last = event.place, max(self.stamps.last, event.time)
        if self.act_lines is not None:
            self.act_lines[event.place] = self.stored(line)
        if UNAPPROVED in line and any(driver.may_permit(event) for driver in self.drivers):
            self.unapproved[event.place] = event
        self._note_key(line["agent"], line)
        if RESERVATION in line:
            self.reservations.pop(line[RESERVATION], None)
            self.settled[line[RESERVATION]], self.settled_at[line[RESERVATION]] = event.place, float(line["time"])
        elif APPROVAL in line:
            self._update_asked(line[APPROVAL]["id"], outcome={"order": event.place})

    def _update_asked(self, name: str, **news: object) -> None:
        if name in self.asked:
            self.asked[name] = self.asked[name] | news

    def _take_note(self, line: Line) -> None:
        match line["kind"]:
            case "@reserved":
                self.reservations[line["id"]] = line
                self._note_key(line["who"], line)
                if APPROVAL in line:
                    self._update_asked(line[APPROVAL]["id"], outcome={"reservation": line["id"]})
            case "@asked":
                self.asked[line["id"]] = line
                self._note_key(line["who"], line)
            case "@approved" | "@declined":
                self._update_asked(line["id"], answer={name: line[name] for name in ("kind", "by", "reason")})
            case "@released":
                self.reservations.pop(line["id"], None)
                self.settled[line["id"]], self.settled_at[line["id"]] = None, float(line["time"])
            case kind if kind == SUMMARY:
                self._resume(line)
            case "@roster":
                self.roster.update(line["agents"])
                if self.reported:
                    self.reported.mission.expect(line["agents"])
            case kind if kind == CLOCK and "scope" not in line:
                self.stamps.adjust(line)
            case kind if kind == CORRECTED and line["corrects"] <= self.expired_acts:
                self.closed_because = "An act was corrected just as it expired, so no total is sure."
            case kind if kind == CORRECTED:
                event = self.event(act := corrected_act(line, self.policy.source))
                self.notices.take()
                self.needs_replay |= self.driver.dropped > 0
                if self.act_lines is not None:
                    self.act_lines[event.place] = self.stored(act)
                self._corrected[event.place], self.corrections = event, line["number"]
                self.unapproved.pop(event.place, None)
                self.unapproved |= {event.place: event} if UNAPPROVED in line else {}
                self.stamps.last = event.time if event.place == self.count else self.stamps.last
            case kind if kind == MISSING:
                self.has_hole = True
            case "@closed":
                self.closed_because = _CLOSED
            case kind if kind == GUARD:
                self._require_count(max(line["acts"], self.count))
                self.is_declared = set(line["reported"]) >= self.policy.reported
                self.closed_because = _ENDED if line["ended"] else self.closed_because

    def _resume(self, line: Line) -> None:
        """From the summary that stands for the record's first lines."""
        intake = self._reports or Intake(self.policy, assume_complete=False, in_order=False, across=False)
        intake.add(Record("", 0, line | {"mission": None, "summary": line["summary"] | {"notes": []}}))
        if (resumed := (mission := intake.mission(None)).resumed) is None or self.count:
            raise Damage("The guard's record", "its summary cannot be read")
        summary, events = resumed.summary, resumed.changes.added
        if self.reported:
            self.reported.apply()
        for act in sorted((event for event in events if event.writer), key=attrgetter("place")):
            self.driver.add(act)
            self.note_act(decode_json(resumed.lines[act.rank]), act)
        self.driver.resume_acts(resumed)
        if acts := summary.acts:
            self.count, self.corrections = acts.count, acts.corrections
            self.expired_acts, self.stamps.last = (
                acts.base.seq if acts.base else 0,
                max(self.stamps.last, summary.before - 1),
            )
            self.closed_because = _ENDED if acts.has_ended else self.closed_because
        self.closed_because = _CLOSED if summary.is_closed else self.closed_because
        self.roster.update(summary.roster or ())
        self.expired_before = summary.before
        streams = mission.members()
        self.ended.update(one.agent for one in streams if one.numbering.ended or one.has_bare_end)
        own = (event.kind for event in events if not event.writer and event.kind not in self.policy.derived_kinds)
        for kind in {*own, *(kind for one in streams for kind in one.sent)} - self.policy.service_kinds:
            self._require_reported(kind)
        for note in map(decode_json, line["summary"].get("notes", ())):
            self._take_note(note)

    def _require_reported(self, kind: str) -> None:
        if kind in self.policy.events and kind not in self.policy.reported:
            self.closed_because = (
                f"Events of {quote(kind)} in this mission did not pass the guard, so no total is sure."
            )

    def _take_report(self, line: Line, received: float) -> None:
        kind = str(line["kind"]).strip().casefold()
        if kind == "end":
            self.ended.add(as_text(line["agent"]) or "")
        self._require_reported(kind)
        if self._reports:
            self._reports.received = round(received * MICROSECONDS)
            self._reports.add(Record("", 0, {**line, "mission": None}))

    @contextmanager
    def with_estimates(self, drivers: Sequence[Driver], stamp: int) -> Iterator[None]:
        """Has the drivers count the open reservations, as if each had been settled just before `stamp`."""
        first = stamp - len(self.reservations)
        lines = [
            {**line["fields"], "agent": line["who"], "kind": line["act"], ORDER: self.count + 1 + number}
            | {"time": (first + number) / MICROSECONDS}
            for number, line in enumerate(self.reservations.values())
        ]
        events = list(map(self.event, lines))
        self.notices.take()
        for driver in drivers:
            for event in events:
                driver.add(event)
        yield
        for driver in drivers:
            for event in reversed(events):
                driver.roll_back(event)

    def roll_back(self, event: Event) -> None:
        for driver in self.drivers:
            driver.roll_back(event)


def _driver_of_acts(policy: Policy, rules: list[Rule]) -> Driver:
    intake = Intake(policy, assume_complete=True, in_order=False, across=False)
    intake.mission(None).clock.skew = 0
    (driver := Driver(intake.schema, intake.mission(None), rules)).apply()
    return driver


def _driver_of_reports(intake: Intake, rules: list[Rule]) -> Driver:
    # No act that is yet to come can bear on the one that is being decided.
    intake.mission(None).add_guard_marker(intake.policy.reported, 0, 0, has_ended=True)
    (driver := Driver(intake.schema, intake.mission(None), rules)).apply()
    return driver


def fields_of(act: Line) -> Line:
    return {
        name: value for name, value in act.items() if name not in SOURCE_KEYS and (name[:1] != "@" or name == MAYBE)
    }


def merged(old: Line, new: Line) -> Line:
    """Objects are merged at every depth, so that a new `args.amount` keeps the other `args`."""
    nested = {
        name for name, value in new.items() if isinstance(value, dict) and value and isinstance(old.get(name), dict)
    }
    return old | new | {name: merged(old[name], new[name]) for name in nested}


def is_same_act(request: Request, line: Line, hider: Hider | None) -> bool:
    if line["agent"] == SERVICE:
        earlier = line.get("action", "reserve"), line["act"], line["fields"]
    else:
        earlier = "attempt" if request.action == "reserve" else request.action, line["kind"], fields_of(line)
    acts = [earlier, (request.action, request.kind, request.fields)]
    if hider:
        acts = [(action, kind, hider.comparable(kind, fields)) for action, kind, fields in acts]
    # Through JSON, since a line may have come from the disk.
    one, other = (decode_json(encode_line({"": act}).decode()) for act in acts)
    return bool(one == other)
