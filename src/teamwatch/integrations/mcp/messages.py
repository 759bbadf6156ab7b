"""JSON-RPC lines, read so strictly that no server can find a tool call in one where the proxy found none."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

Message = dict[str, Any]
PARSE_ERROR = -32700
_DECIDING_KEYS = ("method", "params", "name", "arguments")


def from_client(line: bytes) -> tuple[list[tuple[Message, bytes]], bool]:
    """Each message with its own text, and whether they came as a batch. A ValueError says what is wrong."""
    try:
        is_batch = line.lstrip().startswith(b"[")
        texts = list(map(bytes, msgspec.json.decode(line, type=list[msgspec.Raw]))) if is_batch else [line]
        return [(_message(text), text) for text in texts], is_batch
    except (msgspec.MsgspecError, RecursionError, ArithmeticError):
        raise ValueError("not valid JSON") from None


def _message(text: bytes) -> Message:
    message = json.loads(text.decode(), parse_float=Decimal, object_pairs_hook=_without_repeats)
    if not isinstance(message, dict) or not isinstance(message.get("method", ""), str):
        raise ValueError("not a JSON-RPC message")
    params = message.get("params", {}) if message.get("method") == "tools/call" else {}
    if not isinstance(params, dict):
        raise ValueError("the params of a tool call are an object")
    # Go's decoder matches keys without regard to case.
    if any(key.casefold() in _DECIDING_KEYS and key not in _DECIDING_KEYS for key in (*message, *params)):
        raise ValueError("a key is in the wrong case")
    return message


def _without_repeats(pairs: list[tuple[str, Any]]) -> Message:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


def from_server(line: bytes) -> tuple[list[Any], bool]:
    """What is not JSON holds no message."""
    try:
        value = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return [], False
    return (value, True) if isinstance(value, list) else ([value], False)


def encoded(value: object) -> bytes:
    return json.dumps(value, default=float).encode()


def encoded_exactly(message: Message) -> bytes:
    """For a client's message, whose numbers the server must get as they were judged."""
    try:
        return msgspec.json.Encoder(decimal_format="number").encode(message)
    except UnicodeEncodeError:  # Half of a surrogate pair.
        return encoded(message)


def id_of(message: Message) -> bytes:
    """Clients take "1" and 1.0 for the answer to their request 1, so the proxy must too."""
    written: Any = message.get("id")
    with suppress(TypeError, ValueError, ArithmeticError):
        return encoded(int(written) if isinstance(written, str) or written == int(written) else written)
    return encoded(written)


def object_at(value: object, key: str) -> Message:
    return found if isinstance(value, dict) and isinstance(found := value.get(key), dict) else {}


def tool_error(request: Message, text: str) -> Message:
    """As a result, since a client shows its model those and need not show it a protocol's errors."""
    result = {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def parse_error(cause: str) -> Message:
    return {"jsonrpc": "2.0", "id": None, "error": {"code": PARSE_ERROR, "message": f"teamwatch: {cause}"}}
