"""Why a guard may refuse an act, in words for the agent that asked.

The act may break a rule, use a name that the policy does not know, or be in doubt for lack of evidence. In the last
case, `AwaitedEvidence` says whether that evidence is worth waiting for.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from teamwatch.engine import driver
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Cause, Event, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.values import as_text
from teamwatch.guard.decision import Request
from teamwatch.guard.state import GuardState
from teamwatch.policy import Policy, Rule
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.report.doubts import as_doubts
from teamwatch.wording import ignore_line, nearest, quote

_DOUBTS_WORDED = 3
_WITH_RESERVED = " That counts what is reserved."
_WITHOUT_UNAPPROVED = " That leaves out acts recorded against a rule."


class Objection(NamedTuple):
    rule: Rule
    reason: str
    doubts: list[object]
    """Empty if the rule is certainly broken."""

    @property
    def asks(self) -> bool:
        return self.rule.mode == "ask" or (self.rule.unknown == "ask" and bool(self.doubts))

    @property
    def refuses(self) -> bool:
        return self.rule.blocks and not self.asks


def objections_to(state: GuardState, event: Event, counts_estimates: bool) -> list[Objection]:
    """Adds the act to the state's drivers. An estimate can only count against it: a reserved approval is none."""
    objections = []
    drivers = [one for one in state.drivers if one.has_rules_on(event.kind)]
    if state.reservations and counts_estimates and drivers:
        last = msgspec.structs.replace(event, place=event.place + len(state.reservations))
        with state.with_estimates(drivers, event.time):
            for one in drivers:
                objections += [_worded(found, one.mission, _WITH_RESERVED) for found in one.decide(last)]
                one.roll_back(last)
    for one in state.drivers:
        if decided := one.decide(event):
            objections = [_worded(found, one.mission) for found in decided] + objections
    # Likewise, an approval that nobody could have asked for must not be had by recording it.
    if state.unapproved and not any(objection.refuses for objection in objections):
        for one in drivers:
            without = [
                found for found in one.objections(event, state.unapproved.values()) if found.rule.mode != "alert"
            ]
            objections += [_worded(found, one.mission, _WITHOUT_UNAPPROVED) for found in without]
    return objections


def _worded(found: driver.Objection, mission: Mission, postscript: str = "") -> Objection:
    rule = found.rule
    named = f"rule {quote(rule.name)}" + (f" ({rule.about})" if rule.about else "")
    if found.breach:
        verb = "needs approval under" if rule.mode == "ask" else "would break"
        return Objection(rule, f"It {verb} {named}: {found.breach.summary or found.breach.message}.{postscript}", [])
    doubts = as_doubts(found.doubts, mission)[0][:_DOUBTS_WORDED]
    missing = "; ".join(f"{doubt.agent}: {doubt.message}" if doubt.agent else doubt.message for doubt in doubts)
    verb = "may need approval under" if rule.mode == "ask" else "may break"
    return Objection(rule, f"It {verb} {named}, as evidence is missing: {missing}.{postscript}", found.doubts)


MODEL_CALL = "model_call"
SENT_UNASKED = ("message", "tool_result", "model_result")
_SPEAKERS = ("user", "tool")
"""Integrations record these kinds, and speak as these agents, whatever the policy says."""


def unknown_name(policy: Policy, request: Request, may_be_undeclared: str = "") -> str:
    """The reason to refuse a kind, agent or tool that the policy does not know, which would evade its rules."""
    of_kind = "" if request.kind == may_be_undeclared else _kind(policy, request.kind)
    return of_kind or _agent(policy, request.agent, request.kind) or _tool(policy, request)


def _kind(policy: Policy, kind: str) -> str:
    if kind in policy.events or policy.spellings.ignores_kind(kind):
        return ""
    like = min(policy.spellings.kinds_like(kind), default=None)
    if kind in (*SENT_UNASKED, MODEL_CALL) and not like:
        return ""
    close = like or nearest(kind, policy.events, cutoff=0.85)
    advice = f"If you mean {quote(close)}, say so. If not, declare" if close else "Declare"
    return (
        f"The policy does not declare the kind {quote(kind)}. {advice} it under `events`, or add {ignore_line([kind])}."
    )


def _agent(policy: Policy, agent: str, kind: str) -> str:
    if not policy.roster or agent in policy.roster.named:
        return ""
    if like := policy.spellings.agents_like(agent):
        return f"{quote(agent)} is not on the policy's roster. Write {quote(like[0])}, or declare it under `agents`."
    if policy.roster.find(agent) or (agent in _SPEAKERS and kind not in ("tool_call", MODEL_CALL)):
        return ""
    return f"{quote(agent)} is not on the policy's roster. Declare it under `agents`."


def _tool(policy: Policy, request: Request) -> str:
    name = as_text(request.fields.get("name")) if request.kind in TOOL_KINDS else None
    if not (name and (like := policy.spellings.tools_like(name))):
        return ""
    return f"The tool {quote(name)} may be {quote(like[0])}. Write that or, if it is another, declare it under `tools`."


Ask = Callable[[list[str], float], None]
"""Asks agents for a heartbeat stamped after a time."""
_MAY_COME = (Cause.SILENT, Cause.UNHEARD, Cause.LOST)


class AwaitedEvidence:
    def __init__(self, evidence: Mission) -> None:
        self._evidence = evidence
        self._silence = evidence.policy.silence / MICROSECONDS
        self._first_missed: dict[tuple[str, int, float], float] = {}

    def awaited(self, doubts: Sequence[object]) -> list[Hole]:
        """The holes worth waiting for. One older than `silence` is left out, or it would delay every later act."""
        now, holes = time.monotonic(), []
        known, self._first_missed = self._first_missed, {}
        for hole in doubts:
            if isinstance(hole, Hole) and hole.cause in _MAY_COME:
                identity = str(hole.agent), hole.place, hole.lo
                since = self._first_missed[identity] = known.get(identity, now)
                is_lost = hole.cause is Cause.SILENT and self._evidence.is_silent(hole.agent, time.time_ns() // 1000)
                holes += [] if is_lost or now - since > self._silence else [hole]
        # Doubts of other rules, which this act did not raise, keep their age.
        self._first_missed = dict(list((known | self._first_missed).items())[-10_000:])
        return holes


def is_only_too_soon(doubts: Sequence[object]) -> bool:
    """The act came within `skew` of a reported event, and a later stamp would settle which was first."""
    return bool(doubts) and all(isinstance(doubt, Tie) for doubt in doubts)
