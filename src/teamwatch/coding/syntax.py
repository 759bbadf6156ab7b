"""Shell text as lists of pipelines. It parses with tree-sitter-bash, and mends where that tree is not the shell's."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from teamwatch.errors import needs

if TYPE_CHECKING:
    from tree_sitter import Language, Node

SUBSTITUTIONS = ("command_substitution", "process_substitution")
_LONGEST_SUBSTITUTION = 10_000
_MOST_RETRIES, _LONGEST_RETRIED = 8, 50_000
_HERE_DOCUMENT = re.compile(
    r"""<<(?P<tabs>-)?[ ]*(?P<quote>['"]?)(?P<end>\w+)(?P=quote)(?=[\s;|&>)])
        (?P<rest>(?:[^\n'"\\<`$]|'[^'\n]*'|"[^"\n\\`]*")*+)\n  # a line that surely ends here
        (?P<body>(?:.*\n)*?)(?(tabs)\t*)(?P=end)(?:\n|\Z)""",
    re.VERBOSE,
)
_IN_HERE_DOCUMENT = re.compile(r"\\.|\$\((?!\()|`((?:\\.|[^`\\])*)`", re.DOTALL)


class Unit(NamedTuple):
    """One command of a pipeline."""

    node: "Node"
    redirects: list["Node"]


class Pipeline(NamedTuple):
    joiner: str
    """The `&&` or `||` before it. The first of a list has `&&`."""
    units: list[Unit]


@cache
def _language() -> "Language":
    with needs("coding"):
        import tree_sitter
        import tree_sitter_bash
    return tree_sitter.Language(tree_sitter_bash.language())


def parse(text: str) -> "Node":
    """The parser fails on much that may follow a here-document's start, as in `<<EOF 2>&1 | tail`, so it is retried."""
    root = retried = _parsed(text)
    for _ in range(_MOST_RETRIES if len(text) < _LONGEST_RETRIED else 0):
        if not retried.has_error or (mended := _with_here_string(retried, text)) is None:
            break
        retried = _parsed(text := mended)
    return root if retried.has_error else retried


def _with_here_string(root: "Node", text: str) -> str | None:
    """The same command, with its first here-document as a here-string. None if that cannot surely be done."""
    start = next((node for node in _descendants(root) if node.type in ("<<", "<<-")), None)
    source = text.encode(errors="replace")
    found = start and _HERE_DOCUMENT.match(source[start.start_byte :].decode(errors="replace"))
    if not start or not found:
        return None
    if found["quote"] or not re.search(r"[$`\\]", found["body"]):
        word = shlex.quote(found["body"])
    elif '"' in found["body"] and re.search(r"\$[({]|`|\\", found["body"]):
        commands = list(commands_in_here_document(found["body"]))
        if None in commands:
            return None
        # Its text is not known anyway, so only its commands are kept.
        word = '"$text' + "".join(f"$({command}\n)" for command in commands) + '"'
    else:
        word = '"' + found["body"].replace('"', '\\"') + '"'
    before = source[: start.start_byte].decode(errors="replace")
    # The parser also fails on a here-string after another redirection.
    redirect = f"< <(echo {word})" if ">" in before.rpartition("\n")[2] else f"<<< {word}"
    return f"{before}{redirect} {found['rest']}\n{found.string[found.end() :]}"


def _descendants(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def _parsed(text: str) -> "Node":
    language = _language()
    import tree_sitter

    return tree_sitter.Parser(language).parse(text.encode(errors="replace") + b"\n").root_node


def text_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def pipelines_of(statement: "Node") -> list[Pipeline]:
    """The parser's own grouping of redirections with lists and pipes is not the shell's, so they are regrouped."""
    pipelines = [Pipeline("&&", [])]
    for part in _flattened(statement):
        if isinstance(part, Unit):
            pipelines[-1].units.append(part)
        elif part in ("&&", "||"):
            pipelines.append(Pipeline(part, []))
    return pipelines


def _flattened(node: "Node") -> Iterator[Unit | str]:
    if node.type in ("list", "pipeline"):
        for child in node.children:
            if not child.is_named:
                yield child.type
            elif child.type != "comment":
                yield from _flattened(child)
    elif node.type == "redirected_statement":
        body, redirects = node.child_by_field_name("body"), redirects_in(node)
        parts = list(_flattened(body)) if body else []
        # With no command, the statement itself is the unit.
        last = parts.pop() if parts else None
        yield from parts
        yield Unit(last.node, last.redirects + redirects) if isinstance(last, Unit) else Unit(node, redirects)
        for redirect in redirects:
            yield from _after_here_document(redirect)
    else:
        yield Unit(node, redirects_in(node) if node.type == "command" else [])


def _after_here_document(redirect: "Node") -> Iterator[Unit | str]:
    """What follows a here-document's start on its line is inside that redirection's node."""
    for index, child in enumerate(redirect.children):
        if child.type in ("&&", "||"):
            yield child.type
        elif child.type == "pipeline" or redirect.field_name_for_child(index) == "right":
            yield from _flattened(child)


def redirects_in(node: "Node") -> list["Node"]:
    return [child for child in node.named_children if child.type.endswith("_redirect")]


def written_words(command: "Node") -> list[list["Node"]]:
    """Each as its parts. The parser takes a backslash at the end of a line for a space, even inside a word."""
    words: list[list[Node]] = []
    source, start = command.text or b"", command.start_byte
    for child in command.named_children:
        if child.type in ("variable_assignment", "subshell", "comment") or child.type.endswith("_redirect"):
            continue
        if words and not source[words[-1][-1].end_byte - start : child.start_byte - start].replace(b"\\\n", b""):
            words[-1].append(child)
        else:
            words.append([child])
    return words


def in_backticks(inside: str) -> str:
    """The command, less the level of quoting that backticks take away."""
    return re.sub(r"\\([$`\\])", r"\1", inside)


def commands_in_here_document(body: str) -> Iterator[str | None]:
    """The parser misses some of these, so each is parsed alone. None for one that cannot be."""
    at = 0
    while found := _IN_HERE_DOCUMENT.search(body, at):
        at = found.end()
        if found[1] is not None:
            yield in_backticks(found[1])
        elif found[0] == "$(":
            opening = _parsed(body[found.start() : at + _LONGEST_SUBSTITUTION]).descendant_for_byte_range(0, 2)
            node = opening and opening.parent
            if node is None or node.type != "command_substitution" or node.has_error:
                yield None
                return
            at = found.start() + len(text_of(node))
            yield text_of(node)[2:-1]


def redirects_output(unit: Unit) -> bool:
    """Whether its standard output goes to a file."""
    inner = [one for redirect in unit.redirects for one in (redirect, *redirects_in(redirect))]
    return any(re.match(r"[1&]?>(?!&2)", text_of(one)) for one in inner if one.type == "file_redirect")
