"""One message, in the shape of any model API.

Chat Completions' own keys are read here. The other APIs' blocks and items turn up inside the same messages, so each
is handed to its API's module.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat import anthropic, gemini, langchain, responses
from teamwatch.readers.chat.pairing import TEXT_PARTS, Pairing, type_of
from teamwatch.readers.chat.transcript import Act, Call, ChatEvent, Fault, Gap, Result, Text, Turn, name_from
from teamwatch.readers.fields import Fields, holds_call, pass_over
from teamwatch.readers.usage import used_in

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_SPEAKERS = ROLES[:4]

_SILENT_PARTS = frozenset(
    {"image", "image_url", "input_image", "audio", "input_audio", "output_audio", "video", "input_video", "media"}
    | {"file", "input_file", "document", "text-plain", "search_result", "container_upload", "tool_reference"}
    | {"thinking", "redacted_thinking", "reasoning", "reasoning_content", "compaction", "encrypted_content"}
    | {"tool_addition", "tool_removal", "mcp_tool_listing", "fallback"}
)
_BESIDE_TEXT = ("annotations", "citations", "logprobs", "cache_control", "id", "index", "extras", "phase", "parsed")
_BESIDE_CALL = ("type", "index", "extras", "extra_content", "provider_specific_fields", "cache_control")
_BESIDE_MESSAGE = frozenset(
    {"id", "type", "status", "phase", "index", "weight", "prefix", "channel", "cache_control"}
    | {"timestamp", "time", "created", "created_at", "model", "usage", "finish_reason", "logprobs", "annotations"}
    | {"stop_reason", "stop_sequence", "stop_details", "container", "context_management", "diagnostics"}
    | {"reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks", "audio", "images"}
    | {"extra_content", "parsed", "input_transformations", "output_config"}
)
_FREE_FORM = ("metadata", "provider_specific_fields")
_CARRIERS = ("content", "tool_calls", "function_call", "refusal", "audio", "parts")
_CALL_KEYS = frozenset({"tool_calls", "invalid_tool_calls", "function_call"})
_NO_CALL = Gap("a result has no call", kinds=frozenset({"tool_call"}), where="earlier")


class Dialogue:
    """Takes one conversation's messages in order, and gives their events."""

    def __init__(self) -> None:
        self._pairing = Pairing()

    def events(self, message: object) -> Iterator[ChatEvent | Gap | Fault]:
        """Of a message that the caller built. For one from a log use `read_message`, which tells what it left."""
        return self.follow(read_message(message, 0).acts)

    def follow(self, acts: Iterable[Act]) -> Iterator[ChatEvent | Gap | Fault]:
        acts = list(acts)
        if len(acts) != 1 or (isinstance(acts[0], Text) and not acts[0].text):
            acts = list(_with_texts_joined(acts))
        self._pairing.start_message(any(isinstance(act, Text) and act.role == "user" for act in acts))
        for act in acts:
            if isinstance(act, Text):
                yield ChatEvent(act.agent, "message", {"role": act.role, "text": act.text})
            elif isinstance(act, Call):
                if fields := self._pairing.call(act):
                    yield ChatEvent(act.agent, "tool_call", fields)
            elif isinstance(act, Result):
                fields, has_call = self._pairing.result(act)
                yield from () if has_call else [_NO_CALL]
                yield ChatEvent("tool", "tool_result", fields)
            else:
                yield act


def _with_texts_joined(acts: Iterable[Act]) -> Iterator[Act]:
    run: list[Text] = []
    for act in [*acts, None]:
        if run and not (isinstance(act, Text) and act[:2] == run[0][:2]):
            if text := "\n".join(one.text for one in run if one.text):
                yield run[0]._replace(text=text)
            run = []
        if isinstance(act, Text):
            run.append(act)
        elif act is not None:
            yield act


def is_message(data: object) -> bool:
    if not isinstance(data, dict):
        return False
    has_own_shape = responses.is_item(data) or langchain.is_message(data)
    return has_own_shape or (bool(role_of(data)) and any(key in data for key in _CARRIERS))


def role_of(message: Mapping[str, Any]) -> str:
    """One of the APIs' roles, however it is cased or padded; any other as written; or nothing."""
    role = message.get("role")
    if not isinstance(role, str):
        return ""
    return folded if (folded := role.strip().lower()) in ROLES else role


def read_message(data: object, line: int, agent: str | None = None, harmless: Iterable[str] = ()) -> Turn:
    """`agent` is the assistant's name, if the message gives none. `harmless` are more keys that hold nothing."""
    if not isinstance(data, dict):
        return Turn(line, [Fault("not a JSON object")])
    # The commonest message by far has a role, a text and nothing else.
    role, text = data.get("role"), data.get("content")
    if len(data) == 2 and type(text) is str and role in _SPEAKERS and not langchain.is_summary(text):
        return Turn(line, [Text((agent if role == "assistant" else None) or role, role, text)])
    message = Fields(data, harmless)
    acts = message_acts(message, agent)
    # LangChain keeps a message's own fields under one of these keys.
    return Turn(line, acts, message.unread(), used=used_in(data.get("kwargs") or data.get("data") or data))


