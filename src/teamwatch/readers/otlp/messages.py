"""The messages in a span's attributes, in each convention's shape."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.values import as_text
from teamwatch.readers.chat import gemini, transcript
from teamwatch.readers.chat.messages import message_acts, role_of
from teamwatch.readers.chat.pairing import type_of
from teamwatch.readers.fields import Fields
from teamwatch.readers.otlp.content import arguments, cleaned, name_from, parsed
from teamwatch.readers.otlp.span import UNKNOWN, Call, Result, Text

Part = Text | Call | Result

_SILENT_PARTS = frozenset(
    {"reasoning", "thinking", "compaction", "blob", "file", "file_data", "uri", "binary", "image", "audio", "video"}
    | {"image-url", "image_url", "audio-url", "video-url", "document-url"}
)
_BESIDE_PART = ("type", "index", "annotations", "citations", "builtin", "code_arg_name", "code_arg_language")
_BESIDE_ADK_RESPONSE = (
    *("model_version", "partial", "turn_complete", "finish_reason", "error_code", "error_message", "interrupted"),
    *("custom_metadata", "usage_metadata", "avg_logprobs", "logprobs_result", "cache_metadata", "citation_metadata"),
    *("interaction_id", "live_session_resumption_update", "live_session_id"),
)
_ROLES = {"model": "assistant", "ai": "assistant", "human": "user"}
_CALL_TYPES = ("_call", "tool_use", "tool-call")
_ADK = {"input": "gcp.vertex.agent.llm_request", "output": "gcp.vertex.agent.llm_response"}
_TRACELOOP = {"input": "gen_ai.prompt.", "output": "gen_ai.completion."}


class Message(NamedTuple):
    role: str
    name: str
    parts: list[Part]


class NotCaptured(Exception):
    """Messages are missing, hidden or cut short."""


def read_messages(attributes: Fields, side: str) -> list[Message]:
    """`side` is "input" or "output". What is not understood in them is left unread in `attributes`."""
    data, key = attributes.data, f"gen_ai.{side}.messages"
    indexed = _indexed(attributes, f"llm.{side}_messages."), _indexed(attributes, _TRACELOOP[side])
    attributes.skip(key, _ADK[side])
    if data.get(key) is not None:
        return [_of_genai(message) for message in _objects(attributes, key)]
    if indexed[0]:
        return [_of_openinference(attributes.open(message)) for message in indexed[0]]
    if indexed[1]:
        return [_of_traceloop(attributes, message, side) for message in indexed[1]]
    # ADK writes an empty object when it is told to capture nothing.
    if isinstance(body := parsed(data.get(_ADK[side])), dict) and body:
        return _of_adk_request(attributes, body) if side == "input" else _of_adk_response(attributes, body)
    raise NotCaptured


def read_instructions(attributes: Fields) -> list[Message]:
    if (written := attributes.take("gen_ai.system_instructions")) is None:
        return []
    if not isinstance(parts := parsed(written), list):
        raise NotCaptured
    return [_of_genai(attributes.open({"role": "system", "parts": parts}))]


def _objects(attributes: Fields, key: str) -> list[Fields]:
    written = attributes.data[key]
    if not isinstance(listed := parsed(written), list):
        if key.endswith("output.messages") and cleaned(written) != UNKNOWN:  # What is cut off may be a hosted tool.
            attributes.reject(key)
        raise NotCaptured
    return attributes.open({key: listed}).objects(key)


def _of_genai(message: Fields) -> Message:
    message.skip("finish_reason", "index", "metadata")
    parts = [read for part in message.objects("parts", _BESIDE_PART) for read in _genai_part(part)]
    return _message(message, message.take("role"), message.take("name"), parts)


def _genai_part(part: Fields) -> list[Part]:
    kind = type_of(part.data)
    call_id = as_text(part.take("id"))
    match kind:
        case "text" | "refusal":
            return [Text("", part.take("content") if "content" in part.data else UNKNOWN)]
        case "tool_call":
            return [_call(part.take("name"), call_id, part.take("arguments"))]
        case "server_tool_call":
            details, args = part.take("server_tool_call"), part.take("arguments")
            if isinstance(details, dict) and not args:
                args = details.get("arguments", {key: value for key, value in details.items() if key != "type"})
            return [_call(part.take("name") or type_of(details), call_id, args)]
        case "tool_call_response":
            has_content = "response" in part.data or "result" in part.data
            content = part.take("response", "result") if has_content else UNKNOWN
            failed = part.flag("is_error")
            return [Result(call_id, cleaned(content), failed is True, failed is False, name_from(part.take("name")))]
        case "server_tool_call_response":
            return [_server_result(call_id, part.take("server_tool_call_response", "response"))]
    part.skip_all()
    if kind not in _SILENT_PARTS:
        part.reject(kind or "parts")
    return []


def _server_result(call_id: str | None, response: Any) -> Result:
    """Its shape is the provider's: Gemini has an `outcome`, OpenAI a `status`, and Anthropic a type for errors."""
    if not isinstance(response, dict):
        return Result(call_id, UNKNOWN if response is None else cleaned(response))
    signal = str(response.get("outcome") or response.get("status") or "").lower().removeprefix("outcome_")
    is_error = any(type_of(one).endswith("_error") for one in (response, response.get("content")))
    failed = is_error or bool(response.get("error") or response.get("is_error"))
    succeeded = not failed and signal in ("ok", "success", "completed")
    return Result(call_id, cleaned(response), failed or bool(signal and not succeeded), succeeded)


