"""An expression's value at many rows. The engine works it out, once for each case that occurs."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from teamwatch.columns.table import Array, Table
from teamwatch.engine.compiler import Compiler
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tree import Node, Op, Read, reads

_AT_ONCE = 20_000


class Coded(NamedTuple):
    """A code for each row, of which equal values have the same."""

    codes: Array
    listed: list[Any]
    """The value of each code."""
    known: dict[Any, int]
    """The code of each value."""
    is_boxed: bool = False
    """Each value stands for a tuple that holds it alone."""

    def where(self, test: Callable[[Any], bool]) -> Array:
        return np.array([test(value) for value in self.listed], bool)[self.codes]

    def code_of(self, value: Any) -> int:
        """-1 if no row has it."""
        return self.known.get(value[0] if self.is_boxed else value, -1)

    def with_value(self, value: Any) -> int:
        """Its code, which is new if need be."""
        value = value[0] if self.is_boxed else value
        if value not in self.known:
            self.known[value] = len(self.listed)
            self.listed.append(value)
        return self.known[value]


def coded(node: Node, ids: Array, table: Table, compiler: Compiler) -> Coded:
    """The expression must not read a trigger."""
    is_boxed = isinstance(node, Op) and node.op == "boxed"
    if slot := compiler.slot(node.args[0] if isinstance(node, Op) and is_boxed else node):
        values, are_codes = table.field(slot, ids)
        if are_codes:
            return Coded(values, table.texts.listed, table.texts, is_boxed)
    return by_case(compiler.getter(node), reads(node), ids, table, compiler)


def by_case(get: Callable[[Event], Any], read: Iterable[Read], ids: Array, table: Table, compiler: Compiler) -> Coded:
    """`get` must depend on nothing but the event's kind and what is `read`."""
    cases = table.columns["kind"][ids].astype(np.int64)
    for name in {"agent" if one.attribute else one.name for one in read}:
        column = (
            table.columns[name][ids] if name in ("agent", "time") else table.field(compiler.schema.slots[name], ids)[0]
        )
        cases = np.unique(cases, return_inverse=True)[1] * (len(ids) + 1) + _numbered(column)
    _, examples, cases = np.unique(cases, return_index=True, return_inverse=True)
    index: dict[Any, int] = {}
    codes: list[int] = []
    for start in range(0, len(examples), _AT_ONCE):
        values = map(get, table.copies(ids[examples[start : start + _AT_ONCE]]))
        codes += [index.setdefault(_SOME if isinstance(value, Unknown) else value, len(index)) for value in values]
    return Coded(np.array(codes, np.int64)[cases], list(index), index)


_SOME = Unknown()


def _numbered(column: Array) -> Array:
    if column.dtype != object:
        return np.unique(column, return_inverse=True)[1]
    # 1 and 1.0 are equal, and are shown differently.
    seen: dict[str, int] = {}
    return np.array([seen.setdefault(text, len(seen)) for text in map(str, column.tolist())], np.int64)


def is_unknown(value: Any) -> bool:
    return isinstance(value, Unknown)


def as_floats(column: Array) -> Array:
    """Roughly. An absent number is NaN."""
    return column.astype(np.float64)
