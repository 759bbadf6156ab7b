"""Where an integration's events go, and what the application adds to each."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from teamwatch.guard import Guard
from teamwatch.integrations.arguments import plain
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.wording import quote

Guards = Guard | Callable[[str], Guard]
"""A function gives the guard for each name, `tool` and `user` among them, where each has its own token."""
Name = str | Callable[..., str]
"""Of an agent, a mission or an approver: given, or worked out for each event."""
ContextFields = Mapping[str, Any] | Callable[..., Mapping[str, Any]]

_RESERVED = frozenset(
    {*SOURCE_KEYS, "idempotency_key", "name", "id", "args", "text", "result", "error", "definite", "role"}
    | {"model", "input_tokens", "output_tokens", "tokens", "cost"}
)


class Origin(NamedTuple):
    """Of the events of one moment of a run."""

    guards: Guards
    mission: str | None = None
    context: Mapping[str, Any] = {}
    fault: str = ""
    """Why the context is not known. No act may then be allowed."""

    def guard(self, agent: str) -> Guard:
        return self.guards if isinstance(self.guards, Guard) else self.guards(agent)

    def record(self, agent: str, kind: str, fields: Mapping[str, Any]) -> list[str]:
        """Returns the notices."""
        return self.guard(agent).record(agent, kind, mission=self.mission, **self.context, **fields).notices


class Setup(NamedTuple):
    """The options that every integration takes."""

    guards: Guards
    mission: Name | None = None
    context: ContextFields | None = None

    def origin(self, *known: object) -> Origin:
        """`known` is what the framework knows of the run, for the options that are functions."""
        mission = name_of(self.mission, *known)
        if self.context is None:
            return Origin(self.guards, mission)
        try:
            fields = self.context(*known) if callable(self.context) else self.context
        except Exception as error:
            # The model is shown this, and the exception's own text may hold anything.
            return Origin(self.guards, mission, fault=f"The application's `context` raised {type(error).__name__}.")
        if fault := context_fault(fields):
            return Origin(self.guards, mission, fault=fault)
        return Origin(self.guards, mission, plain(fields))


def context_fault(fields: object) -> str:
    if not isinstance(fields, Mapping):
        return f"The application's `context` gave {type(fields).__name__}, and not a mapping of fields."
    for name in fields:
        # With a dot, a name could stand in for an argument.
        if not isinstance(name, str) or name in _RESERVED or name.startswith("@") or "." in name or not name:
            return f"The application's `context` may not have a field {quote(str(name))}. Give it another name."
    return ""


def name_of(name: Name | None, *known: object) -> Any:
    return name(*known) if callable(name) else name
