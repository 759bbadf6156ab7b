"""The names that an attempt may use. One that the policy does not know would be a way round its rules."""

from teamwatch.evidence.values import as_text
from teamwatch.guard.decision import Request
from teamwatch.policy import Policy
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.wording import ignore_line, nearest, quote

SENT_UNASKED = ("message", "tool_result")
_SPEAKERS = ("user", "tool")
"""Integrations record these kinds, and speak as these agents, whatever the policy says."""


def unknown_name(policy: Policy, request: Request) -> str:
    """The reason to refuse the attempt, if it has such a name."""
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