def _of_openinference(message: Fields) -> Message:
    parts: list[Part] = []
    for content in _indexed(message, "message.contents."):
        kind = content.get("message_content.type", "text")
        if kind == "text":
            parts.append(Text("", content.get("message_content.text", UNKNOWN)))
        elif kind not in ("tool_use", *_SILENT_PARTS):  # A `tool_use` is among the calls too.
            message.reject(name_from(kind) or "message.contents")
    if text := message.take("message.content"):
        parts = [Text("", text)]
    role, name = message.take("message.role"), message.take("message.name")
    if role in ("tool", "function") or "message.tool_call_id" in message.data:
        call_id = as_text(message.take("message.tool_call_id"))
        return Message("tool", "", [Result(call_id, _joined(part.text for part in parts if isinstance(part, Text)))])
    for written in _indexed(message, "message.tool_calls."):
        call = message.open(written, ["tool_call.reasoning_signature"])
        called, args = call.take("tool_call.function.name"), call.take("tool_call.function.arguments")
        parts.append(_call(called, call.take("tool_call.id"), args))
    if called := message.take("message.function_call_name"):
        parts.append(_call(called, None, message.take("message.function_call_arguments_json")))
    return _message(message, role, name, parts)


def _of_traceloop(attributes: Fields, written: dict[str, Any], side: str) -> Message:
    """A Chat Completions message, flattened. Content that was a list of blocks is there as its JSON."""
    flat = Fields(written)
    calls = _indexed(flat, "tool_calls.")
    data = {key: written[key] for key in flat.unread() if not key.startswith("function_call.")}
    if "function_call.name" in written:
        calls.append({"name": written["function_call.name"], "arguments": written.get("function_call.arguments")})
    blocks = parsed(data.get("content"))
    is_blocks = isinstance(blocks, list) and blocks and all(map(type_of, blocks)) and data.get("role") != "tool"
    data |= {"content": blocks if is_blocks else data.get("content", ""), "tool_calls": calls}
    if side == "output":
        data.setdefault("role", "assistant")
    message = attributes.open(data, ["content_filter_results"])
    return _message(message, data.get("role"), None, _of_chat(message, message_acts(message)))


def _of_adk_request(attributes: Fields, body: dict[str, Any]) -> list[Message]:
    request = attributes.open(body, ["model"])
    config = request.take("config")
    instruction = config.get("system_instruction") if isinstance(config, dict) else None
    system = [] if instruction is None else [Text("", instruction if isinstance(instruction, str) else UNKNOWN)]
    history = [
        _message(content, content.data.get("role") or "user", None, _of_chat(content, gemini.read_content(content, "")))
        for content in request.objects("contents")
    ]
    return [_message(request, "system", None, [*system]), *history]


