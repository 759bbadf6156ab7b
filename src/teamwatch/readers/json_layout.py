"""The values in a JSON file, whether they come one a line or as a document that pays no heed to lines."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from teamwatch.evidence.lines import Broken, decode_json, decode_line
from teamwatch.readers.files import BLOCK, LogFile
from teamwatch.readers.json_values import Value, split_values, values_in

LONGEST_DOCUMENT = 512 * 2**20

_SAMPLE = 50
_KEY_OR_BRACKET = re.compile(r'"((?:[^"\\]++|\\.)*+)"?(\s*+:)?|[\[\]{}]')
_LINE_OF_JSON = re.compile(r'^[ \t]*+([\[\]{}"].*)', re.MULTILINE)
_START_OF_LIST = re.compile(r"\[\s*+([\[\]{]|$|[^\]{]*+(\{|(?<=,)$))")


class Head:
    """The start of a file, to tell its format by."""

    def __init__(self, log: LogFile) -> None:
        self.name, self.text, self.is_archive = log.name, log.head, log.is_archive

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """The first lines, or items of a list, that are objects and short enough to be seen whole."""
        return first_objects(self.text)

    @cached_property
    def keys(self) -> frozenset[str]:
        """Those of the first object, or as many of them as can be seen."""
        if self.objects:
            return frozenset(self.objects[0])
        keys, depth = set(), 0
        for token in _KEY_OR_BRACKET.finditer(self.text, max(0, self.text.find("{"))):
            if token[1] is None:
                depth += 1 if token[0] in "[{" else -1
            elif token[2] and depth == 1:
                keys.add(token[1])
            if depth <= 0:
                break
        return frozenset(keys)


class Decoded(NamedTuple):
    line: int
    data: Any
    """A `Broken` if it cannot be read."""
    list_number: int | None = 0
    """As in `Value`. None: it is not known."""


def read_values(log: LogFile) -> Iterator[Decoded]:
    """Each line, or else each item of an outermost list and each object that stands alone."""
    for piece in split_values(log) if is_document(log.head) else _split_lines(log):
        if isinstance(piece, Broken):
            yield Decoded(piece.line, piece, None)
        else:
            yield Decoded(piece.line, _decoded(log.name, piece.line, piece.text), piece.list_number)


def read_document(log: LogFile) -> Any:
    """A file that is one JSON value, perhaps too large for `read_values`. A `Broken` if it cannot be read."""
    blocks, length = [], 0
    for block in log.blocks():
        blocks.append(block)
        if (length := length + len(block)) > LONGEST_DOCUMENT:
            raise log.error(1, f"this JSON document is longer than the limit of {LONGEST_DOCUMENT // 2**20} MB.")
    if log.damage:
        return Broken(log.name, 1, log.damage, events=None)
    text = "".join(blocks)
    blocks.clear()
    return _decoded(log.name, 1, text)


def _split_lines(log: LogFile) -> Iterator[Value | Broken]:
    for lines in log.lines():
        if isinstance(lines, Broken):
            yield lines
            continue
        for number, text in enumerate(lines.texts, lines.first):
            if text.startswith("{") or decode_line(log.name, number, text):
                yield Value(number, text.lstrip("\ufeff"), 0)


def _decoded(file: str, line: int, text: str) -> Any:
    try:
        return decode_json(text)
    except ValueError as error:
        return Broken(file, line, str(error), events=None)


def is_document(head: str) -> bool:
    """File names mislead, so the text decides. Most lines must agree, as the first may merely be a broken one."""
    lines = _first_lines(head)
    if len(head) >= BLOCK and "{" not in head:  # No list of events, and a reader of lines can get past it.
        return False
    if not lines or 2 * sum(line.startswith("{") and line.endswith("}") for line in lines) >= len(lines):
        return False
    return bool(_START_OF_LIST.match(lines[0])) or (lines[0].startswith("{") and lines[0].endswith(("{", "[", ",")))


def first_objects(head: str) -> list[dict[str, Any]]:
    texts: Iterable[str] = (value.text for value in values_in(head)) if is_document(head) else _first_lines(head)
    objects = []
    for text in islice(texts, _SAMPLE):
        with suppress(ValueError):
            if isinstance(value := decode_json(text), dict):
                objects.append(value)
    return objects


def _first_lines(head: str) -> list[str]:
    return [found[1].rstrip() for found in islice(_LINE_OF_JSON.finditer(head), _SAMPLE)]
