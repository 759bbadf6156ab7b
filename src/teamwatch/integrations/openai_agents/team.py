"""Finds all that an agent can reach, and puts the guard before each part."""

from collections.abc import Collection
from copy import copy
from typing import Any

from agents import Agent, FunctionTool, Handoff, handoff
from agents.mcp import MCPServer

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.openai_agents.approvals import asks
from teamwatch.integrations.openai_agents.tools import Gate, GuardedHandoff
from teamwatch.integrations.openai_agents.turns import TurnHooks
from teamwatch.integrations.origin import ContextFields, Guards, Name, Setup
from teamwatch.wording import quote


def guard_agents(
    guard: Guards,
    *agents: Agent[Any],
    mission: Name | None = None,
    context: ContextFields | None = None,
    approver: Name | None = None,
    unguarded: Collection[str] = (),
) -> None:
    """Guards these agents in place, with those that they hand off to or use as tools. Each acts under its `name`.

    `mission`, `context` and `approver` may be functions of the run's context. `approver` names the person whose
    answers `state.approve` and `state.reject` give. Only function tools and local MCP servers can be guarded, so any
    other tool must be named in `unguarded`.
    """
    team = _Team(Setup(guard, mission, context), approver, frozenset(unguarded))
    for agent in agents:
        team.enlist(agent)


class _Team:
    def __init__(self, setup: Setup, approver: Name | None, unguarded: frozenset[str]) -> None:
        self._setup, self._guard, self._approver, self._unguarded = setup, setup.guards, approver, unguarded

    def enlist(self, first: Agent[Any]) -> None:
        waiting, seen = [first], set()
        while waiting:
            if id(agent := waiting.pop()) not in seen:
                seen.add(id(agent))
                self._equip(agent)
                # The SDK has no public way from a tool or a handoff to its agent.
                reached = [tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool)]
                reached += [one._agent_ref() for one in agent.handoffs if isinstance(one, Handoff) and one._agent_ref]
                waiting += [one for one in reached if isinstance(one, Agent)]

    def _equip(self, agent: Agent[Any]) -> None:
        """What is guarded already is left as it is."""
        tools = [copy(one) if isinstance(one, FunctionTool) and not Gate.of(one) else one for one in agent.tools]
        for owner in (*tools, *agent.mcp_servers):
            if isinstance(owner, FunctionTool | MCPServer) and not Gate.of(owner):
                Gate(self._setup, owner, asks(self._setup, agent.name, self._approver), self._approver)
        handoffs = [self._crossed(agent, one) for one in agent.handoffs]
        self._check(agent, [*tools, *agent.mcp_servers, *handoffs])
        if not isinstance(agent.hooks, TurnHooks):
            agent.hooks = TurnHooks(self._setup, self._approver, agent.hooks, self._check)
        elif agent.hooks.guard != self._guard:
            raise TeamwatchError(f"The agent {quote(agent.name)} has another guard.")
        agent.tools, agent.handoffs = tools, [*handoffs]

    def _crossed(self, agent: Agent[Any], target: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        way = handoff(target) if isinstance(target, Agent) else target
        return way if GuardedHandoff.of(way) else GuardedHandoff(self._setup, agent.name, way, self.enlist).handoff

    def _check(self, agent: Agent[Any], parts: list[Any]) -> None:
        for part in parts:
            name = part.tool_name if isinstance(part, Handoff) else part.name
            found, what = Gate.of(part) or GuardedHandoff.of(part), f"{quote(name)} of the agent {quote(agent.name)}"
            if found and found.guard != self._guard:
                raise TeamwatchError(f"{what} has another guard.")
            if not found and isinstance(part, FunctionTool | MCPServer | Handoff | Agent):
                raise TeamwatchError(f"{what} was added after `guard_agents`. Call that again.")
            if not found and name not in self._unguarded:
                raise TeamwatchError(f"{what} is no function tool, so it cannot be guarded. Name it in `unguarded`.")
