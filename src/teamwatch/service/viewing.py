"""What the live page polls for: the service's own verdicts, at a cost that does not grow with the missions' length."""

from collections.abc import Mapping
from typing import Any, Protocol

from teamwatch.console.overview import overview_of, summary_of
from teamwatch.policy import Policy
from teamwatch.service.backend import Backend
from teamwatch.service.core import Core

MOST_MISSIONS = 300
REFRESHES_A_SECOND = 200
"""Polling has at most so many idle missions judged again, so `as_of` lags where there are many."""


class Controls(Protocol):
    """A demo's, which the page then shows."""

    def state(self) -> dict[str, Any]: ...

    async def obey(self, order: bytes, backend: Backend) -> None: ...


def live_overview(core: Core, search: str, chosen: list[str | None] | None) -> dict[str, Any]:
    status = core.status(grace=len(core.missions.held) / REFRESHES_A_SECOND)
    if not status["missions"]:
        # Before any evidence, the report has one mission, in which nobody has been heard.
        status = core.report() | {"warnings": []}
    return overview_from(status, core.policy, core.forged, search, chosen)


def overview_from(
    status: dict[str, Any], policy: Policy, forged: Mapping[str, int], search: str, chosen: list[str | None] | None
) -> dict[str, Any]:
    """`chosen` in it is the mission asked for, or else the worst, with each rule's verdict."""
    overview = overview_of(status, policy, MOST_MISSIONS, search)
    missions = {mission["mission"]: mission for mission in status["missions"]}
    names = [*(chosen or ()), *(line["mission"] for line in overview["missions"][:1]), *missions]
    mission = missions[next(name for name in names if name in missions)]
    rules = [
        {"name": name, "scope": rule.scope, "about": rule.about, "severity": rule.severity}
        | {key: mission["rules"][name].get(key) for key in ("verdict", "completeness", "as_of", "message")}
        for name, rule in policy.rules.items()
    ]
    return overview | {"chosen": summary_of(mission) | {"rules": rules}, "failed_signatures": list(forged.items())}
