"""Why a rule is broken at a trigger: the numbers in words, and the events that prove them."""

from dataclasses import dataclass, replace
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from math import inf
from typing import Any, NamedTuple

from teamwatch.detectors import mask
from teamwatch.engine.context import Context, Effort
from teamwatch.engine.judge import Judge
from teamwatch.engine.operator import MOST_WITNESSES
from teamwatch.engine.showing import is_private, show, show_as
from teamwatch.evidence.event import Event
from teamwatch.evidence.times import show_span
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Rule
from teamwatch.policy.tree import (
    BOOL,
    LIST,
    OBJECT,
    TIME,
    Approach,
    Call,
    Const,
    Each,
    Lookup,
    Node,
    Op,
    Read,
    children,
    free_variables,
    lookups,
)
from teamwatch.wording import HIDDEN, shorten

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!="}
_LARGEST = 10**300
_ONE_LINE, _LONGEST_NAME, _MOST_VALUES = 80, 40, 4
_DEMANDS = {
    ">": "limit",
    ">=": "must stay under",
    "<": "needs at least",
    "<=": "needs more than",
    "==": "must not be",
    "!=": "must be",
}


class Measure(NamedTuple):
    """A quantity that is past its limit. If it is known only within bounds, the value is the milder one."""

    text: str
    value: float
    is_too_high: bool


class _Rank(IntEnum):
    """How much a value tells a reader who has the rule's sentence, most first."""

    COMPARISON = 0
    OPERAND = 1
    VALUE = 2
    ABSENT = 3
    BULKY = 4


@dataclass(slots=True)
class Breach:
    rule: Rule
    trigger: Event
    events: list[Event]
    """The witnesses, the trigger last. At the mission's end the trigger is no event."""
    event_count: int
    message: str
    subject: str
    """The scope and keys that it is about. Breaches with one subject make a run."""
    tied: bool
    measure: Measure | None = None
    summary: str = ""
    """The few values that decided it, to be read after the rule's sentence. Empty if `message` serves as well."""


def explain(judge: Judge, context: Context) -> Breach:
    """`context` must be one at which `deny` is true."""
    context = replace(context, fine=True, most_open=None, effort=Effort(inf))
    # Most breaches stand whatever a thousand open tails may hold, and are told as well without going through them.
    brief = replace(context, most_uncertain=8)
    return _Explanation(judge, brief if judge.deny(context.trigger, brief) is True else context).breach()


