"""The object around a conversation: a request to a model API, its response, or both in a log's own wrapper."""

from dataclasses import dataclass, field
from typing import Any

from teamwatch.readers.chat import gemini
from teamwatch.readers.chat.messages import is_message, read_content, read_message
from teamwatch.readers.chat.transcript import Gap, Turn, name_from
from teamwatch.readers.fields import Fields, pass_over, skip_numbers
from teamwatch.readers.keys import bare
from teamwatch.readers.usage import used_in

_MESSAGES = ("messages", "contents", "input")
_REQUESTS = ("request", "request_body", "body", "params")
_RESPONSES = ("response", "response_body", "result")
_SYSTEM = ("system", "instructions")
# In the form that `bare` gives, since Gemini spells each key in two ways.
_HARMLESS = frozenset(
    bare(key)
    for keys in (
        # A log's own labels.
        "id custom_id key name title tags metadata labels timestamp time created created_at completed_at create_time",
        "updated_at start_time end_time processed_time session_id conversation_id thread_id request_id user_id",
        "run_id trace_id task_id method url endpoint headers provider client_metadata",
        # Settings.
        "model tools functions function_call tool_choice tool_config stop stop_sequences response_format text user",
        "reasoning reasoning_effort thinking verbosity modalities audio image prediction logit_bias stream_options",
        "service_tier include truncation safety_identifier prompt_cache_key prompt_cache_options moderation betas",
        "prompt_cache_retention web_search_options context_management background_options access_programs container",
        "storage_routing mcp_servers output_config output_format cache_control inference_geo anthropic_version speed",
        "generation_config safety_settings billing_policy compaction fallbacks user_profile_id workspace_id",
        # What a response says of itself.
        "object type status usage usage_metadata tool_usage billing system_fingerprint error incomplete_details",
        "output_text prompt_cache_diagnostics input_transformations prompt_filter_results content_filters",
        "model_version response_id prompt_feedback sdk_http_response parsed diagnostics model_status",
    )
    for key in keys.split()
)
_BESIDE_CHOICE = ("index", "finish_reason", "native_finish_reason", "stop_reason", "logprobs", "content_filter_results")
_BESIDE_CANDIDATE = frozenset(
    bare(key)
    for key in (
        *("index", "finish_reason", "finish_message", "safety_ratings", "citation_metadata", "token_count"),
        *("avg_logprobs", "logprobs_result"),
    )
)
# What these name is kept by the provider, and comes before the messages.
_KEPT_ELSEWHERE = ("conversation", "cachedContent", "cached_content")


@dataclass
class Exchange:
    request: list[Turn] | None = None
    response: list[Turn] | None = None
    unread: list[str] = field(default_factory=list)
    response_id: str | None = None
    previous_id: str | None = None
    """Of the response that this request goes on from."""
    model: object = None


def is_body(data: object, depth: int = 3) -> bool:
    if not isinstance(data, dict):
        return False
    for key in (*_MESSAGES, "output"):
        if isinstance(items := data.get(key), list) and any(is_message(item) or _has_parts(item) for item in items):
            return True
    if _is_response(data) or ("model" in data and isinstance(data.get("input"), str)):
        return True
    return depth > 0 and any(is_body(data.get(key), depth - 1) for key in (*_REQUESTS, *_RESPONSES, "message"))


def _has_parts(item: object) -> bool:
    return isinstance(item, dict) and "parts" in item


def _is_response(data: dict[str, Any]) -> bool:
    for key, inner in (("choices", "message"), ("candidates", "content")):
        if isinstance(options := data.get(key), list) and any(isinstance(o, dict) and inner in o for o in options):
            return True
    return data.get("object") == "response" or (data.get("type") == "message" and "stop_reason" in data)


def read_body(data: dict[str, Any], line: int) -> Exchange:
    exchange, body = Exchange(), Fields(data)
    _read(body, line, exchange)
    exchange.unread = body.unread()
    return exchange


def _read(body: Fields, line: int, exchange: Exchange) -> None:
    data = body.data
    if "role" in data and "content" in data and not any(key in data for key in _MESSAGES):
        body.skip_all()
        exchange.response = [*(exchange.response or []), read_message(data, line)]
        return
    skip_numbers(body)
    exchange.model = data.get("model") or exchange.model
    body.skip(*(key for key in data if bare(key) in _HARMLESS))
    _read_request(body, line, exchange)
    _read_response(body, line, exchange)
    for key in (*_REQUESTS, *_RESPONSES, "message"):
        if (inner := body.object(key)).data:
            _read(inner, line, exchange)


def _read_request(body: Fields, line: int, exchange: Exchange) -> None:
    exchange.previous_id = name_from(body.take("previous_response_id")) or exchange.previous_id
    key = next((key for key in _MESSAGES if isinstance(body.data.get(key), list)), None)
    key = key or next((key for key in _MESSAGES[1:] if isinstance(body.data.get(key), str)), None)
    if key is None or exchange.request is not None:
        if exchange.request is not None or _is_response(dict(body.data)):  # A response repeats these.
            body.skip("instructions", *_KEPT_ELSEWHERE)
        return
    kept = [name for name in _KEPT_ELSEWHERE if body.take(name)]
    acts = [act for name in _SYSTEM for act in read_content(body, name, "system", "system")]
    for holder in (body, config := body.object("config")):
        for name in ("systemInstruction", "system_instruction"):
            if isinstance(holder.data.get(name), dict) and "parts" in holder.data[name]:
                acts += gemini.read_parts(holder.object(name, harmless=["role"]), "parts", "system", "system")
            else:
                acts += gemini.read_parts(holder, name, "system", "system")
    pass_over(config)
    gaps = [Gap(f'the messages that "{name}" names are not in the log', name) for name in kept]
    messages = body.take(key)
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    exchange.request = [Turn(line, [*acts, *gaps], is_numbered=False), *(read_message(one, line) for one in messages)]


def _read_response(body: Fields, line: int, exchange: Exchange) -> None:
    turns = []
    if isinstance(body.data.get("output"), list):
        turns += [read_message(item, line) for item in body.take("output")]
        exchange.response_id = name_from(body.data.get("id"))
    for key in ("choices", "candidates"):
        options = body.objects(key)
        if len(options) > 1:  # The log does not say which of them was acted on.
            body.reject(key)
        for option in options[1:]:
            option.skip_all()
        for option in options[:1]:
            option.skip(*_BESIDE_CHOICE, *(name for name in option.data if bare(name) in _BESIDE_CANDIDATE))
            if key == "candidates":
                turns.append(Turn(line, gemini.read_candidate(option)))
            else:
                turns.append(read_message(option.take("message"), line))
    if turns:
        used = used_in(body.data, exchange.model)
        exchange.response = [*(exchange.response or []), *(turn._replace(used=used or turn.used) for turn in turns)]
