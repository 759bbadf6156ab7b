"""Runtime assurance for teams of AI agents. These names are the whole public surface."""

# Not from `typing`, and nothing else is imported until it is used: the command can handle Ctrl-C only after this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from teamwatch.errors import PolicyError, TeamwatchError
    from teamwatch.fabric.agent import Agent
    from teamwatch.fabric.outbox_file import OutboxFull
    from teamwatch.guard import Decision, Guard
    from teamwatch.monitor import Monitor, check
    from teamwatch.policy import Policy, load_policy, parse_policy
    from teamwatch.report import Incident, Report
    from teamwatch.testing import assert_clear
    from teamwatch.verdict import Completeness, Verdict

__all__ = [
    "Agent",
    "Completeness",
    "Decision",
    "Guard",
    "Incident",
    "Monitor",
    "OutboxFull",
    "Policy",
    "PolicyError",
    "Report",
    "TeamwatchError",
    "Verdict",
    "assert_clear",
    "check",
    "load_policy",
    "parse_policy",
]

_MODULES = {
    "Agent": "fabric.agent",
    "Completeness": "verdict",
    "Decision": "guard",
    "Guard": "guard",
    "Incident": "report",
    "Monitor": "monitor",
    "OutboxFull": "fabric.outbox_file",
    "Policy": "policy",
    "PolicyError": "errors",
    "Report": "report",
    "TeamwatchError": "errors",
    "Verdict": "verdict",
    "assert_clear": "testing",
    "check": "monitor",
    "load_policy": "policy",
    "parse_policy": "policy",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'teamwatch' has no attribute {name!r}")
    from importlib import import_module

    globals()[name] = getattr(import_module(f"teamwatch.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
