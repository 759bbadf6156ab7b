"""Logs that no reader takes: what each seems to be, and how to get one that can be judged."""

from collections.abc import Callable, Mapping
from typing import Any

from teamwatch.readers.chat.bodies import is_body
from teamwatch.readers.chat.messages import is_message
from teamwatch.readers.json_layout import Head
from teamwatch.readers.keys import guess_source
from teamwatch.wording import listing, quote

_CONVERT = 'Convert each conversation to {"messages": [...]}, with its calls under "tool_calls".'
_STREAM_STARTS = ("message_start", "response.created")
_FOREIGN: tuple[tuple[Callable[[Mapping[str, Any]], bool], str], ...] = (
    (
        lambda data: data.get("type") == "thread.started" and "thread_id" in data,
        "the output of `codex exec --json`, which lacks tools' arguments. Name its file in ~/.codex/sessions.",
    ),
    (
        lambda data: data.get("type") == "init" and {"session_id", "model"} <= data.keys(),
        "Gemini CLI's stream-json output, which leaves out sub-agents. Name the project's folder in ~/.gemini/tmp.",
    ),
    (
        lambda data: {"display", "pastedContents"} <= data.keys(),
        "Claude Code's list of prompts, which holds no calls. Name ~/.claude/projects.",
    ),
    (
        lambda data: data.keys() == {"session_id", "ts", "text"},
        "Codex CLI's list of prompts, which holds no calls. Name ~/.codex/sessions.",
    ),
    (
        lambda data: data.keys() == {"sessionId", "messageId", "type", "message", "timestamp"},
        'Gemini CLI\'s list of prompts, which holds no calls. Name the folder "chats" beside it.',
    ),
    (
        lambda data: any({"from", "value"} <= turn.keys() for turn in _objects(data.get("conversations"))),
        f"ShareGPT data, whose calls are mere text. {_CONVERT}",
    ),
    (
        lambda data: any("part_kind" in part for part in _objects(data.get("parts"))),
        f"Pydantic AI's messages. Export its OpenTelemetry spans instead. Or: {_CONVERT}",
    ),
    (
        lambda data: {"id", "source"} <= data.keys() and {"action", "args"} <= data.keys() and "message" in data,
        f"an OpenHands trajectory. {_CONVERT}",
    ),
    (
        lambda data: data.get("object") == "chat.completion.chunk" or data.get("type") in _STREAM_STARTS,
        "a streamed response. Log each request with its whole response instead.",
    ),
    (
        lambda data: isinstance(data.get("log"), dict) and "entries" in data["log"],
        'an HTTP archive. Write each exchange as {"request": BODY, "response": BODY}, one a line.',
    ),
)


def foreign_format(head: Head) -> str | None:
    found = (what for data in head.objects for is_like, what in _FOREIGN if is_like(data))
    return next((f"this seems to be {what}" for what in found), None)


def wrapped_list(wrapper: Mapping[str, Any], kind_key: str) -> str | None:
    """For a file that is one object. Taking a list out is advised only where that loses nothing."""
    lists = {key: items for key, value in wrapper.items() if (items := _objects(value))}
    if not lists or {"agent", "kind"} <= guess_source(wrapper.keys() - lists.keys()).keys():
        return None
    for key, items in lists.items():
        if any(is_message(item) and kind_key not in item for item in items):
            return f'this seems to be a chat transcript with its messages under {quote(key)}. Rename that "messages".'
    keys = listing([quote(key) for key in lists])
    if len(lists) == 1:
        [items] = lists.values()
        if kind_key in items[0] or {"agent", "kind"} <= guess_source(items[0]).keys():
            return f"this is one object with a list of events under {keys}. Give the list alone."
        if is_body(items[0]):
            return f"this is one object with a list of conversations under {keys}. Give the list alone."
    return (
        f"this is one object with {'lists' if len(lists) > 1 else 'a list'} under {keys}, in no format that teamwatch "
        "reads. Convert all that it holds to events, one a line, or to a chat transcript."
    )


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
