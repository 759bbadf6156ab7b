"""What each name in an expression stands for: a kind, a field, a roster attribute or a constant."""

import ast
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from teamwatch.policy.model import Field, Roster
from teamwatch.policy.source import DEEPEST_EXPRESSION, Source, declared_as, spelling, split_dots
from teamwatch.policy.space.zone import Zone
from teamwatch.policy.tools import is_whole_object, tools_allowed
from teamwatch.policy.tree import (
    AMOUNT,
    ANY,
    BOOL,
    NUMBER,
    OBJECT,
    TABLE,
    TEXT,
    Branch,
    Const,
    Item,
    Node,
    Read,
    Selector,
    family,
)
from teamwatch.wording import nearest, quote, suggest

MOST_PARTS = 5_000
DEEPEST_LOOP = 3


@dataclass(frozen=True)
class Declared:
    events: Mapping[str, Mapping[str, Field]]
    roster: Roster
    constants: Mapping[str, Const]
    definitions: Mapping[str, Source]
    zones: Mapping[str, Zone]
    derived_kinds: frozenset[str]
    has_terrain: bool


@dataclass(frozen=True)
class Names:
    """The names in view at one place in a rule."""

    declared: Declared
    source: Source
    scope: str
    trigger: tuple[str, ...] | None
    """The trigger's kinds: none at `mission_end`. None inside `when`, where the trigger is the event at hand."""
    candidate: tuple[str, ...] | None = None
    """Inside a selector, the kinds of the event at hand."""
    when: Selector | None = None
    branches: tuple[Branch, ...] = ()
    """What the event at hand is known to match, which may tell its tool."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables of the comprehensions around, with their types."""
    expanding: tuple[str, ...] = ()
    depth: int = 0
    parts: Iterator[int] = field(default_factory=count)
    """Counts the parts of the whole expression, which names can multiply."""

    def deeper(self, node: ast.expr) -> "Names":
        if self.depth >= 2 * DEEPEST_EXPRESSION or next(self.parts) > MOST_PARTS:
            limits = f"{MOST_PARTS:,} parts or {2 * DEEPEST_EXPRESSION} levels"
            raise self.source.error(node, f"with its names written out, the expression has more than {limits}.")
        return replace(self, depth=self.depth + 1)

    def expand(self, node: ast.expr) -> "tuple[ast.expr, Names] | None":
        """If this is a name under `define`, what it stands for, to be read where it is used."""
        if not isinstance(node, ast.Name) or node.id not in self.declared.definitions:
            return None
        if node.id in self.expanding:
            raise self.source.error(node, f"{quote(node.id)} is defined by itself: {' uses '.join(self.expanding)}.")
        source = self.declared.definitions[node.id]
        return source.tree, replace(self.deeper(node), source=source, expanding=(*self.expanding, node.id))

    def binding(self, variable: ast.Name, type_: str) -> "Names":
        fields = [name for kind in self.candidate or self.trigger or () for name in self.declared.events[kind]]
        taken = {"it", "agent", "time", *self.variables, *self.declared.definitions, *self.declared.constants}
        if variable.id in taken or variable.id in (spelling(name).split(".")[0] for name in fields):
            raise self.source.error(
                variable, f"{quote(variable.id)} already means something here: choose another name."
            )
        if len(self.variables) == DEEPEST_LOOP:
            raise self.source.error(variable, f"comprehensions are nested more than {DEEPEST_LOOP} deep.")
        return replace(self, variables={**self.variables, variable.id: type_})

    def inside(self, *branches: Branch) -> "Names":
        return replace(self, candidate=tuple(dict.fromkeys(branch.kind for branch in branches)), branches=branches)

    def kind(self, node: ast.expr) -> str:
        base, rest = split_dots(node)
        if not isinstance(base, ast.Name):
            raise self.source.error(node, "expected a selector: kind, kind(condition, …) or one | another.")
        written = ".".join([base.id, *rest]).casefold()
        if self.trigger is None and nearest(written, ["mission_end", *self.declared.events]) == "mission_end":
            raise self.source.error(node, f"unknown kind {quote(written)}. Did you mean `when: mission_end`, alone?")
        return self._declared(node, "kind", written, self.declared.events)

    def value(self, node: ast.expr) -> Node:
        base, rest = split_dots(node)
        if not isinstance(base, ast.Name):
            raise self.source.error(node, "only a name has fields. Put `kind(…).field` inside sum, distinct or last.")
        if not rest and base.id in self.declared.constants:
            return self.declared.constants[base.id]
        if base.id in self.variables:
            if rest and self.variables[base.id] not in (ANY, TABLE):
                raise self.source.error(node, f"{quote(base.id)} is {self.variables[base.id]}, which has no fields.")
            return Item(ANY if rest else self.variables[base.id], base.id, ".".join(rest))
        if base.id in self.declared.definitions:
            raise self.source.error(
                node, f"{quote(base.id)} has no fields here. Write last({'.'.join([base.id, *rest])})."
            )
        path = [base.id, *rest]
        if base.id == "it" and rest:
            return self.read(node, rest, of_trigger=self.trigger is not None)
        if path in (["true"], ["false"]):
            return Const(BOOL, path == ["true"])
        return self.read(node, path, of_trigger=self.candidate is None)

    def read(self, node: ast.expr, path: list[str], of_trigger: bool) -> Read:
        kinds = (self.trigger if of_trigger else self.candidate) or ()
        written = ".".join(path)
        if not kinds and not (path[0] == "agent" and (self.scope == "agent" or self._is_squad(path))):
            cause = "a mission_end rule has no trigger to read, but for `agent` at `scope: agent`"
            raise self.source.error(node, f"unknown name {quote(written)}: {cause}. {self._suggest_constant(written)}")
        if written in ("agent", "time"):
            return Read(TEXT if written == "agent" else NUMBER, written, of_trigger, text=written)
        if path[0] == "agent":
            types = self.declared.roster.attribute_types
            name = self._declared(node, "roster attribute", ".".join(path[1:]), types)
            return Read(types[name], name, of_trigger, attribute=True, optional=True, text=written)
        known = (self.when.branches if self.when else ()) if of_trigger else self.branches
        declared = [self._field(node, written, kind) for kind in kinds]
        found = [
            (name, self._in_tools(node, name, one, tools_allowed(known, kind)))
            for kind, (name, one) in zip(kinds, declared, strict=True)
        ]
        if len({(name, family(one.type)) for name, one in found}) > 1:
            raise self.source.error(node, f"{quote(written)} is declared differently in {' and '.join(kinds)}.")
        name, first = found[0]
        never_negative = all(other.type == AMOUNT for _, other in found)
        optional = any(other.optional for _, other in found)
        type_ = first.type if never_negative else family(first.type)
        tools = None
        if by_tool := [pair for _, one in declared for pair in one.types]:
            tools = frozenset(tool for tool, its_type in by_tool if type_ in (its_type, family(its_type)))
            if not all(one.types for _, one in declared):
                raise self.source.error(node, f"{quote(written)} is declared differently in {' and '.join(kinds)}.")
            # Read as any number, it is there in whichever tool has it.
            tools = tools if type_ == AMOUNT or first.is_mixed else None
        return Read(type_, name, of_trigger, False, optional, tools=tools, text=written)

    def _in_tools(self, node: ast.expr, name: str, declared: Field, tools: frozenset[str] | None) -> Field:
        """An argument as it is in the tools that the selector allows."""
        if not declared.types or (tools is None and not declared.is_mixed):
            return declared
        types = {type_ for tool, type_ in declared.types if tools is None or tool in tools}
        if len(set(map(family, types))) != 1:
            each = {family(type_): f"{type_} in {quote(tool)}" for tool, type_ in reversed(declared.types)}
            remedy = f"Name the tool in the selector, as in tool_call(name == {quote(declared.types[0][0])})"
            raise self.source.error(node, f"{quote(name)} is {' and '.join(sorted(each.values()))}. {remedy}.")
        return replace(declared, type=min(types) if len(types) == 1 else NUMBER)

    def _is_squad(self, path: list[str]) -> bool:
        return self.scope == "squad" and path == ["agent", "squad"]

    def _suggest_constant(self, written: str) -> str:
        return suggest(written, self.declared.constants) if self.declared.constants else ""

    def _field(self, node: ast.expr, written: str, kind: str) -> tuple[str, Field]:
        fields = self.declared.events[kind]
        if declared_as(written, fields):
            name = self._declared(node, "field", written, fields)
            return name, fields[name]
        parents = {name[:at] for name in fields for at, letter in enumerate(name) if letter == "."}
        if objects := declared_as(
            written, [name for name in {"args", *parents} if is_whole_object(kind, name, fields)]
        ):
            return min(objects), Field(OBJECT, optional=True)
        if written.isupper():
            raise self.source.error(node, f"unknown constant {written}. {suggest(written, self.declared.constants)}")
        known = ["agent", "time", *map(spelling, fields), *self.declared.constants, *self.declared.definitions]
        hint = suggest(written, known)
        if "." not in written and not nearest(written, known, cutoff=0.7):
            hint += " Text goes in quotes."
        raise self.source.error(node, f"unknown field {quote(written)} of {kind}. {hint}")

    def _declared(self, node: ast.expr, what: str, written: str, names: Collection[str]) -> str:
        found = declared_as(written, names)
        if not found:
            raise self.source.error(node, f"unknown {what} {quote(written)}. {suggest(written, map(spelling, names))}")
        if len(found) > 1:
            raise self.source.error(node, f"{quote(written)} may be {' or '.join(map(quote, found))}: rename one.")
        return found[0]
