"""Warnings about rules that the log never exercised. A misspelt value looks just like an all-clear."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from teamwatch.engine.index import Index
from teamwatch.engine.scan import Findings
from teamwatch.evidence.schema import Schema
from teamwatch.policy import Rule
from teamwatch.policy.kinds import CROSSING_EVENTS
from teamwatch.policy.tree import TEXT, Const, Lookup, Node, Op, Read, Selector, children
from teamwatch.wording import LONGEST_QUOTE, nearest, quote

_MOST_COMPARED = 2_000
_MOST_NAMED_IN_A_LIST = 50
Use = tuple[tuple[str, ...], Node]
"""A part of a rule, with the kinds of the event that it reads."""


class Coverage:
    """Gathers, over all the missions, the values that the rules compare with texts or that may be absent."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._policy = schema, schema.policy
        self._uses = {name: list(_uses(rule)) for name, rule in self._policy.rules.items()}
        self._judged: set[str] = set()
        self._values: dict[tuple[tuple[str, ...], Read], set[Any]] = {}
        self._presence: dict[tuple[tuple[str, ...], Read], set[bool]] = {}
        for kinds, node in chain.from_iterable(self._uses.values()):
            if read := _compared(node)[0]:
                self._values[kinds, read] = set()
            elif isinstance(node, Read) and _is_optional(schema, kinds, node):
                self._presence[kinds, node] = set()

    def note_judged(self, findings: Mapping[str, Findings]) -> None:
        self._judged.update(name for name, found in findings.items() if found.trigger_count or found.undecided)

    def add(self, index: Index) -> None:
        for (kinds, read), values in self._values.items():
            if not read.attribute:
                values.update(index.mission.streams if read.name == "agent" else self._column(index, kinds, read))
        for (kinds, read), presence in self._presence.items():
            if True not in presence:
                presence.update(value is not None for value in self._column(index, kinds, read))

    def _column(self, index: Index, kinds: tuple[str, ...], read: Read) -> Iterable[Any]:
        return index.values(kinds, self._schema.slots[read.name])

    def warnings(self, rules: Iterable[Rule]) -> list[str]:
        named = {text for uses in self._uses.values() for _, node in uses for text in _compared(node)[1]}
        warnings: dict[str, None] = {}
        for rule in rules:
            name, prefix = rule.name, f"rule {quote(rule.name)}"
            if rule.when and name not in self._judged:
                warnings[f"{prefix} was never judged: no event matches `{rule.when.text}`{self._hint(rule.when)}"] = (
                    None
                )
            for kinds, node in self._uses[name]:
                warnings.update(dict.fromkeys(f"{prefix}: {miss}" for miss in self._near_misses(kinds, node, named)))
                if isinstance(node, Read) and self._presence.get((kinds, node)) == {False}:
                    warnings[f"{prefix} reads {quote(node.name)}, which no {' or '.join(kinds)} event carried"] = None
        return list(warnings)

    def _hint(self, when: Selector) -> str:
        is_sent = self._policy.zones and not self._policy.derived_kinds and CROSSING_EVENTS.keys() & when.kinds
        return "; to derive enter and leave from positions, take both out of `events`" if is_sent else ""

    def _near_misses(self, kinds: tuple[str, ...], node: Node, named: set[str]) -> Iterator[str]:
        read, texts = _compared(node)
        if read is None:
            return
        occurring, whose = self._values[kinds, read], "no event has"
        if read.attribute:
            roster = self._policy.roster
            occurring = {member.attributes.get(read.name) for member in (*roster.named.values(), *roster.patterns)}
            whose = "no agent has"
        for text in texts[:_MOST_NAMED_IN_A_LIST]:
            if close := _near_miss(text, occurring, named):
                if text in occurring:
                    yield f"{read.text} is also written {quote(close)}, which does not match {quote(text)}"
                else:
                    yield f"{whose} {read.text} {quote(text)}; did you mean {quote(close)}?"


def _is_optional(schema: Schema, kinds: tuple[str, ...], read: Read) -> bool:
    fields = [schema.policy.events[kind].get(read.name) for kind in kinds]
    return not read.attribute and any(field and field.optional for field in fields)


def _uses(rule: Rule) -> Iterator[Use]:
    trigger = rule.when.kinds if rule.when else ()

    def visit(node: Node, kinds: tuple[str, ...]) -> Iterator[Use]:
        read = node if isinstance(node, Read) else _compared(node)[0]
        # `last(kind.field) == "text"` reads that kind.
        looked_up = [side.selectors[0].kinds for side in children(node) if read and isinstance(side, Lookup)]
        yield trigger if read and read.of_trigger else next(iter(looked_up), kinds), node
        if isinstance(node, Lookup):
            for selector in node.every_selector:
                yield from visit_selector(selector)
                for key in (*(read for pair in node.per for read in pair), *node.by):
                    yield from visit(key, selector.kinds)
            if node.field:
                yield from visit(node.field, node.selectors[0].kinds)
        else:
            for child in children(node):
                yield from visit(child, kinds)

    def visit_selector(selector: Selector) -> Iterator[Use]:
        for branch in selector.branches:
            for condition in branch.conditions:
                yield from visit(condition, (branch.kind,))

    if rule.when:
        yield from visit_selector(rule.when)
    yield from visit(rule.deny, trigger)


def _compared(node: Node) -> tuple[Read | None, tuple[str, ...]]:
    """The text field that a comparison reads, and the texts that it holds it against."""
    if isinstance(node, Op) and node.op in ("==", "in"):
        read, constant = sorted(node.args, key=lambda side: isinstance(side, Const)) if node.op == "==" else node.args
        if isinstance(read, Lookup) and read.field and read.type == TEXT:
            read = read.field
        if isinstance(read, Read) and read.type == TEXT and isinstance(constant, Const):
            return read, constant.value if isinstance(constant.value, tuple) else (constant.value,) * (node.op == "==")
    return None, ()


def _near_miss(text: str, occurring: set[Any], named: set[str]) -> str | None:
    """A value that the log has, and the policy does not name, which differs from `text` only as a typo would."""
    if len(text) > LONGEST_QUOTE:
        return None
    folded, stem = text.strip().casefold(), _without_digits(text)
    others = [value for value in occurring if type(value) is str and abs(len(value) - len(text)) <= 2]
    others = [value for value in others if value not in named]
    if same := [value for value in others if value.strip().casefold() == folded]:
        return min(same)
    if text in occurring:
        return None
    # Names that differ only in their numbers are a family, not slips.
    others = sorted(value for value in others if value[:1].casefold() == folded[:1] or value[-1:] == text[-1:])
    return nearest(text, [value for value in others[:_MOST_COMPARED] if _without_digits(value) != stem], cutoff=0.75)


def _without_digits(text: str) -> str:
    return re.sub(r"\d+", "", text)
