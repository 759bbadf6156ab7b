"""A policy on any Inspect task. An entry point names these `teamwatch/policy` and `teamwatch/guard`."""

from teamwatch.integrations.inspect.approver import guard
from teamwatch.integrations.inspect.scorer import policy

__all__ = ["guard", "policy"]
