"""Judge a true history with plain loops. Nothing is missing and the order is known, so truth has two values.

The only unknowns are numbers that the language leaves open: a quotient by zero, a key that a table lacks, a field that
an item lacks, a limit that the roster does not give, a total whose key the trigger lacks. A rule that meets one
is judged again for each of several stand-ins, and a definite verdict has to hold for them all.

A new function is one row of a table of FUNCTIONS; new syntax is one case of `Judging.value`.
"""

import ast
import operator
import re
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, takewhile

from tests.oracle.calendar import DAYS, period_of, wall_clock
from tests.oracle.durations import duration
from tests.oracle.model import SECOND, TOOL_CALL, TOOL_RESULT, exact, instant
from tests.oracle.syntax import dotted_name, key_pairs, options_of, parse, reads_trigger, split_attributes
from tests.oracle.vocabulary import CARD_NUMBER

ABSENT = None
ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, holder: item in holder,
    ast.NotIn: lambda item, holder: item not in holder,
}
TRUE_OF_ABSENT = (ast.NotEq, ast.NotIn)
SECRETS = {"card": [CARD_NUMBER], "token": [], "private_key": []}
"""By pattern, all that the vocabulary has of it."""
PLAIN_FUNCTIONS = {
    "abs": abs,
    "holds": lambda value, pattern: any(secret in str(value) for secret in SECRETS[pattern]),
    "len": len,
    "lower": str.lower,
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    "max": max,
    "min": min,
}
CLOCK_FUNCTIONS = {"hour": lambda wall: wall.hour, "weekday": lambda wall: DAYS[wall.weekday()]}
LIST_FUNCTIONS = {
    "all": all,
    "any": any,
    "len": len,
    "max": lambda values: max(values, default=ABSENT),
    "min": lambda values: min(values, default=ABSENT),
    "sum": sum,
}
STAND_INS = [-(10**9), -1, Fraction(1, 2), 1, 2, 10**9]
OPEN_TEXTS = ["", "uav", "commander", "red", "core", "yard", "a text of some length"]
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
TOTALS = ("count", "sum", "distinct")
SIGNED = (".delta", ".level")


@dataclass(frozen=True)
class Truth:
    readings: list
    """The set of broken triggers, for each stand-in tried for an open number. A trigger is a position in the
    history, or for `mission_end` a group of the rule's scope."""

    @property
    def meets_an_open_number(self):
        return len(self.readings) > 1

    @property
    def broken(self):
        return set.intersection(*self.readings)

    @property
    def verdict(self):
        if all(self.readings):
            return "violation"
        return "unknown" if any(self.readings) else "no_violation"


def judge(policy, history):
    return {name: judge_rule(policy, rule, history) for name, rule in policy.rules.items()}


def judge_rule(policy, rule, history):
    first = Judging(policy, rule, history, stand_in=0)
    readings = [first.broken_triggers()]
    if first.met_an_open_number:
        readings += [Judging(policy, rule, history, value).broken_triggers() for value in STAND_INS]
    return Truth(readings)


@dataclass(frozen=True)
class End:
    """The trigger of a `mission_end` rule."""

    agent: str | None


