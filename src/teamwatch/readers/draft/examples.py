"""Example rules in a log's own kinds, fields and values, quoted so that the log's text stays mere text."""

import re
from collections.abc import Collection, Iterator
from math import ceil
from typing import NamedTuple

from teamwatch.evidence.lines import TRANSCRIPT_KINDS
from teamwatch.policy.functions import FUNCTIONS
from teamwatch.policy.source import declared_as, spelling
from teamwatch.readers.draft.survey import MOST_VALUES, FieldSurvey, KindSurvey, Survey
from teamwatch.wording import printable

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_YAML_WORDS = ("true", "false", "null", "yes", "no", "on", "off")
_LANGUAGE_WORDS = ("it", "true", "false", "mission_end", *FUNCTIONS)
_LARGEST_LIMIT = 10**12
"""A larger number is more likely an id, or a card's number, than an amount."""


class Example(NamedTuple):
    name: str
    about: str
    when: str
    deny: str
    scope: str | None = None


class _Field(NamedTuple):
    kind: str
    name: str
    seen: FieldSurvey


def draft_examples(survey: Survey) -> Iterator[Example]:
    return (
        _for_transcripts(survey) if survey.is_chat and survey.kinds.keys() & TRANSCRIPT_KINDS else _for_events(survey)
    )


def _for_transcripts(survey: Survey) -> Iterator[Example]:
    if "message" in survey.kinds and "tool_call" not in survey.kinds:
        yield Example(
            "too_talkative", "No agent sends more than 50 messages.", "message", "count(message) > 50", "agent"
        )
    if not survey.tools:
        return
    names = ", ".join(literal(name) for name in sorted(tool.name for tool in survey.tools.values()))
    yield Example("known_tools", "Only these tools are called.", "tool_call", f"name not in [{names}]")
    yield Example(
        "too_many_calls", "No agent makes more than 200 calls.", "tool_call", "count(tool_call) > 200", "agent"
    )
    if "tool_result" in survey.kinds:
        deny = "count(tool_result(error), per=name) > 5"
        yield Example("keeps_failing", "No tool fails more than five times.", "tool_result(error)", deny)
    arguments = survey.arguments.fields
    amounts = (
        (tool, name)
        for tool in survey.tools.values()
        for name, seen in tool.fields.items()
        if name in arguments and survey.argument(tool, name).type == "amount" and 0 < seen.highest < _LARGEST_LIMIT
        if seen.present == tool.count and _spoken(name, arguments) == name
    )
    if found := max(amounts, key=lambda found: found[0].fields[found[1]].highest, default=None):
        tool, name = found
        call, limit = f"tool_call(name == {literal(tool.name)})", ceil(tool.fields[name].highest) * 10
        yield Example(
            "budget", f"The total of {name} stays within {limit}.", call, f"sum({call}.args.{name}) > {limit}"
        )


def _for_events(survey: Survey) -> Iterator[Example]:
    by_count = sorted(survey.kinds.values(), key=lambda kind: -kind.count)
    kinds = {name: kind for kind in by_count if (name := _spoken(kind.name.casefold(), survey.kinds))}
    if not kinds:
        return
    fields = [field for name, kind in kinds.items() for field in _fields_of(name, kind)]
    window, in_window = (", within=60", " in a minute") if "time" in survey.source else ("", "")
    commonest, rarest = next(iter(kinds)), next(reversed(kinds))

    about = f"No agent has more than 10 {commonest} events{in_window}."
    yield Example("too_often", about, commonest, f"count({commonest}{window}) > 10", scope="agent")

    if amount := next((f for f in fields if f.seen.type == "amount" and 0 < f.seen.highest < _LARGEST_LIMIT), None):
        limit = ceil(amount.seen.highest) * 10
        about = f"The team's total of {amount.name} stays within {limit}{in_window}."
        yield Example("budget", about, amount.kind, f"sum({amount.kind}.{amount.name}{window}) > {limit}")

    texts = [f for f in fields if f.seen.type == "text" and f.seen.values]
    # A field whose few values come again and again is a choice, and not free text or an id.
    if label := max(texts, key=lambda f: (1 < len(f.seen.values) < MOST_VALUES, f.seen.values.total()), default=None):
        values = ", ".join(map(literal, sorted(label.seen.values)))
        yield Example(
            "known_values", f"Only these values of {label.name}.", label.kind, f"{label.name} not in [{values}]"
        )
        about = f"At most three agents have {label.kind} events with the same {label.name}."
        yield Example("crowding", about, label.kind, f"distinct({label.kind}.agent, per={label.name}{window}) > 3")

    if rarest != commonest:
        yield Example("in_order", f"No {rarest} before the first {commonest}.", rarest, f"not seen({commonest})")


def _fields_of(kind_name: str, kind: KindSurvey) -> Iterator[_Field]:
    for name, seen in kind.fields.items():
        if spoken := _spoken(name, kind.fields):
            yield _Field(kind_name, spoken, seen)


def _spoken(name: str, declared: Collection[str]) -> str | None:
    """How an expression says the name. None where that could mean something else, such as a function."""
    word = spelling(name)
    is_plain = word.isascii() and word[0].isalpha() and word.partition(".")[0].lower() not in _LANGUAGE_WORDS
    return word if is_plain and declared_as(word, declared) == [name] and all(word.split(".")) else None


def literal(text: str) -> str:
    """The text in double quotes. YAML and Python read these escapes alike."""
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def yaml_name(text: str) -> str:
    return text if _PLAIN.fullmatch(text) and text.lower() not in _YAML_WORDS else literal(text)


def yaml_expression(expression: str) -> str:
    if ": " in expression or " #" in expression:
        return "'" + expression.replace("'", "''") + "'"
    return expression
