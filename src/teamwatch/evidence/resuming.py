"""A mission's evidence into a summary, and out of one. What comes out is the mission as it was just after `forget`.

The recent lines are read again like any others, after each stream's base. The old events go straight to the engine.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec

from teamwatch.evidence.acts import CORRECTED, corrected_act
from teamwatch.evidence.event import INEXACT_TIME, Cause, Changes, Event, Hole, Mark, Point, Pool
from teamwatch.evidence.fingerprints import of_assumptions
from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Undeclared, schema_of
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.summary import (
    SavedActs,
    SavedEvent,
    SavedMark,
    SavedStream,
    Summary,
    finite,
    or_earliest,
    or_latest,
    read_place,
    restored_hole,
    saved_hole,
)
from teamwatch.policy.kinds import SERVICE, reads_links

ReadLine = Callable[[str, int], object]
"""Gives the event or mark of a line, with this rank."""
_rank = attrgetter("rank")
_NUMBERED = (Cause.LOST, Cause.CONFLICT, Cause.RESTART)
_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass(eq=False)
class Resumed:
    """What a mission was given by its summary."""

    summary: Summary
    numbered: list[Event | None] = field(default_factory=list)
    """By the numbers that the summary uses. None for a mark, or for what this policy does not read."""
    lines: dict[int, str] = field(default_factory=dict)
    """By rank."""
    changes: Changes = field(default_factory=Changes)
    """All its events and holes."""
    tails: list[Hole] = field(default_factory=list)
    """Those that are open from before the horizon."""


class KeptLines:
    """The lines of one mission as they were written, for as long as a summary may need them."""

    def __init__(self, mission: Mission) -> None:
        self._mission, self._has_summary = mission, False
        self._by_rank: dict[int, str] = {}

    def note(self, first_rank: int, lines: list[str]) -> None:
        """Once they have been added to the mission."""
        if (resumed := self._mission.resumed) and not self._has_summary:
            self._by_rank, self._has_summary = dict(resumed.lines), True
        self._by_rank.update(enumerate(lines, first_rank))

    def keep_only(self, events: list[Event]) -> None:
        """Those of these events, and those that the mission's streams still hold."""
        self._by_rank = {one.rank: self._by_rank[one.rank] for one in _lines_in_use(self._mission, events)}

    def of(self, point: Point) -> str:
        """A correction is given as the act that it stands for."""
        line = self._by_rank[point.rank]
        if f'"{CORRECTED}"' not in line or (note := decode_json(line))["agent"] != SERVICE:
            return line
        marks = {name: value for name, value in note.items() if name.startswith("@") or name == "mission"}
        return _encode(marks | corrected_act(note, self._mission.policy.source)).decode()


def _lines_in_use(mission: Mission, events: Iterable[Event]) -> list[Point]:
    """Those that a summary would hold, given the events of the index, in their order of arrival."""
    derived = mission.policy.derived_kinds
    points: dict[int, Point] = {one.rank: one for one in events if not (one.is_declared and one.kind in derived)}
    for stream in (*mission.streams.values(), *([mission.acts.stream] if mission.acts else ())):
        numbering = stream.numbering
        rivals = [one for place, pair in numbering.conflicts.items() if place > numbering.floor for one in pair]
        false_marks = [mark for mark in numbering.rejected if mark.place > numbering.floor]
        marks = [mark for mark in (*numbering.marks, *false_marks) if mark is not numbering.base]
        points |= {one.rank: one for one in (*rivals, *numbering.events, *marks)}
    return sorted(points.values(), key=_rank)


