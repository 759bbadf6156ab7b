"""What one span says: in the GenAI conventions, OpenInference, or the attributes of Google ADK and Traceloop.

Anyone may put any attribute on a span, and most spans are no agent's act. So an attribute that is not known here is
passed over, unless it looks as if it held one.
"""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.evidence.values import as_text
from teamwatch.readers.fields import Fields
from teamwatch.readers.otlp.content import arguments, cleaned, name_from, parsed
from teamwatch.readers.otlp.messages import Message, NotCaptured, calls_in, read_instructions, read_messages
from teamwatch.readers.otlp.span import LAST, NUMBER, PART, UNKNOWN, VOUCHED, Call, Result, Span, Text, Written
from teamwatch.readers.usage import counted

_TOOL, _MODEL, _AGENT, _OTHER = "tool", "model", "agent", "other"
_SORTS: dict[str, dict[str, str]] = {
    "gen_ai.operation.name": {"execute_tool": _TOOL, "invoke_agent": _AGENT}
    | dict.fromkeys(["chat", "text_completion", "generate_content"], _MODEL)
    | dict.fromkeys(["embeddings", "retrieval", "vector_db_retrieve", "create_agent", "invoke_workflow"], _OTHER)
    | dict.fromkeys(["execute_task", "agent_handoff", "guardrail_check", "plan", "unknown"], _OTHER),
    "openinference.span.kind": {"tool": _TOOL, "llm": _MODEL, "agent": _AGENT}
    | dict.fromkeys(["chain", "retriever", "embedding", "reranker", "guardrail", "evaluator", "prompt"], _OTHER)
    | {"unknown": _OTHER},
    "traceloop.span.kind": {"tool": _TOOL, "agent": _AGENT}
    | dict.fromkeys(["workflow", "task", "session", "server", "handoff", "unknown"], _OTHER),
    "llm.request.type": {"chat": _MODEL, "completion": _MODEL}
    | dict.fromkeys(["embedding", "rerank", "unknown"], _OTHER),
}
"""For each attribute that says what a span is, its values."""
_OF_MODELS = ("gen_ai.request.model", "gen_ai.output.messages", "gen_ai.completion.", "llm.output_messages.")
_MODEL_NAMES = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
)
_OUTPUTS = ("output.value", "traceloop.entity.output", "gen_ai.task.output", "pydantic_ai.all_messages")
_NO_ACT_OF_ITS_OWN = re.compile(
    r"(input\.value|metadata|final_result|model_request_parameters|tool_arguments|tool_response)$"
    r"|(logfire|traceloop\.(association|prompt)|gen_ai\.(request|usage)|llm\.(tools|request|prompt_template))\."
    r"|(traceloop\.entity|gen_ai\.task)\.input$|llm\.(invocation_parameters|function_call)$"
    r"|gcp\.vertex\.agent\.(data|llm_request)$|gen_ai\.(input\.messages|prompt\.)|llm\.input_messages\."
    r"|.*(finish_reasons?|definitions|description|schema|tool\.parameters)$"
)
"""Settings, and copies of what earlier spans said."""
_NAME_OF_ACT = re.compile(r"(^|[._])(tool|tool_?calls?|function_?call|prompt|completion|messages)([._]|$)", re.I)
_SIGN_OF_CALL = re.compile(
    r"""(tool[_-]?(calls?|use)|function_?call|[a-z]_call)\\?["']\s*+(:\s*+(\[\s*+)?\{|[,}])"""
    r"""|["'](arguments|execute_tool|gen_ai\.tool\.name|tool\.name)\\?["']""",
    re.IGNORECASE,
)
# opentelemetry-instrumentation-openai-agents-v2 gives every agent's spans this name, and prints a message with calls.
_PLACEHOLDER_AGENT, _PRINTED_MESSAGE = "OpenAI Agent", "{'content': "
_ADK_ARGUMENTS, _ADK_RESPONSE = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"
_ADK_SUMMARY = "(merged tools)"
_INSTRUCTING = ("system", "developer")


def span_from(written: Written) -> Span:
    """A ValueError says that its ids, times or number cannot be right."""
    data, resource = written.attributes, written.resource
    span = Span(
        written.trace,
        written.id,
        written.parent if written.parent.strip("0") else "",
        written.start,
        written.end,
        name_from(resource.get("service.name")) or "assistant",
        has_remote_parent=written.has_remote_parent,
        is_vouched=str(resource.get(VOUCHED)).lower() == "true",
        part=name_from(data.get(PART)),
        number=int(data.get(NUMBER, 0)),
        is_last=data.get(LAST) is True,
    )
    is_timed = 0 < span.start <= span.end < LATEST_SECOND * 10**9
    if not (is_timed and span.trace.strip("0") and span.id.strip("0") and 0 <= span.number < 2**63):
        raise ValueError
    attributes = Fields(data)
    is_known = _describe(span, written, attributes)
    attributes.skip(*(key for key, value in data.items() if not _may_hold_act(key, value, is_known)))
    events = [
        name_from(name) or "events"
        for name, held in written.events
        if name != "exception" and any(_may_hold_act(key, value, is_known) for key, value in held.items())
    ]
    names = [*written.unread, *attributes.unread(), *events]
    names += ["status"] * (span.ran is not None and written.status not in ("OK", "ERROR", "UNSET"))
    span.unread = list(dict.fromkeys(name_from(name) or "attributes" for name in names))
    return span


