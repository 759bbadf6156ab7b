"""Turns a tree into a function of the event at hand and the context."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from math import inf
from operator import attrgetter, eq
from types import ModuleType
from typing import Any

from teamwatch.engine import logic
from teamwatch.engine.answers import name_of, tests_of
from teamwatch.engine.context import Evaluate
from teamwatch.engine.items import Bindings, read_item, turns
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Agent, Event, Someone
from teamwatch.evidence.hidden import Hidden, hashed
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.remains import token_of
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.values import Flaw, Unknown
from teamwatch.policy import Policy
from teamwatch.policy.numbers import to_seconds
from teamwatch.policy.tree import (
    AMOUNT,
    BOOL,
    TEXT,
    Call,
    Const,
    Each,
    Item,
    Lookup,
    Node,
    Op,
    Read,
    children,
    free_variables,
    reads,
)
from teamwatch.privacy.key import reading_key
from teamwatch.wording import quote

KEYED_SCOPES = ("agent", "squad")
"""A rule of any other scope sees all the events of its index."""


@cache
def function_module(name: str) -> ModuleType:
    return import_module(f"teamwatch.engine.functions.{name}")


def scope_key(scope: str, of_trigger: bool) -> Node:
    """An expression for the agent's or squad's own name, which is never unknown."""
    return Op(TEXT, f"own {scope}", (Read(TEXT, "agent", of_trigger),))


def seconds_between(lo: float, hi: float, why: tuple[object, ...]) -> Any:
    low, high = (end if end in (inf, -inf) else to_seconds(int(end)) for end in (lo, hi))
    return logic.between(low, high, why)


def time_on_triggers_clock(event: Event, context: Any) -> Any:
    tolerance = 0 if context.is_trigger(event) else context.tolerance(event)
    return seconds_between(event.lo - tolerance, event.hi + tolerance, (event.hole or Tie(event, of_time=True),))


@dataclass(frozen=True)
class Compiler:
    schema: Schema
    mission: Mission
    bindings: Bindings
    lookup: Callable[[Lookup], Evaluate] | None = None

    def slot(self, node: Node) -> str | None:
        """The attribute of a real event that holds this value, if one does."""
        if isinstance(node, Op) and node.op == "own agent":
            return "agent"
        if not isinstance(node, Read) or node.attribute or node.is_hashed or node.tools or node.name == "time":
            return None
        return "agent" if node.name == "agent" else self.schema.slots[node.name]

    def condition(self, node: Node) -> Evaluate:
        """As `value`, but never absent, and with two clocks' times brought onto one."""
        times = {read.of_trigger for read in reads(node) if read.is_own("time")}
        evaluate = self._compile(node, len(times) == 2 and self.lookup is None)
        if isinstance(node, Call | Each) or (isinstance(node, Op) and node.op != "[]"):
            return evaluate
        return lambda event, context: False if (truth := evaluate(event, context)) is None else truth

    def value(self, node: Node) -> Evaluate:
        return self._compile(node, False)

    def getter(self, node: Node) -> Callable[[Event], Any]:
        """As `value`, for real events and an expression that does not read the trigger."""
        if slot := self.slot(node):
            return attrgetter(slot)
        evaluate = self.value(node)
        return lambda event: evaluate(event, None)

    def _compile(self, node: Node, one_clock: bool) -> Evaluate:
        evaluate, policy = self._evaluator(node, one_clock), self.schema.policy
        if not policy.private or node not in (tests := tests_of(policy)):
            return evaluate
        field, name = self._read(tests[node]), name_of(node, reading_key())

        def as_answered(event: Event, context: Any) -> Any:
            value = field(event, context)
            return value.answers[name] if type(value) is Hidden and name in value.answers else evaluate(event, context)

        return as_answered

    def _evaluator(self, node: Node, one_clock: bool) -> Evaluate:
        if isinstance(node, Const):
            constant = node.value
            return lambda event, context: constant
        if isinstance(node, Read):
            return time_on_triggers_clock if one_clock and node == _CANDIDATES_TIME else self._read(node)
        if isinstance(node, Lookup):
            assert self.lookup, "the type checker keeps lookups out of selectors"
            return self.lookup(node)
        if isinstance(node, Item):
            return read_item(node, self.bindings, self.schema.policy.time_zone)
        if isinstance(node, Each):
            return self._comprehension(node, one_clock)
        assert isinstance(node, Op | Call)
        if isinstance(node, Call) and getattr(function_module(node.function), "SEES_ABSENT", False):
            return _call(node, [self._perhaps_missing(arg, one_clock) for arg in node.args], self.schema.policy)
        args = [self._compile(arg, one_clock) for arg in node.args]
        return _call(node, args, self.schema.policy) if isinstance(node, Call) else self._operator(node, args)

    def _perhaps_missing(self, node: Node, one_clock: bool) -> Evaluate:
        """A missing value is usually an unknown one. Here an item's is absent, and a required field's may be."""
        if isinstance(node, Item):
            return read_item(node, self.bindings, self.schema.policy.time_zone, if_missing_absent=True)
        evaluate = self._compile(node, one_clock)
        if not isinstance(node, Read):
            return evaluate
        return lambda event, context: _or_absent(evaluate(event, context))

    def _comprehension(self, node: Each, one_clock: bool) -> Evaluate:
        over, variable, bindings = function_module(node.function).over, node.variable, self.bindings
        items, condition, element = (self._compile(part, one_clock) for part in children(node))
        if_absent = False if node.type == BOOL else None

        def evaluate(event: Event, context: Any) -> Any:
            listed = items(event, context)
            if listed is None:
                return if_absent
            if isinstance(listed, Unknown):
                may_be_absent = listed.may_be_absent or node.function in ("min", "max")
                return Unknown(listed.why, 0 if node.type == AMOUNT else -inf, inf, may_be_absent)
            return over(turns(listed, variable, bindings, condition, element, event, context))

        return evaluate

    def _read(self, node: Read) -> Evaluate:
        get: Callable[[Event], Any]
        if node.attribute:
            get = self._attribute(node)
        elif node.is_hashed:
            plain, key = self._argument(node) if node.tools else attrgetter(self.schema.slots[node.name]), reading_key()
            get = lambda event: hashed(plain(event), key)  # noqa: E731
        elif node.tools:
            get = self._argument(node)
        else:
            get = _own_time if node.name == "time" else attrgetter(str(self.slot(node)))
        if node.of_trigger:
            return lambda event, context: get(context.trigger)
        return lambda event, context: get(event)

    def _argument(self, node: Read) -> Callable[[Event], Any]:
        """One whose type differs from tool to tool."""
        value_of, tool_of = (attrgetter(self.schema.slots[name]) for name in (node.name, "name"))
        tools, least = node.tools or (), 0 if node.type == AMOUNT else -inf

        def get(event: Event) -> Any:
            value, tool = value_of(event), tool_of(event)
            if not (isinstance(tool, Unknown) or tool in tools):
                return None
            if type(value) is Unknown:
                return Unknown(value.why, max(value.low, least), value.high, value.may_be_absent)
            return value

        return get

    def _attribute(self, node: Read) -> Callable[[Event], Any]:
        member_of, name = self.mission.member, node.name

        def get(event: Event) -> Any:
            value = member.attributes.get(name) if (member := member_of(event.agent)) else None
            if value is None and node.is_limit:
                cause = f"the roster gives it no {quote(name)}, which the rule needs; adding that would settle it"
                return Unknown((Flaw(str(event.agent), cause),))
            return value

        return get

    def _operator(self, node: Op, args: list[Evaluate]) -> Evaluate:
        symbol, first = node.op, args[0]
        if symbol in ("and", "or"):
            combine = logic.all_of if symbol == "and" else logic.any_of
            return lambda event, context: combine(arg(event, context) for arg in args)
        if symbol == "not":
            return lambda event, context: logic.negation(first(event, context))
        if symbol == "list":
            return lambda event, context: tuple(arg(event, context) for arg in args)
        if symbol == "boxed":
            return lambda event, context: value if isinstance(value := first(event, context), Unknown) else (value,)
        if symbol == "own mission":
            return lambda event, context: Unknown((event.hole,)) if event.hole else (token_of(event.mission),)
        if symbol.startswith("own "):
            own = self._own_squad if symbol == "own squad" else _own_agent
            return lambda event, context: own(first(event, context))
        second = args[1]
        if symbol == "[]":
            table, private = node.args[0].text, self.schema.policy.private
            is_private = private.shows_in(node.args[1]) or bool(private.fields and free_variables(node.args[1]))
            return lambda event, context: logic.entry(first(event, context), second(event, context), table, is_private)
        if symbol in "+-*/":
            return lambda event, context: logic.calculate(symbol, first(event, context), second(event, context))
        if isinstance(node.args[1], Const):
            return _against_constant(symbol, first, node.args[1].value)
        compare = _comparison(symbol)
        return lambda event, context: compare(first(event, context), second(event, context))

    def _own_squad(self, agent: Agent) -> object:
        member = self.mission.member(agent)
        squad = member.attributes.get("squad") if member else None
        return _own_agent(agent) if squad is None else ("squad", squad)