class _Explanation:
    def __init__(self, judge: Judge, context: Context) -> None:
        self._judge, self._context = judge, context
        self._events: dict[Event, None] = {}
        self._private = judge.index.schema.policy.private
        self._most_witnesses = 0
        self._keys: dict[str, None] = {}
        self._measure: Measure | None = None
        self._values: dict[str, _Rank] = {}

    def breach(self) -> Breach:
        judge, context, trigger = self._judge, self._context, self._context.trigger
        # The policy's own words may hold a secret too, as the constant that a value is compared with.
        message = mask("; ".join(dict.fromkeys(self._account(judge.rule.deny, True)))) or "never allowed"
        if context.tied_triggers:
            self._events.update(dict.fromkeys(context.tied_triggers.may_be_last))
        self._events.pop(trigger, None)
        events = sorted(self._events, key=context.clock.total_order) + ([] if context.at_end else [trigger])
        subject = ", ".join([*self._scope(), *self._keys])
        count = max(len(events), self._most_witnesses)
        is_tied, shown = bool(context.tied_triggers), events[-MOST_WITNESSES:]
        return Breach(
            judge.rule, trigger, shown, count, message, subject, is_tied, self._measure, self._summary(message)
        )

    def _summary(self, message: str) -> str:
        # Where a rule has no sentence, only its expression says what is forbidden.
        if not self._judge.rule.about or len(message) <= _ONE_LINE:
            return ""
        values = self._values
        chosen = sorted(values, key=values.__getitem__)[:_MOST_VALUES]
        chosen = [value for value in chosen if values[value] is not _Rank.BULKY] or chosen[:1]
        summary = mask("; ".join(value for value in values if value in chosen))
        return summary if len(summary) < len(message) else ""

    def _note(self, value: str, rank: _Rank = _Rank.COMPARISON) -> str:
        """Offers it for the summary."""
        self._values[value] = min(rank, self._values.get(value, rank))
        return value

    def _measure_of(self, node: Op, truth: bool) -> Measure | None:
        symbol, (measured, limit) = node.op if truth else _OPPOSITE[node.op], node.args
        if symbol in ("==", "!=") or measured.type == TIME or self._private.shows_in(node):
            return None
        if isinstance(measured, Const) or (isinstance(limit, Lookup) and not isinstance(measured, Lookup)):
            symbol, measured = _MIRRORED[symbol], limit
        value = self._judge.value(measured, self._context)
        if isinstance(value, Unknown):
            value = value.low if ">" in symbol else value.high
        if not isinstance(value, int | Decimal | Fraction) or not -_LARGEST < value < _LARGEST:
            return None
        digits = str(int(value))  # A card's number may be given as a number.
        return Measure(mask(measured.text), float(value), ">" in symbol) if mask(digits) == digits else None

    def _show(self, node: Node, value: Any, bound: str = "") -> str:
        return HIDDEN if value is not None and self._private.shows_in(node) else show_as(node, value, bound)

    def _show_key(self, key: Read) -> str:
        value = self._judge.value(replace(key, is_hashed=False) if key.is_hashed else key, self._context)
        return HIDDEN if value is not None and self._private.shows_in(key) else show(value)

    def _scope(self) -> list[str]:
        for own in self._judge.scope_of(self._context.trigger):
            is_squad = isinstance(own, tuple) and own[0] == "squad"
            return [f"squad {shorten(own[1])}" if is_squad else shorten(str(self._context.trigger.agent))]
        return []

    def _account(self, node: Node, truth: bool, text: str = "") -> list[str]:
        """Why `node` has the value `truth`. `text` is how the policy spells that claim."""
        if isinstance(node, Const):
            return []
        if isinstance(node, Op) and node.op == "not":
            return self._account(node.args[0], not truth, node.text if truth else "")
        if isinstance(node, Op) and node.op in ("and", "or"):
            parts = [part for part in node.args if self._is(part, truth)]
            needed = parts if (node.op == "and") == truth else parts[:1]
            # That a value is there goes without saying beside what it is.
            said = [part for part in needed if not (truth and _is_presence(part))] or needed
            phrases = []
            for part in needed:
                values, account = dict(self._values), self._account(part, truth)
                if part in said:
                    phrases += account
                else:
                    self._values = values
            return phrases
        if isinstance(node, Lookup) and node.field is None:
            return [self._note(self._phrase(node))]
        if isinstance(node, Op) and node.op in _MIRRORED:
            self._measure = self._measure or self._measure_of(node, truth)
            if against := self._against_limit(node, truth):
                return [self._note(against)]
        return [self._claim(node, truth, node.text if truth else text or f"not ({node.text})")]

    def _claim(self, node: Node, truth: bool, claim: str) -> str:
        """A test as the policy spells it, with the values that it read."""
        leaves = list(dict.fromkeys(_leaves(node)))
        facts = list(map(self._fact, leaves))
        self._note_values(node, truth, claim, dict(zip(leaves, facts, strict=True)))
        sides = node.args if isinstance(node, Op) and node.op in _MIRRORED else ()
        if any(isinstance(side, Op | Call) for side in sides):
            claim += (
                f" ({' against '.join(self._show(side, self._judge.value(side, self._context)) for side in sides)})"
            )
        elif truth and sides and isinstance(sides[0], Each) and len(facts) == 1:
            # Saying a long expression twice helps nobody.
            return claim.replace(sides[0].text, f"{facts[0]}, which is", 1)
        if isinstance(node, Each) and (item := self._deciding_item(node, truth)):
            claim += f", for {node.variable} = {item}"
            self._note(f"{_name_of(node.items, 'the list')} has {item}")
        return f"{claim}, as {' and '.join(facts)}" if facts and not isinstance(node, Read) else claim

    def _note_values(self, node: Node, truth: bool, claim: str, facts: dict[Node, str]) -> None:
        if isinstance(node, Read) or not (facts or isinstance(node, Each)):
            self._note(claim, _Rank.VALUE)
            return
        rank = _Rank.VALUE
        sides = node.args if isinstance(node, Op) and node.op in _MIRRORED else ()
        if any(isinstance(side, Op | Call | Each) for side in sides) and sides[0].type != BOOL:
            assert isinstance(node, Op)
            # What is worked out is in no event, so the reader cannot look it up.
            symbol, (measured, limit) = node.op if truth else _OPPOSITE[node.op], sides
            if isinstance(measured, Const):
                symbol, measured, limit = _MIRRORED.get(symbol, symbol), limit, measured
            value, bound = (self._show(side, self._judge.value(side, self._context)) for side in (measured, limit))
            self._note(f"{_name_of(measured, 'the value')} is {value}, {_DEMANDS[symbol]} {bound}")
            facts, rank = {leaf: fact for leaf, fact in facts.items() if leaf != measured}, _Rank.OPERAND
        for leaf, fact in facts.items():
            if leaf.type in (LIST, OBJECT) or isinstance(leaf, Each):
                self._note(fact, _Rank.BULKY)
            else:
                self._note(fact, _Rank.ABSENT if self._judge.value(leaf, self._context) is None else rank)

    def _deciding_item(self, node: Each, truth: bool) -> str:
        """The first item that makes an `any` true or an `all` false."""
        items = self._judge.value(node.items, self._context)
        if truth != (node.function == "any") or isinstance(items, Unknown) or not items:
            return ""
        if is_private(items) or self._private.shows_in(node.items):
            return HIDDEN
        # Evaluation stops at that item, and leaves it bound.
        self._judge.value(node, self._context)
        return show(self._judge.index.compiler.bindings[node.variable][0])

    def _is(self, node: Node, truth: bool) -> bool:
        value = self._judge.value(node, self._context)
        return value is truth or (value is None and not truth)

    def _against_limit(self, node: Op, truth: bool) -> str | None:
        symbol, (measured, limit) = node.op, node.args
        if isinstance(limit, Lookup):
            symbol, measured, limit = _MIRRORED[symbol], limit, measured
        if (
            not isinstance(measured, Lookup)
            or measured.function in ("first", "last")
            or measured.type == BOOL
            or any(isinstance(n, Lookup) for n in _leaves(limit))
        ):
            return None
        symbol, bound = symbol if truth else _OPPOSITE[symbol], self._judge.value(limit, self._context)
        phrase = self._phrase(measured, symbol)
        call = self._judge.calls.get(measured)
        if symbol == ">=" and type(bound) is int and bound > 0 and call and call.operator.is_whole:
            symbol, bound = ">", bound - 1
        shown = HIDDEN if self._private.shows_in(limit) else show(bound)
        return f"{phrase}, {_DEMANDS[symbol]} {shown}" + ("" if isinstance(limit, Const) else f" ({limit.text})")

    def _fact(self, leaf: Node) -> str:
        if isinstance(leaf, Lookup):
            return self._phrase(leaf)
        for inner in lookups(leaf):
            if not free_variables(inner):
                self._phrase(inner)
        return f"{leaf.text} is {self._show(leaf, self._judge.value(leaf, self._context))}"

    def _phrase(self, node: Lookup, bound: str = "") -> str:
        if node in self._judge.spacings:
            return self._nearest(node, bound)
        call, context = self._judge.calls[node], self._context
        found = call.select(context)
        value = call.value_of(found, context)
        events, count = call.operator.witnesses(*found)
        count += call.fold_at(context).events
        self._events.update(dict.fromkeys(events))
        self._most_witnesses = max(self._most_witnesses, count)
        keys = [f"{ours.text} {self._show_key(ours)}" for ours, _ in node.per]
        self._keys.update(dict.fromkeys(keys))
        if node.text.isidentifier() and node.field:
            # The policy has a name for it, which says it better.
            return f"{node.text} is {self._show(node, value, bound)}"
        words = [call.operator.phrase(value, self._show(node, value, bound))]
        if keys:
            words.append(f"for {' and '.join(keys)}")
        if (window := node.within if node.next is None else node.next) is not None:
            words.append(f"within {show_span(window)}")
        if node.during:
            words.append(f"in the same {node.during}")
        if node.failures:
            words.append("(failed calls left out)")
        if node.until and found[0].cancelled_by:
            words.append(f"since the last {node.until.text}")
        return " ".join(words)

    def _nearest(self, node: Lookup, bound: str) -> str:
        spacing, trigger = self._judge.spacings[node], self._context.trigger
        gap = min(spacing.gaps(self._context), key=lambda gap: gap[:3], default=None)
        if gap is None:
            return "no other vehicle is near"
        self._events.update(dict.fromkeys(fix.event for fix in gap.fixes))
        self._keys[" and ".join(sorted(map(shorten, (trigger.agent, gap.agent))))] = None
        value = show(spacing.evaluate(trigger, self._context), bound)
        if isinstance(node, Approach):
            return f"{shorten(gap.agent)} comes within {node.metres:g} m in {value} s"
        return f"{shorten(gap.agent)} is {value} m away"


def _name_of(node: Node, otherwise: str) -> str:
    if len(node.text) <= _LONGEST_NAME:
        return node.text
    counts = isinstance(node, Call | Each) and node.function == "len"
    return "the count" if counts else otherwise


def _is_presence(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "present"


def _leaves(node: Node) -> list[Node]:
    if isinstance(node, Lookup | Read) or (isinstance(node, Each) and node.type != BOOL):
        return [node]
    if isinstance(node, Each):
        return [leaf for child in children(node)[1:] for leaf in _leaves(child) if not free_variables(leaf)]
    return [leaf for child in children(node) for leaf in _leaves(child)]
