"""Reads the old batches of one mission, and works out the summaries that are to replace them. It writes nothing."""

from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import msgspec

from teamwatch.evidence.acts import CORRECTED
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.summary import Summary, starts_summary
from teamwatch.evidence.times import read_stamp
from teamwatch.guard.state import UNAPPROVED
from teamwatch.live import LiveMission
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE, reads_links
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.service.journal import Journal, Refusals, guard_marker
from teamwatch.service.notes import Notes
from teamwatch.store import Batch

LEAST_LINES = 2_000
"""Between two summaries of one mission. They are further apart where rules need more events than that."""
MOST_LINES_HELD = 200_000
"""While it waits for later lines to settle a doubt."""
LINES_A_STEP = 250


class _Stamped(msgspec.Struct):
    agent: Any = None
    kind: Any = None
    time: Any = None
    since: Any = None
    at: Any = None
    corrects: Any = None


_decode_stamped = msgspec.json.Decoder(_Stamped).decode


class Reach(NamedTuple):
    """How far back some lines go."""

    stamp: float = inf
    act: float = inf
    """The first act that any of them corrects."""

    def joined(self, other: "Reach") -> "Reach":
        return Reach(min(self.stamp, other.stamp), min(self.act, other.act))


def reach_of(batch: Batch, policy: Policy, since: float = -inf, kinds: Container[str] | None = None) -> Reach:
    """Of its evidence, or only of these kinds. Stamps before `since` are left out."""
    earliest, act = inf, inf
    for text in () if starts_summary(batch.lines[0]) else batch.lines:
        line = _stamped(text)
        kind, written = str(line.kind).strip().casefold(), line.time
        if line.agent == SERVICE and kind == CORRECTED:
            written, act = line.at, min(act, line.corrects)
        elif line.agent == SERVICE and (kind.startswith("@") or not reads_links(policy)):
            continue
        elif kind == "gap":
            written = line.since
        elif kinds is not None and kind not in kinds:
            continue
        with suppress(ValueError):
            stamp = -inf if written is None else read_stamp(written, 1, policy.time_zone)
            earliest = min(earliest, stamp) if stamp >= since else earliest
    return Reach(earliest, act)


def _stamped(text: bytes) -> _Stamped:
    try:
        return _decode_stamped(text)
    except (msgspec.MsgspecError, ValueError):
        return msgspec.convert(decode_json(text.decode(errors="replace")), _Stamped)


@dataclass
class Expired:
    """One summary, with what has expired since the one before."""

    summary: Summary
    previous: Summary | None
    events: list[Event]
    lines: dict[Event, str]
    """Those of the events that rules of `scope: all` read."""
    holes: list[Hole]


