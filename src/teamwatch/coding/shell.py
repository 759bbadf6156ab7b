"""Follows a shell command, without running it: its lists, pipes, redirections, substitutions and changes of folder.

Every branch is followed, so the acts are all that the command may do. Where branches disagree on the folder or on a
variable, that is unknown afterwards.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from teamwatch.coding.effects import Effects
from teamwatch.coding.patches import follow_patch
from teamwatch.coding.programs import name_of, note_run, read_arguments, run_find, run_program, run_tar, with_item
from teamwatch.coding.words import Expander, Word, text_of
from teamwatch.errors import needs
from teamwatch.policy.coding import READ, WRITE
from teamwatch.policy.model import Program
from teamwatch.wording import shorten

if TYPE_CHECKING:
    from tree_sitter import Language, Node

LONGEST_COMMAND, MOST_STEPS, DEEPEST, MOST_TURNS = 1_000_000, 2_000, 30, 50
_SHELLS = ("bash", "sh", "zsh", "dash", "ksh")
_KEEP_LINES = ("head", "tail", "sort", "uniq", "grep", "egrep", "rg", "cat", "less", "more")
_XARGS = Program(
    ("command",), dict.fromkeys(["-n", "-P", "-L", "-d", "-s", "-E"], "text") | {"-I": "mark", "-a": "read"}
)
_INTERPRETER = Program(("command",), dict.fromkeys(["-o", "-O", "--rcfile"], "text"))
Tests = frozenset[int]
"""Runs of tests, by their numbers."""


class _TooMuch(Exception):
    pass


@cache
def _language() -> "Language":
    with needs("coding"):
        import tree_sitter
        import tree_sitter_bash
    return tree_sitter.Language(tree_sitter_bash.language())


@dataclass
class _State:
    cwd: str | None
    variables: dict[str, Word]
    functions: dict[str, "Node"] = field(default_factory=dict)
    folders: list[str | None] = field(default_factory=list)
    """The stack of `pushd`."""
    has_pipefail: bool = False

    def copy(self) -> "_State":
        return replace(self, variables=dict(self.variables), functions=dict(self.functions), folders=[*self.folders])

    def merge(self, other: "_State") -> None:
        self.cwd = self.cwd if self.cwd == other.cwd else None
        self.variables = {name: word for name, word in self.variables.items() if other.variables.get(name) == word}
        self.functions = other.functions | self.functions


class _Unit(NamedTuple):
    """One command of a pipeline."""

    node: "Node"
    redirects: list["Node"]


class _Streams(NamedTuple):
    input: list[Word] | None = None
    """What is known of the lines that are piped in, or a here-document. None if nothing is."""
    is_shown: bool | None = True
    given: Tests = frozenset()
    """Those that have passed, if this runs at all."""
    must_succeed: bool = False
    """What follows runs only if it does."""


class Command:
    def __init__(self, effects: Effects, text: Word, cwd: str | None) -> None:
        self.effects, home = effects, effects.place.home
        self._state, self._streams = _State(cwd, {"HOME": Word(home)} if home else {}), _Streams()
        self._steps = self._depth = 0
        self._output: list[Word] | None = None
        """What is known of the lines that the last program printed."""
        self.tests: list[int] = []
        """For each run of tests, how many edits came before it."""
        self._passed: Tests = frozenset()
        """Those that have passed, if what was followed last has succeeded."""
        self._last_is_test = False
        try:
            self.script(text, cwd)
        except (_TooMuch, RecursionError):
            effects.anything("the command is too long or too deeply nested to follow")
            self._passed, self._last_is_test = frozenset(), False

    def outcome_of_tests(self, has_failed: bool) -> bool | None:
        """Whether they passed on the files as the command leaves them. None if its exit status does not show that."""
        if has_failed:
            return False if self._last_is_test else None
        return True if len(self._passed) == len(self.tests) and self.tests[-1] == self.effects.edits else None

    def note_tests(self) -> None:
        self.tests.append(self.effects.edits)
        self._passed, self._last_is_test = frozenset([len(self.tests) - 1]), True

    @property
    def follows_tests(self) -> bool:
        return any(self.tests[number] == self.effects.edits for number in self._streams.given)

    @property
    def output_is_shown(self) -> bool | None:
        return self._streams.is_shown

    def script(self, text: Word, cwd: str | None, positional: list[Word] | None = None) -> None:
        """In a shell of its own."""
        outer = self._state
        self._state = outer.copy()
        self._state.cwd = cwd
        self._state.variables |= {str(number): word for number, word in enumerate(positional or ())}
        self._evaluate(text)
        self._state = outer

    def _evaluate(self, text: Word) -> None:
        import tree_sitter

        if text.text is None:
            self.effects.anything(text.why)
            return
        if len(text.text) > LONGEST_COMMAND:
            raise _TooMuch
        language = _language()
        root = tree_sitter.Parser(language).parse(text.text.encode(errors="replace")).root_node
        self._block(root.children)
        if root.has_error:
            self.effects.anything("the command cannot be parsed")

    def _block(self, nodes: list["Node"]) -> None:
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if node.is_named and node.type != "comment":
                is_background, before = following is not None and following.type == "&", self._state
                self._state = before.copy() if is_background else before
                self._statement(node)
                if is_background:
                    self._state, self._passed, self._last_is_test = before, frozenset(), False

    def _statement(self, node: "Node") -> None:
        """The parser's own grouping of redirections with lists and pipes is not the shell's, so they are regrouped."""
        pipelines: list[tuple[str, list[_Unit]]] = [("&&", [])]
        for part in _flattened(node):
            if isinstance(part, _Unit):
                pipelines[-1][1].append(part)
            elif part in ("&&", "||"):
                pipelines.append((part, []))
        outer, passed = self._streams, frozenset[int]()
        for index, (joiner, units) in enumerate(pipelines):
            before, passed = self._state.copy(), passed if joiner == "&&" else frozenset()
            must_succeed = pipelines[index + 1 :] != [] or outer.must_succeed
            self._pipeline(units, outer._replace(given=outer.given | passed, must_succeed=must_succeed))
            passed = passed | self._passed if joiner == "&&" else frozenset()
            if joiner == "||":
                self._state.merge(before)
        self._streams, self._passed = outer, passed

    def _pipeline(self, units: list[_Unit], streams: _Streams) -> None:
        state, passed = self._state, frozenset[int]()
        for index, unit in enumerate(units):
            readers = [_program_in(one) for one in units[index + 1 :]]
            is_shown = streams.is_shown if all(name in _KEEP_LINES for name in readers) else False
            is_shown = None if "wc" in readers[-1:] and set(readers[:-1]) <= {*_KEEP_LINES} else is_shown
            if any(_redirects_output(one) for one in units[index:]):
                is_shown = False
            piped = streams.input if index == 0 else self._output or [Word("", "it comes from another program")]
            self._state = state.copy() if len(units) > 1 else state
            self._streams, self._output = streams._replace(input=piped, is_shown=is_shown), None
            self._passed, self._last_is_test = frozenset(), False
            self._unit(unit)
            passed = passed | self._passed if state.has_pipefail else self._passed
        self._state, self._passed = state if len(units) > 1 else self._state, passed

    def _unit(self, unit: _Unit) -> None:
        self._steps, self._depth = self._steps + 1, self._depth + 1
        if self._steps > MOST_STEPS or self._depth > DEEPEST:
            raise _TooMuch
        node = unit.node
        inner = [child for child in node.children if node.type == "command" and child.type.endswith("_redirect")]
        more = [word for redirect in (*inner, *unit.redirects) for word in self._redirect(redirect)]
        if node.type == "command":
            self._simple(node, more)
        else:
            self._compound(node)
        self._depth -= 1

    @property
    def _expander(self) -> Expander:
        here = {"PWD": Word(self._state.cwd)} if self._state.cwd else {}
        return Expander(self._state.variables | here, self._substitute)

    def _substitute(self, node: "Node") -> Word:
        saved = self._state, self._streams, self._passed, self._last_is_test
        self._state, self._streams, self._output = self._state.copy(), _Streams(is_shown=False), None
        for child in node.named_children:
            self._redirect(child) if child.type == "file_redirect" else self._statement(child)
        output = self._output if node.named_child_count == 1 else None
        self._state, self._streams, self._passed, self._last_is_test = saved
        if node.type == "process_substitution":
            return Word("/dev/fd/63")
        if output and len(output) == 1:
            return output[0]
        return Word("", f"it is the output of `{shorten(text_of(node).strip())}`", _covering(output or []))

    def _redirect(self, node: "Node") -> list[Word]:
        """Returns the words after its target, which are the command's own."""
        expander, cwd = self._expander, self._state.cwd
        if node.type == "heredoc_redirect":
            parts = {child.type: child for child in node.children}
            body = text_of(parts["heredoc_body"]) if "heredoc_body" in parts else ""
            is_literal = "heredoc_start" not in parts or re.search(r"['\"\\]", text_of(parts["heredoc_start"]))
            why = "" if is_literal or not re.search(r"[$`]", body) else "its here-document has expansions"
            if why:
                expander.follow_substitutions(parts["heredoc_body"])
                for command in re.findall(r"(?<!\\)`([^`]*)`", body):  # The parser does not see these.
                    self.script(Word(command), cwd)
            self._streams = self._streams._replace(input=[Word(body, why)])
            own = [word for child in node.children_by_field_name("argument") for word in expander.words(child)]
            return own + [word for one in node.children_by_field_name("redirect") for word in self._redirect(one)]
        if node.type == "herestring_redirect":
            self._streams = self._streams._replace(input=[expander.value(node.named_children[-1])])
            return []
        words = [word for child in node.children_by_field_name("destination") for word in expander.words(child)]
        sign = next((child.type for child in node.children if not child.is_named), "")
        if words and not (sign.endswith("&") and re.fullmatch(r"\d+-?|-", words[0].start)):
            if "<" in sign:
                self.effects.file(READ, words[0], cwd)
                self._streams = self._streams._replace(input=[Word("", "it comes from a file")])
            if ">" in sign:
                self.effects.file(WRITE, words[0], cwd)
        return words[1:]

    def _compound(self, node: "Node") -> None:
        state, kind = self._state, node.type
        if kind == "subshell":
            self._state = state.copy()
            self._block(node.children)
            self._state = state
        elif kind in ("compound_statement", "do_group", "variable_assignments", "ERROR"):
            self._block(node.children)
        elif kind == "function_definition":
            name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
            state.functions |= {text_of(name): body} if name and body else {}
        elif kind == "variable_assignment":
            self._assign(node)
        elif kind in ("declaration_command", "unset_command"):
            for child in node.named_children:
                if child.type == "variable_assignment":
                    self._assign(child)
                elif kind == "unset_command":
                    state.variables.pop(text_of(child), None)
                else:
                    self._expander.words(child)
        elif kind in ("for_statement", "c_style_for_statement", "while_statement"):
            self._loop(node)
        elif kind in ("if_statement", "case_statement", "elif_clause", "else_clause", "case_item", "negated_command"):
            self._branches(node)
        else:
            self._expander.follow_substitutions(node) if node.named_child_count else None
            self._substitute(node) if kind == "command_substitution" else None
        if kind not in ("subshell", "compound_statement"):
            self._passed, self._last_is_test, self._output = frozenset(), False, None

    def _assign(self, node: "Node") -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        assert name
        if value and value.type == "array":
            self._expander.follow_substitutions(value)
        word = self._expander.value(value) if value and value.type != "array" else Word("")
        if name.type == "variable_name" and node.children[1].type == "=" and not (value and value.type == "array"):
            self._state.variables[text_of(name)] = word
        else:
            self._state.variables.pop(text_of(name).partition("[")[0], None)

    def _branches(self, node: "Node") -> None:
        before = self._state.copy()
        for child in node.named_children:
            if child.type in ("elif_clause", "else_clause", "case_item"):
                self._state.merge(before)
            if child.type != "comment":
                self._statement(child)
        self._state.merge(before)

    def _loop(self, node: "Node") -> None:
        before, name, body = self._state.copy(), node.child_by_field_name("variable"), node.child_by_field_name("body")
        if name and body:
            words = [word for child in node.children_by_field_name("value") for word in self._expander.words(child)]
            items = [one for word in words for one in self._each(word)]
            if not 0 < len(items) <= MOST_TURNS:
                items = [Word("", f"it depends on `${text_of(name)}`", _covering(items))]
            turns = [({text_of(name): item._replace(is_wildcard=False)}, [body]) for item in items]
        else:
            turns = [({}, node.named_children)]
        for variables, parts in turns:
            self._state.variables |= variables
            self._block(parts)
        after = self._state.copy()
        self._state.merge(before)
        changed = {key for key, word in before.variables.items() if after.variables.get(key) != word}
        is_known = bool(name) and not any(word.why for variables, _ in turns for word in variables.values())
        if not is_known and (after.cwd != before.cwd or changed):
            # A later turn begins where this one ended.
            self._state.variables |= turns[0][0]
            self._block(turns[0][1])
            self._state.merge(before)

    def _each(self, word: Word) -> list[Word]:
        """The files of a wildcard, as the shell would spell them."""
        files, cwd = self.effects.files(word, self._state.cwd) if word.is_wildcard else [], self._state.cwd or ""
        if not files or files[0].why:
            return [word]
        return [one if word.start.startswith("/") else one.after(len(cwd) + 1) for one in files]

    def _simple(self, node: "Node", more: list[Word]) -> None:
        expander, words = self._expander, []
        for child in node.named_children:
            if child.type == "variable_assignment":
                expander.follow_substitutions(child)
                self._state.variables.pop(text_of(child).partition("=")[0], None)
            elif child.type == "subshell":
                self._compound(child)
            elif not child.type.endswith("_redirect") and child.type != "comment":
                words += expander.words(child)
        self._output = None
        self._call_here([*words, *more])

    def _call_here(self, words: list[Word]) -> None:
        """A command that can change this shell's own state."""
        name, state, rest = words[0].text if words else ":", self._state, words[1:]
        if name in state.functions:
            state.variables |= {str(number): word for number, word in enumerate(rest, 1)}
            self._unit(_Unit(state.functions[str(name)], []))
        elif name in ("cd", "pushd", "popd"):
            self._change_folder(str(name), [word for word in rest if word.text not in ("--", "-P", "-L")])
        elif name == "eval":
            why = next((word.why for word in rest if word.why), "")
            self._evaluate(Word(" ".join(word.start for word in rest), why and f"`eval` is given a text and {why}"))
        elif name in ("builtin", "command", "time") and rest and not rest[0].start.startswith("-"):
            self._call_here(rest)
        elif name in ("read", "mapfile", "readarray", "getopts") or (name == "printf" and Word("-v") in rest):
            self._read_into([word.start for word in rest if word.start.isidentifier()], name == "read")
        else:
            state.has_pipefail |= name == "set" and Word("pipefail") in rest and rest[0].start.startswith("-")
            if name in ("source", "."):
                state.variables = {key: word for key, word in state.variables.items() if key == "HOME"}
            self.call(words, state.cwd)

    def _read_into(self, names: list[str], is_line: bool) -> None:
        for name in names:
            self._state.variables.pop(name, None)
        if is_line and len(names) == 1 and (pattern := _covering(self._streams.input or [])):
            self._state.variables[names[0]] = Word("", "it comes from another program", pattern)

    def _change_folder(self, name: str, words: list[Word]) -> None:
        state, effects = self._state, self.effects
        if name == "popd":
            state.cwd = state.folders.pop() if state.folders else None
            return
        state.folders += [state.cwd] * (name == "pushd")
        previous, target = state.cwd, words[0] if words else state.variables.get("HOME", Word("", "no home"))
        target = state.variables.get("OLDPWD", Word("", "no folder")) if target.text == "-" else target
        found = effects.files(target, state.cwd)
        state.cwd = found[0].text and os.path.normpath(found[0].text) if len(found) == 1 else None
        state.variables["OLDPWD"] = Word(previous) if previous else Word("", "the earlier folder is not known")
        # If it fails, what follows runs where it was.
        is_missing = effects.place.is_live and state.cwd and not effects.is_folder(state.cwd)
        if is_missing and not (self._streams.must_succeed or effects.acts):
            state.cwd = previous

    def call(self, words: list[Word], cwd: str | None) -> None:
        while words and re.match(r"\w+=", words[0].start):
            words = words[1:]
        if not words:
            return
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise _TooMuch
        name, rest, piped = name_of(words[0]), words[1:], self._streams.input
        if name is None:
            self.effects.anything(words[0].why)
        elif name in self.effects.place.settings.programs:
            run_program(self, name, rest, cwd)
        elif name in (*_SHELLS, "source", "."):
            self._shell(name, rest, cwd)
        elif name == "xargs":
            self._xargs(rest, cwd)
        elif name == "find":
            self._output = run_find(self, rest, cwd)
        elif name == "tar":
            run_tar(self, rest, cwd)
        elif name in ("apply_patch", "applypatch"):
            note_run(self.effects, name, [])
            follow_patch(self.effects, (rest or piped or [Word("")])[0], cwd)
        elif name == "trap" and rest[1:]:
            self.script(rest[0], cwd)
        else:
            run_program(self, name, rest, cwd)
            self._output = self._printed(name, rest, cwd)

    def _printed(self, name: str, words: list[Word], cwd: str | None) -> list[Word] | None:
        texts, tree = [word.text for word in words], self.effects.place.tree
        if name == "pwd" and cwd:
            return [Word(cwd)]
        if name == "git" and texts == ["rev-parse", "--show-toplevel"] and tree and cwd == self.effects.place.cwd:
            return [Word(tree)]
        if name == "mktemp" and set(texts) <= {"-d"}:
            return [Word("/tmp/tmp.", "`mktemp` chooses it", "/tmp/tmp.?*")]
        if name == "date" and not any("/" in (text or "/") or "%D" in (text or "") for text in texts):
            return [Word("", "it is the date", "?*")]
        if name == "echo" and words and not words[0].start.startswith("-"):
            return [Word(" ".join(map(str, texts)))] if None not in texts else words[:1] * (len(words) == 1) or None
        is_filter = name in ("head", "tail", "sort", "uniq") or (name in ("grep", "cat") and "-o" not in texts)
        has_files = sum(not word.start.startswith("-") and not word.start.isdigit() for word in words) > (
            name == "grep"
        )
        lines = self._streams.input or []
        is_whole = name == "cat" or all(line.why for line in lines)
        return lines if is_filter and is_whole and not has_files else None

    def _shell(self, name: str, words: list[Word], cwd: str | None) -> None:
        note_run(self.effects, name, words)
        found = read_arguments(_INTERPRETER, words)
        operands, piped = found.command, self._streams.input
        if "-n" in found.flags or found.flags & {"--version", "--help"}:
            return
        if "-c" in found.flags and operands:
            self.script(operands[0], cwd, operands[1:])
        elif operands and operands[0].text not in ("-", "/dev/stdin", "/dev/fd/63") and "-s" not in found.flags:
            self.effects.file(READ, operands[0], cwd)
        elif operands or piped:
            is_known = piped and len(piped) == 1 and not (operands and operands[0].text == "/dev/fd/63")
            self.script(piped[0] if piped and is_known else Word("", "its commands come from another program"), cwd)

    def _xargs(self, words: list[Word], cwd: str | None) -> None:
        note_run(self.effects, "xargs", words)
        found = read_arguments(_XARGS, words)
        mark = next((word.start for role, word in found.values if role == "mark"), "{}" * ("-i" in found.flags))
        items = self._streams.input or [Word("", "it comes from another program")]
        for file in (word for role, word in found.values if role == "read"):
            self.effects.file(READ, file, cwd)
            items = [Word("", "it comes from a file")]
        items = [one for item in items for one in ([item] if item.why else map(Word, item.start.split()))]
        self._streams = self._streams._replace(input=None)
        for item in items if mark else ():
            self.call([with_item(word, mark, item) for word in found.command], cwd)
        if found.command and not mark:
            self.call([*found.command, *items], cwd)


