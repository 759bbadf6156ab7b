"""LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` write them, and its standard blocks."""

from collections.abc import Mapping
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat.pairing import type_of
from teamwatch.readers.chat.transcript import Call, Result
from teamwatch.readers.fields import Fields

BLOCKS = ("tool_call", "invalid_tool_call", "server_tool_call", "server_tool_result")
HARMLESS_KWARGS = (
    *("refusal", "reasoning", "reasoning_content", "reasoning_details", "audio", "parsed", "annotations", "lc_source"),
    *("lc_data", "__openai_role__", "__openai_function_call_ids__", "__gemini_function_call_thought_signatures__"),
)
# A `chat` message has a role of its own.
_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function", "chat": ""}
_HARMLESS = ("response_metadata", "usage_metadata", "example", "tool_call_chunks", "chunk_position")


def _kind_of(data: Mapping[str, Any]) -> str:
    """`ai` for the type `ai`, and for the classes `AIMessage` and `AIMessageChunk`."""
    kind, path = type_of(data), data.get("id")
    if kind == "constructor" and isinstance(path, list) and path and "Message" in str(path[-1]):
        kind = str(path[-1])
    return kind.removesuffix("Chunk").removesuffix("Message").lower()


def is_message(data: Mapping[str, Any]) -> bool:
    kind = _kind_of(data)
    if kind not in _ROLES or ("role" in data and kind != "chat"):
        return False
    inner = data.get("kwargs", data.get("data", data))
    return isinstance(inner, dict) and "content" in inner


def is_written_by_middleware(data: Mapping[str, Any]) -> bool:
    """Such as a model's summary of the conversation, which LangChain puts in the user's role."""
    is_marked = isinstance(extra := data.get("additional_kwargs"), dict) and bool(extra.get("lc_source"))
    return is_marked or is_summary(data.get("content"))


def is_summary(text: object) -> bool:
    """By how LangChain begins one, since its mark is lost in spans and in requests to a model."""
    return isinstance(text, str) and text.startswith("Here is a summary of the conversation to date:")


def unwrap(message: Fields) -> tuple[Fields, str]:
    """The message's own fields, and its role."""
    role = _ROLES[_kind_of(message.data)]
    if (inner := message.object("kwargs", "data")).data:
        message.skip("lc", "type", "id")
        message = inner
    message.skip(*_HARMLESS)
    return message, role


def read_block(block: Fields, agent: str) -> Call | Result:
    block.skip("id", "index", "extras", "error")
    if type_of(block.data) != "server_tool_result":
        args = block.take("args")
        return Call(agent, block.take("name"), block.take("id"), UNREADABLE if args is None else args)
    failed = status != "success" if (status := block.text("status")) else UNREADABLE
    return Result(block.take("tool_call_id"), block.take("output"), failed)
