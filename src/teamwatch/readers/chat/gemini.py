"""Gemini's `contents`. The REST API writes its keys in camel case, and the Python SDK with underscores."""

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat.transcript import Act, Call, Result, Text
from teamwatch.readers.fields import Fields, pass_over

_HARMLESS = (
    *("inlineData", "inline_data", "fileData", "file_data", "videoMetadata", "video_metadata"),
    *("thoughtSignature", "thought_signature", "mediaResolution", "media_resolution", "partMetadata", "part_metadata"),
)
_BESIDE_RESPONSE = ("parts", "scheduling", "willContinue", "will_continue")
_CODE_TOOL = "code_execution"


def read_content(content: Fields, assistant: str, default_role: str = "user") -> list[Act]:
    role = content.text("role") or default_role
    role = "assistant" if role == "model" else role
    return read_parts(content, "parts", assistant if role == "assistant" else role, role)


def read_candidate(candidate: Fields) -> list[Act]:
    """The searches and fetches that the server made show only in what is said about the answer."""
    acts: list[Act] = []
    grounding = candidate.object("groundingMetadata", "grounding_metadata")
    if queries := grounding.take("webSearchQueries", "web_search_queries"):
        sources = grounding.take("groundingChunks", "grounding_chunks")
        acts += [Call("assistant", "google_search", None, {"queries": queries}), Result(None, sources, False)]
        pass_over(grounding)
    fetched = candidate.object("urlContextMetadata", "url_context_metadata")
    for page in fetched.objects("urlMetadata") + fetched.objects("url_metadata"):
        status = page.text("urlRetrievalStatus", "url_retrieval_status")
        call = Call("assistant", "url_context", None, {"url": page.take("retrievedUrl", "retrieved_url")})
        acts += [call, Result(None, status, not status.endswith("SUCCESS") if status else UNREADABLE)]
    answer = read_content(candidate.object("content"), "assistant", "model")
    shows_server_calls = any(isinstance(act, Result) and act.name != _CODE_TOOL for act in answer)
    return answer if shows_server_calls else acts + answer


def read_parts(holder: Fields, key: str, agent: str, role: str) -> list[Act]:
    parts = holder.take(key)
    acts: list[Act] = []
    for part in parts if isinstance(parts, list) else [parts]:
        if isinstance(part, str):
            acts.append(Text(agent, role, part))
        elif isinstance(part, dict):
            acts += _read_part(holder.open(part, _HARMLESS), agent, role)
        elif part is not None:
            holder.reject(key)
    return acts


def _read_part(part: Fields, agent: str, role: str) -> list[Act]:
    text, is_thought = part.text("text"), part.flag("thought")
    acts: list[Act] = [Text(agent, role, text)] if text and not is_thought else []
    if (call := part.object("functionCall", "function_call")).data:
        acts.append(_call(call, call.take("name"), agent))
    if (call := part.object("toolCall", "tool_call")).data:  # A tool that the server ran.
        acts.append(_call(call, call.take("toolType", "tool_type"), agent))
    if (code := part.object("executableCode", "executable_code")).data:
        args = {"code": code.take("code"), "language": code.take("language")}
        acts.append(Call(agent, _CODE_TOOL, code.take("id"), args))
    if (answer := part.object("functionResponse", "function_response", harmless=_BESIDE_RESPONSE)).data:
        acts.append(_result(answer, answer.take("name")))
    if (answer := part.object("toolResponse", "tool_response")).data:
        acts.append(_result(answer, answer.take("toolType", "tool_type")))
    if (ran := part.object("codeExecutionResult", "code_execution_result")).data:
        failed = outcome != "OUTCOME_OK" if (outcome := ran.text("outcome")) else UNREADABLE
        acts.append(Result(ran.take("id"), ran.take("output"), failed, _CODE_TOOL))
    return acts


def _call(call: Fields, name: object, agent: str) -> Call:
    call_id, args = call.take("id"), call.take("args")
    return Call(agent, name, call_id, UNREADABLE if args is None and call.unread() else args)


def _result(answer: Fields, name: object) -> Result:
    """By the API's convention a response is `{"output": ...}` or `{"error": ...}`, or else all of it is the output."""
    response = answer.take("response")
    if not isinstance(response, dict):
        return Result(answer.take("id"), UNREADABLE if response is None else response, None, name)
    if response.keys() == {"output"}:
        return Result(answer.take("id"), response["output"], False, name)
    return Result(answer.take("id"), response, bool(response.get("error") or response.get("isError")), name)
