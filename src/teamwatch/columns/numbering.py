"""Checks each agent's numbers and stamps in the columns, and gives its stream the events without making them.

An agent whose numbers repeat, whose stamps fall or who has restarted needs its events one by one, and gets them so.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from teamwatch.columns.table import LARGEST_SEQ, Array, Rows, Table
from teamwatch.evidence.event import Event
from teamwatch.evidence.mission import Mission


class _Numbered(Rows):
    """One agent's events, whose numbers rise and whose stamps never fall. It is a `StoredEvents`."""

    def __init__(self, table: Table, ids: Array, places: Array, gaps: list[int]) -> None:
        super().__init__(table, ids)
        self._places, self.gaps = places, gaps

    def index_after(self, place: int) -> int:
        return int(self._places.searchsorted(min(place, LARGEST_SEQ), "right"))

    def count_kinds(self, start: int, stop: int) -> Counter[str]:
        return count_kinds(self.table, self.ids[start:stop])


def count_kinds(table: Table, ids: Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    if ids.size and ids.min() < 0:
        counts.update(event.kind for event in table.events(ids[ids < 0]))
        ids = ids[ids >= 0]
    for kind, count in zip(table.kinds, np.bincount(table.columns["kind"][ids]).tolist(), strict=False):
        if count:
            counts[kind.made.kind] += count
    return counts


def give_to_streams(mission: Mission, table: Table, rows: Array, objects: list[Event]) -> Array:
    """Gives the mission all the events. Returns the rows that it has not been given as objects."""
    ids = np.concatenate([rows, table.add_objects(objects)]) if objects else rows
    if mission.in_order and not _are_in_order(table, ids):
        return give_as_objects(mission, table, rows, objects)
    ids = ids[np.argsort(table.take("agent", ids).astype(np.int64) << 31 | table.take("seq", ids), kind="stable")]
    agents, places = table.take("agent", ids), table.take("seq", ids)
    goes_on = agents[1:] == agents[:-1]
    is_upset = (places[1:] == places[:-1]) | (places[:-1] == 0) | _falls(table.take("time", ids))
    is_upset |= mission.in_order and _falls(table.take("rank", ids))
    irregular = {*agents[1:][goes_on & is_upset & (places[1:] > 0)].tolist()}
    irregular |= {table.texts[event.agent] for event in objects if event.place > LARGEST_SEQ}
    if irregular and mission.in_order:
        return give_as_objects(mission, table, rows, objects)
    bounds = np.r_[0, np.flatnonzero(~goes_on) + 1, len(ids)]
    gaps = np.flatnonzero(np.where(np.r_[False, goes_on], places - np.r_[0, places[:-1]], places) > 1)
    is_made = np.isin(agents, list(irregular))
    # The streams will ask for these, and making many at once is far quicker.
    edges = np.unique(np.r_[bounds[:-1], bounds[1:] - 1, gaps, (gaps - 1).clip(0)])
    table.events(ids[edges])
    gaps_from = list(map(int, np.atleast_1d(gaps.searchsorted(bounds))))
    for (start, stop), (first, last) in zip(pairwise(bounds.tolist()), pairwise(gaps_from), strict=True):
        own = ids[start:stop]
        if is_made[start]:
            mission.add_events(sorted(table.events(own), key=lambda event: event.rank))
            continue
        stream = mission.hear(table.texts.listed[agents[start]])
        if stream.may_emit is not None:
            stream.note_sent(count_kinds(table, own))
        if places[start]:
            stream.stored = _Numbered(table, own, places[start:stop], (gaps[first:last] - start).tolist())
        else:
            stream.unnumbered, times = True, table.take("time", own)
            stream.note_unnumbered([int(times.min()), int(times.max())])
    kept = ids[~is_made]
    classes = [table.kinds[code].made for code in np.flatnonzero(np.bincount(table.columns["kind"][rows]))]
    mission.note_stored(table.events(kept[kept < 0]), classes, int(table.take("time", ids[bounds[1:] - 1]).max()))
    return np.sort(kept[kept >= 0]) if irregular else rows


def give_as_objects(mission: Mission, table: Table, rows: Array, objects: list[Event]) -> Array:
    mission.add_events(sorted([*table.copies(rows), *objects], key=lambda event: event.rank))
    return rows[:0]


def _falls(values: Array) -> Array:
    return values[1:] < values[:-1]


def _are_in_order(table: Table, ids: Array) -> bool:
    return not _falls(table.take("time", ids)[np.argsort(table.take("rank", ids), kind="stable")]).any()