def summary_of(mission: Mission, events: list[Event], lines: KeptLines) -> tuple[Summary, dict[Event, int]]:
    """Call it just after compaction, with the events that are left. It also gives the number of each of those."""
    before, policy, inference = int(mission.lateness.before), mission.policy, mission.inference
    in_index, points = set(events), _lines_in_use(mission, events)
    old = [one for one in points if isinstance(one, Event) and one.hi < before and one in in_index]
    is_old = set(old)
    recent = [one for one in points if one not in is_old]
    sources, again = (set(inference.sources()), set(inference.derived())) if inference else (set(), set())
    crossings = [one for one in events if one.is_declared and one.kind in policy.derived_kinds and one not in again]
    zone = schema_of(policy).slots.get("zone", "")
    summary = Summary(
        version=1,
        before=before,
        old=list(map(lines.of, old)),
        spans={number: (finite(one.lo), finite(one.hi)) for number, one in enumerate(old) if one.lo != one.hi},
        sources=[number for number, one in enumerate(old) if one in sources],
        crossings=[msgspec.structs.replace(saved_event(one), zone=getattr(one, zone)) for one in crossings],
        recent=list(map(lines.of, recent)),
        streams={agent: _saved_stream(one, mission) for agent, one in mission.streams.items() if one.heard},
        roster=None if mission.own_roster is None else sorted(mission.own_roster),
        is_closed=mission.is_closed,
        expired=dict(sorted(mission.expired.items())),
        late=sorted(mission.lateness.kinds),
        unforeseen=sorted(mission.lateness.unforeseen),
        awaited=sorted(set(map(name_of_tail, tails_behind(mission, before)))),
        assumed=of_assumptions(policy),
    )
    if acts := mission.acts:
        summary.acts = SavedActs(
            count=max(acts.count, acts.stream.numbering.top),
            until=finite(acts.until),
            base=_saved_mark(acts.stream.numbering.base),
            reported=sorted(acts.reported),
            has_ended=acts.has_ended,
            corrections=acts.correction_count,
        )
    return summary, {one: number for number, one in enumerate([*old, *crossings, *recent]) if isinstance(one, Event)}


def tails_behind(mission: Mission, before: int) -> list[Hole]:
    """Those that are open from before then, and may hold a declared kind."""
    tails = (hole for hole in mission.holes() if hole.presumed and hole.lo < before)
    return [hole for hole in tails if any(mission.may_hold(hole, kind) for kind in mission.policy.events)]


def name_of_tail(hole: Hole) -> str:
    return f"{hole.writer or ''}{hole.agent}"


def saved_event(event: Event) -> SavedEvent:
    saved = SavedEvent(agent=event.agent, kind=event.kind, time=event.time, seq=event.seq, boot=event.boot)
    saved.span = None if event.lo == event.hi else (finite(event.lo), finite(event.hi))
    saved.place, saved.writer = str(event.place), event.writer
    return saved


def restored_event(saved: SavedEvent, make: Callable[..., Event] | None = None, **more: Any) -> Event:
    """Without `make`, one that has no fields."""
    lo, hi = saved.span or (saved.time, saved.time)
    values: dict[str, Any] = {"agent": saved.agent, "time": saved.time}
    values |= {"lo": or_earliest(lo), "hi": or_latest(hi), "seq": saved.seq}
    values |= {"boot": saved.boot, "place": read_place(saved.place), "writer": saved.writer}
    values |= {"flawed": INEXACT_TIME * (saved.span is not None), **more}
    return make(**values) if make else Undeclared(name=saved.kind, **values)


def _saved_mark(mark: Mark | None) -> SavedMark | None:
    if mark is None:
        return None
    counts = None if mark.counts is None else dict(mark.counts)
    return SavedMark(seq=mark.seq, time=mark.time, boot=mark.boot, counts=counts, is_end=mark.is_end)


def restored_mark(saved: SavedMark) -> Mark:
    return Mark(saved.is_end, saved.time, saved.seq, saved.boot, saved.counts, 0, "", 0)


def _saved_stream(stream: Stream, mission: Mission) -> SavedStream:
    numbering, pools, inference = stream.numbering, dict[Pool, int](), mission.inference
    flags: dict[Any, bool] = {
        "unnumbered": stream.unnumbered,
        "bare_end": stream.has_bare_end,
        "falls": numbering.has_falls,
        "false_mark": numbering.had_false_mark,
        "marks_disagree": numbering.distrusts_marks,
    }
    saved = SavedStream(
        base=_saved_mark(numbering.base),
        top=str(numbering.top) if numbering.top > numbering.floor else "0",
        flags=[name for name, is_set in flags.items() if is_set],
        stamps=stream.unnumbered_stamps,
        sent=sorted(stream.sent | stream.outside_emits),
        holes=[saved_hole(hole, pools) for hole in stream.settled_holes()],
        link=mission.receipts.saved(stream.agent),
    )
    if inference:
        again = {hole for hole in stream.holes() if hole.hi >= mission.lateness.before}
        saved.inference, inferred = inference.saved(stream.agent, again | set(stream.unsettled_holes()))
        saved.inferred = list(map(saved_hole, inferred))
    return saved


