"""Clears triggers wholesale. It may only say that a rule is certainly kept at a trigger, and may always decline to.

For each part of a rule it asks where that part may be true, or may be false. Where it cannot tell, the answer is
everywhere. A count, sum or number of different values is bounded by all that the trigger could see under its key.
"""

from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from teamwatch.columns.table import ABSENT, Array, Rows, Table
from teamwatch.columns.values import Coded, as_floats, by_case, coded, is_unknown
from teamwatch.engine.judge import Judge
from teamwatch.engine.lookup import TOTALS, LookupCall
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import Key
from teamwatch.evidence.event import Event
from teamwatch.policy.tree import Const, Lookup, Node, Op, as_candidate, lookups, reads

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ROUNDING = 1e-9
_FAR = 2**61
"""Microseconds beyond any stamp and window together."""


class Members:
    """A view's events, sorted by key and then by time."""

    def __init__(
        self, table: Table, ids: Array, parts: list[Coded], sizes: list[int], codes: list[Array], is_ordered: bool
    ) -> None:
        """`codes` has those of each part of the key. They are all below its size."""
        self.table, self._parts, self._sizes = table, [part._replace(codes=ids[:0]) for part in parts], sizes
        by_time = np.argsort(table.take("rank" if is_ordered else "time", ids), kind="stable")
        self.times = table.take("time", ids[by_time])
        """Of all keys together, in order."""
        keys = self._joined(codes, len(ids))[by_time]
        self._places = np.argsort(keys, kind="stable")
        """Where each stands among `times`."""
        self.ids, self.keys = ids[by_time[self._places]], keys[self._places]

    def _joined(self, codes: Sequence[Array], count: int) -> Array:
        """One number for each whole key. It is negative if no member can have that key."""
        keys, is_known = np.zeros(count, np.int64), np.ones(count, bool)
        for part, size in zip(codes, self._sizes, strict=True):
            keys = keys * size + part
            is_known &= (part >= 0) & (part < size)
        return np.where(is_known, keys, -1)

    def under(self, key: Key) -> Array:
        number = 0
        for part, size, value in zip(self._parts, self._sizes, key, strict=True):
            if not 0 <= (code := part.code_of(value)) < size:
                return self.ids[:0]
            number = number * size + code
        return self.ids[self.keys.searchsorted(number) : self.keys.searchsorted(number, "right")]

    def sizes(self) -> Array:
        return np.diff(self._starts, append=len(self.ids))

    @cached_property
    def _starts(self) -> Array:
        return np.flatnonzero(np.diff(self.keys, prepend=-1))

    def keys_like(self, parts: list[Coded], count: int) -> Array:
        """The keys of other rows, in this view's codes."""
        codes = [
            theirs.codes
            if theirs.known is ours.known
            else np.array([*map(ours.code_of, theirs.listed)], np.int64)[theirs.codes]
            for ours, theirs in zip(self._parts, parts, strict=True)
        ]
        return self._joined(codes, count)

    def stretches(self, keys: Array, since: Array, until: Array) -> tuple[Array, Array]:
        """For each key, the start and stop of its members that are stamped from `since` to `until`."""
        if not self.ids.size:
            return np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
        width, known = len(self.ids) + 1, self.keys[self._starts]
        listed = np.repeat(np.arange(len(known)) * width, self.sizes()) + self._places
        # Searching in order is several times as quick.
        order = np.argsort(keys, kind="stable")
        groups = known.searchsorted(keys[order]).clip(max=len(known) - 1)
        is_there, starts, stops = known[groups] == keys[order], np.empty_like(order), np.empty_like(order)
        starts[order] = listed.searchsorted(groups * width + self.times.searchsorted(since)[order])
        stops[order] = listed.searchsorted(groups * width + self.times.searchsorted(until, "right")[order]) * is_there
        return starts, np.maximum(starts, stops)


