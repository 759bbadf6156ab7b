"""Decides every attempt of a guard's record again, under another policy.

The attempts are taken as given, and each counts only if that policy allows it. Where it asks, the answer is the one
that was given. If nobody was asked then, an act that was done counts as approved, and one that was refused as declined.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.acts import APPROVAL, ORDER
from teamwatch.evidence.event import GUARD
from teamwatch.evidence.lines import MISSING, decode_json
from teamwatch.evidence.remains import DROPPED, KEPT, OF
from teamwatch.evidence.summary import SUMMARY, converted, is_summary
from teamwatch.evidence.times import read_stamp
from teamwatch.fabric.naming import encode_line, to_wire
from teamwatch.guard.audit import as_corrected, open_reservations
from teamwatch.guard.decision import Action, Decision, Request
from teamwatch.guard.ledger import Line
from teamwatch.guard.local import LocalGuard
from teamwatch.guard.objections import SENT_UNASKED
from teamwatch.guard.repairs import Answer
from teamwatch.guard.state import RECORDED, RESERVATION, UNAPPROVED, fields_of
from teamwatch.live import on_the_wire
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report.difference import Attempts, ChangedAttempt
from teamwatch.report.masking import shown_fields

_APPROVER = "(the replay)"


class _Outcome(NamedTuple):
    line: Line
    request: Request
    recorded: str
    decision: Decision


def changed_attempts(exported: Iterable[Line], old: Policy, new: Policy) -> Attempts | None:
    """From the lines of an export. None if no guard had a part in it."""
    lines = as_corrected((_on_the_wire(new, line) for line in exported), on_the_wire(new))
    lines = [line for line in lines if {"agent", "kind", "time"} <= line.keys()]
    if not any(line["agent"] == SERVICE and line["kind"] == GUARD for line in lines):
        return None
    lines.sort(key=lambda line: (read_stamp(line["time"], 1, new.time_zone), ORDER not in line))
    count, changed = 0, []
    for before, after in zip(_Replay(old).run(lines), _Replay(new).run(lines), strict=True):
        count += 1
        if (was := _word(before.decision)) != (now := _word(after.decision)):
            request, why = after.request, before.decision if after.decision else after.decision
            # Either policy may be the one that calls a field private.
            fields = shown_fields(new, request.kind, shown_fields(old, request.kind, request.fields, every=True))
            act = request.mission, float(after.line["time"]), request.agent, request.kind, fields
            changed.append(ChangedAttempt(*act, after.recorded, was, now, why.rule, why.reason))
    is_whole = not any(line["agent"] == SERVICE and line["kind"] in (DROPPED, MISSING, SUMMARY) for line in lines)
    return Attempts(count, changed, is_whole)


def _on_the_wire(policy: Policy, written: Line) -> Line:
    line = to_wire(policy, written) or written
    if line is written or not is_summary(line):
        return line
    return converted(line, lambda inner: encode_line(_on_the_wire(policy, decode_json(inner))).decode())


def _word(decision: Decision) -> str:
    return "allowed" if decision else "asked" if decision.pending else "refused"


class _Replay:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._now = policy, 0.0
        self._guard = LocalGuard(policy, None, lambda: self._now, waits=False)
        self._asked: dict[str, Decision] = {}
        self._reserved: dict[str, Decision] = {}
        """Each by its id in the record."""

    def run(self, lines: list[Line]) -> Iterator[_Outcome]:
        for line in filter(is_summary, lines):
            self._guard.start_from(line)
            for held in open_reservations([line]):
                where = {"agent": held["who"], "mission": held.get("mission")}
                self._reserved[held["id"]] = Decision(True, reservation=held["id"], **where)
        # The guard waited for the agents' heartbeats, so it must have those that came after an attempt.
        for line in lines:
            if line["agent"] != SERVICE and ORDER not in line and line["kind"] != "end":
                self._feed(line)
        for line in lines:
            self._now = read_stamp(line["time"], 1, self._policy.time_zone) / MICROSECONDS
            if ORDER in line:
                yield from self._act(line)
            elif line["agent"] == SERVICE:
                yield from self._note(line)
            elif line["kind"] == "end":
                self._feed(line)

    def _feed(self, line: Line) -> None:
        with suppress(TeamwatchError):  # A kind that this policy does not let agents report is no evidence to it.
            self._guard.feed({name: value for name, value in line.items() if name[:1] != "@"}, line.get("mission"))

    def _act(self, line: Line) -> Iterator[_Outcome]:
        fields, mission = fields_of(line), line.get("mission")
        if fields.get("order") == line[ORDER] and "order" not in self._policy.events.get(line["kind"], ()):
            del fields["order"]
        request = Request("attempt", line["agent"], line["kind"], mission, fields)
        if RESERVATION in line:
            self._conclude("settle", line[RESERVATION], fields)
        elif APPROVAL in line and line[APPROVAL]["id"] in self._asked:
            self._approve(self._asked[line[APPROVAL]["id"]])
        elif RECORDED in line or UNAPPROVED in line or line["kind"] in SENT_UNASKED:
            self._record(request)
        else:
            yield (outcome := self._attempt(line, request, "allowed"))
            self._approve(outcome.decision)

    def _note(self, line: Line) -> Iterator[_Outcome]:
        kind, mission = line["kind"], line.get("mission")
        if kind == "@closed" or (kind == GUARD and line["ended"]):
            self._guard.end(mission)
        elif kind == "@released":
            self._conclude("release", line["id"], {})
        elif kind == KEPT:
            self._record(Request("record", line["who"], line["act"], line[OF], line["fields"]))
        elif kind == "@reserved" and APPROVAL in line and line[APPROVAL]["id"] in self._asked:
            self._reserved[line["id"]] = self._approve(self._asked[line[APPROVAL]["id"]])
        elif kind == "@reserved":
            yield (outcome := self._attempt(line, _request("reserve", line), "allowed"))
            self._reserved[line["id"]] = self._approve(outcome.decision)
        elif kind == "@asked" and line["id"] not in self._asked:
            yield (outcome := self._attempt(line, _request(line["action"], line), "asked"))
            self._asked[line["id"]] = outcome.decision
        elif kind == "@refused" and _is_attempt(line):
            # Nothing will settle a reservation that was refused, so its estimate stands for the act.
            yield self._attempt(line, _request("attempt", line), "refused")

    def _attempt(self, line: Line, request: Request, recorded: str) -> _Outcome:
        return _Outcome(line, request, recorded, self._guard.decide(request))

    def _record(self, request: Request) -> None:
        with suppress(TeamwatchError):
            self._guard.decide(Request("record", request.agent, request.kind, request.mission, request.fields))

    def _approve(self, decision: Decision) -> Decision:
        if decision.pending is None:
            return decision
        with suppress(TeamwatchError):  # This policy's requests may expire sooner.
            self._guard.answer(Answer(decision.pending, True, by=_APPROVER))
        return self._guard.decide(Request("resume", "", "", None, {}, decision.pending))

    def _conclude(self, action: Action, name: str, fields: Line) -> None:
        if held := self._reserved.pop(name, None):
            self._guard.decide(Request(action, held.agent, "", held.mission, fields, held.reservation))


def _request(action: Action, note: Line) -> Request:
    return Request(action, note["who"], note["act"], note.get("mission"), note["fields"])


def _is_attempt(refusal: Line) -> bool:
    """Whether it is of a new act, and for a cause that a policy could change."""
    is_of_key = refusal["rule"] is None and refusal["reason"].startswith("The idempotency key")
    return not ("resumes" in refusal or is_of_key or refusal.get("action", refusal["act"]) in ("settle", "release"))