def resume(mission: Mission, summary: Summary, read: ReadLine) -> Resumed:
    """Into a mission that has had no line. It raises `ValueError` or `LookupError` if the summary is not whole."""
    policy, resumed, count = mission.policy, Resumed(summary), len(summary.old) + len(summary.recent)
    resumed.lines = dict(enumerate([*summary.old, *summary.recent], -count))
    points = [read(line, rank) for rank, line in resumed.lines.items()]
    old, recent = points[: len(summary.old)], points[len(summary.old) :]
    for number, (lo, hi) in summary.spans.items():
        if isinstance(event := old[number], Event):
            event.lo, event.hi, event.flawed = or_earliest(lo), or_latest(hi), event.flawed | INEXACT_TIME
    is_alike, schema = summary.assumed == of_assumptions(policy), schema_of(policy)
    crossings = [
        restored_event(one, schema.classes[one.kind], **{schema.slots["zone"]: one.zone}) if is_alike else None
        for one in summary.crossings
    ]
    old += crossings
    resumed.numbered = [one if isinstance(one, Event) else None for one in (*old, *recent)]
    sources = [source for number in summary.sources if is_alike and (source := resumed.numbered[number])]

    mission.clock.ordered, mission.is_closed = False, mission.is_closed or summary.is_closed
    if summary.roster is not None:
        mission.expect(summary.roster)
    streams = {name: one for name, one in summary.streams.items() if name != SERVICE or reads_links(policy)}
    settled = [
        hole for name, one in streams.items() for hole in _resume_stream(mission, name, one, is_alike, summary.before)
    ]
    if acts := summary.acts:
        mission.add_guard_marker(acts.reported, acts.count, or_earliest(acts.until), acts.has_ended)
        assert mission.acts
        mission.acts.correction_count = acts.corrections
        if acts.base:
            mission.acts.stream.numbering.start_after(restored_mark(acts.base))
    for line, point in zip(summary.recent, recent, strict=True):
        if isinstance(point, Event):
            mission.add_act(point) if point.writer else mission.add_events([point])
        elif isinstance(point, Mark):
            mission.add_mark(policy.spellings.agent(decode_json(line)[policy.source["agent"]]), point)
    mission.settle_resumed([one for one in old if isinstance(one, Event)], sources, settled, resumed)
    resumed.tails = tails_behind(mission, summary.before)
    for name, one in streams.items():
        mission.receipts.restore(name, one.link)
    return resumed


def _resume_stream(mission: Mission, agent: str, saved: SavedStream, is_alike: bool, before: int) -> list[Hole]:
    """Returns its holes from before the horizon."""
    stream, pools = mission.hear(agent), dict[int, Pool]()
    numbering, flags = stream.numbering, saved.flags
    stream.unnumbered, stream.has_bare_end = "unnumbered" in flags, "bare_end" in flags
    numbering.has_falls, numbering.had_false_mark = "falls" in flags, "false_mark" in flags
    numbering.distrusts_marks, numbering.top = "marks_disagree" in flags, int(saved.top)
    if saved.base:
        numbering.start_after(restored_mark(saved.base))
    stream.note_unnumbered(saved.stamps or ())
    stream.note_sent(saved.sent)
    holes = [restored_hole(one, agent, pools, is_alike) for one in saved.holes]
    stream.restore_holes([hole for hole in holes if hole.cause in _NUMBERED])
    for gap in (hole for hole in holes if hole.cause not in _NUMBERED):
        stream.declare_gap(gap)
    if inference := mission.inference:
        inferred = [restored_hole(one, agent, pools) for one in saved.inferred if is_alike]
        inference.resume(agent, saved.inference if is_alike else None, inferred, before)
    return [hole for hole in holes if hole.hi < before]