class Judging:
    """One rule on one history, with the trigger at hand."""

    def __init__(self, policy, rule, history, stand_in):
        self.policy, self.rule, self.history = policy, rule, history
        self.stand_in = stand_in
        self.met_an_open_number = False
        self.groups = {agent: self.group_of(agent) for agent in history.agents}
        self.trigger = self.position = self.group = None
        self.items = {}
        """The item at hand in each enclosing comprehension, by loop variable."""
        self.answers = defaultdict(dict)
        """Whether an event matches, by question and position. It keeps long histories affordable."""

    def group_of(self, agent):
        if self.rule.scope == "mission":
            return "mission"
        squad = self.policy.attributes(agent).get("squad")
        return f"squad {squad}" if self.rule.scope == "squad" and squad else agent

    def broken_triggers(self):
        return {name for name in self.visit_triggers() if self.value(parse(self.rule.deny), self.trigger)}

    def visit_triggers(self):
        if self.rule.when == "mission_end":
            for group in {"mission"} if self.rule.scope == "mission" else set(self.groups.values()):
                self.trigger = End(group if self.rule.scope == "agent" else None)
                self.position, self.group = len(self.history.events), group
                yield group
            return
        for position, event in enumerate(self.history.events):
            self.trigger, self.position, self.group = event, position, self.groups[event.agent]
            if self.selects(parse(self.rule.when), event):
                yield position

    def selects(self, selector, event):
        if isinstance(selector, ast.Name):
            return event.kind == selector.id
        if isinstance(selector, ast.Call):
            return event.kind == selector.func.id and all(self.value(test, event) for test in selector.args)
        return self.selects(selector.left, event) or self.selects(selector.right, event)

    def read(self, name, event):
        variable, _, key = name.partition(".")
        if variable in self.items:
            return self.entry(self.items[variable], key) if key else self.items[variable]
        if name.startswith("it."):
            return self.read(name.removeprefix("it."), self.trigger)
        if name.isupper():
            return exact(self.policy.constants[name])
        if name == "agent":
            return event.agent
        if name.startswith("agent."):
            return exact(self.policy.attributes(event.agent).get(name.removeprefix("agent."), ABSENT))
        if name == "time":
            return Fraction(event.stamp, SECOND)
        if name == "args":
            return whole_args(event)
        value = event.fields.get(name, ABSENT)
        is_time = value is not ABSENT and self.policy.events[event.kind][name].endswith("time")
        return instant(value, self.policy.zone) if is_time else value

    def read_limit(self, name, event):
        value = self.read(name, event)
        if value is not ABSENT or not name.removeprefix("it.").startswith("agent."):
            return value
        number = self.open_number()
        return number if name.endswith("rank") else OPEN_TEXTS[[0, *STAND_INS].index(number)]

    def open_total(self, function, call):
        """Only a sum of numbers that may be negative can be."""
        number = self.open_number()
        return number if function == "sum" and ast.unparse(call.args[0]).endswith(SIGNED) else abs(number)

    def agree(self, pairs, one, other):
        values = ((self.read(name, one), self.read(other_name, other)) for name, other_name in pairs)
        return all(value is not ABSENT and value == other_value for value, other_value in values)

    def value(self, node, event, as_limit=False):
        """`as_limit`: the value is ordered, calculated with or looked up in a table."""
        match node:
            case ast.Constant(value=literal):
                return exact(literal)
            case ast.Name() | ast.Attribute():
                return self.read_limit(dotted_name(node), event) if as_limit else self.read(dotted_name(node), event)
            case ast.Compare():
                sides = (node.left, *node.comparators)
                steps = [
                    (op, *(self.value(side, event, isinstance(op, ORDERINGS)) for side in pair))
                    for op, pair in zip(node.ops, pairwise(sides), strict=True)
                ]
                return all(compare(*step, self.policy.zone) for step in steps)
            case ast.List(elts=items):
                return [self.value(item, event) for item in items]
            case ast.BoolOp(op=ast.And()):
                return all(self.value(part, event) for part in node.values)
            case ast.BoolOp(op=ast.Or()):
                return any(self.value(part, event) for part in node.values)
            case ast.UnaryOp(op=ast.Not()):
                return not self.value(node.operand, event)
            case ast.UnaryOp(op=ast.USub()):
                return self.calculate(ast.Sub, 0, self.value(node.operand, event, as_limit=True))
            case ast.BinOp():
                return self.calculate(
                    type(node.op), *(self.value(side, event, True) for side in (node.left, node.right))
                )
            case ast.Subscript():
                return self.look_up(node, event)
            case ast.Call(func=ast.Name(id="present"), args=[argument]):
                return self.is_present(argument, event)
            case ast.Call(func=ast.Name(id=name), args=[ast.ListComp() | ast.GeneratorExp() as comprehension]):
                return self.fold(name, comprehension, event, as_limit)
            case ast.Call(func=ast.Name(id=name)) if name in VIEW_FUNCTIONS:
                view = View(self, options_of(node), as_limit and name in ("first", "last", "sum"))
                if name in TOTALS and any(self.read(key, self.trigger) is ABSENT for key, _ in view.per):
                    return self.open_total(name, node)
                return VIEW_FUNCTIONS[name](view, *node.args)
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in CLOCK_FUNCTIONS:
                time = self.value(argument, event)
                return ABSENT if time is ABSENT else CLOCK_FUNCTIONS[name](wall_clock(time * SECOND, self.policy.zone))
            case ast.Call(func=ast.Name(id=name)):
                arguments = [self.value(argument, event, as_limit) for argument in node.args]
                return ABSENT if ABSENT in arguments else PLAIN_FUNCTIONS[name](*arguments)
        raise NotImplementedError(ast.unparse(node))

    def calculate(self, operation, left, right):
        if left is ABSENT or right is ABSENT:
            return ABSENT
        if operation is not ast.Div:
            return ARITHMETIC[operation](left, right)
        return Fraction(left) / right if right else self.open_number()

    def open_number(self):
        self.met_an_open_number = True
        return self.stand_in

    def entry(self, holder, key):
        return holder[key] if isinstance(holder, dict) and key in holder else self.open_number()

    def look_up(self, node, event):
        table, key = self.value(node.value, event), self.value(node.slice, event, as_limit=True)
        return ABSENT if table is ABSENT or key is ABSENT else self.entry(table, key)

    def is_present(self, node, event):
        match node:
            case ast.Attribute(value=ast.Name(id=variable), attr=key) if variable in self.items:
                return key in self.items[variable]
        return self.value(node, event) is not ABSENT

    def fold(self, function, comprehension, event, as_limit):
        (loop,) = comprehension.generators
        items = self.value(loop.iter, event)
        if items is ABSENT:
            return False if function in ("any", "all") else ABSENT
        outer, values = self.items, []
        for item in items:
            self.items = {**outer, loop.target.id: item}
            if all(self.value(condition, event) for condition in loop.ifs):
                values.append(self.value(comprehension.elt, event, as_limit))
        self.items = outer
        return LIST_FUNCTIONS[function](values)


