"""A transcript as a conversation: its messages, calls and results in order."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from teamwatch.console.texts import written
from teamwatch.evidence.event import Event
from teamwatch.evidence.private_parts import PrivateParts
from teamwatch.policy import Policy
from teamwatch.wording import HIDDEN, plural, shorten

LONGEST_TURN, LONGEST_RESULT = 8_000, 2_000


def conversation(
    events: Sequence[Event], spoken: Mapping[int, Mapping[str, Any]], witnesses: Container[Event], policy: Policy
) -> tuple[dict[Event, dict[str, Any]], list[str]]:
    """The turn of each of these events that has one, and what is left out."""
    turns, cut = {}, 0
    parts = {rank: PrivateParts(policy, str(said.get("kind")), said) for rank, said in spoken.items()}
    # What a tool is given as a private argument has usually been said in the conversation first.
    private = sorted({text for one in parts.values() for text in one.texts}, key=len, reverse=True)
    for event in sorted(events, key=lambda event: event.rank):
        if event.rank not in parts:
            continue
        said = parts[event.rank].replaced(lambda name, value: HIDDEN)
        text = written(said.get("args", {})) if event.kind == "tool_call" else _text(said.get("text", ""))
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
