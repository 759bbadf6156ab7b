"""The words of a shell command, expanded as far as that can be done without running anything."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from teamwatch.policy.globs import escaped
from teamwatch.wording import shorten

if TYPE_CHECKING:
    from tree_sitter import Node

MOST_WORDS = 200
"""That braces make of one."""


class Word(NamedTuple):
    start: str
    """All of it if it is known, and otherwise as much of its beginning as is."""
    why: str = ""
    """Why it is not known, if it is not."""
    pattern: str | None = None
    """What it fits, if it is not known."""
    is_wildcard: bool = False
    """The shell puts in its place the files that fit the pattern."""
    may_split: bool = False
    """It may be any number of words, options among them."""

    @property
    def text(self) -> str | None:
        return None if self.why else self.start

    def after(self, length: int) -> "Word":
        """Without so many characters of its start."""
        pattern = self.pattern and self.pattern[len(escaped(self.start[:length])) :]
        return self._replace(start=self.start[length:], pattern=pattern, is_wildcard=False)


class _Piece(NamedTuple):
    text: str
    is_quoted: bool = True
    unknown: Word | None = None


_BREAK = _Piece("", is_quoted=False)
"""Between two words that one expansion gives."""
Substitute = Callable[["Node"], Word]
"""Follows the commands of a substitution, and gives what is known of their output."""


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


class Expander:
    def __init__(self, variables: Mapping[str, Word], substitute: Substitute) -> None:
        self._variables, self._substitute = variables, substitute

    def words(self, node: "Node") -> list[Word]:
        words = []
        for pieces in _with_braces(self._with_home(list(self._pieces(node, False)))):
            current: list[_Piece] = []
            for piece in (*pieces, _BREAK):
                if piece is not _BREAK:
                    current.append(piece)
                elif current:
                    words.append(_joined(current))
                    current = []
        return words

    def value(self, node: "Node") -> Word:
        """As on the right of an assignment: one word, with no wildcards."""
        pieces = self._with_home(list(self._pieces(node, False, splits=False)))
        return _joined([piece._replace(is_quoted=True) for piece in pieces])._replace(may_split=False)

    def _with_home(self, pieces: list[_Piece]) -> list[_Piece]:
        if not pieces or pieces[0] != _Piece("~", False):
            return pieces
        is_own = len(pieces) == 1 or pieces[1].text == "/"
        home = self._variables.get("HOME") if is_own else None
        return [_of_word(home or Word("", "it is in a home folder that is not known"), True), *pieces[1:]]

    def _pieces(self, node: "Node", is_quoted: bool, splits: bool = True) -> Iterator[_Piece]:
        kind, text = node.type, text_of(node)
        if kind in ("concatenation", "command_name", "translated_string"):
            for child in node.children:
                yield from () if child.type == "$" and kind != "concatenation" else self._pieces(child, False, splits)
        elif kind == "string":
            yield from self._in_quotes(node)
        elif kind == "raw_string":
            yield _Piece(text[1:-1])
        elif kind == "ansi_c_string":
            yield _Piece(codecs.decode(text[2:-1].encode("latin-1", "backslashreplace"), "unicode_escape", "replace"))
        elif kind in ("simple_expansion", "expansion", "command_substitution", "process_substitution"):
            word = self._substitute(node) if kind.endswith("substitution") else self._variable(node)
            if is_quoted or not splits or kind == "process_substitution":
                yield _of_word(word, True)
            elif word.text is None:
                yield _of_word(word, False)
            else:
                yield from (_BREAK if one.isspace() else _Piece(one, one in "{},~") for one in word.start)
        elif kind == "arithmetic_expansion":
            self.follow_substitutions(node)
            yield _Piece("", unknown=Word("", "it is worked out when it runs", "[0-9]*"))
        else:
            for found in re.findall(r"\\.|.", text.replace("\\\n", ""), re.DOTALL):
                yield _Piece(found[-1], len(found) == 2)

    def _in_quotes(self, node: "Node") -> Iterator[_Piece]:
        """The text between the expansions is taken from the source, as the parser leaves out its line ends."""
        source, at = node.text or b"", 1
        inner = [child for child in node.named_children if child.type != "string_content"]
        for child in (*inner, None):
            # The parser counts the spaces before an expansion as part of it.
            own = (child.text or b"").lstrip() if child else b""
            stop = child.end_byte - node.start_byte - len(own) if child else len(source) - 1
            yield _Piece(re.sub(r'\\([$`"\\])|\\\n', r"\1", source[at:stop].decode(errors="replace")))
            if child:
                yield from self._pieces(child, True)
                at = child.end_byte - node.start_byte

    def _variable(self, node: "Node") -> Word:
        written = text_of(node).strip()
        if (name := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", written)) and (name[1] or name[2]) in self._variables:
            return self._variables[name[1] or name[2]]
        self.follow_substitutions(node)
        is_number = written in ("$$", "$?", "$!", "$RANDOM", "${RANDOM}")
        return Word("", f"it depends on `{shorten(written)}`", "[0-9]*" if is_number else None)

    def follow_substitutions(self, node: "Node") -> None:
        for child in node.named_children:
            if child.type in ("command_substitution", "process_substitution"):
                self._substitute(child)
            else:
                self.follow_substitutions(child)


def _of_word(word: Word, is_quoted: bool) -> _Piece:
    return _Piece(word.start, is_quoted, word if word.why else None)


def _joined(pieces: list[_Piece]) -> Word:
    start, pattern, why = "", [], ""
    has_wildcard = may_split = False
    has_class = _Piece("]", False) in pieces
    for piece in pieces:
        is_wild = not (piece.is_quoted or piece.unknown) and (
            piece.text in ("*", "?") or (piece.text == "[" and has_class)
        )
        start += "" if why or is_wild else piece.text
        if piece.unknown:
            why = piece.unknown.why if why in ("", _WILD) else why
            may_split |= not piece.is_quoted and piece.unknown.pattern is None
        why, has_wildcard = why or _WILD * is_wild, has_wildcard or is_wild
        pattern.append(piece.unknown.pattern if piece.unknown else piece.text if is_wild else escaped(piece.text))
    whole = "".join(filter(None, pattern)) if why and None not in pattern else None
    return Word(start, why, whole, why == _WILD, may_split)


_WILD = "it has a wildcard"


def _with_braces(pieces: list[_Piece]) -> list[list[_Piece]]:
    """`a{b,c}` and `a{1..3}`."""
    done, waiting = list[list[_Piece]](), [pieces]
    while waiting:
        if len(done) + len(waiting) > MOST_WORDS:
            return [[_Piece("", False, Word("", "its braces give too many words"))]]
        current = waiting.pop()
        if (found := _first_braces(current)) is None:
            done.append(current)
        else:
            first, last, choices = found
            waiting += [[*current[:first], *choice, *current[last + 1 :]] for choice in reversed(choices)]
    return done


def _first_braces(pieces: list[_Piece]) -> tuple[int, int, list[list[_Piece]]] | None:
    """The first pair to close that holds a choice."""
    opened: list[list[int]] = []
    for index, piece in enumerate(pieces):
        if piece.is_quoted or piece.unknown:
            continue
        if piece.text == "{":
            opened.append([index])
        elif piece.text == "," and opened:
            opened[-1].append(index)
        elif piece.text == "}" and opened:
            marks = [*opened.pop(), index]
            if len(marks) > 2:
                return marks[0], index, [pieces[a + 1 : b] for a, b in pairwise(marks)]
            inside = "".join(one.text for one in pieces[marks[0] + 1 : min(index, marks[0] + 30)])
            if re.fullmatch(r"-?\w+\.\.-?\w+(\.\.\d+)?", inside):
                return marks[0], index, [[_Piece("", unknown=Word("", "it is one of a range", "?*"))]]
    return None
