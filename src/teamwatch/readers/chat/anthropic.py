"""The tool blocks of Anthropic's Messages API: the client's own tools, server tools and MCP tools."""

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat.pairing import type_of
from teamwatch.readers.chat.transcript import Call, Result
from teamwatch.readers.fields import Fields

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_CLIENT_RESULTS = ("tool_result", "mcp_tool_result")
_HARMLESS = ("cache_control", "caller", "server_name", "toolset_name", "index")


def is_block(kind: str) -> bool:
    # Each server tool has a type of result of its own. The bare `server_tool_result` is LangChain's.
    return kind in _CALLS or (kind.endswith("tool_result") and kind != "server_tool_result")


def read_block(block: Fields, agent: str) -> Call | Result:
    block.skip(*_HARMLESS)
    kind = type_of(block.data)
    if kind in _CALLS:
        # A block that was put together from a stream has its input as text, beside an empty `input`.
        streamed, args = block.text("partial_json"), block.take("input")
        args = args or streamed or args
        return Call(agent, block.take("name"), block.take("id"), UNREADABLE if args is None else args)
    call_id, content, failed = block.take("tool_use_id"), block.take("content"), block.flag("is_error")
    if content is None and block.unread():
        content = UNREADABLE
    if kind in _CLIENT_RESULTS:
        return Result(call_id, content, failed)
    return Result(call_id, content, failed or _server_tool_failed(content))


def _server_tool_failed(content: object) -> object:
    if isinstance(content, list):  # The hits of a search.
        return False
    if not isinstance(content, dict) or not (kind := type_of(content)):
        return UNREADABLE
    if kind.endswith("_error"):
        return True
    if kind.endswith("code_execution_result"):
        return code != 0 if type(code := content.get("return_code")) is int else UNREADABLE
    return False
