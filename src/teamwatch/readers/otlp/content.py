"""Captured content, with whatever was cut short, hidden or is not plain JSON marked as unknown."""

import re
from decimal import Decimal
from typing import Any

from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.values import as_text
from teamwatch.readers.otlp.span import UNKNOWN

_DEEPEST, _LONGEST_NAME = 50, 200
# What OpenInference, the Collector's redaction processor, Logfire and common scrubbers leave behind.
# "readacted" is how opentelemetry-instrumentation-openai-agents-v2 spells it.
_HIDDEN = re.compile(
    r"__REDACTED__|^rea?dacted$|[\[<](redacted|truncated|scrubbed due to [^\]]{0,99})[\]>]|\*{4}"
    r"|<(elided|not serializable|not specified)>",  # Google ADK's.
    re.IGNORECASE,
)


def cleaned(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        return UNKNOWN
    if isinstance(value, str):
        return UNKNOWN if as_text(value) is None or _HIDDEN.search(value) else value
    if isinstance(value, list):
        return [cleaned(item, depth + 1) for item in value]
    if isinstance(value, dict):
        is_plain = all(as_text(key) is not None for key in value)
        return {key: cleaned(item, depth + 1) for key, item in value.items()} if is_plain else UNKNOWN
    if isinstance(value, Decimal):
        return value if value.is_finite() else UNKNOWN
    return value if value is None or isinstance(value, int) else UNKNOWN


def name_from(value: object) -> str:
    """A leading "@" is reserved for the service."""
    return (as_text(value) or "").lstrip("@")[:_LONGEST_NAME]


def parsed(value: Any) -> Any:
    """An attribute holds either a structure or its JSON. None if it is missing or cut short."""
    try:
        return decode_json(value) if isinstance(value, str) else value
    except ValueError:
        return None


def arguments(value: Any) -> Any:
    args = parsed(value)
    return cleaned(args) if isinstance(args, dict) else UNKNOWN
