"""Type-checks selectors, and the calls that take them with their options."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Protocol

from teamwatch.errors import PolicyError
from teamwatch.policy.functions import AS_GIVEN, OPTIONS, OfEvents
from teamwatch.policy.names import Names
from teamwatch.policy.numbers import to_microseconds
from teamwatch.policy.periods import LONGEST
from teamwatch.policy.source import split_dots
from teamwatch.policy.tools import CALL, FAILURES, PAIRING_FIELDS, RESULT
from teamwatch.policy.tree import (
    BOOL,
    NUMBER,
    Branch,
    Const,
    Failures,
    Lookup,
    Node,
    Op,
    Read,
    Selector,
    depends_on_trigger,
    family,
)
from teamwatch.wording import quote, shorten, suggest

LONGEST_WINDOW = 10**11
_OF_ONE = ("first", "last")


class Check(Protocol):
    def __call__(self, node: ast.expr, names: Names, *wanted: str) -> Node: ...


def check_selector(node: ast.expr, names: Names, check: Check) -> Selector:
    return Selector(tuple(_branches(node, names, check)), names.source.text(node))


def _branches(node: ast.expr, names: Names, check: Check) -> list[Branch]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        return _branches(node.left, names, check) + _branches(node.right, names, check)
    if defined := names.expand(node):
        return _branches(*defined, check)
    if not isinstance(node, ast.Call):
        return [Branch(names.kind(node), ())]
    for keyword in node.keywords:
        hint = f"Write `{keyword.arg} == …` for a condition; an option goes after the selector's closing bracket."
        raise names.source.error(keyword, f"a selector takes only conditions. {hint}")
    branches = []
    for base in _branches(node.func, names, check):
        known = base
        if any(field.types for field in names.declared.events[base.kind].values()):
            # The tool's name gives its arguments their types, wherever it stands among the conditions.
            tests = _tests_without_arguments(node.args, replace(names.inside(base), parts=count()), check)
            known = Branch(base.kind, (*base.conditions, *tests))
        conditions = [check(arg, names.inside(known), BOOL) for arg in node.args]
        branches.append(Branch(base.kind, (*base.conditions, *(part for c in conditions for part in _conjuncts(c)))))
    return branches


def _tests_without_arguments(conditions: list[ast.expr], names: Names, check: Check) -> Iterator[Node]:
    """The parts of the conditions that can be read without knowing the tool. A fault in one is found again later."""
    for condition in conditions:
        try:
            yield check(condition, names, BOOL)
        except PolicyError:
            if defined := names.expand(condition):
                yield from _tests_without_arguments([defined[0]], defined[1], check)
            elif isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
                yield from _tests_without_arguments(condition.values, names, check)


def _conjuncts(node: Node) -> list[Node]:
    if isinstance(node, Op) and node.op == "and":
        return [part for arg in node.args for part in _conjuncts(arg)]
    return [node]


def check_lookup(node: ast.Call, name: str, signature: OfEvents, names: Names, check: Check) -> Lookup:
    error = names.source.error
    if names.candidate is not None:
        hint = f"To use its value inside one, write any(… for x in [{name}(…)])." if name in _OF_ONE else ""
        raise error(
            node, f"{name}() looks at other events, so it belongs in `deny`, outside any selector. {hint}".strip()
        )
    if not 1 <= len(node.args) <= signature.most_selectors:
        raise error(node, f"wrong arguments: write {signature.usage}, with conditions inside the kind's brackets.")
    field = None
    if signature.field:
        selector, field = _selector_and_field(node.args[0], signature, names, check)
        selectors = [selector]
    else:
        selectors = [check_selector(arg, names, check) for arg in node.args]
    options = _options(node, name, signature, names)
    until = check_selector(options["until"], names, check) if "until" in options else None
    inside = names.inside(*(branch for one in (*selectors, until) if one for branch in one.branches))
    if signature.of_state:
        _require_state(node, name, [*selectors, until], names)
    return Lookup(
        field.type if field and signature.gives == AS_GIVEN else signature.gives,
        name,
        tuple(selectors),
        field,
        within=check_window(options.get("within"), names, check),
        next=check_window(options.get("next"), names, check),
        per=tuple(_key(*pair, inside) for part in _listed(options.get("per")) for pair in _pairs(part)),
        until=until,
        by=tuple(_field(part, inside, of_trigger=False) for part in _listed(options.get("by"))),
        from_trigger=signature.of_state and _starts_state(names.when, selectors[0], until),
        during=_period(options["during"], names, check) if "during" in options else None,
        failures=_failures(options, selectors[0], names, check) if "skip_failed" in options else None,
    )


def _period(node: ast.expr, names: Names, check: Check) -> str:
    if isinstance(node, ast.Name) and node.id in LONGEST:
        raise names.source.error(node, f'a period goes in quotes: during="{node.id}".')
    period = check(node, names)
    if not isinstance(period, Const) or period.value not in LONGEST:
        hint = 'Write "hour", "day", "week" or "month", or give `within` a number of seconds.'
        raise names.source.error(node, f"`{shorten(period.text)}` is no period of the calendar. {hint}")
    return str(period.value)


def _failures(options: dict[str, ast.expr], selector: Selector, names: Names, check: Check) -> Failures | None:
    error, node = names.source.error, options["skip_failed"]
    if not isinstance(skips := check(node, names, BOOL), Const):
        raise error(node, "`skip_failed` is True or False.")
    if not skips.value:
        return None
    if selector.kinds != (CALL,):
        raise error(node, f"`skip_failed` leaves out calls whose {RESULT} is a failure, so the kind must be {CALL}.")
    if "next" in options or "until" in options:
        raise error(node, "`skip_failed` goes with neither `next` nor `until`.")
    for kind, needed in PAIRING_FIELDS.items():
        for name, field in needed.items():
            if (declared := names.declared.events.get(kind, {}).get(name, field)).type != field.type:
                raise error(node, f"`skip_failed` needs `{name}` of {kind} to be {field.type}, not {declared.type}.")
    return FAILURES


def _require_state(node: ast.Call, name: str, selectors: list[Selector | None], names: Names) -> None:
    for selector in selectors:
        if selector is None:
            raise names.source.error(node, f"{name}() needs `until`, the event that ends the state.")
        if any(map(depends_on_trigger, selector.conditions)):
            raise names.source.error(node, f"the selectors of {name}() cannot read the trigger. Use `per`.")


def _starts_state(when: Selector | None, start: Selector, stop: Selector | None) -> bool:
    if when is None or stop is None:
        return False
    if {*when.kinds} <= {*start.kinds} - {*stop.kinds}:
        return True
    return all(
        any(ours.kind == theirs.kind and {*theirs.conditions} <= {*ours.conditions} for theirs in start.branches)
        for ours in when.branches
    )


def _pairs(node: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """`zone`, or `{the trigger's name: the candidate's name}`."""
    if isinstance(node, ast.Dict) and all(node.keys):
        return [(key, value) for key, value in zip(node.keys, node.values, strict=True) if key]
    return [(node, node)]


def _selector_and_field(node: ast.expr, signature: OfEvents, names: Names, check: Check) -> tuple[Selector, Read]:
    base, path = split_dots(node)
    if isinstance(base, ast.Name) and not names.expand(base):
        # A kind with a dot in its name, `tool.call.cost`: the kind is the longest declared start.
        for length in range(len(path) - 1, 0, -1):
            if ".".join([base.id, *path[:length]]).casefold() in names.declared.events:
                base, path = _without_last(node, len(path) - length), path[length:]
                break
    if not path:
        raise names.source.error(node, f"a field is missing: write {signature.usage}, or (one | another).field.")
    selector = check_selector(base, names, check)
    field = names.inside(*selector.branches).read(node, path, of_trigger=False)
    if family(field.type) not in signature.field:
        raise names.source.error(node, f"{quote(field.text)} is {field.type}, and must be {signature.field[0]}.")
    return selector, field


def _without_last(node: ast.expr, parts: int) -> ast.expr:
    return _without_last(node.value, parts - 1) if parts and isinstance(node, ast.Attribute) else node


def _options(node: ast.Call, name: str, signature: OfEvents, names: Names) -> dict[str, ast.expr]:
    error = names.source.error
    options: dict[str, ast.expr] = {}
    for keyword in node.keywords:
        option = keyword.arg or "**"
        if option in OPTIONS and option not in signature.options:
            hints = {"by": " To time each agent apart, write per=agent.", "skip_failed": " It is for count and sum."}
            hint = hints.get(option, "")
            raise error(keyword, f"{name}() takes no `{option}`.{hint}")
        if option not in signature.options:
            raise error(keyword, f"unknown option {quote(option)} of {name}(). {suggest(option, signature.options)}")
        if option in options:
            raise error(keyword, f"`{option}` is given twice.")
        if option in ("within", "during", "next") and not names.trigger:
            raise error(keyword, f"a mission_end rule takes no window: remove `{option}`.")
        options[option] = keyword.value
    if "next" in options and ("within" in options or "until" in options):
        raise error(options["next"], "`next` goes with neither `within` nor `until`.")
    if "next" in options and "during" in options:
        raise error(options["during"], "`during` looks back to the start of the period, so it does not go with `next`.")
    if "by" in options and "until" not in options:
        raise error(options["by"], "`by` goes with `until`. To keep events apart by a field, write `per`.")
    return options


def check_window(node: ast.expr | None, names: Names, check: Check) -> int | None:
    if node is None:
        return None
    seconds = _constant(check(node, names, NUMBER))
    if seconds is None or not 0 <= seconds <= LONGEST_WINDOW * 10**6:
        raise names.source.error(node, "a window is a fixed number of seconds, not negative: 30, 5 * 60 or a constant.")
    return seconds


def _constant(node: Node) -> int | None:
    """A number of seconds, or a product of them, in microseconds."""
    if isinstance(node, Const):
        return to_microseconds(node.value)
    if isinstance(node, Op) and node.op == "*":
        left, right = map(_constant, node.args)
        return None if left is None or right is None else left * right // 10**6
    return None


def _listed(node: ast.expr | None) -> list[ast.expr]:
    if isinstance(node, ast.List | ast.Tuple):
        return node.elts
    return [node] if node else []


def _field(node: ast.expr, names: Names, of_trigger: bool) -> Read:
    base, rest = split_dots(node)
    if not isinstance(base, ast.Name):
        raise names.source.error(node, "expected the name of a field, without quotes.")
    return names.read(node, [base.id, *rest], of_trigger)


def _key(of_trigger: ast.expr, of_candidate: ast.expr, names: Names) -> tuple[Read, Read]:
    ours, theirs = _field(of_trigger, names, of_trigger=True), _field(of_candidate, names, of_trigger=False)
    if family(ours.type) != family(theirs.type):
        cause = f"{quote(ours.text)} is {ours.type} in the trigger but {theirs.type} here, so they can never agree."
        raise names.source.error(of_candidate, cause)
    return ours, theirs
