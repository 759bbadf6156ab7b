"""Decides what one stream sends next, and acts on its receipts. It touches no network."""

from dataclasses import dataclass
from functools import partial
from math import inf

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.fabric.flow_control import InFlight, Pace, Timer
from teamwatch.fabric.link import Problems
from teamwatch.fabric.outbox import Outbox
from teamwatch.fabric.stream import Mark, Stream
from teamwatch.fabric.wire import Hello, Numbers, Receipt, Welcome
from teamwatch.policy.model import GAP_DECLARED
from teamwatch.policy.numbers import MICROSECONDS

GATHER, GATHER_UNANSWERED = 0.05, 0.2
"""Seconds from one small body to the next: if the first has been answered, and if not."""
TRICKLE = 50


@dataclass(frozen=True)
class Parcel:
    lines: list[bytes]
    events: int = 0
    urgent: bool = False


class StreamSender:
    def __init__(self, outbox: Outbox, stream: Stream, pace: Pace, heartbeat: float, problems: Problems) -> None:
        self.stream, self.in_flight = stream, InFlight(pace)
        self._outbox, self._pace, self._heartbeat, self._problems = outbox, pace, heartbeat, problems
        self._hello, self._end, self._verdict = Timer(), Timer(), Timer()
        self._verdict_sent: bytes | None = None
        self._beat_due = self._last_sent = self._gathered = -inf
        self._refusal = f"refusal {stream.id}"

    @property
    def is_done(self) -> bool:
        """Nothing is left to send, nor will be."""
        stream = self.stream
        return stream.is_delivered and stream.boot is not None and (stream.ended or stream is not self._outbox.current)

    def next_due(self, now: float) -> float:
        times = (self._hello.due, self._end.due, self._verdict.due, self._beat_due, self._gathered)
        return min((time for time in (*times, self.in_flight.next_due(now)) if time > now), default=inf)

    def urgent(self, now: float) -> Parcel | None:
        line = self.stream.verdict
        if line is None or (line is self._verdict_sent and now < self._verdict.due):
            return None
        self._verdict_sent = line
        self._verdict.sent(now, self._pace)
        return Parcel([line], urgent=True)

    def ordinary(self, now: float, budget: int) -> Parcel | None:
        """Events up to `budget` bytes, and then the heartbeat or end if one is due."""
        stream = self.stream
        if stream.boot is None:
            if now < self._hello.due:
                return None
            self._hello.sent(now, self._pace)
            return Parcel([msgspec.json.encode(Hello(stream.agent, stream.mission, stream.nonce))])
        # The mark is taken first, so that it counts no event that could have gone with it and did not.
        mark = self._beat(now) if now >= self._beat_due else None
        if not mark and now < (gathered := self._gathering_until(now)):
            self._gathered = gathered
            return None
        lines = self._events(now, budget, stream.boot) if budget > 0 else []
        self._last_sent = now if lines else self._last_sent
        events = len(lines)
        if mark and (self._outbox.is_mute or (GAP_DECLARED in mark.counts and not self.in_flight.all_sent(mark.seq))):
            mark = None  # It would vouch for an agent that is not heard, or run ahead of a gap.
        if stream.ended and not stream.end_stored and now >= self._end.due and self.in_flight.all_sent(stream.seq):
            self._end.sent(now, self._pace)
            mark = self._outbox.mark(stream)
        if mark:
            lines.append(stream.mark_line(mark, stream.boot))
        return Parcel(lines, events) if lines else None

    def _gathering_until(self, now: float) -> float:
        """A body costs every hop far more than an event does, so a steady trickle is sent a few events at a time."""
        if self.stream.ended or self.stream.waiting > TRICKLE:
            return -inf
        return self._last_sent + (GATHER_UNANSWERED if self.in_flight.bytes_in_flight(now) else GATHER)

    def assume_lost(self, parked_too: bool = False) -> None:
        """Treats everything in flight as lost, so that it is sent again."""
        self.in_flight.assume_lost(parked_too)
        self._hello, self._end, self._verdict, self._beat_due = Timer(), Timer(), Timer(), -inf

    def take(self, receipt: Receipt, now: float) -> None:
        stream, outbox = self.stream, self._outbox
        if receipt.welcome and receipt.welcome.nonce == stream.nonce and stream.boot is None:
            self._take_welcome(receipt.welcome)
        for first, last in self._own(receipt.stored):
            outbox.remove(stream, first, last)
            self.in_flight.stored(first, last, now, partial(outbox.holds, stream))
        for first, last in self._own(receipt.held):
            self.in_flight.held(first, last, now)
        for first, last in self._own(receipt.missing):
            self.in_flight.missing(first, last)
        if receipt.ended and stream.ended and stream.boot and not stream.end_stored:
            outbox.end_stored(stream)
        if receipt.verdict_time is not None:
            outbox.verdict_stored(stream, receipt.verdict_time)
            self._verdict.tries = 0
        if receipt.beat_after is not None:
            self._beat_due = min(self._beat_due, now + max(0, outbox.seconds_until(receipt.beat_after)) + 0.001)
        if receipt.refused:
            self.refused(receipt.refused, now)
        elif not stream.waiting and (receipt.stored or receipt.ended or receipt.welcome):
            self._problems.clear(self._refusal)

    def refused(self, cause: str, now: float) -> None:
        self._problems.note(self._refusal, f"Some lines are refused, and stay in the outbox: {cause}")
        self.in_flight.refused(now)

    def _beat(self, now: float) -> Mark:
        self._beat_due = now + self._heartbeat
        try:
            mark = self._outbox.mark(self.stream, up_to_now=self.stream is self._outbox.current)
        except TeamwatchError as error:
            # With a full disk the backlog must still go: that is what frees it.
            self._problems.note("heartbeat", str(error))
            mark = self._outbox.mark(self.stream)
        else:
            self._problems.clear("heartbeat")
        return mark._replace(is_end=False)

    def _events(self, now: float, budget: int, boot: int) -> list[bytes]:
        while segment := self.in_flight.next(now, self.stream.seq):
            if rows := self._outbox.rows(self.stream, segment.first, segment.last, budget):
                lines = self.stream.event_lines(rows, boot)
                self.in_flight.mark_sent(segment, rows[-1].seq, sum(map(len, lines)), now)
                return lines
            self.in_flight.drop(segment)
        return []

    def _own(self, runs: list[Numbers]) -> list[tuple[int, int]]:
        spans = ((max(first, 1), min(last, self.stream.seq)) for boot, first, last in runs if boot == self.stream.boot)
        return [(first, last) for first, last in spans if first <= last]

    def _take_welcome(self, welcome: Welcome) -> None:
        last_time = welcome.last_time
        if not 1 <= welcome.boot < 2**63 or not abs(last_time or 0) < LATEST_SECOND:
            return
        earliest = None if last_time is None else round(last_time * MICROSECONDS)
        self._outbox.welcome(self.stream, welcome.boot, earliest, welcome.ended)
        if welcome.ended:
            remedy = "What was emitted since is sent, and casts doubt on that end. Use a new `mission`."
            self._problems.note("ended", f"An earlier outbox has ended this agent's stream in this mission. {remedy}")