def whole_args(event):
    return frozenset(item for item in event.fields.items() if item[0].startswith("args.")) or ABSENT


def compare(comparison, left, right, zone):
    if left is ABSENT or right is ABSENT:
        return isinstance(comparison, TRUE_OF_ABSENT)
    # In a well-typed rule, text meets a number only where both are times.
    if isinstance(left, str) and isinstance(right, Fraction):
        left = instant(left, zone)
    if isinstance(right, str) and isinstance(left, Fraction):
        right = instant(right, zone)
    return COMPARISONS[type(comparison)](left, right)


class View:
    """What one call of a function such as `count` sees from the trigger, given its options."""

    def __init__(self, judging, options, as_limit=False):
        self.read = judging.read_limit if as_limit else judging.read
        self.judging, self.events = judging, judging.history.events
        self.per, self.by = key_pairs(options.get("per")), key_pairs(options.get("by"))
        self.until = options.get("until")
        self.looks_ahead = "next" in options
        self.during = options["during"].value if "during" in options else None
        self.skips_failed = "skip_failed" in options
        width = options.get("next", options.get("within"))
        self.width = None if width is None else int(judging.value(width, None) * SECOND)

    def others(self, selector):
        """The positions of the matching events other than the trigger, in order."""
        here = self.judging.position
        positions = self.matching(selector, range(here + 1, len(self.events)) if self.looks_ahead else range(here))
        if self.width is not None:
            now = self.judging.trigger.time
            positions = [position for position in positions if abs(self.events[position].time - now) <= self.width]
        if self.during:
            now = self.period(self.judging.trigger)
            positions = list(takewhile(lambda at: self.period(self.events[at]) == now, reversed(positions)))[::-1]
        if self.skips_failed:
            positions = [position for position in positions if not self.has_failed(position)]
        return positions if self.until is None or not positions else self.not_cancelled(positions)

    def period(self, event):
        """On the trigger's clock."""
        return period_of(event.time + self.judging.trigger.offset, self.during, self.judging.policy.zone)

    def has_failed(self, position):
        """By what has happened up to the trigger, and at it."""
        call = self.events[position]
        for event in self.events[position + 1 : self.judging.position + 1]:
            is_its = all(event.fields.get(name) == call.fields.get(name) for name in ("id", "name"))
            if event.kind in (TOOL_CALL, TOOL_RESULT) and is_its:
                return bool(event.fields.get("definite")) and whole_args(event) == whole_args(call)
        return False

    def matching(self, selector, positions):
        judging = self.judging
        answers = {}
        if not (judging.items or reads_trigger(selector)):
            keys = tuple((name, judging.read(own, judging.trigger)) for own, name in self.per)
            answers = judging.answers[selector, judging.group, keys]
        for position in positions:
            if position not in answers:
                answers[position] = self.matches(selector, self.events[position])
        return [position for position in positions if answers[position]]

    def with_trigger(self, selector):
        found = [self.events[position] for position in self.others(selector)]
        trigger = self.judging.trigger
        return [*found, trigger] if not isinstance(trigger, End) and self.matches(selector, trigger) else found

    def values(self, projection):
        selector, names = split_attributes(projection)
        values = [self.read(".".join(names), event) for event in self.with_trigger(selector)]
        return [value for value in values if value is not ABSENT]

    def matches(self, selector, event):
        judging = self.judging
        return (
            judging.groups[event.agent] == judging.group
            and judging.selects(selector, event)
            and judging.agree(self.per, judging.trigger, event)
        )

    def not_cancelled(self, positions):
        def key(position, side):
            return tuple(self.judging.read(pair[side], self.events[position]) for pair in self.by)

        cancellers = self.matching(self.until, range(positions[0] + 1, self.judging.position))
        latest = {key(position, 0): position for position in cancellers if ABSENT not in key(position, 0)}
        return [position for position in positions if latest.get(key(position, 1), -1) <= position]


def chain(view, *steps):
    reached = -1
    for step in steps:
        later = [position for position in view.others(step) if position > reached]
        if not later:
            return False
        reached = later[0]
    return True


def last(view, projection):
    selector, names = split_attributes(projection)
    positions = view.others(selector)
    return value_in(view, view.events[positions[-1]], names) if positions else ABSENT


def first(view, projection):
    selector, names = split_attributes(projection)
    events = [view.events[at] for at in view.others(selector)] if view.looks_ahead else view.with_trigger(selector)
    return value_in(view, events[0], names) if events else ABSENT


def value_in(view, event, names):
    trigger = view.judging.trigger
    if names == ["time"]:
        return Fraction(event.time + trigger.stamp - trigger.time, SECOND)
    return view.read(".".join(names), event)


VIEW_FUNCTIONS = {
    "count": lambda view, selector: len(view.with_trigger(selector)),
    "sum": lambda view, projection: sum(view.values(projection)),
    "distinct": lambda view, projection: len(set(view.values(projection))),
    "seen": lambda view, selector: bool(view.others(selector)),
    "chain": chain,
    "first": first,
    "last": last,
    "duration": duration,
}
