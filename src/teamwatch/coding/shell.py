"""Follows a shell command, without running it: its lists, pipes, redirections, substitutions, branches and loops.

Every branch is followed, so the acts are all that the command may do. Where branches disagree on a variable, it is
unknown afterwards. Where they disagree on the folder, what follows acts in each.
"""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from teamwatch.coding import syntax
from teamwatch.coding.builtins import CHANGE_FOLDER, as_positional, change_folder, change_state
from teamwatch.coding.context import Context, Lines, Tests
from teamwatch.coding.effects import NOWHERE, Cwd, Effects, TooMuch, path_of
from teamwatch.coding.launch import launch
from teamwatch.coding.outputs import FROM_A_PROGRAM, is_shown_through
from teamwatch.coding.state import State, any_of, either
from teamwatch.coding.syntax import Pipeline, Unit, text_of
from teamwatch.coding.words import A_NUMBER, UNKNOWN_HOME, Expander, Word, joined, one_of, unknown
from teamwatch.policy.coding import READ, WRITE
from teamwatch.wording import shorten

if TYPE_CHECKING:
    from tree_sitter import Node

LONGEST_COMMAND, MOST_STEPS, MOST_WORDS, DEEPEST, MOST_TURNS = 1_000_000, 2_000, 20_000, 30, 50
# After `time` or `coproc`, the parser takes the words of a compound command for a simple one's.
_BEFORE_COMMAND = ("builtin", "command", "time", "coproc", "{", "do", "then", "else", "if", "elif", "while", "until")
_BRANCHES = ("if_statement", "case_statement", "elif_clause", "else_clause", "case_item", "negated_command")
_ASSIGNS = re.compile(r"\$\{(\w+):?=")


class _Ending(NamedTuple):
    """What is known of how the last command ended."""

    passed: Tests = frozenset()
    """Those that have passed, if it has succeeded."""
    is_test: bool = False
    """If it has failed, tests have."""
    output: Lines = None
    is_sure: bool = False
    """It is taken to succeed, as an assignment or a `cd` is."""
    is_cd: bool = False
    exits: bool = False


