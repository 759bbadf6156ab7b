"""The engine's index and views over a table. They give the same series as objects do, but make few events."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import inf, prod
from typing import Any, cast

import numpy as np

from teamwatch.columns.screen import Members, Triggers
from teamwatch.columns.table import ABSENT, Array, Rows, Table
from teamwatch.columns.values import by_case, coded, is_unknown
from teamwatch.engine.compiler import Compiler
from teamwatch.engine.driver import Driver
from teamwatch.engine.index import Index
from teamwatch.engine.series import Series
from teamwatch.engine.view import Key, View, ViewSpec
from teamwatch.evidence.event import Event
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.policy.tree import depends_on_trigger, reads

FEWEST_UNMADE = 64
"""A shorter series is made of objects at once."""


class ColumnDriver(Driver):
    """For a mission that has all its lines. It only reports."""

    def __init__(self, schema: Schema, mission: Mission, table: Table, rows: Array) -> None:
        self._table, self._rows, objects = table, rows, mission.settle().added
        super().__init__(schema, mission)
        self._start_again(objects)

    def _new_index(self) -> Index:
        return ColumnIndex(self._schema, self.mission, self._folds, self._lacks, self._table, self._rows)


class ColumnIndex(Index):
    def __init__(self, schema: Schema, mission: Mission, folds: Any, lacks: Any, table: Table, rows: Array) -> None:
        super().__init__(schema, mission, folds, lacks)
        self._table, self._rows = table, rows

    @property
    def event_count(self) -> int:
        return super().event_count + len(self._rows)

    def _rows_of(self, kinds: Iterable[str] | None) -> Array:
        wanted = np.array([kinds is None or kind.made.kind in kinds for kind in self._table.kinds])
        return self._rows.compress(wanted[self._table.columns["kind"][self._rows]])

    def _sorted_ids(self, rows: Array, objects: list[Event]) -> Array:
        ids = np.concatenate([rows, self._table.add_objects(objects)]) if objects else rows
        return ids[np.argsort(self._table.take("rank" if self.ordered else "time", ids), kind="stable")]

    def events(self, kinds: tuple[str, ...] | None = None, since: float = -inf, until: float = inf) -> list[Event]:
        assert (since, until) == (-inf, inf), "a whole mission is judged at once"
        return self._table.events(self._sorted_ids(self._rows_of(kinds), super().events(kinds)))

    def triggers(self, when: View, since: float, until: float) -> Sequence[Event]:
        assert (since, until) == (-inf, inf), "a whole mission is judged at once"
        objects = [event for event in super().events(when.kinds) if when.matches(event, None) is not False]
        rows, loose = _matching(when, self._rows_of(when.kinds), self._table, self.compiler)
        return Triggers(self._table, self._sorted_ids(rows, [*objects, *self._table.events(loose)]))

    def values(self, kinds: tuple[str, ...], slot: str) -> Iterable[Any]:
        values, are_codes = self._table.field(slot, self._rows_of(kinds))
        of_rows = (
            [self._table.texts.listed[code] for code in np.unique(values).tolist()] if are_codes else values.tolist()
        )
        return chain(of_rows, (getattr(event, slot) for event in super().events(kinds)))

    def _filled_view(self, spec: ViewSpec) -> View:
        view = ColumnView(spec, self.compiler, self._table)
        view.fill(self._rows_of(view.kinds), super().events(view.kinds))
        return view


def _matching(view: View, rows: Array, table: Table, compiler: Compiler) -> tuple[Array, Array]:
    """Those that certainly meet the conditions which do not read a trigger, and those that only may."""
    if not view.spec.selector.conditions:
        return rows, rows[:0]
    sure, loose = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    for kind, where in table.by_kind(rows):
        branches = (branch for branch in view.spec.selector.branches if branch.kind == kind.made.kind)
        read = [one for b in branches for part in b.conditions if not depends_on_trigger(part) for one in reads(part)]
        truths = by_case(view.matches_alone, read, rows[where], table, compiler)
        sure[where], loose[where] = truths.where(lambda truth: truth is True), truths.where(is_unknown)
    return rows[sure], rows[loose]


class ColumnView(View):
    def __init__(self, spec: ViewSpec, compiler: Compiler, table: Table) -> None:
        super().__init__(spec, compiler)
        self._table, self._compiler = table, compiler
        self.stored: Members | None = None
        """None if it has too many keys to number, and so holds objects like any view."""

    def fill(self, rows: Array, objects: list[Event]) -> None:
        table, spec, compiler = self._table, self.spec, self._compiler
        rows, loose = _matching(self, rows, table, compiler)
        parts = [coded(node, rows, table, compiler) for node in spec.keys]
        is_absent, is_loose = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        field = [spec.field] if spec.field and (spec.field.optional or spec.field.attribute) else []
        for node, part in zip(
            [*spec.keys, *field, *spec.needs],
            [*parts, *(coded(n, rows, table, compiler) for n in (*field, *spec.needs))],
            strict=True,
        ):
            is_text = part.known is table.texts
            is_loose |= False if is_text else part.where(is_unknown)
            if (node in spec.keys or (node in field and self._drops_absent)) and not part.is_boxed:
                is_absent |= part.codes == ABSENT if is_text else part.where(lambda value: value is None)
        # Whatever is not plainly in or out goes the ordinary way, and what that files under a key is taken back.
        self.add([*objects, *table.events(np.concatenate([loose, rows[is_loose]]))])
        is_kept, filed = ~(is_absent | is_loose), [(key, event) for key, own in self._unsorted.items() for event in own]
        extra = [np.array([part.with_value(key[at]) for key, _ in filed], np.int64) for at, part in enumerate(parts)]
        sizes = [len(part.listed) for part in parts]
        if prod(sizes) >= 2**62:
            self.add(table.events(rows[is_kept]))
            return
        self._unsorted = {}
        ids = np.concatenate([rows[is_kept], table.add_objects([event for _, event in filed])])
        codes = [np.concatenate([part.codes[is_kept], more]) for part, more in zip(parts, extra, strict=True)]
        self.stored = Members(table, ids, parts, sizes, codes, self._mission.clock.ordered)

    def series(self, key: Key) -> Series | None:
        if self.stored is None or key in self.by_key:
            return super().series(key)
        if not (ids := self.stored.under(key)).size:
            return None
        table, is_ordered = self._table, self._mission.clock.ordered
        series = self.by_key[key] = Series(
            table.event(ids.item(0)) if ids.size > FEWEST_UNMADE else table.events(ids)[0], is_ordered
        )
        if ids.size > FEWEST_UNMADE and (ordered := self._in_series_order(ids)) is not None:
            self._fill_series(series, ordered)
        else:
            events = table.events(ids)
            series.extend(events, list(map(self._get_value, events)))
        return series

    def _in_series_order(self, ids: Array) -> Array | None:
        """None if only the events themselves can tell."""
        table = self._table
        if table.take("inexact", ids).any():
            return None
        times = table.take("time", ids)
        if self._mission.clock.ordered or (times[1:] != times[:-1]).all():
            return ids
        names, agents = np.unique(table.take("agent", ids), return_inverse=True)
        agents = np.argsort(sorted(range(len(names)), key=lambda at: table.texts.listed[names[at]]))[agents]
        order = np.lexsort((places := table.take("seq", ids), agents, times))
        is_tied = (np.diff(times[order]) == 0) & (np.diff(agents[order]) == 0) & (places[order][:-1] == 0)
        return None if is_tied.any() else ids[order]

    def _fill_series(self, series: Series, ids: Array) -> None:
        table, field = self._table, self.spec.field
        series.events = cast(list[Event], Rows(table, ids))
        series.ceilings += (times := table.take("time", ids).tolist())
        if self._mission.clock.ordered:
            series.ats += table.take("rank", ids).tolist()
            series.floors += times
        agents, first = table.take("agent", ids), table.event(ids.item(0))
        are_numbered = (
            all(event.place for event in table.events(ids[ids < 0])) and table.take("seq", ids[ids >= 0]).all()
        )
        series.writer = first.agent if are_numbered and (agents == agents[0]).all() else None
        values = np.full(len(ids), True, object)
        if field:
            is_row, slot = ids >= 0, self._compiler.slot(field)
            of_rows = table.values(slot, ids[is_row]) if slot else map(self._get_value, table.copies(ids[is_row]))
            values[is_row] = np.fromiter(of_rows, object)
            values[~is_row] = np.fromiter(map(self._get_value, table.events(ids[~is_row])), object)
        series.values = values.tolist()

    def _sizes(self) -> Iterator[int]:
        return super()._sizes() if self.stored is None else iter(self.stored.sizes().tolist())
