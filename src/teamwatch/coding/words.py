"""The words of a shell command, expanded as far as that can be done without running anything."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import TYPE_CHECKING, NamedTuple, Protocol

from teamwatch.coding.syntax import SUBSTITUTIONS, text_of
from teamwatch.policy.globs import ANY_NAME, escaped
from teamwatch.wording import shorten

if TYPE_CHECKING:
    from tree_sitter import Node

MOST_WORDS = 200
"""That braces make of one."""
LONGEST_UNQUOTED, LONGEST_VALUE = 5_000, 100_000
A_NUMBER = "[0-9]*"
_WILD = "it has a wildcard"
_NUMBERS = ("$", "?", "!", "#", "RANDOM", "SECONDS", "UID", "PPID")
_PARAMETER = re.compile(r"\$(\w+|[@*#?$!])|\$\{(\w+|[@*#?$!])(?:(:-|%%?|##?)([^$`'\"\\~\[{}\s]*))?\}")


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
    name: str = ""
    """What follows its last slash, if that is known although it has no pattern."""

    @property
    def text(self) -> str | None:
        return None if self.why else self.start

    @property
    def as_pattern(self) -> str | None:
        return self.pattern if self.why else escaped(self.start)

    def after(self, length: int) -> "Word":
        """Without so many characters of its start."""
        pattern = self.pattern and self.pattern[len(escaped(self.start[:length])) :]
        return self._replace(start=self.start[length:], pattern=pattern, is_wildcard=False)


def unknown(why: str, pattern: str | None = None) -> Word:
    return Word("", why, pattern)


UNKNOWN_HOME = unknown("it is in a home folder that is not known", "/**")
A_TEMPORARY = Word("/tmp/", "it is in the temporary folder", "/tmp/tmp.?*")


def joined(words: Sequence[Word]) -> Word:
    """With spaces between them, as `eval` has them."""
    why = next((word.why for word in words if word.why), "")
    return unknown(why) if why else Word(" ".join(word.start for word in words))


def one_of(words: Sequence[Word], why: str) -> Word:
    """A word that stands for any of these. It has a pattern if they are all below one folder."""
    patterns = [word.as_pattern or "" for word in words]
    if not patterns or not all(patterns) or any(".." in pattern.split("/") for pattern in patterns):
        return unknown(why)
    if len(set(patterns)) == 1:
        return unknown(why, patterns[0])
    levels = zip(*(pattern.split("/")[:-1] for pattern in patterns), strict=False)
    folder = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)).partition("/**")[0]
    if not folder:
        return unknown(why)
    extensions = {os.path.splitext("a" + os.path.basename(pattern))[1] for pattern in patterns}
    is_alike = len(extensions) == 1 and re.fullmatch(r"\.\w+", extension := extensions.pop())
    return unknown(why, f"{folder}/**/{ANY_NAME}{extension}" if is_alike else f"{folder}/**")


class Scope(Protocol):
    """The shell in which a word is expanded."""

    def variable(self, name: str) -> list[Word] | None:
        """None if it is not known. Only `@` and `*` can have more or fewer words than one."""

    def substitute(self, node: "Node") -> Word:
        """Follows the commands of a substitution, and gives what is known of their output."""

    @property
    def expands_plainly(self) -> bool:
        """Nothing has changed how words are split, or what wildcards match."""


class _Piece(NamedTuple):
    text: str
    is_quoted: bool = True
    unknown: Word | None = None


_BREAK = _Piece("", is_quoted=False)
"""Between two words that one expansion gives."""


class Expander:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def words(self, *nodes: "Node") -> list[Word]:
        """The nodes are the parts of one written word."""
        pieces = [piece for node in nodes for piece in self._pieces(node, splits=True)]
        if len(pieces) > LONGEST_UNQUOTED:
            return [Word("", "it is too long", may_split=True)]
        words = []
        for choice in _with_braces(pieces):
            fields = groupby(self._with_home(choice), lambda piece: piece is _BREAK)
            words += [_word_of(list(field)) for is_break, field in fields if not is_break]
        if self._scope.expands_plainly:
            return words
        return [unknown("the shell's options change its wildcards") if word.is_wildcard else word for word in words]

    def value(self, node: "Node") -> Word:
        """As on the right of an assignment: one word, with no wildcards."""
        pieces = self._with_home(list(self._pieces(node, splits=False)))
        word = _word_of([_Piece(" ") if piece is _BREAK else piece._replace(is_quoted=True) for piece in pieces])
        return unknown("it is too long") if len(word.start) + len(word.pattern or "") > LONGEST_VALUE else word

    def follow_substitutions(self, node: "Node") -> None:
        for child in node.named_children:
            if child.type in SUBSTITUTIONS:
                self._scope.substitute(child)
            else:
                self.follow_substitutions(child)

    def _with_home(self, pieces: list[_Piece]) -> list[_Piece]:
        """A tilde counts at the start, and after the `=` of a word such as `of=~/a`."""
        if _Piece("~", False) not in pieces:
            return pieces
        at = pieces.index(_Piece("~", False))
        if at and not re.fullmatch(r"\w+=", "".join(piece.text for piece in pieces[:at])):
            return pieces
        is_own = at + 1 == len(pieces) or pieces[at + 1].text == "/"
        [home] = (is_own and self._scope.variable("HOME")) or [unknown("it is in a home folder that is not known")]
        return [*pieces[:at], _piece_of(home, True), *pieces[at + 1 :]]

    def _pieces(self, node: "Node", splits: bool) -> Iterator[_Piece]:
        kind, text = node.type, text_of(node)
        if kind in ("concatenation", "command_name", "translated_string"):
            for child in node.children:
                if child.type != "$" or kind == "concatenation":
                    yield from self._pieces(child, splits)
        elif kind == "string":
            yield from self._in_quotes(node)
        elif kind == "raw_string":
            yield _Piece(text[1:-1])
        elif kind == "ansi_c_string":
            yield _Piece(_unescaped(text[2:-1]))
        elif kind == "process_substitution":
            yield _piece_of(self._scope.substitute(node), True)
        elif kind in ("simple_expansion", "expansion", "command_substitution"):
            words = [self._scope.substitute(node)] if kind == "command_substitution" else self._parameter(node)
            for index, word in enumerate(words):
                if index:
                    yield _BREAK
                yield from self._split(word) if splits else [_piece_of(word, True)]
        elif kind == "arithmetic_expansion":
            self.follow_substitutions(node)
            yield _piece_of(unknown("it is worked out when it runs", A_NUMBER), True)
        elif len(text) > LONGEST_UNQUOTED:
            yield _piece_of(unknown("it is too long"), False)
        else:
            for found in re.findall(r"\\.|.", text.replace("\\\n", ""), re.DOTALL):
                yield _Piece(found[-1], is_quoted=len(found) == 2)

    def _split(self, word: Word) -> Iterator[_Piece]:
        """The value of an expansion outside quotes, whose spaces and wildcards count, but not its braces or tildes."""
        if not self._scope.expands_plainly or len(word.start) > LONGEST_UNQUOTED:
            word = unknown(word.why or "it is not known how the shell splits it")
        if word.why:
            yield _piece_of(word, False)
            return
        for character in word.start:
            yield _BREAK if character in " \t\n" else _Piece(character, is_quoted=character in "{},~")

    def _in_quotes(self, node: "Node") -> Iterator[_Piece]:
        """The text between the expansions is taken from the source, as the parser leaves out its line ends."""
        source, at = node.text or b"", 1
        for child in node.named_children:
            if child.type != "string_content":
                # The parser counts the spaces before an expansion as part of it.
                end = child.end_byte - node.start_byte
                yield _unquoted(source[at : end - len((child.text or b"").lstrip())])
                yield from self._pieces(child, splits=False)
                at = end
        yield _unquoted(source[at:-1])

    def _parameter(self, node: "Node") -> list[Word]:
        written = text_of(node).strip()
        why = f"it depends on `{shorten(written)}`"
        if not (found := _PARAMETER.fullmatch(written)):
            self.follow_substitutions(node)
            return [unknown(why)]
        name, operator, operand = found[1] or found[2], found[3], found[4]
        words = self._scope.variable(name)
        if words is None:
            if written == "${TMPDIR:-/tmp}":
                return [A_TEMPORARY]
            return [unknown(why, A_NUMBER if name in _NUMBERS and not operator else None)]
        if name == "*":
            words = [joined(words)]
        return [_edited(word, operator, operand) or unknown(why) for word in words] if operator else words


def _edited(word: Word, operator: str, operand: str) -> Word | None:
    """As by `${name:-operand}`, `${name%operand}` and their like."""
    if word.text is None or len(word.text) > 500 or operand.count("*") > 1:
        return None
    if operator == ":-":
        return Word(word.text or operand)
    fits = re.compile(re.escape(operand).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL).fullmatch
    halves = [(word.text[:cut], word.text[cut:]) for cut in range(len(word.text) + 1)]
    if operator.startswith("%"):
        left = [start for start, end in halves if fits(end)]
    else:
        left = [end for start, end in halves if fits(start)]
    return Word((min if len(operator) == 2 else max)(left, key=len, default=word.text))


def _unquoted(source: bytes) -> _Piece:
    return _Piece(re.sub(r'\\([$`"\\])|\\\n', r"\1", source.decode(errors="replace")))


def _unescaped(text: str) -> str:
    """Python's escapes are the shell's, but it warns of those that it does not know."""
    known = r"\\(?:[abfnrtv\\'\"]|[0-7]{1,2}(?![0-7])|[0-3][0-7]{2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})"
    return re.sub(known, lambda found: codecs.decode(found[0], "unicode_escape"), text)


def _piece_of(word: Word, is_quoted: bool) -> _Piece:
    return _Piece(word.start, is_quoted, word if word.why else None)


def _word_of(pieces: list[_Piece]) -> Word:
    has_class = _Piece("]", False) in pieces
    wildcards = ("*", "?", "[") if has_class else ("*", "?")
    start, why, may_split = list[str](), "", False
    patterns: list[str | None] = []
    for piece in pieces:
        is_wild = not piece.is_quoted and not piece.unknown and piece.text in wildcards
        if not why and not is_wild:
            start.append(piece.text)
        if piece.unknown:
            why = piece.unknown.why if why in ("", _WILD) else why
            may_split |= piece.unknown.pattern is None and (piece.unknown.may_split or not piece.is_quoted)
            patterns.append(piece.unknown.pattern)
        elif is_wild:
            why = why or _WILD
            patterns.append(piece.text)
        else:
            patterns.append(escaped(piece.text))
    if not why or None in patterns:
        return Word("".join(start), why, may_split=may_split, name=_last_name(pieces) if why else "")
    return Word("".join(start), why, _without_named_classes("".join(map(str, patterns))), why == _WILD)


def _last_name(pieces: list[_Piece]) -> str:
    known = list(takewhile(lambda piece: not piece.unknown, reversed(pieces)))
    found = re.search(r"/([\w.-]*\w)\Z", "".join(piece.text for piece in reversed(known)))
    return found[1] if found else ""


def _without_named_classes(pattern: str) -> str:
    """Our patterns have nothing like `[[:alpha:]]`, so a wider one takes its place."""
    names = pattern.split("/")
    return "/".join(f"{name[: name.index('[')]}?*{name.rpartition(']')[2]}" if "[:" in name else name for name in names)


def _with_braces(pieces: list[_Piece]) -> list[list[_Piece]]:
    """`a{b,c}` and `a{1..3}`."""
    done, waiting = list[list[_Piece]](), [pieces]
    for _ in range(2 * MOST_WORDS):
        current = waiting.pop()
        if (found := _first_braces(current)) is None:
            done.append(current)
        else:
            first, last, choices = found
            waiting += [[*current[:first], *choice, *current[last + 1 :]] for choice in reversed(choices)]
        if not waiting:
            return done
        if len(done) + len(waiting) > MOST_WORDS:
            break
    return [[_piece_of(unknown("its braces give too many words"), False)]]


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
                return marks[0], index, [[_piece_of(unknown("it is one of a range", "?*"), True)]]
    return None
