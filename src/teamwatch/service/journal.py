"""The reserved agent's lines in one mission: outages, the roster, its end, and the guard's markers and refusals."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from teamwatch.evidence.event import GUARD
from teamwatch.evidence.lines import Missing, decode_json
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.summary import SUMMARY, SavedJournal, starts_summary
from teamwatch.guard.audit import pending_of, refusal_of
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.model import SEVERITIES
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.service.inbox import BlockedAct
from teamwatch.store import Batch, Damage

MOST_REFUSALS = 100


class Journal:
    """The service's own stream. It changes only by reading stored lines, so it is the same after a restart."""

    def __init__(self, mission: str | None) -> None:
        self._mission = mission
        self._seq = 0
        self.has_ended = False
        self.lost: dict[str, float] = {}
        """The agents whose links are down, and when that was noticed."""
        self.closure: dict[str, object] | None = None

    def read(self, lines: Iterable[bytes]) -> None:
        for line in map(msgspec.json.decode, lines):
            self._seq = line.get("seq", self._seq)
            self.has_ended |= line["kind"] == "end"
            if line["kind"] == "link_lost":
                self.lost[line["who"]] = line["time"]
            elif line["kind"] == "link_restored":
                self.lost.pop(line["who"], None)
            elif line["kind"] == "@closed":
                self.closure = {"time": line["time"], "reason": line["reason"]}
            elif line["kind"] == SUMMARY:
                saved = _saved_in(line)
                self._seq, self.has_ended, self.lost = saved.seq, saved.has_ended, saved.lost
                self.closure = self.closure or saved.closure

    def saved(self, refusals: int, refused: Iterable[str] = ()) -> SavedJournal:
        return SavedJournal(
            seq=self._seq,
            has_ended=self.has_ended,
            lost=dict(self.lost),
            closure=self.closure,
            refusals=refusals,
            refused=list(refused),
        )

    def line(self, kind: str, now: float, **fields: object) -> bytes:
        where = {} if self._mission is None else {"mission": self._mission}
        return msgspec.json.encode({"agent": SERVICE, **where, "time": now, "kind": kind, **fields})

    def damage(self, damage: Damage, now: float) -> bytes:
        """A hole for all that the damaged part of the record may have held."""
        fields = Missing("", 0, self._mission, f"the record is damaged: {damage.what}").as_fields()
        return self.line(fields.pop("kind"), now, **fields)

    def heartbeat(self, now: float) -> list[bytes]:
        return [] if self.has_ended else [self.line("heartbeat", now, seq=self._seq)]

    def due_lines(self, evidence: Mission, now: float) -> list[bytes]:
        """The lines that are due."""
        if self.has_ended:
            return []
        stamp, links = round(now * MICROSECONDS), evidence.receipts.links
        acts = [
            ("link_restored", who)
            for who, since in self.lost.items()
            if who in links and links[who].last > since * MICROSECONDS
        ]
        acts += [("link_lost", who) for who in self.connected(evidence) if evidence.is_silent(who, stamp)]
        lines = [self.line(kind, now, seq=seq, who=who) for seq, (kind, who) in enumerate(acts, self._seq + 1)]
        if evidence.is_closed or all(tail.agent == SERVICE for tail, _ in evidence.tails()):
            lines.append(self.line("end", now, seq=self._seq + len(acts)))
        return lines

    def connected(self, evidence: Mission) -> list[str]:
        """The agents that have been heard, have not ended, and are not known to be cut off."""
        heard = evidence.receipts.links
        return [s.agent for s in evidence.members() if s.tail and s.agent in heard and s.agent not in self.lost]


class Refusals:
    def __init__(self, policy: Policy, announced: int) -> None:
        self._policy, self._announced, self.count = policy, announced, 0
        self.lines: deque[str] = deque(maxlen=MOST_REFUSALS)
        """Those of the latest."""

    @property
    def latest(self) -> list[dict[str, Any]]:
        return [refusal_of(decode_json(line), self._policy) for line in self.lines]

    def read(self, batch: Batch) -> Iterator[BlockedAct]:
        """Its refusals and its requests for approval."""
        if starts_summary(batch.lines[0]):
            saved = _saved_in(msgspec.json.decode(batch.lines[0]))
            self.count = saved.refusals
            self.lines += saved.refused
        for number, line in enumerate(batch.lines if batch.of_guard else ()):
            if b'"@refused"' in line or b'"@asked"' in line:
                said, place = decode_json(line.decode()), (batch.position.checksum.hex(), number)
                if (said["agent"], said["kind"]) == (SERVICE, "@refused"):
                    self.count += 1
                    self.lines.append(line.decode())
                    entry, severity = refusal_of(said, self._policy), self._severity([said["rule"]])
                    yield BlockedAct("refusal", place, entry, severity, self.count <= self._announced)
                elif (said["agent"], said["kind"]) == (SERVICE, "@asked"):
                    entry = pending_of(said, self._policy) | {"fields": {}}
                    yield BlockedAct("approval", place, entry, self._severity(said["rules"]), False)

    def _severity(self, rules: Iterable[str | None]) -> str:
        known = (rule.severity for name in rules if (rule := self._policy.rules.get(name or "")))
        return max(known, key=SEVERITIES.index, default="high")


def _saved_in(summary: dict[str, Any]) -> SavedJournal:
    return msgspec.convert(summary["summary"].get("journal", {}), SavedJournal)


def guard_marker(journal: Journal, policy: Policy, now: float, has_ended: bool = False, acts: int = 0) -> bytes:
    """A line saying that every act stamped before `now` has been stored."""
    return journal.line(GUARD, now, acts=acts, reported=sorted(policy.reported), ended=has_ended)
