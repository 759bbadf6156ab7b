"""A call and its result as the fields of events. The reader of transcripts makes them, so one policy serves both."""

from typing import Any, NamedTuple

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.integrations.arguments import as_text
from teamwatch.readers.chat import transcript
from teamwatch.readers.chat.pairing import Pairing


class Result(NamedTuple):
    content: object
    """Text, or a list of parts in the shape of any model API."""
    failed: bool = False
    """By the framework's own signal. Without one, the content may still say that it is an error."""
    structured: object = None
    """MCP's `structuredContent`."""
    is_cut_short: bool = False
    """It timed out, was cancelled or gave no answer, so its failure is not definite: it may have taken effect."""


def failure(error: BaseException) -> Result:
    text = f"Error: {type(error).__name__}: {error}".removesuffix(": ")
    return Result(text, failed=True, is_cut_short=cuts_short(error))


def no_answer(cause: str) -> Result:
    """For a call of which it is not known how it ended."""
    return Result(f"Error: {cause}", failed=True, is_cut_short=True)


def cuts_short(error: BaseException) -> bool:
    """Whether it, or what it wraps, is a timeout, a cancellation or an exit. Libraries have timeouts of their own."""
    waiting, seen = [error], set()
    while waiting:
        seen.add(id(error := waiting.pop()))
        if not isinstance(error, Exception) or any(map(_is_timeout, type(error).__mro__)):
            return True
        within = [error.__cause__, error.__context__, *(error.exceptions if isinstance(error, ExceptionGroup) else ())]
        waiting += [inner for inner in within if inner is not None and id(inner) not in seen]
    return False


def _is_timeout(class_: type) -> bool:
    return "Timeout" in class_.__name__ or "Cancel" in class_.__name__


def call_fields(name: object, args: object) -> dict[str, Any]:
    return for_guard(Pairing().call(transcript.Call("", name, None, args)) or {})


def result_fields(result: Result) -> dict[str, Any]:
    """A result's fields, other than those that it takes from its call."""
    fields = _read(result.content, result)
    if result.structured is not None:
        fields = _joined(fields, _read(as_text(result.structured), result))
    return for_guard(fields)


def for_guard(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: {UNREADABLE_KEY: ""} if value is UNREADABLE else value for name, value in fields.items()}


def _read(content: object, of: Result) -> dict[str, Any]:
    fields, _ = Pairing().result(transcript.Result(None, content, of.failed or None, is_cut_short=of.is_cut_short))
    return {name: fields[name] for name in ("text", "result", "error", "definite") if name in fields}


def _joined(shown: dict[str, Any], structured: dict[str, Any]) -> dict[str, Any]:
    """A client may give its model either part, so a rule sees both."""
    text, said, data = shown["text"], shown.get("result"), structured.get("result")
    # Servers wrap what is no object in {"result": …}, and repeat it as the text.
    wraps_text = data == {"result": text} or (said is not None and data == {"result": said})
    if said is not None and (wraps_text or data == said):
        return shown
    if not wraps_text and text is not UNREADABLE:
        text = f"{text}\n{structured['text']}" if text else structured["text"]
    joined = {"text": text, "result": _merged(said, data), "error": structured["error"] or shown["error"]}
    definite = [part["definite"] is True for part in (shown, structured) if "definite" in part]
    return joined | {"definite": all(definite)} if definite else joined


def _merged(said: object, data: object) -> object:
    """A value on which the two parts disagree is unknown."""
    if not (isinstance(said, dict) and isinstance(data, dict)):
        return data
    merged = said | data
    for name in said.keys() & data.keys():
        if isinstance(said[name], dict) and isinstance(data[name], dict):
            merged[name] = _merged(said[name], data[name])
        elif said[name] != data[name]:
            merged[name] = {UNREADABLE_KEY: ""}
    return merged