class Triggers(Rows):
    """It is a `StoredTriggers`."""

    def part(self, ids: Array) -> "Triggers":
        return Triggers(self.table, ids)

    def extremes(self) -> list[Event]:
        times = self.table.take("time", self.ids)
        return self.table.events(np.r_[self.ids[[times.argmin(), times.argmax()]], self.ids[self.ids < 0]])

    def screened(self, judge: Judge, depth: Depth) -> "Triggers":
        is_left = self.ids < 0
        is_left[~is_left] = _Screen(judge, depth, self.table).may_be(True, judge.rule.deny, self.ids[~is_left])
        return self.part(self.ids[is_left])


class _Screen:
    def __init__(self, judge: Judge, depth: Depth, table: Table) -> None:
        self._judge, self._depth, self._table, self._compiler = judge, depth, table, judge.index.compiler
        self._slack = judge.clock.slack

    def may_be(self, truth: bool, node: Node, rows: Array) -> Array:
        """False only at the triggers where the expression is certainly the opposite of `truth`."""
        if not rows.size:
            return np.zeros(0, bool)
        match node:
            case Op(op="not"):
                return self.may_be(not truth, node.args[0], rows)
            case Op(op="and" | "or"):
                # One part decides against a true `and` or a false `or`, and in favour of the other two.
                needs_all, is_open = (node.op == "and") == truth, np.ones(len(rows), bool)
                for part in node.args:
                    is_open[is_open] = self.may_be(truth, part, rows[is_open]) == needs_all
                return is_open if needs_all else ~is_open
            case Op(op=symbol, args=(Const() as limit, measured)) if symbol in _MIRRORED and not isinstance(
                measured, Const
            ):
                return self.may_be(truth, Op(node.type, _MIRRORED[symbol], (measured, limit)), rows)
            case Op(op=symbol, args=(measured, Const(value=int() | Decimal() as limit))) if symbol in _MIRRORED:
                if (
                    found := self._compared(measured, symbol if truth else _OPPOSITE[symbol], float(limit), rows)
                ) is not None:
                    return found
            case Lookup(function="seen") if call := self._plain_call(node):
                return self._most(call, rows) > 0 if truth else ~self._is_seen(call, rows)
        if lookups(node):
            return np.ones(len(rows), bool)
        test = self._compiler.condition(as_candidate(node))
        truths = by_case(lambda event: test(event, None), reads(node), rows, self._table, self._compiler)
        return truths.where(lambda value: value is not (not truth))

    def _compared(self, measured: Node, symbol: str, limit: float, rows: Array) -> Array | None:
        """Where the comparison may hold, or the value is absent. None if this cannot bound it."""
        doubt = _ROUNDING * max(1, abs(limit))
        if isinstance(measured, Lookup):
            call = self._plain_call(measured) if measured.function in TOTALS and ">" in symbol else None
            if call is None:
                return None
            most = self._most(call, rows)
            return (
                most > limit + doubt
                if symbol == ">" and call.operator.is_whole and limit.is_integer() and doubt < 0.5
                else most >= limit - doubt
            )
        if (slot := self._compiler.slot(measured)) is None:
            return None
        values = as_floats(self._table.field(slot, rows)[0])
        return ~(values < limit - doubt if ">" in symbol else values > limit + doubt)

    def _plain_call(self, node: Lookup) -> LookupCall | None:
        call = self._judge.calls.get(node)
        return call if call and call.is_plain and getattr(call.finders[0].view, "stored", None) else None

    def _keys(self, call: LookupCall, rows: Array) -> tuple[Members, Array, Array]:
        """The view's members, each trigger's key, and whether the key is one that this can reason about."""
        members: Members = call.finders[0].view.stored  # type: ignore[attr-defined]
        table = self._table
        parts = [coded(as_candidate(part), rows, table, self._compiler) for part in call.finders[0].trigger_keys]
        keys, is_plain = members.keys_like(parts, len(rows)), np.ones(len(rows), bool)
        for part in parts:
            is_text = part.known is table.texts
            is_plain &= part.codes != ABSENT if is_text else part.where(lambda v: not (v is None or is_unknown(v)))
        if (is_inexact := table.take("inexact", members.ids).astype(bool)).any():
            is_plain &= ~np.isin(keys, members.keys[is_inexact])
        return members, keys, is_plain

    def _is_seen(self, call: LookupCall, rows: Array) -> Array:
        """Whether an event certainly came before the trigger, and inside its window."""
        if call.node.during:
            return np.zeros(len(rows), bool)
        (members, keys, is_plain), times = self._keys(call, rows), self._table.columns["time"][rows]
        starts, stops = members.stretches(keys, times - min(call.back, _FAR) + self._slack, times - self._slack - 1)
        return is_plain & (stops > starts)

    def _most(self, call: LookupCall, rows: Array) -> Array:
        """An upper bound at each trigger. It is infinite where something in view is in doubt."""
        (members, keys, is_plain), times = self._keys(call, rows), self._table.columns["time"][rows]
        back = int(min(call.back, _FAR))
        since, until = times - back - self._slack, times + self._slack
        starts, stops = members.stretches(keys, since, until)
        gained, lost = (np.r_[0, np.cumsum(steps)] for steps in self._steps(call, members, back + 2 * self._slack))
        most = np.where(stops > starts, gained[stops] - lost[starts], 0) + _ROUNDING * gained[-1] * (
            gained.dtype.kind == "f"
        )
        return np.where(is_plain & ~self._meets_doubt(call, since, until), most, np.inf)

    def _steps(self, call: LookupCall, members: Members, window: int) -> tuple[Array, Array]:
        """What each member adds as it comes into the window, and takes away as it leaves."""
        field, ids, view = call.node.field, members.ids, call.finders[0].view
        if field is None:
            return (np.ones(len(ids), np.int64),) * 2
        is_row = ids >= 0
        of_objects = [view.value_of(event, None) for event in self._table.events(ids[~is_row])]
        if call.node.function == "sum":
            values, slot = np.zeros(len(ids)), self._compiler.slot(field)
            of_rows = self._table.field(slot, ids[is_row])[0] if slot else self._listed(field, ids[is_row])
            values[is_row], values[~is_row] = as_floats(of_rows), as_floats(np.array(of_objects, object))
            return (values.clip(0),) * 2
        found, codes = coded(field, ids[is_row], self._table, self._compiler), np.zeros(len(ids), np.int64)
        codes[is_row], codes[~is_row] = found.codes, [found.with_value(value) for value in of_objects]
        # A value stays in view for as long as each of its events follows within a window of the one before.
        order = np.lexsort((codes, members.keys))
        is_same = (np.diff(members.keys[order]) == 0) & (np.diff(codes[order]) == 0)
        goes_on = is_same & (np.diff(self._table.take("time", ids[order])) <= window)
        gained, lost = np.ones(len(ids), np.int64), np.ones(len(ids), np.int64)
        gained[order[1:][goes_on]] = lost[order[:-1][goes_on]] = 0
        return gained, lost

    def _listed(self, node: Node, rows: Array) -> Array:
        found = coded(node, rows, self._table, self._compiler)
        return np.array(found.listed, object)[found.codes]

    def _meets_doubt(self, call: LookupCall, since: Array, until: Array) -> Any:
        """Whether a hole, or an event with an unknown value, lies in each stretch."""
        stretches = call.finders[0].view.stretches_in_doubt(self._depth)
        if not stretches:
            return np.zeros(len(since), bool)
        firsts, lasts = (
            np.sort([int(max(-2 * _FAR, min(end, 2 * _FAR))) for end in ends]) for ends in zip(*stretches, strict=True)
        )
        return firsts.searchsorted(until, "right") > lasts.searchsorted(since)