def _of_adk_response(attributes: Fields, body: dict[str, Any]) -> list[Message]:
    response = attributes.open(body, _BESIDE_ADK_RESPONSE)
    return [_message(response, "assistant", None, _of_chat(response, gemini.read_candidate(response)))]


def _of_chat(holder: Fields, acts: Iterable[transcript.Act]) -> list[Part]:
    parts: list[Part] = []
    for act in acts:
        if isinstance(act, transcript.Text):
            parts.append(Text("", act.text))
        elif isinstance(act, transcript.Call):
            parts.append(_call(act.name, act.id, act.args))
        elif isinstance(act, transcript.Result):
            content = UNKNOWN if act.content is UNREADABLE else cleaned(act.content)
            parts.append(Result(as_text(act.id), content, act.failed is True, act.failed is False, name_from(act.name)))
        else:
            holder.reject("content")
    return parts


def _message(holder: Fields, written_role: object, name: object, parts: list[Part]) -> Message:
    """Texts that follow each other are one."""
    if not (role := name_from(role_of({"role": written_role}))):
        holder.reject("role")
        role = "assistant"
    role = _ROLES.get(role, role)
    joined: list[Part] = []
    run: list[Any] = []
    for part in [*parts, None]:
        if isinstance(part, Text):
            run.append(part.text)
            continue
        if role != "tool" and (text := _joined(run)):
            joined.append(Text(role, text, name_from(name)))
        joined += [part] if part else []
        run = []
    return Message(role, name_from(name), joined)


def _call(name: object, call_id: object, args: object) -> Call:
    return Call(cleaned(name) or UNKNOWN, as_text(call_id) or None, arguments(args))


def _joined(written: Iterable[Any]) -> Any:
    texts = [text for text in written if text is not None]
    return cleaned("\n".join(filter(None, texts))) if all(isinstance(text, str) for text in texts) else UNKNOWN


def _indexed(holder: Fields, prefix: str) -> list[dict[str, Any]]:
    """A list that was flattened into `prefix.0.key`, `prefix.1.key` and so on."""
    items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in holder.data.items():
        if key.startswith(prefix):
            index, _, rest = key.removeprefix(prefix).partition(".")
            if index.isdecimal():
                holder.skip(key)
                items[int(index)][rest] = value
    return [items[index] for index in sorted(items)]


def calls_in(data: Any) -> Iterator[Call]:
    """The calls anywhere in a framework's own state, less those of the turns before the user last spoke."""
    if isinstance(data, list):
        start = max((index for index, item in enumerate(data) if _is_users(item)), default=0)
        for item in data[start:]:
            yield from calls_in(item)
    elif isinstance(data, dict) and type_of(data).endswith(_CALL_TYPES):
        yield _loose_call(data)
    elif isinstance(data, dict):
        for key, value in data.items():
            if key == "tool_calls" and isinstance(value, list):
                yield from (_loose_call(call) for call in value if isinstance(call, dict))
            elif key in ("function_call", "functionCall") and isinstance(value, dict):
                yield _loose_call(value)
            elif key != "additional_kwargs":  # LangChain's second copy, as the provider sent it.
                yield from calls_in(value)


def _is_users(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    inner = item.get("kwargs")
    is_human = "human" in (type_of(item), type_of(inner))
    parts = item.get("parts", item.get("content"))
    has_results = isinstance(parts, list) and any(type_of(part).endswith(("_response", "_result")) for part in parts)
    return is_human or (item.get("role") == "user" and not has_results)


def _loose_call(data: Mapping[str, Any]) -> Call:
    function = data["function"] if isinstance(data.get("function"), dict) else data
    args = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    name = function.get("name") or type_of(data).removesuffix("_call")
    return _call(name, data.get("call_id") or data.get("id"), args)