class Command:
    def __init__(self, effects: Effects, cwd: Cwd) -> None:
        self._effects, home = effects, effects.place.home
        self._state = State(cwd, {"HOME": Word(home) if home else UNKNOWN_HOME})
        self._context = Context(self, effects, cwd, {})
        self._expander, self._ending = Expander(self), _Ending()
        self._steps = self._words = self._depth = self._parsed = 0
        self.tests: list[int] = []
        """For each run of tests, how many edits came before it."""

    def follow(self, text: Word) -> None:
        """It raises `TooMuch` or `RecursionError` for a command that is too large."""
        self._evaluate(text)

    def outcome_of_tests(self, has_failed: bool) -> bool | None:
        """Whether they passed on the files as the command leaves them. None if its exit status does not show that."""
        if has_failed:
            return False if self._ending.is_test else None
        have_all_passed = len(self._ending.passed) == len(self.tests)
        return True if have_all_passed and self.tests[-1] == self._effects.edits else None

    # For programs, as `context.Shell`.

    def call(self, words: list[Word], context: Context) -> Lines:
        self._step(len(words))
        return launch(words, context)

    def script(
        self, text: Word, context: Context, positional: list[Word] | None = None, has_pipefail: bool = False
    ) -> None:
        saved, variables = (self._state, self._context), dict(context.environment)
        self._state = State(context.cwd, variables, frozenset(variables), positional and as_positional(positional))
        self._state.functions, self._state.has_pipefail = dict(saved[0].functions), has_pipefail
        self._context = context
        self._evaluate(text)
        self._state, self._context = saved

    def note_tests(self) -> None:
        self._ending = _Ending(frozenset([len(self.tests)]), is_test=True)
        self.tests.append(self._effects.edits)

    def hide_status(self) -> None:
        self._ending = _Ending()

    def follows_tests(self, context: Context) -> bool:
        return any(self.tests[number] == self._effects.edits for number in context.passed)

    # For words, as `words.Scope`.

    def variable(self, name: str) -> list[Word] | None:
        return self._state.variable(name)

    @property
    def expands_plainly(self) -> bool:
        return self._state.expands_plainly

    def substitute(self, node: "Node") -> Word:
        written, parts = text_of(node).strip(), node.named_children
        if written.startswith("`") and "\\" in written:
            parts = self._parse(syntax.in_backticks(written[1:-1])).named_children
        output = self._captured(parts) or []
        if node.type == "process_substitution":
            return Word("/dev/fd/63")
        return output[0] if len(output) == 1 else one_of(output, f"it is the output of `{shorten(written)}`")

    def _captured(self, parts: list["Node"]) -> Lines:
        """Follows commands in a subshell, whose output the agent does not see."""
        saved = self._state, self._context, self._ending
        self._state, self._context = self._state.copy(), self._context._replace(is_shown=False)
        self._ending = _Ending()
        for part in parts:
            if part.type == "file_redirect":
                self._redirect(part)
            elif part.type != "comment":
                self._statement(part)
        output = self._ending.output if len(parts) == 1 else None
        self._state, self._context, self._ending = saved
        return output

    # From text down to single commands.

    def _step(self, words: int = 0) -> None:
        self._steps, self._words = self._steps + 1, self._words + words
        if self._steps > 2 * MOST_STEPS or self._words > MOST_WORDS or self._depth > DEEPEST:
            raise TooMuch

    def _parse(self, text: str) -> "Node":
        self._parsed += len(text)
        if self._parsed > LONGEST_COMMAND:
            raise TooMuch
        root = syntax.parse(text)
        if root.descendant_count > 5 * MOST_WORDS:
            raise TooMuch
        if root.has_error:
            self._effects.anything("the command cannot be parsed")
        return root

    def _evaluate(self, text: Word) -> None:
        if text.text is None:
            self._effects.anything(text.why)
            self._state.cwd, self._state.variables = NOWHERE, {}
        else:
            self._block(self._parse(text.text).children)

    def _block(self, nodes: list["Node"]) -> None:
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if not node.is_named or node.type == "comment":
                continue
            before = self._state.copy() if following and following.type == "&" else None
            self._statement(node)
            if before:
                self._state, self._ending = before, _Ending()

    def _statement(self, node: "Node") -> None:
        """A list. It keeps the state in which all so far has succeeded apart from that in which it has failed."""
        pipelines, outer, passed = syntax.pipelines_of(node), self._context, frozenset[int]()
        last_or = max((index for index, one in enumerate(pipelines) if one.joiner == "||"), default=0)
        succeeded: State | None = self._state
        failed: State | None = None
        for index, pipeline in enumerate(pipelines):
            is_and = pipeline.joiner == "&&"
            before = (succeeded if is_and else failed) or self._state
            self._state, passed = before.copy(), passed if is_and else frozenset()
            self._pipeline(pipeline, outer._replace(passed=outer.passed | passed))
            if_succeeded, if_failed = self._outcomes(before, expects_failure=index < last_or)
            if is_and:
                succeeded, failed, passed = if_succeeded, any_of(failed, if_failed), passed | self._ending.passed
            else:
                succeeded, failed = any_of(succeeded, if_succeeded), if_failed
        self._state, self._context = any_of(succeeded, failed) or self._state, outer
        output = self._ending.output if len(pipelines) == 1 else None
        self._ending = _Ending(passed, self._ending.is_test, output)

    def _outcomes(self, before: State, expects_failure: bool) -> tuple[State | None, State | None]:
        """The states after the last pipeline, if it has succeeded and if it has failed."""
        ending, after = self._ending, self._state
        if ending.exits:
            return None, None
        if ending.is_sure and not expects_failure:
            return after, None
        return after, before if ending.is_cd else after

    def _pipeline(self, pipeline: Pipeline, context: Context) -> None:
        state, units, passed = self._state, pipeline.units, frozenset[int]()
        if len(units) > DEEPEST:
            raise TooMuch
        for index, unit in enumerate(units):
            lines = context.input if index == 0 else self._ending.output or [FROM_A_PROGRAM]
            self._context = context._replace(input=lines, is_shown=is_shown_through(units[index:], context.is_shown))
            self._state = state.copy() if len(units) > 1 else state
            self._unit(unit)
            passed = passed | self._ending.passed if state.has_pipefail else self._ending.passed
        if len(units) > 1:
            self._state, self._ending = state, _Ending(passed, self._ending.is_test, self._ending.output)

    def _unit(self, unit: Unit) -> None:
        self._depth += 1
        self._step()
        self._ending = _Ending()
        more = [word for redirect in unit.redirects for word in self._redirect(redirect)]
        if unit.node.type == "command":
            self._simple(unit.node, more)
        elif unit.node.type != "redirected_statement":
            self._compound(unit.node)
        elif more:
            self._call_here(more, {})
        if unit.node.type != "command" or syntax.redirects_output(unit):
            self._ending = self._ending._replace(output=None)
        self._depth -= 1

    def _redirect(self, node: "Node") -> list[Word]:
        """Returns the words after its target, which are the command's own."""
        if node.type == "heredoc_redirect":
            self._context = self._context._replace(input=[self._here_document(node)])
            more = self._words_in(node, "argument")
            return more + [word for inner in syntax.redirects_in(node) for word in self._redirect(inner)]
        if node.type == "herestring_redirect":
            self._context = self._context._replace(input=list(map(self._expander.value, node.named_children[-1:])))
            return []
        target = node.child_by_field_name("destination")
        if target and re.match(r"<\s+<\(", text_of(node)) and target.end_byte == node.end_byte:
            self._context = self._context._replace(input=self._captured(target.named_children) or [FROM_A_PROGRAM])
            return []
        words = self._words_in(node, "destination")
        sign = next((child.type for child in node.children if not child.is_named), "")
        if sign.endswith("-"):  # It closes a descriptor, and has no target.
            return words
        if words and not (sign.endswith("&") and re.fullmatch(r"\d+-?|-", words[0].text or "")):
            self._effects.file(READ if "<" in sign else WRITE, words[0], self._state.cwd)
            if "<" in sign:
                self._context = self._context._replace(input=[unknown("it comes from a file")])
        return words[1:]

    def _words_in(self, node: "Node", field: str) -> list[Word]:
        return [word for child in node.children_by_field_name(field) for word in self._expander.words(child)]

    def _here_document(self, node: "Node") -> Word:
        parts = {child.type: text_of(child) for child in node.children if child.type.startswith("heredoc_")}
        body = parts.get("heredoc_body", "")
        if re.search(r"['\"\\]", parts.get("heredoc_start", "")) or not re.search(r"[$`\\]", body):
            return Word(body)
        for command in syntax.commands_in_here_document(body):
            self._step()
            if command is None:
                self._effects.anything("a command in its here-document cannot be parsed")
            else:
                self._captured(self._parse(command).named_children)
        return unknown("its here-document has expansions")

    def _compound(self, node: "Node") -> None:
        kind = node.type
        if kind == "subshell":
            before = self._state.copy()
            self._block(node.children)
            self._state = before
        elif kind in ("compound_statement", "do_group", "variable_assignments", "ERROR") and not _is_arithmetic(node):
            self._block(node.children)
            self._ending = self._ending._replace(exits=_ends_in_exit(node))
        elif kind == "function_definition" and (name := node.child_by_field_name("name")):
            self._state.functions[text_of(name)] = node
        elif kind == "variable_assignment":
            self._state.assign(*self._assignment(node))
            self._ending = _Ending(is_sure=not re.search(r"\$\(|`", text_of(node)))
        elif kind in ("declaration_command", "unset_command"):
            self._declare(node)
            self._ending = _Ending(is_sure=True)
        elif kind in ("for_statement", "c_style_for_statement", "while_statement"):
            self._loop(node)
            self._ending = _Ending()
        elif kind in _BRANCHES:
            self._branches(node)
            self._ending = _Ending()
        elif kind in syntax.SUBSTITUTIONS:
            self.substitute(node)
        else:
            self._expander.follow_substitutions(node)

    def _assignment(self, node: "Node") -> tuple[str, Word | None]:
        """Only a whole, single value is kept."""
        name, value = re.split(r"[+=\[]", text_of(node))[0], node.child_by_field_name("value")
        if text_of(node).startswith(f"{name}=") and not (value and value.type == "array"):
            return name, self._expander.value(value) if value else Word("")
        self._expander.follow_substitutions(node)
        return name, None

    def _declare(self, node: "Node") -> None:
        keyword, state = node.children[0].type, self._state
        for child in node.named_children:
            if child.type == "variable_assignment":
                name, word = self._assignment(child)
                state.assign(name, word)
                names = [name]
            else:
                names = [word.start.partition("=")[0] for word in self._expander.words(child)]
                for name in names:
                    state.has_references |= keyword != "export" and bool(re.fullmatch(r"-\w*[nilu]\w*", name))
                    if keyword != "export" or child.type != "variable_name":
                        state.assign(name, None)
                    if keyword == "unset":
                        state.functions.pop(name, None)
            if keyword == "export":
                state.exported |= set(names)

    def _branches(self, node: "Node") -> None:
        """Each part may be the last to run, and each clause may begin after any of those before it."""
        reached = self._state.copy()
        for child in node.named_children:
            if child.type in _BRANCHES[2:5]:
                self._state = reached.copy()
            if child.type != "comment":
                self._statement(child)
            reached = either(reached, self._state)
        self._state = reached

    def _loop(self, node: "Node") -> None:
        variable, parts = node.child_by_field_name("variable"), node.named_children
        turns: list[Mapping[str, Word]] = [{}]
        if variable:
            name, parts = text_of(variable), node.children_by_field_name("body")
            items = [one for word in self._words_in(node, "value") for one in self._items_of(word)]
            if not 0 < len(items) <= MOST_TURNS:
                items = [one_of(items, f"it depends on `${name}`")]
            turns = [{name: item._replace(is_wildcard=False, may_split=False)} for item in items]
        elif node.type == "c_style_for_statement":
            counters = re.findall(r"^for\s*\(\(\s*(\w+)\s*=", text_of(node))
            turns = [{name: unknown("it counts the turns", A_NUMBER) for name in counters}]
            parts = [part for part in parts if part.type != "variable_assignment" or "$(" in text_of(part)]
        is_counted = bool(variable) and not any(word.why for turn in turns for word in turn.values())
        # A later turn begins where any earlier one ended, so the turns are repeated until they change nothing more.
        while True:
            before = self._state.copy()
            for turn in turns:
                start = self._state.copy()
                self._state.variables |= turn
                self._block(parts)
                self._state = either(start, self._state)
            if is_counted or self._state == before:
                return

    def _items_of(self, word: Word) -> list[Word]:
        """The files of a wildcard, as the shell would spell them."""
        folder = path_of(self._state.cwd)
        files = self._effects.files(word, self._state.cwd) if word.is_wildcard and folder else []
        if not folder or not files or files[0].why:
            return [word]
        return files if word.start.startswith("/") else [one.after(len(folder) + 1) for one in files]

    def _simple(self, node: "Node", more: list[Word]) -> None:
        words = [word for parts in syntax.written_words(node) for word in self._expander.words(*parts)]
        environment = {}
        for child in node.named_children:
            if child.type == "variable_assignment":
                name, word = self._assignment(child)
                environment[name] = word or unknown(f"it depends on `${name}`")
            elif child.type == "subshell":
                self._compound(child)
        for name in _ASSIGNS.findall(text_of(node)):
            self._state.assign(name, None)
        self._call_here([*words, *more], environment)

    def _call_here(self, words: list[Word], environment: Mapping[str, Word]) -> None:
        """A command that can change this shell's own state."""
        while words[1:] and words[0].text in _BEFORE_COMMAND and not words[1].start.startswith("-"):
            words = words[1:]
        name, state, rest = (words[0].text or "") if words else "", self._state, words[1:]
        if name in state.functions or name == "eval":
            state.variables |= environment
            if name == "eval":
                self._evaluate(joined(rest))
            else:
                self._function(state.functions[name], rest)
            for variable in environment:
                self._state.variables.pop(variable, None)
        elif name == "trap" and rest[1:]:
            before = state.copy()
            self._evaluate(rest[0])
            self._state, self._ending = before, _Ending()
        elif name in CHANGE_FOLDER:
            change_folder(state, self._effects, name, rest)
            is_missing = any(folder.text and self._effects.is_missing(folder.text) for folder in state.cwd)
            self._ending = _Ending(is_sure=not is_missing, is_cd=True)
        else:
            context = self._context._replace(cwd=state.cwd, environment=state.environment() | dict(environment))
            output = self.call(words, context)
            self._ending = _Ending(self._ending.passed, self._ending.is_test, output, exits=name == "exit")
            change_state(state, name, rest, context.input)

    def _function(self, definition: "Node", words: list[Word]) -> None:
        """Its variables may be its own, so those that it changes are unknown afterwards."""
        before, self._state.positional = self._state.copy(), as_positional(words)
        for body in definition.children_by_field_name("body"):
            self._unit(Unit(body, syntax.redirects_in(definition)))
        self._state.variables, self._state.positional = either(before, self._state).variables, before.positional
        if re.search(r"\breturn\b", text_of(definition)):
            self._state, self._ending = either(before, self._state), _Ending()


def _is_arithmetic(node: "Node") -> bool:
    return text_of(node).startswith("((")


def _ends_in_exit(node: "Node") -> bool:
    return any(last.type == "command" and text_of(last).split()[:1] == ["exit"] for last in node.named_children[-1:])
