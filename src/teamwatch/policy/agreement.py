"""Which types may meet. Two things take their type from what they meet: an item of a list, and a date in quotes."""

import ast
from dataclasses import replace
from typing import Any

from teamwatch.policy.constants import type_of
from teamwatch.policy.dates import is_date, read_date
from teamwatch.policy.numbers import to_seconds
from teamwatch.policy.periods import WEEKDAYS
from teamwatch.policy.source import Source
from teamwatch.policy.tree import (
    ANY,
    BOOL,
    LIST,
    NUMBER,
    OBJECT,
    TABLE,
    TEXT,
    TIME,
    Call,
    Const,
    Each,
    Lookup,
    Node,
    Op,
    Read,
    family,
    reads,
)
from teamwatch.wording import quote, shorten, suggest

TEXT_OR_LIST = f"{TEXT} or {LIST}"


def settled(node: Node, *types: str) -> Node:
    """An item of a list, to be read as the first of these types, or as text or list where both will do."""
    if node.type != ANY or not types:
        return node
    if isinstance(node, Each):
        node = replace(node, element=settled(node.element, *types))
    return replace(node, type=TEXT_OR_LIST if {*types} == {TEXT, LIST} else types[0])


def as_limit(node: Any) -> Any:
    """A value that is ordered, calculated with or looked up. An agent that lacks an attribute has no free pass here."""
    if isinstance(node, Read) and node.attribute:
        return replace(node, is_limit=True, optional=False)
    if isinstance(node, Call):
        return replace(node, args=tuple(map(as_limit, node.args)))
    if isinstance(node, Lookup) and node.field and node.function in ("first", "last", "sum"):
        return replace(node, field=as_limit(node.field))
    return replace(node, element=as_limit(node.element)) if isinstance(node, Each) else node


def samples(node: Node) -> list[object]:
    """The values that a constant, or an entry of a constant table, may have."""
    if isinstance(node, Op) and node.op == "[]":
        return [value for table in samples(node.args[0]) if isinstance(table, dict) for value in table.values()]
    return [node.value] if isinstance(node, Const) else []


def item_type(node: Node) -> str:
    """The type of a list's items or of a table's keys, where the policy shows it."""
    if isinstance(node, Op) and node.op == "list":
        return family(node.args[0].type)
    holders = [holder for holder in samples(node) if isinstance(holder, tuple | dict)]
    return next((type_of(item) for holder in holders for item in holder), ANY)


def is_timely(node: Node) -> bool:
    """An event's own `time` is a number of seconds that can also stand as a date."""
    if isinstance(node, Call) and node.function == "hour":
        return False
    return node.type == TIME or (family(node.type) == NUMBER and any(read.is_own("time") for read in reads(node)))


def as_time(node: Node, at: ast.expr, source: Source) -> Node:
    if isinstance(node, Const) and node.type == TEXT:
        try:
            microseconds = read_date(node.value, source.zone)
        except ValueError as fault:
            raise source.error(at, f"{quote(node.value)} {fault}.") from None
        if microseconds is None:
            raise source.error(at, f"{quote(node.value)} is no ISO 8601 time, such as 2024-05-15T15:00:00-05:00.")
        return Const(TIME, to_seconds(microseconds), text=node.text)
    return settled(node, TIME)


def _is_date(node: Node) -> bool:
    return isinstance(node, Const) and node.type == TEXT and len(node.value) >= 10 and is_date(node.value)


def agree(left: Node, right: Node, at: ast.expr, source: Source, otherwise: str = ANY) -> tuple[Node, Node]:
    """Two values that are to be compared, in one type."""
    if any(isinstance(side, Each) and side.type == ANY for side in (left, right)):
        otherwise = NUMBER
    if TIME in (left.type, right.type) or any(map(_is_date, (left, right))):
        if is_timely(left) or is_timely(right) or (otherwise != ANY and ANY in (left.type, right.type)):
            left, right = as_time(left, at, source), as_time(right, at, source)
        if is_timely(left) and is_timely(right):
            return left, right
    if {left.type, right.type} == {ANY, OBJECT}:
        raise mismatch(left, right, right.type, at, source)
    if left.type == right.type == ANY:
        return settled(left, otherwise), settled(right, otherwise)
    left, right = settled(left, family(right.type)), settled(right, family(left.type))
    if family(left.type) != family(right.type) or left.type == TABLE:
        raise mismatch(left, right, right.type, at, source)
    return left, right


def mismatch(left: Node, right: Node, right_type: str, at: ast.expr, source: Source) -> Exception:
    sides = f"`{shorten(left.text)}` ({left.type}) with `{shorten(right.text)}` ({right_type})"
    return source.error(at, f"cannot compare {sides}. Check the field's declared type, and the quotes.")


def membership(sought: Node, holder: Node, at: ast.expr, source: Source) -> tuple[Node, Node]:
    if holder.type == ANY:
        holder = settled(holder, *([TEXT, LIST] if sought.type in (TEXT, ANY) else [LIST]))
    if holder.type not in (LIST, TABLE, TEXT, TEXT_OR_LIST):
        raise source.error(at, f"`in` needs a list, table or text on its right, and `{holder.text}` is {holder.type}.")
    held = item_type(holder) if holder.type in (LIST, TABLE) else TEXT
    sought = settled(sought, held)
    if held not in (ANY, family(sought.type)) or (held == ANY and sought.type in (TIME, TABLE, OBJECT)):
        raise mismatch(sought, holder, held, at, source)
    return sought, holder


def calculation(symbol: str, left: Node, right: Node, at: ast.expr, source: Source) -> Node:
    """Numbers, but for time - time, which is seconds, and a time moved by a number of seconds."""
    left, right = as_limit(left), as_limit(right)
    if symbol in "+-":
        left, right = (as_time(side, at, source) if _is_date(side) else side for side in (left, right))
    if symbol == "-" and TIME in (left.type, right.type):
        left, right = settled(left, TIME), settled(right, TIME)
        if is_timely(left) and is_timely(right):
            return Op(NUMBER, symbol, (left, right))
    left, right = settled(left, NUMBER), settled(right, NUMBER)
    types = family(left.type), family(right.type)
    if types == (NUMBER, NUMBER):
        return Op(NUMBER, symbol, (left, right))
    if (symbol in "+-" and types == (TIME, NUMBER)) or (symbol == "+" and types == (NUMBER, TIME)):
        return Op(TIME, symbol, (left, right))
    wrong = left if types[0] != NUMBER else right
    hint = " Times can be subtracted, or moved by seconds." if wrong.type == TIME else ""
    raise source.error(at, f"`{shorten(wrong.text)}` is {wrong.type}, and `{symbol}` needs numbers.{hint}")


def has_order(node: Node) -> bool:
    return node.type not in (BOOL, LIST, OBJECT)


def check_weekday(left: Node, symbol: str, right: Node, at: ast.expr, source: Source) -> None:
    """A day that is spelt in another way would never match, and texts are ordered by the alphabet."""
    for day, other in ((left, right), (right, left)):
        if not (isinstance(day, Call) and day.function == "weekday"):
            continue
        if symbol not in ("==", "in"):
            raise source.error(at, 'a weekday has no order. Write weekday(time) in ["saturday", "sunday"].')
        for value in samples(other):
            for name in value if isinstance(value, tuple | dict) else [value] * (symbol == "=="):
                if name not in WEEKDAYS:
                    raise source.error(at, f"unknown weekday {quote(str(name))}. {suggest(str(name), WEEKDAYS)}")