class Summariser:
    def __init__(self, policy: Policy, name: str | None, keep: float, wanted: set[str]) -> None:
        """`wanted` are the kinds whose lines `Expired` is to give."""
        self._policy, self._keep, self._wanted = policy, keep * MICROSECONDS, wanted
        self.live, self.journal, self.notes = LiveMission(policy, name, keeps_lines=True), Journal(name), Notes()
        self.refusals, self.last_received = Refusals(policy, 0), -inf
        self.last_blocked = -inf
        """The time of its latest refusal or request for approval."""
        self.before = -inf
        """That of the latest summary."""
        self.previous: Summary | None = None
        self.may_shrink = False
        """For an idle mission: whether its windows will move on with time, and nothing holds them back."""
        self._new_count, self._due_at, self._lag = 0, LEAST_LINES, 0

    def take(self, batch: Batch) -> Iterator[int]:
        """It pauses now and then, and gives the number of lines that it has taken."""
        if batch.is_own:
            self.journal.read(batch.lines)
        self.notes.read(batch)
        self.last_blocked = max([self.last_blocked, *(one.entry["time"] for one in self.refusals.read(batch))])
        for start in range(0, len(batch.lines), LINES_A_STEP):
            self.live.add(lines := batch.lines[start : start + LINES_A_STEP], batch.received)
            self._new_count += len(lines)
            if self._new_count % LINES_A_STEP < len(lines):
                self.live.advance()
            yield len(lines)
        if (resumed := self.live.evidence.resumed) and not self.previous:
            self.previous, self.before, self._lag = resumed.summary, resumed.summary.before, resumed.summary.lag
        elif starts_summary(batch.lines[0]):
            raise ValueError("its summary cannot be read")
        if abs(stamp := reach_of(batch._replace(lines=batch.lines[-1:]), self._policy).stamp) < inf:
            self._lag = round(batch.received * MICROSECONDS - stamp)
        self.last_received = batch.received

    @property
    def is_due(self) -> bool:
        """Whether it has read so much that a summary should be stored before it reads on."""
        return self._new_count >= self._due_at

    def final_before(self, later: Reach, cutoff: float, is_idle: bool, may_wait: bool) -> int | None:
        """The stamp before which the evidence can expire, given the lines that follow. None if it should not yet.

        If it `may_wait`, it holds on to evidence whose verdict is in doubt, since those lines may settle that.
        """
        live, evidence = self.live, self.live.evidence
        live.advance()
        acts = evidence.acts.stream.numbering.events if evidence.acts else []
        corrected = (act.lo for act in acts if act.place >= later.act)
        before = min(self._reached(cutoff, is_idle), later.stamp, next(corrected, inf))
        if evidence.acts or reads_links(self._policy):
            # The guard and the service stamp by the clock of the receipts, and go on doing so.
            before = min(before, cutoff * MICROSECONDS)
            self._note_complete(before)
        safe = live.safe_to_let_go(int(before), self._keep, is_idle)
        self.may_shrink &= safe == int(before)
        if is_idle:
            return int(max(self.before, safe))
        is_stuck = safe <= self.before and later.stamp < inf
        if is_stuck or (may_wait and self._new_count < MOST_LINES_HELD and live.driver.would_doubt(safe)):
            self._due_at = 2 * self._new_count
            return None
        return int(max(self.before, safe))

    def _reached(self, cutoff: float, is_idle: bool) -> float:
        """Just after its latest stamp. No one agent's clock can put that later than its lines' receipt."""
        evidence, received = self.live.evidence, self.last_received * MICROSECONDS
        reached = max(evidence.progress(), min(evidence.last_stamp, received))
        reached = received if reached == -inf else reached
        # Clocks that told the time of day have gone on while it was idle, and windows have moved with them.
        self.may_shrink = is_idle and abs(self._lag) < self._keep
        return max(reached + 1, cutoff * MICROSECONDS - max(self._lag, 0) if self.may_shrink else -inf)

    def _note_complete(self, before: float) -> None:
        acts, time = self.live.evidence.acts, int(before) / MICROSECONDS
        lines = [guard_marker(self.journal, self._policy, time)] if acts and not acts.has_ended else []
        service = self.live.evidence.streams.get(SERVICE)
        if reads_links(self._policy) and not (service and service.latest()[1] >= before):
            lines += self.journal.heartbeat(time)
        self.live.add(lines, time)

    def expire(self, before: int, now: float) -> Expired:
        live, since = self.live, self.before
        live.advance()
        assert live.lines
        line_of, everything = live.lines.of, live.driver.index.events()
        events = [event for event in everything if since <= event.hi < before]
        wanted = self._wanted - self._policy.derived_kinds
        lines = {event: line_of(event) for event in events if event.kind in wanted}
        holes = [hole for hole in live.evidence.holes() if hole.hi < before]
        # A guard judges without these too, so they must not stand in for others.
        unapproved = (one for one in everything if one.writer and f'"{UNAPPROVED}"' in line_of(one))
        live.let_go(before, keep=set(filter(live.driver.may_permit, unapproved)))
        summary = live.summary()
        summary.made, summary.lag, summary.notes = round(now * MICROSECONDS), self._lag, self.notes.lines
        summary.journal = self.journal.saved(self.refusals.count)
        previous, self.previous, self.before = self.previous, summary, before
        self._new_count, self._due_at = 0, max(LEAST_LINES, len(summary.old) + len(summary.recent))
        return Expired(summary, previous, events, lines, holes)
