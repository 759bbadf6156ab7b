"""The text of one expression: parsing it within limits, and pointing at its parts."""

import ast
import keyword
import re
import unicodedata
import warnings
from collections.abc import Collection
from datetime import tzinfo

from teamwatch.errors import PolicyError
from teamwatch.policy.document import Part

LONGEST_EXPRESSION = 10_000
DEEPEST_EXPRESSION = 50

_HABITS = {"&&": "and", "||": "or", " AND ": "and", " OR ": "or", "NOT ": "not", "=>": ">=", "=<": "<=", " = ": "=="}


class Source:
    def __init__(self, part: Part, what: str, zone: tzinfo) -> None:
        """`zone` is that of the dates in it that have no offset."""
        self._part, self.zone = part, zone
        text = part.text(what)
        if not text.strip():
            raise part.error(f"{what} is empty.")
        if len(text) > LONGEST_EXPRESSION:
            raise part.error(f"{what} is longer than {LONGEST_EXPRESSION:,} characters. Put long lists under const.")
        # The brackets let an expression run over several lines.
        self._lines = f"({text}\n)".split("\n")
        self.tree = self._parse(text, what)
        level: list[ast.AST] = [self.tree]
        for _ in range(DEEPEST_EXPRESSION):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise part.error(f"{what} is nested more than {DEEPEST_EXPRESSION} levels deep.")

    def _parse(self, text: str, what: str) -> ast.expr:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # "\d" in a regex is meant
                return ast.parse("\n".join(self._lines), mode="eval").body
        except SyntaxError as error:
            habit = next((f" Write `{ours}`." for theirs, ours in _HABITS.items() if theirs in text), "")
            cause = f"{what} is not a valid expression: {error.msg.split('. ')[0]}.{habit}"
            raise self._part.error(cause, self._offset(error.lineno or 1, (error.offset or 1) - 1)) from None
        except (ValueError, RecursionError, MemoryError):
            raise self._part.error(f"{what} cannot be parsed: it is nested too deep or is not text.") from None

    def _offset(self, line: int, column: int) -> int:
        return max(0, sum(len(text) + 1 for text in self._lines[: line - 1]) + column - 1)

    def _offset_of_bytes(self, line: int, column: int) -> int:
        before = self._lines[min(line, len(self._lines)) - 1].encode()[:column]
        return self._offset(line, len(before.decode(errors="ignore")))

    def error(self, node: ast.expr | ast.keyword, cause: str) -> PolicyError:
        return self._part.error(cause, self._offset_of_bytes(node.lineno, node.col_offset))

    def text(self, node: ast.expr) -> str:
        start = self._offset_of_bytes(node.lineno, node.col_offset)
        stop = self._offset_of_bytes(node.end_lineno or 1, node.end_col_offset or 0)
        return " ".join(self._part.content[start:stop].split())


def composed(text: str) -> str:
    """One spelling for an accented letter, which some systems write as a letter and then an accent."""
    return unicodedata.normalize("NFC", text)


def split_dots(node: ast.expr) -> tuple[ast.expr, list[str]]:
    """`f(x).a.b` as `f(x)` and the names after it."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.insert(0, node.attr)
        node = node.value
    return node, names


def spelling(name: str) -> str:
    """How a declared name is written in an expression: `from_`, `tool_use` for `tool-use`."""
    words = [re.sub(r"\W|^(?=\d)", "_", word) for word in name.split(".")]
    return ".".join(f"{word}_" if keyword.iskeyword(word) else word for word in words)


def declared_as(written: str, names: Collection[str]) -> list[str]:
    """The declared names that `written` can stand for."""
    if written in names:
        return [written]
    return [name for name in names if written in (spelling(name), spelling(name.replace(".", "_")))]
