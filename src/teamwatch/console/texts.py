"""Evidence as the texts that the page shows, and the page's data as bytes."""

import json
from collections.abc import Container, Mapping, Sequence
from decimal import Decimal
from typing import Any

from teamwatch.engine.showing import show
from teamwatch.evidence.event import Event
from teamwatch.evidence.private_parts import PrivateParts
from teamwatch.evidence.schema import Schema
from teamwatch.policy import Policy
from teamwatch.policy.coding import CODING_EVENTS
from teamwatch.report.incidents import shown_value
from teamwatch.wording import HIDDEN, plural, shorten

LONGEST_FIELDS = 400
LONGEST_TURN, LONGEST_RESULT = 8_000, 2_000


def fields_of(event: Event, schema: Schema) -> str:
    """Those that the policy declares and the event has."""
    declared = schema.policy.events.get(event.kind, {})
    values = ((name, field, getattr(event, schema.slots[name], None)) for name, field in declared.items())
    said = (f"{name} {shown_value(name, field, value, schema)}" for name, field, value in values if value is not None)
    return shorten(", ".join(said), LONGEST_FIELDS)


def written(value: object) -> str:
    """A value from a log, much as it stood there."""
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain)
    except RecursionError:
        return "(nested too deeply to show)"


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return float(value) if isinstance(value, Decimal) else show(value)


def encode(data: object) -> bytes:
    """JSON without a `<`, so that nothing in it can end the element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c").encode(errors="backslashreplace")


def conversation(
    events: Sequence[Event], spoken: Mapping[int, Mapping[str, Any]], witnesses: Container[Event], policy: Policy
) -> tuple[dict[Event, dict[str, Any]], list[str]]:
    """A transcript as a conversation: the turn of each event that has one, and what is left out."""
    turns, cut = {}, 0
    parts = {rank: PrivateParts(policy, str(said.get("kind")), said) for rank, said in spoken.items()}
    # What a tool is given as a private argument has usually been said in the conversation first.
    private = sorted({text for one in parts.values() for text in one.texts}, key=len, reverse=True)
    for event in sorted(events, key=lambda event: event.rank):
        # The acts that a coding agent's call stands for only repeat it, so they are shown where they are evidence.
        is_derived = event.kind in CODING_EVENTS
        if event.rank not in parts or (is_derived and event not in witnesses):
            continue
        said = parts[event.rank].replaced(lambda name, value: HIDDEN)
        text = written(said.get("args", {})) if event.kind == "tool_call" else _text(said.get("text", ""))
        if is_derived:
            text = f"{event.kind} {written({key: said[key] for key in CODING_EVENTS[event.kind] if key in said})}"
        for copy in private:
            text = text.replace(copy, HIDDEN).replace(written(copy)[1:-1], HIDDEN)
        longest = LONGEST_RESULT if event.kind == "tool_result" and event not in witnesses else LONGEST_TURN
        cut += len(text) > longest
        turns[event] = {
            "message": event.message,
            "role": shorten(_text(said.get("role", ""))),
            "name": shorten(_text(said.get("name", ""))),
            "text": shorten(text, longest),
        }
    return turns, [f"The conversation shows only the start of {plural(cut, 'long text')}."] * bool(cut)


def _text(value: object) -> str:
    return value if isinstance(value, str) else written(value)
