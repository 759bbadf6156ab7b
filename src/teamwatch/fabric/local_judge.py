"""Judging near the source: the part of a policy that one agent or squad can judge, and an agent's thread for that."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import replace
from math import inf

import msgspec
from msgspec.json import encode

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.link import Problems, log
from teamwatch.fabric.outbox import Outbox
from teamwatch.fabric.stream import Mark, Row, Stream
from teamwatch.fabric.wire import RuleVerdict, TierVerdict
from teamwatch.live import LiveMission
from teamwatch.policy import Policy
from teamwatch.policy.kinds import kinds_needed, kinds_read
from teamwatch.policy.model import GAP_DECLARED, Member, Roster
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident
from teamwatch.verdict import Verdict
from teamwatch.wording import shorten

PAUSE = 0.01
"""Between rounds, so that a burst of events is judged together."""
LONGEST_MESSAGE = 300
_UNSURE_BOOT = 2
"""Until the service has said that this is the first boot, an earlier one may hold anything."""


class HistoryReplay:
    """Makes a whole stream again from an outbox's history, which holds only the kinds that local rules read."""

    def __init__(self, policy: Policy, stream: Stream, boot: int) -> None:
        self.kinds = kinds_needed(policy, policy.rules.values()) | {GAP_DECLARED}
        self.seq = 0
        """How far the stream has been replayed."""
        self._stream, self._boot = stream, boot
        # Holes would do in place of blanks, but each adds to the cost of every later verdict.
        self._blank = max(policy.events, key=len, default="") + "_"
        self._accounted: Counter[str] = Counter()

    def lines(self, rows: list[Row], mark: Mark) -> list[bytes]:
        """`rows` is the history after `seq` and up to the mark."""
        replayed: list[Row] = []
        for row in rows:
            replayed += [*self._blanks(row.seq - 1, row.time), row]
            self.seq = row.seq
            self._accounted[row.kind] += 1
        replayed += self._blanks(mark.seq, mark.time)
        self.seq = mark.seq
        replayed.append(Row(mark.seq, mark.time, "end" if mark.is_end else "heartbeat", b"{}"))
        return [*self._gap(mark), *self._stream.event_lines(replayed, self._boot)]

    def _blanks(self, last: int, time: int) -> list[Row]:
        return [Row(seq, time, self._blank, b"{}") for seq in range(self.seq + 1, last + 1)]

    def _gap(self, mark: Mark) -> list[bytes]:
        """For events that the rules read and the history lacks, as they were emitted under another policy or none."""
        lacking = {kind: count for kind in self.kinds if (count := mark.counts.get(kind, 0)) > self._accounted[kind]}
        for kind, count in lacking.items():
            self._accounted[kind] = count
        gap = {"agent": self._stream.agent, "mission": self._stream.mission, "kind": "gap"}
        return [encode(gap | {"until": mark.time / MICROSECONDS, "kinds": sorted(lacking)})] if lacking else []


