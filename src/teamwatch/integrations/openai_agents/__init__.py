"""Guards agents of the OpenAI Agents SDK, through its tool guardrails, approvals, handoffs and agent hooks."""

from teamwatch.integrations.openai_agents.approvals import request_for
from teamwatch.integrations.openai_agents.team import guard_agents

__all__ = ["guard_agents", "request_for"]
