"""A YAML document whose every part knows its line and column, read within stated limits."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from teamwatch.errors import PolicyError
from teamwatch.policy.numbers import Number, as_number
from teamwatch.wording import quote, suggest

LONGEST_POLICY = 2**20
MOST_SEPARATORS = 60_000
MOST_PARTS = 200_000
DEEPEST = 20

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_HINTS = {
    "\t": "Indent with spaces, not tabs.",
    "`": "Remove the Markdown fence around the policy.",
    "\xa0": "This line holds a no-break space: type a plain one.",
}
_GROUPED_DIGITS = re.compile(r"[+-]?\d{1,3}(_\d{3})+(\.\d+)?")


@dataclass
class Part:
    """A scalar (its text), a list of parts, or a mapping (a list of key and value in turn)."""

    file: str
    source: str
    start: int
    style: str = ""
    """"{" for a mapping, "[" for a list, else a scalar's quoting style."""
    content: Any = ""
    size: int = 1
    """How many parts this is with its aliases written out."""
    depth: int = 0
    line: int = 1

    def error(self, cause: str, offset: int | None = None) -> PolicyError:
        """A fault at this part, or at the character `offset` of its text."""
        index = self.start if offset is None else self._index_of(offset)
        line_start = self.source.rfind("\n", 0, index) + 1
        return PolicyError(self.file, self.source.count("\n", 0, index) + 1, index - line_start + 1, cause)

    def _index_of(self, offset: int) -> int:
        # Folding and quoting change white space and add characters, but keep the others in order.
        index = self.source.find("\n", self.start) if self.style in ("|", ">") else self.start + len(self.style) - 1
        for character in self.content[: offset + 1]:
            if not character.isspace() and (index := self.source.find(character, index + 1)) < 0:
                return self.start
        return max(index, self.start)

    @property
    def is_mapping(self) -> bool:
        return self.style == "{"

    @property
    def is_list(self) -> bool:
        return self.style == "["

    @property
    def is_empty(self) -> bool:
        return not self.style and self.scalar("this") is None

    def text(self, what: str) -> str:
        if not isinstance(self.content, str):
            raise self.error(f"{what} must be a single value, not a {'mapping' if self.is_mapping else 'list'}.")
        return self.content

    def scalar(self, what: str) -> str | Number | bool | None:
        text = self.text(what)
        if self.style:
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        number = as_number(text.replace("_", "") if _GROUPED_DIGITS.fullmatch(text) else text)
        return text if number is None else number

    def choice(self, what: str, choices: Collection[str]) -> str:
        if (text := self.text(what)) not in choices:
            raise self.error(f"unknown {what} {quote(text)}. {suggest(text, choices)}")
        return text

    def flag(self, what: str) -> bool:
        if not isinstance(value := self.scalar(what), bool):
            raise self.error(f"`{what}` is true or false.")
        return value

    def items(self, what: str) -> list["Part"]:
        if not self.is_list:
            raise self.error(f"{what} must be a list, such as [a, b].")
        return list(self.content)

    def pairs(self, what: str) -> Iterator[tuple["Part", "Part"]]:
        """A mapping's keys and values, with `<<` merges written out. An empty value is an empty mapping."""
        if self.is_empty:
            return
        if not self.is_mapping:
            raise self.error(f"{what} must be a mapping, such as {{name: value}}.")
        own: dict[str, tuple[Part, Part]] = {}
        for key, value in zip(self.content[::2], self.content[1::2], strict=True):
            if key.text("a key") in own:
                raise key.error(f"{quote(key.content)} is given twice in {what}.")
            own[key.content] = key, value
        if "<<" in own and not own["<<"][0].style:
            merge = own.pop("<<")
            for merged in merge[1].content if merge[1].is_list else [merge[1]]:
                for key, value in merged.pairs("what is merged"):
                    own.setdefault(key.content, (key, value))
        yield from own.values()

    def options(self, what: str, known: Collection[str]) -> dict[str, "Part"]:
        return {key.choice(f"key of {what}", known): value for key, value in self.pairs(what)}


def read_document(source: str, file: str) -> Part:
    top = Part(file, source, 0)
    if len(source) > LONGEST_POLICY or sum(map(source.count, ",:\n")) > MOST_SEPARATORS:
        limits = f"{LONGEST_POLICY:,} characters, or {MOST_SEPARATORS:,} commas, colons and line ends"
        raise top.error(f"the policy has more than {limits}. Patterns shorten a long roster.")
    try:
        return _compose(top)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        hint = _HINTS.get(source[mark.index : mark.index + 1], "Quote a value that holds `: ` or `#`.")
        if "\xa0" in source.split("\n")[min(mark.line, source.count("\n"))]:
            hint = _HINTS["\xa0"]
        cause = f"not valid YAML: {error.problem or error.context}. {hint}"
        raise Part(file, source, mark.index).error(cause) from None
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        where = Part(file, source, getattr(error, "position", 0))
        raise where.error(f"not valid YAML: {str(error).splitlines()[0]}.") from None


def _compose(top: Part) -> Part:
    # Built from the parser's events, so that depth and aliases are refused before they cost anything.
    documents = Part(top.file, top.source, 0, "[", [])
    stack = [documents]
    anchors: dict[str, Part] = {}
    for event in YAML(typ="safe", pure=True).parse(top.source):
        part = Part(top.file, top.source, event.start_mark.index, line=event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in anchors or any(anchors[event.anchor] is held for held in stack):
                raise part.error(f"unknown alias *{event.anchor}. Quote a name that starts with `*`.")
            part = anchors[event.anchor]
        elif isinstance(event, events.NodeEvent):
            if event.anchor:
                anchors[event.anchor] = part
            if getattr(event, "tag", None):
                raise part.error("a policy takes no YAML tags. Write `not` for `!`, or quote the value.")
            if not isinstance(event, events.ScalarEvent):
                part.style, part.content = "{" if isinstance(event, events.MappingStartEvent) else "[", []
                stack.append(part)
                if len(stack) > DEEPEST:
                    raise part.error(f"nested more than {DEEPEST} levels deep.")
                continue
            part.style, part.content = event.style or "", unicodedata.normalize("NFC", event.value.replace("\a", ""))
        elif isinstance(event, events.CollectionEndEvent):
            part = stack.pop()
        else:
            continue
        holder = stack[-1]
        holder.content.append(part)
        holder.size += part.size
        holder.depth = max(holder.depth, part.depth + 1)
        if holder.size > MOST_PARTS or holder.depth > DEEPEST:
            limits = f"{MOST_PARTS:,} values or {DEEPEST} levels"
            raise holder.error(f"with its aliases written out, the policy has more than {limits}.")
    if len(documents.content) > 1:
        raise documents.content[1].error("a policy is one YAML document; remove the `---` before this.")
    return documents.content[0] if documents.content else top