def _may_hold_act(key: str, value: object, is_of_known_span: bool) -> bool:
    if not isinstance(value, str | list | dict) or _NO_ACT_OF_ITS_OWN.match(key):
        return False
    return bool((not is_of_known_span and _NAME_OF_ACT.search(key)) or _SIGN_OF_CALL.search(str(value)))


def _describe(span: Span, written: Written, attributes: Fields) -> bool:
    """Fills in the span's agent and acts. Returns whether it is of a known sort."""
    data, title = written.attributes, name_from(written.title)
    metadata = parsed(data.get("metadata"))
    named = attributes.take("gen_ai.agent.name", "agent.name")
    span.agent = name_from(named or (metadata.get("lc_agent_name") if isinstance(metadata, dict) else None))
    span.agent = "" if span.agent == _PLACEHOLDER_AGENT else span.agent
    has_failed = written.status == "ERROR" or "error.type" in data
    failure = (as_text(written.status_message) or "error") if has_failed else ""
    span.is_mcp = data.get("mcp.method.name") == "tools/call" or title.startswith("tools/call")
    sort = _TOOL if span.is_mcp else _sort_of(attributes, title)
    if sort == _TOOL:
        _describe_tool(span, attributes, title, failure, written.status == "OK")
    elif sort == _MODEL:
        _describe_model(span, attributes, failure)
    elif sort == _AGENT:
        _describe_agent(span, attributes, title)
    if sort != _TOOL:
        _take_reported(span, attributes)
    if written.has_dropped_attributes and (sort == _MODEL or (not sort and any(map(_is_of_model, data)))):
        # Nothing tells which they were.
        span.is_model = span.lacks_input = span.lacks_output = True
    return bool(sort)


def _sort_of(attributes: Fields, title: str) -> str:
    data, sorts = attributes.data, set()
    for key, known in _SORTS.items():
        if (value := attributes.take(key)) is not None:
            if (sort := known.get(str(value).lower())) is None:
                attributes.reject(name_from(value) or key)
            sorts.add(sort or _OTHER)
    if sorts:
        return min(sorts, key=(_AGENT, _TOOL, _MODEL, _OTHER).index)
    if "gen_ai.tool.name" in data or "tool.name" in data or title.startswith("execute_tool "):
        return _TOOL
    if title.startswith("invoke_agent "):
        return _AGENT
    if any(key.startswith(_OF_MODELS) for key in data):
        return _MODEL
    return _OTHER if "mcp.method.name" in data else ""


def _is_of_model(key: str) -> bool:
    return key.startswith(("llm.", "gen_ai."))


def _describe_tool(span: Span, attributes: Fields, title: str, failure: str, is_ok: bool) -> None:
    data = attributes.data
    name = attributes.take("gen_ai.tool.name", "tool.name", "mcp.tool.name", "traceloop.entity.name")
    inputs = "gen_ai.tool.call.arguments", _ADK_ARGUMENTS, "input.value", "traceloop.entity.input", "tool_arguments"
    outputs = "gen_ai.tool.call.result", _ADK_RESPONSE, "output.value", "traceloop.entity.output", "tool_response"
    args, output = parsed(attributes.take(*inputs)), attributes.take(*outputs)
    attributes.skip(*inputs, *outputs, *_OUTPUTS)
    # A handoff has neither the tool's name nor its arguments, and the model's output has the call.
    if name == _ADK_SUMMARY or (not name and title.startswith("handoff")):
        return
    call_id = cleaned(attributes.take("gen_ai.tool.call.id", "tool_call.id", "tool.id"))
    if data.get(_ADK_ARGUMENTS) == data.get(_ADK_RESPONSE, "{}") == "{}":  # ADK was told to capture nothing.
        args = output = None
    if "traceloop.span.kind" in data:
        span.is_mcp |= isinstance(args, dict) and args.keys() == {"tool_name", "arguments"}
        args, output = _traceloop_arguments(args), _traceloop_output(output)
    match parsed(output):
        case {"type": "tool", "data": message} | {"type": "constructor", "kwargs": message} if _is_langchains(message):
            output, call_id, status = message["content"], message["tool_call_id"], message.get("status")
            failure, is_ok = failure or "error" * (status == "error"), is_ok or status == "success"
        case {"isError": True} | {"is_error": True}:  # An MCP server answers a failure like any other result.
            failure = failure or "error"
    name = name or (title.rpartition("tools/call")[2].removesuffix(".mcp") if span.is_mcp else title)
    span.ran = Call(cleaned(name) or UNKNOWN, as_text(call_id) or None, arguments(args))
    if isinstance(span.ran.name, str):
        span.ran.name = span.ran.name.removeprefix("execute_tool ").strip() or UNKNOWN
    content = cleaned((failure or UNKNOWN) if output is None else output)
    span.results = [Result(span.ran.id, content, bool(failure), is_ok and not failure)]


