"""Why a guard may refuse an act, in words for the agent that asked.

The act may break a rule, use a name that the policy does not know, or be in doubt for lack of evidence. In the last
case, `AwaitedEvidence` says whether that evidence is worth waiting for.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from teamwatch.engine import driver
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Cause, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.values import as_text
from teamwatch.guard.decision import Request
from teamwatch.policy import Policy, Rule
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.report.doubts import as_doubts
from teamwatch.wording import ignore_line, nearest, quote

_DOUBTS_WORDED = 3


class Objection(NamedTuple):
    rule: Rule
    reason: str
    doubts: list[object]
    """Empty if the rule is certainly broken."""


def worded(found: driver.Objection, mission: Mission, postscript: str = "") -> Objection:
    rule = found.rule
    named = f"rule {quote(rule.name)}" + (f" ({rule.about})" if rule.about else "")
    if found.breach:
        return Objection(rule, f"It would break {named}: {found.breach.message}.{postscript}", [])
    doubts = as_doubts(found.doubts, mission)[0][:_DOUBTS_WORDED]
    missing = "; ".join(f"{doubt.agent}: {doubt.message}" if doubt.agent else doubt.message for doubt in doubts)
    return Objection(rule, f"It may break {named}, as evidence is missing: {missing}.{postscript}", found.doubts)


SENT_UNASKED = ("message", "tool_result")
_SPEAKERS = ("user", "tool")
"""Integrations record these kinds, and speak as these agents, whatever the policy says."""


def unknown_name(policy: Policy, request: Request) -> str:
    """The reason to refuse a kind, agent or tool that the policy does not know, which would evade its rules."""
    return _kind(policy, request.kind) or _agent(policy, request.agent, request.kind) or _tool(policy, request)


def _kind(policy: Policy, kind: str) -> str:
    if kind in policy.events or policy.spellings.ignores_kind(kind):
        return ""
    like = min(policy.spellings.kinds_like(kind), default=None)
    if kind in SENT_UNASKED and not like:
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
    if policy.roster.find(agent) or (agent in _SPEAKERS and kind != "tool_call"):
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
