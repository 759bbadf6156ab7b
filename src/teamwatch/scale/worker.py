"""One worker's life on NATS: it takes its checkpoint if it is new, and then reads, answers and keeps checkpoints."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from teamwatch.errors import needs
from teamwatch.gateway.connection import Interrupted, race, stay_connected
from teamwatch.gateway.settings import NatsSettings
from teamwatch.gateway.stream import ensure_stream
from teamwatch.logs import ProblemLog, say
from teamwatch.scale.checkpoints import Checkpointer, Checkpoints
from teamwatch.scale.core import WorkerCore
from teamwatch.scale.cursor import Place
from teamwatch.scale.division import Division
from teamwatch.scale.exchange import Exchange
from teamwatch.scale.extent import extent_of
from teamwatch.scale.messages import Answer, Question, Refusal
from teamwatch.scale.reader import Reader, publish_command
from teamwatch.scale.secret import Secret
from teamwatch.service.api import Command
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.service.core import NoSuchMission
from teamwatch.service.scenes import Scenes
from teamwatch.store.database import is_new, lock

with needs("live"):
    from nats.aio.client import Client
    from nats.errors import Error as NatsError

CATCHING_UP = 1.0
"""How long a question waits for the worker to store what the stream held when it was asked."""


@dataclass(frozen=True)
class WorkerSettings:
    nats: NatsSettings
    division: Division
    part: int
    secret: Secret
    checkpoint_every: float
    keep: float


async def take_over(folder: Path, settings: WorkerSettings) -> None:
    """Fills a new data folder from the part's checkpoint. It waits for NATS, to learn whether there is one."""
    if not is_new(folder):
        return
    lock(folder).close()
    done = asyncio.Event()

    async def restore(client: Client) -> None:
        await ensure_stream(client.jetstream(), settings.nats)
        checkpoints = Checkpoints(client, settings.nats, settings.division, settings.secret)
        if place := await checkpoints.restore(settings.part, folder):
            say(f"Going on from the checkpoint at message {place.seq:,}.")
        done.set()
        await asyncio.Future()

    await race(done.wait(), stay_connected(settings.nats, restore, ProblemLog(settings.nats.url, "connected")))


class Worker:
    def __init__(self, core: WorkerCore, backend: Backend, scenes: Scenes, settings: WorkerSettings) -> None:
        self._core, self._backend, self._scenes, self._settings = core, backend, scenes, settings
        self._stream, self._secret = settings.nats.stream, settings.secret
        core.cursor = core.cursor.under(self._secret.mark)
        self._problems = ProblemLog(settings.nats.url, "consuming", partial(backend.note_source, "nats"))
        self._reader = Reader(core, backend, self._stream, self._secret, self._problems)
        self._checkpointer = Checkpointer(
            core, self._stream, settings.checkpoint_every, partial(backend.note_source, "checkpoint")
        )
        self._exchange: Exchange | None = None

    async def run(self) -> None:
        self._problems.note("connecting")
        await stay_connected(self._settings.nats, self._session, self._problems)

    async def _session(self, client: Client) -> None:
        await ensure_stream(client.jetstream(), self._settings.nats)
        checkpoints, part = Checkpoints(client, self._settings.nats, self._core.division, self._secret), self._core.part
        self._exchange = Exchange(client, self._stream, self._secret)
        try:
            await race(
                self._reader.run(client, partial(checkpoints.place_of, part)),
                self._checkpointer.run(client, checkpoints),
                self._exchange.answer_for(part, self._answer),
            )
        finally:
            self._exchange = None

    async def end_of_stream(self) -> Place | None:
        try:
            return (await extent_of(self._exchange.client, self._stream, 1)).last if self._exchange else None
        except (Interrupted, NatsError, OSError):
            return None

    async def ask(self, part: int, question: Question) -> Answer | str:
        """Or why there is no answer."""
        if part == self._core.part:
            return await self._answer(question)
        return await self._exchange.ask(part, question) if self._exchange else "cannot be asked without NATS"

    async def submit(self, command: Command) -> int:
        try:
            if self._exchange:
                return await publish_command(self._exchange.client, self._stream, self._secret, command)
        except (NatsError, OSError) as error:
            raise Unavailable(f"NATS has not confirmed the order: {error}. It may be given again.") from None
        raise Unavailable("an order goes to the workers through NATS, which cannot be reached.")

    async def _answer(self, question: Question) -> Answer:
        if question.end:
            await self._reader.wait_for(question.end, 30 if question.order else CATCHING_UP)
        answer = await self._backend.call(lambda _: self._core.answer(question))
        if question.about == "scene" and question.names:
            try:
                answer.scene = await self._scenes.of(question.names[0])
            except NoSuchMission as error:
                answer.refusal = Refusal("no such mission", str(error))
        return answer
