"""Agent frameworks and OpenTelemetry, one module each. Each imports its own library, so this package imports none.

Those that guard tools are adapters over `calls.Call`, and pass the scenarios in tests/integrations/test_scenarios.py.
"""

from teamwatch.integrations.decorator import guarded
from teamwatch.integrations.refusals import ApprovalNeeded, Refused, Stopped

__all__ = ["ApprovalNeeded", "Refused", "Stopped", "guarded"]
