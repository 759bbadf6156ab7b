"""Type-checks Python syntax into a tree. Whatever is not listed here is refused, so a policy can run no code."""

import ast
from dataclasses import replace
from itertools import pairwise

from teamwatch.policy import agreement
from teamwatch.policy.calls import check_call
from teamwatch.policy.constants import type_of
from teamwatch.policy.names import Names
from teamwatch.policy.numbers import EXACT, as_number
from teamwatch.policy.source import composed
from teamwatch.policy.spatial import check_derived_zone
from teamwatch.policy.tree import AMOUNT, ANY, BOOL, LIST, NUMBER, OBJECT, TABLE, TEXT, TIME, Const, Node, Op, family
from teamwatch.wording import quote, shorten, suggest

_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS = {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "in"}
_NEGATED = {ast.NotEq: "==", ast.NotIn: "in"}
_ALLOWED = "literals, lists, and, or, not, comparisons, in, + - * /, names and the listed functions"


def check(node: ast.expr, names: Names, *wanted: str) -> Node:
    """The tree of `node`, which must be of one of the `wanted` type families, if any are given."""
    checked = replace(_check(node, names.deeper(node)), text=names.source.text(node))
    if wanted and checked.type == ANY:
        return agreement.settled(checked, *wanted)
    if wanted and family(checked.type) not in wanted:
        need = "true or false. Compare it with something" if wanted == (BOOL,) else " or ".join(wanted)
        raise names.source.error(node, f"`{shorten(checked.text)}` is {checked.type}, and must be {need}.")
    return checked


def _check(node: ast.expr, names: Names) -> Node:
    match node:
        case ast.Constant(value=bool() as value):
            return Const(BOOL, value)
        case ast.Constant(value=str() as value):
            if not all(not "\ud800" <= character <= "\udfff" for character in value):
                raise names.source.error(node, "this holds half a surrogate pair, which is not text.")
            return Const(TEXT, composed(value))
        case ast.Constant(value=int() | float() as value):
            number = as_number(value if isinstance(value, int) else names.source.text(node).replace("_", ""))
            if number is None:
                raise names.source.error(node, "this number is out of range.")
            return Const(NUMBER, number)
        case ast.Constant(value=None):
            raise names.source.error(node, "`None` is not allowed. To ask whether a field is there, write present(…).")
        case ast.Name() | ast.Attribute():
            defined = names.expand(node)
            return check(*defined) if defined else names.value(node)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return _list(items, names)
        case ast.Subscript(value=table, slice=key):
            return _entry(check(table, names, TABLE), key, names)
        case ast.BoolOp(op=op, values=values):
            parts = tuple(check(value, names, BOOL) for value in values)
            return Op(BOOL, "and" if isinstance(op, ast.And) else "or", parts)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return Op(BOOL, "not", (check(operand, names, BOOL),))
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return check(operand, names, NUMBER)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            inner = check(operand, names, NUMBER)
            if isinstance(inner, Const):
                return Const(NUMBER, -inner.value if isinstance(inner.value, int) else EXACT.minus(inner.value))
            return Op(NUMBER, "-", (Const(NUMBER, 0), agreement.as_limit(inner)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            operands = check(left, names), check(right, names)
            return agreement.calculation(_ARITHMETIC[type(op)], *operands, node, names.source)
        case ast.Compare(left=left, ops=ops, comparators=rest):
            sides = pairwise([check(side, names) for side in (left, *rest)])
            parts = tuple(_compare(node, op, *pair, names) for op, pair in zip(ops, sides, strict=True))
            return parts[0] if len(parts) == 1 else Op(BOOL, "and", parts)
        case ast.Call(func=ast.Name(id=name)):
            return check_call(node, name, names, check)
        case ast.ListComp() | ast.GeneratorExp():
            raise names.source.error(node, "a comprehension goes inside any, all, len, sum, min or max.")
    raise names.source.error(node, f"`{shorten(names.source.text(node))}` is not allowed. A policy takes {_ALLOWED}.")


def _list(items: list[ast.expr], names: Names) -> Node:
    first = [check(item, names, TEXT, NUMBER, BOOL, LIST, TIME) for item in items[:1]]
    parts = (*first, *(check(item, names, family(first[0].type)) for item in items[1:]))
    if all(isinstance(part, Const) for part in parts):
        return Const(LIST, tuple(part.value for part in parts if isinstance(part, Const)))
    return Op(LIST, "list", parts)


def _entry(table: Node, written: ast.expr, names: Names) -> Node:
    tables = [one for one in agreement.samples(table) if isinstance(one, dict)]
    values = [value for one in tables for value in one.values()]
    if not values:
        raise names.source.error(written, f"the table `{shorten(table.text)}` is empty.")
    key = check(written, names, agreement.item_type(table))
    if isinstance(key, Const) and not any(key.value in one for one in tables):
        hint = suggest(str(key.value), {str(known) for one in tables for known in one})
        raise names.source.error(written, f"`{shorten(table.text)}` has no key {quote(str(key.value))}. {hint}")
    type_ = type_of(values[0])
    return Op(AMOUNT if type_ == NUMBER and min(values) >= 0 else type_, "[]", (table, agreement.as_limit(key)))


def _compare(node: ast.expr, op: ast.cmpop, left: Node, right: Node, names: Names) -> Node:
    symbol = _COMPARISONS.get(type(op)) or _NEGATED.get(type(op))
    if symbol is None:
        raise names.source.error(node, "`is` is not allowed. Write == or !=.")
    if symbol == "in":
        left, right = agreement.membership(left, right, node, names.source)
    else:
        left, right = agreement.agree(left, right, node, names.source, otherwise=ANY if symbol == "==" else NUMBER)
    agreement.check_weekday(left, symbol, right, node, names.source)
    if symbol not in ("==", "in") and not agreement.has_order(left):
        what = "an object" if left.type == OBJECT else f"a {left.type}"
        raise names.source.error(node, f"{what} has no order: `{symbol}` compares numbers, times or texts.")
    if symbol not in ("==", "in"):
        left, right = agreement.as_limit(left), agreement.as_limit(right)
    if symbol == "==" or (symbol == "in" and right.type == LIST):
        check_derived_zone(left, right, node, names)
    compared = Op(BOOL, symbol, (left, right), text=f"{left.text} {symbol} {right.text}")
    return Op(BOOL, "not", (compared,), text=f"not {compared.text}") if type(op) in _NEGATED else compared
