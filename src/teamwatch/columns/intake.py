"""Takes in a large log: its plain lines into columns, and all others as ever."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from teamwatch.columns.decoding import Decoder
from teamwatch.columns.index import ColumnDriver
from teamwatch.columns.numbering import count_kinds, give_as_objects, give_to_streams
from teamwatch.engine.driver import Driver
from teamwatch.evidence.event import Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import JsonLines
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.receipts import RECEIVED
from teamwatch.policy import Policy

FEWEST_ROWS = 2_000
"""A mission with fewer is quicker to judge as objects."""


class ColumnIntake(Intake):
    """Its missions get their events only when `drivers` is called, and can take no more after that."""

    def __init__(self, policy: Policy, assume_complete: bool, in_order: bool) -> None:
        super().__init__(policy, assume_complete, in_order)
        self._decoder = Decoder(self.schema)
        self._objects: dict[str | None, list[Event]] = defaultdict(list)

    def _add_json(self, batch: JsonLines) -> None:
        # A service's export has times of receipt, and lines whose meaning depends on their order.
        if RECEIVED in batch.lines[0] or RECEIVED in batch.lines[-1]:
            super()._add_json(batch)
            return
        first_rank = self.rank + 1
        self._decoder.learn(self.typed.classes)
        left = self._decoder.add(batch, first_rank)
        self.readable += len(batch.lines) - len(left)
        for _, run in groupby(enumerate(left), lambda pair: pair[1] - pair[0]):
            indexes = [index for _, index in run]
            self.rank = first_rank + indexes[0] - 1
            super()._add_json(
                JsonLines(batch.file, batch.first_line + indexes[0], batch.lines[indexes[0] : indexes[-1] + 1])
            )
        self.rank = first_rank + len(batch.lines) - 1

    def _give(self, mission: Mission, events: list[Event]) -> None:
        if mission.resumed or mission.is_transcript or mission.receipts.links:
            mission.add_events([*self._objects.pop(mission.name, ()), *events])
        else:
            self._objects[mission.name] += events

    def drivers(self) -> Iterator[Driver]:
        table = self._decoder.table()
        codes = table.columns["mission"]
        order = np.argsort(codes, kind="stable").astype(np.int32)
        bounds = np.r_[0, np.flatnonzero(np.diff(codes[order])) + 1, len(order)].tolist() if len(order) else []
        rows_of = {table.texts.listed[codes[order[start]]]: order[start:stop] for start, stop in pairwise(bounds)}
        for name in rows_of:
            self.mission(name)
        self.undeclared.update({kind: n for kind, n in count_kinds(table, order).items() if kind in self.typed.learnt})
        for mission in self.all_missions():
            rows, objects = rows_of.get(mission.name, order[:0]), self._objects.pop(mission.name, [])
            is_plain = not (mission.acts or mission.resumed or mission.is_transcript or mission.receipts.links)
            if len(rows) >= FEWEST_ROWS and is_plain and all(event.time is not None for event in objects):
                rows = give_to_streams(mission, table, rows, objects)
            else:
                rows = give_as_objects(mission, table, rows, objects)
            yield ColumnDriver(self.schema, mission, table, rows) if rows.size else Driver(self.schema, mission)