class LocalJudge:
    def __init__(
        self,
        policy: Policy,
        outbox: Outbox,
        heartbeat: float,
        problems: Problems,
        on_verdict: Callable[[], None],
        on_incident: Callable[[Incident], object] | None,
    ) -> None:
        """`policy` is the agent's own part."""
        self.verdicts: dict[str, RuleVerdict] = {}
        self._policy, self._outbox, self._stream, self._heartbeat = policy, outbox, outbox.current, heartbeat
        self._problems, self._on_verdict, self._on_incident = problems, on_verdict, on_incident
        self._refresh = max(heartbeat, policy.silence / MICROSECONDS / 3)
        self._start_over()
        self.kinds = self._replay.kinds
        self._posted: object = None
        self._refresh_due = -inf
        self._incidents: deque[Incident] = deque()
        self._announced: set[object] = set()
        self._lock, self._wakeup, self._stopped = threading.Lock(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="teamwatch-judge", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        if not self._wakeup.is_set():
            self._wakeup.set()

    def catch_up(self, up_to_now: bool = False) -> None:
        """Judges all that has been emitted."""
        with self._lock:
            # A stream that is over and delivered has no history left to judge.
            if self._stopped.is_set() or (not self.verdicts and self._stream.ended and self._stream.is_delivered):
                return
            try:
                self._judge(up_to_now)
            except TeamwatchError as error:
                self._problems.note("judge", f"Local verdicts are held up: {error}")
            else:
                self._problems.clear("judge")
        if self._incidents:
            self.wake()

    def stop(self, timeout: float) -> None:
        """Waits up to `timeout` for `on_incident` to hear of what is left."""
        with self._lock:
            self._stopped.set()
        self._wakeup.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout)

    def _run(self) -> None:
        beat_due = -inf
        while not self._stopped.is_set():
            self._wakeup.clear()
            if is_beat := time.monotonic() >= beat_due:
                beat_due = time.monotonic() + self._heartbeat
            self.catch_up(up_to_now=is_beat)
            self._announce()
            if not self._stopped.wait(PAUSE):
                self._wakeup.wait(beat_due - time.monotonic())
        self._announce()

    def _announce(self) -> None:
        while self._incidents and self._on_incident:
            try:
                self._on_incident(self._incidents.popleft())
            except Exception:
                log.exception("on_incident failed.")

    def _start_over(self) -> None:
        self._mission = LiveMission(self._policy, self._stream.mission)
        self._boot = self._stream.boot
        self._replay = HistoryReplay(self._policy, self._stream, self._boot or _UNSURE_BOOT)

    def _judge(self, up_to_now: bool) -> None:
        stream, now = self._stream, time.monotonic()
        with self._outbox.changed:
            if stream.boot != self._boot:
                self._start_over()
            mark = self._outbox.mark(stream, up_to_now)
            rows = self._outbox.history(after=self._replay.seq)
        # Even a repeated mark is added, since it shows that the agent is not silent.
        if rows or mark.is_end or not self._outbox.is_mute:
            self._mission.add(self._replay.lines(rows, mark), now)
        for incident in self._mission.advance():
            self._keep(incident)
        self.verdicts = {
            name: RuleVerdict(verdict, completeness, as_of, shorten(message, LONGEST_MESSAGE))
            for name, (verdict, completeness, as_of, message) in self._mission.statuses(now).items()
        }
        self._post(mark, now)

    def _keep(self, incident: Incident) -> None:
        """Starting over finds the earlier incidents again, perhaps under another boot."""
        trigger = incident.events[-1].get("seq") if incident.trigger and incident.events else None
        key = (incident.rule, trigger)
        if self._on_incident and key not in self._announced:
            self._announced.add(key)
            self._incidents.append(incident)

    def _post(self, mark: Mark, now: float) -> None:
        stream, verdicts = self._stream, self.verdicts
        if self._boot is None and all(rule.verdict is not Verdict.VIOLATION for rule in verdicts.values()):
            return
        if stream.end_stored and not stream.seq and self._boot != 1:
            # An earlier boot may have ended the stream, and its last verdict is to stand.
            return
        final = mark.is_end and self._boot is not None
        gist = (final, [(rule.verdict, rule.completeness) for rule in verdicts.values()])
        if gist == self._posted and (final or stream.verdict is not None or now < self._refresh_due):
            return
        stamp = max(mark.time, stream.verdict_time + 1)
        digest = self._policy.digest
        verdict = TierVerdict(stream.agent, stream.mission, "agent", stamp / MICROSECONDS, digest, verdicts, final)
        self._outbox.set_verdict(stream, stamp, msgspec.json.encode(verdict))
        self._posted, self._refresh_due = gist, now + self._refresh
        self._on_verdict()


def for_agent(policy: Policy, name: str) -> Policy:
    member = policy.roster.find(name) or Member(name)
    return _narrowed(policy, "agent", replace(policy.roster, named={name: member}, patterns=()))


def for_squad(policy: Policy, squad: str) -> Policy:
    roster = policy.roster
    named = {name: member for name, member in roster.named.items() if member.attributes.get("squad") == squad}
    patterns = tuple(member for member in roster.patterns if member.attributes.get("squad") == squad)
    return _narrowed(policy, "squad", replace(roster, named=named, patterns=patterns))


def _narrowed(policy: Policy, scope: str, roster: Roster) -> Policy:
    rules = {
        name: rule
        for name, rule in policy.rules.items()
        if rule.scope == scope and policy.service_kinds.isdisjoint(kinds_read([rule]))
    }
    events = {kind: fields for kind, fields in policy.events.items() if kind not in policy.service_kinds}
    return replace(policy, roster=roster, rules=rules, events=events, service_kinds=frozenset())