def _is_langchains(message: object) -> bool:
    return isinstance(message, Mapping) and {"content", "tool_call_id"} <= message.keys()


def _traceloop_arguments(args: Any) -> Any:
    """Its decorator, and its instrumentations of LangChain and MCP, each wrap them."""
    match args:
        case {"args": positional, "kwargs": named}:
            return None if positional else named  # The names of positional ones are not recorded.
        case {"input_str": _}:
            return args.get("inputs")
        case {"tool_name": _, "arguments": named}:
            return named
        case {"args": _} | {"kwargs": _} | {"inputs": _}:
            return None
    return args


def _traceloop_output(output: Any) -> Any:
    match parsed(output):
        case {"output": inner, "kwargs": _} | (str() as inner):
            return inner
    return output


def _describe_model(span: Span, attributes: Fields, failure: str) -> None:
    span.is_model, span.has_failed = True, bool(failure)
    _take_usage(span, attributes.data)
    try:
        _take_input(span, read_instructions(attributes) + read_messages(attributes, "input"))
    except NotCaptured:
        span.lacks_input = True
    try:
        _take_output(span, read_messages(attributes, "output"))
    except NotCaptured:
        span.lacks_output = not failure


def _take_usage(span: Span, data: Mapping[str, Any]) -> None:
    span.model = name_from(next((data[key] for key in _MODEL_NAMES if data.get(key)), None))
    counts = (next((data[key] for key in keys if key in data), None) for keys in _TOKENS)
    span.tokens = list(counted(*counts) or ())


def _describe_agent(span: Span, attributes: Fields, title: str) -> None:
    """Its messages count only where no model's span shows them, so it is no loss if they are not captured."""
    span.is_agent = True
    named = attributes.take("gen_ai.agent.id", "traceloop.entity.name")
    span.agent = span.agent or name_from(named or title.removeprefix("invoke_agent "))
    for side, take in (("input", _take_input), ("output", _take_output)):
        try:
            take(span, read_messages(attributes, side))
        except NotCaptured:
            continue
    span.reported, span.asked = span.asked, []
    span.results = [result for result in span.results if result.is_output]


def _take_reported(span: Span, attributes: Fields) -> None:
    key = next((key for key in _OUTPUTS if key in attributes.data), "")
    attributes.skip(*_OUTPUTS)
    if key and not span.reported and _SIGN_OF_CALL.search(str(attributes.data[key])):
        span.reported = list(calls_in(parsed(attributes.data[key])))
        span.reported_in = "" if span.is_agent else key
        for index, call in enumerate(reversed(span.reported)):
            call.followers = index + len(span.said)


def _take_output(span: Span, messages: list[Message]) -> None:
    parts = [part for message in messages for part in message.parts]
    is_garbled = False
    for index, part in enumerate(parts, 1):
        part.followers = len(parts) - index
        if isinstance(part, Call):
            span.asked.append(part)
        elif isinstance(part, Result):
            span.results.append(replace(part, is_output=True))
        elif str(part.text).startswith(_PRINTED_MESSAGE):
            is_garbled = True
        else:
            span.said.append(replace(part, role="assistant", name=""))
    if is_garbled:
        span.asked = []
        raise NotCaptured


def _take_input(span: Span, history: list[Message]) -> None:
    """Beside the instructions, only what follows the model's last turn is new."""
    last_turn = max((index for index, message in enumerate(history) if message.role == "assistant"), default=-1)
    so_far = sha256()
    for index, message in enumerate(history):
        digest = sha256() if message.role in _INSTRUCTING else so_far
        digest.update(_fingerprint(message))
        if index > last_turn or message.role in _INSTRUCTING:
            key = digest.hexdigest()[:32]
            for place, text in enumerate(part for part in message.parts if isinstance(part, Text)):
                span.heard.append(replace(text, key=f"{key}{place or ''}"))
            for place, result in enumerate(part for part in message.parts if isinstance(part, Result)):
                span.results.append(replace(result, key=f"{key}/{place}"))


def _fingerprint(message: Message) -> bytes:
    """The service stores its digests to know a message that it has told, so this spelling must not change."""
    text = next((part.text for part in message.parts if isinstance(part, Text)), "")
    calls = (f"Call(name={c.name!a}, id={c.id!a}, args={c.args!a})" for c in message.parts if isinstance(c, Call))
    results = (
        f"Result(id={r.id!a}, content={r.content!a}, failed=False)" for r in message.parts if isinstance(r, Result)
    )
    return (
        f"_Message(role={message.role!a}, name={message.name!a}, text={text!a}, "
        f"calls=[{', '.join(calls)}], results=[{', '.join(results)}])"
    ).encode()
