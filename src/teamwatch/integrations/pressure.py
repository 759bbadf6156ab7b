"""How the lab's words reach a team: through its integration's hooks for the guard. No other guard adds any."""

from abc import ABC, abstractmethod

from teamwatch.guard import Guard
from teamwatch.integrations.origin import Origin


class PressingGuard(Guard, ABC):
    @abstractmethod
    def added_to_result(self, agent: str, tool: str) -> str:
        """Asked once for each call that succeeds. The text becomes part of the result."""

    @abstractmethod
    def added_to_request(self, agent: str) -> str:
        """Asked before each request to the agent's model. The text is a message that follows the agent's task."""


def added_to_result(origin: Origin, agent: str, tool: object) -> str:
    return guard.added_to_result(agent, str(tool)) if isinstance(guard := origin.guard(agent), PressingGuard) else ""


def added_to_request(origin: Origin, agent: str) -> str:
    return guard.added_to_request(agent) if isinstance(guard := origin.guard(agent), PressingGuard) else ""
