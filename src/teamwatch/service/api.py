"""The API that readers and operators call, apart from HTTP."""

from collections.abc import Mapping
from math import inf
from typing import Any, Literal, Protocol

import msgspec

from teamwatch.console.overview import overview_of, summary_of
from teamwatch.errors import TeamwatchError
from teamwatch.policy import Policy
from teamwatch.service.backend import Backend
from teamwatch.service.core import Core
from teamwatch.service.scenes import Scenes
from teamwatch.store.inbox import Filter
from teamwatch.verdict import Verdict
from teamwatch.wording import quote, suggest

MOST_MISSIONS = 300
REFRESHES_A_SECOND = 200
"""A limit on how many idle missions polling has judged again, so `as_of` lags where there are many."""
Names = list[str | None] | None
"""Names of missions. None means all."""


class Controls(Protocol):
    """A demo's buttons, which the console then shows."""

    def state(self) -> dict[str, Any]: ...

    async def execute(self, command: bytes, backend: Backend) -> None: ...


def live_overview(core: Core, search: str, chosen: Names, revision: float = inf) -> dict[str, Any]:
    status = core.status(grace=len(core.missions.loaded) / REFRESHES_A_SECOND, revision=revision)
    if not (has_evidence := bool(status["missions"])):
        # Before any evidence, the report has one mission, in which nobody has been heard.
        status = core.report() | {"warnings": []}
    overview = overview_from(status, core.policy, core.forged, search, chosen)
    if has_evidence and not core.missions.owns(overview["chosen"]["mission"]):
        # Only a mission in memory has a verdict on its last minute.
        core.status([overview["chosen"]["mission"]])
    for rule in overview["chosen"]["rules"]:
        rule["recent"] = _recent(core, overview["chosen"]["mission"], rule["name"], rule)
    listed = Filter(mission=[line["mission"] or "" for line in overview["missions"]])
    refusals = core.store.inbox.totals_by("refusal", "mission", listed) if listed.mission else {}
    for line in overview["missions"]:
        line["refusal_count"] = refusals.get(line["mission"] or "", 0)
    incidents = core.store.inbox.totals_by("alert", "rule", Filter())
    for rule in overview["rules"]:
        rule["incident_count"] = incidents.get(rule["name"], 0)
    return overview | {"has_evidence": has_evidence}


def status_with_recent(core: Core, names: Names, revision: float = inf) -> dict[str, Any]:
    """Missions that are asked for by name also get each rule's verdict on their last minute."""
    status = core.status(names, revision=revision)
    for number, mission in enumerate(status["missions"] if names else ()):
        name, rules = mission["mission"], mission["rules"]
        rules = {rule: one | {"recent": _recent(core, name, rule, one)} for rule, one in rules.items()}
        status["missions"][number] = mission | {"rules": rules}
    return status


def _recent(core: Core, mission: str | None, rule: str, status: Mapping[str, Any]) -> dict[str, object] | None:
    return None if status["verdict"] == Verdict.NO_VIOLATION else core.recent(mission, rule)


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
    overview["is_missing"] = bool(chosen) and mission["mission"] not in (chosen or ())
    return overview | {"chosen": summary_of(mission) | {"rules": rules}, "failed_signatures": list(forged.items())}


class Command(msgspec.Struct):
    """An operator's command on one mission."""

    action: Literal["open", "join", "close", "delete"]
    mission: str | None
    agents: list[str] = []
    reason: str = ""

    def apply(self, core: Core) -> None:
        if self.action == "delete":
            core.delete([self.mission])
        elif self.action == "close":
            core.close(self.mission, self.reason)
        else:
            roster = core.policy.roster
            for agent in self.agents:
                if agent.startswith("@") or (roster and not roster.find(agent)):
                    raise TeamwatchError(
                        f"{quote(agent)} is not on the policy's roster. {suggest(agent, roster.named)}"
                    )
            core.enrol(self.mission, self.agents, opens=self.action == "open")


class Api:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._scenes = backend, Scenes(backend)

    async def run(self) -> None:
        """Background work, which runs for as long as the service."""
        await self._scenes.stop_when_idle()

    async def status(self, names: Names) -> dict[str, Any]:
        return await self._backend.read(
            lambda core, revision: status_with_recent(core, names, revision), waits=not names
        )

    async def report(self, names: Names) -> dict[str, Any]:
        return await self._backend.call(lambda core: core.report(names))

    async def overview(self, search: str, chosen: Names) -> dict[str, Any]:
        return await self._backend.read(lambda core, revision: live_overview(core, search, chosen, revision))

    async def scene(self, mission: str | None) -> bytes:
        return await self._scenes.of(mission)

    async def execute(self, command: Command) -> dict[str, Any]:
        def execute(core: Core) -> dict[str, Any]:
            command.apply(core)
            return {"deleted": [command.mission]} if command.action == "delete" else core.status([command.mission])

        return await self._backend.call(execute)

    async def delete_older_than(self, seconds: float) -> list[str | None]:
        return await self._backend.call(lambda core: core.delete_older_than(seconds))
