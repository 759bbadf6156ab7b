"""What a reader hands over, and how one line of JSON becomes a record."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import msgspec

LONGEST_LINE = 16 * 2**20
DEEPEST_NESTING = 100


class Record(NamedTuple):
    """One event, heartbeat, end or gap, under the log's own key names."""

    file: str
    line: int
    data: Mapping[str, Any]


class JsonLines(NamedTuple):
    """Consecutive lines of JSON, left undecoded so that they can be decoded straight to typed events."""

    file: str
    first_line: int
    lines: list[str]


class Broken(NamedTuple):
    """Something that may have been events, and cannot be read."""

    file: str
    line: int
    cause: str
    events: int | None = 1
    """The most events that it may have held. None: any number."""
    mission: str | None = None
    """None: it may belong to any mission."""
    agent: str | None = None


Where = Literal["here", "earlier", "anywhere"]
MISSING = "@missing"
"""The kind of the line in which the service stores a `Missing`."""


class Missing(NamedTuple):
    """Evidence that a reader knows it lacks: a hole for every agent of the mission, even one that has ended."""

    file: str
    line: int
    mission: str | None
    cause: str
    name: str = ""
    """The key or type that was not understood. The policy's `ignore` closes the hole by listing it."""
    kinds: frozenset[str] | None = None
    """All that the hole may hold. None: any kind."""
    where: Where = "here"
    """Among the records of a mission that is in order."""

    def as_fields(self) -> dict[str, Any]:
        kinds = {} if self.kinds is None else {"kinds": sorted(self.kinds)}
        return {"kind": MISSING, "cause": self.cause, "name": self.name, **kinds}


class Holds(NamedTuple):
    """The only kinds that a mission's source can hold. It says nothing of any other, so none of those is cleared."""

    mission: str | None
    source: str
    """In words, such as "a chat transcript"."""
    kinds: frozenset[str]


TRACE_PREFIX = "trace:"
"""Begins the name of a mission that is an OpenTelemetry trace. An export keeps the name."""
TRANSCRIPT_KINDS = frozenset({"message", "tool_call", "tool_result"})


class SelfContained(NamedTuple):
    """Comes before the records of a mission that is whole and in order by its nature, such as a chat transcript."""

    mission: str | None


class Remark(NamedTuple):
    """A warning about a log as a whole."""

    file: str
    message: str


Item = Record | JsonLines | Broken | Missing | Holds | SelfContained | Remark

_decoder = msgspec.json.Decoder(float_hook=Decimal)
_PIECE_OF_JSON = re.compile(r'[{}]|":|^\[\s*["\d\[]')


def decode_json(text: str) -> Any:
    """The value of a JSON text, with decimals as written. A ValueError gives the cause in the user's words."""
    try:
        try:
            value = _decoder.decode(text)
        except msgspec.DecodeError:
            # Python writes NaN and half a surrogate pair, which JSON forbids. They spoil one value, not the line.
            value = json.loads(text, parse_float=Decimal)
    except RecursionError:
        raise ValueError(f"nested more than {DEEPEST_NESTING} levels deep") from None
    except UnicodeError:
        raise ValueError("not UTF-8 text") from None
    except ArithmeticError:
        raise ValueError("holds a number that is out of range") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON ({error.msg.removesuffix(' at').lower()} at column {error.colno})") from None
    except ValueError:
        raise ValueError("holds a number that is out of range") from None
    if text.count("[") + text.count("{") > DEEPEST_NESTING and is_too_deep(value):
        raise ValueError(f"nested more than {DEEPEST_NESTING} levels deep")
    return value


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(DEEPEST_NESTING + 1):
        holders = {id(held): held for held in level if isinstance(held, dict | list | tuple)}.values()
        if not holders:
            return False
        level = [item for held in holders for item in (held.values() if isinstance(held, dict) else held)]
    return True


def decode_line(file: str, line: int, text: str, agent_key: str = "agent") -> Record | Broken | None:
    """One line of a JSON-lines log. None if it is plainly no event: empty, a title or a comment."""
    text = text.strip().lstrip("\ufeff")
    if text.startswith(("#", "//")) or (text.replace("\t", " ").isprintable() and not _PIECE_OF_JSON.search(text)):
        return None
    try:
        data = decode_json(text)
    except ValueError as error:
        cause = str(error)
    else:
        if isinstance(data, dict):
            return Record(file, line, data)
        cause = "not a JSON object"
    # A torn write can leave several events on one line.
    return Broken(file, line, cause, events=max(1, text.count(f'"{agent_key}"')))