_CANDIDATES_TIME = Read("number", "time", of_trigger=False)


def _or_absent(value: Any) -> Any:
    return logic.either_of(value, None) if isinstance(value, Unknown) and not isinstance(value, Hidden) else value


def _own_agent(agent: Agent) -> object:
    return (agent,) if isinstance(agent, Someone) else agent


def _own_time(event: Event) -> Any:
    return seconds_between(event.lo, event.hi, (event.hole or Tie(event, of_time=True),))


def _comparison(symbol: str) -> Callable[[Any, Any], logic.Truth]:
    if symbol == "==":
        return logic.equal
    if symbol == "in":
        return lambda left, right: logic.contains(right, left)
    return lambda left, right: logic.ordered(symbol, left, right)


def _against_constant(symbol: str, left: Evaluate, constant: Any) -> Evaluate:
    """The commonest shape, with a short way for a plain value."""
    compare = _comparison(symbol)
    plainly: Callable[[Any, Any], bool]
    operand = constant
    if symbol == "in":
        operand = frozenset(constant) if isinstance(constant, tuple) else constant
        plainly = lambda value, holder: value in holder  # noqa: E731
    else:
        plainly = eq if symbol == "==" else logic.ORDERINGS[symbol]

    def evaluate(event: Event, context: Any) -> logic.Truth:
        value = left(event, context)
        return plainly(value, operand) if type(value) is int or type(value) is str else compare(value, constant)

    return evaluate


