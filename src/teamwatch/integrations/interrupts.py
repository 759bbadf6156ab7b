"""LangGraph's `interrupt()`. It pauses a tool by an exception, and on resuming the whole node starts again.

A node's task keeps its id through that, but also through a retry and a replay, and when a tool that had finished runs
again because another was paused. So each pause leaves a ticket, and only a call that finds one is a resumption. The
tickets lie with the graph's checkpointer, in a namespace of their own, where any process that resumes the thread looks.
"""

import asyncio
import threading
from collections.abc import Callable
from hashlib import sha256
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, ChannelVersions, CheckpointTuple, empty_checkpoint
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, ParentCommand, is_invalid_resume

from teamwatch.integrations.arguments import as_text
from teamwatch.integrations.results import Result, failure

_TICKETS = "teamwatch_tickets"
_locks = [threading.Lock() for _ in range(64)]
"""Parallel calls that are alike share their tickets."""


class Notes:
    """What is kept of a task from one of its executions to the next."""

    def __init__(self, config: RunnableConfig, subject: object, loop: asyncio.AbstractEventLoop | None) -> None:
        settings = config.get("configurable", {})
        saver = settings.get("__pregel_checkpointer")
        self._saver = saver if isinstance(saver, BaseCheckpointSaver) and "thread_id" in settings else None
        # The namespace of a task ends in its id.
        digest = sha256(ascii(as_text([settings.get("checkpoint_ns"), subject])).encode()).digest()
        place = {"thread_id": settings.get("thread_id"), "checkpoint_ns": f"teamwatch:{digest[:16].hex()}"}
        self._place: RunnableConfig = {"configurable": place}
        self.lock, self._loop = _locks[digest[0] % len(_locks)], loop

    def load(self) -> CheckpointTuple | None:
        saved: CheckpointTuple | None = self._ask("get_tuple", self._place)
        return saved

    def save(self, metadata: dict[str, Any], values: dict[str, Any]) -> bool:
        """False if there is no checkpointer. `values` go through its serializer, and so may hold messages."""
        checkpoint = empty_checkpoint()
        versions: ChannelVersions = dict.fromkeys(values, checkpoint["id"])
        checkpoint["channel_values"], checkpoint["channel_versions"] = values, versions
        metadata = {"source": "update", "step": -1, "parents": {}, **metadata}
        return self._ask("put", self._place, checkpoint, metadata, versions) is not None

    def _ask(self, method: str, *args: object) -> Any:
        """A checkpointer may have only its async methods."""
        if self._saver is None:
            return None
        try:
            return getattr(self._saver, method)(*args)
        except NotImplementedError:
            work = getattr(self._saver, f"a{method}")(*args)
            if self._loop and self._loop.is_running():
                return asyncio.run_coroutine_threadsafe(work, self._loop).result()
            return asyncio.run(work)


class Interrupts:
    def __init__(self, notes: Notes, read: Callable[[Any], Result]) -> None:
        self._notes, self._read = notes, read

    @classmethod
    def here(cls, call: object, is_async: bool, read: Callable[[Any], Result] = lambda _: Result("")) -> Self | None:
        """None outside a graph. `call` tells it from the task's other calls. `read` finds its result in a Command."""
        try:
            config = get_config()
        except RuntimeError:
            return None
        return cls(Notes(config, call, asyncio.get_running_loop() if is_async else None), read)

    def result_of(self, error: BaseException) -> Result | None:
        if isinstance(error, ParentCommand):
            return self._read(error.args[0])
        # After an answer of the wrong type, the person is asked again.
        return None if isinstance(error, GraphBubbleUp) or is_invalid_resume(error) else failure(error)

    def keep(self, ticket: str) -> bool:
        with self._notes.lock:
            return self._save([*self._tickets(), ticket])

    def take(self) -> str | None:
        with self._notes.lock:
            tickets = self._tickets()
            return tickets[0] if tickets and self._save(tickets[1:]) else None

    def _tickets(self) -> list[str]:
        saved = self._notes.load()
        return list(cast(list[str], saved.metadata.get(_TICKETS, ()))) if saved else []

    def _save(self, tickets: list[str]) -> bool:
        return self._notes.save({_TICKETS: tickets}, {})
