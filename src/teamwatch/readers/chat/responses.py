"""The items of OpenAI's Responses API, other than messages: calls, their outputs, and the tools that OpenAI hosts."""

import re
from collections.abc import Mapping
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat.pairing import parse, result_text, type_of
from teamwatch.readers.chat.transcript import Act, Call, Gap, Result
from teamwatch.readers.fields import Fields, pass_over

# The keys that hold the arguments of each built-in tool. An object under the first is the arguments themselves.
_ARGUMENTS = {
    "apply_patch_call": ("operation",),
    "clock_call": (),
    "code_interpreter_call": ("code",),
    "computer_call": ("action", "actions"),
    "file_search_call": ("queries",),
    "image_generation_call": ("revised_prompt", "action", "background", "output_format", "quality", "size"),
    "local_shell_call": ("action",),
    "program": ("code",),
    "shell_call": ("action",),
    "tool_search_call": ("arguments",),
    "video_metadata_call": ("file_id", "video_id"),
    "video_read_call": ("file_id", "video_id", "start_seconds", "end_seconds", "frames", "modalities", "compression"),
    "web_search_call": ("action",),
}
# A hosted tool's outcome is in the item of its call.
HOSTED = ("code_interpreter_call", "file_search_call", "image_generation_call", "web_search_call", "mcp_call")
_NAMED_CALLS = ("function_call", "custom_tool_call", "mcp_call", "mcp_approval_request")
_OUTPUTS = (
    *("function_call_output", "custom_tool_call_output", "mcp_tool_call_output", "apply_patch_call_output"),
    *("computer_call_output", "local_shell_call_output", "shell_call_output", "clock_call_output", "program_output"),
    *("tool_search_output", "video_metadata_call_output", "video_read_call_output"),
)
_SILENT = (
    *("reasoning", "reasoning_deadline", "mcp_list_tools", "additional_tools", "configuration_update"),
    *("current_time_reminder", "compaction_trigger"),
)
# These stand for items that the log does not hold.
_STAND_INS = {"compaction": "earlier items were compacted", "item_reference": "an item is given only by its id"}
_ITEMS = frozenset({*_ARGUMENTS, *_NAMED_CALLS, *_OUTPUTS, *_SILENT, *_STAND_INS, "mcp_approval_response"})
_HARMLESS = (
    *("type", "id", "status", "caller", "created_by", "namespace", "async", "execution", "environment", "fingerprint"),
    *("server_label", "container_id", "pending_safety_checks", "acknowledged_safety_checks", "max_output_length"),
    *("svg_usage", "parsed_arguments", "provider_data"),
)
_FAILED = ("failed", "incomplete")
# The lines that Codex CLI puts before a command's output.
_EXIT_CODE = re.compile(r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) (-?\d{1,10})\n")


def is_item(data: Mapping[str, Any]) -> bool:
    return type_of(data) in _ITEMS and ("role" not in data or type_of(data) == "additional_tools")


def read_item(item: Fields, agent: str) -> list[Act]:
    kind = type_of(item.data)
    item.skip(*_HARMLESS)
    if kind in _SILENT or kind in _STAND_INS:
        pass_over(item)
        return [Gap(_STAND_INS[kind], kind)] if kind in _STAND_INS else []
    if kind == "mcp_approval_response":
        call_id, reason, is_approved = item.take("approval_request_id"), item.take("reason"), item.flag("approve")
        return [Result(call_id, reason, True)] if is_approved is False else []
    if kind in _OUTPUTS:
        return [_output(item, kind)]
    call = _call(item, kind, agent)
    return [call, *_hosted_outcome(item, kind, call)] if kind in HOSTED else [call]


def _call(item: Fields, kind: str, agent: str) -> Call:
    approval = item.take("approval_request_id")
    call_id = approval or item.take("call_id", "id")
    if kind == "custom_tool_call":  # Such a tool takes free text.
        text = item.take("input")
        return Call(agent, item.take("name"), call_id, UNREADABLE if text is None else {"input": text})
    if kind in _NAMED_CALLS:
        args = item.take("arguments")
        return Call(agent, item.take("name"), call_id, UNREADABLE if args is None else args, bool(approval))
    given = {key: value for key in _ARGUMENTS[kind] if (value := item.take(key)) is not None}
    if given and isinstance(first := given.get(_ARGUMENTS[kind][0]), dict):
        del given[_ARGUMENTS[kind][0]]
        given = first | given
    return Call(agent, kind.removesuffix("_call"), call_id, given)


def _hosted_outcome(item: Fields, kind: str, call: Call) -> list[Result]:
    content, error, status = (
        item.take("output", "outputs", "results", "result"),
        item.take("error"),
        item.text("status"),
    )
    if error or status in _FAILED:
        return [Result(call.id, error or content, True)]
    if status not in (None, "completed"):
        return []
    # Only an MCP call may leave its status out. An image is passed over, as it is anywhere else.
    failed = False if status or kind == "mcp_call" else UNREADABLE
    return [Result(call.id, None if kind == "image_generation_call" else content, failed)]


def _output(item: Fields, kind: str) -> Result:
    content, status = item.take("output", "result", "tools"), item.text("status")
    failed: object = True if status in _FAILED else None
    if kind == "apply_patch_call_output":
        failed = status != "completed" if status else UNREADABLE
    elif content is None:
        content = None if "output" in item.data else UNREADABLE
    elif kind == "shell_call_output":
        failed = failed or _commands_failed(content)
    elif kind == "computer_call_output":  # A screenshot.
        content = None
    elif failed is None and (code := exit_code(result_text(content) or "")) is not None:
        failed = code != 0
    return Result(item.take("call_id", "id"), content, failed, item.text("name"))


def _commands_failed(outputs: object) -> object:
    listed = outputs if isinstance(outputs, list) else [outputs]
    outcomes = [one.get("outcome") if isinstance(one, dict) else None for one in listed]
    codes = [one.get("exit_code") if isinstance(one, dict) else None for one in outcomes]
    if any(codes) or "timeout" in map(type_of, outcomes):
        return True
    return UNREADABLE if None in codes else False


def exit_code(text: str) -> int | None:
    """Of a command, in either form in which Codex CLI hands its output to the model."""
    if found := _EXIT_CODE.match(text):
        return int(found[1])
    data = parse(text) if '"exit_code"' in text else None
    metadata = data.get("metadata") if isinstance(data, dict) else None
    code = metadata.get("exit_code") if isinstance(metadata, dict) else None
    return code if type(code) is int else None