def _call(node: Call, args: list[Evaluate], policy: Policy) -> Evaluate:
    module = function_module(node.function)
    bounds: Any
    if hasattr(module, "for_policy"):
        apply = bounds = module.for_policy(policy)
    else:
        apply, bounds = module.apply, getattr(module, "bounds", None)
    sees_absent = getattr(module, "SEES_ABSENT", False)
    if_absent = False if node.type == BOOL else None
    low = 0 if node.type == AMOUNT else -inf

    def evaluate(event: Event, context: Any) -> Any:
        values = [arg(event, context) for arg in args]
        if not sees_absent and any(value is None for value in values):
            return if_absent
        if not any(isinstance(value, Unknown) for value in values):
            return apply(*values)
        if not bounds and (results := _for_each_text(apply, values)):
            covering = reduce(logic.either_of, results)
            return covering.because(logic.reasons(*values)) if isinstance(covering, Unknown) else covering
        return bounds(*values) if bounds else Unknown(logic.reasons(*values), low, inf, logic.may_be_absent(*values))

    if len(args) != 2 or not isinstance(second := node.args[1], Const) or second.value is None:
        return evaluate
    first, constant = args[0], second.value

    def of_text(event: Event, context: Any) -> Any:
        return apply(value, constant) if type(value := first(event, context)) is str else evaluate(event, context)

    return of_text


def _for_each_text(apply: Callable[..., Any], values: list[Any]) -> list[Any]:
    """The function's results, if its first argument is one of a few texts and the others are known."""
    first, *rest = values
    if not isinstance(first, Unknown) or first.may_be_absent or any(isinstance(value, Unknown) for value in rest):
        return []
    return [apply(text, *rest) for text in sorted(first.texts or ())]