def message_acts(message: Fields, assistant: str | None = None) -> list[Act]:
    if responses.is_item(message.data):
        return responses.read_item(message, assistant or "assistant")
    if type_of(message.data) == "agent_message":
        return read_agent_message(message)
    if "parts" in message.data and "content" not in message.data:
        return gemini.read_content(message, assistant or "assistant")
    is_langchains = langchain.is_message(message.data)
    message, role = langchain.unwrap(message) if is_langchains else (message, "")
    if not (role := role or role_of(message.data)):
        message.skip_all()
        if (kind := type_of(message.data)) in ("", "message"):
            return [Fault('it has no "role"')]
        message.reject(kind)
        return []
    message.skip("role", *_BESIDE_MESSAGE, *(key for key in _FREE_FORM if not holds_call(message.data.get(key))))
    content = message.data.get("content")
    parts = content if isinstance(content, list) else [content]
    if role in ("tool", "function") and not any(map(_is_result, parts)):
        return [_result(message)]
    if not any(key in message.data for key in _CARRIERS):
        return [Fault('it has no "content"')]
    if role == "user" and langchain.is_written_by_middleware(message.data):
        role = "assistant"
    agent = name_from(message.take("name")) or (assistant if role == "assistant" else None) or role
    acts = read_content(message, "content", agent, role)
    acts += read_content(message, "refusal", agent, role)
    return _with_calls(acts, message, agent)


def read_agent_message(message: Fields) -> list[Act]:
    """What one agent of a team says to another, in the Responses API."""
    message.skip("type", "id", "recipient", "other_recipients", "trigger_turn", "encrypted_content")
    return read_content(message, "content", name_from(message.take("author")) or "system", "assistant")


def read_content(holder: Fields, key: str, agent: str, role: str) -> list[Act]:
    """The acts in a text, a part or a list of parts, in their order."""
    content = holder.take(key)
    acts: list[Act] = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            acts.append(Text(agent, role, part))
        elif type_of(part):
            acts += _read_part(holder.open(part, ["type"]), agent, role)
        elif part is not None:
            acts.append(Fault("its content cannot be read"))
    return acts


def _read_part(part: Fields, agent: str, role: str) -> list[Act]:
    kind = type_of(part.data)
    if kind in TEXT_PARTS:
        part.skip(*_BESIDE_TEXT)
        text = part.text("text", "refusal")
        return [Fault('a part has no "text"') if text is None else Text(agent, role, text)]
    if anthropic.is_block(kind):
        return [anthropic.read_block(part, agent)]
    if kind in langchain.BLOCKS:
        return [langchain.read_block(part, agent)]
    if responses.is_item(part.data):
        part.skip("index")
        return responses.read_item(part, agent)
    if kind == "non_standard":  # LangChain's cover for a provider's own block.
        part.skip("id", "index")
        return read_content(part, "value", agent, role)
    if kind in _SILENT_PARTS:
        pass_over(part)
    else:
        part.skip_all()
        part.reject(kind)
    return []


def _is_result(part: object) -> bool:
    return type_of(part).endswith(("tool_result", "_call_output"))


def _result(message: Fields) -> Result:
    message.skip("artifact")
    pass_over(message.object("additional_kwargs"))
    failed, status = message.flag("is_error", "isError"), message.data.get("status")
    if failed is None and status in ("error", "success"):
        failed = status == "error"
    has_content = "content" in message.data or "output" in message.data
    return Result(
        message.take("tool_call_id", "tool_use_id", "call_id"),
        message.take("content", "output") if has_content else UNREADABLE,
        failed,
        message.text("name", "tool_name"),
    )


def _with_calls(acts: list[Act], message: Fields, agent: str) -> list[Act]:
    """LangChain may keep one call in the content, in `tool_calls` and as the provider sent it. The second is run."""
    places = {name_from(act.id): place for place, act in enumerate(acts) if isinstance(act, Call)}
    places.pop(None, None)
    for call in _calls_in(message, agent):
        if (place := places.pop(name_from(call.id), None)) is None:
            acts.append(call)
        else:
            acts[place] = call
    as_sent = _calls_in(message.object("additional_kwargs", harmless=langchain.HARMLESS_KWARGS), agent)
    known = [act for act in acts if isinstance(act, Call)] if as_sent else []
    ids, names = {name_from(call.id) for call in known}, {name_from(call.name) for call in known}
    return acts + [one for one in as_sent if not (name_from(one.id) in ids if one.id else name_from(one.name) in names)]


def _calls_in(holder: Fields, agent: str) -> list[Call]:
    if _CALL_KEYS.isdisjoint(holder.data):
        return []
    calls = holder.objects("tool_calls") + holder.objects("invalid_tool_calls", ["error"])
    if (legacy := holder.object("function_call")).data:
        calls.append(legacy)
    return [read_call(call, agent) for call in calls]


def read_call(call: Fields, agent: str) -> Call:
    """An item of `tool_calls`, with its name and arguments under `function` or beside its id."""
    call.skip(*_BESIDE_CALL)
    call_id = call.take("id", "call_id")
    inner = call.object("function", "custom", harmless=["index", "parsed_arguments"])
    function = inner if inner.data else call
    name, args = function.take("name"), function.take("arguments", "input", "args")
    if type_of(call.data) == "custom":  # Such a tool takes free text.
        args = {"input": args}
    return Call(agent, name, call_id, UNREADABLE if args is None and call.unread() else args)
