"""What is said around the calls, and whose words it is."""

import re
from collections.abc import Iterable
from functools import partial

from teamwatch.integrations import steps
from teamwatch.integrations.calls import running
from teamwatch.integrations.origin import Origin
from teamwatch.integrations.results import for_guard
from teamwatch.readers.chat.messages import Dialogue
from teamwatch.readers.chat.transcript import ChatEvent

_REDACTION = re.compile(r"\[REDACTED\w*\]|<\w+_hash:[0-9a-f]+>|\*{4,}(?:[ -]\*{4,})*")


def said(role: str, name: str | None, content: object, key: str | None = None) -> list[ChatEvent]:
    """A `message` event for each run of text. Under a `key` each counts once."""
    if (call := running.get()) and role != "assistant":
        # A sub-agent's task is put to it as a user's words. No agent may pass for the user by writing one.
        role, name = "assistant", call.agent
    events = Dialogue().events({"role": role, "name": name, "content": content})
    return _keyed((event for event in events if isinstance(event, ChatEvent) and event.kind == "message"), key)


def done_by_provider(agent: str, parts: list[object], key: str | None = None) -> list[ChatEvent]:
    """The calls and results of tools that the model's provider ran. They could not be refused, but they count."""
    events = Dialogue().events({"role": "assistant", "name": agent, "content": parts})
    return _keyed((event for event in events if isinstance(event, ChatEvent)), key and f"{key}/provider")


def is_redaction(text: str, original: str) -> bool:
    """Whether the text is the original, with at most some parts hidden behind the usual marks."""
    first, *pieces = _REDACTION.split(text)
    if not pieces or not original.startswith(first):
        return text == original
    place = len(first)
    for piece in pieces:
        if (place := original.find(piece, place)) < 0:
            return False
        place += len(piece)
    return True


def record(origin: Origin, events: list[ChatEvent]) -> None:
    for agent, kind, fields in events:
        origin.record(agent, kind, fields)


async def record_async(origin: Origin, events: list[ChatEvent]) -> None:
    if events:
        await steps.complete_async(partial(record, origin, events))


def _keyed(events: Iterable[ChatEvent], key: str | None) -> list[ChatEvent]:
    return [
        event._replace(fields=for_guard(event.fields) | {"idempotency_key": f"{key}/{place}" if key and place else key})
        for place, event in enumerate(events)
    ]