def _covering(words: list[Word]) -> str | None:
    """One pattern for several that begin alike."""
    patterns = [word.pattern for word in words]
    if not patterns or None in patterns:
        return None
    starts = {str(pattern).partition("/**")[0] for pattern in patterns}
    return patterns[0] if len(set(patterns)) == 1 else f"{starts.pop()}/**" if len(starts) == 1 else None


def _flattened(node: "Node") -> Iterator[_Unit | str]:
    if node.type in ("list", "pipeline"):
        for child in node.children:
            if child.type != "comment":
                yield from _flattened(child) if child.is_named else [child.type]
    elif node.type == "redirected_statement":
        body = node.child_by_field_name("body")
        parts = list(_flattened(body)) if body else [_Unit(node.children[0].children[0], [])]
        redirects = [child for child in node.named_children if child.type.endswith("_redirect")]
        assert isinstance(parts[-1], _Unit)
        yield from (*parts[:-1], _Unit(parts[-1].node, parts[-1].redirects + redirects))
        # What follows a here-document's start on its line is inside that redirection's node.
        for redirect in (one for one in redirects if one.type == "heredoc_redirect"):
            for index, child in enumerate(redirect.children):
                if child.type in ("&&", "||"):
                    yield child.type
                elif child.type == "pipeline" or redirect.field_name_for_child(index) == "right":
                    yield from _flattened(child)
    else:
        yield _Unit(node, [])


def _program_in(unit: _Unit) -> str:
    name = unit.node.child_by_field_name("name") if unit.node.type == "command" else None
    return text_of(name) if name else ""


def _redirects_output(unit: _Unit) -> bool:
    written = (text_of(one) for one in (*unit.node.children, *unit.redirects) if one.type == "file_redirect")
    return any(re.match(r"(1|&)?>(?!&2)", one) for one in written)
