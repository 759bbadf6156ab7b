"""The fields of calls and results, and which call each result belongs to."""

import json
import re
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import decode_json
from teamwatch.readers.chat.transcript import Call, Result, name_from

TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_IMAGE_PARTS = ("image", "image_url", "input_image")
_MAY_BE_JSON = re.compile(r'\s*+([\[{"\d-]|true|false)')
_STARTS_AS_JSON = re.compile(r'\s*+(\{\s*+"|\[\s*+[\[{"])')
_SAYS_ERROR = re.compile(r"\s*+error\b", re.IGNORECASE)
_SAYS_CUT_SHORT = re.compile(r"time[sd]?[ _-]?out|deadline[ _-]?exceeded|cancell?ed|interrupt|abort", re.IGNORECASE)


@dataclass
class _OpenCall:
    fields: dict[str, Any]
    is_answered: bool = False


class _Waiting:
    """Calls in groups. The latest group is answered first, and each group in its own order."""

    def __init__(self) -> None:
        self._groups: list[tuple[int, deque[_OpenCall]]] = []

    def add(self, group: int, call: _OpenCall) -> None:
        if not self._groups or self._groups[-1][0] != group:
            self._groups.append((group, deque()))
        self._groups[-1][1].append(call)

    def next(self) -> _OpenCall | None:
        while self._groups:
            calls = self._groups[-1][1]
            while calls and calls[0].is_answered:
                calls.popleft()
            if calls:
                return calls[0]
            self._groups.pop()
        return None


class Pairing:
    """Takes one conversation's calls and results in order.

    Real conversations use an id again, so a result belongs to the latest message with an unanswered call of its id.
    One with no id belongs to the first unanswered call of the latest round: the calls with no result between them.
    """

    def __init__(self) -> None:
        self._waiting: defaultdict[tuple[str, str | None], _Waiting] = defaultdict(_Waiting)
        self._message = self._round = 0

    def start_message(self, is_users: bool = False) -> None:
        """Once the user has spoken, the calls before are no longer the first in line."""
        self._message += 1
        self._round += is_users

    def call(self, call: Call) -> dict[str, Any] | None:
        """None if it only restates a call."""
        call_id, name = name_from(call.id), name_from(call.name)
        if call.is_restated and self._next("id", call_id):
            return None
        fields = _present(name=call.name if name else UNREADABLE, id=call.id, args=arguments(call.args))
        waiting = _OpenCall(fields)
        if call_id:
            self._waiting["id", call_id].add(self._message, waiting)
        for queue in ("any",) if call_id else ("any", "no id"):
            for key in {name, None}:
                self._waiting[queue, key].add(self._round, waiting)
        return fields

    def result(self, result: Result) -> tuple[dict[str, Any], bool]:
        """Its fields, and whether its call was found."""
        call_id, name = name_from(result.id), name_from(result.name)
        found = (self._next("id", call_id) or self._next("no id", name)) if call_id else self._next("any", name)
        self._round += 1
        if found:
            found.is_answered = True
        call = found.fields if found else {"name": UNREADABLE, "args": UNREADABLE}
        text = result_text(result.content)
        parsed = UNREADABLE if text is None else parse(text)
        failed = result.failed
        if failed is None:
            failed = UNREADABLE if text is None else _says_error(text, parsed)
        fields = _present(
            name=result.name if name else call["name"],
            id=result.id,
            text=UNREADABLE if text is None else text,
            result=parsed,
            args=call.get("args"),
            error=failed,
            definite=_is_definite(text, result.is_cut_short) if failed is True else None,
        )
        return fields, found is not None

    def _next(self, queue: str, key: str | None) -> _OpenCall | None:
        waiting = self._waiting.get((queue, key))
        return waiting.next() if waiting else None


def arguments(written: object) -> object:
    if written is None or written == "":
        return {}
    if not isinstance(written, str):
        return written
    try:
        args = decode_json(written)
    except ValueError:
        return UNREADABLE
    # Text inside text may well be arguments that were encoded twice, so they cannot be called absent.
    return UNREADABLE if isinstance(args, str) else args


def type_of(part: object) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    return kind if isinstance(kind, str) else ""


def result_text(content: Any) -> str | None:
    """A tool that returned data instead of text is read as that data's JSON. None: it cannot be read."""
    if content is None:
        return ""
    if content is UNREADABLE or (isinstance(content, list) and any(map(_is_damaged_text, content))):
        return None
    texts = []
    for part in content if isinstance(content, list) and all(map(type_of, content)) else [content]:
        text = part.get("text", part.get("refusal")) if type_of(part) in TEXT_PARTS else part
        if isinstance(text, str):
            texts.append(text)
        elif type_of(part) not in _IMAGE_PARTS:
            texts.append(json.dumps(part, ensure_ascii=False, default=float))
    return "\n".join(texts)


def _is_damaged_text(part: Any) -> bool:
    """A text part that lacks its text or its type would pass for data, in which every `result` field is absent."""
    if kind := type_of(part):
        return kind in TEXT_PARTS and not isinstance(part.get("text", part.get("refusal")), str)
    return isinstance(part, dict) and "text" in part and any(part[key] in TEXT_PARTS for key in part.keys() - {"text"})


def parse(text: str) -> object:
    """The data in a result's text. None if it is mere words."""
    if not _MAY_BE_JSON.match(text):
        return None
    try:
        return decode_json(text)
    except ValueError:
        # JSON that was cut short holds values that cannot be called absent.
        return UNREADABLE if _STARTS_AS_JSON.match(text) else None


def _says_error(text: str, parsed: object) -> bool:
    if isinstance(parsed, dict) and isinstance(flag := parsed.get("isError"), bool):  # An MCP server's own signal.
        return flag
    return bool((isinstance(parsed, dict) and parsed.get("error")) or _SAYS_ERROR.match(text))


def _is_definite(text: str | None, is_cut_short: bool) -> object:
    """Whether a call that failed is known to be over. Most formats tell of a timeout only in their words."""
    if is_cut_short:
        return False
    return UNREADABLE if text is None else not _SAYS_CUT_SHORT.search(text)


def _present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
