"""Any worker answers for all: it asks the others, and merges what they say."""

import asyncio
from contextlib import suppress
from math import inf
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.gateway.connection import race
from teamwatch.scale.core import WorkerCore
from teamwatch.scale.merging import Merger
from teamwatch.scale.messages import Question
from teamwatch.scale.worker import Worker, WorkerSettings
from teamwatch.service.api import Api, Command, Names, overview_from
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.service.core import UPKEEP_EVERY, Conflict, NoSuchMission


class WorkersApi(Api):
    has_inbox = False
    refuses_evidence = "a worker takes evidence only from NATS, where all the workers see it. Send it to a gateway."

    def __init__(self, backend: Backend, core: WorkerCore, settings: WorkerSettings) -> None:
        super().__init__(backend)
        self._core, self._keep = core, settings.keep
        self._worker = Worker(core, backend, self._scenes, settings)
        self._last_known: dict[int, list[str | None]] = {}

    async def run(self) -> None:
        await race(super().run(), self._worker.run(), self._delete_the_old())

    async def status(self, names: Names) -> dict[str, Any]:
        return self._merged(await self._ask(Question("status", names)))

    async def report(self, names: Names) -> dict[str, Any]:
        return self._merged(await self._ask(Question("report", names)))

    async def overview(self, search: str, chosen: Names) -> dict[str, Any]:
        merger = await self._ask(Question("status", None))
        status = self._merged(merger)
        status |= {"missions": status["missions"] or [merger.before_any()], "warnings": merger.troubles()}
        return overview_from(status, merger.policy, merger.forged, search, chosen)

    async def scene(self, mission: str | None) -> bytes:
        allotment = self._core.plan.of(mission)
        if not allotment.hear_all:
            raise Conflict("it is divided by squad, so no one worker has all its evidence.")
        answer = await self._worker.ask(allotment.home, Question("scene", [mission]))
        if isinstance(answer, str):
            raise Unavailable(f"worker {allotment.home}/{self._core.division.count} {answer}.")
        if answer.refusal:
            raise NoSuchMission(mission)
        return answer.scene

    async def execute(self, command: Command) -> dict[str, Any]:
        names = [command.mission]
        if command.action in ("open", "join") and self._core.plan.of(command.mission).is_shared:
            raise Conflict("a mission that matches --divide has the policy's roster.")
        before = await self._ask_all_of(Question("status", names))
        if command.action != "open":
            [mission] = before.merged()["missions"]
            if command.action == "delete" and mission["state"] == "running":
                raise Conflict("the mission is still running. Close it first.")
        after = await self._ask(Question("status", names, order=await self._worker.submit(command)))
        for refusal in filter(None, (answer.refusal for answer in after.answers.values())):
            if refusal.sort == "no such mission":
                raise NoSuchMission(command.mission)
            raise (Conflict if refusal.sort == "conflict" else TeamwatchError)(refusal.message)
        return {"deleted": names} if command.action == "delete" else after.merged()

    async def delete_older_than(self, seconds: float) -> list[str | None]:
        merger = await self._ask_all_of(Question("ages", None))
        words = [word for answer in merger.answers.values() for word in answer.missions]
        spared = {word["mission"] for word in words if word["age"] <= seconds}
        old = {word["mission"] for word in words} - spared
        over = [one["mission"] for one in merger.merged()["missions"] if one["state"] in ("ended", "closed")]
        for name in (over := [name for name in over if name in old]):
            await self._worker.submit(Command("delete", name))
        return over

    async def _delete_the_old(self) -> None:
        """One worker decides for all, since a part of a mission may be over while the rest runs."""
        while True:
            await asyncio.sleep(UPKEEP_EVERY)
            if self._keep < inf and self._core.part == 1:
                with suppress(Unavailable, TeamwatchError):
                    await self.delete_older_than(self._keep)

    async def _ask(self, question: Question) -> Merger:
        question.end = await self._worker.end_of_stream()
        plan, names = self._core.plan, question.names
        parts = sorted({part for name in names for part in plan.of(name).policies}) if names else plan.division.parts
        answers = await asyncio.gather(*(self._worker.ask(part, question) for part in parts))
        merger = Merger(plan, question, dict(zip(parts, answers, strict=True)), self._core.now())
        for part, answer in () if names else merger.answers.items():
            if not merger.is_mute(part):
                self._last_known[part] = [word["mission"] for word in answer.missions]
        return merger

    async def _ask_all_of(self, question: Question) -> Merger:
        """A command is checked against what every part that it touches knows."""
        merger = await self._ask(question)
        if mute := [standing.message for part, standing in merger.standings.items() if merger.is_mute(part)]:
            raise Unavailable(f"nothing was ordered, as {mute[0]}.")
        return merger

    def _merged(self, merger: Merger) -> dict[str, Any]:
        mute = filter(merger.is_mute, merger.standings)
        remembered = [name for part in mute for name in self._last_known.get(part, ())]
        return merger.merged(remembered) | {"last_change": self._backend.last_change}
